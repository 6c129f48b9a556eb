"""Calls a compiled library on PyTorch's CUDA tensors and stream, with no copy.

lane-compile examples/softmax.mlir --target sm90 --emit shared -o softmax.so
python3 examples/python/call_from_torch.py softmax.so
"""

import ctypes
import sys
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


if __name__ == "__main__":
    softmax = load(Path(sys.argv[1]), "softmax")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(4096, 1024, device="cuda")
        y = torch.empty_like(x)
        softmax(x, y)
        torch.testing.assert_close(y, x.softmax(1))
    print("the softmax matches PyTorch's")
