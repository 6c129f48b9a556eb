"""The process that compiles or simulates. tools/lane-worker.cpp is the other end."""

import os
import select
import signal
import socket
import struct
import subprocess
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO

from lanewise._forks import NO_FORK
from lanewise._native import Error

COMPILER = Path(__file__).with_name("compiler")
PROGRAM = COMPILER / "bin/lane-worker"


class Worker:
    """Only a whole answer shows success, as a process that ignores SIGCHLD learns no status."""

    def __init__(self, *options: str, source: bytes = b"") -> None:
        if not PROGRAM.exists():
            raise Error(
                "this Lanewise has no compiler; use lanewise.load, or install the whole wheel"
            )
        paths = [str(COMPILER / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        self.owner = os.getpid()
        with NO_FORK, tempfile.TemporaryFile() as stdin:
            stdin.write(source)
            stdin.seek(0)
            self.log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            self.channel, theirs = socket.socketpair()
            with theirs:
                self.channel.settimeout(None)
                theirs.settimeout(None)
                self.process = subprocess.Popen(
                    [PROGRAM, f"--channel={theirs.fileno()}", f"--parent={self.owner}", *options],
                    env=os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(paths)},
                    pass_fds=[theirs.fileno()],
                    stdin=stdin,
                    stderr=self.log,
                    # An interrupt at the prompt is not meant for a worker that is idle.
                    process_group=0,
                )
        self.stop = weakref.finalize(self, stop, self.process, self.owner, self.channel, self.log)

    def send(self, *strings: bytes) -> None:
        for string in strings:
            self.channel.sendall(struct.pack("Q", len(string)), socket.MSG_NOSIGNAL)
            self.channel.sendall(string, socket.MSG_NOSIGNAL)

    def read(self, size: int) -> bytearray:
        rest = memoryview(whole := bytearray(size))
        while rest:
            if not (count := self.channel.recv_into(rest)):
                raise ConnectionError
            rest = rest[count:]
        return whole

    def receive(self) -> bytearray:
        return self.read(*struct.unpack("Q", self.read(8)))

    def has_answer(self, milliseconds: int | None = None) -> bool:
        """Waits that long for one to begin, or without limit."""
        (waiter := select.poll()).register(self.channel, select.POLLIN)
        return bool(waiter.poll(milliseconds))

    def take_messages(self) -> str:
        self.log.seek(0)
        messages = self.log.read()
        self.log.truncate(self.log.seek(0))
        return messages.decode(errors="replace")

    def describe_failure(self, status: int = 0) -> Error:
        messages = self.take_messages()
        if status < 0:
            messages = f"Lanewise's worker was ended by {signal.Signals(-status).name}\n{messages}"
        return Error(messages.strip() or "Lanewise's worker was ended, perhaps for lack of memory")


def stop(
    process: "subprocess.Popen[bytes]", owner: int, *files: "socket.socket | IO[bytes]"
) -> None:
    for file in files:
        file.close()
    if process.poll() is None and os.getpid() == owner:
        # The group holds what the worker has started, such as ptxas.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()
