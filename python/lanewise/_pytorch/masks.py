"""Finds the masks that no input affects, and spells them so that attention can skip their tiles.

While it is traced, a library such as transformers builds a mask that it would otherwise leave out.
"""

from typing import Any

import torch
from lanewise._pytorch.nodes import aten, call, get_value, list_tensors
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate

MOST_ELEMENTS = 1 << 27
CPU = torch.device("cpu")


def list_constants(graph: Graph) -> set[Node]:
    constants: set[Node] = set()
    for node in graph.nodes:
        counts = [own.numel() for own in list_tensors(node)]
        if (
            node.op == "call_function"
            and constants.issuperset(node.all_input_nodes)
            and all(isinstance(count, int) and count <= MOST_ELEMENTS for count in counts)
        ):
            constants.add(node)
    return constants


def evaluate(node: Node, known: dict[Node, Any]) -> Any:
    def find(operand: Any) -> Any:
        if isinstance(operand, Node):
            return evaluate(operand, known)
        return CPU if isinstance(operand, torch.device) else operand

    if node not in known:
        arguments, options = map_aggregate((node.args, node.kwargs), find)
        known[node] = node.target(*arguments, **options)  # type: ignore[operator]
    return known[node]


def find_band(mask: torch.Tensor) -> tuple[int, int] | None:
    """The least and the most that a column exceeds its row, if just those are true."""
    if mask.dim() < 2 or not mask.any():
        return None
    first = mask[(0,) * (mask.dim() - 2)]
    distances = torch.arange(first.shape[1]) - torch.arange(first.shape[0])[:, None]
    if not (seen := distances[first]).numel():
        return None
    least, most = int(seen.min()), int(seen.max())
    return (least, most) if (mask == ((distances >= least) & (distances <= most))).all() else None


def spell_band(graph: Graph, mask: Node, least: int, most: int) -> Node:
    def add(op: Any, *arguments: Any, **options: Any) -> Node:
        return call(graph, op, *arguments, like=mask, **options)

    *_, rows, columns = shape = [*get_value(mask).shape]
    row, column = (add(aten.arange.default, n, device=get_value(mask).device) for n in shape[-2:])
    distance = add(aten.sub.Tensor, column, add(aten.unsqueeze.default, row, 1))
    tests = [add(aten.le.Scalar, distance, most)] if most < columns - 1 else []
    tests += [add(aten.ge.Scalar, distance, least)] if least > 1 - rows else []
    if not tests:
        return add(aten.full.default, shape, True, dtype=torch.bool, device=get_value(mask).device)
    band = add(aten.logical_and.default, *tests) if tests[1:] else tests[0]
    return add(aten.expand.default, band, shape)


def simplify_masks(graph: Graph) -> None:
    constants, known = list_constants(graph), dict[Node, Any]()
    bands: dict[Node, tuple[int, int] | None] = {}
    for node in graph.find_nodes(op="call_function", target=aten.where.self):
        if (mask := node.all_input_nodes[0]) not in constants:
            continue
        if mask not in bands:
            with unset_fake_temporarily(), torch.utils._python_dispatch._disable_current_modes():
                bands[mask] = find_band(evaluate(mask, known))
        if band := bands[mask]:
            with graph.inserting_before(node):
                node.update_arg(0, spell_band(graph, mask, *band))
    graph.eliminate_dead_code()
