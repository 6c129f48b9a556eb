"""Compiles a whole model ahead of time."""

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import torch
from lanewise._module import Module
from lanewise._native import Error
from lanewise._pytorch import nodes
from lanewise._pytorch.decompositions import list_decompositions, tracing
from lanewise._pytorch.lowering import compile_graph, show_progress
from lanewise._pytorch.nodes import aten, is_free, list_tensors
from lanewise._pytorch.parts import Part, is_write
from lanewise._pytorch.refusals import refuse
from lanewise._pytorch.reshapes import drop_restrides
from torch.fx import Graph
from torch.utils._pytree import tree_leaves


def list_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict([*model.named_parameters(), *model.named_buffers()])


class Function(torch.nn.Module):
    """Calls a model on its inputs and a list of weights, and gives the tensors of the result."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        # In a list, its weights are not this module's.
        self.hidden = [model]

    def forward(self, inputs: tuple[Any, ...], weights: list[torch.Tensor]) -> list[torch.Tensor]:
        given = dict(zip(list_weights(self.hidden[0]), weights, strict=True))
        results = torch.func.functional_call(self.hidden[0], given, inputs)
        return [own for own in tree_leaves(results) if torch.is_tensor(own)]


def trace(model: torch.nn.Module, inputs: tuple[Any, ...], dynamic_shapes: Any) -> Any:
    weights = [own.detach() for own in list_weights(model).values()]
    if isinstance(dynamic_shapes, dict):
        names = inspect.signature(model.forward).bind(*inputs).arguments
        dynamic_shapes = [dynamic_shapes.get(name) for name in names]
    shapes = dynamic_shapes and (tuple(dynamic_shapes), [None] * len(weights))
    with show_progress("tracing the model"), tracing(), torch.no_grad():
        program = torch.export.export(Function(model), (inputs, weights), dynamic_shapes=shapes)
        return program.run_decompositions(list_decompositions()).module(check_guards=False)


def embed(graph: Graph, node: torch.fx.Node, value: torch.Tensor) -> None:
    if any(is_write(user) and user.args[0] is node for user in node.users):
        raise Error(
            "the model changes a weight or a buffer, which a library cannot keep; "
            "give embed=False, and pass them in each call"
        )
    with graph.inserting_before(node):
        constant = graph.call_function(aten.clone.default, (value.detach().cpu().contiguous(),))
    constant.meta = node.meta
    node.replace_all_uses_with(constant)
    graph.erase_node(node)


def export(
    model: torch.nn.Module,
    inputs: Sequence[Any] | torch.Tensor,
    dynamic_shapes: Any,
    embeds: bool,
    **options: Any,
) -> Module:
    module = trace(model, (inputs,) if torch.is_tensor(inputs) else tuple(inputs), dynamic_shapes)
    graph, weights = module.graph, [*list_weights(model).values()]
    drop_restrides(graph)
    arguments = [own for own in graph.find_nodes(op="placeholder") if list_tensors(own)]
    for node in filter(is_write, graph.nodes):
        node.meta["val"] = nodes.get_value(node.all_input_nodes[0])
    if embeds:
        for weight in reversed(weights):
            embed(graph, arguments.pop(), weight)
    for node in graph.find_nodes(op="get_attr"):
        embed(graph, node, operator.attrgetter(node.target)(module))
    # What gives no tensor is a check of the sizes or types that tracing saw.
    ops = [own for own in graph.nodes if own.op == "call_function" and list_tensors(own)]
    for node in ops:
        why = refuse(node)
        if nodes.is_random(node):
            why = "a library cannot draw from PyTorch's generator; pass the random numbers in"
        if why:
            raise Error(f"cannot export {nodes.describe(node)}: {why}")
    if unsigned := [own for own in graph.output_node().args[0] if nodes.is_unsigned(own)]:
        raise Error(
            f"cannot export {nodes.describe(unsigned[0])}: a library's results have a sign; "
            "convert this one to a wider integer, or view it as a signed one"
        )
    results = [*graph.output_node().args[0], *filter(is_write, ops)]
    part = Part([own for own in ops if not is_free(own)], results, arguments, is_row_major=True)
    return compile_graph(part.graph, part.donations, **options)
