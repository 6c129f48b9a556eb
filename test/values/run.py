"""Runs the value tests on all cores. Arguments pick tests by a part of their name."""

import os
import sys
import time
import unittest
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def discover():
    return list(flatten(unittest.defaultTestLoader.discover(str(Path(__file__).parent))))


def run_one(number):
    test, result, start = discover()[number], unittest.TestResult(), time.monotonic()
    test.run(result)
    problems = [f"{case}\n{trace}" for case, trace in result.failures + result.errors]
    status = "FAIL" if problems else "SKIP" if result.skipped else "PASS"
    notes = problems + [reason for _, reason in result.skipped]
    print(f"{status} {test.id()} ({time.monotonic() - start:.0f} s)", *notes, sep="\n", flush=True)
    return status


def main():
    wanted = sys.argv[1:] or [""]
    numbers = [n for n, test in enumerate(discover()) if any(w in test.id() for w in wanted)]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        statuses = list(pool.map(run_one, numbers))
    passed, failed, skipped = map(statuses.count, ("PASS", "FAIL", "SKIP"))
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
