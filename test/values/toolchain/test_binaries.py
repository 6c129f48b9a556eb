"""The other tests assemble AMD's text. `--emit bin` must give the same instructions."""

import tempfile
import unittest
from pathlib import Path

from harness import LLVM_BIN, ROOT, SIMULATED_ONLY, TARGETS, link_gcn, split_by_target, tool


def instructions(path):
    tool(LLVM_BIN / "llvm-objcopy", "-O", "binary", "--only-section=.text", path)
    return path.read_bytes()


@split_by_target
class BinaryTest(unittest.TestCase):
    def test_the_binary_holds_what_the_text_says(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for target in TARGETS:
            if not target.chip.startswith("gfx") or target.chip in SIMULATED_ONLY:
                continue
            for name in ("routing", "matmul_softmax"):
                with self.subTest(target=target, name=name):
                    command = ["lane-compile", ROOT / f"examples/{name}.mlir", *target.flags]
                    tool(*command, "--emit=bin", "-o", folder / "direct")
                    link_gcn(tool(*command, "--emit=asm").stdout, target, folder / "assembled")
                    direct = instructions(folder / "direct")
                    self.assertTrue(direct and direct == instructions(folder / "assembled"))
