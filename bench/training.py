#!/usr/bin/env python3
"""Checks and times the gradients of attention, and whole steps of training with AdamW.

The steps and what they need are as in models.py, but `measure` also needs the loader of our wheel.
`prepare` prints the launches and the workspace of each case. A ratio is our speed over the rival's.
"""

import argparse
import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from counts.assembly import ROOT
from suite import Suite
from work.convolution_cases import OURS, Case


class Training(Suite):
    key, folder = "training_us", "gpu-training"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--explain", action="store_true", help="prints each kernel's schedule")

    def list_cases(self) -> list[Case]:
        from work.training import ATTENTIONS, MODELS

        groups = {"steps": [*MODELS], "gradients": [*ATTENTIONS]}
        return [Case(group, name) for group, names in groups.items() for name in names]

    def save(self, make: Callable[..., Any], library: Path) -> None:
        with warnings.catch_warnings(record=True, action="always") as said:
            compiled = make(target=self.options.target, explain=True)
        compiled.save(library)
        for remark in (str(own.message).partition("remark: ")[2] for own in said):
            if remark and (self.options.explain or remark.startswith("summary")):
                print(f"{library.stem}: {remark}")

    def prepare(self, case: Case, library: Path) -> None:
        import lanewise
        import torch
        from lanewise._pytorch.lowering import compile_graph
        from work.passes import Update, split
        from work.training import ATTENTIONS, build, make_judge, start_adamw

        if attention := ATTENTIONS.get(case.name):
            heads = [torch.empty(attention.shape).bfloat16().requires_grad_() for _ in "qkv"]
            parts, numbers = split(attention, *heads)
        else:
            model, *batch = build(case.name, "cpu")
            weights = [own.detach() for own in model.parameters()]
            state = weights, [*map(torch.empty_like, weights)], *start_adamw(weights)
            self.save(partial(lanewise.export, Update(), state), library.with_suffix(".update.so"))
            parts, numbers = split(make_judge(model), *batch, *model.parameters(), *model.buffers())
        library.with_suffix(".json").write_text(json.dumps(numbers))
        for number, part in enumerate(parts):
            path = library.with_suffix(f".{number}.so") if number else library
            self.save(partial(compile_graph, part.graph, part.donations), path)

    def prepare_all(self) -> None:
        import lanewise

        super().prepare_all()
        source = (ROOT / "examples/attention_backward.mlir").read_text()
        example = lanewise.compile(source.replace("!in = f16", "!in = bf16"), self.options.target)
        example.save(self.options.folder / "example.so")

    def start_bench(self) -> Any:
        from measure.training import Bench

        return Bench(self.options.folder)

    def summarise(self, timed: dict[str, Any]) -> dict[str, dict[str, float]]:
        """A step also has each side's memory, and the time of the rival's kernels alone."""
        figures = super().summarise(timed)
        for name, own in timed.items():
            if "torch.compile" in own["us"]:
                busy = sum(time for _, time in own["kernels"]["torch.compile"])
                theirs, ours = (round(size / 2**20) for size in own["bytes"].values())
                figures[name] |= {"busy": round(busy, 1), "their MiB": theirs, "our MiB": ours}
        return figures

    def describe(self, figures: dict[str, dict[str, float]]) -> list[str]:
        return [
            f"{next(iter(times.values())) / times[OURS]:.2f} {name}: {times}"
            for name, times in figures.items()
        ]


if __name__ == "__main__":
    Training(__doc__).run()
