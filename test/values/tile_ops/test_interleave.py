"""Descriptors of memrefs whose channels lie in slices of 16 or 32 bytes."""

import unittest
from dataclasses import dataclass

import numpy as np
from harness import assemble, run, sample, split_by_target
from tile_ops.matmul import TILE_TARGETS, draw, encode


@dataclass
class Case:
    """For each list of `indices`, a kernel loads a tile three times. It multiplies the tile by its
    own transpose, and copies it to the same place of another memref. No two tiles overlap."""

    shape: tuple
    indices: list
    element: str = "f16"
    tile: tuple = (64, 64)
    options: str = ""
    peers: int = 1
    is_internal: bool = False
    is_dynamic: bool = False

    def locate(self, indices):
        """The indices of each element of a tile, and whether it lies in the memref."""
        image, first, *rows, column, channel = indices
        slices, within = np.divmod(channel + np.arange(self.tile[1]), self.shape[-1])
        columns = column + np.arange(self.tile[0])[:, None]
        spot = np.broadcast_arrays(image, first + slices, *rows, columns, within)
        inside = np.all([(at >= 0) & (at < n) for at, n in zip(spot, self.shape, strict=True)], 0)
        return tuple(at[inside] for at in spot), inside

    def source(self):
        (lines, width), element, rank = self.tile, self.element, len(self.shape)
        total = "i32" if element == "i8" else "f32"
        sizes = ["?" if self.is_dynamic else n for n in self.shape[:-1]]
        image = f"memref<{'x'.join(map(str, sizes))}x{self.shape[-1]}x{element}>"
        size = self.shape[-1] * int(element.lstrip("bfi")) // 8
        options = f"{{interleave = #lane.interleave<interleave_{size}b> {self.options}}}"
        a, b = f"<{lines}x{width}x{element}, row_major>", f"<{width}x{lines}x{element}, col_major>"
        square, table = f"{lines}x{lines}x{total}", f"memref<?x{rank}xi64>"
        ring, acc = f"!lane.ring<!lane.tile{a}, !lane.tile{b}>", f"!lane.acc<{square}>"
        held = f"!lane.acc<{lines}x{width}x{element}>"
        read = "\n".join(
            f"""%word{n} = memref.load %table[%i, %c{n}] : {table}
            %at{n} = arith.index_cast %word{n} : i64 to index"""
            for n in range(rank)
        )
        at = ", ".join(f"%at{n}" for n in range(rank))
        constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (*range(6), 128))
        parameters = f"%x: {image}, %y: {image}, %z: memref<?x?x{square}>, %table: {table}"
        return f"""
        module attributes {{gpu.container_module}} {{
          gpu.module @m {{
            gpu.func @k({parameters}) kernel attributes
                {{known_block_size = array<i32: 128, 1, 1> {", lane.internal" * self.is_internal}}} {{
              {constants}
              %zero = arith.constant {0 if element == "i8" else 0.0} : {total}
              %w = gpu.block_id x
              %is_first = arith.cmpi eq, %w, %c0 : index
              %count = memref.dim %table, %c0 : {table}
              %a = lane.descriptor %x peers %c{self.peers} {options} : {image} -> !lane.descriptor{a}
              %b = lane.descriptor %x {options} : {image} -> !lane.descriptor{b}
              %to = lane.descriptor %y {options} : {image} -> !lane.descriptor{a}
              %sums = lane.descriptor %z : memref<?x?x{square}> -> !lane.descriptor<{square}>
              %ring = lane.ring %c2 of %a, %b : !lane.descriptor{a}, !lane.descriptor{b}
              %stream = lane.ring_stream %count of %ring : {ring} {{
              ^bb0(%i: index):
                {read}
                lane.yield {at}, {at} : {", ".join(["index"] * 2 * rank)}
              }}
              scf.for %i = %c0 to %count step %c1 {{
                %ta, %tb = lane.ring_wait %stream : {ring}
                %empty = lane.acc_splat %zero : {acc}
                %started = lane.mma %ta, %tb, %empty {{transpose_b = #lane.mat_transpose_mode<TRANSPOSE>}}
                    : !lane.tile{a}, !lane.tile{b}, {acc}
                %sum = lane.mma_wait %started pending 0 : {acc}
                lane.acc_store %sum, %sums (%w, %i, %c0, %c0) : {acc}, !lane.descriptor<{square}>
                {read}
                %held = lane.acc_load %a ({at}) : !lane.descriptor{a} -> {held}
                scf.if %is_first {{
                  lane.acc_store %held, %to ({at}) : {held}, !lane.descriptor{a}
                }}
              }}
              gpu.return
            }}
          }}
          func.func @f({parameters}) {{
            {constants}
            gpu.launch_func @m::@k blocks in (%c{self.peers}, %c1, %c1) threads in (%c128, %c1, %c1)
                args({parameters})
            return
          }}
        }}"""


# Whole tiles, tiles across each edge, a channel within a slice, and an image that is not there.
PLANE = [(0, 0, 0, 0, 0), (1, 1, 2, 3, 0), (0, 2, 1, 40, 16), (1, 0, 0, -2, 0), (0, 0, 2, 1, 3)]
PLANE += [(2, 0, 0, 0, 0), (1, -1, 1, 0, 8)]
LINE = [(0, 0, 0, 0), (0, 1, 70, 0), (1, 0, 5, 32)]
CASES = [
    Case((2, 9, 3, 70, 8), PLANE),
    Case((2, 5, 3, 70, 16), PLANE, is_dynamic=True),
    Case((2, 9, 3, 70, 8), PLANE, "bf16", is_internal=True, is_dynamic=True, peers=2),
    Case((2, 3, 100, 16), LINE, tile=(64, 16), is_internal=True, peers=4),
    Case((2, 3, 100, 32), LINE, "i8"),
    Case((2, 3, 2, 2, 40, 4), [(0, 0, 1, 0, 0, 0), (1, 1, 0, 1, 9, 0)], "f32", (32, 16)),
    Case((2, 5, 100, 16), LINE, options=", swizzle = #lane.swizzle<none>"),
]


class InterleaveTest(unittest.TestCase):
    @split_by_target
    def test_loads_products_and_stores(self):
        for target in TILE_TARGETS:
            for case in sample(CASES, 3):
                with self.subTest(case=case, target=target):
                    x, copy = draw(*case.shape), np.full(case.shape, 9)
                    tiles = np.zeros((case.peers, len(case.indices), *case.tile), int)
                    arguments = [encode(x, case.element), encode(copy, case.element)]
                    for number, indices in enumerate(case.indices):
                        spot, inside = case.locate(indices)
                        tiles[:, number, inside] = copy[spot] = x[spot]
                    sums = encode(
                        tiles @ tiles.swapaxes(2, 3), "i32" if case.element == "i8" else "f32"
                    )
                    arguments += [np.full_like(sums, -1), np.int64(case.indices)]
                    actual = run(case.source(), target, "f", arguments, [1, 2])
                    np.testing.assert_array_equal(actual[0], encode(copy, case.element))
                    np.testing.assert_array_equal(actual[1], sums)
            assemble(CASES[1].source(), target)
