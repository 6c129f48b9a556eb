"""A quick slice of fuzz.py."""

import unittest

from fuzz import BATCH, check
from harness import ALL_TARGETS, BUNDLE, TARGETS, Target, split_by_target


@split_by_target
class FuzzTest(unittest.TestCase):
    def test_random_kernels(self):
        places = {Target.parse(text): place for place, text in enumerate(ALL_TARGETS.split(","))}
        for target in TARGETS:
            # A GPU is one target, and gets 2,000 kernels.
            batches, size = (range(20), 100) if BUNDLE else ([places.get(target, 0)], 50)
            for first in (batch * BATCH for batch in batches):
                self.assertEqual(check(target, range(first, first + size)), [])
