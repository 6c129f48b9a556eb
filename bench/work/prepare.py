"""Compiles all that `measure` times. Needs the tools and nvcc, but no GPU."""

import subprocess
import sys
from pathlib import Path

from counts.assembly import BIN, ROOT, run
from rivals import stock
from work.cases import CASES, timed_kernel
from work.linalg_cases import Case

EXAMPLES = ("cumsum", "routing", "matmul_scaled", "matmul_int4", "matmul_grouped", "matmul_sparse")
VARIANTS = ("window", "bias", "cap", "decode")


def compile_library(source: str, chip: str, library: Path, *flags: str) -> None:
    run([BIN / "lane-compile", "--target", chip, *flags, "--emit=shared", "-o", library], source)


def prepare_matmul(folder: Path, chip: str) -> None:
    source = (ROOT / "examples/matmul.mlir").read_text()
    source = source.replace("!in = f16", "!in = bf16").replace("!out = f32", "!out = bf16")
    for name, target in (("matmul", chip), ("matmul_sm80", "sm80")):
        compile_library(source, target, folder / f"{name}.so")


def prepare_attention(folder: Path, chip: str) -> None:
    jobs: list[tuple[str, str, list[str]]] = [
        ("attention", chip, []),
        ("attention_sm80", "sm80", []),
    ]
    jobs += [(name, chip, [name]) for name in VARIANTS]
    for name, target, variants in jobs:
        source = run([sys.executable, ROOT / "examples/attention/variant.py", *variants], "")
        compile_library(source, target, folder / f"{name}.so")


def prepare_linalg(folder: Path, chip: str, cases: list[Case]) -> None:
    sources = {
        f"{work}_cases": "".join({case.spell() for case in cases if case.work == work})
        for work in {case.work for case in cases}
    }
    sources["matmul_dynamic"] = "".join(
        Case("matmul", "", 0, 0, 0, element, order).spell(f"matmul_{order}_{element}", dynamic=True)
        for order, element in {(case.order, case.element) for case in cases if case.k}
    )
    for name, source in sources.items():
        compile_library(source, chip, folder / f"{name}.so", "--offload")


def prepare(folder: Path, chip: str, cub: Path | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    arch = f"-arch=sm_{chip[2:]}"
    compile_with: list[str | Path] = [BIN / "lane-compile", "--target", chip]
    ours = "".join(timed_kernel(case, case.lanewise) for case in CASES)
    run([*compile_with, "--emit=bin", "-o", folder / "lanewise.cubin"], f"gpu.module @m {{{ours}}}")
    for name in EXAMPLES:
        compile_library((ROOT / f"examples/{name}.mlir").read_text(), chip, folder / f"{name}.so")
    adds = (ROOT / "bench/linalg/add.mlir").read_text()
    compile_library(adds, chip, folder / "add.so", "--offload")
    prepare_matmul(folder, chip)
    prepare_attention(folder, chip)

    theirs = "".join(timed_kernel(case, case.stock) for case in CASES if case.stock)
    ptx = stock.to_assembly(f"gpu.module @m {{{theirs}}}", chip)
    if ptx is None:
        raise SystemExit("error: stock mlir-opt failed; it needs CUDA_HOME, for libdevice")
    (folder / "stock.ptx").write_text(ptx)
    run(["ptxas", arch, folder / "stock.ptx", "-o", folder / "stock.cubin"], "")

    includes = [f"-I{cub}"] if cub else []
    command = [
        "nvcc",
        "-std=c++17",
        "-O3",
        arch,
        "-cubin",
        *includes,
        str(ROOT / "bench/rivals/cub.cu"),
    ]
    subprocess.run([*command, "-o", folder / "cub.cubin"], check=True)
