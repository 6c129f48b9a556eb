"""Checks and times one layer or network beside cuDNN, PyTorch and torch.compile."""

import itertools
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import tune
from measure.library import load
from measure.linalg import MOST_COPIES, ROTATED_BYTES, TOLERANCES
from measure.timing import capture, race
from torch.nn import functional
from work import networks
from work.convolution_cases import OURS, Case
from work.layers import Layer

Work = Callable[..., torch.Tensor]
Replay = Callable[[], object]
# A graph that takes longer is timed only once.
SLOW_MS = 100


def define(layer: Layer) -> Work:
    """The layer in PyTorch."""
    rank, stride, pad = len(layer.image), layer.stride, layer.pad
    dilation, groups = (layer.dilation,) * rank, layer.groups
    if layer.is_pooling:
        pool = getattr(functional, f"{'max' if layer.work == 'max' else 'avg'}_pool{rank}d")
        taps = layer.taps
        return lambda x: pool(x, taps, stride, pad)
    if layer.work == "conv":
        forward = getattr(functional, f"conv{rank}d")
        return lambda x, w, bias=None: forward(x, w, bias, stride, pad, dilation, groups)
    if layer.work == "transposed":
        transposed = getattr(functional, f"conv_transpose{rank}d")
        extra = [s + 2 * p - span for s, p, span in zip(stride, pad, layer.spans, strict=True)]
        return lambda x, w, bias=None: transposed(x, w, bias, stride, pad, extra, groups, dilation)
    which = int(layer.work == "weight_gradient")
    rest = None, stride, pad, dilation, False, [0] * rank, groups, [which == 0, which == 1, False]
    return lambda dy, x, w: torch.ops.aten.convolution_backward(dy, x, w, *rest)[which]


def draw(shape: tuple[int, ...]) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def find_error(result: torch.Tensor, expected: torch.Tensor) -> float:
    return float((result - expected).norm() / expected.norm())


@contextmanager
def without_search() -> Iterator[None]:
    """PyTorch keeps the algorithms of `deterministic` apart, so a later search still happens."""
    cudnn = torch.backends.cudnn
    cudnn.benchmark, cudnn.deterministic = False, True
    try:
        yield
    finally:
        cudnn.benchmark, cudnn.deterministic = True, False


class Problem(ABC):
    """Each copy holds the arguments, and then room for our result, with PyTorch's axes."""

    work: Work
    copies: list[list[torch.Tensor]]
    # How many calls one graph makes.
    calls: int

    @abstractmethod
    def fill(self) -> None:
        """Makes `copies`."""

    @abstractmethod
    def check(self, result: torch.Tensor, expected: torch.Tensor) -> None: ...

    def to_ours(self, copy: list[torch.Tensor]) -> list[torch.Tensor]:
        return copy

    def to_theirs(self, copy: list[torch.Tensor]) -> list[torch.Tensor]:
        return copy[:-1]

    def find_expected(self) -> torch.Tensor:
        """cuDNN may use tf32, in which operands that were rounded to bf16 are exact."""
        with without_search():
            return self.work(*(x.float() for x in self.to_theirs(self.copies[0])))

    def capture(self, work: Callable[..., object], copies: list[list[torch.Tensor]]) -> Replay:
        arguments = itertools.cycle(copies)
        return capture(lambda: work(*next(arguments)), self.calls)

    def capture_ours(self, function: Callable[..., None], expected: torch.Tensor) -> Replay:
        replay = self.capture(function, [self.to_ours(copy) for copy in self.copies])
        result = self.copies[0][-1].fill_(math.nan)
        replay()
        self.check(result, expected)
        return replay


