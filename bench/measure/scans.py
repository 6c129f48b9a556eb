"""Checks and times one scan, top-k, sort or scatter beside PyTorch."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path

import torch
from measure.library import load
from measure.linalg import MOST_COPIES, ROTATED_BYTES
from measure.timing import capture, race
from work.scan_cases import Case

Tensors = list[torch.Tensor]
SLOW_MS = 20


def draw(case: Case) -> Tensors:
    """The arguments of our function."""
    of = torch.float32 if case.element == "f32" else torch.bfloat16
    x = torch.randn(case.shape, device="cuda", dtype=of)
    if case.group == "scatter":
        ids = torch.randint(case.number, (case.shape[0], 1), device="cuda")
        return [x[:, None], ids, x.new_zeros(case.number, case.shape[1])]
    kept = (case.shape[0], case.number) if case.work == "topk" else case.shape
    return [x, x.new_empty(kept), *[x.new_empty(kept, dtype=torch.int64)] * (case.work != "cumsum")]


def define(case: Case) -> dict[str, Callable[..., object]]:
    def add_in_order(rows: torch.Tensor, ids: torch.Tensor, table: torch.Tensor) -> None:
        torch.use_deterministic_algorithms(True)
        if case.work == "index_add":
            table.index_add_(0, ids[:, 0], rows[:, 0])
        else:
            torch.ops.aten.embedding_dense_backward(rows[:, 0], ids[:, 0], case.number, -1, False)
        torch.use_deterministic_algorithms(False)

    def add_at_once(rows: torch.Tensor, ids: torch.Tensor, table: torch.Tensor) -> None:
        (table if case.work == "index_add" else table.zero_()).index_add_(0, ids[:, 0], rows[:, 0])

    if case.group == "scatter":
        return {"PyTorch": add_in_order, "atomics": add_at_once}
    theirs: dict[str, Callable[..., object]] = {
        "cumsum": lambda x, _: x.cumsum(case.number),
        "topk": lambda x, *_: x.topk(case.number),
        "sort": lambda x, *_: x.sort(descending=True),
    }
    # Within a graph, this kernel moves the bytes faster than a copy does.
    return {"PyTorch": theirs[case.work], "copy": lambda x, *_: torch.neg(x)}


def check(case: Case, function: Callable[..., object], arguments: Tensors) -> None:
    """Twice, as the results must repeat."""
    x, runs = arguments[0], []
    for _ in range(2):
        arguments[-1].zero_()
        function(*arguments)
        runs.append(arguments[-1].clone())
    assert torch.equal(*runs), "two runs differ"
    if case.work in ("sort", "topk"):
        for ours, theirs in zip(arguments[1:], x.sort(descending=True, stable=True), strict=True):
            assert torch.equal(ours, theirs[:, : ours.shape[1]]), "another order"
        return
    if case.work == "cumsum":
        exact = (
            x.double().transpose(case.number, 1).contiguous().cumsum(1).transpose(case.number, 1)
        )
    else:
        exact = runs[0].double().zero_().index_add_(0, arguments[1][:, 0], x[:, 0].double())
    error = float((runs[0] - exact).abs().max() / exact.abs().max())
    assert error < (2e-5 if case.element == "f32" else 5e-3), f"an error of {error:.2g}"


def measure(case: Case, libraries: dict[str, Path]) -> dict[str, float]:
    """In microseconds."""
    torch.utils.deterministic.fill_uninitialized_memory = False
    copies = [draw(case)]
    size = sum(own.nbytes for own in copies[0])
    copies += [draw(case) for _ in range(min(ROTATED_BYTES // size, MOST_COPIES - 1))]
    works = define(case)
    for label, path in libraries.items():
        works[label] = load(path, "f")
        check(case, works[label], copies[0])

    def start(work: Callable[..., object]) -> tuple[Callable[[], object], int]:
        once = race({"": lambda: work(*copies[0])}, repeats=1)[""]
        calls, turns = min(math.ceil(SLOW_MS / once), max(len(copies), 4)), itertools.cycle(copies)
        return capture(lambda: work(*next(turns)), calls), calls

    graphs = {label: start(work) for label, work in works.items()}
    replays = {label: replay for label, (replay, _) in graphs.items()}
    times = race(replays, repeats=1)
    times = race(replays, repeats=5) if max(times.values()) < 2 * SLOW_MS else times
    return {label: 1e3 * times[label] / calls for label, (_, calls) in graphs.items()}
