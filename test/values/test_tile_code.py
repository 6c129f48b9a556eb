"""The code of tile kernels: that it needs each wait, and has no conflicts or spills."""

import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from harness import ROOT, tool
from tiles import MAJORS, Matmul

sys.path.insert(0, str(ROOT / "bench"))
from main_loop import COPY, MATRIX, find_trip  # noqa: E402
from tile_counts import KERNELS, assemble_ptx, compile_matmul, read_gcn  # noqa: E402

ARGUMENTS = [
    "--entry=k",
    "--arg=128x256xf16",
    "--arg=128x256xf16",
    "--arg=128x128xf16",
    "--arg=index=4",
]
IN_FLIGHT = "may still be writing"
# A chip, a pattern in its lowered code, what takes its place, and the report.
SABOTAGE = [
    ("sm80", r"cp.async.wait_group \d", "cp.async.wait_group 7", IN_FLIGHT),
    ("sm80", r"gpu.barrier", "", "barrier"),
    ("sm90", r"(%\S+) = [^\n]*mbarrier.try_wait[^\n]*", r"\1 = arith.constant true", IN_FLIGHT),
    ("sm90", r"wgmma.wait_group.sync.aligned 1", "wgmma.wait_group.sync.aligned 7", "may still be reading"),
    ("sm90", r"wgmma.wait_group.sync.aligned 0", "wgmma.wait_group.sync.aligned 1", "still in flight"),
    ("sm90", r"[^\n]*fence.proxy.async[^\n]*", "", "no fence.proxy.async"),
    ("sm90", r"[^\n]*mbarrier.arrive.shared[^\n]*", "", "deadlock"),
    ("sm90", r"[^\n]*cp.async.bulk.wait_group 0[^\n]*", "", "the workgroup ends while"),
    ("sm100", r"(%\S+) = [^\n]*mbarrier.try_wait[^\n]*", r"\1 = arith.constant true", IN_FLIGHT),
    ("sm100", r"[^\n]*tcgen05.dealloc[^\n]*", "", "columns of tensor memory allocated"),
    ("gfx942", r"[^\n]*(s_barrier|gpu.barrier)[^\n]*", "", "barrier is missing"),
    ("gfx950", r"vmcnt\(\d+\)", "vmcnt(63)", IN_FLIGHT),
    ("gfx950", r"[^\n]*(s_barrier|gpu.barrier)[^\n]*", "", "barrier"),
    ("gfx1250", r"[^\n]*wait.tensorcnt[^\n]*", "", IN_FLIGHT),
    ("generic", r"gpu.barrier", "", "barrier is missing"),
]  # fmt: skip


def simulate(source, chip, *flags):
    return tool("lane-run", "--target", chip, *ARGUMENTS, *flags, stdin=source, check=False)


class TileCodeTest(unittest.TestCase):
    def test_a_missing_wait_is_reported(self):
        for chip, pattern, replacement, report in SABOTAGE:
            with self.subTest(chip=chip, pattern=pattern):
                source = Matmul(tile=(128, 128, 32), out="f16", stages=2).source()
                lowered = tool("lane-opt", f"--lane-lower=target={chip}", stdin=source).stdout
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

    def test_amd_keeps_loads_in_flight_and_spills_nothing(self):
        for chip in ("gfx90a", "gfx942", "gfx950", "gfx1250"):
            assembly = compile_matmul(chip)
            for kernel in KERNELS:
                with self.subTest(chip=chip, kernel=kernel):
                    code, resources = read_gcn(assembly, kernel)
                    self.assertEqual(resources.spills, 0)
                    # From the last copy of one trip to the last multiply of the next.
                    trip = find_trip(code)
                    copy, matrix = (
                        max(n for n, line in enumerate(trip) if p.search(line))
                        for p in (COPY, MATRIX)
                    )
                    between = "\n".join((trip * 2)[copy : matrix + len(trip) * (matrix < copy)])
                    self.assertNotRegex(between, r"vmcnt\(0\)|s_wait_tensorcnt 0x0")

    @unittest.skipUnless(shutil.which("ptxas"), "there is no ptxas")
    def test_nvidia_spills_nothing(self):
        for chip in ("sm80", "sm90", "sm100", "sm103"):
            ptx = compile_matmul(chip)
            for kernel in KERNELS:
                with self.subTest(chip=chip, kernel=kernel), tempfile.NamedTemporaryFile() as cubin:
                    self.assertEqual(assemble_ptx(ptx, kernel, Path(cubin.name)).spills, 0)
