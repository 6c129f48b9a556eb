"""Calls a compiled library on PyTorch's CUDA tensors and stream, with no copy.

lane-compile examples/softmax.mlir --target sm90 --emit shared -o softmax.so
python3 examples/python/call_from_torch.py softmax.so
"""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path

import torch


def load(path: Path, name: str) -> Callable[..., None]:
    """The host function `name`, which takes a tensor for each of its memrefs."""
    library = ctypes.CDLL(str(path.resolve()))
    library.lanewise_take_error.restype = ctypes.c_char_p
    function = library[f"_mlir_ciface_{name}"]

    def call(*tensors: torch.Tensor) -> None:
        library.lanewise_set_stream(ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
        # MLIR's memref: two pointers, an offset, the sizes and the strides.
        memrefs = [[t.data_ptr(), t.data_ptr(), 0, *t.shape, *t.stride()] for t in tensors]
        function(*((ctypes.c_int64 * len(words))(*words) for words in memrefs))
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
