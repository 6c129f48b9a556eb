"""The ops of MLIR's own dialects in a kernel."""
