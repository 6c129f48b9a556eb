"""Checks the kernels of convolutions on chips that we cannot time, by their machine code alone."""

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from counts.assembly import BIN, run
from counts.tiles import count_trip, read_gcn, read_sass
from work.layer_programs import spell_layer
from work.layers import GROUPS, Layer, draw_layers

CHIPS = ("gfx942", "gfx950", "gfx1201", "sm100", "sm120")


def count_layer(chip: str, layer: Layer) -> tuple[bool, float | None]:
    """Whether a main kernel spills, and the most other instructions for one of the matrix unit."""
    assembly = run([BIN / "lane-compile", "--offload", "--target", chip], spell_layer(layer))
    spills, others = False, []
    for kernel in re.findall(r"(?:^|\.entry )((?:product|window)_\d+)[:(]", assembly, re.M):
        code, needs = (read_gcn if "gfx" in chip else read_sass)(assembly, kernel)
        spills |= needs.spills > 0
        # A window has no multiplies, and a sum of very few steps no loop.
        with contextlib.suppress(ValueError):
            matrix, rest = count_trip(code)
            others.append(rest / matrix)
    return spills, max(others, default=None)


def convolution_counts(seed: int, each: int) -> dict[str, dict[str, str]]:
    rows: dict[str, dict[str, str]] = {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for group in GROUPS:
            rows[group] = {}
            for chip in CHIPS:
                found = list(pool.map(partial(count_layer, chip), draw_layers(seed, group, each)))
                others = [own for _, own in found if own]
                loop = f"{min(others):.0f} to {max(others):.0f}; " if others else ""
                rows[group][chip] = f"{loop}{sum(spills for spills, _ in found)} of {each}"
    return rows
