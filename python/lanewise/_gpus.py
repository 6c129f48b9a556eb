"""Finds the GPU that is present."""

import ctypes
import re
from pathlib import Path

AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


def find_nvidia_chip() -> str:
    """That of the thread's current device, or else of the first."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return ""
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0):
        return ""
    # With no current context, this leaves 0.
    driver.cuCtxGetDevice(ctypes.byref(device))
    for part, attribute in ((major, CAPABILITY_MAJOR), (minor, CAPABILITY_MINOR)):
        if driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, device):
            return ""
    return f"sm{major.value}{minor.value}"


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
