#!/usr/bin/env python3
"""Exports one step of some language models, checks it, and times it beside torch.compile.

The steps and what they need are as in models.py. A share is the time in which a plain sum reads
as many bytes as the step must, over our time. Any further library `CASE.NAME.so` is timed too.
"""

import argparse
from pathlib import Path
from typing import Any

from suite import Suite
from work.convolution_cases import OURS, Case


class Decoders(Suite):
    key, folder, together = "decode_us", "gpu-decoders", 4

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--alone", action="store_true", help="leaves out the slow start of torch.compile"
        )

    def list_cases(self) -> list[Case]:
        from work.decoders import CASES

        return [Case("decoders", name) for name in CASES]

    def prepare(self, case: Case, library: Path) -> None:
        import lanewise
        from work.decoders import build

        lanewise.export(*build(case.name, "cpu"), self.options.target, embed=False).save(library)

    def start_bench(self) -> Any:
        from measure.decoders import Bench

        return Bench(self.options.folder, not self.options.alone)

    def summarise(self, timed: dict[str, Any]) -> dict[str, dict[str, float]]:
        """A hot card slows the sum, so its best rate serves for all cases."""
        best = max((own["rate"] for own in timed.values()), default=0)
        return {
            name: own["us"] | {"floor": round(own["bytes"] / best, 1)}
            for name, own in timed.items()
        }

    def describe(self, figures: dict[str, dict[str, float]]) -> list[str]:
        return [
            f"{name}: a share of {times['floor'] / times[OURS]:.2f}, in µs {times}"
            for name, times in figures.items()
        ]


if __name__ == "__main__":
    Decoders(__doc__).run()
