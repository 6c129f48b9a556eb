"""examples/attention.mlir and its variants on every kind of chip, against NumPy."""

import sys
import unittest

import numpy as np
from attention import draw_heads, reference, widen
from harness import ROOT, Target, run, split_by_target
from tiles import TILE_TARGETS, encode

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
        q, k, v = (encode(x, "bf16") for x in draw_heads(1, 1, 1, 30, 70, 64))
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

    def test_log_sum_exp(self):
        q, k, v = draw_heads(1, 1, 1, 80, 70, 64)
        expected, logs = reference(q, k, v, causal(q, k))

        def check(lse, out):
            np.testing.assert_allclose(lse[..., 0], logs, atol=1e-4)
            np.testing.assert_allclose(out, expected, rtol=2e-3, atol=2e-3)

        lse = np.full((1, 1, 80, 1), np.nan, np.float32)
        self.each(combine("lse"), "attention_lse", [q, k, v, lse, poison(q)], [3, 4], check)

    def test_paged(self):
        q, *_ = draw_heads(2, 1, 1, 10, 1, 64)
        _, k, v = draw_heads(4, 1, 1, 1, 128, 64)
        table = np.array([[150, 3, 1], [20, 2, -1]], np.int32)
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


class MisuseTest(unittest.TestCase):
    def test_shapes_that_do_not_fit(self):
        for shape, message in [
            ((1, 3, 2, 1, 1, 64), "key heads must divide"),
            ((1, 1, 1, 1, 1, 32), "head size must be one of"),
        ]:
            q, k, v = draw_heads(*shape)
            with self.assertRaisesRegex(AssertionError, message):
                run(SOURCE, Target("sm90", 32), "attention", [q, k, v, q], [3])

    def test_variants_that_clash_are_refused(self):
        with self.assertRaisesRegex(ValueError, "cap and window both replace !extra"):
            combine("cap", "window")
        with self.assertRaisesRegex(ValueError, "both replace the entry points"):
            combine("decode", "paged")
