"""The back end of `torch.compile`: decides which ops are ours, and puts calls in their place."""

import operator
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from lanewise._compiler import Remark
from lanewise._native import Error
from lanewise._pytorch import nodes
from lanewise._pytorch.calls import Call, Replay
from lanewise._pytorch.decompositions import list_decompositions, tracing
from lanewise._pytorch.gradients import partition
from lanewise._pytorch.lowering import FUNCTION, compile_graph
from lanewise._pytorch.nodes import aten, get_source, get_value, is_free, is_unsigned, list_tensors
from lanewise._pytorch.parts import Part, invert, is_write
from lanewise._pytorch.pieces import cut_into_pieces
from lanewise._pytorch.refusals import find_refusals, is_pytorchs, refuse
from lanewise._pytorch.reshapes import drop_restrides
from torch._dynamo.backends.common import aot_autograd
from torch.fx import Graph, GraphModule, Node

OPTIONS = ["target", "fallback", "tf32", "wave", "explain", "line_tables", "max_steps"]
REPLAYS = {None: False, "default": False, "reduce-overhead": True, "max-autotune": True}


@dataclass
class Settings:
    fallback: bool
    replays: bool
    options: dict[str, Any]


def list_stages(graph: Graph, is_left: Callable[[Node], bool]) -> list[list[Node]]:
    """PyTorch runs the even stages, and we the odd. Views and sizes are in none.

    PyTorch's ops keep their order, and nothing that writes passes any earlier op.
    """
    stages: dict[int, list[Node]] = defaultdict(list)
    numbers: dict[Node, int] = {}
    last_left = 0
    for node in graph.nodes:
        number = max((numbers[own] for own in node.all_input_nodes), default=0)
        if node.op == "call_function" and not is_free(node):
            if node.target is not operator.getitem:
                if getattr(getattr(node.target, "_schema", None), "is_mutable", False):
                    number = max(stages, default=0)
                if is_left(node):
                    number = last_left = max(number + number % 2, last_left)
                else:
                    number |= 1
            stages[number].append(node)
        numbers[node] = number
    return [stages[number] for number in range(max(stages, default=0) + 1)]


def cut_out(stage: list[Node]) -> Part:
    members = set(stage)

    def escapes(node: Node) -> bool:
        return any(
            escapes(user) if is_free(user) else user not in members for user in node.users
        ) or is_write(node)

    return Part(stage, [own for own in stage if torch.is_tensor(get_value(own)) and escapes(own)])


def make_call(part: Part, device: torch.device, settings: Settings) -> Callable[..., Any]:
    # A call learns its device from its tensors.
    needs_anchor = not list_tensors(*part.inputs)
    if needs_anchor:
        with part.graph.inserting_before(part.graph.output_node()):
            part.graph.placeholder("anchor").meta["val"] = torch.empty(1, dtype=torch.uint8)
    function: Callable[..., Any] = compile_graph(part.graph, part.donations, **settings.options)[
        FUNCTION
    ]
    if settings.replays and device.type == "cuda":
        function = Replay(function)
    call = Call(function, device, [*map(part.find_order, part.inputs)], [*part.donations])

    def lanewise_part(*arguments: Any) -> list[torch.Tensor]:
        if needs_anchor:
            return call(*arguments, torch.empty(1, dtype=torch.uint8, device=device))
        return call(*arguments)

    return lanewise_part


def assemble(
    module: GraphModule, stages: list[list[Node]], device: torch.device, settings: Settings
) -> GraphModule:
    """It takes a list of the inputs and empties that, so that each is freed after its last use."""
    graph = Graph()
    given = graph.placeholder("inputs")
    copies = {
        own: graph.call_function(operator.getitem, (given, number))
        for number, own in enumerate(module.graph.find_nodes(op="placeholder"))
    }
    graph.call_method("clear", (given,))

    def find(node: Node) -> Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, find)
        return copies[node]

    for number, stage in enumerate(stages):
        if number % 2 == 0:
            for node in stage:
                find(node)
        elif (part := cut_out(stage)).results:
            call = make_call(part, device, settings)
            results = graph.call_function(call, tuple(map(find, part.inputs)))
            for place, node in enumerate(part.results):
                own = graph.call_function(operator.getitem, (results, place))
                if is_write(node):
                    own = find(node.all_input_nodes[0])
                elif order := invert(part.find_order(node)):
                    own = graph.call_function(aten.permute.default, (own, order))
                # MLIR's integers have no sign.
                if is_unsigned(node) and not is_write(node):
                    own = graph.call_function(aten.view.dtype, (own, get_value(node).dtype))
                copies[node] = own
    find(module.graph.output_node())
    return GraphModule(module, graph)


def compile_module(
    module: GraphModule, _: object, settings: Settings, is_backward: bool = False
) -> Callable[..., Any]:
    drop_restrides(module.graph)
    devices = [own.device for own in list_tensors(*module.graph.nodes)]
    device = next((own for own in devices if own.type == "cuda"), torch.device("cpu"))
    ops = [own for own in module.graph.nodes if own.op == "call_function"]
    left = {own for own in ops if is_pytorchs(own, device)}
    refused = {own: why for own in ops if own not in left and (why := refuse(own))}

    def attempt() -> GraphModule:
        if refused and not settings.fallback:
            node, why = next(iter(refused.items()))
            raise Error(
                f"cannot compile {nodes.describe(node)}: {why}. "
                "With the option fallback=True, PyTorch runs it"
            )
        stages = list_stages(module.graph, lambda own: own in left or own in refused)
        for number in reversed(range(1, len(stages), 2)) if is_backward else ():
            pieces = cut_into_pieces(stages[number], lambda own: own.meta.get("lasts", False))
            stages[number : number + 1] = [own for piece in pieces for own in ([], piece)][1:]
        return assemble(module, stages, device, settings)

    try:
        compiled = attempt()
    except Error as error:
        if refused and not settings.fallback:
            raise
        suspects = [own for own in ops if own is get_source(own) and not is_free(own)]
        suspects = [own for own in suspects if own not in left and own not in refused]
        refused |= find_refusals(suspects, settings.options)
        try:
            compiled = attempt()
        except Error:
            if not settings.fallback:
                raise
            refused |= dict.fromkeys(suspects, str(error))
            compiled = attempt()
    if refused:
        firsts = {own.target: own for own in reversed(refused)}
        names = ", ".join(map(nodes.describe, reversed(firsts.values())))
        why = next(iter(refused.values()))
        warnings.warn(f"PyTorch runs what Lanewise cannot: {names} ({why})", Remark, stacklevel=1)
    boxed: Any = partial(compiled.forward)
    boxed._boxed_call = True
    return cast(Callable[..., Any], boxed)


def backend(
    module: GraphModule,
    inputs: list[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    options = dict(options or {})
    if unknown := sorted(options.keys() - OPTIONS):
        raise ValueError(f"Lanewise has no option {unknown[0]!r}; it has {', '.join(OPTIONS)}")
    if mode not in REPLAYS:
        raise ValueError(f"Lanewise has no mode {mode!r}; give 'default' or 'reduce-overhead'")
    settings = Settings(options.pop("fallback", True), REPLAYS[mode], options)
    with tracing():
        return aot_autograd(
            fw_compiler=partial(compile_module, settings=settings),
            bw_compiler=partial(compile_module, settings=settings, is_backward=True),
            decompositions=list_decompositions(),
            partition_fn=partition,
            keep_inference_input_mutations=True,
        )(module, inputs)
