"""Attention in Triton, compiled for a chip that need not be there."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    USES_TMA: tl.constexpr,
) -> None:
    """Whole tiles and no mask, which is the least that the loop can do."""
    head, first = tl.program_id(1) * length * D, tl.program_id(0) * BM
    own = head + (first + tl.arange(0, BM))[:, None] * D + tl.arange(0, D)
    cells = head + tl.arange(0, BN)[:, None] * D + tl.arange(0, D)
    if USES_TMA:
        keys = tl.make_tensor_descriptor(k + head, [length, D], [D, 1], [BN, D])
        values = tl.make_tensor_descriptor(v + head, [length, D], [D, 1], [BN, D])
    queries = tl.load(q + own)
    top = tl.full((BM,), -1e30, tl.float32)
    total = tl.zeros((BM,), tl.float32)
    result = tl.zeros((BM, D), tl.float32)
    for key in range(0, length, BN):
        tile = keys.load([key, 0]) if USES_TMA else tl.load(k + key * D + cells)
        scores = tl.dot(queries, tile.T)
        new_top = tl.maximum(top, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_top[:, None])
        fade = tl.exp2(top - new_top)
        top, total = new_top, total * fade + tl.sum(weights, 1)
        tile = values.load([key, 0]) if USES_TMA else tl.load(v + key * D + cells)
        result = tl.dot(weights.to(tl.float16), tile, result * fade[:, None])
    tl.store(out + own, (result / total[:, None]).to(tl.float16))


@triton.jit
def gradients(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    dout: tl.tensor,
    dk: tl.tensor,
    dv: tl.tensor,
    dq: tl.tensor,
    pairs: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    """The five products of examples/attention_backward.mlir, with no mask and no turns."""
    head = tl.program_id(1) * length
    own = (head + tl.program_id(0) * BN + tl.arange(0, BN))[:, None] * D + tl.arange(0, D)
    keys, values = tl.load(k + own), tl.load(v + own)
    of_keys, of_values = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for query in range(0, length, BM):
        rows = head + query + tl.arange(0, BM)
        cells = rows[:, None] * D + tl.arange(0, D)
        queries, slopes = tl.load(q + cells), tl.load(dout + cells)
        logs, means = tl.load(pairs + 2 * rows), tl.load(pairs + 2 * rows + 1)
        weights = tl.exp2(tl.dot(keys, queries.T) * scale - logs[None, :])
        of_scores = (weights * (tl.dot(values, slopes.T) - means[None, :]) * scale).to(tl.float16)
        of_values = tl.dot(weights.to(tl.float16), slopes, of_values)
        of_keys = tl.dot(of_scores, queries, of_keys)
        tl.atomic_add(dq + cells, tl.dot(of_scores.T, keys), sem="relaxed")
    tl.store(dk + own, of_keys.to(tl.float16))
    tl.store(dv + own, of_values.to(tl.float16))


def compile_attention(chip: str, size: int, keys: int, warps: int) -> bytes:
    """For tiles of 128 queries."""
    constants = {"D": size, "BM": 128, "BN": keys, "USES_TMA": chip.startswith("sm")}
    pointers = dict.fromkeys(("q", "k", "v", "out"), "*fp16")
    return compile_for(chip, attention, pointers, constants, warps)


def compile_gradients(chip: str, size: int, queries: int, keys: int, warps: int) -> bytes:
    pointers = dict.fromkeys(("q", "k", "v", "dout", "dk", "dv"), "*fp16")
    pointers |= dict.fromkeys(("dq", "pairs"), "*fp32")
    return compile_for(chip, gradients, pointers, {"D": size, "BM": queries, "BN": keys}, warps)


def compile_for(
    chip: str, kernel: object, pointers: dict[str, str], constants: dict[str, int], warps: int
) -> bytes:
    """GCN text or a cubin."""
    is_amd = chip.startswith("gfx")
    signature = pointers | {"length": "i32", "scale": "fp32"}
    aligned = {(n,): [["tt.divisibility", 16]] for n in range(len(pointers) + 1)}
    if is_amd:
        # As at run time, for tensors under 2 GiB; it allows buffer loads.
        for n in range(len(pointers)):
            aligned[n,].append(["tt.pointer_range", 32])
    source = triton.compiler.ASTSource(
        kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    target = (
        GPUTarget("hip", chip, 64 if chip.startswith("gfx9") else 32)
        if is_amd
        else GPUTarget("cuda", int(chip[2:]), 32)
    )
    options = {"num_warps": warps, "num_stages": 2, "enable_fp_fusion": True}
    code = triton.compile(source, target, options).asm
    return code["amdgcn"].encode() if is_amd else bytes(code["cubin"])
