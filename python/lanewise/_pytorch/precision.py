"""Gives each op the precision that it has in PyTorch, which torch-mlir does not."""

import re
from typing import Any

import torch
from lanewise._pytorch.nodes import aten, call, convert, get_packet, get_value, list_tensors
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node
from torch.fx.node import map_arg

HALVES = (torch.float16, torch.bfloat16)
COMPARISONS = (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
SUMS = """
    _adaptive_avg_pool3d avg_pool2d avg_pool3d cumprod cumsum linalg_vector_norm logcumsumexp mean
    norm prod sum
"""
# These round nothing, or depend on the type itself.
EXACT = "abs clone copy neg nextafter relu where"
ORDERS = """
    abs amax amin argmax argmin clamp clamp_max clamp_min cummax cummin kthvalue max
    max_pool2d_with_indices median min relu sort topk
"""
# Among bytes and whole numbers, these need no sign.
BYTEWISE = "__and__ __or__ __xor__ add bitwise_and bitwise_not bitwise_or bitwise_xor mul sub"


def is_among(node: Node, names: str) -> bool:
    return getattr(get_packet(node), "__name__", "") in names.split()


def computes(node: Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_among(node, SUMS) or (is_pointwise and not is_among(node, EXACT))


def get_type(operand: Any) -> Any:
    value = get_value(operand) if isinstance(operand, Node) else operand
    return getattr(value, "dtype", type(value))


def rounds_to_half(node: Node) -> bool:
    return computes(node) and get_type(node) in HALVES


def choose_types(node: Node) -> dict[Node, torch.dtype]:
    """The operands that must be widened. torch-mlir takes a byte or a truth to have a sign."""
    operands = [own for own in node.args if isinstance(own, Node) and list_tensors(own)]
    if rounds_to_half(node):
        return dict.fromkeys(operands, torch.float32)
    if is_among(node, "cat"):
        return dict.fromkeys(node.all_input_nodes, get_type(node))
    narrow = []
    if is_among(node, ORDERS) or (is_among(node, "index_put") and node.args[3:] == (True,)):
        narrow = [torch.uint8, torch.bool]
    elif is_among(node, BYTEWISE) and {*map(get_type, node.args)} <= {torch.uint8, int}:
        return {}
    elif computes(node) or is_among(node, "constant_pad_nd nansum where"):
        narrow = [torch.uint8]
    return {own: torch.int32 for own in operands if get_type(own) in narrow}


def round_bounds(graph: Graph) -> None:
    """PyTorch compares with a number in the tensor's type, and torch-mlir in the wider."""
    for node in graph.nodes:
        if get_packet(node) not in COMPARISONS:
            continue
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH
        dtype = elementwise_dtypes(*map_arg(node.args, get_value), type_promotion_kind=kind)[1]
        if isinstance(bound := node.args[1], int | float):
            with unset_fake_temporarily():
                exact = torch.tensor(
                    bound, dtype=torch.float64 if dtype.is_floating_point else None
                )
                node.update_arg(1, exact.to(dtype).item())
        with graph.inserting_before(node):
            for own in filter(list_tensors, node.all_input_nodes):
                node.replace_input_with(own, convert(own, dtype, node))


def replace_results(old: Node, wide: Node) -> None:
    """Each result keeps the type that it had."""
    if torch.is_tensor(get_value(old)):
        old.replace_all_uses_with(convert(wide, get_type(old), old))
    else:
        for item in [*old.users]:
            replace_results(item, call(old.graph, item.target, wide, item.args[1], like=old))
    old.graph.erase_node(old)


def widen(graph: Graph) -> None:
    """Ops on 16-bit floats compute in f32, and those on bytes and truths in i32."""
    for node in list(graph.nodes):
        is_half, types = rounds_to_half(node), choose_types(node)
        if not is_half and all(get_type(own) == dtype for own, dtype in types.items()):
            continue
        with graph.inserting_before(node):
            wide = {own: convert(own, dtype, node) for own, dtype in types.items()}
            arguments = map_arg(node.args, lambda own, w=wide: w.get(own, own))  # type: ignore[misc]
            options = dict(node.kwargs)
            if is_half and "dtype" in options:
                options["dtype"] = torch.float32
            computed = call(graph, node.target, *arguments, like=node, **options)
            replace_results(node, computed)


def grant_contraction(text: str) -> str:
    """Lets a kernel keep in f32 what it would round to 16 bits only to widen it again."""
    cast = r"(= arith\.(?:trunc|ext)f %\S+)( : (?:f32 to b?f16|b?f16 to f32)\b)"
    return re.sub(cast, r"\1 fastmath<contract>\2", text)
