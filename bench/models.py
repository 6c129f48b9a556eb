#!/usr/bin/env python3
"""Exports other people's models, checks them, and times them beside PyTorch.

`prepare` needs the wheel with its extra `torch`. `measure` needs a GPU with PyTorch, so the folder
can be carried between machines. Both need the same torchvision, timm and transformers. With no step
named, these two run. `show` prints saved results again, and `keep` puts them into
bench/results.json. A ratio is our speed over the better of eager PyTorch and torch.compile.
"""

import argparse
import json
import os
import re
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from convolutions import keep
from counts.assembly import ROOT
from work.convolution_cases import Case
from work.linalg_cases import rate


def list_cases(options: argparse.Namespace) -> list[Case]:
    from work.models import MODELS

    halves = {"tuning": slice(0, None, 2), "report": slice(1, None, 2), "all": slice(None)}
    names = [name for name in [*MODELS][halves[options.half]] if re.search(options.only, name)]
    return [Case(kind, f"{name}.{kind}") for kind in options.type or ["bf16"] for name in names]


def prepare(options: argparse.Namespace, case: Case) -> None:
    import lanewise
    from measure.models import DTYPES
    from work.models import build

    model, x = build(case.name.partition(".")[0], DTYPES[case.group], "cpu")
    start, path = time.monotonic(), options.folder / f"{case.name}.so"
    path.unlink(missing_ok=True)
    try:
        lanewise.export(model, x, options.target, embed=False).save(path)
        print(f"{case.name}: {time.monotonic() - start:.0f} s", flush=True)
    except lanewise.Error as error:
        print(f"FAILED {case.name}: {error}", flush=True)


def start_bench(options: argparse.Namespace) -> Any:
    from measure.models import Bench

    return Bench(options.folder, not options.eager_only, options.profile)


def measure_with(
    start: Callable[[], Any],
    options: argparse.Namespace,
    list_all: Callable[[argparse.Namespace], list[Case]],
) -> dict[str, Any]:
    end = time.monotonic() + options.seconds
    # What is imported before the workers fork is imported once, but must not start CUDA.
    os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    import torch._inductor.compile_fx  # noqa: F401
    from measure.workers import measure_all

    cases = list_all(options)
    built = [case for case in cases if (options.folder / f"{case.name}.so").exists()]
    results = {case.name: {"fault": "it was not compiled, or not reached"} for case in cases}
    jobs = min(len(os.sched_getaffinity(0)), 16)
    return results | {case.name: own for case, own in measure_all(start, built, jobs, end)}


def show(results: dict[str, Any]) -> None:
    groups: dict[str, list[float]] = {}
    for name, result in results.items():
        if times := result.get("us"):
            ratio = rate(times)
            kind = "chains" if name.startswith("chain") else "models"
            groups.setdefault(f"{kind} in {name.partition('.')[2]}", []).append(ratio)
            print(f"{ratio:.2f} {name}:", *(f"{rival} {us}" for rival, us in times.items()))
        else:
            print(f"FAILED {name}: {result}")
    for group, ratios in groups.items():
        print(f"{len(ratios)} {group}: {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--step", action="append", choices=["prepare", "measure", "show", "keep"])
    add("--folder", type=Path, default=ROOT / "build/gpu-models")
    add("--target", default="sm90")
    add("--type", action="append", choices=["bf16", "f32"], help="default: bf16")
    add("--half", choices=["tuning", "report", "all"], default="report")
    add("--only", default="", metavar="REGEX", help="keeps the models whose names match")
    add(
        "--eager-only", action="store_true", help="leaves out torch.compile, which is slow to start"
    )
    add("--profile", action="store_true", help="also saves the time of each kernel")
    add("--seconds", type=float, default=3600, help="after which measuring ends")
    options = parser.parse_args()
    steps, saved = options.step or ["prepare", "measure"], options.folder / "results.json"
    if "prepare" in steps:
        warnings.simplefilter("ignore")
        options.folder.mkdir(parents=True, exist_ok=True)
        for case in list_cases(options):
            prepare(options, case)
    if "measure" in steps:
        results = measure_with(partial(start_bench, options), options, list_cases)
        saved.write_text(json.dumps(results))
    if "measure" in steps or "show" in steps:
        show(json.loads(saved.read_text()))
    if "keep" in steps:
        results = json.loads(saved.read_text())
        keep("model_us", {name: own["us"] for name, own in results.items() if "us" in own})


if __name__ == "__main__":
    main()
