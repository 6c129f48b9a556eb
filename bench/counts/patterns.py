"""What common lane patterns cost on each chip, for Lanewise and for stock MLIR."""

from counts.assembly import compile_to_assembly, count, kernel
from rivals import stock

CHIPS = {"gfx942": 64, "gfx950": 64, "gfx1100": 32, "gfx1250": 32, "sm90": 32}


def shuffle(mode: str, offset: str) -> str:
    """`offset` is an affine expression of the lane `i` and the wave size WAVE."""
    return f"""%lane = gpu.lane_id
    %index = affine.apply affine_map<(i) -> ({offset})>(%lane)
    %offset = arith.index_cast %index : index to i32
    %width = arith.constant WAVE : i32
    %r, %ok = gpu.shuffle {mode} %v, %offset, %width : f32"""


PATTERNS = {
    **{f"xor {n}": shuffle("xor", str(n)) for n in (1, 4, 8, 16)},
    "up 1": shuffle("up", "1"),
    "down 1": shuffle("down", "1"),
    "rotate by 1": shuffle("idx", "(i + 1) mod WAVE"),
    "broadcast lane 3": shuffle("idx", "3"),
    "broadcast in each 16": shuffle("idx", "i - i mod 16 + 3"),
    "reverse each 8": shuffle("idx", "i + 7 - 2 * (i mod 8)"),
    "rotate each 16 by 5": shuffle("idx", "i - i mod 16 + (i + 5) mod 16"),
    "reverse the wave": shuffle("idx", "WAVE - 1 - i"),
    "transpose each 4 x 4": shuffle("idx", "i - i mod 16 + i mod 4 * 4 + (i mod 16) floordiv 4"),
    "5 i mod wave": shuffle("idx", "i * 5 mod WAVE"),
}


def count_pattern(body: str, chip: str) -> str:
    cells = []
    for compile_one in (compile_to_assembly, stock.to_assembly):
        with_op, without = (compile_one(kernel(b, "f32"), chip) for b in (body, ""))
        counts = count(with_op) - count(without) if with_op and without else None
        cells.append(str(counts.cross if counts and chip.startswith("sm") else counts or "fails"))
    return "**{}** ({})".format(*cells)


def count_patterns() -> dict[str, dict[str, str]]:
    return {
        name: {
            chip: count_pattern(body.replace("WAVE", str(wave)), chip)
            for chip, wave in CHIPS.items()
        }
        for name, body in PATTERNS.items()
    }
