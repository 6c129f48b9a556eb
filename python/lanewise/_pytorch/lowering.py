"""Compiles an FX graph of ATen ops, by way of torch-mlir."""

import hashlib
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lanewise import _cache, _module
from lanewise._native import Error
from lanewise._pytorch.masks import simplify_masks
from lanewise._pytorch.nodes import find_frame
from lanewise._pytorch.precision import grant_contraction, round_bounds, widen
from lanewise._pytorch.reshapes import LEGAL_OPS, respell_views
from lanewise._pytorch.sinking import sink_gathers, sink_updates
from torch.fx import Graph
from torch_mlir import _mlir_libs, ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras.fx_importer import FxImporter

FUNCTION = "forward"
OPT = Path(_mlir_libs.__file__).with_name("torch-mlir-opt")
PIPELINE = (
    f"builtin.module(torchdynamo-export-to-torch-backend-pipeline{{backend-legal-ops={LEGAL_OPS}}},"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)
QUIET_SECONDS = 10


@contextmanager
def show_progress(work: str) -> Iterator[None]:
    start, done = time.monotonic(), threading.Event()

    def report() -> None:
        while not done.wait(QUIET_SECONDS):
            print(f"lanewise: {work}, for {time.monotonic() - start:.0f} s", file=sys.stderr)

    (reporter := threading.Thread(target=report)).start()
    try:
        yield
    finally:
        done.set()
        reporter.join()


def import_graph(graph: Graph, donations: dict[int, int]) -> bytes:
    """As text in the `torch` dialect."""
    for node in graph.nodes:
        node.meta["stack_trace"] = find_frame(node)
    torch_dialect.register_dialect(context := ir.Context())
    importer = FxImporter(context=context)
    try:
        function = importer.import_stateless_graph(graph, func_name=FUNCTION)
    except Exception as error:  # The importer refuses with errors of any class.
        raise Error(f"torch-mlir cannot import this: {error}") from error
    with context:
        marks: list[dict[str, Any]] = [{} for _ in function.arguments]
        for argument, result in donations.items():
            marks[argument]["lane.donate"] = ir.Attribute.parse(str(result))
        function.arg_attrs = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in marks])
    return importer.module.operation.get_asm(enable_debug_info=True, binary=True)


def lower_to_linalg(graph: Graph, donations: dict[int, int]) -> str:
    """torch-mlir runs in a process of its own, since some ops crash it."""
    simplify_masks(graph)
    sink_gathers(graph)
    sink_updates(graph, donations.values())
    respell_views(graph)
    round_bounds(graph)
    widen(graph)
    source = import_graph(graph, donations)

    def make() -> _cache.Entry:
        command = [str(OPT), f"--pass-pipeline={PIPELINE}", "--mlir-print-debuginfo"]
        command += ["--mlir-print-op-on-diagnostic=false"]
        result = subprocess.run(command, input=source, capture_output=True, check=False)
        if result.returncode:
            said = result.stderr.decode(errors="replace").partition("\n")[0].partition(": %")[0]
            raise Error(
                f"torch-mlir cannot lower this: {said if result.returncode > 0 else 'it crashed'}"
            )
        return _cache.Entry(result.stdout, "", [])

    key = version("torch-mlir"), PIPELINE, hashlib.sha256(source).hexdigest()
    return grant_contraction(_cache.fetch(key, make).code.decode())


def compile_graph(graph: Graph, donations: dict[int, int], **options: Any) -> _module.Module:
    """`donations` gives for an argument the result that is stored over it."""
    options.setdefault("tf32", torch.backends.cuda.matmul.fp32_precision == "tf32")
    with show_progress(f"lowering {len(graph.nodes)} ops to linalg"):
        text = lower_to_linalg(graph, donations)
    with (
        show_progress(f"making the kernels of {len(graph.nodes)} ops"),
        warnings.catch_warnings(record=True) as said,
    ):
        module = _module.compile(text, offload=True, **options)
    # A model repeats its layers, and so their remarks.
    for own in {str(own.message).partition("remark: ")[2]: own for own in said}.values():
        warnings.warn(own.message, stacklevel=1)
    return module
