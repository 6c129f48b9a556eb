#!/usr/bin/env python3
"""Rewrites the parts of docs/ that come from ODS, from the compiler and from bench/results.json."""

import json
import re
import subprocess
import sys
import tempfile
from operator import itemgetter, truediv
from pathlib import Path
from statistics import geometric_mean
from textwrap import dedent
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench"))

from chart import draw_chart, draw_models  # noqa: E402
from counts.assembly import BIN, ROOT, kernel, run  # noqa: E402
from counts.patterns import count_patterns  # noqa: E402
from rivals import stock  # noqa: E402
from work.linalg_cases import PRODUCTS, rate  # noqa: E402

DOCS = ROOT / "docs"
KERNELS = DOCS / "kernels"
PICTURED = "%r = lane.permute %v [4, 5, 6, 7, 0, 1, 2, 3] : f32"


def tablegen(source: str, *flags: str, tool: str = "mlir-tblgen") -> str:
    llvm = subprocess.check_output([stock.tool("llvm-config"), "--includedir"], text=True).strip()
    includes = [f"-I{llvm}", f"-I{ROOT / 'include'}"]
    return run([stock.tool(tool), *flags, *includes, ROOT / "include/lanewise" / source], "")


def document(source: str, generator: str) -> str:
    text = tablegen(source, generator, "-dialect=lane")
    return re.sub(r"<!--.*?-->\n|^(Interfaces|Traits|Effects): .*\n", "", text, flags=re.M)


def describe_ops(source: str) -> list[str]:
    dialect = document(source, "-gen-dialect-doc").split("[TOC]")[0].split("\n", 2)[2]
    # The tables of attributes are HTML, in which the end of a spelling would pass for a tag.
    return [dialect, re.sub(r"<(\w+)></td>", r"&lt;\1&gt;</td>", document(source, "-gen-op-doc"))]


def describe_types(source: str) -> list[str]:
    # These parts show the C++ parameters; each description has the spelling.
    parameters = r"Syntax:\s*```[^`]*```|#### Parameters:\s*(\|.*\n)*"
    return [re.sub(parameters, "", document(source, "-gen-typedef-doc"))]


def describe_attributes(source: str) -> list[str]:
    """Gives each enum one row of a table, and each other attribute a section."""
    records = json.loads(tablegen(source, "--dump-json", tool="llvm-tblgen"))
    attributes = [records[name] for name in records["!instanceof"]["AttrDef"]]
    sections, enums = [], {}
    for attribute in sorted(attributes, key=itemgetter("mnemonic")):
        name, summary = f"`#lane.{attribute['mnemonic']}`", attribute["summary"] + "."
        # An enum with no description of its own has a list of its cases there.
        description = dedent(attribute["description"]).partition("Enum cases:")[0]
        if "enum" not in attribute:
            sections += [f"## {name}", summary, description.strip()]
            continue
        enum = records[attribute["enum"]["def"]]
        cases = [records[case["def"]] for case in enum["enumerants"]]
        enums[name] = {
            "Meaning": " ".join([summary, *description.split()]),
            "Cases": ", ".join(f"`{case['str']}`" for case in cases),
            "In C++": f"`{enum['className']}`",
        }
    spelling = "A case stands in angle brackets, as in `#lane.layout<row_major>`."
    return [*sections, "## Enums", spelling, table("Attribute", enums)]


def describe_passes(source: str) -> list[str]:
    return [document(source, "-gen-pass-doc")]


def write_reference() -> None:
    for title, source, describe in (
        ("Ops", "Dialect/LaneOps.td", describe_ops),
        ("Attributes", "Dialect/LaneAttributes.td", describe_attributes),
        ("Types", "Dialect/LaneTypes.td", describe_types),
        ("Passes", "Pipelines/Passes.td", describe_passes),
    ):
        origin = f"Generated from `include/lanewise/{source}` by `./dev docs`."
        text = re.sub(r"\n{3,}", "\n\n", "\n\n".join([f"# {title}", origin, *describe(source)]))
        (DOCS / f"reference/{title.lower()}.md").write_text(text.strip() + "\n")


def table(corner: str, rows: dict[str, dict[str, Any]]) -> str:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[corner, *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(str(row.get(c, "")) for c in columns)] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def make_matmul_table(cases: dict[str, dict[str, float]]) -> str:
    rows = {case: {name: f"{x:.0f}" for name, x in row.items()} for case, row in cases.items()}
    rows["Geometric mean, over cuBLAS"] = {
        name: f"{geometric_mean(row[name] / row['cuBLAS'] for row in cases.values()):.3f}"
        for name in next(iter(cases.values()))
    }
    return table("TFLOP/s", rows)


def make_race_table(unit: str, cases: dict[str, dict[str, float]]) -> str:
    """Each case has Lanewise's speed, and then its rival's."""
    ratios = {case: truediv(*row.values()) for case, row in cases.items()}
    summary = {"Geometric mean": geometric_mean(ratios.values()), "Worst": min(ratios.values())}
    rows = {
        case: {name: f"{x:.0f}" for name, x in cases.get(case, {}).items()} | {"Ratio": f"{r:.2f}"}
        for case, r in (ratios | summary).items()
    }
    return table(unit, rows)


