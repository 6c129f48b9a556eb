"""Each instruction of the simulator on NaN, infinities, zeros and subnormals.

The expected values follow IEEE 754, LLVM's reference and the vendors' manuals. For the
matrix units, on which those say little, they follow the measurements of MMA-Sim.
"""

import itertools
import math
import operator
import unittest
from fractions import Fraction
from math import inf, nan

import numpy as np
from harness import TARGETS, split_by_target
from simulator.float_sheet import Format, Sheet
from simulator.raw_kernel import GLOBAL, SHARED, RawKernel
from simulator.test_sim_multiplies import (
    NAMES,
    Warpgroup,
    amd_layouts,
    in_chunks,
    nvidia_operand,
    nvidia_sums,
    struct,
    tie,
)

F16, BF16, F32, F64, E4M3, E5M2 = map(Format, ["f16", "bf16", "f32", "f64", "f8E4M3FN", "f8E5M2"])


def on(*chips):
    return [target.chip for target in TARGETS if target.chip in chips]


def list_extremes(f):
    near_zero = [0.0, -0.0, f.tiny, -f.tiny, f.normal / 2, f.normal]
    return [nan, inf, -inf, *near_zero, f.most, -f.most, 1.0, -1.0, 0.5, -1.5, 2.5]


def pick(choose, skips_nan):
    def picked(a, b):
        if math.isnan(a) or math.isnan(b):
            return (b if math.isnan(a) else a) if skips_nan else nan
        return choose(a, b, key=lambda x: (x, math.copysign(1, x)))

    return picked


def whole(rounding):
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def fma(f, a, b, c):
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, f.least) - f.fraction)
    size = round(size / step) * step
    return (float(size) if size <= f.most else inf) * (-1 if exact < 0 else 1)


def truncate(x, width, is_signed, of_nan):
    least, most = -is_signed << width - 1, (1 << width - is_signed) - 1
    return of_nan if math.isnan(x) else int(min(max(x, least), most))


UNARY = {
    "fneg": operator.neg,
    "intr.fabs": abs,
    "intr.sqrt": np.sqrt,
    "intr.floor": whole(math.floor),
    "intr.ceil": whole(math.ceil),
    "intr.trunc": whole(math.trunc),
    "intr.roundeven": whole(round),
    "intr.round": whole(lambda x: math.floor(abs(x) + 0.5)),
}
BINARY = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": np.divide,
    "intr.copysign": math.copysign,
    "intr.minnum": pick(min, skips_nan=True),
    "intr.maxnum": pick(max, skips_nan=True),
    "intr.minimum": pick(min, skips_nan=False),
    "intr.maximum": pick(max, skips_nan=False),
}
ATOMICS = {
    "fadd": "fadd",
    "fsub": "fsub",
    "fmin": "intr.minnum",
    "fmax": "intr.maxnum",
    "fminimum": "intr.minimum",
    "fmaximum": "intr.maximum",
}
PREDICATES = {
    "oeq": operator.eq,
    "olt": operator.lt,
    "oge": operator.ge,
    "une": operator.ne,
    "one": lambda a, b: a < b or a > b,
    "ule": lambda a, b: not a > b,
}

# What each approximation gives for these, by the tables of both vendors.
OPERANDS = [-inf, -4.0, -0.0, 0.0, 4.0, inf, nan]
APPROXIMATIONS = {
    "ex2": ([0.0, 0.0625, 1.0, 1.0, 16.0, inf, nan], np.exp2),
    "lg2": ([nan, nan, -inf, -inf, 2.0, inf, nan], np.log2),
    "rcp": ([-0.0, -0.25, -inf, inf, 0.25, 0.0, nan], np.reciprocal),
    "rsqrt": ([nan, nan, -inf, inf, 0.5, 0.0, nan], lambda x: 1 / np.sqrt(x)),
    "sqrt": ([nan, nan, -0.0, 0.0, 2.0, inf, nan], np.sqrt),
    "tanh": ([-1.0, -1.0, -0.0, 0.0, 1.0, 1.0, nan], np.tanh),
}
INTRINSICS = {"ex2.ftz": "ex2.approx.ftz", "rcp.ftz": "rcp.approx.ftz.f", "lg2": "lg2.approx.f"}


