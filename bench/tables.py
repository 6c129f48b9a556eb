"""Makes the manual's tables of speed from bench/results.json."""

import re
from collections.abc import Callable
from operator import truediv
from statistics import geometric_mean
from typing import Any

from counts.patterns import count_patterns
from work.linalg_cases import PRODUCTS, rate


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
    rows = {
        case: {name: f"{x:.0f}" for name, x in row.items()}
        | {"Ratio": f"{truediv(*row.values()):.2f}"}
        for case, row in cases.items()
    }
    return table(unit, rows)


def spread(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.2f}, {min(ratios):.2f} to {max(ratios):.2f}"


def make_linalg_tables(groups: dict[str, dict[str, dict[str, float]]]) -> dict[str, str]:
    def summarise(name: str) -> dict[str, object]:
        cases = groups[name]
        row: dict[str, object] = {
            "Shapes": len(cases),
            "Over the rival": spread([*map(rate, cases.values())]),
            "The worst": f"`{min(cases, key=lambda case: rate(cases[case]))}`",
        }
        first = next(iter(cases.values()))
        if "copy" in first:
            # A sum reads what a copy does, and writes nothing.
            share = 0.5 if name.endswith("sum") else 1
            row["Over a copy"] = spread(
                [share * own["copy"] / own["Lanewise"] for own in cases.values()]
            )
        return row

    products = {kind.capitalize(): summarise(kind) for kind in PRODUCTS}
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
        name, *codes, work = case.split(".")
        ours, is_step = times["Lanewise"], work != "prefill"
        row = {"Microseconds": f"{ours:.0f}", "Share": f"{times['floor'] / ours:.2f}" * is_step}
        if codes:
            row["Over our bf16"] = f"{cases[f'{name}.{work}']['Lanewise'] / ours:.2f}"
        else:
            row["Over `torch.compile`"] = f"{times['torch.compile'] / ours:.2f}"
        title = f"`{name}`", *codes, f"batch {work}" if is_step else "2,048 new tokens"
        rows[", ".join(title)] = row
    return table("Step", rows)


def make_kind_table(
    cases: dict[str, dict[str, float]], find_kind: Callable[[str], str], ignored: str = ""
) -> str:
    """Each case has the time of one rival, and perhaps that of `ignored`."""
    ratios: dict[tuple[str, str], dict[str, float]] = {}
    for case, times in cases.items():
        [rival] = {*times} - {"Lanewise", ignored}
        ratios.setdefault((find_kind(case), rival), {})[case] = times[rival] / times["Lanewise"]
    rows = {
        f"`{kind}`": {
            "Rival": rival,
            "Shapes": len(own),
            "Over the rival": spread([*own.values()]),
            "The worst": f"`{min(own, key=own.__getitem__).removeprefix(f'{kind}.')}`",
        }
        for (kind, rival), own in ratios.items()
    }
    return table("Kind", rows)


def make_training_tables(cases: dict[str, dict[str, float]]) -> dict[str, str]:
    steps = {
        f"`{name}`": {
            "Milliseconds": f"{own['Lanewise'] / 1e3:.1f}",
            "Over `torch.compile`": f"{own['torch.compile'] / own['Lanewise']:.2f}",
            "Over its kernels alone": f"{own['busy'] / own['Lanewise']:.2f}",
            "Our MiB": own["our MiB"],
            "Its MiB": own["their MiB"],
        }
        for name, own in cases.items()
        if "busy" in own
    }
    gradients = {name: own for name, own in cases.items() if "busy" not in own}
    return {
        "training": table("Model", steps),
        "gradients": make_kind_table(gradients, lambda case: case.rpartition(".")[0], "example"),
    }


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
    for case, times in cases.items():
        name, _, kind = case.partition(".")
        if not name.startswith("chain"):
            cell = f"{rate(times):.2f}, in {times['Lanewise'] / 1e3:.2f} ms"
            rows.setdefault(f"`{name}`", {})[kind] = cell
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


def make_overview(results: dict[str, Any]) -> str:
    def timed(key: str, pattern: str) -> list[float]:
        return [rate(times) for name, times in results[key].items() if re.search(pattern, name)]

    def drawn(key: str, pattern: str) -> list[float]:
        groups = [cases for name, cases in results[key].items() if re.search(pattern, name)]
        return [rate(times) for cases in groups for times in cases.values()]

    def trained(rival: str) -> list[float]:
        cases = results["training_us"].values()
        return [own[rival] / own["Lanewise"] for own in cases if rival in own]

    def raced(*keys: str) -> list[float]:
        return [truediv(*row.values()) for key in keys for row in results[key].values()]

    torch, even = "PyTorch or `torch.compile`", "|".join({*PRODUCTS} - {"odd sizes"})
    models, linalg = "#other-peoples-models", "#plain-linalg"
    rows = {
        "H200": [
            (f"[Unedited models]({models}) in bf16", torch, timed("model_us", "^(?!chain).*bf16")),
            ("The same in f32", torch, timed("model_us", "^(?!chain).*f32")),
            ("Chains of layers in bf16", torch, timed("model_us", "^chain.*bf16")),
            ("Those chains in f32", torch, timed("model_us", "^chain.*f32")),
            (
                "[Decoding](#decoding-a-language-model) at batch 1",
                torch,
                timed("decode_us", r"^\w+\.1$"),
            ),
            ("[A step of training](#training)", "`torch.compile`", trained("torch.compile")),
            ("The gradients of attention", "cuDNN", trained("cuDNN")),
            (
                "Those with a window, a bias or a soft cap",
                "FlexAttention",
                trained("FlexAttention"),
            ),
            (
                "[Convolutions and pooling](#convolutions)",
                f"cuDNN, {torch}",
                drawn("convolution_us", "^(?!networks)"),
            ),
            ("Whole convolutional networks", torch, drawn("convolution_us", "networks")),
            (
                "[Scans, sorts and top k](#scans-sorts-and-scatters)",
                "PyTorch",
                drawn("scan_us", "^(?!scatter)"),
            ),
        ],
        "H100": [
            (
                f"[Products from `linalg`]({linalg}) in bf16, but for odd sizes",
                "cuBLAS",
                drawn("linalg_us", even),
            ),
            ("Softmaxes and norms from `linalg`", torch, drawn("linalg_us", "^rows")),
            (
                "[Attention](#attention) in tile ops",
                "cuDNN",
                raced("attention_tflops", "ragged_tflops"),
            ),
            ("With a window, a bias or a soft cap", "FlexAttention", raced("variant_tflops")),
            ("For one query", "cuDNN", raced("decoding_gbs")),
        ],
    }
    cells = {
        work: {"Rival": rival, "Card": card, "Cases": len(ratios), "Over the rival": spread(ratios)}
        for card, works in rows.items()
        for work, rival, ratios in works
    }
    return table("Work", cells)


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
        "overview": make_overview(results),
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
        "decode_layers": make_kind_table(
            results["decode_layers_us"], lambda case: case.partition(".")[0]
        ),
        **make_training_tables(results["training_us"]),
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
