"""What training a convolutional network needs beyond the gradients of its convolutions."""

import itertools
import math
from typing import Any

import torch
from lanewise._pytorch.nodes import aten, call, get_packet, get_value, is_free, list_tensors
from lanewise._pytorch.parts import find_order, invert
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn.functional import pad

MOST_TAPS = 25


def turn(node: Node, order: Any) -> Node:
    view = call(node.graph, aten.permute.default, node, order, like=node)
    return call(
        node.graph, aten.clone.default, view, memory_format=torch.contiguous_format, like=node
    )


def restore(old: Node, saved: Node, order: list[int], users: list[Node]) -> None:
    new = turn(saved, invert(order))
    for user in users:
        user.replace_input_with(old, new)


def save_channels_last(first: GraphModule, second: GraphModule) -> None:
    """Only the backward pass reads what is saved, so that can stay as convolutions like it."""
    shapes = {
        str(image.shape)
        for node in first.graph.nodes
        if get_packet(node) is aten.convolution
        for image in list_tensors(node, node.all_input_nodes[0])
    }
    end, start = first.graph.output_node(), second.graph.find_nodes(op="placeholder")
    results, places = [*end.args[0]], {own.name: own for own in start}
    for number, node in enumerate(results):
        place, value = places.get(getattr(node, "name", "")), node and get_value(node)
        if not (place and torch.is_tensor(value) and str(value.shape) in shapes):
            continue
        if (
            node.op == "placeholder"
            or is_free(node)
            or find_order(value)
            or results.count(node) > 1
        ):
            continue
        order, users = [0, *range(2, value.dim()), 1], [*node.users]
        with first.graph.inserting_before(node.next):
            results[number] = saved = turn(node, order)
            restore(node, saved, order, users)
        place.meta = place.meta | {"val": get_value(saved)}
        with second.graph.inserting_before(start[-1].next):
            restore(place, place, order, [*place.users])
    end.args = (tuple(results),)
    first.recompile()
    second.recompile()


def find_taps(x: Tensor, counts: Any, *window: list[int]) -> Tensor:
    """Which tap of each window has its maximum: the first of equal ones, or the last NaN."""
    taps, strides, _, dilations = window
    edges: list[int] = []
    for size, count, width, stride, before, dilation in zip(
        x.shape[-2:], counts, *window, strict=True
    ):
        reach = (count - 1) * stride + (width - 1) * dilation + 1
        edges[:0] = before, max(reach - before - size, 0)
    padded, is_inside = pad(x, edges, value=-math.inf), pad(x.new_ones(x.shape[-2:]), edges) > 0
    shape = *x.shape[:-2], *counts
    largest, found = x.new_full(shape, -math.inf), x.new_full(shape, -1, dtype=torch.int8)
    for number, tap in enumerate(itertools.product(*map(range, taps))):
        rows, columns = (
            slice(own * dilation, own * dilation + (count - 1) * stride + 1, stride)
            for own, count, stride, dilation in zip(tap, counts, strides, dilations, strict=True)
        )
        value = padded[..., rows, columns]
        wins = (value > largest) | (value != value) | (is_inside[rows, columns] & (found < 0))
        largest, found = torch.where(wins, value, largest), torch.where(wins, number, found)
    return found


def unpool(slope: Tensor, x: Tensor, *rest: Any) -> Any:
    """Each pixel asks the windows that hold it. PyTorch's would scatter, by indices of 64 bits."""
    window = [(list(own or rest[0]) * 2)[:2] for own in rest[:4]]
    taps = window[0]
    if math.prod(taps) > MOST_TAPS or not all(isinstance(own, int) for own in x.shape[-2:]):
        return NotImplemented
    found, axes = find_taps(x, slope.shape[-2:], *window), []
    for size, count, tap, stride, before, dilation in zip(
        x.shape[-2:], slope.shape[-2:], *window, strict=True
    ):
        places, choices = torch.arange(size, device=x.device) + before, []
        for back in range((tap - 1) * dilation // stride + 1):
            own = places // stride - back
            offset = places - own * stride
            holds = (own >= 0) & (own < count) & (offset % dilation == 0)
            holds = holds & (offset < tap * dilation)
            choices.append((own.clamp(0, count - 1), offset // dilation, holds))
        axes.append(choices)
    total = x.new_zeros(x.shape, dtype=torch.promote_types(x.dtype, torch.float32))
    for (rows, i, has_row), (columns, j, has_column) in itertools.product(*axes):
        at = ..., rows[:, None], columns
        is_own = (found[at] == i[:, None] * taps[1] + j) & has_row[:, None] & has_column
        total = total + torch.where(is_own, slope[at], 0)
    return total.to(x.dtype)
