"""Calls compiled libraries as a program would, on a GPU's driver or on its stand-in.

    python3 scenarios.py cuda|hip FOLDER [--stand-in]

FOLDER holds programs.so and offloaded.so, and clusters.so for CUDA or libLanewiseHip.so for HIP. The stand-in
is written there too, so LD_LIBRARY_PATH must name it.
"""

import contextlib
import ctypes
import ctypes.util
import importlib.util
import os
import shutil
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np
from stand_in import StandIn

IS_HIP, FOLDER = sys.argv[1] == "hip", Path(sys.argv[2]).resolve()
# ROCm's runtime packages hold no name without a version.
DRIVER = "libamdhip64.so.6" if IS_HIP else "libcuda.so.1"
STAND_IN = StandIn(FOLDER / DRIVER, IS_HIP) if "--stand-in" in sys.argv else None
if IS_HIP and not STAND_IN:
    DRIVER = ctypes.util.find_library("amdhip64")
HIP = IS_HIP and ctypes.CDLL(FOLDER / "libLanewiseHip.so", ctypes.RTLD_GLOBAL)
PROGRAMS = ctypes.CDLL(FOLDER / "programs.so")
RUNTIME = HIP or PROGRAMS
COPIES = tempfile.TemporaryDirectory()
needs_stand_in = unittest.skipUnless(STAND_IN, "only the stand-in records calls")
ALLOCATE = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_size_t)
RELEASE = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)


def driver(cuda, hip, *arguments):
    return getattr(ctypes.CDLL(DRIVER), hip if IS_HIP else cuda)(*arguments)


def must(cuda, hip, *arguments):
    assert (status := driver(cuda, hip, *arguments)) == 0, (hip if IS_HIP else cuda, status)


def create(cuda, hip, *arguments):
    must(cuda, hip, byref(handle := c_void_p()), *arguments)
    return handle


def create_stream():
    return create("cuStreamCreate", "hipStreamCreateWithFlags", 1)


def wait(stream):
    must("cuStreamSynchronize", "hipStreamSynchronize", stream)


def load_afresh(name):
    """A library that has not been used yet, and its runtime."""
    # The file stays, as another with its number would pass for the same library.
    library = ctypes.CDLL(shutil.copy(FOLDER / name, tempfile.mkdtemp(dir=COPIES.name)))
    return library, HIP or library


def reset():
    must("cuDevicePrimaryCtxReset_v2", "hipDeviceReset", 0)


@contextlib.contextmanager
def on_stream(runtime, stream):
    runtime.lanewise_set_stream(stream)
    try:
        yield stream
    finally:
        runtime.lanewise_reset_stream()


@contextlib.contextmanager
def allocating(runtime, allocate, release):
    functions = ALLOCATE(lambda _, size: allocate(size)), RELEASE(lambda _, at: release(at))
    runtime.lanewise_set_allocator(*functions, None)
    try:
        yield
    finally:
        runtime.lanewise_set_allocator(None, None, None)


