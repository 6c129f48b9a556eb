"""The layers of a network, on small integers, so that each sum is exact in any order.

A layout has the letters of an image, a filter and a result. The image's x, y and z are read
through windows, at the taps u, v and w.
"""

import numpy as np
from linalg_fuzzer.bounds import Bounds, NoReference
from linalg_fuzzer.drawn_program import LETTERS, DrawnProgram
from linalg_fuzzer.judged_program import find_slice, fit, put
from linalg_fuzzer.random_windows import COMBINERS, CONVOLUTIONS, POOLINGS, TAPS
from offload.linalg_program import Program, Size, is_float, spell_cast, spell_place

NAMED = CONVOLUTIONS | {
    "conv_2d_nhwgc_gfhwc": "nxygc,gfuvc,nxygf",
    "conv_2d_ngchw_fgchw": "ngcxy,fgcuv,ngfxy",
    "conv_3d_ncdhw_fcdhw": "ncxyz,fcuvw,nfxyz",
}
NAMES = {layout: name for name, layout in NAMED.items()}
# A matrix unit may cut off the last bits of a larger sum.
LARGEST_SUM = 2**22


def spread(value, count):
    return [value] * count if isinstance(value, int) else list(value)


def spread_over(letters, values, other):
    """One of `values` for each of x, y and z, and `other` for the rest."""
    given = dict(zip("xyz", spread(values, 3), strict=False))
    return [given.get(letter, other) for letter in letters]


class Windows:
    """Of a layout. Whichever of a place and its tap the filter lacks is as large as can be."""

    def __init__(self, program, layout, x, w, stride, dilation):
        self.image, self.filter, self.result = layout.split(",")
        slides = [letter for letter in TAPS if letter in self.image]
        self.strides, self.dilations = (spread(own, len(slides)) for own in (stride, dilation))
        self.sizes = dict(zip(self.image + self.filter, x.sizes + w.sizes, strict=True))
        self.subscripts = list(self.image)
        for place, step, gap in zip(slides, self.strides, self.dilations, strict=True):
            axis, tap = self.image.index(place), TAPS[place]
            self.subscripts[axis] = f"{place} * {step} + {tap} * {gap}"
            known, free = ((tap, gap), (place, step))[:: 1 if tap in self.filter else -1]
            span = (self.sizes[known[0]].number - 1) * known[1] + 1
            self.sizes[free[0]] = program.count_places(x.sizes[axis], span, free[1])
        self.letters = self.image + "".join(TAPS[place] for place in slides)
        self.loops = list(dict.fromkeys(self.result + self.filter + self.letters))

    def gather(self, image):
        """The array whose axes are `letters`."""
        places = np.indices([self.sizes[letter].number for letter in self.letters], sparse=True)
        at = dict(zip(self.letters, places, strict=True))
        return image[tuple(eval(subscript, {}, at) for subscript in self.subscripts)]

    def spell_named(self, name, inputs, old):
        steps = ", ".join(
            f"{key} = dense<{own}> : tensor<{len(own)}xi64>"
            for key, own in (("strides", self.strides), ("dilations", self.dilations))
        )
        names, types = ", ".join(x.name for x in inputs), ", ".join(x.type for x in inputs)
        return f"linalg.{name} {{{steps}}} ins({names} : {types}) outs({old}) -> {{}}"


def check_exactness(arrays, count):
    finite = [np.where(np.isfinite(array), array, 0) for array in arrays]
    largest = count * np.prod([abs(array).max(initial=0) for array in finite])
    if largest > LARGEST_SUM or any((array % 1).any() for array in finite):
        raise NoReference("a sum depends on its order")


