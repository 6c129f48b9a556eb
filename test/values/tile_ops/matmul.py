"""Builds matrix multiplies of any shape, type and major, and checks them against NumPy."""

import itertools
from dataclasses import dataclass, field

import numpy as np
from harness import BUNDLE, TARGETS, assemble, run
from kinds import Type

MAJORS = list(itertools.product(["row", "col"], repeat=2))
# One target for each way to load and multiply.
CHIPS = "generic sm75 sm80 sm90 sm100 sm103 sm107 sm120 gfx908 gfx90a gfx942 gfx950 gfx1100 gfx1201 gfx1250"
TILE_TARGETS = [t for t in TARGETS if t.chip in CHIPS.split()]
STRIDES = {"row": "strided<[?, 1]>", "col": "strided<[1, ?]>"}


def encode(values, element):
    """Small integers as the array that stands for `element` in a .npy file."""
    if element in ("i8", "i32", "f16", "f32", "f64"):
        return values.astype(f"{element[0]}{int(element[1:]) // 8}")
    if element == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    # An FNUZ type has the bits of its twin, with an exponent bias of one more.
    twin = Type({"f8E4M3FNUZ": "f8E4M3FN", "f8E5M2FNUZ": "f8E5M2"}.get(element, element))
    scale = 0.5 if element.endswith("FNUZ") else 1
    bits = {twin.decode(pattern) * scale: pattern for pattern in reversed(range(256))}
    return np.vectorize(bits.get, otypes=[np.uint8])(values)


def draw(*shape, seed=0, most=3):
    return np.random.default_rng([seed, *shape]).integers(-most, most + 1, shape)


