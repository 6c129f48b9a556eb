#!/usr/bin/env python3
"""Runs seeded random tile programs on the simulator, against NumPy, and assembles them.

Seeds take the tile targets in turn; LANEWISE_TARGETS narrows those.
"""

import argparse
import itertools
import math
import random
import re
import sys
from contextlib import contextmanager, suppress

import numpy as np
from harness import BUNDLE, assemble, run
from tile_ops.matmul import TILE_TARGETS, encode
from tile_ops.tile_program import RANGES, InexactError, Program, count_bytes, join

SIZES = [16, 16, 32, 32, 48, 64, 64, 64, 80, 96, 128, 192]
SUBGROUPS = [1, 2, 3, 4, 4, 4, 4, 4, 5, 6, 7, 8, 8, 8, 9, 10, 11, 12, 12]
OPERANDS = ["f16"] * 6 + ["bf16"] * 3 + [e for e in RANGES if e.startswith("f8")]
# The most trips of a loop, and the most elements of one accumulator in a thread.
TRIPS, SHARE = 4, 96
# A map can fold its result into this many values each side of zero.
SMALL = 6


class TooLargeError(Exception):
    """The program is past a limit of the target."""


def is_float(element):
    return not element.startswith("i")


def get_sum(element):
    return "f32" if is_float(element) else "i32"


