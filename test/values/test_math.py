"""The accuracy of `math` ops without a device library, and conversions of small floats."""

import math
import unittest

import numpy as np
from harness import TARGETS, assemble, run
from kinds import Type, ulps

RNG = np.random.default_rng(0)
COUNT = 4096
VENDORS = [t for t in TARGETS if t.chip in ("sm90", "gfx942")]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 1e-42]


def linear(limit):
    return RNG.uniform(-limit, limit, COUNT)


def spread(low, high):
    return 2 ** RNG.uniform(low, high, COUNT) * RNG.choice([-1, 1], COUNT)


def of_doubles(fn):
    return np.vectorize(fn, otypes=[np.float64])


# The reference, the inputs, and the bound in ulp that docs/tools.md states.
FUNCTIONS = {
    "exp": (np.exp, linear(104), 4),
    "exp2": (np.exp2, linear(150), 3),
    "expm1": (np.expm1, spread(-30, 7), 8),
    "log": (np.log, np.r_[spread(-149, 127)[::2], 1 + linear(0.5)[::2]], 3),
    "log2": (np.log2, np.r_[spread(-149, 127)[::2], 1 + linear(0.5)[::2]], 3),
    "log10": (np.log10, np.r_[spread(-149, 127)[::2], 1 + linear(0.5)[::2]], 3),
    "log1p": (np.log1p, spread(-30, 100), 4),
    "sin": (np.sin, spread(-20, 16), 3),
    "cos": (np.cos, spread(-20, 16), 3),
    "tan": (np.tan, spread(-20, 16), 5),
    "tanh": (np.tanh, spread(-30, 5), 6),
    "erf": (of_doubles(math.erf), spread(-30, 3), 4),
    "atan": (np.arctan, spread(-30, 30), 4),
    "asin": (np.arcsin, spread(-20, 0), 4),
    "acos": (np.arccos, linear(1), 4),
    "sinh": (np.sinh, spread(-20, 7), 8),
    "cosh": (np.cosh, spread(-20, 7), 8),
    "asinh": (np.arcsinh, spread(-30, 127), 5),
    "acosh": (np.arccosh, 1 + np.r_[spread(-23, 4)[::2], spread(4, 127)[::2]], 5),
    "atanh": (np.arctanh, np.r_[spread(-30, 1)[::2], linear(1)[::2]], 5),
    "cbrt": (np.cbrt, spread(-149, 127), 2),
    "erfc": (of_doubles(math.erfc), linear(9), 8),
    "round": (lambda x: np.trunc(x + np.copysign(0.5, x)), linear(9).round(1), 0),
    "sqrt": (np.sqrt, spread(-149, 127), 0.5),
    "rsqrt": (lambda x: 1 / np.sqrt(x), spread(-149, 127), 2),
    "absf": (np.abs, spread(-149, 127), 0),
    "floor": (np.floor, linear(9), 0),
    "ceil": (np.ceil, linear(9), 0),
    "trunc": (np.trunc, linear(9), 0),
    "roundeven": (np.rint, linear(9).round(1), 0),
}


def elementwise(body, source="f32", result="f32"):
    """A kernel in which `body` makes %r of %x and %y."""
    return f"""gpu.module @m {{
      gpu.func @k(%xs: memref<?x{source}>, %ys: memref<?x{source}>, %out: memref<?x{result}>) kernel {{
        %i = gpu.global_id x
        %x = memref.load %xs[%i] : memref<?x{source}>
        %y = memref.load %ys[%i] : memref<?x{source}>
        {body}
        memref.store %r, %out[%i] : memref<?x{result}>
        gpu.return
    }} }}"""


class MathTest(unittest.TestCase):
    def evaluate(self, source, x, y, result="f32", compare="bits"):
        for target in VENDORS:
            assemble(source, target)
            launch = ["--grid", str(len(x) // 256), "--block", "256"]
            yield run(source, target, "k", [x, y, f"{len(x)}x{result}"], [2], launch, compare)[0]

    def check(self, op, reference, inputs, bound):
        x, y = inputs[0].astype(np.float32), inputs[-1].astype(np.float32)
        source = elementwise(f"%r = math.{op} {', '.join(['%x', '%y'][: len(inputs)])} : f32")
        with self.subTest(op=op), np.errstate(all="ignore"):
            expected = reference(*[v.astype(np.float64) for v in (x, y)][: len(inputs)])
            rounded = expected.astype(np.float32)
            ordinary = np.isfinite(rounded) & (expected != 0)
            for actual in self.evaluate(source, x, y, compare=f"{bound} ulp"):
                np.testing.assert_array_equal(actual[~ordinary], rounded[~ordinary])
                self.assertLessEqual(ulps(actual[ordinary], expected[ordinary]).max(), bound)

    def test_functions(self):
        for op, (reference, x, bound) in FUNCTIONS.items():
            self.check(op, reference, [np.r_[SPECIAL, x[len(SPECIAL) :]]], bound)

    def test_power(self):
        bases, exponents = (
            grid.ravel() for grid in np.meshgrid(SPECIAL[:7] + [-2], SPECIAL[:7] + [2.5])
        )
        x, y = np.r_[bases, spread(-3, 3)[64:]], np.r_[exponents, linear(4).round(1)[64:]]
        self.check("powf", np.power, [x, y], 32)

    def test_two_argument_arctangent(self):
        self.check("atan2", np.arctan2, [spread(-9, 9), spread(-9, 9)], 4)

    def test_small_floats_convert_both_ways(self):
        for of in map(Type, ["f8E5M2", "f8E4M3FN"]):
            codes = np.arange(256, dtype=np.uint8)
            values = np.array([of.decode(int(code)) for code in codes], dtype=np.float32)
            widen = elementwise(f"%r = arith.extf %x : {of.text} to f32", source=of.text)
            for actual in self.evaluate(widen, codes, codes):
                np.testing.assert_array_equal(actual, values)

            # Each value, and the midpoint above it, which rounds to the even code.
            lower = np.flatnonzero(np.isfinite(values[:128]))[:-1]
            middles = (values[lower] + values[lower + 1]) / 2
            x = np.resize(np.r_[values[lower], -middles, np.nextafter(middles, np.inf)], 512)
            expected = np.resize(np.r_[lower, 128 + lower + lower % 2, lower + 1], 512)
            narrow = elementwise(f"%r = arith.truncf %x : f32 to {of.text}", result=of.text)
            for actual in self.evaluate(narrow, x, x, of.text):
                np.testing.assert_array_equal(actual, expected)
