"""Reads samples/*.txt, and builds modules that run many samples at once.

A line `# PLACES` says where the samples after it work; anywhere else they must be refused.
`everywhere` is `nvidia amd host`, and `runtime` is host code that needs a GPU's runtime. After a
comma, `library on PLACES` says that lane-compile needs the vendor's library there, and
`only compiled` that the simulator does not run the sample.

A sample is some ops, which may use the values of PRELUDE, and then `=> TYPE: VALUES`. The values
are Python's, and are those of %r in lane 1, or with the type `m` the first ones of %m. The type
defaults to the last that the sample spells. `| like NAMES` lets the sample stand for other ops,
which take the same path. A line that starts with `module:` goes outside the sample's function.
"""

import cmath
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

NAMES = {**vars(math), "cmath": cmath, "x": 2.5, "y": -0.75, "z": 2.5 - 0.75j, "q": -0.75 + 2.5j}
ARGUMENTS = ["i32=7", "f32=2.5"]
ROW = 16
# The arguments are %i = 7, %x = 2.5, %lane, a %m of 0 to 15, and %spare bytes.
PARAMETERS = "%i: i32, %x: f32, %lane: index, %m: memref<4x4xf32>, %spare: memref<64xi8>"
PRELUDE = {
    **{f"c{n}": f"arith.constant {n} : index" for n in (0, 1, 2, 4)},
    "zero": "arith.constant 0 : i32",
    "nine": "arith.constant 9 : i32",
    "j": "arith.subi %i, %nine : i32",
    "t": "arith.cmpi sgt, %i, %zero : i32",
    "id": "arith.index_cast %lane : index to i32",
    "seven_n": "arith.index_cast %i : i32 to index",
    "n": "arith.subi %seven_n, %c4 : index",
    "minus": "arith.subi %c0, %seven_n : index",
    "gap": "arith.constant 3.25 : f32",
    "y": "arith.subf %x, %gap : f32",
    "thrice": "arith.constant 7.5 : f32",
    "third": "arith.divf %x, %thrice : f32",
    "d": "arith.extf %x : f32 to f64",
    "z": "complex.create %x, %y : complex<f32>",
    "q": "complex.create %y, %x : complex<f32>",
    "f": "memref.collapse_shape %m [[0, 1]] : memref<4x4xf32> into memref<16xf32>",
    # 1, 2, 3, 4
    "v": "vector.load %f[%c1] : memref<16xf32>, vector<4xf32>",
    "w": "vector.shape_cast %v : vector<4xf32> to vector<2x2xf32>",
    "counts": "arith.fptosi %v : vector<4xf32> to vector<4xi32>",
    "shifts": "arith.constant dense<[2, -2, -1, -3]> : vector<4xi32>",
    # 3, 0, 2, 1
    "u": "arith.addi %counts, %shifts : vector<4xi32>",
    "zeros": "arith.constant dense<0> : vector<4xi32>",
    # 1, 0, 1, 1
    "k": "arith.cmpi ne, %u, %zeros : vector<4xi32>",
}
ALIASES = """\
#matmul = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
#loops = ["parallel", "parallel", "reduction"]
!barrier = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>
!map = !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
!operand = !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>
!sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>"""
TYPE = r"(?:vector|complex)<\w+>|\b(?:index|i\d+|b?f\d\w*)\b"


@dataclass(eq=False)
class Sample:
    source: str
    lines: list
    outer: list
    places: set
    needs_library: set
    is_simulated: bool
    type: str
    values: np.ndarray
    likes: list

    @property
    def names(self):
        text = "\n".join(self.outer + self.lines)
        return set(re.findall(r"(?<![\w#!%.@])[a-z]+(?:\.\w+)+", text))


def read_samples():
    samples = []
    for path in sorted(Path(__file__).with_name("samples").glob("*.txt")):
        lines, outer = [], []
        for number, line in enumerate(path.read_text().splitlines(), 1):
            text, _, result = line.partition("=> ")
            if line.startswith("# "):
                where, _, note = line[2:].replace("everywhere", "nvidia amd host").partition(", ")
            elif line.startswith("module: "):
                outer.append(line.removeprefix("module: "))
            elif text and not text.startswith("//"):
                lines.append(text)
            if not result:
                continue
            result, _, likes = result.partition(" | like ")
            of, _, values = result.rpartition(": ")
            values = np.ravel(eval(values, NAMES))
            samples.append(
                Sample(
                    source=f"{path.name}:{number}",
                    lines=lines,
                    outer=outer,
                    places=set(where.split()) - {"nowhere"},
                    needs_library=set(note.partition("library on ")[2].split()),
                    is_simulated=note != "only compiled",
                    type=of or re.findall(TYPE, " ".join(lines))[-1],
                    values=values.view(float) if np.iscomplexobj(values) else values,
                    likes=likes.split(),
                )
            )
            lines, outer = [], []
    return samples


