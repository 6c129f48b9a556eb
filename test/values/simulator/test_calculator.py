"""The simulator's AMD multiplies, against AMD's Matrix Instruction Calculator.

That script is not part of the repository. LANEWISE_CALCULATOR is the command that runs it.
"""

import os
import re
import shlex
import subprocess
import unittest

import numpy as np
from simulator.raw_kernel import RawKernel, RawTest
from tile_ops.matmul import draw, encode
from tile_ops.test_modern_products import prune

CALCULATOR = shlex.split(os.environ.get("LANEWISE_CALCULATOR", ""))
ARCHITECTURES = {"gfx1100": "rdna3", "gfx1201": "rdna4", "gfx942": "cdna3"}


def ask(chip, wave, name, flag):
    """For each lane and each of its fields, the first place that the calculator lists."""
    command = [*CALCULATOR, "-a", ARCHITECTURES[chip], "-i", f"v_{name}", flag, "-M", "--csv"]
    text = subprocess.check_output(command + ["-w", str(wave)] * (chip != "gfx942"), text=True)
    places = [re.findall(r",\w\[(\d+)\]\[(\d+)\]", line) for line in text.splitlines()]
    return tuple(np.array([own for own in places if own], int).transpose(2, 0, 1))


@unittest.skipUnless(CALCULATOR, "set LANEWISE_CALCULATOR to the command of AMD's calculator")
class CalculatorTest(RawTest):
    def check(self, chip, wave, name, element):
        is_sparse = name.startswith("s")
        depth = int(re.search(r"16x16x(\d+)", name)[1])
        a, b = draw(16, depth), draw(depth, 16, seed=1)
        rows, columns = ask(chip, wave, name, "-A")
        if is_sparse:
            a, values, meta = prune(a)
            lhs = values.reshape(16, -1, 2)[rows, columns // 4].reshape(wave, -1)
            rows, columns = ask(chip, wave, name, "-k")
            nibbles = meta.astype(int)[rows, columns // 16] >> columns % 16 & 15
            words = (nibbles << 4 * np.arange(rows.shape[1])).sum(1).astype(np.int32)
        else:
            lhs = a[rows, columns]
        arrays = [lhs, b[ask(chip, wave, name, "-B")]]
        arrays = [x.astype("f8") if element == "f64" else encode(x, element) for x in arrays]

        k, first, operands = RawKernel(chip, wave), 0, []
        k.wave = wave
        for array in [*arrays, *([words[:, None]] if is_sparse else [])]:
            unit = {"f2": "f16", "u2": "i16", "f8": "f64"}.get(array.dtype.str[1:], "i32")
            count = array[0].nbytes * 8 // int(unit[1:])
            of = unit if count == 1 else f"vector<{count}x{unit}>"
            operands.append((k.load("in", f"{first} + t * {array[0].nbytes}", of), of))
            first += array.nbytes
        total = {"i8": "i32", "f64": "f64"}.get(element, "f32")
        result = f"vector<{256 // wave}x{total}>"
        zero = k.get(f"arith.constant dense<{'0' if total == 'i32' else '0.0'}> : {result}")
        operands.insert(2, (zero, result))
        if element == "i8":
            signed, clamps = (k.int(1, "i1"), "i1"), (k.int(0, "i1"), "i1")
            operands = [signed, operands[0], signed, *operands[1:], clamps]
        elif chip == "gfx942":
            operands += [(k.int(0), "i32")] * (6 - len(operands))
        names, types = (", ".join(own) for own in zip(*operands, strict=True))
        intrinsic = name.replace("x4_f64", "x4f64").replace("_", ".")
        product = k.get(
            f'llvm.call_intrinsic "llvm.amdgcn.{intrinsic}"({names}) : ({types}) -> {result}'
        )
        expected = (a @ b)[ask(chip, wave, name, "-D")].astype(f"{total[0]}{int(total[1:]) // 8}")
        k.store(product, "out", f"t * {expected[0].nbytes}", result)
        self.gives(k, expected, *arrays, *([words] if is_sparse else []))

    def test_rdna(self):
        both = {"wmma_f32_16x16x16_f16": "f16", "wmma_f32_16x16x16_bf16": "bf16"}
        both |= {"wmma_i32_16x16x16_iu8": "i8"}
        newer = {"wmma_f32_16x16x16_fp8_fp8": "f8E4M3FN", "wmma_f32_16x16x16_bf8_bf8": "f8E5M2"}
        newer |= {"swmmac_f32_16x16x32_f16": "f16", "swmmac_f32_16x16x32_bf16": "bf16"}
        for chip, names in [("gfx1100", both), ("gfx1201", both | newer)]:
            for wave in (32, 64):
                for name, element in names.items():
                    with self.subTest(chip=chip, wave=wave, name=name):
                        self.check(chip, wave, name, element)

    def test_cdna(self):
        self.check("gfx942", 64, "smfmac_f32_16x16x32_f16", "f16")
        self.check("gfx942", 64, "smfmac_f32_16x16x32_bf16", "bf16")
        self.check("gfx942", 64, "mfma_f64_16x16x4_f64", "f64")
