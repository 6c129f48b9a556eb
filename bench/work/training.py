"""Attention to differentiate, and unedited models of transformers to train, all in bf16."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from work.decoders import MODELS as DECODERS

TOKENS, HIDDEN, WINDOW, CAP = 16384, 2048, 1024, 30.0
ADAMW = {"lr": 1e-4, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.01}


@dataclass
class Attention:
    """All kinds but the plain one are causal."""

    kind: str
    size: int
    length: int

    @property
    def shape(self) -> tuple[int, ...]:
        return TOKENS // self.length, HIDDEN // self.size, self.length, self.size

    @property
    def is_variant(self) -> bool:
        return self.kind not in ("plain", "causal")

    def sees(self, batch: Any, head: Any, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (j > i - WINDOW) if self.kind == "window" else j <= i

    def change(self, score: Tensor, batch: Any, head: Tensor, i: Tensor, j: Tensor) -> Tensor:
        if self.kind == "bias":
            return score - torch.exp2(-8 / self.shape[1] * (head + 1)) * (i - j)
        return CAP * torch.tanh(score / CAP) if self.kind == "cap" else score

    def __call__(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if not self.is_variant:
            return scaled_dot_product_attention(q, k, v, is_causal=self.kind == "causal")
        heads, places = (torch.arange(count, device=q.device) for count in self.shape[1:3])
        at = None, heads[:, None, None], places[:, None], places
        scores = self.change(q.float() @ k.float().mT / self.size**0.5, *at)
        return scores.masked_fill(~self.sees(*at), -torch.inf).softmax(-1).to(v.dtype) @ v


ATTENTIONS = {
    "{}.{}.{}".format(*own): Attention(*own)
    for own in [
        *itertools.product(("plain", "causal"), (64, 128), (1024, 2048, 4096, 8192, 16384)),
        *itertools.product(("window", "bias", "cap"), (64, 128), (2048, 8192)),
    ]
}

NO_DROPOUT = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
IMAGE = 3, 224, 224
# The kind of each model, its settings, and the shape of its batch.
MODELS: dict[str, tuple[str, dict[str, Any], tuple[int, ...]]] = {
    "gpt2": ("gpt2", NO_DROPOUT, (8, 1024)),
    "llama_1b": (*DECODERS["llama_1b"], (2, 2048)),
    "vit_b": ("vit", {"num_labels": 1000}, (64, *IMAGE)),
    "resnet50": ("resnet", {"num_labels": 1000}, (64, *IMAGE)),
}


def build(name: str, device: str) -> tuple[Any, Tensor, Tensor]:
    """The model, its batch and the labels. On the CPU, the weights have no values."""
    kind, settings, shape = MODELS[name]
    config, is_text = transformers.AutoConfig.for_model(kind, **settings), len(shape) == 2
    config.use_cache = False
    maker = getattr(transformers, f"AutoModelFor{'CausalLM' if is_text else 'ImageClassification'}")
    torch.manual_seed(0)
    with torch.device("meta" if device == "cpu" else device):
        model = maker.from_config(config, dtype=torch.bfloat16).train()
    if device == "cpu":
        model.to_empty(device=device).tie_weights()
    labels = torch.randint(5, 999, shape if is_text else shape[:1], device=device)
    x = labels.clone() if is_text else torch.randn(shape, device=device, dtype=torch.bfloat16)
    return model, x, labels


def make_judge(model: torch.nn.Module) -> Callable[..., Tensor]:
    """The loss, as a function of the batch, the labels, the weights and the buffers."""
    names = [name for name, _ in (*model.named_parameters(), *model.named_buffers())]

    def judge(x: Tensor, labels: Tensor, *state: Tensor) -> Tensor:
        given = dict(zip(names, state, strict=True))
        return torch.func.functional_call(model, given, x, {"labels": labels}).loss

    return judge


def start_adamw(weights: list[Tensor]) -> list[list[Tensor]]:
    """The means, the squares and the counts."""
    means, squares = ([*map(torch.zeros_like, weights)] for _ in range(2))
    return [means, squares, [own.new_zeros((), dtype=torch.float32) for own in weights]]
