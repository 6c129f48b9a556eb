"""Writes a kernel of tile ops, and beside it a model that computes the same in NumPy.

The model holds integers, in f64. It gives up where a chip might not be exact.
"""

from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from tile_ops.matmul import encode

# The significant bits of each element type, and a magnitude that it surely holds.
RANGES = {
    "f32": (24, 2**24), "i32": (31, 2**24), "f16": (11, 2**15), "bf16": (8, 2**15), "i8": (7, 127),
    "f8E4M3FN": (4, 240), "f8E4M3FNUZ": (4, 240), "f8E5M2": (3, 2**15), "f8E5M2FNUZ": (3, 2**15),
}  # fmt: skip
TRANSPOSE = "#lane.mat_transpose_mode<TRANSPOSE>"


class InexactError(Exception):
    """A value has grown past what every chip computes exactly."""


def count_bytes(element):
    return 1 if "8" in element else 2 if "16" in element else 4


def round_to(values, element):
    bits, most = RANGES[element]
    if np.abs(values).max() > most:
        raise InexactError
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(np.ldexp(fraction, bits)), exponent - bits)


@dataclass(frozen=True)
class Matrix:
    """A value of the kernel: an accumulator, or a tile."""

    name: str
    kind: str
    shape: tuple
    element: str
    # For a result that may be in flight, the number of its multiply.
    multiply: int = 0

    @property
    def type(self):
        return "!lane.{}<{}x{}x{}>".format(self.kind, *self.shape, self.element)


@dataclass
class Tensor:
    """An argument of the kernel, with its descriptor."""

    descriptor: Matrix
    values: np.ndarray
    is_written: bool = False

    def find(self, indices):
        """The elements of a tile that exist, as places in the tensor and in the tile."""
        extents = (1,) * (self.values.ndim - 2) + self.descriptor.shape
        ranges = [np.arange(extent) + first for first, extent in zip(indices, extents, strict=True)]
        masks = [(r >= 0) & (r < size) for r, size in zip(ranges, self.values.shape, strict=True)]
        inside = [r[mask] for r, mask in zip(ranges, masks, strict=True)]
        return np.ix_(*inside), np.ix_(*masks), extents

    def read(self, memory, indices):
        outer, inner, extents = self.find(indices)
        tile = np.zeros(extents)
        tile[inner] = memory[self.descriptor.name][outer]
        return tile.reshape(self.descriptor.shape)

    def write(self, memory, indices, tile):
        outer, inner, extents = self.find(indices)
        rounded = round_to(tile, self.descriptor.element)
        memory[self.descriptor.name][outer] = rounded.reshape(extents)[inner]


@dataclass
class Ring:
    name: str
    tensors: list
    type: str


@dataclass
class Block:
    lines: list
    # Each takes the dictionary of all values, and adds to it.
    steps: list

    def run(self, values):
        for step in self.steps:
            step(values)


def join(items):
    return ", ".join(items)


