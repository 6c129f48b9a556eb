"""Draws convolutions and poolings from the layers of real networks, and from around them."""

import math
import random
from dataclasses import dataclass, replace

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    """`c` channels of `image` become `f`. A gradient has the sizes of its forward convolution."""

    c: int
    f: int
    image: Shape
    taps: Shape
    stride: Shape
    pad: Shape
    dilation: int = 1
    groups: int = 1
    n: int = 1
    # Or "transposed", "input_gradient", "weight_gradient", "max" or "average".
    work: str = "conv"
    channels_last: bool = False
    has_bias: bool = False

    @property
    def name(self) -> str:
        def spell(sizes: Shape) -> str:
            return "x".join(map(str, sizes if len(set(sizes)) > 1 else sizes[:1]))

        parts = [self.work, *["nhwc"] * self.channels_last, f"n{self.n}_c{self.c}"]
        parts += [f"f{self.f}"] * (self.f != self.c) + ["x".join(map(str, self.image))]
        parts += [f"k{spell(self.taps)}s{spell(self.stride)}p{spell(self.pad)}"]
        parts += [f"d{self.dilation}"] * (self.dilation > 1)
        parts += [f"g{self.groups}"] * (self.groups > 1) + ["b"] * self.has_bias
        return "_".join(parts)

    @property
    def is_pooling(self) -> bool:
        return self.work in ("max", "average")

    @property
    def is_depthwise(self) -> bool:
        return self.c == self.f == self.groups

    @property
    def spans(self) -> Shape:
        return tuple((taps - 1) * self.dilation + 1 for taps in self.taps)

    @property
    def places(self) -> Shape:
        """The size of the output's image. A transposed layer multiplies that by its stride."""
        axes = zip(self.image, self.spans, self.stride, self.pad, strict=True)
        if self.work == "transposed":
            return tuple(size * stride for size, _, stride, _ in axes)
        return tuple((size + 2 * pad - span) // stride + 1 for size, span, stride, pad in axes)

    @property
    def shapes(self) -> list[Shape]:
        """Of each argument, and then of the result, in PyTorch's order of axes."""
        x, y = (self.n, self.c, *self.image), (self.n, self.f, *self.places)
        outer, inner = (self.c, self.f) if self.work == "transposed" else (self.f, self.c)
        w = (outer, inner // self.groups, *self.taps)
        if self.work.endswith("gradient"):
            return [y, x, w, x if self.work == "input_gradient" else w]
        return [x, y] if self.is_pooling else [x, w, *[(self.f,)] * self.has_bias, y]

    @property
    def orders(self) -> list[Shape]:
        """For each of `shapes`, its axes in the order in which they lie in memory."""
        orders = [tuple(range(len(shape))) for shape in self.shapes]
        if self.channels_last:
            spatial = orders[0][2:]
            orders = [(0, *spatial, 1) if len(order) > 1 else order for order in orders]
            # These have no named op whose filter is ordered like the image.
            if self.is_depthwise or (len(spatial) == 3 and not self.is_pooling):
                orders[1] = (*spatial, 1, 0)
        return orders

    @property
    def multiplies(self) -> int:
        pixels = math.prod(self.image if self.work == "transposed" else self.places)
        depth = 1 if self.is_pooling else self.c // self.groups
        return self.n * pixels * self.f * depth * math.prod(self.taps)

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))


def layer(
    c: int,
    f: int,
    image: Shape,
    taps: int | Shape,
    stride: int | Shape = 1,
    dilation: int = 1,
    groups: int = 1,
    pad: int | None = None,
) -> Layer:
    """Unless `pad` is given, it keeps the image's size, but for the stride."""
    taps, stride = ((own,) * len(image) if isinstance(own, int) else own for own in (taps, stride))
    pads = tuple(
        max((k - 1) * dilation + 2 - s, 0) // 2 if pad is None else pad
        for k, s in zip(taps, stride, strict=True)
    )
    return Layer(c, f, image, taps, stride, pads, dilation, groups)


def depthwise(c: int, image: Shape, taps: int, stride: int = 1, dilation: int = 1) -> Layer:
    return layer(c, c, image, taps, stride, dilation, c)


def pooling(work: str, c: int, image: Shape, taps: int, stride: int, pad: int = 0) -> Layer:
    return replace(layer(c, c, image, taps, stride, pad=pad), work=work)


