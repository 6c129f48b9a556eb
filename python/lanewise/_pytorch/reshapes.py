"""Spells each view in the way that tells torch-mlir most about it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch
from lanewise._pytorch.nodes import aten, call, get_value
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

# The ops that torch-mlir must not turn back into views.
LEGAL_OPS = "aten.flatten.using_ints,aten.unflatten.int"


def group_axes(old: Sequence[Any], new: Sequence[Any]) -> Iterator[tuple[slice, slice]]:
    """The runs of axes that have as many elements on both sides, from the last."""
    ends = len(old), len(new)
    for i in range(len(old) - 1, 0, -1):
        for j in range(ends[1] - 1, 0, -1):
            if is_same(math.prod(old[i : ends[0]]), math.prod(new[j : ends[1]])):
                yield slice(i, ends[0]), slice(j, ends[1])
                ends = i, j
                break
    yield slice(0, ends[0]), slice(0, ends[1])


def is_same(lhs: Any, rhs: Any) -> bool:
    return statically_known_true(lhs == rhs)


def spell_reshape(graph: Graph, node: Node) -> Node:
    """With dynamic sizes torch-mlir guesses at a view, but not at merges and splits."""
    own, sizes = cast(tuple[Node, list[Any]], node.args)
    old, new = get_value(own).shape, get_value(node).shape
    if not (old and new and any(isinstance(size, torch.SymInt) for size in (*old, *new))):
        return node
    for merged, split in group_axes(old, new):
        if merged.stop - merged.start > 1:
            own = call(
                graph, aten.flatten.using_ints, own, merged.start, merged.stop - 1, like=node
            )
        if len(sizes[split]) > 1:
            own = call(graph, aten.unflatten.int, own, merged.start, sizes[split], like=node)
    return own


def spell_broadcast(graph: Graph, node: Node) -> Node:
    """Only the sizes that change are given."""
    own, sizes = cast(tuple[Node, list[Any]], node.args[:2])
    new = get_value(node).shape
    old = [None] * (len(new) - get_value(own).dim()) + [*get_value(own).shape]
    keeps = [a is not None and is_same(a, b) for a, b in zip(old, new, strict=True)]
    sizes = [-1 if kept else size for kept, size in zip(keeps, sizes, strict=True)]
    return own if all(keeps) else call(graph, aten.expand.default, own, sizes, like=node)


SPELLINGS = {
    aten.view.default: spell_reshape,
    aten._unsafe_view.default: spell_reshape,
    aten.expand.default: spell_broadcast,
}


def respell_views(graph: Graph) -> None:
    for node in [own for own in graph.nodes if own.target in SPELLINGS]:
        with graph.inserting_before(node):
            if (own := SPELLINGS[node.target](graph, node)) is not node:
                node.replace_all_uses_with(own)
                graph.erase_node(node)


def drop_restrides(graph: Graph) -> None:
    """PyTorch's pooling sets the strides of axes that have one element, which says nothing."""

    def describe(node: Any) -> str:
        value = get_value(node)
        steps = [
            (size, size != 1 and step)
            for size, step in zip(value.shape, value.stride(), strict=True)
        ]
        return str([steps, value.storage_offset()])

    for node in graph.find_nodes(op="call_function", target=aten.as_strided.default):
        if describe(node) == describe(node.args[0]):
            node.replace_all_uses_with(node.all_input_nodes[0])
            graph.erase_node(node)
