"""A quick slice of random_tiles.py, and small forms of the programs that it has found wrong."""

import unittest

import numpy as np
from harness import run, split_by_target
from random_tiles import check_program
from tiles import CHIPS, TILE_TARGETS, Matmul, draw, encode

SEEDS = 4


@split_by_target
class RandomTileTest(unittest.TestCase):
    def test_random_programs(self):
        for target in TILE_TARGETS:
            first = CHIPS.split().index(target.chip) * SEEDS
            for seed in range(first, first + SEEDS):
                with self.subTest(target=target, seed=seed):
                    check_program(target, seed)


class FoundTest(unittest.TestCase):
    def on(self, *chips):
        return [target for target in TILE_TARGETS if target.chip in chips]

    def test_a_last_round_of_copies_with_spare_subgroups(self):
        for target in self.on("sm80", "gfx942", "gfx950"):
            Matmul(tile=(80, 48, 48), threads=320).check(target, 80, 48, 96, assembles=False)

    def test_turns_with_no_stream(self):
        source = Matmul().source()
        source = source.replace(
            "%started = lane.mma", "%started = lane.in_turn -> !acc { %own = lane.mma"
        )
        source = source.replace("%more =", "lane.yield %own : !acc }\n%more =")
        a, b = draw(128, 96), draw(64, 96)
        arguments = [encode(a, "f16"), encode(b, "f16"), "128x64xf32", "index=3"]
        for target in self.on("sm90"):
            np.testing.assert_array_equal(run(source, target, "k", arguments, [2])[0], a @ b.T)
