"""Decompositions of the ops that torch-mlir lowers wrongly, mostly for NaN and large integers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def take_larger(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a > b) | a.isnan(), a, b)


def take_smaller(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a < b) | a.isnan(), a, b)


def clamp(x: Tensor, least: Any = None, most: Any = None) -> Tensor:
    for bound, take, passes in (least, take_larger, torch.lt), (most, take_smaller, torch.gt):
        if torch.is_tensor(bound):
            x = take(x, bound)
        elif bound is not None:
            x = torch.where(passes(x, bound), bound, x)
    return x


def search(reduce: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The extreme, and the first place that has it or a NaN."""
    if x.dim() == 0:
        return x.clone(), x.new_zeros((), dtype=torch.int64)
    if dim is None:
        return [own.reshape([1] * x.dim() * keepdim) for own in search(reduce, x.flatten(), 0)]
    extreme, size = reduce(x, dim, True), x.shape[dim]
    places = torch.arange(size, device=x.device).view([-1] + [1] * (~dim % x.dim()))
    first = torch.where((x == extreme) | x.isnan(), places, size).amin(dim, keepdim)
    return extreme if keepdim else extreme.squeeze(dim), first


def find_place(*arguments: Any, **options: Any) -> Tensor:
    return search(*arguments, **options)[1]


def compare_equal(a: Tensor, b: Tensor) -> Any:
    return ~a.isnan() if a is b else NotImplemented


def find_rest(a: Tensor, b: Any) -> Tensor:
    rest = a.abs() % abs(b)
    return torch.where(a < 0, -rest, rest)


def negate(x: Tensor) -> Any:
    """torch-mlir would take an integer through f32."""
    return NotImplemented if x.is_floating_point() or x.is_complex() else x.new_zeros(()) - x


def divide(a: Any, b: Any, rounding_mode: str | None = "floor") -> Any:
    """A quotient of floats may round up to a whole number, as that of 1 and 0.1 does."""
    if rounding_mode != "floor":
        return NotImplemented
    dtype, like = torch.result_type(a, b), a if torch.is_tensor(a) else b
    wide = torch.promote_types(dtype, torch.float32 if dtype.is_floating_point else torch.int32)
    a, b = (x.to(wide) if torch.is_tensor(x) else like.new_full((), x, dtype=wide) for x in (a, b))
    if not dtype.is_floating_point:
        whole = a.div(torch.where(b == 0, 1, b), rounding_mode="trunc")
        return (whole - ((whole * b != a) & ((a < 0) != (b < 0))).to(a.dtype)).to(dtype)
    rest = find_rest(a, b)
    whole = ((a - rest) / b).round() - ((rest != 0) & ((b < 0) != (rest < 0))).to(a.dtype)
    return torch.where(b == 0, a / b, whole).to(dtype)


def count(*bounds: Any, dtype: torch.dtype | None = None, **options: Any) -> Any:
    """torch-mlir would find the length in the type of the result, and crashes on unsigned ones."""
    start, end, step = (*(0, *bounds)[len(bounds) > 1 :], 1)[:3]
    are_whole = not any(isinstance(own, float) for own in bounds)
    if are_whole and not (dtype and (dtype.is_floating_point or dtype == torch.uint8)):
        return NotImplemented
    dtype = dtype or torch.get_default_dtype()
    if dtype == torch.int64:
        return torch.arange(int(start), int(end), int(step), device=options.get("device"))
    if are_whole:
        return torch.arange(start, end, step, device=options.get("device")).to(dtype)
    places = torch.arange(math.ceil((end - start) / step), device=options.get("device"))
    return (places.double() * step + start).to(dtype)


def on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(*operands: Any, **options: Any) -> Any:
        is_float = any(torch.is_tensor(own) and own.is_floating_point() for own in operands)
        return function(*operands, **options) if is_float else NotImplemented

    return decompose


CORRECTIONS = {
    op: on_floats(function)
    for function, *ops in [
        (take_larger, aten.maximum.default),
        (take_smaller, aten.minimum.default),
        (clamp, aten.clamp.default, aten.clamp.Tensor),
        (lambda x, least=-1, most=1: clamp(x, least, most), aten.hardtanh.default),
        (partial(search, torch.amax), aten.max.dim),
        (partial(search, torch.amin), aten.min.dim),
        (partial(find_place, torch.amax), aten.argmax.default),
        (partial(find_place, torch.amin), aten.argmin.default),
        (compare_equal, aten.eq.Tensor),
        (find_rest, aten.fmod.Tensor, aten.fmod.Scalar),
    ]
    for op in ops
} | {
    op: function
    for function, *ops in [
        (count, aten.arange.default, aten.arange.start, aten.arange.start_step),
        (negate, aten.neg.default),
        (lambda x: x.new_ones(()) / x, aten.reciprocal.default),
        (divide, aten.floor_divide.default, aten.div.Tensor_mode, aten.div.Scalar_mode),
    ]
    for op in ops
}
