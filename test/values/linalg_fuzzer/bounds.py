"""The values that each element of a tensor may have, by interval arithmetic in NumPy.

An op that IEEE 754 defines keeps a single value single. Only a sum whose order matters, a
function with a stated error, or a rounding that may be skipped opens an interval.
"""

import itertools
from dataclasses import dataclass
from functools import reduce

import numpy as np

# The bits of precision, the least normal exponent, and the largest number.
FORMATS = {
    "f8E4M3FN": (4, -6, 448.0),
    "f8E5M2": (3, -14, 57344.0),
    "bf16": (8, -126, 255 * 2.0**120),
    "f16": (11, -14, 65504.0),
    "f32": (24, -126, float(np.finfo("f4").max)),
    "f64": (53, -1022, float(np.finfo("f8").max)),
}


class NoReference(Exception):
    """The judge cannot tell what the program must give."""


def get_largest(element):
    return FORMATS[element][2]


def get_smallest(element):
    bits, least, _ = FORMATS[element]
    return 2.0 ** (least + 1 - bits)


def round_to(values, element):
    """To the nearest, and to even. What is too large becomes infinite."""
    values = np.asarray(values, np.float64)
    if element in ("f32", "f64"):
        return values.astype(f"f{int(element[1:]) // 8}").astype(np.float64)
    bits, least, largest = FORMATS[element]
    unit = np.ldexp(1.0, np.maximum(np.frexp(values)[1], least + 1) - bits)
    near = np.rint(values / unit) * unit
    return np.where(abs(near) > largest, np.copysign(np.inf, near), near)


@dataclass
class Bounds:
    """Each element is from `low` to `high`, or is NaN where `nan` allows it.

    Ends of NaN allow nothing else. `unrounded` is what a `truncf` with `contract` was given.
    """

    low: np.ndarray
    high: np.ndarray
    nan: np.ndarray
    unrounded: "Bounds | None" = None

    @staticmethod
    def of(values):
        values = np.asarray(values)
        return Bounds(values, values, values != values)

    @property
    def is_exact(self):
        return self.low is self.high

    @property
    def values(self):
        if not self.is_exact and ((self.low != self.high) | self.nan).any():
            raise NoReference("an integer depends on a float that is not known exactly")
        return self.low

    def get_corners(self, with_zeros):
        if self.is_exact:
            return [self.low]
        crosses = with_zeros and (self.low < 0) & (self.high > 0)
        zeros = [np.where(crosses, zero, self.low) for zero in (0.0, -0.0) if np.any(crosses)]
        return [self.low, self.high, *zeros]

    def rounded(self, element):
        ends = span(lambda values: round_to(values, element), self)
        if element != "f8E4M3FN":
            return ends
        # This type has NaN in place of the infinities.
        is_lost = (ends.low == np.inf) | (ends.high == -np.inf)
        nan = ends.nan | np.isinf(ends.low) | np.isinf(ends.high)
        low, high = (np.where(is_lost, np.nan, e.clip(-448, 448)) for e in (ends.low, ends.high))
        return Bounds.of(low) if self.is_exact else Bounds(low, high, nan)

    def loosened(self, relative, absolute=0.0):
        """Zeros and infinities stay as they are, and no sign changes."""

        def push(end, direction):
            moved = abs(end) + direction * np.sign(end) * (abs(end) * relative + absolute)
            return np.where(np.isfinite(moved), np.copysign(np.maximum(moved, 0), end), end)

        return Bounds(push(self.low, -1), push(self.high, 1), self.nan)

    def __or__(self, other):
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Bounds(low, high, self.nan | other.nan)

    def admits(self, actual):
        return np.where(actual != actual, self.nan, (self.low <= actual) & (actual <= self.high))

    def find_tight(self):
        """The elements whose bounds are narrow, beside the usual size of an element."""
        sizes = np.fmin(abs(self.low), abs(self.high))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        usual = np.median(sizes) if sizes.size else 1
        return ~(self.high - self.low > np.fmax(usual, np.fmin(abs(self.low), abs(self.high))) / 4)


def move(function, *parts):
    """`function` only moves, repeats or picks elements."""
    if all(part.is_exact for part in parts):
        moved = Bounds.of(function(*(part.low for part in parts)))
    else:
        fields = ("low", "high", "nan")
        moved = Bounds(*(function(*(getattr(part, f) for part in parts)) for f in fields))
    if any(part.unrounded for part in parts):
        sources = [p.unrounded or Bounds(p.low, p.high, p.nan) for p in parts]
        moved.unrounded = move(function, *sources)
    return moved


