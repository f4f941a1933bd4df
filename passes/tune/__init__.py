"""Rewrites that pay on some runtimes. A target names those that it wants."""
