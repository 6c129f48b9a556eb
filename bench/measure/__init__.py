"""Checks and timings on a GPU."""
