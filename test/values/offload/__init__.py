"""Programs of linalg and tensor ops, offloaded."""
