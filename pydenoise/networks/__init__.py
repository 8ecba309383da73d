"""The convolutional networks, on float tensors (B, C, H, W)."""
