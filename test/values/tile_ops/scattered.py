"""Kernels that load and store through windows and tables, with NumPy's value beside each."""

import math
from dataclasses import dataclass, field

import numpy as np
from tile_ops.matmul import encode
from tile_ops.tile_kernels import Matrix, shaped


@dataclass
class View:
    """A strided view of a flat buffer."""

    sizes: tuple
    strides: tuple
    offset: int = 0

    @staticmethod
    def dense(*sizes, order=None, offset=0, gap=0):
        """`order` lists the dimensions from the outermost in memory. `gap` follows the innermost."""
        strides, stride = [0] * len(sizes), 1
        for number, dimension in enumerate(reversed(order or range(len(sizes)))):
            strides[dimension] = stride
            stride = stride * max(1, sizes[dimension]) + (gap if number == 0 else 0)
        return View(sizes, tuple(strides), offset)

    @property
    def length(self):
        return self.offset + sum(n * s for n, s in zip(self.sizes, self.strides, strict=True)) + 1

    def find(self, indices):
        """The place of an element in the buffer, or -1."""
        if not all(0 <= at < size for at, size in zip(indices, self.sizes, strict=True)):
            return -1
        return self.offset + sum(at * s for at, s in zip(indices, self.strides, strict=True))


@dataclass
class Scattered:
    """A window with `places`, `strides` and `before`, or else a `table`."""

    view: View
    places: tuple = ()
    strides: tuple = ()
    before: tuple = ()
    table: tuple = ()
    entry: str = "i32"
    element: str = "f16"
    # The lines and the channels of a tile.
    tile: tuple = (32, 32)
    transposed: bool = False
    dynamic: bool = False
    options: str = ""
    # The indices of the tiles to try. Those of `stores` must not overlap.
    loads: list = field(default_factory=list)
    stores: list = field(default_factory=list)

    @property
    def shape(self):
        return self.tile[::-1] if self.transposed else self.tile

    def find_line(self, indices, line):
        """The indices of a line in the memref, all but its channel."""
        if not self.places:
            *batch, first = indices
            return [*batch, self.table[first + line] if 0 <= first + line < len(self.table) else -1]
        first, *taps = indices
        counts = (self.view.sizes[0], *self.places)
        if not 0 <= first + line < math.prod(counts):
            return [-1, *taps]
        image, *place = map(int, np.unravel_index(first + line, counts))
        slides = zip(place, self.strides, self.before, taps, strict=True)
        return [image, *(p * stride - before + tap for p, stride, before, tap in slides)]

    def locate(self, indices):
        """The place in the buffer of each element of a tile, or -1."""
        lines = [self.find_line(indices[:-1], line) for line in range(self.tile[0])]
        channels = range(indices[-1], indices[-1] + self.tile[1])
        found = np.array([[self.view.find([*line, c]) for c in channels] for line in lines])
        return found.T if self.transposed else found

    def cut(self, buffer, indices):
        found = self.locate(indices)
        return np.where(found < 0, np.nan if "nan" in self.options else 0, buffer[found])

    def describe(self, k, buffer):
        view, (name, flat) = self.view, k.argument(buffer, self.element)
        numbers = [view.offset, *view.sizes, *view.strides, *self.places]
        read = k.table(numbers) if self.dynamic else None
        known = [read(k.index(n)) if read else x for n, x in enumerate(numbers)]
        rank, spell = len(view.sizes), lambda items: ", ".join(map(str, items))
        shown = ["?" if read else x for x in numbers]
        layout = f"strided<[{spell(shown[rank + 1 : 2 * rank + 1])}], offset: {shown[0]}>"
        of = f"memref<{shaped(shown[1 : rank + 1], self.element)}, {layout}>"
        source = k.emit(
            f"memref.reinterpret_cast {name} to offset: [{known[0]}], "
            f"sizes: [{spell(known[1 : rank + 1])}], "
            f"strides: [{spell(known[rank + 1 : 2 * rank + 1])}] : {flat} to {of}"
        )
        if self.places:
            places = [x if read else k.index(x) for x in known[2 * rank + 1 :]]
            text = f"lane.window_descriptor {source} places [{spell(places)}] "
            text += f"strides [{spell(self.strides)}] before [{spell(self.before)}]"
        else:
            table = f"memref<{len(self.table)}x{self.entry}>"
            entries = np.array(self.table, np.int32 if self.entry == "i32" else np.int64)
            k.arguments.append((table, entries))
            text = f"lane.gather_descriptor {source} rows %arg{len(k.arguments) - 1}"
            of += f", {table}"
        result = Laid("", "descriptor", self.element, np.zeros(self.shape), self.transposed)
        result.name = k.emit(f"{text} {self.options} : {of} -> {result.type}")
        return result