def write_prelude(text):
    """The definitions that `text` needs."""
    lines = []
    for name, op in reversed(PRELUDE.items()):
        if re.search(rf"%{name}\b", text):
            lines.insert(0, f"%{name} = {op}")
            text += f" {op}"
    return lines


def write_results(sample):
    """Stores the elements of the result in %results, as f64."""
    shape = re.fullmatch(r"vector<((?:\d+x)*)(\w+)>", sample.type)
    if sample.type == "m":
        of, reads = "f32", [f"memref.load %f[%at_{n}] : memref<16xf32>" for n in range(ROW)]
    elif shape:
        of, sizes = shape[2], map(int, shape[1].split("x")[:-1])
        reads = [
            f"vector.extract %r{list(at)} : {of} from {sample.type}" for at in np.ndindex(*sizes)
        ]
    elif sample.type.startswith("complex"):
        of, reads = "f32", [f"complex.{part} %r : {sample.type}" for part in ("re", "im")]
    else:
        of, reads = sample.type, [f"arith.select %t, %r, %r : {sample.type}"]
    casts = {
        "f64": [],
        "i1": ["uitofp {} : i1 to f64"],
        "index": ["index_cast {} : index to i64", "sitofp {} : i64 to f64"],
    }.get(of, [f"{'sitofp' if of.startswith('i') else 'extf'} {{}} : {of} to f64"])
    for n, read in enumerate(reads[: len(sample.values)]):
        yield f"%at_{n} = arith.constant {n} : index"
        yield f"%e_{n}_0 = {read}"
        for step, cast in enumerate(casts):
            yield f"%e_{n}_{step + 1} = arith.{cast.format(f'%e_{n}_{step}')}"
        yield f"memref.store %e_{n}_{len(casts)}, %results[%at_{n}] : memref<{ROW}xf64>"


def write_module(samples, on_host):
    """The text, and the sample that each of its lines belongs to, by their numbers.

    The entry `k` takes ARGUMENTS, and bytes for each lane and sample: %m, %spare and the results.
    """
    lines, owners = [*ALIASES.splitlines(), "module {" if on_host else "gpu.module @m {"], {}
    types = ", ".join(re.findall(r": (\S+?)(?:,|$)", PARAMETERS)) + f", memref<{ROW}xf64>"
    for number, sample in enumerate(samples):
        results = list(write_results(sample))
        header = f"func.func {'' if on_host else 'private '}@s{number}({PARAMETERS}, %results: memref<{ROW}xf64>) {{"
        prelude = " ".join(write_prelude(" ".join(sample.lines + results)))
        for is_own, part in (1, sample.outer), (0, [header, prelude]), (1, sample.lines):
            owners |= {len(lines) + 1 + n: sample for n in range(len(part) * is_own)}
            lines += part
        lines += [" ".join(results), "func.return }"]
    lines += [
        f"func.func private @place(%all: memref<?xi8>, %at: index) -> (memref<4x4xf32>, memref<64xi8>, memref<{ROW}xf64>) {{",
        "%a = affine.apply affine_map<(a) -> (256 * a)>(%at)",
        "%b = affine.apply affine_map<(a) -> (256 * a + 64)>(%at)",
        "%c = affine.apply affine_map<(a) -> (256 * a + 128)>(%at)",
        "%m = memref.view %all[%a][] : memref<?xi8> to memref<4x4xf32>",
        "%spare = memref.view %all[%b][] : memref<?xi8> to memref<64xi8>",
        f"%results = memref.view %all[%c][] : memref<?xi8> to memref<{ROW}xf64>",
        f"func.return %m, %spare, %results : memref<4x4xf32>, memref<64xi8>, memref<{ROW}xf64> }}",
        f"{'func' if on_host else 'gpu'}.func @k(%i: i32, %x: f32, %all: memref<?xi8>)",
        "{ %lane = arith.constant 1 : index" if on_host else "kernel { %lane = gpu.thread_id x",
    ]
    for n in range(len(samples)):
        lines += [
            f"%at{n} = affine.apply affine_map<(a) -> ({len(samples)} * a + {n})>(%lane)",
            f"%p{n}:3 = func.call @place(%all, %at{n}) : (memref<?xi8>, index) -> (memref<4x4xf32>, memref<64xi8>, memref<{ROW}xf64>)",
            f"func.call @s{n}(%i, %x, %lane, %p{n}#0, %p{n}#1, %p{n}#2) : ({types}) -> ()",
        ]
    return "\n".join([*lines, f"{'func' if on_host else 'gpu'}.return }} }}"]), owners


def make_memory(samples, lanes):
    memory = np.zeros((lanes, len(samples), 64), np.float32)
    memory[..., :16] = range(16)
    return memory.view(np.int8).ravel()


def read_results(memory, samples):
    rows = memory.view(np.float64).reshape(-1, len(samples), 2 * ROW)[1, :, ROW:]
    return [row[: len(sample.values)] for row, sample in zip(rows, samples, strict=True)]
