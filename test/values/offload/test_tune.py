"""bench/tune.py, with made-up times in place of the GPU's."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from harness import ROOT, Target, run
from offload.linalg_program import Program, offload
from tile_ops.matmul import draw

GFX942 = Target.parse("gfx942")
TWO_SHAPES = """
func.func private @sum(%x: tensor<?xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<?xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}
func.func @f(%a: tensor<100xf32>, %b: tensor<9000xf32>) -> (tensor<f32>, tensor<f32>) {
  %short = tensor.cast %a : tensor<100xf32> to tensor<?xf32>
  %long = tensor.cast %b : tensor<9000xf32> to tensor<?xf32>
  %0 = call @sum(%short) : (tensor<?xf32>) -> tensor<f32>
  %1 = call @sum(%long) : (tensor<?xf32>) -> tensor<f32>
  return %0, %1 : tensor<f32>, tensor<f32>
}
"""


class TuneTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_step(self, step, *flags, check=True):
        script = [sys.executable, ROOT / "bench/tune.py", self.folder / "given.mlir"]
        command = [*script, "--folder", self.folder, "--step", step, *flags]
        done = subprocess.run(command, text=True, capture_output=True)
        self.assertEqual(done.returncode == 0, check, done.stderr)
        return done

    def prepare(self, source, *flags, check=True):
        (self.folder / "given.mlir").write_text(source)
        flags = ["--entry=f", "--target=gfx942", "--candidates=3", *flags]
        said = self.run_step("prepare", *flags, check=check).stderr
        return (json.loads((self.folder / "trials.json").read_text()) if check else None), said

    def write(self, fusions, winners):
        """Gives the program, and what the compiler says of it."""
        names = [trial["name"] for fusion in fusions for trial in fusion["trials"]]
        times = dict.fromkeys(names, 2) | {trial["name"]: 1 for trial in winners}
        (self.folder / "times.json").write_text(json.dumps(times))
        tuned = self.run_step("write").stdout
        return tuned, offload(tuned, GFX942, "explain")[1]

    def test_equal_layers_are_timed_once_and_all_get_the_winner(self):
        x, w, p = draw(40, 64, most=1), draw(64, 64, most=1), Program()
        y = p.argument(x, "f16")
        for _ in range(2):
            y = p.cast(p.contract("mk,nk->mn", y, p.argument(w, "f16")), "f16")
        p.give(p.reduce("arith.addf", p.cast(y, "f32"), "ab->a")).overrule("threads = 2")
        fusions, _ = self.prepare(p.source())
        self.assertEqual([(f["kind"], f["count"]) for f in fusions], [("product", 2), ("rows", 1)])
        product, rows = (fusion["trials"][-1] for fusion in fusions)
        tuned, said = self.write(fusions, [product, rows])
        self.assertEqual(tuned.count(f"lane.schedule = {product['schedule']}"), 2)
        self.assertEqual(tuned.count(f"lane.schedule = {rows['schedule']}"), 1)
        tile = product["schedule"].partition("[")[2].partition("]")[0].replace(",", " x")
        self.assertEqual(said.count(f"tiles of {tile}"), 2)
        [sums] = run(tuned, GFX942, "f", p.arrays, [3], flags=["--offload"])
        np.testing.assert_array_equal(sums, (x @ w.T @ w.T).sum(1))
        self.assertEqual(self.write(fusions, [])[0].count("lane.schedule"), 1)

    def test_open_sizes_are_those_of_the_arguments(self):
        x, p = draw(6, 5, 200).astype(np.float32), Program()
        flat = p.collapse(p.argument(x, dynamic=(0, 2)), [[0, 1], [2]])
        p.give(p.reduce("arith.addf", flat, "ab->a"))
        self.assertIn("no shape is given", self.prepare(p.source(), check=False)[1])
        self.assertIn(
            "'6x4x200xf32' is given", self.prepare(p.source(), "--arg=6x4x200xf32", check=False)[1]
        )
        [fusion], _ = self.prepare(p.source(), "--arg=6x5x200xf32", "--arg=30xf32")
        arrays = {6000: x.ravel(), 30: "30xf32"}
        arguments = [
            f"index={own}" if isinstance(own, int) else arrays[own["count"]]
            for own in fusion["arguments"]
        ]
        result = [str(own) for own in arguments].index("30xf32")
        self.assertGreater(len(fusion["trials"]), 2)
        source = (self.folder / "trials.mlir").read_text()
        for trial in fusion["trials"][::2]:
            [sums] = run(source, GFX942, trial["name"], arguments, [result])
            np.testing.assert_array_equal(sums, x.sum(2).ravel())
        tuned, _ = self.write(fusions=[fusion], winners=fusion["trials"][-1:])
        self.assertIn(fusion["trials"][-1]["schedule"], tuned)
        [sums] = run(tuned, GFX942, "f", [x[:2, :, :77]], [1], flags=["--offload"])
        np.testing.assert_array_equal(sums, x[:2, :, :77].sum(2).ravel())

    def test_siblings_stay_one_kernel(self):
        x, weights, p = draw(32, 64), [draw(32, 64, seed=n) for n in (1, 2, 3)], Program()
        given = p.argument(x, "f16")
        p.give(*(p.contract("mk,nk->mn", given, p.argument(w, "f16")) for w in weights))
        [fusion], _ = self.prepare(p.source())
        tuned, said = self.write([fusion], fusion["trials"][-1:])
        self.assertEqual(tuned.count("siblings = 1"), 1)
        self.assertEqual(said.count("as a product"), 1)
        results = run(tuned, GFX942, "f", p.arrays, [4, 5, 6], flags=["--offload"])
        np.testing.assert_array_equal(results, [x @ w.T for w in weights])
        apart = tuned.replace("siblings = 1", "siblings = 0")
        self.assertEqual(offload(apart, GFX942, "explain")[1].count("as a product"), 2)
        with self.assertRaisesRegex(AssertionError, "its siblings must be from 0 to 1"):
            offload(tuned.replace("siblings = 1", "siblings = 2"), GFX942)

    def test_an_op_in_kernels_of_two_shapes_is_left_alone(self):
        fusions, said = self.prepare(TWO_SHAPES)
        self.assertEqual(fusions, [])
        self.assertIn("not tuned, as its ops are also in kernels that do other work", said)
