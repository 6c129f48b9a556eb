"""bench/tune.py, with made-up times in place of the GPU's."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import ROOT, tool

SUM = """
func.func @sum(%x: tensor<64x4096xf32>, %zero: tensor<64xf32>) -> tensor<64xf32> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<64x4096xf32>) outs(%zero : tensor<64xf32>) dimensions = [1]
  return %y : tensor<64xf32>
}
"""


class TuneTest(unittest.TestCase):
    def test_the_fastest_schedule_is_written_and_obeyed(self):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "sum.mlir").write_text(SUM)
            script = [sys.executable, ROOT / "bench/tune.py", folder / "sum.mlir", "--folder", name]
            subprocess.run([*script, "--step", "prepare", "--target", "gfx942"], check=True)
            trials = json.loads((folder / "trials.json").read_text())
            self.assertGreater(len(trials), 5)
            self.assertNotIn("peers", str(trials))
            times = {key: 2 - ("threads = 128" in trials[key].values()) for key in trials}
            (folder / "times.json").write_text(json.dumps(times))
            tuned = subprocess.check_output(
                [*script, "--step", "write"], text=True, stderr=subprocess.DEVNULL
            )
        self.assertIn("lane.schedule = {threads = 128 : i64}", tuned)
        said = tool("lane-opt", "--lane-offload=target=gfx942 explain", stdin=tuned).stderr
        self.assertIn("128 thread(s) share each row", said)
