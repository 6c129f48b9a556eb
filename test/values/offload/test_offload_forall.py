"""Programs that upstream's transform ops have tiled: their values, and their launches."""

import re
import unittest

import numpy as np
from harness import LLVM_BIN, run, split_by_target, tool
from offload.linalg_program import OFFLOAD_TARGETS, offload
from offload.test_offload_rows import softmax
from tile_ops.matmul import draw

BLOCKS = "(mapping = [#gpu.block<y>, #gpu.block<x>])"
THREADS = BLOCKS.replace("block", "thread")
BLOCK = "(mapping = [#gpu.block<x>])"

LAYER = """
func.func @f(%x: tensor<Mx48xf16>, %w: tensor<48x40xf16>, %b: tensor<40xf32>) -> tensor<Mx40xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<Mx48xf16>
  %e = tensor.empty(SIZES) : tensor<Mx40xf32>
  %f = linalg.fill {fill} ins(%zero : f32) outs(%e : tensor<Mx40xf32>) -> tensor<Mx40xf32>
  %p = linalg.matmul {product} ins(%x, %w : tensor<Mx48xf16>, tensor<48x40xf16>)
      outs(%f : tensor<Mx40xf32>) -> tensor<Mx40xf32>
  %y = linalg.generic {last, iterator_types = ["parallel", "parallel"], indexing_maps = [
      affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]}
      ins(%p, %b : tensor<Mx40xf32>, tensor<40xf32>) outs(%e : tensor<Mx40xf32>) {
  ^bb0(%u: f32, %v: f32, %old: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %shown = arith.cmpi sle, %i, %j : index
    %sum = arith.addf %u, %v : f32
    %r = arith.select %shown, %sum, %zero : f32
    linalg.yield %r : f32
  } -> tensor<Mx40xf32>
  return %y : tensor<Mx40xf32>
}"""
SOFTMAX = """
func.func @f(%x: tensor<Mx24xf32>) -> tensor<Mx24xf32> {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : tensor<Mx24xf32>
  %e = tensor.empty(SIZES) : tensor<Mx24xf32>
  %y = linalg.softmax {last} dimension(1) ins(%x : tensor<Mx24xf32>) outs(%e : tensor<Mx24xf32>)
      -> tensor<Mx24xf32>
  return %y : tensor<Mx24xf32>
}"""
WINDOW = """
func.func @f(%x: tensor<1x41x2xf32>, %w: tensor<3x2x4xf32>) -> tensor<1x20x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x20x4xf32>
  %y = linalg.conv_1d_nwc_wcf {last, strides = dense<2> : tensor<1xi64>}
      ins(%x, %w : tensor<1x41x2xf32>, tensor<3x2x4xf32>) outs(%zeros : tensor<1x20x4xf32>)
      -> tensor<1x20x4xf32>
  return %y : tensor<1x20x4xf32>
}"""
UPDATE = """
func.func @f(%x: memref<Mx48xf16>, %w: memref<48x40xf16>, %y: memref<Mx40xf32>) {
  linalg.matmul {last} ins(%x, %w : memref<Mx48xf16>, memref<48x40xf16>) outs(%y : memref<Mx40xf32>)
  return
}"""
SUM = """
func.func @f(%x: tensor<Mx96xf32>) -> tensor<Mxf32> {
  %zeros = arith.constant dense<0.0> : tensor<Mxf32>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<Mx96xf32>) outs(%zeros : tensor<Mxf32>)
      dimensions = [1] {last}
  return %y : tensor<Mxf32>
}"""
STORES = """
!row = memref<8xf32, strided<[1], offset: ?>>
func.func @f(%x: memref<6x8xf32>) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  scf.forall (%i) in (6) {
    %row = memref.subview %x[%i, 0] [1, 8] [1, 1] : memref<6x8xf32> to !row
    linalg.add ins(%row, %row : !row, !row) outs(%row : !row)
    %old = memref.load %row[%c0] : !row
    %new = arith.addf %old, %one : f32
    memref.store %new, %row[%c0] : !row
  } {mapping = [#gpu.block<x>]}
  return
}"""
# Iteration i squares the rows from OFFSET on, through a temporary, and adds i.
BY_HAND = """
func.func @f(%x: tensor<21x8xf32>, %old: tensor<21x8xf32>) -> tensor<21x8xf32> {
  %y = scf.forall (%i) in (COUNT) shared_outs(%o = %old) -> tensor<21x8xf32> {
    %to = affine.apply affine_map<(i) -> (i * 4)>(%i)
    %from = affine.apply affine_map<(i) -> (OFFSET)>(%i)
    %n = affine.min affine_map<(i) -> (21 - i * 4, 4)>(%i)
    %tile = tensor.extract_slice %x[%from, 0] [%n, 8] [1, 1] : tensor<21x8xf32> to tensor<?x8xf32>
    %squares = arith.mulf %tile, %tile : tensor<?x8xf32>
    %e = tensor.empty(%n) : tensor<?x8xf32>
    %r = linalg.map ins(%squares : tensor<?x8xf32>) outs(%e : tensor<?x8xf32>) (%v: f32, %w: f32) {
      %k = arith.index_cast %i : index to i32
      %number = arith.sitofp %k : i32 to f32
      %sum = arith.addf %v, %number : f32
      linalg.yield %sum : f32
    }
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %r into %o[%to, 0] [%n, 8] [1, 1]
          : tensor<?x8xf32> into tensor<21x8xf32>
    }
  } MAPPING
  return %y : tensor<21x8xf32>
}"""


