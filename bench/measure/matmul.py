"""Checks and times examples/matmul.mlir in bf16, beside cuBLAS and Triton."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from measure.library import load
from measure.timing import race
from rivals import triton_matmul

SIZES = (4096, 8192)
# Rounding a result to bf16 alone gives 1.7e-3.
TOLERANCE = 2e-3
# The card runs at its power limit, where the clock wanders more than the rivals differ.
REPEATS = 99


def draw_problems() -> Iterator[tuple[str, torch.Tensor, torch.Tensor, torch.Tensor]]:
    """The majors, A[M,K], B[N,K] and room for C."""
    for size, majors in itertools.product(SIZES, itertools.product(("row", "col"), repeat=2)):
        a, b, c = torch.randn(3, size, size, device="cuda", dtype=torch.bfloat16)
        a, b = (x if major == "row" else x.T for x, major in zip((a, b), majors, strict=True))
        yield "_".join(majors), a, b, c


def check(
    rivals: dict[str, Callable[[], object]], a: torch.Tensor, b: torch.Tensor, c: torch.Tensor
) -> None:
    expected = a.double() @ b.double().T
    for label, call in rivals.items():
        c.fill_(float("nan"))
        call()
        error = float(((c - expected).norm(dim=1) / expected.norm(dim=1)).max())
        if not error < TOLERANCE:
            raise AssertionError(f"{label} has a row with a relative error of {error}")


def race_teraflops(rivals: dict[str, Callable[[], object]], size: int) -> dict[str, float]:
    times = race(rivals, calls=max(4, 2**40 // size**3), repeats=REPEATS)
    return {name: 2e-9 * size**3 / time for name, time in times.items()}


def pick_fastest(choices: dict[str, Callable[[], object]]) -> Callable[[], object]:
    times = race(choices)
    return choices[min(times, key=lambda name: times[name])]


def measure_matmul(folder: Path) -> dict[str, dict[str, float]]:
    results = {}
    for majors, a, b, c in draw_problems():
        rivals: dict[str, Callable[[], object]] = {
            "Lanewise": partial(load(folder / "matmul.so", f"matmul_{majors}"), a, b, c),
            "cuBLAS": partial(torch.matmul, a, b.T, out=c),
            "Triton": pick_fastest(triton_matmul.choices(a, b, c)),
        }
        # These draw less power, and would lend a faster clock to the next in turn.
        older: dict[str, Callable[[], object]] = {
            "Lanewise for sm80": partial(
                load(folder / "matmul_sm80.so", f"matmul_{majors}"), a, b, c
            ),
            "Triton without wgmma": pick_fastest(triton_matmul.choices_without_wgmma(a, b, c)),
        }
        check(rivals | older, a, b, c)
        results[f"{len(c)}, {majors}"] = race_teraflops(rivals, len(c)) | race_teraflops(
            older, len(c)
        )
    return results
