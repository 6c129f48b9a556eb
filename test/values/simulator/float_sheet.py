"""Gathers many checks of floats in one kernel, in a form that a GPU can repeat bit for bit."""

import math

import numpy as np
from harness import Target, run
from kinds import FLOATS, Type

ANY_NAN = 0x7FF8 << 48
# What a rough result loses, which leaves four bits of its fraction.
ROUGH = 1 << 48


class Format:
    """The range and the rounding of a float type. Its values are Python's floats."""

    def __init__(self, name):
        self.name, self.is_fnuz = name, name.endswith("FNUZ")
        self.twin = Type({"f8E4M3FNUZ": "f8E4M3FN", "f8E5M2FNUZ": "f8E5M2"}.get(name, name))
        exponents, self.fraction = FLOATS[self.twin.element]
        self.least = 2 - 2 ** (exponents - 1) - self.is_fnuz
        self.normal, self.tiny = 2.0**self.least, 2.0 ** (self.least - self.fraction)
        self.big = 2.0 ** (2 ** (exponents - 1) - 1 - self.is_fnuz)
        self.most = 448.0 if name == "f8E4M3FN" else self.big * (2 - 2.0**-self.fraction)
        self.has_infinity = "FN" not in name

    def round(self, x, toward_zero=False, saturates=False):
        if x and math.isfinite(x):
            step = 2.0 ** (max(math.frexp(x)[1] - 1, self.least) - self.fraction)
            x = math.copysign((int if toward_zero else round)(x / step) * step, x)
            saturates |= toward_zero
        if abs(x) > self.most:
            return math.copysign(self.most if saturates else math.inf, x)
        return x

    def flush(self, x):
        return math.copysign(0, x) if abs(x) < self.normal else x

    def encode(self, values):
        def encode(x):
            if not self.is_fnuz:
                return self.twin.encode(x)
            return 0x80 if math.isnan(x) else self.twin.encode(2 * x + 0.0)

        return np.vectorize(encode, otypes=[f"u{self.twin.width // 8}"])(values)


class Sheet:
    """Each result of the RawKernel `k` is a row of f64 or i64, with one pattern for all NaN."""

    def __init__(self, k, arrays=()):
        self.k, self.arrays, self.rows = k, list(arrays), []

    def feed(self, array, of, count=1):
        """Gives each thread its row of `array`, as `count` values of type `of`."""
        first, size = sum(x.nbytes for x in self.arrays), array[0].nbytes
        self.arrays.append(array)
        offsets = [f"t * {size} + {first + n * size // count}" for n in range(count)]
        return [self.k.load("in", offset, of) for offset in offsets]

    def find_place(self):
        """The offset of each thread's word in the next row."""
        return f"(t + {len(self.rows) * self.k.threads}) * 8"

    def expect(self, name, value, of, expected, is_rough=False):
        """Thread t must have `expected[t]`, unless that is None."""
        k = self.k

        def compute(op, *operands):
            names = [k.int(x, "i64") if isinstance(x, int) else x for x in operands]
            return k.get(f"arith.{op} {', '.join(names)} : i64")

        if of.startswith("i"):
            bits = value if of == "i64" else k.get(f"arith.extui {value} : {of} to i64")
            wanted = [Type(of).wrap(int(x or 0)) for x in expected]
        else:
            wide = value if of == "f64" else k.get(f"arith.extf {value} : {of} to f64")
            bits = k.get(f"arith.bitcast {wide} : f64 to i64")
            wanted = np.float64(expected).view(np.uint64)
            if is_rough:
                bits = compute("andi", compute("addi", bits, ROUGH // 2), -ROUGH)
                wanted = (wanted + np.uint64(ROUGH // 2)) // ROUGH * ROUGH
            is_nan = k.get(f"arith.cmpf uno, {wide}, {wide} : f64")
            bits = compute("select", is_nan, ANY_NAN, bits)
            wanted = np.where(np.isnan(np.float64(expected)), np.uint64(ANY_NAN), wanted)
        k.store(bits, "out", self.find_place(), "i64")
        self.rows.append((name, np.uint64(wanted), [x is not None for x in expected]))

    def expect_bits(self, name, words):
        """Ends a row that the caller has stored, at `find_place`."""
        self.rows.append((name, np.uint64(words), [True] * len(words)))

    def find_faults(self):
        """Runs the kernel, and describes the first wrong value of each row."""
        k = self.k
        names, wanted, checked = map(np.array, zip(*self.rows, strict=True))
        data = np.frombuffer(b"".join(array.tobytes() for array in self.arrays), np.int8)
        [output] = run(
            k.source(),
            Target(k.chip, k.wave),
            "k",
            [data, f"{wanted.nbytes}xi8"],
            [1],
            checked=checked.ravel().repeat(8),
        )
        actual = output.view(np.uint64).reshape(wanted.shape)
        wrong = (actual != wanted) & checked
        return [
            f"{names[row]}: thread {t} has {actual[row, t]:#x}, not {wanted[row, t]:#x}"
            for row, t in enumerate(wrong.argmax(axis=1))
            if wrong[row, t]
        ]
