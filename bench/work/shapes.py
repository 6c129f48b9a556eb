"""Draws the sizes of a benchmark's cases."""

import random
from collections.abc import Iterator


def draw_sizes(seed: str, count: int, bounds: list[tuple[int, int, int]]) -> Iterator[list[int]]:
    """Log-uniformly. Each size has its least, its most, and what it is a multiple of."""
    rng = random.Random(seed)
    for _ in range(count):
        yield [
            round(least * (most / least) ** rng.random() / unit) * unit
            for least, most, unit in bounds
        ]
