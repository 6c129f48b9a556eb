#!/usr/bin/env python3
"""Draws programs of linalg and tensor ops, runs them offloaded, and judges them with NumPy."""

import argparse
import copy
import os
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby, islice

import numpy as np
from harness import Target, tool
from linalg_fuzzer.bounds import NoReference
from linalg_fuzzer.random_attention import RandomAttention
from linalg_fuzzer.random_convolutions import RandomConvolution
from linalg_fuzzer.random_fusions import RandomJoins, RandomSiblings
from linalg_fuzzer.random_graphs import RandomGraph
from linalg_fuzzer.random_memory import RandomMemory
from linalg_fuzzer.random_orders import RandomOrders, RandomScatters
from linalg_fuzzer.random_products import RandomProduct
from linalg_fuzzer.random_rewrites import RandomRewrites
from linalg_fuzzer.random_rows import RandomRows
from linalg_fuzzer.random_updates import RandomUpdates
from linalg_fuzzer.random_windows import RandomPart, RandomWindow
from offload.linalg_program import CHIPS, Memref, Program, Tensor, from_array

KINDS = {
    "graph": RandomGraph,
    "window": RandomWindow,
    "part": RandomPart,
    "rewrites": RandomRewrites,
    "rows": RandomRows,
    "product": RandomProduct,
    "attention": RandomAttention,
    "updates": RandomUpdates,
    "memory": RandomMemory,
    "joins": RandomJoins,
    "siblings": RandomSiblings,
    "convolution": RandomConvolution,
    "orders": RandomOrders,
    "scatters": RandomScatters,
}
# Seeds take these in turn, and batches of seeds take the chips in turn.
TURNS = 2 * [*KINDS] + ["window", "part", "rows", "rows", "rows", "attention"]
BATCH = 10
VERDICTS = PASSED, UNJUDGED, REFUSED, FAILED = "passed", "had no reference", "refused", "failed"


def get_kind(seed, kinds=None):
    turns = kinds or TURNS
    return turns[seed % len(turns)]


