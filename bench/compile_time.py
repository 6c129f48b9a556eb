#!/usr/bin/env python3
"""Times lane-lower on 10,000 and 100,000 lane ops, beside the LLVM code generation after it."""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import mean

from counts.assembly import BIN
from rivals import stock

SHAPES = [(100, 100), (1000, 100), (1, 10_000), (1, 100_000)]
TURNS = 8
OPS = [
    "{r} = lane.reduce add {v} : f32",
    "{r} = lane.permute {v} [1, 0, 3, 2] : f32",
    "{r} = lane.scan add {v} cluster(size = 16) : f32",
    "{r}, {r}_ok = lane.shuffle xor {v}, %n : f32",
    "{r} = lane.dpp row_ror(3) {v} : f32",
]


def write_program(kernels: int, ops: int) -> str:
    body = "\n".join(
        OPS[n % len(OPS)].format(r=f"%r{n}", v=f"%v{n}")
        + f"\n%v{n + 1} = arith.addf %r{n}, %v{n} : f32"
        for n in range(ops)
    )
    functions = (
        f"""gpu.func @k{number}(%m: memref<256xf32>, %n: i32) kernel
            attributes {{known_block_size = array<i32: 256, 1, 1>}} {{
          %t = gpu.thread_id x
          %v0 = memref.load %m[%t] : memref<256xf32>
          {body}
          %all = lane.reduce add %v{ops} workgroup : f32
          memref.store %all, %m[%t] : memref<256xf32>
          gpu.return
        }}\n"""
        for number in range(kernels)
    )
    return f"gpu.module @m {{\n{''.join(functions)}}}"


def measure(*command: str | Path) -> tuple[float, float, str]:
    """The seconds of processor time, the peak megabytes and the standard error of a command."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        report = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"error: {command[0]} failed:\n{report}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, report


def time_lowering(source: Path, chip: str) -> tuple[float, float, float]:
    flags = ["--mlir-timing", "--mlir-disable-threading", "--emit-bytecode", "-o", os.devnull]
    seconds, megabytes, report = measure(
        BIN / "lane-opt", source, f"--lane-lower=target={chip}", *flags
    )
    [in_pass] = re.findall(r"([\d.]+) \([^)]*\) +LaneLowerPass", report)
    return float(in_pass), seconds, megabytes


def time_generation(ir: Path, chip: str) -> float:
    processor = "-mcpu=" + chip.replace("sm", "sm_")
    return measure(stock.tool("llc"), "-O3", processor, ir, "-o", os.devnull)[0]


def print_rows(sources: list[Path], chip: str) -> None:
    """The programs take turns, so that a machine whose speed drifts favours none of them."""
    # LLVM takes long on the larger programs.
    ir = sources[0].with_suffix(".ll")
    measure(BIN / "lane-compile", sources[0], "--target", chip, "--emit=llvm", "-o", ir)
    lowerings, generations = [], []
    for _ in range(TURNS):
        generations.append(time_generation(ir, chip))
        lowerings.append([time_lowering(source, chip) for source in sources])
    for row, (kernels, ops) in enumerate(SHAPES):
        in_pass, seconds, megabytes = (mean(turn[row][n] for turn in lowerings) for n in range(3))
        generation = f"{mean(generations):.2f}" if row == 0 else ""
        cells = f"{in_pass:.2f} | {seconds:.2f} | {megabytes:.0f} | {generation}"
        print(f"| {chip} | {kernels} x {ops:,} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", help="default: gfx942 and sm90")
    print("| Target | Kernels x ops | The pass, s | All of lane-opt, s | MB | llc -O3, s |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        sources = [Path(folder, f"{kernels}x{ops}.mlir") for kernels, ops in SHAPES]
        for source, shape in zip(sources, SHAPES, strict=True):
            source.write_text(write_program(*shape))
        for chip in parser.parse_args().target or ["gfx942", "sm90"]:
            print_rows(sources, chip)


if __name__ == "__main__":
    main()
