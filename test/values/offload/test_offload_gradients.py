"""The gradients of attention and of norms, as autograd spells them, against NumPy in f64."""

import itertools
import re

import numpy as np
from harness import Target, assemble, sample, split_by_target, tool
from offload.linalg_program import OFFLOAD_TARGETS, Program, from_array, offload, to_array
from offload.test_offload_rows import OffloadTest
from tile_ops.matmul import draw

FUSED = "attention scores scores scores"


def draw_rounded(element, *shapes):
    rng = np.random.default_rng(shapes[0])
    return [from_array(to_array(rng.standard_normal(s), element), element) for s in shapes]


class Band:
    """Query i sees the keys from i - before to i + after."""

    def __init__(self, before, after):
        self.before, self.after = before, after

    def build(self, p, scores):
        before, after = (p.scalar(n, "index") for n in (-self.before, self.after))
        body = f"""%i = linalg.index 1 : index
            %j = linalg.index 2 : index
            %ahead = arith.subi %j, %i : index
            %low = arith.cmpi sge, %ahead, {before} : index
            %high = arith.cmpi sle, %ahead, {after} : index
            %sees = arith.andi %low, %high : i1
            %r0 = arith.select %sees, %x0, {p.scalar(-np.inf, "f32")} : f32"""
        return p.map(body, scores), None

    def compute(self, scores):
        ahead = np.arange(scores.shape[2]) - np.arange(scores.shape[1])[:, None]
        return np.where((ahead >= -self.before) & (ahead <= self.after), scores, -np.inf), 1


class Plain:
    """Each kind gives the logits, and their derivative by the scores."""

    def build(self, _, scores):
        return scores, None

    def compute(self, scores):
        return scores, 1


class Capped:
    def build(self, p, scores):
        capped = p.map("math.tanh", scores)
        slope = p.apply("arith.addf", p.map("arith.negf", p.map("arith.mulf", capped, capped)), 1)
        return capped, slope

    def compute(self, scores):
        return np.tanh(scores), 1 - np.tanh(scores) ** 2


def differentiate(kind, sizes, element="bf16", dynamic=()):
    """A program of the result and the three gradients, and their exact values."""
    heads, queries, keys, size, width = sizes
    shapes = (queries, size), (keys, size), (keys, width), (queries, width)
    arrays, p = draw_rounded(element, *((heads, *own) for own in shapes)), Program()
    q, k, v, do = (p.argument(own, element, dynamic) for own in arrays)
    scale = size**-0.5

    def multiply(spec, wide, operand):
        return p.contract(spec, p.cast(wide, element), operand)

    logits, slope = kind.build(p, p.apply("arith.mulf", p.contract("bqd,bkd->bqk", q, k), scale))
    weights = p.softmax(logits)
    out = p.cast(multiply("bqk,bkd->bqd", weights, v), element)
    dv = multiply("bqk,bqd->bkd", weights, do)
    both = p.map("arith.mulf", p.contract("bqd,bkd->bqk", do, v), weights)
    mean = p.map("arith.mulf", weights, p.reduce("arith.addf", both, "bqk->bq0"))
    ds = p.map("arith.subf", both, mean)
    ds = p.apply("arith.mulf", p.map("arith.mulf", ds, slope) if slope else ds, scale)
    dq, dk = multiply("bqk,bkd->bqd", ds, k), multiply("bqk,bqd->bkd", ds, q)
    p.give(out, *(p.cast(own, element) for own in (dq, dk, dv)))

    q, k, v, do = (own.astype(np.float64) for own in arrays)
    logits, slope = kind.compute(q @ k.swapaxes(1, 2) * scale)
    weights, dp = np.exp(logits), do @ v.swapaxes(1, 2)
    weights /= weights.sum(2, keepdims=True)
    ds = weights * (dp - (weights * dp).sum(2, keepdims=True)) * slope * scale
    return p, (weights @ v, ds @ k, ds.swapaxes(1, 2) @ q, weights.swapaxes(1, 2) @ do)


