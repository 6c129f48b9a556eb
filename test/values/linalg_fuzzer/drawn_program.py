"""What all kinds of random linalg programs draw: values, and changes to a pattern."""

import random

import numpy as np
from linalg_fuzzer.bounds import get_largest, get_smallest
from linalg_fuzzer.judged_program import JudgedProgram
from offload.linalg_program import get_bits, is_float

LETTERS = "abcdefg"
HALVES = ["f16", "bf16"]
EIGHTS = ["f8E4M3FN", "f8E5M2"]
CONTRACT = " fastmath<contract>"


class DrawnProgram(JudgedProgram):
    """A subclass has `build`, which gives the results."""

    # Whether the sign of a zero is checked, and whether the compiler's schedules are tried.
    has_signed_zeros = takes_listed_schedules = False

    def __init__(self, seed, target):
        super().__init__()
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.target, self.seen = target, []
        self.openness = self.pick(0, 0, 0, 0, 0, 0.3, 1)
        # The chances of a change to each step of a pattern, and of extreme values in a tensor.
        self.unrest, self.wildness = self.pick((0, 1), (0, 1), (0.1, 0), (0.25, 0), (0.1, 0.5))
        with np.errstate(all="ignore"):
            self.give(*self.build(), *self.seen)

    def is_exact(self):
        """Whether a GPU must give the very values that the simulator does."""
        return all(self[x].is_exact and not self[x].nan.any() for x in self.results)

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, share):
        return self.rng.random() < share

    def seldom(self, usual, *others):
        """What the pattern has, or at times a near miss."""
        return self.pick(*others) if self.chance(self.unrest) else usual

    def given(self, values, element="f32"):
        dynamic = [d for d in range(values.ndim) if self.chance(self.openness)]
        return self.argument(values, element, dynamic)

    def draw_floats(self, shape):
        """With few distinct values, the errors of a rounding add up and do not cancel."""
        if self.chance(0.3):
            return self.numbers.choice(self.numbers.standard_normal(self.pick(1, 2, 3, 5)), shape)
        return self.numbers.standard_normal(shape)

    def spoil(self, values, element, axis=-1):
        """At times puts extreme values into some rows, which run along `axis`."""
        if not values.size or not is_float(element) or not self.chance(self.wildness):
            return values
        values, largest = np.array(values, np.float64), get_largest(element)
        rows = np.moveaxis(values, axis, -1)
        for _ in range(self.pick(1, 1, 2, 3)):
            row = rows[tuple(map(self.rng.randrange, rows.shape[:-1]))]
            at = self.pick(0, len(row) - 1, self.rng.randrange(len(row)))
            place = self.pick(at, at, at, slice(at), slice(at, None), slice(None))
            if self.chance(0.3):
                scale = self.pick(largest / 8, largest**0.5, get_smallest(element) * 64)
                row[place] *= 2.0 ** np.round(np.log2(scale))
            else:
                size = self.pick(
                    np.inf, np.inf, np.inf, np.nan, largest, get_smallest(element), 0.0
                )
                row[place] = size * self.pick(1, 1, -1)
        return values

    def convert(self, x, element):
        if is_float(x.element) and is_float(element) and get_bits(x.element) == get_bits(element):
            x = x if x.element == element else self.cast(x, "f32")
        return self.cast(x, element)

    def spell_round_trip(self, result, value, element):
        """Two lines. They may be skipped only if both say so."""
        narrow = self.pick(*EIGHTS, *HALVES * 2 * (get_bits(element) > 16))
        down, up = self.pick(
            *[("", "")] * 4, (CONTRACT, ""), ("", CONTRACT), *[(CONTRACT,) * 2] * 2
        )
        return narrow, [
            f"%narrow = arith.truncf {value}{down} : {element} to {narrow}",
            f"{result} = arith.extf %narrow{up} : {narrow} to {element}",
        ]

    def round_trip(self, x):
        narrow, (down, up) = self.spell_round_trip("%r0", "%x0", x.element)
        if self.chance(0.5):
            return self.each(f"{down}\n{up}", x)
        small = self.each(down.replace("%narrow", "%r0"), x, element=narrow)
        return self.each(up.replace("%narrow", "%x0"), small, element=x.element)

    def each(self, body, *inputs, element=None):
        """A map of tensors of one shape."""
        letters = LETTERS[: len(inputs[0].shape)]
        spec = f"{','.join([letters] * len(inputs))}->{letters}"
        return self.map(body, *inputs, spec=spec, element=element)

    def with_number(self, op, x, number):
        return self.each(f"%r0 = {op} %x0, {self.scalar(number, x.element)} : {x.element}", x)

    def keep_some(self, x, other):
        """Elements of `x`, and `other` where a random mask says so."""
        mask = self.given(self.numbers.random(x.shape) < 0.8, "i1")
        body = f"%r0 = arith.select %x1, %x0, {self.scalar(other, x.element)} : {x.element}"
        return self.each(body, x, mask)

    def disturb(self, x):
        """At times rounds `x`, masks it, or gives it a second user."""
        if not self.chance(self.unrest):
            return x
        way = self.pick("round", "round", "round", "round", "show", "use", "mask")
        if way == "round":
            return self.round_trip(x)
        if way == "mask":
            return self.keep_some(x, self.pick(0, 1, -np.inf))
        self.seen.append(x if way == "show" else self.each("arith.negf", x))
        return x
