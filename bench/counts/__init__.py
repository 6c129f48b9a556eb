"""Counts of instructions in final machine code, which need no GPU."""
