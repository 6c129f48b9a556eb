"""Offloaded contractions: their values, and what is fused into them."""

import itertools
import re

import numpy as np
from harness import Target, assemble, sample, split_by_target, tool
from offload.linalg_program import OFFLOAD_TARGETS, Program, Size, list_launches, offload
from offload.test_offload_rows import OffloadTest, normal
from tile_ops.matmul import draw

MATRIX_UNITS = {
    "generic": "fma",
    "sm75": "mma.sync",
    "sm80": "mma.sync",
    "sm90": "wgmma",
    "sm100": "tcgen05.mma",
    "gfx942": "mfma",
    "gfx950": "mfma",
    "gfx1100": "wmma",
    "gfx1250": "wmma",
}


def einsum(spec, sizes, element="f16", dynamic=()):
    """A program of one product, that product, and its value."""
    p, (left, right) = Program(), spec.partition("->")[0].split(",")
    a, b = draw(*(sizes[c] for c in left)), draw(*(sizes[c] for c in right), seed=1)
    product = p.contract(spec, p.argument(a, element, dynamic), p.argument(b, element, dynamic))
    return p, product, np.einsum(spec, a, b)


@split_by_target
class ProductTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def test_all_majors_reach_the_matrix_unit(self):
        for a, b, c in itertools.product(("mk", "km"), ("nk", "kn"), ("mn", "nm")):
            p, product, expected = einsum(f"{a},{b}->{c}", {"m": 72, "n": 136, "k": 88})
            self.check(p.give(product), expected, kernels="product")
            for target in self.targets:
                source, said = offload(p.source(), target)
                self.assertEqual(said, "")
                lowered = tool("lane-opt", "--lane-lower", stdin=source).stdout
                self.assertIn(MATRIX_UNITS[target.chip], lowered, (a, b, c))
        for target in self.targets:
            assemble(offload(p.source(), target)[0], target)

    def test_types(self):
        for element in ("bf16", "f32", "i8", "f8E4M3FN", "f64"):
            p, product, expected = einsum("mk,nk->mn", {"m": 40, "n": 80, "k": 144}, element)
            if element == "f64":
                p = Program()
                a, b = (p.argument(draw(n, 144, seed=s), "f64") for n, s in ((40, 0), (80, 1)))
                product = p.contract("mk,nk->mn", a, b, "f64")
            self.check(p.give(product), expected, kernels="product( merge)?")

    def test_unsigned_bytes_are_not_taken_as_signed(self):
        a, b, p = draw(24, 64, most=100), draw(40, 64, most=100), Program()
        widen = "%r0 = arith.extui %x0 : i8 to i32"
        factors = [p.map(widen, p.argument(x, "i8"), element="i32") for x in (a, b)]
        self.check(p.give(p.contract("mk,nk->mn", *factors)), (a % 256) @ (b % 256).T)

    def test_long_sums_of_8_bit_floats_keep_their_bits(self):
        """Some matrix units keep only 14, which suffice for one step."""
        a, b, p = abs(draw(16, 4096, most=8)), abs(draw(24, 4096, most=8, seed=1)), Program()
        p.give(p.contract("mk,nk->mn", p.argument(a, "f8E4M3FN"), p.argument(b, "f8E4M3FN")))
        self.check(p.overrule("tile = [128, 32, 64]"), a @ b.T, kernels="product")

    def test_f32_stays_f32_unless_tf32_is_allowed(self):
        a, b, p = normal(64, 48), normal(80, 48), Program()
        p.give(p.contract("mk,nk->mn", p.argument(a), p.argument(b)))
        self.check(p, a.astype(np.float64) @ b.T, atol=2e-5)
        for target in self.targets:
            cut = target.chip in ("sm80", "sm90", "sm100")
            x, y = (
                (m.view(np.uint32) & np.uint32(0xFFFFE000 if cut else 0xFFFFFFFF)).view(np.float32)
                for m in (a, b)
            )
            np.testing.assert_allclose(
                p.run(target, "--tf32")[0], x.astype(np.float64) @ y.T, atol=2e-5
            )

    def test_batches_and_more_dimensions(self):
        sizes = {"b": 3, "h": 2, "m": 24, "n": 40, "k": 32, "j": 3}
        for spec in (
            "bmk,bkn->bmn",
            "mbk,nbk->bmn",
            "bmk,kn->bmn",
            "mjk,njk->mn",
            "jmk,njk->mn",
            "bhmk,bnk->hbmn",
            "mkb,knb->mnb",
        ):
            p, product, expected = einsum(spec, sizes)
            self.check(p.give(product), expected, kernels="product")

    def test_a_multiply_and_a_sum_are_a_product(self):
        a, b, p = draw(3, 40, 48), draw(3, 24, 48, seed=1), Program()
        terms = p.map("arith.mulf", p.argument(a), p.argument(b), spec="bmk,bnk->bmnk")
        p.give(p.reduce("arith.addf", terms, "bmnk->bmn"))
        self.check(p, a @ b.transpose(0, 2, 1), kernels="product")

    def test_narrow_terms_that_another_op_sums_stay_rounded(self):
        """Each product is 1 + 2^-9 + 2^-20, and the last of those is no part of an f16."""
        a, p = np.full((16, 32), 1 + 2.0**-10), Program()
        x = p.argument(a, "f16")
        terms = p.map("arith.mulf", x, x, spec="mk,nk->mnk")
        p.give(p.reduce("arith.addf", terms, "mnk->mn", start=-32.0625))
        self.check(p, np.zeros((16, 16)))

    def test_dynamic_sizes(self):
        shapes = [
            (1, 200, 136),
            (130, 70, 75),
            (300, 264, 64),
            (24, 16, 3000),
            (0, 8, 8),
            (8, 8, 0),
        ]
        for shape in sample(shapes, 3):
            p, product, expected = einsum(
                "mk,kn->mn", dict(zip("mnk", shape, strict=True)), dynamic=True
            )
            self.check(p.give(product), expected)

    def test_deep_sums_are_split(self):
        p, product, expected = einsum("mk,nk->mn", {"m": 40, "n": 48, "k": 8200})
        self.check(p.give(p.map("math.absf", product)), abs(expected), kernels="product merge")

    def test_odd_sizes_are_copied_into_aligned_rows(self):
        p, product, expected = einsum("mk,kn->mn", {"m": 130, "n": 131, "k": 133})
        self.check(p.give(product), expected, kernels="copy copy product")

    def test_large_results_with_odd_rows_are_stored_in_padded_ones(self):
        p, product, expected = einsum("mk,nk->mn", {"m": 1024, "n": 1029, "k": 16})
        self.check(p.give(p.cast(product, "f16")), expected, kernels="product( copy)?")
        for target in self.targets:
            copies = "copy" in list_launches(p.source(), target)
            self.assertEqual(copies, target.chip in ("sm90", "sm100"))

    def test_a_large_intermediate_with_odd_rows_is_padded_from_the_start(self):
        p, x, w = Program(), draw(4, 260, 1029), draw(1029, 16, most=1)
        given = p.argument(x, "f16")
        most = p.reduce("arith.maximumf", given, "bmk->bm0", -np.inf)
        centred = p.collapse(p.map("arith.subf", given, most), [[0, 1], [2]])
        p.give(p.contract("mk,kn->mn", centred, p.argument(w, "f16")))
        expected = (x - x.max(2, keepdims=True)).reshape(-1, 1029) @ w
        self.check(p, expected, kernels="rows product( merge)?")

    def test_residuals_of_many_tiles_come_through_a_ring(self):
        for schedule in ("tile = [128, 64, 32]", "tile = [64, 128, 32], swap = 1, row_peers = 2"):
            p, product, expected = einsum("mk,nk->mn", {"m": 300, "n": 136, "k": 48})
            gain, skips = draw(136), [draw(300, 136, seed=seed) for seed in (2, 3)]
            total = p.map("arith.mulf", product, p.argument(gain))
            total = p.map("arith.addf", total, p.argument(skips[0]))
            p.give(p.map("arith.addf", p.cast(total, "f16"), p.argument(skips[1], "f16")))
            p.overrule(schedule + ", stages = 2")
            for target in self.targets:
                [actual] = p.run(target, simulator=["--multiprocessors=2"])
                np.testing.assert_array_equal(actual, expected * gain + sum(skips))
                streams = "lane.acc_load" not in offload(p.source(), target)[0]
                self.assertEqual(streams, target.chip in ("sm90", "sm100"))

    def test_a_square_with_open_strides_is_not_taken_for_its_transpose(self):
        p, a = Program(), draw(16, 16)
        x = p.argument(a, "f16")
        p.layouts[x.name] = "strided<[?, ?]>"
        self.check(p.give(p.contract("mk,kn->mn", x, x), p.transpose(x, (1, 0))), a @ a, a.T)

    def test_consumers_fuse(self):
        p, product, expected = einsum("mk,kn->mn", {"m": 100, "n": 72, "k": 40})
        bias, skip = draw(72), draw(100, 72)
        biased = p.map("arith.addf", product, p.argument(bias))
        total = p.map(
            "arith.addf",
            p.cast(p.apply("arith.maximumf", biased, 0), "f16"),
            p.argument(skip, "f16"),
        )
        p.give(p.transpose(total, (1, 0)), biased)
        self.check(p, (np.maximum(expected + bias, 0) + skip).T, expected + bias, kernels="product")

    def test_producers_fuse(self):
        a, w, scales = draw(40, 72), draw(48, 72), draw(48, 1)
        for is_left in (True, False):
            p = Program()
            weights = p.map(
                "arith.mulf", p.cast(p.argument(w, "i8"), "f16"), p.argument(scales, "f16")
            )
            shifted = p.cast(p.apply("arith.addf", p.argument(a), 1), "f16")
            p.give(p.contract("nk,mk->nm" if is_left else "nk,mk->mn", weights, shifted))
            expected = (w * scales) @ (a + 1).T
            self.check(p, expected if is_left else expected.T, kernels="product")

    def test_f32_factors_of_f64_products_are_widened(self):
        a, b, p = normal(40, 48), normal(24, 48), Program()
        p.give(p.contract("mk,nk->mn", p.argument(a), p.argument(b), "f64"))
        self.check(p, a.astype("f8") @ b.astype("f8").T, atol=1e-13, kernels="product")

    def test_scales_of_blocks_leave_the_sum(self):
        """The blocks are dimensions of their own, or come from a division in the map."""
        m, n, k = 72, 256, 384
        a, b = draw(m, k), draw(n, k, seed=1)
        for block, by_division in [(128, False), (128, True), (32, True), (16, True)]:
            of_a, of_b = 2.0 ** draw(k // block, m, most=2), draw(2, k // block) / 4
            expected = (a * of_a.T.repeat(block, 1)) @ (b * np.kron(of_b, np.ones((128, block)))).T
            p, scale = Program(), "%wide = arith.extf %x0 : f8E4M3FN to f32\n"
            scale += "%r0 = arith.mulf %wide, %x1 : f32"
            codes = [p.argument(x, "f8E4M3FN") for x in (a, b)]
            scales = [p.argument(x) for x in (of_a, of_b)]
            if by_division:
                which = f"k floordiv {block}"
                factors = [
                    p.generic(["rk", place], "rk", [x, s], scale, [p.empty(x.sizes, "f32")], "rk")[
                        0
                    ]
                    for x, s, place in zip(
                        codes, scales, [[which, "r"], ["r floordiv 128", which]], strict=True
                    )
                ]
            else:
                x, y = p.expand(codes[0], [[m], [3, 128]]), p.expand(codes[1], [[2, 128], [3, 128]])
                x = p.map(scale, x, scales[0], spec="mbk,bm->mbk", element="f32")
                y = p.map(scale, y, scales[1], spec="cnbk,cb->cnbk", element="f32")
                factors = [p.collapse(x, [[0], [1, 2]]), p.collapse(y, [[0, 1], [2, 3]])]
            p.give(p.contract("mk,nk->mn", *factors))
            self.check(p, expected, kernels="product( merge)?" if block > 16 else None)
            for target in self.targets:
                said = offload(p.source(), target, "explain")[1]
                self.assertEqual("it multiplies the 8-bit floats unscaled" in said, block > 16)

    def test_scaled_steps_start_in_pairs(self):
        """The last of an odd number is left over."""
        hopper = Target.parse("sm90")
        scale = "%wide = arith.extf %x0 : f8E4M3FN to f32\n%r0 = arith.mulf %wide, %x1 : f32"
        for blocks, split in sample([(2, 1), (4, 1), (5, 1), (7, 3)], 2):
            p, a, b = Program(), draw(130, blocks, 128), draw(128, blocks, 128, seed=1)
            scales = 2.0 ** draw(130, blocks, 1, most=2)
            x = p.map(scale, p.argument(a, "f8E4M3FN"), p.argument(scales), element="f32")
            y = p.cast(p.argument(b, "f8E4M3FN"), "f32")
            p.give(p.cast(p.contract("mbk,nbk->mn", x, y), "f16"))
            p.overrule(f"tile = [64, 64, 128], stages = 4, split = {split}")
            self.assertIn("lane.in_turn", offload(p.source(), hopper)[0])
            exact = np.einsum("mbk,nbk->mn", a * scales, b)
            np.testing.assert_allclose(p.run(hopper)[0], exact, rtol=2**-11)

    def test_4_bit_weights_are_unpacked_in_the_product(self):
        m, n, k = 16, 512, 384
        a, scales = draw(m, k), draw(n, k // 128, most=9) / 8
        codes, p = np.random.default_rng(0).integers(0, 16, (n, k)), Program()
        x = p.argument(a, "f16")
        w = p.expand(p.argument(codes[:, ::2] | codes[:, 1::2] << 4, "i8"), [[n], [3, 64]])
        unpack = f"""%half = linalg.index 3 : index
            %narrow = arith.index_cast %half : index to i8
            %shift = arith.muli %narrow, {p.scalar(4, "i8")} : i8
            %shifted = arith.shrui %x0, %shift : i8
            %code = arith.andi %shifted, {p.scalar(15, "i8")} : i8
            %number = arith.uitofp %code : i8 to f16
            %centred = arith.subf %number, {p.scalar(8, "f16")} : f16
            %r0 = arith.mulf %centred, %x1 : f16"""
        room = p.empty([*w.sizes, Size(2)], "f16")
        weights = p.generic(["nbk", "nb"], "nbkh", [w, p.argument(scales, "f16")], unpack, [room])[
            0
        ]
        p.give(p.contract("mk,nk->mn", x, p.collapse(weights, [[0], [1, 2, 3]])))
        self.check(
            p, a @ ((codes - 8) * scales.repeat(128, 1)).T, kernels="(copy )?product( merge)?"
        )
        for target in self.targets:
            source, said = offload(p.source(), target)
            self.assertEqual(said, "")
            self.assertIn("lane.tile_to_acc", source)

    def test_a_gated_pair_shares_its_input(self):
        x, gate, up, p = draw(70, 64), draw(64, 96), draw(64, 96, seed=1), Program()
        given = p.argument(x, "bf16")
        halves = [
            p.cast(p.contract("mk,kn->mn", given, p.argument(w, "bf16")), "f16") for w in (gate, up)
        ]
        p.give(p.map("arith.addf", p.apply("arith.maximumf", halves[0], 0), halves[1]))
        self.check(p, np.maximum(x @ gate, 0) + x @ up, kernels="product")

    def test_views_of_operands_are_no_copies(self):
        x, w, p = draw(2, 24, 64), draw(80, 72), Program()
        given = p.argument(x, "f16", dynamic=[0, 1])
        heads = p.transpose(p.reshape(given, [*given.sizes[:2], 4, 16]), (0, 2, 1, 3))
        weights = p.transpose(p.slice(p.argument(w, "f16"), (8, 8), (40, 16)), (1, 0))
        p.give(p.contract("bmk,kn->bmn", p.collapse(heads, [[0, 1], [2], [3]]), weights))
        expected = (
            x.reshape(2, 24, 4, 16).transpose(0, 2, 1, 3).reshape(8, 24, 16) @ w[8:48, 8:24].T
        )
        self.check(p, expected)
        for target in self.targets:
            self.assertEqual(
                set(re.findall(r"gpu.func @([a-z]+)", offload(p.source(), target)[0])), {"product"}
            )

    def test_a_schedule_can_be_named(self):
        for schedule in (
            "tile = [128, 64, 32], stages = 2, row_peers = 2",
            "tile = [64, 128, 32], column_peers = 2, swap = 1",
            "tile = [80, 128, 32], row_peers = 2, column_peers = 4, swap = 1",
            "tile = [128, 48, 32], row_peers = 4, column_peers = 2, split = 2",
            "tile = [128, 16, 32], row_peers = 2, column_peers = 2",
            "tile = [16, 128, 32], split = 3, swap = 1",
        ):
            p, product, expected = einsum("mk,nk->mn", {"m": 150, "n": 136, "k": 200})
            self.check(p.give(p.cast(product, "f16")).overrule(schedule), expected)
        for target in self.targets:
            self.assertIn("tiles of 16 x 128 x 32", offload(p.source(), target, "explain")[1])


class ScheduleTest(OffloadTest):
    def test_any_number_of_multiprocessors(self):
        p, product, expected = einsum("mk,nk->mn", {"m": 300, "n": 520, "k": 640}, dynamic=True)
        for count in (1, 3, 500):
            np.testing.assert_array_equal(
                p.give(product).run(Target.parse("sm90"), simulator=[f"--multiprocessors={count}"])[
                    0
                ],
                expected,
            )

    def test_a_bad_schedule_is_refused(self):
        for schedule, message in [
            ("tile = [128, 64]", r"needs tile = \[rows, columns, depth\]"),
            ("tile = [256, 256, 64]", "do not fit in the registers"),
            ("tile = [80, 64, 64]", "wgmma takes a multiple of 64 rows"),
            ("tile = [128, 256, 64], stages = 9", "its stages must be from 2 to 4"),
            ("tile = [128, 64, 64], warps = 4", "it has 'warps'"),
        ]:
            p, product, _ = einsum("mk,nk->mn", {"m": 16, "n": 16, "k": 16})
            source = p.give(product).overrule(schedule).source()
            said = tool("lane-opt", "--lane-offload=target=sm90", stdin=source, check=False).stderr
            self.assertRegex(
                said,
                rf"<stdin>:\d+:\d+: error: this lane.schedule cannot serve on sm90: .*{message}",
            )