def call(k, name, of, operands, result=None):
    types = ", ".join([of] * len(operands))
    return k.get(
        f'llvm.call_intrinsic "llvm.{name}"({", ".join(operands)}) : ({types}) -> {result or of}'
    )


def run_ptx(k, opcode, operands, of, result):
    """`of` and `result` are f32, or the integers that hold other floats."""
    letters = [{"f32": "f", "i32": "r", "i16": "h"}[x] for x in [result] + [of] * len(operands)]
    text = f"{opcode} {', '.join(f'${n}' for n in range(len(letters)))};"
    return k.asm(text, "=" + ",".join(letters), operands, [of] * len(operands), result)


def unpack(k, word, f, count):
    """The `count` floats in the integer `word`, the lowest first."""
    bits = f"i{f.twin.width}"
    vector = f"vector<{count}x{bits}>"
    parts = k.get(f"llvm.bitcast {word} : i{count * f.twin.width} to {vector}")
    parts = [k.get(f"vector.extract {parts}[{n}] : {bits} from {vector}") for n in range(count)]
    return [k.get(f"arith.bitcast {part} : {bits} to {f.name}") for part in parts]


class FloatTest(unittest.TestCase):
    def setUp(self):
        self.enterContext(np.errstate(all="ignore"))

    def check(self, sheet):
        faults = sheet.find_faults()
        self.assertFalse(faults, "\n".join([sheet.k.chip, *faults]))


