"""What the ops of `arith` and `math` mean, on bounds. docs/using/tools.md gives the errors."""

import operator
import re
from dataclasses import dataclass
from functools import cache

import numpy as np
from linalg_fuzzer.bounds import Bounds, choose, find_extreme, get_smallest, move, span

ULP = 2.0**-23
ROUNDED = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "negf": np.negative,
    "absf": np.abs,
    "sqrt": np.sqrt,
}
# The relative error of the cheap formulas for results of these types.
COARSE, HALVES = 2.0**-13, ("f16", "bf16")
# Each function, and its error in units in the last place.
APPROXIMATE = {
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "log": (np.log, 3),
    "exp2": (np.exp2, 3),
    "exp": (np.exp, 4),
    "tanh": (np.tanh, 6),
    "powf": (np.power, 32),
    "fpowi": (np.power, 32),
}
# Whether each takes the largest, and whether it passes over a NaN.
EXTREMES = {
    "maximumf": (True, False),
    "maxnumf": (True, True),
    "minimumf": (False, False),
    "minnumf": (False, True),
}
INTEGER = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "remsi": np.fmod,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "ipowi": lambda x, n: np.where((n < 0) & (abs(x) != 1), 0, x ** abs(n)),
    **dict.fromkeys(["index_cast", "extsi", "trunci", "fptosi"], np.asarray),
}


@dataclass(frozen=True)
class Op:
    result: str
    name: str
    word: str
    operands: tuple
    element: str
    contracts: bool


@cache
def parse_op(line):
    result, name, rest = re.match(r"\s*(%\w+) = \w+\.(\w+) (.*)", line).groups()
    types = rest.rpartition(": ")[2]
    element = types.split()[-1] if " to " in types else types.split(",")[0]
    operands = tuple(re.findall(r"%[\w#]+", rest))
    return Op(result, name, re.match(r"\w*", rest)[0], operands, element, "<contract>" in rest)


def wrap(values, element):
    """Integers are kept as signed numbers of 64 bits, and i1 as 0 or 1."""
    values = np.asarray(values).astype(np.int64)
    if element == "i1":
        return values & 1
    spare = 0 if element == "index" else 64 - int(element[1:])
    return values << spare >> spare


def compare(op, a, b):
    test = getattr(operator, op.word[-2:])
    if op.name == "cmpi":
        kind = np.uint64 if op.word[0] == "u" else np.int64
        return Bounds.of(wrap(test(a.values.astype(kind), b.values.astype(kind)), "i1"))
    assert op.word in ("oeq", "ogt", "oge", "olt", "ole")
    ends = span(lambda x, y: wrap(test(x, y), "i1"), a, b)
    if ends.is_exact:
        return ends
    meets = (op.word == "oeq") & (a.low <= b.high) & (b.low <= a.high)
    return Bounds(np.where(ends.nan, 0, ends.low), ends.high | meets, np.zeros_like(ends.nan))


def approximate(op, *operands):
    function, ulps = APPROXIMATE[op.name]
    near, x = span(function, *operands, with_zeros=op.name != "exp"), operands[0]
    if op.name == "exp":
        # The hardware's rounds a product first, and has no subnormal results.
        ulps = ulps + 2 * np.fmin(abs(x.low), 128)
    if op.name in ("powf", "fpowi"):
        ulps = ulps + 2 * np.fmin(abs(np.log2(abs(near.high))), 160)
    if op.element in HALVES:
        ulps = ulps + COARSE / ULP
    near = near.loosened(ulps * ULP, ulps * get_smallest("f32"))
    if op.name == "exp":
        near.low = np.where(near.low < 2.0**-126, 0, near.low)
        near.high = np.where((near.high == 0) & (x.high > -np.inf), 2.0**-149, near.high)
    return near.rounded(op.element)


def evaluate(op, *operands):
    x = operands[0]
    if op.name == "mulf" and x is operands[1]:
        return span(np.square, x, with_zeros=True).rounded(op.element)
    if op.name in ROUNDED:
        result = span(ROUNDED[op.name], *operands, with_zeros=op.name not in ("addf", "subf"))
        if op.name == "divf" and not operands[1].is_exact:
            # A softmax multiplies by the reciprocal of its sum.
            result = result.loosened(2 * ULP, get_smallest("f32"))
        return result.rounded(op.element)
    if op.name in APPROXIMATE:
        return approximate(op, *operands)
    if op.name in EXTREMES:
        both = move(lambda *pair: np.stack(np.broadcast_arrays(*pair)), *operands)
        return move(lambda values: values[0], find_extreme(both, 0, *EXTREMES[op.name]))
    if op.name in INTEGER:
        return Bounds.of(wrap(INTEGER[op.name](*(own.values for own in operands)), op.element))
    if op.name == "truncf" and op.element in HALVES and not x.is_exact:
        x = x.loosened(COARSE, 0)
    if op.name in ("truncf", "sitofp"):
        result = x.rounded(op.element)
        result.unrounded = Bounds(x.low, x.high, x.nan) if op.contracts else None
        return result
    if op.name == "extf":
        return x | x.unrounded if op.contracts and x.unrounded else Bounds(x.low, x.high, x.nan)
    if op.name == "select":
        return choose(*operands)
    assert op.name in ("cmpi", "cmpf"), op
    return compare(op, *operands)
