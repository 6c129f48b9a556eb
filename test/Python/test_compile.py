"""The kinds of source, the compiler's messages, saved libraries and the cache."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import lanewise
import numpy as np
from common import EXAMPLES, HERE, TestCase
from lanewise import _compiler, _gpus, _native

SOURCE = (
    "// Résumé\nfunc.func @f() -> i32 {{\n  %n = arith.constant {} : i32\n  return %n : i32\n}}"
)


class FolderTest(TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cache = self.folder / "cache"
        self.enterContext(mock.patch.dict(os.environ, LANEWISE_CACHE=str(self.cache)))


class SourceTest(FolderTest):
    def test_text_bytes_and_paths(self):
        text, path = SOURCE.format(7), self.folder / "é 1.mlir"
        path.write_bytes(text.replace("\n", "\r\n").encode())
        for source in (text, text.encode(), path, str(path)):
            self.assertEqual(lanewise.compile(source).f(), 7)

    def test_released_bytecode(self):
        path = HERE.parent / "Format/v1/all.mlirbc"
        self.assertEqual(
            *(
                repr(lanewise.compile(own, "gfx942"))
                for own in (path.with_suffix(".mlir"), path.read_bytes())
            )
        )

    def test_what_is_refused(self):
        path = self.folder / "marked.mlir"
        path.write_text(SOURCE.format(1), encoding="utf-8-sig")
        for kind, message, *arguments in [
            (lanewise.Error, "<source>:3:22: error: ", SOURCE.format("?")),
            (lanewise.Error, "marked.mlir starts with a byte order mark", path),
            (lanewise.Error, "h100", SOURCE.format(1), "h100"),
            (lanewise.Error, "linalg.mlir:6: ... offload", EXAMPLES / "linalg.mlir", "sm90"),
            (FileNotFoundError, "missing.mlir", "missing.mlir"),
            (TypeError, "give MLIR as text", 3),
        ]:
            with self.subTest(message):
                self.assert_refused(kind, message, lanewise.compile, *arguments)

    def test_remarks_are_warnings_at_the_callers_line_even_from_the_cache(self):
        for _ in range(2):
            with warnings.catch_warnings(record=True, action="always") as said:
                lanewise.compile(EXAMPLES / "softmax.mlir", "gfx942", explain=True)
            self.assertEqual(
                [(own.category, own.filename) for own in said], [(lanewise.Remark, __file__)] * 2
            )
            self.assertIn("softmax.mlir:24:", str(said[0].message))

    def test_amd_gpus_are_found(self):
        for node, version in ((0, 0), (2, 90010), (10, 110000)):
            (self.folder / str(node)).mkdir()
            (self.folder / f"{node}/properties").write_text(f"a 1\ngfx_target_version {version}\n")
        self.assertEqual(_gpus.find_amd_chip(self.folder), "gfx90a")
        self.assertEqual(_gpus.find_amd_chip(self.cache), "")


class LibraryTest(FolderTest):
    def test_a_saved_library_wants_gpu_arrays(self):
        x, path = np.zeros((1, 4), np.float32), self.folder / "softmax.so"
        for target in ("sm90", "gfx942"):
            lanewise.compile(EXAMPLES / "softmax.mlir", target).save(path)
            softmax = lanewise.load(path).softmax
            self.assert_refused(ValueError, "no argument is on a GPU", softmax, x, x)

    def test_a_file_that_is_replaced_is_read_afresh(self):
        path = self.folder / "m.so"
        for name in ("softmax", "cumsum"):
            lanewise.compile(EXAMPLES / f"{name}.mlir", "sm90").save(path)
            self.assertIn(name, dir(lanewise.load(path)))

    def test_signatures_of_the_first_release(self):
        text = '1 "f" "f" 0 0 1 "memref<4xf32>" "f32" 32 1 1 4 1 1 0 '
        [signature] = _native.read_signatures(text)
        [own] = signature.parameters
        self.assertEqual((signature.results, own.shape, own.is_written), (0, [4], True))

    def test_other_files_are_refused(self):
        path = self.folder / "m.so"
        lanewise.compile(EXAMPLES / "softmax.mlir", "sm90").save(path)
        whole = path.read_bytes()
        for content in (b"", whole[: len(whole) // 2], Path(sys.executable).read_bytes()):
            path.write_bytes(content)
            self.assert_refused(lanewise.Error, "m.so is not a whole library", lanewise.load, path)


class CacheTest(FolderTest):
    def count_compilations(self, *arguments, **options):
        with mock.patch.object(_compiler, "start_worker", wraps=_compiler.start_worker) as start:
            lanewise.compile(*arguments, **options)
        return start.call_count

    def start(self, script=""):
        script += f"\nimport lanewise; print(lanewise.compile({SOURCE.format(5)!r}).f())"
        return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)

    def test_the_key(self):
        source = SOURCE.format(1)
        requests = [(source, {}), (SOURCE.format(2), {}), (source, {"target": "gfx1100"})]
        requests += [(source, {"target": "gfx1100", "wave": 64}), (source, {"offload": True})]
        for expected in (1, 0):
            for text, options in requests:
                self.assertEqual(self.count_compilations(text, **options), expected)
        with mock.patch.object(_compiler, "hash_compiler", lambda: "another version"):
            self.assertEqual(self.count_compilations(source), 1)

    def test_damage_is_repaired(self):
        lanewise.compile(SOURCE.format(3))
        [entry] = self.cache.iterdir()
        whole = entry.read_bytes()
        for damaged in (b"", whole[:-30], whole[:200] + bytes(100) + whole[300:]):
            entry.write_bytes(damaged)
            self.assertEqual(self.count_compilations(SOURCE.format(3)), 1)
            self.assertEqual(lanewise.compile(SOURCE.format(3)).f(), 3)

    def test_processes_at_once(self):
        for process in [self.start() for _ in range(6)]:
            self.assertEqual(process.communicate()[0], b"5\n")
        self.assertEqual(len(list(self.cache.iterdir())), 1)

    def test_a_kill_in_mid_write(self):
        # The system kills a process at the byte that takes a file past this limit.
        limit = "import resource as r, signal as s; s.signal(s.SIGXFSZ, s.SIG_DFL); "
        with self.start(limit + "r.setrlimit(r.RLIMIT_FSIZE, (500, 500))") as process:
            self.assertLess(process.wait(), 0)
        self.assertEqual([own.suffix for own in self.cache.iterdir()], [".partial"])
        self.assertEqual(self.start().communicate()[0], b"5\n")

    def test_a_folder_that_cannot_be_made(self):
        self.cache.write_text("")
        with self.assertWarnsRegex(UserWarning, "not cached"):
            self.assertEqual(lanewise.compile(SOURCE.format(4)).f(), 4)
