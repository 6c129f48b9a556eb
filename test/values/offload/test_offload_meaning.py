"""Programs that a rewrite or a schedule could change the meaning of, with their right values."""

import unittest

import numpy as np
from harness import BUNDLE, Target, run, split_by_target, tool
from offload.linalg_program import OFFLOAD_TARGETS, Program, Size, offload

TARGETS = [t for t in OFFLOAD_TARGETS if t.chip in ("sm90", "gfx942")]
INF, NAN = np.inf, np.nan


def count(*shape, element=np.float32):
    return np.arange(np.prod(shape), dtype=element).reshape(shape)


def halves(values):
    with np.errstate(over="ignore"):
        return np.asarray(values).astype(np.float16)


class MeaningTest(unittest.TestCase):
    def check(self, program, *expected, rtol=0):
        """`program` is a Program, or a source and its arguments."""
        source, arrays = (
            program if isinstance(program, tuple) else (program.source(), program.arrays)
        )
        numbers = [len(arrays) + n for n in range(len(expected))]
        for target in TARGETS:
            actual = run(source, target, "f", arrays, numbers, compare="close", flags=["--offload"])
            for number, (own, wanted) in enumerate(zip(actual, expected, strict=True)):
                with self.subTest(target=target, result=number):
                    self.assertEqual(own.shape, np.shape(wanted))
                    np.testing.assert_allclose(own, wanted, rtol=rtol)


