"""Draws the README's chart: each collective's throughput as a multiple of CUB's."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

COLOURS = {"Lanewise": "#1b6ca8", "Triton": "#e08e45", "stock MLIR": "#9aa0a6"}
BAR = 0.27


def draw_chart(results: dict[str, Any], path: Path) -> None:
    works = {
        work: figures["throughput_ms"]
        for work, figures in results["ops"].items()
        if "CUB" in figures["throughput_ms"] and not work.startswith("relayout")
    }
    figure = Figure(figsize=(7.5, 4.6), layout="tight")
    axes = figure.subplots()
    for number, (rival, colour) in enumerate(COLOURS.items()):
        places, ratios = zip(
            *(
                (row + (number - 1) * BAR, times["CUB"] / times[rival])
                for row, times in enumerate(works.values())
                if rival in times
            ),
            strict=True,
        )
        bars = axes.barh(places, ratios, BAR, color=colour, label=rival)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.7)
    axes.set_yticks(range(len(works)), list(works))
    axes.invert_yaxis()
    axes.set_xlabel(f"Throughput, with CUB {results['cub']} as 1, on an {results['gpu']}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "lanewise", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
