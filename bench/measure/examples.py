"""Checks and times the examples on the GPU, beside PyTorch, Triton and a copy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import triton
from measure.library import load
from measure.timing import race
from rivals import triton_kernels

FLOATS = 1 << 27
CALLS = 5


def tune(kernel: triton.JITFunction, tensors: list[torch.Tensor]) -> Callable[[], object]:
    """The fastest of several tile sizes and numbers of warps."""
    rows, columns = tensors[0].shape
    choices = {
        f"{elements} {warps}": partial(
            kernel[(rows * columns // elements,)], *tensors, elements // columns, columns, num_warps=warps
        )
        for elements, warps in [(512, 1), (1024, 1), (1024, 2), (1024, 4), (1024, 8), (2048, 4), (4096, 4), (4096, 8), (8192, 4)]
        if elements >= columns
    }  # fmt: skip
    times = race(dict(choices))
    return choices[min(times, key=lambda name: times[name])]


def compare(
    ours: Callable[..., None],
    kernel: triton.JITFunction,
    in_pytorch: Callable[..., torch.Tensor],
    inputs: list[torch.Tensor],
) -> dict[str, float]:
    y = torch.empty_like(inputs[0])
    expected = in_pytorch(*(tensor.double() for tensor in inputs))
    rivals: dict[str, Callable[[], object]] = {
        "Lanewise": partial(ours, *inputs, y),
        "Triton": tune(kernel, [*inputs, y]),
    }
    for label, call in rivals.items():
        y.fill_(float("nan"))
        call()
        error = float((y - expected).abs().max() / expected.abs().max())
        if not error < 2e-6:
            raise AssertionError(f"{label} has a relative error of {error}")
    rivals |= {"PyTorch": partial(in_pytorch, *inputs), "copy": partial(y.copy_, inputs[0])}
    return race(rivals, CALLS)


def compare_routing(folder: Path) -> dict[str, float]:
    scores = torch.randn(1 << 20, 64, device="cuda")
    top = torch.empty(len(scores), 8, device="cuda")
    experts = torch.empty_like(top, dtype=torch.int32)
    tensors = [scores, top, experts]
    rivals: dict[str, Callable[[], object]] = {
        "Lanewise": partial(load(folder / "routing.so", "route"), *tensors),
        "Triton": tune(triton_kernels.route, tensors),
    }
    expected = scores.sort(dim=1, descending=True, stable=True)
    for label, call in rivals.items():
        top.fill_(-1), experts.fill_(-1)
        call()
        if not (
            top.equal(expected.values[:, :8]) and experts.long().equal(expected.indices[:, :8])
        ):
            raise AssertionError(f"{label} routes wrongly")
    return race(rivals | {"PyTorch": partial(torch.topk, scores, 8)}, CALLS)


def measure_examples(folder: Path) -> dict[str, dict[str, float]]:
    x = torch.randn(FLOATS, device="cuda")
    cumsum = load(folder / "cumsum.so", "cumsum")
    return {
        "cumulative sum, rows of 1024": compare(
            cumsum, triton_kernels.cumsum, partial(torch.cumsum, dim=1), [x.view(-1, 1024)]
        ),
        "top 8 of 64, 2^20 rows": compare_routing(folder),
    }
