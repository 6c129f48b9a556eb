"""Spells a layer in bf16 as torch-mlir does, or as a named op if its channels are last."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from work.layers import Layer, Shape


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    element: str = "bf16"

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join([*map(str, self.shape), self.element])}>"

    def __str__(self) -> str:
        return f"{self.name} : {self.type}"


def join(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def spell_operands(inputs: list[Value], first: Value) -> str:
    ins = f"ins({join(x.name for x in inputs)} : {join(x.type for x in inputs)}) "
    return f"{ins if inputs else ''}outs({first})"


class Builder:
    """The ops of one function. `schedule` goes on the one that has windows."""

    def __init__(self, schedule: str) -> None:
        self.lines: list[str] = []
        self.schedule = [f"lane.schedule = {{{schedule}}}"] * bool(schedule)

    def add(self, op: str, shape: Shape = (), element: str = "bf16") -> Value:
        """In `op`, $type is that of the result."""
        value = Value(f"%{len(self.lines)}", shape, element)
        self.lines.append(f"  {value.name} = {op.replace('$type', value.type)}")
        return value

    def constant(self, number: object, element: str = "bf16") -> str:
        return self.add(f"arith.constant {number} : {element}").name

    def empty(self, shape: Shape, element: str = "bf16") -> Value:
        return self.add("tensor.empty() : $type", shape, element)

    def fill(self, first: Value, number: str = "0.0") -> Value:
        given = f"{self.constant(number, first.element)} : {first.element}"
        op = f"linalg.fill ins({given}) outs({first}) -> $type"
        return self.add(op, first.shape, first.element)

    def generic(
        self, inputs: list[Value], first: Value, body: str, maps: list[list[str]] | None = None
    ) -> Value:
        """`body` makes %r of %x0, %x1 and so on. Subscripts are over d0, d1 and so on."""
        maps = maps or [[f"d{n}" for n in range(len(first.shape))]] * (len(inputs) + 1)
        axes = sorted({own for one in maps for own in one if " " not in own})
        kinds = join('"parallel"' if axis in maps[-1] else '"reduction"' for axis in axes)
        spelled = join(f"affine_map<({join(axes)}) -> ({join(own)})>" for own in maps)
        attributes = [f"indexing_maps = [{spelled}]", f"iterator_types = [{kinds}]"]
        attributes += self.schedule * ("+" in spelled)
        arguments = join(f"%x{n}: {own.element}" for n, own in enumerate([*inputs, first]))
        op = f"linalg.generic {{{join(attributes)}}} {spell_operands(inputs, first)} {{\n"
        op += f"  ^bb0({arguments}):\n    {body}\n    linalg.yield %r : {first.element}\n  }} -> $type"
        return self.add(op, first.shape, first.element)

    def cast(self, x: Value, op: str, element: str) -> Value:
        body = f"%r = arith.{op} %x0 : {x.element} to {element}"
        return self.generic([x], self.empty(x.shape, element), body)

    def transpose(self, x: Value, order: Shape) -> Value:
        first = self.empty(tuple(x.shape[axis] for axis in order))
        op = f"linalg.transpose {spell_operands([x], first)} permutation = {list(order)}"
        return self.add(op, first.shape)

    def split(self, x: Value, axis: int, outer: int) -> Value:
        shape = (*x.shape[:axis], outer, x.shape[axis] // outer, *x.shape[axis + 1 :])
        groups = self.pair(len(x.shape), axis)
        op = f"tensor.expand_shape {x.name} {groups} output_shape {list(shape)} : {x.type} into $type"
        return self.add(op, shape, x.element)

    def merge(self, x: Value, axis: int) -> Value:
        shape = (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])
        op = f"tensor.collapse_shape {x.name} {self.pair(len(shape), axis)} : {x.type} into $type"
        return self.add(op, shape, x.element)

    @staticmethod
    def pair(rank: int, axis: int) -> list[list[int]]:
        return [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(rank)]

    def pad(self, x: Value, layer: Layer, number: str = "0.0") -> Value:
        if not any(layer.pad):
            return x
        pads = [0, *layer.pad, 0] if layer.channels_last else [0, 0, *layer.pad]
        indices = join(f"%i{n}: index" for n in range(len(pads)))
        op = f"tensor.pad {x.name} low{pads} high{pads} {{\n  ^bb0({indices}):\n"
        op += f"    tensor.yield {self.constant(number)} : bf16\n  }} : {x.type} to $type"
        return self.add(op, tuple(size + 2 * pad for size, pad in zip(x.shape, pads, strict=True)))

    def slide(
        self, op: str, inputs: list[Value], first: Value, stride: Shape, dilation: Shape
    ) -> Value:
        steps = [
            f"{name} = dense<{list(values)}> : vector<{len(values)}xi64>"
            for name, values in (("dilations", dilation), ("strides", stride))
        ]
        op = f"linalg.{op} {{{join(steps + self.schedule)}}} {spell_operands(inputs, first)} -> $type"
        return self.add(op, first.shape, first.element)


MULTIPLY_ADD = """%a = arith.extf %x0 : bf16 to f32
    %b = arith.extf %x1 : bf16 to f32
    %p = arith.mulf %a, %b : f32
    %r = arith.addf %p, %x2 : f32"""
CHANNELS_FIRST = {1: "conv_1d_ncw_fcw", 2: "conv_2d_nchw_fchw", 3: "conv_3d_ncdhw_fcdhw"}
CHANNELS_LAST = {2: "conv_2d_nhwc_fhwc", 3: "conv_3d_ndhwc_dhwcf"}


def spell_windows(layer: Layer, place: int, tap: int) -> list[str]:
    """The subscripts of an image, given the first axes of its places and of its taps."""
    return [
        f"d{place + n} * {stride} + d{tap + n} * {layer.dilation}"
        for n, stride in enumerate(layer.stride)
    ]


def convolve(b: Builder, layer: Layer, x: Value, w: Value, bias: Value | None = None) -> Value:
    """`x` is padded already. The groups of `w` may be an axis of their own."""
    rank, last = len(layer.image), layer.channels_last
    shape = (layer.n, *layer.places, layer.f) if last else (layer.n, layer.f, *layer.places)
    steps = layer.stride, (layer.dilation,) * rank
    first = b.empty(shape, "f32")
    if bias:
        added = [n for n in range(rank + 2) if n != (rank + 1 if last else 1)]
        operands = spell_operands([b.cast(bias, "extf", "f32")], first)
        first = b.add(f"linalg.broadcast {operands} dimensions = {added}", shape, "f32")
    if layer.groups > 1 and not layer.is_depthwise:
        x, first = b.split(x, 1, layer.groups), b.split(first, 1, layer.groups)
        w = b.split(w, 0, layer.groups) if len(w.shape) == rank + 2 else w
    first = first if bias else b.fill(first)
    if layer.groups == 1:
        sums = b.slide((CHANNELS_LAST if last else CHANNELS_FIRST)[rank], [x, w], first, *steps)
    elif layer.is_depthwise:
        op = "depthwise_conv_2d_nhwc_hwc" if last else "depthwise_conv_2d_nchw_chw"
        sums = b.slide(op, [x, b.merge(w, 2 if last else 0)], first, *steps)
    elif rank == 2:
        sums = b.merge(b.slide("conv_2d_ngchw_gfchw", [x, w], first, *steps), 1)
    else:
        maps = [["d0", "d1", "d6", *spell_windows(layer, 3, 7)]]
        maps += [[f"d{n}" for n in axes] for axes in ((1, 2, 6, 7, 8, 9), range(6))]
        sums = b.merge(b.generic([x, w], first, MULTIPLY_ADD, maps), 1)
    return b.cast(sums, "truncf", "bf16")


def add_axis(layer: Layer, where: int) -> Layer:
    """Gives a layer of one dimension a second, of size 1."""

    def grow(sizes: Shape, size: int = 1) -> Shape:
        return (*sizes[:where], size, *sizes[where:])

    image, taps, stride = map(grow, (layer.image, layer.taps, layer.stride))
    return replace(layer, image=image, taps=taps, stride=stride, pad=grow(layer.pad, 0))


def spell_forward(b: Builder, layer: Layer, x: Value, w: Value, bias: Value | None = None) -> Value:
    if len(layer.image) == 1 and layer.groups > 1:
        x, w = b.split(x, 2, x.shape[2]), b.split(w, 2, w.shape[2])
        return b.merge(spell_forward(b, add_axis(layer, 1), x, w, bias), 2)
    return convolve(b, layer, b.pad(x, layer), w, bias)


def spell_transposed(
    b: Builder, layer: Layer, places: Shape, x: Value, w: Value, bias: Value | None = None
) -> Value:
    """A flipped filter slides over an input that is stuffed with zeros."""
    rank, f = len(places), w.shape[1] * layer.groups
    w = b.split(w, 0, layer.groups) if layer.groups > 1 else w
    lead = len(w.shape) - rank - 2
    order = [*range(lead), lead + 1, lead, *range(lead + 2, len(w.shape))]
    body = [f"%i{n} = linalg.index {n} : index" for n in range(len(order))]
    for n, taps in enumerate(layer.taps, lead + 2):
        body.append(f"%j{n} = arith.subi {b.constant(taps - 1, 'index')}, %i{n} : index")
    indices = join(f"%j{n}" if n >= lead + 2 else f"%i{n}" for n in order)
    body.append(f"%r = tensor.extract {w.name}[{indices}] : {w.type}")
    flipped = b.fill(b.empty(tuple(w.shape[n] for n in order)))
    flipped = b.generic([], flipped, "\n    ".join(body))

    image = tuple(size + span - 1 for size, span in zip(places, layer.spans, strict=True))
    starts = [span - 1 - pad for span, pad in zip(layer.spans, layer.pad, strict=True)]
    zeros = b.fill(b.empty((*x.shape[:2], *image)))
    where = f"{[0, 0, *starts]} {list(x.shape)} {[1, 1, *layer.stride]}"
    op = f"tensor.insert_slice {x.name} into {zeros.name}{where} : {x.type} into $type"
    plain = replace(layer, work="conv", f=f, image=image, stride=(1,) * rank, pad=(0,) * rank)
    return convolve(b, replace(plain, c=x.shape[1]), b.add(op, zeros.shape), flipped, bias)


def spell_weight_gradient(b: Builder, layer: Layer, dy: Value, x: Value) -> Value:
    """With a stride, each image is a group, and the groups are summed in bf16."""
    swap, steps = (1, 0, 2, 3), ((layer.dilation,) * 2, layer.stride)
    x = b.pad(b.transpose(x, swap), layer)
    if max(layer.stride) == 1:
        first = b.fill(b.empty((layer.c, layer.f, *layer.taps), "f32"))
        sums = b.slide("conv_2d_nchw_fchw", [x, b.transpose(dy, swap)], first, *steps)
        return b.transpose(b.cast(sums, "truncf", "bf16"), swap)
    taps = [
        (size - (places - 1) * stride - 1) // layer.dilation + 1
        for size, places, stride in zip(x.shape[2:], layer.places, layer.stride, strict=True)
    ]
    first = b.fill(b.split(b.empty((layer.c, layer.n * layer.f, *taps), "f32"), 1, layer.n))
    inputs = [b.split(x, 1, layer.n), b.split(dy, 2, 1)]
    sums = b.merge(b.slide("conv_2d_ngchw_gfchw", inputs, first, *steps), 1)
    parts = b.cast(sums, "truncf", "bf16")
    for axis, wanted in enumerate(layer.taps, 2):
        shape = (*parts.shape[:axis], wanted, *parts.shape[axis + 1 :])
        if shape != parts.shape:
            op = f"tensor.extract_slice {parts.name}{[0] * 4} {list(shape)} {[1] * 4}"
            parts = b.add(f"{op} : {parts.type} to $type", shape)
    parts = b.transpose(b.split(parts, 1, layer.n), (1, 2, 0, 3, 4))
    maps = [[f"d{n}" for n in range(start, 5)] for start in (0, 1)]
    first = b.fill(b.empty(parts.shape[1:]))
    return b.generic([parts], first, "%r = arith.addf %x0, %x1 : bf16", maps)


def spell_pooling(b: Builder, layer: Layer, x: Value) -> Value:
    rank, is_max, last = len(layer.image), layer.work == "max", layer.channels_last
    if rank == 1:
        return b.merge(spell_pooling(b, add_axis(layer, 0), b.split(x, 2, 1)), 1)
    least, kind = ("0xFF80", "max") if is_max else ("0.0", "sum")
    x, window = b.pad(x, layer, least), b.empty(layer.taps)
    turns = rank == 3 and not is_max
    n, c, places = layer.n, layer.c, layer.places
    first = b.fill(b.empty((n, *places, c) if last or turns else (n, c, *places)), least)
    if turns:
        inputs = [b.transpose(x, (0, 2, 3, 4, 1)), window]
        y = b.slide("pooling_ndhwc_sum", inputs, first, layer.stride, (1, 1, 1))
        y = b.transpose(y, (0, 4, 1, 2, 3))
    elif rank == 3:
        maps = [["d0", "d1", *spell_windows(layer, 2, 5)], ["d5", "d6", "d7"]]
        maps += [[f"d{n}" for n in range(5)]]
        y = b.generic([x, window], first, "%r = arith.maximumf %x0, %x2 : bf16", maps)
    else:
        op = f"pooling_{'nhwc' if last else 'nchw'}_{kind}"
        y = b.slide(op, [x, window], first, layer.stride, (1, 1))
    if is_max:
        return y
    count = b.constant(float(math.prod(layer.taps)))
    return b.generic([y], b.empty(y.shape), f"%r = arith.divf %x0, {count} : bf16")


def spell_layer(layer: Layer, schedule: str = "") -> str:
    """A function `main`."""
    b = Builder(schedule)
    *arguments, _ = (
        Value(f"%arg{n}", tuple(shape[axis] for axis in order))
        for n, (shape, order) in enumerate(zip(layer.shapes, layer.orders, strict=True))
    )
    if layer.is_pooling:
        result = spell_pooling(b, layer, *arguments)
    elif layer.work == "transposed":
        result = spell_transposed(b, layer, layer.places, *arguments)
    elif layer.work == "input_gradient":
        result = spell_transposed(b, layer, layer.image, arguments[0], arguments[2])
    elif layer.work == "weight_gradient":
        result = spell_weight_gradient(b, layer, arguments[0], arguments[1])
    else:
        result = spell_forward(b, layer, *arguments)
    head = f"func.func @main({join(arguments)}) -> {result.type} {{"
    return "\n".join([head, *b.lines, f"  return {result}", "}\n"])
