"""Each way into Lanewise, from an installed copy outside the checkout.

LANEWISE_BIN is the folder of the built tools, and LANEWISE_MLIR_PYTHON a Python that
has MLIR's bindings.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("LANEWISE_BIN", ROOT / "build/bin")).parent
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M))
MLIR_OPT = Path(os.environ.get("LANEWISE_LLVM_BIN", "/usr/lib/llvm-22/bin"), "mlir-opt")
MLIR_PYTHON = Path(os.environ.get("LANEWISE_MLIR_PYTHON", BUILD / "frameworks/bin/python"))
TOOLS = ["lane-opt", "lane-compile", "lane-run", "lane-launch", "lane-lsp-server"]
PROGRAMS = HERE / "consumer/programs.mlir"
QUERIES = '#lane.target<"gfx950"> has wave 64; memref<32x1xf16> is col_major\n'


@unittest.skipIf(CACHE["LANEWISE_SANITIZERS"], "nothing links a sanitized package")
class PackageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.call("cmake", "--install", BUILD, "--prefix", "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved here")
        cls.bin, cls.examples = cls.prefix / "bin", cls.prefix / "share/lanewise/examples"

    @classmethod
    def call(cls, *command, stdin=None, status=0, **environment):
        """The output; or the errors, if it is meant to fail."""
        inherited = {name: value for name, value in os.environ.items() if name != "MLIR_DIR"}
        result = subprocess.run(
            command,
            input=stdin,
            cwd=cls.folder,
            capture_output=True,
            check=False,
            env=inherited | {name: str(value) for name, value in environment.items()},
        )
        assert result.returncode == status, (result.stdout + result.stderr).decode()[-4000:]
        return (result.stderr if status else result.stdout).decode()

    def build(self, source, name, *options):
        """Builds the program `name` of a copy of the project in `source`."""
        copy = shutil.copytree(source, self.folder / source.name, dirs_exist_ok=True)
        settings = [
            f"-D{key}={CACHE[key]}"
            for key in ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CMAKE_EXE_LINKER_FLAGS")
        ]
        self.call(
            "cmake",
            "-S",
            copy,
            "-B",
            copy / "build",
            "-GNinja",
            "-UGIT_URL",
            "-UBESIDE_MLIR",
            f"-DCMAKE_PREFIX_PATH={self.prefix}",
            *settings,
            *options,
        )
        self.call(
            "cmake",
            "--build",
            copy / "build",
            "--target",
            name,
            "-j",
            str(len(os.sched_getaffinity(0))),
        )
        return copy / "build" / name

    def simulate(self, source, chip, entry, x, zeros, *flags):
        np.save(self.folder / "x.npy", x)
        self.call(
            self.bin / "lane-run",
            "--target",
            chip,
            "--entry",
            entry,
            *flags,
            "--arg=x.npy",
            "--arg",
            zeros,
            "--out=1=y.npy",
            stdin=source.encode(),
        )
        return np.load(self.folder / "y.npy")

    def test_embedding_example(self):
        x = np.random.default_rng(0).normal(size=(3, 256)).astype(np.float32)
        gaps = x.max(1, keepdims=True) - x
        for is_static in ("OFF", "ON"):
            compiler = self.build(
                self.examples / "embed", "row-compiler", f"-DLANEWISE_STATIC_MLIR={is_static}"
            )
            self.assertEqual("libMLIR" in self.call("ldd", compiler), is_static == "OFF")
            for chip, mark in (("gfx942", b"\x7fELF"), ("sm90", b"shfl.sync.bfly")):
                kernels = self.call(compiler, self.examples / "embed/rows.mlir", chip, "rows.out")
                self.assertIn(mark, (self.folder / "rows.out").read_bytes())
                y = self.simulate(kernels, chip, "shares", x, "3x256xf32", "--grid=3")
                np.testing.assert_allclose(y, gaps / gaps.sum(1, keepdims=True), 1e-5)

    def test_the_toy_passes_its_own_suite(self):
        toy = self.build(self.examples / "embed", "toy", "-DLANEWISE_STATIC_MLIR=OFF")
        said = self.call("cmake", "--build", toy.parent, "--target", "check-toy")
        self.assertRegex(said, r"Passed: 3 \(100")

    def test_whole_programs_in_cpp(self):
        left = self.call(self.build(HERE / "consumer", "programs"), PROGRAMS, "programs.so")
        self.assertRegex(left, r"gpu\.binary[^\n]*shfl\.sync")
        self.assertNotRegex(left, r"linalg\.|tensor<|gpu\.module")
        errors = self.call(
            self.bin / "lane-launch", "programs.so", status=1, CUDA_VISIBLE_DEVICES=""
        )
        self.assertRegex(errors, "libcuda|cuInit")

    def check_partial_offloading(self, source, passes):
        """`twice` of the consumer's programs is offloaded by stock mlir-opt, and `add_to` is not."""
        plugin = f"--load-dialect-plugin={self.prefix}/lib/LanePlugin.so"
        pipeline = f"--pass-pipeline=builtin.module({passes})"
        left = self.call(MLIR_OPT, plugin, pipeline, stdin=source.encode())
        self.assertRegex(left, r"@twice\(%arg0: memref")
        self.assertRegex(left, r"@add_to\(%arg0: tensor")
        left = re.sub(r"  func.func @add_to.*?\n  }\n", "", left, flags=re.S)
        run = [self.bin / "lane-run", "--target=sm90", "--entry=twice", "--arg=x.npy", "--arg=i8=1"]
        np.save(self.folder / "x.npy", np.float32([1, 2]))
        self.assertIn("[1, 2, 1, 2]", self.call(*run, stdin=left.encode()))

    def test_the_plugin_offloads_named_functions(self):
        passes = "lane-offload{target=sm90 functions=twice}"
        self.check_partial_offloading(PROGRAMS.read_text(), passes)

    def test_the_plugin_offloads_from_a_transform_script(self):
        source = f"""!op = !transform.any_op
        module attributes {{transform.with_named_sequence}} {{
          {PROGRAMS.read_text()}
          transform.named_sequence @__transform_main(%root: !op {{transform.readonly}}) {{
            %f = transform.structured.match attributes {{sym_name = "twice"}} in %root : (!op) -> !op
            %offloaded = transform.lane.offload %f target "sm90" : (!op) -> !op
            transform.yield
          }}
        }}"""
        self.check_partial_offloading(source, "transform-interpreter")

    def test_c(self):
        self.assertEqual(self.call(self.build(HERE / "consumer", "capi"), PROGRAMS), "passed\n")
        lower = self.build(self.examples / "c", "lower")
        self.assertEqual(self.call(lower, "gfx942").count("rocdl.update.dpp"), 4)

    def test_find_package_fetch_content_and_add_subdirectory(self):
        repository = self.folder / "lanewise.git"
        for part in ("cmake", "include", "lib", "python", "tools"):
            shutil.copytree(ROOT / part, repository / part)
        shutil.copy(ROOT / "CMakeLists.txt", repository)
        git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email="]
        for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Add all"]):
            self.call(*git, *command)
        mlir = f"-DMLIR_DIR={MLIR_OPT.parents[1]}/lib/cmake/mlir"
        for options in ([], [mlir, f"-DGIT_URL={repository.as_uri()}"], [mlir, "-DBESIDE_MLIR=ON"]):
            self.assertEqual(self.call(self.build(HERE / "consumer", "queries", *options)), QUERIES)

    def test_only_public_headers_are_installed(self):
        headers = [path for path in (self.prefix / "include").rglob("*") if path.suffix == ".h"]
        self.assertIn(self.prefix / "include/lanewise/Pipelines/Lowering.h", headers)
        names = [
            str(path.relative_to(self.prefix)) for path in (self.prefix / "include").rglob("*.*")
        ]
        self.assertEqual(
            [name for name in names if not re.match("include/lanewise(-c)?/", name)], []
        )
        for name in names:
            self.assertNotRegex(
                (self.prefix / name).read_text(), r'namespace tile\b|"lane_tile', name
            )
        for header in headers:
            for name in re.findall(r'#include "(?!mlir|llvm)(.*)"', header.read_text()):
                self.assertTrue((self.prefix / "include" / name).exists(), f"{header}: {name}")

    def test_a_variant_of_attention_compiles(self):
        source = self.call(sys.executable, self.examples / "attention/variant.py", "window")
        assembly = self.call(self.bin / "lane-compile", "--target=sm80", stdin=source.encode())
        self.assertIn("mma.sync", assembly)

    @unittest.skipUnless(MLIR_PYTHON.exists(), "no MLIR bindings; set LANEWISE_MLIR_PYTHON")
    def test_python(self):
        path = self.prefix / "lib/python3/dist-packages"
        x = np.random.default_rng(0).integers(-9, 9, 64).astype(np.float32)
        source = self.call(MLIR_PYTHON, self.examples / "python/build_kernel.py", PYTHONPATH=path)
        for chip in ("gfx942", "sm90"):
            y = self.simulate(source, chip, "sums", x, "2x64xf32")
            np.testing.assert_array_equal(y, [x.cumsum(), x.reshape(4, 16).max(1).repeat(16)])

        source = self.call(MLIR_PYTHON, HERE / "all_ops.py", PYTHONPATH=path)
        verified = self.call(self.bin / "lane-opt", stdin=source.encode())
        generated = (path / "mlir/dialects/_lane_ops_gen.py").read_text()
        self.assertEqual(
            set(re.findall(r" (lane\.\w+)", verified)), set(re.findall(r'NAME = "(.*)"', generated))
        )
        self.assertIn("cluster(size = 4, stride = 2) partial", verified)

    @unittest.skipUnless(MLIR_PYTHON.with_name("mlir-opt").exists(), "there is no second mlir-opt")
    def test_plugin_in_another_mlir(self):
        other = MLIR_PYTHON.with_name("mlir-opt")
        version = re.search(r"version (\S+)", self.call(other, "--version"))[1]
        if version.startswith("22."):
            self.skipTest("the second mlir-opt is of MLIR 22 too")
        flag = f"--load-dialect-plugin={self.prefix}/lib/LanePlugin.so"
        self.assertIn(
            f"is for MLIR 22, but this tool has {version}",
            self.call(other, flag, stdin=b"", status=1),
        )

    def test_language_server(self):
        text = "func.func @f(%v: f32) {\n  %r = lane.permute %v [2, 0] : f32\n  return\n}"
        document = {"uri": "file:///k.mlir", "languageId": "mlir", "version": 1, "text": text}
        messages = [
            {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
            {"method": "textDocument/didOpen", "params": {"textDocument": document}},
            {"id": 1, "method": "shutdown"},
            {"method": "exit"},
        ]
        bodies = [json.dumps({"jsonrpc": "2.0"} | message) for message in messages]
        stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
        answers = self.call(self.bin / "lane-lsp-server", stdin=stream.encode())
        self.assertRegex(answers, r"""'lane.permute' op [^}]*"range":.*"line":1""")

    def test_help_and_version(self):
        for name in TOOLS:
            self.assertRegex(self.call(self.bin / name, "--version"), r"^Lanewise \d")
            usage = self.call(self.bin / name, "--help")
            self.assertIn(name, usage)
            self.assertLess(usage.count("\n"), 50)

    def check_readme(self, prefix):
        script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S))
        script = script.replace("examples/", f"{prefix}/share/lanewise/examples/")
        script = script.replace("build/", f"{prefix}/").replace("mlir-opt-22", str(MLIR_OPT))
        script += "lane-opt kernels.mlir --lane-lower\n"
        script += f"lane-run {prefix}/share/lanewise/examples/softmax.mlir --target gfx942"
        output = self.call("bash", "-ec", script, PATH=f"{prefix}/bin:{os.environ['PATH']}")
        self.assertIn("wgmma.mma_async", output)
        self.assertIn("0.643914", output)
        self.assertIn(b"lanewise_call_layer", (self.folder / "layer.so").read_bytes())

    def pack(self, generator, pattern):
        self.call(
            "cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", generator
        )
        return next((self.folder / generator).glob(pattern))

    def test_tarball(self):
        shutil.unpack_archive(self.pack("TGZ", "*.tar.gz"), self.folder / "unpacked")
        self.check_readme(next((self.folder / "unpacked").iterdir()))

    @unittest.skipUnless(
        shutil.which("dpkg-shlibdeps") and str(MLIR_OPT).startswith("/usr/lib/llvm"),
        "needs Debian's MLIR and dpkg-dev",
    )
    def test_deb(self):
        deb = self.pack("DEB", "*.deb")
        needs = re.findall(r"(?:^|, )([^ ,\n]+)", self.call("dpkg-deb", "--field", deb, "Depends"))
        self.assertLessEqual({"libmlir-22", "libllvm22", "lld-22"}, set(needs))
        self.call("dpkg-deb", "--extract", deb, "root")
        self.check_readme(self.folder / "root/usr")

    def test_missing_prerequisites_are_named(self):
        configure = ["cmake", "-S", ROOT, "-B", "no-mlir", f"-DMLIR_DIR={self.folder}"]
        self.assertRegex(self.call(*configure, status=1), r"No MLIR in[\s\S]*libmlir-22-dev")
        bare = self.folder / "bare"
        bare.mkdir()
        (bare / "dirname").symlink_to(shutil.which("dirname"))
        errors = self.call(shutil.which("bash"), ROOT / "dev", "build", status=1, PATH=bare)
        self.assertRegex(errors, r"apt-get install cmake ninja-build[\s\S]*MLIR_DIR")
