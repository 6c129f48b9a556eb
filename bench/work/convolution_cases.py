"""The cases of the convolutions' benchmark, their libraries, and the list of them in a folder."""

import argparse
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

import tune
from counts.assembly import BIN
from work.layer_programs import spell_layer
from work.layers import GROUPS, Layer, draw_layers

ALL_GROUPS = (*GROUPS, "networks")
NETWORKS, BATCHES = ("resnet50", "mobilenet_v2", "convnext_tiny", "unet"), (64, 1)
OURS = "Lanewise"


@dataclass
class Case:
    """One with no layer is a network, which is named as "resnet50_64"."""

    group: str
    name: str
    layer: Layer | None = None
    # The file of each of our variants, by its label.
    libraries: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    @property
    def entry(self) -> str:
        return "main" if self.layer else self.name

    @property
    def network(self) -> tuple[str, int]:
        name, batch = self.name.rsplit("_", 1)
        return name, int(batch)


def draw_cases(seed: int, each: int) -> list[Case]:
    cases = [Case(g, own.name, own) for g in GROUPS for own in draw_layers(seed, g, each)]
    return cases + [Case("networks", f"{name}_{n}") for name in NETWORKS for n in BATCHES]


def select(cases: list[Case], groups: list[str], each: int | None, only: str) -> list[Case]:
    """`each` counts the layers of a group, and leaves all networks in."""
    chosen: list[Case] = []
    for group in groups:
        found = [case for case in cases if case.group == group]
        chosen += found if group == "networks" else found[:each]
    return [case for case in chosen if re.search(only, case.name)]


def write_cases(folder: Path, cases: list[Case]) -> None:
    (folder / "cases.json").write_text(json.dumps([asdict(case) for case in cases]))


def read_cases(folder: Path) -> list[Case]:
    cases = []
    for own in json.loads((folder / "cases.json").read_text()):
        if layer := own["layer"]:
            layer |= {k: tuple(v) for k, v in layer.items() if isinstance(v, list)}
            own["layer"] = Layer(**layer)
        cases.append(Case(**own))
    return cases


def is_newer(made: Path, *sources: Path) -> bool:
    return made.exists() and all(made.stat().st_mtime > own.stat().st_mtime for own in sources)


def write_sources(folder: Path, case: Case, schedules: list[str]) -> dict[str, Path]:
    """By label. A file that would not change is left alone, so that its library stays good."""
    sources = {OURS: folder / f"{case.name}.mlir"}
    if not case.layer:
        if not is_newer(sources[OURS], Path(__file__).with_name("networks.py")):
            from work.networks import export

            sources[OURS].write_text(export(*case.network))
        return sources
    sources |= {f"{{{own}}}": folder / f"{case.name}.{n}.mlir" for n, own in enumerate(schedules)}
    for label, path in sources.items():
        text = spell_layer(case.layer, "" if label == OURS else label[1:-1])
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    return sources


def compile_case(case: Case, sources: dict[str, Path], target: str) -> None:
    """What the compiler explains is kept beside each library."""
    compiler = BIN / "lane-compile"
    for label, source in sources.items():
        library = source.with_suffix(f".{target}.so")
        if not is_newer(library, source, compiler):
            library.unlink(missing_ok=True)
            flags = ["--offload", "--explain", f"--target={target}", "--emit=shared"]
            done = subprocess.run(
                [compiler, source, *flags, "-o", library], stderr=subprocess.PIPE, text=True
            )
            source.with_suffix(".txt").write_text(done.stderr)
            if done.returncode:
                library.unlink(missing_ok=True)
                said = re.search("error: (.*)", done.stderr)
                reason = said[1] if said else f"status {done.returncode}"
                case.errors.append(f"{label} did not compile: {reason}")
                continue
        case.libraries[label] = library.name


def compile_trials(folder: Path, case: Case, target: str, candidates: int) -> None:
    """The tuner's candidates for each kernel."""
    trials = folder / f"{case.name}.trials"
    trials.mkdir()
    program = folder / f"{case.name}.mlir"
    options = argparse.Namespace(
        program=program, entry=case.entry, arg=[], target=target, candidates=candidates
    )
    try:
        tune.prepare(options, trials)
    except SystemExit:
        case.errors.append("the candidates did not compile")
    (trials / "trials.mlir").unlink(missing_ok=True)


def prepare(folder: Path, cases: list[Case], options: argparse.Namespace) -> None:
    def build(case: Case, sources: dict[str, Path]) -> None:
        compile_case(case, sources, options.target)
        shutil.rmtree(folder / f"{case.name}.trials", ignore_errors=True)
        if options.candidates:
            compile_trials(folder, case, options.target, options.candidates)

    folder.mkdir(parents=True, exist_ok=True)
    sources = [write_sources(folder, case, options.schedule) for case in cases]
    with ThreadPoolExecutor(options.jobs or len(os.sched_getaffinity(0))) as pool:
        list(pool.map(build, cases, sources))
    write_cases(folder, cases)
