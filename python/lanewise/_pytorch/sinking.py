"""Moves small ops out of the way, where they would make a large tensor go through memory."""

from collections.abc import Iterable

import torch
from lanewise._pytorch.nodes import CASTS, aten, call, convert, get_packet, get_value, is_free
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

# The steps of a log-softmax, from which a cross entropy takes one element of each row.
MAPS = {aten.sub, *CASTS}


def find_source(graph: Graph, gather: Node) -> Node:
    """A cast that is then given another shape is spelled the other way round."""
    view = gather.all_input_nodes[0]
    if view.target is not aten.view.default or get_packet(view.all_input_nodes[0]) not in CASTS:
        return view
    narrow = view.all_input_nodes[0].all_input_nodes[0]
    if not get_value(narrow).is_contiguous():
        return view
    with graph.inserting_before(gather):
        shaped = call(graph, view.target, narrow, *view.args[1:], like=view)
        cast = convert(shaped, get_value(view).dtype, view)
    gather.replace_input_with(view, cast)
    return cast


def sink(graph: Graph, gather: Node) -> Node | None:
    """Gives the gather that takes its place, if there is one."""
    source, index = find_source(graph, gather), gather.all_input_nodes[-1]
    if get_packet(source) not in MAPS or not get_value(source).dim():
        return None
    operand, *others = source.all_input_nodes
    shape = get_value(source).shape
    thin = [*shape]
    thin[gather.args[1]] = 1  # type: ignore[call-overload]
    expected = [(operand, shape), (index, thin), *((own, thin) for own in others)]
    if (
        source.args[0] is not operand
        or source.args[1:2] == (operand,)
        or not all(
            statically_known_true(sym_eq(tuple(get_value(own).shape), tuple(wanted)))
            for own, wanted in expected
        )
    ):
        return None
    with graph.inserting_before(gather):
        earlier = call(graph, gather.target, operand, *gather.args[1:], like=gather)
        gather.replace_all_uses_with(
            call(graph, source.target, earlier, *source.args[1:], like=source, **source.kwargs)
        )
    graph.erase_node(gather)
    if not source.users:
        graph.erase_node(source)
    return earlier


def sink_gathers(graph: Graph) -> None:
    """Gathers from the operands of a map, which then need not be stored for a few elements."""
    for gather in graph.find_nodes(op="call_function", target=aten.gather.default):
        while gather:
            gather = sink(graph, gather)


def sink_updates(graph: Graph, results: Iterable[int]) -> None:
    """Running statistics are updated last, so that their norm is the first to need its sums."""
    end = graph.output_node()
    updates, sunk = {end.args[0][number] for number in results}, {end}
    for node in [*reversed(graph.nodes)]:
        value = get_value(node)
        is_small = node.op == "call_function" and torch.is_tensor(value) and value.dim() <= 1
        is_map = torch.Tag.pointwise in getattr(node.target, "tags", ()) or is_free(node)
        is_map |= get_packet(node) in (*MAPS, aten.copy)
        leads_there = node in updates or end not in node.users
        if is_small and is_map and leads_there and node.users and sunk.issuperset(node.users):
            sunk.add(node)
    for node in [own for own in graph.nodes if own in sunk and own is not end]:
        end.prepend(node)
