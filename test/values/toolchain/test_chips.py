"""Each processor that LLVM knows gives an object with its kernels, or an error that names it."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

from harness import LLVM_BIN, Kernel, Target, sample, tool
from kinds import Type
from tile_ops.matmul import Matmul

# Large enough for the matrix instruction of every chip.
MATMUL = Matmul(tile=(128, 32, 32), threads=128)


def list_processors(architecture):
    text = tool(LLVM_BIN / "llc", f"-march={architecture}", "-mcpu=help", stdin="").stderr
    names = sorted(set(re.findall(r"Select the (\S+) processor", text)))
    assert len(names) > 30, text
    return names


def is_recent(name):
    if match := re.match(r"sm_(\d+)", name):
        return int(match[1]) >= 70
    return bool(re.match(r"gfx(9|1\d(\d\d|-))", name))


def build_lane_ops(target):
    kernel = Kernel(target, "chips", block=(target.wave, 1, 1), assembles=False)
    numbers = [kernel.rng.randrange(100) for _ in range(target.wave)]
    sums = [sum(numbers[: lane + 1]) for lane in range(target.wave)]
    reals = [Type("f32").encode(number) for number in numbers]
    word, real = kernel.load(Type("i32"), numbers), kernel.load(Type("f32"), reals)
    for op, of, expected in [
        (f"lane.reduce add {word}", "i32", [sum(numbers)] * target.wave),
        (f"lane.reduce maximumf {real}", "f32", [max(reals)] * target.wave),
        (f"lane.scan add {word}", "i32", sums),
        (f"lane.permute {word} affine_map<(i)[n] -> (n - 1 - i)>", "i32", numbers[::-1]),
    ]:
        kernel.expect(kernel.emit(f"{op} : {of}"), Type(of), expected)
    return kernel


class ChipTest(unittest.TestCase):
    def setUp(self):
        self.object = Path(self.enterContext(tempfile.TemporaryDirectory()), "k.o")
        rows = [line.split() for line in tool("lane-compile", "--list-targets").stdout.splitlines()]
        self.features = {row[0]: tuple(row[1:]) for row in rows}

    def check_object(self, name, source):
        """Gives what the compiler said."""
        has_assembler = name.startswith("gfx") or shutil.which("ptxas")
        flags = ["--target", name, "--emit", "bin" if has_assembler else "asm", "-o", self.object]
        result = tool("lane-compile", *flags, stdin=source, check=False)
        if re.search(f"error: this ptxas does not know {name}[af]?; .*CUDA", result.stderr):
            self.assertEqual(result.returncode, 1)
            has_assembler = False
            result = tool("lane-compile", "--target", name, "-o", self.object, stdin=source)
        self.assertEqual(result.returncode, 0, result.stderr)
        if has_assembler:
            symbols = tool(LLVM_BIN / "llvm-readelf", "--symbols", self.object).stdout
            kernels = re.findall(r"FUNC +GLOBAL .* (\w+)$", symbols, re.M)
        else:
            kernels = re.findall(r"\.entry (\w+)", self.object.read_text())
        self.assertEqual(set(kernels), {"k", "lanes"})
        return result.stderr

    def walk(self, architecture):
        simulated = set()
        for name in sample(list_processors(architecture), 20):
            with self.subTest(name):
                target = Target.parse(name)
                lanes = build_lane_ops(target)
                source = MATMUL.source().replace(
                    "gpu.func @k", lanes.function("lanes") + "\ngpu.func @k"
                )
                if not is_recent(name):
                    result = tool("lane-compile", "--target", name, stdin=source, check=False)
                    self.assertEqual(result.returncode, 1)
                    self.assertRegex(result.stderr, f"error: .*{name}")
                    continue
                said = self.check_object(name, source)
                self.assertNotIn("unknown chip", said)
                features = self.features[re.sub(r"^sm_(\d+)[af]?$", r"sm\1", name)]
                if not {"mma_sync_k8", "mfma", "wmma"} & set(features):
                    self.assertIn("remark: this multiplies with", said)
                # Chips of one row of the table get the same lowered code.
                if (kind := (features, re.sub(r"sm_\d+|gfx.*", "", name))) not in simulated:
                    simulated.add(kind)
                    lanes.check()
                    MATMUL.check(target, 130, 32, 64, assembles=False)

    def test_nvidia(self):
        self.walk("nvptx64")

    def test_amd(self):
        self.walk("amdgcn")
