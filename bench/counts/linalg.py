"""Checks the schedules that plain linalg gets on AMD's chips, by their machine code alone."""

import contextlib
import re

from counts.assembly import BIN, run
from counts.tiles import count_trip, find, read_gcn
from work.linalg_cases import Case

WORKGROUP_BYTES = {"gfx942": 64 << 10, "gfx950": 160 << 10}


def count_case(case: Case, chip: str) -> dict[str, float]:
    """Of its main kernel."""
    assembly = run([BIN / "lane-compile", "--offload", "--target", chip], case.spell())
    kernels = re.findall(r"^((?:product|matvec|rows|columns|transpose)_\d+):", assembly, re.M)
    code, needs = read_gcn(assembly, kernels[0])
    threads = find(
        r"\.max_flat_workgroup_size: +(\d+)",
        next(part for part in assembly.split("\n  - .") if f"{kernels[0]}.kd" in part),
    )
    # A compute unit has four SIMDs, each with 512 registers a lane and room for 8 waves.
    groups = WORKGROUP_BYTES[chip] // max(needs.workgroup_bytes, 1)
    waves = min(8, 512 // (-(-needs.registers // 8) * 8), -(-groups * threads // 256))
    counts: dict[str, float] = {"spills": needs.spills, "waves": waves}
    # A sum of very few steps is unrolled, and has no loop.
    with contextlib.suppress(ValueError):
        matrix, others = count_trip(code)
        counts["others"] = others / matrix
    return counts


def linalg_counts(cases: list[Case]) -> dict[str, dict[str, object]]:
    rows: dict[str, dict[str, object]] = {}
    for chip in WORKGROUP_BYTES:
        for group in dict.fromkeys(case.group for case in cases):
            found = [count_case(case, chip) for case in cases if case.group == group]
            waves, others = (
                [own[key] for own in found if key in own] for key in ("waves", "others")
            )
            rows[f"{chip}: {group}"] = {
                "Kernels that spill": f"{sum(own['spills'] > 0 for own in found)} of {len(found)}",
                "Waves on a SIMD": f"{min(waves)} to {max(waves)}",
                "Others for each MFMA": f"{min(others):.1f} to {max(others):.1f}" if others else "",
            }
    return rows
