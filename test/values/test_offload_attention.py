"""A product, a function of its scores, a softmax and a second product become one kernel."""

import os
import shutil

import numpy as np
from harness import assemble, split_by_target, tool
from linalg_program import OFFLOAD_TARGETS, Program, from_array, list_launches, offload, to_array
from test_offload_rows import OffloadTest, normal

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
            # The first queries see no key, which gives NaN or else the mean of all.
            hide(shifted(-20), lambda i, j: j <= i - 20),
            hide(shifted(-20), lambda i, j: j <= i - 20, -3e38),
        ):
            program = self.check_attention(change, shape=(1, 280, 270, 32, 32))
            for target in self.targets:
                self.assertIn(
                    "mask hides are skipped", offload(program.source(), target, "explain")[1]
                )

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
