"""PyTorch networks, their labels and their training."""
