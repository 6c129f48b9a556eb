"""Checks the schedules that plain linalg gets on AMD's chips, by their machine code alone."""

import re

from assembly import BIN, run
from linalg_cases import Case
from tile_counts import count_trip, read_gcn

CHIPS = ("gfx942", "gfx950")


def count_case(case: Case, chip: str) -> dict[str, float]:
    """Of its main kernel."""
    assembly = run([BIN / "lane-compile", "--offload", "--target", chip], case.spell())
    kernels = re.findall(r"^((?:product|rows|columns|transpose)_\d+):", assembly, re.M)
    code, needs = read_gcn(assembly, kernels[0])
    waves = re.findall(r"; Occupancy: (\d+)", assembly.split(f"\n{kernels[0]}:")[1])[0]
    counts: dict[str, float] = {"spills": needs.spills, "waves": int(waves)}
    if kernels[0].startswith("product"):
        matrix, others = count_trip(code)
        counts["others"] = others / matrix
    return counts


def linalg_counts(cases: list[Case]) -> dict[str, dict[str, object]]:
    rows: dict[str, dict[str, object]] = {}
    for chip in CHIPS:
        for group in dict.fromkeys(case.group for case in cases):
            found = [count_case(case, chip) for case in cases if case.group == group]
            waves, others = ([own[key] for own in found if key in own] for key in ("waves", "others"))
            rows[f"{chip}: {group}"] = {
                "Kernels that spill": f"{sum(own['spills'] > 0 for own in found)} of {len(found)}",
                "Waves on a SIMD": f"{min(waves)} to {max(waves)}",
                "Others for each MFMA": f"{min(others):.1f} to {max(others):.1f}" if others else "",
            }
    return rows
