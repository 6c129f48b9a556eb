"""What the front end asks of a node of an FX graph."""

import operator
import os
import re
from contextlib import nullcontext
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
NUMBERS = (int, float, bool, torch.SymInt, torch.SymFloat, torch.SymBool)
# What these give depends on how their operand lies in memory.
STRIDED = {aten.as_strided, aten.as_strided_copy, aten.as_strided_scatter, aten.sym_stride}
CASTS = {aten._to_copy, torch.ops.prims.convert_element_type}
VIEWS = {aten._unsafe_view}
OWN_FOLDERS = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, __file__))


def get_value(node: Node) -> Any:
    return node.meta.get("val")


def list_tensors(*nodes: Node) -> list[torch.Tensor]:
    return [own for own in tree_leaves([*map(get_value, nodes)]) if isinstance(own, torch.Tensor)]


def get_packet(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def get_source(node: Node) -> Node:
    """The op that computes `node`, which may be one of its several results."""
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def has_unknown_size(node: Node) -> bool:
    """Whether it depends on the elements of a tensor."""
    values = [own for own in tree_leaves(get_value(node)) if isinstance(own, NUMBERS)]
    return bool(free_unbacked_symbols(values + list_tensors(node)))


def is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def is_unsigned(node: Node) -> bool:
    return any(not own.dtype.is_signed and own.dtype != torch.bool for own in list_tensors(node))


def is_free(node: Node) -> bool:
    """Whether it is a view or a size, which each of its users can work out again."""
    node = get_source(node)
    if node.op != "call_function" or get_packet(node) in STRIDED or has_unknown_size(node):
        return False
    if isinstance(get_value(node), NUMBERS):
        return get_packet(node) is not aten._local_scalar_dense
    types = {own.dtype for own in list_tensors(node, *node.all_input_nodes)}
    return (getattr(node.target, "is_view", False) or get_packet(node) in VIEWS) and len(types) == 1


def find_frame(node: Node) -> str:
    """The innermost frame of the user's code, as a traceback spells it."""
    frames = re.findall(r'(File "(.+)", line \d+,)', node.meta.get("stack_trace") or "")
    own = [frame for frame, path in frames if not path.startswith(OWN_FOLDERS)]
    return (own or [frame for frame, _ in frames] or [""])[-1]


def describe(node: Node) -> str:
    place = re.sub(r'File "(.+)", line (\d+),', r" at \1:\2", find_frame(node))
    return f"{node.target}{place}"


def call(graph: Graph, op: Any, *arguments: Any, like: Node, **options: Any) -> Node:
    """Adds an op, with its fake value and the place of `like`."""
    node = graph.call_function(op, arguments, options)
    values = torch.fx.node.map_arg(arguments, get_value)
    with torch._guards.detect_fake_mode([values, get_value(like)]) or nullcontext():
        node.meta = {"val": op(*values, **options), "stack_trace": like.meta.get("stack_trace")}
    return node


def convert(value: Node, dtype: torch.dtype, like: Node) -> Node:
    if get_value(value).dtype == dtype:
        return value
    return call(value.graph, aten._to_copy.default, value, dtype=dtype, like=like)
