"""Runs calls on the simulator, in a process of its own. tools/lane-worker.cpp is the other end."""

import ctypes
import os
import socket
import struct
import subprocess
import tempfile
import threading
import weakref
from array import array
from dataclasses import dataclass, field
from typing import IO

from lanewise._compiler import announce, describe_failure, start_worker

# Its first address and its end, the first of the two words that point at it, and if it is written.
Buffer = tuple[int, int, int, bool]


@dataclass
class Block:
    """Arguments that overlap share a block, and so overlap in the simulator too."""

    start: int
    end: int
    buffers: list[Buffer] = field(default_factory=list)


def join(buffers: list[Buffer]) -> list[Block]:
    blocks: list[Block] = []
    for start, end, word, is_written in sorted(buffers):
        if not blocks or start >= blocks[-1].end:
            blocks.append(Block(start, end))
        blocks[-1].end = max(blocks[-1].end, end)
        blocks[-1].buffers.append((start, end, word, is_written))
    return blocks


def view(start: int, end: int) -> memoryview:
    return memoryview((ctypes.c_char * (end - start)).from_address(start or 1)).cast("B")


class Worker:
    """It keeps the program's globals from call to call, and ends at the first fault."""

    def __init__(self, options: list[str]) -> None:
        ours, theirs = socket.socketpair()
        self.log, self.owner = tempfile.TemporaryFile(), os.getpid()  # noqa: SIM115
        with ours, theirs:
            ours.settimeout(None)
            theirs.settimeout(None)
            self.process = start_worker(
                f"--serve={theirs.fileno()}",
                *options,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stderr=self.log,
                # An interrupt at the prompt is not meant for a worker that is idle.
                process_group=0,
            )
            self.channel = ours.dup()
        self.stop = weakref.finalize(self, stop, self.process, self.owner, self.channel, self.log)

    def send(self, *strings: bytes | memoryview) -> None:
        for string in strings:
            self.channel.sendall(struct.pack("Q", len(string)))
            self.channel.sendall(string)

    def read(self, size: int) -> memoryview:
        whole = rest = memoryview(bytearray(size))
        while rest:
            if not (count := self.channel.recv_into(rest)):
                raise ConnectionError
            rest = rest[count:]
        return whole

    def receive(self) -> memoryview:
        return self.read(*struct.unpack("Q", self.read(8)))

    def take_messages(self) -> str:
        self.log.seek(0)
        messages = self.log.read()
        self.log.truncate(self.log.seek(0))
        return messages.decode(errors="replace")


def stop(
    process: "subprocess.Popen[bytes]", owner: int, *files: "socket.socket | IO[bytes]"
) -> None:
    if os.getpid() == owner:
        process.kill()
        process.wait()
    for file in files:
        file.close()


class Simulator:
    def __init__(self, program: bytes, max_steps: int | None) -> None:
        signatures, _, self.bitcode = program.partition(b"\0")
        self.signatures = signatures.decode()
        self.options = [f"--max-steps={max_steps}"] if max_steps else []
        self.lock = threading.Lock()
        self.worker: Worker | None = None

    def call(self, symbol: str, words: list[int], buffers: list[Buffer]) -> None:
        """The arguments change only if the call succeeds."""
        blocks = join(buffers)
        # What the program prints comes after what Python has.
        print(end="", flush=True)
        with self.lock:
            worker, self.worker = self.worker, None
            greeting = []
            if not worker or worker.owner != os.getpid():
                worker, greeting = Worker(self.options), [self.bitcode]
            try:
                worker.send(*greeting, symbol.encode(), pack(words))
                worker.send(pack([block.start for block in blocks]))
                for block in blocks:
                    pointers = [word + n for _, _, word, _ in block.buffers for n in (0, 1)]
                    worker.send(view(block.start, block.end), pack(pointers))
                worker.receive()
                contents = [worker.receive() for _ in blocks]
                messages, self.worker = worker.take_messages(), worker
            except ConnectionError:
                raise describe_failure(worker.process.wait(), worker.take_messages()) from None
            finally:
                if not self.worker:
                    worker.stop()
        for block, content in zip(blocks, contents, strict=True):
            for start, end, _, is_written in block.buffers:
                if is_written:
                    view(start, end)[:] = content[start - block.start : end - block.start]
        announce(messages)


def pack(words: list[int]) -> bytes:
    return array("Q", words).tobytes()