@split_by_target
class UpstreamTest(MeaningTest):
    def test_windows_with_one_step(self):
        """Each input is larger than its windows reach."""
        p, results, expected = Program(), [], []
        for size, taps, stride, outputs, dynamic in [
            (3, 2, 2, 1, ()),
            (3, 2, 2, 1, True),
            (7, 3, 1, 1, ()),
            (7, 1, 1, 4, ()),
            (7, 1, 1, 4, True),
            (7, 1, 2, 3, ()),
            (7, 1, 1, 1, ()),
        ]:
            x, weights = count(2, size), count(taps) + 1
            inputs = [p.argument(x, dynamic=dynamic), p.argument(weights)]
            init = p.fill(0, [Size(2), Size(outputs)], "f32")
            body = "%p = arith.mulf %x0, %x1 : f32\n%r0 = arith.addf %o0, %p : f32"
            maps = [["a", f"b * {stride} + k"], "k"]
            results += p.generic(maps, "ab", inputs, body, [init], list("abk"))
            windows = np.lib.stride_tricks.sliding_window_view(x, taps, 1)
            expected.append(windows[:, ::stride][:, :outputs] @ weights)
        self.check(p.give(*results), *expected)

    def test_pooling_to_one_output(self):
        source = """
        func.func @f(%x: tensor<1x2x3x3xf32>) -> tensor<1x2x1x1xf32> {
          %z = arith.constant dense<0xFF800000> : tensor<1x2x1x1xf32>
          %k = tensor.empty() : tensor<2x2xf32>
          %y = linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>}
              ins(%x, %k : tensor<1x2x3x3xf32>, tensor<2x2xf32>) outs(%z : tensor<1x2x1x1xf32>) -> tensor<1x2x1x1xf32>
          return %y : tensor<1x2x1x1xf32>
        }"""
        self.check((source, [count(1, 2, 3, 3)]), [[[[4]], [[13]]]])

    def test_elements_that_are_not_written_stay(self):
        p, copy = Program(), "%r0 = arith.addf %x0, %x0 : f32"
        row, square, empty = (
            p.argument(count(2) + 1),
            p.argument(count(2, 2) + 1),
            p.argument(count(2, 0), dynamic=[1]),
        )

        def write(x, maps, result, shape, loops):
            old = p.fill(7, list(map(Size, shape)), "f32")
            [y] = p.generic([maps], result, [x], copy, [old], list(loops))
            # A body that only yields its input is what upstream takes for a copy.
            p.lines[-1] = p.lines[-1].replace(copy, "").replace("yield %r0", "yield %x0")
            return y

        p.give(
            write(row, "i", "ii", (2, 2), "i"),
            write(square, "ii", "ii", (2, 2), "i"),
            write(row, "i", ["i * 2"], (4,), "i"),
            write(row, "i", "i0", (2, 2), "i"),
            write(p.argument(count(2, 1) + 1), "ij", ["i + j"], (4,), "ij"),
            write(p.argument(count(2, 0)), "ij", "i", (2,), "ij"),
            write(empty, "ij", "i", (2,), "ij"),
        )
        self.check(
            p,
            *([[1, 7], [7, 2]], [[1, 7], [7, 4]], [1, 7, 2, 7], [[1, 7], [2, 7]], [1, 2, 7, 7]),
            *([7, 7], [7, 7]),
        )

    def test_folds_that_would_change_a_value(self):
        source = """
        func.func @f(%pad: f32, %i: tensor<2xi64>, %n: tensor<1xi32>, %small: i8, %x: tensor<2xf32>)
            -> (tensor<2x2xf32>, tensor<2xi64>, tensor<1xf32>, tensor<2xi32>, tensor<2xf32>) {
          %ones = arith.constant dense<1.0> : tensor<3xf32>
          %tiles = tensor.empty() : tensor<2x2xf32>
          %packed = linalg.pack %ones padding_value(%pad : f32) inner_dims_pos = [0] inner_tiles = [2]
              into %tiles : tensor<3xf32> -> tensor<2x2xf32>
          %low = linalg.map ins(%i : tensor<2xi64>) outs(%i : tensor<2xi64>) (%v: i64, %o: i64) {
            %a = arith.index_cast %v : i64 to index
            %b = arith.index_cast %a : index to i8
            %c = arith.index_cast %b : i8 to index
            %d = arith.index_cast %c : index to i64
            linalg.yield %d : i64
          }
          %single = arith.sitofp %n : tensor<1xi32> to tensor<1xf32>
          %half = arith.truncf %single : tensor<1xf32> to tensor<1xbf16>
          %twice = arith.extf %half : tensor<1xbf16> to tensor<1xf32>
          %bytes = tensor.empty() : tensor<2xi8>
          %filled = linalg.fill ins(%small : i8) outs(%bytes : tensor<2xi8>) -> tensor<2xi8>
          %words = tensor.empty() : tensor<2xi32>
          %cast = linalg.copy {cast = #linalg.type_fn<cast_unsigned>}
              ins(%filled : tensor<2xi8>) outs(%words : tensor<2xi32>) -> tensor<2xi32>
          %halves = arith.constant dense<0.5> : tensor<2xf32>
          %root = math.powf %x, %halves : tensor<2xf32>
          %unit = arith.constant dense<1.0> : tensor<2xf32>
          %inverse = arith.divf %unit, %root : tensor<2xf32>
          return %packed, %low, %twice, %cast, %inverse
              : tensor<2x2xf32>, tensor<2xi64>, tensor<1xf32>, tensor<2xi32>, tensor<2xf32>
        }"""
        # As an f32 this is halfway between two bf16 values, of which the lower is even.
        tie = np.array([2**30 + 2**22 + 1], np.int32)
        given = ["f32=5", np.array([300, 200]), tie, "i8=-1", np.array([-INF, -0.0], np.float32)]
        self.check((source, given), [[1, 1], [1, 5]], [44, -56], [2**30], [255, 255], [0, INF])


