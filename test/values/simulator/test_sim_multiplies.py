"""The simulator's matrix instructions and conversions, in kernels of the vendors' own ops."""

import numpy as np
from simulator.raw_kernel import SHARED, TENSOR, RawKernel, RawTest
from simulator.test_oracles import read
from tile_ops.matmul import draw, encode

NAMES = {"f16": "f16", "bf16": "bf16", "i8": "s8", "f8E4M3FN": "e4m3", "f8E5M2": "e5m2"}


def struct(of, count):
    return f"!llvm.struct<({', '.join([of] * count)})>"


def size_of(element):
    return 2 if element.endswith("16") else 1


def grid(threads, values):
    return np.meshgrid(np.arange(threads), np.arange(values), indexing="ij")


def nvidia_sums(m, n):
    """The row and column of each value of each thread; likewise in the next two."""
    t, v = grid(max(32, 2 * m), n // 2 if m > 8 else 2)
    return t // 32 * 16 + t % 32 // 4 + v // 2 % 2 * 8, v // 4 * 8 + t % 4 * 2 + v % 2


def nvidia_operand(rows, depth, packed):
    threads = max(32, 2 * rows)
    t, v = grid(threads, rows * depth // threads)
    across, down = divmod(v // packed, min(2, rows // 8))
    return t // 32 * 16 + t % 32 // 4 + down * 8, (across * 4 + t % 4) * packed + v % packed


def amd_layouts(rows, depth, wave):
    lane, v = grid(wave, rows * depth // wave)
    run = v.shape[1] // (2 if wave == 32 else 1)
    operand = lane % rows, (v // run * (wave // rows) + lane // rows) * run + v % run
    lane, v = grid(wave, rows * rows // wave)
    row = v // 4 * 8 + lane // 32 * 4 + v % 4 if rows == 32 else lane // 16 * v.shape[1] + v
    return operand, (row, lane % rows)


def in_chunks(matrix):
    """The layout without a swizzle: all rows of 16 bytes of K, then those of the next."""
    return matrix.view(np.uint8).reshape(len(matrix), -1, 16).transpose(1, 0, 2).copy()


def describe(k, offset, rows, version=0):
    address = k.get(f"llvm.ptrtoint {k.at('shared', offset)} : {SHARED} to i64")
    return describe_address(k, address, rows, version)


def describe_address(k, address, rows, version=0):
    low = k.get(f"arith.andi {address}, {k.int(0x3FFFF, 'i64')} : i64")
    start = k.get(f"arith.shrui {low}, {k.int(4, 'i64')} : i64")
    return k.get(f"arith.ori {start}, {k.int(rows << 16 | 8 << 32 | version << 46, 'i64')} : i64")


def save(k, values, of="f32", first=0):
    for number, value in enumerate(values):
        k.store(value, "out", f"(t * {len(values)} + {number}) * 4 + {first}", of)


def fetch(k, count, first, of="i32"):
    return [k.load("in", f"(t * {count} + {n}) * 4 + {first}", of) for n in range(count)]


def tie(k, values, of="f32", text=""):
    count = len(values)
    constraints = ["=f" if of == "f32" else "=r"] * count + list(map(str, range(count)))
    result = k.asm(text, ",".join(constraints), values, [of] * count, struct(of, count))
    return k.fields(result, struct(of, count), count)


class Warpgroup(RawKernel):
    """B is in workgroup memory, and A in each thread's registers."""

    def __init__(self, n=8, element="f16", a=None, b=None):
        super().__init__("sm90", 128)
        self.n, self.element, self.depth = n, element, 32 // size_of(element)
        a = draw(64, self.depth, seed=1) if a is None else a
        b = draw(n, self.depth, seed=2) if b is None else b
        self.product = (a @ b.T)[nvidia_sums(64, n)].astype(np.float32)
        held = encode(a, element)[nvidia_operand(64, self.depth, self.depth // 8)]
        self.arrays = [in_chunks(encode(b, element)), held]
        self.fill(32 * n)
        self.fence_proxy()
        self.do("nvvm.barrier0")
        self.a, self.b = fetch(self, 4, 32 * n), describe(self, 0, n)
        self.ones = [self.get("arith.constant 1.0 : f32")] * (n // 2)

    def multiply(self, sums, adds=1, a=None, wraps=False):
        count, name = len(sums), NAMES[self.element]
        registers = [f"${n}" for n in range(2 * count + 6)]
        text = (
            f"wgmma.mma_async.sync.aligned.m64n{self.n}k{self.depth}.f32.{name}.{name} "
            f"{{{', '.join(registers[:count])}}}, {{{', '.join(registers[-6:-2])}}}, "
            f"{registers[-2]}, {'p' if wraps else registers[-1]}, 1, 1{', 0' * (self.depth == 16)};"
        )
        if wraps:
            text = f"{{\\0A.reg .pred p;\\0Asetp.ne.b32 p, {registers[-1]}, 0;\\0A{text}\\0A}}"
        flag = "i32" if wraps else "i1"
        constraints = ["=f"] * count + [*map(str, range(count)), *"rrrrl", "r" if wraps else "b"]
        operands = [*sums, *(a or self.a), self.b, self.int(adds, flag)]
        types = ["f32"] * count + ["i32"] * 4 + ["i64", flag]
        of = struct("f32", count)
        result = self.asm(text, ",".join(constraints), operands, types, of, "multiply")
        self.do("nvvm.wgmma.commit.group.sync.aligned")
        return self.fields(result, of, count)

    def fence(self):
        self.do("nvvm.wgmma.fence.aligned")

    def finish(self, pending):
        self.do(f"nvvm.wgmma.wait.group.sync.aligned {pending}")

    def repeat(self, sums, body):
        """Three steps of a loop that carries `sums`."""
        carried = ", ".join(f"%s{n} = {value}" for n, value in enumerate(sums))
        bounds = f"%zero to {self.index(3)} step {self.index(1)}"
        self.do(f"%r:4 = scf.for %i = {bounds} iter_args({carried}) -> (f32, f32, f32, f32) {{")
        self.step = "%i"
        self.do(
            f"scf.yield {', '.join(body([f'%s{n}' for n in range(4)]))} : f32, f32, f32, f32 }}"
        )
        self.step = "%zero"
        return [f"%r#{n}" for n in range(4)]


class LayoutTest(RawTest):
    def test_the_layouts_of_these_tests_match_the_tables(self):
        for row in read("oracles/nvidia_fragments.tsv"):
            _, m, n, k, operand, thread, value, *place = map(int, row.values())
            if operand != 1 or m == 16:
                layout = nvidia_operand((m, n)[operand], k, 2) if operand < 2 else nvidia_sums(m, n)
                self.assertEqual([axis[thread, value] for axis in layout], place)
        for row in read("oracles/mfma_layout.tsv"):
            _, m, _, k, _, operand, *place, lane, register, bit = map(int, row.values())
            value = register if operand == 2 else 2 * register + bit // 16
            layout = amd_layouts(m, k, 64)[operand == 2]
            self.assertEqual([axis[lane, value] for axis in layout], place)


class WarpTest(RawTest):
    def test_mma_sync(self):
        for chip, m, depth, element, of in [
            ("sm80", 16, 16, "f16", "f32"),
            ("sm80", 16, 16, "f16", "f16"),
            ("sm80", 16, 16, "bf16", "f32"),
            ("sm80", 16, 32, "i8", "i32"),
            ("sm75", 16, 8, "f16", "f32"),
            ("sm75", 8, 16, "i8", "i32"),
            ("sm89", 16, 32, "f8E4M3FN", "f32"),
            ("sm90", 16, 32, "f8E4M3FN", "f32"),
        ]:
            with self.subTest(m=m, depth=depth, element=element, of=of):
                k, packed = RawKernel(chip, 32), 4 // size_of(element)
                a, b, c = draw(m, depth, seed=1), draw(8, depth, seed=2), draw(m, 8, seed=3)
                arrays = [encode(x, element)[nvidia_operand(*x.shape, packed)] for x in (a, b)]
                arrays.append(encode(c, of)[nvidia_sums(m, 8)])
                types = [{"f16": "vector<2xf16>"}.get(element, "i32")] * 2
                types.append({"f16": "vector<2xf16>"}.get(of, of))
                lhs, rhs, sums = (
                    fetch(k, x.nbytes // 128, sum(y.nbytes for y in arrays[:n]), types[n])
                    for n, x in enumerate(arrays)
                )
                result = struct(types[2], len(sums))
                if element.startswith("f8"):
                    name = "llvm.nvvm.mma.m16n8k32.row.col.f32.e4m3.e4m3.f32"
                    text = f"""llvm.call_intrinsic "{name}"({", ".join(lhs + rhs + sums)})
                        : ({"i32, " * 6}f32, f32, f32, f32) -> {result}"""
                else:
                    wraps = "intOverflowBehavior = #nvvm.mma_int_overflow<wrapped>, " * (
                        of == "i32"
                    )
                    text = f"""nvvm.mma.sync A[{", ".join(lhs)}] B[{", ".join(rhs)}]
                        C[{", ".join(sums)}] {{{wraps} shape = #nvvm.shape<m = {m}, n = 8, k = {depth}>,
                        layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>,
                        multiplicandAPtxType = #nvvm.mma_type<{NAMES[element]}>,
                        multiplicandBPtxType = #nvvm.mma_type<{NAMES[element]}>}}
                        : ({", ".join(types)}) -> {result}"""
                save(k, k.fields(k.get(text), result, len(sums)), types[2])
                self.gives(k, encode(a @ b.T + c, of)[nvidia_sums(m, 8)], *arrays)

    def test_ldmatrix_and_stmatrix(self):
        data = np.arange(256, dtype=np.int16).reshape(4, 8, 8)
        for count in (1, 2, 4):
            for layout, other in [("row", "col"), ("col", "row")]:
                k = RawKernel("sm90", 32)
                k.fill(512)
                form = """shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>,
                    eltType = #nvvm.ld_st_matrix_elt_type<b16>, layout = #nvvm.mma_layout"""
                of = struct("i32", count) if count > 1 else "i32"
                loaded = k.get(f"""nvvm.ldmatrix {k.at("shared", "t * 16")}
                    {{num = {count} : i32, {form}<{layout}>}} : ({SHARED}) -> {of}""")
                words = k.fields(loaded, of, count) if count > 1 else [loaded]
                k.do(f"""nvvm.stmatrix {k.at("shared", "t * 16 + 512")}, {", ".join(words)}
                    {{{form}<{other}>}} : {SHARED}{", i32" * count}""")
                for n, word in enumerate(words):
                    k.store(word, "out", f"t * 4 + {128 * n}")
                    stored = k.load("shared", f"t * 4 + {512 + 128 * n}")
                    k.store(stored, "out", f"t * 4 + {128 * (count + n)}")
                turned = data[:count].transpose(0, 2, 1)
                self.gives(k, np.stack([turned if layout == "col" else data[:count], turned]), data)

    def test_approximations_and_conversions(self):
        x = np.linspace(-3, 4.75, 32, dtype=np.float32)
        x[:3] = -130, 1000, -1e6
        k = RawKernel("sm90", 32)
        value = k.load("in", "t * 4", "f32")
        calls = [
            k.get(f'llvm.call_intrinsic "llvm.nvvm.{name}"({value}) : (f32) -> f32')
            for name in ("ex2.approx", "ex2.approx.ftz")
        ]
        calls.append(k.get(f"nvvm.rcp.approx.ftz.f {value} : f32"))
        calls.append(k.asm("tanh.approx.f32 $0, $1;", "=f,f", [value], ["f32"], "f32"))
        save(k, calls)
        with np.errstate(all="ignore"):
            wide = x.astype(float)
            flushed = np.where(x < -126, 0, 2**wide)
            self.gives(k, np.stack([2**wide, flushed, 1 / wide, np.tanh(wide)], 1).astype("f4"), x)

        k = RawKernel("sm90", 32)
        value, two = k.load("in", "t * 4", "f32"), k.get("arith.constant 2.0 : f32")
        mode = "rnd = #nvvm.fp_rnd_mode<rn>"
        for n, of in enumerate(["f16", "bf16"]):
            pair = k.get(f"nvvm.convert.f32x2.to.{of}x2 {two}, {value} {{{mode}}} : vector<2x{of}>")
            k.store(pair, "out", f"t * 16 + {4 * n}", f"vector<2x{of}>")
        for n, of in enumerate(["f8E4M3FN", "f8E5M2"]):
            pair = k.get(f"""nvvm.convert.f32x2.to.f8x2 {two}, {value}
                {{{mode}, sat = #nvvm.sat_mode<satfinite>}} : i16 ({of})""")
            k.store(pair, "out", f"t * 16 + {8 + 4 * n}", "i16")
        # Ties go to the even value, and the 8-bit formats saturate.
        x = np.resize(np.float32([1.0625, 1 + 2**-11, 1 + 3 * 2**-8, -1e6]), 32)
        low = [
            [0x3C40, 0x3F88, 0x38, 0x3C],
            [0x3C00, 0x3F80, 0x38, 0x3C],
            [0x3C0C, 0x3F82, 0x38, 0x3C],
            [0xFC00, 0xC974, 0xFE, 0xFB],
        ]
        self.gives(k, np.tile(np.uint32(low) + np.uint32([1 << 30] * 2 + [1 << 14] * 2), (8, 1)), x)


class WarpgroupTest(RawTest):
    def test_operands_in_workgroup_memory(self):
        for n, element, scale in [(8, "f16", "one"), (176, "bf16", "zero"), (24, "f8E5M2", "one")]:
            depth, name, of = 32 // size_of(element), NAMES[element], struct("f32", n // 2)
            a, b, k = draw(64, depth, seed=1), draw(n, depth, seed=2), RawKernel("sm90", 128)
            k.fill(2048 + 32 * n)
            k.fence_proxy()
            k.do("nvvm.barrier0")
            sums, one = k.get(f"llvm.mlir.poison : {of}"), k.get("arith.constant 1.0 : f32")
            for number in range(n // 2 * (scale == "one")):
                sums = k.get(f"llvm.insertvalue {one}, {sums}[{number}] : {of}")
            k.do("nvvm.wgmma.fence.aligned")
            sums = k.get(f"""nvvm.wgmma.mma_async {describe(k, 0, 64)}, {describe(k, 2048, n)}, {sums},
                #nvvm.shape<m = 64, n = {n}, k = {depth}>, D [<f32>, #nvvm.wgmma_scale_out<{scale}>],
                A [<{name}>, #nvvm.wgmma_scale_in<neg>, <row>],
                B [<{name}>, #nvvm.wgmma_scale_in<one>, <col>] : {of} -> {of}""")
            k.do("nvvm.wgmma.commit.group.sync.aligned\nnvvm.wgmma.wait.group.sync.aligned 0")
            save(k, k.fields(sums, of, n // 2))
            expected = encode((scale == "one") - a @ b.T, "f32")[nvidia_sums(64, n)]
            self.gives(k, expected, *(in_chunks(encode(x, element)) for x in (a, b)))

    def test_two_accumulators_in_flight(self):
        for element, wraps in [("f16", False), ("f8E4M3FN", True)]:
            k = Warpgroup(40, element)
            k.fence()
            first, second = k.multiply(k.ones, 1, wraps=wraps), k.multiply(k.ones, 0, wraps=wraps)
            k.finish(1)
            save(k, tie(k, first))
            save(k, tie(k, second, text="wgmma.wait_group.sync.aligned 0;"), first=128 * 80)
            self.gives(k, np.stack([k.product + 1, k.product]), *k.arrays)

    def test_an_operand_in_a_smaller_buffer(self):
        k, space = Warpgroup(), "#gpu.address_space<workgroup>"
        own = k.get(f"memref.alloca() : memref<64xi32, {space}>")
        with k.when("t", 64):
            word = k.load("shared", "t * 4")
            k.do(f"memref.store {word}, {own}[%t] : memref<64xi32, {space}>")
            k.store(k.int(0), "shared", "t * 4")
        k.fence_proxy()
        k.do("nvvm.barrier0")
        start = k.get(
            f"memref.extract_aligned_pointer_as_index {own} : memref<64xi32, {space}> -> index"
        )
        k.b = describe_address(k, k.get(f"arith.index_cast {start} : index to i64"), 8)
        k.fence()
        sums = k.multiply(k.ones)
        k.finish(0)
        save(k, sums)
        self.gives(k, k.product + 1, *k.arrays)

    def test_an_accumulator_in_flight_around_a_loop(self):
        k = Warpgroup()
        k.fence()
        sums = k.repeat(k.ones, lambda sums: tie(k, k.multiply(sums)))
        k.finish(0)
        save(k, tie(k, sums))
        self.gives(k, 3 * k.product + 1, *k.arrays)

    def test_registers_in_flight_are_left_alone(self):
        k = Warpgroup()
        k.fence()
        k.multiply(k.ones)
        second = k.multiply(k.ones)
        k.finish(1)
        save(k, tie(k, second))
        self.refuses(k, "still in flight", "multiply")

        k = Warpgroup()
        k.fence()
        negated = [k.get(f"arith.negf {value} : f32") for value in k.multiply(k.ones)]
        k.finish(0)
        save(k, tie(k, negated))
        self.refuses(k, "still in flight", "multiply")

        k = Warpgroup()

        def step(sums):
            a = [k.int("i")] * 4
            k.fence()
            return k.multiply(sums, a=a)

        k.repeat(k.ones, step)
        k.finish(0)
        self.refuses(k, "a register of operand A was written", "multiply")

    def test_fences(self):
        k = Warpgroup()
        k.multiply(k.ones)
        self.refuses(k, "no wgmma.fence", "multiply")
        k = Warpgroup()
        k.fence()
        k.multiply(k.ones, a=tie(k, fetch(k, 4, 0), "i32"))
        self.refuses(k, "written after the last wgmma.fence", "multiply")

    def test_all_four_subgroups_multiply(self):
        k = Warpgroup()
        with k.when("w", 3):
            k.fence()
            k.multiply(k.ones)
            k.finish(0)
        self.refuses(k, "deadlock.*subgroups 0, 1, 2 .* not all four")

    def test_sums_of_8_bit_floats_are_short(self):
        # Beside 2^14, a product of 1 is lost, and one of 3 counts as 2.
        a, b = np.zeros((64, 32), int), np.ones((8, 32), int)
        a[:, 0], b[:, 0] = 128, 128
        a[0, 1:], a[1, 1:], a[2, 1:] = 1, 3, -3
        k, expected = Warpgroup(8, "f8E4M3FN", a, b), np.full((64, 8), 2**14, np.float32)
        expected[1:3] += [[62], [-62]]
        k.fence()
        sums = k.multiply(k.ones)
        k.finish(0)
        save(k, sums)
        self.gives(k, expected[nvidia_sums(64, 8)], *k.arrays)


class TensorMemoryTest(RawTest):
    def build(self, element, without=""):
        """Twice A times B, with A in tensor memory."""
        k, depth, barrier = RawKernel("sm100", 128), 32 // size_of(element), 1024
        a, b = draw(128, depth, seed=1), draw(16, depth, seed=2)
        k.fill(512)
        k.fence_proxy()
        k.init(barrier, 1)
        with k.when("w"):
            k.do(f"nvvm.tcgen05.alloc {k.at('shared', 1032)}, {k.int(32)} : {SHARED}, i32")
            k.do("nvvm.tcgen05.relinquish_alloc_permit")
        meet = "nvvm.tcgen05.fence #nvvm.tcgen05_fence<before>\nnvvm.barrier0\n"
        meet += "nvvm.tcgen05.fence #nvvm.tcgen05_fence<after>"
        k.do(meet)
        base = k.load("shared", 1032)

        def at(column, row=0):
            address = k.get(f"arith.addi {base}, {k.int(f'{row} * 65536 + {column}')} : i32")
            return k.get(f"llvm.inttoptr {address} : i32 to {TENSOR}")

        shape = "{shape = #nvvm.tcgen05_ldst_shape<shape_32x32b>}"
        row = k.load("in", "t * 32 + 512", "vector<8xi32>")
        k.do(f"nvvm.tcgen05.st {at(16, 'w * 32')}, {row} {shape} : vector<8xi32> // store")
        if without != "store":
            k.do("nvvm.tcgen05.wait #nvvm.tcgen05_wait<store>")
        k.do(meet)
        kind, formats = {"f16": ("f16", 0x10), "i8": ("i8", 0x4A0)}.get(element, ("f8f6f4", 0x10))
        with k.when("t"):
            for adds in (0, 1):
                k.do(f"""nvvm.tcgen05.mma {at(0)}, {at(16)}, {describe(k, 0, 16, version=1)},
                    {k.int(8 << 24 | 2 << 17 | formats)}, {k.int(adds, "i1")}
                    {{kind = #nvvm.tcgen05_mma_kind<{kind}>, ctaGroup = #nvvm.cta_group<cta_1>}}
                    : ({TENSOR}, {TENSOR}, i64, i32, i1)""")
            k.do(f"nvvm.tcgen05.commit {k.at('shared', barrier)} : {SHARED}")
        if without != "commit":
            k.wait(barrier, 0)
        sums = k.get(f"nvvm.tcgen05.ld {at(0, 'w * 32')} {shape} : vector<16xi32> // load")
        last = k.get(f"nvvm.tcgen05.ld {at(15, 'w * 32')} {shape} : i32")
        if without != "load":
            k.do("nvvm.tcgen05.wait #nvvm.tcgen05_wait<load>")
        k.store(sums, "out", "t * 68", "vector<16xi32>")
        k.store(last, "out", "t * 68 + 64")
        k.do(meet)
        with k.when("w"):
            k.do(f"nvvm.tcgen05.dealloc {at(0)}, {k.int(32)} : {TENSOR}, i32")
        product = encode(2 * a @ b.T, "i32" if element == "i8" else "f32")
        return k, product[:, [*range(16), 15]], in_chunks(encode(b, element)), encode(a, element)

    def test_operand_a_in_tensor_memory(self):
        for element in ("f16", "i8", "f8E4M3FN"):
            self.gives(*self.build(element))

    def test_each_wait_is_needed(self):
        self.refuses(self.build("f16", "store")[0], "tcgen05.st may still be writing", "store")
        self.refuses(self.build("f16", "commit")[0], "may still be", "load")
        self.refuses(self.build("f16", "load")[0], "still in flight", "load")


class AmdTest(RawTest):
    def check(self, chip, rows, element, a, b, expected):
        k = RawKernel(chip, 64 if chip.startswith("gfx9") else 32)
        depth, of = a.shape[1], "i32" if element == "i8" else "f32"
        operand, sums = amd_layouts(rows, depth, k.wave)
        arrays = [x[operand] for x in (a, b)]
        count, size = arrays[0].shape[1], arrays[0][0].nbytes
        vector, result = f"vector<{count}x{element}>", f"vector<{sums[0].shape[1]}x{of}>"
        values = []
        for n in range(2):
            words = k.load("in", f"(t + {n * k.wave}) * {size}", f"vector<{size}xi8>")
            values.append(k.get(f"vector.bitcast {words} : vector<{size}xi8> to {vector}"))
        ones = k.get(f"arith.constant dense<{'0' if of == 'i32' else '0.0'}> : {result}")
        op, end = ("mfma", "blgp = none") if k.wave == 64 else ("wmma", "")
        product = k.get(f"""amdgpu.{op} {rows}x{rows}x{depth} {values[0]} * {values[1]} + {ones}
            {end} : {vector}, {vector}, {result}""")
        k.store(product, "out", f"t * {4 * sums[0].shape[1]}", result)
        self.gives(k, encode(expected, of)[sums], *arrays)

    def test_shapes(self):
        for chip, rows, depth, element in [
            ("gfx90a", 16, 16, "bf16"),
            ("gfx90a", 32, 8, "f16"),
            ("gfx908", 32, 8, "i8"),
            ("gfx942", 32, 8, "bf16"),
            ("gfx942", 32, 16, "i8"),
            ("gfx942", 32, 16, "f8E4M3FNUZ"),
            ("gfx950", 16, 32, "f16"),
            ("gfx950", 32, 16, "bf16"),
            ("gfx950", 32, 32, "i8"),
            ("gfx1250", 16, 32, "f16"),
            ("gfx1250", 16, 32, "bf16"),
            ("gfx1250", 16, 64, "i8"),
            ("gfx1250", 16, 64, "f8E5M2"),
        ]:
            with self.subTest(chip=chip, rows=rows, depth=depth, element=element):
                a, b = draw(rows, depth, seed=1), draw(rows, depth, seed=2)
                self.check(chip, rows, element, encode(a, element), encode(b, element), a @ b.T)

    def test_gfx90a_flushes_subnormals(self):
        a, b = np.full((16, 16), 2.0**-15, np.float16), np.ones((16, 16), np.float16)
        a[:, 0] = 2.0**-14
        self.check("gfx90a", 16, "f16", a, b, np.full((16, 16), 2.0**-14))
        self.check("gfx942", 16, "f16", a, b, np.full((16, 16), 17 * 2.0**-15))
