"""Times all-MiniLM-L6-v2 in f16, from examples/python/minilm.py, beside torch.compile.

The rival is the same encoder as its makers' library runs it, with PyTorch's fused
attention. Its weights are random.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import minilm
import torch
from measure.library import load
from measure.timing import capture, race
from torch import nn

WORDS, WIDTH, HEADS, INNER, LAYERS, LENGTH, BATCHES = 30522, 384, 12, 1536, 6, 128, (1, 64)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(nn.Linear(WIDTH, INNER), nn.GELU(), nn.Linear(INNER, WIDTH))
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        q, k, v = (own(x).unflatten(2, (HEADS, -1)).transpose(1, 2) for own in self.projections)
        heads = nn.functional.scaled_dot_product_attention(q, k, v, bias)
        x = self.first(x + self.mix(heads.transpose(1, 2).flatten(2)))
        return self.second(x + self.feed(x))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.types = (nn.Embedding(n, WIDTH) for n in (WORDS, LENGTH, 2))
        self.norm, self.layers = nn.LayerNorm(WIDTH), nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        x = self.norm(self.words(ids) + self.types(types) + self.places.weight)
        bias = (1 - mask[:, None, None].to(x.dtype)) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, bias)
        return x


def make_rivals(folder: Path, batch: int) -> dict[str, Callable[[], object]]:
    ids = torch.randint(WORDS, (batch, LENGTH), device="cuda")
    inputs = ids, torch.ones_like(ids), torch.zeros_like(ids)
    result = torch.empty(batch, LENGTH, WIDTH, device="cuda", dtype=torch.half)
    encoder = Encoder().cuda().half().requires_grad_(False)
    return {
        "Lanewise": partial(load(folder / "model.so", "torch_jit"), *inputs, result),
        "PyTorch": partial(encoder, *inputs),
        "torch.compile": partial(torch.compile(encoder, dynamic=False), *inputs),
    }


def measure_encoder(folder: Path) -> dict[str, dict[str, float]]:
    """In microseconds."""
    minilm.run(folder)
    results = {}
    for batch in BATCHES:
        rivals = make_rivals(folder, batch)
        times = race({name: capture(call, 1) for name, call in rivals.items()}, calls=10)
        results[f"batch {batch}"] = {name: 1e3 * time for name, time in times.items()}
    return results
