"""IR that any release saved opens whole, and means the same."""

import re
import tempfile
import unittest
from pathlib import Path

import numpy as np
from harness import BIN, ROOT, Target, run, tool
from tile_ops.matmul import draw

VERSIONS = sorted((ROOT / "test/Format").glob("v*"), key=lambda folder: int(folder.name[1:]))
# What lane 1 of the kernel `lanes` stores.
EXPECTED = [[3, 2, 6, 15, 0, 6, 0, 4], [63, 0, 22, 1, 22, 1, 1, 1], [255, 15]]


class FormatTest(unittest.TestCase):
    def test_samples_open_and_run(self):
        m = draw(64, 64)
        product = m @ m + 2
        for folder in VERSIONS:
            text, bytecode = (
                tool("lane-opt", folder / name).stdout for name in ("all.mlir", "all.mlirbc")
            )
            self.assertEqual(text, bytecode)
            for target in map(Target.parse, ("gfx942", "sm90")):
                results = run(bytecode, target, "lanes", ["8xf32", "8xi32", "2xi64"], [0, 1, 2])
                self.assertEqual([values.tolist() for values in results], EXPECTED)
                [c] = run(bytecode, target, "tiles", [m.astype(np.float16), "64x64xf32"], [1])
                np.testing.assert_array_equal(c, 2 * (product.sum(1, keepdims=True) - product))
                if folder.name != "v1":
                    [c] = run(bytecode, target, "streams", [m.astype(np.float16), "48x64xf32"], [1])
                    np.testing.assert_array_equal(c, (m[1:49] - m[0]) @ m.T)
                    # The places 0 and 1 of each four, of which B has only the first 64.
                    arguments = [m.astype(np.float16), np.full((64, 8), 0x4444, "i2"), "64x64xf32"]
                    [c] = run(bytecode, target, "sparse", arguments, [2])
                    np.testing.assert_array_equal(c, m[:, :32] @ m[:, np.arange(64) % 4 < 2].T)
                    arguments = [m.astype(np.float16), "64x64xf32"]
                    [c] = run(bytecode, target, "rectangle", arguments, [1], ["--grid=4"])
                    np.testing.assert_array_equal(c, m @ m.T)
                if folder in VERSIONS[2:]:
                    x, rows = m.reshape(-1, 4, 4, 16)[:4], np.arange(15, -1, -1, np.int32)
                    arguments = [x.astype(np.float16), rows, "16x16xf16"]
                    [c] = run(bytecode, target, "windows", arguments, [2])
                    np.testing.assert_array_equal(c[rows], x[:, 1::2, 2:].reshape(16, 16))
                    [c] = run(bytecode, target, "count", ["2xi32"], [0], ["--block=1"])
                    self.assertEqual(c.tolist(), [5, 5])
                    x = m[:16, :16].astype(np.float32)
                    arguments = [x, "16x16xf32", "1xi32", np.zeros((), np.float32)]
                    c, total = run(bytecode, target, "sums", arguments, [1, 3], ["--grid=2"])
                    np.testing.assert_array_equal(c.T, 2 * (x.sum(1, keepdims=True) - x.cumsum(1)))
                    self.assertEqual(total, 2 * x.sum())

    def test_samples_on_tensors_open_and_run(self):
        total, x = draw(4).astype(np.float32), draw(4, 64).astype(np.float32)
        for folder in VERSIONS[2:]:
            text, bytecode = (
                tool("lane-opt", folder / name).stdout
                for name in ("tensors.mlir", "tensors.mlirbc")
            )
            self.assertEqual(text, bytecode)
            for target in map(Target.parse, ("gfx942", "sm90")):
                [after] = run(bytecode, target, "step", [total, x], [0], flags=["--offload"])
                np.testing.assert_array_equal(after, total + x.sum(1))
                given = [np.int32([2, 0, 3, 1]), np.array(10, np.int32), np.array([True, False])]
                [new] = run(bytecode, target, "order", given, [3], flags=["--offload"])
                self.assertEqual(new.tolist(), [16, 15, 13, 30])

    def test_the_newest_sample_has_every_op_type_and_attribute(self):
        sample = "".join(path.read_text() for path in VERSIONS[-1].glob("*.mlir"))
        headers = BIN.parent / "include/lanewise/Dialect"
        for name, sigil in (("LaneOps", " "), ("LaneTypes", "!"), ("LaneAttributes", "#")):
            spellings = re.findall(
                r'(?:name = |StringLiteral\()"lane\.(\w+)"', (headers / f"{name}.h.inc").read_text()
            )
            self.assertGreater(len(spellings), 3)
            for spelling in spellings:
                self.assertRegex(sample, rf"{sigil}lane[.<]{spelling}\b")

    def test_a_newer_version_is_refused(self):
        with tempfile.TemporaryDirectory() as folder:
            path, newest = Path(folder, "k.mlirbc"), int(VERSIONS[-1].name[1:])
            tool(
                "lane-opt", "--emit-bytecode", "-o", path, stdin="%0 = lane.workgroup_memory_limit"
            )
            # Section 7 holds the version. Its length, 1, and the version are varints.
            now, later = (bytes([7, 3, 2 * version + 1]) for version in (newest, newest + 1))
            self.assertEqual(path.read_bytes().count(now), 1)
            path.write_bytes(path.read_bytes().replace(now, later))
            for name in ("lane-opt", "lane-compile"):
                result = tool(name, path, check=False)
                self.assertEqual(result.returncode, 1)
                self.assertIn(
                    f"has format version {newest + 1} of the lane dialect, but this Lanewise reads up to version {newest}",
                    result.stderr,
                )
