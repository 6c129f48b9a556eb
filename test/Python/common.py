"""What the tests of the installed wheel share. test/package/test_wheel.py runs them."""

import os
import tempfile
import unittest
import warnings
from functools import cache
from pathlib import Path
from unittest import mock

import lanewise

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
SOURCE = (
    "// Résumé\nfunc.func @f() -> i32 {{\n  %n = arith.constant {} : i32\n  return %n : i32\n}}"
)
ENDLESS = """func.func @spin(%m: memref<i32>) {
  cf.br ^again
^again:
  %one = arith.constant 1 : i32
  memref.store %one, %m[] : memref<i32>
  cf.br ^again
}"""


def open_programs():
    """LANEWISE_PROGRAMS names a library of programs.mlir, for a machine with only the loader."""
    if library := os.environ.get("LANEWISE_PROGRAMS"):
        return lanewise.load(library)
    with warnings.catch_warnings(action="ignore", category=lanewise.Remark):
        return lanewise.compile(HERE / "programs.mlir", offload=True)


programs = cache(open_programs)


class TestCase(unittest.TestCase):
    def setUp(self):
        self.enterContext(warnings.catch_warnings(action="ignore", category=lanewise.Remark))

    def assert_refused(self, kind, words, function, *arguments, **options):
        """The message holds each of the parts of `words`, between which stands ' ... '."""
        with self.assertRaises(kind) as caught:
            function(*arguments, **options)
        for part in words.split(" ... "):
            self.assertIn(part, str(caught.exception))


class FolderTest(TestCase):
    """Has a folder and a cache of its own."""

    def setUp(self):
        super().setUp()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cache = self.folder / "cache"
        self.enterContext(mock.patch.dict(os.environ, LANEWISE_CACHE=str(self.cache)))
