#!/usr/bin/env python3
"""Runs PyTorch's OpInfo database through the back end, on the simulator and with no fallback.

It prints a line for each op and type. `--table` also writes the page of what runs.
"""

import argparse
import json
import random
import re
import sys
import warnings
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from unittest import mock

import torch
from lanewise._pytorch import backend, lowering
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

TYPES = {"f32": (torch.float32, "sm90", 1e-4), "bf16": (torch.bfloat16, "gfx942", 2e-2)}
LARGEST = 1 << 14
# Their results are not defined by their arguments.
UNDEFINED = r"empty|resize|rand|normal|uniform|bernoulli|multinomial|dropout|rrelu|fractional|cauchy|exponential|geometric|jiterator|attention_forward|_lowrank"
OUTCOMES = {
    "runs": "These run",
    "refused": "Lanewise refuses what torch-mlir makes of these",
    "unlowered": "torch-mlir cannot lower these, or some of their samples",
    "foreign": "These have complex or sparse tensors, or sizes that depend on elements",
    "empty": "These have no work for a kernel, or PyTorch cannot trace them",
    "wrong": "These give wrong results",
}


def draw_samples(op, dtype, seed, count):
    """Each as its arguments, its keywords and what PyTorch gives."""
    torch.manual_seed(seed)
    samples, drawn = list(op.sample_inputs("cpu", dtype)), []
    random.Random(seed).shuffle(samples)
    for sample in samples:
        given = (sample.input, *sample.args), sample.kwargs
        if len(drawn) < count and all(
            own.numel() <= LARGEST for own in tree_leaves(given) if torch.is_tensor(own)
        ):
            drawn.append(given)
    return drawn


def is_close(actual, eager, exact, tolerance):
    """A result may be nearer to the exact one than PyTorch's is."""
    if not torch.is_tensor(eager):
        return actual == eager or actual != actual
    if (actual.shape, actual.dtype) != (eager.shape, eager.dtype):
        return False
    if not eager.is_floating_point():
        return torch.equal(actual, eager) or torch.equal(actual, exact)
    scale = eager.nan_to_num(0, 0, 0).abs().double().mean().nan_to_num().item()
    near = [
        actual.double().isclose(own.double(), tolerance, tolerance * scale + 1e-6, equal_nan=True)
        for own in (eager, exact)
    ]
    return bool((near[0] | near[1]).all())


def describe_difference(actual, eager):
    try:
        torch.testing.assert_close(actual, eager, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())


def judge(op, kind, seed, count, fallback=False):
    """The outcome, and what was said. Where some samples are left to PyTorch, the rest must be right."""
    dtype, target, tolerance = TYPES[kind]

    def run(samples):
        return [op.op(*arguments, **keywords) for arguments, keywords in samples]

    def redo(change):
        return tree_leaves(run(tree_map_only(torch.Tensor, change, samples)))

    try:
        samples = draw_samples(op, dtype, seed, count)
        eager = exact = tree_leaves(run(draw_samples(op, dtype, seed, count)))
        with suppress(Exception):
            exact = redo(
                lambda own: own.to(torch.float64 if own.dtype == dtype else own.dtype, copy=True)
            )
    except Exception as error:
        return "empty", str(error)
    torch.compiler.reset()
    options = {"target": target, "fallback": fallback}
    with mock.patch.object(backend, "compile_graph", wraps=lowering.compile_graph) as compiles:
        try:
            fast = torch.compile(lambda: run(samples), backend="lanewise", options=options)
            actual = tree_leaves(fast())
        except Exception as error:
            said = " ".join(str(error).split())
            is_foreign = re.search("complex or sparse|depends on elements|not an op of ATen", said)
            if left := "unlowered" if "torch-mlir cannot" in said else is_foreign and "foreign":
                rest = (
                    ("", "") if fallback else judge(op, kind, seed, min(count, 12), fallback=True)
                )
                return rest if rest[0] == "wrong" else (left, said)
            return "refused" if compiles.called or "lanewise" in said else "empty", said
    for triple in zip(actual, eager, exact, strict=True):
        if compiles.called and not is_close(*triple, tolerance):
            return "wrong", describe_difference(*triple[:2])
    return "runs" if compiles.called else "empty", ""


def sweep(seed, count, only="", share=1.0):
    warnings.simplefilter("ignore")
    rng = random.Random(seed)
    for op in op_db:
        name = ".".join(filter(None, [op.name, op.variant_test_name]))
        for kind, (dtype, *_) in TYPES.items():
            is_wanted = rng.random() < share and re.search(only, f"{name} {kind}")
            if is_wanted and op.supports_dtype(dtype, "cpu") and not re.search(UNDEFINED, name):
                yield name, kind, *judge(op, kind, seed, count)


def make_page(rows):
    """An op is listed under the worst outcome of its two types."""
    worst, names = {}, defaultdict(list)
    for name, _, outcome, _ in sorted(rows, key=lambda row: [*OUTCOMES].index(row[2])):
        worst[name] = outcome
    for name in sorted(worst):
        names[worst[name]].append(f"`{name}`")
    lines = ["# PyTorch's ops", ""]
    lines += [
        "`test/Python/op_info.py --samples 1000 --table` writes this page. It runs samples from the OpInfo database of",
        f"PyTorch {torch.__version__} through [the back end](../using/pytorch.md), with no fallback: in f32 on the simulator",
        "of sm90, and in bf16 on that of gfx942. By default, PyTorch runs whatever is not compiled.",
        "Ops with random or undefined results are left out.",
        "",
        "| Outcome | Count | Ops |",
        "|---|---|---|",
    ]
    for outcome, title in OUTCOMES.items():
        lines.append(f"| {title} | {len(names[outcome])} | {', '.join(names[outcome])} |")
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int, default=4, help="the most of each op")
    parser.add_argument("--only", default="", metavar="REGEX", help="of 'name type'")
    parser.add_argument("--table", type=Path, metavar="FILE")
    options, rows = parser.parse_args(), []
    for row in sweep(options.seed, options.samples, options.only):
        print(json.dumps([*row[:3], row[3][:500]]), flush=True)
        rows.append(row)
    if options.table:
        options.table.write_text(make_page(rows))
    return any(row[2] == "wrong" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
