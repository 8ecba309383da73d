"""The edge between users' arrays and the float tensors (B, C, H, W) that methods work on."""
