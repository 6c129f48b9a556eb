"""The ops that work across lanes, and random kernels of them."""
