"""The code of tile kernels: that it needs each wait, and has no conflicts or spills."""

import os
import re
import shutil
import sys
import unittest

from harness import ROOT, lower_for_editing, split_by_target, tool
from tile_ops.matmul import MAJORS, TILE_TARGETS, Matmul

sys.path[:0] = [str(ROOT / "bench"), str(ROOT / "examples/attention")]
from counts.main_loop import COPY, MATRIX, find_trip  # noqa: E402
from counts.tiles import KERNELS, compile_matmul, find, read_gcn  # noqa: E402
from variant import combine  # noqa: E402

ARGUMENTS = [
    "--entry=k",
    "--arg=128x256xf16",
    "--arg=128x256xf16",
    "--arg=128x128xf16",
    "--arg=index=4",
]
# The best matrix instruction of each chip that LLVM has code for.
MATRIX_UNITS = {
    **dict.fromkeys(["sm75", "sm80", "sm120"], "mma.sync"),
    "sm90": "wgmma.mma_async",
    **dict.fromkeys(["sm100", "sm103"], "tcgen05.mma"),
    **dict.fromkeys(["gfx908", "gfx90a", "gfx942", "gfx950"], "v_mfma"),
    "gfx1250": "v_wmma",
}
IN_FLIGHT = "may still be writing"
# A chip, a pattern in its lowered code, what takes its place, and the report.
SABOTAGE = [
    ("sm80", r"nvvm.cp.async.wait.group \d", "nvvm.cp.async.wait.group 7", IN_FLIGHT),
    ("sm80", r"gpu.barrier", "", "barrier"),
    ("sm90", r"nvvm.mbarrier.try_wait.*", "arith.constant true", IN_FLIGHT),
    ("sm90", r"(nvvm.wgmma.wait.group.sync.aligned) 1", r"\1 7", "may still be reading"),
    ("sm90", r"(nvvm.wgmma.wait.group.sync.aligned) 0", r"\1 1", "still in flight"),
    ("sm90", r"nvvm.fence.proxy .*async.*", "", "no fence.proxy.async"),
    ("sm90", r"nvvm.mbarrier.arrive .*", "", "deadlock"),
    ("sm90", r"nvvm.cp.async.bulk.wait_group 0\n", "", "the workgroup ends while"),
    ("sm100", r"nvvm.mbarrier.try_wait.*", "arith.constant true", IN_FLIGHT),
    ("sm100", r"nvvm.tcgen05.dealloc.*", "", "columns of tensor memory allocated"),
    ("gfx942", r"rocdl.s.barrier", "", "barrier is missing"),
    # These two immediates are vmcnt(0) and vmcnt(4).
    ("gfx950", r"rocdl.s.waitcnt (3952|3956)", "", IN_FLIGHT),
    ("gfx950", r"rocdl.s.barrier", "", "barrier"),
    ("gfx1250", r"rocdl.s.wait.tensorcnt.*", "", IN_FLIGHT),
    ("generic", r"gpu.barrier", "", "barrier is missing"),
]  # fmt: skip


def simulate(source, chip, *flags):
    return tool("lane-run", "--target", chip, *ARGUMENTS, *flags, stdin=source, check=False)


class TileCodeTest(unittest.TestCase):
    def test_a_missing_wait_is_reported(self):
        for chip, pattern, replacement, report in SABOTAGE:
            with self.subTest(chip=chip, pattern=pattern):
                source = Matmul(tile=(128, 128, 32), out="f16", stages=2).source()
                lowered = lower_for_editing(source, chip)
                self.assertEqual(simulate(lowered, chip).returncode, 0)
                broken, changes = re.subn(pattern, replacement, lowered)
                self.assertGreater(changes, 0)
                self.assertRegex(simulate(broken, chip).stderr, f"error: .*{report}")

    def test_a_stage_loaded_too_early_is_reported(self):
        source = Matmul(tile=(128, 128, 32), out="f16").source().replace("pending 1", "pending 2")
        for chip in ("sm90", "sm100"):
            self.assertRegex(simulate(source, chip).stderr, "error: .*(deadlock|may still be)")

    def test_operand_reads_have_no_bank_conflicts(self):
        for chip, depth in [
            ("sm80", 32),
            ("sm80", 64),
            ("gfx942", 32),
            ("gfx950", 32),
            ("gfx950", 64),
        ]:
            for majors in MAJORS:
                with self.subTest(chip=chip, depth=depth, majors=majors):
                    source = Matmul(majors=majors, tile=(128, 128, depth), out="f16").source()
                    report = simulate(source, chip, "--bank-conflicts").stderr
                    self.assertEqual(set(re.findall(r"reads of .* have (\d+) bank", report)), {"0"})

    def test_bank_conflicts_are_counted(self):
        # 32 lanes read words that are 128 bytes apart: all in one bank.
        source = """gpu.module @m {
          gpu.func @k(%out: memref<32xf32>) workgroup(%own: !own) kernel {
            %c0 = arith.constant 0 : index
            %t = gpu.thread_id x
            %v = memref.load %out[%t] : memref<32xf32>
            memref.store %v, %own[%t, %c0] : !own
            %w = memref.load %own[%t, %c0] : !own
            memref.store %w, %out[%t] : memref<32xf32>
            gpu.return
          }
        }""".replace("!own", "memref<32x32xf32, #gpu.address_space<workgroup>>")
        flags = ["--target=sm80", "--entry=k", "--block=32", "--arg=32xf32", "--bank-conflicts"]
        self.assertRegex(tool("lane-run", *flags, stdin=source).stderr, "reads of .* have 31 bank")

    def test_amd_keeps_loads_in_flight(self):
        for chip in ("gfx90a", "gfx942", "gfx950", "gfx1250"):
            assembly = compile_matmul(chip)
            for kernel in KERNELS:
                with self.subTest(chip=chip, kernel=kernel):
                    code, _ = read_gcn(assembly, kernel)
                    # From the last copy of one trip to the last multiply of the next.
                    trip = find_trip(code)
                    copy, matrix = (
                        max(n for n, line in enumerate(trip) if p.search(line))
                        for p in (COPY, MATRIX)
                    )
                    between = "\n".join((trip * 2)[copy : matrix + len(trip) * (matrix < copy)])
                    self.assertNotRegex(between, r"vmcnt\(0\)|s_wait_tensorcnt 0x0")


