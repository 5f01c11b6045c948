"""The tree detector: its network, augmentation, loss and training."""