@contextlib.contextmanager
def capturing(stream, run=lambda action, *arguments: action(*arguments)):
    """Gives the graph, which is set at the end. That fails if the capture was ruined."""
    run(must, "cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0)
    try:
        yield (graph := c_void_p())
    finally:
        run(must, "cuStreamEndCapture", "hipStreamEndCapture", stream, byref(graph))


@contextlib.contextmanager
def another_thread_capturing():
    """That thread has put a function of several streams into its graph, and has not ended it."""
    words, stream = pinned(1, 1, 0, 0), create_stream()
    with ThreadPoolExecutor(1) as thread:

        def run(action, *arguments):
            thread.submit(action, *arguments).result()

        run(call, "use_device", 0)
        run(RUNTIME.lanewise_set_stream, stream)
        with capturing(stream, run):
            run(call, "meet_then_add", memref(words), 1)
            yield


def take_error(runtime=RUNTIME):
    runtime.lanewise_report_errors(0)
    runtime.lanewise_take_error.restype = ctypes.c_char_p
    return (runtime.lanewise_take_error() or b"").decode()


def pointer_from(function, *arguments):
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def pinned(*values):
    address = pointer_from(RUNTIME.lanewise_allocate_pinned, c_size_t(4 * len(values)))
    assert address, take_error()
    words = (ctypes.c_int32 * len(values)).from_address(address.value)
    words[:] = values
    return words


def pageable(count):
    return (ctypes.c_int32 * count)()


def memref(words, first=0, count=None):
    address = ctypes.addressof(words)
    return (c_int64 * 5)(address, address, first, len(words) if count is None else count, 1)


def call(name, *arguments):
    result = PROGRAMS[f"_mlir_ciface_{name}"](*arguments)
    assert not (error := take_error()), error
    return result


def is_registered(words):
    place = byref(c_void_p())
    return driver("cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer", place, words, 0) == 0


@contextlib.contextmanager
def green_context(count, ignores_sections=0):
    """Gives one of `count` multiprocessors, and a stream of it."""
    whole, part = ((c_uint64 * 18)() for _ in range(2))
    must("cuDeviceGetDevResource", "", 0, whole, 1)
    groups = byref(c_uint32(1))
    must("cuDevSmResourceSplitByCount", "", part, groups, whole, None, ignores_sections, count)
    green = create("cuGreenCtxCreate", "", create("cuDevResourceGenerateDesc", "", part, 1), 0, 1)
    yield green, (stream := create("cuGreenCtxStreamCreate", "", green, 1, 0))
    must("cuStreamDestroy_v2", "", stream)
    must("cuGreenCtxDestroy", "", green)


@contextlib.contextmanager
def current(green):
    before = create("cuCtxGetCurrent", "")
    must("cuCtxSetCurrent", "", context := create("cuCtxFromGreenCtx", "", green))
    try:
        yield context
    finally:
        must("cuCtxSetCurrent", "", before)


class TorchCache:
    def __init__(self, test):
        if not importlib.util.find_spec("torch"):
            test.skipTest("PyTorch is not installed")
        self.torch = importlib.import_module("torch")
        test.addCleanup(self.torch.cuda.empty_cache)
        stream = self.torch.cuda.ExternalStream(test.stream.value)
        test.enterContext(self.torch.cuda.stream(stream))
        self.allocate = self.torch.cuda.caching_allocator_alloc
        self.release = self.torch.cuda.caching_allocator_delete
        self.count_taken = self.torch.cuda.memory_allocated

    def fill(self):
        self.torch.cuda.empty_cache()
        self.release(self.allocate(self.torch.cuda.mem_get_info()[0] - (64 << 20)))


class PlainCache:
    """Plays that cache on the stand-in, with one block."""

    def __init__(self, test):
        test.addCleanup(setattr, STAND_IN, "capacity", STAND_IN.capacity)
        self.blocks = [create("cuMemAlloc_v2", "hipMalloc", c_size_t(1 << 24)).value]
        self.allocate, self.release = lambda _: self.blocks.pop(), self.blocks.append
        self.count_taken = lambda: 1 - len(self.blocks)

    def fill(self):
        STAND_IN.capacity = STAND_IN.count_bytes()


class Scenarios(unittest.TestCase):
    def setUp(self):
        # The first use of a kernel may wait for others.
        call("queue", memref(pinned(0)), 0)
        self.addCleanup(RUNTIME.lanewise_reset_stream)

    def set_stream(self):
        RUNTIME.lanewise_set_stream(stream := create_stream())
        return stream

    def test_a_call_waits_by_default(self):
        call("queue", memref(words := pinned(1, 2, 3), 1, 2), 5)
        self.assertEqual(words[:], [1, 7, 8])

    def test_a_function_that_only_queues_returns_at_once(self):
        words, stream = pinned(0, 0), self.set_stream()
        call("queue_often", memref(words), 20)
        self.assertLess(words[0], 20)
        wait(stream)
        self.assertEqual(words[:], [20, 20])
        if STAND_IN:
            self.assertEqual(STAND_IN.launches[-1], (0, stream.value, 2, 1, 1, 1, 1, 1))

    def test_the_host_sees_what_it_has_waited_for(self):
        for name in ("read_after_wait", "read_after_call"):
            words, _ = pinned(1), self.set_stream()
            # The function's own work must follow this.
            call("queue", memref(words), 10)
            self.assertEqual(call(name, memref(words), 100), 111)
        words, stream = pinned(1), self.set_stream()
        call("read_in_loop", memref(words), 4)
        wait(stream)
        self.assertEqual(words[0], 16)

    def test_waits_are_kept_for_code_from_another_pipeline(self):
        words, _ = pinned(0), self.set_stream()
        token = pointer_from(RUNTIME.mgpuStreamCreate)
        event = pointer_from(RUNTIME.mgpuEventCreate)
        RUNTIME.mgpuMemset32(words, 7, c_size_t(1), token)
        RUNTIME.mgpuEventRecord(event, token)
        RUNTIME.mgpuEventSynchronize(event)
        self.assertEqual(words[0], 7)
        RUNTIME.mgpuEventDestroy(event)
        RUNTIME.mgpuMemset32(words, 8, c_size_t(1), token)
        RUNTIME.mgpuStreamSynchronize(token)
        RUNTIME.mgpuStreamDestroy(token)
        self.assertEqual((words[0], take_error()), (8, ""))

    def test_two_streams_run_together_and_join_the_callers(self):
        for get_stream in (lambda: None, self.set_stream):
            words, stream = pinned(0, 0, 0, 0), get_stream()
            call("meet_then_add", memref(words), 10)
            wait(stream)
            self.assertEqual(words[:], [11] * 4)

    def test_a_first_use_does_not_wait_for_a_kernel_that_waits(self):
        (library, runtime), words = load_afresh("programs.so"), pinned(0, 0, 0, 0)
        library._mlir_ciface_meet_across_a_load(memref(words), memref(pinned(0)))
        self.assertEqual((words[:], take_error(runtime)), ([1] * 4, ""))

    @needs_stand_in
    def test_streams_that_mlir_never_destroys_do_not_pile_up(self):
        call("meet_then_add", memref(words := pinned(0, 0, 0, 0)), 0)
        before = len(STAND_IN.streams)
        for _ in range(40):
            call("meet_then_add", memref(words), 0)
        self.assertEqual(len(STAND_IN.streams), before)
        tokens = {pointer_from(RUNTIME.mgpuStreamCreate).value for _ in range(100)}
        self.assertEqual(len(tokens), 32)
        for token in tokens:
            RUNTIME.mgpuStreamDestroy(c_void_p(token))

    def test_fills_and_copies(self):
        words, _ = pinned(0), self.set_stream()
        self.assertEqual(call("fill", memref(words), 0x12345678), 0x5678)
        self.assertEqual(words[0], 0x12345678)

    def test_kernels_reach_registered_memory(self):
        words = pageable(8)
        call("register", view := memref(words, 2, 4))
        call("queue", view, 5)
        call("add_by_device_address", memref(words, 3, 2), 10)
        call("unregister", view)
        self.assertEqual(words[:], [0, 0, 5, 15, 15, 5, 0, 0])
        if STAND_IN and IS_HIP:
            self.assertEqual(driver("", "hipGetLastError"), 0)

    def test_registrations_are_counted(self):
        words = pageable(8)
        for view in (memref(words), memref(words, 2, 3), memref(words, 0, 0)):
            call("register", view)
        for view in (memref(words, 0, 0), memref(words, 2, 3)):
            call("unregister", view)
            self.assertTrue(is_registered(words))
        call("unregister", memref(words))
        self.assertFalse(is_registered(words))
        PROGRAMS._mlir_ciface_unregister(memref(words))
        self.assertIn("not registered", take_error())

    def test_the_callers_registrations_stay(self):
        own = pageable(4)
        status = driver("cuMemHostRegister_v2", "hipHostRegister", own, c_size_t(16), 2)
        self.assertEqual(status, 0)
        for words in (own, pinned(0, 0, 0, 0)):
            call("register", memref(words))
            call("queue", memref(words), 3)
            call("unregister", memref(words))
            self.assertEqual((words[:], is_registered(words)), ([3] * 4, True))
        self.assertEqual(driver("cuMemHostUnregister", "hipHostUnregister", own), 0)

    def test_work_goes_on_after_a_reset(self):
        words = pageable(4)
        for _ in range(2):
            call("register", memref(words))
            reset()
            self.assertEqual([call("accumulate", 5), call("accumulate", 7)], [105, 112])
            call("register", memref(words))
            words[:] = [1] * 4
            call("queue", memref(words), 1)
            self.assertEqual(call("read_after_wait", memref(words), 1), 3)
            call("unregister", memref(words))
            self.assertFalse(is_registered(words))

    def test_a_device_that_is_not_there(self):
        PROGRAMS.use_device(99)
        self.assertRegex(take_error(), "(cuDeviceGet|hipSetDevice) failed")
        call("use_device", 0)

    @needs_stand_in
    def test_each_device_loads_a_module_once(self):
        del STAND_IN.calls[:]
        for device in (1, 0, 1, 0):
            call("use_device", device)
            self.assertEqual(call("read_after_wait", memref(pinned(1)), 2), 3)
            self.assertEqual(STAND_IN.launches[-1][0], device)
        self.assertEqual(sum(name.endswith("ModuleLoadData") for name in STAND_IN.calls), 1)

    @needs_stand_in
    def test_limits_of_a_launch(self):
        def launch(blocks, threads):
            sizes = map(c_int64, (1, blocks, 1, 1, threads, 1))
            PROGRAMS._mlir_ciface_add_launch(*sizes, memref(pinned(0)), 1)
            return take_error()

        self.assertEqual(launch(0, 1) + launch(0xFFFFFFFF // 255, 255), "")
        self.assertIn("negative or above 2^31 - 1, but y has -1", launch(-1, 1))
        if IS_HIP:
            self.assertRegex(
                launch(1 << 24, 256), r"at most 2\^32 - 1 .* 16777216 workgroups of 256"
            )

    def test_sparse_calls_are_refused(self):
        RUNTIME.mgpuCreateSparseEnv()
        self.assertIn("mgpuCreateSparseEnv needs cuSPARSE", take_error())

    def test_clusters(self):
        if IS_HIP:
            sizes = map(c_int64, (2, 1, 1, 4, 1, 1, 1, 1, 1))
            RUNTIME.mgpuLaunchClusterKernel(None, *sizes, 0, None, None, None)
            return self.assertIn("HIP launches no clusters", take_error())
        library, words = ctypes.CDLL(FOLDER / "clusters.so"), pinned(*[0] * 32)
        for size in (1, 2, 16):
            library._mlir_ciface_in_clusters_of(memref(words), size)
            self.assertEqual(take_error(library), "")
            self.assertEqual(words[:], [10 + block // size for block in range(32)])
        library._mlir_ciface_in_clusters_of(memref(words), 3)
        self.assertIn("whole clusters, but x has 32", take_error(library))

    def test_tensor_maps(self):
        f32, swizzle = 7, 1
        data = pointer_from(RUNTIME.mgpuMemAlloc, c_uint64(1 << 16), None, False).value
        view = (c_int64 * 7)(data, data, 4, 20, 30, 64, 1)
        arguments = c_int64(2), view, f32, 0, swizzle, 0, 0, (c_int64 * 2)(16, 8)
        made = [pointer_from(RUNTIME.mgpuTensorMapEncodeTiledMemref, *arguments) for _ in "ab"]
        if IS_HIP:
            return self.assertIn("HIP has no tensor maps", take_error())
        self.assertEqual((take_error(), made[0].value), ("", made[1].value))
        words = pinned(*[0] * 96)
        wanted = ctypes.addressof(words) + 127 & ~127
        lists = (c_uint64 * 2)(30, 20), (c_uint64 * 1)(256), (c_uint32 * 2)(8, 16)
        direct = f32, 2, c_void_p(data + 16), *lists, (c_uint32 * 2)(1, 1), 0, swizzle, 0, 0
        self.assertEqual(driver("cuTensorMapEncodeTiled", "", c_void_p(wanted), *direct), 0)
        RUNTIME.mgpuMemcpy(c_void_p(wanted + 128), made[0], c_size_t(128), None)
        wait(None)
        maps = (int.from_bytes(ctypes.string_at(wanted + at, 128), "little") for at in (0, 128))
        self.assertEqual(next(maps) | 1 << 85, next(maps) | 1 << 85)

    @unittest.skipUnless(STAND_IN and not IS_HIP, "only the stand-in plays several chips")
    def test_small_maps_lose_bit_85_on_blackwell(self):
        self.addCleanup(setattr, STAND_IN, "major", STAND_IN.major)
        address = ctypes.addressof(pinned(0))
        # Rows of 30 floats start 256 bytes apart, so 512 of them end within 128 KiB.
        for major, rows, byte in [(9, 20, 0xFF), (10, 512, 0xDF), (10, 513, 0xFF), (12, 1, 0xDF)]:
            STAND_IN.major = major
            for slides in ([], [1, 0, 0]):
                request = address, 3, 7, 1, 0, 0, 8, 16, 30, rows, 1, 0, 0, 256, 16, 0, 0, *slides
                made = encode_map(request)
                self.assertEqual((take_error(), made[10]), ("", byte))

    @unittest.skipIf(IS_HIP, "HIP has no tensor maps")
    def test_maps_of_windows(self):
        data = pointer_from(RUNTIME.mgpuMemAlloc, c_uint64(1 << 16), None, False).value
        sizes, strides = (16, 9, 7, 2), (32, 288, 2016)
        request = data, 4, 1, 1, 0, 0, 16, 64, *sizes, 0, *strides, 0, 2, -1
        wanted = ctypes.addressof(pinned(*[0] * 64)) + 127 & ~127
        lists = (c_uint64 * 4)(*sizes), (c_uint64 * 3)(*strides)
        lists += (c_int * 2)(-1, -3), (c_int * 2)(-2, 127)
        direct = 1, 4, c_void_p(data), *lists, 16, 64, (c_uint32 * 4)(1, 2, 3, 1), 0, 1, 2, 0
        self.assertEqual(driver("cuTensorMapEncodeIm2col", "", c_void_p(wanted), *direct), 0)
        maps = encode_map([*request, -2, 3, -3, 127]), ctypes.string_at(wanted, 128)
        self.assertEqual(*(int.from_bytes(made, "little") | 1 << 85 for made in maps))
        # A corner is out of range, or the box is empty. The kernel then needs no map.
        for rest in [(-2, 3, -3, 128), (-129, 3, -3, 0), (-10, 3, -3, 0)]:
            self.assertEqual(encode_map([*request, *rest])[:8], data.to_bytes(8, "little"))
        self.assertEqual(take_error(), "")


def encode_map(request):
    """What the runtime makes of the first words of a MapRequest."""
    place = ctypes.addressof(pinned(*[0] * 96)) + 127 & ~127
    (c_int64 * len(request)).from_address(place)[:] = request
    RUNTIME.lanewise_encode_map(c_void_p(place))
    return ctypes.string_at(place, 128)


class Errors(unittest.TestCase):
    def tearDown(self):
        mode = c_int()
        must("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode", byref(mode))
        self.assertEqual(mode.value, 0)

    def test_a_later_call_works_and_the_first_error_stays(self):
        words, _ = pinned(0), take_error()
        for blocks, total in [(-1, 1), (1, 3), (-2, 4), (1, 6)]:
            PROGRAMS._mlir_ciface_with_workspace(memref(words), 16, blocks)
            self.assertEqual(words[0], total)
        self.assertIn("but x has -1", take_error())
        self.assertEqual(take_error(), "")

    def test_code_from_another_pipeline_says_what_it_skips(self):
        words = pinned(0)
        with tempfile.TemporaryFile() as said:
            usual = os.dup(2)
            os.dup2(said.fileno(), 2)
            RUNTIME.lanewise_report_errors(1)
            RUNTIME.mgpuCreateSparseEnv()
            RUNTIME.mgpuMemset32(words, 7, c_size_t(1), None)
            os.dup2(usual, 2)
            os.close(usual)
            said.seek(0)
            self.assertRegex(said.read(), b"work is skipped until .* needs cuSPARSE")
        # A function from lane-compile is not held up.
        PROGRAMS._mlir_ciface_queue(memref(words), 1)
        self.assertEqual((words[0], take_error()[:19]), (1, "mgpuCreateSparseEnv"))

    def test_an_allocator_that_fails(self):
        words, released = pinned(0), []
        for address, message in [(None, "out of memory: .* 16 bytes"), (0x1010, "multiple of 256")]:
            with allocating(RUNTIME, lambda _, address=address: address, released.append):
                PROGRAMS._mlir_ciface_with_workspace(memref(words), 16, 1)
            self.assertRegex(take_error(), message)
        self.assertEqual((words[0], released), (0, [0x1010]))

    def test_the_callers_memory_comes_back_after_its_last_use(self):
        words, seen = pinned(0), []
        memory = create("cuMemAlloc_v2", "hipMalloc", c_size_t(16)).value

        def release(address):
            wait(stream)
            seen.append((address, words[0]))

        with (
            on_stream(RUNTIME, create_stream()) as stream,
            allocating(RUNTIME, lambda _: memory, release),
        ):
            PROGRAMS._mlir_ciface_with_workspace(memref(words), 16, -1)
            self.assertIn("negative", take_error())
            # An assertion ends a call like this, before it has waited for its own stream.
            RUNTIME.lanewise_enter(0)
            RUNTIME.lanewise_take_workspace(c_size_t(16))
            RUNTIME.mgpuMemset32(words, 7, c_size_t(1), pointer_from(RUNTIME.mgpuStreamCreate))
            RUNTIME.lanewise_release_workspaces(c_size_t(0))
            RUNTIME.lanewise_leave()
        self.assertEqual(seen, [(memory, 1), (memory, 7)])

    @needs_stand_in
    def test_nothing_leaks_whichever_function_fails(self):
        def run(failing=None):
            """Gives the driver's functions that it used."""
            library, runtime = load_afresh("programs.so")
            take_error(runtime)
            del STAND_IN.calls[:]
            STAND_IN.failing = failing
            library._mlir_ciface_accumulate(1)
            library._mlir_ciface_with_workspace(memref(words), 16, 1)
            library._mlir_ciface_fill(memref(words), 1)
            calls = set(STAND_IN.calls)
            self.assertRegex(take_error(runtime), f"^{failing} failed" if failing else "^$")
            # The global gets its one copy now, if it has none.
            library._mlir_ciface_accumulate(1)
            wait(None)
            return calls

        words = pinned(0)
        for name in sorted(run()):
            if (
                any(part in name for part in ("Launch", "Module", "Memcpy", "Memset", "lloc"))
                and "Count" not in name
            ):
                before = STAND_IN.count_bytes()
                run(name)
                self.assertEqual(STAND_IN.count_bytes() - before, 4, name)

    @unittest.skipUnless(STAND_IN and not IS_HIP, "this needs two devices, and contexts")
    def test_switching_back_restores_the_context(self):
        pinned(0)
        with green_context(64) as (green, _), current(green) as context:
            RUNTIME.lanewise_switch_device(RUNTIME.lanewise_switch_device(1))
            self.assertEqual(create("cuCtxGetCurrent", "").value, context.value)


class Program:
    """A fresh copy of offloaded.so. The stand-in does not run its kernels."""

    def __init__(self):
        self.library, self.runtime = load_afresh("offloaded.so")
        self.random = np.random.default_rng(0)

    def prepare(self, name, dtype, shapes, compute):
        """Gives a function that makes the call and gives its error, and one that checks it."""
        views = []
        *inputs, result = (np.zeros(shape, dtype) for shape in shapes)
        result = np.full(result.shape, np.nan, np.float32)
        for array in (*inputs, result):
            size = 1 if STAND_IN else array.nbytes
            address = pointer_from(self.runtime.mgpuMemAlloc, c_uint64(size), None, False)
            if not STAND_IN and array is not result:
                array[:] = self.random.integers(-3, 4, array.shape, np.int8)
            self.copy(address, c_void_p(array.ctypes.data), size)
            rows, columns = array.shape
            views.append((c_int64 * 7)(address.value, address.value, 0, rows, columns, columns, 1))

        def run():
            self.library[f"_mlir_ciface_{name}"](*views)
            return take_error(self.runtime)

        def check():
            if not STAND_IN:
                self.copy(c_void_p(result.ctypes.data), address, result.nbytes)
                expected = compute(*(array.astype(np.float64) for array in inputs))
                np.testing.assert_allclose(result, expected, rtol=1e-4)

        return run, check

    def copy(self, to, source, size):
        self.runtime.mgpuMemcpy(to, source, c_size_t(size), None)
        wait(None)

    def layer(self, m, n, k):
        shapes = (m, k), (k, n), (m, 4)
        return self.prepare("layer", "f2", shapes, lambda x, w: x @ w[:, :4] + [1, 2, 3, 4])

    def softmax(self):
        shapes = [(3, 151936)] * 2
        return self.prepare(
            "softmax", "f4", shapes, lambda x: np.exp(x) / np.exp(x).sum(1)[:, None]
        )

    def product(self):
        return self.prepare("product", "f2", [(256, 32768), (32768, 256), (256, 256)], np.matmul)


class Offloaded(unittest.TestCase):
    def setUp(self):
        pinned(0)
        self.program = Program()
        self.stream = self.enterContext(on_stream(self.program.runtime, create_stream()))

    def record(self, run):
        """Gives the driver's functions that the call used."""
        del STAND_IN.calls[:]
        self.assertEqual(run(), "")
        return " ".join(STAND_IN.calls)

    @needs_stand_in
    def test_later_calls_only_queue_work_and_give_their_memory_back(self):
        shapes = [(64, 64, 64), (100, 37, 1001), (8, 64, 50000)]
        runs = [self.program.layer(*sizes)[0] for sizes in shapes]
        self.record(runs[0])
        wait(self.stream)
        buffers, early = len(STAND_IN.buffers), STAND_IN.early_starts
        for run in runs:
            self.assertNotRegex(
                self.record(run), "Synchronize|StreamCreate|Memcpy|MemAlloc_v2|hipMalloc "
            )
            self.assertEqual(STAND_IN.launches[-1][1], self.stream.value)
        wait(self.stream)
        self.assertEqual(len(STAND_IN.buffers), buffers)
        self.assertEqual(STAND_IN.early_starts > early, not IS_HIP)

    @needs_stand_in
    def test_a_graph_owns_its_workspace(self):
        def capture():
            with capturing(self.stream) as graph:
                self.assertNotIn("FromPool", " ".join(self.record(run) for _ in range(3)))
            self.assertEqual(len(STAND_IN.graphs[graph.value]), 1)
            return graph, len(STAND_IN.buffers)

        run, _ = self.program.layer(64, 64, 64)
        (first, before), (_, after) = capture(), capture()
        self.assertEqual(after, before + 1)
        must("cuGraphDestroy", "hipGraphDestroy", first)
        self.assertEqual(capture()[1], after)

    def test_a_full_cache_of_the_frameworks(self):
        size = 256 if STAND_IN else 8192
        (first, _), (run, check) = (self.program.layer(size, size, 64) for _ in range(2))
        cache = (PlainCache if STAND_IN else TorchCache)(self)
        with allocating(self.program.runtime, cache.allocate, cache.release):
            self.assertEqual(first(), "")
        cache.fill()
        self.assertRegex(run(), "FromPoolAsync failed: (out of memory|status 2)")
        with allocating(self.program.runtime, cache.allocate, cache.release):
            self.assertEqual(run(), "")
        wait(self.stream)
        check()
        self.assertEqual(cache.count_taken(), 0)

    def test_first_calls_beside_another_threads_capture(self):
        calls = [self.program.layer(100, 64, 1000), self.program.softmax()]
        (library, runtime), words = load_afresh("programs.so"), pinned(0, 0, 0, 0)
        with another_thread_capturing():
            self.assertEqual([run() for run, _ in calls], ["", ""])
            self.assertEqual(library._mlir_ciface_accumulate(5), 105)
            self.assertEqual(library._mlir_ciface_fill(memref(pinned(0)), 9), 9)
            self.assertEqual(take_error(runtime), "")
            # The other thread has given this function's streams back, but they are still captured.
            call("meet_then_add", memref(words), 10)
            self.assertEqual(call("read_after_wait", memref(words), 1), 12)
            call("register", view := memref(own := pageable(4)))
            call("queue", view, 3)
            call("unregister", view)
        wait(self.stream)
        self.assertEqual(own[:], [3] * 4)
        for _, check in calls:
            check()

    @needs_stand_in
    def test_a_device_without_pools(self):
        self.addCleanup(setattr, STAND_IN, "has_pools", True)
        STAND_IN.has_pools, words = False, pinned(0)
        with another_thread_capturing(), on_stream(RUNTIME, self.stream):
            before = STAND_IN.count_bytes()
            for size, allocates in [(64, True), (16, False), (1024, True), (64, False)]:
                del STAND_IN.calls[:]
                call("with_workspace", memref(words), size, 1)
                calls = " ".join(STAND_IN.calls)
                self.assertEqual("lloc" in calls, allocates)
                self.assertEqual("Synchronize" in calls, size == 1024)
        # A block that another stream still uses is waited for.
        with on_stream(RUNTIME, create_stream()) as other:
            call("with_workspace", memref(words), 16, 1)
        wait(other)
        self.assertEqual((words[0], STAND_IN.count_bytes() - before), (10, 1024))

    def test_a_part_of_the_gpu(self):
        whole = call("count_multiprocessors")
        if IS_HIP:
            stream = create("", "hipExtStreamCreateWithCUMask", 1, byref(c_uint32(0xFF)))
            with on_stream(RUNTIME, stream):
                counts = [
                    call("count_multiprocessors"),
                    *(call("count_clusters", n) for n in (1, 2)),
                ]
            return self.assertEqual(counts, [8, 8, 0])
        self.assertEqual([call("count_clusters", n) for n in (0, 1, 1000)], [0, whole, 0])
        usual = self.run_part(self.stream, whole)
        # The first part has room for the product's clusters alone, and the second for neither's.
        for count, ignores_sections, is_usual in [(64, 0, [False, True]), (16, 1, [False, False])]:
            with green_context(count, ignores_sections) as (green, stream):
                by_stream = self.run_part(stream, count)
                with current(green):
                    self.assertEqual(self.run_part(None, count), by_stream)
            if STAND_IN:
                self.assertEqual([a == b for a, b in zip(by_stream, usual, strict=True)], is_usual)

    @unittest.skipIf(IS_HIP, "HIP has no green contexts")
    def test_green_contexts_share_a_global(self):
        library, runtime = load_afresh("programs.so")
        for total in (101, 102):
            with green_context(8) as (green, _), current(green):
                self.assertEqual(library._mlir_ciface_accumulate(1), total)
                library._mlir_ciface_with_workspace(memref(pinned(0)), 16, 1)
        library._mlir_ciface_with_workspace(memref(pinned(0)), 16, 1)
        self.assertEqual((library._mlir_ciface_accumulate(1), take_error(runtime)), (103, ""))

    def run_part(self, stream, count):
        """Gives the first kernel of a softmax and of a product, which only the stand-in knows."""
        kernels = []
        with on_stream(RUNTIME, stream), on_stream(self.program.runtime, stream):
            self.assertEqual(call("count_multiprocessors"), count)
            self.assertIn(call("count_clusters", 2), range(1, count // 2 + 1))
            for run, check in (self.program.softmax(), self.program.product()):
                launched = STAND_IN.launched if STAND_IN else []
                launched.clear()
                self.assertEqual(run(), "")
                kernels.append(launched[:1])
                wait(stream)
                check()
        return kernels


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
