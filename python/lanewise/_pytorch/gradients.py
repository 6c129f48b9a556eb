"""Cuts a graph into its forward and backward pass so that attention saves none of its scores."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import torch
from lanewise._pytorch.images import save_channels_last
from lanewise._pytorch.masks import simplify_masks
from lanewise._pytorch.nodes import CASTS, aten, call, get_packet, get_value, is_free
from lanewise._pytorch.parts import invert
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils.checkpoint import CheckpointPolicy

LARGEST_HEAD = 256
COPIES = {aten.alias, aten.clone, aten.detach, aten.expand, aten.view, aten._unsafe_view, *CASTS}
MOVES = {aten.permute, aten.unsqueeze, *COPIES}
RECOMPUTED = {"recompute": CheckpointPolicy.MUST_RECOMPUTE, "ac_graph_id": 0}
BLANKS = {aten.arange, aten.empty_strided, aten.full, aten.ones, aten.scalar_tensor}


def get_shape(node: Any) -> Any:
    return getattr(get_value(node), "shape", ()) if isinstance(node, Node) else ()


def count_elements(node: Any) -> Any:
    """`Size.numel` would fix the sizes that are left open."""
    return math.prod(get_shape(node))


def is_same_size(lhs: Any, rhs: Any) -> bool:
    return statically_known_true(sym_eq(lhs, rhs))


def is_copy(node: Node) -> bool:
    """Whether it has the elements of its operand in their order, though perhaps rounded."""
    return get_packet(node) in COPIES and is_same_size(
        count_elements(node), count_elements(node.args[0])
    )


def is_map(node: Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or get_packet(node) in {aten.full_like, *MOVES}


def is_score(node: Node) -> bool:
    """Whether it is a product with a short sum."""
    return get_packet(node) is aten.bmm and statically_known_true(
        get_shape(node.args[0])[-1] <= LARGEST_HEAD
    )


def find_family(product: Node) -> dict[Node, None]:
    """The product, the maps that follow it, and all the maps and products of its size before those."""
    family, count = [product], count_elements(product)
    seen = {product: None}
    for node in family:
        earlier = [] if is_score(node) else node.all_input_nodes
        for other in [*filter(is_map, node.users), *earlier]:
            joins = is_map(other) or is_score(other) or get_packet(other) in BLANKS
            if other not in seen and joins and is_same_size(count_elements(other), count):
                seen[other] = None
                family.append(other)
    return seen


def peel(node: Any) -> Any:
    while isinstance(node, Node) and is_copy(node):
        node = node.args[0]
    return node


def split_factors(node: Any, family: dict[Node, None]) -> list[Any]:
    """All that are multiplied for `node`, as the weights and the mask of a dropout are."""
    node = peel(node)
    if isinstance(node, Node) and node in family and get_packet(node) is aten.mul:
        return [factor for operand in node.args for factor in split_factors(operand, family)]
    return [node]


def find_rounded(result: Node) -> Node:
    """What the program keeps of it."""
    while len(result.users) == 1 and is_copy(user := next(iter(result.users))):
        result = user
        if get_packet(user) in CASTS:
            break
    return result


def add_like(like: Node, op: Any, *arguments: Any, **options: Any) -> Node:
    """Adds an op to the pass that `like` is in."""
    node = call(like.graph, op, *arguments, like=like, **options)
    node.meta["partitioner_tag"] = like.meta.get("partitioner_tag")
    return node


def find_kept(result: Node, add: Callable[..., Node]) -> Node:
    """Models put the heads of a result beside each other. Only that copy of it need be saved."""
    turn = rounded = find_rounded(result)
    while len(turn.users) == 1 and is_copy(turn := next(iter(turn.users))):
        if get_packet(turn) in CASTS:
            return rounded
    copies = [own for own in turn.users if own.target is aten.clone.default]
    if turn.target is not aten.permute.default or not copies:
        return rounded
    order = [own % len(get_shape(turn)) for own in cast(list[int], turn.args[1])]
    back = add(aten.permute.default, copies[0], invert(order))
    return add(aten.clone.default, back, memory_format=torch.contiguous_format)


def shorten_sum(graph: Graph, total: Node, largest: Node, family: dict[Node, None]) -> None:
    """Each row of `P * (dO @ V.T)` has the sum of `dO * (P @ V)`, which needs no scores."""
    terms = total.all_input_nodes[0]
    if total.args[1:] not in (([-1], True), ([len(get_shape(terms)) - 1], True)):
        return
    factors = split_factors(terms, family)
    slopes = [own for own in factors if isinstance(own, Node) and own in family and is_score(own)]
    if len(slopes) != 1:
        return
    factors.remove(slopes[0])
    given, turned = slopes[0].args
    if get_packet(turned) is not aten.permute or turned.args[1] != [0, 2, 1]:
        return
    for result in list_products(family):
        own = split_factors(result.args[0], family)
        if result.args[1] is turned.args[0] and sorted(map(str, own)) == sorted(map(str, factors)):
            break
    else:
        return

    add = partial(add_like, total)

    def add_sizes(shape: Any) -> list[Any]:
        """One that is left open is that of the rows' maximum, which the backward pass has."""
        return [
            own if isinstance(own, int) else add(aten.sym_size.int, largest, axis)
            for axis, own in enumerate(shape)
        ]

    with graph.inserting_before(total):
        shape = [*add_sizes(get_shape(terms)[:-1]), -1]
        sides = [
            add(aten.view.default, add(aten._to_copy.default, own, dtype=torch.float32), shape)
            for own in (given, find_kept(result, add))
        ]
        shorter = add(aten.sum.dim_IntList, add(aten.mul.Tensor, *sides), [-1], True)
        total.replace_all_uses_with(
            add(aten._to_copy.default, shorter, dtype=get_value(total).dtype)
        )
    graph.erase_node(total)