# fmt: off
LINES = [
    # Whisper, wav2vec 2.0, HiFi-GAN and WaveNet.
    layer(80, 512, (3000,), 3), layer(512, 512, (3000,), 3, 2), layer(512, 512, (8000,), 3, 2, pad=0),
    layer(128, 128, (16384,), 7, dilation=3), layer(256, 256, (2048,), 11), layer(64, 128, (16000,), 3, dilation=8),
]
PLANES = [
    # ResNet.
    layer(3, 64, (224, 224), 7, 2), layer(64, 64, (56, 56), 3), layer(64, 256, (56, 56), 1), layer(256, 64, (56, 56), 1),
    layer(128, 128, (56, 56), 3, 2), layer(128, 128, (28, 28), 3), layer(256, 512, (56, 56), 1, 2),
    layer(256, 256, (14, 14), 3), layer(1024, 256, (14, 14), 1), layer(512, 512, (7, 7), 3), layer(512, 2048, (7, 7), 1),
    # VGG, AlexNet and Inception.
    layer(3, 64, (224, 224), 3), layer(128, 256, (56, 56), 3), layer(512, 512, (28, 28), 3), layer(64, 192, (27, 27), 5),
    layer(160, 192, (17, 17), (1, 7)), layer(288, 384, (35, 35), 3, 2, pad=0),
    # The patches of ViT and ConvNeXt.
    layer(3, 384, (224, 224), 16, 16), layer(3, 96, (224, 224), 4, 4), layer(192, 384, (28, 28), 2, 2),
    # YOLO, DeepLab, U-Net, ESRGAN, and Stable Diffusion with its decoder.
    layer(32, 64, (320, 320), 3, 2), layer(256, 256, (65, 65), 3, dilation=6), layer(64, 64, (512, 512), 3),
    layer(16, 32, (1024, 1024), 3), layer(96, 32, (128, 128), 3), layer(320, 320, (64, 64), 3),
    layer(1280, 1280, (16, 16), 3), layer(128, 128, (512, 512), 3), layer(128, 3, (512, 512), 3),
]
VOLUMES = [
    # 3D U-Net, C3D, and R(2+1)D.
    layer(32, 32, (96, 96, 96), 3), layer(64, 128, (48, 48, 48), 3, 2), layer(256, 256, (16, 16, 16), 3),
    layer(64, 128, (16, 56, 56), 3), layer(3, 64, (16, 112, 112), (3, 7, 7), (1, 2, 2)),
    layer(64, 144, (16, 56, 56), (1, 3, 3)), layer(288, 128, (8, 28, 28), (3, 1, 1)),
]
TRANSPOSED = [
    # U-Nets, DCGAN, pix2pix, CycleGAN, a pose head, and HiFi-GAN.
    layer(128, 64, (128, 128), 2, 2), layer(1024, 512, (16, 16), 2, 2), layer(512, 256, (8, 8), 4, 2),
    layer(256, 64, (64, 64), 4, 2), layer(64, 3, (128, 128), 4, 2), layer(256, 128, (64, 64), 3, 2),
    layer(256, 256, (32, 24), 4, 2), layer(64, 64, (64, 64), 3), layer(128, 128, (32, 32), 4, 2, groups=4),
    layer(256, 128, (2048,), 16, 8), layer(128, 64, (24, 24, 24), 2, 2), layer(64, 32, (16, 32, 32), 3, 2),
]
GROUPED = [
    # ResNeXt, RegNet, AlexNet, ShuffleNet, wav2vec 2.0's positions, and a 3D ResNeXt.
    layer(128, 128, (56, 56), 3, groups=32), layer(512, 512, (14, 14), 3, groups=32), layer(512, 512, (28, 28), 3, 2, groups=32),
    layer(1024, 1024, (7, 7), 3, groups=32), layer(192, 192, (28, 28), 3, groups=4), layer(896, 896, (14, 14), 3, groups=8),
    layer(96, 256, (27, 27), 5, groups=2), layer(240, 240, (28, 28), 1, groups=3),
    layer(768, 768, (500,), 31, groups=16), layer(256, 256, (8, 28, 28), 3, groups=8),
]
DEPTHWISE = [
    # MobileNet, EfficientNet, ConvNeXt, DeepLab, Conformer and Mamba.
    depthwise(32, (112, 112), 3), depthwise(96, (112, 112), 3, 2), depthwise(144, (56, 56), 3), depthwise(384, (14, 14), 3),
    depthwise(960, (7, 7), 3), depthwise(240, (28, 28), 5), depthwise(144, (56, 56), 5, 2), depthwise(96, (56, 56), 7),
    depthwise(384, (14, 14), 7), depthwise(728, (33, 33), 3, dilation=2), depthwise(512, (1000,), 31),
    replace(depthwise(1536, (2048,), 4), pad=(3,)),
]
POOLINGS = [
    # ResNet, VGG, AlexNet, U-Nets, YOLO, DenseNet, Inception, and those of sound.
    pooling("max", 64, (112, 112), 3, 2, 1), pooling("max", 128, (112, 112), 2, 2), pooling("max", 192, (27, 27), 3, 2),
    pooling("max", 64, (512, 512), 2, 2), pooling("max", 256, (20, 20), 5, 1, 2), pooling("max", 32, (64, 64, 64), 2, 2),
    pooling("average", 128, (56, 56), 2, 2), pooling("average", 288, (35, 35), 3, 1, 1), pooling("average", 2048, (7, 7), 7, 7),
    pooling("average", 64, (16, 56, 56), 2, 2), pooling("max", 128, (8192,), 4, 4), pooling("average", 64, (16384,), 4, 2, 2),
]
# fmt: on
GROUPS = {
    "nhwc": PLANES + VOLUMES,
    "nchw": [own for own in LINES + PLANES + VOLUMES if max(own.c, own.f) <= 512],
    "transposed": [replace(own, work="transposed") for own in TRANSPOSED],
    "grouped": GROUPED,
    # A network's input has no gradient.
    "input_gradient": [replace(own, work="input_gradient") for own in PLANES if own.c > 3],
    "weight_gradient": [replace(own, work="weight_gradient") for own in PLANES],
    "depthwise": DEPTHWISE,
    "pooling": POOLINGS,
}
BATCHES = (1, 8, 16, 24, 32, 64, 64, 128, 256)
MOST_MULTIPLIES, MOST_ELEMENTS = 3e11, 2**28


