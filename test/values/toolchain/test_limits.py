"""Past a limit comes a quick, clear refusal, under a cap on memory and time. Names stay text."""

import io
import os
import resource
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from harness import BIN

# The sanitizers reserve terabytes of addresses, and run several times slower.
SANITIZED = "LANEWISE_SANITIZED" in os.environ
BYTES, SECONDS = (resource.RLIM_INFINITY, 600) if SANITIZED else (2 << 30, 180)
RUN = ["lane-run", "--target=gfx942", "--entry=k"]
SUM = """%t = gpu.thread_id x
  %v = memref.load %m[%t] : memref<?xf32>
  %r = lane.reduce add %v : f32
  memref.store %r, %m[%t] : memref<?xf32>"""
RING = """%n0 = arith.constant 2 : index
  %d = lane.descriptor %m : memref<?x?xf16> -> !lane.descriptor<64x64xf16>
  %ring = lane.ring {stages} of %d : !lane.descriptor<64x64xf16>
  %t = lane.ring_wait %ring : !lane.ring<!lane.tile<64x64xf16>>"""
BLOCK = "attributes {known_block_size = array<i32: 128, 1, 1>}"


def kernel(body, name="k", of="memref<?xf32>"):
    return f'gpu.module @m {{ gpu.func @"{name}"(%m: {of}) kernel {{\n{body}\ngpu.return }} }}'


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))


class LimitTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def call(self, name, *arguments, source=None, status=0, **environment):
        result = subprocess.run(
            [BIN / name, *arguments],
            input=source,
            cwd=self.folder,
            env=os.environ | environment,
            text=True,
            capture_output=True,
            timeout=SECONDS,
            preexec_fn=cap,
            check=False,
            errors="replace",
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr if status else result.stdout

    def refuses(self, message, source, *command, **environment):
        with self.subTest(message):
            self.assertRegex(
                self.call(*command, source=source, status=1, **environment), f"error: .*{message}"
            )

    def test_sizes_in_the_source(self):
        for message, of, op in [
            ("at most 1024 elements", "vector<1073741824xf32>", "lane.reduce add %v"),
            ("at most 1024 elements", "vector<4294967296x4294967296xi8>", "lane.permute %v [1, 0]"),
            ("at most 64 elements", "vector<65xi32>", "lane.sort %v"),
            ("at most 1024 bits", "i16000000", "lane.scan add %v"),
            (
                "use a multiple of 16, from 16 to 256",
                "!lane.acc<1048576x64xf32>",
                "lane.mma_wait %v pending 0",
            ),
        ]:
            source = f"func.func @f(%v: {of}) -> {of} {{\n%r = {op} : {of}\nreturn %r : {of}\n}}"
            self.refuses(
                message, source, "lane-opt", "--mlir-disable-threading", "--lane-lower=target=sm90"
            )

    def at_the_edge(self, op, of, x, chip):
        """Compiles `op` on a value of `of` from each row of `x`, and gives the rows that result."""
        words = f"vector<{x.shape[1]}xi32>"
        flat = of if of.startswith("vector") else f"vector<1x{of}>"
        body = f"""%t = gpu.thread_id x
          %c0 = arith.constant 0 : index
          %row = vector.load %m[%t, %c0] : memref<?x?xi32>, {words}
          %v = vector.bitcast %row : {words} to {flat}
          %r = {op} : {flat}
          %back = vector.bitcast %r : {flat} to {words}
          vector.store %back, %m[%t, %c0] : memref<?x?xi32>, {words}"""
        source, target = kernel(body, of="memref<?x?xi32>"), f"--target={chip}"
        np.save(self.folder / "x.npy", x)
        flags = ["--entry=k", f"--block={len(x)}", "--arg=x.npy", "--out=0=x.npy"]
        self.call("lane-run", target, *flags, source=source)
        self.call("lane-compile", target, source=source)
        return np.load(self.folder / "x.npy")

    def test_values_at_the_edge(self):
        rng, equal = np.random.default_rng(0), np.testing.assert_array_equal
        x = rng.integers(-999, 999, (64, 1024), dtype=np.int32)
        sums = self.at_the_edge("lane.reduce add %v", "vector<1024xi32>", x, "gfx942")
        equal(sums, np.broadcast_to(x.sum(0), x.shape))

        keys = x[:32, :64]
        equal(
            self.at_the_edge("lane.sort %v", "vector<64xi32>", keys, "sm90").ravel(),
            np.sort(keys.ravel()),
        )

        wide = np.ascontiguousarray(x[:32, :32])
        total = sum(int.from_bytes(row.tobytes(), "little") for row in wide) % 2**1024
        self.assertEqual(
            self.at_the_edge("lane.reduce add %v", "i1024", wide, "sm90").tobytes(),
            total.to_bytes(128, "little") * 32,
        )

        column = x[:1].T
        equal(
            self.at_the_edge("lane.scan add %v workgroup", "i32", column, "gfx1100"),
            column.cumsum(0),
        )

    def test_launches_at_the_edge(self):
        last = """%y = gpu.block_id y
          %c0 = arith.constant 0 : index
          %end = arith.constant 12287 : index
          %number = arith.index_cast %y : index to i32
          memref.store %number, %own[%end] : memref<12288xi32, 3>
          %same = memref.load %own[%end] : memref<12288xi32, 3>
          %old = memref.atomic_rmw maxs %same, %m[%c0] : (i32, memref<1xi32>) -> i32"""
        header = ") workgroup(%own: memref<12288xi32, 3>) kernel"
        source = kernel(last, of="memref<1xi32>").replace(") kernel", header)
        self.call("lane-compile", "--target=sm80", source=source)
        flags = ["--target=sm80", "--entry=k", "--block=1", "--grid=1,65535", "--arg=1xi32"]
        small = source.replace("12288", "1").replace("12287", "0")
        self.assertIn("[65534]", self.call("lane-run", *flags, source=small))

    def test_launches(self):
        for message, *flags in [
            ("a block has 1 to 1024 threads", "--block=64,32", "--arg=64xf32"),
            ("above 2\\^31 - 1", "--block=64", "--grid=2147483648", "--arg=64xf32"),
            ("runs at most 2\\^32", "--block=64", "--grid=2147483647,60000,60000", "--arg=64xf32"),
            ("limit of 16 GiB", "--block=64", "--arg=999999999999xf32"),
        ]:
            self.refuses(message, kernel(SUM), *RUN, *flags)
        self.refuses(
            "at most 65535",
            kernel(SUM),
            "lane-run",
            "--target=sm90",
            "--entry=k",
            "--block=32",
            "--grid=1,65536",
            "--arg=64xf32",
        )

    def test_memory(self):
        host = "func.func @k() {\n%m = memref.alloc() : memref<99999999999xf32>\n%c0 = arith.constant 0 : index\n"
        host += (
            "%v = memref.load %m[%c0] : memref<99999999999xf32>\nvector.print %v : f32\nreturn\n}"
        )
        self.refuses("the simulator has no room", host, *RUN)

    def test_workgroup_memory(self):
        for needed, own in [
            (4000000, "1000000xf32, #gpu.address_space<workgroup>"),
            (2**32, f"{2**30}xf32, 3"),
            (2**63 - 1, f"{2**62}xf32, #gpu.address_space<workgroup>"),
            (2**63 - 1, f"{2**32}x{2**32}xf32, #gpu.address_space<workgroup>"),
        ]:
            header = f") workgroup(%own: memref<{own}>) kernel {BLOCK}"
            source = kernel(SUM).replace(") kernel", header)
            message = f"needs {needed} bytes of workgroup memory, but "
            self.refuses(message + "gfx942 has 65536", source, *RUN, "--arg=64xf32")
            self.refuses(message + "gfx942 has 65536", source, "lane-compile", "--target=gfx942")
            self.refuses(message + "sm90 has 232448", source, "lane-compile", "--target=sm90")
            tiles = kernel(RING.format(stages="%n0"), of="memref<?x?xf16>")
            self.refuses(
                "sm90 has 232448; use fewer stages",
                tiles.replace(") kernel", header),
                "lane-opt",
                "--mlir-disable-threading",
                "--lane-lower=target=sm90",
            )
        launch = """func.func @k() {
          %c1 = arith.constant 1 : index
          %bytes = arith.constant 70000 : i32
          gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1)
              threads(%x, %y, %z) in (%u = %c1, %v = %c1, %w = %c1)
              dynamic_shared_memory_size %bytes { gpu.printf "ran" gpu.terminator }
          return }"""
        self.refuses("needs 70000 bytes of workgroup memory", launch, *RUN)

    def test_a_long_chain_before_a_tile_op(self):
        chain = "".join(f"%n{n + 1} = arith.maxsi %n{n}, %n0 : index\n" for n in range(100000))
        body = RING.format(stages="%n100000").replace("%d =", chain + "%d =")
        source = kernel(body, of="memref<?x?xf16>").replace(") kernel", f") kernel {BLOCK}")
        self.assertIn(
            "mbarrier",
            self.call(
                "lane-opt", "--mlir-disable-threading", "--lane-lower=target=sm90", source=source
            ),
        )

    def test_a_kernel_that_never_ends(self):
        loop = """%yes = arith.constant true
          scf.while : () -> () { gpu.barrier scf.condition(%yes) } do { scf.yield }"""
        steps = ["--max-steps=1000000"] * SANITIZED
        self.refuses(
            "has not ended after", kernel(loop), *RUN, "--block=128", "--arg=1xf32", *steps
        )

    def test_a_missing_ptxas(self):
        self.refuses(
            "cannot find ptxas; install the CUDA toolkit",
            kernel(SUM),
            "lane-compile",
            "--target=sm90",
            "--emit=bin",
            PATH="/nonexistent",
            CUDA_HOME="/nonexistent",
        )

    def test_npy_files(self):
        x = np.arange(6, dtype=np.float32).reshape(2, 3)
        source, command = (
            kernel("", of="memref<2x3xf32>"),
            [*RUN, "--block=1", "--arg=x.npy", "--out=0=y.npy"],
        )

        def save(array, version=None, edit=lambda data: data):
            np.lib.format.write_array(buffer := io.BytesIO(), array, version)
            (self.folder / "x.npy").write_bytes(edit(buffer.getvalue()))

        for array, version in [
            (np.asfortranarray(x), None),
            (x, (2, 0)),
            (x, (3, 0)),
            (x.astype(">f4"), None),
        ]:
            save(array, version)
            self.call(*command, source=source)
            np.testing.assert_array_equal(np.load(self.folder / "y.npy"), x)
        for message, *how in [
            ("dtype '<c8' is not supported", x.astype(np.complex64)),
            ("holds float64; save it as float32", x.astype(np.float64)),
            ("has the shape 3x2xf32", x.T),
            ("cut short", x, None, lambda data: data[:-1]),
            (
                "cut short",
                x,
                None,
                lambda data: data.replace(b"(2, 3), }" + b" " * 9, b"(2000000000, 2), }"),
            ),
            ("not a .npy file", x, None, lambda data: data[1:]),
        ]:
            save(*how)
            self.refuses(message, source, *command)

    def test_names_are_plain_text(self):
        name = "a <b>&'$(touch x)' é{0}"
        (self.folder / f"{name}.mlir").write_text(kernel(SUM, name))
        self.call(
            "lane-compile",
            f"{name}.mlir",
            "--target=gfx942",
            "--emit=bin",
            f"--explain={name}.svg",
            "-o",
            f"-{name}",
        )
        self.assertIn(name.encode(), (self.folder / f"-{name}").read_bytes())
        self.assertIn(
            "lane.reduce",
            "".join(ElementTree.parse(self.folder / f"{name}.svg").getroot().itertext()),
        )
        self.refuses("PTX cannot spell", None, "lane-compile", f"{name}.mlir", "--target=sm90")
        self.assertIn(
            "[0, 0",
            self.call(
                "lane-run",
                f"{name}.mlir",
                "--target=gfx942",
                f"--entry={name}",
                "--block=64",
                "--arg=64xf32",
            ),
        )

        scratch = self.folder / f"{name} scratch"
        scratch.mkdir()
        for chip in ["gfx942"] + ["sm90"] * bool(shutil.which("ptxas")):
            self.call(
                "lane-compile",
                f"--target={chip}",
                "--emit=bin",
                "-o",
                name,
                source=kernel(SUM),
                TMPDIR=str(scratch),
            )
            self.assertEqual((self.folder / name).read_bytes()[:4], b"\x7fELF")
        self.assertFalse((self.folder / "x").exists())
