"""Random programs that invite fusion through tensor ops, into several users, and among siblings."""

import numpy as np
from linalg_fuzzer.drawn_program import LETTERS
from linalg_fuzzer.random_graphs import MOST_ELEMENTS
from linalg_fuzzer.random_updates import RandomUpdates
from offload.linalg_program import is_float


def resize(shape, dimension, size):
    return [size if d == dimension else n for d, n in enumerate(shape)]


class RandomJoins(RandomUpdates):
    """Concatenations, pads and slices between elementwise ops."""

    def build(self):
        self.begin()
        x = state = self.tensors[-1]
        for _ in range(self.pick(1, 1, 2, 3, 4)):
            way = self.pick(self.join, self.join, self.rotate, self.shift, self.frame, self.share)
            y = way(self.combine(x) if self.chance(0.5) else x)
            if np.prod(y.shape) <= MOST_ELEMENTS:
                x = self.combine(y) if self.chance(0.7) else y
                self.tensors += [y, x]
        if self.chance(0.4):
            self.show_graph(x)
        return self.conclude([state] * self.chance(0.3))

    def cut(self, x, dimension, first, size, step=1):
        zeros, ones = [0] * len(x.shape), [1] * len(x.shape)
        offsets, steps = resize(zeros, dimension, first), resize(ones, dimension, step)
        return self.slice(x, offsets, resize(x.shape, dimension, size), steps)

    def negate(self, x):
        return (
            self.each("arith.negf", x) if is_float(x.element) else self.apply("arith.muli", x, -1)
        )

    def join(self, x):
        d, count = self.rng.randrange(len(x.shape)), self.pick(2, 2, 3, 4, 7, 17, 40)
        most = max(1, MOST_ELEMENTS * x.shape[d] // int(np.prod(x.shape)) // count)
        usual, parts = self.pick(1, 2, 4, 8, x.shape[d], 0), []
        for _ in range(count):
            shape = resize(x.shape, d, min(most, usual or self.pick(1, 2, 3, 8)))
            part = (
                self.like(shape)
                if self.chance(0.9)
                else self.fill(3, self.like(shape).sizes, x.element)
            )
            parts.append(self.combine(part) if self.chance(min(0.5, 2 / count)) else part)
        # The sizes that the parts share must be spelled alike.
        others = self.fix(x).sizes
        return self.concat([self.conform(p, resize(others, d, p.sizes[d])) for p in parts], d)

    def rotate(self, x):
        """As a rotary embedding, of halves or of neighbours."""
        d = self.pick(len(x.shape) - 1, self.rng.randrange(len(x.shape)))
        size, half = x.shape[d], x.shape[d] // 2
        if not half:
            return x
        if size % 2 or self.chance(0.6):
            first, second = self.cut(x, d, 0, half), self.cut(x, d, half, size - half)
            turned = self.concat([self.negate(second), first], d)
        else:
            groups = [[n, 1] if own == d else [n] for own, n in enumerate(resize(x.shape, d, half))]
            even, odd = (self.expand(self.cut(x, d, n, half, 2), groups) for n in (0, 1))
            pairs = self.concat([self.negate(odd), even], d + 1)
            merged = [[d, d + 1] if n == d else [n + (n > d)] for n in range(len(x.shape))]
            turned = self.collapse(pairs, merged)
        return self.mix([x, turned, self.like(x.shape)], self.empty(x.sizes, x.element))

    def shift(self, x):
        """A pad, a part of it, and the tensor that was padded."""
        low, high = ([self.pick(0, 0, 1, 3) for _ in x.shape] for _ in range(2))
        padded = self.pad(x, low, high, self.pick(0, 2))
        padded = self.combine(padded) if self.chance(0.3) else padded
        offsets, steps = self.draw_place(padded.shape, x.shape)
        return self.mix([x, self.slice(padded, offsets, x.shape, steps)], x)

    def frame(self, x):
        """A part, which is changed and then padded."""
        shape, kept = self.draw_part(x.shape)
        offsets, steps = self.draw_place(x.shape, shape)
        part = self.combine(self.slice(x, offsets, shape, steps, kept))
        low, high = ([self.pick(0, 1, 4) for _ in part.shape] for _ in range(2))
        return self.pad(part, low, high, self.pick(0, -1))

    def share(self, x):
        """A cheap producer has users of several kinds."""
        way = self.pick(self.negate, self.combine, self.update)
        x = way(x)
        for _ in range(self.pick(2, 2, 3, 4)):
            y = self.pick(self.add_reduction, self.add_transpose, self.add_slice, self.pick_step())(
                x
            )
            if y and np.prod(y.shape) <= MOST_ELEMENTS:
                self.seen.append(y)
        return x


class RandomSiblings(RandomUpdates):
    """Ops that share an input, or that share nothing, and could be one kernel."""

    def build(self):
        self.begin()
        if self.chance(0.3):
            return self.update_many()
        kinds = self.pick(*[[self.project]] * 3, [self.sum_up], [self.combine], None)
        kinds = kinds or [self.project, self.sum_up, self.combine]
        if self.project in kinds:
            self.element = self.pick("f16", "f16", "bf16", "f32", "i8")
            # With open sizes, up to 16 kernels are compiled for each product.
            self.openness *= self.chance(0.2)
        self.shape = (
            *self.pick((), (), (2,)),
            self.pick(1, 8, 24, 64, 72),
            self.pick(16, 33, 64, 72),
        )
        self.usual = self.pick(16, 24, 64, self.shape[-1]), self.pick("nk", "kn"), self.rng.random()
        self.tensors = [state := self.draw_state(self.shape)]
        x, results = self.combine(state) if self.chance(0.3) else state, []
        for _ in range(self.pick(2, 3, 3, 4)):
            y = self.convert(self.pick(*kinds)(x), self.element)
            # One that needs another's result cannot always be its sibling.
            if results and self.chance(0.2):
                y = self.mix([y, self.like(y.shape)], y) if y.shape else y
            if y.shape[1:] and self.chance(0.25):
                y = self.add_transpose(y)
            results.append(y)
            self.tensors += [y] * bool(y.shape)
        if self.chance(0.3):
            results.append(self.donate(state, self.update(self.like(self.shape)), len(results)))
        return results

    def project(self, x):
        width, order, _ = self.usual
        width = width if self.chance(0.7) else self.pick(8, 16, 40, 128)
        order = order if self.chance(0.85) else order[::-1]
        shape = [{"n": width, "k": x.shape[-1]}[letter] for letter in order]
        outer = LETTERS[: len(x.shape) - 1]
        y = self.contract(f"{outer}k,{order}->{outer}n", x, self.draw(shape, x.element))
        if self.chance(0.5):
            op = "arith.addf" if is_float(y.element) else "arith.addi"
            y = self.map(op, y, self.draw([width], y.element), spec=f"{outer}n,n->{outer}n")
        return self.wrap(y)

    def sum_up(self, x):
        letters, draw = (
            LETTERS[: len(x.shape)],
            self.usual[2] if self.chance(0.8) else self.rng.random(),
        )
        kept = [letters[:-1], letters[:-1], letters[1:], ""][int(4 * draw)]
        x = self.convert(self.combine(x) if self.chance(0.4) else x, "f32")
        op, start = self.pick(("arith.addf", 0), ("arith.maximumf", -9), ("arith.minimumf", 9))
        return self.wrap(self.reduce(op, x, f"{letters}->{kept}", start))

    def update_many(self):
        """As an optimizer's step: each parameter has a gradient, and may have a moment."""
        results, has_moments, donates = [], self.chance(0.5), self.pick(0, 0.7, 1, 1)
        for _ in range(self.pick(2, 3, 5, 8, 20)):
            shape = self.shape if self.chance(0.2) else self.draw_shape()
            change, states = (
                self.like(shape),
                [self.draw_state(shape) for _ in range(1 + has_moments)],
            )
            for state in states:
                room = state if self.chance(0.5) else self.empty(state.sizes, state.element)
                new = self.mix([state, change], room)
                if self.chance(donates):
                    self.donate(state, new, len(results))
                results.append(new)
                change = self.pick(new, new, state)
                self.tensors += [self.pick(new, state)] * self.chance(0.2)
        return results
