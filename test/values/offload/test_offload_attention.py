"""A product, a function of its scores, a softmax and a second product become one kernel."""

import itertools
import os
import shutil
import unittest

import numpy as np
from harness import Target, assemble, sample, split_by_target, tool
from offload.linalg_program import (
    OFFLOAD_TARGETS,
    Program,
    from_array,
    list_launches,
    offload,
    to_array,
)
from offload.test_offload_rows import OffloadTest, normal
from tile_ops.attention import draw_extremes

GFX942 = Target.parse("gfx942")
PLACES = "%i = linalg.index 1 : index\n%j = linalg.index 2 : index\n"


def softmax(x):
    with np.errstate(invalid="ignore"):
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)


def attend(change, shape=(2, 70, 150, 64, 64), element="f16", dynamic=()):
    """`change(p, scores, values)` gives the logits, and their values."""
    heads, queries, keys, size, width = shape
    p, arrays = (
        Program(),
        [normal(heads, queries, size), normal(heads, keys, size)[::-1], normal(heads, keys, width)],
    )
    q, k, v = (from_array(to_array(a, element), element).astype(np.float64) for a in arrays)
    tq, tk, tv = (p.argument(a, element, dynamic) for a in (q, k, v))
    scores = p.apply("arith.mulf", p.contract("bmd,btd->bmt", tq, tk), size**-0.5)
    logits, expected = change(p, scores, q @ k.transpose(0, 2, 1) * size**-0.5)
    result = p.contract("bmt,bte->bme", p.cast(p.softmax(logits), element), tv)
    return p.give(p.cast(result, element)), softmax(expected) @ v


def plain(p, scores, values):
    return scores, values


def hide(condition, is_visible, hidden=-np.inf):
    """`condition` makes %sees of %i and %j, as `is_visible` does."""

    def change(p, scores, values):
        never = p.scalar(hidden, "f32")
        body = f"{PLACES}{condition}\n%r0 = arith.select %sees, %x0, {never} : f32"
        return p.map(body, scores), np.where(
            is_visible(*np.indices(values.shape[1:])), values, hidden
        )

    return change


def shifted(by):
    return f"%by = arith.constant {by} : index\n%last = arith.addi %i, %by : index\n%sees = arith.cmpi sle, %j, %last : index"


WINDOW = """%span = arith.constant 40 : index
%back = arith.subi %i, %j : index
%near = arith.cmpi slt, %back, %span : index
%past = arith.cmpi uge, %i, %j : index
%sees = arith.andi %near, %past : i1"""


