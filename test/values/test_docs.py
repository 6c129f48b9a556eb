"""The docs hold: each `mlir` block lowers, each `sh` block runs, and each link leads somewhere."""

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

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("include/**/*.td")]
# A script, and the output that is quoted right after it.
SCRIPT = re.compile(r"```sh\n(.*?)```(?:\s*```text\n(.*?)```)?", re.S)


def blocks(language):
    found = {
        textwrap.dedent(block): page.name
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    }
    assert found, f"there is no {language} block"
    return found.items()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


class DocsTest(unittest.TestCase):
    def test_snippets(self):
        for snippet, page in blocks("mlir"):
            for option in (
                [""] if "lane.target =" in snippet else ["=target=gfx942", "=target=sm90"]
            ):
                with self.subTest(page=page, snippet=snippet):
                    passes = ["offload"] * ("lane.tensor_" in snippet) + ["lower"]
                    flags = [f"--lane-{name}{option}" for name in passes]
                    lowered = tool("lane-opt", *flags, stdin=snippet).stdout
                    # Offloading leaves these marks on arguments.
                    self.assertNotRegex(lowered, r"lane\.(?!(tensor|result|donate)\b)")

    def test_commands(self):
        environment = {
            **os.environ,
            "PATH": f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        mlir_opt = shutil.which("mlir-opt", path=f"{BIN}:{LLVM_BIN}")
        scripts = {page: SCRIPT.findall(page.read_text()) for page in PAGES}
        self.assertTrue(any(scripts.values()))
        for page, pairs in scripts.items():
            with self.subTest(page=page), tempfile.TemporaryDirectory() as folder:
                for name in ("examples", "test"):
                    Path(folder, name).symlink_to(ROOT / name)
                Path(folder, "build").symlink_to(BIN.parent)
                for script, quoted in pairs:
                    result = subprocess.run(
                        ["bash", "-ec", script.replace("mlir-opt-22", str(mlir_opt))],
                        cwd=folder,
                        env=environment,
                        capture_output=True,
                        check=False,
                    )
                    self.assertEqual(result.returncode, 0, f"{script}\n{result.stderr.decode()}")
                    # An indented line continues the one before.
                    for line in re.sub(r"\n +", " ", quoted).splitlines():
                        self.assertIn(line.encode(), result.stdout + result.stderr)

    def test_the_readmes_cpp(self):
        """Its lines are those of an example, which the package tests build and run."""
        [block] = re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
        examples = "".join(path.read_text() for path in ROOT.glob("examples/embed/**/*.cpp"))
        for line in block.splitlines():
            self.assertTrue(line.strip() in examples, f"no example has the line: {line}")

    def test_the_index_lists_every_page(self):
        index = (ROOT / "docs/README.md").read_text()
        listed = {ROOT / "docs" / path for path in re.findall(r"\]\((\w+/[\w-]+\.md)\)", index)}
        self.assertEqual(listed, set(ROOT.glob("docs/*/*.md")))

    def test_commands_that_cannot_run_here(self):
        """What needs a GPU or a download at least names scripts and flags that exist."""
        for block, page in blocks("text"):
            for script, rest in re.findall(
                r"^(?:python3 |\./)(\S+)(.*)", block.replace("\\\n", ""), re.M
            ):
                source = (ROOT / script).read_text()
                for word in re.findall(r"--\w+|(?<=^ )[a-z]+\b(?!/)", rest.partition("#")[0]):
                    with self.subTest(page=page, script=script):
                        self.assertIn(word, source)

    def test_the_picture_of_a_layout(self):
        """The PTX manual gives lane 4 g + t the rows g and g + 8 of wgmma's result, at 2 t."""
        script = SCRIPT.findall((ROOT / "docs/kernels/tutorial.md").read_text())
        [source] = re.findall(
            r"cat > tile.mlir <<'END'\n(.*?)END", "".join(s for s, _ in script), re.S
        )
        with tempfile.TemporaryDirectory() as folder:
            tool("lane-compile", "--target=sm90", f"--explain={folder}/tile.svg", stdin=source)
            labels = re.findall(r"class='lane'[^>]*>([^<]*)", Path(folder, "tile.svg").read_text())
        self.assertEqual(labels[:4], ["stage 0", "load 0", "multiply 0", "load 1"])
        expected = [
            str(number)
            for row in range(24)
            for column in range(16)
            for number in (
                row % 8 * 4 + column % 8 // 2,
                column % 2 + row // 8 % 2 * 2 + column // 8 * 4,
            )
        ]
        self.assertEqual(labels[7 : 7 + len(expected)], expected)

    def test_links(self):
        for page in (page for page in PAGES if page.suffix == ".md"):
            for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
                with self.subTest(page=page.name, path=path, anchor=anchor):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))
