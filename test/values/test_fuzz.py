"""A quick slice of fuzz.py."""

import unittest

from fuzz import BATCH, check
from harness import BUNDLE, TARGETS


class FuzzTest(unittest.TestCase):
    def test_random_kernels(self):
        # A GPU gets as many kernels as all the simulated targets together, and more.
        batches, size = (20, BATCH) if BUNDLE else (1, 30)
        for number, target in enumerate(TARGETS * batches):
            self.assertEqual(check(target, range(number * BATCH, number * BATCH + size)), [])
