"""Checks and times one step of an exported decoder, beside torch.compile."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure.convolutions import compile_ahead, list_kernels
from measure.library import load
from measure.models import find_error
from measure.timing import capture, race
from work.convolution_cases import OURS, Case
from work.decoders import CACHED, build, count_bytes

# Random layers pass on each other's roundings, so two right runs in bf16 differ by this much.
TOLERANCE = 0.1


class Bench:
    """One process's cases. `ready` may run beside other processes, and `measure` may not."""

    def __init__(self, folder: Path, compiles: bool) -> None:
        self.folder, self.compiles = folder, compiles
        self.cases: dict[str, Any] = {}
        torch.set_grad_enabled(False)
        torch.set_num_threads(1)

    def ready(self, case: Case) -> None:
        step, tokens = build(case.name, "cuda")
        for layer in step.cache.layers:
            layer.keys.normal_()
            layer.values.normal_()
        rivals = {"torch.compile": compile_ahead(step.forward, [tokens])} if self.compiles else {}
        self.cases[case.name] = step, tokens, rivals

    def measure(self, case: Case) -> dict[str, Any]:
        step, tokens, rivals = self.cases.pop(case.name)
        counters = [layer.cumulative_length for layer in step.cache.layers]
        starts = [torch.full_like(own, CACHED * (tokens.shape[1] == 1)) for own in counters]

        def rewind(run: Callable[[torch.Tensor], Any]) -> Any:
            """Each run starts at the same token, which takes one more launch."""
            torch._foreach_copy_(counters, starts)
            return run(tokens)

        eager = rewind(step)
        results = [torch.zeros_like(own) for own in eager]
        state = [own.contiguous() for own in (*step.parameters(), *step.buffers())]
        paths = self.folder.glob(f"{case.name}.*so")
        for path in sorted(paths, key=lambda own: len(own.name)):
            function = load(path, "forward")
            name = OURS + path.stem.removeprefix(case.name)
            rivals[name] = lambda x, function=function: function(x, *state, *results)
            rewind(rivals[name])
            if not (error := find_error(results[:1], [eager[0].double()])) < TOLERANCE:
                return {"wrong": f"an error of {error:.2g}"}
        graphs = {name: capture(partial(rewind, own), 1) for name, own in rivals.items()}
        plain = torch.ones(1 << 28, device="cuda")
        times = race(graphs | {"sum": plain.sum}, 2, 7)
        rate = plain.nbytes / (1e3 * times.pop("sum"))
        return {
            "us": {name: round(1e3 * ms, 1) for name, ms in times.items()},
            "bytes": count_bytes(step),
            "rate": rate,
            "error": error,
            "kernels": {name: list_kernels(own, 1) for name, own in graphs.items()},
        }
