"""Random convolutions that are large enough for the matrix unit, and short networks of them."""

import numpy as np
from linalg_fuzzer.drawn_layers import NAMED, DrawnLayers
from linalg_fuzzer.drawn_program import HALVES
from linalg_fuzzer.random_windows import TAPS
from offload.linalg_program import is_float

CHANNELS = [1, 3, 4, 8, 8, 16, 16, 20, 32, 40, 64, 72]
DENSE = [layout for layout in NAMED.values() if "f" in layout and "cf" not in layout[-2:]]


class RandomConvolution(DrawnLayers):
    def build(self):
        # Each open size makes several kernels.
        self.openness *= self.chance(0.4)
        self.element = self.pick(*HALVES * 3, "f32", "i8")
        return [self.draw_network() if self.chance(0.3) else self.draw_layer()]

    def draw_image(self, letters, sizes):
        dynamic = [n for n, c in enumerate(letters) if c in "nxyz" and self.chance(self.openness)]
        is_wild = is_float(self.element) and self.chance(0.3 * self.wildness)
        planted = [self.pick(np.inf, -np.inf, np.nan)] * is_wild
        return self.draw([sizes[c] for c in letters], self.element, dynamic, planted=planted)

    def draw_layout(self):
        if self.chance(0.6):
            return self.pick(*DENSE).split(",")
        rank, g = self.pick(1, 2, 2, 3), self.pick("", "", "g")
        places, taps = "xyz"[:rank], "uvw"[:rank]
        parts = f"n{g}c{places}", f"{g}fc{taps}", f"n{g}f{places}"
        return ["".join(self.rng.sample(own, len(own))) for own in parts]

    def draw_steps(self, image, *choices):
        """One for each dimension, and often the same."""
        first, is_even = self.pick(*choices), self.chance(0.6)
        return [first if is_even else self.pick(*choices) for c in image if c in TAPS]

    def draw_layer(self):
        image, window, result = self.draw_layout()
        way = self.pick("plain", "plain", "plain", "transposed", "weights")
        rank = sum(letter in TAPS for letter in image)
        taps = self.draw_steps(image, *[1, 2, 3, 3, 3, 4, 7][: 7 if rank < 3 else 5])
        strides = self.draw_steps(image, *[2, 2, 3] + [1] * (1 if way == "transposed" else 4))
        dilations = self.draw_steps(image, 1, 1, 1, 1, 2, 3)
        spans = [(count - 1) * gap + 1 for count, gap in zip(taps, dilations, strict=True)]
        low, high = ([self.pick(0, n // 2, n // 2, n - 1, n) for n in spans] for _ in "lh")
        sizes = {"n": self.pick(1, 2, 3), "g": self.pick(2, 2, 3, 8)}
        sizes |= {c: self.pick(*CHANNELS[: 8 if "g" in image else None]) for c in "cf"}
        widest = {1: 150, 2: 14, 3: 6}[rank] // (2 if way == "transposed" else 1)
        for place, count, span, a, b in zip("xyz", taps, spans, low, high, strict=False):
            sizes[place], sizes[TAPS[place]] = max(self.rng.randint(1, widest), span - a - b), count
        self.openness *= way != "weights"
        x = self.draw_image(image, sizes)
        x = self.clamp(x) if self.chance(0.15) else x
        if way == "transposed":
            x, strides = self.stuff(x, image, strides, low, high), [1] * rank
        else:
            x = self.surround(x, image, low, high, self.pick(*[0] * 9, 1))
        bias, is_constant = None, self.chance(0.25)
        if way == "weights":
            for place, span, stride in zip("xyz", spans, strides, strict=False):
                sizes[place] = (x.shape[image.index(place)] - span) // stride + 1
            window, result = result, window
        elif self.chance(0.3):
            bias = self.draw([sizes[c] for c in result if c in "gf"], self.element)
        stored = "".join(self.rng.sample(window, len(window))) if way == "transposed" else window
        w = self.draw_filter([sizes[c] for c in stored], self.element, is_constant)
        w = self.flip(w, stored, window) if way == "transposed" else w
        layout = f"{image},{window},{result}"
        y = self.convolve(layout, x, w, strides, dilations, bias, is_named=self.chance(0.7))
        if self.chance(0.4):
            y = self.normalize(y, result.index("f"))
        y = self.cast(y, self.element) if self.chance(0.6) else y
        if self.chance(0.2) and "?" not in y.type:
            y = self.by_channel("add", y, self.rng.randrange(len(y.shape)))
        return self.clamp(y, 100) if self.chance(0.3) else y

    def draw_block(self, x, skipped):
        """`skipped` has the earlier tensors, which may be added or joined on."""
        c, letters = x.shape[1], "nc" + "xyz"[: len(x.shape) - 2]
        may_shrink, is_constant = min(x.shape[2:]) > 3, self.chance(0.3)
        stride = self.pick(1, 1, 2) if may_shrink else 1
        way = self.pick("dense", "dense", "dense", "grouped", "depthwise", "pool", "grow")
        if way == "pool" and may_shrink:
            kind, (taps, stride, pad) = self.pick("max", "sum"), self.pick((2, 2, 0), (3, 2, 1))
            return self.pool(kind, letters, x, taps, stride, pad)
        f, groups = self.pick(c, c, 8, 16, 24, 32), 1
        if way == "depthwise":
            f = groups = c
        elif way == "grouped" and c % 2 == f % 2 == 0:
            groups = 2
        if way == "grow" and max(x.shape[2:]) < 9:
            y = self.layer(x, f, self.pick(2, 3, 4), 2, 1, is_constant, is_transposed=True)
        else:
            y = self.layer(x, f, self.pick(1, 3, 3), stride, groups, is_constant)
        y = self.normalize(y) if self.chance(0.5) else y
        likes = [own for own in skipped if own.shape[2:] == y.shape[2:] and "?" not in own.type]
        if likes and "?" not in y.type and self.chance(0.7):
            other, add = self.pick(*likes), "arith.addf" if is_float(y.element) else "arith.addi"
            if other.shape != y.shape:
                return self.concat(self.rng.sample([other, self.clamp(y)], 2), 1)
            y = self.each(add, y, other)
        return self.clamp(y)

    def draw_network(self):
        rank = self.pick(1, 2, 2, 2, 3)
        sizes = {"n": self.pick(1, 2), "c": self.pick(3, 8, 16, 32)}
        sizes |= {c: self.rng.randint(3, {1: 60, 2: 12, 3: 5}[rank]) for c in "xyz"}
        tensors = [self.draw_image("nc" + "xyz"[:rank], sizes)]
        for _ in range(self.pick(2, 2, 3, 4)):
            tensors.append(self.draw_block(tensors[-1], tensors))
        if self.chance(0.2):
            self.seen.append(self.pick(*tensors[1:-1]))
        return tensors[-1]
