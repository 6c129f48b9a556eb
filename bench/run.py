#!/usr/bin/env python3
"""Checks Lanewise's results, and times it beside CUB, Triton, PyTorch and stock MLIR.

With no step named, all three run. `prepare` and `count` need the built tools, and
`measure` a GPU with PyTorch, Triton, CuPy and the loader of our wheel, so the folder can be
carried between machines. Each step adds its figures to results.json there.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from counts.assembly import ROOT
from work.linalg_cases import draw_cases

STEPS = ("prepare", "count", "measure")


def measure(folder: Path, seed: int) -> dict[str, Any]:
    sys.path.append(str(ROOT / "examples/python"))
    import torch
    import triton
    from measure.attention import measure_attention
    from measure.encoder import measure_encoder
    from measure.examples import measure_examples
    from measure.launch import measure_launch
    from measure.linalg import measure_linalg
    from measure.matmul import measure_matmul
    from measure.modern import measure_modern
    from measure.ops import measure_ops

    model = folder / "minilm"
    return {
        "gpu": torch.cuda.get_device_name(),
        "cuda": torch.version.cuda,
        "pytorch": torch.__version__,
        "triton": triton.__version__,
        **measure_ops(folder),
        "examples_ms": measure_examples(folder),
        "matmul_tflops": measure_matmul(folder),
        **measure_attention(folder),
        "launch_us": measure_launch(folder),
        "seed": seed,
        "linalg_us": measure_linalg(folder, draw_cases(seed)),
        "modern_us": measure_modern(folder, seed),
        **({"encoder_us": measure_encoder(model)} if model.exists() else {}),
    }


def show(results: dict[str, Any], indent: str = "") -> None:
    for name, value in results.items():
        if not isinstance(value, dict):
            print(f"{indent}{name}: {value}")
        elif any(isinstance(inner, dict) for inner in value.values()):
            print(f"{indent}{name}")
            show(value, indent + "  ")
        else:
            cells = (
                f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in value.items()
            )
            print(f"{indent}{name}: {' | '.join(cells)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", action="append", choices=STEPS)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/gpu-bench")
    parser.add_argument("--target", default="sm90")
    parser.add_argument("--seed", type=int, default=23, help="for the shapes that are drawn")
    parser.add_argument("--cub", type=Path, help="the include folder of a CUB newer than nvcc's")
    options = parser.parse_args()
    steps = options.step or STEPS
    results: dict[str, Any] = {}
    options.folder.mkdir(parents=True, exist_ok=True)
    if "prepare" in steps:
        from work.prepare import prepare, prepare_linalg

        prepare(options.folder, options.target, options.cub)
        prepare_linalg(options.folder, options.target, draw_cases(options.seed))
    if "count" in steps:
        from counts.amd import amd_counts, triton_version
        from counts.linalg import linalg_counts
        from counts.tiles import tile_counts

        results |= {"amd": amd_counts(), "amd_triton": triton_version(), "tiles": tile_counts()}
        results["linalg_counts"] = linalg_counts(draw_cases(options.seed))
        if triton_version():
            from counts.attention import attention_counts

            results["attention_counts"] = attention_counts()
    if "measure" in steps:
        results |= measure(options.folder, options.seed)
    show(results)
    path = options.folder / "results.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    path.write_text(json.dumps(earlier | rounded, indent=1) + "\n")


if __name__ == "__main__":
    main()
