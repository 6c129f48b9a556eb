"""Compiles MLIR for NVIDIA's and AMD's GPUs, and calls it on the arrays of any framework.

    module = lanewise.compile(source, offload=True)
    c = module.matmul(a, b)

Arrays on a GPU run there. Arrays on the CPU, such as NumPy's, run on the simulator.
"""

# The native module would import this in its first call, which a fork could leave half done.
from lanewise import _frameworks  # noqa: F401
from lanewise._compiler import Remark
from lanewise._module import Module, compile, load
from lanewise._native import Error, Function
from lanewise._torch import export, torch_op

__all__ = ["Error", "Function", "Module", "Remark", "compile", "export", "load", "torch_op"]
