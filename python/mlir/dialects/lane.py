"""The enums, attributes, types and op builders of the lane dialect.

The bindings do not load the C++ dialect, so set `allow_unregistered_dialects` on the
context, and hand `str(module)` to Lanewise's tools, which verify it.
"""

from collections.abc import Sequence
from typing import Any

from mlir import ir

from . import _lane_ops_gen as _ops
from ._lane_enum_gen import *  # noqa: F403
from ._lane_ops_gen import *  # noqa: F403
from ._lane_results import to_value as _to_value


def target_attr(chip: str, wave: int = 0, context: ir.Context | None = None) -> ir.Attribute:
    """The value for the attribute `lane.target`."""
    suffix = f", wave = {wave}" if wave else ""
    return ir.Attribute.parse(f"#lane.target<{ir.StringAttr.get(chip, context)}{suffix}>", context)


@ir.register_attribute_builder("Lane_ClusterAttr")
def cluster_attr(cluster: int | tuple[int, int], context: ir.Context | None = None) -> ir.Attribute:
    """Of a size, or of a size and a stride."""
    size, stride = (cluster, 1) if isinstance(cluster, int) else cluster
    return ir.Attribute.parse(f"#lane<cluster(size = {size}, stride = {stride})>", context)


@ir.register_attribute_builder("Lane_FastMath")
def _fastmath(flags: object, context: ir.Context) -> ir.Attribute:
    return ir.Attribute.parse(f"#arith.fastmath<{flags!s}>", context)


@ir.register_attribute_builder("Lane_RowOrBankMask")
def _mask(bits: int, context: ir.Context) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(32, context), bits)


@ir.register_attribute_builder("Lane_Sources")
def _sources(sources: Sequence[int] | ir.AffineMap, context: ir.Context) -> ir.Attribute:
    if isinstance(sources, ir.AffineMap):
        return ir.AffineMapAttr.get(sources)
    return ir.DenseI32ArrayAttr.get(list(sources), context)


def _matrix(name: str, shape: Sequence[int | None], element: ir.Type, layout: object) -> ir.Type:
    sizes = "".join("?x" if size is None else f"{size}x" for size in shape)
    suffix = "" if layout is None else f", {layout!s}"
    return ir.Type.parse(f"!lane.{name}<{sizes}{element}{suffix}>", element.context)


def descriptor_type(
    shape: Sequence[int | None], element: ir.Type, layout: object = None
) -> ir.Type:
    """A size of None is `?`, here and in the other types."""
    return _matrix("descriptor", shape, element, layout)


def tile_type(shape: Sequence[int | None], element: ir.Type, layout: object = None) -> ir.Type:
    return _matrix("tile", shape, element, layout)


def acc_type(shape: Sequence[int | None], element: ir.Type) -> ir.Type:
    return _matrix("acc", shape, element, None)


def reduce(kind: object, value: Any, **options: Any) -> ir.Value:
    """For a combiner region, use `ReduceOp`."""
    value = _to_value(value)
    return _ops.reduce([value.type], [value], kind=kind, **options)


def scan(kind: object, value: Any, total: bool = False, **options: Any) -> Any:
    """The result, or with `total` a pair. For a combiner region, use `ScanOp`."""
    value = _to_value(value)
    return _ops.scan([value.type] * (1 + total), [value], [], kind=kind, total=total, **options)


def ring_load(ring: Any, *places: Sequence[Any], **options: Any) -> ir.OpView:
    """There is a list of indices for each of the ring's descriptors."""
    indices = [index for place in places for index in place]
    return _ops.ring_load(ring, indices, [len(place) for place in places], **options)
