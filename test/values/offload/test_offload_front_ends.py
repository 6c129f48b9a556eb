"""The values of what torch-mlir and IREE emit, unedited."""

import re
import unittest
from pathlib import Path

import numpy as np
from harness import TARGETS, run, split_by_target
from offload.linalg_program import offload, to_array

RANDOM = np.random.default_rng(0)
LOGITS, X = (RANDOM.normal(size=shape).astype(np.float32) for shape in [(2, 500), (4, 100)])


def read(name):
    return (Path(__file__).with_name("front_ends") / f"{name}.mlir").read_text()


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def descend(x, axis=-1):
    return np.argsort(-x, axis, kind="stable")


@split_by_target
class FrontEndTest(unittest.TestCase):
    targets = TARGETS

    def check(self, name, arguments, *expected):
        source = read(name)
        numbers = [len(arguments) + n for n in range(len(expected))]
        for target in self.targets:
            with self.subTest(name=name, target=target):
                actual = run(
                    source, target, "main", arguments, numbers, compare="close", flags=["--offload"]
                )
                for own, wanted in zip(actual, expected, strict=True):
                    np.testing.assert_allclose(own, wanted, rtol=1e-5, atol=1e-5)

    def test_sampling(self):
        noise = np.random.default_rng(1).exponential(size=(2, 20)).astype(np.float32)
        top = descend(LOGITS)[:, :20]
        p = softmax(np.take_along_axis(LOGITS, top, 1) / 0.8)
        drawn = (np.where(p.cumsum(1) - p > 0.9, 0, p) / noise).argmax(1, keepdims=True)
        self.check("sampler", [LOGITS, noise], np.take_along_axis(top, drawn, 1))
        below = softmax(np.sort(LOGITS)).cumsum(1) <= 0.1
        dropped = np.take_along_axis(below, LOGITS.argsort().argsort(), 1)
        self.check("top_p", [LOGITS], np.where(dropped, -np.inf, LOGITS))

    def test_jax(self):
        ties = X.round()
        self.check("jax_sort", [ties], np.sort(ties), descend(ties, 0))
        self.check("jax_top", [ties], -np.sort(-ties)[:, :5], descend(ties)[:, :5])
        self.check("jax_cumsum", [X], X.cumsum(1))
        at, updates = np.int32([3, 0, 3, -1, 2, 3, 0]), LOGITS.reshape(10, 100)[:7]
        np.add.at(sums := X.copy(), at, updates)
        self.check("jax_add", [X, at, updates], sums)
        at, updates, replaced = (
            np.int32([9, 0, 3, -1, 50, 4, 7]),
            LOGITS.reshape(4, -1)[:, :7],
            X + 0,
        )
        replaced[:, at] = updates
        self.check("jax_set", [X, at, updates.copy()], replaced)

    def test_an_expand_of_a_dynamic_size_is_no_copy(self):
        x, w = (np.round(LOGITS.ravel()[:n] * 2).reshape(-1, 8).repeat(8, 1) for n in (40, 512))
        self.check("expand", [to_array(own, "bf16") for own in (x, w)], x @ w)
        text = offload(read("expand"), self.targets[0])[0]
        self.assertEqual({*re.findall(r"gpu.func @([a-z]+)", text)} - {"merge"}, {"product"})

    def test_other_ops_of_iree(self):
        table, old, q = (
            LOGITS.ravel()[: np.prod(shape)].reshape(shape)
            for shape in [(10, 8), (3, 8), (2, 8, 16)]
        )
        at, takes = np.int32([[9], [2], [4]]), np.array([True, False, True])
        sees, names = (
            np.tril(np.ones((2, 8, 8), bool)),
            np.arange(80, dtype=np.int32).reshape(10, 8),
        )
        top = descend(table)[:, :2]
        self.check(
            "iree_ops",
            [table, at, old, takes, q, sees, names],
            np.where(takes[:, None], table[at[:, 0]], old),
            softmax(np.where(sees, q @ q.transpose(0, 2, 1) / 4, -np.inf)) @ q,
            *(np.take_along_axis(own, top, 1) for own in (table, names)),
        )
