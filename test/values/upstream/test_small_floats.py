"""Conversions to and from every narrow float, in every rounding mode, in kernels and on the host.

The definition is a table of each type's values, in which a number looks up its neighbours.
"""

import re
import unittest
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from harness import BUNDLE, TARGETS, assemble, run, sample, split_by_target, tool

VENDORS = [t for t in TARGETS if t.chip in ("sm90", "gfx942")]
MODES = ["", "to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward"]


def pick_codes(count, most, salt=""):
    """All 16-bit codes would make a GPU's bundle too large to carry, so that has a stride."""
    return np.array(
        range(0, count, -(-count // most) | 1) if BUNDLE else sample(range(count), most, salt)
    )


@dataclass(frozen=True)
class Format:
    name: str
    exponents: int
    mantissas: int
    bias: int
    # How many of the greatest magnitudes are no numbers.
    reserved: int = 0

    @property
    def width(self):
        return (not self.is_scale) + self.exponents + self.mantissas

    @property
    def is_scale(self):
        return self.mantissas == 0

    @cached_property
    def steps(self):
        """The finite magnitudes by code, and then the next that there would be."""
        codes = np.arange(2 ** (self.exponents + self.mantissas) - self.reserved + 1)
        exponent, fraction = np.divmod(codes, 2**self.mantissas)
        if self.is_scale:
            return 2.0 ** (exponent - self.bias)
        digits = fraction / 2**self.mantissas + (exponent > 0)
        return digits * 2.0 ** (np.maximum(exponent, 1) - self.bias)

    @property
    def beyond(self):
        if self.reserved > 1:
            return np.inf
        return np.nan if self.reserved or "UZ" in self.name else self.steps[-2]

    @cached_property
    def values(self):
        """By code."""
        special = [self.beyond, *[np.nan] * self.reserved][: self.reserved]
        positive = np.r_[self.steps[:-1], special]
        if self.is_scale:
            return positive
        return np.r_[positive, np.nan if "UZ" in self.name else -0.0, -positive[1:]]

    def round(self, x, mode):
        mode = mode or ("toward_zero" if self.is_scale else "to_nearest_even")
        sign = np.ones_like(x) if self.is_scale else np.copysign(1, x)
        last = len(self.steps) - 1
        size = np.clip(abs(x), self.steps[0], None)
        low = np.minimum(np.searchsorted(self.steps, size, side="right") - 1, last - 1)
        middle, is_inexact = (self.steps[low] + self.steps[low + 1]) / 2, size > self.steps[low]
        # The only digit of a scale is odd.
        is_odd = self.is_scale | (low % 2 == 1)
        code = low + {
            "to_nearest_even": (size > middle) | (size == middle) & is_odd,
            "to_nearest_away": size >= middle,
            "toward_zero": False,
            "upward": is_inexact & (sign > 0),
            "downward": is_inexact & (sign < 0),
        }[mode]  # fmt: skip
        result = sign * np.where((code == last) | np.isinf(x), self.beyond, self.steps[code])
        return np.where(np.isnan(x), np.nan, result + 0.0 if "UZ" in self.name else result)

    def edges(self, dtype):
        """Each value and each midpoint, with their neighbours in `dtype`, and the extremes."""
        codes = pick_codes(len(self.steps) - 1, 256, self.name)
        codes = np.r_[0, len(self.steps) - 2, codes]
        points = np.r_[self.steps[codes], (self.steps[codes] + self.steps[codes + 1]) / 2]
        points = np.r_[points, self.steps[-1], 0, np.inf].astype(dtype)
        near = np.r_[points, np.nextafter(points, dtype(0)), np.nextafter(points, dtype(np.inf))]
        return np.r_[near, -near, dtype(np.nan)]


F16, BF16 = Format("f16", 5, 10, 15, 1024), Format("bf16", 8, 7, 127, 128)
E4M3, SCALE = Format("f8E4M3FN", 4, 3, 7, 1), Format("f8E8M0FNU", 8, 0, 127, 1)
SMALL = [
    Format("f8E5M2", 5, 2, 15, 4),
    Format("f8E4M3", 4, 3, 7, 8),
    Format("f8E3M4", 3, 4, 3, 16),
    E4M3,
    Format("f8E5M2FNUZ", 5, 2, 16),
    Format("f8E4M3FNUZ", 4, 3, 8),
    Format("f8E4M3B11FNUZ", 4, 3, 11),
    Format("f6E3M2FN", 3, 2, 3),
    Format("f6E2M3FN", 2, 3, 1),
    Format("f4E2M1FN", 2, 1, 1),
    SCALE,
]
WIDTHS = {f.name: f.width for f in [F16, BF16, *SMALL]} | {
    "f32": 32,
    "f64": 64,
    "i32": 32,
    "i64": 64,
}


@dataclass
class Case:
    """`op` takes %x and perhaps %y, which are given as pairs of a type and its bits."""

    op: str
    operands: list
    result: str
    expected: np.ndarray


def program(cases, on_host):
    lines, row = [], 0
    for number, case in enumerate(cases):
        own = []
        for name, (of, _) in zip("xy", case.operands, strict=False):
            own += [
                f"%{name}_row = arith.constant {row} : index",
                f"%{name}_word = memref.load %in[%{name}_row, %i] : !rows",
                resize(f"%{name}_bits", f"%{name}_word", 64, WIDTHS[of]),
                f"%{name} = arith.bitcast %{name}_bits : i{WIDTHS[of]} to {of}",
            ]
            row += 1
        own += [
            f"%r = {case.op}",
            f"%bits = arith.bitcast %r : {case.result} to i{WIDTHS[case.result]}",
            resize("%word", "%bits", WIDTHS[case.result], 64),
            f"%row = arith.constant {number} : index",
            "memref.store %word, %out[%row, %i] : !rows",
        ]
        lines += [re.sub(r"%(?!(i|in|out)\b)", f"%c{number}_", line) for line in own]
    body, head = "\n".join(lines), "@k(%in: !rows, %out: !rows)"
    if on_host:
        return f"""!rows = memref<?x?xi64>
          func.func {head} {{
            %one = arith.constant 1 : index
            %count = memref.dim %in, %one : !rows
            affine.for %i = 0 to %count {{ {body} }}
            return
          }}"""
    return f"""!rows = memref<?x?xi64>
      gpu.module @m {{ gpu.func {head} kernel {{
        %i = gpu.global_id x
        {body}
        gpu.return
      }} }}"""


def resize(name, value, source, to):
    op = "bitcast" if source == to else "extui" if source < to else "trunci"
    return f"{name} = arith.{op} {value} : i{source} to i{to}"


def get_bits(x):
    return x.view(f"u{x.itemsize}")


def decode(bits, of):
    if of in ("f32", "f64"):
        return bits.astype(f"u{WIDTHS[of] // 8}").view(f"f{WIDTHS[of] // 8}")
    return next(f for f in [F16, BF16, *SMALL] if f.name == of).values[bits]


def truncation(source, bits, to, mode):
    x = decode(bits, source).astype(np.float64)
    # A type with no NaN may give anything for one.
    kept = ~np.isnan(x) | np.isnan(to.values).any()
    op = f"arith.truncf %x {mode} : {source} to {to.name}"
    return Case(op, [(source, bits[kept])], to.name, to.round(x[kept], mode))


@split_by_target
class SmallFloatTest(unittest.TestCase):
    def setUp(self):
        self.enterContext(np.errstate(all="ignore"))

    def check(self, cases):
        count = -(-max(len(case.expected) for case in cases) // 256) * 256
        rows = [np.resize(bits.astype("u8"), count) for case in cases for _, bits in case.operands]
        expected = [np.resize(case.expected, count) for case in cases]
        arguments = [np.array(rows), f"{len(cases)}x{count}xi64"]
        launch = ["--grid", str(count // 256), "--block", "256"]
        for target in VENDORS:
            source = program(cases, on_host=False)
            results = run(source, target, "k", arguments, [1], launch, checked=~np.isnan(expected))
            if not BUNDLE:
                assemble(source, target, with_ptxas=False)
            if target.chip == "sm90":
                results += run(
                    program(cases, on_host=True), target, "k", arguments, [1], bundles=False
                )
            for place, result in zip([target.chip, "host"], results, strict=False):
                for case, bits, wanted in zip(cases, result.view("u8"), expected, strict=True):
                    with self.subTest(op=case.op, place=place):
                        actual = decode(bits, case.result)
                        np.testing.assert_array_equal(actual, wanted)
                        zeros = wanted == 0
                        np.testing.assert_array_equal(
                            np.signbit(actual[zeros]), np.signbit(wanted[zeros])
                        )

    def test_the_definition(self):
        x = np.array([1.9, 1.5, 0, 2.0**127 * 1.5])
        np.testing.assert_array_equal(SCALE.round(x, "to_nearest_even"), [2, 2, 2.0**-127, np.nan])
        x = F16.edges(np.float64)
        np.testing.assert_array_equal(F16.round(x, ""), x.astype(np.float16))
        self.assertEqual([f.steps[-2] for f in SMALL[:4]], [57344, 240, 15.5, 448])

    def test_rounding_from_f32_and_f64(self):
        def cases(source, dtype, formats):
            return [
                truncation(source, get_bits(to.edges(dtype)), to, mode)
                for to in formats
                for mode in MODES
            ]

        self.check(cases("f32", np.float32, SMALL))
        self.check(cases("f64", np.float64, [*sample(SMALL[:-1], 2), SCALE]))
        self.check(cases("f32", np.float32, [F16, BF16]) + cases("f64", np.float64, [F16, BF16]))

    def test_rounding_from_narrow_floats(self):
        for source in (F16, BF16):
            bits = pick_codes(1 << 16, 2048)
            pairs = sample([(to, mode) for to in SMALL for mode in MODES], 8, source.name)
            self.check([truncation(source.name, bits, to, mode) for to, mode in pairs])
        pairs = [(source, to) for source in SMALL for to in SMALL if source.width > to.width]
        self.check(
            [
                truncation(source.name, np.arange(2**source.width), to, "")
                for source, to in sample(pairs, 6)
            ]
        )

    def test_widening(self):
        cases = []
        for source in SMALL:
            for to, exact in [("f16", F16), ("bf16", BF16), ("f32", None), ("f64", None)]:
                expected = exact.round(source.values, "") if exact else source.values
                op = f"arith.extf %x : {source.name} to {to}"
                cases.append(Case(op, [(source.name, np.arange(2**source.width))], to, expected))
        self.check(cases)

    def test_integers_are_rounded_once(self):
        cases = []
        for width in (32, 64):
            # Just beside a tie of the result, by less than f32 can tell. f64 holds them all.
            ties = [tie << shift for tie in (257, 259, 384, 511) for shift in range(width - 9)]
            x = np.array([tie + step * (1 + (tie >> 50)) for tie in ties for step in (-1, 0, 1)])
            for op, values in [("sitofp", np.r_[x, -x]), ("uitofp", 2 * x.astype("u8"))]:
                for to in (BF16, SCALE, F16):
                    expected = to.round(values.astype(np.float64), "to_nearest_even")
                    text = f"arith.{op} %x : i{width} to {to.name}"
                    cases.append(Case(text, [(f"i{width}", values)], to.name, expected))
        self.check(cases)

    def test_scales_that_f16_cannot_hold(self):
        codes, scales = (grid.ravel() for grid in np.meshgrid(range(0, 256, 5), range(90, 160, 3)))
        powers, halves = SCALE.values[scales], codes * 123
        self.check([
            Case("arith.scaling_extf %x, %y : f8E4M3FN, f8E8M0FNU to f16",
                 [(E4M3.name, codes), (SCALE.name, scales)], "f16", F16.round(E4M3.values[codes] * powers, "")),
            *(Case(f"arith.scaling_truncf %x, %y {mode} : f16, f8E8M0FNU to f8E4M3FN",
                   [("f16", halves), (SCALE.name, scales)], E4M3.name, E4M3.round(F16.values[halves] / powers, mode))
              for mode in MODES),
        ])  # fmt: skip

    def test_a_raw_multiply_of_constants(self):
        """Only a GPU shows what ptxas makes of them, so we also look at what ptxas is given."""
        sums = "!llvm.struct<(f32, f32, f32, f32)>"
        operands = "%a, %a, %a, %a, %b, %b, %z, %z, %z, %z"
        types = f"({'i32, ' * 6}f32, f32, f32, f32) -> {sums}"
        text = "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {$0, $1, $2, $3}, "
        text += "{$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"
        for op in [
            f'llvm.call_intrinsic "llvm.nvvm.mma.m16n8k32.row.col.f32.e4m3.e4m3.f32"({operands})',
            f'llvm.inline_asm "{text}", "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f" {operands}',
        ]:
            # The bytes of A are 1, 2, 4 and 8, and those of B are all 2.
            source = f"""gpu.module @m {{ gpu.func @k(%out: memref<32xf32>) kernel {{
              %a = arith.constant 0x50484038 : i32
              %b = arith.constant 0x40404040 : i32
              %z = arith.constant 0.0 : f32
              %sums = {op} : {types}
              %sum = llvm.extractvalue %sums[0] : {sums}
              %t = gpu.thread_id x
              memref.store %sum, %out[%t] : memref<32xf32>
              gpu.return
            }} }}"""
            for target in [t for t in VENDORS if t.chip == "sm90"]:
                [out] = run(source, target, "k", ["32xf32"], [0], ["--block", "32"])
                np.testing.assert_array_equal(out, 8 * 15 * 2)
                ptx = tool("lane-compile", *target.flags, stdin=source).stdout
                for word in (0x50484038, 0x40404040):
                    self.assertRegex(ptx, rf"or.b32\s+%r\d+, %r\d+, {word};")
                assemble(source, target)
