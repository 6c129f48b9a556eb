"""Builds kernels of many cases, runs them, and checks every lane.

The environment picks what happens. LANEWISE_BIN is the folder of the tools, and
LANEWISE_TARGETS a comma-separated list such as `gfx942,gfx1100/64`. LANEWISE_SLICE
is the seed of the slice that long sweeps take, or `all`. With LANEWISE_BUNDLE, the
sweeps are whole, and each run is also saved in that folder, for run_on_gpu.py.
"""

import functools
import hashlib
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from kinds import Type, draw_bits

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("LANEWISE_BIN", ROOT / "build/bin"))
LLVM_BIN = Path(os.environ.get("LANEWISE_LLVM_BIN", "/usr/lib/llvm-22/bin"))
LLD = shutil.which("ld.lld", path=LLVM_BIN) or shutil.which("ld.lld-22") or shutil.which("ld.lld")
BUNDLE = os.environ.get("LANEWISE_BUNDLE")
SLICE = "all" if BUNDLE else os.environ.get("LANEWISE_SLICE", "0")

ALL_TARGETS = (
    "generic,generic/64,sm75,sm80,sm90,sm100,sm103,sm107,sm120,gfx908,gfx90a,gfx942,gfx950,"
    "gfx1030,gfx1030/64,gfx1100,gfx1100/64,gfx1201,gfx1201/64,gfx1250,gfx1399"
)
# These have no machine code in LLVM 22.
SIMULATED_ONLY = ("generic", "sm107", "gfx1399")


@dataclass(frozen=True)
class Target:
    chip: str
    wave: int

    @staticmethod
    def parse(text):
        chip, _, wave = text.partition("/")
        return Target(chip, int(wave or (64 if chip.startswith("gfx9") else 32)))

    @property
    def flags(self):
        return ["--target", self.chip, "--wave", str(self.wave)]

    @property
    def has_partial(self):
        return self.chip != "generic"


TARGETS = [Target.parse(t) for t in os.environ.get("LANEWISE_TARGETS", ALL_TARGETS).split(",")]


def split_by_target(test):
    """Lets run.py run a method, or each of a class, once for each target, with TARGETS of one."""
    test.is_split_by_target = True
    return test


def sample(cases, count, salt=""):
    """The slice of a sweep: `count` of `cases`, in order. It differs by TARGETS and `salt`."""
    cases = list(cases)
    if SLICE == "all" or count >= len(cases):
        return cases
    places = random.Random(f"{SLICE}{TARGETS}{salt}").sample(range(len(cases)), count)
    return [cases[place] for place in sorted(places)]


