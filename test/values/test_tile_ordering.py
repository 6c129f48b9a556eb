"""Tile kernels whose memory passes between proxies or workgroups."""

import unittest

import numpy as np
from harness import assemble, run, tool
from tiles import TILE_TARGETS, Matmul, draw, encode

TMA_TARGETS = [t for t in TILE_TARGETS if t.chip in ("sm90", "sm100")]


def in_cluster(size):
    source = Matmul(options=("", "peers %c2")).source()
    return source.replace("{known", f"{{nvvm.cluster_dim = array<i32: {size}, 1, 1>, known")


class TileOrderingTest(unittest.TestCase):
    def test_a_stage_that_registers_have_read_is_loaded_again(self):
        for target in TMA_TARGETS:
            Matmul(tile=(32, 64, 32), threads=128).check(target, 32, 64, 160)

    def test_a_kernel_loads_what_it_has_stored(self):
        stores = """%t = gpu.thread_id x
            %two = arith.constant 2.0 : f16
            memref.store %two, %a[%t, %c1] : memref<?x?xf16, strided<[?, 1]>>
            gpu.barrier
            %ring ="""
        source = Matmul(threads=128).source().replace("%ring =", stores)
        a, b = draw(128, 64), draw(64, 64)
        arguments = [encode(a, "f16"), encode(b, "f16"), "128x64xf32", "index=2"]
        a[:, 1] = 2
        for target in TMA_TARGETS:
            np.testing.assert_array_equal(run(source, target, "k", arguments, [2])[0], a @ b.T)

    def test_a_cluster_that_the_user_asks_for(self):
        a, b = draw(256, 96), draw(64, 96)
        arguments = [encode(a, "f16"), encode(b, "f16"), "256x64xf32", "index=3"]
        for target in TMA_TARGETS:
            [c] = run(in_cluster(2), target, "k", arguments, [2], ["--grid=2"])
            np.testing.assert_array_equal(c, a @ b.T)
            result = tool("lane-compile", *target.flags, stdin=in_cluster(4), check=False)
            self.assertRegex(result.stderr, "error: .*'peers'.*nvvm.cluster_dim")

    def test_rank_6(self):
        types = {"a": "memref<2x1x2x3x?x?xf16>", "c": "memref<1x1x1x2x?x?xf16>"}
        source = Matmul(types=types, out="f16").source()
        source = source.replace("%ring (%m", "%ring (%c1, %c0, %c0, %c2, %m")
        source = source.replace("%dc(", "%dc(%c0, %c0, %c0, %c1, ")
        a, b = draw(2, 1, 2, 3, 40, 96), draw(24, 96)
        arguments = [encode(a, "f16"), encode(b, "f16"), "1x1x1x2x40x24xf16", "index=3"]
        for target in TMA_TARGETS:
            assemble(source, target)
            [c] = run(source, target, "k", arguments, [2])
            np.testing.assert_array_equal(c[0, 0, 0], [0 * c[0, 0, 0, 0], a[1, 0, 0, 2] @ b.T])
