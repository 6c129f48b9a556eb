"""The programs in examples/, against NumPy."""

import re
import unittest

import numpy as np
from harness import ROOT, TARGETS, assemble, run, split_by_target, tool

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


@split_by_target
class ExampleTest(unittest.TestCase):
    def results(self, name, entry, arguments, outputs, compare="close", assembles=True):
        source = (ROOT / f"examples/{name}.mlir").read_text()
        for target in TARGETS:
            if assembles:
                assemble(source, target)
            yield run(source, target, entry, arguments, outputs, compare=compare)

    def test_softmax(self):
        for rows, columns in [(37, 32), (9, 128), (3, 1024), (2, 1000), (3, 1)]:
            x = 10 * floats(rows, columns)
            x[0, 1:5] = -np.inf
            powers = np.exp(x.astype(np.float64) - x.max(1, keepdims=True))
            for [y] in self.results(
                "softmax", "softmax", [x, f"{rows}x{columns}xf32"], [1], assembles=rows == 37
            ):
                np.testing.assert_allclose(
                    y, powers / powers.sum(1, keepdims=True), rtol=1e-5, atol=1e-30
                )

    def test_layer_norm(self):
        # A large mean would defeat a sum of squares.
        x, gamma, beta = floats(3, 1024) + 1000, floats(1024), floats(1024)
        wide = x.astype(np.float64)
        expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
        for [y] in self.results("layer_norm", "layer_norm", [x, gamma, beta, "3x1024xf32"], [3]):
            np.testing.assert_allclose(y, expected * gamma + beta, atol=1e-3)

    def test_cumsum(self):
        x = RNG.integers(-99, 99, (3, 1024)).astype(np.float32)
        for [y] in self.results("cumsum", "cumsum", [x, "3x1024xf32"], [1]):
            np.testing.assert_array_equal(y, x.cumsum(1))

    def test_routing(self):
        scores = floats(21, 64).round(1) + np.float32(0)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :8]
        for top, experts in self.results(
            "routing", "route", [scores, "21x8xf32", "21x8xi32"], [1, 2], "bits"
        ):
            np.testing.assert_array_equal(experts, order)
            np.testing.assert_array_equal(top, np.take_along_axis(scores, order, 1))

    def test_linalg_router(self):
        # Small integers make the scores exact, and so their order.
        x, w = (RNG.integers(-2, 3, shape).astype(np.float16) for shape in [(21, 256), (256, 64)])
        scores = x.astype(np.float64) @ (w / 16)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :8]
        powers = np.exp(np.take_along_axis(scores, order, 1))
        source = (ROOT / "examples/linalg_router.mlir").read_text()
        for target in TARGETS:
            with self.subTest(target=target):
                weights, experts = run(
                    source,
                    target,
                    "gate",
                    [x, w / 16],
                    [2, 3],
                    compare="close",
                    flags=["--offload"],
                )
                np.testing.assert_array_equal(experts, order)
                np.testing.assert_allclose(weights, powers / powers.sum(1)[:, None], rtol=1e-5)

    def test_compaction(self):
        x = floats(1000)
        for kept, [count] in self.results(
            "compaction", "compact", [x, "1000xf32", "1xi32"], [1, 2], "sorted"
        ):
            np.testing.assert_array_equal(np.sort(kept[:count]), np.sort(x[x > 0]))
            self.assertFalse(kept[count:].any())

    def test_stock_gpu(self):
        expected = [n ^ 1 for n in range(20)] + [28] * 8 + [92] * 8 + [70] * 4 + [190] * 20
        source = (ROOT / "examples/stock_gpu.mlir").read_text()
        self.assertNotIn("= lane.", source)
        for target in TARGETS:
            with self.subTest(target=target):
                assemble(source, target)
                data = tool("lane-run", *target.flags, stdin=source).stdout.split("data =")[1]
                self.assertEqual([int(n) for n in re.findall(r"\d+", data)], expected)
