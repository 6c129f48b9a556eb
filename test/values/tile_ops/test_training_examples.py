"""The examples of attention's gradients and of a state-space layer, against NumPy in f64."""

import itertools
import unittest

import numpy as np
from harness import ROOT, run, sample, split_by_target
from tile_ops.matmul import TILE_TARGETS

BACKWARD = (ROOT / "examples/attention_backward.mlir").read_text()
STATE_SPACE = (ROOT / "examples/state_space.mlir").read_text()


def draw_halves(count, *shape):
    return np.random.default_rng(0).standard_normal((count, *shape)).astype(np.float16)


def assert_near(actual, expected, share):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * abs(expected).max())


def differentiate(q, k, v, dout, causal):
    """The result, the logarithms of the rows' sums, and the three gradients."""
    q, k, v, dout = (own.astype(np.float64) for own in (q, k, v, dout))
    scale, length = q.shape[-1] ** -0.5, q.shape[1]
    scores = np.where(
        np.tri(length, k=0 if causal else length), q @ k.swapaxes(1, 2) * scale, -np.inf
    )
    lse = np.log(np.exp(scores).sum(-1))
    p, dp = np.exp(scores - lse[..., None]), dout @ v.swapaxes(1, 2)
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) * scale
    return p @ v, lse, ds @ k, ds.swapaxes(1, 2) @ q, p.swapaxes(1, 2) @ dout


@split_by_target
class TrainingExampleTest(unittest.TestCase):
    def run_backward(self, target, heads, length, size, causal, *launch):
        q, k, v, dout = draw_halves(4, heads, length, size)
        out, lse, *expected = differentiate(q, k, v, dout, causal)
        arguments = [q, k, v, out.astype(np.float16), lse.astype(np.float32), dout]
        arguments += [f"{heads}x{length}x{size}xf16"] * 3
        entry = "attention_causal_backward" if causal else "attention_backward"
        actual = run(BACKWARD, target, entry, arguments, [6, 7, 8], launch, "close")
        for own, wanted in zip(actual, expected, strict=True):
            assert_near(own, wanted, 3e-3)
        return actual

    def test_the_gradients_of_attention(self):
        cases = list(itertools.product((1, 2), (17, 128, 200), (64, 128), (False, True)))
        for target in TILE_TARGETS:
            for case in sample(cases, 2, target.chip):
                with self.subTest(target=target, case=case):
                    self.run_backward(target, *case)

    def test_they_repeat_whichever_workgroup_is_faster(self):
        for target in TILE_TARGETS:
            first, second = (
                self.run_backward(target, 1, 400, 64, True, *launch)
                for launch in (["--schedule=1"], ["--schedule=2", "--multiprocessors=2"])
            )
            np.testing.assert_array_equal(first, second)

    def test_a_state_space_layer(self):
        x, b, c = draw_halves(3, 2, 200, 64) / 2
        a = -np.random.default_rng(1).exponential([[0.02], [2]], (2, 200)).astype(np.float32)
        state, y = np.zeros((2, 64, 64)), np.zeros(x.shape)
        for t in range(200):
            state = np.exp(a[:, t, None, None]) * state + x[:, t, :, None] * b[:, t, None].astype(
                float
            )
            y[:, t] = np.einsum("hpn,hn->hp", state, c[:, t])
        for target in TILE_TARGETS:
            arguments = [x, a, b, c, "2x200x64xf16", "2x64x64xf32"]
            actual = run(STATE_SPACE, target, "state_space", arguments, [4, 5], compare="close")
            for own, wanted in zip(actual, (y, state), strict=True):
                for head in range(2):
                    assert_near(own[head], wanted[head], 2e-3)
