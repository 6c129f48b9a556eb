"""Runs the value and package tests on all cores. Arguments pick tests by a part of their name.

Each test's line gives its CPU time, with that of the tools that it starts.
"""

import os
import sys
import unittest
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from harness import TARGETS

TESTS = Path(__file__).resolve().parents[1]
# The package tests build whole projects, so they start first.
FOLDERS = [TESTS / "package", TESTS / "values"]
EVERY_TARGET = ",".join(f"{target.chip}/{target.wave}" for target in TARGETS)


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def find_jobs(wanted):
    """Pairs of a test and its targets. Whole tests lead, and short pieces fill the end."""
    loader, whole, pieces = unittest.TestLoader(), [], []
    tests = [test for f in FOLDERS for test in flatten(loader.discover(f, top_level_dir=f))]
    if loader.errors:
        sys.exit("\n".join(loader.errors))
    for test in tests:
        if any(word in test.id() for word in wanted):
            method = getattr(test, test.id().rpartition(".")[2])
            if any(hasattr(place, "is_split_by_target") for place in (test, method)):
                pieces += [(test.id(), target) for target in EVERY_TARGET.split(",")]
            else:
                whole.append((test.id(), EVERY_TARGET))
    return whole + pieces


def run_job(name, targets):
    """The problems, the reasons for skipping, and the CPU time."""
    start, result = sum(os.times()[:4]), unittest.TestResult()
    # Modules derive their own lists from TARGETS, so each job imports them afresh.
    os.environ["LANEWISE_TARGETS"] = targets
    for path in (path for folder in FOLDERS for path in folder.glob("*.py")):
        sys.modules.pop(path.stem, None)
    unittest.defaultTestLoader.loadTestsFromName(name).run(result)
    problems = [f"{case}\n{trace}" for case, trace in result.failures + result.errors]
    return problems, [reason for _, reason in result.skipped], sum(os.times()[:4]) - start


def report(name, results):
    problems, reasons, times = zip(*results, strict=True)
    status = "FAIL" if any(problems) else "SKIP" if all(reasons) else "PASS"
    notes = dict.fromkeys(note for part in problems + reasons for note in part)
    print(f"{status} {name} ({sum(times):.1f} s)", *notes, sep="\n", flush=True)
    return status, sum(times)


def main():
    jobs = find_jobs(sys.argv[1:] or [""])
    counts, results = Counter(name for name, _ in jobs), defaultdict(list)
    statuses, seconds = Counter(), Counter()
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        names = {pool.submit(run_job, *job): job[0] for job in jobs}
        for future in as_completed(names):
            name = names[future]
            results[name].append(future.result())
            if len(results[name]) == counts[name]:
                status, time = report(name, results[name])
                statuses[status] += 1
                seconds[name.partition(".")[0]] += time
    files = ", ".join(f"{file} {time:.0f}" for file, time in seconds.most_common())
    print(f"{seconds.total():.0f} s of CPU time: {files}")
    print(f"{statuses['PASS']} passed, {statuses['FAIL']} failed, {statuses['SKIP']} skipped")
    return int(statuses["FAIL"] > 0 or statuses["PASS"] == 0)


if __name__ == "__main__":
    sys.exit(main())
