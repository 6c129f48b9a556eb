"""Windows that TMA loads and stores, by tensor maps that the host makes."""

import unittest
from dataclasses import dataclass

import numpy as np
from harness import TARGETS, assemble, run, sample, split_by_target, tool

MAPPED = [t for t in TARGETS if t.chip in ("sm90", "sm100", "sm120")]
DTYPES = {"f16": np.float16, "f32": np.float32, "i8": np.int8}


@dataclass
class Case:
    """Tiles of `lines` places by `width` channels, at each list of `indices`."""

    shape: tuple
    places: tuple
    strides: tuple
    before: tuple
    indices: list
    lines: int = 64
    width: int = 64
    element: str = "f16"
    # The channels that the view keeps of each pixel.
    channels: int | None = None
    is_dynamic: bool = False
    is_turned: bool = False
    fills_with_nan: bool = False
    peers: int = 1
    streams: bool = True

    def view(self, array):
        return array[..., : self.channels]

    def locate(self, array, indices):
        """The indices of each element of a tile, and whether it lies in `array`."""
        first, *offsets, channel = indices
        rest, spot = first + np.arange(self.lines)[:, None], [channel + np.arange(self.width)]
        for places, stride, before, offset in zip(
            *map(reversed, (self.places, self.strides, self.before, offsets)), strict=True
        ):
            rest, place = np.divmod(rest, places)
            spot.insert(0, place * stride - before + offset)
        spot = np.broadcast_arrays(rest, *spot)
        inside = np.all([(at >= 0) & (at < n) for at, n in zip(spot, array.shape, strict=True)], 0)
        return tuple(at[inside] for at in spot), inside

    def source(self, stores):
        def spell(numbers, separator, is_open=False):
            return separator.join("?" if is_open else str(number) for number in numbers)

        rank, element, is_open = len(self.shape), self.element, self.is_dynamic
        sizes = (*self.shape[:-1], self.channels or self.shape[-1])
        pitches = [int(np.prod(self.shape[n + 1 :])) for n in range(rank - 1)]
        whole = f"memref<{spell(self.shape, 'x')}x{element}>"
        part = f"memref<{spell(sizes, 'x')}x{element}, strided<{[*pitches, 1]}>>"
        image = (
            f"memref<{spell(sizes, 'x', is_open)}x{element}, "
            f"strided<[{spell(pitches, ', ', is_open)}, 1]>>"
        )
        shape = spell((self.lines, self.width)[:: -1 if self.is_turned else 1], "x") + f"x{element}"
        layout = "col_major" if self.is_turned else "row_major"
        tiles, table = f"memref<?x{shape}>", f"memref<?x{rank}xi64>"
        window, plain = (f"!lane.descriptor<{shape}, {word}>" for word in (layout, "row_major"))
        tile, acc = f"!lane.tile<{shape}, {layout}>", f"!lane.acc<{shape}>"
        ring, spatial = f"!lane.ring<{tile}>", range(rank - 2)
        # A dynamic count of places is a size, less an argument.
        places = "\n".join(
            f"""%size{n} = memref.dim %x, %c{n + 1} : {image}
            %places{n} = arith.subi %size{n}, %less{n} : index"""
            if is_open
            else f"%places{n} = arith.constant {self.places[n]} : index"
            for n in spatial
        )
        read = "\n".join(
            f"%at{n} = arith.constant 0 : index"
            if stores and 0 < n < rank - 1
            else f"""%word{n} = memref.load %table[%i, %c{n}] : {table}
            %at{n} = arith.index_cast %word{n} : i64 to index"""
            for n in range(rank)
        )
        at = ", ".join(f"%at{n}" for n in range(rank))
        start = f"%ring = lane.ring %c2 of %window : {window}"
        step = f"{read}\nlane.ring_load %ring ({at}) : {ring}"
        if self.streams:
            start = f"""%empty = lane.ring %c2 of %window : {window}
            %ring = lane.ring_stream %count of %empty : {ring} {{
            ^bb0(%i: index):
              {read}
              lane.yield {at} : {", ".join(["index"] * rank)}
            }}"""
            step = ""
        step += f"""
            %tile = lane.ring_wait %ring : {ring}
            %acc = lane.tile_to_acc %tile : {tile} -> {acc}
            %slot = affine.apply affine_map<(i, w) -> (i * {self.peers} + w)>(%i, %w)
            lane.acc_store %acc, %plain (%slot, %c0, %c0) : {acc}, {plain}"""
        if stores:
            start = ""
            step = f"""{read}
            %acc = lane.acc_load %plain (%i, %c0, %c0) : {plain} -> {acc}
            lane.acc_store %acc, %window ({at}) : {acc}, {window}"""
        constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (*range(5), 128))
        lesses = ", ".join(f"%less{n}: index" for n in spatial)
        differences = "\n".join(
            f"%less{n} = arith.constant {sizes[n + 1] - self.places[n]} : index" for n in spatial
        )
        return f"""
        module attributes {{gpu.container_module}} {{
          gpu.module @m {{
            gpu.func @k(%x: {image}, %y: {tiles}, %table: {table}, {lesses}) kernel
                attributes {{known_block_size = array<i32: 128, 1, 1>, lane.internal}} {{
              {constants}
              {places}
              %w = gpu.block_id x
              %count = memref.dim %table, %c0 : {table}
              %window = lane.window_descriptor %x places [{", ".join(f"%places{n}" for n in spatial)}]
                  strides {list(self.strides)} before {list(self.before)} peers %c{self.peers}
                  {"{oob = #lane.oob<nan>}" * self.fills_with_nan} : {image} -> {window}
              %plain = lane.descriptor %y : {tiles} -> {plain}
              {start}
              scf.for %i = %c0 to %count step %c1 {{
                {step}
              }}
              gpu.return
            }}
          }}
          func.func @f(%whole: {whole}, %y: {tiles}, %table: {table}) {{
            {constants}
            {differences}
            %part = memref.subview %whole{[0] * rank} {list(sizes)} {[1] * rank} : {whole} to {part}
            %x = memref.cast %part : {part} to {image}
            gpu.launch_func @m::@k blocks in (%c{self.peers}, %c1, %c1) threads in (%c128, %c1, %c1)
                args(%x : {image}, %y : {tiles}, %table : {table}, {lesses})
            return
          }}
        }}"""


