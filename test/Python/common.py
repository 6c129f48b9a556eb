"""What the tests of the installed wheel share. test/package/test_wheel.py runs them."""

import os
import unittest
import warnings
from functools import cache
from pathlib import Path

import lanewise

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"


@cache
def programs():
    """LANEWISE_PROGRAMS names a library of programs.mlir, for a machine with only the loader."""
    if library := os.environ.get("LANEWISE_PROGRAMS"):
        return lanewise.load(library)
    with warnings.catch_warnings(action="ignore", category=lanewise.Remark):
        return lanewise.compile(HERE / "programs.mlir", offload=True)


class TestCase(unittest.TestCase):
    def setUp(self):
        self.enterContext(warnings.catch_warnings(action="ignore", category=lanewise.Remark))

    def assert_refused(self, kind, words, function, *arguments, **options):
        """The message holds each of the parts of `words`, between which stands ' ... '."""
        with self.assertRaises(kind) as caught:
            function(*arguments, **options)
        for part in words.split(" ... "):
            self.assertIn(part, str(caught.exception))
