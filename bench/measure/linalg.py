"""Checks and times plain linalg beside cuBLAS, cuBLASLt, PyTorch and torch.compile."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from measure.library import load
from measure.timing import capture, race
from torch.nn import functional
from work.linalg_cases import Case

Work = Callable[..., torch.Tensor]
DTYPES = {"f64": torch.float64, "f32": torch.float32, "bf16": torch.bfloat16}
# Rounding a result to bf16 alone gives 1.7e-3.
TOLERANCES = {"f64": 1e-13, "f32": 1e-5, "bf16": 3e-3}
# Multiplies in a second, roughly.
RATES = {"f64": 3e13, "f32": 3e13, "bf16": 3e14}
# Calls take turns on copies of their arguments, which together are well past the cache.
ROTATED_BYTES, MOST_COPIES = 160 << 20, 16

WORKS: dict[str, Work] = {
    "matmul": torch.matmul,
    "gelu": lambda a, b, bias: functional.gelu(torch.addmm(bias, a, b), approximate="tanh"),
    "gated": lambda a, gate, up: functional.silu(a @ gate) * (a @ up),
    "softmax": lambda x: x.softmax(1),
    "layer_norm": lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
    "rms_norm": lambda x, gain: functional.rms_norm(x, gain.shape, gain, 1e-5),
    "transpose": lambda x: x.T.contiguous(),
    "column_sum": lambda x: x.sum(0),
    "whole_sum": lambda x: x.sum(),
}


class Problem:
    """The tensors of a case. The last of each copy is room for our result."""

    def __init__(self, case: Case) -> None:
        self.case, dtype = case, DTYPES[case.element]
        self.bytes = sum(map(math.prod, case.shapes)) * dtype.itemsize
        copies = min(-(-ROTATED_BYTES // self.bytes), MOST_COPIES)
        self.copies = [
            [torch.randn(shape, device="cuda", dtype=dtype) for shape in case.shapes]
            for _ in range(copies)
        ]
        for first, *_ in self.copies:
            first /= math.sqrt(case.k or 1)
            # A sum that is near zero has no relative error to speak of.
            first += case.work.endswith("sum")
        seconds = max(self.bytes / 3e12, case.m * case.n * case.k / RATES[case.element]) + 2e-6
        self.calls = copies * math.ceil(2e-4 / seconds / copies)
        wider = torch.float32 if case.element == "bf16" else torch.float64
        self.expected = WORKS[case.work](*(x.to(wider) for x in self.arrange(self.copies[0])))

    def arrange(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        """The arguments as PyTorch takes them, with weights as [K, N]."""
        turns = self.case.k and self.case.order == "nk"
        return [tensors[0], *(x.T if turns and x.dim() == 2 else x for x in tensors[1:-1])]

    def compare(self, result: torch.Tensor) -> float:
        """The relative error of a result for the first copy."""
        return float((result - self.expected).norm() / self.expected.norm())

    def theirs(self, work: Work) -> Callable[[], object]:
        arguments = itertools.cycle([self.arrange(copy) for copy in self.copies])
        return capture(lambda: work(*next(arguments)), self.calls)

    def ours(self, function: Callable[..., None]) -> Callable[[], object]:
        arguments = itertools.cycle(self.copies)
        replay = capture(lambda: function(*next(arguments)), self.calls)
        result = self.copies[0][-1].fill_(math.nan)
        replay()
        error = self.compare(result)
        # One rounded number may be off by half a unit.
        if not error < TOLERANCES[self.case.element] * (1 if result.dim() else 1.4):
            raise AssertionError(f"{self.case.name} has a relative error of {error}")
        return replay

    def race(self, rivals: dict[str, Callable[[], object]], repeats: int = 9) -> dict[str, float]:
        """In microseconds."""
        return {name: 1e3 * ms / self.calls for name, ms in race(rivals, repeats=repeats).items()}


def measure_case(folder: Path, case: Case) -> dict[str, float]:
    problem, work = Problem(case), WORKS[case.work]
    rivals = {
        "Lanewise": problem.ours(load(folder / f"{case.work}_cases.so", case.name)),
        "cuBLAS" if case.work == "matmul" else "PyTorch": problem.theirs(work),
    }
    if case.work == "matmul":
        name = f"matmul_{case.order}_{case.element}"
        rivals["dynamic"] = problem.ours(load(folder / "matmul_dynamic.so", name))
    if case.work == "gelu":
        fused = partial(torch._addmm_activation, use_gelu=True)
        rivals["cuBLASLt"] = problem.theirs(lambda a, b, bias: fused(bias, a, b))
    if case.work in ("gelu", "gated") or case.kind.endswith("rows"):
        torch.compiler.reset()
        rivals["torch.compile"] = problem.theirs(torch.compile(work, dynamic=False))
    if not case.k:
        # Within a graph, this kernel moves the bytes faster than a copy does.
        rivals["copy"] = problem.theirs(lambda x, *_: x.neg())
    return problem.race(rivals)


def measure_linalg(folder: Path, cases: list[Case]) -> dict[str, dict[str, dict[str, float]]]:
    results: dict[str, dict[str, dict[str, float]]] = {}
    for case in cases:
        results.setdefault(case.group, {})[case.name] = measure_case(folder, case)
    return results
