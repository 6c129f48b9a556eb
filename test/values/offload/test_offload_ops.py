"""Every kind of op that front ends leave, and the ways of calling a function, offloaded."""

import re
import unittest

import numpy as np
from harness import BUNDLE, Target, run, split_by_target, tool
from offload.linalg_program import Program, offload
from offload.test_offload_rows import TARGETS, softmax
from tile_ops.matmul import draw

SM90 = Target.parse("sm90")


def f32(*shape, seed=0):
    return draw(*shape, seed=seed).astype(np.float32)


@split_by_target
class OpTest(unittest.TestCase):
    def check(self, source, arguments, expected, remark=None):
        """`expected` maps the numbers of arguments and results to their values."""
        for target in TARGETS:
            with self.subTest(target=target):
                # The pass's result needs no flag, and stands alone.
                text, said = offload(source, target)
                self.assertNotRegex(text, r"linalg\.|tensor\.")
                self.assertRegex(said, remark or "^$")
                actual = run(text, target, "f", arguments, list(expected), compare="close")
                for own, wanted in zip(actual, expected.values(), strict=True):
                    self.assertEqual(own.shape, np.shape(wanted))
                    np.testing.assert_allclose(own, wanted, rtol=1e-5, atol=1e-6)

    def test_named_ops_on_memrefs(self):
        source = """
        !a = memref<?x?xf16, strided<[?, 1], offset: ?>>
        func.func @f(%a: !a, %b: memref<24x40xf16>, %c: memref<?x40xf32>, %sums: memref<?xf32>, %y: memref<?x40xf32>) {
          %one = arith.constant 1.0 : f32
          linalg.fill ins(%one : f32) outs(%c : memref<?x40xf32>)
          linalg.matmul ins(%a, %b : !a, memref<24x40xf16>) outs(%c : memref<?x40xf32>)
          linalg.add ins(%c, %c : memref<?x40xf32>, memref<?x40xf32>) outs(%c : memref<?x40xf32>)
          linalg.reduce { arith.addf } ins(%c : memref<?x40xf32>) outs(%sums : memref<?xf32>) dimensions = [1]
          linalg.softmax dimension(1) ins(%c : memref<?x40xf32>) outs(%y : memref<?x40xf32>)
          return
        }"""
        a, b, sums = f32(19, 24), f32(24, 40), f32(19)
        c = 2 * (a @ b + 1)
        given = [a.astype(np.float16), b.astype(np.float16), f32(19, 40), sums, "19x40xf32"]
        self.check(source, given, {2: c, 3: sums + c.sum(1), 4: softmax(c)})

    def test_views_of_memrefs_that_are_not_aligned(self):
        source = """
        !part = memref<4x8xf32, strided<[24, 1], offset: ?>>
        func.func @f(%x: memref<6x12xf32>, %at: index, %y: memref<4x8xf32>) {
          %whole = memref.reinterpret_cast %x to offset: [0], sizes: [4, 12], strides: [12, 1]
              : memref<6x12xf32> to memref<4x12xf32>
          %part = memref.subview %whole[0, %at][4, 8][1, 1]
              : memref<4x12xf32> to memref<4x8xf32, strided<[12, 1], offset: ?>>
          linalg.negf ins(%part : memref<4x8xf32, strided<[12, 1], offset: ?>>) outs(%y : memref<4x8xf32>)
          return
        }"""
        for at in (1, 4):
            self.check(
                source, [f32(6, 12), f"index={at}", "4x8xf32"], {2: -f32(6, 12)[:4, at : at + 8]}
            )

    def test_convolution_and_pooling(self):
        source = """
        func.func @f(%x: tensor<?x9x9x3xf32>, %w: tensor<3x3x3x5xf32>) -> tensor<?x2x2x5xf32> {
          %c0 = arith.constant 0 : index
          %zero = arith.constant 0.0 : f32
          %n = tensor.dim %x, %c0 : tensor<?x9x9x3xf32>
          %wide = tensor.splat %zero[%n] : tensor<?x4x4x5xf32>
          %sums = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
              ins(%x, %w : tensor<?x9x9x3xf32>, tensor<3x3x3x5xf32>) outs(%wide : tensor<?x4x4x5xf32>) -> tensor<?x4x4x5xf32>
          %window = tensor.empty() : tensor<2x2xf32>
          %narrow = tensor.splat %zero[%n] : tensor<?x2x2x5xf32>
          %y = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
              ins(%sums, %window : tensor<?x4x4x5xf32>, tensor<2x2xf32>) outs(%narrow : tensor<?x2x2x5xf32>) -> tensor<?x2x2x5xf32>
          return %y : tensor<?x2x2x5xf32>
        }"""
        x, w = f32(2, 9, 9, 3), f32(3, 3, 3, 5)
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ::2]
        sums = np.einsum("nhwcij,ijcf->nhwf", windows, w).reshape(2, 2, 2, 2, 2, 5)
        self.check(source, [x, w], {2: sums.max((2, 4), initial=0)})

    def test_results_that_overlap_or_record_each_step(self):
        source = """
        func.func @f(%x: tensor<5x7xf32>, %old: tensor<11xf32>) -> (tensor<11xf32>, tensor<5x7xf32>) {
          %folded = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>],
                                    iterator_types = ["reduction", "reduction"]}
              ins(%x : tensor<5x7xf32>) outs(%old : tensor<11xf32>) {
          ^bb0(%a: f32, %sum: f32):
            %next = arith.addf %a, %sum : f32
            linalg.yield %next : f32
          } -> tensor<11xf32>
          %zeros = arith.constant dense<0.0> : tensor<5xf32>
          %scan:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                                    iterator_types = ["parallel", "reduction"]}
              outs(%x, %zeros : tensor<5x7xf32>, tensor<5xf32>) {
          ^bb0(%a: f32, %sum: f32):
            %next = arith.addf %a, %sum : f32
            linalg.yield %next, %next : f32, f32
          } -> (tensor<5x7xf32>, tensor<5xf32>)
          return %folded, %scan#0 : tensor<11xf32>, tensor<5x7xf32>
        }"""
        x, old = f32(5, 7), f32(11)
        folded = old + np.bincount(np.add.outer(range(5), range(7)).ravel(), x.ravel())
        self.check(
            source, [x, old], {0: x, 1: old, 2: folded, 3: x.cumsum(1)}, "plain parallel kernel"
        )

    def test_gather_and_scatter(self):
        source = """
        func.func @f(%x: tensor<6x4x5xf32>, %at: tensor<3x2xi32>) -> (tensor<3x4xf32>, tensor<6x4x5xf32>) {
          %got = tensor.gather %x[%at] gather_dims([0, 2]) : (tensor<6x4x5xf32>, tensor<3x2xi32>) -> tensor<3x4xf32>
          %less = arith.negf %got : tensor<3x4xf32>
          %put = tensor.scatter %less into %x[%at] scatter_dims([0, 2]) unique
              : (tensor<3x4xf32>, tensor<6x4x5xf32>, tensor<3x2xi32>) -> tensor<6x4x5xf32>
          return %got, %put : tensor<3x4xf32>, tensor<6x4x5xf32>
        }"""
        x, at = f32(6, 4, 5), np.array([[5, 0], [1, 4], [1, 2]], np.int32)
        put = x.copy()
        put[at[:, 0], :, at[:, 1]] *= -1
        self.check(
            source, [x, at], {0: x, 2: x[at[:, 0], :, at[:, 1]], 3: put}, "effects on memory"
        )

    def test_pack_and_unpack(self):
        source = """
        func.func @f(%x: tensor<10x7xf32>) -> (tensor<4x3x4x2xf32>, tensor<10x7xf32>) {
          %pad = arith.constant 9.0 : f32
          %tiles = tensor.empty() : tensor<4x3x4x2xf32>
          %packed = linalg.pack %x padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1]
              inner_tiles = [4, 2] into %tiles : tensor<10x7xf32> -> tensor<4x3x4x2xf32>
          %twice = arith.addf %packed, %packed : tensor<4x3x4x2xf32>
          %back = linalg.unpack %twice outer_dims_perm = [1, 0] inner_dims_pos = [0, 1]
              inner_tiles = [4, 2] into %x : tensor<4x3x4x2xf32> -> tensor<10x7xf32>
          return %packed, %back : tensor<4x3x4x2xf32>, tensor<10x7xf32>
        }"""
        x = f32(10, 7)
        packed = (
            np.pad(x, [(0, 2), (0, 1)], constant_values=9).reshape(3, 4, 4, 2).transpose(2, 0, 1, 3)
        )
        self.check(source, [x], {1: packed, 2: 2 * x})

    def test_pack_and_unpack_with_a_cycle_of_dimensions(self):
        source = """
        func.func @f(%x: tensor<4x3x5xf32>) -> (tensor<3x5x2x2xf32>, tensor<4x3x5xf32>) {
          %tiles = tensor.empty() : tensor<3x5x2x2xf32>
          %packed = linalg.pack %x outer_dims_perm = [1, 2, 0] inner_dims_pos = [0] inner_tiles = [2]
              into %tiles : tensor<4x3x5xf32> -> tensor<3x5x2x2xf32>
          %twice = arith.addf %packed, %packed : tensor<3x5x2x2xf32>
          %back = linalg.unpack %twice outer_dims_perm = [1, 2, 0] inner_dims_pos = [0] inner_tiles = [2]
              into %x : tensor<3x5x2x2xf32> -> tensor<4x3x5xf32>
          return %packed, %back : tensor<3x5x2x2xf32>, tensor<4x3x5xf32>
        }"""
        x = f32(4, 3, 5)
        self.check(source, [x], {1: x.reshape(2, 2, 3, 5).transpose(2, 3, 0, 1), 2: 2 * x})

    def test_a_loop_keeps_what_was_computed_before_it(self):
        """%less must not take the memory of %twice, which the next step reads."""
        source = """
        !m = memref<8xf32>
        func.func @f(%x: !m, %n: index) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %twice = memref.alloc() : !m
          linalg.add ins(%x, %x : !m, !m) outs(%twice : !m)
          scf.for %i = %c0 to %n step %c1 {
            linalg.add ins(%x, %twice : !m, !m) outs(%x : !m)
            %less = memref.alloc() : !m
            linalg.negf ins(%x : !m) outs(%less : !m)
            linalg.sub ins(%x, %less : !m, !m) outs(%x : !m)
          }
          return
        }"""
        self.check(source, [f32(8), "index=2"], {0: 16 * f32(8)})

    def test_literals_and_single_elements(self):
        source = """
        func.func @f(%x: tensor<4xi32>, %n: index) -> (tensor<?xindex>, tensor<2xi32>, tensor<4xi32>, tensor<4xf32>) {
          %c1 = arith.constant 1 : index
          %squares = tensor.generate %n {
          ^bb0(%i: index):
            %square = arith.muli %i, %i : index
            tensor.yield %square : index
          } : tensor<?xindex>
          %second = tensor.extract %x[%c1] : tensor<4xi32>
          %seven = arith.constant 7 : i32
          %pair = tensor.from_elements %second, %seven : tensor<2xi32>
          %changed = tensor.insert %seven into %x[%c1] : tensor<4xi32>
          %bits = tensor.bitcast %x : tensor<4xi32> to tensor<4xf32>
          return %squares, %pair, %changed, %bits : tensor<?xindex>, tensor<2xi32>, tensor<4xi32>, tensor<4xf32>
        }"""
        x = np.array([1.5, 2, 3, 4], np.float32).view(np.int32)
        expected = {0: x, 2: [0, 1, 4], 3: [x[1], 7], 4: [x[0], 7, *x[2:]], 5: [1.5, 2, 3, 4]}
        self.check(source, [x, "index=3"], expected)

    def test_complex_numbers(self):
        source = """
        func.func @f(%x: tensor<3x8xf32>) -> tensor<3xf32> {
          %empty = tensor.empty() : tensor<3x8xcomplex<f32>>
          %z = linalg.map { complex.create } ins(%x, %x : tensor<3x8xf32>, tensor<3x8xf32>) outs(%empty : tensor<3x8xcomplex<f32>>)
          %zero = complex.constant [0.0 : f32, 0.0 : f32] : complex<f32>
          %rows = tensor.empty() : tensor<3xcomplex<f32>>
          %start = linalg.fill ins(%zero : complex<f32>) outs(%rows : tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>>
          %sums = linalg.reduce { complex.add } ins(%z : tensor<3x8xcomplex<f32>>) outs(%start : tensor<3xcomplex<f32>>) dimensions = [1]
          %out = tensor.empty() : tensor<3xf32>
          %parts = linalg.map { complex.im } ins(%sums : tensor<3xcomplex<f32>>) outs(%out : tensor<3xf32>)
          return %parts : tensor<3xf32>
        }"""
        self.check(source, [f32(3, 8)], {1: f32(3, 8).sum(1)}, "no kind that may be reordered")

    def test_calls_branches_and_loops(self):
        source = """
        !t = tensor<?xf32>
        func.func private @square(%x: f32) -> f32 {
          %y = arith.mulf %x, %x : f32
          return %y : f32
        }
        func.func private @step(%a: !t, %b: !t) -> !t {
          %sum = arith.addf %a, %b : !t
          return %sum : !t
        }
        func.func @f(%x: !t, %n: index, %squares: i1) -> !t {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %x) -> (!t, !t) {
            %next = func.call @step(%a, %b) : (!t, !t) -> !t
            scf.yield %b, %next : !t, !t
          }
          %y = scf.if %squares -> !t {
            %z = linalg.map ins(%last#1 : !t) outs(%x : !t) (%own: f32, %old: f32) {
              %square = func.call @square(%own) : (f32) -> f32
              linalg.yield %square : f32
            }
            scf.yield %z : !t
          } else {
            scf.yield %last#0 : !t
          }
          return %y : !t
        }"""
        x = f32(9)
        for squares, y in (("true", (13 * x) ** 2), ("false", 8 * x)):
            self.check(source, [x, "index=5", f"i1={squares}"], {0: x, 3: y}, "new memory")

    def test_sizes_that_depend_on_values(self):
        source = """
        func.func @f(%x: tensor<8xi32>) -> tensor<?xi32> {
          %zero = arith.constant dense<0> : tensor<i32>
          %most = linalg.reduce { arith.maxsi } ins(%x : tensor<8xi32>) outs(%zero : tensor<i32>) dimensions = [0]
          %number = tensor.extract %most[] : tensor<i32>
          %count = arith.index_cast %number : i32 to index
          %first = tensor.extract_slice %x[0][%count][1] : tensor<8xi32> to tensor<?xi32>
          return %first : tensor<?xi32>
        }"""
        x = np.array([1, 5, 0, 2, 2, 3, 1, 4], np.int32)
        self.check(source, [x], {1: x[:5]}, "the host waits")

    def test_weights_in_a_resource(self):
        w = f32(3, 4)
        source = f"""
        func.func @f(%x: tensor<3x4xf32>) -> tensor<3x4xf32> {{
          %w = arith.constant dense_resource<weights> : tensor<3x4xf32>
          %y = arith.addf %x, %w : tensor<3x4xf32>
          return %y : tensor<3x4xf32>
        }}
        {{-# dialect_resources: {{ builtin: {{ weights: "0x04000000{w.tobytes().hex()}" }} }} #-}}"""
        self.check(source, [f32(3, 4, seed=1)], {1: w + f32(3, 4, seed=1)})


