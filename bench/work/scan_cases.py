"""Drawn scans, top-k, sorts and scatters, in the words of torch-mlir."""

import math
import random
from dataclasses import dataclass

GROUPS = ("cumsum", "topk", "sort", "scatter")
MOST_ELEMENTS = 2**27
ORDER = """{{
^bb0(%a: {of}, %b: {of}, %i: i64, %j: i64):
  %first = arith.cmpf oge, %a, %b : {of}
  tm_tensor.yield %first : i1
}}"""
SUM = """{{
^bb0(%a: {of}, %b: {of}):
  %sum = arith.addf %a, %b : {of}
  tm_tensor.yield %sum : {of}
}}"""


@dataclass(frozen=True)
class Case:
    """For a scatter, `shape` is that of the updates, and `number` counts the table's rows.

    Otherwise `number` is the axis of a scan, or the k of a top-k.
    """

    work: str
    element: str
    shape: tuple[int, int]
    number: int = 0

    @property
    def group(self) -> str:
        return "scatter" if self.work in ("index_add", "embedding") else self.work

    @property
    def name(self) -> str:
        return f"{self.work}-{self.element}-{self.shape[0]}x{self.shape[1]}-{self.number}"

    def spell_type(self, *shape: int, element: str = "") -> str:
        return f"tensor<{''.join(f'{size}x' for size in shape)}{element or self.element}>"

    def spell_scan(self, attributes: str) -> str:
        x, total = self.spell_type(*self.shape), self.spell_type(self.shape[1 - self.number])
        return f"""func.func @f(%x: {x}) -> {x} {{
            %total = tensor.empty() : {total}
            %y:2 = tm_tensor.scan {attributes} dimension({self.number}) inclusive(true) ins(%x : {x})
                outs(%x, %total : {x}, {total}) {SUM.format(of=self.element)} -> {x}, {total}
            return %y#0 : {x}
        }}"""

    def spell_sort(self) -> str:
        kept = self.shape[0], self.number or self.shape[1]
        x, ids = (self.spell_type(*self.shape, element=of) for of in (self.element, "i64"))
        y, at = (self.spell_type(*kept, element=of) for of in (self.element, "i64"))
        return f"""func.func @f(%x: {x}) -> ({y}, {at}) {{
            %ids = tensor.generate {{
            ^bb0(%i: index, %j: index):
              %id = arith.index_cast %j : index to i64
              tensor.yield %id : i64
            }} : {ids}
            %s:2 = tm_tensor.sort dimension(1) outs(%x, %ids : {x}, {ids})
                {ORDER.format(of=self.element)} -> {x}, {ids}
            %y = tensor.extract_slice %s#0[0, 0]{list(kept)}[1, 1] : {x} to {y}
            %at = tensor.extract_slice %s#1[0, 0]{list(kept)}[1, 1] : {ids} to {at}
            return %y, %at : {y}, {at}
        }}"""

    def spell_scatter(self, attributes: str) -> str:
        count, width = self.shape
        table, rows = self.spell_type(self.number, width), self.spell_type(count, 1, width)
        ids, updates = self.spell_type(count, 1, element="i64"), self.work == "index_add"
        return f"""func.func @f(%rows: {rows}, %ids: {ids}
                {f", %old: {table} {{lane.donate = 0}}" * updates}) -> {table} {{
            {f"%old = arith.constant dense<0.0> : {table}" * (not updates)}
            %new = tm_tensor.scatter {attributes} {{dimension_map = array<i64: 0>}}
                unique_indices(false) ins(%rows, %ids : {rows}, {ids}) outs(%old : {table})
                {SUM.format(of=self.element)} -> {table}
            return %new : {table}
        }}"""

    def spell(self, schedule: str = "") -> str:
        attributes = f"{{lane.schedule = {{{schedule}}}}}" * bool(schedule)
        if self.group == "scatter":
            return self.spell_scatter(attributes)
        return self.spell_scan(attributes) if self.work == "cumsum" else self.spell_sort()


def draw_size(rng: random.Random, least: int, most: int) -> int:
    """Even in the logarithm. Half of the sizes are round."""
    size = round(2 ** rng.uniform(math.log2(least), math.log2(most)))
    unit = 2 ** max(size.bit_length() - 3, 0) if rng.random() < 0.5 else 1
    return size // unit * unit


def draw_case(rng: random.Random, group: str, element: str) -> Case:
    while True:
        rows, length = draw_size(rng, 1, 2**20), draw_size(rng, 8, 2**27)
        if group == "scatter":
            work, table = rng.choice(["index_add", "embedding"]), draw_size(rng, 8, 2**17)
            if max(rows, table) * length <= MOST_ELEMENTS:
                return Case(work, element, (rows, length), table)
        elif rows * length <= MOST_ELEMENTS:
            if group == "cumsum" and rng.random() < 1 / 3:
                return Case(group, element, (length, rows), 0)
            numbers = {"cumsum": 1, "topk": draw_size(rng, 1, min(length, 256)), "sort": 0}
            return Case(group, element, (rows, length), numbers[group])


def draw_cases(seed: int, each: int) -> list[Case]:
    return [
        draw_case(random.Random(f"{seed} {group} {n}"), group, ("f32", "bf16")[n % 2])
        for group in GROUPS
        for n in range(each)
    ]
