"""The work that is timed or counted, and its compilation."""
