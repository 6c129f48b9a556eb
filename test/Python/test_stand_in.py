"""Calls on GPU arrays, against the stand-in for a driver.

LANEWISE_VENDOR is cuda or hip. The stand-in is written to the folder in LD_LIBRARY_PATH.
"""

import ctypes
import os
import struct
import sys
import unittest
import weakref
from pathlib import Path
from unittest import mock

import lanewise
from common import HERE, TestCase
from lanewise import _frameworks

RUNTIME = HERE.parent / "Runtime"
sys.path.append(str(RUNTIME))
from stand_in import StandIn  # noqa: E402

IS_HIP = os.environ["LANEWISE_VENDOR"] == "hip"
DRIVER = Path(os.environ["LD_LIBRARY_PATH"], "libamdhip64.so.6" if IS_HIP else "libcuda.so.1")
STAND_IN = StandIn(DRIVER, IS_HIP)
KIND, OTHER_KIND = (10, 2) if IS_HIP else (2, 10)
TARGET = "gfx942" if IS_HIP else None
make_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Unknown:
    """Words on the GPU, of a framework that shows no stream."""

    NAME = b"dltensor"

    def __init__(self, shape, code=0, bits=32, device=0, kind=KIND):
        self.words = (ctypes.c_int32 * 4096)()
        self.shape, self.streams = (ctypes.c_int64 * len(shape))(*shape), []
        self.place, address = (kind, device), ctypes.addressof(self.words)
        STAND_IN.buffers[address] = ctypes.sizeof(self.words), self.words, 0
        fields = (address, kind, device, len(shape), code, bits, 1, ctypes.addressof(self.shape))
        self.tensor = ctypes.create_string_buffer(struct.pack("QiiiBBHQ", *fields), 64)

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return make_capsule(self.tensor, self.NAME, None)


class Known(Unknown):
    """Of a framework that does."""


STREAM = 0x77
STAND_IN.streams[STREAM] = STAND_IN.streams[0].copy()
LENDER = mock.Mock(**{"can_allocate.return_value": False})
KNOWN = _frameworks.Framework(
    Known.__dlpack__,
    lambda like, shape, _: Known(shape, 2),
    lambda device: STREAM,
    allocate=LENDER.allocate,
    can_allocate=LENDER.can_allocate,
)
mock.patch.object(
    _frameworks, "find", lambda own: KNOWN if own is Known else _frameworks.ANY
).start()