def tile(function, rows, how, fused=(), then=None, cleans=True):
    """Tiles the op marked `last`, fuses those marked `fused`, and may tile one of them again."""
    one, two = "!transform.any_op", "(!transform.any_op, !transform.any_op)"

    def find(mark):
        return f"transform.structured.match attributes {{{mark}}} in %root : ({one}) -> {one}"

    steps = [
        f"%op = {find('last')}",
        f"%t, %loop0 = transform.structured.tile_using_forall %op {how} : ({one}) -> {two}",
    ]
    if how.startswith("by"):
        steps[1] = (
            f"%parts:4 = transform.structured.tile_reduction_using_forall %op {how} "
            f": ({one}) -> ({', '.join([one] * 4)})"
        )
    for n, mark in enumerate(fused):
        steps += [
            f"%op{n} = {find(mark)}",
            f"%t{n}, %loop{n + 1} = transform.structured.fuse_into_containing_op %op{n} "
            f"into %loop{n} : {two} -> {two}",
        ]
    if then:
        steps.append(f"%again:2 = transform.structured.{then} : ({one}) -> {two}")
    function = function.replace("Mx", f"{rows}x").replace("SIZES", "%m" * (rows == "?"))
    script = "\n".join(steps)
    text = tool(
        LLVM_BIN / "mlir-opt",
        "--transform-interpreter",
        *["--canonicalize", "--cse"] * cleans,
        stdin=f"""module attributes {{transform.with_named_sequence}} {{ {function}
            transform.named_sequence @__transform_main(%root: {one}) {{ {script}
              transform.yield }} }}""",
    ).stdout
    assert "scf.forall" in text
    return re.sub(r"  transform.named_sequence.*", "}", text, flags=re.S)


