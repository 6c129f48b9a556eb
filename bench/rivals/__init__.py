"""The same work in Triton, CUB and stock MLIR."""
