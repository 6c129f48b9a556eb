"""Times what a call costs the host, through the Python package and through Triton."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import lanewise
import torch
import triton
import triton.language as tl

# Few enough that the driver's queue never fills.
CALLS, ROUNDS, SIZE = 500, 21, 1024


@triton.jit
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


def triton_add(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    add_kernel[(1,)](x, y, out, SIZE, BLOCK=SIZE)
    return out


def time_in_turn(rivals: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The median, in microseconds for a call."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(ROUNDS):
        for name, rival in rivals.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                rival()
            times[name].append(1e6 * (time.perf_counter() - start) / CALLS)
    return {name: statistics.median(own) for name, own in times.items()}


def measure_launch(folder: Path) -> dict[str, dict[str, float]]:
    ours = lanewise.load(folder / "add.so")
    x, y, out = (torch.randn(SIZE, device="cuda") for _ in range(3))
    ours.add_into(x, y, out)
    for result in (out, ours.add(x, y), triton_add(x, y, torch.empty_like(x))):
        torch.testing.assert_close(result, x + y)
    return {
        "Into the caller's array": time_in_turn(
            {
                "Lanewise": lambda: ours.add_into(x, y, out),
                "Triton": lambda: triton_add(x, y, out),
                "PyTorch": lambda: torch.add(x, y, out=out),
            }
        ),
        "Into a new array": time_in_turn(
            {
                "Lanewise": lambda: ours.add(x, y),
                "Triton": lambda: triton_add(x, y, torch.empty_like(x)),
                "PyTorch": lambda: torch.add(x, y),
            }
        ),
    }
