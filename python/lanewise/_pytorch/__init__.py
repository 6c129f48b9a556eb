"""The front end for PyTorch. Only its use imports PyTorch and torch-mlir."""
