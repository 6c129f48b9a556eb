"""Runs the compiler, in a process of its own."""

import hashlib
import os
import platform
import re
import shutil
import sys
import warnings
from functools import cache
from typing import NamedTuple

from lanewise import _cache
from lanewise._worker import COMPILER, PROGRAM, Worker


class Remark(UserWarning):
    """What the compiler or the simulator says beside a result, such as that a path is slow."""


class Request(NamedTuple):
    name: str
    source: bytes
    options: tuple[str, ...]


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
    """Tells versions apart, and builds of one version. Of LLVM's files, it takes only the size."""
    digest = hashlib.sha256()
    for file in sorted(COMPILER.glob("*/*")):
        digest.update(file.read_bytes() if file == PROGRAM else b"%d " % file.stat().st_size)
    return digest.hexdigest()


def stamp(path: str | None) -> object:
    try:
        return path and (os.path.realpath(path), (own := os.stat(path)).st_size, own.st_mtime_ns)
    except OSError:
        return None


def describe_toolkits() -> list[object]:
    """What the compiler would take from this machine, where lib/Backend looks for it."""
    cuda, rocm = os.environ.get("CUDA_HOME"), os.environ.get("ROCM_PATH", "/opt/rocm")
    folders = os.pathsep.join(([] if cuda is None else [f"{cuda}/bin"]) + os.get_exec_path())
    ptxas, fatbinary = (shutil.which(name, path=folders) for name in ("ptxas", "fatbinary"))
    if cuda is None:
        cuda = f"{os.path.dirname(ptxas or '')}/.."
    files = [ptxas, fatbinary, f"{cuda}/nvvm/libdevice/libdevice.10.bc"]
    files += [f"{rocm}/amdgcn/bitcode/{name}.bc" for name in ("ocml", "ockl")]
    # A library is linked to the symbols of this C library, which an older one may lack.
    return [*map(stamp, files), platform.libc_ver()]


def build(request: Request, *options: str) -> bytes:
    options += (*request.options, f"--name={request.name}")

    def make() -> _cache.Entry:
        worker = Worker(*options, source=request.source)
        try:
            code, links = bytes(worker.receive()), bytes(worker.receive())
            inputs = [os.fsdecode(path) for path in links.split(b"\0")[:-1]]
            return _cache.Entry(code, worker.take_messages(), inputs)
        except ConnectionError:
            raise worker.describe_failure(worker.process.wait()) from None
        finally:
            worker.stop()

    source = hashlib.sha256(request.source).hexdigest()
    entry = _cache.fetch((hash_compiler(), describe_toolkits(), options, source), make)
    announce(entry.remarks)
    return entry.code
