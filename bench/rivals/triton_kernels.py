"""The timed operations and the examples, in Triton."""

import triton
import triton.language as tl

WORKS = ("sum", "scan", "max", "sum8", "argmax", "sum64", "sort")


@triton.jit
def apply(x: tl.tensor, WORK: tl.constexpr) -> tl.tensor:
    """Each row of `x` is one subgroup."""
    if WORK == "scan":
        r = tl.cumsum(x, 1)
    elif WORK == "sort":
        r = tl.sort(x, 1)
    elif WORK == "max":
        r = tl.max(x, 1, keep_dims=True)
    elif WORK == "argmax":
        best, at = tl.max(x, 1, return_indices=True, keep_dims=True)
        r = (best.to(tl.int32, bitcast=True) ^ at).to(tl.float32, bitcast=True)
    else:
        r = tl.sum(x, 1, keep_dims=True)
    return r


@triton.jit(do_not_specialize=["rounds"])
def repeat(
    source: tl.tensor,
    out: tl.tensor,
    rounds: tl.tensor,
    WORK: tl.constexpr,
    WAVES: tl.constexpr,
    WAVE: tl.constexpr,
) -> None:
    """The loop of cases.py."""
    at = (tl.program_id(0) * WAVES + tl.arange(0, WAVES)[:, None]) * WAVE + tl.arange(0, WAVE)[
        None, :
    ]
    if WORK == "sum8":
        at = at[:, :, None] * 8 + tl.arange(0, 8)[None, None, :]
    first = tl.load(source + at)
    x = first
    for _ in range(rounds):
        x = apply(x, WORK) + first
    tl.store(out + at, x)


@triton.jit
def once(
    source: tl.tensor, out: tl.tensor, WORK: tl.constexpr, WIDTH: tl.constexpr, WAVE: tl.constexpr
) -> None:
    """One subgroup and one round, for counting instructions. With no work, a copy."""
    at = tl.arange(0, WAVE)[None, :]
    if WIDTH > 1:
        at = at[:, :, None] * WIDTH + tl.arange(0, WIDTH)[None, None, :]
    x = tl.load(source + at)
    if WORK != "":
        x = tl.broadcast_to(apply(x, WORK), x.shape)
    tl.store(out + at, x)


@triton.jit
def tile(ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    return (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * COLUMNS + tl.arange(
        0, COLUMNS
    )[None, :]


@triton.jit
def cumsum(x: tl.tensor, y: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> None:
    tl.store(y + tile(ROWS, COLUMNS), tl.cumsum(tl.load(x + tile(ROWS, COLUMNS)), 1))


@triton.jit
def route(
    scores: tl.tensor, top: tl.tensor, experts: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    """`topk` gives no indices, so each rides below its order-preserving key."""
    bits = tl.load(scores + tile(ROWS, COLUMNS)).to(tl.int32, bitcast=True)
    keys = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    best = tl.topk((keys.to(tl.int64) << 32) | (COLUMNS - 1 - tl.arange(0, COLUMNS)[None, :]), 8)
    keys = (best >> 32).to(tl.int32)
    tl.store(top + tile(ROWS, 8), (keys ^ ((keys >> 31) & 0x7FFFFFFF)).to(tl.float32, bitcast=True))
    tl.store(experts + tile(ROWS, 8), COLUMNS - 1 - best.to(tl.int32))
