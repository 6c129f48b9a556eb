"""Runs the tests on all cores. Each line gives a test's CPU time, with that of its tools.

A test that is split by target runs on a slice of the targets, unless LANEWISE_SLICE is `all`
or LANEWISE_TARGETS names them.
"""

import argparse
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import unittest
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import BIN, SLICE, TARGETS

TESTS = Path(__file__).resolve().parents[1]
# The package tests build whole projects, so they start first.
FOLDERS = [TESTS / "package", TESTS / "values"]
UNIT_TESTS = ["lane-unit-tests", "lane-plan-tests"]
EVERY_TARGET = [f"{target.chip}/{target.wave}" for target in TARGETS]
# Every slice has these.
MAIN_TARGETS = ["sm90/32", "gfx942/64"]
IS_SLICED = SLICE != "all" and "LANEWISE_TARGETS" not in os.environ


@dataclass
class Result:
    """One run of one test."""

    test: str
    problems: list
    skips: list
    # Set if the test is split, and had work for this target.
    target: str = ""


def run_python(name, targets):
    # Modules derive their own lists from TARGETS, so each run imports them afresh.
    os.environ["LANEWISE_TARGETS"] = ",".join(targets)
    ours = {path.stem for folder in FOLDERS for path in folder.iterdir()}
    for module in [module for module in sys.modules if module.partition(".")[0] in ours]:
        del sys.modules[module]
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromName(name).run(result)
    problems = [f"{case}\n{trace}" for case, trace in result.failures + result.errors]
    return [Result(name, problems, [reason for _, reason in result.skipped])]


def run_on_first(name, targets):
    """Tries `targets` in turn, up to the first for which the test starts a tool."""
    results = []
    for target in targets:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        results += run_python(name, [target])
        if results[-1].problems or resource.getrusage(resource.RUSAGE_CHILDREN) != before:
            results[-1].target = target
            break
    return results


def run_program(command, flag, read):
    """Runs a program of tests, which saves a report where `flag` says."""
    with tempfile.NamedTemporaryFile("r") as file:
        done = subprocess.run(
            [*command, flag + file.name], capture_output=True, text=True, errors="replace"
        )
        results = list(read(json.loads(report))) if (report := file.read()) else []
    if not results or done.returncode and not any(result.problems for result in results):
        said = f"it ended with status {done.returncode}\n{(done.stdout + done.stderr)[-4000:]}"
        results.append(Result(str(command[0]), [said], []))
    return results


def read_lit(report):
    for test in report["tests"]:
        name, code = test["name"], test["code"]
        is_skipped = code == "UNSUPPORTED"
        is_failed = code not in ("PASS", "XFAIL") and not is_skipped
        said = [f"{name}\n{test['output']}"]
        yield Result(name, said * is_failed, said * is_skipped)


def read_gtest(report):
    for test in (test for suite in report["testsuites"] for test in suite["testsuite"]):
        name = f"{test['classname']}.{test['name']}"
        problems = [f"{name}\n{own['failure']}" for own in test.get("failures", [])]
        yield Result(name, problems, [f"{name} did not run"] * (test["result"] != "COMPLETED"))


def draw_targets(name):
    """A list for each job of a split test. A slice adds a seeded target to each vendor's main one."""
    if not IS_SLICED:
        return [[target] for target in EVERY_TARGET]
    others = [target for target in EVERY_TARGET if target not in MAIN_TARGETS]
    random.Random(SLICE + name).shuffle(others)
    return [
        *([target] for target in MAIN_TARGETS),
        [target for target in others if not target.startswith("gfx")],
        [target for target in others if target.startswith("gfx")],
    ]


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def find_jobs(folders, lit):
    """Pairs of a name and a call. Whole tests lead, and short pieces fill the end."""
    loader, whole, pieces = unittest.TestLoader(), [], []
    tests = [test for f in folders for test in flatten(loader.discover(f, top_level_dir=f))]
    if loader.errors:
        sys.exit("\n".join(loader.errors))
    for test in tests:
        name = test.id()
        method = getattr(test, name.rpartition(".")[2])
        if any(hasattr(place, "is_split_by_target") for place in (test, method)):
            pieces += [(name, partial(run_on_first, name, own)) for own in draw_targets(name)]
        else:
            whole.append((name, partial(run_python, name, EVERY_TARGET)))
    if lit:
        whole.append(("lit.all", partial(run_program, [lit, TESTS], "--output=", read_lit)))
        whole += [
            (f"unit.{name}", partial(run_program, [BIN / name], "--gtest_output=json:", read_gtest))
            for name in UNIT_TESTS
        ]
    return whole + pieces


def measure(job):
    start = sum(os.times()[:4])
    return job(), sum(os.times()[:4]) - start


def report(name, results, seconds):
    """Prints what the jobs of one name found, and counts their tests."""
    tests, notes = defaultdict(list), []
    for result in results:
        tests[result.test].append(result)
        place = f"LANEWISE_TARGETS={result.target}: " if result.target else ""
        notes += [place + problem for problem in result.problems] + result.skips
    counts = Counter(
        "FAIL" if any(r.problems for r in own) else "SKIP" if all(r.skips for r in own) else "PASS"
        for own in tests.values()
    )
    status = next(status for status in ("FAIL", "PASS", "SKIP") if counts[status])
    print(f"{status} {name} ({seconds:.1f} s)", *dict.fromkeys(notes), sep="\n", flush=True)
    return counts


def spell(counter):
    return ", ".join(f"{key} {amount:.0f}" for key, amount in counter.most_common())


def main():
    # A shell's background jobs ignore interrupts, which some tests send and wait for.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="pick tests by a part of their name")
    parser.add_argument("--lit", help="the path of lit; with it, the lit and unit tests run too")
    parser.add_argument("--no-python", action="store_true", help="leave out the tests in Python")
    options = parser.parse_args()
    # Without this cache, each of thousands of imports would compile its module again.
    sys.dont_write_bytecode, sys.pycache_prefix = False, str(BIN.parent / "pycache")
    jobs = find_jobs([] if options.no_python else FOLDERS, options.lit)
    jobs = [job for job in jobs if any(own in job[0] for own in options.words)]
    left, results, seconds = Counter(name for name, _ in jobs), defaultdict(list), Counter()
    counts, files, targets = Counter(), Counter(), Counter()
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        names = {pool.submit(measure, job): name for name, job in jobs}
        for future in as_completed(names):
            name, (own, time) = names[future], future.result()
            results[name] += own
            seconds[name] += time
            files[name.rsplit(".", 2)[0]] += time
            targets.update(result.target for result in own if result.target)
            left[name] -= 1
            if not left[name]:
                counts += report(name, results[name], seconds[name])
    if targets:
        print(f"Split tests on each target, in slice {SLICE}: {spell(targets)}")
    print(f"{files.total():.0f} s of CPU time: {spell(files)}")
    print(f"{counts['PASS']} passed, {counts['FAIL']} failed, {counts['SKIP']} skipped")
    return int(counts["FAIL"] > 0 or counts["PASS"] == 0)


if __name__ == "__main__":
    sys.exit(main())
