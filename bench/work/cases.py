"""The operations that are timed, as MLIR for Lanewise and for stock MLIR.

Each thread loads `width` values, applies `x = step(op(x))` in a loop, and stores
them. `step` adds the thread's first input, so that lanes go on differing.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    # MLIR that makes %r of %x.
    lanewise: str
    stock: str | None = None
    element: str = "f32"
    width: int = 1
    # The kernels of cub.cu to compare with, by label.
    cub: tuple[tuple[str, str], ...] = ()
    # The case whose Triton kernel and expected values are this one's too.
    like: str | None = None

    @property
    def type(self) -> str:
        return self.element if self.width == 1 else f"vector<{self.width}x{self.element}>"

    @property
    def work(self) -> str:
        return self.like or self.name


def eight(op: str) -> str:
    lines = [f"%x{n} = vector.extract %x[{n}] : f32 from vector<8xf32>" for n in range(8)]
    return "\n".join(lines + [f"%r{n} = {op.replace('%x', f'%x{n}')}" for n in range(8)])


ALL_EIGHT = "\n%r = vector.from_elements %r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7 : vector<8xf32>"
ONE_OF_EIGHT = "\n".join([
    "\n%lane = gpu.lane_id\n%c7 = arith.constant 7 : index\n%slot = arith.andi %lane, %c7 : index",
    *(
        f"%n{n} = arith.constant {n} : index\n%is{n} = arith.cmpi eq, %slot, %n{n} : index\n"
        f"%s{n} = arith.select %is{n}, %r{n}, %{'r0' if n == 1 else f's{n - 1}'} : f32"
        for n in range(1, 8)
    ),
    "%r = vector.broadcast %s7 : f32 to vector<8xf32>",
])  # fmt: skip
SUM = "lane.reduce add %x : f32"
STOCK_SUM = "gpu.subgroup_reduce add %x uniform : (f32) -> f32"
STOCK_MAX = "%r = gpu.subgroup_reduce maxnumf %x uniform : (f32) -> f32"
ARG_MAX = """%lane = gpu.lane_id
%index = arith.index_cast %lane : index to i32
%best, %at = lane.arg_reduce maxnumf %x, %index : f32, i32
%bits = arith.bitcast %best : f32 to i32
%mixed = arith.xori %bits, %at : i32
%r = arith.bitcast %mixed : i32 to f32"""


def stock_scan(wave: int = 32) -> str:
    """By `up` shuffles and a comparison, as `valid` is wrong on AMD."""
    lines = [
        f"%width = arith.constant {wave} : i32",
        "%id = gpu.lane_id",
        "%lane = arith.index_cast %id : index to i32",
    ]
    value = "%x"
    for n in (1 << bit for bit in range(wave.bit_length() - 1)):
        result = "%r" if 2 * n == wave else f"%s{n}"
        lines += [
            f"%n{n} = arith.constant {n} : i32",
            f"%up{n}, %ok{n} = gpu.shuffle up {value}, %n{n}, %width : f32",
            f"%sum{n} = arith.addf {value}, %up{n} : f32",
            f"%has{n} = arith.cmpi uge, %lane, %n{n} : i32",
            f"{result} = arith.select %has{n}, %sum{n}, {value} : f32",
        ]
        value = result
    return "\n".join(lines)


def relayout(size: int, width: int) -> Case:
    name = f"relayout{size}x{width}"
    rivals = (("CUB", f"{name}_shuffle"),) * (size == width) + (
        ("CUB, shared memory", f"{name}_shared"),
    )
    body = (
        f"%r = lane.relayout %x row_major to col_major cluster(size = {size}) : vector<{width}xf32>"
    )
    return Case(name, f"relayout, {size} lanes x {width} f32", body, width=width, cub=rivals)


CASES = [
    Case("sum", "f32 sum", f"%r = {SUM}", f"%r = {STOCK_SUM}", cub=(("CUB", "sum"),)),
    Case("scan", "f32 scan", "%r = lane.scan add %x : f32", stock_scan(), cub=(("CUB", "scan"),)),
    Case("max_nnan", "f32 max, nnan", "%r = lane.reduce maxnumf %x fastmath<nnan> : f32", STOCK_MAX, cub=(("CUB", "max"),), like="max"),
    Case("max", "f32 max, exact", "%r = lane.reduce maxnumf %x : f32", STOCK_MAX, cub=(("CUB", "max"),)),
    Case("sum8", "8 f32 sums, all lanes get all", eight(SUM) + ALL_EIGHT, eight(STOCK_SUM) + ALL_EIGHT, width=8, cub=(("CUB", "sum8"), ("CUB, batched", "sum8_batched"))),
    Case("sum8_one", "8 f32 sums, each lane uses one", eight(SUM) + ONE_OF_EIGHT, eight(STOCK_SUM) + ONE_OF_EIGHT, width=8, cub=(("CUB, batched", "sum8_one_batched"),)),
    Case("argmax", "f32 argmax, exact", ARG_MAX, cub=(("CUB", "argmax"),)),
    Case("sum64", "i64 sum", "%r = lane.reduce add %x : i64", element="i64", cub=(("CUB", "sum64"),)),
    Case("sort", "sort of 32 i32", "%r = lane.sort %x : i32", element="i32", cub=(("CUB", "sort_merge"), ("CUB, bitonic", "sort_bitonic"))),
    Case("block_sum", "f32 sum of 256 threads", "%r = lane.reduce add %x workgroup : f32", cub=(("CUB", "block_sum"), ("CUB, raking", "block_sum_raking"))),
    *(relayout(*shape) for shape in [(4, 4), (8, 8), (16, 16), (32, 32), (32, 4), (32, 8)]),
]  # fmt: skip


def timed_kernel(case: Case, body: str) -> str:
    of, add = case.type, "arith.addf" if case.element == "f32" else "arith.addi"
    # As CUB's, a workgroup's op knows the size of the block.
    block = "attributes {known_block_size = array<i32: 256, 1, 1>}" * ("workgroup" in body)
    return f"""
  gpu.func @{case.name}_kernel(%in: !llvm.ptr, %out: !llvm.ptr, %rounds: i32) kernel {block} {{
    %thread = gpu.global_id x
    %t = arith.index_cast %thread : index to i32
    %from = llvm.getelementptr %in[%t] : (!llvm.ptr, i32) -> !llvm.ptr, {of}
    %to = llvm.getelementptr %out[%t] : (!llvm.ptr, i32) -> !llvm.ptr, {of}
    %first = llvm.load %from : !llvm.ptr -> {of}
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %last = scf.for %round = %zero to %rounds step %one iter_args(%x = %first) -> {of} : i32 {{
      {body}
      %next = {add} %r, %first : {of}
      scf.yield %next : {of}
    }}
    llvm.store %last, %to : {of}, !llvm.ptr
    gpu.return
  }}"""
