"""The simulator itself, against the vendors' manuals and third-party tables."""
