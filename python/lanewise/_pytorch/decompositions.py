"""The ops that tracing replaces, so that torch-mlir can lower them and the result is fast."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from lanewise._pytorch.corrections import CORRECTIONS
from lanewise._pytorch.derivatives import DERIVATIVES
from lanewise._pytorch.lists import list_loops
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._prims_common import get_computation_dtype
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

aten = torch.ops.aten

# PyTorch's own, for ops that torch-mlir lacks or gets wrong.
BORROWED = """
    _fused_rms_norm _softmax addmv dist gelu logaddexp logaddexp2 narrow_copy
    native_batch_norm native_batch_norm_backward native_group_norm_backward
    native_layer_norm_backward permute_copy unbind_copy upsample_nearest1d upsample_nearest2d
    upsample_nearest3d view_copy _batch_norm_with_update_functional
"""
# torch-mlir does better with these whole.
KEPT = "new_full new_ones new_zeros"

OWN: dict[Any, Callable[..., Any]] = {}


def replaces(*ops: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        OWN.update(dict.fromkeys(ops, function))
        return function

    return register


@replaces(aten.addmm.default)
def add_product(bias: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """PyTorch's would widen the factors."""
    product = a @ b if alpha == 1 else a @ b * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


@replaces(aten.var_mean.correction)
def find_moments(
    x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    """torch-mlir would sum in f64."""
    if x.is_complex():
        return NotImplemented
    wide, axes = x.to(get_computation_dtype(x.dtype)), list(dim or range(x.dim()))
    count = math.prod(x.shape[axis] for axis in axes) if x.dim() else 1
    mean = wide.mean(axes, True)
    squares = ((centred := wide - mean) * centred).sum(axes, keepdim)
    variance = squares / torch.sym_max(count - (1 if correction is None else correction), 0)
    return variance.to(x.dtype), (mean if keepdim else mean.squeeze(axes)).to(x.dtype)


@replaces(aten.var.correction)
def find_variance(x: Tensor, *arguments: Any, **options: Any) -> Any:
    return NotImplemented if x.is_complex() else find_moments(x, *arguments, **options)[0]


@replaces(aten.native_group_norm.default)
def normalize_groups(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """PyTorch's merges the axes of the image, which would fix their place in memory."""
    *_, groups, epsilon = sizes
    wide = x.to(get_computation_dtype(x.dtype)).unflatten(1, (groups, x.shape[1] // groups))
    variance, mean = find_moments(wide, range(2, wide.dim()), correction=0, keepdim=True)
    scale, shape = (variance + epsilon).rsqrt(), wide.shape[1:3] + (1,) * (x.dim() - 2)
    result = (wide - mean) * scale
    result = result if weight is None else result * weight.reshape(shape)
    result = result if bias is None else result + bias.reshape(shape)
    return (
        result.flatten(1, 2).to(x.dtype),
        mean.flatten(1).to(x.dtype),
        scale.flatten(1).to(x.dtype),
    )


@replaces(aten.max_pool2d_with_indices.default)
def pool_one_image(x: Tensor, *window: Any) -> Any:
    """torch-mlir needs a batch."""
    if x.dim() != 3:
        return NotImplemented
    return tuple(own[0] for own in aten.max_pool2d_with_indices(x[None], *window))


@replaces(aten.index_put.default)
def put_under_mask(x: Tensor, indices: Any, value: Tensor, accumulate: bool = False) -> Any:
    if len(indices) != 1 or indices[0].dtype != torch.bool or value.numel() != 1:
        return NotImplemented
    mask = indices[0].reshape(indices[0].shape + (1,) * (x.dim() - indices[0].dim()))
    value = value.reshape(()).to(x.device)
    return torch.where(mask, x + value if accumulate else value, x)


def shift(function: Callable[..., Tensor], x: Tensor, bits: Tensor) -> Tensor:
    """torch-mlir knows only the functions."""
    dtype = torch.result_type(x, bits)
    return function(x.to(dtype), bits.to(dtype))


OWN[aten.__rshift__.Tensor] = partial(shift, torch.bitwise_right_shift)
OWN[aten.__lshift__.Tensor] = partial(shift, torch.bitwise_left_shift)


def draw(like: Tensor) -> Tensor:
    """Uniform numbers from SplitMix64, so that only the seed is PyTorch's work."""
    seed = torch.randint(2**62, [], device=like.device)
    bits = torch.arange(like.numel(), device=like.device).view(like.shape)
    bits = bits * (0x9E3779B97F4A7C15 - 2**64) + seed
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ ((bits >> shift) & (2 ** (64 - shift) - 1))) * (factor - 2**64)
    return ((bits >> 40) & (2**24 - 1)).float() * 2**-24


@replaces(aten.native_dropout.default)
def drop(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    p = 0 if train is False else p
    keeps = draw(x) >= p
    return x * keeps * (0 if p == 1 else 1 / (1 - p)), keeps


@cache
def list_decompositions() -> dict[Any, Callable[..., Any]]:
    kept = [getattr(aten, name) for name in KEPT.split()]
    table = get_decomposition_table() | get_decompositions(
        [getattr(aten, name) for name in BORROWED.split()]
    )
    # A back end never sees these, but an export would keep them whole.
    composites = aten.isfinite, aten.one_hot, aten.rms_norm
    table |= {
        op: own for op, own in core_aten_decompositions().items() if op.overloadpacket in composites
    }
    table = {op: own for op, own in table.items() if op.overloadpacket not in kept}
    return table | list_loops() | CORRECTIONS | DERIVATIVES | OWN


@contextmanager
def tracing() -> Iterator[None]:
    """Keeps PyTorch from choosing the ops of its own libraries."""
    # The public ways also reset other flags, or may be frozen.
    was_enabled = torch.backends.cudnn.enabled
    torch._C._set_cudnn_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch._C._set_cudnn_enabled(was_enabled)
