"""Unedited models of torchvision, timm and transformers, and drawn chains of layers.

Those at even places of `MODELS` may be used for tuning, and the others are for the report.
"""

import random
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import nn

Sample = tuple[nn.Module, torch.Tensor]


def vision(name: str, batch: int) -> Sample:
    model = import_module("torchvision.models").get_model(name)
    return model, torch.randn(batch, 3, 224, 224)


def timm(name: str, batch: int) -> Sample:
    return import_module("timm").create_model(name), torch.randn(batch, 3, 224, 224)


def hub(kind: str, shape: tuple[int, ...], part: str = "", **settings: Any) -> Sample:
    """A shape of two sizes is of tokens, but for raw sound."""
    library = import_module("transformers")
    model = library.AutoModel.from_config(library.AutoConfig.for_model(kind, **settings))
    model.config.use_cache = False
    is_text = len(shape) == 2 and kind != "wav2vec2"
    return model.get_submodule(part), torch.randint(5, 999, shape) if is_text else torch.randn(
        shape
    )


def decoder(kind: str, shape: tuple[int, int], width: int, inner: int, **settings: Any) -> Sample:
    """Four layers of a large model."""
    sizes: dict[str, Any] = {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": 4,
    }
    return hub(kind, shape, vocab_size=32000, **sizes, **settings)


class Conditioned(nn.Module):
    """One step of a diffusion model, with its further inputs as buffers."""

    def __init__(self, model: nn.Module, *conditions: torch.Tensor) -> None:
        super().__init__()
        self.model = model
        for number, own in enumerate(conditions):
            self.register_buffer(f"condition_{number}", own)

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x, *self.buffers(recurse=False))


def vibevoice_head(batch: int) -> Sample:
    library = import_module("transformers.models.vibevoice.modeling_vibevoice")
    config = library.VibeVoiceConfig().diffusion_head_config
    model, condition = (
        library.VibeVoiceDiffusionHead(config),
        torch.randn(batch, config.hidden_size),
    )
    return Conditioned(model, torch.rand(batch), condition), torch.randn(batch, config.latent_size)


def omni_dit(length: int) -> Sample:
    library = import_module("transformers.models.qwen2_5_omni.modeling_qwen2_5_omni")
    model = library.Qwen2_5OmniToken2WavDiTModel(library.Qwen2_5OmniDiTConfig(num_hidden_layers=4))
    voice, speaker = torch.randn(1, 400, 80), torch.randn(1, length, 192)
    codes = torch.randint(5, 999, (1, length // 2))
    return Conditioned(model, voice, speaker, codes, torch.rand(1)), torch.randn(1, length, 80)


def heads(queries: int, keys: int) -> dict[str, int]:
    return {"num_attention_heads": queries, "num_key_value_heads": keys}


MODELS: dict[str, Callable[[], Sample]] = {
    "resnet50": partial(vision, "resnet50", 32),
    "regnet_y": partial(vision, "regnet_y_1_6gf", 32),
    "efficientnet_b0": partial(vision, "efficientnet_b0", 32),
    "mobilenet_v3": partial(vision, "mobilenet_v3_large", 8),
    "convnext_tiny": partial(timm, "convnext_tiny", 32),
    "vgg16": partial(vision, "vgg16", 16),
    "resnet50_gn": partial(timm, "resnet50_gn", 16),
    "resnetv2_gn": partial(timm, "resnetv2_50d_gn", 16),
    "vit_b": partial(vision, "vit_b_16", 64),
    "deit_small": partial(timm, "deit_small_patch16_224", 32),
    "swin_tiny": partial(timm, "swin_tiny_patch4_window7_224", 32),
    "beit_base": partial(timm, "beit_base_patch16_224", 16),
    "mixer_b": partial(timm, "mixer_b16_224", 32),
    "poolformer": partial(timm, "poolformer_s12", 32),
    "bert": partial(hub, "bert", (16, 512)),
    "distilbert": partial(hub, "distilbert", (8, 128)),
    "t5_encoder": partial(hub, "t5", (8, 512), "encoder"),
    "electra": partial(hub, "electra", (32, 256)),
    "gpt2": partial(hub, "gpt2", (8, 1024)),
    "opt": partial(hub, "opt", (4, 512)),
    "llama": partial(decoder, "llama", (1, 2048), 2048, 8192, **heads(32, 8)),
    "qwen3": partial(decoder, "qwen3", (2, 1024), 1024, 3072, **heads(16, 8)),
    "whisper_encoder": partial(hub, "whisper", (8, 80, 3000), "encoder"),
    "wav2vec2": partial(hub, "wav2vec2", (4, 80000)),
    "vibevoice_head": partial(vibevoice_head, 512),
    "omni_dit": partial(omni_dit, 1536),
    "mamba2": partial(decoder, "mamba2", (2, 1024), 768, 1536, num_heads=24, n_groups=1),
    "mamba": partial(decoder, "mamba", (64, 16), 768, 1536),
}

ACTIVATIONS = [nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Mish, nn.Hardswish]
ACTIVATIONS += [nn.LeakyReLU, nn.ELU, partial(nn.GELU, "tanh")]  # type: ignore[list-item]


def draw_chain(seed: int) -> Sample:
    """Two to six layers, on images or on rows."""
    rng = random.Random(seed)
    is_image, layers = rng.random() < 0.5, list[nn.Module]()
    widths = [16 * n for n in (1, 2, 3, 4, 6, 8, 12, 16)]
    widths = widths if is_image else [16 * n for n in widths]
    c, side = rng.choice(widths), rng.choice([14, 28, 32, 56, 64, 112])
    shape = (rng.choice([1, 8, 32]), c, side, side) if is_image else (2 ** rng.randint(5, 13), c)
    for _ in range(rng.randint(2, 6)):
        kind, f = rng.choice(["product", "activation", "other"]), rng.choice(widths)
        if kind == "activation":
            layers.append(rng.choice(ACTIVATIONS)())
        elif kind == "product":
            taps = rng.choice([1, 3, 3, 5])
            layers.append(nn.Conv2d(c, f, taps, padding=taps // 2) if is_image else nn.Linear(c, f))
            c = f
        elif is_image:
            norms = [nn.BatchNorm2d(c), nn.GroupNorm(8, c), nn.InstanceNorm2d(c)]
            layers.append(rng.choice([*norms, nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(3, 1, 1)]))
        else:
            norms = [nn.LayerNorm(c), nn.RMSNorm(c), nn.BatchNorm1d(c)]
            layers.append(rng.choice([*norms, nn.Softmax(-1), nn.LogSoftmax(-1)]))
    return nn.Sequential(*layers), torch.randn(shape)


MODELS |= {f"chain_{seed}": partial(draw_chain, seed) for seed in range(100)}


def build(name: str, dtype: torch.dtype, device: str) -> Sample:
    torch.manual_seed(0)
    with torch.device(device):
        model, x = MODELS[name]()
    return model.to(device, dtype).eval().requires_grad_(False), x.to(
        dtype
    ) if x.is_floating_point() else x