def spread(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.2f}, {min(ratios):.2f} to {max(ratios):.2f}"


def make_linalg_tables(groups: dict[str, dict[str, dict[str, float]]]) -> dict[str, str]:
    def summarise(*names: str) -> dict[str, object]:
        cases = {case: times for name in names for case, times in groups[name].items()}
        row: dict[str, object] = {
            "Shapes": len(cases),
            "Over the rival": spread([*map(rate, cases.values())]),
            "The worst": f"`{min(cases, key=lambda case: rate(cases[case]))}`",
        }
        first = next(iter(cases.values()))
        if "copy" in first:
            # A sum reads what a copy does, and writes nothing.
            share = 0.5 if names[0].endswith("sum") else 1
            row["Over a copy"] = spread(
                [share * own["copy"] / own["Lanewise"] for own in cases.values()]
            )
        return row

    products = {kind.capitalize(): summarise(kind) for kind in PRODUCTS}
    products["All"] = summarise(*PRODUCTS)
    products["All but odd sizes"] = summarise(*(kind for kind in PRODUCTS if kind != "odd sizes"))
    others = {
        name.replace("_", " ").capitalize(): summarise(name)
        for name in groups
        if name not in PRODUCTS
    }
    return {"linalg_products": table("Kind", products), "linalg_others": table("Work", others)}


def make_product_table(cases: dict[str, dict[str, float]]) -> str:
    rows = {}
    for element in ("bf16", "f32", "f64"):
        own = [times for name, times in cases.items() if name.endswith(element)]
        rows[element] = {
            "Shapes": len(own),
            "With static sizes": spread([*map(rate, own)]),
            "With dynamic sizes": spread([rate(times, "dynamic") for times in own]),
        }
    return table("Type", rows)


def make_decoder_table(cases: dict[str, dict[str, float]]) -> str:
    rows = {}
    for case, times in cases.items():
        name, work = case.split(".")
        ours, is_step = times["Lanewise"], work != "prefill"
        rows[f"`{name}`, " + (f"batch {work}" if is_step else "2,048 new tokens")] = {
            "Microseconds": f"{ours:.0f}",
            "Share": f"{times['floor'] / ours:.2f}" * is_step,
            "Over `torch.compile`": f"{times['torch.compile'] / ours:.2f}",
        }
    return table("Step", rows)


def make_convolution_tables(results: dict[str, Any]) -> dict[str, str]:
    groups = dict(results["convolution_us"])
    networks = {
        name.replace("_64", ", batch 64").replace("_1", ", batch 1"): times
        | {"Ratio": f"{times['torch.compile'] / times['Lanewise']:.2f}"}
        for name, times in groups.pop("networks").items()
    }
    layers = {}
    for group, cases in groups.items():
        copies = [own["copy"] / own["Lanewise"] for own in cases.values() if "copy" in own]
        layers[f"`{group}`"] = {
            "Shapes": len(cases),
            "Over the rival": spread([*map(rate, cases.values())]),
            "The worst": f"`{min(cases, key=lambda case: rate(cases[case]))}`",
            "Over a copy": spread(copies) if copies else "",
        }
    counts = {f"`{group}`": row for group, row in results["convolution_counts"].items()}
    return {
        "convolutions": table("Group", layers),
        "networks": table("Microseconds", networks),
        "convolution_counts": table("Group", counts),
    }


def make_model_table(cases: dict[str, dict[str, float]]) -> str:
    rows: dict[str, dict[str, str]] = {}
    for kind in "bf16", "f32":
        groups: dict[str, list[float]] = {"All those models": [], "Chains of layers": []}
        for case, times in cases.items():
            name, _, own = case.partition(".")
            if own == kind and name.startswith("chain"):
                groups["Chains of layers"].append(rate(times))
            elif own == kind:
                groups["All those models"].append(rate(times))
                rows.setdefault(f"`{name}`", {})[kind] = (
                    f"{rate(times):.2f}, in {times['Lanewise'] / 1e3:.2f} ms"
                )
        for title, ratios in groups.items():
            rows.setdefault(title, {})[kind] = spread(ratios)
    return table("Model", rows)


def make_scan_table(groups: dict[str, dict[str, dict[str, float]]]) -> str:
    rows = {}
    for group, cases in groups.items():
        rows[f"`{group}`"] = {"Shapes": str(len(cases))}
        for rival, title in ("PyTorch", "PyTorch"), ("copy", "a copy"), ("atomics", "atomics"):
            ratios = [own[rival] / own["Lanewise"] for own in cases.values() if rival in own]
            rows[f"`{group}`"][f"Over {title}"] = spread(ratios) if ratios else ""
    return table("Work", rows)