class StandInTest(TestCase):
    def setUp(self):
        super().setUp()
        self.module = lanewise.compile(RUNTIME / "programs.mlir", TARGET)

    def test_a_call_is_queued_on_the_frameworks_stream(self):
        self.module.queue(array := Known([2]), 5)
        self.assertEqual((array.words[:3], STAND_IN.launches[-1][1]), ([0, 0, 0], STREAM))
        STAND_IN.wait_for_stream(STREAM)
        self.assertEqual(array.words[:3], [5, 5, 0])

    def test_with_no_stream_a_call_waits(self):
        self.module.queue(array := Unknown([2]), 5)
        self.assertEqual((array.words[:3], array.streams), ([5, 5, 0], [0 if IS_HIP else 1]))

    def test_the_arrays_device_is_used_and_the_threads_is_kept(self):
        for device in (0, 1):
            self.module.queue(Unknown([1], device=device), 1)
            self.assertEqual((STAND_IN.launches[-1][0], STAND_IN.device or 0), (device, 0))

    def test_a_saved_library_beside_another(self):
        self.module.save(path := DRIVER.with_name("programs.so"))
        other = lanewise.compile(RUNTIME / "offloaded.mlir", TARGET, offload=True)
        result = other.layer(Known([8, 16], 2, 16), Known([16, 8], 2, 16))
        self.assertEqual((type(result), result.shape[:]), (Known, [8, 4]))
        lanewise.load(path).queue(array := Unknown([1]), 3)
        self.assertEqual(array.words[0], 3)

    def test_the_signatures_of_other_releases(self):
        self.module.save(path := DRIVER.with_name("other.so"))
        image, text = path.read_bytes(), self.module._program.signatures.encode()
        # What version 1 says of `queue`, in two parts. Before it there was only the first.
        types = b'1 "queue" "queue" 0 0 2 "memref<?xi32>" "i32" 32 1 1 %d 1 1 0 ' % -(2**63)
        types += b'"i32" "i32" 32 0 0 0 0 '
        path.write_bytes(
            image.replace(text, (types + b'0 "" 0 0 "" "" 0 1 0 1 0 1 0 1 ').ljust(len(text)))
        )
        lanewise.load(path).queue(array := Unknown([1]), 3)
        self.assertEqual(array.words[0], 3)
        path.write_bytes(image.replace(text, types.ljust(len(text))))
        self.assert_refused(lanewise.Error, "other.so ... compile it again", lanewise.load, path)

    def test_the_workspace_is_the_frameworks(self):
        layer = lanewise.compile(RUNTIME / "offloaded.mlir", TARGET, offload=True).layer
        x, w, lent = Known([8, 16], 2, 16), Known([16, 8], 2, 16), []

        def allocate(device, size):
            lent.append((device, size, weakref.ref(memory := Known([size]))))
            return memory, ctypes.addressof(memory.words) + 255 & -256

        layer(x, w)
        self.enterContext(mock.patch.object(LENDER.can_allocate, "return_value", True))
        LENDER.allocate.side_effect = MemoryError("the framework is full")
        launches, calls = len(STAND_IN.launches), len(STAND_IN.calls)
        self.assert_refused(MemoryError, "the framework is full", layer, x, w)
        self.assertEqual(len(STAND_IN.launches), launches)
        LENDER.allocate.side_effect = allocate
        layer(x, w)
        [(device, size, memory)] = lent
        self.assertEqual((device, size >= 8 * 4 * 4, memory()), (0, True, None))
        self.assertGreater(len(STAND_IN.launches), launches)
        self.assertNotRegex(" ".join(STAND_IN.calls[calls:]), "[Aa]lloc")

    def test_a_failed_assertion_is_an_exception(self):
        layer = lanewise.compile(RUNTIME / "offloaded.mlir", TARGET, offload=True).layer
        x, w = Known([8, 16], 2, 16), Known([16, 8], 2, 16)
        self.assert_refused(lanewise.Error, "offloaded.mlir:11: ... assertion", layer, x, x)
        layer(x, w)
        self.assertEqual(STAND_IN.launches[-1][1], STREAM)

    @unittest.skipIf(IS_HIP, "a program with no kernel gets NVIDIA's runtime")
    def test_a_fault_of_host_code_is_an_exception(self):
        lanewise.compile(HERE / "host_faults.mlir").save(path := DRIVER.with_name("faults.so"))
        module = lanewise.load(path)
        for name, good, value, message, *bad in [
            ("load", (1, 3), 8, "index is outside", (1 << 40, 0), (0, 4), (-1, 0)),
            ("load_pair", (1, 2), 8, "index is outside dimension 1", (1, 3), (1, -1)),
            ("load_from_view", (1, 1), 6, "subview reaches outside", (1 << 40, 0), (0, -1)),
            ("copy", (3, 3), 9, "copy differ in dimension 0", (300, 3)),
            ("divide", (-(2**31), 2), -(2**30), "division by zero", (1, 0)),
            ("divide", (0, -1), 0, "overflows", (-(2**31), -1)),
            ("divide_vectors", (7, 4), 3, "division by zero", (7, 0)),
            ("divide_in_map", (-7, 2), -4, "division by zero", (7, 0)),
        ]:
            with self.subTest(name):
                for own in bad:
                    words = f"host_faults.mlir: ... {message}"
                    self.assert_refused(lanewise.Error, words, module[name], *own)
                self.assertEqual(module[name](*good), value)

    def test_a_failure_of_the_driver_is_an_exception(self):
        self.assert_refused(lanewise.Error, "failed", self.module.queue, Unknown([1], device=5), 1)
        self.module.queue(array := Unknown([1]), 2)
        self.assertEqual(array.words[0], 2)

    def test_arrays_in_the_wrong_place(self):
        module, x = self.module, Known([8, 8], 2, 16)
        layer = lanewise.compile(RUNTIME / "offloaded.mlir", TARGET, offload=True).layer
        for message, function, *arguments in [
            ("argument 1 ... :1; give one on ... :0", layer, x, Known([8, 8], 2, 16, device=1)),
            ("argument 0 ... on the CPU; give one on", layer, Known([8, 8], 2, 16, kind=1), x),
            ("the code is for", module.queue, Known([1], kind=OTHER_KIND), 1),
            ("device type 8", module.queue, Known([1], kind=8), 1),
            ("host code uses its elements", module.read_after_call, Known([1]), 1),
        ]:
            with self.subTest(message):
                self.assert_refused(ValueError, message, function, *arguments)
