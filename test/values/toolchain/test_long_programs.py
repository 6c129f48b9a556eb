"""Libraries with many kernels, launches and arguments, whose host code takes other paths."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import ROOT, tool

KERNELS = 18
TYPES = "memref<4xi32>", "memref<?xi32>"


def write_program(launches):
    kernels = [
        f"""gpu.func @copy_{n}(%a: {TYPES[0]}, %b: {TYPES[1]}) kernel attributes {{lane.internal}} {{
          %t = gpu.thread_id x
          %v = memref.load %a[%t] : {TYPES[0]}
          memref.store %v, %b[%t] : {TYPES[1]}
          gpu.return
        }}"""
        for n in range(KERNELS)
    ]
    arguments = ", ".join(f"%a{n}: {TYPES[0]}, %b{n}: {TYPES[1]}" for n in range(launches))
    steps = [
        f"""%n{n} = memref.dim %b{n}, %c0 : {TYPES[1]}
        %t{n + 1} = gpu.launch_func async [%t{n}] @m::@copy_{n % KERNELS} blocks in (%n{n}, %c1, %c1)
          threads in (%c1, %c1, %c1) args(%a{n} : {TYPES[0]}, %b{n} : {TYPES[1]})"""
        for n in range(launches)
    ]
    return f"""module attributes {{gpu.container_module}} {{
      gpu.module @m {{ {" ".join(kernels)} }}
      func.func @f({arguments}) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %t0 = gpu.wait async
        {" ".join(steps)}
        gpu.wait [%t{launches}]
        return
      }}
    }}"""


class LongProgramTest(unittest.TestCase):
    def compile(self, launches, chip, *flags):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "long.so")
        flags = ["--target", chip, "--emit=shared", "-o", path, *flags]
        tool("lane-compile", *flags, stdin=write_program(launches))
        return path

    def test_each_launch_gets_its_arguments(self):
        if "LANEWISE_SANITIZED" in os.environ:
            self.skipTest("Python cannot load a sanitized library")
        # Each launch in place, one function for each kernel, and that with no optimisation.
        for launches in (4, 20, 450):
            folder = self.compile(launches, "sm80").parent
            script = ROOT / "test/Runtime/long_program.py"
            result = subprocess.run(
                [sys.executable, script, folder, str(launches), str(KERNELS)],
                env=os.environ | {"LD_LIBRARY_PATH": str(folder)},
                capture_output=True,
                text=True,
                check=False,
            )
            self.assertEqual((result.returncode, result.stderr), (0, ""), launches)

    def test_c_passes_thousands_of_words(self):
        """The function takes most as one array, which must lie where C puts them."""
        if "LANEWISE_SANITIZED" in os.environ:
            self.skipTest("a plain C program cannot load a sanitized library")
        folder, count = Path(self.enterContext(tempfile.TemporaryDirectory())), 4200
        arguments = ", ".join(f"%a{n}: i64" for n in range(count))
        source = f"""func.func @f(%x: f64, {arguments}) -> i64 {{
          %0 = arith.subi %a{count - 1}, %a9 : i64
          %1 = arith.muli %0, %a6 : i64
          return %1 : i64
        }}"""
        tool("lane-compile", "--target=sm80", "--emit=shared", "-o", folder / "f.so", stdin=source)
        (folder / "main.c").write_text(f"""long f(double{", long" * count});
          int main(void) {{ return f(1, {str([*range(count)])[1:-1]}) != {(count - 10) * 6}; }}""")
        subprocess.run(["cc", folder / "main.c", folder / "f.so", "-o", folder / "a"], check=True)
        self.assertEqual(subprocess.run([folder / "a"], check=False).returncode, 0)

    def test_threads_change_no_byte(self):
        for chip in ("sm90", "gfx942"):
            libraries = [self.compile(4, chip), self.compile(4, chip, "--mlir-disable-threading")]
            self.assertEqual(*map(Path.read_bytes, libraries))
