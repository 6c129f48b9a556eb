"""Runs calls on the simulator, in a worker that keeps the program's globals from call to call."""

import ctypes
import os
import signal
import threading
from array import array

from lanewise._compiler import announce
from lanewise._native import write_changes
from lanewise._worker import Worker

# Its first address and its end, whether it is written, and the words that point into it.
Block = tuple[int, int, bool, list[int]]


def copy(start: int, end: int) -> bytes:
    return bytes((ctypes.c_char * (end - start)).from_address(start or 1))


def await_answer(worker: Worker) -> BaseException | None:
    """Gives what a signal's handler raises meanwhile, which ends the call but not the worker."""
    try:
        worker.has_answer()
    except BaseException as interruption:
        while not worker.has_answer(20):
            os.killpg(worker.process.pid, signal.SIGURG)
        return interruption
    return None


class Simulator:
    def __init__(self, program: bytes, max_steps: int | None) -> None:
        signatures, _, self.bitcode = program.partition(b"\0")
        self.signatures = signatures.decode()
        self.options = [f"--max-steps={max_steps}"] if max_steps else []
        # One for each process, since a thread may hold its parent's at a fork.
        self.locks: dict[int, threading.Lock] = {}
        self.worker: Worker | None = None

    def call(self, symbol: str, words: list[int], blocks: list[Block]) -> None:
        """The arguments and the globals change only if the call succeeds."""
        # What the program prints comes after what Python has.
        print(end="", flush=True)
        with self.locks.setdefault(os.getpid(), threading.Lock()):
            before = [copy(start, end) for start, end, _, _ in blocks]
            request = [symbol.encode(), pack(words), pack([block[0] for block in blocks])]
            for (_, _, _, pointers), content in zip(blocks, before, strict=True):
                request += [content, pack(pointers)]
            after, messages = self.exchange(request, len(blocks))
            for (start, _, is_written, _), old, new in zip(blocks, before, after, strict=True):
                if is_written:
                    write_changes(start, old, new)
        announce(messages)

    def exchange(self, request: list[bytes], count: int) -> tuple[list[bytearray], str]:
        """Gives the new contents of the `count` blocks, and what the simulator has said."""
        worker, self.worker = self.worker, None
        if not worker or worker.owner != os.getpid():
            worker, request = Worker("--serve", *self.options), [self.bitcode, *request]
        try:
            worker.send(*request)
            interruption = await_answer(worker)
            if worker.receive() != b"done":
                failure, self.worker = worker.describe_failure(), worker
                raise interruption or failure
            answer = [worker.receive() for _ in range(count)], worker.take_messages()
            self.worker = worker
            if interruption:
                raise interruption
            return answer
        except ConnectionError:
            raise worker.describe_failure(worker.process.wait()) from None
        finally:
            if not self.worker:
                worker.stop()


def pack(words: list[int]) -> bytes:
    return array("Q", words).tobytes()
