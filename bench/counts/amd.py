"""Instruction and wait-state counts on AMD, beside stock MLIR's and Triton's."""

import importlib.metadata
import importlib.util
import re

from counts.assembly import Counts, compile_to_assembly, count, kernel
from rivals import stock
from work.cases import CASES, Case, stock_scan

CHIPS = ("gfx942", "gfx950", "gfx1100", "gfx1250")
TRITON_TYPES = {"f32": "*fp32", "i32": "*i32", "i64": "*i64"}


def count_mlir(case: Case, body: str, chip: str, is_stock: bool) -> Counts | None:
    compile_one = stock.to_assembly if is_stock else compile_to_assembly
    with_op, without = (
        compile_one(kernel(b, case.type), chip) for b in (re.sub(r"%x\b", "%v", body), "")
    )
    return count(with_op) - count(without) if with_op and without else None


def triton_version() -> str | None:
    return importlib.metadata.version("triton") if importlib.util.find_spec("triton") else None


def count_triton(case: Case, chip: str, wave: int) -> Counts | None:
    if not triton_version():
        return None
    import triton
    from rivals import triton_kernels
    from triton.backends.compiler import GPUTarget

    def compile_one(work: str) -> Counts:
        constants = {"WORK": work, "WIDTH": case.width, "WAVE": wave}
        pointer = TRITON_TYPES[case.element]
        signature = {"source": pointer, "out": pointer} | dict.fromkeys(constants, "constexpr")
        aligned = {(n,): [["tt.divisibility", 16]] for n in (0, 1)}
        source = triton.compiler.ASTSource(triton_kernels.once, signature, constants, aligned)
        return count(
            triton.compile(source, GPUTarget("hip", chip, wave), {"num_warps": 1}).asm["amdgcn"]
        )

    return compile_one(case.work) - compile_one("") if case.work in triton_kernels.WORKS else None


def amd_counts() -> dict[str, dict[str, dict[str, str]]]:
    """For each chip, case and compiler: cross-lane / LDS / vector ALU + wait states."""
    results: dict[str, dict[str, dict[str, str]]] = {}
    for chip in CHIPS:
        wave = 64 if chip.startswith("gfx9") else 32
        for case in (own for own in CASES if "workgroup" not in own.lanewise):
            theirs = stock_scan(wave) if case.name == "scan" else case.stock
            if theirs and wave == 32:
                # The one pass that reaches the patterns takes the wave for 64.
                theirs = theirs.replace("uniform", "uniform cluster(size = 32)")
            counts = {
                "Lanewise": count_mlir(case, case.lanewise, chip, is_stock=False),
                "stock MLIR": count_mlir(case, theirs, chip, is_stock=True) if theirs else None,
                "Triton": count_triton(case, chip, wave),
            }
            results.setdefault(chip, {})[case.title] = {
                label: f"{found} + {max(found.wait_states, 0)}"
                for label, found in counts.items()
                if found
            }
    return results
