"""Upper limits on final machine code."""

import re
import sys
import unittest

from harness import ROOT

sys.path.insert(0, str(ROOT / "bench"))
from counts.assembly import compile_to_assembly, count, kernel, measure  # noqa: E402


def shuffle(mode, offset):
    return f"%n = arith.constant {offset} : i32\n%r, %ok = lane.shuffle {mode} %v, %n : f32"


def separately(op, number, of="f32"):
    lines = [
        f"%x{n} = vector.extract %v[{n}] : {of} from vector<{number}x{of}>\n%r{n} = {op.replace('%v', f'%x{n}')}"
        for n in range(number)
    ]
    results = ", ".join(f"%r{n}" for n in range(number))
    return "\n".join([*lines, f"%r = vector.from_elements {results} : vector<{number}x{of}>"])


V8, V32 = "vector<8xf32>", "vector<32xf32>"
ARG_MAX = """%i = arith.index_cast %t : index to i32
%b, %a = lane.arg_reduce maxnumf %v, %i : f32, i32
%f = arith.bitcast %a : i32 to f32
%r = arith.addf %b, %f : f32"""

# Cross-lane / of which through LDS / all vector ALU, on each group of chips.
AMD_CHIPS = [("gfx90a", "gfx942"), ("gfx950",), ("gfx1100", "gfx1250")]
AMD = [
    *[(shuffle("xor", n), "f32", "1/0/3 1/0/3 1/0/3") for n in (1, 2, 8)],
    (shuffle("xor", 4), "f32", "2/0/4 2/0/4 1/0/3"),
    (shuffle("xor", 16), "f32", "1/1/2 1/0/5 1/0/3"),
    *[(shuffle(mode, 1), "f32", "1/0/4 1/0/4 2/0/6") for mode in ("up", "down")],
    ("%r = lane.reduce add %v : f32", "f32", "7/0/10 7/0/12 5/0/8"),
    ("%r = gpu.subgroup_reduce add %v : (f32) -> f32", "f32", "7/0/10 7/0/12 5/0/8"),
    ("%r = lane.reduce add %v cluster(size = 16) : f32", "f32", "4/0/6 4/0/6 4/0/6"),
    ("%r = lane.reduce maxnumf %v : f32", "f32", "7/0/16 7/0/16 5/0/16"),
    ("%r = lane.reduce maxnumf %v fastmath<nnan> : f32", "f32", "7/0/10 7/0/12 5/0/8"),
    (f"%r = lane.reduce add %v : {V8}", V8, "18/2/46 18/0/38 17/0/36"),
    (separately("lane.reduce add %v fastmath<reassoc> : f32", 8), V8, "18/2/46 18/0/38 17/0/36"),
    ("%r = lane.scan add %v : i32", "i32", "6/0/8 6/0/8 6/0/8"),
    ("%r = lane.scan add %v fastmath<nsz> : f32", "f32", "6/0/12 6/0/12 6/0/10"),
    ("%r = lane.scan add %v : f32", "f32", "6/0/20 6/0/20 6/0/18"),
]

SCRAMBLE = "[5, 0, 7, 7, 2, 1, 3, 12, 9, 4, 15, 8, 6, 14, 10, 11]"
NVIDIA = [
    *[
        (f"%r = lane.permute %v {SCRAMBLE} : {of}", of, 1)
        for of in ("f32", "vector<2xf16>", "vector<4xi8>")
    ],
    (separately(f"lane.permute %v {SCRAMBLE} : i8", 4, "i8"), "vector<4xi8>", 1),
    ("%r = lane.permute %v [1, 0] : vector<3xf16>", "vector<3xf16>", 2),
    ("%r = lane.permute %v [1, 0] : i128", "i128", 4),
    *[
        (f"%r = lane.reduce {kind} %v : i32", "i32", 1)
        for kind in ("add", "minsi", "maxui", "and", "or", "xor")
    ],
    *[
        (f"%r = lane.reduce {kind} %v : f32", "f32", 1)
        for kind in ("maxnumf", "minnumf", "maximumf")
    ],
    (ARG_MAX, "f32", 2),
    ("%r = lane.reduce add %v : i64", "i64", 3),
    ("%r = lane.reduce add %v : f32", "f32", 5),
    ("%r = lane.scan add %v : f32", "f32", 5),
    (f"%r = lane.reduce add %v : {V8}", V8, 17),
    (separately("lane.reduce add %v : f32", 8), V8, 17),
    ("%r = lane.sort %v : i32", "i32", 15),
    (f"%r = lane.relayout %v row_major to col_major : {V32}", V32, 62),
]


class BudgetTest(unittest.TestCase):
    def test_amd(self):
        for body, of, budgets in AMD:
            for chips, budget in zip(AMD_CHIPS, budgets.split(), strict=True):
                for chip in chips:
                    with self.subTest(body=body[-70:], chip=chip):
                        found = measure(body, of, chip)
                        limits = zip(
                            (found.cross, found.lds, found.valu),
                            map(int, budget.split("/")),
                            strict=True,
                        )
                        self.assertTrue(
                            found.cross and all(n <= limit for n, limit in limits),
                            f"{found} > {budget}",
                        )

    def test_nvidia(self):
        for body, of, budget in NVIDIA:
            for chip in ("sm80", "sm90", "sm100"):
                with self.subTest(body=body[-70:], chip=chip):
                    self.assertIn(measure(body, of, chip).cross, range(1, budget + 1))

    def test_moves_fold_into_the_adds(self):
        for chip in ("gfx942", "gfx1100"):
            source = kernel("%r = lane.reduce add %v cluster(size = 16) : f32", "f32")
            self.assertEqual(
                re.findall(r"v_\w+_dpp", compile_to_assembly(source, chip)), ["v_add_f32_dpp"] * 4
            )

    def test_independent_chains_need_no_wait_states(self):
        for op in ("lane.scan add %v : i32", "lane.scan maxsi %v : i32"):
            self.assertLessEqual(
                measure(separately(op, 8, "i32"), "vector<8xi32>", "gfx942").wait_states, 0
            )

    def test_flags_are_counted_by_ballot(self):
        body = "%p = arith.trunci %v : i32 to i1\n%f = arith.extui %p : i1 to i32\n%r = lane.scan add %f : i32"
        for chip, instruction in [("gfx942", "v_mbcnt"), ("sm90", "popc")]:
            assembly = compile_to_assembly(kernel(body, "i32"), chip)
            self.assertIn(instruction, assembly)
            self.assertEqual(count(assembly).cross, 0)

    def test_no_broadcast_for_one_user(self):
        body = """%s = lane.reduce add %v : f32
            %last = arith.constant 63 : index
            %lane = gpu.lane_id
            %p = arith.cmpi eq, %lane, %last : index
            scf.if %p { memref.store %s, %in[%t] : memref<256xf32> }
            %r = arith.negf %v : f32"""
        self.assertEqual(measure(body, "f32", "gfx942").cross, 6)

    def test_tables_and_relayouts_touch_no_memory(self):
        bodies = [(f"%r = lane.permute %v {SCRAMBLE} : f32", "f32")]
        bodies += [
            (f"%r = lane.relayout %v row_major to col_major : vector<{n}xf32>", f"vector<{n}xf32>")
            for n in (3, 8)
        ]
        for body, of in bodies:
            for chip in ("gfx942", "gfx1100", "sm90"):
                assembly = compile_to_assembly(kernel(body, of), chip)
                self.assertNotRegex(
                    assembly,
                    r"scratch_(load|store)|ds_(read|write|load|store)|movrel|gpr_idx|\.local|\.shared|\.const|s_getpc",
                )
