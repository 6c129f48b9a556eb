"""Random convolutions and poolings, and ops that write only a part of their result."""

import numpy as np
from linalg_fuzzer.drawn_program import HALVES, DrawnProgram
from offload.linalg_program import Size, is_float, spell_cast

# The dimensions of the input, the window and the result. The window's u, v and w slide along
# x, y and z.
CONVOLUTIONS = {
    "conv_1d": "x,u,x",
    "conv_2d": "xy,uv,xy",
    "conv_1d_nwc_wcf": "nxc,ucf,nxf",
    "conv_1d_ncw_fcw": "ncx,fcu,nfx",
    "conv_2d_nhwc_hwcf": "nxyc,uvcf,nxyf",
    "conv_2d_nhwc_fhwc": "nxyc,fuvc,nxyf",
    "conv_2d_nchw_fchw": "ncxy,fcuv,nfxy",
    "conv_2d_ngchw_gfchw": "ngcxy,gfcuv,ngfxy",
    "conv_3d_ndhwc_dhwcf": "nxyzc,uvwcf,nxyzf",
    "depthwise_conv_1d_nwc_wc": "nxc,uc,nxc",
    "depthwise_conv_2d_nhwc_hwc": "nxyc,uvc,nxyc",
    "depthwise_conv_2d_nchw_chw": "ncxy,cuv,ncxy",
    "depthwise_conv_2d_nhwc_hwcm": "nxyc,uvcf,nxycf",
}
POOLINGS = {
    f"pooling_{layout}_{kind}": f"{letters},{'uvw'[: len(letters) - 2]},{letters}"
    for layout, letters in dict(
        nwc="nxc", ncw="ncx", nhwc="nxyc", nchw="ncxy", ndhwc="nxyzc"
    ).items()
    for kind in ("sum", "max", "min")
    if kind != "min" or layout.endswith("c")
}
COMBINERS = {"sum": ("addf", "addi"), "max": ("maximumf", "maxsi"), "min": ("minimumf", "minsi")}
TAPS = dict(zip("xyz", "uvw", strict=True))


class TensorPatterns(DrawnProgram):
    def draw(self, shape, element):
        if not is_float(element):
            return self.given(self.numbers.integers(-9, 10, shape), element)
        values = self.draw_floats(shape) + self.pick(0, 2)
        return self.given(self.spoil(values, element) if shape else values, element)

    def draw_old(self, shape, element):
        """What a result holds before it is written."""
        way = self.pick("fill", "fill", "given", "computed", "constant")
        if way == "fill" or 0 in shape:
            return self.fill(self.pick(0, 7, -9), list(map(Size, shape)), element)
        if way == "constant":
            return self.constant(self.numbers.integers(1, 9, shape), element)
        old = self.given(self.numbers.integers(1, 9, shape), element)
        if self.chance(0.2):
            self.seen.append(old)
        return self.double(old) if way == "computed" else old

    def double(self, x):
        return self.each(
            f"%r0 = arith.add{'f' if is_float(x.element) else 'i'} %x0, %x0 : {x.element}", x
        )


