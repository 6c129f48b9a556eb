"""Gives each op the precision that it has in PyTorch, which torch-mlir does not."""

import re

import torch
from lanewise._pytorch.nodes import aten, call, get_packet, get_value, list_tensors
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node

HALVES = (torch.float16, torch.bfloat16)
COMPARISONS = (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
SUMS = """
    _adaptive_avg_pool3d avg_pool2d avg_pool3d cumprod cumsum linalg_vector_norm logcumsumexp mean
    norm prod sum
"""
# These round nothing, or depend on the type itself.
EXACT = "abs clone copy neg nextafter relu where"


def computes(node: Node) -> bool:
    name = getattr(get_packet(node), "__name__", "")
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return name in SUMS.split() or (is_pointwise and name not in EXACT.split())


def round_bounds(graph: Graph) -> None:
    """PyTorch compares with a number in the tensor's type, and torch-mlir in f64."""
    for node in graph.nodes:
        if get_packet(node) in COMPARISONS and isinstance(bound := node.args[1], int | float):
            dtype = get_value(node.args[0]).dtype
            if dtype.is_floating_point:
                with unset_fake_temporarily():
                    node.update_arg(
                        1, torch.tensor(float(bound), dtype=torch.float64).to(dtype).item()
                    )


def widen(graph: Graph) -> None:
    """Ops on 16-bit floats compute in f32."""

    def cast(value: Node, dtype: torch.dtype, like: Node) -> Node:
        return call(graph, aten._to_copy.default, value, dtype=dtype, like=like)

    for node in list(graph.nodes):
        result = get_value(node)
        if not computes(node) or getattr(result, "dtype", None) not in HALVES:
            continue
        with graph.inserting_before(node):
            wide = {
                own: cast(own, torch.float32, node) if list_tensors(own) else own
                for own in node.all_input_nodes
                if getattr(get_value(own), "dtype", None) != torch.float32
            }
            arguments = torch.fx.node.map_arg(node.args, lambda own, w=wide: w.get(own, own))  # type: ignore[misc]
            options = {
                **node.kwargs,
                **({"dtype": torch.float32} if "dtype" in node.kwargs else {}),
            }
            computed = call(graph, node.target, *arguments, like=node, **options)
            node.replace_all_uses_with(cast(computed, result.dtype, node))
        graph.erase_node(node)


def grant_contraction(text: str) -> str:
    """Lets a kernel keep in f32 what it would round to 16 bits only to widen it again."""
    cast = r"(= arith\.(?:trunc|ext)f %\S+)( : (?:f32 to b?f16|b?f16 to f32)\b)"
    return re.sub(cast, r"\1 fastmath<contract>\2", text)
