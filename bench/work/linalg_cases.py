"""Draws the shapes at which plain linalg is timed, and spells each as a program."""

import math
import random
from dataclasses import dataclass
from pathlib import Path
from string import Template

Range = tuple[int, int]
# M, N and K. Squares draw M, and take N and K from near it.
PRODUCTS: dict[str, tuple[Range, Range, Range]] = {
    "squares": ((256, 3072), (256, 3072), (256, 3072)),
    "decoding": ((1, 64), (2048, 32768), (2048, 16384)),
    "short batches": ((64, 1024), (2048, 16384), (2048, 16384)),
    "training": ((2048, 32768), (512, 16384), (256, 8192)),
    "deep sums": ((64, 512), (64, 512), (16384, 131072)),
    "odd sizes": ((1000, 5000), (1000, 60000), (500, 5000)),
}
LAYERS = ("squares", "decoding", "short batches", "training")
WIDTHS, ELEMENTS = (8, 262144), (2**24, 2**26)


@dataclass(frozen=True)
class Case:
    """`work` names a template in linalg/. Weights are [N, K] if `order` is "nk"."""

    work: str
    kind: str
    m: int
    n: int
    k: int = 0
    element: str = "bf16"
    order: str = "nk"

    @property
    def name(self) -> str:
        depth = f"x{self.k}_{self.order}" if self.k else ""
        return f"{self.work}_{self.m}x{self.n}{depth}_{self.element}"

    @property
    def group(self) -> str:
        return self.work if self.work in ("gelu", "gated") else self.kind

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of each argument, and then of the result."""
        m, n, k = self.m, self.n, self.k
        weights = (n, k) if self.order == "nk" else (k, n)
        shapes: dict[str, list[tuple[int, ...]]] = {
            "matmul": [(m, k), weights, (m, n)],
            "gelu": [(m, k), weights, (n,), (m, n)],
            "gated": [(m, k), weights, weights, (m, n)],
            "softmax": [(m, n), (m, n)],
            "layer_norm": [(m, n), (n,), (n,), (m, n)],
            "rms_norm": [(m, n), (n,), (m, n)],
            "transpose": [(m, n), (n, m)],
            "column_sum": [(m, n), (n,)],
            "whole_sum": [(m, n), ()],
        }
        return shapes[self.work]

    def spell(self, name: str = "", dynamic: bool = False, schedule: str = "") -> str:
        sizes = {own: "?" if dynamic else getattr(self, own) for own in "mnk"}
        is_wide = self.element != "bf16"
        template = Path(__file__).parents[1] / "linalg" / f"{self.work}.mlir"
        return Template(template.read_text()).substitute(
            sizes,
            name=name or self.name,
            element=self.element,
            weights=f"tensor<{sizes[self.order[0]]}x{sizes[self.order[1]]}x{self.element}>",
            sum=self.element if is_wide else "f32",
            order=", ".join(self.order),
            column=self.order.index("n"),
            widen="tensor.cast" if is_wide else "arith.extf",
            narrow="tensor.cast" if is_wide else "arith.truncf",
            schedule=schedule and f"{{lane.schedule = {{{schedule}}}}}",
        )


def draw(rng: random.Random, bounds: Range, unit: int = 8) -> int:
    """Log-uniformly. Numbers below the unit stay as they are."""
    number = round(math.exp(rng.uniform(*map(math.log, bounds))))
    return number if number < unit else number - number % unit


def draw_product(rng: random.Random, work: str, kind: str, element: str = "bf16") -> Case:
    m, n, k = (draw(rng, bounds, 1 if kind == "odd sizes" else 8) for bounds in PRODUCTS[kind])
    if kind == "squares":
        n, k = (draw(rng, (m * 4 // 5, m * 5 // 4)) for _ in range(2))
    return Case(work, kind, m, n, k, element, order=rng.choice(["nk", "kn"]))


def draw_rows(rng: random.Random, count: int) -> list[Case]:
    """Each width comes from its own slice of the range. A quarter may be odd."""
    cases = []
    edges = [round(WIDTHS[0] * (WIDTHS[1] / WIDTHS[0]) ** (n / count)) for n in range(count + 1)]
    for number in range(count):
        n = draw(rng, (edges[number], edges[number + 1]), rng.choice([1, 8, 8, 8]))
        work, element = (
            ("softmax", "layer_norm", "rms_norm")[number % 3],
            ("f32", "bf16")[number % 2],
        )
        cases.append(Case(work, "rows", draw(rng, ELEMENTS) // n, n, element=element))
    return cases


def draw_cases(seed: int, each: int = 8) -> list[Case]:
    """`each` shapes of every kind of product, and other work in proportion."""
    rng = random.Random(seed)
    cases = [draw_product(rng, "matmul", kind) for kind in PRODUCTS for _ in range(each)]
    for work in ("gelu", "gated"):
        cases += [draw_product(rng, work, kind) for kind in LAYERS for _ in range(each // 4)]
    cases += draw_rows(rng, 9 * each // 2)
    for number in range(each // 2):
        work, element = ("softmax", "layer_norm")[number // 2 % 2], ("f32", "bf16")[number % 2]
        m, n = draw(rng, (1, 64), 1), draw(rng, (16384, WIDTHS[1]))
        cases.append(Case(work, "few rows", m, n, element=element))
    for work in ("transpose", "column_sum", "whole_sum"):
        for number in range(each):
            n = draw(rng, (64, WIDTHS[1]), rng.choice([1, 8, 8, 8]))
            m = draw(rng, ELEMENTS) // n // 8 * 8
            cases.append(Case(work, work, m, n, element=("f32", "bf16")[number % 2]))
    return cases


def rate(times: dict[str, float], ours: str = "Lanewise") -> float:
    """The speed of `ours`, over that of the best rival."""
    others = "Lanewise", "dynamic", "copy", "floor"
    return min(time for name, time in times.items() if name not in others) / times[ours]
