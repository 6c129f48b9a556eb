"""Checks and times the scaled, 4-bit, grouped and sparse products, at shapes drawn with a seed."""

import itertools
import math
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from measure.library import load
from measure.timing import capture, race
from work.shapes import draw_sizes

# Each takes the number of a copy of the weights, and gives its result.
Rivals = dict[str, Callable[[int], torch.Tensor]]
SHAPES = 10
# The rivals that take only bf16 round their operands and their result.
TOLERANCE = 8e-3
ROTATED_BYTES = 160 << 20


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.half)


def call(function: Callable[..., None], *tensors: torch.Tensor) -> torch.Tensor:
    function(*tensors)
    return tensors[-1]


def scaled(library: Path, m: int, n: int, k: int) -> tuple[Rivals, torch.Tensor, int]:
    a, b = (normal(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    of_a, of_b = (
        (torch.rand(shape, device="cuda") + 0.5) / 8
        for shape in [(k // 128, m), (n // 128, k // 128)]
    )
    wide_a = a.float() * of_a.T.repeat_interleave(128, 1)
    wide_b = b.float() * of_b.repeat_interleave(128, 0).repeat_interleave(128, 1)
    ours, c = load(library, "matmul_scaled"), normal(m, n)
    rivals: Rivals = {
        "Lanewise": lambda _: call(ours, a, b, of_a, of_b, c),
        "PyTorch": lambda _: torch._scaled_mm(a, b.T, of_a.T, of_b.T, out_dtype=torch.bfloat16),
    }
    return rivals, wide_a @ wide_b.T, 1


def int4(library: Path, m: int, n: int, k: int) -> tuple[Rivals, torch.Tensor, int]:
    """Calls take turns on copies of the weights, which together are well past the cache."""
    codes = torch.randint(16, (n, k), device="cuda", dtype=torch.uint8)
    a, scales = normal(m, k), normal(n, k // 128).bfloat16().half() / 32
    weights = (codes.half() - 8) * scales.repeat_interleave(128, 1)
    w = codes[:, ::2] | codes[:, 1::2] << 4
    packed = call(load(library, "pack"), w, torch.empty_like(w))
    theirs = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    their_a, their_scales = a.bfloat16(), torch.stack([scales.T, 0 * scales.T], 2).bfloat16()
    count = -(-ROTATED_BYTES // w.numel())
    copies = [[x.clone() for x in (packed, scales, theirs, their_scales)] for _ in range(count)]
    dense = [weights.clone() for _ in range(-(-count // 4))]
    ours, c = load(library, "matmul_int4"), normal(m, n)
    rivals: Rivals = {
        "Lanewise": lambda i: call(ours, a, copies[i][0], copies[i][1], c),
        "PyTorch": lambda i: torch._weight_int4pack_mm(their_a, copies[i][2], 128, copies[i][3]),
        "cuBLAS": lambda i: a @ dense[i % len(dense)].T,
    }
    return rivals, a.float() @ weights.float().T, count


def grouped(library: Path, m: int, n: int, k: int, g: int) -> tuple[Rivals, torch.Tensor, int]:
    """The ends are random, and the second group is empty."""
    bounds = [0, *sorted(random.Random(m).sample(range(m), g - 2)), m]
    bounds.insert(1, bounds[1])
    a, b = normal(m, k), normal(g, n, k)
    ends = torch.tensor(bounds[1:], device="cuda", dtype=torch.int32)
    their_a, their_b = a.bfloat16(), b.bfloat16().mT
    ours, c = load(library, "matmul_grouped"), normal(m, n)
    rivals: Rivals = {
        "Lanewise": lambda _: call(ours, a, b, ends, c),
        "PyTorch": lambda _: torch._grouped_mm(their_a, their_b, ends),
    }
    parts = zip(itertools.pairwise(bounds), b, strict=True)
    return rivals, torch.cat([a[start:end] @ expert.T for (start, end), expert in parts]), 1


def sparse(library: Path, m: int, n: int, k: int) -> tuple[Rivals, torch.Tensor, int]:
    a, b = normal(m, k // 4, 4), normal(n, k)
    a = a.scatter(2, a.abs().argsort(2)[..., :2], 0).view(m, k)
    values, meta = normal(m, k // 2), torch.empty(m, k // 16, device="cuda", dtype=torch.int16)
    load(library, "compress")(a, values, meta)
    theirs = torch._cslt_compress(a)
    best = torch._cslt_sparse_mm_search(theirs, b.T)
    ours, c = load(library, "matmul_sparse"), normal(m, n)
    rivals: Rivals = {
        "Lanewise": lambda _: call(ours, values, meta, b, c),
        "cuSPARSELt": lambda _: torch._cslt_sparse_mm(theirs, b.T, alg_id=best),
    }
    return rivals, a @ b.T, 1


# For each size: the least, the most, and what it is a multiple of.
WEIGHTS = [(4096, 28672, 64), (4096, 14336, 128)]
KINDS: dict[
    str, tuple[Callable[..., tuple[Rivals, torch.Tensor, int]], list[tuple[int, int, int]]]
] = {
    "scaled": (scaled, [(512, 16384, 16), (1024, 16384, 128), (1024, 8192, 512)]),
    "int4, 1 to 16 rows": (int4, [(1, 16, 1), *WEIGHTS]),
    "int4, 17 to 64 rows": (int4, [(17, 64, 1), *WEIGHTS]),
    "grouped": (grouped, [(2048, 32768, 1), (1024, 7168, 128), (1024, 7168, 128), (8, 64, 1)]),
    "sparse": (sparse, [(2048, 12288, 64), (1024, 12288, 16), (2048, 8192, 128)]),
}


def compare(rivals: Rivals, expected: torch.Tensor, copies: int) -> dict[str, float]:
    """In microseconds, within CUDA graphs."""
    calls, replays = max(copies, 4), {}
    for name, rival in rivals.items():
        error = float((rival(0).float() - expected).norm() / expected.float().norm())
        if math.isnan(error) or error > TOLERANCE:
            raise AssertionError(f"{name} has a relative error of {error}")
        turns = map(rival, itertools.cycle(range(copies)))
        replays[name] = capture(partial(next, turns), calls)
    return {name: 1e3 * time / calls for name, time in race(replays, repeats=9).items()}


def measure_modern(folder: Path, seed: int) -> dict[str, dict[str, dict[str, float]]]:
    return {
        kind: {
            " x ".join(map(str, shape)): compare(
                *make(folder / f"matmul_{make.__name__}.so", *shape)
            )
            for shape in draw_sizes(f"{kind} {seed}", SHAPES, bounds)
        }
        for kind, (make, bounds) in KINDS.items()
    }
