"""Signals, forks, and the lives of the workers."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import lanewise
import numpy as np
from common import ENDLESS, EXAMPLES, SOURCE, FolderTest, open_programs, programs
from lanewise._worker import Worker

# Notes each process that starts it, and answers as an H100's driver does.
DRIVER = """
#include <stdio.h>
#include <unistd.h>
static int has_started;
int cuInit(int flags) { has_started = 1; dprintf(2, "[%d]", getpid()); return 0; }
int cuCtxGetDevice(int *device) { return has_started ? 201 : 3; }
int cuDeviceGetAttribute(int *value, int name) { *value = name == 75 ? 9 : 0; return 0; }
"""


def list_session(leader):
    """The names of the processes in it that have not ended."""
    names = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, _, rest = path.read_text().partition("(")[2].rpartition(")")
            state, _, _, session, *_ = rest.split()
            names += [name] * (int(session) == leader and state != "Z")
    return names


class ProcessTest(FolderTest):
    def wait_until(self, has_happened):
        deadline = time.monotonic() + 120
        while not has_happened():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def test_with_sigchld_ignored(self):
        self.addCleanup(
            signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        )
        self.assert_refused(lanewise.Error, "<source>:3:22", lanewise.compile, SOURCE.format("?"))
        self.assertFalse(self.cache.exists())
        module = lanewise.compile(SOURCE.format(6), "sm90")
        module.save(path := self.folder / "m.so")
        self.assertEqual((module.f(), repr(lanewise.load(path))), (6, repr(module)))
        spin = lanewise.compile(ENDLESS, max_steps=1000).spin
        self.assert_refused(lanewise.Error, "has not ended", spin, np.zeros((), np.int32))

    def test_a_fork_while_another_thread_compiles_or_calls(self):
        module, words = programs(), np.array([8], np.int32)
        receive, context = Worker.receive, multiprocessing.get_context("fork")

        def hold(worker):
            if os.getpid() == parent:
                is_held.set()
                may_go_on.wait()
            return receive(worker)

        def in_child():
            assert (lanewise.compile(SOURCE.format(2)).f(), module.first(words)) == (2, 8)

        for work in (lambda: lanewise.compile(SOURCE.format(8)).f(), lambda: module.first(words)):
            parent, is_held, may_go_on = os.getpid(), threading.Event(), threading.Event()
            with mock.patch.object(Worker, "receive", hold), ThreadPoolExecutor() as pool:
                answer = pool.submit(work)
                is_held.wait(120)
                (child := context.Process(target=in_child, daemon=True)).start()
                may_go_on.set()
                child.join(120)
                self.assertEqual((child.exitcode, answer.result()), (0, 8))

    def test_a_worker_outlives_the_thread_that_started_it(self):
        module = open_programs()
        with ThreadPoolExecutor() as pool:
            pool.submit(module.count).result()
        self.assertEqual(module.count(), 2)

    def test_no_worker_outlives_its_parent(self):
        (ptxas := self.folder / "bin/ptxas").parent.mkdir()
        ptxas.write_text("#!/bin/sh\nexec /bin/sleep 300\n")
        ptxas.chmod(0o755)
        spin = f"compile({ENDLESS!r}, max_steps=2**36).spin(numpy.zeros((), 'i'))"
        save = f"compile({str(EXAMPLES / 'softmax.mlir')!r}, 'sm90').save('m.so')"
        for call, name, count, ending in [
            (spin, "lane-worker", 3, signal.SIGTERM),
            (save, "sleep", 1, signal.SIGKILL),
            (save, "sleep", 1, signal.SIGINT),
        ]:
            with subprocess.Popen(
                [sys.executable, "-c", f"import lanewise, numpy; lanewise.{call}"],
                env=os.environ | {"CUDA_HOME": str(self.folder), "TMPDIR": str(self.folder)},
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            ) as parent:
                try:
                    self.wait_until(lambda: list_session(parent.pid).count(name) == count)  # noqa: B023
                finally:
                    parent.send_signal(ending)
            self.wait_until(lambda: not list_session(parent.pid))  # noqa: B023

    def test_compiling_starts_no_driver(self):
        build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libcuda.so.1"]
        subprocess.run(build, input=DRIVER, text=True, cwd=self.folder, check=True)
        for target, starts in (("sm90", 0), (None, 1)):
            script = "import lanewise, os; print(os.getpid(), end='')\nfor _ in 'ab': "
            script += (
                f"lanewise.compile({str(EXAMPLES / 'softmax.mlir')!r}, {target!r}).save('m.so')"
            )
            result = subprocess.run(
                [sys.executable, "-W", "ignore", "-c", script],
                env=os.environ | {"LD_LIBRARY_PATH": str(self.folder)},
                cwd=self.folder,
                capture_output=True,
                text=True,
                check=True,
            )
            self.assertEqual(result.stderr.count("["), starts)
            self.assertNotIn(f"[{result.stdout}]", result.stderr)
            self.assertIn(b"sm_90", (self.folder / "m.so").read_bytes())
