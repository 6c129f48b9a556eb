"""Four convolutional networks in plain PyTorch, as their papers describe them.

The same definition is exported to linalg and run as the rival, so no library of models is needed.
"""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*layers), shortcut or nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.branch(x) + self.shortcut(x)


class ChannelsLast(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Scale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.full((width,), 0.5))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.gain * x


def convolve(c: int, f: int, taps: int, stride: int = 1, groups: int = 1) -> nn.Module:
    """With its batch norm."""
    layer = nn.Conv2d(c, f, taps, stride, taps // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(f))


def pool() -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten()]


def resnet50() -> nn.Module:
    layers, c = [convolve(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride, f = 2 if block == 0 and width > 64 else 1, 4 * width
            branch = [convolve(c, width, 1), nn.ReLU(), convolve(width, width, 3, stride)]
            branch += [nn.ReLU(), convolve(width, f, 1)]
            shortcut = convolve(c, f, 1, stride) if block == 0 else None
            layers += [Residual(*branch, shortcut=shortcut), nn.ReLU()]
            c = f
    return nn.Sequential(*layers, *pool(), nn.Linear(c, 1000))


def mobilenet_v2() -> nn.Module:
    layers, c = [convolve(3, 32, 3, 2), nn.ReLU6()], 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for f, blocks, stride in stages:
        for block in range(blocks):
            wide = c if f == 16 else 6 * c
            branch = [convolve(c, wide, 1), nn.ReLU6()] if wide != c else []
            branch += [convolve(wide, wide, 3, 1 if block else stride, wide), nn.ReLU6()]
            branch += [convolve(wide, f, 1)]
            layers += [Residual(*branch)] if block else branch
            c = f
    return nn.Sequential(*layers, convolve(c, 1280, 1), nn.ReLU6(), *pool(), nn.Linear(1280, 1000))


def convnext_tiny() -> nn.Module:
    def norm(c: int) -> nn.Module:
        return nn.LayerNorm(c, 1e-6)

    layers: list[nn.Module] = [nn.Conv2d(3, 96, 4, 4), ChannelsLast(norm(96))]
    for c, blocks in (96, 3), (192, 3), (384, 9), (768, 3):
        if c > 96:
            layers += [ChannelsLast(norm(c // 2)), nn.Conv2d(c // 2, c, 2, 2)]
        for _ in range(blocks):
            feed = norm(c), nn.Linear(c, 4 * c), nn.GELU(), nn.Linear(4 * c, c), Scale(c)
            layers.append(Residual(nn.Conv2d(c, c, 7, padding=3, groups=c), ChannelsLast(*feed)))
    return nn.Sequential(*layers, *pool(), norm(768), nn.Linear(768, 1000))


def convolve_twice(c: int, f: int) -> nn.Module:
    return nn.Sequential(convolve(c, f, 3), nn.ReLU(), convolve(f, f, 3), nn.ReLU())


class Level(nn.Module):
    """One level of a U-Net, around all those below it."""

    def __init__(self, c: int, f: int, depth: int) -> None:
        super().__init__()
        self.down, self.up = convolve_twice(c, f), convolve_twice(2 * f, f)
        self.below = Level(f, 2 * f, depth - 1) if depth > 1 else convolve_twice(f, 2 * f)
        self.grow = nn.ConvTranspose2d(2 * f, f, 2, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.down(x)
        return self.up(torch.cat([x, self.grow(self.below(functional.max_pool2d(x, 2)))], 1))


def unet() -> nn.Module:
    return nn.Sequential(Level(3, 64, 4), nn.Conv2d(64, 2, 1))


# With the width of an image.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "resnet50": (resnet50, 224),
    "mobilenet_v2": (mobilenet_v2, 224),
    "convnext_tiny": (convnext_tiny, 224),
    "unet": (unet, 256),
}


def settle(network: nn.Module, images: torch.Tensor) -> nn.Module:
    """Draws the gain and the bias of each batch norm, and takes its statistics from `images`.

    Biases are mostly positive, as a network that cuts off half of each layer amplifies roundings.
    """
    for norm in network.requires_grad_(False).modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.weight.uniform_(0.5, 1)
            norm.bias.uniform_(0, 1)
            norm.momentum = 1
    network.train()(images)
    return network.eval()


class Function(nn.Module):
    """A network as a function of an image and then of all its weights."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        # In a list, its weights are not this module's.
        self.hidden = [network]
        self.weights = {k: v for k, v in network.state_dict().items() if v.is_floating_point()}

    def forward(self, x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        given = dict(zip(self.weights, weights, strict=True))
        return torch.func.functional_call(self.hidden[0], given, x)


def export(name: str, batch: int) -> str:
    """As linalg on tensors of bf16, by torch-mlir with its default decompositions."""
    from torch_mlir import fx

    build, width = NETWORKS[name]
    with torch.device("meta"):
        function = Function(build().bfloat16().eval())
        image = torch.empty(batch, 3, width, width, dtype=torch.bfloat16)
    arguments = image, *function.weights.values()
    module = fx.export_and_import(
        function, *arguments, output_type="linalg-on-tensors", func_name=f"{name}_{batch}"
    )
    return str(module)
