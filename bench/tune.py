#!/usr/bin/env python3
"""Times schedules for the products and reductions of a linalg program, and writes the best in.

    python3 bench/tune.py layer.mlir --entry layer --arg 96x512xf16 --arg 512x256xf16 \\
        --arg 256xf32 --arg 96x256xf32 -o tuned.mlir

There is an --arg for each argument, and then for each result. `prepare` and `write` need
the built tools, and `measure` a GPU with PyTorch, so the folder can be carried between
machines. With no step named, all three run.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from counts.assembly import BIN, ROOT, run

STEPS = ("prepare", "measure", "write")
TILES = [(128, 256), (128, 192), (128, 128), (128, 64), (64, 128), (64, 64), (64, 32)]
SWAPPED = [(16, 64), (32, 64), (96, 128), (160, 128), (208, 128)]
CLUSTERS = [(1, 1), (2, 1), (1, 2), (2, 4), (4, 2)]
CANDIDATES = {
    "product": [
        f"tile = [{rows}, {columns}, {depth}], swap = {int((rows, columns) in SWAPPED)}, {more}"
        for rows, columns in TILES + SWAPPED
        for depth in ((64, 128) if rows + columns <= 128 else (64,))
        for more in [f"row_peers = {down}, column_peers = {across}" for down, across in CLUSTERS]
        + ["split = 4", "split = 16"]
    ],
    "reduction": [f"threads = {2**n}" for n in range(11)]
    + [f"threads = {2**n}, rows = {rows}" for n in range(1, 6) for rows in (2, 4)]
    + [f"threads = 256, {how} = {n}" for how in ("peers", "split") for n in (2, 4, 8, 16)],
}
# A schedule must save this share of the time to be written.
LEAST_GAIN = 0.02
DTYPES = {"f16": "half", "bf16": "bfloat16", "f32": "float", "f64": "double", "i1": "bool"}


def find_sites(text: str, target: str) -> dict[int, str]:
    """The line of a reducing op in each fused group, and the group's kind."""
    command = [str(BIN / "lane-opt"), f"--lane-offload=target={target} explain", "-o", os.devnull]
    said = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stderr
    lines, sites = text.splitlines(), {}
    pattern = (
        r":(\d+):\d+: remark: offloaded to \S+ as a (product|reduction)(?:.*?\(lines (.*?)\))?"
    )
    for last, kind, fused in re.findall(pattern, said):
        numbers = [int(number) - 1 for number in (fused or last).split(", ")]
        reducing = (n for n in numbers if re.search("reduc|matmul|contract|softmax", lines[n]))
        sites[next(reducing, numbers[0])] = kind
    return sites


def overrule(text: str, schedules: dict[int, str]) -> str:
    """In the generic form, an op's attributes come last before its type."""
    lines = text.splitlines()
    for number, schedule in schedules.items():
        if lines[number].endswith("({"):
            end = re.match(" *", lines[number])[0] + "})"  # type: ignore[index]
            number = next(n for n in itertools.count(number) if lines[n].startswith(end))
        head, _, signature = lines[number].rpartition(" : (")
        head = re.sub(r"lane\.schedule = \{.*?\}(, )?", "", head).replace(", }", "}")
        head = head.removesuffix(" {}")
        opening = f"{head[:-1]}, " if head.endswith("}") else f"{head} {{"
        lines[number] = f"{opening}lane.schedule = {{{schedule}}}}} : ({signature}"
    return "\n".join(lines)


def prepare(text: str, folder: Path, target: str) -> None:
    trials: dict[str, dict[int, str]] = {"model": {}}
    for line, kind in find_sites(text, target).items():
        trials |= {f"{line}_{n}": {line: own} for n, own in enumerate(CANDIDATES[kind])}

    def compiles(name: str) -> bool:
        """A schedule that the chip cannot run is refused, and so left out."""
        flags = ["--offload", "--target", target, "--emit=shared", "-o", f"{folder}/{name}.so"]
        source, command = overrule(text, trials[name]), [str(BIN / "lane-compile"), *flags]
        result = subprocess.run(command, input=source, text=True, capture_output=True)
        if result.returncode != 0 and name == "model":
            raise SystemExit(result.stderr)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        kept = itertools.compress(trials.items(), pool.map(compiles, trials))
        (folder / "trials.json").write_text(json.dumps(dict(kept)))


def measure(folder: Path, entry: str, types: list[str]) -> None:
    import torch
    from measure.library import load
    from measure.timing import capture, race

    def draw(spelling: str) -> torch.Tensor:
        """Integers are 0, as they may be indices."""
        *shape, element = spelling.split("x")
        values = torch.randn([int(size) for size in shape], device="cuda") * ("f" in element)
        return values.to(getattr(torch, DTYPES.get(element, f"int{element[1:]}")))

    calls, tensors = 10, [draw(spelling) for spelling in types]
    rivals = {
        name: capture(partial(load(folder / f"{name}.so", entry), *tensors), calls)
        for name in json.loads((folder / "trials.json").read_text())
    }
    times = {name: 1e3 * time / calls for name, time in race(rivals).items()}
    (folder / "times.json").write_text(json.dumps(times))


def write(text: str, folder: Path) -> str:
    trials, times = (json.loads((folder / f"{n}.json").read_text()) for n in ("trials", "times"))
    print(f"{times['model']:.1f} us by the compiler's own choices", file=sys.stderr)
    best: dict[int, str] = {}
    for name in sorted(times, key=times.get):
        for line, schedule in trials[name].items():
            if times[name] < (1 - LEAST_GAIN) * times["model"] and int(line) not in best:
                best[int(line)] = schedule
                print(f"{times[name]:.1f} us with {schedule}", file=sys.stderr)
    return run([BIN / "lane-opt"], overrule(text, best))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("--entry", default="main")
    parser.add_argument("--arg", action="append", default=[], help="a type, as 96x512xf16")
    parser.add_argument("--target", default="sm90")
    parser.add_argument("--step", action="append", choices=STEPS)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/gpu-tune")
    parser.add_argument("-o", dest="output", type=Path, help="default: the standard output")
    options = parser.parse_args()
    steps, folder = options.step or STEPS, options.folder
    generic = folder / "program.mlir"
    if "prepare" in steps:
        folder.mkdir(parents=True, exist_ok=True)
        generic.write_text(run([BIN / "lane-opt", "--mlir-print-op-generic", options.program], ""))
        prepare(generic.read_text(), folder, options.target)
    if "measure" in steps:
        measure(folder, options.entry, options.arg)
    if "write" in steps:
        tuned = write(generic.read_text(), folder)
        if options.output:
            options.output.write_text(tuned)
        else:
            print(tuned)


if __name__ == "__main__":
    main()
