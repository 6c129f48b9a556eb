"""The tile ops, the examples that are written in them, and random tile programs."""
