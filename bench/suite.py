"""The options and steps of the benchmarks that export programs of PyTorch."""

import argparse
import json
import os
import re
import sys
import time
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from convolutions import keep
from counts.assembly import ROOT
from work.convolution_cases import Case


class Suite(ABC):
    """`key` names its figures in bench/results.json. A GPU has memory for `together` cases."""

    key: str
    folder: str
    together = sys.maxsize

    def __init__(self, description: str) -> None:
        parser = argparse.ArgumentParser(description=description)
        add = parser.add_argument
        add("--step", action="append", choices=["prepare", "measure", "show", "keep"])
        add("--folder", type=Path, default=ROOT / "build" / self.folder)
        add("--target", default="sm90")
        add("--only", default="", metavar="REGEX", help="keeps the cases whose names match")
        add("--seconds", type=float, default=3600, help="after which measuring ends")
        self.add_options(parser)
        self.options = parser.parse_args()

    @abstractmethod
    def add_options(self, parser: argparse.ArgumentParser) -> None: ...

    @abstractmethod
    def list_cases(self) -> list[Case]: ...

    @abstractmethod
    def prepare(self, case: Case, library: Path) -> None: ...

    @abstractmethod
    def start_bench(self) -> Any: ...

    @abstractmethod
    def describe(self, figures: dict[str, dict[str, float]]) -> list[str]: ...

    def summarise(self, timed: dict[str, Any]) -> dict[str, dict[str, float]]:
        return {name: own["us"] for name, own in timed.items()}

    def list_libraries(self) -> list[tuple[Case, Path]]:
        cases = [case for case in self.list_cases() if re.search(self.options.only, case.name)]
        return [(case, self.options.folder / f"{case.name}.so") for case in cases]

    def prepare_all(self) -> None:
        import lanewise

        warnings.simplefilter("ignore")
        self.options.folder.mkdir(parents=True, exist_ok=True)
        for case, library in self.list_libraries():
            start = time.monotonic()
            library.unlink(missing_ok=True)
            try:
                self.prepare(case, library)
                print(f"{case.name}: {time.monotonic() - start:.0f} s", flush=True)
            except lanewise.Error as error:
                print(f"FAILED {case.name}: {error}", flush=True)

    def measure_all(self) -> dict[str, Any]:
        end = time.monotonic() + self.options.seconds
        # What is imported before the workers fork is imported once, but must not start CUDA.
        os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
        import torch._inductor.compile_fx  # noqa: F401
        from measure.workers import measure_all

        libraries, jobs = self.list_libraries(), min(len(os.sched_getaffinity(0)), 16)
        built = [case for case, library in libraries if library.exists()]
        results = {
            case.name: {"fault": "it was not compiled, or not reached"} for case, _ in libraries
        }
        for first in range(0, len(built), self.together):
            measured = measure_all(self.start_bench, built[first:][: self.together], jobs, end)
            results |= {case.name: own for case, own in measured}
        return results

    def run(self) -> None:
        steps = self.options.step or ["prepare", "measure"]
        saved = self.options.folder / "results.json"
        if "prepare" in steps:
            self.prepare_all()
        if "measure" in steps:
            saved.write_text(json.dumps(self.measure_all()))
        if steps == ["prepare"]:
            return
        results = json.loads(saved.read_text())
        figures = self.summarise({name: own for name, own in results.items() if "us" in own})
        failures = [f"FAILED {name}: {own}" for name, own in results.items() if name not in figures]
        print(*self.describe(figures), *failures, sep="\n")
        if "keep" in steps:
            keep(self.key, figures)
