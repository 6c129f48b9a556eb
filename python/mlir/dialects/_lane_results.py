"""The result types that the C++ dialect would infer."""

import re
from collections.abc import Callable
from typing import Any

from mlir import ir

Types = list[ir.Type]


def fixed(spelling: str) -> Callable[[Types], Types]:
    return lambda _: [ir.Type.parse(spelling)]


def elements(types: Types) -> Types:
    return [each.element_type if isinstance(each, ir.VectorType) else each for each in types]


def ring(types: Types) -> Types:
    tiles = ", ".join(str(each).replace("descriptor", "tile", 1) for each in types[1:])
    return [ir.Type.parse(f"!lane.ring<{tiles}>")]


def tiles_of_ring(types: Types) -> Types:
    return [ir.Type.parse(tile) for tile in re.findall(r"!lane\.tile<.*?>", str(types[0]))]


# From the types of an op's operands to those of its results.
RULES: dict[str, Callable[[Types], Types]] = {
    **dict.fromkeys(
        ["permute", "dpp", "relayout", "mma_wait", "acc_scan"], lambda types: types[:1]
    ),
    **dict.fromkeys(["any", "all", "is_layout", "is_major", "target_is"], fixed("i1")),
    **dict.fromkeys(["ballot", "match"], fixed("i64")),
    **dict.fromkeys(["arg_reduce", "sort"], list),
    **dict.fromkeys(["reduce_scatter", "top_k"], elements),
    "shuffle": lambda types: [types[0], ir.IntegerType.get_signless(1)],
    **dict.fromkeys(
        ["workgroup_memory_limit", "multiprocessors", "resident_clusters"], fixed("index")
    ),
    "atomic_add": lambda types: types[:1],
    "atomic_load": lambda types: [ir.MemRefType(types[0]).element_type],
    "workspace": fixed("memref<?xi8>"),
    "acc_extract": lambda types: [ir.Type.parse(str(types[0]).removeprefix("!lane.acc<1x1x")[:-1])],
    "ring": ring,
    "ring_wait": tiles_of_ring,
    "mma": lambda types: types[2:3],
    "compress": lambda types: [
        ir.VectorType.get([8], *elements(types)),
        ir.IntegerType.get_signless(16),
    ],
}


def to_value(operand: Any) -> Any:
    """An op stands for its one result."""
    return operand.result if isinstance(operand, ir.Operation | ir.OpView) else operand


def build(view: ir.OpView, operands: list[Any], results: Any, **rest: Any) -> ir.Operation:
    """Stands in for `OpView.build_generic`."""
    operands = [to_value(operand) for operand in operands]
    if results is None:
        # A list holds indices, which decide no result.
        types = [own.type for own in operands if own is not None and not isinstance(own, list)]
        results = RULES[view.OPERATION_NAME.removeprefix("lane.")](types)
    return view.build_generic(operands=operands, results=results, **rest)
