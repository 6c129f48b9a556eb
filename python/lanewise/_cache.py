"""Keeps compiled code on disk.

An entry is a zip file, whose checksums show any damage. It gets its name only once it is whole, so
processes need no lock: at worst, two compile the same thing. Its time is that of its last use.
"""

import hashlib
import io
import json
import os
import re
import secrets
import time
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

DEFAULT_MEGABYTES = 1024
# The folder may hold others' files too.
OWN_NAME = re.compile(r"[0-9a-f]{64}\.zip|\.lanewise-[0-9a-f]{16}\.partial")


class Entry(NamedTuple):
    code: bytes
    remarks: str
    # The files that the source names, and that went into the code.
    inputs: list[str]


def find_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("LANEWISE_CACHE") or Path(caches, "lanewise"))


def find_limit() -> int:
    """In bytes."""
    text = os.environ.get("LANEWISE_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise ValueError(f"LANEWISE_CACHE_MB is {text!r}; give a whole number of megabytes")
    return int(text) << 20


def write_whole(path: Path, content: bytes) -> None:
    """Replaces the file whole, or not at all. An error names `path`."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    real = Path(os.path.realpath(path))
    partial = real.with_name(f".lanewise-{secrets.token_hex(8)}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(real)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def hash_file(path: str) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return None


def read(path: Path) -> Entry | None:
    """None if the entry is missing, damaged or stale."""
    try:
        with zipfile.ZipFile(path, metadata_encoding="ascii") as archive:
            code, (remarks, inputs) = archive.read("code"), json.loads(archive.read("about"))
    except Exception:  # Damage can show as nearly any kind of error.
        return None
    if any(hash_file(name) != digest for name, digest in inputs.items()):
        return None
    with suppress(OSError):
        os.utime(path)
    return Entry(code, remarks, list(inputs))


def write(path: Path, entry: Entry, start: int) -> None:
    """Keeps nothing if an input has changed since `start`, when the compiler may have read it."""
    inputs = {name: hash_file(name) for name in entry.inputs}
    if any(digest and os.stat(name).st_ctime_ns >= start for name, digest in inputs.items()):
        return
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("code", entry.code)
        archive.writestr("about", json.dumps([entry.remarks, inputs]))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(path, packed.getvalue())


def trim(newest: Path, limit: int) -> None:
    """Removes what has gone unused for longest. Other processes may be doing the same."""
    files = []
    for file in newest.parent.glob("*"):
        with suppress(OSError):
            if OWN_NAME.fullmatch(file.name):
                files.append(((status := file.stat()).st_mtime_ns, status.st_size, file))
    excess = sum(size for _, size, _ in files) - limit
    for _, size, file in sorted(files):
        if excess > 0 and file != newest:
            excess -= size
            with suppress(OSError):
                file.unlink()


def fetch(key: object, make: Callable[[], Entry]) -> Entry:
    """The entry for `repr(key)`, which is made if need be."""
    path = find_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.zip"
    if entry := read(path):
        return entry
    limit, start = find_limit(), time.time_ns()
    entry = make()
    try:
        write(path, entry, start)
        trim(path, limit)
    except OSError as error:
        advice = "set LANEWISE_CACHE to a folder that can be written"
        warnings.warn(f"compiled code is not cached: {error}; {advice}", stacklevel=1)
    return entry
