"""examples/attention.mlir and its variants on every kind of chip, against NumPy."""

import sys
import unittest

import numpy as np
from harness import ROOT, Target, run, sample, split_by_target
from tile_ops.attention import draw_extremes, draw_heads, reference, widen
from tile_ops.matmul import TILE_TARGETS, encode

sys.path.insert(0, str(ROOT / "examples/attention"))
from variant import combine  # noqa: E402

SOURCE = (ROOT / "examples/attention.mlir").read_text()


def causal(q, k):
    return lambda i, j: j <= i + k.shape[2] - q.shape[2]


def poison(like):
    return np.full(like.shape, np.nan, like.dtype)


class Attention(unittest.TestCase):
    def each(self, source, entry, arguments, outputs, check):
        for target in TILE_TARGETS:
            with self.subTest(target=target, entry=entry, shape=arguments[0].shape):
                check(*run(source, target, entry, arguments, outputs, compare="half"))

    def expect(self, source, entry, arguments, expected):
        """The result is the last argument, and has the shape of the first."""
        self.each(
            source,
            entry,
            [*arguments, poison(arguments[0])],
            [len(arguments)],
            lambda out: np.testing.assert_allclose(out, expected, rtol=2e-3, atol=2e-3),
        )

    def check(self, is_causal, *shape, spread=1.0, source=SOURCE):
        q, k, v = draw_heads(*shape, spread)
        expected, _ = reference(q, k, v, causal(q, k) if is_causal else None)
        self.expect(source, "attention_causal" if is_causal else "attention", [q, k, v], expected)


@split_by_target
class ExampleTest(Attention):
    def test_ragged_lengths(self):
        self.check(False, 1, 1, 1, 70, 150, 64)
        self.check(True, 1, 1, 1, 150, 290, 128)

    def test_the_tall_tile(self):
        self.check(False, 1, 1, 1, 150, 140, 64)

    def test_one_query_and_shared_key_heads(self):
        self.check(True, 2, 4, 2, 1, 9, 64)

    def test_large_scores(self):
        self.check(False, 1, 1, 1, 20, 150, 64, spread=40.0)

    def test_scores_of_any_size(self):
        q, k, v = draw_extremes(60, 150, 128)
        self.expect(SOURCE, "attention", [q, k, v], reference(q, k, v)[0])

    def test_queries_that_see_no_key(self):
        self.check(True, 1, 1, 1, 40, 5, 64)
        self.check(False, 1, 1, 1, 3, 0, 128)

    def test_a_workgroup_takes_several_blocks(self):
        source = SOURCE.replace("arith.minui %most, %tasks", "arith.constant 1")
        source = source.replace("return %is_large_chip", "%yes = arith.constant true return %yes")
        self.assertIn("%yes", source)
        self.assertNotIn("%most, %tasks", source)
        self.check(True, 1, 1, 1, 520, 140, 64, source=source)


