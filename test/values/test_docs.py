"""Every `mlir` block in the docs and in ODS lowers, and every `sh` block runs."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

from harness import BIN, LLVM_BIN, ROOT, tool

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("include/**/*.td")]


def blocks(language):
    found = {
        textwrap.dedent(block): page.name
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    }
    assert found, f"there is no {language} block"
    return found.items()


class DocsTest(unittest.TestCase):
    def test_snippets(self):
        for snippet, page in blocks("mlir"):
            for option in (
                [""] if "lane.target =" in snippet else ["=target=gfx942", "=target=sm90"]
            ):
                with self.subTest(page=page, snippet=snippet):
                    lowered = tool("lane-opt", f"--lane-lower{option}", stdin=snippet).stdout
                    self.assertNotIn("lane.", lowered)

    def test_commands(self):
        environment = {
            **os.environ,
            "PATH": f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        mlir_opt = shutil.which("mlir-opt", path=f"{BIN}:{LLVM_BIN}")
        for script, page in blocks("sh"):
            with self.subTest(page=page), tempfile.TemporaryDirectory() as folder:
                Path(folder, "examples").symlink_to(ROOT / "examples")
                Path(folder, "build").symlink_to(BIN.parent)
                result = subprocess.run(
                    ["bash", "-ec", script.replace("mlir-opt-22", str(mlir_opt))],
                    cwd=folder,
                    env=environment,
                    capture_output=True,
                    check=False,
                )
                self.assertEqual(result.returncode, 0, f"{script}\n{result.stderr.decode()}")
