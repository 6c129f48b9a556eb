"""Times rivals in turn, so that a sagging clock slows them all alike."""

from collections import deque
from collections.abc import Callable
from functools import cache
from statistics import median

import torch


def race(
    rivals: dict[str, Callable[[], object]], calls: int = 1, repeats: int = 15
) -> dict[str, float]:
    """The median time of one call of each, in milliseconds."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    turns = deque(rivals.items())
    for _ in range(repeats):
        turns.rotate()
        for name, call in turns:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            # One call keeps the GPU busy while the timed ones are queued.
            call()
            start.record()
            for _ in range(calls):
                call()
            end.record()
            end.synchronize()
            times[name].append(start.elapsed_time(end) / calls)
    return {name: median(values) for name, values in times.items()}


def capture(call: Callable[[], object], count: int) -> Callable[[], object]:
    """Gives the replay of a CUDA graph of `count` calls, so that the host's time does not count."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(get_side_stream()):
        call()
        graph.capture_begin()
        for _ in range(count):
            call()
        graph.capture_end()
    torch.cuda.synchronize()
    return graph.replay


@cache
def get_side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()
