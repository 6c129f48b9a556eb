"""A quick slice of random_tiles.py, and small forms of the programs that it has found wrong."""

import re
import unittest

import numpy as np
from harness import BUNDLE, lower_for_editing, run, split_by_target
from random_tiles import check_program
from tile_ops.matmul import CHIPS, TILE_TARGETS, Matmul, draw, encode

SEEDS = 4
# A chip, a pattern in its lowered code, what takes its place, and the report.
PLANTED = [
    ("generic", r"gpu.shuffle +xor", "gpu.shuffle down", "is wrong|depends on"),
    ("sm90", r"(nvvm.ldmatrix.*mma_layout)<col>", r"\1<row>", "is wrong"),
    ("gfx942", r"gpu.barrier", "", "is wrong|barrier is missing"),
]
IN_PLACE = """
!rows = memref<64x{0}xf16>
!wide = memref<64x64xf32>
!part = !lane.descriptor<64x{0}xf16>
!old = !lane.acc<64x{0}xf32>
gpu.module @m {{
  gpu.func @k(%state: !rows, %out: !wide) kernel attributes {{known_block_size = array<i32: 512, 1, 1>}} {{
    %c0 = arith.constant 0 : index
    %part = lane.descriptor %state : !rows -> !part
    %whole = lane.descriptor %out : !wide -> !lane.descriptor<64x64xf32>
    %old = lane.acc_load %part(%c0, %c0) : !part -> !old
    %new = lane.acc_elementwise negatef %old : (!old) -> !old
    lane.acc_store %new, %part(%c0, %c0) : !old, !part
    %all = lane.acc_broadcast %old : !old -> !lane.acc<64x64xf32>
    lane.acc_store %all, %whole(%c0, %c0) : !lane.acc<64x64xf32>, !lane.descriptor<64x64xf32>
    gpu.return
  }}
}}"""


@split_by_target
class RandomTileTest(unittest.TestCase):
    def test_random_programs(self):
        for target in TILE_TARGETS:
            first = CHIPS.split().index(target.chip) * SEEDS
            for seed in range(first, first + SEEDS):
                with self.subTest(target=target, seed=seed):
                    check_program(target, seed)


def on(*chips):
    return [target for target in TILE_TARGETS if target.chip in chips]


class PlantedTest(unittest.TestCase):
    def check_broken(self, target, pattern, replacement):
        def plant(source):
            return re.sub(pattern, replacement, lower_for_editing(source, target.chip))

        for seed in range(30):
            check_program(target, seed, assembles=False, change=plant)

    @unittest.skipIf(BUNDLE, "broken code is not for a GPU")
    def test_faults_in_the_lowered_code_are_found(self):
        for chip, pattern, replacement, report in PLANTED:
            for target in on(chip):
                with self.subTest(chip), self.assertRaisesRegex(AssertionError, report):
                    self.check_broken(target, pattern, replacement)


class FoundTest(unittest.TestCase):
    def test_a_last_round_of_copies_with_spare_subgroups(self):
        for target in on("sm80", "gfx942", "gfx950"):
            Matmul(tile=(80, 48, 48), threads=320).check(target, 80, 48, 96, assembles=False)

    def test_turns_with_no_stream(self):
        source = Matmul().source()
        source = source.replace(
            "%started = lane.mma", "%started = lane.in_turn -> !acc { %own = lane.mma"
        )
        source = source.replace("%more =", "lane.yield %own : !acc }\n%more =")
        a, b = draw(128, 96), draw(64, 96)
        arguments = [encode(a, "f16"), encode(b, "f16"), "128x64xf32", "index=3"]
        for target in on("sm90"):
            np.testing.assert_array_equal(run(source, target, "k", arguments, [2])[0], a @ b.T)

    def test_a_store_to_what_other_subgroups_have_loaded(self):
        for target in on("sm80", "sm90", "gfx942"):
            for columns in (1, 64):
                with self.subTest(target=target, columns=columns):
                    old = draw(64, columns)
                    arguments = [encode(old, "f16"), "64x64xf32"]
                    new, wide = run(IN_PLACE.format(columns), target, "k", arguments, [0, 1])
                    np.testing.assert_array_equal(new, -old)
                    np.testing.assert_array_equal(wide, np.broadcast_to(old, wide.shape))
