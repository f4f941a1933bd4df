"""Python source on PyTorch, which the targets `torch` and `triton` both write."""
