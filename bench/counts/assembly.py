"""Counts the instructions that an op costs in final machine code."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("LANEWISE_BIN", ROOT / "build/bin"))


@dataclass(frozen=True)
class Counts:
    """On AMD; on NVIDIA only `cross` is counted, as ptxas picks the rest."""

    cross: int
    lds: int
    valu: int
    wait_states: int

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(
            *(a - b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __str__(self) -> str:
        return f"{self.cross}/{self.lds}/{self.valu}"


def count(assembly: str) -> Counts:
    lines = re.findall(r"^\s+((?:v_|ds_|s_nop|shfl|redux|vote|match|movmatrix).*)", assembly, re.M)
    # A dual-issue line holds two instructions.
    parts = [part.strip() for line in lines for part in line.split("::")]
    cross = r"ds_|v_permlane|v_read\w*lane|v_writelane|shfl|redux|movmatrix|\S*_dpp"
    return Counts(
        cross=sum(bool(re.match(cross, part)) for part in parts),
        lds=sum(part.startswith("ds_") for part in parts),
        valu=sum(part.startswith("v_") and part != "v_nop" for part in parts),
        wait_states=sum(int(part.split()[1]) + 1 for part in parts if part.startswith("s_nop")),
    )


def kernel(body: str, of: str) -> str:
    """Loads %v in each lane, and stores the %r that `body` makes of it."""
    return f"""
gpu.module @m {{
  gpu.func @k(%in: memref<256x{of}>, %out: memref<256x{of}>) kernel
      attributes {{known_block_size = array<i32: 256, 1, 1>}} {{
    %t = gpu.thread_id x
    %v = memref.load %in[%t] : memref<256x{of}>
    {body}
    memref.store {"%r" if body else "%v"}, %out[%t] : memref<256x{of}>
    gpu.return
  }}
}}"""


def run(command: list[str | Path], source: str) -> str:
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def compile_to_assembly(source: str, chip: str) -> str:
    return run([BIN / "lane-compile", "--target", chip, "--emit", "asm"], source)


def measure(body: str, of: str, chip: str) -> Counts:
    """The counts of a kernel with `body`, less those of one without."""
    with_op, without = (count(compile_to_assembly(kernel(b, of), chip)) for b in (body, ""))
    return with_op - without
