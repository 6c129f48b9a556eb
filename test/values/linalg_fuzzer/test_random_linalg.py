"""A slice of random_linalg.py, and checks of its judge."""

import unittest
from collections import Counter

import numpy as np
from harness import BUNDLE, Target, sample, split_by_target
from linalg_fuzzer.judged_program import JudgedProgram
from linalg_fuzzer.random_graphs import RandomGraph
from offload.linalg_program import CHIPS, OFFLOAD_TARGETS
from random_linalg import BATCH, FAILED, PASSED, check, list_schedules

SEEDS = 60 if BUNDLE else 300
SM90 = Target.parse("sm90")


@split_by_target
class RandomTest(unittest.TestCase):
    def test_random_programs(self):
        for target in OFFLOAD_TARGETS:
            first, counts = CHIPS.split().index(target.chip) * SEEDS, Counter()
            # A GPU gets only the programs whose results are exact, so each runs alone.
            size = 1 if BUNDLE else BATCH
            for start in sample(range(first, first + SEEDS, size), 15):
                verdicts, lines = check(range(start, start + size), target)
                counts.update(verdicts)
                with self.subTest(first=start):
                    self.assertNotIn(FAILED, verdicts, "\n".join(lines))
            self.assertGreater(counts[PASSED], 0.9 * counts.total(), counts)


@unittest.skipIf(BUNDLE, "these need no GPU")
class JudgeTest(unittest.TestCase):
    def test_it_agrees_with_upstreams_loops(self):
        for seed in sample(range(60), 12):
            program = RandomGraph(seed, SM90)
            # Upstream cannot bufferize a slice or a concatenation of empty tensors.
            if all(all(tensor.shape) for tensor in program.tensors):
                for tensor, actual in zip(program.results, program.run_as_loops(), strict=True):
                    np.testing.assert_array_equal(program[tensor].values, actual, f"seed {seed}")

    def test_it_sees_one_rounding_in_a_sum(self):
        x, p = np.full((1, 1000), 1.0004, np.float32), JudgedProgram()
        total = p[p.reduce("arith.addf", p.cast(p.cast(p.argument(x), "f16"), "f32"), "ab->a")]
        self.assertEqual(total.admits(np.array([1000, x.sum(), np.nan])).tolist(), [1, 0, 0])

    def test_it_takes_any_order_of_a_sum(self):
        x, p = np.array([[1, 2**-24, 2**-24], [3e38, 3e38, -3e38], [np.inf, 1, 2]]), JudgedProgram()
        with np.errstate(all="ignore"):
            total = p[p.reduce("arith.addf", p.argument(x), "ab->a")]
        right = [[1, np.inf, np.inf], [1 + 2**-23, np.float32(3e38), np.inf]]
        wrong = [[1 + 2**-20, np.nan, np.nan], [np.inf, 2e38, 3e38]]
        self.assertTrue(total.admits(np.array(right)).all())
        self.assertFalse(total.admits(np.array(wrong)).any())

    def test_the_schedules_of_a_product_are_listed(self):
        p = JudgedProgram()
        a, b = (p.argument(np.ones((n, 64)), "f16") for n in (256, 512))
        schedules = list_schedules(p.give(p.contract("mk,nk->mn", a, b)), SM90)
        self.assertRegex(" ".join(schedules), "column_peers = 2")
