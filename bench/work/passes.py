"""Compiles the two passes of a function as the back end of torch.compile does, but with no GPU."""

import operator
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from lanewise._pytorch.backend import cut_out
from lanewise._pytorch.decompositions import list_decompositions, tracing
from lanewise._pytorch.export import embed
from lanewise._pytorch.gradients import partition
from lanewise._pytorch.nodes import aten, call, is_free, list_tensors
from lanewise._pytorch.parts import Part
from lanewise._pytorch.pieces import cut_into_pieces
from lanewise._pytorch.reshapes import drop_restrides
from torch import Tensor
from torch._functorch.aot_autograd import aot_function
from torch.fx import GraphModule, Node
from torch.optim.adamw import adamw
from work.training import ADAMW


class Split(Exception):
    """Ends the tracing before any of the program runs."""


def trace(function: Callable[..., Tensor], *inputs: Tensor) -> tuple[GraphModule, ...]:
    """The first pass gives what it changes, its result, and what it saves for the second."""

    def stop(*arguments: Any, **options: Any) -> Any:
        raise Split(*partition(*arguments, **options))

    try:
        # Libraries ask whether they are being compiled, and then look at no elements.
        with tracing(), mock.patch("torch.compiler.is_compiling", return_value=True):
            aot_function(function, stop, stop, stop, list_decompositions())(*inputs)
    except Split as split:
        return split.args
    raise ValueError("no input needs a gradient")


def flatten(node: Node) -> Node:
    """Something that is no view, and has its elements in their order."""
    source = node
    while is_free(source):
        source = source.all_input_nodes[0]
    values = list_tensors(node, source)
    if all(own.is_contiguous() and own.numel() == values[0].numel() for own in values):
        return source
    dense = torch.contiguous_format
    return call(node.graph, aten.clone.default, node, memory_format=dense, like=node)


def split(function: Callable[..., Tensor], *inputs: Tensor) -> tuple[list[Part], dict[str, Any]]:
    """The first part takes the inputs, and gives the result first. The others give the gradients,
    perhaps in other shapes. The numbers say what each of those takes, and which values the gradients
    are. They count through the inputs, the slope, and the results of each part.
    """
    first, second = trace(function, *inputs)
    for own in first, second:
        drop_restrides(own.graph)
        for node in own.graph.find_nodes(op="get_attr"):
            embed(own.graph, node, operator.attrgetter(node.target)(own))
    graph, (*places, slope) = first.graph, second.graph.find_nodes(op="placeholder")
    arguments, earlier = graph.find_nodes(op="placeholder"), set(graph.nodes)
    outputs = graph.output_node().args[0]
    *changed, result = outputs[: -len(places)]
    with graph.inserting_before(graph.output_node()):
        given = dict(zip(places, outputs[-len(places) :], strict=True))
        given[slope] = graph.node_copy(slope)
        slopes = [flatten(own) for own in graph.graph_copy(second.graph, given) if own]
    ops: list[Node] = [own for own in graph.nodes if own.op == "call_function"]
    ops = [own for own in ops if list_tensors(own) and not is_free(own)]
    graph.output_node().args = ([*slopes, *changed, result],)
    later = cut_into_pieces([own for own in ops if own not in earlier], arguments.__contains__)
    backward = [*map(cut_out, later)]
    taken = {own: None for part in backward for own in part.inputs}
    saved = [own for own in taken if own in earlier and own.op != "placeholder"]
    results = [result, *changed, *(own for own in saved if own is not result)]
    parts = [Part([own for own in ops if own in earlier], results, arguments), *backward]
    find = [*arguments, given[slope], *(own for part in parts for own in part.results)].index
    return parts, {
        "takes": [[*map(find, own.inputs)] for own in parts],
        "gives": [*map(find, slopes)],
    }


class Update(torch.nn.Module):
    """A step of AdamW, in place."""

    def forward(self, weights: list[Tensor], slopes: list[Tensor], *state: list[Tensor]) -> None:
        options: dict[str, Any] = dict(ADAMW, amsgrad=False, maximize=False, capturable=True)
        options["beta1"], options["beta2"] = options.pop("betas")
        means, squares, counts = state
        adamw(weights, slopes, means, squares, [], counts, foreach=False, **options)