@split_by_target
class VariantTest(Attention):
    def test_head_sizes(self):
        self.check(True, 1, 1, 1, 30, 140, 96, source=combine("size96"))
        self.check(False, 1, 1, 1, 30, 70, 256, source=combine("size256"))

    def test_bf16(self):
        q, k, v = (x.astype(np.float32) for x in draw_heads(1, 1, 1, 30, 70, 64))
        # Two queries have only scores near the ends of the range of f32.
        k[..., 0], q[..., 0], q[..., :2, :] = 1e19, 0, 0
        q[..., :2, 0] = 3e19, -3e19
        q, k, v = (encode(x, "bf16") for x in (q, k, v))
        expected, _ = reference(*map(widen, (q, k, v)))
        self.each(
            combine("bf16"),
            "attention",
            [q, k, v, q],
            [3],
            lambda out: np.testing.assert_allclose(widen(out), expected, rtol=2e-2, atol=1e-2),
        )

    def test_window(self):
        q, k, v = draw_heads(1, 1, 1, 90, 300, 64)
        expected, _ = reference(q, k, v, lambda i, j: (j <= i + 210) & (j > i + 210 - 50))
        self.expect(combine("window"), "attention_window", [q, k, v, "index=50"], expected)

    def test_windows_at_the_ends_of_their_range(self):
        q, k, v = draw_heads(1, 1, 1, 40, 5, 64)
        for window, sees in (2**63 - 1, causal(q, k)), (-(2**63), lambda i, j: j < 0):
            arguments = [q, k, v, f"index={window}"]
            self.expect(
                combine("window"), "attention_window", arguments, reference(q, k, v, sees)[0]
            )

    def test_bias(self):
        q, k, v = draw_heads(1, 2, 1, 30, 70, 64)
        slopes = np.array([0.5, 0.03], np.float32)
        expected, _ = reference(
            q, k, v, causal(q, k), lambda s, i, j: s - slopes[:, None, None] * (i + 40 - j)
        )
        self.expect(combine("bias"), "attention_bias", [q, k, v, slopes], expected)

    def test_cap(self):
        q, k, v = draw_heads(1, 1, 1, 30, 70, 64, 2.0)
        expected, _ = reference(q, k, v, causal(q, k), lambda s, i, j: 2 * np.tanh(s / 2))
        self.expect(combine("cap"), "attention_capped", [q, k, v, "f32=2"], expected)

    def test_caps_of_any_sign_and_size(self):
        q, k, v = draw_heads(1, 1, 1, 10, 20, 64)
        for cap in sample((-2.0, 0.0, 3e38), 1):
            with np.errstate(divide="ignore"):
                expected, _ = reference(
                    q, k, v, causal(q, k), lambda s, i, j, cap=cap: cap * np.tanh(s / cap)
                )
            self.expect(combine("cap"), "attention_capped", [q, k, v, f"f32={cap}"], expected)

    def test_log_sum_exp(self):
        q, k, v = draw_heads(1, 1, 1, 80, 70, 64)
        k[..., 0], q[..., 0], q[..., -4:, :] = 2**15, 0, 0
        q[..., -4:, 0] = 2**15, -(2**15), 60000, 1000
        expected, logs = reference(q, k, v, causal(q, k))

        def check(lse, out):
            np.testing.assert_allclose(lse[..., 0], logs, rtol=1e-6, atol=1e-4)
            np.testing.assert_allclose(out, expected, rtol=2e-3, atol=2e-3)

        lse = np.full((1, 1, 80, 1), np.nan, np.float32)
        self.each(combine("lse"), "attention_lse", [q, k, v, lse, poison(q)], [3, 4], check)

    def test_paged(self):
        q, *_ = draw_heads(4, 2, 2, 10, 1, 64)
        _, k, v = draw_heads(5, 2, 2, 1, 128, 64)
        table = np.array([[150, 3, 1], [20, 0, -1], [128, 4, 2], [0, 2, 2]], np.int32)
        for cache in k, v:
            cache[1, :, 22:], cache[0, :, 20:], cache[2] = np.nan, np.inf, np.nan
        expected = []
        for own, (length, *pages) in zip(q[:, None], table, strict=True):
            keys, values = (np.concatenate(x[pages], 1)[None, :, :length] for x in (k, v))
            expected.append(reference(own, keys, values, causal(own, keys))[0][0])
        self.expect(combine("paged"), "attention_paged", [q, k, v, table], expected)

    def test_packed(self):
        q, k, v = draw_heads(1, 1, 1, 100, 100, 64)
        starts = np.array([0, 7, 7, 100], np.int32)
        expected, _ = reference(q, k, v, lambda i, j: (j <= i) & ((i < 7) | (j >= 7)))
        self.expect(combine("packed"), "attention_packed", [q, k, v, starts], expected)

    def test_decoding(self):
        for keys in (600, 0):
            q, k, v = draw_heads(1, 2, 2, 4, keys, 128)
            room = [np.full((2, 4, 4, size), np.nan, np.float32) for size in (128, 1)]
            self.expect(combine("decode"), "decode", [q, k, v, *room], reference(q, k, v)[0])

    def test_decoding_scores_of_any_size(self):
        q, k, v = draw_extremes(16, 600, 128)
        room = [np.full((1, 4, 16, size), np.nan, np.float32) for size in (128, 1)]
        self.expect(combine("decode"), "decode", [q, k, v, *room], reference(q, k, v)[0])


class MisuseTest(unittest.TestCase):
    def test_shapes_that_do_not_fit(self):
        for shape, message in [
            ((1, 3, 2, 1, 1, 64), "key heads must divide"),
            ((1, 1, 1, 1, 1, 32), "head size must be one of"),
        ]:
            q, k, v = draw_heads(*shape)
            with self.assertRaisesRegex(AssertionError, message):
                run(SOURCE, Target("gfx942", 64), "attention", [q, k, v, q], [3])

    def test_arguments_that_disagree(self):
        q, page, wide = "1x2x8x64xf16", "1x1x128x64xf16", "1x2x4x128xf16"
        parts, logs = "2x4x4x128xf32", "2x4x4x1xf32"
        entries = {"": "attention", "decode": "decode"}
        cases = [
            ("", [q, q, q, "1x2x7x64xf16"], "out must have the shape of q"),
            ("", [q, q, "1x2x9x64xf16", q], "v must have the shape of k"),
            ("", [q, wide, wide, q], "k must have the head size of q"),
            ("", [q, *["2x2x8x64xf16"] * 2, q], "k must have the batch size of q"),
            ("bias", [q, q, q, "1xf32", q], "one slope for each head"),
            ("lse", [q, q, q, "1x2x7x1xf32", q], "lse must be"),
            ("packed", [q, page, page, "2xi32", q], "as many keys as queries"),
            ("packed", [q, q, q, np.int32([0, 9]), q], "starts must not fall"),
            ("paged", [q, q, q, "1x2xi32", q], "a page must have 128 keys"),
            ("paged", [q, page, page, "2x2xi32", q], "one row for each sequence"),
            ("paged", [q, page, page, np.int32([[129, 0]]), q], "length must be from 0"),
            ("paged", [q, page, page, np.int32([[5, 1]]), q], "a page that k does not have"),
            ("decode", [q, q, q, parts, logs, q], "the head size must be 128"),
            ("decode", [wide, wide, wide, "1x4x4x128xf32", logs, wide], "parts must be"),
            ("decode", [wide, wide, wide, parts, "2x3x4x1xf32", wide], "logs must have"),
        ]
        for variant, arguments, message in sample(cases, 5):
            entry = entries.get(variant, f"attention_{variant}")
            with self.subTest(message), self.assertRaisesRegex(AssertionError, message):
                run(combine(*variant.split()), Target("gfx942", 64), entry, arguments, [])

    def test_variants_that_clash_are_refused(self):
        with self.assertRaisesRegex(ValueError, "cap and window both replace !extra"):
            combine("cap", "window")
        with self.assertRaisesRegex(ValueError, "both replace the entry points"):
            combine("decode", "paged")
