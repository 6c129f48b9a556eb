"""Random softmaxes, norms and sums, and near misses of them, in every schedule of rows."""

import numpy as np
from linalg_fuzzer.bounds import get_largest
from linalg_fuzzer.drawn_program import HALVES, LETTERS, DrawnProgram
from linalg_fuzzer.scalar_ops import ULP

SHORT = [1, 2, 3, 5, 8, 12, 16, 31, 32, 33, 64, 100, 128, 129, 132, 200, 257, 260, 300]
# Around these lengths a row leaves a subgroup, a workgroup's registers, or one kernel.
EDGES = [512, 1024, 2048, 4096, 8192] * 12 + [16384, 32768] * 4 + [65536]
# These leave a cluster's registers, and are split.
FAR_EDGES = [1 << 19, 1 << 20]


class RowPatterns(DrawnProgram):
    """Its rows run along `self.axis`."""

    def fold(self, op, x, start):
        letters = LETTERS[: len(x.shape)]
        kept = letters.replace(letters[self.axis], "0" * self.keeps_axis)
        return self.reduce(f"arith.{op}", x, f"{letters}->{kept}", start)

    def spread(self, op, x, total):
        letters = LETTERS[: len(x.shape)]
        kept = letters.replace(letters[self.axis], "0" * self.keeps_axis)
        return self.map(f"arith.{op}", x, total, spec=f"{letters},{kept}->{letters}")

    def divide(self, x, total):
        if self.chance(0.75):
            return self.spread("divf", x, total)
        one = self.scalar(self.seldom(1, 2), x.element)
        inverse = self.each(f"%r0 = arith.divf {one}, %x0 : {x.element}", total)
        return self.spread("mulf", x, self.disturb(inverse))

    def find_top(self, x):
        lowest = -get_largest(x.element)
        op, start = self.pick(
            *[("maximumf", -np.inf)] * 2,
            ("maxnumf", np.nan),
            ("maxnumf", -np.inf),
            ("maximumf", lowest),
        )
        top = self.fold(self.seldom(op, op, "minimumf"), x, self.seldom(start, 0, -100, 30))
        if self.chance(0.15):
            floor = self.pick(-np.inf, lowest, self.seldom(-np.inf, 0))
            top = self.with_number(self.pick("arith.maximumf", "arith.maxnumf"), top, floor)
        return self.disturb(top)

    def drop_infinity(self, top):
        """As a log-sum-exp does."""
        infinity, zero = (self.scalar(number, top.element) for number in (np.inf, 0))
        body = f"""%size = math.absf %x0 : {top.element}
            %endless = arith.cmpf oeq, %size, {infinity} : {top.element}
            %r0 = arith.select %endless, {zero}, %x0 : {top.element}"""
        return self.each(body, top)

    def exponentiate(self, x, top, error=0.0):
        """Gives the powers and their sums. `error` is a further share of each power."""
        shifted = self.disturb(self.spread("subf", self.disturb(x), top))
        powers = self.each(self.seldom("math.exp", "math.exp", "math.exp2"), shifted)
        self.known[powers.name] = self[powers].loosened(error).rounded(x.element)
        powers = self.disturb(powers)
        total = self.fold("addf", self.disturb(powers), self.seldom(0, 0, 1, 1e-3))
        return powers, self.disturb(total)

    def draw_softmax(self, x, error=0.0):
        if self.chance(0.75):
            return self.divide(*self.exponentiate(x, self.find_top(self.disturb(x)), error))
        room, unrest = self.empty(x.sizes, x.element), self.unrest
        first, self.unrest = len(self.lines), 0
        powers, total = self.exponentiate(x, self.fold("maximumf", x, -np.inf), error)
        self.unrest = unrest
        text = f"linalg.softmax dimension({self.axis}) ins({x}) outs({room}) -> {{}}"
        return self.name_instead(first, text, self.spread("divf", powers, total))


