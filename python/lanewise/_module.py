"""The two ways to get a module, and the module itself."""

import os
import re
from pathlib import Path
from typing import Protocol

from lanewise._compiler import Request
from lanewise._native import Function, read_signatures
from lanewise._programs import CompiledProgram, Program


class MlirModule(Protocol):
    """A module or an op of any build of MLIR's Python bindings."""

    @property
    def operation(self) -> object: ...


class Module:
    """Its attributes are the public host functions and the kernels of a program.

    `module["name"]` serves for a name that Python cannot spell, or that a method has.
    """

    def __init__(self, program: Program) -> None:
        signatures = read_signatures(program.signatures)
        helpers = {signature.sizes_symbol for signature in signatures}
        self._program = program
        # A host function wins over a kernel of its name.
        self._functions = {
            signature.name: Function(signature, program)
            for signature in sorted(signatures, key=lambda own: not own.is_kernel)
            if signature.name not in helpers
        }
        taken = dir(self)
        vars(self).update({name: own for name, own in self._functions.items() if name not in taken})

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __getattr__(self, name: str) -> Function:
        known = ", ".join(vars(self).get("_functions", ())) or "none"
        raise AttributeError(f"the module has no public function '{name}'; it has {known}")

    def __repr__(self) -> str:
        return f"<lanewise.Module with {', '.join(self._functions) or 'no function'}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the shared library that `lanewise.load` and `lane-launch` open."""
        self._program.save(Path(path))


def is_path(text: str) -> bool:
    """MLIR on one line is blank or a comment, or else has one of the marks below."""
    if "\n" in text:
        return False
    if text.endswith((".mlir", ".mlirbc")) or os.path.isfile(text):
        return True
    return not re.search(r'^\s*($|//)|[{(=@"]', text)


def read_source(source: object) -> tuple[str, bytes]:
    """The name for locations, and the text or bytecode."""
    if isinstance(source, os.PathLike) or (isinstance(source, str) and is_path(source)):
        return os.fspath(source), Path(source).read_bytes()
    if isinstance(source, bytes | bytearray | memoryview):
        return "<source>", bytes(source)
    if hasattr(source, "operation"):
        # Text passes between versions of MLIR where bytecode does not.
        source = source.operation.get_asm(enable_debug_info=True)
    if isinstance(source, str):
        return "<source>", source.encode()
    raise TypeError(
        f"the source is a {type(source).__name__}; "
        "give MLIR as text or bytecode, a path, or a module of MLIR's Python bindings"
    )


def compile(
    source: str | bytes | os.PathLike[str] | MlirModule,
    target: str | None = None,
    *,
    offload: bool = False,
    tf32: bool = False,
    wave: int | None = None,
    explain: bool = False,
    line_tables: bool = False,
    max_steps: int | None = None,
) -> Module:
    """Compiles MLIR, or finds it in the cache. Raises `lanewise.Error` if it cannot.

    Args:
        source: Text, bytecode, a path, or a module of any MLIR Python binding. A string of one
            line is a path if it names a file, or cannot be MLIR.
        target: A chip such as `sm90` or `gfx942`. The default is the one that the source names,
            or else the GPU that is present, or else the simulator's `generic`.
        offload: Whether to turn `linalg` ops into fused kernels first.
        tf32: Whether offloaded products of f32 may use tf32.
        wave: 32 or 64, on the chips that have both.
        explain: Whether each choice of the compiler becomes a `Remark`.
        line_tables: Whether a profiler can show the source's lines.
        max_steps: The instructions after which the simulator gives up on a workgroup.
    """
    flags = {"target": target, "wave": wave, "offload": offload, "tf32": tf32}
    flags |= {"explain": explain, "g": line_tables}
    options = tuple(f"--{name}={value}" for name, value in flags.items() if value)
    return Module(CompiledProgram(Request(*read_source(source), options), target, max_steps))


def load(path: str | os.PathLike[str]) -> Module:
    """Opens a library from `Module.save` or `lane-compile --emit shared`. It runs on GPUs only."""
    return Module(Program(os.fspath(path), Path(path).read_bytes()))
