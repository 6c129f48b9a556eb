"""The programs that random_linalg.py draws, and their judge."""
