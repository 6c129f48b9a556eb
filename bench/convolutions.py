#!/usr/bin/env python3
"""Checks convolutions, poolings and networks in bf16, and times them beside cuDNN and PyTorch.

`prepare` needs the built tools, and for the networks PyTorch and torch-mlir. `measure` needs a GPU
with PyTorch, so the folder can be carried between machines. With no step named, these two run.
`show` prints saved results again, and `keep` puts them into bench/results.json, for the manual.
`count` adds counts of other chips' code there, and needs ptxas and nvdisasm. A ratio is our speed over that of the best rival.
"""

import argparse
import json
import os
import time
from collections import Counter
from functools import partial
from itertools import zip_longest
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from counts.assembly import ROOT
from counts.convolutions import convolution_counts
from work.convolution_cases import ALL_GROUPS, OURS, Case, draw_cases, prepare, read_cases, select

Results = dict[str, dict[str, Any]]
RIVALS = ("cuDNN", "PyTorch", "torch.compile")
FAMILIES = {
    "transposed, grouped, gradients": (
        "transposed",
        "grouped",
        "input_gradient",
        "weight_gradient",
    ),
    "depthwise, pooling": ("depthwise", "pooling"),
}
EACH, MOST_JOBS, SHOWN = 12, 16, 8


def measure(cases: list[Case], options: argparse.Namespace) -> Results:
    end = time.monotonic() + options.seconds
    cores = len(os.sched_getaffinity(0))
    rivals = {"all": ["eager", "compile"], "eager": ["eager"], "none": []}[options.rivals]
    results: Results = {case.name: {"group": case.group, "errors": case.errors} for case in cases}
    # The groups take turns, so that each has its share if time runs out.
    groups = [[own for own in cases if own.group == g and own.libraries] for g in ALL_GROUPS]
    cases = [case for turn in zip_longest(*groups) for case in turn if case]
    jobs = options.jobs or min(cores, MOST_JOBS if "compile" in rivals else 4, max(len(cases), 1))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    # What is imported before the workers fork is imported once, but must not start CUDA.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    from measure.convolutions import Bench
    from measure.workers import measure_all

    if "compile" in rivals:
        import torch._inductor.compile_fx

        torch._dynamo.config.recompile_limit = len(cases) + 1
    earlier = json.loads(options.earlier.read_text()) if options.earlier else {}
    start = partial(Bench, options.folder, rivals, options.profile)
    for case, result in measure_all(start, cases, jobs, end):
        result["done_after"] = round(options.seconds - end + time.monotonic(), 1)
        faults = [result.pop("fault")] if "fault" in result else result.pop("errors")
        results[case.name] |= result | {"errors": case.errors + faults}
        if times := result.get("us"):
            old = earlier.get(case.name, {}).get("us", {})
            times |= {name: old[name] for name in RIVALS if name in old and name not in times}
        options.results.write_text(json.dumps(results))
    return results


def rate(result: dict[str, Any]) -> float | None:
    times = result.get("us", {})
    rivals = [times[name] for name in RIVALS if name in times]
    return min(rivals) / times[OURS] if rivals and OURS in times else None