class RandomWindow(TensorPatterns):
    def build(self):
        name, layout = self.pick(*self.pick(CONVOLUTIONS, POOLINGS).items())
        source, window, result = layout.split(",")
        slides, is_plain = [c for c in source if c in TAPS], name in ("conv_1d", "conv_2d")
        sizes = {letter: self.pick(1, 1, 2, 3, 4) for letter in "ncfg"}
        strides, dilations = (
            [1 if is_plain else self.pick(1, 1, 2, 3) for _ in slides] for _ in "sd"
        )
        spans, place = dict(sizes), list(source)
        for letter, stride, dilation in zip(slides, strides, dilations, strict=True):
            tap = TAPS[letter]
            sizes[letter] = self.pick(1, 1, 2, 3, 5 if len(slides) > 1 else 33)
            sizes[tap] = self.pick(1, 2, 2, 3, 3, 11 if len(slides) < 3 else 1)
            # The last elements may lie in no window.
            spans[letter] = (
                (sizes[letter] - 1) * stride + (sizes[tap] - 1) * dilation + self.pick(1, 1, 2, 3)
            )
            place[source.index(letter)] = f"{letter} * {stride} + {tap} * {dilation}"
        element = self.pick("f32", "f32", *HALVES, "i8")
        total = self.pick(element, "f32" if is_float(element) else "i32")
        x = self.draw_padded([spans[c] for c in source], [c in TAPS for c in source], element)
        shape = [sizes[letter] for letter in window]
        taps = (
            self.empty(list(map(Size, shape)), element)
            if name in POOLINGS
            else self.draw(shape, element)
        )
        old = self.draw_old([sizes[letter] for letter in result], total)
        first, loops = len(self.lines), list(dict.fromkeys(result + window))
        body = self.spell_body(name, element, total)
        y = self.generic([place, window], result, [x, taps], body, [old], loops)[0]
        if self.chance(0.7):
            steps = ", ".join(
                f"{key} = dense<{own}> : tensor<{len(own)}xi64>"
                for key, own in (("strides", strides), ("dilations", dilations))
            )
            operands = f"ins({x.name}, {taps.name} : {x.type}, {taps.type}) outs({old})"
            text = f"linalg.{name} {'' if is_plain else f'{{{steps}}}'} {operands} -> {{}}"
            y = self.name_instead(first, text, y)
        return [self.double(y) if self.chance(0.3) else y]

    def draw_padded(self, shape, slides, element):
        share = self.pick(0, 0.6)
        low, high = (
            [
                self.rng.randint(0, min(2, (n - 1) // 2)) * (pads and self.chance(share))
                for n, pads in zip(shape, slides, strict=True)
            ]
            for _ in "lh"
        )
        x = self.draw([n - a - b for n, a, b in zip(shape, low, high, strict=True)], element)
        x = self.double(x) if self.chance(0.2) else x
        value = self.pick(0, 0, 1, -np.inf if is_float(element) else -128)
        return self.pad(x, low, high, value) if any(low + high) else x

    def spell_body(self, name, element, total):
        count, kind = 1 if name in POOLINGS else 2, "f" if is_float(total) else "i"
        lines = [
            spell_cast(f"%w{n}", f"%x{n}", element, total) for n in range(count) if element != total
        ]
        term = "%w0" if lines else "%x0"
        if name in CONVOLUTIONS:
            lines.append(f"%p = arith.mul{kind} {term}, {term[:-1]}1 : {total}")
            term = "%p"
        op = COMBINERS.get(name[-3:], COMBINERS["sum"])[kind == "i"]
        return "\n".join([*lines, f"%r0 = arith.{op} %o0, {term} : {total}"])


class RandomPart(TensorPatterns):
    def build(self):
        element = self.pick("f32", "f32", "f16", "i32")
        way = self.pick(self.draw_places, self.draw_places, self.draw_steps, self.draw_pack)
        y = way(element)
        if self.chance(0.2) and y.shape:
            op = "arith.maximumf" if is_float(element) else "arith.maxsi"
            letters = "abcdef"[: len(y.shape)]
            self.seen.append(self.reduce(op, y, f"{letters}->{letters[1:]}", -99))
        return [self.double(y) if self.chance(0.4) else y]

    def spell_write(self, element):
        """A body that replaces the old element, or one that adds to it."""
        kind = "f" if is_float(element) else "i"
        return f"%r0 = arith.add{kind} %x0, {self.pick('%x0', '%x0', '%o0')} : {element}"

    def draw_places(self, element):
        a, b = self.pick(1, 2, 3, 8, 33), self.pick(1, 2, 4, 5)
        step, first, spare = self.pick(1, 2, 3), self.pick(0, 0, 1), self.pick(0, 1, 4)
        # A dimension that is just a loop must have the loop's size.
        spare *= (step, first) != (1, 0)
        strided = f"a * {step} + {first}", (a - 1) * step + first + 1 + spare
        result = self.pick(
            [("a", a), ("a", a), ("b", b)],
            [("b", b), ("a", a), ("b", b)],
            [strided, ("b", b)],
            [("b", b), strided],
            [("a", a), ("b", b), (str(first), first + 1 + spare)],
            [(f"a * {b + spare} + b", a * (b + spare))],
            [("a", a), ("a + b", a + b - 1 + spare)],
            [("a", a), ("a", a)],
            [strided],
        )
        place, shape = map(list, zip(*result, strict=True))
        reduced = [] if "b" in "".join(place) else ["b"]
        x, old = self.draw([a, b], element), self.draw_old(shape, element)
        x = self.double(x) if self.chance(0.3) else x
        return self.generic(["ab"], place, [x], self.spell_write(element), [old], "ab", reduced)[0]

    def draw_steps(self, element):
        """A loop of few steps or none, whose last one decides."""
        rows, steps = self.pick(1, 2, 5, 40), self.pick(0, 0, 0, 1, 3)
        self.openness = self.pick(0, 0.5, 1)
        letters = self.pick("ab", "ba")
        x = self.draw([rows if c == "a" else steps for c in letters], element)
        old = self.draw_old([rows], element)
        if self.chance(0.2):
            count = self.scalar(steps, "index")
            return self.repeat([old], count, lambda _, olds: [self.double(*olds)])[0]
        return self.generic([letters], "a", [x], self.spell_write(element), [old], letters)[0]

    def draw_pack(self, element):
        shape = [self.pick(1, 3, 4, 7, 8) for _ in range(self.pick(1, 2, 2, 3))]
        self.openness, dimensions = 0, range(len(shape))
        way = self.pick("splat", "fill", "given")
        if way == "splat":
            x = self.constant(np.full(shape, 3), element)
        else:
            x = (
                self.fill(3, list(map(Size, shape)), element)
                if way == "fill"
                else self.draw(shape, element)
            )
        tiled = self.rng.sample(dimensions, self.rng.randint(1, len(shape)))
        padding = self.pick(self.scalar, self.scalar_argument, self.scalar_argument)(
            self.pick(3, 5, 0), element
        )
        tiles = {d: self.pick(1, 2, 3, 4, 8) for d in tiled}
        return self.pack(x, tiles, self.rng.sample(dimensions, len(shape)), padding)