def tool(name, *arguments, stdin=None, cwd=None, check=True):
    """Runs a tool, by its path or its name in BIN, where it cannot find a device library."""
    environment = {**os.environ, "ROCM_PATH": "/nonexistent", "CUDA_HOME": "/nonexistent"}
    result = subprocess.run(
        [BIN / name, *map(str, arguments)],
        input=stdin,
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if check and result.returncode != 0:
        raise AssertionError(f"{name} failed:\n{result.stderr[-3000:]}")
    return result


def lower_for_editing(source, chip):
    """What `lane-lower` gives, without the numbers that keep the ops of branches apart."""
    lowered = tool("lane-opt", f"--lane-lower=target={chip}", stdin=source).stdout
    return re.sub(r" \{site = \d+ : i32\}", "", lowered)


def link_gcn(text, target, output):
    """LLVM's back end can encode an instruction that the chip lacks. Its assembler cannot."""
    chip = [f"-mcpu={target.chip}", f"-mattr=+wavefrontsize{target.wave}"]
    with tempfile.NamedTemporaryFile() as part:
        flags = ["-triple=amdgcn-amd-amdhsa", *chip, "-filetype=obj", "-o", part.name]
        tool(LLVM_BIN / "llvm-mc", *flags, stdin=text)
        tool(LLD, "-shared", "--no-undefined", part.name, "-o", output)


@functools.lru_cache
def assemble(source, target, with_ptxas=True):
    """Takes `source` through LLVM's back end once, and then through the vendor's assembler."""
    if target.chip in SIMULATED_ONLY:
        return
    if target.chip.startswith("gfx"):
        text = tool("lane-compile", *target.flags, "--emit", "asm", stdin=source).stdout
        link_gcn(text, target, os.devnull)
    else:
        emit = "bin" if with_ptxas and shutil.which("ptxas") else "asm"
        tool("lane-compile", *target.flags, "--emit", emit, "-o", os.devnull, stdin=source)


def run(
    source,
    target,
    entry,
    arguments,
    outputs,
    launch=(),
    compare="bits",
    checked=None,
    flags=(),
    bundles=True,
):
    """Runs `entry` on the simulator, and gives the arrays of the arguments `outputs`.

    An argument is an array or the text of an --arg. `compare` and `checked`, a mask of
    the first output, tell run_on_gpu.py how a GPU's results must match. `flags` are for
    the compiler.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "k.mlir").write_text(source)
        command = ["--entry", entry, *launch]
        for number, argument in enumerate(arguments):
            if not isinstance(argument, str):
                np.save(folder / f"in{number}.npy", argument)
            command += ["--arg", argument if isinstance(argument, str) else f"in{number}.npy"]
        saves = [f"--out={number}=expected{number}.npy" for number in outputs]
        tool("lane-run", "k.mlir", *target.flags, *flags, *command, *saves, cwd=folder)
        # A test may also name a chip of its own, whose code the GPU could not run.
        if BUNDLE and bundles and target in TARGETS:
            tool(
                "lane-compile",
                "k.mlir",
                *target.flags,
                *flags,
                "--emit=shared",
                "-o",
                "k.so",
                cwd=folder,
            )
            job = {"command": command, "outputs": outputs, "compare": compare}
            (folder / "job.json").write_text(json.dumps(job))
            if checked is not None:
                np.save(folder / "checked.npy", checked)
            digest = hashlib.sha256((source + str([*command, *flags])).encode()).hexdigest()[:12]
            shutil.copytree(folder, Path(BUNDLE) / digest, dirs_exist_ok=True)
        return [np.load(folder / f"expected{number}.npy") for number in outputs]


class Kernel:
    """One kernel. Values enter and leave as rows of 64-bit words, a column for each thread."""

    def __init__(self, target, seed, block=None, known_block=True, assembles=True, salt=0):
        self.target, self.wave, self.rng = target, target.wave, random.Random(f"{seed}{salt}")
        self.block = block or (2 * target.wave, 1, 1)
        self.threads = self.block[0] * self.block[1] * self.block[2]
        self.known_block, self.assembles = known_block, assembles
        self.lines, self.functions, self.rows, self.checks = [], [], [], []
        self.names = self.output_rows = 0
        self.last_op = ""

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def emit(self, text, results=1):
        """Appends an op, and gives the names of its results."""
        names = [self.name() for _ in range(results)]
        self.lines.append((", ".join(names) + " = " if names else "") + text)
        if text.startswith(("lane.", "gpu.")):
            self.last_op = text
        return names[0] if results == 1 else names

    def constant(self, value, of="i32"):
        return self.emit(f"arith.constant {value} : {of}")

    def _cast(self, value, source, to):
        if source == to:
            return value
        a, b = Type(source), Type(to)
        if "index" in (source, to):
            op = "arith.index_cast"
        elif a.is_float or b.is_float:
            op = "arith.bitcast"
        elif a.width != b.width:
            op = "arith.extui" if a.width < b.width else "arith.trunci"
        else:
            op = "builtin.unrealized_conversion_cast"
        return self.emit(f"{op} {value} : {source} to {to}")

    def _load_element(self, of, column):
        bits, result = f"i{of.width}", None
        for shift in range(0, of.width, 64):
            self.rows.append([value >> shift & (2**64 - 1) for value in column])
            row = self.constant(len(self.rows) - 1, "index")
            word = self._cast(
                self.emit(f"memref.load %in[{row}, %t] : memref<?x?xi64>"), "i64", bits
            )
            if result:
                word = self.emit(f"arith.shli {word}, {self.constant(shift, bits)} : {bits}")
                word = self.emit(f"arith.ori {word}, {result} : {bits}")
            result = word
        return self._cast(result, bits, of.element)

    def draw(self, of):
        """Any bits, for each thread."""
        return draw_bits(self.rng, of, self.threads)

    def load(self, of, values):
        """Gives thread t the tuple, or the one number, `values[t]`."""
        tuples = [v if isinstance(v, tuple) else (of.wrap(int(v)),) for v in values]
        elements = [self._load_element(of, column) for column in zip(*tuples, strict=True)]
        if not of.text.startswith("vector"):
            return elements[0]
        return self.emit(f"vector.from_elements {', '.join(elements)} : {of.text}")

    def expect(self, value, of, expected, exact=True):
        """Stores `value`. Thread t must have `expected[t]`, unless that is None."""
        first, bits = self.output_rows, f"i{of.width}"
        for position in np.ndindex(*of.shape):
            element = value
            if of.text.startswith("vector"):
                element = self.emit(
                    f"vector.extract {value}{list(position)} : {of.element} from {of.text}"
                )
            element = self._cast(element, of.element, bits)
            for shift in range(0, of.width, 64):
                word = self.emit(f"arith.shrui {element}, {self.constant(shift, bits)} : {bits}")
                word, row = self._cast(word, bits, "i64"), self.constant(self.output_rows, "index")
                self.lines.append(f"memref.store {word}, %out[{row}, %t] : memref<?x?xi64>")
                self.output_rows += 1
        tuples = [v if v is None or isinstance(v, tuple) else (of.wrap(int(v)),) for v in expected]
        self.checks.append((self.last_op, first, of, tuples, exact))

    def begin_if(self, condition):
        """Opens a branch for the threads in which `condition[t]` holds."""
        self.lines.append(f"scf.if {self.load(Type('i1'), condition)} {{")

    def end(self):
        self.lines.append("}")

    def clusters(self, size=None, stride=1, present=None):
        """For each thread, the threads of its cluster that are present, in order."""
        size = size or self.wave
        groups = [
            [t - (t // stride % size - p) * stride for p in range(size)]
            for t in range(self.threads)
        ]
        return [[m for m in g if m < self.threads and (not present or present[m])] for g in groups]

    def function(self, name="k"):
        x, y, z = self.block
        known = f"attributes {{known_block_size = array<i32: {x}, {y}, {z}>}}"
        return "\n".join(
            [
                *self.functions,
                f"gpu.func @{name}(%in: memref<?x?xi64>, %out: memref<?x?xi64>) kernel",
                known * self.known_block + " {",
                *(f"%{d} = gpu.thread_id {d}" for d in "xyz"),
                f"%t = affine.apply affine_map<(x, y, z) -> (x + {x} * y + {x * y} * z)>(%x, %y, %z)",
                "%lane_index = gpu.lane_id",
                "%lane = arith.index_cast %lane_index : index to i32",
                *self.lines,
                "gpu.return\n}",
            ]
        )

    def source(self):
        return f"gpu.module @m {{\n{self.function()}\n}}"

    def mark_checked(self, checked):
        """Sets the places of the output in which a GPU must match the simulator's bits."""
        for _, first, of, expected, exact in self.checks:
            # Which NaN comes out of arithmetic is the chip's affair.
            checked[first : first + of.count * -(-of.width // 64), : self.threads] = [
                e is not None and (exact or not of.has_nan(e)) for e in expected
            ]

    def verify(self, out):
        for op, first, of, expected, exact in self.checks:
            step = -(-of.width // 64)
            words = out[first : first + step * of.count].view(np.uint64).T.tolist()
            for thread, (wanted, own) in enumerate(zip(expected, words, strict=False)):
                actual = (
                    tuple(own)
                    if step == 1
                    else tuple(
                        sum(word << 64 * n for n, word in enumerate(own[at : at + step]))
                        for at in range(0, len(own), step)
                    )
                )
                if wanted not in (None, actual) and (
                    exact or not all(map(of.same, actual, wanted))
                ):
                    raise AssertionError(f"{op}\nthread {thread} has {actual}, not {wanted}")

    def check(self):
        assert self.checks, "the kernel checks nothing"
        source = self.source()
        inputs = np.array(self.rows or [[0] * self.threads], dtype=np.uint64)
        checked = np.zeros((self.output_rows, self.threads), dtype=bool)
        self.mark_checked(checked)
        launch = ["--block", ",".join(map(str, self.block))]
        zeros = f"{self.output_rows}x{self.threads}xi64"
        self.verify(*run(source, self.target, "k", [inputs, zeros], [1], launch, checked=checked))
        if self.assembles and not BUNDLE:
            assemble(source, self.target)


class ValueTest(unittest.TestCase):
    def on_each_target(self, build, needs_partial=False, **options):
        """Checks the kernel that `build` fills, on every target."""
        for target in TARGETS:
            if target.has_partial or not needs_partial:
                with self.subTest(target=target, **options):
                    kernel = Kernel(target, self.id() + str(options), **options)
                    build(kernel)
                    kernel.check()


def cluster_text(size, stride=1):
    return f"cluster(size = {size}, stride = {stride})" if size else ""


def all_clusters(wave):
    powers = [1 << n for n in range(wave.bit_length())]
    return [(size, stride) for size in powers for stride in powers if size * stride <= wave]


def draw_presence(rng, threads):
    density = rng.choice([0.1, 0.5, 0.9])
    present = [rng.random() < density for _ in range(threads)]
    # Some clusters are complete, and take the fast path.
    full = rng.choice([0, 16, threads // 2])
    return [True] * full + present[full:]