@split_by_target
class ExampleCodeTest(unittest.TestCase):
    def assemble(self, source, target):
        """Each kernel's code and its bytes of spills. ptxas must not slow the multiplies down."""
        if target.chip.startswith("sm") and not shutil.which("ptxas"):
            self.skipTest("there is no ptxas")
        text = tool("lane-compile", *target.flags, "--emit=asm", stdin=source).stdout
        kernels = {}
        for name in re.findall(r"\.amdhsa_kernel (\w+)", text):
            code, resources = read_gcn(text, name)
            kernels[name] = code, resources.spills - resources.parked
        for name, code in (part.split("(", 1) for part in text.split(".entry ")[1:]):
            arch = "-arch=" + re.search(r"\.target (\w+)", text)[1]
            flags = ["-v", arch, "--entry", name, "-o", os.devnull, "-"]
            log = tool(shutil.which("ptxas"), *flags, stdin=text).stderr
            self.assertNotIn("Potential Performance Loss", log)
            self.assertIn("spill stores", log)
            kernels[name] = code, find(r"(\d+) bytes (?:spill|stack)", log)
        return kernels

    def check(self, example, names):
        source = (ROOT / f"examples/{example}.mlir").read_text()
        for target in TILE_TARGETS:
            if target.chip not in MATRIX_UNITS:
                continue
            kernels = self.assemble(source, target)
            for name in names:
                with self.subTest(chip=target.chip, kernel=name):
                    code, spills = kernels[name]
                    used = set(re.findall("|".join(MATRIX_UNITS.values()), code))
                    self.assertEqual(used, {MATRIX_UNITS[target.chip]})
                    self.assertEqual(spills, 0, "spills")
                    if target.chip.startswith("gfx"):
                        self.assertNotRegex("\n".join(find_trip(code)), "v_(read|write)lane")

    def test_matmul_uses_the_matrix_unit_and_spills_nothing(self):
        self.check("matmul", KERNELS)

    def test_attention_uses_the_matrix_unit_and_spills_nothing(self):
        self.check("attention", ("small", "large"))

    def test_the_examples_of_training_use_a_matrix_unit_and_spill_nothing(self):
        """Blackwell leaves the products of under 128 rows to its older unit."""
        chips = {*MATRIX_UNITS, "gfx1100", "gfx1201"}
        for example, names in (
            ("attention_backward", ("small", "large")),
            ("state_space", ["chunks"]),
        ):
            source = (ROOT / f"examples/{example}.mlir").read_text()
            for target in (t for t in TILE_TARGETS if t.chip in chips):
                kernels = self.assemble(source, target)
                for name in names:
                    with self.subTest(chip=target.chip, kernel=name):
                        self.assertRegex(kernels[name][0], "|".join(MATRIX_UNITS.values()))
                        self.assertEqual(kernels[name][1], 0, "spills")

    def test_variants_of_attention_keep_wgmma_asynchronous(self):
        for target in (t for t in TILE_TARGETS if t.chip == "sm90"):
            for path in sorted((ROOT / "examples/attention").glob("*.mlir")):
                with self.subTest(variant=path.stem):
                    kernels = self.assemble(combine(path.stem), target)
                    self.assertTrue(any("wgmma.mma_async" in code for code, _ in kernels.values()))
