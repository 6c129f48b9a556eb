"""The runtime has MLIR's symbols, and passes test/Runtime/scenarios.py on a stand-in driver."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import BIN, LLVM_BIN, ROOT, Target, run, tool

SOURCES, LIB = ROOT / "test/Runtime", BIN.parent / "lib"
# MLIR's wrappers have these too, for programs to call by name.
BY_NAME = """mgpuCreateSparseEnv mgpuDestroySparseEnv mgpuCreateSparseLtEnv mgpuDestroySparseLtEnv
mgpuMemGetDeviceMemRef1dFloat mgpuMemGetDeviceMemRef1dInt32 mgpuMemHostRegister
mgpuMemHostUnregister mgpuTensorMapEncodeTiled"""


class RuntimeTest(unittest.TestCase):
    def test_every_symbol_that_mlir_can_call(self):
        mlir = next((LLVM_BIN.parent / "lib").glob("libMLIR.so*"), LLVM_BIN / "mlir-opt")
        called = {name.decode() for name in re.findall(rb"mgpu[A-Z]\w+", mlir.read_bytes())}
        self.assertIn("mgpuLaunchClusterKernel", called)
        for library in ("libLanewiseCuda.a", "libLanewiseHip.so"):
            symbols = tool(LLVM_BIN / "llvm-nm", "--defined-only", "-gj", LIB / library).stdout
            self.assertEqual(called.union(BY_NAME.split()) - set(symbols.split()), set())

    def check_scenarios(self, vendor, chip, *names):
        if "LANEWISE_SANITIZED" in os.environ:
            self.skipTest("Python cannot load a sanitized library")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "libLanewiseHip.so").symlink_to(LIB / "libLanewiseHip.so")
        for name in (*names, "offloaded"):
            flags = [
                *["--offload"] * (name == "offloaded"),
                "--target",
                chip,
                "--emit=shared",
                "-o",
                folder / f"{name}.so",
            ]
            tool("lane-compile", SOURCES / f"{name}.mlir", *flags)
        result = subprocess.run(
            [sys.executable, SOURCES / "scenarios.py", vendor, folder, "--stand-in"],
            env=os.environ | {"LD_LIBRARY_PATH": str(folder), "ROCM_PATH": "/nonexistent"},
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertNotIn("Traceback", result.stderr)

    def test_a_device_global_on_the_simulator(self):
        source = (SOURCES / "programs.mlir").read_text().rstrip().removesuffix("}")
        source += """func.func @twice(%out: memref<1xi32>) {
          %five = arith.constant 5 : i32
          %first = call @accumulate(%five) : (i32) -> i32
          %second = call @accumulate(%first) : (i32) -> i32
          affine.store %second, %out[0] : memref<1xi32>
          return
        }}"""
        for target in map(Target.parse, ("sm90", "gfx942")):
            self.assertEqual(run(source, target, "twice", ["1xi32"], [0], bundles=False), [210])
        source = source.replace('"private" @total', '"private" constant @total')
        self.assertIn(
            "make that global mutable", tool("lane-opt", stdin=source, check=False).stderr
        )

    def test_cuda(self):
        self.check_scenarios("cuda", "sm90", "programs", "clusters")

    def test_hip(self):
        self.check_scenarios("hip", "gfx942", "programs")