class DrawnLayers(DrawnProgram):
    def draw(self, shape, element, dynamic=(), most=3, planted=()):
        """Each of `planted` replaces one element, wherever chance has it."""
        values = self.numbers.integers(-most, most + 1, shape).astype(float)
        values.flat[self.numbers.integers(values.size, size=len(planted))] = planted
        return self.argument(values, element, dynamic)

    def draw_filter(self, shape, element, is_constant=False):
        values = self.numbers.integers(-2, 3, shape)
        return (self.constant if is_constant else self.argument)(values, element)

    def count_places(self, size, span, stride):
        room = self.add(size, stride - span)
        name = room.name and self.emit(
            f"arith.floordivsi {room.name}, {self.scalar(stride, 'index')} : index"
        )
        return Size(room.number // stride, name)

    def surround(self, x, letters, low, high=None, value=0):
        """Pads the image's x, y and z."""
        low, high = (spread_over(letters, own, 0) for own in (low, low if high is None else high))
        return self.pad(x, low, high, value) if any(low + high) else x

    def stuff(self, x, letters, stride, low, high):
        """Spreads the image out over zeros, as for a transposed convolution."""
        steps = spread_over(letters, stride, 1)
        low, high = (spread_over(letters, own, 0) for own in (low, high))
        sizes = [
            self.add(self.multiply([size, Size(step)]), a + b + 1 - step) if c in TAPS else size
            for c, size, step, a, b in zip(letters, x.sizes, steps, low, high, strict=True)
        ]
        zeros = self.fill(0, sizes, x.element)
        place = spell_place(low, [size.name or size.number for size in x.sizes], steps)
        text = f"tensor.insert_slice {x.name} into {zeros.name}{place} : {x.type} into {{}}"
        whole = put(self[zeros], find_slice(low, x.shape, steps), self[x])
        return self.define([self.make(text, sizes, x.element)], lambda: [whole])[0]

    def flip(self, w, letters, result):
        """Reverses the taps, and puts the axes in the order of `result`."""
        sizes, lines = dict(zip(letters, w.sizes, strict=True)), []
        for loop, letter in enumerate(result):
            lines.append(f"%{letter} = linalg.index {loop} : index")
            if letter in "uvw":
                last = self.scalar(sizes[letter].number - 1, "index")
                lines.append(f"%{letter}_back = arith.subi {last}, %{letter} : index")
        place = ", ".join(f"%{letter}{'_back' * (letter in 'uvw')}" for letter in letters)
        lines.append(f"%r0 = tensor.extract {w.name}[{place}] : {w.type}")
        room = self.empty([sizes[letter] for letter in result], w.element)
        return self.generic([], result, [], "\n".join(lines), [room])[0]

    def regroup(self, x, axis, groups):
        """Splits an axis of static size in two."""
        halves = Size(groups), Size(x.shape[axis] // groups)
        sizes = [*x.sizes[:axis], *halves, *x.sizes[axis + 1 :]]
        shape = spell_place(size.name or size.number for size in sizes)
        pairs = pair_at(axis, len(x.shape))
        text = f"tensor.expand_shape {x.name} {pairs} output_shape {shape} : {x.type} into {{}}"
        return self.reshaped(self.make(text, sizes, x.element), x)

    def finish_windows(self, windows, inputs, body, old, name, values):
        """Writes the op, as a generic unless it has a `name`. It gives `values`."""
        if name:
            y = self.make(windows.spell_named(name, inputs, old), old.sizes, old.element)
        else:
            maps = [windows.subscripts, windows.filter]
            y = Program.generic(self, maps, windows.result, inputs, body, [old], windows.loops)[0]
        return self.define([y], lambda: [Bounds.of(fit(values, old.element))])[0]

    def convolve(self, layout, x, w, stride=1, dilation=1, bias=None, total=None, is_named=True):
        """The sums start from `bias`, which has the result's g and f."""
        windows = Windows(self, layout, x, w, stride, dilation)
        total = total or ("f32" if is_float(x.element) else "i32")
        old = self.fill(0, [windows.sizes[letter] for letter in windows.result], total)
        if bias:
            own = [letter for letter in windows.result if letter in "gf"]
            body = f"%r0 = arith.add{'f' if is_float(total) else 'i'} %x0, %o0 : {total}"
            old = self.generic([own], windows.result, [self.cast(bias, total)], body, [old])[0]
        factors = [self[x].values, self[w].values]
        reduced = [windows.sizes[c].number for c in windows.loops if c not in windows.result]
        check_exactness(factors, np.prod(reduced))
        spec = f"{windows.letters},{windows.filter}->{windows.result}"
        sums = np.einsum(spec, windows.gather(factors[0] * 1.0), factors[1] * 1.0, optimize=True)
        kind, is_wider = "f" if is_float(total) else "i", total != x.element
        lines = [spell_cast(f"%w{n}", f"%x{n}", x.element, total) for n in range(2 * is_wider)]
        lines.append(f"%p = arith.mul{kind} {'%w0, %w1' if is_wider else '%x0, %x1'} : {total}")
        lines.append(f"%r0 = arith.add{kind} %o0, %p : {total}")
        name, values = is_named and NAMES.get(layout), self[old].values + sums
        return self.finish_windows(windows, [x, w], "\n".join(lines), old, name, values)

    def pool(self, kind, letters, x, taps, stride, pad=0):
        """`kind` is "max" or "sum". The op is named if it can be."""
        own = "".join(TAPS[letter] for letter in TAPS if letter in letters)
        layout, least = f"{letters},{own},{letters}", -np.inf if is_float(x.element) else -128
        start = least if kind == "max" else 0
        x = self.surround(x, letters, pad, value=start)
        shape = self.empty(list(map(Size, spread(taps, len(own)))), x.element)
        windows = Windows(self, layout, x, shape, stride, 1)
        old = self.fill(start, [windows.sizes[letter] for letter in letters], x.element)
        axes = tuple(range(len(letters), len(windows.letters)))
        values = getattr(windows.gather(self[x].values), kind)(axes)
        body = f"%r0 = arith.{COMBINERS[kind][not is_float(x.element)]} %o0, %x0 : {x.element}"
        names = [name for name in POOLINGS if POOLINGS[name] == layout and name.endswith(kind)]
        values = np.maximum(values, start) if kind == "max" else values
        return self.finish_windows(windows, [x, shape], body, old, "".join(names), values)

    def clamp(self, x, most=6):
        """An activation that keeps the numbers small."""
        larger, smaller = ("maximumf", "minimumf") if is_float(x.element) else ("maxsi", "minsi")
        return self.with_number(f"arith.{smaller}", self.with_number(f"arith.{larger}", x, 0), most)

    def by_channel(self, op, x, axis):
        """Combines `x` with a new argument that runs along one axis."""
        letters = LETTERS[: len(x.shape)]
        other = self.draw([x.shape[axis]], x.element, most=2)
        op = f"arith.{op}{'f' if is_float(x.element) else 'i'}"
        return self.map(op, x, other, spec=f"{letters},{letters[axis]}->{letters}")

    def normalize(self, x, axis=1):
        return self.by_channel("add", self.by_channel("mul", x, axis), axis)

    def layer(self, x, f, taps, stride=1, groups=1, is_constant=False, is_transposed=False):
        """A convolution in NCHW, spelled as PyTorch's are. It keeps the type of `x`."""
        rank, c = len(x.shape) - 2, x.shape[1]
        places, window = "xyz"[:rank], "uvw"[:rank]
        shape = [c, f // groups] if is_transposed else [f, c // groups]
        w = self.draw_filter(shape + [taps] * rank, x.element, is_constant)
        g = "g" * (groups > 1)
        w = self.regroup(w, 0, groups) if g else w
        if is_transposed:
            low = taps - 1 - max(taps + 1 - stride, 0) // 2
            x = self.stuff(x, f"nc{places}", stride, low, taps + stride - 2 - low)
            w, stride = self.flip(w, f"{g}cf{window}", f"{g}fc{window}"), 1
        else:
            x = self.surround(x, f"nc{places}", max(taps + 1 - stride, 0) // 2)
        if c == f == groups > 1 and not is_transposed:
            w = self.collapse(w, [[0, 1, 2], *([3 + n] for n in range(rank))])
            y = self.convolve(f"nc{places},c{window},nc{places}", x, w, stride)
        else:
            x = self.regroup(x, 1, groups) if g else x
            y = self.convolve(f"n{g}c{places},{g}fc{window},n{g}f{places}", x, w, stride)
            y = self.collapse(y, pair_at(1, rank + 2)) if g else y
        return self.cast(y, x.element)


def pair_at(axis, rank):
    return [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(rank)]