@split_by_target
class AttentionGradientTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def check_gradients(self, kind, sizes, element="bf16", dynamic=(), kernels=FUSED):
        p, expected = differentiate(kind, sizes, element, dynamic)
        error = {"bf16": 1e-2, "f16": 2e-3, "f32": 1e-5}[element]
        atol = error * max(abs(own).max() for own in expected)
        self.check(p, *expected, kernels=kernels, atol=atol)
        return p

    def test_kinds_sizes_and_types(self):
        kinds = Plain(), Capped(), Band(1000, 0), Band(70, 10)
        sizes = (2, 130, 200, 64, 64), (1, 256, 256, 128, 128), (3, 37, 50, 24, 24)
        for case in sample(itertools.product(kinds, sizes, ("bf16", "f16", "f32")), 3):
            p = self.check_gradients(*case)
        for target in self.targets:
            assemble(offload(p.source(), target)[0], target)

    def test_values_of_another_size_than_the_keys(self):
        self.check_gradients(Band(90, 0), (2, 150, 150, 64, 32), kernels=FUSED + " scores")

    def test_dynamic_lengths(self):
        self.check_gradients(Band(1000, 0), (2, 140, 70, 32, 32), dynamic=(0, 1))

    def test_a_loop_keeps_the_registers_of_its_operands(self):
        """ptxas 13.0 would overwrite them, unless they have another use."""
        p = self.check_gradients(Band(1000, 0), (3, 256, 256, 64, 64))
        sm90 = Target.parse("sm90")
        ptx = tool("lane-compile", "--target", "sm90", stdin=offload(p.source(), sm90)[0]).stdout
        operands = re.findall(r"wgmma.mma_async.*?}, ({.*?})", ptx)
        kept = set(operands) & set(re.findall(r"st.shared.v4.*({.*})", ptx))
        self.assertGreaterEqual(len(kept), 8)

    def test_a_named_schedule(self):
        p, expected = differentiate(Band(40, 0), (1, 100, 100, 32, 32), "f16")
        p.overrule("rows = 32, step = 16, stages = 3")
        self.check(p, *expected, atol=1e-2)

    def test_memory_is_linear_and_hidden_tiles_are_skipped(self):
        p, _ = differentiate(Band(256, 0), (2, 1024, 1024, 64, 64))
        for target in self.targets:
            remarks = offload(p.source(), target, "explain")[1]
            self.assertEqual(remarks.count("tiles that the mask hides are skipped"), 4)
            self.assertLessEqual(int(re.search(r"(\d+) bytes of workspace", remarks)[1]), 2048 * 16)

    def test_the_statistics_of_rows_keep_their_values(self):
        """One row is wholly hidden, one has a NaN, and one has a huge logit."""
        for element in ("bf16", "f16", "f32"):
            (q, k, v), p = draw_rounded(element, (70, 32), (150, 32), (150, 32)), Program()
            bias = draw(70, 150).astype(np.float32)
            bias[3], bias[5, 140], bias[7, 9] = -np.inf, np.nan, 1e20
            scores = p.contract("qd,kd->qk", p.argument(q, element), p.argument(k, element))
            logits = p.map("arith.addf", p.apply("arith.mulf", scores, 0.25), p.argument(bias))
            most = p.reduce("arith.maximumf", logits, "qk->q0", -np.inf)
            powers = p.map("math.exp", p.map("arith.subf", logits, most))
            total = p.reduce("arith.addf", powers, "qk->q0")
            weights = p.cast(p.map("arith.divf", powers, total), element)
            p.give(p.contract("qk,kd->qd", weights, p.argument(v, element)), most, total)
            with np.errstate(invalid="ignore"):
                logits = q.astype(np.float64) @ k.T.astype(np.float64) / 4 + bias
                most = logits.max(1, keepdims=True)
                total = np.exp(logits - most).sum(1, keepdims=True)
                out = np.exp(logits - most) / total @ v
            for target in self.targets:
                actual = p.run(target)
                np.testing.assert_allclose(actual[0], out, atol=2e-2)
                np.testing.assert_allclose(actual[1:], (most, total), rtol=2e-5)
                self.assertIn("1 launch,", offload(p.source(), target, "explain")[1])


@split_by_target
class NormGradientTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def test_rows_and_columns_are_summed_in_one_pass(self):
        cases = [
            (4097, 520, ()),
            (4096, 515, ()),
            (5, 4104, (0,)),
            (1, 2048, (0,)),
            (37, 768, (0,)),
        ]
        for rows, length, dynamic in sample(cases, 2):
            x, dy, gain, p = draw(rows, length), draw(rows, length, seed=1), draw(length), Program()
            given, slope = p.argument(x, "f16", dynamic), p.argument(dy, "f16", dynamic)
            given, slope = p.cast(given, "f32"), p.cast(slope, "f32")
            scaled = p.map("arith.mulf", slope, p.argument(gain))
            mean = p.reduce("arith.addf", p.map("arith.mulf", scaled, given), "rc->r0")
            dx = p.map("arith.subf", scaled, p.map("arith.mulf", given, mean))
            dgain = p.reduce("arith.addf", p.map("arith.mulf", slope, given), "rc->c")
            p.give(dx, dgain, p.reduce("arith.addf", slope, "rc->c"))
            exact = dy * gain - x * (dy * gain * x).sum(1, keepdims=True)
            self.check(p, exact, (dy * x).sum(0), dy.sum(0), kernels="(cross merge ?)+")
