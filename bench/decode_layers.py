#!/usr/bin/env python3
"""Exports quantized layers and attention for one query, checks them, and times them beside rivals.

The steps and what they need are as in models.py. A ratio is our speed over the rival's.
"""

import argparse
from pathlib import Path
from typing import Any

from counts.assembly import ROOT
from suite import Suite
from work.convolution_cases import OURS, Case


class Layers(Suite):
    key, folder = "decode_layers_us", "gpu-decode-layers"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--seed", type=int, default=2)

    def list_cases(self) -> list[Case]:
        from work.decoding_layers import list_names

        return [Case("layers", name) for name in list_names(self.options.seed)]

    def prepare(self, case: Case, library: Path) -> None:
        import lanewise
        from work.decoding_layers import build

        lanewise.export(*build(case.name, "cpu"), self.options.target, embed=False).save(library)

    def prepare_all(self) -> None:
        import lanewise

        super().prepare_all()
        for name in "matmul_int4", "matmul_scaled":
            example = lanewise.compile(ROOT / f"examples/{name}.mlir", self.options.target)
            example.save(self.options.folder / f"{name}.so")

    def start_bench(self) -> Any:
        from measure.decoding_layers import Bench

        return Bench(self.options.folder)

    def describe(self, figures: dict[str, dict[str, float]]) -> list[str]:
        return [
            f"{[*times.values()][-1] / times[OURS]:.2f} {name}: in µs {times}"
            for name, times in figures.items()
        ]


if __name__ == "__main__":
    Layers(__doc__).run()
