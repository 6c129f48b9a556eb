"""Calls a compiled part on PyTorch's tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from lanewise._torch import unpack
from torch import Tensor

ALIGNMENT = 16


class Call:
    """Gives a function the row-major and aligned tensors that it wants."""

    def __init__(
        self,
        function: Callable[..., Any],
        device: torch.device,
        orders: Sequence[list[int] | None],
        written: Sequence[int],
    ) -> None:
        self.function, self.device, self.written = function, device, written
        self.orders = [(number, order) for number, order in enumerate(orders) if order]

    def fit(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        value = value.detach() if value.requires_grad else value
        is_fit = value.is_contiguous() and value.device == self.device and not value.is_neg()
        if is_fit and value.data_ptr() % ALIGNMENT == 0:
            return value
        return torch.empty(value.shape, dtype=value.dtype, device=self.device).copy_(value)

    def __call__(self, *arguments: Any) -> list[Tensor]:
        views = list(arguments)
        for number, order in self.orders:
            views[number] = views[number].permute(order)
        fitted = [self.fit(own) for own in views]
        results = self.function(*fitted)
        for number in self.written:
            if fitted[number].data_ptr() != views[number].data_ptr():
                views[number].detach().copy_(fitted[number])
        return unpack(results)


class Recording:
    """A CUDA graph. It reads in place the tensors that have never moved, and copies of others."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.homes = {n: own.data_ptr() for n, own in enumerate(arguments) if torch.is_tensor(own)}
        self.copies: dict[int, Tensor] = {}
        self.graph: torch.cuda.CUDAGraph | None = None

    def capture(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        given = [self.copies.get(number, own) for number, own in enumerate(arguments)]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            results = function(*given)
        # A donated result is its argument, which the graph must not keep alive.
        numbers = {id(own): number for number, own in enumerate(given)}
        self.results: list[Any] = [numbers.get(id(own), own) for own in unpack(results)]
        self.graph = graph

    def replay(self, function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Tensor, ...]:
        for number in [n for n, home in self.homes.items() if arguments[n].data_ptr() != home]:
            del self.homes[number]
            self.copies[number], self.graph = torch.empty_like(arguments[number]), None
        if not self.graph:
            self.capture(function, arguments)
        for number, copy in self.copies.items():
            copy.copy_(arguments[number])
        assert self.graph
        self.graph.replay()
        return tuple(
            own.clone()
            if isinstance(own, Tensor)
            else arguments[own].copy_(self.copies[own])
            if own in self.copies
            else arguments[own]
            for own in self.results
        )


class Replay:
    """Calls a function as it is the first time that it meets some sizes, and then as a graph."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.recordings: dict[object, Recording] = {}

    def __call__(self, *arguments: Any) -> Any:
        key = tuple(getattr(own, "shape", own) for own in arguments)
        if key in self.recordings and not torch.cuda.is_current_stream_capturing():
            return self.recordings[key].replay(self.function, arguments)
        self.recordings.setdefault(key, Recording(arguments))
        return self.function(*arguments)
