#!/usr/bin/env python3
"""Runs seeded random kernels on the simulator, against the definitions of their ops.

Each goes through LLVM's back end too, and runs with and without upstream's clean-up
passes around lane-lower. Batches of seeds take the targets in turn.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from harness import BUNDLE, TARGETS, assemble, run, tool
from lane_ops.random_kernel import RandomKernel
from random_tiles import check_program

BATCH = 500
# Seeds that are multiples of this give a tile program.
TILES = 250
CLEAN_UP = [
    "--canonicalize",
    "--cse",
    "--sccp",
    "--loop-invariant-code-motion",
    "--control-flow-sink",
]


def check_kernels(target, seeds):
    rows, kernels = [[]], []
    for seed in seeds:
        kernels.append(RandomKernel(target, seed, rows, kernels[-1].output_rows if kernels else 0))
    columns = max(kernel.threads for kernel in kernels)
    inputs = np.array([row + [0] * (columns - len(row)) for row in rows], dtype=np.uint64)
    checked = np.zeros((kernels[-1].output_rows, columns), dtype=bool)
    functions, launches = [], []
    for kernel in kernels:
        kernel.mark_checked(checked)
        name = f"k{kernel.seed}"
        functions.append(kernel.function(name))
        launches += [
            f"%{name}{d} = arith.constant {size} : index"
            for d, size in zip("xyz", kernel.block, strict=True)
        ]
        launches.append(
            f"gpu.launch_func @m::@{name} blocks in (%c1, %c1, %c1) threads in (%{name}x, %{name}y, %{name}z)"
            " args(%in : memref<?x?xi64>, %out : memref<?x?xi64>)"
        )
    source = "\n".join([
        "module attributes {gpu.container_module} {\ngpu.module @m {", *functions, "}",
        "func.func @main(%in: memref<?x?xi64>, %out: memref<?x?xi64>) {",
        "%c1 = arith.constant 1 : index", *launches, "return\n}\n}",
    ])  # fmt: skip
    arguments = [inputs, f"{len(checked)}x{columns}xi64"]
    texts = [source] if BUNDLE else [source, clean_up(source, target)]
    for text in texts:
        [out] = run(text, target, "main", arguments, [1], checked=checked)
        for kernel in kernels:
            kernel.verify(out)
    if not BUNDLE:
        assemble(texts[-1], target, with_ptxas=False)


def clean_up(source, target):
    lower = f"--lane-lower=target={target.chip} wave={target.wave}"
    # On generic, the promise about motion ends at lowering.
    after = CLEAN_UP * target.has_partial
    return tool("lane-opt", *CLEAN_UP, lower, *after, stdin=source).stdout


def check(target, seeds):
    """What goes wrong with these seeds, each on its own."""
    try:
        for seed in seeds:
            if seed % TILES == 0:
                check_program(target, seed)
        if others := [seed for seed in seeds if seed % TILES]:
            check_kernels(target, others)
    except AssertionError as problem:
        if len(seeds) == 1:
            return [f"seed {seeds[0]} on {target.chip}/{target.wave}: {str(problem)[:1500]}"]
        half = len(seeds) // 2
        return check(target, seeds[:half]) + check(target, seeds[half:]) or [
            f"seeds {seeds}: {problem}"
        ]
    return []


def check_batch(seeds):
    return check(TARGETS[seeds[0] // BATCH % len(TARGETS)], seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--count", type=int, default=BATCH * len(TARGETS), help="the number of kernels"
    )
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    end, failures = options.first + options.count, 0
    starts = range(options.first // BATCH * BATCH, end, BATCH)
    batches = [range(max(start, options.first), min(start + BATCH, end)) for start in starts]
    with ProcessPoolExecutor(options.jobs) as pool:
        for seeds, problems in zip(batches, pool.map(check_batch, batches), strict=True):
            failures += len(problems)
            print(
                *problems,
                f"{seeds.stop - options.first} kernels, {failures} failed",
                sep="\n",
                flush=True,
            )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
