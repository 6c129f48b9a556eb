"""Counts the main loops of attention and its gradients beside Triton's, for chips that we cannot time."""

import tempfile
from pathlib import Path

from counts.assembly import BIN, ROOT, run
from counts.tiles import count_trip, read_gcn, read_sass
from rivals.triton_attention import compile_attention, compile_gradients

# Triton gets the example's own tiles: the subgroups, and the keys for each head size.
TILES = {
    "sm100": (8, {64: 128, 128: 128}),
    "sm103": (8, {64: 128, 128: 128}),
    "gfx90a": (4, {64: 64, 128: 32}),
    "gfx942": (4, {64: 64, 128: 32}),
    "gfx950": (4, {64: 64, 128: 32}),
    "gfx1250": (8, {64: 64, 128: 64}),
}
# The queries and keys of a step of the gradients on gfx942.
GRADIENT_TILES = {64: (32, 128), 128: (32, 64)}
KERNELS = {64: "small", 128: "large"}


def disassemble(cubin: bytes) -> str:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin)
        return run(["nvdisasm", "-c", file.name], "")


def compare(our_code: str, their_code: str) -> dict[str, str]:
    ours, theirs = count_trip(our_code), count_trip(their_code)
    return {
        "Lanewise": "{} + {}".format(*ours),
        "Triton": "{} + {}".format(*theirs),
        "Others, over Triton's": f"{ours[1] / theirs[1]:.2f}",
    }


def compile_example(name: str, chip: str) -> str:
    return run([BIN / "lane-compile", ROOT / f"examples/{name}.mlir", "--target", chip], "")


def attention_counts() -> dict[str, dict[str, str]]:
    rows = {}
    for chip, (subgroups, keys) in TILES.items():
        assembly = compile_example("attention", chip)
        read, decode = (read_gcn, bytes.decode) if "gfx" in chip else (read_sass, disassemble)
        for size, kernel in KERNELS.items():
            rival = compile_attention(chip, size, keys[size], subgroups)
            rows[f"{chip}, {size}"] = compare(read(assembly, kernel)[0], decode(rival))
    assembly = compile_example("attention_backward", "gfx942")
    for size, kernel in KERNELS.items():
        rival = compile_gradients("gfx942", size, *GRADIENT_TILES[size], warps=4)
        rows[f"gfx942, {size}, gradients"] = compare(read_gcn(assembly, kernel)[0], rival.decode())
    return rows
