"""Tile kernels whose memory passes between proxies or workgroups."""

import unittest

import numpy as np
from harness import assemble, run, tool
from tile_ops.matmul import TILE_TARGETS, Matmul, draw, encode

TMA_TARGETS = [t for t in TILE_TARGETS if t.chip in ("sm90", "sm100")]


def in_cluster(size):
    source = Matmul(options=("", "peers %c2")).source()
    return source.replace("{known", f"{{nvvm.cluster_dim = array<i32: {size}, 1, 1>, known")


def in_rectangle(of_a="peers %c2", of_b="peers %c4 {lane.peer_stride = 2}", column="i mod 2"):
    """Workgroup x takes the tile in row x / 2 and column x mod 2."""
    source = Matmul(tile=(128, 48, 32), options=(of_a, of_b)).source()
    return (
        source.replace("    %stages =", "    %c4 = arith.constant 4 : index\n    %stages =")
        .replace("(i * 128 + 0)>(%x)", "(i floordiv 2 * 128)>(%x)")
        .replace("(i * 48 + 0)>(%y)", f"({column} * 48)>(%x)")
    )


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

    def test_peers_in_a_rectangle_share_both_operands(self):
        a, b = draw(1000, 160), draw(88, 160, seed=1)
        arguments = [encode(a, "f16"), encode(b, "f16"), "1000x88xf32", "index=5"]
        for target in TMA_TARGETS:
            [c] = run(in_rectangle(), target, "k", arguments, [2], ["--grid=16"])
            np.testing.assert_array_equal(c, a @ b.T)
            code = tool("lane-compile", *target.flags, stdin=in_rectangle()).stdout
            self.assertIn(".reqnctapercluster 8", code)
            self.assertNotRegex(code, r"(?m)^(?!.*multicast).*bulk.tensor.2d.shared::cluster")

    def test_a_rectangle_that_is_none(self):
        strided = "peers %c4 {lane.peer_stride = 4}"
        for source, grid, said in [
            (in_rectangle(of_a=""), 8, "its ring needs a descriptor with 2 'peers'"),
            (in_rectangle("peers %c4", strided), 16, "their product may be at most 8"),
            (in_rectangle(of_b="{lane.peer_stride = 2}"), 8, "and needs 'peers'"),
            (in_rectangle(of_b=strided.replace("= 4", "= 3")), 8, "it must be 1, 2 or 4"),
            (in_rectangle(column="i mod 4"), 8, "peers must load the same tiles"),
            (in_rectangle(), 4, "must be a multiple of that|clusters of 8"),
        ]:
            arguments = ["512x32xf16", "192x32xf16", "512x192xf32", "index=1"]
            flags = ["--target=sm90", "--entry=k", f"--grid={grid}"]
            flags += [f"--arg={argument}" for argument in arguments]
            result = tool("lane-run", *flags, stdin=source, check=False)
            self.assertRegex(result.stderr, f"error: .*({said})")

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
