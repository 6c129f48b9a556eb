#!/usr/bin/env python3
"""Runs the value tests and the examples on a GPU, and compares with the simulator.

`prepare` runs them on the simulator, and saves each as a shared library with its
inputs and results. `check` runs those through lane-launch, and needs only the driver
and NumPy, so the folder can be carried to another machine. The default is both.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import BIN, ROOT
from kinds import ulps
from tile_ops.attention import widen

SUITES = (
    "moves tables reduce scan sort presence control_flow stock math examples "
    "tiles tile_layouts scattered attention fuzz offload_ops offload_rows offload_products offload_attention stock_matrices peers "
    "offload_meaning offload_clusters sparse microscaled modern_products small_floats convergent "
    "sim_floats sim_atomics random_linalg offload_memory offload_joins offload_forall "
    "offload_own_kernels offload_parts window_maps interleave offload_convolutions "
    "offload_windows offload_zero_points offload_scans offload_front_ends offload_coarse"
)
HIP_RUNTIME = "libLanewiseHip.so"


def prepare(folder, target, suites):
    shutil.rmtree(folder / "jobs", ignore_errors=True)
    environment = {
        **os.environ,
        "LANEWISE_BUNDLE": str(folder / "jobs"),
        "LANEWISE_TARGETS": target,
    }
    suites = [f"test_{name}." for name in suites]
    subprocess.run(
        [sys.executable, Path(__file__).with_name("run.py"), *suites], env=environment, check=True
    )
    shutil.copy(BIN / "lane-launch", folder)
    (folder / HIP_RUNTIME).unlink(missing_ok=True)
    if target.startswith("gfx"):
        shutil.copy(BIN.parent / "lib" / HIP_RUNTIME, folder)


def matches(actual, expected, how):
    if how == "close":
        if actual.dtype == np.uint16:
            actual, expected = widen(actual), widen(expected)
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        return np.allclose(actual, expected, rtol=1e-5, atol=1e-6 * largest, equal_nan=True)
    if how == "half":
        # Chips differ in the last bits of exp2, which a rounding to 16 bits can magnify.
        if actual.dtype == np.uint16:
            return np.allclose(widen(actual), widen(expected), rtol=1e-2, atol=4e-3, equal_nan=True)
        return np.allclose(actual, expected, rtol=2e-3, atol=1e-3, equal_nan=True)
    if how.endswith("ulp"):
        ordinary = np.isfinite(expected)
        close = ulps(actual[ordinary], expected[ordinary].astype(np.float64)) <= float(
            how.split()[0]
        )
        return close.all() and matches(actual[~ordinary], expected[~ordinary], "bits")
    if how == "sorted":
        actual, expected = np.sort(actual), np.sort(expected)
    return np.array_equal(actual, expected, equal_nan=actual.dtype.kind == "f")


def check(job, launcher):
    """The number of values compared, and what went wrong."""
    details, count = json.loads((job / "job.json").read_text()), 0
    with tempfile.TemporaryDirectory() as out:
        saves = [f"--out={number}={out}/{number}.npy" for number in details["outputs"]]
        command = [launcher, "k.so", *details["command"], *saves]
        runtime = launcher.with_name(HIP_RUNTIME)
        environment = os.environ | ({"LD_PRELOAD": str(runtime)} if runtime.exists() else {})
        result = subprocess.run(
            command,
            cwd=job,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        if result.returncode != 0:
            return 0, f"{job}: {result.stderr.strip()}"
        for number in details["outputs"]:
            actual, expected = (
                np.load(f"{out}/{number}.npy"),
                np.load(job / f"expected{number}.npy"),
            )
            checked = np.load(job / "checked.npy") if (job / "checked.npy").exists() else ...
            if not matches(actual[checked], expected[checked], details["compare"]):
                differs = np.zeros(actual.shape, dtype=bool)
                differs[checked] = actual[checked] != expected[checked]
                at = tuple(map(int, np.argwhere(differs)[0]))
                return 0, f"{job}: argument {number} has {actual[at]} at {at}, not {expected[at]}"
            count += actual[checked].size
    return count, None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", choices=["prepare", "check"])
    parser.add_argument("--target", default="sm90", help="the GPU's chip: sm100, gfx942, ...")
    parser.add_argument("--suite", action="append", choices=SUITES.split(), help="default: all")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/gpu-tests")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if options.step != "check":
        prepare(folder, options.target, options.suite or SUITES.split())
    if options.step == "prepare":
        return 0
    jobs = sorted((folder / "jobs").iterdir())
    with ThreadPoolExecutor(min(8, os.cpu_count())) as pool:
        counts, problems = zip(
            *pool.map(lambda job: check(job, folder / "lane-launch"), jobs), strict=True
        )
    failures = [problem for problem in problems if problem]
    print(*failures, f"{sum(counts)} values match the simulator", sep="\n")
    print(f"{len(jobs) - len(failures)} passed, {len(failures)} failed")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
