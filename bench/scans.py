#!/usr/bin/env python3
"""Checks scans, top-k, sorts and scatters over drawn shapes, and times them beside PyTorch.

`prepare` needs the built tools. `measure` needs a GPU with PyTorch, so the folder can be carried
between machines. With no step named, these two run. `show` prints saved results again, and `keep`
puts them into bench/results.json. A ratio is our speed over that of a rival.
"""

import argparse
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import cpu_count
from pathlib import Path
from statistics import geometric_mean

from convolutions import keep
from counts.assembly import BIN, ROOT
from work.convolution_cases import OURS
from work.scan_cases import GROUPS, Case, draw_cases

Results = dict[str, dict[str, dict[str, float]]]


def list_libraries(options: argparse.Namespace, case: Case) -> dict[str, Path]:
    labels = [OURS, *options.schedule]
    return {label: options.folder / f"{case.name}.{n}.so" for n, label in enumerate(labels)}


def prepare(options: argparse.Namespace, case: Case) -> None:
    """A schedule that cannot serve a case is left out."""
    for label, path in list_libraries(options, case).items():
        flags = ["--offload", "--target", options.target, "--emit=shared", "-o", path]
        text = case.spell("" if label == OURS else label)
        command = [BIN / "lane-compile", "-", *flags]
        quiet = None if label == OURS else subprocess.DEVNULL
        subprocess.run(command, input=text, text=True, check=label == OURS, stderr=quiet)


def show(results: Results) -> None:
    for group, cases in results.items():
        for name, times in sorted(cases.items(), key=lambda own: own[1]["PyTorch"] / own[1][OURS]):
            cells = " ".join(f"{label} {us:.1f}" for label, us in times.items())
            print(f"{times['PyTorch'] / times[OURS]:.2f} {name}: {cells}")
        for rival in ("PyTorch", "copy", "atomics"):
            if ratios := [own[rival] / own[OURS] for own in cases.values() if rival in own]:
                print(f"{group}: {geometric_mean(ratios):.2f} of {rival}, worst {min(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--step", action="append", choices=["prepare", "measure", "show", "keep"])
    add("--folder", type=Path, default=ROOT / "build/gpu-scans")
    add("--target", default="sm90")
    add("--seed", type=int, default=1, help="for the shapes that are drawn")
    add("--each", type=int, default=24, help="the cases of a group")
    add("--only", default="", metavar="REGEX", help="keeps the cases whose names match")
    add("--schedule", action="append", default=[], help="also runs with this `lane.schedule`")
    options = parser.parse_args()
    steps, saved = options.step or ["prepare", "measure"], options.folder / "results.json"
    cases = [c for c in draw_cases(options.seed, options.each) if re.search(options.only, c.name)]
    if "prepare" in steps:
        options.folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(cpu_count()) as pool:
            list(pool.map(partial(prepare, options), cases))
    if "measure" in steps:
        from measure.scans import measure

        results: Results = {group: {} for group in GROUPS}
        for case in cases:
            built = {k: path for k, path in list_libraries(options, case).items() if path.exists()}
            try:
                times = measure(case, built)
            except AssertionError as error:
                print(f"FAILED {case.name}: {error}")
                continue
            results[case.group][case.name] = {k: float(f"{us:.4g}") for k, us in times.items()}
            saved.write_text(json.dumps(results))
    if "measure" in steps or "show" in steps:
        show(json.loads(saved.read_text()))
    if "keep" in steps:
        keep("scan_us", json.loads(saved.read_text()))


if __name__ == "__main__":
    main()
