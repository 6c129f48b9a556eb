"""The layers that set the pace of decoding, in PyTorch, at shapes drawn with a seed."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from work.decoders import GROUP, Packed, Scaled
from work.shapes import draw_sizes

HEADS, KEY_HEADS, HEAD_SIZE = 32, 8, 128
WEIGHTS = [(4096, 28672, 64), (4096, 14336, 128)]
# For each kind, its number of shapes, and the least, the most and the unit of each size.
KINDS = {
    "bf16_few": (16, [(2, 16, 1), (256, 32768, 8), (512, 16384, 32)]),
    "int4_one": (6, [(1, 1, 1), *WEIGHTS]),
    "int4_few": (12, [(2, 32, 1), *WEIGHTS]),
    "int8_one": (3, [(1, 1, 1), *WEIGHTS]),
    "int8_few": (4, [(2, 32, 1), *WEIGHTS]),
    "fp8_one": (3, [(1, 1, 1), *WEIGHTS]),
    "fp8_few": (4, [(2, 32, 1), *WEIGHTS]),
    "blocks": (4, [(512, 16384, 16), (1024, 16384, 128), (1024, 8192, 512)]),
    "attention_shared": (12, [(1, 32, 1), (1024, 32768, 8)]),
    "attention_unshared": (6, [(1, 16, 1), (1024, 16384, 8)]),
}


def list_names(seed: int) -> Iterator[str]:
    for kind, (count, bounds) in KINDS.items():
        for sizes in draw_sizes(f"{kind} {seed}", count, bounds):
            yield f"{kind}.{'x'.join(map(str, sizes))}"


def parse(name: str) -> tuple[str, list[int]]:
    kind, sizes = name.split(".")
    return kind.partition("_")[0], [*map(int, sizes.split("x"))]


class Blocks(torch.nn.Module):
    """A product of fp8, with a scale for each group of a row of A, and each square of B."""

    def forward(self, a: Tensor, b: Tensor, of_a: Tensor, of_b: Tensor) -> Tensor:
        a = a.float().unflatten(1, (-1, GROUP)) * of_a.T[..., None]
        b = b.float().view(-1, GROUP, len(of_a), GROUP) * of_b[:, None, :, None]
        return (a.flatten(1) @ b.flatten(2).flatten(0, 1).T).half()


class Attention(torch.nn.Module):
    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return scaled_dot_product_attention(q, k, v, enable_gqa=True)


def build(name: str, device: str) -> tuple[torch.nn.Module, list[Tensor]]:
    """The layer and its inputs. On the CPU, those have no values."""
    kind, sizes = parse(name)

    def draw(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        if device == "cpu":
            return torch.empty(shape, dtype=dtype)
        return torch.randn(shape, device=device).to(dtype)

    if kind == "attention":
        batch, length = sizes
        heads = HEADS if "unshared" in name else KEY_HEADS
        cache = [draw(batch, heads, length, HEAD_SIZE) for _ in "kv"]
        return Attention(), [draw(batch, HEADS, 1, HEAD_SIZE), *cache]
    m, n, k = sizes
    if kind == "blocks":
        codes = [draw(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n)]
        shapes = (k // GROUP, m), (n // GROUP, k // GROUP)
        return Blocks(), [*codes, *(draw(*own, dtype=torch.float32) / 8 for own in shapes)]
    plain = torch.nn.Linear(k, n, False, "meta" if device == "cpu" else device, torch.bfloat16)
    layer = plain if kind == "bf16" else Packed(plain) if kind == "int4" else Scaled(plain, kind)
    return layer.to_empty(device=device) if device == "cpu" else layer, [draw(m, k)]
