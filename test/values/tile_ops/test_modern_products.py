"""The examples of scaled, 4-bit, grouped and sparse products, against NumPy."""

import unittest

import numpy as np
from harness import BUNDLE, ROOT, assemble, run, split_by_target, tool
from tile_ops.matmul import TILE_TARGETS, draw, encode

NATIVE_SPARSE = {
    "sm80": "mma.sp",
    "sm90": "wgmma.mma_async.sp",
    "sm100": "tcgen05.mma.sp",
    "sm103": "tcgen05.mma.sp",
    "sm107": "tcgen05.mma.sp",
    "sm120": "mma.sp",
    "gfx942": "smfmac",
    "gfx950": "smfmac",
    "gfx1201": "swmmac",
}


def read(name):
    return (ROOT / f"examples/matmul_{name}.mlir").read_text()


def half(values):
    return values.astype(np.float16)


def prune(a):
    """Keeps the two largest of each four, and the earlier of equals."""
    groups = a.reshape(len(a), -1, 4)
    places = np.sort(np.argsort(-np.abs(groups), axis=2, kind="stable")[..., :2], axis=2)
    values, pruned = np.take_along_axis(groups, places, 2), np.zeros_like(groups)
    np.put_along_axis(pruned, places, values, 2)
    meta = (places.reshape(len(a), -1, 8) << np.arange(0, 16, 2)).sum(2)
    return pruned.reshape(a.shape), values.reshape(len(a), -1), meta.astype(np.int16)


@split_by_target
class ModernProductTest(unittest.TestCase):
    """All sums are exact in f32, so each result is the one rounding of the right value."""

    def each_target(self, name):
        for target in TILE_TARGETS:
            if not BUNDLE:
                assemble(read(name), target)
            yield target

    def test_scaled(self):
        for target in self.each_target("scaled"):
            for m, n, k in [(300, 136, 640), (1, 384, 128)]:
                a, b = draw(m, k), draw(n, k, seed=1)
                of_a, of_b = 2.0 ** draw(k // 128, m, most=2), draw(-(-n // 128), k // 128) / 4
                wide = np.kron(of_b, np.ones((128, 128)))[:n]
                expected = (a * of_a.T.repeat(128, 1)) @ (b * wide).T
                codes = [encode(x, "f8E4M3FN") for x in (a, b)]
                arguments = [*codes, of_a.astype("f4"), of_b.astype("f4"), f"{m}x{n}xf16"]
                flags = ["--multiprocessors", "2"]
                [c] = run(
                    read("scaled"), target, "matmul_scaled", arguments, [4], flags * (not BUNDLE)
                )
                np.testing.assert_array_equal(c, half(expected))

    def test_int4(self):
        # The first has more than eight parts. Later, a workgroup's steps run on into the next tile.
        for target in self.each_target("int4"):
            for m, n, k in [(1, 192, 2688), (16, 64, 128), (20, 320, 384), (70, 256, 384)]:
                a, scales = draw(m, k), draw(n, k // 128, most=9) / 8
                codes = np.random.default_rng(k).integers(0, 16, (n, k))
                w = (codes[:, ::2] | codes[:, 1::2] << 4).astype(np.int8)
                [packed] = run(read("int4"), target, "pack", [w, 0 * w], [1])
                arguments = [half(a), packed, half(scales), f"{m}x{n}xf16"]
                flags = ["--multiprocessors", "2"] * (m > 1 and not BUNDLE)
                [c] = run(read("int4"), target, "matmul_int4", arguments, [3], flags)
                np.testing.assert_array_equal(c, half(a @ ((codes - 8) * scales.repeat(128, 1)).T))

    def test_grouped(self):
        # The second has ends that fall and that overrun, and sizes that no fast copy takes.
        for target in self.each_target("grouped"):
            for ends, m, n, k in [
                ([0, 130, 130, 131, 300], 310, 264, 96),
                ([9, 4, 99], 20, 13, 21),
            ]:
                a, b, expected = draw(m, k), draw(len(ends), n, k), np.full((m, n), 7)
                bounds = np.maximum.accumulate([0, *ends]).clip(max=m)
                for start, end, expert in zip(bounds, bounds[1:], b, strict=False):
                    expected[start:end] = a[start:end] @ expert.T
                arguments = [half(a), half(b), np.array(ends, "i4"), half(np.full((m, n), 7))]
                flags = ["--multiprocessors", "3"] * (not BUNDLE)
                [c] = run(read("grouped"), target, "matmul_grouped", arguments, [3], flags)
                np.testing.assert_array_equal(c, half(expected))

    def test_sparse(self):
        for target in self.each_target("sparse"):
            lowered = tool(
                "lane-opt",
                f"--lane-lower=target={target.chip} wave={target.wave}",
                stdin=read("sparse"),
            )
            self.assertIn(NATIVE_SPARSE.get(target.chip, ""), lowered.stdout)
            self.assertEqual(
                "remark: this" in lowered.stderr, target.chip not in (*NATIVE_SPARSE, "generic")
            )
            for m, n, k in [(320, 72, 512), (64, 1, 128), (320, 136, 128)]:
                a, b = draw(m, k), draw(n, k, seed=1)
                pruned, values, meta = prune(a)
                actual = run(
                    read("sparse"),
                    target,
                    "compress",
                    [half(a), half(0 * values), 0 * meta],
                    [1, 2],
                )
                np.testing.assert_array_equal(actual[0], values)
                np.testing.assert_array_equal(actual[1], meta)
                # On two multiprocessors, only the first shape is slower in pairs.
                arguments = [*actual, half(b), f"{m}x{n}xf16"]
                flags = ["--multiprocessors", "2"] * (not BUNDLE)
                [c] = run(read("sparse"), target, "matmul_sparse", arguments, [3], flags)
                np.testing.assert_array_equal(c, half(pruned @ b.T))
