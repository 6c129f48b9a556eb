"""Counts what the matmul and attention become on each chip. Needs ptxas and nvdisasm, but no GPU."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from counts.assembly import BIN, ROOT, run
from counts.main_loop import MATRIX, find_trip

CHIPS = (
    "sm80",
    "sm90",
    "sm100",
    "sm103",
    "sm120",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1100",
    "gfx1201",
    "gfx1250",
)
KERNELS = ("row_row", "row_col", "col_row", "col_col")


@dataclass
class Resources:
    registers: int
    workgroup_bytes: int
    spills: int
    # Those of the spills that only move a scalar into a lane of a vector register.
    parked: int = 0


def find(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def compile_matmul(chip: str) -> str:
    return run([BIN / "lane-compile", ROOT / "examples/matmul.mlir", "--target", chip], "")


def read_gcn(assembly: str, kernel: str) -> tuple[str, Resources]:
    code = assembly.split(f"\n{kernel}:")[1].split("-- Begin function")[0]
    [notes] = (part for part in assembly.split("\n  - .") if f"{kernel}.kd" in part)
    return code.split(".section")[0], Resources(
        find(r"\.vgpr_count: +(\d+)", notes),
        find(r"\.group_segment_fixed_size: +(\d+)", notes),
        find(r"(?:gpr_spill_count|private_segment_fixed_size): +(\d+)", notes),
        find(r"sgpr_spill_count: +(\d+)", notes),
    )


def assemble_ptx(ptx: str, kernel: str, cubin: Path) -> Resources:
    arch = "-arch=" + ptx.split(".target ")[1].split()[0]
    command = ["ptxas", "-v", arch, "--entry", kernel, "-o", str(cubin), "-"]
    log = subprocess.run(command, input=ptx, capture_output=True, text=True, check=True).stderr
    return Resources(
        find(r"Used (\d+) registers", log),
        find(r"(\d+) bytes smem", log),
        find(r"(\d+) bytes (?:spill|stack)", log),
    )


def read_sass(ptx: str, kernel: str) -> tuple[str, Resources]:
    with tempfile.NamedTemporaryFile() as cubin:
        resources = assemble_ptx(ptx, kernel, Path(cubin.name))
        return run(["nvdisasm", "-c", cubin.name], ""), resources


def get_dynamic_bytes(chip: str) -> int:
    lowered = run(
        [BIN / "lane-opt", ROOT / "examples/matmul.mlir", f"--lane-lower=target={chip}"], ""
    )
    return max(map(int, re.findall(r"dynamic_shared_memory_size %c(\d+)", lowered)), default=0)


def count_trip(code: str) -> tuple[int, int]:
    """The matrix instructions of the main loop, and the others."""
    trip = find_trip(code)
    matrix = sum(bool(MATRIX.search(line)) for line in trip)
    return matrix, len(trip) - matrix


def tile_counts() -> dict[str, dict[str, object]]:
    rows: dict[str, dict[str, object]] = {}
    for chip in CHIPS:
        assembly, read = compile_matmul(chip), read_gcn if "gfx" in chip else read_sass
        codes, needs = zip(*(read(assembly, kernel) for kernel in KERNELS), strict=True)
        rows[chip] = {
            kernel: "{} + {}".format(*count_trip(code))
            for kernel, code in zip(KERNELS, codes, strict=True)
        }
        rows[chip] |= {
            "Registers": max(each.registers for each in needs),
            "Workgroup bytes": max(
                get_dynamic_bytes(chip), *(each.workgroup_bytes for each in needs)
            ),
            "Spills": max(each.spills for each in needs),
        }
    return rows
