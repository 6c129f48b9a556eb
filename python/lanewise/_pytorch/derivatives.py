"""Decompositions of the ops of training that would otherwise store much more than they give."""

from typing import Any

import torch
from lanewise._pytorch.images import unpool
from torch import Tensor
from torch._prims_common import get_computation_dtype
from torch.nn.functional import pad

aten = torch.ops.aten
# The reductions of a loss.
NONE, MEAN = range(2)


def pick_targets(
    slope: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, *rest: Any
) -> Tensor:
    """PyTorch's would scatter into zeros, which takes a pass over the logits."""
    reduction, ignored, total = rest
    target, counts = target.unsqueeze(-1), target.unsqueeze(-1) != ignored
    slope = -(slope / total if reduction == MEAN else slope).unsqueeze(-1)
    slope = slope if weight is None else slope * weight
    return torch.where(counts & (target == torch.arange(x.shape[-1], device=x.device)), slope, 0)


def weigh_losses(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> Any:
    """PyTorch's would weigh all the logits, and only then pick."""
    counts = target != ignored
    target = torch.where(counts, target, 0)
    shares = counts.to(x.dtype) if weight is None else torch.where(counts, weight[target], 0)
    picked = x.gather(-1, target.unsqueeze(-1)).squeeze(-1)
    losses, total = torch.where(counts, -picked * shares, 0), shares.sum()
    if reduction == NONE:
        return losses, total * (x.dim() == 1)
    return losses.sum() / total if reduction == MEAN else losses.sum(), total


def centre(slope: Tensor, weights: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    """The gradient of a softmax. PyTorch's takes one more product for each element."""
    slope, weights = (own.to(get_computation_dtype(own.dtype)) for own in (slope, weights))
    return (weights * (slope - (slope * weights).sum(dim, True))).to(dtype).contiguous()


def add_rows(slope: Tensor, rows: Tensor, count: int, padding: int, averages: bool) -> Any:
    """torch-mlir's takes no table without a row for padding."""
    if averages:
        return NotImplemented
    rows, wide = rows.reshape(-1), slope.to(get_computation_dtype(slope.dtype))
    terms = torch.where(rows[:, None] == padding, 0, wide.reshape(-1, slope.shape[-1]))
    return wide.new_zeros(count, slope.shape[-1]).index_put([rows], terms, True).to(slope.dtype)


def unslice(slope: Tensor, shape: Any, dim: int, start: Any, end: Any, step: Any) -> Any:
    """A pad fuses with what follows it, as an insertion into zeros does not."""
    size = shape[dim]
    if step != 1 or not all(isinstance(own, int) for own in (size, start, end)):
        return NotImplemented
    before = slice(start, end).indices(size)[0]
    later = [0, 0] * (~dim % len(shape))
    return pad(slope, [*later, before, size - before - slope.shape[dim]])


def correlate(slope: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Any:
    """torch-mlir would store the gradient of the weights for each image, and then add those."""
    _, strides, padding, dilations, is_transposed, _, groups, wanted = rest
    count = x.dim() - 2
    if is_transposed or groups != 1 or not wanted[1] or {*map(len, rest[1:4])} != {count}:
        return NotImplemented
    # The input is cut to what the windows reach, lest there be further taps.
    edges: list[int] = []
    for size, places, taps, stride, before, dilation in zip(
        x.shape[2:], slope.shape[2:], weight.shape[2:], strides, padding, dilations, strict=True
    ):
        edges[:0] = before, (places - 1) * stride + (taps - 1) * dilation + 1 - before - size
    images, filters = pad(x, edges).transpose(0, 1), slope.transpose(0, 1)
    none = [0] * count
    sums = aten.convolution(images, filters, None, dilations, none, strides, False, none, 1)
    others = [None] * 3
    if wanted[0] or wanted[2]:
        others = aten.convolution_backward(
            slope, x, weight, *rest[:-1], [wanted[0], False, wanted[2]]
        )
    return others[0], sums.transpose(0, 1).contiguous(), others[2]


DERIVATIVES = {
    aten._softmax_backward_data.default: centre,
    aten.convolution_backward.default: correlate,
    aten.embedding_dense_backward.default: add_rows,
    aten.max_pool2d_with_indices_backward.default: unpool,
    aten.nll_loss_backward.default: pick_targets,
    aten.nll_loss_forward.default: weigh_losses,
    aten.slice_backward.default: unslice,
}