@dataclass
class Laid(Matrix):
    transposed: bool = False

    @property
    def type(self):
        return super().type[:-1] + (", col_major>" if self.transposed else ">")

    def as_tile(self, name, values):
        return Laid(name, "tile", self.element, values, self.transposed)


def read_indices(k, lists):
    """A function from the number of a list to its indices, which no compiler can know."""
    readers = [k.table(column) for column in zip(*lists, strict=True)]
    return lambda number: [read(number) for read in readers]


def open_loop(k, count):
    number = f"%n{len(k.lines)}"
    k.lines.append(f"scf.for {number} = {k.index(0)} to {k.index(count)} step {k.index(1)} {{")
    return number


def load_tiles(k, case):
    """Each of `loads`, through a ring and straight to an accumulator."""
    buffer = k.draw((case.view.length,), 99)
    expected = np.array([case.cut(buffer, indices) for indices in case.loads])
    source, read = case.describe(k, buffer), read_indices(k, case.loads)
    ring, tile, zero = k.ring(source, 2), source.as_tile("", expected[0]), k.index(0)
    targets = [k.output(expected, case.element, case.shape) for _ in range(2)]
    number = open_loop(k, len(case.loads))
    indices = ", ".join(read(number))
    k.lines.append(f"lane.ring_load {ring} ({indices}) : !lane.ring<{tile.type}>")
    tile.name = k.emit(f"lane.ring_wait {ring} : !lane.ring<{tile.type}>")
    text = f"lane.acc_load {source.name}({indices}) : {source.type} -> $"
    loaded = k.to_acc(tile, case.element), k.define("acc", case.element, tile.values, text)
    for acc, target in zip(loaded, targets, strict=True):
        k.store(acc, target, number, zero, zero)
    k.lines.append("}")


def store_tiles(k, case):
    """A product, and so in the layout of the matrix unit, to each of `stores`."""
    of = "i8" if case.element == "i32" else "f16"
    product = k.multiply(*(k.tile((size, 32), of, 1) for size in case.shape))
    expected = np.full(case.view.length, 77)
    for indices in case.stores:
        found = case.locate(indices)
        expected[found[found >= 0]] = product.values[found >= 0]
    k.expected[len(k.arguments)] = encode(expected, case.element)
    target, read = case.describe(k, np.full_like(expected, 77)), read_indices(k, case.stores)
    k.store(product, target, *read(open_loop(k, len(case.stores))))
    k.lines.append("}")