@dataclass
class Matmul:
    """A workgroup for each tile of C."""

    element: str = "f16"
    majors: tuple = ("row", "row")
    out: str = ""
    out_major: str = "row"
    tile: tuple = (128, 64, 32)
    stages: int = 2
    threads: int = 256
    # What follows the memref of A's, and of B's, descriptor.
    options: tuple = ("", "")
    transposed: tuple = (False, False)
    # Turns %product into %result.
    epilogue: str = ""
    types: dict = field(default_factory=dict)
    # What is added to the indices of A, B and C.
    origin: int = 0

    @property
    def sum(self):
        return {"i8": "i32", "f64": "f64"}.get(self.element, "f32")

    def source(self):
        (bm, bn, bk), out = self.tile, self.out or self.sum
        types = {
            "a": f"memref<?x?x{self.element}, {STRIDES[self.majors[0]]}>",
            "b": f"memref<?x?x{self.element}, {STRIDES[self.majors[1]]}>",
            "c": f"memref<?x?x{out}, {STRIDES[self.out_major]}>",
        } | self.types
        shapes = [
            f"{bk}x{size}" if turned else f"{size}x{bk}"
            for size, turned in zip((bm, bn), self.transposed, strict=True)
        ]
        places = [
            f"(%k, {at})" if turned else f"({at}, %k)"
            for at, turned in zip(("%m", "%n"), self.transposed, strict=True)
        ]
        flags = ", ".join(
            f"transpose_{name} = #lane.mat_transpose_mode<TRANSPOSE>"
            for name, turned in zip("ab", self.transposed, strict=True)
            if turned
        )
        load = f"""%k = affine.apply affine_map<(i) -> (i * {bk} + {self.origin})>(%next)
      lane.ring_load %ring {", ".join(places)} : !ring"""
        return f"""
!sa = !lane.descriptor<{shapes[0]}x{self.element}>
!sb = !lane.descriptor<{shapes[1]}x{self.element}>
!sc = !lane.descriptor<{bm}x{bn}x{out}>
!ta = !lane.tile<{shapes[0]}x{self.element}>
!tb = !lane.tile<{shapes[1]}x{self.element}>
!ring = !lane.ring<!ta, !tb>
!acc = !lane.acc<{bm}x{bn}x{self.sum}>
gpu.module @m {{
  gpu.func @k(%a: {types["a"]}, %b: {types["b"]}, %c: {types["c"]}, %steps: index) kernel
      attributes {{known_block_size = array<i32: {self.threads}, 1, 1>}} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %stages = arith.constant {self.stages} : index
    %ahead = arith.constant {max(1, self.stages - 1)} : index
    %zero = arith.constant {"0" if self.sum == "i32" else "0.0"} : {self.sum}
    %x = gpu.block_id x
    %y = gpu.block_id y
    %m = affine.apply affine_map<(i) -> (i * {bm} + {self.origin})>(%x)
    %n = affine.apply affine_map<(i) -> (i * {bn} + {self.origin})>(%y)
    %da = lane.descriptor %a {self.options[0]} : {types["a"]} -> !sa
    %db = lane.descriptor %b {self.options[1]} : {types["b"]} -> !sb
    %dc = lane.descriptor %c : {types["c"]} -> !sc
    %ring = lane.ring %stages of %da, %db : !sa, !sb
    scf.for %next = %c0 to %ahead step %c1 {{
      {load}
    }}
    %empty = lane.acc_splat %zero : !acc
    %sum = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %empty) -> !acc {{
      %ta, %tb = lane.ring_wait %ring : !ring
      %started = lane.mma %ta, %tb, %so_far {{{flags}}} : !ta, !tb, !acc
      %more = lane.mma_wait %started pending {int(self.stages > 1)} : !acc
      %next = arith.addi %step, %ahead : index
      {load}
      scf.yield %more : !acc
    }}
    %product = lane.mma_wait %sum pending 0 : !acc
    {self.epilogue}
    lane.acc_store {"%result" if self.epilogue else "%product"}, %dc(%m, %n) : !acc, !sc
    gpu.return
  }}
}}"""

    def launch(self, m, n, k):
        """The last argument, and the flags."""
        down, across, steps = (
            -(-(size - self.origin) // step)
            for size, step in zip((m, n, k), self.tile, strict=True)
        )
        return f"index={steps}", ["--grid", f"{down},{across}"]

    def run(self, target, a, b, assembles=True):
        steps, flags = self.launch(len(a), len(b), a.shape[1])
        operands = [
            encode(x.T if turned else x, self.element) if x.dtype.kind == "i" else x
            for x, turned in zip((a, b), self.transposed, strict=True)
        ]
        c = encode(np.full((len(a), len(b)), 7), self.out or self.sum)
        if assembles and not BUNDLE:
            assemble(self.source(), target)
        return run(self.source(), target, "k", [*operands, c, steps], [2], flags)[0]

    def check(self, target, m, n, k, then=lambda product: product, **options):
        """Exact, as all sums are small integers."""
        most = 1 if self.out == "bf16" else 3
        a, b, first = (
            draw(m, k, seed=1, most=most),
            draw(n, k, seed=2, most=most),
            max(0, self.origin),
        )
        expected = np.full((m, n), 7)
        expected[first:, first:] = then(a[first:, first:] @ b[first:, first:].T)
        np.testing.assert_array_equal(
            self.run(target, a, b, **options), encode(expected, self.out or self.sum)
        )


def multiply_twice(m, n, tiles, extras, majors=("row", "row"), threads=128, then="", hint=""):
    """A kernel that loads one stage of `tiles`, which are A, B and their `extras`, and adds their
    product twice, in a loop that leaves it in flight. `then` may turn %sum into %all."""
    strides = [STRIDES[major] for major in [*majors, "row", "row"]]
    names = "\n".join(
        f"!m{i} = memref<{own}, {strides[i]}>\n!d{i} = !lane.descriptor<{own}>\n!t{i} = !lane.tile<{own}>"
        for i, own in enumerate(tiles)
    )

    def each(text, first=0, between=", "):
        return between.join(text.replace("#", str(i)) for i in range(first, len(tiles)))

    descriptors = each("%d# = lane.descriptor %m# : !m# -> !d#", between="\n")
    return f"""{names}
    !ring = !lane.ring<{each("!t#")}>
    !acc = !lane.acc<{m}x{n}xf32>
    !out = !lane.descriptor<{m}x{n}xf32>
    gpu.module @m {{
      gpu.func @k({each("%m#: !m#")}, %c: memref<{m}x{n}xf32>) kernel
          attributes {{known_block_size = array<i32: {threads}, 1, 1>}} {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %zero = arith.constant 0.0 : f32
        {descriptors.replace("%m1 :", f"%m1 {hint} :")}
        %dc = lane.descriptor %c : memref<{m}x{n}xf32> -> !out
        %ring = lane.ring %c1 of {each("%d#")} : {each("!d#")}
        lane.ring_load %ring {each("(%c0, %c0)")} : !ring
        {each("%t#")} = lane.ring_wait %ring : !ring
        %empty = lane.acc_splat %zero : !acc
        %sum = scf.for %i = %c0 to %c2 step %c1 iter_args(%so_far = %empty) -> !acc {{
          %more = lane.mma %t0, %t1, %so_far {extras} : !t0, !t1, !acc, {each("!t#", 2)}
          scf.yield %more : !acc
        }}
        {then}
        %done = lane.mma_wait {"%all" if then else "%sum"} pending 0 : !acc
        lane.acc_store %done, %dc(%c0, %c0) : !acc, !out
        gpu.return
      }}
    }}"""
