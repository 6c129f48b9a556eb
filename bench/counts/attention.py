"""Counts the main loop of examples/attention.mlir beside Triton's, for chips that we cannot time."""

import tempfile
from pathlib import Path

from counts.assembly import BIN, ROOT, run
from counts.tiles import count_trip, read_gcn, read_sass
from rivals.triton_attention import compile_attention

# Triton gets the example's own tiles: the subgroups, and the keys for each head size.
TILES = {
    "sm100": (8, {64: 128, 128: 128}),
    "sm103": (8, {64: 128, 128: 128}),
    "gfx90a": (4, {64: 64, 128: 32}),
    "gfx942": (4, {64: 64, 128: 32}),
    "gfx950": (4, {64: 64, 128: 32}),
    "gfx1250": (8, {64: 64, 128: 64}),
}
KERNELS = {64: "small", 128: "large"}


def disassemble(cubin: bytes) -> str:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin)
        return run(["nvdisasm", "-c", file.name], "")


def attention_counts() -> dict[str, dict[str, str]]:
    rows = {}
    for chip, (subgroups, keys) in TILES.items():
        assembly = run(
            [BIN / "lane-compile", ROOT / "examples/attention.mlir", "--target", chip], ""
        )
        read, decode = (read_gcn, bytes.decode) if "gfx" in chip else (read_sass, disassemble)
        for size, kernel in KERNELS.items():
            ours = count_trip(read(assembly, kernel)[0])
            theirs = count_trip(decode(compile_attention(chip, size, keys[size], subgroups)))
            rows[f"{chip}, {size}"] = {
                "Lanewise": "{} + {}".format(*ours),
                "Triton": "{} + {}".format(*theirs),
                "Others for each matrix instruction": " and ".join(
                    f"{others / matrix:.1f}" for matrix, others in (ours, theirs)
                ),
                "Others, over Triton's": f"{ours[1] / theirs[1]:.2f}",
            }
    return rows
