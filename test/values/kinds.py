"""Element types as raw bits, and what each kind of reduction means for them."""

import math
import re
import struct
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

INTEGER_KINDS = ["add", "mul", "minui", "minsi", "maxui", "maxsi", "and", "or", "xor"]
FLOAT_KINDS = ["add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf"]

# Exponent and mantissa bits.
FLOATS = {
    "f16": (5, 10),
    "bf16": (8, 7),
    "f32": (8, 23),
    "f64": (11, 52),
    "f8E5M2": (5, 2),
    "f8E4M3FN": (4, 3),
}


@dataclass(frozen=True)
class Type:
    """A scalar or vector type. A value of it is a tuple of its elements' bits."""

    text: str

    @cached_property
    def element(self):
        return re.search(r"(index|bf16|f8\w+|[su]?i\d+|f\d+)>?$", self.text).group(1)

    @cached_property
    def shape(self):
        return [int(size) for size in re.findall(r"(\d+)x", self.text)]

    @cached_property
    def count(self):
        return math.prod(self.shape)

    @cached_property
    def is_float(self):
        return self.element in FLOATS

    @cached_property
    def width(self):
        if self.is_float:
            return 1 + sum(FLOATS[self.element])
        return 64 if self.element == "index" else int(self.element.lstrip("sui"))

    @cached_property
    def kinds(self):
        return FLOAT_KINDS if self.is_float else INTEGER_KINDS

    @cached_property
    def magnitudes(self):
        """The bits of each positive value of an 8-bit float."""
        return {self.decode(bits): bits for bits in range(128)}

    def signed(self, bits):
        return bits - (bits >> (self.width - 1) << self.width)

    def wrap(self, number):
        return number % (1 << self.width)

    def decode(self, bits):
        exponents, mantissas = FLOATS[self.element]
        exponent, mantissa = divmod(bits % (1 << (self.width - 1)), 1 << mantissas)
        top, bias = (1 << exponents) - 1, (1 << (exponents - 1)) - 1
        if self.element.endswith("FN"):
            special = exponent == top and mantissa == (1 << mantissas) - 1
        else:
            special = exponent == top
        if special:
            return math.nan if mantissa else math.copysign(math.inf, self.signed(bits))
        whole = mantissa + (bool(exponent) << mantissas)
        value = math.ldexp(whole, max(exponent, 1) - bias - mantissas)
        return math.copysign(value, self.signed(bits))

    def encode(self, value):
        """Exact values only, but an infinity that the type lacks is its largest."""
        sign = (math.copysign(1, value) < 0) << (self.width - 1)
        if math.isnan(value):
            return (1 << (self.width - 1)) - 1
        if self.width == 8:
            known = self.magnitudes
            return sign | known[abs(value) if abs(value) in known else 448.0]
        code = {"f16": "e", "f64": "d"}.get(self.element, "f")
        bits = int.from_bytes(struct.pack("<" + code, value), "little")
        bits >>= 16 * (self.element == "bf16")
        assert self.decode(bits) == value, f"{value} is not exact in {self.element}"
        return bits

    def has_nan(self, value):
        return self.is_float and any(math.isnan(self.decode(bits)) for bits in value)

    def same(self, actual, expected):
        """Equal bits, but any NaN stands for any other."""
        return actual == expected or (
            self.is_float and math.isnan(self.decode(actual)) and math.isnan(self.decode(expected))
        )

    def rank(self, bits, unsigned=False):
        """Sorts as the type does; floats in IEEE total order."""
        if not self.is_float:
            return bits if unsigned else self.signed(bits)
        sign = 1 << (self.width - 1)
        return sign - 1 - bits if bits & sign else bits


@lru_cache(1 << 16)
def combine(kind, of, left, right):
    """What the arith op named `kind` gives."""
    if of.is_float:
        a, b = of.decode(left), of.decode(right)
        if kind in ("add", "mul"):
            return of.encode(a + b if kind == "add" else a * b)
        if math.isnan(a) != math.isnan(b):
            return left if math.isnan(a) == ("imum" in kind) else right
    if kind.startswith(("min", "max")):
        choose = min if kind.startswith("min") else max
        return choose(left, right, key=lambda bits: of.rank(bits, kind.endswith("ui")))
    results = {"add": left + right, "mul": left * right, "and": left & right}
    return of.wrap({**results, "or": left | right, "xor": left ^ right}[kind])


def identity(kind, of):
    if of.is_float:
        return of.encode({"add": 0.0, "mul": 1.0, "min": math.inf, "max": -math.inf}[kind[:3]])
    half = 1 << (of.width - 1)
    return of.wrap(
        {"mul": 1, "and": -1, "minui": -1, "minsi": half - 1, "maxsi": half}.get(kind, 0)
    )


def draw_bits(rng, of, lanes):
    return [tuple(rng.getrandbits(of.width) for _ in range(of.count)) for _ in range(lanes)]


def draw_operands(rng, kind, of, lanes):
    """Values on which `kind` is exact in any order, with its hard cases among them."""

    def column():
        if not of.is_float:
            values = [rng.getrandbits(of.width) for _ in range(lanes)]
            if kind in ("mul", "and", "or"):
                keep = of.wrap(-1) if kind == "and" else int(kind == "mul")
                rare = [keep ^ (1 << rng.randrange(of.width)) for _ in values]
                odd = [value | 1 for value in values] if kind == "mul" and of.width > 1 else rare
                return [value if rng.random() < 0.3 else keep for value in odd]
            # Equal high halves leave the low halves to decide.
            low = (1 << of.width // 2) - 1
            return (
                values
                if kind == "add"
                else [rng.choice(values[:3]) & ~low | v & low for v in values]
            )
        if kind in ("add", "mul"):
            plain = [-0.0, -0.0, -0.0, 0.0] if kind == "add" else [1.0, -1.0]
            values = [rng.choice(plain) for _ in range(lanes)]
            small = [1.0, -1.0] if kind == "add" else [2.0, -0.5]
            many = of.width > 8 and kind == "add"
            for lane in rng.sample(range(lanes), min(lanes, lanes // 2 if many else 5)):
                values[lane] = rng.choice(small)
            return [of.encode(value) for value in values]
        zeros = [of.encode(0.0), of.encode(-0.0)]
        nans = [of.encode(math.nan), of.wrap(-1)]
        anything = [rng.getrandbits(of.width) for _ in range(lanes)]
        finite = [bits for bits in anything if not math.isnan(of.decode(bits))]
        ends = [of.encode(math.inf), of.encode(-math.inf)]
        pools = [zeros, nans, finite, finite, finite + nans * 4, ends + nans + zeros]
        values = []
        while len(values) < lanes:
            pool = rng.choice(pools) or zeros
            values += [rng.choice(pool) for _ in range(rng.choice([8, 32, 64]))]
        return values[:lanes]

    return list(zip(*(column() for _ in range(of.count)), strict=True))


def ulps(actual, expected):
    """The distance of f32 `actual` from f64 `expected`, in units of the last place."""
    spacing = np.spacing(np.abs(expected).astype(np.float32)).astype(np.float64)
    return np.abs(actual - expected) / spacing