class Program:
    """Methods append ops, as text and as steps of the model. Indices are known by their names."""

    def __init__(self, threads, workgroups):
        self.threads, self.workgroups = threads, workgroups
        # Descriptors and rings go in `head`, which comes before all control flow.
        self.head, self.main = Block([], []), Block([], [])
        self.block = self.main
        self.parameters, self.arguments, self.tensors = [], [], {}
        self.names = self.multiplies = 0
        self.head.lines.append("%workgroup = gpu.block_id x")

    def name(self, stem="v"):
        self.names += 1
        return f"%{stem}{self.names}"

    def emit(self, text, step=None, *regions):
        """`text` has a `@` for each of the blocks in `regions`."""
        for region in regions:
            text = text.replace("@", "\n  ".join(["", *region.lines]) + "\n", 1)
        self.block.lines += text.split("\n")
        self.block.steps += [step] if step else []

    def define(self, name, text, compute, *regions):
        self.emit(f"{name} = {text}", lambda v: v.update({name: compute(v)}), *regions)
        return name

    def make(self, kind, shape, element, text, compute, *regions, multiply=0):
        """An op with one result, whose type stands for `$` in `text`."""
        result = Matrix(self.name(kind), kind, tuple(shape), element, multiply)

        def compute_exactly(values):
            exact = np.broadcast_to(compute(values), shape).astype(np.float64)
            if (round_to(exact, element) != exact).any():
                raise InexactError
            return exact

        self.define(result.name, text.replace("$", result.type), compute_exactly, *regions)
        return result

    @contextmanager
    def inside(self, block=None):
        """Appends to `block`, or to a new one. Its multiplies may not run, so they are not counted."""
        outer, count = self.block, self.multiplies
        self.block = block or Block([], [])
        yield self.block
        self.block, self.multiplies = outer, count

    def constant(self, number):
        return self.define(self.name("c"), f"arith.constant {number} : index", lambda _: number)

    def index(self, formula, *operands):
        """`formula` is in d0, d1 and so on, with Python's operators."""
        names = [f"d{number}" for number in range(len(operands))]
        affine = formula.replace("//", "floordiv").replace("%", "mod")
        return self.define(
            self.name("i"),
            f"affine.apply affine_map<({join(names)}) -> ({affine})>({join(operands)})",
            lambda v: eval(formula, {d: v[o] for d, o in zip(names, operands, strict=True)}),
        )

    def is_below(self, first, second):
        text = f"arith.cmpi slt, {first}, {second} : index"
        return self.define(self.name("if"), text, lambda v: v[first] < v[second])

    def pass_argument(self, memref, array):
        name = self.name("arg")
        self.parameters.append(f"{name}: {memref}")
        self.arguments.append(array)
        return name

    def look_up(self, table, position):
        """Reads an index from a table in memory."""
        memref = f"memref<{len(table)}xindex>"
        argument = self.pass_argument(memref, np.array(table, dtype=np.int64))
        text = f"memref.load {argument}[{position}] : {memref}"
        return self.define(self.name("i"), text, lambda v: np.array(table)[v[position]])

    def describe(self, values, element, memref, tile, options=""):
        argument = self.pass_argument(memref, encode(values, element))
        descriptor = Matrix(self.name("d"), "descriptor", tuple(tile), element)
        self.head.lines.append(
            f"{descriptor.name} = lane.descriptor {argument} {options} : {memref} -> {descriptor.type}"
        )
        self.tensors[len(self.arguments) - 1] = tensor = Tensor(descriptor, values)
        return tensor

    def make_ring(self, stages, tensors):
        descriptors = [tensor.descriptor for tensor in tensors]
        types = join(descriptor.type for descriptor in descriptors)
        with self.inside(self.head):
            text = f"lane.ring {self.constant(stages)} of {join(d.name for d in descriptors)}"
            name = self.define(self.name("ring"), f"{text} : {types}", lambda _: deque())
        return Ring(name, tensors, f"!lane.ring<{types.replace('descriptor', 'tile')}>")

    @staticmethod
    def fetch(ring, places, values):
        pairs = zip(ring.tensors, places, strict=True)
        return [tensor.read(values, [values[i] for i in place]) for tensor, place in pairs]

    def ring_load(self, ring, places):
        self.emit(
            f"lane.ring_load {ring.name} {join(f'({join(p)})' for p in places)} : {ring.type}",
            lambda v: v[ring.name].append(self.fetch(ring, places, v)),
        )

    def ring_stream(self, ring, count, locate):
        """`locate` makes the places of the tiles from the number of a load."""
        number = self.name("n")
        with self.inside() as body:
            places = locate(number)
            indices = [index for place in places for index in place]
            self.emit(f"lane.yield {join(indices)} : {join(['index'] * len(indices))}")

        def compute(values):
            stages = deque()
            for load in range(values[count]):
                values[number] = load
                body.run(values)
                stages.append(self.fetch(ring, places, values))
            return stages

        text = (
            f"lane.ring_stream {count} of {ring.name} : {ring.type} {{\n^bb0({number}: index):@}}"
        )
        return Ring(self.define(self.name("stream"), text, compute, body), ring.tensors, ring.type)

    def ring_wait(self, ring):
        descriptors = [tensor.descriptor for tensor in ring.tensors]
        tiles = [Matrix(self.name("tile"), "tile", d.shape, d.element) for d in descriptors]
        names = [tile.name for tile in tiles]
        self.emit(
            f"{join(names)} = lane.ring_wait {ring.name} : {ring.type}",
            lambda v: v.update(zip(names, v[ring.name].popleft(), strict=True)),
        )
        return tiles

    def mma(self, tiles, transposed, acc):
        def compute(values):
            a, b = (
                values[tile.name].T if turned else values[tile.name]
                for tile, turned in zip(tiles, transposed, strict=True)
            )
            # wgmma keeps only some bits of a sum of 8-bit floats.
            most = 2**13 if tiles[0].element.startswith("f8") else 2**24
            if (abs(a) @ abs(b).T + abs(values[acc.name])).max() >= most:
                raise InexactError
            return values[acc.name] + a @ b.T

        pairs = zip("ab", transposed, strict=True)
        flags = join(f"transpose_{name} = {TRANSPOSE}" for name, turned in pairs if turned)
        operands = [*tiles, acc]
        text = f"lane.mma {join(o.name for o in operands)} {{{flags}}} : {join(o.type for o in operands)}"
        self.multiplies += 1
        return self.make("acc", acc.shape, acc.element, text, compute, multiply=self.multiplies)

    def mma_wait(self, acc, pending):
        text = f"lane.mma_wait {acc.name} pending {pending} : $"
        stays = acc.multiply > self.multiplies - pending
        return self.make(
            "acc",
            acc.shape,
            acc.element,
            text,
            lambda v: v[acc.name],
            multiply=acc.multiply * stays,
        )

    def in_turn(self, build):
        """`build` gives the result of its last multiply."""
        with self.inside() as body:
            last = build()
            self.emit(f"lane.yield {last.name} : {last.type}")
        self.multiplies = last.multiply

        def compute(values):
            body.run(values)
            return values[last.name]

        text = "lane.in_turn -> $ {@}"
        return self.make(
            "acc", last.shape, last.element, text, compute, body, multiply=last.multiply
        )

    def convert(self, value, element):
        """`lane.acc_to_tile` or `lane.tile_to_acc`."""
        kind = {"acc": "tile", "tile": "acc"}[value.kind]
        text = f"lane.{value.kind}_to_{kind} {value.name} : {value.type} -> $"
        return self.make(
            kind, value.shape, element, text, lambda v: round_to(v[value.name], element)
        )

    def acc_load(self, tensor, place, element):
        source = tensor.descriptor
        text = f"lane.acc_load {source.name}({join(place)}) : {source.type} -> $"
        return self.make(
            "acc", source.shape, element, text, lambda v: tensor.read(v, [v[i] for i in place])
        )

    def acc_store(self, acc, tensor, place):
        target, tensor.is_written = tensor.descriptor, True
        self.emit(
            f"lane.acc_store {acc.name}, {target.name}({join(place)}) : {acc.type}, {target.type}",
            lambda v: tensor.write(v, [v[i] for i in place], v[acc.name]),
        )

    def acc_add(self, acc, tensor, place, counter):
        target, tensor.is_written = tensor.descriptor, True

        def step(values):
            at = [values[i] for i in place]
            # The order of the terms must not matter.
            round_to(abs(values[acc.name]) * 64, "f32")
            tensor.write(values, at, tensor.read(values, at) + values[acc.name])

        turn, of = (f"turn %workgroup of {counter}[]", ", memref<i32>") if counter else ("", "")
        text = f"lane.acc_add {acc.name}, {target.name}({join(place)}) {turn}"
        self.emit(f"{text} : {acc.type}, {target.type}{of}", step)

    def rename(self, accs):
        return [Matrix(self.name("acc"), "acc", acc.shape, acc.element) for acc in accs]

    def finish_region(self, accs):
        self.emit(
            "scf.yield "
            + f"{join(a.name for a in accs)} : {join(a.type for a in accs)}" * bool(accs)
        )

    @staticmethod
    def hand_on(values, sources, targets):
        values.update({t.name: values[s.name] for s, t in zip(sources, targets, strict=True)})

    def loop(self, count, starts, build, is_while=False):
        """`build` gets the number of the trip and what is carried, and gives what is carried on."""
        trip, carried, results = self.name("trip"), self.rename(starts), self.rename(starts)
        zero, one, later = self.constant(0), self.constant(1), self.name("i")
        types = join(start.type for start in starts)
        with self.inside() as body:
            ends = build(trip, carried)
            if is_while:
                self.emit(f"{later} = arith.addi {trip}, {one} : index")
                self.emit(f"scf.yield {later}, {join(end.name for end in ends)} : index, {types}")
            else:
                self.finish_region(ends)

        def step(values):
            self.hand_on(values, starts, carried)
            for number in range(values[count]):
                values[trip] = number
                body.run(values)
                self.hand_on(values, ends, carried)
            self.hand_on(values, carried, results)

        names = join(result.name for result in results)
        bound = join(f"{c.name} = {s.name}" for c, s in zip(carried, starts, strict=True))
        if is_while:
            goes_on = self.name("if")
            text = (
                f"{self.name('i')}, {names} = scf.while ({trip} = {zero}, {bound})"
                f" : (index, {types}) -> (index, {types}) {{\n"
                f"  {goes_on} = arith.cmpi slt, {trip}, {count} : index\n"
                f"  scf.condition({goes_on}) {trip}, {join(c.name for c in carried)} : index, {types}\n"
                f"}} do {{\n^bb0({trip}: index, {join(f'{c.name}: {c.type}' for c in carried)}):@}}"
            )
        else:
            text = f"{names} = scf.for {trip} = {zero} to {count} step {one} iter_args({bound}) -> ({types}) {{@}}"
        self.emit(text, step, body)
        return results

    def branch(self, condition, *builders):
        """Each of the two builders gives a list of accumulators."""
        arms = []
        for build in builders:
            with self.inside() as body:
                arms.append((body, build()))
                self.finish_region(arms[-1][1])
        results = self.rename(arms[0][1])

        def step(values):
            body, ends = arms[not values[condition]]
            body.run(values)
            self.hand_on(values, ends, results)

        text = f"scf.if {condition} -> ({join(r.type for r in results)}) {{@}} else {{@}}"
        names = f"{join(result.name for result in results)} = " * bool(results)
        self.emit(names + text, step, *(body for body, _ in arms))
        return results

    def source(self):
        lines = "\n    ".join([*self.head.lines, *self.main.lines, "gpu.return"])
        parameters = ",\n      ".join(self.parameters)
        return f"""gpu.module @m {{
  gpu.func @k({parameters}) kernel
      attributes {{known_block_size = array<i32: {self.threads}, 1, 1>}} {{
    {lines}
  }}
}}
"""

    def predict(self):
        """What each argument that is written must hold, by its number."""
        memory = {t.descriptor.name: t.values.astype(np.float64) for t in self.tensors.values()}
        for workgroup in range(self.workgroups):
            values = memory | {"%workgroup": workgroup}
            self.head.run(values)
            self.main.run(values)
        return {n: memory[t.descriptor.name] for n, t in self.tensors.items() if t.is_written}
