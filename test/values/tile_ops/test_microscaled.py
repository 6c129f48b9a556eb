"""Multiplies of MXFP8 and MXFP4, against the definitions of those formats."""

import unittest

import numpy as np
from harness import BUNDLE, assemble, run, split_by_target, tool
from tile_ops.matmul import TILE_TARGETS, draw, encode, multiply_twice

NATIVE = {
    "sm100": "tcgen05.mma.block_scale",
    "sm103": "tcgen05.mma.block_scale",
    "sm107": "tcgen05.mma.block_scale",
    "sm120": "mma.block_scale",
    "gfx950": "mfma.scale",
    "gfx1250": "wmma.scale",
}
FP4 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()


def product(shape, element, **options):
    (m, n, k), is_fp4 = shape, element == "i8"
    tiles = [f"{rows}x{k >> is_fp4}x{element}" for rows in (m, n)]
    tiles += [f"{k // 32}x{rows}xf8E8M0FNU" for rows in (m, n)]
    return multiply_twice(m, n, tiles, "scales %t2, %t3" + " {fp4}" * is_fp4, **options)


@split_by_target
class MicroscaledTest(unittest.TestCase):
    def check(self, shape, element, is_native=True, bias=60, **options):
        (m, n, k), source = shape, product(shape, element, **options)
        codes, scales, values = [], [], []
        # The scales are far from 1, but their products are not.
        for seed, (rows, middle) in enumerate([(m, bias), (n, -bias)]):
            own, powers = draw(rows, k, seed=seed), draw(k // 32, rows, seed=seed, most=1) + middle
            if element == "i8":
                bits = draw(rows, k, seed=seed, most=99) % 16
                own = FP4[bits]
                codes.append((bits[:, ::2] | bits[:, 1::2] << 4).astype(np.int8))
            else:
                codes.append(encode(own, element))
            scales.append((powers + 127).astype(np.uint8))
            values.append(own * 2.0 ** powers.T.repeat(32, 1))
        scales[0][1, 5], values[0][5] = 255, np.nan
        for target in TILE_TARGETS:
            with self.subTest(target=target, shape=shape, element=element):
                [c] = run(source, target, "k", [*codes, *scales, f"{m}x{n}xf32"], [4])
                np.testing.assert_array_equal(c, 2 * values[0] @ values[1].T)
                if not BUNDLE:
                    assemble(source, target)
                if is_native and target.chip in NATIVE:
                    lowered = tool("lane-opt", f"--lane-lower=target={target.chip}", stdin=source)
                    self.assertIn(NATIVE[target.chip], lowered.stdout)

    def test_the_usual_tile(self):
        self.check((128, 128, 128), "f8E4M3FN", threads=256)

    def test_other_types_and_shapes(self):
        self.check((32, 16, 256), "f8E5M2", is_native=False, majors=("col", "row"))
        self.check((64, 32, 128), "i8", is_native=False)

    def test_scaled_elements_that_bf16_cannot_hold(self):
        self.check((32, 16, 128), "f8E4M3FN", is_native=False, bias=126)
        self.check((32, 32, 128), "i8", is_native=False, bias=-126, majors=("row", "col"))

    def test_the_largest_tiles_where_they_are_native(self):
        if any(target.chip in NATIVE for target in TILE_TARGETS):
            self.check((256, 128, 256), "i8", threads=256)


class MisuseTest(unittest.TestCase):
    def test_bad_types_are_refused(self):
        good = product((64, 32, 128), "i8")
        for source, message in [
            (good.replace("{fp4}", ""), "cannot add products of 'i8' to 'f32'"),
            (product((64, 32, 128), "f16"), "needs two scales of f8E8M0FNU, for operands of"),
            (good.replace("4x32xf8", "8x32xf8"), "[K/32,M] and [K/32,N], for a K of 128 or 256"),
            (product((48, 32, 128), "i8"), "rows whose length is a power of two"),
            (good.replace("%t2, %t3 {", "%t2 {"), "expected 2 operands"),
        ]:
            self.assertIn(message, tool("lane-opt", stdin=source, check=False).stderr)
