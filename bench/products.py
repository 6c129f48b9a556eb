#!/usr/bin/env python3
"""Times drawn products in three types beside cuBLAS, with static sizes and with dynamic ones.

`prepare` needs the built tools, and `measure` a GPU with PyTorch, so the folder can be carried
between machines. With no step named, these two run. `keep` puts the results into bench/results.json.
"""

import argparse
import json
import random
from pathlib import Path

from convolutions import keep
from counts.assembly import ROOT
from work.linalg_cases import PRODUCTS, Case, draw_product

# The shapes of each kind, and the most multiplies of one, which bounds the time.
TYPES = {"bf16": (12, 3e11), "f32": (5, 1e11), "f64": (5, 1e11)}


def draw_cases(seed: int) -> list[Case]:
    """Odd sizes are left out, as cuBLAS is slow at them."""
    rng, cases = random.Random(seed), list[Case]()
    for element, (each, most) in TYPES.items():
        for kind in [own for own in PRODUCTS if own != "odd sizes"] * each:
            while (case := draw_product(rng, "matmul", kind, element)).m * case.n * case.k > most:
                pass
            cases.append(case)
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", action="append", choices=["prepare", "measure", "keep"])
    parser.add_argument("--folder", type=Path, default=ROOT / "build/gpu-products")
    parser.add_argument("--target", default="sm90")
    parser.add_argument("--seed", type=int, default=41, help="for the shapes that are drawn")
    options = parser.parse_args()
    steps, saved = options.step or ["prepare", "measure"], options.folder / "results.json"
    if "prepare" in steps:
        from work.prepare import prepare_linalg

        options.folder.mkdir(parents=True, exist_ok=True)
        prepare_linalg(options.folder, options.target, draw_cases(options.seed))
    if "measure" in steps:
        from measure.linalg import measure_case

        results = {own.name: measure_case(options.folder, own) for own in draw_cases(options.seed)}
        saved.write_text(json.dumps(results))
        for name, times in results.items():
            print(name, *(f"{rival} {us:.1f}" for rival, us in times.items()))
    if "keep" in steps:
        results = json.loads(saved.read_text()).items()
        keep(
            "product_us", {name: {k: round(v, 2) for k, v in own.items()} for name, own in results}
        )


if __name__ == "__main__":
    main()
