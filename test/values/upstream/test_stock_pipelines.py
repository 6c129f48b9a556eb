"""Stock pipelines take offloaded programs as lane-lower leaves them."""

import re
import unittest

import numpy as np
from harness import BIN, LLVM_BIN, Target, run, tool

SOURCE = """
func.func @f(%x: tensor<?x64xf16>, %w: tensor<64x64xf16>, %v: tensor<?xf32>, %n: index)
    -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x64xf16>
  %zeros = tensor.splat %zero[%rows] : tensor<?x64xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x64xf16>, tensor<64x64xf16>)
      outs(%zeros : tensor<?x64xf32>) -> tensor<?x64xf32>
  %bias = arith.constant dense<BIAS> : tensor<64xf32>
  %biases = linalg.broadcast ins(%bias : tensor<64xf32>) outs(%y : tensor<?x64xf32>) dimensions = [0]
  %scaled = arith.mulf %y, %biases : tensor<?x64xf32>
  %starts = tensor.splat %zero[%rows] : tensor<?xf32>
  %sums = linalg.reduce {arith.addf} ins(%scaled : tensor<?x64xf32>) outs(%starts : tensor<?xf32>)
      dimensions = [1]

  // The host copies one element, and then branches by it.
  %first = tensor.extract %sums[%c0] : tensor<?xf32>
  %positive = arith.cmpf ogt, %first, %zero : f32
  %steps = arith.select %positive, %n, %c1 : index
  %r = scf.for %i = %c0 to %steps step %c1 iter_args(%old = %v) -> tensor<?xf32> {
    // Stock conversions take no index vectors, no 8-bit floats, and `exp` only from a library.
    %new = linalg.map ins(%old, %v : tensor<?xf32>, tensor<?xf32>) outs(%v : tensor<?xf32>)
        (%a: f32, %b: f32, %unused: f32) {
      %at = linalg.index 0 : index
      %word = arith.index_cast %at : index to i32
      %place = arith.sitofp %word : i32 to f32
      %difference = arith.subf %place, %b : f32
      %one = math.exp %difference : f32
      %narrow = arith.truncf %b : f32 to f8E4M3FN
      %wide = arith.extf %narrow : f8E4M3FN to f32
      %sum = math.fma %one, %wide, %a : f32
      linalg.yield %sum : f32
    }
    scf.yield %new : tensor<?xf32>
  }
  return %sums, %r : tensor<?xf32>, tensor<?xf32>
}""".replace("BIAS", str([float(n) for n in range(64)]))
PLUGIN = f"--load-dialect-plugin={BIN.parent / 'lib/LanePlugin.so'}"
CLEAN = "convert-scf-to-cf,expand-strided-metadata,lower-affine,canonicalize,cse"


def optimise(source, passes, *flags):
    pipeline = f"--pass-pipeline=builtin.module({passes})"
    return tool(LLVM_BIN / "mlir-opt", *flags, pipeline, stdin=source).stdout


class StockPipelineTest(unittest.TestCase):
    def check_streams(self, compiled):
        host = tool(LLVM_BIN / "mlir-translate", "--mlir-to-llvmir", stdin=compiled).stdout
        # Each stream is waited for, and no token is taken for an event.
        calls = re.findall(r"call \w+ @mgpu(Stream\w+|Event)", host)
        self.assertEqual(set(calls), {"StreamCreate", "StreamSynchronize", "StreamDestroy"})
        self.assertEqual(calls.count("StreamCreate"), calls.count("StreamDestroy"))

    def check(self, chip, conversion, whole):
        """`conversion` is the part of the pipeline `whole` that takes the kernels."""
        lowered = optimise(SOURCE, f"lane-offload{{target={chip}}},lane-lower", PLUGIN)
        compiled = optimise(lowered, whole)
        self.check_streams(compiled)

        # The simulator needs the kernels as they are before they become a binary.
        converted = optimise(
            lowered, f"{CLEAN},gpu.module({conversion}),reconcile-unrealized-casts"
        )
        random = np.random.default_rng(0)
        x, w = (random.integers(1, 4, (rows, 64)).astype(np.float16) for rows in (20, 64))
        v = np.arange(8, dtype=np.float32)
        target = Target.parse(chip)
        sums, repeated = run(converted, target, "f", [x, w, v, "index=3"], [4, 5], bundles=False)
        np.testing.assert_array_equal(sums, x.astype(float) @ w.astype(float) @ np.arange(64))
        np.testing.assert_array_equal(repeated, 4 * v)

    def test_nvvm(self):
        options = "cubin-chip=sm_90a cubin-features=+ptx86 cubin-format=isa"
        self.check("sm90", "convert-gpu-to-nvvm", f"gpu-lower-to-nvvm-pipeline{{{options}}}")

    def test_host_code_after_lane_compile(self):
        passes = "lane-offload{target=sm80},lane-compile{format=assembly}"
        host = optimise(SOURCE, f"{passes},{CLEAN},gpu-to-llvm,reconcile-unrealized-casts", PLUGIN)
        self.check_streams(host)

    def test_rocdl(self):
        conversion = "convert-gpu-to-rocdl{chipset=gfx942}"
        rest = "gpu-to-llvm,reconcile-unrealized-casts,gpu-module-to-binary{format=isa}"
        self.check("gfx942", conversion, f"{CLEAN},gpu.module({conversion}),{rest}")
