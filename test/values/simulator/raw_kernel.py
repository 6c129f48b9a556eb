"""Builds small kernels of NVVM and ROCDL ops, which no lowering of ours touches."""

import re
import tempfile
import unittest
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from harness import tool

SHARED, GLOBAL, CLUSTER, TENSOR = (f"!llvm.ptr<{space}>" for space in (3, 1, 7, 6))


def align(of):
    return f"{{alignment = {2 if of.endswith('16') else 4}}}"


class RawKernel:
    """A kernel from bytes to bytes, with 32 KiB of workgroup memory.

    A number is an affine expression of the thread t, its lane l and subgroup w, the
    workgroup b, and the innermost loop's step i.
    """

    def __init__(self, chip, threads, attributes="", grid="1"):
        self.chip, self.threads, self.attributes, self.grid = chip, threads, attributes, grid
        self.wave = 64 if chip.startswith("gfx9") else 32
        self.lines, self.step = [], "%zero"

    def do(self, text):
        self.lines.append(text)

    def get(self, text):
        name = f"%v{len(self.lines)}"
        self.do(f"{name} = {text}")
        return name

    def index(self, number):
        text = re.sub(r"\bl\b", f"(t mod {self.wave})", str(number))
        text = re.sub(r"\bw\b", f"(t floordiv {self.wave})", text)
        return self.get(f"affine.apply affine_map<(t, b, i) -> ({text})>(%t, %b, {self.step})")

    def int(self, number, of="i32"):
        if isinstance(number, int):
            return self.get(f"arith.constant {number} : {of}")
        return self.get(f"arith.index_cast {self.index(number)} : index to {of}")

    def at(self, base, offset):
        """A pointer into "shared", "in" or "out"."""
        kind = SHARED if base == "shared" else GLOBAL
        return self.get(
            f"llvm.getelementptr %{base}[{self.int(offset)}] : ({kind}, i32) -> {kind}, i8"
        )

    def load(self, base, offset, of="i32", mark=""):
        kind = SHARED if base == "shared" else GLOBAL
        pointer = self.at(base, offset)
        return self.get(f"llvm.load {pointer} {align(of)} : {kind} -> {of} // {mark}")

    def store(self, value, base, offset, of="i32", mark=""):
        kind = SHARED if base == "shared" else GLOBAL
        pointer = self.at(base, offset)
        self.do(f"llvm.store {value}, {pointer} {align(of)} : {of}, {kind} // {mark}")

    def cast(self, pointer, source, to):
        return self.get(f"llvm.addrspacecast {pointer} : {source} to {to}")

    def is_below(self, number, limit):
        return self.get(f"arith.cmpi ult, {self.int(number)}, {self.int(limit)} : i32")

    def fields(self, value, of, count):
        return [self.get(f"llvm.extractvalue {value}[{n}] : {of}") for n in range(count)]

    def asm(self, text, constraints="", operands=(), types=(), result="()", mark=""):
        line = (
            f'llvm.inline_asm has_side_effects "{text}", "{constraints}" {", ".join(operands)} '
            f": ({', '.join(types)}) -> {result} // {mark}"
        )
        return self.do(line) if result == "()" else self.get(line)

    @contextmanager
    def when(self, number, limit=1):
        """Runs its ops where `number` is from 0 up to `limit`."""
        self.do(f"scf.if {self.is_below(number, limit)} {{")
        yield
        self.do("}")

    @contextmanager
    def loop(self, count):
        outer, step = self.step, f"%i{len(self.lines)}"
        self.do(f"scf.for {step} = %zero to {self.index(count)} step {self.index(1)} {{")
        self.step = step
        yield
        self.step = outer
        self.do("}")

    def fill(self, size, first=0):
        """Copies bytes of the input to the start of workgroup memory."""
        with self.loop(-(-size // (4 * self.threads))):
            offset = f"(i * {self.threads} + t) * 4"
            with self.when(offset, size):
                self.store(self.load("in", f"{offset} + {first}"), "shared", offset, mark="fill")

    def fence_proxy(self, space="shared"):
        kinds = {
            "shared": "async.shared>, space = #nvvm.shared_space<cta>",
            "global": "async.global>",
            "both": "async>",
        }
        self.do(f"nvvm.fence.proxy {{kind = #nvvm.proxy_kind<{kinds[space]}}}")

    def init(self, offset, count):
        with self.when("t"):
            self.do(f"nvvm.mbarrier.init {self.at('shared', offset)}, {self.int(count)} "
                    f": {SHARED}, i32 // init")  # fmt: skip

    def arrive(self, offset, mark=""):
        self.do(f"nvvm.mbarrier.arrive {self.at('shared', offset)} : {SHARED} // {mark}")

    def wait(self, offset, parity, mark=""):
        operands = f"{self.at('shared', offset)}, {self.int(parity)}, {self.int(10000)}"
        self.do(f"nvvm.mbarrier.try_wait.parity {operands} : {SHARED}, i32, i32 // {mark}")

    def source(self):
        pointers = "\n".join(
            f"""%{name}0 = memref.extract_aligned_pointer_as_index %{name}put : memref<?xi8> -> index
            %{name}1 = arith.index_cast %{name}0 : index to i64
            %{name} = llvm.inttoptr %{name}1 : i64 to {GLOBAL}"""
            for name in ("in", "out")
        )
        body = "\n".join(self.lines)
        return f"""gpu.module @m {{
          llvm.mlir.global internal @memory() {{addr_space = 3 : i32, alignment = 1024}}
            : !llvm.array<32768 x i8>
          gpu.func @k(%input: memref<?xi8>, %output: memref<?xi8>) kernel attributes
              {{known_block_size = array<i32: {self.threads}, 1, 1> {self.attributes}}} {{
            %zero = arith.constant 0 : index
            %t = gpu.thread_id x
            %b = gpu.block_id x
            %shared = llvm.mlir.addressof @memory : {SHARED}
            {pointers}
            {body}
            gpu.return
          }}
        }}"""

    def launch(self):
        return ["--grid", self.grid]

    def simulate(self, arrays, size, *flags):
        """The result of lane-run, and the bytes of the output if it passes."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "k.mlir").write_text(self.source())
            data = b"".join(array.tobytes() for array in arrays) or bytes(32768)
            np.save(folder / "in.npy", np.frombuffer(data, np.int8))
            launch = ["k.mlir", "--target", self.chip, "--entry=k", *self.launch(), *flags]
            arguments = [
                f"--wave={self.wave}",
                "--arg=in.npy",
                f"--arg={size}xi8",
                "--out=1=out.npy",
            ]
            result = tool("lane-run", *launch, *arguments, cwd=folder, check=False)
            return result, np.load(folder / "out.npy") if result.returncode == 0 else None


class RawTest(unittest.TestCase):
    def gives(self, kernel, expected, *arrays, seed=0):
        result, output = kernel.simulate(arrays, expected.nbytes, f"--schedule={seed}")
        self.assertEqual(result.stderr, "")
        np.testing.assert_array_equal(output.view(expected.dtype).reshape(expected.shape), expected)

    def refuses(self, kernel, message, *marks, arrays=(), seed=0):
        """The report must name the line that ends with each of `marks`."""
        result, _ = kernel.simulate(arrays, 65536, f"--schedule={seed}")
        self.assertRegex(result.stderr, f"(?s)error: .*{message}")
        lines = kernel.source().split("\n")
        named = [lines[int(n) - 1] for n in re.findall(r"k\.mlir:(\d+):", result.stderr)]
        for mark in marks:
            self.assertTrue(any(line.endswith(f"// {mark}") for line in named), result.stderr)
