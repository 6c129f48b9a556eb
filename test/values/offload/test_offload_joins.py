"""Fusion through slices, pads and concatenations, and of siblings."""

import re

import numpy as np
from harness import split_by_target, tool
from offload.linalg_program import OFFLOAD_TARGETS, Program, list_kernels, offload
from offload.test_offload_rows import SM90, OffloadTest, normal, softmax
from tile_ops.matmul import draw


@split_by_target
class JoinTest(OffloadTest):
    def test_rotary_embedding_is_one_kernel_of_whole_vectors(self):
        for half in (32, 5):
            x, cos, sin = (draw(9, 2 * half, seed=n) for n in range(3))
            p = Program()
            a, c, s = (p.argument(own, "f16") for own in (x, cos, sin))
            low, high = (p.slice(a, [0, start], [9, half]) for start in (0, half))
            turned = p.concat([p.map("arith.negf", high), low], 1)
            y = p.map("arith.addf", p.map("arith.mulf", a, c), p.map("arith.mulf", turned, s))
            expected = x * cos + np.hstack([-x[:, half:], x[:, :half]]) * sin
            self.check(p.give(y), expected, kernels="map")
            if half == 32:
                self.assertEqual(list_kernels(p.source(), SM90)[0][1].count("vector.load"), 5)

    def test_maps_fuse_through_a_pad_into_a_reduction(self):
        x = normal(7, 40)
        for dynamic in ((), True):
            p = Program()
            padded = p.pad(p.map("math.exp", p.argument(x, dynamic=dynamic)), [1, 3], [0, 5], 2)
            expected = np.pad(np.exp(x), [(1, 0), (3, 5)], constant_values=2).sum(1)
            p.give(p.reduce("arith.addf", padded, "ab->a"))
            self.check(p, expected, kernels=None if dynamic else "rows", rtol=1e-5)
            self.assertNotIn("@map", offload(p.source(), SM90)[0])

    def test_a_division_stays_out_of_a_pad(self):
        x = draw(6, 8) + 20
        p = Program()
        a = p.argument(x, "i32")
        padded = p.pad(p.map("arith.divsi", a, a), [1, 0], [1, 0], 7)
        p.give(p.map("arith.addi", padded, padded))
        self.check(p, np.pad(x * 0 + 2, [(1, 1), (0, 0)], constant_values=14), kernels="map map")

    def test_a_map_fuses_through_strided_slices(self):
        x = normal(8, 64)
        p = Program()
        powers = p.map("math.exp", p.argument(x))
        even, odd = (p.slice(powers, [0, start], [8, 32], [1, 2]) for start in (0, 1))
        p.give(p.map("arith.subf", even, odd))
        self.check(p, np.exp(x[:, ::2]) - np.exp(x[:, 1::2]), kernels="map", atol=1e-5)

    def test_many_parts_are_written_in_one_launch(self):
        parts = [draw(3, n % 5 + 1, seed=n) for n in range(40)]
        p = Program()
        p.give(p.concat([p.map("arith.negf", p.argument(own)) for own in parts], 1))
        self.check(p, -np.hstack(parts), kernels="map")

    def test_products_write_their_parts_of_a_concatenation(self):
        xs, w = [draw(32, 32, seed=n) for n in range(2)], draw(32, 48)
        p = Program()
        parts = [p.contract("mk,kn->mn", p.argument(x, "f16"), p.argument(w, "f16")) for x in xs]
        self.check(
            p.give(p.concat(parts, 1)), np.hstack([x @ w for x in xs]), kernels="product product"
        )

    def test_a_cheap_producer_is_computed_by_each_user(self):
        x = draw(24, 40)
        p = Program()
        doubled = p.apply("arith.mulf", p.argument(x), 2)
        p.give(*(p.reduce("arith.addf", doubled, spec) for spec in ("ab->a", "ab->b")))
        self.check(p, 2 * x.sum(1), 2 * x.sum(0), kernels="rows columns")
        self.assertIn(" 0 bytes of workspace", offload(p.source(), SM90, "explain")[1])

    def test_reductions_of_one_input_share_a_kernel(self):
        x = draw(24, 200)
        p = Program()
        a = p.argument(x)
        p.give(p.reduce("arith.addf", a, "ab->a"), p.reduce("arith.maximumf", a, "ab->a", -np.inf))
        self.check(p, x.sum(1), x.max(1), kernels="rows")
        p.give(p.concat(list(p.results), 0))
        self.check(p, np.hstack([x.sum(1), x.max(1)]), kernels="rows")


@split_by_target
class SiblingProductTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def test_three_projections_share_a_kernel(self):
        x, ws, bias = draw(70, 64), [draw(64, 96, seed=n) for n in range(3)], draw(96)
        p = Program()
        a, b = p.argument(x, "f16"), p.argument(bias)
        products = [p.contract("mk,kn->mn", a, p.argument(w, "f16")) for w in ws]
        p.give(*(p.map("arith.addf", own, b) for own in products))
        self.check(p, *(x @ w + bias for w in ws), kernels="product")

    def test_each_listed_schedule_of_attention_is_right(self):
        q, k, v = (draw(200, 32, seed=n) / 8 for n in range(3))

        def write(schedule):
            p = Program()
            queries, keys, values = (p.argument(own, "f16") for own in (q, k, v))
            weights = p.cast(p.softmax(p.contract("qh,kh->qk", queries, keys)), "f16")
            return p.give(p.contract("qk,kh->qh", weights, values)).overrule(schedule)

        for target in self.targets:
            if target.chip not in ("sm80", "sm90", "sm100", "gfx942", "gfx1100"):
                continue
            option = f"--lane-offload=target={target.chip} wave={target.wave} explain"
            said = tool("lane-opt", option, stdin=write("").source(), check=False).stderr
            listed = re.findall(r"the model lists \{(.*)\}", said)
            self.assertGreater(len(listed), 2)
            for schedule in listed:
                with self.subTest(target=target, schedule=schedule):
                    actual = write(schedule).run(target, bundles=target == SM90)[0]
                    np.testing.assert_allclose(actual, softmax(q @ k.T) @ v, atol=1e-3)
