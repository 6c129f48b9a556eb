"""Keeps compiled code on disk.

An entry is a zip file, whose checksums show any damage. It gets its name only once it is whole, so
processes need no lock: at worst, two compile the same thing.
"""

import hashlib
import io
import os
import secrets
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

Entry = dict[str, bytes]


def find_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("LANEWISE_CACHE") or Path(caches, "lanewise"))


def write_whole(path: Path, content: bytes) -> None:
    """Replaces the file whole, or not at all."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(8)}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def fetch(key: object, make: Callable[[], Entry]) -> Entry:
    """The entry for `repr(key)`, which is made if it is missing or damaged."""
    path = find_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.zip"
    try:
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in ("code", "remarks")}
    except Exception:  # Damage can show as nearly any kind of error.
        pass
    entry, packed = make(), io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in entry.items():
            archive.writestr(name, content)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(path, packed.getvalue())
    except OSError as error:
        advice = "set LANEWISE_CACHE to a folder that can be written"
        warnings.warn(f"compiled code is not cached: {error}; {advice}", stacklevel=1)
    return entry
