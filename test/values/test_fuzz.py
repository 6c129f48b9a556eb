"""A quick slice of fuzz.py."""

import unittest

from fuzz import BATCH, check
from harness import BUNDLE, TARGETS


class FuzzTest(unittest.TestCase):
    def test_random_kernels(self):
        # A GPU is one target, and gets 2,000 kernels.
        batches, size = (20, 100) if BUNDLE else (1, 50)
        for number, target in enumerate(TARGETS * batches):
            self.assertEqual(check(target, range(number * BATCH, number * BATCH + size)), [])
