"""Attention as its formula says, in f64."""

import numpy as np


def draw_heads(batch, heads, groups, queries, keys, size, spread=1.0):
    rng = np.random.default_rng([batch, heads, queries, keys, size])
    q = rng.normal(0, spread, (batch, heads, queries, size))
    k, v = rng.normal(0, 1, (2, batch, groups, keys, size))
    return (x.astype(np.float16) for x in (q, k * spread, v))


def draw_extremes(queries, keys, size):
    """Scores of both signs up to 2^35, all exact in f32. The largest of a row are tied, and lie in
    several tiles. The last two queries have an infinity and a NaN."""
    q, k, v = draw_heads(1, 1, 1, queries, keys, size)
    q[...] = k[...] = 0
    powers = np.linspace(4, 15, queries).round()
    q[..., :32] = (2**powers * (1 + np.arange(queries) % 7 / 8) * (-1) ** np.arange(queries))[
        :, None
    ]
    k[..., :32] = (2**15 - 32 * (np.arange(keys) ** 2 % 23))[:, None]
    k[..., : keys // 4, :32] = 2**14
    q[..., -2:, 0] = np.inf, np.nan
    return q, k, v


def widen(bf16_bits):
    return (bf16_bits.astype(np.uint32) << 16).view(np.float32)


@np.errstate(invalid="ignore")
def reference(q, k, v, sees=None, change=None):
    """The result and the log-sum-exp. The functions take the numbers of a query and of a key."""
    k, v = (x.astype(np.float64).repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q.astype(np.float64) @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    i, j = np.ogrid[: q.shape[2], : k.shape[2]]
    scores = change(scores, i, j) if change else scores
    scores = np.where(sees(i, j), scores, -np.inf) if sees else scores
    top = scores.max(3, keepdims=True, initial=-1e300)
    weights = np.exp(scores - top)
    total = weights.sum(3, keepdims=True)
    with np.errstate(divide="ignore"):
        return weights @ v / np.where(total == 0, 1, total), (np.log(total) + top)[..., 0]
