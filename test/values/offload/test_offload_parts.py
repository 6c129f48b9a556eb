"""Programs of which only a part is offloaded, or that a transform script steers."""

import unittest

import numpy as np
from harness import ROOT, run, split_by_target, tool
from offload.test_offload_rows import TARGETS
from tile_ops.matmul import draw

BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries"


@split_by_target
class PartTest(unittest.TestCase):
    def test_a_script_steers_and_is_then_ignored(self):
        source = (ROOT / "examples/steer.mlir").read_text()
        x, w = draw(128, 64).astype(np.float16), draw(64, 128, seed=1).astype(np.float16)
        c = draw(128, 128, seed=2).astype(np.float32)
        wanted = np.tanh((x.astype(np.float32) @ w.astype(np.float32) + c) * c)
        for target in TARGETS:
            with self.subTest(target=target):
                own = source.replace('"sm90"', f'"{target.chip}" wave {target.wave}')
                text = tool("lane-opt", "--transform-interpreter", stdin=own).stdout
                self.assertEqual(text.count("gpu.launch_func"), 2)
                self.assertIn("transform.lane.offload", text)
                [y] = run(text, target, "layer", [x, w, c], [3], compare="close")
                np.testing.assert_allclose(y, wanted, rtol=1e-3, atol=1e-3)

    def test_a_caller_that_stays_on_the_host(self):
        source = """
        !t = tensor<?xf32>
        func.func private @printMemrefF32(tensor<*xf32>)
        func.func private @step(%s: !t {lane.donate = 1}, %x: !t) -> (!t, !t) {
          %y = arith.mulf %x, %s : !t
          %new = arith.addf %s, %x : !t
          return %y, %new : !t, !t
        }
        func.func @main() {
          %c = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
          %x = tensor.cast %c : tensor<3xf32> to !t
          %a, %s = call @step(%x, %x) : (!t, !t) -> (!t, !t)
          %b, %t = call @step(%s, %a) : (!t, !t) -> (!t, !t)
          %u = linalg.add ins(%b, %s : !t, !t) outs(%t : !t) -> !t
          %any = tensor.cast %u : !t to tensor<*xf32>
          call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
          return
        }"""
        for target in TARGETS:
            with self.subTest(target=target):
                offload = f"--lane-offload=target={target.chip} functions=step"
                text = tool("lane-opt", offload, BUFFERIZE, stdin=source).stdout
                self.assertIn("[4,  20,  60]", tool("lane-run", stdin=text).stdout)

    def test_a_foreign_op_that_is_lowered_later(self):
        """The op gives its operand back, in a loop that updates the result and reuses memory."""
        source = """
        !t = tensor<8xf32>
        func.func @f(%a: !t) -> !t {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c3 = arith.constant 3 : index
          %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%s = %a) -> !t {
            %x = arith.addf %s, %a : !t
            %y = tosa.identity %x : (!t) -> !t
            %head = tensor.extract_slice %a[0] [2] [1] : !t to tensor<2xf32>
            %z = tensor.insert_slice %head into %y[6] [2] [1] : tensor<2xf32> into !t
            %w = arith.addf %z, %x : !t
            scf.yield %w : !t
          }
          return %r : !t
        }"""
        a = wanted = np.arange(1, 9, dtype=np.float32)
        for _ in range(3):
            wanted = np.concatenate([(wanted + a)[:6], a[:2]]) + wanted + a
        for target in TARGETS:
            with self.subTest(target=target):
                text = tool("lane-opt", f"--lane-offload=target={target.chip}", stdin=source).stdout
                self.assertIn("tosa.identity", text)
                lower = "--pass-pipeline=builtin.module(func.func(tosa-to-linalg),lane-offload{%s})"
                text = tool("lane-opt", lower % f"target={target.chip}", stdin=text).stdout
                [r] = run(text, target, "f", [a], [1])
                np.testing.assert_array_equal(r, wanted)
