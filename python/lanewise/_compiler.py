"""Runs the compiler, in a process of its own."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lanewise import _cache
from lanewise._native import Error

PACKAGE = Path(__file__).parent
WORKER = PACKAGE / "compiler/bin/lane-worker"
# These say where the compiler finds the vendors' tools and libraries.
TOOLKITS = ("CUDA_HOME", "ROCM_PATH")


class Remark(UserWarning):
    """What the compiler or the simulator says beside a result, such as that a path is slow."""


class Request(NamedTuple):
    name: str
    source: bytes
    options: tuple[str, ...]


def start_worker(*options: str, **settings: Any) -> "subprocess.Popen[bytes]":
    if not WORKER.exists():
        raise Error("this Lanewise has no compiler; use lanewise.load, or install the whole wheel")
    paths = [str(PACKAGE / "compiler/lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(paths)}
    return subprocess.Popen([WORKER, *options], env=environment, **settings)


def describe_failure(status: int, messages: str) -> Error:
    if status < 0:
        messages = f"Lanewise's worker was ended by {signal.Signals(-status).name}\n{messages}"
    return Error(messages.strip())


def announce(messages: str) -> None:
    """Makes each diagnostic, with its excerpt and notes, a warning at the caller's line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and re.match(r"lanewise\.|functools$", frame.f_globals.get("__name__", "")):
        level, frame = level + 1, frame.f_back
    for message in re.split(r"\n(?=\S.*?(?:remark|warning): )", messages.strip()):
        if message:
            warnings.warn(message, Remark, stacklevel=level)


@cache
def hash_compiler() -> str:
    """Tells versions apart, and builds of one version."""
    files = [WORKER, *sorted(PACKAGE.glob("compiler/lib/libLanewise*.a"))]
    return hashlib.sha256(b"".join(f.read_bytes() for f in files if f.exists())).hexdigest()


def describe_toolkits() -> list[object]:
    folders = [f"{os.environ.get('CUDA_HOME')}/bin", *os.get_exec_path()]
    ptxas = shutil.which("ptxas", path=os.pathsep.join(folders))
    return [ptxas, ptxas and os.stat(ptxas).st_mtime_ns, *map(os.environ.get, TOOLKITS)]


def build(request: Request, *options: str) -> bytes:
    options += (*request.options, f"--name={request.name}")

    def make() -> _cache.Entry:
        pipe = subprocess.PIPE
        with start_worker(*options, stdin=pipe, stdout=pipe, stderr=pipe) as worker:
            try:
                code, messages = worker.communicate(request.source)
            finally:
                worker.kill()
        if worker.returncode:
            raise describe_failure(worker.returncode, messages.decode(errors="replace"))
        return {"code": code, "remarks": messages}

    source = hashlib.sha256(request.source).hexdigest()
    entry = _cache.fetch((hash_compiler(), describe_toolkits(), options, source), make)
    announce(entry["remarks"].decode(errors="replace"))
    return entry["code"]
