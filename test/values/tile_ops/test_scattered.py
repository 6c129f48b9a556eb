"""Tiles under a sliding window, and rows through a table, on every kind of chip, against NumPy."""

import random
import unittest
from dataclasses import replace
from functools import partial

import numpy as np
from harness import BUNDLE, ROOT, assemble, run, sample, split_by_target
from tile_ops.matmul import TILE_TARGETS, draw
from tile_ops.scattered import Scattered, View, draw_case, load_tiles, multiply_tiles, store_tiles
from tile_ops.tile_kernels import TileKernel, check_kernels

FAR = [-(2**63), -(2**32), 2**31 - 1, 2**32, 2**63 - 1]
# Three taps of a strided, padded window; its last places; and indices that no fast copy takes.
IMAGES = Scattered(View.dense(3, 9, 7, 40), (5, 4), (2, 2), (1, 1))
IMAGES.loads = [(0, 0, 0, 0), (7, 2, 1, 8), (13, 1, 4, 32), (50, 1, 1, 0), (60, 1, 1, 0)]
IMAGES.loads += [(-5, 1, 1, 0), (3, 1, 1, -8), (3, 1, 1, 5), (0, 1, 1, 40)]
IMAGES.loads += [(0, 1, 1, 0)[:n] + (x,) + (0, 1, 1, 0)[n + 1 :] for n in range(4) for x in FAR]
SOUND = Scattered(View.dense(2, 50, 16, gap=8), (30,), (3,), (-4,), element="f32", tile=(48, 16))
SOUND.loads = [(0, 0, 0), (20, 12, 0), (3, 45, 4)]
VOLUMES = Scattered(View.dense(2, 3, 4, 5, 32), (7, 2, 5), (1, 2, 1), (3, 0, 2), element="i8")
VOLUMES.loads = [(0, 0, 0, 0, 0), (20, 2, 1, 2, 0), (110, 1, 0, 4, 16)]
TABLE = (5, 0, -1, 39, 40, 7, 2**31 - 1, -(2**31), *range(38, 8, -1))
ROWS = Scattered(View.dense(2, 40, 24), table=TABLE)
ROWS.loads = [(0, 0, 0), (1, 20, 8), (2, 0, 0), (-1, 0, 0), (1, -7, 3), *((0, x, 0) for x in FAR)]
WIDE_ROWS = replace(ROWS, table=(*TABLE, 2**32 + 1, *FAR), entry="i64", dynamic=True)
CHANNELS_FIRST = View.dense(3, 9, 7, 40, order=(0, 3, 1, 2))
NAN = "{oob = #lane.oob<nan>}"

LOADS = [
    SOUND,
    VOLUMES,
    replace(IMAGES, transposed=True, element="bf16"),
    replace(IMAGES, view=CHANNELS_FIRST),
    replace(IMAGES, view=View.dense(3, 9, 7, 3), dynamic=True),
    replace(IMAGES, view=View.dense(3, 9, 7, 40, offset=1), dynamic=True),
    replace(IMAGES, places=(4, 3), options=NAN),
    replace(IMAGES, places=(5, 0), dynamic=True),
    replace(IMAGES, view=View.dense(0, 9, 7, 40), dynamic=True),
    replace(WIDE_ROWS, transposed=True),
    replace(WIDE_ROWS, entry="index", options=NAN),
]


def result(places, channels, first=True, **options):
    """Two images that are stored whole, with their channels `first` or last in memory."""
    view = View.dense(2, places, channels, order=(0, 2, 1) if first else None)
    case = Scattered(view, (places,), (1,), (0,), tile=(64, 64), **options)
    case.stores = [(m, 0, c) for m in range(0, 2 * places, 64) for c in range(0, channels, 64)]
    return case


