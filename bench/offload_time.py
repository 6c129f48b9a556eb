#!/usr/bin/env python3
"""Times lane-compile --offload on programs of some size, and of ten times that size."""

import argparse
import os
import random
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from compile_time import measure
from counts.assembly import BIN
from work.linalg_cases import Case

ROWS, WIDTH, INNER = 128, 384, 1536


def write_encoder(layers: int) -> str:
    """Each layer is two products, a GELU and a layer norm, with weights of its own."""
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


def write_function(types: list[str], lines: list[str], result: str) -> str:
    """The arguments are %a0 and so on, and the last line gives the result."""
    arguments = ", ".join(f"%a{n}: {of}" for n, of in enumerate(types))
    body, last = "\n".join(lines), lines[-1].split()[0]
    return f"func.func @f({arguments}) -> {result} {{\n{body}\nreturn {last} : {result}\n}}"


def write_chain(ops: int) -> str:
    of, names = "tensor<4096xf32>", ["%a0", *(f"%x{n}" for n in range(ops))]
    lines = [f"%x{n} = arith.{('mulf', 'addf')[n % 2]} {names[n]}, %a1 : {of}" for n in range(ops)]
    return write_function([of, of], lines, of)


def write_concatenation(parts: int) -> str:
    types, whole = ["tensor<4x256xf32>"] * parts, f"tensor<{4 * parts}x256xf32>"
    names = ", ".join(f"%a{n}" for n in range(parts))
    line = f"%x = tensor.concat dim(0) {names} : ({', '.join(types)}) -> {whole}"
    return write_function(types, [line], whole)


def write_insertions(parts: int) -> str:
    part, whole = "tensor<4x256xf32>", f"tensor<{4 * parts}x256xf32>"
    lines = [f"%x0 = tensor.empty() : {whole}"] + [
        f"%x{n + 1} = tensor.insert_slice %a{n} into %x{n}[{4 * n}, 0][4, 256][1, 1]"
        f" : {part} into {whole}"
        for n in range(parts)
    ]
    return write_function([part] * parts, lines, whole)


def write_products(widths: list[int]) -> str:
    """Each product has an argument for its weights."""
    values = [f"tensor<{ROWS}x{width}xbf16>" for width in widths]
    weights = [f"tensor<{depth}x{width}xbf16>" for depth, width in pairwise(widths)]
    lines = []
    for n, (before, after) in enumerate(pairwise(values)):
        lines += [
            f"%z{n} = arith.constant dense<0.0> : {after}",
            f"%x{n} = linalg.matmul ins({f'%x{n - 1}' if n else '%a0'}, %a{n + 1}"
            f" : {before}, {weights[n]}) outs(%z{n} : {after}) -> {after}",
        ]
    return write_function([values[0], *weights], lines, values[-1])


def write_optimizer(count: int) -> str:
    """Each parameter is updated in place, by a gradient of its own."""
    of = "tensor<64x64xf32>"
    arguments = [f"%w{n}: {of} {{lane.donate = {n}}}, %g{n}: {of}" for n in range(count)]
    body = "\n".join(f"%x{n} = arith.subf %w{n}, %g{n} : {of}" for n in range(count))
    names, types = ", ".join(f"%x{n}" for n in range(count)), ", ".join([of] * count)
    return (
        f"func.func @f({', '.join(arguments)}) -> ({types}) {{\n{body}\nreturn {names} : {types}}}"
    )


def write_cache(layers: int) -> str:
    """Each layer reads its part of one donated cache, and writes a token into that."""
    token, cache = "tensor<64xf32>", f"tensor<{layers}x16x64xf32>"
    lines = []
    for n in range(layers):
        lines += [
            f"%k{n} = tensor.extract_slice %c{n}[{n}, 0, 0][1, 1, 64][1, 1, 1] : {cache} to {token}",
            f"%x{n + 1} = arith.addf %x{n}, %k{n} : {token}",
            f"%c{n + 1} = tensor.insert_slice %x{n + 1} into %c{n}[{n}, %at, 0][1, 1, 64][1, 1, 1]"
            f" : {token} into {cache}",
        ]
    head = f"func.func @f(%c0: {cache} {{lane.donate = 0}}, %x0: {token}, %at: index) -> {cache} {{"
    return "\n".join([head, *lines, f"return %c{layers} : {cache}", "}"])


# How to write each program, and its smaller size.
PROGRAMS: dict[str, tuple[Callable[[int], str], int]] = {
    "encoder": (write_encoder, 6),
    "elementwise": (write_chain, 1000),
    "concatenation": (write_concatenation, 1000),
    "insert_slice": (write_insertions, 1000),
    "optimizer": (write_optimizer, 500),
    "cache": (write_cache, 100),
    "equal-matmuls": (lambda count: write_products([128] * (count + 1)), 100),
    "distinct-matmuls": (
        lambda count: write_products([128 + 1600 * n // count for n in range(count + 1)]),
        10,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="sm90")
    parser.add_argument("--program", action="append", choices=PROGRAMS, help="default: all")
    options = parser.parse_args()
    flags = ["--offload", "--target", options.target, "--emit=shared", "-o", os.devnull]
    print("| Program | n | Processor, s | MB | At 10 n, s | MB | Growth of time | Of memory |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.mlir")
        for name in options.program or PROGRAMS:
            write, size = PROGRAMS[name]
            costs = []
            for own in (size, 10 * size):
                source.write_text(write(own))
                costs.append(measure(BIN / "lane-compile", source, *flags)[:2])
            cells = [f"{seconds:.1f} | {megabytes:.0f}" for seconds, megabytes in costs]
            cells += [f"{large / small:.1f}" for small, large in zip(*costs, strict=True)]
            print(f"| {name} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
