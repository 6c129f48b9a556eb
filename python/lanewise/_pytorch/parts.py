"""Cuts some ops out of a graph, as a graph of their own."""

from collections.abc import Iterable
from typing import Any

import torch
from lanewise._pytorch.nodes import aten, call, get_value, is_free, list_tensors
from torch.fx import Graph, Node

Order = list[int] | None


def guess(size: Any) -> int:
    """What a size was while tracing. Asking so adds no guard."""
    return size if isinstance(size, int) else size.node.hint or 2


def find_order(value: Any) -> Order:
    """The axes of a tensor from the slowest in memory to the fastest, unless that is their order."""
    if not isinstance(value, torch.Tensor) or value.dim() < 2:
        return None
    shape, strides = ([*map(guess, own)] for own in (value.shape, value.stride()))
    moving = [axis for axis in range(value.dim()) if shape[axis] > 1 and strides[axis]]
    slowest = iter(sorted(moving, key=lambda axis: -strides[axis]))
    order = [next(slowest) if axis in moving else axis for axis in range(value.dim())]
    return None if order == sorted(order) else order


def invert(order: Order) -> Order:
    return order and sorted(range(len(order)), key=order.__getitem__)


def is_write(node: Node) -> bool:
    """Tracing leaves such a copy at the end for each input that the program changes."""
    return node.target is aten.copy_.default and node.all_input_nodes[0].op == "placeholder"


class Part:
    """Each tensor enters and leaves with its axes in the order of its memory, and so with no copy.

    A result that is written over an input is stored in place.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        results: list[Node],
        inputs: Iterable[Node] = (),
        is_row_major: bool = False,
    ) -> None:
        self.graph, self.results, self.is_row_major = Graph(), results, is_row_major
        self.inputs: list[Node] = []
        self.donations: dict[int, int] = {}
        self.copies: dict[Node, Node] = {}
        self.sizes: dict[Any, tuple[Node, int]] = {}
        for node in inputs:
            self.copies[node] = self.take(node)
        for node in nodes:
            # Tensors come first, as sizes are read from them.
            for operand in sorted(node.all_input_nodes, key=lambda own: not list_tensors(own)):
                self.find(operand)
            self.copies[node] = self.copy(node)
        self.graph.output([self.permute(self.find(own), self.find_order(own)) for own in results])

    def find_order(self, node: Node) -> Order:
        return None if self.is_row_major else find_order(get_value(node))

    def permute(self, node: Node, order: Order) -> Node:
        return call(self.graph, aten.permute.default, node, order, like=node) if order else node

    def take(self, node: Node) -> Node:
        value, order = get_value(node), self.find_order(node)
        self.inputs.append(node)
        argument = self.graph.placeholder(f"argument_{len(self.inputs)}")
        argument.meta["val"] = value = value.permute(order) if order else value
        for axis, size in enumerate(getattr(value, "shape", ())):
            self.sizes.setdefault(str(size), (argument, axis))
        return self.permute(argument, invert(order))

    def copy(self, node: Node) -> Node:
        own = self.graph.node_copy(node, self.find)
        if is_write(node):
            own.target = aten.copy.default
            self.donations[self.inputs.index(node.all_input_nodes[0])] = self.results.index(node)
        return own

    def find(self, node: Node) -> Node:
        if node not in self.copies:
            value = get_value(node)
            # The compiler knows more of a size that is a tensor's than of a number.
            if isinstance(value, torch.SymInt) and str(value) in self.sizes:
                own = call(self.graph, aten.sym_size.int, *self.sizes[str(value)], like=node)
            else:
                own = self.copy(node) if is_free(node) else self.take(node)
            self.copies[node] = own
        return self.copies[node]
