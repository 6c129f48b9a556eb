"""Clusters of workgroups that reach past a matrix, or that a part of a GPU has no room for."""

import re
import unittest

import numpy as np
from harness import TARGETS, Target, run, tool
from offload.linalg_program import Program
from tile_ops.matmul import draw

SM90 = Target.parse("sm90")
CHIPS = [target for target in TARGETS if target.chip in ("sm90", "sm100")]
LISTED = r"the model lists \{(column_peers = (\d).*row_peers = (\d).*tile = \[(\d+), (\d+),.*)\}"


def biased(m, n, k):
    """A product with a bias for each row and each column, and its value."""
    p, a, b, down, across = Program(), draw(m, k), draw(n, k, seed=1), draw(m), draw(n, seed=1)
    product = p.contract("mk,nk->mn", p.argument(a, "f16"), p.argument(b, "f16"))
    body = "%s = arith.addf %x0, %x1 : f32\n%r0 = arith.addf %s, %x2 : f32"
    total = p.map(body, product, p.argument(down), p.argument(across), spec="mn,m,n->mn")
    return p.give(total), a @ b.T + down[:, None] + across


def offload(program, *options):
    return tool(
        "lane-opt",
        f"--lane-offload=target=sm90 {' '.join(options)}",
        stdin=program.source(),
        check=False,
    )


class SpareWorkgroupTest(unittest.TestCase):
    """Each size is whole tiles, but not whole clusters."""

    def test_they_read_no_bias(self):
        for target, swap in zip(CHIPS, (0, 1), strict=False):
            p, expected = biased(128, 384, 32)
            p.overrule(f"tile = [128, 128, 32], swap = {swap}, row_peers = 2, column_peers = 2")
            np.testing.assert_array_equal(p.run(target)[0], expected)

    def test_they_read_no_scale(self):
        """That of an operand's rows, and that of whole tiles of 8-bit floats."""
        a, b = draw(64, 128), draw(128, 128, seed=1)
        for element, block in [("f16", 1), ("f8E4M3FN", 64)]:
            p, factors, scaled = Program(), [], []
            wide = "f16" if block == 1 else "f32"
            body = f"%r0 = arith.mulf %x0, %x1 : {wide}"
            if block != 1:
                body = f"%w = arith.extf %x0 : {element} to f32\n{body.replace('%x0', '%w')}"
            for x in (a, b):
                scales = 2.0 ** draw(len(x) // block, 1, most=1)
                inputs = [p.argument(x, element), p.argument(scales, wide)]
                places = ["rk", [f"r floordiv {block}", "k floordiv 128"]]
                empty = p.empty(inputs[0].sizes, wide)
                factors += p.generic(places, "rk", inputs, body, [empty], "rk")
                scaled.append(x * scales.repeat(block, 0))
            p.give(p.contract("mk,nk->mn", *factors))
            p.overrule("tile = [64, 64, 128], row_peers = 2, column_peers = 4")
            np.testing.assert_array_equal(p.run(SM90)[0], scaled[0] @ scaled[1].T)

    def test_the_model_lists_no_cluster_larger_than_the_matrix(self):
        listed = re.findall(LISTED, offload(biased(48, 192, 64)[0].overrule(""), "explain").stderr)
        overhanging = []
        for schedule, *numbers in listed:
            across, down, rows, columns = map(int, numbers)
            self.assertLess(rows * (down - 1), 48)
            self.assertLess(columns * (across - 1), 192)
            if 192 % columns == 0 and 192 % (columns * across) != 0:
                overhanging.append(schedule)
        for schedule in overhanging[:: len(overhanging) // 3]:
            p, expected = biased(48, 192, 64)
            np.testing.assert_array_equal(p.overrule(schedule).run(SM90)[0], expected)


class SmallGpuTest(unittest.TestCase):
    """The simulator's clusters fill ten in eleven of its multiprocessors."""

    def test_what_the_simulator_answers(self):
        source = """func.func @f(%sizes: memref<6xindex>) {
          affine.for %i = 0 to 6 {
            %size = memref.load %sizes[%i] : memref<6xindex>
            %count = lane.resident_clusters %size
            memref.store %count, %sizes[%i] : memref<6xindex>
          }
          return
        }"""
        sizes, flags = np.array([0, 1, 2, 8, 16, 32]), ["--multiprocessors=12"]
        [counts] = run(source, SM90, "f", [sizes], [0], flags, bundles=False)
        self.assertEqual(counts.tolist(), [0, 12, 6, 1, 0, 0])

    def test_rows_take_smaller_clusters(self):
        x = np.random.default_rng(0).standard_normal((1, 70000)).astype(np.float32)
        powers = np.exp(x, dtype=np.float64)
        for dynamic, count in [((), 12), ((), 2), (True, 2)]:
            p = Program()
            p.give(p.softmax(p.argument(x, dynamic=dynamic)))
            [actual] = p.run(SM90, simulator=[f"--multiprocessors={count}"])
            np.testing.assert_allclose(actual, powers / powers.sum(), rtol=2e-5)
            self.assertIn("lane.resident_clusters", offload(p).stdout)

    def test_a_product_does_without_clusters(self):
        p, expected = biased(200, 520, 1000)
        self.assertIn("its clusters do not fit", offload(p, "explain").stderr)
        [actual] = p.run(SM90, simulator=["--multiprocessors=2"])
        np.testing.assert_array_equal(actual, expected)
