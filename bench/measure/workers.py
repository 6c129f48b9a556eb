"""Readies cases in many processes side by side, and then measures them one at a time.

A case that faults or hangs takes only its own process with it.
"""

import multiprocessing
import os
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

from work.convolution_cases import Case

Result = dict[str, Any]
# The seconds after which the measuring of a case counts as hung.
LAYER_PATIENCE, NETWORK_PATIENCE = 20, 60


def serve(pipe: Connection, start: Callable[[], Any]) -> None:
    """After an error the GPU's context may be spoilt, so the process ends."""
    try:
        bench = None
        while True:
            step, case = pipe.recv()
            bench = bench or start()
            pipe.send(getattr(bench, step)(case) or {})
    except Exception as error:
        traceback.print_exc(-3)
        pipe.send({"fault": f"{type(error).__name__}: {error}".splitlines()[0]})
    os._exit(1)


class Worker:
    def __init__(self, start: Callable[[], Any]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, start))
        self.process.start()
        theirs.close()

    def answer(self, seconds: float) -> Result:
        try:
            is_done = self.pipe.poll(max(seconds, 0))
            result: Result = self.pipe.recv() if is_done else {"fault": "it ran out of time"}
        except (EOFError, ConnectionError):
            result = {"fault": "its process died"}
        if "fault" in result:
            self.stop()
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def ready_all(
    workers: list[Worker], cases: list[Case], end: float
) -> Iterator[tuple[Case, Worker, Result]]:
    """Networks go first, as they take longest. What is not ready by `end` is left out."""
    left, idle = sorted(cases, key=lambda case: case.layer is not None), list(workers)
    busy: dict[Any, tuple[Case, Worker]] = {}
    while busy or (left and idle):
        while left and idle:
            case, worker = left.pop(0), idle.pop()
            worker.pipe.send(("ready", case))
            busy[worker.pipe] = case, worker
        if not (pipes := wait(list(busy), max(end - time.monotonic(), 0))):
            break
        for pipe in pipes:
            case, worker = busy.pop(pipe)
            result = worker.answer(0)
            idle += [worker] * ("fault" not in result)
            yield case, worker, result
    for _, worker in busy.values():
        worker.stop()


def measure_all(
    start: Callable[[], Any], cases: list[Case], jobs: int, end: float
) -> Iterator[tuple[Case, Result]]:
    """The cases of a process that has ended are taken up by a further round."""
    left = list(cases)
    while left and (now := time.monotonic()) < end - 2:
        workers = [Worker(start) for _ in left[:jobs]]
        try:
            owners = {}
            for case, worker, result in ready_all(workers, left, now + 0.7 * (end - now)):
                owners[case.name] = worker
                if "fault" in result:
                    left.remove(case)
                    yield case, result
            print(f"{len(owners)} cases were ready after {time.monotonic() - now:.0f} s")
            for case in list(left):
                owner, seconds = owners.get(case.name), end - time.monotonic()
                if owner and owner.process.is_alive() and seconds > 0:
                    owner.pipe.send(("measure", case))
                    left.remove(case)
                    patience = LAYER_PATIENCE if case.layer else NETWORK_PATIENCE
                    yield case, owner.answer(min(seconds, patience))
        finally:
            for worker in workers:
                worker.process.kill()
            for worker in workers:
                worker.process.join()
