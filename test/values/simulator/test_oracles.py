"""The simulator and the enums, against tables that third-party tools made.

The tables are not part of the repository. LANEWISE_TABLES names their folder.
"""

import csv
import os
import re
import unittest
from pathlib import Path

from harness import BIN, ROOT, Kernel, Target, tool
from kinds import Type

TABLES = Path(os.environ.get("LANEWISE_TABLES", ROOT.parent / "shared"))
I32 = Type("i32")
# Lane n holds FIRST + n, so that no lane's value is zero.
FIRST, OLD = 1000, 7777

DPP_CODES = {
    "row_shl": 0x100, "row_shr": 0x110, "row_ror": 0x120, "wave_shl": 0x12F, "wave_rol": 0x133,
    "wave_shr": 0x137, "wave_ror": 0x13B, "row_mirror": 0x140, "row_half_mirror": 0x141,
    "row_share": 0x150, "row_newbcast": 0x150, "row_xmask": 0x160,
}  # fmt: skip


def read(name):
    if not (TABLES / name).exists():
        raise unittest.SkipTest(f"there is no {name}; set LANEWISE_TABLES to its folder")
    with (TABLES / name).open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def find(pattern, text, default=None):
    found = re.search(pattern, text)
    return int(found[1], 0) if found else default


def pack(text, bits):
    numbers = re.search(r":\[(.*?)\]", text)[1].split(",")
    return sum(int(number) << bits * place for place, number in enumerate(numbers))


def dpp_code(text):
    name, number = re.search(r" (quad_perm|(?:row|wave)_(?!mask)\w+):?(\d*)", text).groups()
    if name == "quad_perm":
        return pack(text, 2)
    if name == "row_bcast":
        return 0x142 + (number == "31")
    return DPP_CODES[name] + int(number or 0)


class Instructions:
    """Spells lines of assembly as calls of LLVM's intrinsics."""

    def __init__(self, kernel):
        self.kernel, self.lanes = kernel, range(kernel.wave)
        self.value = kernel.load(I32, [FIRST + lane for lane in self.lanes])
        self.old = kernel.constant(OLD)

    def call(self, name, *arguments, result="i32"):
        types = ["i1" if isinstance(a, bool) else "i32" for a in arguments]
        values = [
            a if isinstance(a, str) else self.kernel.constant(int(a), of)
            for a, of in zip(arguments, types, strict=True)
        ]
        return self.kernel.emit(
            f'llvm.call_intrinsic "llvm.amdgcn.{name}"({", ".join(values)})'
            f" : ({', '.join(types)}) -> {result}"
        )

    def dpp(self, text):
        if "dpp8" in text:
            return self.call("mov.dpp8", self.value, pack(text, 3))
        masks = [find(name + r"_mask:(\w+)", text) for name in ("row", "bank")]
        return self.call(
            "update.dpp", self.old, self.value, dpp_code(text), *masks, "bound_ctrl" in text
        )

    def permlane(self, text):
        name = re.match(r"v_(\w+)_b32", text)[1].replace("_", ".")
        flags = [bool(find(p, text, 0)) for p in (r"op_sel:\[(\d)", r"op_sel:\[\d,(\d)")]
        if name.endswith("swap"):
            pair = "!llvm.struct<(i32, i32)>"
            second = self.kernel.load(I32, [FIRST + 100 + lane for lane in self.lanes])
            both = self.call(name, self.value, second, *flags, result=pair)
            shown = find(r"shows op(\d)", text)
            return self.kernel.emit(f"llvm.extractvalue {both}[{shown}] : {pair}")
        if name.endswith("var"):
            mask = find(r"id\^(\d+)", text)
            selectors = [self.kernel.load(I32, [lane ^ mask for lane in self.lanes])]
        else:
            selectors = [find(half + r"=(\w+)", text) for half in ("lo", "hi")]
        return self.call(name, self.old, self.value, *selectors, *flags)

    def permute(self, text):
        how, number = re.search(r"id (xor|add|mul) (-?\d+)", text).groups()
        lanes = [getattr(int, f"__{how}__")(lane, int(number)) for lane in self.lanes]
        name = re.match(r"(\w+)_b32", text)[1].replace("_", ".")
        return self.call(name, self.kernel.load(I32, [4 * lane for lane in lanes]), self.value)

    def swizzle(self, text):
        return self.call("ds.swizzle", self.value, find(r"offset=(\w+)", text))

    def readlane(self, text):
        return self.call("readlane", self.value, find(r"v\d+, (\d+)", text))

    def emit(self, text):
        [kind] = re.findall(r"dpp|permlane|permute|swizzle|readlane", text.split()[0])
        # What comes from an inactive lane is undefined until it is frozen.
        return self.kernel.emit(f"llvm.freeze {getattr(self, kind)(text)} : i32")


def expected_value(cell):
    return FIRST + int(cell) if cell.isdigit() else {"zero": 0, "old": OLD, "-": None}[cell]


class OracleTest(unittest.TestCase):
    def test_lane_maps(self):
        rows = read("oracles/lane_maps.tsv")
        for chip in sorted({row["chip"] for row in rows}):
            target = Target.parse(chip)
            kernel = Kernel(target, chip, block=(target.wave, 1, 1), assembles=False)
            instructions = Instructions(kernel)
            for row in (row for row in rows if row["chip"] == chip):
                text = row["instruction"]
                kernel.begin_if([n % 4 != 1 or "inactive" not in text for n in range(target.wave)])
                result, kernel.last_op = instructions.emit(text), f"{chip}: {text}"
                kernel.expect(result, I32, list(map(expected_value, row["map"].split())))
                kernel.end()
            kernel.check()

    def test_enum_spellings_and_values(self):
        rows = read("enums.tsv")
        attributes = [f"#lane.{row['mnemonic']}<{row['spelling']}>" for row in rows]
        text = tool(
            "lane-opt", stdin=f"module attributes {{test.all = [{','.join(attributes)}]}} {{}}"
        )
        self.assertEqual(re.findall(r"#lane\.\w+<\w+>", text.stdout), attributes)
        header = (BIN.parent / "include/lanewise/Dialect/LaneEnums.h.inc").read_text()
        for row in rows:
            cases = re.search(
                rf"enum class {row['enum']} : uint{row['bits']}_t {{(.*?)}}", header, re.S
            )
            self.assertIn(f" {row['python_case']} = {row['value']},", cases[1], row)
