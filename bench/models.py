#!/usr/bin/env python3
"""Exports other people's models, checks them, and times them beside PyTorch.

`prepare` needs the wheel with its extra `torch`. `measure` needs a GPU with PyTorch, so the folder
can be carried between machines. Both need the same torchvision, timm and transformers. With no step
named, these two run. `show` prints saved results again, and `keep` puts them into
bench/results.json. A ratio is our speed over the better of eager PyTorch and torch.compile.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from suite import Suite
from work.convolution_cases import Case
from work.linalg_cases import rate

HALVES = {"tuning": slice(0, None, 2), "report": slice(1, None, 2), "all": slice(None)}


class Models(Suite):
    key, folder = "model_us", "gpu-models"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--type", action="append", choices=["bf16", "f32"], help="default: bf16")
        add("--half", choices=HALVES, default="report")
        add("--eager-only", action="store_true", help="leaves out the slow start of torch.compile")
        add("--profile", action="store_true", help="also saves the time of each kernel")

    def list_cases(self) -> list[Case]:
        from work.models import MODELS

        names, kinds = [*MODELS][HALVES[self.options.half]], self.options.type or ["bf16"]
        return [Case(kind, f"{name}.{kind}") for kind in kinds for name in names]

    def prepare(self, case: Case, library: Path) -> None:
        import lanewise
        from measure.models import DTYPES
        from work.models import build

        model, x = build(case.name.partition(".")[0], DTYPES[case.group], "cpu")
        lanewise.export(model, x, self.options.target, embed=False).save(library)

    def start_bench(self) -> Any:
        from measure.models import Bench

        return Bench(self.options.folder, not self.options.eager_only, self.options.profile)

    def describe(self, figures: dict[str, dict[str, float]]) -> list[str]:
        groups: dict[str, list[float]] = {}
        for name, times in figures.items():
            kind = "chains" if name.startswith("chain") else "models"
            groups.setdefault(f"{kind} in {name.partition('.')[2]}", []).append(rate(times))
        return [f"{rate(times):.2f} {name}: in µs {times}" for name, times in figures.items()] + [
            f"{len(ratios)} {group}: {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}"
            for group, ratios in groups.items()
        ]


if __name__ == "__main__":
    Models(__doc__).run()