TAPS = [(0, 0, 0, 0), (0, 2, 1, 0), (64, 1, 2, 8), (101, 2, 2, 64), (500, 0, 0, 0)]
LOADS = [
    Case((3, 7, 6, 72), (7, 6), (1, 1), (1, 1), TAPS),
    Case((5, 9, 12, 72), (4, 7), (3, 2), (-1, 2), TAPS, width=128, is_dynamic=True, peers=2),
    Case((5, 9, 12, 24), (9, 5), (1, 2), (0, 1), TAPS, width=32, is_turned=True, peers=4),
    Case((4, 6, 6, 8), (6, 6), (1, 1), (0, 0), TAPS, width=16, channels=3, fills_with_nan=True),
    Case((2, 300, 16), (40,), (8,), (200,), [(0, 0, 0), (7, 260, 4)], 256, 32, "f32"),
    Case((2, 40, 32), (38,), (1,), (0,), [(0, 2, 0), (60, 1, 16)], element="i8", streams=False),
    Case(
        (2, 3, 4, 30, 8),
        (2, 4, 31),
        (2, 1, 1),
        (1, 0, 16),
        [(0, 0, 0, 31, 0), (230, 2, 1, 0, 0), (470, 1, 0, 7, 0)],
        width=16,
        is_dynamic=True,
    ),
]
# Only the call shows that no map can take these: an offset, a channel, each sign of the upper
# corner, and a stride.
UNFIT = [
    Case((2, 2, 260, 8), (2, 9), (1, 1), (0, 0), TAPS[:1], width=16, is_dynamic=True),
    Case((2, 2, 9, 8), (2, 137), (1, 1), (0, 0), TAPS[:2], width=16, is_dynamic=True, peers=2),
    Case((3, 7, 6, 12), (7, 6), (1, 1), (1, 1), TAPS[:2], width=16, is_dynamic=True),
    Case(
        (1, 2, 2, 40, 16),
        (2, 2, 30),
        (1, 1, 1),
        (0, 0, 0),
        [(3, 0, 0, offset, channel) for offset, channel in [(32, 0), (1, 0), (1, 4), (31, 8)]],
        width=16,
    ),
]
PARTS = [(0, 0, 0, 0), (64, 0, 0, 0), (10, 0, 0, 64), (500, 0, 0, 0)]
STORES = [
    Case((3, 7, 6, 72), (7, 6), (1, 1), (0, 0), PARTS),
    Case((5, 9, 12, 80), (4, 6), (2, 2), (-1, 0), PARTS, channels=72, is_dynamic=True),
    Case((3, 7, 6, 72), (7, 6), (1, 1), (0, 0), PARTS, is_turned=True),
    Case((2, 50, 32), (50,), (1,), (0,), [(0, 0, 0), (64, 0, 0)], width=32),
    Case((2, 3, 4, 5, 16), (3, 2, 5), (1, 2, 1), (0, 0, 0), [(3, 0, 0, 0, 0)], width=16),
    # These have a place outside the image, and a ragged last 16 bytes.
    Case((3, 7, 6, 72), (7, 7), (1, 1), (0, 0), PARTS, is_dynamic=True),
    Case((3, 7, 6, 72), (7, 6), (1, 1), (0, 0), PARTS, channels=68),
]


