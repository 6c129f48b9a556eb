"""The accuracy of `math` ops without a device library."""

import math
import unittest

import numpy as np
from harness import TARGETS, assemble, run
from kinds import ulps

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


# The last is the f32 that comes nearest to a multiple of pi / 2.
ANGLES = np.r_[spread(-20, 17)[::2], spread(16, 128)[2::2], 16367173 * 2.0**72]

# The reference, the inputs, and the bound in ulp that docs/using/tools.md states.
FUNCTIONS = {
    "exp": (np.exp, linear(104), 4),
    "exp2": (np.exp2, linear(150), 3),
    "expm1": (np.expm1, spread(-30, 7), 8),
    "log": (np.log, np.r_[spread(-149, 127)[::2], 1 + linear(0.5)[::2]], 3),
    "log2": (np.log2, np.r_[spread(-149, 127)[::2], 1 + linear(0.5)[::2]], 3),
    "log10": (np.log10, np.r_[spread(-149, 127)[::2], 1 + linear(0.5)[::2]], 3),
    "log1p": (np.log1p, spread(-30, 100), 4),
    "sin": (np.sin, ANGLES, 3),
    "cos": (np.cos, ANGLES, 3),
    "tan": (np.tan, ANGLES, 5),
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


def assert_same(actual, expected):
    """Zeros must also have the same sign."""
    np.testing.assert_array_equal(actual, expected)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def of_one_base(ops, of):
    """A kernel that stores what each of `ops`, which names its constant %c, makes of %x."""
    rows = "\n".join(
        f"""%c{n} = arith.constant {constant}
        %r{n} = {op.replace("%c", f"%c{n}")}
        affine.store %r{n}, %out[{n}, symbol(%i)] : memref<?x?x{of}>"""
        for n, (op, constant) in enumerate(ops)
    )
    return f"""gpu.module @m {{ gpu.func @k(%xs: memref<?x{of}>, %out: memref<?x?x{of}>) kernel {{
        %i = gpu.thread_id x
        %x = memref.load %xs[%i] : memref<?x{of}>
        {rows}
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
                assert_same(actual[~ordinary], rounded[~ordinary])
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
        # Results of every size, also from bases that are near 1.
        x = np.float32(abs(np.r_[spread(-140, 127)[::2], 1 + spread(-20, -1)[::2]]))
        self.check("powf", np.power, [x, linear(126) / np.log2(x)], 10)

    def test_two_argument_arctangent(self):
        edges = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
        self.check("atan2", np.arctan2, [np.r_[own, spread(-9, 9)[64:]] for own in edges], 4)

    def evaluate_rows(self, ops, x, of, compare):
        for target in VENDORS:
            arguments = [x, f"{len(ops)}x{len(x)}x{of}"]
            launch = ["--block", str(len(x))]
            yield run(of_one_base(ops, of), target, "k", arguments, [1], launch, compare)[0]

    def test_constant_powers(self):
        whole = [0, 1, 2, 3, -1, -2, -3, 7, 16, -16, 17, -21]
        exponents = [*whole, 0.5, -0.5, 0.75, *whole]
        for of, dtype, top in [("f16", np.float16, 15), ("f32", np.float32, 127)]:
            ops = [
                (f"math.powf %x, %c : {of}", f"{e:.2f} : {of}") for e in exponents[: -len(whole)]
            ]
            ops += [(f"math.fpowi %x, %c : {of}, i32", f"{e} : i32") for e in whole]
            x = np.r_[SPECIAL, 50, -50, 2.0 ** (top // 2 + 3), spread(-1, 1)[:117]].astype(dtype)
            with np.errstate(all="ignore"):
                # NumPy too would take a square root for an exponent that is one number.
                expected = np.array([x.astype("f8") ** np.full(len(x), e) for e in exponents])
                rounded = expected.astype(dtype)
                ordinary = np.isfinite(rounded) & (rounded != 0)
                bound = (32 if of == "f32" else 0.51) * abs(
                    np.spacing(rounded[ordinary]).astype("f8")
                )
            for actual in self.evaluate_rows(ops, x, of, "32 ulp"):
                assert_same(actual[~ordinary], rounded[~ordinary])
                np.testing.assert_array_less(abs(actual[ordinary] - expected[ordinary]), bound)

    def test_the_sign_of_a_power_too_large_for_a_float(self):
        ops = [
            ("math.fpowi %x, %c : f32, index", f"{e} : index") for e in (2**24 + 1, -(2**40) - 1)
        ]
        x = np.float32([-1, -2, -0.0, -0.5])
        for actual in self.evaluate_rows(ops, x, "f32", "bits"):
            assert_same(actual, np.array([[-1, -np.inf, -0.0, -0.0], [-1, -0.0, -np.inf, -np.inf]]))

    def test_constant_powers_of_integers(self):
        bases, exponents = [0, 1, -1, 2, -3, 256, 65536], [0, 1, 2, 5, 40, -1, -4]
        ops = [("math.ipowi %x, %c : i32", f"{e} : i32") for e in exponents]
        expected = [
            [pow(base, abs(e), 2**32) * (e >= 0 or abs(base) == 1) for base in bases]
            for e in exponents
        ]
        for actual in self.evaluate_rows(ops, np.int32(bases), "i32", "bits"):
            np.testing.assert_array_equal(actual.view("u4"), expected)

    def test_vectors(self):
        """One element of each needs the long reduction of an angle, and -0.0 survives a sum."""
        body = """%v = vector.from_elements %x, %y : vector<1x2xf32>
          %sines = math.sin %v : vector<1x2xf32>
          %row = vector.shape_cast %sines : vector<1x2xf32> to vector<2xf32>
          %r = vector.reduction <add>, %row : vector<2xf32> into f32"""
        x, y = (np.float32(np.r_[-0.0, own[:255]]) for own in (linear(3), spread(10, 100)))
        for actual in self.evaluate(elementwise(body), x, y):
            np.testing.assert_allclose(actual, np.sin(np.float64([x, y])).sum(0), atol=5e-7)
            self.assertTrue(np.signbit(actual[0]))
