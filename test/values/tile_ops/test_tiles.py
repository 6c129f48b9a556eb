"""The tile ops on every kind of chip, against NumPy."""

import re
import unittest

import numpy as np
from harness import BUNDLE, ROOT, assemble, run, split_by_target, tool
from kinds import Type
from tile_ops.matmul import MAJORS, TILE_TARGETS, Matmul, draw, encode


@split_by_target
class TileTest(unittest.TestCase):
    def each_target(self, check, **details):
        for target in TILE_TARGETS:
            with self.subTest(target=target, **details):
                check(target)

    def check(self, m, n, k, then=lambda product: product, assembles=True, **settings):
        self.each_target(
            lambda target: Matmul(**settings).check(target, m, n, k, then, assembles=assembles),
            shape=(m, n, k),
            **settings,
        )

    def test_majors_of_16_bits(self):
        for number, majors in enumerate(MAJORS):
            self.check(136, 72, 104, element=["f16", "bf16"][number % 3 == 0], majors=majors)

    def test_8_bits(self):
        for element, majors in [("i8", MAJORS[0]), ("i8", MAJORS[3]), ("f8E4M3FN", MAJORS[0]),
                                ("f8E5M2", MAJORS[1])]:  # fmt: skip
            self.check(144, 80, 144, element=element, majors=majors, tile=(128, 64, 64))

    def test_8_bit_floats_with_no_ring(self):
        """On sm90 these take mma.sync, which needs a later PTX than anything else here."""
        source = """gpu.module @m {
          gpu.func @k(%c: memref<32x32xf32>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
            %c0 = arith.constant 0 : index
            %two = arith.constant 2.0 : f32
            %twos = lane.acc_splat %two : !lane.acc<32x32xf32>
            %t = lane.acc_to_tile %twos : !lane.acc<32x32xf32> -> !lane.tile<32x32xf8E4M3FN>
            %sum = lane.mma %t, %t, %twos : !lane.tile<32x32xf8E4M3FN>, !lane.tile<32x32xf8E4M3FN>, !lane.acc<32x32xf32>
            %done = lane.mma_wait %sum pending 0 : !lane.acc<32x32xf32>
            %d = lane.descriptor %c : memref<32x32xf32> -> !lane.descriptor<32x32xf32>
            lane.acc_store %done, %d(%c0, %c0) : !lane.acc<32x32xf32>, !lane.descriptor<32x32xf32>
            gpu.return
          }
        }"""

        def check(target):
            if not BUNDLE:
                assemble(source, target)
            np.testing.assert_array_equal(run(source, target, "k", ["32x32xf32"], [0])[0], 130)
            # ptxas would get a constant operand wrong, so the grid's size is mixed into it.
            if target.chip in ("sm90", "sm100"):
                self.assertIn("%nctaid.x", tool("lane-compile", *target.flags, stdin=source).stdout)

        self.each_target(check)

    def test_f64(self):
        for majors in (MAJORS[0], MAJORS[3]):
            self.check(72, 40, 50, element="f64", majors=majors, tile=(64, 32, 16), threads=128)

    def test_every_8_bit_float_keeps_its_value(self):
        """Also where the matrix unit takes them only widened."""
        for element in ("f8E4M3FN", "f8E5M2"):
            a, b = np.zeros((256, 32), np.uint8), np.zeros((16, 32), np.uint8)
            a[:, 5], b[:, 5] = np.arange(256), encode(np.array(1), element)
            expected = np.array([Type(element).decode(bits) for bits in range(256)])
            for target in TILE_TARGETS:
                c = Matmul(element, tile=(128, 16, 32)).run(target, a, b, assembles=False)
                np.testing.assert_array_equal(c[:, 3], expected)

    def test_fnuz(self):
        for target in TILE_TARGETS:
            for element in ["f8E4M3FNUZ", "f8E5M2FNUZ"] * (target.chip in ("gfx942", "sm90")):
                Matmul(element, MAJORS[2], tile=(128, 64, 64)).check(target, 48, 80, 80)

    def test_odd_strides_take_the_slow_path(self):
        self.check(131, 67, 45, majors=MAJORS[1], assembles=False)
        self.check(128, 67, 64, majors=MAJORS[1], stages=3, assembles=False)
        self.check(1, 1, 1, assembles=False)

    def test_origins(self):
        for origin in (3, 8, -8):
            self.check(136, 72, 72, origin=origin, majors=MAJORS[2], out="f16", assembles=False)

    def test_views(self):
        # A padded view with an offset; one whose offset TMA refuses; and a padded result.
        types = {
            "a": "memref<64x64xf16, strided<[128, 1], offset: 64>>",
            "b": "memref<60x64xf16, strided<[1, 64], offset: 3>>",
            "c": "memref<64x60xf16, strided<[72, 1], offset: 8>>",
        }
        self.check(64, 60, 64, types=types, out="f16")

    def test_rows_that_overlap(self):
        a = np.lib.stride_tricks.sliding_window_view(draw(16 * 39 + 64), 64)[::16]
        b = draw(24, 64)
        product = Matmul(types={"a": "memref<40x64xf16, strided<[16, 1]>>"})
        for target in TILE_TARGETS:
            np.testing.assert_array_equal(product.run(target, a, b, assembles=False), a @ b.T)

    def test_edges_inside_16_bytes(self):
        types = {
            "a": "memref<70x37xf16, strided<[40, 1]>>",
            "b": "memref<21x37xf16, strided<[1, 24]>>",
        }
        self.check(70, 21, 37, types=types, assembles=False)

    def test_results(self):
        self.check(136, 72, 64, out="bf16")
        self.check(128, 64, 64, out="f16", out_major="col", assembles=False)
        self.check(128, 64, 64, out_major="col", assembles=False)

    def test_transposes(self):
        self.check(136, 72, 64, transposed=(True, False), assembles=False)
        self.check(136, 72, 64, transposed=(False, True), majors=MAJORS[3], assembles=False)

    def test_shapes(self):
        for tile, threads, stages, majors in [
            ((16, 16, 16), 64, 1, MAJORS[3]),
            ((64, 16, 128), 128, 2, MAJORS[1]),
            ((256, 32, 32), 128, 2, MAJORS[2]),
            ((128, 128, 16), 512, 5, MAJORS[3]),
        ]:
            for target in TILE_TARGETS:
                with self.subTest(target=target, tile=tile):
                    count = min(threads, tile[0] * tile[1] // 256 * target.wave)
                    Matmul(majors=majors, tile=tile, stages=stages, threads=count, out="f16").check(
                        target, tile[0] + 8, 24, 2 * tile[2] + 8
                    )

    def test_hints(self):
        for first, second, majors in [("none", "swizzle_32b", 0), ("swizzle_64b", "none", 3),
                                      ("swizzle_32b", "swizzle_128b", 3)]:  # fmt: skip
            options = (
                f"{{swizzle = #lane.swizzle<{first}>, l2promo = #lane.l2promo<l2promo_128b>}}",
                f"{{swizzle = #lane.swizzle<{second}>}}",
            )
            self.check(72, 72, 72, options=options, majors=MAJORS[majors], assembles=majors == 0)

    def test_peers(self):
        self.check(256, 72, 200, options=("", "peers %c2"), stages=3)
        self.check(256, 67, 64, options=("", "peers %c2"), majors=MAJORS[3], assembles=False)

    def test_nan_fill(self):
        def check(target):
            matmul = Matmul(options=("{oob = #lane.oob<nan>}", ""))
            a, b = draw(128, 64), draw(64, 64)
            np.testing.assert_array_equal(matmul.run(target, a, b), a @ b.T)
            self.assertTrue(np.isnan(matmul.run(target, a[:, :40], b[:, :40], False)).all())

        self.each_target(check)

    def test_operators(self):
        epilogue = """
          %three = arith.constant 3.0 : f32
          %threes = lane.acc_splat %three : !acc
          %0 = lane.acc_elementwise mulf %product, %threes : (!acc, !acc) -> !acc
          %1 = lane.acc_elementwise negatef %0 : (!acc) -> !acc
          %2 = lane.acc_elementwise maxf %1, %product : (!acc, !acc) -> !acc
          %3 = lane.acc_elementwise subf %2, %threes : (!acc, !acc) -> !acc
          %result = lane.acc_map %3 : (!acc) -> !acc {
          ^bb0(%v: f32, %i: index, %j: index):
            %at = affine.apply affine_map<(i, j) -> (1000 * i + 7 * j)>(%i, %j)
            %word = arith.index_cast %at : index to i32
            %shift = arith.sitofp %word : i32 to f32
            %r = arith.addf %v, %shift : f32
            lane.yield %r : f32
          }"""
        places = 1000 * np.arange(128)[:, None] + 7 * np.arange(64)
        self.check(128, 64, 32, lambda p: np.maximum(-3 * p, p) - 3 + places, epilogue=epilogue)

    def test_reductions(self):
        epilogue = """
          %rows = lane.acc_reduce maxsi %product over n : !acc -> !lane.acc<128x1xi32>
          %columns = lane.acc_reduce add %product over m : !acc -> !lane.acc<1x64xi32>
          %all = lane.acc_reduce xor %rows over m : !lane.acc<128x1xi32> -> !lane.acc<1x1xi32>
          %0 = lane.acc_broadcast %rows : !lane.acc<128x1xi32> -> !acc
          %1 = lane.acc_broadcast %columns : !lane.acc<1x64xi32> -> !acc
          %2 = lane.acc_broadcast %all : !lane.acc<1x1xi32> -> !acc
          %3 = lane.acc_elementwise muli %0, %1 : (!acc, !acc) -> !acc
          %result = lane.acc_elementwise subi %3, %2 : (!acc, !acc) -> !acc"""

        def then(p):
            return p.max(1, keepdims=True) * p.sum(0) - np.bitwise_xor.reduce(p.max(1))

        self.check(128, 64, 64, then, element="i8", tile=(128, 64, 64), epilogue=epilogue)

    def test_a_total_steers_tile_ops(self):
        epilogue = """
          %rows = lane.acc_reduce add %product over n : !acc -> !lane.acc<128x1xi32>
          %all = lane.acc_reduce add %rows over m : !lane.acc<128x1xi32> -> !lane.acc<1x1xi32>
          %total = lane.acc_extract %all : !lane.acc<1x1xi32>
          %odd = arith.trunci %total : i32 to i1
          %same = lane.acc_splat %total : !acc
          %result = scf.if %odd -> !acc {
            %0 = lane.acc_elementwise addi %product, %same : (!acc, !acc) -> !acc
            scf.yield %0 : !acc
          } else {
            %0 = lane.acc_elementwise subi %product, %same : (!acc, !acc) -> !acc
            scf.yield %0 : !acc
          }"""

        def then(p):
            return p + p.sum() if p.sum() % 2 else p - p.sum()

        self.check(128, 64, 64, then, element="i8", tile=(128, 64, 64), epilogue=epilogue)

    def test_batches(self):
        source = Matmul(
            types={"a": "memref<2x3x?x?xf16>", "c": "memref<?x?x?xf16>"}, out="f16"
        ).source()
        source = source.replace("%y = gpu", "%z = gpu.block_id z\n%y = gpu")
        source = source.replace("%ring (%m", "%ring (%c1, %z, %m").replace("%dc(", "%dc(%z, ")
        a, b = draw(2, 3, 40, 64), draw(24, 64)
        arguments = [encode(a, "f16"), encode(b, "f16"), "3x40x24xf16", "index=2"]

        def check(target):
            [c] = run(source, target, "k", arguments, [2], ["--grid", "1,1,4"])
            np.testing.assert_array_equal(c, a[1] @ b.T)

        self.each_target(check)

    def test_tiles_after_other_workgroup_memory(self):
        own = "memref<32xf32, #gpu.address_space<workgroup>>"
        source = Matmul(tile=(128, 64, 64), stages=1).source()
        source = source.replace(") kernel", f") workgroup(%own: {own}) kernel")
        source = source.replace("%x = gpu", f"memref.store %zero, %own[%c0] : {own}\n%x = gpu")
        a, b = draw(128, 64), draw(64, 64)
        arguments = [encode(a, "f16"), encode(b, "f16"), "128x64xf32", "index=1"]
        self.each_target(
            lambda target: np.testing.assert_array_equal(
                run(source, target, "k", arguments, [2])[0], a @ b.T
            )
        )

    def test_matmul_example(self):
        self.check_matmul((ROOT / "examples/matmul.mlir").read_text())

    def test_the_released_matmul(self):
        self.check_matmul((ROOT / "test/Format/programs/matmul.mlir").read_text())

    def check_matmul(self, source):
        # With two workgroups, each takes several tiles.
        persistent = re.sub("%persists = .*", "%persists = arith.constant true", source).replace(
            "return %grid", "return %c2"
        )
        self.assertIn("return %c2", persistent)
        self.assertIn("%persists = arith.constant true", persistent)

        def check(target):
            if not BUNDLE:
                assemble(source, target)
            for majors, (m, n, k) in zip(
                MAJORS, [(136, 264, 72), (264, 72, 264), (136, 16, 8), (33, 270, 70)], strict=True
            ):
                a, b = draw(m, k), draw(n, k)
                arguments = [encode(a, "f16"), encode(b, "f16"), f"{m}x{n}xf32"]
                text = persistent if m == 264 else source
                [c] = run(text, target, "matmul_{}_{}".format(*majors), arguments, [2])
                np.testing.assert_array_equal(c, a @ b.T)

        self.each_target(check)

    def test_stores_behind_the_next_multiply(self):
        # A result of 16 bits leaves in chunks: here more, and then fewer, than the steps along K.
        source = (ROOT / "examples/matmul.mlir").read_text().replace("!out = f32", "!out = f16")
        source = source.replace("return %grid", "return %c2")
        for target in TILE_TARGETS:
            for m, n, k in [(600, 264, 64), (520, 256, 384), (300, 67, 64)] * (
                target.chip == "sm90"
            ):
                a, b = draw(m, k, most=2), draw(n, k, most=2)
                arguments = [encode(a, "f16"), encode(b, "f16"), f"{m}x{n}xf16"]
                [c] = run(source, target, "matmul_row_row", arguments, [2])
                np.testing.assert_array_equal(c, a @ b.T)

    def test_softmax_example(self):
        source = (ROOT / "examples/matmul_softmax.mlir").read_text()
        a, b, bias = draw(130, 72), draw(100, 72), draw(100)
        scores = (a @ b.T + bias).astype(np.float64)
        powers = np.exp(scores - scores.max(1, keepdims=True))
        arguments = [encode(a, "f16"), encode(b, "f16"), encode(bias, "f32"), "130x100xf32"]

        def check(target):
            assemble(source, target)
            [p] = run(source, target, "matmul_softmax", arguments, [3], compare="close")
            np.testing.assert_allclose(p, powers / powers.sum(1, keepdims=True), 1e-5, 1e-30)

        self.each_target(check)