def draw(case, *shape):
    return np.random.default_rng(0).integers(1, 127, shape).astype(DTYPES[case.element])


def turn(case, tiles):
    return np.ascontiguousarray(tiles.swapaxes(1, 2)) if case.is_turned else tiles


def check_code(source, target, mode):
    assert mode in tool("lane-compile", *target.flags, "--emit=asm", stdin=source).stdout
    assemble(source, target)


class WindowMapTest(unittest.TestCase):
    def check_loads(self, target, cases):
        for case in cases:
            with self.subTest(case=case):
                x = draw(case, *case.shape)
                tiles = np.zeros((len(case.indices), case.lines, case.width), x.dtype)
                tiles[:] = np.nan if case.fills_with_nan else 0
                for tile, indices in zip(tiles, case.indices, strict=True):
                    spot, inside = case.locate(case.view(x), indices)
                    tile[inside] = x[spot]
                expected = turn(case, tiles.repeat(case.peers, 0))
                arguments = [x, np.full_like(expected, -1), np.int64(case.indices)]
                actual = run(case.source(stores=False), target, "f", arguments, [1])[0]
                np.testing.assert_array_equal(actual, expected)

    @split_by_target
    def test_loads(self):
        for target in MAPPED:
            self.check_loads(target, sample(LOADS, 4))
            check_code(LOADS[1].source(stores=False), target, "im2col")

    @split_by_target
    def test_loads_that_no_map_can_take(self):
        for target in MAPPED:
            self.check_loads(target, sample(UNFIT, 2))

    @split_by_target
    def test_stores(self):
        for target in MAPPED:
            for case in sample(STORES, 4):
                with self.subTest(case=case):
                    tiles = draw(case, len(case.indices), case.lines, case.width)
                    expected = -draw(case, *case.shape)
                    arguments = [expected.copy(), turn(case, tiles), np.int64(case.indices)]
                    for tile, indices in zip(tiles, case.indices, strict=True):
                        spot, inside = case.locate(case.view(expected), indices)
                        expected[spot] = tile[inside]
                    actual = run(case.source(stores=True), target, "f", arguments, [0])[0]
                    np.testing.assert_array_equal(actual, expected)
            check_code(STORES[1].source(stores=True), target, "im2col_no_offs")
