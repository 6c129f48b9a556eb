"""The kinds of source, the compiler's messages, saved libraries and the cache."""

import os
import struct
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import lanewise
import numpy as np
from common import EXAMPLES, HERE, SOURCE, FolderTest
from lanewise import _cache, _compiler, _gpus

LINKER = """gpu.module @m [%s] {
  llvm.func @answer() -> i32
  gpu.func @k(%%m: memref<i32>) kernel {
    %%answer = llvm.call @answer() : () -> i32
    memref.store %%answer, %%m[] : memref<i32>
    gpu.return
  }
}"""


class SourceTest(FolderTest):
    def test_text_bytes_and_paths(self):
        text, names = SOURCE.format(7), ("é 1.mlir", "a.txt", "A.MLIR", "rate=(3)")
        paths = [self.folder / name for name in names]
        for path in paths:
            path.write_bytes(text.replace("\n", "\r\n").encode())
        one_line = " ".join(text.splitlines()[1:])
        for source in (text, one_line, text.encode(), paths[0], *map(str, paths)):
            self.assertEqual(lanewise.compile(source).f(), 7)
        for source in ("", "// Nothing", "module {}"):
            self.assertIn("no function", repr(lanewise.compile(source)))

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
            (FileNotFoundError, "missing.txt", "missing.txt"),
            (FileNotFoundError, "a/MISSING.MLIR", "a/MISSING.MLIR"),
            (IsADirectoryError, str(self.folder), str(self.folder)),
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

    def test_where_a_library_is_saved(self):
        module, link = lanewise.compile(SOURCE.format(1), "sm90"), self.folder / "link.so"
        link.symlink_to(longest := self.folder / ("m" * 255))
        module.save(link)
        self.assertEqual((link.is_symlink(), lanewise.load(longest).f.signature.name), (True, "f"))
        for kind, path in [
            (FileNotFoundError, self.folder / "missing/m.so"),
            (NotADirectoryError, link / "m.so"),
            (IsADirectoryError, self.folder),
        ]:
            self.assert_refused(kind, f": '{path}'", module.save, path)

    def test_other_files_are_refused(self):
        path = self.folder / "m.so"
        lanewise.compile(EXAMPLES / "softmax.mlir", "sm90").save(path)
        whole = path.read_bytes()
        for content in (b"", whole[: len(whole) // 2], Path(sys.executable).read_bytes()):
            path.write_bytes(content)
            self.assert_refused(lanewise.Error, "m.so is not a whole library", lanewise.load, path)


class CacheTest(FolderTest):
    def count_compilations(self, *arguments, **options):
        with mock.patch.object(_compiler, "Worker", wraps=_compiler.Worker) as start:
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

    def test_a_linked_file_is_part_of_the_key(self):
        path, saved = self.folder / "answer.ll", self.folder / "m.so"
        for target in ('#nvvm.target<chip = "sm_90"', '#rocdl.target<chip = "gfx942"'):
            source, images = LINKER % f'{target}, link = ["{path}"]>', []
            for answer in (1234567, 7654321):
                path.write_text(f"define i32 @answer() {{ ret i32 {answer} }}")
                os.utime(path, (0, 0))
                with mock.patch.object(_compiler, "Worker", wraps=_compiler.Worker) as start:
                    for _ in range(2):
                        module = lanewise.compile(source)
                        module.save(saved)
                self.assertEqual(sum("--for-simulator" not in c.args for c in start.mock_calls), 1)
                images.append(saved.read_bytes())
            self.assertNotEqual(*images)
            self.assertIn(struct.pack("i", answer) if "rocdl" in target else b"7654321", images[1])
            path.unlink()
            with self.assertRaisesRegex(lanewise.Error, "answer.ll"):
                lanewise.compile(source).save(saved)

    def test_the_toolkits_are_part_of_the_key(self):
        self.enterContext(mock.patch.dict(os.environ, CUDA_HOME=str(self.folder / "cuda")))
        self.enterContext(mock.patch.dict(os.environ, ROCM_PATH=str(self.folder / "rocm")))
        seen = [_compiler.describe_toolkits()]
        for name in [
            *["cuda/bin/ptxas", "cuda/bin/fatbinary", "cuda/nvvm/libdevice/libdevice.10.bc"],
            *["rocm/amdgcn/bitcode/ocml.bc", "rocm/amdgcn/bitcode/ockl.bc"],
        ]:
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o755)
            for time in (1, 2):
                os.utime(path, (time, time))
                seen.append(_compiler.describe_toolkits())
        self.assertEqual(len(set(map(repr, seen))), len(seen))

    def test_what_has_gone_unused_longest_is_removed(self):
        def is_made(key):
            make = mock.Mock(return_value=_cache.Entry(bytes(300_000), "", []))
            _cache.fetch(key, make)
            for file in self.cache.iterdir():
                os.utime(file, (file.stat().st_mtime - 10,) * 2)
            return make.called

        self.cache.mkdir()
        (theirs := self.cache / "theirs.zip").write_bytes(bytes(2 << 20))
        (partial := self.cache / f".lanewise-{'0' * 16}.partial").write_bytes(bytes(100_000))
        os.utime(partial, (0, 0))
        with mock.patch.dict(os.environ, LANEWISE_CACHE_MB="1"):
            self.assertEqual([*map(is_made, "abcadacdb")], [1, 1, 1, 0, 1, 0, 0, 0, 1])
        self.assertEqual((theirs.exists(), len([*self.cache.iterdir()])), (True, 4))
        with mock.patch.dict(os.environ, LANEWISE_CACHE_MB="1G"):
            self.assert_refused(ValueError, "LANEWISE_CACHE_MB is '1G'", is_made, "e")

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
