"""Compiles kernels with stock MLIR's best pipeline for cross-lane ops."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from counts.assembly import run

PROMOTE = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %kernels = transform.structured.match ops{["gpu.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %kernels {
      transform.apply_patterns.gpu.gpu_shuffle_to_amdgpu chipset = "CHIP"
    } : !transform.any_op
    transform.yield
  }
}"""


def tool(name: str) -> str:
    return shutil.which(f"{name}-22") or name


def to_assembly(module: str, chip: str) -> str | None:
    """None if stock MLIR or LLVM fails on `module`."""
    is_amd = chip.startswith("gfx")
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "promote.mlir")
        script.write_text(PROMOTE.replace("CHIP", chip))
        reduce = "expand-to-shuffles" + f" target={chip}" * is_amd
        passes = [
            f"--test-gpu-subgroup-reduce-lowering={reduce}",
            "--lower-affine",
            "--canonicalize",
            "--convert-scf-to-cf",
        ]
        if is_amd:
            wave64 = str(chip.startswith("gfx9")).lower()
            passes += [
                f"--transform-preload-library=transform-library-paths={script}",
                "--transform-interpreter",
                f"--convert-gpu-to-rocdl=chipset={chip}",
                f"--rocdl-attach-target=chip={chip} O=3 wave64={wave64}",
            ]
        else:
            passes += [
                "--convert-gpu-to-nvvm",
                f"--nvvm-attach-target=chip=sm_{chip[2:]} features=+ptx80 O=3",
            ]
        passes += ["--reconcile-unrealized-casts", "--gpu-module-to-binary=format=isa"]
        try:
            text = run([tool("mlir-opt"), *passes], module)
        except subprocess.CalledProcessError:
            return None
    first, *escaped = text.split('assembly = "')[1].split('"')[0].split("\\")
    return first + "".join(chr(int(part[:2], 16)) + part[2:] if part else "" for part in escaped)
