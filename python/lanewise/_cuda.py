"""Asks NVIDIA's driver for the chip. Run as a script, it starts the driver and prints that."""

import ctypes

NOT_INITIALIZED, CAPABILITY_MAJOR, CAPABILITY_MINOR = 3, 75, 76


def open_driver() -> ctypes.CDLL | None:
    """This does not start it."""
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def ask_chip(driver: ctypes.CDLL) -> str | None:
    """That of the thread's current device, or else of the first. None before the driver starts."""
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    # With no current context, this leaves 0.
    if driver.cuCtxGetDevice(ctypes.byref(device)) == NOT_INITIALIZED:
        return None
    for part, attribute in ((major, CAPABILITY_MAJOR), (minor, CAPABILITY_MINOR)):
        if driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, device):
            return ""
    return f"sm{major.value}{minor.value}"


if __name__ == "__main__" and (found := open_driver()) and not found.cuInit(0):
    print(ask_chip(found) or "", end="")
