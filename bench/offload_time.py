#!/usr/bin/env python3
"""Times lane-compile --offload on an encoder of 6 layers and of 60, each with its own weights."""

import argparse
import os
import random
import tempfile
from pathlib import Path

from compile_time import measure
from counts.assembly import BIN
from work.linalg_cases import Case

ROWS, WIDTH, INNER = 128, 384, 1536


def write_program(layers: int) -> str:
    """Each layer is two products, a GELU and a layer norm."""
    steps = [
        Case("gelu", "", ROWS, INNER, WIDTH),
        Case("matmul", "", ROWS, WIDTH, INNER),
        Case("layer_norm", "", ROWS, WIDTH),
    ]
    types = [[f"tensor<{'x'.join(map(str, own))}xbf16>" for own in step.shapes] for step in steps]
    lines = [step.spell().replace("func.func", "func.func private") for step in steps]
    lines.append(f"func.func @f(%x0: {types[0][0]}) -> {types[0][0]} {{")
    for n in range(layers * len(steps)):
        step, (*inputs, result) = steps[n % len(steps)], types[n % len(steps)]
        names = [f"%w{n}_{own}" for own in range(1, len(inputs))]
        for name, shape, of in zip(names, step.shapes[1:], inputs[1:], strict=False):
            data = random.randbytes(2 * shape[0] * (shape[1:] or (1,))[0]).hex()
            lines.append(f'{name} = arith.constant dense<"0x{data}"> : {of}')
        signature = f"({', '.join(inputs)}) -> {result}"
        lines.append(f"%x{n + 1} = call @{step.name}(%x{n}, {', '.join(names)}) : {signature}")
    return "\n".join([*lines, f"return %x{layers * len(steps)} : {types[0][0]}", "}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="sm90")
    flags = ["--offload", "--target", parser.parse_args().target, "--emit=shared", "-o", os.devnull]
    with tempfile.TemporaryDirectory() as folder:
        for layers in (6, 60):
            source = Path(folder, "model.mlir")
            source.write_text(write_program(layers))
            seconds, megabytes, _ = measure(BIN / "lane-compile", source, *flags)
            print(f"{layers} layers: {seconds:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
