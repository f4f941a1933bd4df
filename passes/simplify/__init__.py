"""Rewrites that help every target: dead code, no-ops, freezing and folds."""
