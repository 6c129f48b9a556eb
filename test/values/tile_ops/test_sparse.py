"""Sparse multiplies in each form, and lane.compress."""

import unittest

import numpy as np
from harness import BUNDLE, Target, assemble, run, split_by_target, tool
from tile_ops.matmul import TILE_TARGETS, draw, encode, multiply_twice
from tile_ops.test_modern_products import prune

TRANSPOSE = "transpose_b = #lane.mat_transpose_mode<TRANSPOSE>"


def product(shape, element="f16", majors=("row", "row"), turns=False, **options):
    m, n, k = shape
    b = f"{k}x{n}" if turns else f"{n}x{k}"
    tiles = [f"{m}x{k // 2}x{element}", f"{b}x{element}", f"{m}x{k // 16}xi16"]
    return multiply_twice(m, n, tiles, f"sparse %t2 {{{TRANSPOSE * turns}}}", majors, **options)


def compress(flag, element="f16"):
    return f"""gpu.module @m {{
      gpu.func @k(%x: memref<16x{element}>, %y: memref<8x{element}>, %z: memref<1xi16>) kernel
          attributes {{known_block_size = array<i32: 1, 1, 1>}} {{
        %c0 = arith.constant 0 : index
        %dense = vector.load %x[%c0] : memref<16x{element}>, vector<16x{element}>
        %values, %meta = lane.compress {flag} %dense : vector<16x{element}>
        vector.store %values, %y[%c0] : memref<8x{element}>, vector<8x{element}>
        memref.store %meta, %z[%c0] : memref<1xi16>
        gpu.return
      }}
    }}"""


@split_by_target
class SparseTest(unittest.TestCase):
    def check(self, shape, element="f16", extra=lambda values: 0, **options):
        m, n, k = shape
        pruned, values, meta = prune(draw(m, k))
        b, source = draw(n, k, seed=1), product(shape, element, **options)
        given = b.T if options.get("turns") else b
        arguments = [encode(values, element), encode(given, element), meta, f"{m}x{n}xf32"]
        for target in TILE_TARGETS:
            with self.subTest(target=target, shape=shape, **options):
                [c] = run(source, target, "k", arguments, [3])
                np.testing.assert_array_equal(c, 2 * pruned @ b.T + extra(values))
                if not BUNDLE:
                    assemble(source, target)

    def test_types_majors_and_shapes(self):
        self.check((128, 32, 128), "bf16", majors=("col", "col"))
        self.check((64, 16, 256), turns=True)
        self.check((48, 48, 128), threads=192)
        self.check((128, 16, 128), hint="{swizzle = #lane.swizzle<swizzle_32b>}", threads=256)

    def test_a_dense_multiply_into_the_same_sum(self):
        then = "%all = lane.mma %t0, %t0, %sum : !t0, !t0, !acc"
        self.check((64, 64, 128), then=then, extra=lambda values: values @ values.T)

    def test_a_dropped_place_meets_no_infinity(self):
        m, n, k = shape = (64, 32, 128)
        _, values, meta = prune(draw(m, k))
        places = (meta.view("u2")[..., None] >> np.arange(0, 16, 2) & 3).reshape(m, -1)
        places += np.arange(k // 2) // 2 * 4
        b = draw(n, k, seed=1).astype(float)
        b[0, 0], b[9, 77], b[n - 1, k - 1], b[20, 6] = np.inf, -np.inf, np.inf, np.nan
        with np.errstate(invalid="ignore"):
            expected = 2 * (values * b[:, places]).sum(2).T
        self.assertTrue(np.isfinite(expected[:, [0, 9, 20]]).any(0).all())
        for element, majors in [("f16", ("row", "row")), ("bf16", ("col", "col"))]:
            arguments = [encode(values, element), encode(b, element), meta, f"{m}x{n}xf32"]
            for target in TILE_TARGETS:
                with self.subTest(target=target, element=element):
                    source = product(shape, element, majors)
                    [c] = run(source, target, "k", arguments, [3], checked=~np.isnan(expected))
                    np.testing.assert_array_equal(c, expected)

    def test_compress(self):
        x = np.array([0, 0, 0, 0, 0, 0, 0, -3, 1, -2, 2, 2, np.inf, 1, np.nan, 5], np.float16)
        for target in TILE_TARGETS:
            for flag in ("PRUNE_ONLY", "PRUNE_AND_CHECK"):
                values, meta = run(compress(flag), target, "k", [x, "8xf16", "1xi16"], [1, 2])
                np.testing.assert_array_equal(values, [0, 0, 0, -3, -2, 2, np.inf, np.nan])
                self.assertEqual(meta.view(np.uint16), 0x89C4)


class MisuseTest(unittest.TestCase):
    def test_a_matrix_that_is_not_sparse_is_refused(self):
        target, x = Target.parse("gfx942"), np.array([0, 1, -0.0, 2] * 4, np.float16)
        outputs = ["8xf16", "1xi16"]
        values, _ = run(compress("NONE"), target, "k", [x, *outputs], [1, 2], bundles=False)
        np.testing.assert_array_equal(values, [1, 2] * 4)
        x[14] = 6e-8
        with self.assertRaisesRegex(AssertionError, "more than two of four neighbours"):
            run(compress("NONE"), target, "k", [x, *outputs], [1, 2])

    def test_the_simulator_finds_bad_metadata(self):
        arguments = [np.ones((128, 64), "f2"), "16x128xf16", "128x8xi16", "128x16xf32"]
        for chip in ("sm80", "sm90", "sm100", "gfx942", "gfx1201"):
            with self.assertRaisesRegex(AssertionError, "names the places 0 and 0, which must"):
                run(product((128, 16, 128)), Target.parse(chip), "k", arguments, [3])

    def test_bad_types_are_refused(self):
        good = product((64, 16, 128))
        for source, message in [
            (good.replace("f16", "f32"), "has sparse values of 'f32' and metadata of 'i16'; use"),
            (good.replace("64x8xi16", "64x16xi16"), "[M,N] and [M,K/16], for a K of 128 or 256"),
            (good.replace("%t2 {", "%t2 {" + TRANSPOSE.replace("_b", "_a")), "cannot transpose"),
            (good.replace("%t0, %t1, %so_far sparse %t2", "%t2, %t2, %so_far").replace(
                "!t0, !t1, !acc, !t2", "!t2, !t2, !acc"), "cannot multiply tiles of 'i16'"),
            (compress("NONE", "f32"), "must be vector<16xf16> or vector<16xbf16>"),
        ]:  # fmt: skip
            self.assertIn(message, tool("lane-opt", stdin=source, check=False).stderr)
