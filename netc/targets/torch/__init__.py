"""PyTorch source with its weights in safetensors. Writing them imports no torch."""
