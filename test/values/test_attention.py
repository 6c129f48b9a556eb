"""examples/attention.mlir on every kind of chip, against NumPy."""

import unittest

import numpy as np
from attention import draw_heads, reference
from harness import ROOT, run, split_by_target
from tiles import TILE_TARGETS

SOURCE = (ROOT / "examples/attention.mlir").read_text()


@split_by_target
class AttentionTest(unittest.TestCase):
    def check(self, causal, batch, heads, groups, queries, keys, size, spread=1.0, source=SOURCE):
        q, k, v = draw_heads(batch, heads, groups, queries, keys, size, spread)
        sees = (lambda i, j: j <= i + keys - queries) if causal else None
        expected, _ = reference(q, k, v, sees)
        entry = "attention_causal" if causal else "attention"
        for target in TILE_TARGETS:
            with self.subTest(target=target, causal=causal, shape=q.shape, keys=keys):
                poison = np.full(q.shape, np.nan, np.float16)
                [out] = run(source, target, entry, [q, k, v, poison], [3], compare="half")
                np.testing.assert_allclose(out, expected, rtol=2e-3, atol=2e-3)

    def test_ragged_lengths(self):
        self.check(False, 1, 1, 1, 70, 270, 64)
        self.check(True, 1, 1, 1, 150, 290, 128)

    def test_one_query_and_shared_key_heads(self):
        self.check(True, 2, 2, 1, 1, 37, 64)

    def test_large_scores(self):
        self.check(False, 1, 1, 1, 20, 150, 64, spread=40.0)

    def test_queries_that_see_no_key(self):
        self.check(True, 1, 1, 1, 140, 5, 64)
        self.check(False, 1, 1, 1, 3, 0, 128)

    def test_a_workgroup_takes_several_tasks(self):
        source = SOURCE.replace(
            "%most = arith.select %tma, %multiprocessors, %all_blocks", "%most = arith.constant 1"
        )
        self.assertNotEqual(source, SOURCE)
        self.check(True, 1, 1, 1, 400, 200, 64, source=source)
