"""Finds the ops that PyTorch must run itself."""

import operator
from collections import defaultdict
from typing import Any, cast

import torch
from lanewise._native import Error
from lanewise._pytorch.lowering import compile_graph
from lanewise._pytorch.nodes import (
    STRIDED,
    aten,
    get_packet,
    get_value,
    has_unknown_size,
    is_free,
    is_random,
    list_tensors,
)
from lanewise._pytorch.parts import Part, is_write
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

COLLECTIVES = ("c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor")
# torch-mlir takes these, but gives wrong values.
MISLOWERED = {
    aten.logcumsumexp: "keep it from overflowing",
    aten.adaptive_max_pool3d: "pool NaN or -inf",
} | dict.fromkeys(
    [aten.embedding_bag, aten._embedding_bag, aten._embedding_bag_forward_only], "heed its weights"
)
# Of these, only the second result is wrong.
POOLS = {aten.adaptive_max_pool2d, aten.max_pool2d_with_indices, aten.max_pool3d_with_indices}


def is_pytorchs(node: Node, device: torch.device) -> bool:
    """Whether the op is not work for our kernels, so that nobody needs to be told."""
    tensors = list_tensors(node) + [t for t in list_tensors(*node.all_input_nodes) if t.dim()]
    return (
        getattr(node.target, "namespace", "") in COLLECTIVES
        or is_random(node)
        or get_packet(node) in STRIDED
        or all(statically_known_true(own.numel() == 0) for own in list_tensors(node))
        or any(own.device != device for own in tensors)
    )


def refuse(node: Node) -> str:
    """Why the op cannot be compiled, if that is known without trying."""
    if node.target is operator.getitem or is_free(node) or is_write(node):
        return ""
    if getattr(node.target, "namespace", "") not in ("aten", "prims"):
        return "it is not an op of ATen"
    if node.target._schema.is_mutable:  # type: ignore[union-attr]
        return "it changes its operand"
    if failing := MISLOWERED.get(get_packet(node)):
        return f"torch-mlir cannot {failing}"
    if get_packet(node) in POOLS and any(own.args[1:] == (1,) and own.users for own in node.users):
        return "torch-mlir cannot find the place of a maximum that is NaN or -inf"
    if has_unknown_size(node):
        return "the size of its result depends on elements"
    tensors = list_tensors(node, *node.all_input_nodes)
    if get_packet(node) is aten.index_put:
        indices = list_tensors(*filter(None, cast(list[Node], node.args[1])))
        if any(own.dtype in (torch.bool, torch.uint8) for own in indices):
            return "the number of its places depends on elements"
    if any(own.dtype in (torch.uint16, torch.uint32, torch.uint64) for own in tensors):
        return "torch-mlir cannot tell wide integers with no sign from those with one"
    if any(own.is_complex() or own.layout != torch.strided for own in tensors):
        return "it works on complex or sparse tensors"
    return ""


def find_refusals(suspects: list[Node], options: dict[str, Any]) -> dict[Node, str]:
    """The ops that cannot be compiled, each with the reason. One of each form is tried."""
    forms: dict[str, list[Node]] = defaultdict(list)
    for node in suspects:
        operands = map_arg((node.args, node.kwargs), lambda own: repr(get_value(own)))
        forms[f"{node.target} {operands}"].append(node)

    def search(group: list[list[Node]]) -> dict[Node, str]:
        members = []
        for node, *_ in group:
            members += [node, *(own for own in node.users if own.target is operator.getitem)]
        part = Part(members, [own for own in members if torch.is_tensor(get_value(own))])
        try:
            compile_graph(part.graph, part.donations, **options)
        except Error as error:
            if len(group) == 1:
                return dict.fromkeys(group[0], str(error).strip().partition("\n")[0])
            return search(group[: len(group) // 2]) | search(group[len(group) // 2 :])
        return {}

    return search([*forms.values()]) if forms else {}
