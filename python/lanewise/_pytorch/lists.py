"""Spells the `_foreach` ops of PyTorch's optimizers as one op for each tensor of their lists."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

PLAIN = """
    abs add clamp_max clamp_min div exp lerp log mul neg pow reciprocal rsqrt sign sqrt sub
"""
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in PLAIN.split()},
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "copy": aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
}


def loop(function: Callable[..., Tensor], *arguments: Any, **options: Any) -> list[Tensor]:
    count = max(len(own) for own in arguments if isinstance(own, list | tuple))
    lists = [own if isinstance(own, list | tuple) else [own] * count for own in arguments]
    return [function(*own, **options) for own in zip(*lists, strict=True)]


def list_loops() -> dict[Any, Callable[..., Any]]:
    # In these two, a tensor holds one number for each of the list.
    others = aten._foreach_addcdiv.Tensor, aten._foreach_addcmul.Tensor
    return {
        op: partial(loop, function)
        for name, function in FUNCTIONS.items()
        for packet in [getattr(aten, f"_foreach_{name}")]
        for op in map(partial(getattr, packet), packet.overloads())
        if not op._schema.is_mutable and op not in others
    }
