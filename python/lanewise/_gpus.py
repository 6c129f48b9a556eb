"""Finds the GPU that is present. It starts no driver here, since that would spoil later forks."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from lanewise import _cuda
from lanewise._forks import NO_FORK

AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


@cache
def ask_in_another_process(*settings: str | None) -> str:
    """`settings` are those on which the answer depends."""
    with NO_FORK:
        process = subprocess.Popen(
            [sys.executable, "-P", "-S", _cuda.__file__], stdout=subprocess.PIPE, text=True
        )
    return process.communicate()[0]


def find_nvidia_chip() -> str:
    if not (driver := _cuda.open_driver()):
        return ""
    if (chip := _cuda.ask_chip(driver)) is not None:
        return chip
    settings = map(os.environ.get, ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"))
    return ask_in_another_process(*settings)


def find_amd_chip(nodes: Path = AMD_NODES) -> str:
    """The kernel lists CPUs there too, with the version 0. A container may hide some nodes."""
    for node in sorted(nodes.glob("*/properties"), key=lambda path: int(path.parent.name)):
        try:
            found = re.search(r"gfx_target_version ([1-9]\d*)(\d\d)(\d\d)\b", node.read_text())
        except PermissionError:
            continue
        if found:
            return f"gfx{found[1]}{int(found[2]):x}{int(found[3]):x}"
    return ""


def find_chip() -> str:
    """Empty if there is no GPU."""
    return find_nvidia_chip() or find_amd_chip()


def has_driver(target: str) -> bool:
    """Whether the vendor of `target` has its driver installed. This touches no GPU."""
    if target.startswith("sm"):
        return bool(_cuda.open_driver())
    return target.startswith("gfx") and bool(find_amd_chip())