# One phase of a transposed convolution, which has one row too many.
PHASE = replace(IMAGES, before=(0, -1), tile=(64, 64), stores=[(-3, 1, 0, 0)])
STORES = [
    result(50, 72),
    result(49, 72, transposed=True),
    result(50, 72, first=False, element="bf16", dynamic=True),
    result(50, 67, first=False, element="f32", transposed=True),
    result(50, 72, element="i32", dynamic=True),
    PHASE,
    replace(PHASE, view=CHANNELS_FIRST, transposed=True),
    replace(ROWS, tile=(64, 16), stores=[(1, 0, 0), (1, 0, 16), (0, -30, 3), (2, 0, 0)]),
    replace(WIDE_ROWS, tile=(64, 64), transposed=True, stores=[(1, 0, 0)]),
]

TAPS = Scattered(View.dense(3, 9, 7, 48), (9, 7), (1, 1), (1, 1), tile=(128, 32))
TAPS.loads = [(70, r, s, c) for r, s in ((0, 0), (1, 2), (2, 1)) for c in (0, 32)]
# A weight gradient sums over the places.
GRADIENT = replace(TAPS, tile=(32, 128), loads=[(m, 0, 2, 0) for m in range(0, 189, 32)])
TOKENS = Scattered(View.dense(90, 160), table=(*range(89, 0, -1), -1, 4, 4), tile=(128, 32))
TOKENS.loads = [(0, c) for c in range(0, 160, 32)]
PRODUCTS = [
    partial(multiply_tiles, case=TAPS, stages=2),
    partial(multiply_tiles, case=TAPS, streams=False),
    partial(multiply_tiles, case=replace(TAPS, transposed=True, dynamic=True)),
    partial(multiply_tiles, case=replace(TAPS, element="i8")),
    partial(multiply_tiles, case=GRADIENT, sums_lines=True),
    partial(multiply_tiles, case=replace(GRADIENT, transposed=True), sums_lines=True, stages=4),
    partial(multiply_tiles, case=replace(TOKENS, transposed=True), streams=False),
]


def streams_of_both_kinds(k):
    """With TMA, only the second ring has loaders."""
    multiply_tiles(k, TOKENS)
    values = k.draw((32, 16), 3)
    source, zero = k.descriptor(values, "f16"), k.index(0)
    stream = k.stream(k.ring(source, 2), source, 1, lambda _: (zero, zero))
    k.expect(k.to_acc(k.wait(stream, "f16", values), "f32"))


@split_by_target
class ScatteredTest(unittest.TestCase):
    def check(self, builders, threads=128):
        for target in TILE_TARGETS:
            kernels = [TileKernel(f"k{number}", threads) for number in range(len(builders))]
            for build, kernel in zip(builders, kernels, strict=True):
                build(kernel)
            with self.subTest(target=target):
                check_kernels(self, kernels, target)

    def test_loads(self):
        self.check([partial(load_tiles, case=c) for c in [IMAGES, ROWS, *sample(LOADS, 2)]])

    def test_stores(self):
        cases = [result(50, 72, transposed=True), *sample(STORES, 1)]
        self.check([partial(store_tiles, case=case) for case in cases])

    def test_products(self):
        self.check([streams_of_both_kinds, *sample(PRODUCTS, 2)], threads=256)

    def test_random_cases(self):
        for seed in sample(range(12), 1):
            case = draw_case(rng := random.Random(f"{seed}{TILE_TARGETS}"))
            with self.subTest(case=case):
                builders = [partial(build, case=case) for build in (load_tiles, store_tiles)]
                self.check(builders, rng.choice([64, 128, 192]))

    def test_the_example(self):
        source = (ROOT / "examples/convolution.mlir").read_text()
        for target in TILE_TARGETS:
            for sizes in sample([(3, 7, 9, 72, 24), (1, 5, 4, 3, 133)], 1):
                n, h, w, c, k = sizes
                x, filters = draw(n, h, w, c, most=2), draw(3, 3, k, c, most=2)
                padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
                expected = sum(
                    padded[:, r : r + h, s : s + w] @ filters[r, s].T for r, s in np.ndindex(3, 3)
                )
                arguments = [a.astype(np.float16) for a in (x, filters, np.ones_like(expected))]
                with self.subTest(target=target, sizes=sizes):
                    [y] = run(source, target, "convolution", arguments, [2])
                    np.testing.assert_array_equal(y, expected)
            if not BUNDLE:
                assemble(source, target)