@split_by_target
class RoundingTest(MeaningTest):
    def test_a_product_that_rounds_its_terms(self):
        p, rng = Program(), np.random.default_rng(0)
        a, b = (rng.integers(40, 60, shape).astype(np.float32) for shape in ((16, 32), (32, 16)))
        body = """%p = arith.mulf %x0, %x1 : f32
            %h = arith.truncf %p : f32 to f16
            %w = arith.extf %h : f16 to f32
            %r0 = arith.addf %o0, %w : f32"""
        init = p.fill(0, [Size(16), Size(16)], "f32")
        p.give(*p.generic(["mk", "kn"], "mn", [p.argument(a), p.argument(b)], body, [init]))
        terms = halves(a[:, :, None] * b).astype(np.float32)
        self.assertFalse(np.array_equal(terms.sum(1), a @ b))
        self.check(p, terms.sum(1))
        for target in TARGETS:
            self.assertIn("rounds each product", offload(p.source(), target)[1])
            loose = p.source().replace("%p : f32 to", "%p fastmath<contract> : f32 to")
            loose = loose.replace("%h : f16 to", "%h fastmath<contract> : f16 to")
            self.assertIn("lane.mma", offload(loose, target)[0])

    def test_scaled_weights_that_are_rounded(self):
        """1.125 x 1.01 needs more bits than the weights keep."""
        p, codes, scales = Program(), np.full((16, 64), 1.125), np.full(16, 1.01, np.float32)
        x = p.cast(p.argument(np.ones((16, 64)), "f8E4M3FN"), "f16")
        wide = p.cast(p.argument(codes, "f8E4M3FN"), "f32")
        weights = p.cast(p.map("arith.mulf", wide, p.argument(scales), spec="nk,n->nk"), "f16")
        p.give(p.contract("mk,nk->mn", x, weights))
        self.check(p, np.full((16, 16), 64 * np.float32(halves(1.125 * 1.01))))

    def test_sums_of_8_bit_floats_keep_their_bits(self):
        """Beside 448 x 448, a unit that keeps 14 bits loses each 1 x 1."""
        p, x = Program(), np.ones((64, 128))
        x[:, 0] = 448
        product = p.contract("mk,nk->mn", p.argument(x, "f8E4M3FN"), p.argument(x, "f8E4M3FN"))
        self.check(p.give(product), x @ x.T)
        sm90 = Target.parse("sm90")
        self.assertIn("widens its 8-bit floats", offload(p.source(), sm90)[1])
        self.assertEqual(offload(p.source(), sm90, "tf32")[1], "")
        self.assertEqual(offload(p.give(p.cast(product, "bf16")).source(), sm90)[1], "")

    def test_sums_of_halves_have_one_precision(self):
        """In f16, a sum of ones stops at 2048, and 33 x 63 is rounded."""
        p, taps = Program(), 2100
        x, w = p.argument(np.ones(taps + 1), "f16"), p.argument(np.ones(taps), "f16")
        dot = "%p = arith.mulf %x0, %x1 : f16\n%r0 = arith.addf %o0, %p : f16"
        checked = f'%sound = arith.cmpf ord, %x0, %x1 : f16\ncf.assert %sound, "NaN"\n{dot}'
        a, b = p.argument(np.array([33, -2048]), "f16"), p.argument(np.array([63, 1]), "f16")

        def add(maps, result, inputs, shape, loops, body=dot):
            init = p.fill(0, list(map(Size, shape)), "f16")
            return p.generic(maps, result, inputs, body, [init], list(loops))[0]

        p.give(
            add([["i + k"], "k"], "i", [x, w], [2], "ik"),
            add(["k", "k"], "", [w, w], [], "k"),
            add(["k", "k"], "", [w, w], [], "k", checked),
            add(["k", "k"], ["k floordiv 4096"], [w, w], [1], "k"),
            add(["k", "k"], "", [a, b], [], "k"),
        )
        self.check(p, [taps, taps], taps, taps, [taps], 33 * 63 - 2048)

    def test_sums_of_halves_in_memrefs(self):
        source = """
        func.func @f(%x: memref<1x2101x1xf16>, %y: memref<1x2x1xf16>) {
          %window = memref.alloca() : memref<2100xf16>
          linalg.pooling_nwc_sum {dilations = dense<1> : vector<1xi64>, strides = dense<1> : vector<1xi64>}
              ins(%x, %window : memref<1x2101x1xf16>, memref<2100xf16>) outs(%y : memref<1x2x1xf16>)
          return
        }"""
        given = [halves(np.ones((1, 2101, 1))), halves(np.full((1, 2, 1), 4))]
        for target in TARGETS:
            [y] = run(source, target, "f", given, [1], flags=["--offload"])
            np.testing.assert_array_equal(y.ravel(), [2104, 2104])


