"""Spells views of dynamic sizes as merges and splits, as torch-mlir guesses at the others."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph
from torch.fx.experimental.symbolic_shapes import statically_known_true

from lanewise._pytorch.nodes import aten, call, get_value

# The ops that torch-mlir must not turn back into views.
LEGAL_OPS = "aten.flatten.using_ints,aten.unflatten.int"


def group_axes(old: Sequence[Any], new: Sequence[Any]) -> Iterator[tuple[slice, slice]]:
    """The runs of axes that have as many elements on both sides, from the last."""
    ends = len(old), len(new)
    for i in range(len(old) - 1, 0, -1):
        for j in range(ends[1] - 1, 0, -1):
            if statically_known_true(math.prod(old[i : ends[0]]) == math.prod(new[j : ends[1]])):
                yield slice(i, ends[0]), slice(j, ends[1])
                ends = i, j
                break
    yield slice(0, ends[0]), slice(0, ends[1])


def split_views(graph: Graph) -> None:
    for node in list(graph.nodes):
        if node.target not in (aten.view.default, aten._unsafe_view.default):
            continue
        own, sizes = node.args
        old, new = get_value(own).shape, get_value(node).shape
        if not (old and new and any(isinstance(size, torch.SymInt) for size in (*old, *new))):
            continue
        with graph.inserting_before(node):
            for merged, split in group_axes(old, new):
                if merged.stop - merged.start > 1:
                    axes = merged.start, merged.stop - 1
                    own = call(graph, aten.flatten.using_ints, own, *axes, like=node)
                if len(sizes[split]) > 1:
                    own = call(graph, aten.unflatten.int, own, merged.start, sizes[split], like=node)
        node.replace_all_uses_with(own)
        graph.erase_node(node)