class LayerProblem(Problem):
    def __init__(self, layer: Layer) -> None:
        self.layer, self.work = layer, define(layer)
        self.count = min(-(-ROTATED_BYTES // (2 * layer.elements)), MOST_COPIES)
        seconds = max(2 * layer.elements / 3e12, layer.multiplies / 3e14) + 4e-6
        self.calls = self.count * math.ceil(2e-4 / seconds / self.count)

    def fill(self) -> None:
        def lay_out(shape: tuple[int, ...], order: tuple[int, ...]) -> torch.Tensor:
            back = [order.index(axis) for axis in range(len(order))]
            return draw(tuple(shape[axis] for axis in order)).permute(back)

        shapes, orders = self.layer.shapes, self.layer.orders
        self.copies = [list(map(lay_out, shapes, orders)) for _ in range(self.count)]
        if self.layer.has_bias:
            # The sums are then of the size of the bias.
            for copy in self.copies:
                copy[1] /= math.sqrt(copy[1].numel() / self.layer.f)

    def to_ours(self, copy: list[torch.Tensor]) -> list[torch.Tensor]:
        return [x.permute(order) for x, order in zip(copy, self.layer.orders, strict=True)]

    def to_theirs(self, copy: list[torch.Tensor]) -> list[torch.Tensor]:
        """cuDNN gets its filter in the order that it wants."""
        if not self.layer.channels_last:
            return copy[:-1]
        order = torch.channels_last_3d if len(self.layer.image) == 3 else torch.channels_last
        return [x.contiguous(memory_format=order) if x.dim() > 1 else x for x in copy[:-1]]

    def check(self, result: torch.Tensor, expected: torch.Tensor) -> None:
        work, is_strided = self.layer.work, max(self.layer.stride) > 1
        # torch-mlir spells these as sums in bf16.
        is_rough = work == "average" or (work == "weight_gradient" and is_strided)
        tolerance = 3e-2 if is_rough else TOLERANCES["bf16"]
        error, typical = find_error(result, expected), expected.square().mean().sqrt()
        worst = float(((result - expected).abs_() / (expected.abs() + typical)).max())
        if not (error < tolerance and worst < 8 * tolerance):
            raise AssertionError(f"a relative error of {error:.2g}, and {worst:.2g} at worst")


class NetworkProblem(Problem):
    calls = 1

    def __init__(self, name: str, batch: int) -> None:
        build, width = networks.NETWORKS[name]
        self.shape = batch, 3, width, width
        with torch.device("cuda"), without_search():
            network = networks.settle(build(), torch.randn(4, *self.shape[1:]))
            self.result = (batch, *network(torch.randn(1, *self.shape[1:])).shape[1:])
        self.work = networks.Function(network.bfloat16())
        self.weights = list(self.work.weights.values())

    def fill(self) -> None:
        self.copies = [[draw(self.shape), *self.weights, draw(self.result)]]

    def check(self, result: torch.Tensor, expected: torch.Tensor) -> None:
        """Roundings add up over the layers, so PyTorch's own error is the yardstick."""
        with without_search():
            theirs = find_error(self.work(*self.copies[0][:-1]), expected)
        if not (error := find_error(result, expected)) < 1.5 * theirs:
            raise AssertionError(f"a relative error of {error:.2g}, and PyTorch's is {theirs:.2g}")


class Compiled(Exception):
    """Ends the first call of a compiled function before any of its kernels runs."""


def compile_ahead(work: Work, arguments: list[torch.Tensor]) -> Work:
    """As torch.compile, but the kernels' tuning, which needs a quiet GPU, waits for a call."""
    from torch._inductor.compile_fx import compile_fx

    def backend(graph: Any, examples: list[torch.Tensor]) -> Callable[..., object]:
        compiled = compile_fx(graph, examples)

        def call(*given: torch.Tensor) -> object:
            if is_ready:
                return compiled(*given)
            raise Compiled

        return call

    is_ready, function = False, torch.compile(work, backend=backend, dynamic=False, fullgraph=True)
    try:
        function(*arguments)
    except Compiled:
        is_ready = True
    return function


def list_kernels(replay: Replay, calls: int) -> list[tuple[str, float]]:
    """Those of one call, in order, each with the microseconds that it adds to those before it."""
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, acc_events=True) as profile:
        replay()
        torch.cuda.synchronize()
    events = [own for own in profile.events() if own.device_type.name == "CUDA"]
    kernels, done = [], 0.0
    for event in sorted(events, key=lambda own: own.time_range.start):
        start, end = max(event.time_range.start, done), max(event.time_range.end, done)
        kernels.append((re.sub(r"^void |\w+::", "", event.name), end - start))
        done = end
    return kernels[len(kernels) - len(kernels) // calls :]


def time_trials(folder: Path) -> list[list[tuple[str, float]]]:
    """For each kernel, its candidates and their times. The first is the compiler's choice."""
    found = []
    for fusion in json.loads((folder / "trials.json").read_text()):
        times = tune.time_fusion(folder / "trials.so", fusion)
        where = f"{fusion['kind']} at line {fusion['sites'][0]}"
        found.append(
            [(f"{where} {own['schedule']}", times[own["name"]]) for own in fusion["trials"]]
        )
    return found


class Bench:
    """One process's cases. `ready` may run beside other processes, and `measure` may not."""

    def __init__(self, folder: Path, rivals: list[str], profiles: bool) -> None:
        self.folder, self.rivals, self.profiles = folder, rivals, profiles
        self.problems: dict[str, Problem] = {}
        self.compiled: dict[str, Work] = {}
        torch.set_grad_enabled(False)
        torch.set_num_threads(1)
        if profiles:
            # The profiler's first start is slow.
            list_kernels(partial(draw, (8,)), 1)

    def ready(self, case: Case) -> None:
        problem = LayerProblem(case.layer) if case.layer else NetworkProblem(*case.network)
        self.problems[case.name] = problem
        problem.fill()
        arguments = problem.to_theirs(problem.copies[0])
        # These calls only load cuDNN's kernels, so that less is left for `measure`.
        problem.find_expected()
        if self.rivals:
            with without_search():
                problem.work(*arguments)
        if "compile" in self.rivals and case.group != "nhwc":
            self.compiled[case.name] = compile_ahead(problem.work, arguments)
        problem.copies = []
        torch.cuda.empty_cache()

    def measure(self, case: Case) -> dict[str, Any]:
        result = self.check_and_time(case)
        torch.cuda.empty_cache()
        return result

    def check_and_time(self, case: Case) -> dict[str, Any]:
        problem, errors = self.problems.pop(case.name), []
        problem.fill()
        theirs = [problem.to_theirs(copy) for copy in problem.copies]
        expected = problem.find_expected()
        rivals: dict[str, Replay] = {}
        for label, library in case.libraries.items():
            try:
                function = load(self.folder / library, case.entry)
                rivals[label] = problem.capture_ours(function, expected)
            except AssertionError as error:
                errors.append(f"{label} is wrong, with {error}")
        if "eager" in self.rivals:
            label = "cuDNN" if case.group == "nhwc" else "PyTorch"
            rivals[label] = problem.capture(problem.work, theirs)
        if case.name in self.compiled:
            rivals["torch.compile"] = problem.capture(self.compiled.pop(case.name), theirs)
        if case.layer and case.group in ("depthwise", "pooling"):
            # Within a graph, this kernel moves the bytes faster than a copy does.
            halves = [[draw((case.layer.elements // 2,))] for _ in theirs]
            rivals["copy"] = problem.capture(torch.neg, halves)
        times = race(rivals, repeats=1)
        if max(times.values(), default=0) < SLOW_MS:
            times = race(rivals, repeats=7)
        result: dict[str, Any] = {"errors": errors}
        result["us"] = {name: 1e3 * ms / problem.calls for name, ms in times.items()}
        if self.profiles:
            listed = partial(list_kernels, calls=problem.calls)
            result["kernels"] = {name: listed(rivals[name]) for name in rivals if name != "copy"}
        trials = self.folder / f"{case.name}.trials"
        if OURS in rivals and (trials / "trials.so").exists():
            result["trials"] = time_trials(trials)
        return result