class RandomTiles(Program):
    """Draws from the stores backwards, so that every op has a part in a result."""

    def __init__(self, target, seed):
        self.rng = rng = random.Random(seed)
        self.subgroups = rng.choice(SUBGROUPS)
        super().__init__(self.subgroups * target.wave, rng.choices([1, 2, 4, 8], [12, 4, 2, 2])[0])
        # All descriptors whose peers are neighbours must have equally many.
        self.neighbours = rng.choice([2, 2, 4]) if self.workgroups > 2 else self.workgroups
        self.room = {"gen": 48, "gfx": 64}.get(target.chip[:3], 96) * 1024
        self.fuel = rng.randint(2, 8)
        # With few sizes and types, values often fit more than one use.
        self.sizes = rng.choices(SIZES, k=2)
        self.operand = rng.choice(OPERANDS)
        self.is_ragged = rng.random() < 0.5
        # What is in scope: values, the trips of loops, and the most multiplies that one of those
        # loops leaves in flight. `small` names the values that any element type holds.
        self.pool, self.trips, self.lag, self.small = [], [], 0, set()
        self.staged = set()
        rows = 16 * self.subgroups * rng.choice([1, 1, 2])
        shape = (rows if rows <= 256 and self.chance(0.6) else self.draw_size(), self.draw_size())
        element = rng.choice(["f32"] * 5 + ["i32"])
        result = self.draw(shape, element)
        if self.chance(0.15):
            old = self.update_in_place(rng.choice([shape, self.draw_thinner(shape)]), element)
            result = self.map([result, old], shape, element)
        self.store(result)
        # Nothing waits for this one.
        if self.chance(0.04):
            self.draw_product(shape, element)

    def chance(self, probability):
        return self.rng.random() < probability

    def draw_size(self):
        return self.rng.choice(self.sizes)

    def reserve(self, shape, element, count=1):
        """Leaves room for padding and alignment too."""
        self.room -= count * (math.prod(shape) * count_bytes(element) * 5 // 4 + 1024)
        if self.room < 8192:
            raise TooLargeError

    @contextmanager
    def scope(self, *values, trip=None, lag=0):
        before = self.pool, self.trips, self.lag
        self.pool = [*self.pool, *values]
        self.trips, self.lag = self.trips + [trip] * bool(trip), max(self.lag, lag)
        yield
        self.pool, self.trips, self.lag = before

    def find(self, kind, shape, element=None):
        fits = [v for v in self.pool if (v.kind, v.shape) == (kind, shape)]
        fits = [v for v in fits if element in (None, v.element)]
        return self.rng.choice(fits[-3:]) if fits else None

    # Memory

    def draw_tensor(self, tile, element, batch, tiles, options=""):
        """About `tiles` tiles along each side, of any major, with strides that are known or not."""
        unit = self.rng.choice([1, 16 // count_bytes(element)])
        sizes = [size * count for size, count in zip(tile, tiles, strict=True)]
        if self.is_ragged:
            sizes = [max(1, s - unit * self.rng.randrange(max(1, t // unit))) for s, t in zip(sizes, tile, strict=True)]  # fmt: skip
        sizes = [*batch, *sizes]
        order = list(range(len(sizes)))[::-1]
        if self.chance(0.4) and 1 not in sizes[-2:]:
            order[:2] = order[1::-1]
        strides, stride = [0] * len(sizes), 1
        for dimension in order:
            strides[dimension] = stride
            stride = -(-stride * sizes[dimension] // 16) * 16 + self.rng.choice([0, 0, 0, 16, unit])
        shape, offset = sizes, self.rng.choice([0, 0, 0, 16, unit])
        if self.chance(0.5):
            shape, offset = "?" * len(sizes), 0
            strides = [1 if dimension == order[0] else "?" for dimension in range(len(sizes))]
        layout = f"strided<[{join(map(str, strides))}], offset: {offset}>"
        memref = f"memref<{'x'.join(map(str, shape))}x{element}, {layout}>"
        values = np.random.default_rng(self.rng.getrandbits(32)).integers(-3, 4, sizes)
        return self.describe(values, element, memref, tile, options)

    def draw_origin(self):
        return self.rng.choice([0, 0, 0, 0, 16, -16, 3]) if self.is_ragged else 0

    def draw_source(self, tile, element, peers=1, stride=1):
        """A tensor, and a function that gives the place of a tile in it from a load's number."""
        batch = self.rng.choice([[], [], [], [], [2], [2], [2, 1, 2, 1]])
        tiles = [self.rng.choice([1, 2]) for _ in tile]
        if self.chance(0.8):
            tiles[self.rng.randrange(2)] = 3
        options, attributes = "", [f"lane.peer_stride = {stride}"] * (stride > 1)
        if peers > 1:
            with self.inside(self.head):
                options = f"peers {self.constant(peers)}"
        if self.chance(0.1) and min(tile) * count_bytes(element) >= 64:
            swizzle = self.rng.choice(["none", "swizzle_32b", "swizzle_64b"])
            attributes.append(f"swizzle = #lane.swizzle<{swizzle}>")
        options += f" {{{join(attributes)}}}" * bool(attributes)
        tensor = self.draw_tensor(tile, element, batch, tiles, options)
        origins = [self.draw_origin() * (size > 1) for size in tile]
        # Peers, and no other workgroups, have this number in common.
        team = f"d0 // {peers * stride} * {stride} + d0 % {stride}"
        trips = self.trips
        table = self.chance(0.3) and self.rng.sample(range(12), 12)

        def locate(number):
            others = [*trips, self.index(team, "%workgroup") if peers > 1 else "%workgroup"]
            terms = " + ".join(f"d{n}" for n in range(len(others) + 1))
            position = self.index(f"({terms}) % 12", number, *others)
            if table:
                position = self.look_up(table, position)
            formulas = [f"d0 % {size}" for size in batch] + [
                f"d0 // {step} % {count} * {size} + {origin}"
                for step, count, size, origin in zip(
                    (1, tiles[0]), tiles, tile, origins, strict=True
                )
            ]
            return [self.index(formula, position) for formula in formulas]

        return tensor, locate

    def draw_peers(self, count, workgroups):
        """The number of peers and their stride, for each of `count` descriptors."""
        near = min(self.neighbours, workgroups)
        if count == 2 and near < workgroups and self.chance(0.8):
            return self.rng.sample([(near, 1), (workgroups // near, near)], 2)
        return [(self.rng.choice([1, near]), 1) for _ in range(count)]

    def draw_ring(self, shapes, element, stages, peers=1):
        teams = zip(shapes, self.draw_peers(len(shapes), peers), strict=True)
        sources = [self.draw_source(shape, element, *team) for shape, team in teams]
        for shape in shapes:
            self.reserve(shape, element, stages)
        ring = self.make_ring(stages, [tensor for tensor, _ in sources])
        return ring, lambda number: [locate(number) for _, locate in sources]

    def store(self, acc):
        """Each workgroup, and each trip of the loops around, has a matrix of its own."""
        acc = self.read(acc)
        if acc.element in ("f32", "i32") and self.chance(0.2):
            return self.add_to_memory(acc)
        element = (
            self.rng.choice(["f32", "f32", "f16", "bf16"]) if acc.element == "f32" else acc.element
        )
        outer = ["%workgroup"] * (self.workgroups > 1)
        batch = [self.workgroups] * len(outer) + [TRIPS] * len(self.trips)
        tensor = self.draw_tensor(acc.shape, element, batch, [1, 1])
        origins = [self.draw_origin() if size > 16 else 0 for size in acc.shape]
        return self.acc_store(acc, tensor, outer + self.trips + [self.constant(o) for o in origins])

    def add_to_memory(self, acc):
        """All workgroups and trips add to one matrix, in turn if each surely does so once."""
        tensor = self.draw_tensor(acc.shape, acc.element, [], [1, 1])
        place = [self.constant(self.draw_origin() if size > 16 else 0) for size in acc.shape]
        takes_turns = self.block is self.main and self.workgroups <= 2 and self.chance(0.7)
        counter = takes_turns and self.pass_argument("memref<i32>", np.zeros((), np.int32))
        self.acc_add(acc, tensor, place, counter)

    def update_in_place(self, shape, element):
        """Gives the old values."""
        stored = self.rng.choice(["f32", "f16"]) if element == "f32" else element
        tensor = self.draw_tensor(shape, stored, [self.workgroups], [1, 1])
        place = ["%workgroup", self.constant(0), self.constant(0)]
        old = self.acc_load(tensor, place, element)
        self.acc_store(self.map([old, self.draw(shape, element)], shape, element), tensor, place)
        return old

    # Accumulators

    def draw(self, shape, element):
        """An accumulator, which may be in flight."""
        if 1 not in shape:
            down = math.gcd(shape[0] // 16, self.subgroups)
            sharers = down * math.gcd(shape[1] // 16, self.subgroups // down)
            if math.prod(shape) > SHARE * 32 * sharers:
                raise TooLargeError
        old = self.find("acc", shape, element)
        if old and self.chance(0.5 if self.fuel > 0 else 0.9):
            return old
        is_full, is_sum = 1 not in shape, element in ("f32", "i32")
        can_share = self.workgroups >= 4 and self.block is self.main
        ways = {self.draw_load: 3, self.draw_splat: 1}
        if self.fuel > 0:
            ways = {
                self.draw_product: 6 * (is_full and is_sum),
                self.draw_pipeline: (30 if can_share else 6)
                * (is_full and is_sum and len(self.trips) < 2),
                self.draw_reduction: 12 * (not is_full and not element.startswith("f8")),
                self.draw_normalised: 3 * (is_full and is_sum),
                self.draw_map: 3,
                self.draw_transpose: 2,
                self.draw_scan: 2 * (not element.startswith("f8")),
                self.draw_through_memory: 0.7 * (is_sum and not self.trips),
                self.draw_elementwise: 2 * (not element.startswith("f8")),
                self.draw_broadcast: 1 * (shape != (1, 1)),
                self.draw_tile_as_acc: 1 * (is_full and element != "i32"),
                self.draw_loop: 1.5 * (len(self.trips) < 2),
                self.draw_branch: 1,
            }
        self.fuel -= 1
        [way] = self.rng.choices(list(ways), ways.values())
        acc = way(shape, element)
        if not acc.multiply or self.chance(0.2):
            self.pool.append(acc)
        if self.chance(0.04):
            self.store(acc)
        return acc

    def read(self, acc):
        """Waits for `acc` if need be, and often leaves later multiplies in flight."""
        if not acc.multiply:
            return acc
        later = min(7, self.multiplies - acc.multiply)
        self.pool.append(self.mma_wait(acc, self.rng.choice([0, later, later])))
        return self.pool[-1]

    def as_small(self, value):
        self.small.add(value.name)
        return value

    def draw_splat(self, shape, element):
        number = self.rng.choice([0, 0, 1, -2])
        value = self.name("c")
        self.emit(
            f"{value} = arith.constant {float(number) if is_float(element) else number} : {element}"
        )
        text = f"lane.acc_splat {value} : $"
        return self.as_small(self.make("acc", shape, element, text, lambda _: number))

    def draw_load(self, shape, element):
        stored = self.rng.choice(["f32", self.operand]) if element == "f32" else element
        tensor, locate = self.draw_source(shape, stored)
        return self.as_small(self.acc_load(tensor, locate(self.constant(0)), element))

    def draw_tile_as_acc(self, shape, element):
        narrow = self.operand if element == "f32" else element
        tile = self.find("tile", shape, narrow) or self.load_tile(shape, narrow)
        self.reserve_scratch(tile)
        acc = self.convert(tile, element)
        return self.as_small(acc) if tile.name in self.small else acc

    def draw_thinner(self, shape):
        thinner = [(shape[0], 1), (shape[0], 1), (1, shape[1]), (1, shape[1]), (1, 1)]
        return self.rng.choice([other for other in thinner if other != shape] or thinner)

    def draw_broadcast(self, shape, element):
        return self.broadcast(self.read(self.draw(self.draw_thinner(shape), element)), shape)

    def broadcast(self, acc, shape):
        text = f"lane.acc_broadcast {acc.name} : {acc.type} -> $"
        return self.make("acc", shape, acc.element, text, lambda v: v[acc.name])

    def draw_reduction(self, shape, element):
        axis = self.rng.choice([n for n in (0, 1) if shape[n] == 1])
        whole = [
            v.shape for v in self.pool if v.shape[1 - axis] == shape[1 - axis] and v.shape[axis] > 1
        ]
        whole.append(tuple(self.draw_size() if n == axis else shape[n] for n in (0, 1)))
        return self.reduce(self.draw(self.rng.choice(whole), element), axis)

    def draw_normalised(self, shape, element):
        return self.normalise(self.read(self.draw(shape, element)))

    def normalise(self, acc):
        """An accumulator meets its own reduction, as in a softmax."""
        reduced = self.reduce(acc, self.rng.choice([0, 1]))
        if self.chance(0.3):
            reduced = self.broadcast(reduced, acc.shape)
        return self.map([acc, reduced], acc.shape, acc.element)

    def draw_kind(self, acc, axis):
        """Its name, and a function that gives the totals so far of a matrix like `acc`."""
        kinds = {"maxsi": np.maximum, "minsi": np.minimum}
        if is_float(acc.element):
            kinds = {"maxnumf": np.maximum, "minimumf": np.minimum}
        # A narrow sum would depend on its order.
        is_sum = count_bytes(acc.element) == 4 and self.chance(0.6)
        kind = "add" if is_sum else self.rng.choice(list(kinds))

        def accumulate(terms):
            if is_sum and abs(terms).sum(axis).max() >= 2**24:
                raise InexactError
            return kinds.get(kind, np.add).accumulate(terms, axis)

        return kind, accumulate

    def reduce(self, acc, axis):
        acc = self.read(acc)
        shape = [1 if n == axis else size for n, size in enumerate(acc.shape)]
        kind, accumulate = self.draw_kind(acc, axis)
        text = f"lane.acc_reduce {kind} {acc.name} over {'mn'[axis]} : {acc.type} -> $"
        return self.make(
            "acc", shape, acc.element, text, lambda v: accumulate(v[acc.name]).take([-1], axis)
        )

    def draw_scan(self, shape, element):
        acc, axis = self.read(self.draw(shape, element)), self.rng.choice([0, 1])
        kind, accumulate = self.draw_kind(acc, axis)
        is_exclusive, reverses = kind == "add" and self.chance(0.5), self.chance(0.4)

        def compute(values):
            turned = (axis,) * reverses
            terms = np.flip(values[acc.name], turned)
            return np.flip(accumulate(terms) - terms * is_exclusive, turned)

        words = f"{'mn'[axis]}{' exclusive' * is_exclusive}{' reverse' * reverses}"
        return self.make(
            "acc", shape, element, f"lane.acc_scan {kind} {acc.name} over {words} : $", compute
        )

    def draw_transpose(self, shape, element):
        acc = self.read(self.draw(shape[::-1], element))
        text = f"lane.acc_transpose {acc.name} : {acc.type} -> $"
        return self.make("acc", shape, element, text, lambda v: v[acc.name].T)

    def draw_through_memory(self, shape, element):
        """Ordinary code adds each element to a zero, and a map reads them back transposed."""
        acc = self.read(self.draw(shape[::-1], element))
        memref = f"memref<{self.workgroups}x{shape[0]}x{shape[1]}x{element}>"
        memory = self.pass_argument(memref, encode(np.zeros((self.workgroups, *shape)), element))
        x, m, n, old, new = (self.name() for _ in range(5))
        head = f"^bb0({x}: {element}, {m}: index, {n}: index):"
        self.emit(f"""lane.acc_for_each {acc.name} : {acc.type} {{\n{head}
  {old} = memref.load {memory}[%workgroup, {n}, {m}] : {memref}
  {new} = arith.add{element[0]} {old}, {x} : {element}
  memref.store {new}, {memory}[%workgroup, {n}, {m}] : {memref}\n}}\ngpu.barrier""")
        blank = self.draw_splat(shape, element)
        text = f"""lane.acc_map {blank.name} : ($) -> $ {{\n{head}
  {old} = memref.load {memory}[%workgroup, {m}, {n}] : {memref}
  lane.yield {old} : {element}\n}}"""
        return self.make("acc", shape, element, text, lambda v: v[acc.name].T)

    def draw_elementwise(self, shape, element):
        kinds = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "negates": np.negative}
        if is_float(element):
            kinds = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "maxf": np.maximum,
                     "negatef": np.negative}  # fmt: skip
        kind = self.rng.choice(list(kinds))
        accs = [self.draw(shape, element) for _ in range(kinds[kind].nin)]
        accs = [self.read(acc) for acc in accs]
        text = f"lane.acc_elementwise {kind} {join(a.name for a in accs)} : ({join(a.type for a in accs)}) -> $"
        return self.make(
            "acc", shape, element, text, lambda v: kinds[kind](*(v[a.name] for a in accs))
        )

    def draw_map(self, shape, element, *given):
        shapes = [shape] * (not given) + [
            self.rng.choice([shape, self.draw_thinner(shape)])
            for _ in range(self.rng.choice([0, 1, 1, 2]))
        ]
        elements = [get_sum(element)] * 4 + ["f32", "i32", "f16", element]
        accs = [*given, *(self.draw(s, self.rng.choice(elements)) for s in shapes)]
        return self.map(accs, shape, element)

    def map(self, accs, shape, element, folds=False):
        """A weighted sum in i32 of the operands, and perhaps of the place and of a table's entry."""
        accs = [self.read(acc) for acc in accs]
        folds = folds or count_bytes(element) < 4 or self.chance(0.3)
        m, n, *arguments = (self.name("e") for _ in range(2 + len(accs)))
        rows, columns = np.indices(shape)

        def op(text, of="i32"):
            return self.define(self.name("e"), f"arith.{text} : {of}", None)

        with self.inside() as body:
            terms = []
            for acc, value in zip(accs, arguments, strict=True):
                if acc.element not in ("f32", "i32"):
                    widen = "extf" if is_float(acc.element) else "extsi"
                    value = op(f"{widen} {value}", f"{acc.element} to {get_sum(acc.element)}")
                if is_float(acc.element):
                    value = op(f"fptosi {value}", "f32 to i32")
                terms.append((value, lambda v, acc=acc: v[acc.name]))
            if self.chance(0.5):
                place, numbers = self.index("(d0 * 3 + d1) % 11", m, n), (rows * 3 + columns) % 11
                if self.chance(0.3):
                    table = self.rng.sample(range(11), 11)
                    place, numbers = self.look_up(table, place), np.array(table)[numbers]
                terms.append((op(f"index_cast {place}", "index to i32"), lambda _: numbers))
            weights = [1] + [self.rng.choice([1, -1, 2]) for _ in terms[1:]]
            total = terms[0][0]
            for (value, _), weight in zip(terms[1:], weights[1:], strict=True):
                total = op(f"addi {total}, " + op(f"muli {value}, " + op(f"constant {weight}")))
            if folds:
                total = op(f"remsi {total}, " + op(f"constant {SMALL + 1}"))
            if is_float(element):
                total = op(f"sitofp {total}", "i32 to f32")
            if count_bytes(element) < 4:
                narrow = "truncf" if is_float(element) else "trunci"
                total = op(f"{narrow} {total}", f"{get_sum(element)} to {element}")
            self.emit(f"lane.yield {total} : {element}")

        def compute(values):
            exact = sum(
                weight * term(values) for (_, term), weight in zip(terms, weights, strict=True)
            )
            return np.fmod(exact, SMALL + 1) if folds else exact

        typed = join(f"{value}: {acc.element}" for acc, value in zip(accs, arguments, strict=True))
        text = (
            f"lane.acc_map {join(a.name for a in accs)} : ({join(a.type for a in accs)}) -> $ {{\n"
            f"^bb0({typed}, {m}: index, {n}: index):@}}"
        )
        result = self.make("acc", shape, element, text, compute, body)
        return self.as_small(result) if folds else result

    # Products

    def load_tile(self, shape, element):
        """From a ring of its own: either here, or once at the start, to be kept."""
        is_kept, is_streamed, count = self.chance(0.5), self.chance(0.4), self.rng.choice([1, 1, 2])
        # A load may be left in flight when the kernel ends.
        loads = count + (is_kept and self.chance(0.1))
        stages = (
            self.rng.randint(1, count) if is_streamed else loads * (1 if is_kept else self.lag + 1)
        )
        with self.scope(), self.inside(self.head if is_kept else self.block):
            self.trips = [] if is_kept else self.trips
            ring, locate = self.draw_ring([shape], element, stages)
            if is_streamed:
                ring = self.ring_stream(ring, self.constant(count), locate)
            for number in range(0 if is_streamed else loads):
                self.ring_load(ring, locate(self.constant(number)))
            tiles = [self.as_small(*self.ring_wait(ring)) for _ in range(count)]
        tiles = tiles[-1:] if is_streamed else tiles
        self.pool += tiles
        return self.rng.choice(tiles)

    def draw_operand(self, shape, element):
        old = self.find("tile", shape, element)
        if old and self.chance(0.4):
            return old
        if not self.chance(0.6 if self.fuel > 0 or self.find("acc", shape) else 0.1):
            return self.load_tile(shape, element)
        acc = self.read(self.draw(shape, self.rng.choice([get_sum(element)] * 3 + [element])))
        # Otherwise the tile is rounded, as the model knows.
        must_be_small = count_bytes(element) == 1 or self.chance(0.6)
        if acc.element == "i32" or (must_be_small and acc.name not in self.small):
            wide = is_float(element) and self.chance(0.7)
            acc = self.map([acc], shape, "f32" if wide else element, folds=True)
        self.pool.append(self.convert(acc, element))
        self.staged.add(self.pool[-1])
        return self.pool[-1]

    def reserve_scratch(self, *tiles):
        """A tile that comes from an accumulator may take scratch for each of its uses."""
        for tile in tiles:
            self.reserve(tile.shape, tile.element, tile in self.staged)

    def mma(self, tiles, transposed, acc):
        self.reserve_scratch(*tiles)
        return super().mma(tiles, transposed, acc)

    def draw_form(self, shape, element):
        """The type of a product's operands, their shapes, and whether each is transposed."""
        depth, transposed = self.draw_size(), (self.chance(0.2), self.chance(0.35))
        shapes = [
            (depth, s) if turned else (s, depth)
            for s, turned in zip(shape, transposed, strict=True)
        ]
        narrow = self.operand if self.chance(0.8) else self.rng.choice(OPERANDS)
        return narrow if element == "f32" else "i8", shapes, transposed

    def multiply(self, get_tiles, transposed, acc):
        def build():
            tiles = get_tiles()
            first = self.mma(tiles, transposed, acc)
            return self.mma(tiles, transposed, first) if self.chance(0.1) else first

        return self.in_turn(build) if self.chance(0.25) else build()

    def draw_product(self, shape, element):
        narrow, shapes, transposed = self.draw_form(shape, element)
        tiles = [self.draw_operand(s, narrow) for s in shapes]
        acc = self.draw_splat(shape, element) if self.chance(0.5) else self.draw(shape, element)
        product = self.multiply(lambda: tiles, transposed, acc)
        if self.chance(0.85):
            return product
        # A result that is in flight is multiplied into twice.
        once, other = (self.mma(tiles, transposed, product) for _ in range(2))
        return self.map([once, self.mma(tiles, transposed, other)], shape, element)

    # Control flow

    def draw_count(self, is_shared=False):
        """A number of trips, which the compiler may not know, and which may differ by workgroup."""
        counts = self.rng.choices(range(TRIPS + 1), [1, 2, 4, 4, 2], k=self.workgroups)
        if self.chance(0.4):
            return self.constant(counts[0])
        return self.look_up(counts, self.constant(0) if is_shared else "%workgroup")

    def draw_pipeline(self, shape, element):
        """A loop over the stages of a ring, which holds one operand of a product or both."""
        narrow, shapes, transposed = self.draw_form(shape, element)
        fed = self.rng.choice([[0], [1], [1], *[[0, 1]] * max(2, self.workgroups)])
        is_streamed, lag = self.chance(0.55), self.rng.choice([0, 0, 1, 1, 2])
        stages = self.rng.choice([1, 2, 2, 3]) + lag * (not is_streamed)
        # Control flow around the loop may differ between workgroups.
        peers = self.workgroups if self.block is self.main else 1
        ring, locate = self.draw_ring([shapes[n] for n in fed], narrow, stages, peers)
        start, count = self.draw(shape, element), self.draw_count(is_shared=peers > 1)

        def draw_others():
            return {n: self.draw_operand(shapes[n], narrow) for n in (0, 1) if n not in fed}

        early = self.chance(0.4) and draw_others()

        def load(number):
            def build():
                self.ring_load(ring, locate(number))
                return []

            self.branch(self.is_below(number, count), build, list)

        def build(trip, carried):
            with self.scope(trip=trip, lag=lag):
                arrived = [] if self.chance(0.3) else self.ring_wait(ring)
                self.pool += map(self.as_small, arrived)
                self.pool += carried * (lag == 0)
                tiles = early or draw_others()

                def get_tiles():
                    tiles.update(zip(fed, arrived or self.ring_wait(ring), strict=True))
                    return [tiles[0], tiles[1]]

                [acc] = carried
                if lag == 0 and self.chance(0.4):
                    acc = self.draw_map(shape, element, acc)
                acc = self.mma_wait(self.multiply(get_tiles, transposed, acc), lag)
                if lag == 0 and self.chance(0.3):
                    acc = self.normalise(acc)
                if lag == 0 and self.chance(0.4):
                    self.fuel = max(self.fuel, 1)
                    acc = self.map([acc, self.draw_product(shape, element)], shape, element)
            if not is_streamed:
                load(self.index(f"d0 + {stages - lag}", trip))
            return [acc]

        if is_streamed:
            ring = self.ring_stream(ring, count, locate)
        for number in range(0 if is_streamed else stages - lag):
            load(self.constant(number))
        [result] = self.loop(count, [start if lag else self.read(start)], build)
        return self.mma_wait(result, 0) if lag else result

    def draw_loop(self, shape, element):
        """It may carry a second accumulator, and swap the two."""
        forms = [(shape, element)]
        if self.chance(0.5):
            forms.append(self.rng.choice([(shape, element), (self.draw_thinner(shape), "f32")]))

        def build(trip, carried):
            with self.scope(*carried, trip=trip):
                ends = [
                    self.map([acc, self.draw(*form)], *form)
                    for acc, form in zip(carried, forms, strict=True)
                ]
            return ends[::-1] if forms[0] == forms[-1] else ends

        starts = [self.draw(*form) for form in forms]
        results = self.loop(
            self.draw_count(), list(map(self.read, starts)), build, self.chance(0.25)
        )
        return self.map(results, shape, element) if results[1:] else results[0]

    def draw_branch(self, shape, element):
        def build():
            with self.scope():
                return [self.read(self.draw(shape, element))]

        first = self.rng.choice([*self.trips, self.constant(2)])
        return self.branch(self.is_below(first, self.draw_count()), build, build)[0]


def draw_program(target, seed):
    """The first program of this seed that is exact and within the limits, and its results."""
    for attempt in itertools.count():
        with suppress(InexactError, TooLargeError):
            program = RandomTiles(target, f"{seed}/{attempt}")
            return program, program.predict()


def compare(program, number, actual, expected):
    element = program.tensors[number].descriptor.element
    is_right = actual == encode(expected, element)
    # Narrow floats come as their bits, and a zero may have either sign.
    if actual.dtype.kind == "u" and not element.endswith("FNUZ"):
        is_right |= (expected == 0) & (actual << 1 == 0)
    if wrong := np.argwhere(~is_right).tolist():
        first = tuple(wrong[0])
        raise AssertionError(
            f"argument {number} is wrong in {len(wrong)} of {actual.size} places; {list(first)} "
            f"has {actual[first]}, not {encode(expected, element)[first]}"
        )


def check_program(target, seed, assembles=True, change=lambda source: source):
    program, expected = draw_program(target, seed)
    source, launch = change(program.source()), ["--grid", str(program.workgroups)]
    results = run(source, target, "k", program.arguments, list(expected), launch)
    for (number, wanted), actual in zip(expected.items(), results, strict=True):
        compare(program, number, actual, wanted)
    if assembles and not BUNDLE:
        assemble(source, target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="the number of programs")
    parser.add_argument("--print", action="store_true", help="print the programs, and run nothing")
    parser.add_argument("--no-assembly", action="store_true", help="only simulate")
    options, failures = parser.parse_args(), 0
    for seed in range(options.first, options.first + options.count):
        target = TILE_TARGETS[seed % len(TILE_TARGETS)]
        title = f"seed {seed} on {target.chip}/{target.wave}"
        if options.print:
            print(f"// {title}\n{draw_program(target, seed)[0].source()}")
            continue
        try:
            check_program(target, seed, not options.no_assembly)
        except AssertionError as problem:
            failures += 1
            # Remarks come before the error.
            report = re.sub(r".*\n(?=[^\n]*error: )", "", str(problem), count=1, flags=re.S)
            print(f"{title}: {report[:1500]}", flush=True)
    print(f"{options.count} programs, {failures} failed", file=sys.stderr)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