def show_details(name: str, result: dict[str, Any]) -> None:
    """Of the rivals, only the best has its kernels shown."""
    times = result.get("us", {})
    beaten = sorted((own for own in RIVALS if own in times), key=times.get)[1:]
    for label, kernels in result.get("kernels", {}).items():
        if label in beaten:
            continue
        totals: Counter[str] = Counter()
        for kernel, us in kernels:
            totals[kernel[:32]] += us
        cells = [
            f"{kernel} {us:.1f}" for kernel, us in totals.most_common(SHOWN + len(kernels) // 4)
        ]
        print(f"{name}, {label}, {len(kernels)} kernels: {' | '.join(cells)}")
    for trials in result.get("trials", []):
        print(f"{name}: {trials[0][1]:.1f} us as chosen, {trials[0][0]}")
        for schedule, us in sorted(trials[1:], key=lambda own: own[1])[: SHOWN // 2]:
            print(f"  {us:.1f} {schedule[schedule.index('{') :]}")


def show(results: Results) -> None:
    for name, result in results.items():
        show_details(name, result)
    ratios = {name: ratio for name, own in results.items() if (ratio := rate(own))}
    print("ratio, case, microseconds")
    for name in sorted(results, key=lambda own: ratios.get(own, 0)):
        if times := results[name].get("us"):
            cells = " ".join(f"{k.removeprefix('torch.')} {v:.1f}" for k, v in times.items())
            print(f"{ratios.get(name, 0):.2f} {name}: {cells.removeprefix(OURS + ' ')}")
    for title, groups in ({group: (group,) for group in ALL_GROUPS} | FAMILIES).items():
        if names := [name for name in ratios if results[name]["group"] in groups]:
            found = [ratios[name] for name in names]
            said = f"{len(found)} cases, geometric mean {geometric_mean(found):.2f}"
            said += f", worst {min(found):.2f}"
            times = [results[name]["us"] for name in names]
            if copies := [own["copy"] / own[OURS] for own in times if "copy" in own]:
                said += f", {geometric_mean(copies):.2f} of a copy"
            print(f"{title}: {said}")
    for name, result in results.items():
        for error in result["errors"]:
            print(f"FAILED {name}: {error[:200]}")
    if left := sum("us" not in own and not own["errors"] for own in results.values()):
        print(f"There was no time for {left} cases.")


def keep(key: str, figures: object) -> None:
    path = ROOT / "bench/results.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: figures}, indent=1) + "\n")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--step", action="append", choices=["prepare", "measure", "show", "keep", "count"])
    add("--folder", type=Path, default=ROOT / "build/gpu-convolutions")
    add("--group", action="append", choices=ALL_GROUPS, help="default: all")
    add("--each", type=int, help=f"layers of a group; default: {EACH}, or all that were prepared")
    add("--only", default="", metavar="REGEX", help="keeps the cases whose names match")
    add("--jobs", type=int, help="processes side by side")
    add("--results", type=Path, help="written after each case; default: results.json in the folder")
    add = parser.add_argument_group("prepare").add_argument
    add("--target", default="sm90")
    add("--seed", type=int, default=1, help="for the shapes that are drawn")
    add("--schedule", action="append", default=[], help="also a layer with this `lane.schedule`")
    add("--candidates", type=int, help="also this many of the tuner's schedules for each kernel")
    add = parser.add_argument_group("measure").add_argument
    add("--rivals", choices=["all", "eager", "none"], default="all", help="eager: no torch.compile")
    add("--earlier", type=Path, help="saved results, for the times of rivals that are left out")
    add("--profile", action="store_true", help="also lists the kernels of each case")
    add("--seconds", type=float, default=3600, help="after which it prints what it has")
    options = parser.parse_args()
    options.results = options.results or options.folder / "results.json"
    return options


def main() -> None:
    options = parse_options()
    steps = options.step or ["prepare", "measure"]
    choose = partial(
        select, groups=options.group or list(ALL_GROUPS), each=options.each, only=options.only
    )
    if "prepare" in steps:
        cases = choose(draw_cases(options.seed, options.each or EACH))
        prepare(options.folder, cases, options)
        print(f"{sum(OURS in case.libraries for case in cases)} of {len(cases)} cases compiled")
        for case in cases:
            for error in case.errors:
                print(f"FAILED {case.name}: {error}")
    if "measure" in steps:
        show(measure(choose(read_cases(options.folder)), options))
    elif "show" in steps:
        show(json.loads(options.results.read_text()))
    if "keep" in steps:
        times: dict[str, Results] = {}
        for name, result in json.loads(options.results.read_text()).items():
            rounded = {label: float(f"{us:.4g}") for label, us in result["us"].items()}
            times.setdefault(result["group"], {})[name] = rounded
        keep("convolution_us", times)
    if "count" in steps:
        keep("convolution_counts", convolution_counts(options.seed, options.each or EACH))


if __name__ == "__main__":
    main()