def list_steps(operand: Node) -> Iterator[Node]:
    """The ops that only move, widen or scale an operand of a product, the last first."""
    while get_packet(operand) in MOVES or (
        get_packet(operand) is aten.mul and not isinstance(operand.args[1], Node)
    ):
        source = operand.all_input_nodes[0]
        if get_value(source).element_size() > get_value(operand).element_size():
            return
        yield operand
        operand = source


def list_products(family: dict[Node, None]) -> list[Node]:
    return [*{own: None for node in family for own in node.users if get_packet(own) is aten.bmm}]


def list_preparations(family: dict[Node, None]) -> Iterator[Node]:
    """What leads to the operands of its products, and to its masks."""
    for product in [*filter(is_score, family), *list_products(family)]:
        for operand in product.all_input_nodes:
            yield from list_steps(operand)
    masks = [own for node in family if not is_score(node) for own in node.all_input_nodes]
    seen = set(family)
    for node in masks:
        if node not in seen and (is_map(node) or get_packet(node) in BLANKS):
            seen.add(node)
            masks += node.all_input_nodes
            yield node


def round_factors(graph: Graph, family: dict[Node, None]) -> None:
    """PyTorch's own kernels round the weights and their gradients to f16, which a compiler may not."""
    for product in list_products(family):
        steps = [
            step for own in product.all_input_nodes if own not in family for step in list_steps(own)
        ]
        if any(get_value(step.all_input_nodes[0]).dtype == torch.float16 for step in steps):
            [factor] = (own for own in product.all_input_nodes if own in family)
            node = factor
            with graph.inserting_before(product):
                for dtype in torch.float16, get_value(factor).dtype:
                    node = add_like(product, aten._to_copy.default, node, dtype=dtype)
                    family[node] = None
            product.replace_input_with(factor, node)


def recompute_scores(graph: Graph) -> None:
    done: set[Node] = set()
    for product in [*filter(is_score, graph.nodes)]:
        family = {} if product in done else find_family(product)
        done.update(family)
        totals = [user for node in family for user in node.users if user not in family]
        largest = next((own for own in totals if get_packet(own) is aten.amax), None)
        if not largest:
            continue
        if "scaled_dot_product_attention" in str(product.meta.get("source_fn_stack")):
            round_factors(graph, family)
        for total in totals:
            if total.target is aten.sum.dim_IntList and is_same_size(
                get_shape(total), get_shape(largest)
            ):
                shorten_sum(graph, total, largest, family)
        for node in [*family, *list_preparations(family)]:
            node.meta |= RECOMPUTED
    graph.eliminate_dead_code()


def recompute_pooled(graph: Graph) -> None:
    """No product needs the input of a pooling, so a map that makes it is cheaper than saving it."""
    for node in graph.nodes:
        if "max_pool" in str(node.target) and is_map(source := node.all_input_nodes[0]):
            source.meta |= RECOMPUTED


def is_of_softmax(node: Node) -> bool:
    return str(node.meta.get("original_aten")).endswith("_softmax.default")


def fold_statistics(graph: Graph) -> None:
    """A softmax that is computed again needs no division and no guard for each element."""
    for weights in graph.find_nodes(op="call_function", target=aten.div.Tensor):
        power, total = weights.args
        if (
            not is_of_softmax(weights)
            or get_packet(power) is not aten.exp
            or total.op != "placeholder"
        ):
            continue
        add, (logits, largest) = partial(add_like, weights), power.args[0].args
        guards = filter(is_of_softmax, weights.users)
        with graph.inserting_before(weights):
            log = add(aten.log.default, total)
            if guard := next((own for own in guards if own.target is aten.where.self), None):
                log = add(aten.masked_fill.Scalar, log, add(aten.eq.Scalar, largest, -math.inf), 0)
                largest = add(
                    aten.clamp_min.default, largest, torch.finfo(get_value(log).dtype).min
                )
            centred = add(aten.sub.Tensor, add(aten.sub.Tensor, logits, largest), log)
            (guard or weights).replace_all_uses_with(add(aten.exp.default, centred))
    graph.eliminate_dead_code()


def mark_lasting(first: Graph, second: Graph) -> None:
    """What is saved is freed after its last use, unless it is an input or a view of one."""
    names = set()
    for node in first.nodes:
        if node.op == "placeholder" or (
            is_free(node) and all(own.name in names for own in node.all_input_nodes)
        ):
            names.add(node.name)
    for node in second.find_nodes(op="placeholder"):
        node.meta["lasts"] = node.name in names


def partition(
    joint: GraphModule, *arguments: Any, **options: Any
) -> tuple[GraphModule, GraphModule]:
    simplify_masks(joint.graph)
    recompute_scores(joint.graph)
    recompute_pooled(joint.graph)
    first, second = min_cut_rematerialization_partition(joint, *arguments, **options)
    fold_statistics(second.graph)
    mark_lasting(first.graph, second.graph)
    save_channels_last(first, second)
    return first, second