def get_target(seed):
    chips = CHIPS.split()
    return Target.parse(chips[seed // BATCH % len(chips)])


def with_schedule(program, schedule):
    told = copy.copy(program)
    told.lines = list(program.lines)
    return told.overrule(schedule)


def list_schedules(program, target):
    """The compiler answers an empty schedule with those that its model lists."""
    source = with_schedule(program, "").source()
    options = f"--lane-offload=target={target.chip} wave={target.wave} explain"
    said = tool(
        "lane-opt", options, "--mlir-print-op-on-diagnostic=false", stdin=source, check=False
    )
    return re.findall(r"note: the model lists \{(.*)\}", said.stderr)


def list_variants(program, takes_all):
    """Pairs of a schedule and the program that names it."""
    wanted = program.takes_listed_schedules or takes_all and isinstance(program, RandomProduct)
    schedules = list_schedules(program, program.target) if wanted else []
    if schedules and not takes_all:
        schedules = [program.pick_schedule(schedules)]
    own = [("", program)] if takes_all or not schedules else []
    return own + [(schedule, with_schedule(program, schedule)) for schedule in schedules]


def list_watched(program):
    """The arguments that are looked at after the call."""
    unseen = {*program.donations, *program.twins}
    return [x for x in program.arguments if isinstance(x, Tensor) and x.name not in unseen]


def find_fault(program, arrays):
    """`arrays` has the results, and then the arguments that are watched."""
    given = dict(zip(program.arguments, program.arrays, strict=True))
    outputs = [(f"result {number}", x) for number, x in enumerate(program.results)]
    outputs += [(f"argument {x.name}", x) for x in list_watched(program)]
    for number, ((what, tensor), actual) in enumerate(zip(outputs, arrays, strict=True)):
        if number >= len(program.results) and not isinstance(tensor, Memref):
            if actual.tobytes() != from_array(given[tensor], tensor.element).tobytes():
                return f"{what} was written"
            continue
        if actual.shape != tensor.shape:
            return f"{what} has the shape {actual.shape}, not {tensor.shape}"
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
                f"{what} is wrong in {is_wrong.sum()} of {is_wrong.size} places: "
                f"{list(map(int, at))} is {actual[at]:.9g}, not {wanted}"
            )
    return None


def run_together(programs):
    """The arrays of each. One function holds all, as starting the tool takes half of the time."""
    whole, watched = Program(), []
    for number, program in enumerate(programs):
        rename = partial(re.sub, r"%[av]\d+", rf"\g<0>_{number}")
        first = len(whole.results)
        whole.lines += map(rename, program.lines)
        whole.arrays += program.arrays
        for all_of_them, own in (
            (whole.arguments, program.arguments),
            (whole.results, program.results),
            (watched, list_watched(program)),
        ):
            all_of_them += [replace(x, name=rename(x.name)) for x in own]
        whole.donations |= {rename(name): first + n for name, n in program.donations.items()}
        whole.layouts |= {rename(name): own for name, own in program.layouts.items()}
        whole.twins |= {rename(name): rename(other) for name, other in program.twins.items()}
        whole.result_layouts |= {first + n: own for n, own in program.result_layouts.items()}
    is_exact = all(program.is_exact() for program in programs)
    arrays = iter(whole.run(programs[0].target, compare="bits", bundles=is_exact, watched=watched))
    results = [list(islice(arrays, len(program.results))) for program in programs]
    return [
        [*own, *islice(arrays, len(list_watched(program)))]
        for own, program in zip(results, programs, strict=True)
    ]


def judge(program, results):
    if fault := find_fault(program, results):
        return FAILED, fault
    tight = program[program.results[0]].find_tight()
    return (UNJUDGED, "most bounds are wide") if 2 * tight.sum() < tight.size else (PASSED, "")


def run_and_judge(programs):
    """A verdict on each, with its reason."""
    try:
        results = run_together(programs)
    except AssertionError as error:
        found = re.search(r".*(error|Assertion|Stack dump).*", str(error))
        reason = (found[0] if found else " ".join(str(error).split()))[:300]
        is_refused = re.search(r"error: .*(lane\.schedule|decides the size of a result)", reason)
        return [(REFUSED if is_refused else FAILED, reason)] * len(programs)
    with np.errstate(all="ignore"):
        return list(map(judge, programs, results))


def check(seeds, target=None, takes_all=False, kinds=()):
    """Runs some seeds on one target. Gives each seed's verdict, and lines about all but passes."""
    target, runs, verdicts, lines = target or get_target(seeds[0]), [], {}, []

    def note(seed, schedule, verdict, reason, repeated=None):
        verdicts[seed] = max(verdict, verdicts.get(seed, PASSED), key=VERDICTS.index)
        if verdict != PASSED:
            flags = f"--target {target.chip}{' --all-schedules' * takes_all}"
            flags += "".join(f" --kind {kind}" for kind in kinds)
            what = get_kind(seed, kinds) + f" with {{{schedule}}}" * bool(schedule)
            lines.append(f"random_linalg.py {repeated or seed} {flags}: {what} {verdict}: {reason}")

    for seed in seeds:
        try:
            program = KINDS[get_kind(seed, kinds)](seed, target)
            runs += [(seed, *variant) for variant in list_variants(program, takes_all)]
        except NoReference as reason:
            note(seed, "", UNJUDGED, reason)
    for batch in (runs[first : first + BATCH] for first in range(0, len(runs), BATCH)):
        found = run_and_judge([program for *_, program in batch])
        faults = [(run, *own) for run, own in zip(batch, found, strict=True) if own[0] == FAILED]
        for number, (verdict, _) in enumerate(found):
            if verdict in (FAILED, REFUSED) and len(batch) > 1:
                found[number] = run_and_judge([batch[number][2]])[0]
        for (seed, schedule, _), own in zip(batch, found, strict=True):
            note(seed, schedule, *own)
        if faults and FAILED not in dict(found):
            (seed, schedule, _), verdict, reason = faults[0]
            reason = f"only beside the other seeds: {reason}"
            note(seed, schedule, verdict, reason, f"{seeds[0]} {seeds[-1] + 1}")
    return list(verdicts.values()), lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+", help="a seed, or the first and the end")
    parser.add_argument("--kind", choices=KINDS, action="append", default=[], help="only these")
    parser.add_argument("--target", type=Target.parse, help="by default, seeds take turns")
    parser.add_argument("--all-schedules", action="store_true", help="run all that are listed")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--print", action="store_true", help="show the program instead")
    options, counts = parser.parse_args(), Counter()
    seeds = range(*options.seeds) if len(options.seeds) > 1 else options.seeds
    if options.print:
        for seed in seeds:
            program = KINDS[get_kind(seed, options.kind)](seed, options.target or get_target(seed))
            print(list_variants(program, takes_all=False)[0][1].source())
        return 0
    with ProcessPoolExecutor(options.jobs) as pool:
        each = partial(
            check, target=options.target, takes_all=options.all_schedules, kinds=options.kind
        )
        batches = [list(batch) for _, batch in groupby(seeds, lambda seed: seed // BATCH)]
        for verdicts, lines in pool.map(each, batches):
            counts.update(verdicts)
            for line in lines:
                print(line, flush=True)
    verdicts = ", ".join(f"{counts[v]} {v}" for v in VERDICTS)
    print(f"{len(seeds)} seeds in {sum(os.times()[:4]):.0f} s of CPU time: {verdicts}")
    return int(counts[FAILED] > 0)


if __name__ == "__main__":
    sys.exit(main())
