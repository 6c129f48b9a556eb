from typing import Any

class Error(Exception): ...

class Parameter:
    is_array: bool
    is_written: bool
    is_dense: bool
    donation: int
    dtype: str
    shape: list[int | None]
    strides: list[int | None]

class Signature:
    name: str
    is_kernel: bool
    parameters: list[Parameter]
    values: list[Parameter]
    results: int
    sizes_symbol: str
    size_sources: list[int]

def read_signatures(text: str) -> list[Signature]: ...
def write_changes(address: int, before: bytes, after: bytearray) -> None: ...

class Library:
    signatures: str
    def __init__(self, path: str, hip_runtime: str) -> None: ...

class Function:
    signature: Signature
    def __init__(self, signature: Signature, program: object) -> None: ...
    def __call__(
        self,
        *arguments: Any,
        grid: int | tuple[int, ...] = ...,
        block: int | tuple[int, ...] = ...,
    ) -> Any: ...