def multiply_tiles(k, case, stages=3, sums_lines=False, streams=True):
    """The sum over `loads` of each tile times one of a plain matrix, which is in the same ring."""
    buffer, count = k.draw((case.view.length,), 2), len(case.loads)
    depth = case.tile[not sums_lines]
    weights = k.draw((count, 32, depth), 2)
    tiles = [case.cut(buffer, indices).astype(int) for indices in case.loads]
    is_turned = case.transposed != sums_lines
    expected = sum((a.T if is_turned else a) @ b.T for a, b in zip(tiles, weights, strict=True))
    source, plain = case.describe(k, buffer), k.descriptor(weights, case.element, (32, depth))
    a, b = source.as_tile("%a", tiles[0]), Matrix("%b", "tile", case.element, weights[0])
    of, zero = f"!lane.ring<{a.type}, {b.type}>", k.index(0)
    ring = k.emit(
        f"lane.ring {k.index(stages)} of {source.name}, {plain.name} : {source.type}, {plain.type}"
    )
    # Past the last, a ring that is loaded by hand loads the last again.
    read = read_indices(k, case.loads + case.loads[-1:] * stages)
    # If all tiles have the same lines, those are known before the loop.
    line = 0 if case.places else -2
    same = k.index(case.loads[0][line]) if len({at[line] for at in case.loads}) == 1 else None

    def locate(number):
        indices = read(number)
        indices[line] = same or indices[line]
        return ", ".join(indices), f"{number}, {zero}, {zero}"

    def start(number):
        k.lines.append("lane.ring_load {} ({}), ({}) : {}".format(ring, *locate(number), of))

    if streams:
        ring = k.emit(f"lane.ring_stream {k.index(count)} of {ring} : {of} {{")
        k.lines.append("^bb0(%load: index):")
        types = ", ".join(["index"] * (len(case.loads[0]) + 3))
        k.lines.append(f"lane.yield {', '.join(locate('%load'))} : {types} }}")
    else:
        start(open_loop(k, stages - 1))
        k.lines.append("}")
    acc = k.zeros(expected.shape, "i32" if case.element == "i8" else "f32")
    flag = "{transpose_a = #lane.mat_transpose_mode<TRANSPOSE>}" if is_turned else ""
    total = k.emit(f"""scf.for %step = {zero} to {k.index(count)} step {k.index(1)}
        iter_args(%so_far = {acc.name}) -> {acc.type} {{
        %a, %b = lane.ring_wait {ring} : {of}
        %started = lane.mma %a, %b, %so_far {flag} : {a.type}, {b.type}, {acc.type}
        %more = lane.mma_wait %started pending 1 : {acc.type}""")
    if not streams:
        start(k.emit(f"arith.addi %step, {k.index(stages - 1)} : index"))
    k.lines.append(f"scf.yield %more : {acc.type} }}")
    k.expect(k.define("acc", acc.element, expected, f"lane.mma_wait {total} pending 0 : $"))


def draw_case(rng):
    """Most are aligned, so that the fast ways get their turn."""
    element = rng.choice(["f16", "f16", "bf16", "f32"])
    channels, spatial = rng.choice([3, 8, 24, 32, 40, 64]), rng.randrange(4)
    lengths = [rng.randint(1, (0, 60, 9, 5)[spatial]) for _ in range(spatial)]
    sizes = [rng.randint(1, 3), *(lengths or [rng.randint(1, 70)]), channels]
    order = list(range(len(sizes)))
    if rng.random() < 0.3:
        order.insert(1, order.pop())
    view = View.dense(*sizes, order=order, offset=rng.choice([0, 0, 8, 1]), gap=rng.choice([0, 8]))
    case = Scattered(view, element=element, tile=(rng.choice([16, 48, 64]), rng.choice([16, 32])))
    case.transposed, case.dynamic = rng.random() < 0.5, rng.random() < 0.5
    if spatial:
        case.strides = tuple(rng.choice([1, 1, 2, 3, 9]) for _ in lengths)
        case.before = tuple(rng.choice([0, 0, 1, 2, -1, 7]) for _ in lengths)
        slides = zip(lengths, case.strides, strict=True)
        case.places = tuple(-(-n // stride) + rng.choice([0, 0, 1, 3]) for n, stride in slides)
        lines = sizes[0] * math.prod(case.places)
    else:
        rows = list(range(-3, sizes[1] + 3))
        case.table = tuple(rng.sample(rows, rng.randint(1, len(rows))))
        case.entry, lines = rng.choice(["i32", "i64", "index"]), len(case.table)

    def draw_indices(line, channel):
        taps = [rng.choice([0, 0, 1, 2, 6]) for _ in lengths]
        return (line, *taps, channel) if spatial else (rng.randint(0, sizes[0]), line, channel)

    starts = [0, 0, 8, 16, 32, 5, -8]
    case.loads = [draw_indices(rng.randint(-4, lines), rng.choice(starts)) for _ in range(5)]
    first, line = draw_indices(rng.choice([0, 0, -3]), rng.choice(starts)), int(not spatial)
    steps = range(0, lines, case.tile[0])
    case.stores = [(*first[:line], first[line] + n, *first[line + 1 :]) for n in steps][:6]
    return case
