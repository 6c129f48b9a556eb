"""Checks and times quantized layers beside the examples, and attention for one query beside cuDNN."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure import modern
from measure.library import load
from torch.nn.attention import SDPBackend, sdpa_kernel
from work.convolution_cases import OURS, Case
from work.decoding_layers import build, parse

EXAMPLES = {"int4": modern.int4, "blocks": modern.scaled}


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        torch.set_grad_enabled(False)

    def ready(self, case: Case) -> None:
        """Nothing takes long enough."""

    def measure(self, case: Case) -> dict[str, Any]:
        """Calls take turns on copies of their operands, which together are well past the cache."""
        (kind, sizes), (layer, inputs) = parse(case.name), build(case.name, "cuda")
        given = [*inputs, *layer.parameters()]
        size = sum(own.nbytes for own in given)
        count = -(-modern.ROTATED_BYTES // size)
        copies = [[own.clone() for own in given] for _ in range(count)]
        function = load(self.folder / f"{case.name}.so", "forward")
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            result = torch.empty_like(expected := layer(*inputs))
            rivals: modern.Rivals = {OURS: lambda i: modern.call(function, *copies[i], result)}
            if kind == "attention":
                rivals["cuDNN"] = lambda i: layer(*copies[i])
            times = modern.compare(rivals, expected.float(), count)
        if make := EXAMPLES.get(kind):
            others, *rest = make(self.folder / f"matmul_{make.__name__}.so", *sizes)
            times["example"] = modern.compare({OURS: others[OURS]}, *rest)[OURS]
        elif kind != "attention":
            dense = [
                (own[1] if kind == "bf16" else layer.widen(torch.bfloat16)).T for own in copies
            ]
            multiply = [partial(torch.mm, inputs[0], own) for own in dense]
            times |= modern.compare({"cuBLAS": lambda i: multiply[i]()}, expected.float(), count)
        torch.cuda.empty_cache()
        return {"us": {name: round(own, 1) for name, own in times.items()}}
