"""Calls a compiled library through its C interface, as a C program would.

Nothing is checked, and results are passed in, so that no allocation is timed.
"""

import ctypes
from collections.abc import Callable
from pathlib import Path

import torch


def convert(value: torch.Tensor | int | float) -> object:
    """A tensor becomes a memref, an int an index, and a float an f32."""
    if not isinstance(value, torch.Tensor):
        return ctypes.c_int64(value) if isinstance(value, int) else ctypes.c_float(value)
    # MLIR's memref: two pointers, an offset, the sizes and the strides.
    words = [value.data_ptr(), value.data_ptr(), 0, *value.shape, *value.stride()]
    return (ctypes.c_int64 * len(words))(*words)


def load(path: Path, name: str) -> Callable[..., None]:
    """The host function `name`, which takes a tensor for each of its memrefs."""
    library = ctypes.CDLL(str(path.resolve()))
    library.lanewise_take_error.restype = ctypes.c_char_p
    function = library[f"_mlir_ciface_{name}"]

    def call(*arguments: torch.Tensor | int | float) -> None:
        library.lanewise_set_stream(ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
        function(*map(convert, arguments))
        if error := library.lanewise_take_error():
            raise RuntimeError(error.decode())

    return call