@unittest.skipIf(BUNDLE, "these run on the simulator alone")
class ProgramTest(unittest.TestCase):
    def fail_with(self, source, *arguments):
        flags = [f"--arg={argument}" for argument in arguments]
        result = tool(
            "lane-run", "--offload", "--target=sm90", "--entry=f", *flags, stdin=source, check=False
        )
        self.assertEqual(result.returncode, 1, result.stderr)
        return result.stderr

    def test_the_host_shares_its_buffers_with_kernels(self):
        source = """
        memref.global "private" @state : memref<4xf32> = dense<[1.0, 2.0, 3.0, 4.0]>
        func.func private @printMemrefF32(memref<*xf32>)
        func.func private @double(%x: memref<4xf32>, %y: memref<4xf32>) {
          linalg.add ins(%x, %x : memref<4xf32>, memref<4xf32>) outs(%y : memref<4xf32>)
          return
        }
        func.func @main() {
          %c0 = arith.constant 0 : index
          %ten = arith.constant 10.0 : f32
          %state = memref.get_global @state : memref<4xf32>
          %heap = memref.alloc() : memref<4xf32>
          %stack = memref.alloca() : memref<4xf32>
          call @double(%state, %heap) : (memref<4xf32>, memref<4xf32>) -> ()
          memref.store %ten, %heap[%c0] : memref<4xf32>
          call @double(%heap, %stack) : (memref<4xf32>, memref<4xf32>) -> ()
          %any = memref.cast %stack : memref<4xf32> to memref<*xf32>
          call @printMemrefF32(%any) : (memref<*xf32>) -> ()
          memref.dealloc %heap : memref<4xf32>
          return
        }"""
        result = tool("lane-run", "--offload", stdin=source)
        self.assertEqual(result.stderr, "")
        self.assertIn("[20,  8,  12,  16]", result.stdout)

    def test_a_tensor_can_be_printed(self):
        source = """
        func.func private @printMemrefF32(tensor<*xf32>)
        func.func @main() {
          %x = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
          %y = arith.mulf %x, %x : tensor<2xf32>
          %z = math.exp2 %y : tensor<2xf32>
          %any = tensor.cast %z : tensor<2xf32> to tensor<*xf32>
          call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
          return
        }"""
        result = tool("lane-run", "--offload", "--target=gfx942", stdin=source)
        self.assertEqual(result.stderr, "")
        self.assertIn("[2,  16]", result.stdout)

    def test_sizes_that_disagree_stop_the_program(self):
        p = Program()
        a, b = (p.argument(draw(4, 4), "f16", True) for _ in range(2))
        said = self.fail_with(p.give(p.contract("mk,kn->mn", a, b)).source(), "4x5xf16", "6x4xf16")
        self.assertRegex(said, r"dimension 0 of operand 1 of the op at line \d+ must have the size")

    def test_parts_that_disagree_stop_a_concatenation(self):
        p = Program()
        parts = [p.argument(draw(4, 4), dynamic=True) for _ in range(2)]
        said = self.fail_with(p.give(p.concat(parts, 0)).source(), "4x5xf32", "4x6xf32")
        self.assertIn("the parts of a tensor.concat differ in size", said)

    def test_layers_share_their_kernels_and_their_memory(self):
        def build(layers):
            p = Program()
            x = p.argument(draw(8, 64), "f32", [0])
            for layer in range(layers):
                x = p.contract("mk,kn->mn", x, p.constant(draw(64, 64, seed=layer)))
                x = p.map("arith.subf", x, p.mean(x))
            return offload(p.give(x).source(), SM90)[0]

        few, many = build(3), build(12)
        self.assertEqual(few.count("gpu.func"), many.count("gpu.func"))
        self.assertEqual(many.count("lane.device_constant"), 12)
        self.assertEqual(many.count("lane.workspace"), 1)
        self.assertLessEqual(len(set(re.findall(r"memref.view %\w+\[(%\w+)\]", many))), 4)
        # One wait starts the stream, and one ends it.
        self.assertEqual(many.count("gpu.wait"), 2)
        self.assertNotRegex(many, "alloc")