def make_modern_table(kinds: dict[str, dict[str, dict[str, float]]]) -> str:
    rows = {}
    for kind, cases in kinds.items():
        for rival in [name for name in next(iter(cases.values())) if name != "Lanewise"]:
            ratios = {case: times[rival] / times["Lanewise"] for case, times in cases.items()}
            rows[f"{kind.capitalize()}: {rival}"] = {
                "Shapes": len(cases),
                "Over the rival": spread([*ratios.values()]),
                "The worst": min(ratios, key=ratios.__getitem__),
            }
    return table("Product and rival", rows)


def make_tables(results: dict[str, Any]) -> dict[str, str]:
    def timed(key: str) -> dict[str, dict[str, str]]:
        rows: dict[str, dict[str, str]] = {}
        for work, figures in results["ops"].items():
            cells = rows[work] = {}
            for rival, figure in figures[key].items():
                name, _, variant = rival.partition(", ")
                cell = f"{figure} ({variant})" if variant else str(figure)
                cells[name] = f"{cells[name]}; {cell}" if name in cells else cell
        return rows

    versions = "{gpu}, CUDA {cuda}, CUB {cub}, PyTorch {pytorch}, Triton {triton}."
    counts = {
        f"{chip}: {work}": row
        for chip, works in results["amd"].items()
        for work, row in works.items()
        if len(row) > 1
    }
    return {
        "machine": versions.format(**results),
        "throughput": table("Milliseconds", timed("throughput_ms")),
        "latency": table("Nanoseconds", timed("latency_ns")),
        "examples": table("Milliseconds", results["examples_ms"]),
        "amd": table(f"With Triton {results['amd_triton']}", counts),
        "patterns": table("Pattern", count_patterns()),
        "tiles": table("Chip", results["tiles"]),
        "attention": make_race_table("TFLOP/s", results["attention_tflops"]),
        "ragged": make_race_table("TFLOP/s", results["ragged_tflops"]),
        "variants": make_race_table("TFLOP/s", results["variant_tflops"]),
        "decoding": make_race_table("GB/s", results["decoding_gbs"]),
        "attention_sm80": make_race_table("TFLOP/s", results["attention_sm80_tflops"]),
        "attention_counts": table("Chip, head size", results["attention_counts"]),
        **make_linalg_tables(results["linalg_us"]),
        **make_convolution_tables(results),
        "models": make_model_table(results["model_us"]),
        "decoders": make_decoder_table(results["decode_us"]),
        "product_types": make_product_table(results["product_us"]),
        "scans": make_scan_table(results["scan_us"]),
        "linalg_counts": table("Chip and work", results["linalg_counts"]),
        "encoder": table(
            "Microseconds",
            {
                batch: {**times, "Ratio": f"{rate(times):.2f}"}
                for batch, times in results["encoder_us"].items()
            },
        ),
        "modern": make_modern_table(results["modern_us"]),
        "launch": table("Microseconds", results["launch_us"]),
        "matmul": make_matmul_table(results["matmul_tflops"]),
    }


def fill_pages(blocks: dict[str, str]) -> None:
    """Replaces what stands between `<!-- NAME -->` and `<!-- end -->`."""
    for page in DOCS.rglob("*.md"):
        page.write_text(
            re.sub(
                rf"<!-- ({'|'.join(blocks)}) -->\n.*?<!-- end -->",
                lambda found: f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n\n<!-- end -->",
                page.read_text(),
                flags=re.S,
            )
        )


def crop(picture: str, parts: int) -> str:
    """Keeps the first parts of a picture from --explain."""
    title = list(re.finditer(r"<text class='title' x='\d+' y='(\d+)", picture))[parts]
    height, size = int(title[1]) - 13, r"height='\d+' (viewBox='0 0 \d+) \d+"
    return re.sub(size, rf"height='{height}' \1 {height}", picture[: title.start()]) + "</svg>\n"


def draw_tutorial() -> None:
    """Runs the tutorial's commands, and keeps the pictures that they draw."""
    script = "".join(re.findall(r"```sh\n(.*?)```", (KERNELS / "tutorial.md").read_text(), re.S))
    path = f"{BIN}:{Path(sys.executable).parent}:$PATH"
    with tempfile.TemporaryDirectory() as folder:
        run(["bash", "-e"], f'cd "{folder}"; PATH="{path}"\n{script}')
        for name, parts in (("tile.svg", 2), ("pipeline.svg", 1)):
            (KERNELS / name).write_text(crop(Path(folder, name).read_text(), parts))


def main() -> None:
    results = json.loads((ROOT / "bench/results.json").read_text())
    write_reference()
    fill_pages(make_tables(results))
    draw_chart(results, DOCS / "using/speed.svg")
    draw_models(results, DOCS / "using/models.svg")
    draw_tutorial()
    explain = f"--explain={KERNELS / 'explain.svg'}"
    run([BIN / "lane-compile", "--target", "gfx942", explain], kernel(PICTURED, "f32"))


if __name__ == "__main__":
    main()