def span(function, *operands, with_zeros=False):
    """`function` is monotonic in each operand, or `with_zeros` on each side of zero."""
    corners = itertools.product(*(operand.get_corners(with_zeros) for operand in operands))
    results = [np.asarray(function(*corner)) for corner in corners]
    if len(results) == 1:
        return Bounds.of(results[0])
    nan = reduce(np.logical_or, [*map(np.isnan, results), *(operand.nan for operand in operands)])
    return Bounds(reduce(np.fmin, results), reduce(np.fmax, results), nan)


def choose(condition, yes, no):
    if condition.is_exact:
        return move(lambda a, b: np.where(condition.low, a, b), yes, no)
    sure = [choose(Bounds.of(end), yes, no) for end in (condition.low, condition.high)]
    return sure[0] | sure[1]


def find_extreme(terms, axes, is_largest, skips_nan):
    """`maximumf`, `maxnumf` and their opposites."""
    keeping, skipping = (np.maximum, np.fmax) if is_largest else (np.minimum, np.fmin)

    def fold(function, values):
        return function.reduce(values, axes, keepdims=True)

    if terms.is_exact or not skips_nan:
        ends = [fold(skipping if skips_nan else keeping, e) for e in terms.get_corners(False)]
        return Bounds(*ends, fold(np.logical_or, terms.nan)) if ends[1:] else Bounds.of(ends[0])
    worst, best = (terms.low, terms.high) if is_largest else (terms.high, terms.low)
    is_unsure = terms.nan & (worst == worst)
    worst = fold(skipping, np.where(is_unsure, -np.inf if is_largest else np.inf, worst))
    ends = (worst, fold(skipping, best))[:: 1 if is_largest else -1]
    return Bounds(*ends, fold(np.logical_and, terms.nan))


def add_up(start, terms, axes, element, error=0.0):
    """In any order, in f32 at least, and rounded once. `error` is a further share of each term."""
    wide = "f64" if element == "f64" else "f32"
    bits, _, largest = FORMATS[wide]
    count = np.prod([terms.low.shape[axis] for axis in axes])

    def total(function, operation=np.add):
        return operation(function(start), operation.reduce(function(terms), axes, keepdims=True))

    def measure(part):
        sizes = abs(part.low) if part.is_exact else np.fmax(abs(part.low), abs(part.high))
        return np.where(np.isfinite(sizes), sizes, 0)

    size, low = total(measure), total(lambda part: part.low)
    high = low if start.is_exact and terms.is_exact else total(lambda part: part.high)
    # No schedule adds more than a few thousand terms in a row.
    slack = size * (min(count + 2, 4096) * 2.0**-bits + error)
    slack = np.where(size > 0, slack + count * get_smallest(wide), 0)
    if low is high and not error:
        # Multiples of one unit add up exactly, as long as every sum of them fits.
        unit = np.ldexp(1.0, np.maximum(np.frexp(size)[1] - bits, FORMATS[wide][1] + 1 - bits))
        is_ragged = total(lambda p: abs(np.rint(p.low / unit) - p.low / unit) > 0, np.logical_or)
        if not (is_ragged | (size > largest)).any():
            return Bounds.of(low).rounded(element)
        slack = np.where(is_ragged, slack, 0)
    nan = total(lambda part: part.nan, np.logical_or)
    # However they are rounded, terms that are not negative give no negative sum.
    is_signed = total(lambda part: part.low < 0, np.logical_or)
    low, high = np.where(is_signed, low - slack, np.maximum(low - slack, 0)), high + slack
    if nan.any() or not (np.isfinite(low + high).all() and (size + slack < largest).all()):
        rises = total(lambda part: np.fmax(part.high, 0)) + slack > largest
        falls = total(lambda part: np.fmin(part.low, 0)) - slack < -largest
        up = total(lambda part: part.low == np.inf, np.logical_or)
        down = total(lambda part: part.high == -np.inf, np.logical_or)
        is_lost = up & down | total(lambda part: np.isnan(part.low), np.logical_or)
        sure = [is_lost, up, down], [np.nan, np.inf, -np.inf]
        low = np.select(*sure, np.where(falls, -np.inf, low))
        high = np.select(*sure, np.where(rises, np.inf, high))
        nan = nan | rises & falls
    return Bounds(low, high, nan).rounded(element)