@split_by_target
class LongRowTest(MeaningTest):
    """One thread cannot hold these rows, so it sums both stages in one pass."""

    LENGTH = 300

    def build(self, x, second, element="f32", columns=False):
        p = Program()
        rows = p.argument(x.T if columns else x, element)
        spec = "ji->0i" if columns else "ij->i0"
        total = p.reduce("arith.addf", second(p, rows, spec), spec)
        return p.give(p.collapse(total, [[0, 1]])).overrule("threads = 2")

    def draw_rows(self, *specials):
        x = np.random.default_rng(0).standard_normal((len(specials), self.LENGTH))
        for row, special in zip(x, specials, strict=True):
            row[5 : 5 + np.size(special)] = special
        return x.astype(np.float32)

    def test_exponentials_about_a_finite_centre(self):
        def powers(p, rows, spec):
            most = p.reduce("arith.maximumf", rows, spec, -INF)
            body = f"""%size = math.absf %x0 : f32
                %is_infinite = arith.cmpf oeq, %size, {p.scalar("0x7F800000", "f32")} : f32
                %r0 = arith.select %is_infinite, {p.scalar(0, "f32")}, %x0 : f32"""
            return p.map("math.exp", p.map("arith.subf", rows, p.map(body, most)))

        x = self.draw_rows(INF, -INF, NAN, 3e38, -3e38, [INF, INF], 0, 0)
        x[-1] = -INF
        most = x.max(1, keepdims=True).astype(np.float64)
        expected = np.exp(x - np.where(np.isinf(most), 0, most)).sum(1)
        self.assertEqual(list(expected[[0, -1]]), [INF, 0])
        for columns in (False, True):
            self.check(self.build(x, powers, columns=columns), expected, rtol=1e-5)

    def test_squares_that_overflow(self):
        def squares(p, rows, spec):
            less = p.map("arith.subf", rows, p.reduce("arith.minimumf", rows, spec, 1e30))
            return p.map("arith.mulf", less, less)

        x = self.draw_rows(INF, 1e30, NAN, 1e18, [3e38, -3e38], 0, 1e-30, -INF)
        with np.errstate(all="ignore"):
            expected = np.square(x - x.min(1, keepdims=True)).sum(1)
        self.assertEqual(list(expected[:2]), [INF, INF])
        for columns in (False, True):
            self.check(self.build(x, squares, columns=columns), expected, rtol=1e-5)

    def test_terms_that_are_rounded(self):
        """Each small exponential is 0 in 8 bits, but not as an f32."""

        def powers(p, rows, spec):
            less = p.map("arith.subf", rows, p.reduce("arith.maximumf", rows, spec, -INF))
            return p.cast(p.cast(p.map("math.exp", less), "f8E4M3FN"), "f32")

        x = np.full((2, self.LENGTH), -8, np.float32)
        x[:, 7] = 0
        self.check(self.build(x, powers), [1, 1])