@split_by_target
class ArithmeticTest(FloatTest):
    def start(self, chip, f):
        """Each thread has another pair of extremes."""
        sheet = Sheet(RawKernel(chip, 256))
        pairs = np.array(list(itertools.product(list_extremes(f), repeat=2)))
        return sheet, pairs.tolist(), sheet.feed(f.encode(pairs), f.name, 2)

    def test_llvm(self):
        for chip, f in itertools.product(on("sm90", "gfx942"), (F16, BF16, F32, F64)):
            sheet, pairs, (a, b) = self.start(chip, f)
            k, of = sheet.k, f.name
            for name, compute in (UNARY | BINARY).items():
                count = 1 if name in UNARY else 2
                operands = [a, b][:count]
                value = (
                    call(k, name.removeprefix("intr."), of, operands)
                    if name.startswith("intr.")
                    else k.get(f"llvm.{name} {', '.join(operands)} : {of}")
                )
                expected = [f.round(float(compute(*pair[:count]))) for pair in pairs]
                sheet.expect(f"{name} {of}", value, of, expected)
            for name, compare in PREDICATES.items():
                value = k.get(f'llvm.fcmp "{name}" {a}, {b} : {of}')
                sheet.expect(f"{name} {of}", value, "i1", [compare(*pair) for pair in pairs])
            # Only the subnormal addend breaks the tie of the last product.
            tie = (1.5, 1 + 2.0**-f.fraction, -f.tiny)
            for turn in range(3):
                extremes = list_extremes(f)
                triples = [
                    (*p, extremes[(t + t // 16 + 5 * turn) % 16]) for t, p in enumerate(pairs)
                ]
                triples[-1] = tie
                value = call(k, "fma", of, sheet.feed(f.encode(triples), of, 3))
                sheet.expect(f"fma {of}", value, of, [fma(f, *triple) for triple in triples])
            self.add_conversions(sheet, f, a, [pair[0] for pair in pairs])
            self.add_atomics(sheet, f, a, b, pairs)
            self.add_narrow_stores(sheet, f)
            self.check(sheet)

    def add_conversions(self, sheet, f, value, numbers):
        k, of = sheet.k, f.name
        for to in (F16, BF16, F32):
            if to.twin.width < f.twin.width:
                # Ties at both ends of the range.
                ends = [to.tiny / 2, -1.5 * to.tiny, to.most + to.big / 2 ** (to.fraction + 1)]
                ends = [f.round(x) for x in numbers[:-3] + ends]
                [wide] = sheet.feed(f.encode(ends), of)
                narrow = k.get(f"llvm.fptrunc {wide} : {of} to {to.name}")
                sheet.expect(f"{of} to {to.name}", narrow, to.name, list(map(to.round, ends)))
        is_nvidia = k.chip.startswith("sm")
        for width, is_signed in itertools.product((32, 64) if is_nvidia else (32,), (True, False)):
            of_nan = (is_nvidia and 64 in (width, f.twin.width)) << width - 1
            op = "fptosi" if is_signed else "fptoui"
            expected = [truncate(x, width, is_signed, of_nan) for x in numbers]
            integer = k.get(f"llvm.{op} {value} : {of} to i{width}")
            sheet.expect(f"{op} {of} to i{width}", integer, f"i{width}", expected)
        # The last is just above a tie, by less than an f64 can tell.
        integers = [0, -1, 65520, -(2**63), 2**62 + 2 ** (61 - f.fraction) + 1]
        expected = [
            *(f.round(float(x)) for x in integers[:-1]),
            f.round(2.0**62 + 2 ** (62 - f.fraction)),
        ]
        [integer] = sheet.feed(np.resize(np.int64(integers), 256), "i64")
        converted = k.get(f"llvm.sitofp {integer} : i64 to {of}")
        sheet.expect(f"i64 to {of}", converted, of, np.resize(expected, 256))

    def add_narrow_stores(self, sheet, f):
        """NVIDIA's assembler is apt to store the value of a float in place of its low bits."""
        k, whole = sheet.k, f"i{f.twin.width}"
        numbers = np.array([f.round(n / 3) for n in range(256)])
        for width in [width for width in (8, 16, 32) if width < f.twin.width]:
            [x] = sheet.feed(f.encode(numbers), f.name)
            twice = k.get(f"llvm.fadd {x}, {x} : {f.name}")
            bits = k.get(f"llvm.bitcast {twice} : {f.name} to {whole}")
            low = k.get(f"llvm.trunc {bits} : {whole} to i{width}")
            k.store(low, "out", sheet.find_place(), f"i{width}")
            sheet.expect_bits(f"{width} bits of {f.name}", f.encode(2 * numbers) % 2**width)

    def add_atomics(self, sheet, f, a, b, pairs):
        k, of = sheet.k, f.name
        for (kind, name), base in itertools.product(ATOMICS.items(), ("out", "shared")):
            place = sheet.find_place() if base == "out" else "t * 8"
            k.store(a, base, place, of)
            pointer = f"{k.at(base, place)}, {b} monotonic : {GLOBAL if base == 'out' else SHARED}"
            k.get(f"llvm.atomicrmw {kind} {pointer}, {of}")
            flushes = (kind, base, f) == ("fadd", "out", F32) and k.chip.startswith("sm")
            keep = f.flush if flushes else float
            expected = [keep(f.round(BINARY[name](keep(x), keep(y)))) for x, y in pairs]
            sheet.expect(f"atomic {kind} {of} {base}", k.load(base, place, of), of, expected)

    def test_redux(self):
        for chip in on("sm100"):
            sheet = Sheet(RawKernel(chip, 256))
            k, extremes = sheet.k, [nan, nan, -inf, 0.0, -0.0, 0.0, F32.tiny, -F32.tiny, nan]
            pairs = np.repeat(list(itertools.pairwise(extremes)), 32, axis=0)
            [value] = sheet.feed(F32.encode(pairs[np.arange(256), np.arange(256) % 2]), "f32")
            for name, kind in [
                ("minnum", "fmin"),
                ("maxnum", "fmax"),
                ("minimum", "fmin.NaN"),
                ("maximum", "fmax.NaN"),
            ]:
                result = k.get(f"""llvm.call_intrinsic "llvm.nvvm.redux.sync.{kind}"
                    ({value}, {k.int(-1)}) : (f32, i32) -> f32""")
                sheet.expect(kind, result, "f32", [BINARY[f"intr.{name}"](*p) for p in pairs])
            self.check(sheet)

    def list_approximations(self, name, f, flushes):
        """Operands and results: those of the table, then those with a subnormal."""
        results, compute = APPROXIMATIONS[name]
        operands = [f.normal / 2, -f.normal / 2, f.least - 1.0, f.big, -f.big]
        keep = f.flush if flushes else float
        more = [keep(f.round(float(compute(keep(x))))) for x in operands]
        return np.resize(OPERANDS + operands, 64), np.resize(results + more, 64)

    def test_ptx_approximations(self):
        forms = [(name, "", F32) for name in APPROXIMATIONS]
        forms += [(name, ".ftz", F32) for name in APPROXIMATIONS if name != "tanh"]
        forms += [("ex2", "", F16), ("ex2", ".ftz", BF16), ("tanh", "", F16), ("tanh", "", BF16)]
        for chip in on("sm90"):
            sheet = Sheet(RawKernel(chip, 64))
            for name, mode, f in forms:
                operands, expected = self.list_approximations(name, f, mode)
                opcode = f"{name}.approx{mode}.{f.name}"
                if f is F32:
                    [x] = sheet.feed(f.encode(operands), "f32")
                    results = [run_ptx(sheet.k, opcode, [x], "f32", "f32")]
                    if intrinsic := INTRINSICS.get(name + mode):
                        results.append(call(sheet.k, f"nvvm.{intrinsic}", "f32", [x]))
                else:
                    [x] = sheet.feed(f.encode(operands.repeat(2).reshape(-1, 2)), "i32")
                    results = unpack(
                        sheet.k, run_ptx(sheet.k, f"{opcode}x2", [x], "i32", "i32"), f, 2
                    )
                for result in results:
                    sheet.expect(opcode, result, f.name, expected, is_rough=True)
            self.check(sheet)

    def test_amd_approximations(self):
        names = {"exp2": "ex2", "log": "lg2", "rcp": "rcp", "rsq": "rsqrt", "sqrt": "sqrt"}
        # Angles are in whole turns.
        angles = np.resize([-inf, -0.0, 0.0, 0.25, 0.5, -0.25, 4096.0, nan], 64)
        waves = {
            "sin": [nan, -0.0, 0.0, 1.0, 0.0, -1.0, 0.0, nan],
            "cos": [nan, 1.0, 1.0, 0.0, -1.0, 0.0, 1.0, nan],
        }
        for chip in on("gfx942"):
            sheet = Sheet(RawKernel(chip, 64))
            for f in (F16, F32):
                cases = {a: self.list_approximations(b, f, f is F32) for a, b in names.items()}
                cases |= {name: (angles, np.resize(values, 64)) for name, values in waves.items()}
                for name, (operands, expected) in cases.items():
                    result = call(
                        sheet.k, f"amdgcn.{name}", f.name, sheet.feed(f.encode(operands), f.name)
                    )
                    sheet.expect(f"{name} {f.name}", result, f.name, expected, is_rough=True)
            self.check(sheet)

    def test_amd_buffer_sums(self):
        for chip in on("gfx90a", "gfx1201"):
            sheet, pairs, (a, b) = self.start(chip, F32)
            k, place = sheet.k, sheet.find_place()
            k.store(a, "out", place, "f32")
            floats = k.get("memref.view %output[%zero][] : memref<?xi8> to memref<512xf32>")
            k.do(
                f"amdgpu.raw_buffer_atomic_fadd {b} -> {floats}[{k.int('t * 2')}] : f32 -> memref<512xf32>, i32"
            )
            keep = F32.flush if chip == "gfx90a" else float
            expected = [keep(F32.round(keep(x) + keep(y))) for x, y in pairs]
            sheet.expect("buffer sum", k.load("out", place, "f32"), "f32", expected)
            self.check(sheet)

    def test_ptx_conversions(self):
        forms = [
            (to, F32, f"{r}{more}")
            for to in (F16, BF16)
            for r in (".rn", ".rz")
            for more in ("", ".relu")
        ]
        forms += [
            (to, f, f".rn.satfinite{more}")
            for to in (E4M3, E5M2)
            for f in (F32, F16)
            for more in ("", ".relu")
        ]
        forms += [(F16, f, f".rn{more}") for f in (E4M3, E5M2) for more in ("", ".relu")]
        for chip in on("sm90"):
            sheet = Sheet(RawKernel(chip, 32))
            for to, f, mode in forms:
                narrow = min(to, f, key=lambda x: x.twin.width)
                ends = [
                    narrow.tiny / 2,
                    -narrow.tiny / 2,
                    1.5 * narrow.tiny,
                    narrow.normal - narrow.tiny / 2,
                    narrow.most,
                    -narrow.most * (1 + 2.0 ** -(narrow.fraction + 1)),
                ]
                numbers = [
                    f.round(x, saturates=not f.has_infinity) for x in list_extremes(f) + ends
                ]
                pairs = np.resize(numbers + numbers[:1], (32, 2))
                opcode = (
                    f"cvt{mode}.{NAMES[to.name]}x2.{'f32' if f is F32 else NAMES[f.name] + 'x2'}"
                )
                of = "f32" if f is F32 else f"i{2 * f.twin.width}"
                operands = sheet.feed(f.encode(pairs), of, 2 if f is F32 else 1)[::-1]
                result = run_ptx(sheet.k, opcode, operands, of, f"i{2 * to.twin.width}")
                for value, column in zip(unpack(sheet.k, result, to, 2), pairs.T, strict=True):
                    clamped = [0.0 if "relu" in mode and x <= 0 else x for x in column]
                    expected = [to.round(x, "rz" in mode, "satfinite" in mode) for x in clamped]
                    sheet.expect(opcode, value, to.name, expected)
            self.check(sheet)


def add_fused(to, products, start):
    """NVIDIA's units have a wide range inside, and give no -0."""
    return to.round(sum(products, start)) + 0.0


def add_narrow_products(to, products, start):
    """Whether a product can overflow beside an infinite sum is not known."""
    return None if math.isinf(start) else add_fused(to, list(map(to.round, products)), start)


def add_in_turn(to, products, start):
    for product in products:
        start = to.round(start + product)
    return start


def add_flushed(to, products, start):
    return to.flush(to.round(sum((to.flush(to.round(p)) for p in products), to.flush(start) + 0.0)))


def fill_operands(f, rows, columns, depth):
    """Two extremes in each row of A and B. All other products are -0."""
    endless = inf if f.has_infinity else f.big
    lhs = [nan, endless, -endless, 0.0, -0.0, f.tiny, -f.tiny, f.normal / 2, f.normal, f.big, -1.0]
    lhs = [(x, -0.0) for x in lhs] + [(endless, endless), (f.big, f.big), (1.0, 1.0), (1.0, nan)]
    rhs = [(x, 0.0) for x in (nan, endless, 0.0, f.tiny, 1.0, f.big)] + [
        (1.0, -1.0),
        (f.big, -f.big),
    ]
    a, b = np.full((rows, depth), -0.0), np.zeros((columns, depth))
    a[:, :2], b[:, :2] = np.resize(lhs, (rows, 2)), np.resize(rhs, (columns, 2))
    return a + 0.0 if f.is_fnuz else a, b


@split_by_target
class MatrixTest(FloatTest):
    def expect_sums(self, sheet, name, to, a, b, layout, multiply, add=add_fused):
        """`multiply` takes the sums to start from, and gives the results."""
        for start in (-0.0, -inf, to.normal / 2, nan):
            results = multiply(to.encode(np.full(layout[0].shape, start)))
            products = (a[:, None, :3] * b[None, :, :3]).tolist()
            expected = np.array([[add(to, own, start) for own in row] for row in products], object)
            # Chips differ in how much of a tiny sum is left beside products that cancel.
            if start > 0:
                expected[(np.sum(products, axis=2) == 0) & np.any(products, axis=2)] = None
            for result, column in zip(results, expected[layout].T, strict=True):
                sheet.expect(f"{name} + {start}", result, to.name, column, is_rough=True)

    def add_mma_sync(self, sheet, name, f, to):
        k, (m, depth) = sheet.k, (8, 4) if f is F64 else (16, 256 // f.twin.width)
        a, b = fill_operands(f, m, 8, depth)
        of, size = ("f64", 8) if f is F64 else ("i32", 4)
        held = [f.encode(x)[nvidia_operand(*x.shape, size * 8 // f.twin.width)] for x in (a, b)]
        lhs, rhs = (sheet.feed(x, of, x[0].nbytes // size) for x in held)
        opcode = f"mma.sync.aligned.m{m}n8k{depth}.row.col.{to.name}.{name}.{name}.{to.name}"

        def multiply(starts):
            sums = sheet.feed(starts, of, starts[0].nbytes // size)
            operands, numbers = lhs + rhs + sums, itertools.count()
            groups = [", ".join(f"${next(numbers)}" for _ in x) for x in (sums, lhs, rhs, sums)]
            letter, result = "d" if f is F64 else "r", struct(of, len(sums))
            text = f"{opcode} {{{'}, {'.join(groups)}}};"
            letters = ",".join([f"={letter}"] * len(sums) + [letter] * len(operands))
            words = k.fields(
                k.asm(text, letters, operands, [of] * len(operands), result), result, len(sums)
            )
            return (
                words
                if f is F64
                else [x for w in words for x in unpack(k, w, to, 32 // to.twin.width)]
            )

        if f is F64:
            return self.expect_doubles(sheet, opcode, a, b, multiply)
        return self.expect_sums(sheet, opcode, to, a, b, nvidia_sums(m, 8), multiply)

    def expect_doubles(self, sheet, name, a, b, multiply):
        rows, columns = nvidia_sums(8, 8)
        for start in (-0.0, -inf, F64.normal / 2):
            expected = np.full(rows.shape, start)
            for k in range(4):
                expected = np.vectorize(fma, excluded={0})(F64, a[rows, k], b[columns, k], expected)
            results = multiply(np.full(rows.shape, start))
            for result, column in zip(results, expected.T, strict=True):
                sheet.expect(f"{name} + {start}", result, "f64", column)

    def test_mma_sync(self):
        forms = [("f16", F16, F32), ("f16", F16, F16), ("bf16", BF16, F32), ("f64", F64, F64)]
        # A subnormal of tf32 has only the upper bits of an f32's fraction.
        tf32 = Format("f32")
        tf32.tiny *= 2**13
        for chip in on("sm90", "sm120"):
            sheet = Sheet(RawKernel(chip, 32))
            narrow = [("e4m3", E4M3, F32), ("e5m2", E5M2, F32)] * (chip == "sm120")
            for form in [*forms, ("tf32", tf32, F32), *narrow]:
                self.add_mma_sync(sheet, *form)
            self.check(sheet)

    def test_wgmma(self):
        for _, f in itertools.product(on("sm90"), (F16, BF16, E4M3, E5M2)):
            k = Warpgroup(8, f.name)
            a, b = fill_operands(f, 64, 8, k.depth)
            held = f.encode(a)[nvidia_operand(64, k.depth, k.depth // 8)]
            sheet = Sheet(k, [in_chunks(f.encode(b)), held])

            def multiply(starts, k=k, sheet=sheet):
                sums = tie(k, sheet.feed(starts, "f32", 4))
                k.fence()
                sums = k.multiply(sums, wraps=True)
                return tie(k, sums, text="wgmma.wait_group.sync.aligned 0;")

            self.expect_sums(sheet, f"wgmma {f.name}", F32, a, b, nvidia_sums(64, 8), multiply)
            self.check(sheet)

    def add_amd(self, sheet, f, depth, add):
        k = sheet.k
        a, b = fill_operands(f, 16, 16, depth)
        operand, layout = amd_layouts(16, depth, k.wave)
        count, result = operand[0].shape[1], f"vector<{layout[0].shape[1]}xf32>"
        of = f"vector<{count}x{f.name}>" if count > 1 else f.name
        bits = of.replace(f.name, f"i{f.twin.width}")
        lhs, rhs = (
            k.get(f"arith.bitcast {sheet.feed(f.encode(x)[operand], bits)[0]} : {bits} to {of}")
            for x in (a, b)
        )
        op, end = ("mfma", "blgp = none") if k.wave == 64 else ("wmma", "")

        def multiply(starts):
            [sums] = sheet.feed(starts, result)
            sums = k.get(
                f"amdgpu.{op} 16x16x{depth} {lhs} * {rhs} + {sums} {end} : {of}, {of}, {result}"
            )
            return [
                k.get(f"vector.extract {sums}[{n}] : f32 from {result}")
                for n in range(starts.shape[1])
            ]

        if add is add_flushed:
            a, b = (np.vectorize(f.flush)(x) + 0.0 for x in (a, b))
        self.expect_sums(sheet, f"{op} {f.name}", F32, a, b, layout, multiply, add)

    def test_amd(self):
        fnuz = [(Format(name), 32, add_fused) for name in ("f8E4M3FNUZ", "f8E5M2FNUZ")]
        forms = {
            "gfx90a": [(F16, 16, add_flushed), (BF16, 16, add_flushed), (F32, 4, add_in_turn)],
            "gfx942": [
                (F16, 16, add_fused),
                (BF16, 16, add_narrow_products),
                (F32, 4, add_in_turn),
                *fnuz,
            ],
            "gfx1250": [
                (F16, 32, add_fused),
                (BF16, 32, add_fused),
                (E4M3, 64, add_fused),
                (E5M2, 64, add_fused),
            ],
        }
        for chip in on(*forms):
            sheet = Sheet(RawKernel(chip, 32 if chip == "gfx1250" else 64))
            for form in forms[chip]:
                self.add_amd(sheet, *form)
            self.check(sheet)