@split_by_target
class AttentionTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def check_attention(self, change, atol=3e-3, **options):
        program, expected = attend(change, **options)
        self.check(program, expected, kernels="attention", atol=atol, compare="half")
        return program

    def test_the_spelling_of_pytorch(self):
        """Operands are widened and scaled, and a row that sees no key gives zeros."""
        sees = normal(70, 150) > 0
        sees[3] = False
        for element, result, atol in ("f16", "f16", 3e-3), ("bf16", "f32", 1e-5):
            p = Program()
            q, k, v = (
                from_array(to_array(normal(2, n, 64), element), element).astype(float)
                for n in (70, 150, 150)
            )
            tq, tk, tv = (p.cast(p.argument(own, element), "f32") for own in (q, k, v))
            scores = p.contract("bmd,btd->bmt", *(p.apply("arith.mulf", t, 0.35) for t in (tq, tk)))
            logits = p.map("arith.addf", scores, p.argument(np.where(sees, 0, -np.inf)))
            never, zero = p.scalar(-np.inf, "f32"), p.scalar(0, "f32")
            hidden = p.map(f"%r0 = arith.cmpf oeq, %x0, {never} : f32", logits, element="i1")
            weights = p.map(
                f"%r0 = arith.select %x1, {zero}, %x0 : f32",
                p.softmax(logits),
                p.reduce("arith.andi", hidden, "bmt->bm", 1),
                spec="bmt,bm->bmt",
            )
            p.give(p.cast(p.contract("bmt,bte->bme", weights, tv), result))
            expected = softmax(np.where(sees, q @ k.transpose(0, 2, 1) * 0.35**2, -np.inf))
            expected = np.nan_to_num(expected) @ v
            self.check(p, expected, kernels="attention", atol=atol, compare="half")

    def test_head_sizes_and_types(self):
        for element, size, width, atol in [
            ("f16", 128, 128, 3e-3),
            ("bf16", 40, 72, 2e-2),
            ("f32", 32, 32, 2e-6),
            ("f16", 256, 256, 3e-3),
        ]:
            program = self.check_attention(
                plain, atol, shape=(2, 50, 140, size, width), element=element
            )
            for target in self.targets[: size == 128]:
                assemble(offload(program.source(), target)[0], target)

    def test_scores_of_16_bits_keep_the_multiplies_apart(self):
        def round_off(p, scores, values):
            return p.cast(
                p.apply("arith.divf", p.cast(scores, "f16"), 5.65625), "f32"
            ), values / 5.65625

        source = self.check_attention(round_off, dynamic=[1]).source()
        if shutil.which("ptxas") and any(target.chip == "sm90" for target in self.targets):
            said = tool(
                "lane-compile",
                "--offload",
                "--target=sm90",
                "--emit=bin",
                "-o",
                os.devnull,
                stdin=source,
            ).stderr
            self.assertNotIn("serialized", said)

    def test_dynamic_lengths(self):
        for queries, keys in ((1, 300), (200, 1), (0, 5)):
            self.check_attention(plain, shape=(2, queries, keys, 64, 64), dynamic=[0, 1])

    def test_no_keys_give_zeros(self):
        p = Program()
        q, k = p.argument(normal(1, 5, 16), "f16"), p.argument(normal(1, 0, 16), "f16", [1])
        weights = p.cast(p.softmax(p.contract("bmd,btd->bmt", q, k)), "f16")
        self.check(p.give(p.contract("bmt,bte->bme", weights, k)), np.zeros((1, 5, 16)))

    def test_masks_by_place_skip_tiles(self):
        for change in (
            hide(shifted(0), lambda i, j: j <= i),
            hide(WINDOW, lambda i, j: (j <= i) & (i - j < 40)),
            # The first queries see no key, which gives NaN.
            hide(shifted(-20), lambda i, j: j <= i - 20),
        ):
            program = self.check_attention(change, shape=(1, 280, 270, 32, 32))
            for target in self.targets:
                self.assertIn(
                    "mask hides are skipped", offload(program.source(), target, "explain")[1]
                )

    def test_queries_that_a_finite_mask_blinds_take_the_mean_of_all(self):
        change = hide(shifted(-20), lambda i, j: j <= i - 20, -3e38)
        program, expected = attend(change, shape=(1, 280, 270, 32, 32))
        self.check(program, expected, kernels="attention repair", atol=3e-3, compare="half")

    def test_any_function_of_the_scores(self):
        def change(p, scores, values):
            bias, padding = normal(70, 150), np.where(normal(2, 1, 150) > 1, -3e38, 0)
            padding[1] = -3e38
            capped = p.apply("arith.mulf", p.map("math.tanh", scores), 3)
            logits = p.map(
                "arith.addf", p.map("arith.addf", capped, p.argument(bias)), p.argument(padding)
            )
            return logits, 3 * np.tanh(values) + bias + padding

        self.check_attention(change)

    def test_heads_as_a_front_end_spells_them(self):
        """The heads are reshaped and transposed, share their keys, and scale their queries."""
        q, k, v, p = normal(2, 40, 128), normal(2, 90, 64), normal(2, 90, 64)[::-1], Program()
        q, k, v = (a.astype(np.float16).astype(np.float64) for a in (q, k, v))

        def split(array, sharers):
            given = p.argument(array, "f16", [0, 1])
            return p.reshape(given, [*given.sizes[:2], 2, *sharers, 32])

        queries = p.apply("arith.mulf", p.transpose(split(q, [2]), (0, 2, 3, 1, 4)), 0.25)
        keys, values = (
            p.collapse(p.transpose(split(a, []), order), [[0, 1], [2], [3]])
            for a, order in ((k, (0, 2, 3, 1)), (v, (0, 2, 1, 3)))
        )
        scores = p.contract("bmd,bdt->bmt", p.collapse(queries, [[0, 1], [2, 3], [4]]), keys)
        weights = p.reshape(p.softmax(p.collapse(scores, [[0, 1], [2]])), scores.sizes)
        p.give(p.contract("bmt,bte->bme", p.cast(weights, "f16"), values))
        k, v = (a.reshape(2, 90, 2, 32) for a in (k, v))
        weights = softmax(np.einsum("bmghd,btgd->bghmt", q.reshape(2, 40, 2, 2, 32) / 4, k))
        expected = np.einsum("bghmt,btge->bghme", weights, v).reshape(4, 80, 32)
        self.check(p, expected, kernels="attention", atol=3e-3, compare="half")

    def test_a_dynamic_head_size_stores_the_scores_and_says_so(self):
        program, expected = attend(plain, shape=(2, 20, 24, 16, 16), dynamic=[2])
        self.check(program, expected, atol=3e-3, compare="half")
        for target in self.targets:
            self.assertNotIn("attention", list_launches(program.source(), target))
            self.assertIn("head sizes are not static", offload(program.source(), target)[1])