def vary(rng: random.Random, real: Layer, group: str) -> Layer:
    """Channels stay multiples of 8 but in one NCHW layer of four, and images need not be square."""
    unit = 1 if group == "nchw" and rng.random() < 0.25 else 8
    most = 512 if group == "nchw" else 4096

    def scale(count: int) -> int:
        scaled = round(count * 1.6 ** rng.uniform(-1, 1) / unit) * unit
        return count if count < 8 else min(max(scaled, unit), most)

    c, f, groups = scale(real.c), scale(real.f), real.groups
    if real.is_pooling or real.is_depthwise:
        f, groups = c, c if real.is_depthwise else 1
    elif groups > 1:
        groups = max(2, round(groups * 1.6 ** rng.uniform(-1, 1)))
        c, f = (count // real.groups * groups for count in (real.c, real.f))
    widest = 1024 if len(real.image) > 1 else 2**16
    image = tuple(
        min(max(round(size * 1.4 ** rng.uniform(-1, 1)), span), widest)
        for size, span in zip(real.image, real.spans, strict=True)
    )
    return replace(real, c=c, f=f, groups=groups, image=image)


def draw_layers(seed: int, group: str, count: int) -> list[Layer]:
    """Every second layer is as in its network. A smaller count gives the first of the same."""
    rng = random.Random(f"{seed} {group}")
    layers: list[Layer] = []
    left: list[Layer] = []
    while len(layers) < count:
        left = left or rng.sample(GROUPS[group], len(GROUPS[group]))
        own = vary(rng, left.pop(), group) if len(layers) % 2 else left.pop()
        is_either = group in ("depthwise", "pooling") and len(own.image) == 2
        may_add = group != "nhwc" and own.work in ("conv", "transposed")
        own = replace(
            own,
            n=rng.choice(BATCHES),
            channels_last=group == "nhwc" or (is_either and rng.random() < 0.4),
            has_bias=may_add and rng.random() < 0.5,
        )
        while own.n > 1 and (own.multiplies > MOST_MULTIPLIES or own.elements > MOST_ELEMENTS):
            own = replace(own, n=own.n // 2)
        if own not in layers:
            layers.append(own)
    return layers