@split_by_target
class BoundaryTest(MeaningTest):
    def test_state_lasts_from_call_to_call(self):
        source = """
        !t = tensor<4xf32>
        ml_program.global private mutable @state(dense<1.0> : !t) : !t
        ml_program.global private mutable @calls : i64
        ml_program.global private @step(dense<[1.0, 2.0, 3.0, 4.0]> : !t) : !t
        func.func private @advance() -> !t {
          %old = ml_program.global_load @state : !t
          %step = ml_program.global_load_const @step : !t
          %new = arith.addf %old, %step : !t
          ml_program.global_store @state = %new : !t
          %one = arith.constant 1 : i64
          %calls = ml_program.global_load @calls : i64
          %more = arith.addi %calls, %one : i64
          ml_program.global_store @calls = %more : i64
          return %old : !t
        }
        func.func @skip() {
          %old = call @advance() : () -> !t
          return
        }
        func.func @f() -> (!t, !t, tensor<i64>) {
          %first = call @advance() : () -> !t
          call @skip() : () -> ()
          %third = call @advance() : () -> !t
          %twice = arith.addf %first, %first : !t
          %calls = ml_program.global_load @calls : i64
          %count = tensor.from_elements %calls : tensor<i64>
          return %twice, %third, %count : !t, !t, tensor<i64>
        }"""
        self.check((source, []), [2, 2, 2, 2], [3, 5, 7, 9], 3)
        for target in TARGETS:
            self.assertNotIn("host_register", offload(source, target)[0])


class HostTest(unittest.TestCase):
    def test_a_dimension_splits_into_several_dynamic_ones(self):
        source = """
        !half = memref<?xf32, strided<[2], offset: 1>>
        !split = memref<2x?x?xf32, strided<[?, ?, 2], offset: 1>>
        func.func @f(%x: memref<48xf32>, %m: index, %n: index, %count: index, %y: memref<2x?x?xf32>) {
          %odd = memref.subview %x[1][%count][2] : memref<48xf32> to !half
          %split = memref.expand_shape %odd [[0, 1, 2]] output_shape [2, %m, %n] : !half into !split
          memref.copy %split, %y : !split to memref<2x?x?xf32>
          return
        }"""
        given = [count(48), "index=3", "index=4", "index=24", "2x3x4xf32"]
        [y] = run(source, Target.parse("sm90"), "f", given, [4])
        np.testing.assert_array_equal(y, count(48)[1::2].reshape(2, 3, 4))

    def test_the_host_reaches_tensors_in_the_memory_of_the_device(self):
        source = """
        func.func @f(%a: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
          %c0 = arith.constant 0 : index
          %p = arith.constant 0.0 : f32
          %b = arith.addf %a, %a : tensor<8xf32>
          %v = vector.transfer_read %a[%c0], %p {in_bounds = [true]} : tensor<8xf32>, vector<8xf32>
          %w = vector.transfer_read %b[%c0], %p {in_bounds = [true]} : tensor<8xf32>, vector<8xf32>
          %product = arith.mulf %v, %w : vector<8xf32>
          %e = tensor.empty() : tensor<8xf32>
          %r = vector.transfer_write %product, %e[%c0] {in_bounds = [true]} : vector<8xf32>, tensor<8xf32>
          return %b, %r : tensor<8xf32>, tensor<8xf32>
        }"""
        caller = """
        func.func @g(%x: memref<8xf32>, %y: memref<8xf32>, %z: memref<8xf32>) {
          %a = gpu.alloc() : memref<8xf32>
          %b = gpu.alloc() : memref<8xf32>
          %r = gpu.alloc() : memref<8xf32>
          gpu.memcpy %a, %x : memref<8xf32>, memref<8xf32>
          func.call @f(%a, %b, %r) : (memref<8xf32>, memref<8xf32>, memref<8xf32>) -> ()
          gpu.memcpy %y, %b : memref<8xf32>, memref<8xf32>
          gpu.memcpy %z, %r : memref<8xf32>, memref<8xf32>
          return
        }}"""
        target, x = Target.parse("sm90"), count(8)
        text, said = offload(source, target)
        self.assertIn("the host uses a tensor here", said)
        text = text.rstrip().removesuffix("}") + caller
        y, z = run(text, target, "g", [x, "8xf32", "8xf32"], [1, 2])
        np.testing.assert_array_equal([y, z], [2 * x, 2 * x * x])
        if not BUNDLE:
            zeros = ["--arg=8xf32"] * 3
            self.assertEqual(tool("lane-run", "--entry=g", *zeros, stdin=text).stderr, "")