def rounded(values, element):
    values = values.astype(np.float32)
    if element != "bf16":
        return to_array(values, element).astype(np.float32)
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


class Source:
    """Attention, built step by step beside its values in f32. `logits` starts as the scores."""

    def __init__(self, q, k, v, element="f16", dynamic=()):
        self.p, self.element = Program(), element
        q, k, self.v = (rounded(a, element) for a in (q, k, v))
        tq, tk, self.tv = (self.p.argument(a, element, dynamic) for a in (q, k, self.v))
        self.logits, self.values = self.p.contract("bmd,btd->bmt", tq, tk), q @ k.swapaxes(1, 2)

    def scale(self, factor):
        self.logits = self.p.apply("arith.mulf", self.logits, factor)
        self.values = self.values * np.float32(factor)
        return self

    def round(self, element):
        self.logits = self.p.cast(self.p.cast(self.logits, element), "f32")
        self.values = rounded(self.values, element)
        return self

    def add(self, term, dynamic=()):
        self.logits = self.p.map("arith.addf", self.logits, self.p.argument(term, "f32", dynamic))
        self.values = self.values + term.astype(np.float32)
        return self

    def mask(self, condition, is_visible, hidden, adds=False, by=None):
        """`by` has an integer for each head, which `condition` gets as %x1."""
        never, zero = self.p.scalar(hidden, "f32"), self.p.scalar(0, "f32")
        body = f"%r0 = arith.select %sees, %x0, {never} : f32"
        if adds:
            body = f"%m = arith.select %sees, {zero}, {never} : f32\n%r0 = arith.addf %x0, %m : f32"
        more = [] if by is None else [self.p.argument(by[:, None, None], f"i{8 * by.itemsize}")]
        self.logits = self.p.map(f"{PLACES}{condition}\n{body}", self.logits, *more)
        is_seen = is_visible(*np.indices(self.values.shape[1:]))
        self.values = np.where(
            is_seen, self.values, np.float32(hidden) + (self.values if adds else 0)
        )
        return self

    def causal(self, hidden, adds=False):
        return self.mask(shifted(0), lambda i, j: j <= i, hidden, adds)

    def finish(self):
        weights = self.p.cast(self.p.softmax(self.logits), self.element)
        program = self.p.give(self.p.contract("bmt,bte->bme", weights, self.tv))
        # BLAS may leave out a zero weight, and so hide a NaN.
        return program, np.einsum("bmt,bte->bme", softmax(self.values.astype(np.float64)), self.v)


def draw(heads, queries, keys, size=16):
    return (
        normal(heads, queries, size),
        normal(heads, keys, size + 1)[..., 1:],
        normal(heads, keys, 16),
    )


LEAST = float(np.finfo(np.float32).min)
TOLERANCES = {"f16": 3e-3, "bf16": 2e-2, "f32": 1e-5}


class SourceTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def setUp(self):
        self.enterContext(np.errstate(all="ignore"))

    def check_source(self, source, kernels="attention"):
        tolerance = TOLERANCES[source.element]
        self.check(
            *source.finish(), kernels=kernels, rtol=tolerance, atol=tolerance, compare="half"
        )