class RandomRows(RowPatterns):
    def draw_shape(self):
        length, others = self.pick(*SHORT), [self.pick(1, 2, 3, 4, 9)]
        if self.chance(0.1):
            edge = self.pick(*FAR_EDGES) if self.chance(0.004) else self.pick(*EDGES)
            length, others = (
                edge + self.pick(-4, 0, 0, 1, 4, 8),
                [self.pick(1, 2) if edge < 9000 else 1],
            )
        elif self.chance(0.02):
            # With so many rows, several share a subgroup or a thread.
            length, others = self.pick(*SHORT[:7]), [self.pick(1100, 1300)]
        elif self.chance(0.2):
            others.append(self.pick(2, 4))
        self.axis = len(others) if self.chance(0.75) else self.rng.randrange(len(others))
        return [*others[: self.axis], length, *others[self.axis :]]

    def draw_schedule(self, shape):
        """Few threads cannot hold a row, so a short one then runs as a long one does."""
        wave, is_across = self.target.wave, np.prod(shape[self.axis + 1 :]) > 1
        fields = {"threads": self.pick(1, 1, 2, 2, 4, 8, 16, 32, 64, 128, 256)}
        if shape[self.axis] > 64 and self.chance(0.5):
            return f"threads = {1 << self.rng.randrange((shape[self.axis] // 65).bit_length())}"
        way = self.pick("plain", "plain", "split", "rows", "peers", "odd")
        if way == "split":
            fields["split"] = self.pick(2, 3, 7)
        elif way == "rows" and not is_across and fields["threads"] <= wave:
            fields["rows"] = self.pick(2, 3, 4, 8)
        elif way == "peers" and not is_across and self.target.chip in ("sm90", "sm100"):
            fields = {"threads": self.pick(64, 96), "peers": self.pick(2, 2, 4, 8)}
        elif way == "odd" and not is_across:
            fields["threads"] = 3 * wave
        return ", ".join(f"{name} = {value}" for name, value in fields.items())

    def build(self):
        shape, self.keeps_axis = self.draw_shape(), self.chance(0.5)
        element = self.pick("f32", "f32", "f32", *HALVES)
        values = self.draw_floats(shape) * self.pick(1, 1, 4, 30) + self.pick(0, 0, 0, 50, -3000)
        # Each open size of a row multiplies the kernels.
        self.openness *= self.chance(0.3)
        x = self.given(self.spoil(values, element, self.axis), element)
        x = self.cast(x, "f32") if self.chance(0.7) else x
        way = self.pick(
            *[self.draw_softmax, self.draw_norm, self.draw_logarithm] * 2, self.draw_sum
        )
        result = self.disturb(way(x))
        if 1 < shape[self.axis] <= 4100 and self.chance(0.6):
            self.overrule(self.draw_schedule(shape))
        return [self.convert(result, self.pick(element, result.element))]

    def draw_logarithm(self, x):
        top = self.find_top(x)
        top = self.drop_infinity(top) if self.chance(0.6) else top
        logarithm = self.each("math.log", self.exponentiate(x, top)[1])
        if self.chance(0.6):
            return self.each("arith.addf", logarithm, top)
        return self.spread("subf", self.spread("subf", x, top), logarithm)

    def draw_sum(self, x):
        op = self.pick("addf", "addf", "addf", "maximumf", "minimumf", "maxnumf", "minnumf")
        return self.fold(op, self.disturb(x), self.pick(0, 1.5, -np.inf if "max" in op else 0))

    def average(self, x):
        total, count = self.disturb(self.fold("addf", x, self.seldom(0, 0, 1))), x.shape[self.axis]
        op, number = self.pick(("arith.divf", count), ("arith.mulf", 1 / count))
        return self.disturb(self.with_number(op, total, number))

    def square(self, x):
        way = self.pick("self", "self", "pair", "power")
        if way == "power":
            return self.with_number("math.powf", x, 2)
        if way == "pair":
            return self.each("arith.mulf", x, self.disturb(x))
        return self.each(f"%r0 = arith.mulf %x0, %x0 : {x.element}", x)

    def draw_norm(self, x):
        if self.chance(0.75):
            centre = self.average(self.disturb(x)) if self.seldom(True, False) else self.find_top(x)
            if self.chance(0.2):
                centre = self.argument(self.draw_floats(centre.shape), x.element)
            x = self.disturb(self.spread("subf", self.disturb(x), centre))
        squares = self.disturb(self.square(x))
        # A row that is read twice sums its squares around a moving centre.
        with self.allow(error=16 * ULP):
            variance = self.average(squares)
        if self.chance(0.4):
            return variance
        variance = self.with_number("arith.addf", variance, self.pick(1e-5, 1e-5, 0))
        if self.chance(0.3):
            return self.divide(x, self.each("math.sqrt", variance))
        return self.spread("mulf", x, self.disturb(self.each("math.rsqrt", variance)))
