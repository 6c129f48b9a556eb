"""Tensor programs that launch kernels of their own: values, copies and waits."""

import re
import unittest

import numpy as np
from harness import run, split_by_target
from offload.linalg_program import OFFLOAD_TARGETS, offload
from tile_ops.matmul import draw

T, M = "tensor<ROWSx32xf32>", "memref<ROWSx32xf32>"
# Each row's elements change places with their neighbours.
SWAP = f"""
  %v = memref.load %from[%row, %lane] : {M}
  %one = arith.constant 1 : i32
  %width = arith.constant 32 : i32
  %other, %valid = gpu.shuffle xor %v, %one, %width : f32
  gpu.barrier
  memref.store %other, %to[%row, %lane] : {M}"""


def swap(result, tensor, is_inline=False, is_empty=False):
    """Spells a launch in one of the ways that upstream has."""
    source, target = f"{result}_from", f"{result}_to"
    memory = f"bufferization.to_buffer %empty : {T} to" if is_empty else "memref.alloc(SIZES) :"
    launch = f"""gpu.launch_func @own::@swap blocks in (%rows, %c1, %c1) threads in (%c32, %c1, %c1)
        args({source} : {M}, {target} : {M})"""
    if is_inline:
        launch = f"""gpu.launch blocks(%row, %by, %bz) in (%gx = %rows, %gy = %c1, %gz = %c1)
            threads(%lane, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {{
          {SWAP.replace("%from", source).replace("%to", target)}
          gpu.terminator }}"""
    return f"""{source} = bufferization.to_buffer {tensor} read_only : {T} to {M}
      {target} = {memory} {M}
      {launch}
      {result} = bufferization.to_tensor {target} restrict : {M} to {T}"""


def build(rows, results, *steps):
    types = ", ".join([T] * len(results))
    body = "\n".join(steps)
    text = f"""module attributes {{gpu.container_module}} {{
      gpu.module @own {{ gpu.func @swap(%from: {M}, %to: {M}) kernel {{
        %row = gpu.block_id x
        %lane = gpu.thread_id x
        {SWAP}
        gpu.return }} }}
      func.func @f(%x: {T}) -> ({types}) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c32 = arith.constant 32 : index
        %rows = tensor.dim %x, %c0 : {T}
        %empty = tensor.empty(SIZES) : {T}
        {body}
        return {", ".join(results)} : {types} }} }}"""
    return text.replace("ROWS", str(rows)).replace("SIZES", "%rows" * (rows == "?"))


X = draw(5, 32).astype(np.float32)
SWAPPED = X[:, np.arange(32) ^ 1]


@split_by_target
class OwnKernelTest(unittest.TestCase):
    def check(self, source, expected, launches, copies=0):
        for target in (t for t in OFFLOAD_TARGETS if t.chip in ("sm90", "gfx942")):
            outputs = list(range(1, len(expected) + 1))
            actual = run(source, target, "f", [X], outputs, compare="close", flags=["--offload"])
            np.testing.assert_array_equal(actual, expected)
            text, said = offload(source, target, "explain")
            self.assertRegex(said, f"'f': {launches} launch.* {copies} cop[a-z]+ and 0 waits")
            self.assertEqual(len(re.findall(r"gpu.wait \[", text)), 1)
            # No kernel has a second version, for memory that is not aligned.
            self.assertNotIn("scf.if", text[text.index("func.func") :])

    def test_from_an_argument_to_a_result(self):
        for rows, way in [(5, False), ("?", True)]:
            with self.subTest(rows=rows):
                self.check(build(rows, ["%a"], swap("%a", "%x", way, way)), [SWAPPED], 1)

    def test_several_in_a_row(self):
        for rows, is_inline, is_empty in [
            ("?", False, False),
            (5, True, False),
            ("?", False, True),
        ]:
            source = build(
                rows,
                ["%e", "%b"],
                f"%a = arith.mulf %x, %x : {T}",
                swap("%b", "%a", is_inline, is_empty),
                swap("%c", "%b", is_inline, is_empty),
                swap("%d", "%c", not is_inline, is_empty),
                f"%sum = arith.addf %d, %c : {T}",
                f"%e = arith.addf %sum, %b : {T}",
            )
            with self.subTest(rows=rows, is_inline=is_inline, is_empty=is_empty):
                self.check(source, [2 * SWAPPED**2 + X**2, SWAPPED**2], 5)

    def test_an_output_with_first_values(self):
        # Only the first two rows are written.
        partly = swap("%a", "%x", is_empty=True).replace("(%rows,", "(%c2,")
        for first, rest, launches, copies in [("%square", X**2, 2, 0), ("%x", X, 2, 1)]:
            source = build(
                "?",
                ["%a"],
                "%c2 = arith.constant 2 : index",
                f"%square = arith.mulf %x, %x : {T}",
                partly.replace("%empty", first),
            )
            with self.subTest(first=first):
                self.check(source, [np.vstack([SWAPPED[:2], rest[2:]])], launches, copies)

    def test_one_output_as_two_results(self):
        self.check(build("?", ["%a", "%a"], swap("%a", "%x")), [SWAPPED] * 2, 2, copies=1)

    def test_an_output_that_is_written_again(self):
        again = swap("%b", "%square").replace("%b_to = memref.alloc(SIZES) : " + M, "")
        source = build(
            5,
            ["%a", "%b"],
            swap("%a", "%x"),
            f"%square = arith.mulf %x, %x : {T}",
            again.replace("%b_to", "%a_to"),
        )
        self.check(source.replace("restrict", ""), [SWAPPED, SWAPPED**2], 4, copies=1)