@split_by_target
class MaskTest(SourceTest):
    def test_a_finite_mask_hides_nothing_from_padded_queries_nor_a_nan(self):
        """The heads have left padding, a NaN and an infinity in V, and nothing amiss."""
        q, k, v = draw(3, 200, 230)
        v[1, 229, 3], v[1, 150, 4] = np.nan, np.inf
        padding = np.zeros((3, 1, 230))
        padding[0, :, :70] = -np.inf
        for element, dynamic in sample([("f16", ()), ("f16", [1]), ("f32", ())], 2):
            source = Source(q, k, v, element, dynamic).scale(0.25).add(padding, [2] * len(dynamic))
            self.check_source(source.causal(LEAST), "attention repair")

    def test_scores_may_sink_below_a_finite_window(self):
        q, k, v = draw(1, 300, 300)
        k[..., 0], q[..., 0], q[:, 130:140, 0] = 200, 0, -200
        source = Source(q, k, v).mask(WINDOW, lambda i, j: (j <= i) & (i - j < 40), -1e4)
        self.check_source(source, "attention repair")

    def test_a_score_outweighs_a_finite_mask_that_is_added(self):
        """The last queries do not notice the key that outweighs it for the first."""
        q, k, v = draw(1, 140, 200)
        q[:, 100:, 0] = k[..., 0] = 0
        for size, hidden, kernels in [
            (1, -1e38, "attention( rows| merge)+ repair"),
            (1e19, -1e38, "attention( rows| merge)+ repair"),
            (100, -1e4, "attention"),
        ]:
            q[:, :100, 0], k[:, 199, 0] = size, 3 * size
            self.check_source(Source(q, k, v, "bf16").causal(hidden, adds=True), kernels)

    def test_minus_infinity_that_is_added_leaves_a_nan(self):
        padding, bias = np.zeros((3, 1, 200)), np.zeros((140, 200))
        padding[0, :, 199], padding[1, :, 135], bias[3, 199] = np.nan, np.inf, np.inf
        for term, kernels in (padding, "attention repair"), (bias, "attention"):
            source = Source(*draw(3, 140, 200)).add(term).causal(-np.inf, adds=True)
            self.check_source(source, kernels)

    def test_bounds_that_overflow(self):
        for bits in 32, 64:
            most, of = 2 ** (bits - 1) - 1, f"i{bits}"
            by = np.array([3, most, most - 70, -most - 1, most // 2], f"int{bits}")
            places = f"%q = arith.index_cast %i : index to {of}\n%k = arith.index_cast %j : index to {of}\n"
            for condition, sees in sample(
                [
                    (
                        f"%last = arith.addi %q, %x1 : {of}\n%sees = arith.cmpi sle, %k, %last : {of}",
                        lambda i, j, by=by: j <= i.astype(by.dtype) + by[:, None, None],
                    ),
                    (
                        f"%back = arith.subi %q, %k : {of}\n%sees = arith.cmpi slt, %back, %x1 : {of}",
                        lambda i, j, by=by: i - j < by[:, None, None],
                    ),
                ],
                1,
                salt=bits,
            ):
                source = Source(*draw(5, 100, 150)).scale(0.25)
                self.check_source(source.mask(places + condition, sees, -np.inf, by=by))

    def test_no_keys_leave_their_padding_unread(self):
        source = Source(*draw(1, 5, 0), dynamic=[1]).add(np.zeros((1, 1, 0)), [2])
        weights = source.p.cast(source.p.softmax(source.logits), "f16")
        program = source.p.give(source.p.contract("bmt,bte->bme", weights, source.tv))
        self.check(program, np.zeros((1, 5, 16)), kernels="attention")


@split_by_target
class ExtremeTest(SourceTest):
    def test_scores_and_scales_of_any_size(self):
        q, k, v = (a[0] for a in draw_extremes(60, 150, 32))
        cases = [("f16", 0.125), ("f32", 0.125)]
        cases += sample(itertools.product(("f16", "bf16"), (1, 0.3, -0.5, 0, 2e29, 1e-20)), 2)
        for element, scale in cases:
            self.check_source(Source(q, k, v, element).scale(scale))

    def test_scores_and_values_at_the_end_of_f32(self):
        q, k, v = draw(2, 8, 150)
        k[..., 0], q[...], v[0, :, 0] = 1e19, 0, 3e38
        q[1, :4, 0] = 3.3e19, -3.3e19, 1e20, -1e20
        for element in "bf16", "f32":
            self.check_source(Source(q, k, v, element))


def spell_softmax(p, x, power=None, weight=None, start=-np.inf, zero=0, largest=None, term=None):
    """The options put something else in the place of one step."""

    def keep(value):
        return value

    top = p.reduce("arith.maximumf", (largest or keep)(x), "abc->ab0", start)
    powers = (power or keep)(p.map("math.exp", p.map("arith.subf", x, top)))
    total = p.reduce("arith.addf", (term or keep)(powers), "abc->ab0", zero)
    return (weight or keep)(p.map("arith.divf", powers, total))


@split_by_target
class RoundingTest(SourceTest):
    def test_rounded_scores_stay_fused(self):
        """The scores lie 1/16 apart near 4096, where f16 has steps of 4 and bf16 of 32."""
        q, k, v = (np.round(4 * a) / 4 for a in draw(1, 140, 150))
        q[..., 0] = k[..., 0] = 64
        for source in sample(
            [
                Source(q, k, v).round("f16").scale(0.5).causal(-np.inf),
                Source(q, k, v).scale(0.5).causal(LEAST).round("f16"),
                Source(q, k, v, "bf16").scale(0.25).round("bf16"),
                Source(q, k, v, "f32").round("f16"),
            ],
            2,
        ):
            self.check_source(source)

    def test_a_softmax_in_16_bits_stays_fused(self):
        for element in "f16", "bf16":
            source = Source(*draw(1, 20, 150), element).scale(0.25)
            p = source.p
            weights = p.softmax(p.cast(source.logits, element))
            expected = softmax(rounded(source.values, element)) @ source.v
            p.give(p.contract("bmt,bte->bme", weights, source.tv))
            self.check(p, expected, kernels="attention", atol=TOLERANCES[element], compare="half")


class NearMissTest(unittest.TestCase):
    def test_what_is_no_softmax_or_rounds_otherwise_is_not_fused(self):
        def through(element):
            return lambda p: lambda x: p.cast(p.cast(x, element), "f32")

        def halve(p):
            return lambda x: p.apply("arith.mulf", x, 0.5)

        for element, option, make, says in [
            ("f16", "weight", through("f8E4M3FN"), True),
            ("f16", "weight", through("bf16"), True),
            ("f32", "weight", through("f16"), True),
            ("f16", "power", through("f8E5M2"), True),
            ("f32", "term", through("bf16"), True),
            ("f16", "term", through("f16"), True),
            ("f16", "largest", through("f8E5M2"), False),
            ("f16", "largest", halve, False),
            ("f16", "term", halve, False),
            ("f16", "zero", lambda p: 1, False),
            ("f16", "start", lambda p: 0, False),
            ("f16", "start", lambda p: "0x7FC00000", False),
        ]:
            with self.subTest(element=element, option=option):
                source = Source(*draw(1, 8, 24), element).scale(0.25)
                p = source.p
                weights = p.cast(spell_softmax(p, source.logits, **{option: make(p)}), element)
                p.give(p.contract("bmt,bte->bme", weights, source.tv))
                text, remarks = offload(p.source(), GFX942)
                self.assertNotIn("@attention", text)
                self.assertEqual("its softmax rounds more" in remarks, says)
                np.testing.assert_allclose(p.run(GFX942), p.run_as_loops(), atol=2e-3)

    def test_weights_with_a_second_user_are_stored(self):
        source = Source(*draw(1, 8, 24), "f32")
        p, weights = source.p, softmax(source.values)
        stored = p.softmax(source.logits)
        result, actual = p.give(p.contract("bmt,bte->bme", stored, source.tv), stored).run(GFX942)
        np.testing.assert_allclose(actual, weights, atol=1e-5)
        np.testing.assert_allclose(result, weights @ source.v, atol=1e-5)

    def test_a_mask_of_reused_values_is_matched_in_linear_time(self):
        lines = ["%s0 = arith.subi %i, %j : index"]
        for n in range(60):
            lines.append(f"%t{n} = arith.addi %s{n}, %s{n} : index")
            lines.append(f"%u{n} = arith.subi %i, %j : index")
            lines.append(f"%s{n + 1} = arith.subi %t{n}, %u{n} : index")
        lines.append(
            "%none = arith.constant 0 : index\n%sees = arith.cmpi sge, %s60, %none : index"
        )
        source = Source(*draw(1, 20, 20)).mask("\n".join(lines), lambda i, j: j <= i, -np.inf)
        program, expected = source.finish()
        self.assertIn("mask hides are skipped", offload(program.source(), GFX942, "explain")[1])
        np.testing.assert_allclose(program.run(GFX942, compare="half")[0], expected, atol=3e-3)
