"""lane.peer_gather, and kernels whose launches the compiler owns."""

import re
import unittest

import numpy as np
from harness import TARGETS, Target, assemble, run, split_by_target, tool
from tile_ops.matmul import draw

CLUSTERED = [t for t in TARGETS if t.chip in ("sm90", "sm100", "sm120")]
SM90 = Target.parse("sm90")


def gather(peers, element, block="attributes {known_block_size = array<i32: 64, 1, 1>}"):
    """Each round, every thread stores what its workgroup's peers loaded."""
    return f"""
    gpu.module @m {{
      gpu.func @k(%x: memref<3x?x{element}>, %y: memref<3x?x64x{peers}x{element}>) kernel {block} {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %w = gpu.block_id x
        %t = gpu.thread_id x
        scf.for %round = %c0 to %c3 step %c1 {{
          %own = memref.load %x[%round, %w] : memref<3x?x{element}>
          %all = lane.peer_gather %own : vector<{peers}x{element}>
          vector.store %all, %y[%round, %w, %t, %c0] : memref<3x?x64x{peers}x{element}>, vector<{peers}x{element}>
        }}
        gpu.return
      }}
    }}"""


class PeerTest(unittest.TestCase):
    @split_by_target
    def test_each_thread_gets_all_values_in_order(self):
        for target in CLUSTERED:
            for peers, element, dtype in [(2, "f32", "f4"), (8, "i64", "i8"), (4, "f64", "f8")]:
                x = (draw(3, 2 * peers, most=99) << 33).astype(dtype)
                expected = np.broadcast_to(x.reshape(3, 2, 1, 1, peers), (3, 2, peers, 64, peers))
                expected = expected.reshape(3, -1, 64, peers)
                launch = ["--grid", str(2 * peers), "--block", "64"]
                actual = run(gather(peers, element), target, "k", [x, 0 * expected], [1], launch)
                np.testing.assert_array_equal(actual[0], expected)
                assemble(gather(peers, element), target)

    def test_the_simulator_misses_a_barrier_or_the_fence(self):
        lowered = tool("lane-opt", "--lane-lower=target=sm90", stdin=gather(2, "f32")).stdout
        for step, message in [
            (
                r"nvvm.cluster.arrive \{aligned\}\s+nvvm.cluster.wait \{aligned\}",
                "st.async|arrival|phase",
            ),
            ("nvvm.fence.mbarrier.init", "may not be initialised yet"),
        ]:
            source, count = re.subn(step, "", lowered)
            self.assertEqual(count, 1)
            with self.assertRaisesRegex(AssertionError, message):
                run(source, SM90, "k", ["3x2xf32", "3x2x64x2xf32"], [1], ["--grid=2", "--block=64"])

    def test_what_it_cannot_serve_is_refused(self):
        for source, chip, message in [
            (gather(2, "f32"), "gfx942", "needs clusters of workgroups"),
            (gather(2, "f32", block=""), "sm90", "whose block is known"),
            (gather(3, "f32"), "sm90", "vector of 2, 4, 8 or 16 elements"),
        ]:
            said = tool("lane-opt", f"--lane-lower=target={chip}", stdin=source, check=False).stderr
            self.assertRegex(said, f"<stdin>:11:.*{message}")


COPY = """
module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%x: memref<?x?xf16>, %y: memref<?x?xf16>) kernel
        attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %from = lane.descriptor %x {oob = #lane.oob<nan>} : memref<?x?xf16> -> !lane.descriptor<64x64xf16>
      %to = lane.descriptor %y : memref<?x?xf16> -> !lane.descriptor<64x64xf16>
      %ring = lane.ring %c1 of %from : !lane.descriptor<64x64xf16>
      lane.ring_load %ring (%c0, %c0) : !lane.ring<!lane.tile<64x64xf16>>
      %tile = lane.ring_wait %ring : !lane.ring<!lane.tile<64x64xf16>>
      %acc = lane.tile_to_acc %tile : !lane.tile<64x64xf16> -> !lane.acc<64x64xf16>
      lane.acc_store %acc, %to (%c0, %c0) : !lane.acc<64x64xf16>, !lane.descriptor<64x64xf16>
      gpu.return
    }
  }
  func.func @f(%x: memref<?x?xf16>, %y: memref<?x?xf16>) {
    %c1 = arith.constant 1 : index
    %c128 = arith.constant 128 : index
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c128, %c1, %c1)
        args(%x : memref<?x?xf16>, %y : memref<?x?xf16>)
    return
  }
}"""


class InternalTest(unittest.TestCase):
    def test_the_host_makes_the_maps_of_any_matrix(self):
        for rows, columns in [(64, 64), (9, 40), (20, 33), (0, 8)]:
            x, expected = draw(rows, columns).astype(np.float16), np.full((64, 64), np.nan)
            expected[:rows, :columns] = x
            actual = run(COPY, SM90, "f", [x, "64x64xf16"], [1], compare="close")[0]
            np.testing.assert_array_equal(actual, expected)

    def test_the_kernel_waits_before_it_touches_memory(self):
        text = tool("lane-compile", *SM90.flags, "--emit=asm", stdin=COPY).stdout
        before, wait, after = text.partition("griddepcontrol.wait")
        self.assertTrue(wait)
        self.assertNotRegex(before, r"\b(ld|st)\.global|cp\.async")
        self.assertIn("cp.async.bulk.tensor", after)
        self.assertNotRegex(text, r"tensormap\.replace|\.local")
