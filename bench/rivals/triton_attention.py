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


def compile_attention(chip: str, size: int, keys: int, warps: int) -> bytes:
    """GCN text or a cubin, for tiles of 128 queries."""
    is_amd = chip.startswith("gfx")
    constants = {"D": size, "BM": 128, "BN": keys, "USES_TMA": not is_amd}
    signature = dict.fromkeys(("q", "k", "v", "out"), "*fp16") | {"length": "i32", "scale": "fp32"}
    aligned = {(n,): [["tt.divisibility", 16]] for n in range(5)}
    if is_amd:
        # As at run time, for tensors under 2 GiB; it allows buffer loads.
        aligned |= {(n,): [["tt.divisibility", 16], ["tt.pointer_range", 32]] for n in range(4)}
    source = triton.compiler.ASTSource(
        attention, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    target = (
        GPUTarget("hip", chip, 64 if chip.startswith("gfx9") else 32)
        if is_amd
        else GPUTarget("cuda", int(chip[2:]), 32)
    )
    options = {"num_warps": warps, "num_stages": 2, "enable_fp_fusion": True}
    code = triton.compile(source, target, options).asm
    return code["amdgcn"].encode() if is_amd else bytes(code["cubin"])
