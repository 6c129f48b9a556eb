"""C = A * B^T in Triton, with pointers and with TMA, in its best known configurations."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

BM, BN, BK, BAND = (tl.constexpr(size) for size in (128, 256, 64, 8))


@triton.jit
def place(
    tile: tl.tensor, size: tl.tensor, BM: tl.constexpr, BN: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    per_band = BAND * (size // BN)
    return (tile // per_band * BAND + tile % BAND) * BM, tile % per_band // BAND * BN


@triton.jit
def with_pointers(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    size: tl.tensor,
    a_m: tl.tensor,
    a_k: tl.tensor,
    b_n: tl.tensor,
    b_k: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    HELD: tl.constexpr,
) -> None:
    m, n = place(tl.program_id(0), size, BM, BN)
    rows, columns, depth = m + tl.arange(0, BM), n + tl.arange(0, BN), tl.arange(0, BK)
    a += rows[:, None] * a_m + depth[None, :] * a_k
    b += depth[:, None] * b_k + columns[None, :] * b_n
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(size // BK):
        total = tl.dot(tl.load(a), tl.load(b), total)
        a += BK * a_k
        b += BK * b_k
    tl.store(c + rows[:, None] * size + columns[None, :], total.to(tl.bfloat16))


@triton.jit
def with_tma(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    size: tl.tensor,
    A_IS_ROW: tl.constexpr,
    B_IS_ROW: tl.constexpr,
    HALVES: tl.constexpr,
) -> None:
    tiles = (size // BM) * (size // BN)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        m, n = place(tile, size, BM, BN)
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(size // BK):
            lhs = a.load([m, step * BK]) if A_IS_ROW else a.load([step * BK, m]).T
            rhs = b.load([n, step * BK]).T if B_IS_ROW else b.load([step * BK, n])
            total = tl.dot(lhs, rhs, total)
        result = total.to(tl.bfloat16)
        if HALVES:
            left, right = result.reshape(BM, 2, BN // 2).permute(0, 2, 1).split()
            c.store([m, n], left)
            c.store([m, n + BN // 2], right)
        else:
            c.store([m, n], result)


def describe(matrix: torch.Tensor, rows: int, columns: int) -> TensorDescriptor:
    if matrix.is_contiguous():
        return TensorDescriptor.from_tensor(matrix, [rows, columns])
    return TensorDescriptor.from_tensor(matrix.T, [columns, rows])


def by_pointers(
    a: torch.Tensor,
    b: torch.Tensor,
    c: torch.Tensor,
    tile: tuple[int, int, int],
    warps: int,
    stages: int,
    held: bool = False,
) -> Callable[[], object]:
    """`held` keeps Triton from finding a kernel that it compiled with wgmma."""
    size = len(c)
    launch = with_pointers[(size // tile[0] * (size // tile[1]),)]
    arguments = a, b, c, size, *a.stride(), *b.stride(), *tile, held
    return partial(launch, *arguments, num_warps=warps, num_stages=stages)


def choices_without_wgmma(
    a: torch.Tensor, b: torch.Tensor, c: torch.Tensor
) -> dict[str, Callable[[], object]]:
    settings = ((128, 256, 64), 8, 3), ((128, 128, 64), 4, 3), ((128, 128, 32), 4, 4)
    found = {str(setting): by_pointers(a, b, c, *setting, held=True) for setting in settings}
    with patch.dict(os.environ, DISABLE_MMA_V3="1"):
        for call in found.values():
            kernel: Any = call()
            if "wgmma" in kernel.asm["ptx"]:
                raise AssertionError("this Triton cannot be held to mma.sync")
    return found


def choices(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> dict[str, Callable[[], object]]:
    """For square matrices of whole bands of tiles."""
    size, bm, bn, bk = len(c), BM.value, BN.value, BK.value
    resident = torch.cuda.get_device_properties().multi_processor_count
    found: dict[str, Callable[[], object]] = {"pointers": by_pointers(a, b, c, (bm, bn, bk), 8, 3)}
    # A fourth stage leaves room to store only half a tile at a time.
    for stages, halves in ((3, False), (4, True)):
        descriptors = describe(a, bm, bk), describe(b, bn, bk), describe(c, bm, bn >> halves)
        flags = a.is_contiguous(), b.is_contiguous(), halves
        found[f"TMA, {stages} stages"] = partial(
            with_tma[(resident,)], *descriptors, size, *flags, num_warps=8, num_stages=stages
        )
    return found
