"""What a target needs before it can write a graph."""