@split_by_target
class ForallTest(unittest.TestCase):
    def check(self, source, arguments, expected, launches=1, remark=None, output=None):
        output = len(arguments) if output is None else output
        for target in (t for t in OFFLOAD_TARGETS if t.chip in ("sm90", "gfx942")):
            [actual] = run(
                source, target, "f", arguments, [output], compare="close", flags=["--offload"]
            )
            np.testing.assert_allclose(actual, expected, rtol=1e-5)
            said = offload(source, target, "explain")[1]
            self.assertRegex(said, f"summary of 'f': {launches} launch")
            self.assertEqual(re.findall("in one workgroup|stays on the host", said), remark or [])

    def test_a_layer(self):
        x, w, b = draw(37, 48).astype(np.float16), draw(48, 40).astype(np.float16), draw(40)
        expected = np.triu(x.astype(np.float32) @ w + b)
        both = ["product", "fill"]
        for rows, how, fused, then, cleans in [
            (37, f"tile_sizes [16, 8] {BLOCKS}", both, None, False),
            (37, f"tile_sizes [1, 64] {BLOCKS}", ["product"], None, True),
            (37, f"num_threads [30, 3] {BLOCKS}", [], None, True),
            (37, "tile_sizes [16, 16]", both, "tile_using_for %t0 tile_sizes [0, 0, 32]", True),
            (
                "?",
                f"tile_sizes [16, 16] {BLOCKS}",
                both,
                f"tile_using_forall %t tile_sizes [4, 4] {THREADS}",
                True,
            ),
            (
                "?",
                f"num_threads [3, 7] {BLOCKS}",
                both,
                f"tile_using_forall %t0 num_threads [4, 4] {THREADS}",
                False,
            ),
        ]:
            with self.subTest(rows=rows, how=how, then=then):
                source = tile(LAYER, rows, how, fused, then, cleans)
                self.check(source, [x, w, b.astype(np.float32)], expected)

    def test_rows(self):
        x = draw(37, 24).astype(np.float32)
        for rows, how in [(37, "tile_sizes [8]"), ("?", "num_threads [30]")]:
            with self.subTest(rows=rows):
                self.check(tile(SOFTMAX, rows, f"{how} {BLOCK}"), [x], softmax(x))

    def test_windows_that_overlap(self):
        x, w = draw(1, 41, 2).astype(np.float32), draw(3, 2, 4).astype(np.float32)
        expected = sum(x[:, k : k + 39 : 2] @ w[k] for k in range(3))
        self.check(tile(WINDOW, 0, f"tile_sizes [0, 6] {BLOCK}"), [x, w], expected)

    def test_memrefs(self):
        x, w = draw(37, 48).astype(np.float16), draw(48, 40).astype(np.float16)
        y = draw(37, 40).astype(np.float32)
        inner = f"tile_using_forall %t num_threads [2, 3] {THREADS}"
        source = tile(UPDATE, "?", f"tile_sizes [16, 16] {BLOCKS}", then=inner)
        # As without the loops, an operand that is not aligned may first be copied.
        self.check(source, [x, w, y], y + x.astype(np.float32) @ w, "[123]", output=2)

    def test_a_sum_in_parts(self):
        x = draw(5, 96).astype(np.float32)
        source = tile(SUM, 5, "by num_threads = [0, 4] mapping = [#gpu.block<x>]")
        self.check(source, [x], x.sum(1), "[234]", ["in one workgroup"])

    def test_nested_loops_in_one_workgroup(self):
        # Steps along K of 16 bits must each be rounded, so the product stays in tiles.
        x, w = (np.sign(draw(*shape)).astype(np.float16) for shape in [(21, 48), (48, 40)])
        b = draw(40).astype(np.float16)
        steps = "tile_using_for %t0 tile_sizes [0, 0, 32]"
        half = LAYER.replace("f32", "f16")
        source = tile(half, "?", f"tile_sizes [16, 16] {BLOCKS}", ["product", "fill"], steps)
        for rows in 21, 0:
            expected = np.triu(x[:rows] @ w + b)
            self.check(source, [x[:rows], w, b], expected, 1, ["in one workgroup"])

    def test_stores_beside_linalg(self):
        x = draw(6, 8).astype(np.float32)
        expected = 2 * x
        expected[:, 0] += 1
        self.check(STORES, [x], expected, 1, ["in one workgroup"], output=0)

    def test_loops_written_by_hand(self):
        x, old = draw(21, 8).astype(np.float32), draw(21, 8).astype(np.float32)
        mapped = "{mapping = [#gpu.block<x>]}"
        for count, offset, mapping, launches, remark in [
            (6, "i * 4", mapped, 1, None),
            (4, "i * 4", mapped, "[12]", None),
            (6, "i * 3", mapped, 2, ["in one workgroup"]),
            (6, "0", mapped, 2, ["in one workgroup"]),
            (6, "i * 3", "", r"\d", ["stays on the host"]),
        ]:
            expected = old.copy()
            for i in range(count):
                first, part = (
                    {"i * 4": i * 4, "i * 3": i * 3, "0": 0}[offset],
                    expected[i * 4 :][:4],
                )
                part[:] = x[first : first + len(part)] ** 2 + i
            source = BY_HAND.replace("COUNT", str(count)).replace("OFFSET", offset)
            with self.subTest(count=count, offset=offset, mapping=mapping):
                self.check(source.replace("MAPPING", mapping), [x, old], expected, launches, remark)
