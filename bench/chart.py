"""Draws the charts of speed: of whole models, and of each kind of work at every shape."""

from operator import truediv
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from work.linalg_cases import PRODUCTS, rate

LABELS = {
    **{kind: f"Matmul, {kind}: cuBLAS" for kind in PRODUCTS},
    "gelu": "With bias and GELU: cuBLASLt",
    "gated": "A gated pair: torch.compile",
    "rows": "Softmax and norms: torch.compile",
    "few rows": "The same, few rows: torch.compile",
    "transpose": "Transposes: PyTorch",
    "column_sum": "Column sums: PyTorch",
    "whole_sum": "Whole sums: PyTorch",
    "scaled": "Block-scaled fp8: PyTorch",
    "int4, 1 to 16 rows": "4-bit weights, to 16 rows: PyTorch",
    "grouped": "Experts: PyTorch",
    "sparse": "2:4 sparse: cuSPARSELt",
}
TICKS = (0.5, 0.7, 1, 1.4, 2, 3, 5)


def draw_chart(results: dict[str, Any], path: Path) -> None:
    attention = results["attention_tflops"] | results["ragged_tflops"]
    drawn = results["linalg_us"] | results["modern_us"]
    spreads = {
        **{label: [*map(rate, drawn[key].values())] for key, label in LABELS.items()},
        "Attention: cuDNN": [truediv(*row.values()) for row in attention.values()],
    }
    label = (
        "Speed over the best rival, on an H100.\nA dot is a shape, and a bar the geometric mean."
    )
    draw_spreads(spreads, label, path)


def draw_models(results: dict[str, Any], path: Path) -> None:
    spreads: dict[str, list[float]] = {}
    for name, times in results["model_us"].items():
        if name.endswith(".bf16"):
            title = "chains of layers" if name.startswith("chain") else name.partition(".")[0]
            spreads.setdefault(title, []).append(rate(times))
    label = "Speed over the better of eager PyTorch and torch.compile,\nin bf16 on an H200."
    draw_spreads(spreads, label, path)


def draw_spreads(spreads: dict[str, list[float]], label: str, path: Path) -> None:
    figure = Figure(figsize=(7.5, 1 + 0.25 * len(spreads)), layout="tight")
    axes = figure.subplots()
    for row, ratios in enumerate(spreads.values()):
        axes.plot(ratios, [row] * len(ratios), "o", color="#1b6ca8", alpha=0.5, markersize=5)
        axes.plot(geometric_mean(ratios), row, "|", color="#e08e45", markersize=14, mew=2)
    axes.axvline(1, color="black", linewidth=0.7)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, list(map(str, TICKS)))
    axes.minorticks_off()
    axes.set_yticks(range(len(spreads)), list(spreads))
    axes.invert_yaxis()
    axes.set_xlabel(label)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "lanewise", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
