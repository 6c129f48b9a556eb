"""Unedited decoders of transformers with a static cache, in the shapes of well-known models."""

import sys
from typing import Any

import torch
import transformers
from counts.assembly import ROOT

sys.path.append(str(ROOT / "examples/python"))
from decoder import Step

CACHED, ROOM, PREFILL, GROUP = 1024, 128, 2048, 128
BYTES = {"int8": torch.int8, "fp8": torch.float8_e4m3fn}


def shape(
    width: int, inner: int, layers: int, heads: int, words: int, ties: bool
) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": 8,
        "vocab_size": words,
        "tie_word_embeddings": ties,
    }


# Only the two of Llama have served for tuning.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama_1b": ("llama", shape(2048, 8192, 16, 32, 128256, ties=True)),
    "llama_8b": ("llama", shape(4096, 14336, 32, 32, 128256, ties=False)),
    "qwen3_2b": ("qwen3", shape(2048, 6144, 28, 16, 151936, ties=True)),
    "gemma_2b": ("gemma", shape(2048, 16384, 18, 8, 256000, True) | {"num_key_value_heads": 1}),
    "gpt2": ("gpt2", {"n_positions": CACHED + ROOM}),
}
CASES = [f"llama_{size}.{batch}" for size in ("1b", "8b") for batch in (1, 8, 32)]
CASES += [f"llama_8b.{kind}.{batch}" for kind in ("int4", *BYTES) for batch in (1, 8, 32)]
CASES += ["llama_1b.prefill", "qwen3_2b.1", "gemma_2b.1", "gpt2.1"]


class Packed(torch.nn.Module):
    """A layer with codes of 4 bits, two to a byte. Each group has a scale and a zero point."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        rows, columns = layer.weight.shape
        self.bias, like = layer.bias, layer.weight
        codes = like.new_empty(rows, columns // 2, dtype=torch.uint8).random_()
        self.codes = torch.nn.Parameter(codes, requires_grad=False)
        groups = rows, columns // GROUP, 1
        self.scales = torch.nn.Parameter(like.new_empty(groups).uniform_(0.002, 0.006))
        self.zeros = torch.nn.Parameter(like.new_empty(groups).random_(7, 9))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        codes = torch.stack([self.codes & 15, self.codes >> 4], -1).view(len(self.codes), -1, GROUP)
        weight = (codes.to(x.dtype) - self.zeros) * self.scales
        return torch.nn.functional.linear(x, weight.flatten(1), self.bias)


class Scaled(torch.nn.Module):
    """A layer with codes of 8 bits, and a scale for each row."""

    def __init__(self, layer: torch.nn.Linear, kind: str) -> None:
        super().__init__()
        self.bias, like = layer.bias, layer.weight
        codes = torch.randn_like(like).mul(30).clamp(-127, 127).to(BYTES[kind])
        self.codes = torch.nn.Parameter(codes, requires_grad=False)
        self.scales = torch.nn.Parameter(like.new_empty(len(like), 1).uniform_(4e-4, 8e-4))

    def widen(self, dtype: torch.dtype) -> torch.Tensor:
        return self.codes.to(dtype) * self.scales

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x, self.widen(x.dtype), self.bias)


def pack(model: torch.nn.Module, kind: str) -> None:
    for parent in [*model.modules()]:
        for name, layer in parent.named_children():
            if isinstance(layer, torch.nn.Linear):
                setattr(parent, name, Scaled(layer, kind) if kind in BYTES else Packed(layer))


def build(case: str, device: str) -> tuple[Step, torch.Tensor]:
    """The step and its tokens. On the CPU, the weights have no values and take no memory."""
    name, *codes, work = case.split(".")
    kind, settings = MODELS[name]
    config = transformers.AutoConfig.for_model(kind, **settings)
    torch.manual_seed(0)
    with torch.device("meta" if device == "cpu" else device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    if codes:
        pack(model, *codes)
    if device == "cpu":
        model.to_empty(device=device).tie_weights()
    batch, count = (int(work) if work.isdigit() else 1), (PREFILL if work == "prefill" else 1)
    step = Step(model.eval().requires_grad_(False), batch, max(count, CACHED + ROOM))
    return step, torch.randint(5, 999, (batch, count), device=device)


def count_bytes(step: Step) -> int:
    """Of the weights and the cache that a step must read. It needs few rows of an embedding."""
    head = getattr(step.model.get_output_embeddings(), "weight", None)
    tables = [own.weight for own in step.modules() if isinstance(own, torch.nn.Embedding)]
    weights = sum(own.nbytes for own in step.parameters())
    cache = sum(2 * own.keys[:, :, :CACHED].nbytes for own in step.cache.layers)
    return weights - sum(own.nbytes for own in tables if own is not head) + cache
