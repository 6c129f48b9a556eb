"""The wheel from `./dev test`, in a fresh virtual environment outside the checkout."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from test_package import BUILD, CACHE, MLIR_PYTHON, ROOT

TESTS = ROOT / "test/Python"
WHEELS = sorted(BUILD.glob("packages/lanewise-*.whl"), key=os.path.getmtime)
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


@unittest.skipIf(CACHE["LANEWISE_SANITIZERS"] or not WHEELS, "there is no wheel in this build")
class WheelTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.python = self.folder / "env/bin/python"
        self.call(BUILD / "venv/bin/python", "-m", "venv", "env")
        self.call(self.python, "-m", "pip", "install", "--quiet", WHEELS[-1])
        [self.package] = self.folder.glob("env/lib/*/site-packages/lanewise")
        (self.folder / "examples").symlink_to(ROOT / "examples")

    def call(self, *command, **environment):
        environment["LANEWISE_CACHE"] = self.folder / "cache"
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stdout[-8000:])
        return result.stdout

    def run_tests(self, python, *names, paths=(), **environment):
        path = os.pathsep.join(map(str, [TESTS, *paths]))
        said = self.call(python, "-m", "unittest", *names, PYTHONPATH=path, **environment)
        self.assertRegex(said, r"Ran [1-9]")

    def test_by_itself(self):
        compiler = self.package / "compiler"
        for program in compiler.glob("bin/*"):
            found = re.findall(
                r"=> (\S+)", self.call("ldd", program, LD_LIBRARY_PATH=compiler / "lib")
            )
            outside = {
                Path(own).name.partition(".")[0] for own in found if str(compiler) not in own
            }
            self.assertLessEqual(
                outside, {"libc", "libm", "libgcc_s", "libstdc++", "ld-linux-x86-64"}
            )
        # No compiler, linker or assembler can be found.
        bare = {"PATH": "/nonexistent", "CUDA_HOME": "/nonexistent"}
        self.run_tests(self.python, "test_calls", "test_compile", **bare)
        self.run_tests(self.python, "test_processes")
        for vendor in ("cuda", "hip"):
            (folder := self.folder / vendor).mkdir()
            self.run_tests(
                self.python, "test_stand_in", LANEWISE_VENDOR=vendor, LD_LIBRARY_PATH=folder
            )
        self.check_pages(self.python, wants_torch=False, **bare)

        mypy = [BUILD / "venv/bin/mypy", "--strict", "--python-executable", self.python, "-c"]
        usage = "import lanewise; reveal_type(lanewise.compile('', 'sm90').f.signature.name)"
        self.assertIn(
            'type is "builtins.str"', self.call(*mypy, usage).replace('"str', '"builtins.str')
        )

    def check_pages(self, python, wants_torch, **environment):
        """The blocks of a page run as one script, and print what is quoted after them."""
        for page in PAGES:
            pairs = re.findall(
                r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", page.read_text(), re.S
            )
            pairs = [pair for pair in pairs if wants_torch or "torch" not in pair[0]]
            if any("import lanewise" in script for script, _ in pairs):
                with self.subTest(page=page.name):
                    said = self.call(python, "-c", "".join(s for s, _ in pairs), **environment)
                    for line in "".join(quoted for _, quoted in pairs).splitlines():
                        self.assertIn(line.strip(), said)

    @unittest.skipUnless(MLIR_PYTHON.exists(), "there is no Python with the frameworks")
    def test_the_loader_and_the_frameworks(self):
        """That Python is of another version, so it gets a loader of its own."""
        save = "import lanewise; lanewise.compile('examples/softmax.mlir', 'sm90').save('m.so')"
        self.call(self.python, "-c", save)
        site = self.folder / "site"
        settings = [f"-Ccmake.define.LANEWISE_{own}" for own in (f"BUILD={BUILD}", "IS_BUILT=ON")]
        self.call(
            *[MLIR_PYTHON, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, ROOT],
            *[*settings, "-Cinstall.components=Loader"],
        )
        script = "import lanewise; print(lanewise.load('m.so'))\ntry: lanewise.compile('')\n"
        script += "except lanewise.Error as error: print(error)"
        self.assertRegex(
            self.call(MLIR_PYTHON, "-c", script, PYTHONPATH=site), "softmax.*\n.*no compiler"
        )

        (site / "lanewise/compiler").symlink_to(self.package / "compiler")
        self.run_tests(
            MLIR_PYTHON,
            "test_frameworks",
            "test_pytorch",
            "test_decoders",
            "test_training",
            paths=[site],
        )
        self.check_pages(MLIR_PYTHON, wants_torch=True, PYTHONPATH=site)
        said = self.call(MLIR_PYTHON, "examples/python/call_from_torch.py", PYTHONPATH=site)
        self.assertIn("matches", said)
