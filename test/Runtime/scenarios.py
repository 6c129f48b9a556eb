"""Calls compiled libraries as a program would, on a GPU's driver or on its stand-in.

    python3 scenarios.py cuda|hip FOLDER [--stand-in]

FOLDER holds programs.so and offloaded.so, and clusters.so for CUDA or libLanewiseHip.so for HIP. The stand-in
is written there too, so LD_LIBRARY_PATH must name it.
"""

import ctypes
import ctypes.util
import sys
import unittest
from ctypes import byref, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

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
needs_stand_in = unittest.skipUnless(STAND_IN, "only the stand-in records calls")


def driver(cuda, hip, *arguments):
    return getattr(ctypes.CDLL(DRIVER), hip if IS_HIP else cuda)(*arguments)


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


class Scenarios(unittest.TestCase):
    def setUp(self):
        # A driver may load a kernel at first use, and wait for all others to do so.
        call("meet_then_add", memref(pinned(1, 1, 0, 0)), 0)
        self.wait(None)
        self.addCleanup(RUNTIME.lanewise_reset_stream)

    def set_stream(self):
        stream = c_void_p()
        self.assertEqual(driver("cuStreamCreate", "hipStreamCreateWithFlags", byref(stream), 1), 0)
        RUNTIME.lanewise_set_stream(stream)
        return stream

    def wait(self, stream):
        self.assertEqual(driver("cuStreamSynchronize", "hipStreamSynchronize", stream), 0)

    def test_a_call_waits_by_default(self):
        call("queue", memref(words := pinned(1, 2, 3), 1, 2), 5)
        self.assertEqual(words[:], [1, 7, 8])

    def test_a_function_that_only_queues_returns_at_once(self):
        words, stream = pinned(0, 0), self.set_stream()
        call("queue_often", memref(words), 20)
        self.assertLess(words[0], 20)
        self.wait(stream)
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
        self.wait(stream)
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
            self.wait(stream)
            self.assertEqual(words[:], [11] * 4)

    @needs_stand_in
    def test_streams_that_mlir_never_destroys_do_not_pile_up(self):
        words, before = pinned(0, 0, 0, 0), len(STAND_IN.streams)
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
            self.assertEqual(driver("cuDevicePrimaryCtxReset_v2", "hipDeviceReset", 0), 0)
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
        self.wait(None)
        self.assertEqual(ctypes.string_at(wanted, 128), ctypes.string_at(wanted + 128, 128))


@needs_stand_in
class Offloaded(unittest.TestCase):
    def setUp(self):
        self.library = ctypes.CDLL(FOLDER / "offloaded.so")
        self.runtime = HIP or self.library
        self.data = pointer_from(self.runtime.mgpuMemAlloc, c_uint64(64), None, False).value
        self.stream = c_void_p()
        driver("cuStreamCreate", "hipStreamCreateWithFlags", byref(self.stream), 1)
        self.runtime.lanewise_set_stream(self.stream)
        self.addCleanup(self.runtime.lanewise_reset_stream)
        self.call(64, 64, 64)

    def call(self, m, n, k):
        """Gives the driver's functions that the call used."""
        del STAND_IN.calls[:]
        shapes = [(m, k), (k, n), (m, 4)]
        self.library._mlir_ciface_layer(
            *((c_int64 * 7)(self.data, self.data, 0, a, b, b, 1) for a, b in shapes)
        )
        self.assertEqual(take_error(self.runtime), "")
        return " ".join(STAND_IN.calls)

    def test_later_calls_only_queue_work_and_give_their_memory_back(self):
        driver("cuStreamSynchronize", "hipStreamSynchronize", self.stream)
        buffers, early = len(STAND_IN.buffers), STAND_IN.early_starts
        for sizes in [(64, 64, 64), (100, 37, 1001), (8, 64, 50000)]:
            self.assertNotRegex(
                self.call(*sizes), "Synchronize|StreamCreate|Memcpy|MemAlloc_v2|hipMalloc "
            )
            self.assertEqual(STAND_IN.launches[-1][1], self.stream.value)
        driver("cuStreamSynchronize", "hipStreamSynchronize", self.stream)
        self.assertEqual(len(STAND_IN.buffers), buffers)
        self.assertEqual(STAND_IN.early_starts > early, not IS_HIP)

    def test_a_graph_owns_its_workspace(self):
        def capture():
            graph = STAND_IN.begin_capture(self.stream.value)
            calls = " ".join(self.call(64, 64, 64) for _ in range(3))
            STAND_IN.captures.clear()
            self.assertNotIn("FromPool", calls)
            self.assertEqual(len(STAND_IN.graphs[graph]), 1)
            return graph, len(STAND_IN.buffers)

        (first, before), (_, after) = capture(), capture()
        self.assertEqual(after, before + 1)
        STAND_IN.destroy_graph(first)
        self.assertEqual(capture()[1], after)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
