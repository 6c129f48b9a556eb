#!/usr/bin/env python3
"""Draws programs of linalg and tensor ops, runs them offloaded, and judges them with NumPy."""

import argparse
import copy
import os
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from bounds import NoReference
from harness import Target, tool
from linalg_program import CHIPS
from random_attention import RandomAttention
from random_graphs import RandomGraph
from random_products import RandomProduct
from random_rewrites import RandomRewrites
from random_rows import RandomRows
from random_windows import RandomPart, RandomWindow

KINDS = {
    "graph": RandomGraph,
    "window": RandomWindow,
    "part": RandomPart,
    "rewrites": RandomRewrites,
    "rows": RandomRows,
    "product": RandomProduct,
    "attention": RandomAttention,
}
# Seeds take these in turn, and also the chips, whose number shares no factor with theirs.
TURNS = 2 * [*KINDS] + ["window", "part", "rows", "rows", "rows", "attention"]
PASSED, FAILED, REFUSED, UNJUDGED = "passed", "failed", "refused", "had no reference"


def get_kind(seed):
    return TURNS[seed % len(TURNS)]


def get_target(seed):
    chips = CHIPS.split()
    return Target.parse(chips[seed % len(chips)])


def with_schedule(program, schedule):
    told = copy.copy(program)
    told.lines = list(program.lines)
    return told.overrule(schedule)


def list_schedules(program):
    """The compiler answers an empty schedule with those that its model lists."""
    target, source = program.target, with_schedule(program, "").source()
    options = f"--lane-offload=target={target.chip} wave={target.wave} explain"
    said = tool(
        "lane-opt", options, "--mlir-print-op-on-diagnostic=false", stdin=source, check=False
    )
    return re.findall(r"note: the model lists \{(.*)\}", said.stderr)


def list_variants(program, takes_all):
    """Pairs of a schedule and the program that names it."""
    wanted = program.takes_listed_schedules or takes_all and isinstance(program, RandomProduct)
    schedules = list_schedules(program) if wanted else []
    if schedules and not takes_all:
        schedules = [program.rng.choice(schedules)]
    own = [("", program)] if takes_all or not schedules else []
    return own + [(schedule, with_schedule(program, schedule)) for schedule in schedules]


def find_fault(program, results):
    for number, (tensor, actual) in enumerate(zip(program.results, results, strict=True)):
        if actual.shape != tensor.shape:
            return f"result {number} has the shape {actual.shape}, not {tensor.shape}"
        bounds = program[tensor]
        is_wrong = ~bounds.admits(actual)
        if program.has_signed_zeros:
            is_zero = (bounds.low == 0) & (bounds.high == 0) & ~bounds.nan
            is_wrong |= is_zero & (np.signbit(actual) != np.signbit(bounds.low))
        if is_wrong.any():
            at = tuple(np.argwhere(is_wrong)[0])
            low, high = bounds.low[at], bounds.high[at]
            wanted = f"from {low:.9g} to {high:.9g}" if low < high else f"{low:.9g}"
            return (
                f"result {number} is wrong in {is_wrong.sum()} of {is_wrong.size} places: "
                f"{list(map(int, at))} is {actual[at]:.9g}, not {wanted}"
            )
    return None


def judge(program):
    """The verdict on one run, and its reason."""
    try:
        results = program.run(program.target, compare="bits", bundles=program.is_exact())
    except AssertionError as error:
        found = re.search(r".*(error|Assertion|Stack dump).*", str(error))
        reason = (found[0] if found else " ".join(str(error).split()))[:300]
        return REFUSED if re.search(r"error: .*lane\.schedule", reason) else FAILED, reason
    with np.errstate(all="ignore"):
        if fault := find_fault(program, results):
            return FAILED, fault
        tight = program[program.results[0]].find_tight()
    if 2 * tight.sum() < tight.size:
        return UNJUDGED, "the bounds of most results are wide"
    return PASSED, ""


def check(seed, target=None, takes_all=False):
    """The verdict on a seed, and a line for each run that did not pass."""
    target, verdicts, lines = target or get_target(seed), {PASSED}, []
    command = f"random_linalg.py {seed} --target {target.chip}{' --all-schedules' * takes_all}"
    try:
        program = KINDS[get_kind(seed)](seed, target)
    except NoReference as reason:
        return UNJUDGED, [f"{command}: {get_kind(seed)} {UNJUDGED}: {reason}"]
    for schedule, variant in list_variants(program, takes_all):
        verdict, reason = judge(variant)
        verdicts.add(verdict)
        if verdict != PASSED:
            told = f" with {{{schedule}}}" * bool(schedule)
            lines.append(f"{command}: {get_kind(seed)}{told} {verdict}: {reason}")
    return next(v for v in (FAILED, REFUSED, UNJUDGED, PASSED) if v in verdicts), lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+", help="a seed, or the first and the end")
    parser.add_argument("--kind", choices=KINDS, action="append", help="skip the other seeds")
    parser.add_argument("--target", type=Target.parse, help="by default, seeds take turns")
    parser.add_argument("--all-schedules", action="store_true", help="run all that are listed")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--print", action="store_true", help="show the program instead")
    options, counts = parser.parse_args(), Counter()
    seeds = range(*options.seeds) if len(options.seeds) > 1 else options.seeds
    seeds = [seed for seed in seeds if get_kind(seed) in (options.kind or KINDS)]
    if options.print:
        for seed in seeds:
            program = KINDS[get_kind(seed)](seed, options.target or get_target(seed))
            print(list_variants(program, takes_all=False)[0][1].source())
        return 0
    with ProcessPoolExecutor(options.jobs) as pool:
        each = partial(check, target=options.target, takes_all=options.all_schedules)
        for verdict, lines in pool.map(each, seeds):
            counts[verdict] += 1
            for line in lines:
                print(line, flush=True)
    verdicts = ", ".join(f"{counts[v]} {v}" for v in (PASSED, FAILED, REFUSED, UNJUDGED))
    print(f"{len(seeds)} seeds in {sum(os.times()[:4]):.0f} s of CPU time: {verdicts}")
    return int(counts[FAILED] > 0)


if __name__ == "__main__":
    sys.exit(main())
