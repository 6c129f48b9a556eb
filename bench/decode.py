#!/usr/bin/env python3
"""Exports one step of some language models, checks it, and times it beside torch.compile.

The steps and what they need are as in models.py. A share is the time in which a plain sum reads
as many bytes as the step must, over our time. Any further library `CASE.NAME.so` is timed too.
"""

import argparse
import json
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from convolutions import keep
from counts.assembly import ROOT
from models import measure_with
from work.convolution_cases import OURS, Case


def list_cases(options: argparse.Namespace) -> list[Case]:
    from work.decoders import CASES

    return [Case("decoders", name) for name in CASES if re.search(options.only, name)]


def prepare(options: argparse.Namespace, case: Case) -> None:
    import lanewise
    from work.decoders import build

    module = lanewise.export(*build(case.name, "cpu"), options.target, embed=False)
    module.save(options.folder / f"{case.name}.so")


def start_bench(options: argparse.Namespace) -> Any:
    from measure.decoders import Bench

    return Bench(options.folder, not options.alone)


def summarise(results: dict[str, Any]) -> dict[str, dict[str, float]]:
    """A hot card slows the sum, so its best rate serves for all cases."""
    timed = {name: own for name, own in results.items() if "us" in own}
    best = max((own["rate"] for own in timed.values()), default=0)
    return {
        name: own["us"] | {"floor": round(own["bytes"] / best, 1)} for name, own in timed.items()
    }


def show(results: dict[str, Any]) -> None:
    figures = summarise(results)
    for name, own in results.items():
        if times := figures.get(name):
            print(f"{name}: a share of {times['floor'] / times[OURS]:.2f}, in µs {times}")
        else:
            print(f"FAILED {name}: {own}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--step", action="append", choices=["prepare", "measure", "show", "keep"])
    add("--folder", type=Path, default=ROOT / "build/gpu-decoders")
    add("--target", default="sm90")
    add("--only", default="", metavar="REGEX", help="keeps the cases whose names match")
    add("--alone", action="store_true", help="leaves out torch.compile, which is slow to start")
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
        keep("decode_us", summarise(json.loads(saved.read_text())))


if __name__ == "__main__":
    main()
