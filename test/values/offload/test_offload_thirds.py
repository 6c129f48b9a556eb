"""Products of f32 whose operands are cut in thirds of bf16 are as right as plain ones."""

from functools import partial

import numpy as np
from harness import Target, assemble, split_by_target, tool
from offload.linalg_program import OFFLOAD_TARGETS, Program, offload
from offload.test_offload_convolutions import (
    EXTREMES,
    GROUPED,
    NCHW,
    LayersTest,
    convolve,
    each,
    find_weight_gradient,
    transpose,
)
from offload.test_offload_rows import OffloadTest, normal

THIRDS = "tile = [128, 32, 32], thirds = 1"
LIMITS = np.finfo(np.float32)


def has_thirds(target):
    return target.chip not in ("generic", "sm75")


def multiply(a, b, schedule=THIRDS, before=None):
    p = Program()
    x, y = p.argument(a), p.argument(b)
    p.give(p.contract("mk,nk->mn", p.map(before, x) if before else x, y))
    return p.overrule(schedule) if schedule else p


def sum_in_order(a, b):
    total = np.zeros((len(a), len(b)), np.float32)
    with np.errstate(all="ignore"):
        for x, y in zip(a.T, b.T, strict=True):
            total += np.outer(x, y)
    return total


@split_by_target
class ThirdsTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def results(self, *programs):
        for target in filter(has_thirds, self.targets):
            for p in programs:
                yield p.run(target)[0]

    def test_errors_are_no_larger_than_those_of_plain_sums(self):
        """Terms of one sign would show a matrix unit's rounding toward zero."""
        for change in (abs, np.positive):
            a, b = change(normal(40, 1024)), change(normal(24, 1024))
            exact = a.astype(np.float64) @ b.T
            for actual in self.results(multiply(a, b)):
                self.assertLess(*(np.linalg.norm(c - exact) for c in (actual, sum_in_order(a, b))))

    def test_each_number_keeps_all_its_bits(self):
        a = np.random.default_rng(0).integers(0, 0x7F800000, (64, 48), np.uint32)
        a[:8] >>= np.arange(8, 32, 3, np.uint32)[:, None]
        a[8:32] %= 0x60000000
        a[32, :2] = 1, 0x7F7FFFFF
        a, one = a.view(np.float32) * np.float32([1, -1] * 24), np.eye(48, dtype=np.float32)
        for actual in self.results(multiply(a, one)):
            np.testing.assert_array_equal(actual, a)
        for actual in self.results(multiply(one, a)):
            np.testing.assert_array_equal(actual, a.T)

    def test_tiny_factors_meet_huge_ones(self):
        for small, large in ((-140, 100), (-120, 120), (-70, -70), (60, 60)):
            a, b = np.ldexp(normal(20, 40), small), np.ldexp(normal(24, 40), large)
            bound = LIMITS.eps * (abs(a.astype(np.float64)) @ abs(b.T)) * 2 + 2.0**-148
            for actual in self.results(multiply(a, b)):
                np.testing.assert_array_less(abs(actual - a.astype(np.float64) @ b.T), bound)

    def test_infinities_and_nan_reach_only_their_own_sums(self):
        a, b = normal(150, 100), normal(40, 100)
        a[5], b[6, :50] = np.round(a[5]), 0
        swapped, split = "tile = [32, 128, 32], thirds = 1, swap = 1", THIRDS + ", split = 2"
        for schedule in (THIRDS, swapped, split):
            x, y = a.copy(), b.copy()
            x[1, 3], x[2, 70], x[140, 99], y[33, 8] = np.inf, np.nan, -np.inf, np.inf
            x[3, :2], x[4, 60] = (np.inf, -np.inf), LIMITS.smallest_subnormal
            y[35, 60] = -np.inf
            expected = sum_in_order(x, y)
            programs = multiply(a, b, schedule), multiply(x, y, schedule)
            results = self.results(*programs)
            for clean, actual in zip(results, results, strict=True):
                clean[4] = actual[4]
                wanted = np.where(np.isfinite(expected), clean, expected)
                np.testing.assert_array_equal(actual, wanted)

    def test_computed_operands(self):
        """Past the edges, the logarithm is infinite."""
        a, b = abs(normal(70, 40)), normal(24, 40)
        a[3, 4] = 0
        with np.errstate(all="ignore"):
            expected = sum_in_order(np.log(a), b)
        for actual in self.results(multiply(a, b, before="math.log")):
            np.testing.assert_allclose(actual, expected, atol=2e-5)

    def test_the_matrix_unit_multiplies(self):
        source = multiply(normal(64, 64), normal(48, 64)).source()
        for target in filter(has_thirds, self.targets):
            offloaded = offload(source, target)[0]
            lowered = tool("lane-opt", "--lane-lower", stdin=offloaded)
            self.assertRegex(lowered.stdout, "mma|mfma")
            self.assertNotIn("plain arithmetic", lowered.stderr)
            assemble(offloaded, target)


class ChoiceTest(OffloadTest):
    def test_chips_with_a_fast_unit_take_thirds_unasked(self):
        source = multiply(normal(1024, 512), normal(1024, 512), schedule="").source()
        for chip in ("sm75", "sm80", "sm86", "sm90", "sm100", "gfx942", "gfx1100"):
            said = offload(source, Target.parse(chip), "explain")[1]
            self.assertEqual("in thirds" in said, chip in ("sm80", "sm90", "sm100"), chip)

    def test_a_unit_that_would_lose_bits_is_refused(self):
        source = multiply(normal(64, 64), normal(48, 64)).source()
        for chip in ("sm75", "gfx90a"):
            result = tool("lane-opt", f"--lane-offload=target={chip}", stdin=source, check=False)
            self.assertIn("thirds need operands of f32, and a matrix unit", result.stderr)


def in_thirds(write, p):
    result = write(p)
    p.overrule(THIRDS)
    return result


@split_by_target
class ThirdsOfConvolutionsTest(LayersTest):
    targets = [own for own in OFFLOAD_TARGETS if has_thirds(own)]

    def test_infinities_and_nan_stay_in_their_windows(self):
        options = [
            dict(c=20),
            dict(layout=NCHW, c=3, u=7, v=7, stride=2, pad=(3, 3), x=20, y=22),
            dict(dilation=2, dynamic="nx"),
            dict(layout=GROUPED, g=3, c=24),
        ]
        cases = each(partial(convolve, element="f32", planted=EXTREMES), *options)
        cases.append(partial(transpose, stride=1, element="f32", planted=EXTREMES))
        cases.append(partial(find_weight_gradient, element="f32", stride=2, planted=EXTREMES))
        self.check(4, *(partial(in_thirds, case) for case in cases))
