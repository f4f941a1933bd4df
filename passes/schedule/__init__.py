"""Kernels, their fusion and their memory, for the targets that write their own kernels."""
