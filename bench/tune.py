#!/usr/bin/env python3
"""Times each distinct kernel of a linalg program under many schedules, and writes the best in.

    python3 bench/tune.py layer.mlir --entry layer --arg 96x512xf16 --arg 512x256xf16 \\
        --arg 256xf32 --arg 96x256xf32 -o tuned.mlir

There is an --arg for each argument, and then for each result; a program whose sizes are all
static needs none. `prepare` and `write` need the built tools, and `measure` a GPU with PyTorch,
so the folder can be carried between machines. With no step named, all three run.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from counts.assembly import BIN, ROOT

STEPS = ("prepare", "measure", "write")
# A schedule must save this share of its kernel's time to be written.
LEAST_GAIN = 0.02
CALLS = 16
DTYPES = {
    "f16": "half", "bf16": "bfloat16", "f32": "float", "f64": "double", "i1": "bool",
    "f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2", "i16": "int16", "i32": "int32",
    "i64": "int64", "index": "int64", "complex<f32>": "complex64", "complex<f64>": "complex128",
}  # fmt: skip


def run_in(folder: Path, tool: str, *arguments: str | Path) -> str:
    """What the tool says is for the user."""
    done = subprocess.run(
        [BIN.resolve() / tool, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True
    )
    if done.returncode != 0:
        raise SystemExit(1)
    return done.stdout


def prepare(options: argparse.Namespace, folder: Path) -> None:
    (folder / "times.json").unlink(missing_ok=True)
    # As it is printed, each op has a line of its own, which then names it.
    run_in(folder, "lane-opt", options.program.resolve(), "-o", "program.mlir")
    target = f"target={options.target}"
    given = f"entry={options.entry} candidates={options.candidates} listing=trials.json"
    given += f" arguments={','.join(options.arg)}" * bool(options.arg)
    passes = [f"--lane-make-trials={target} {given}", "--symbol-dce"]
    passes += [f"--lane-choose-schedules={target}", "--lane-emit-kernels", "--lane-place-buffers"]
    quiet = "--mlir-print-op-on-diagnostic=false"
    run_in(folder, "lane-opt", "program.mlir", *passes, quiet, "-o", "trials.mlir")
    if json.loads((folder / "trials.json").read_text()):
        run_in(folder, "lane-compile", "trials.mlir", "--emit=shared", "-o", "trials.so")


def time_fusion(library: Path, fusion: dict[str, Any]) -> dict[str, float]:
    """In microseconds, by the name of a trial."""
    import torch
    from measure.library import load
    from measure.timing import capture, race

    def draw(count: int, element: str) -> torch.Tensor:
        """Integers are 0, as they may be indices, and truths hold, as they may be masks."""
        values = torch.randn(count, device="cuda")
        if element not in DTYPES or element[0] == "i":
            values.fill_(element == "i1")
        return values.to(getattr(torch, DTYPES.get(element, "int8")))

    arguments = [own if isinstance(own, int) else draw(**own) for own in fusion["arguments"]]
    names = [trial["name"] for trial in fusion["trials"]]
    rivals = {name: capture(partial(load(library, name), *arguments), CALLS) for name in names}
    return {name: 1e3 * time / CALLS for name, time in race(rivals).items()}


def measure(folder: Path) -> None:
    times: dict[str, float] = {}
    for fusion in json.loads((folder / "trials.json").read_text()):
        times |= time_fusion(folder / "trials.so", fusion)
    (folder / "times.json").write_text(json.dumps(times))


def write(folder: Path) -> str:
    fusions, times = (json.loads((folder / f"{n}.json").read_text()) for n in ("trials", "times"))
    schedules: dict[int, str] = {}
    for fusion in fusions:
        given, best = fusion["trials"][0], min(fusion["trials"], key=lambda own: times[own["name"]])
        before, after = times[given["name"]], times[best["name"]]
        said = f"{fusion['count']} x {fusion['kind']} at line {fusion['sites'][0]}: {before:.1f} us"
        if after < (1 - LEAST_GAIN) * before:
            said += f", and {after:.1f} us with {best['schedule']}"
            schedules = dict.fromkeys(fusion["lines"], "") | schedules
            schedules |= dict.fromkeys(fusion["sites"], best["schedule"])
        print(said, file=sys.stderr)
    (folder / "best.json").write_text(json.dumps(schedules))
    return run_in(folder, "lane-opt", "program.mlir", "--lane-set-schedules=schedules=best.json")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("--entry", default="main")
    parser.add_argument("--arg", action="append", default=[], help="as 96x512xf16, or index=7")
    parser.add_argument("--target", default="sm90")
    parser.add_argument("--candidates", type=int, default=48, help="the most for one kernel")
    parser.add_argument("--step", action="append", choices=STEPS)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/gpu-tune")
    parser.add_argument("-o", dest="output", type=Path, help="default: the standard output")
    options = parser.parse_args()
    steps, folder = options.step or STEPS, options.folder
    if "prepare" in steps:
        folder.mkdir(parents=True, exist_ok=True)
        prepare(options, folder)
    if "measure" in steps:
        measure(folder)
    if "write" in steps:
        tuned = write(folder)
        if options.output:
            options.output.write_text(tuned)
        else:
            print(tuned)


if __name__ == "__main__":
    main()
