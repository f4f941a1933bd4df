"""Lowerings by family. Each takes values and returns values, and leaves tidying to passes."""
