"""Calls on NumPy's arrays, which the simulator runs, and the checks of their arguments."""

import ctypes
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import lanewise
import ml_dtypes
import numpy as np
from common import ENDLESS, EXAMPLES, HERE, TestCase, open_programs, programs
from lanewise._simulator import Simulator
from numpy.testing import assert_array_equal


def draw(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


class Foreign:
    """An array of a framework that Lanewise does not know."""

    def __init__(self, array):
        self.__dlpack_device__, self.array = array.__dlpack_device__, array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Altered(Foreign):
    """Its capsule has another value in one word of the versioned header."""

    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def __init__(self, array, field, value):
        super().__init__(array)
        self.word, self.value = {"version": 0, "flags": 3, "data": 4}[field], value

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        header = self.get_pointer(capsule, b"dltensor_versioned")
        ctypes.c_uint64.from_address(header + 8 * self.word).value = self.value
        return capsule


class ValueTest(TestCase):
    def test_a_product_on_both_vendors(self):
        a, b = draw(33, 72, dtype=np.float16), draw(72, 40, dtype=np.float16)
        for target in ("gfx942", "sm90"):
            c = lanewise.compile(HERE / "programs.mlir", target, offload=True).matmul(a, b)
            self.assertEqual((type(c), c.dtype), (np.ndarray, np.float32))
            assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))

    def test_result_sizes(self):
        m = programs()
        assert_array_equal(m.twice(np.arange(3, dtype=np.int32)), [0, 1, 2, 0, 1, 2])
        assert_array_equal(m.filled(3, 0.1), np.full(3, 0.1, np.float16))
        self.assertEqual(m.add(draw(0, 8), draw(0, 8)).shape, (0, 8))
        self.assert_refused(ValueError, "result 0 of 'filled' ... (-2,)", m.filled, -2, 1.0)

    def test_results_keep_their_order_and_types(self):
        a = np.array([1, -2.5, 0, 3], ml_dtypes.bfloat16)
        positive, second, narrow = programs().mixed(a)
        self.assertEqual((positive.dtype, narrow.dtype), (bool, ml_dtypes.float8_e4m3fn))
        self.assertEqual((positive.tolist(), second), ([True, False, False, True], -2.5))
        assert_array_equal(narrow.astype(np.float32), [1, -2.5, 0, 3])

    def test_scalars(self):
        scalars = programs().scalars
        self.assertEqual(scalars(-3, True, 1.5, 0.1, -(2**63)), (-3, True, 1.5, 0.1, -(2**63)))
        self.assertEqual(
            scalars(255, np.False_, 257, np.float32(2), np.uint8(7)), (-1, False, 256.0, 2.0, 7)
        )

    def test_views_are_written_in_place(self):
        x, whole = draw(5, 6), np.full((12, 7), 9, np.float32)
        expected = whole.copy()
        expected[::-2, 1:6] = 2 * x.T
        self.assertIsNone(programs().scale(x.T, 2.0, whole[::-2, 1:6]))
        assert_array_equal(whole, expected)

    def test_arguments_may_share_memory(self):
        x = draw(4, 6)
        expected = np.hstack([x[:, :3], 3 * x[:, :3]])
        programs().scale(x[:, :3], 3, x[:, 3:])
        assert_array_equal(x, expected)

    def test_what_is_only_read_may_be_read_only_and_broadcast(self):
        y = draw(3, 4)
        programs().scale(np.broadcast_to(np.float32(2), (3, 4)), 4.0, y)
        assert_array_equal(y, 8)

    def test_any_producer_of_dlpack(self):
        x, y = draw(3, 4), draw(3, 4)
        programs().scale(Foreign(x), -1.0, Foreign(y))
        assert_array_equal(y, -x)
        y.flags.writeable = False
        self.assert_refused(ValueError, "read-only", programs().scale, x, 1.0, Foreign(y))
        a = Foreign(draw(1, 8))
        self.assert_refused(TypeError, "__array_namespace__", programs().add, a, a)

    def test_the_rules_of_dlpack(self):
        x, y, scale, is_copied = draw(3, 4), np.zeros((3, 4), np.float32), programs().scale, 2
        for message, *change in [
            ("only a copy of itself", "flags", is_copied),
            ("DLPack 2.0; give one that has DLPack 1", "version", 2),
            ("has been freed", "data", 0),
        ]:
            with self.subTest(message):
                written = Altered(y, *change)
                self.assert_refused(ValueError, f"argument 2 ... {message}", scale, x, 2.0, written)
        scale(Altered(x, "flags", is_copied), 2.0, Altered(y, "version", 1 | 99 << 32))
        assert_array_equal(y, 2 * x)

    def test_what_others_write_in_the_gaps_of_a_view_stays(self):
        x, y, exchange = draw(4, 3), np.zeros((4, 6), np.float32), Simulator.exchange

        def meanwhile(*arguments):
            y[:, 3:] = 7
            return exchange(*arguments)

        with mock.patch.object(Simulator, "exchange", meanwhile):
            programs().scale(x, 2.0, y[:, :3])
        assert_array_equal(y, np.hstack([2 * x, np.full((4, 3), 7)]))

    def test_a_kernel(self):
        x, y = draw(64, dtype=np.int32), np.zeros(64, np.uint32)
        programs().sums(x, y, grid=2, block=(32,))
        assert_array_equal(y.view(np.int32), x.reshape(16, 4).cumsum(1).ravel())

    def test_each_module_keeps_its_own_globals(self):
        first, second = (open_programs() for _ in "12")
        self.assertEqual([first.count(), first.count(), second.count()], [1, 2, 1])

    def test_threads_and_forks(self):
        inputs = [draw(n, 8) for n in range(1, 9)]
        with ThreadPoolExecutor(4) as pool:
            for x, y in zip(inputs, pool.map(programs().add, inputs, inputs), strict=True):
                assert_array_equal(y, 2 * x)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            for x, y in zip(inputs, pool.map(double, inputs), strict=True):
                assert_array_equal(y, 2 * x)
        assert_array_equal(double(inputs[0]), 2 * inputs[0])


def double(x):
    return programs().add(x, x)


class StateTest(TestCase):
    def test_a_cache_and_its_position_are_updated_in_place(self):
        cache, tokens, position = draw(2, 5, 8), draw(2, 2, 1, 8), np.array(1)
        expected = cache.copy()
        expected[:, 1:3] = np.hstack(tokens)
        for token in tokens:
            longer, following = programs().append(cache, token, position)
            self.assertTrue(longer is cache and following is position)
        assert_array_equal(cache, expected)
        self.assertEqual(position, 3)

    def test_donated_views_may_interleave(self):
        state, gradient = draw(37, 2), draw(37)
        w, momentum = state[::-1, 0], state[:, 1]
        expected = [momentum + gradient, w.copy(), w - momentum - gradient]
        faster, old, lower = results = programs().descend(w, momentum, gradient)
        self.assertTrue(faster is momentum and lower is w and not np.shares_memory(old, state))
        assert_array_equal(results, expected)

    def test_views_come_in_and_results_have_their_layouts(self):
        x = draw(11, 13)
        for view in (x[1:, 1:4], x.T[::-2, 2:5], np.broadcast_to(x[0, 1:4], (5, 3)), x[:0, :3]):
            padded, columns = programs().double(view)
            assert_array_equal([padded, columns], [2 * view, 2 * view])
            if len(view):
                self.assertEqual((padded.strides, columns.strides), ((16, 4), (4, 4 * len(view))))

    def test_what_cannot_be_donated(self):
        m, x, y, frozen = programs(), draw(12), draw(12), draw(12)
        frozen.flags.writeable = False
        for message, *arguments in [
            ("argument 0 ... read-only ndarray, and lane.donate", frozen, x, y),
            ("argument 1 ... shares memory with argument 0", x, x, y),
            ("argument 0 ... shares memory with argument 2", x, y, x),
            ("argument 1 ... shares memory with argument 2", y[:4], x[3::2][:4], x[:4]),
        ]:
            with self.subTest(message):
                self.assert_refused(ValueError, message, m.descend, *arguments)
        assert_array_equal([x, y], [frozen, frozen])


class CheckTest(TestCase):
    def test_each_mismatch_names_the_argument_and_the_remedy(self):
        m, x, words = programs(), draw(4, 8), draw(32, dtype=np.int32)
        frozen = x.copy()
        frozen.flags.writeable = False
        shared = np.lib.stride_tricks.as_strided(x, strides=(0, 4))
        unaligned = np.frombuffer(bytearray(129), np.float32, offset=1).reshape(4, 8)
        fields = np.zeros((4, 8), "f4, u1")["f0"]
        for kind, message, function, *arguments in [
            (TypeError, "takes 2 arguments ... got 3; its results are returned", m.add, x, x, x),
            (TypeError, "argument 1 of 'add' ... of float64; give one of float32", m.add, x, x.astype(float)),
            (TypeError, "of >f4; give one of float32", m.add, x, x.astype(">f4")),
            (TypeError, "of uint16; give one of bfloat16", m.mixed, np.zeros(4, np.uint16)),
            (TypeError, "argument 0 ... got list; give an array", m.add, x.tolist(), x),
            (ValueError, "shape (32,); give one of (?, 8)", m.add, x, x.ravel()),
            (ValueError, "shape (8, 4); give one of (?, 8)", m.add, x.T, x),
            (ValueError, "strides (16, 1), in elements; give (8, 1) ... bufferization.buffer_layout = strided<[?, ?], offset: ?>", m.add, x[::2], x[:2]),
            (ValueError, "strides (1, 8) ... give (4, 1)", m.matmul, *[x.astype(np.float16).T] * 2),
            (ValueError, "strides (6, 1) ... give (4, 1)", m.matmul, *[draw(4, 6, dtype=np.float16)[:, :4]] * 2),
            (ValueError, "4 bytes past a multiple of 16", m.add, x.ravel()[1:9].reshape(1, 8), x[:1]),
            (ValueError, "1 bytes past a multiple of 4", m.scale, unaligned, 1.0, x),
            (ValueError, "argument 0 ... not whole elements", m.scale, fields, 1.0, x),
            (ValueError, "its mask would be lost", m.add, np.ma.array(x), x),
            (ValueError, "argument 2 of 'scale' ... read-only", m.scale, x, 1.0, frozen),
            (ValueError, "argument 2 ... share memory", m.scale, x, 1.0, shared),
            (TypeError, "argument 1 ... is f32, but got str; give a float", m.scale, x, "2", x),
            (TypeError, "ndarray; give a float", m.scale, x, x, x),
            (TypeError, "got complex; give a float", m.scale, x, np.complex64(1j), x),
            (TypeError, "is index, but got float; give an int", m.filled, 2.0, 1.0),
            (ValueError, "got 256; give an int from -128 to 255", m.scalars, 256, 0, 0, 0, 0),
            (ValueError, "argument 4 ... got 18446744073709551616", m.scalars, 0, 0, 0, 0, 2**64),
            (TypeError, "vector<4xf32>, but Python cannot pass that", m.takes_vector, x),
            (TypeError, "returns memref<4xf32>", m.gives_memref, x[0, :4]),
            (ValueError, "got grid=None; give one to three sizes", m.sums, words, words),
        ]:  # fmt: skip
            with self.subTest(message):
                self.assert_refused(kind, message, function, *arguments)
        self.assert_refused(TypeError, "no option 'grid'", m.add, x, x, grid=1)
        self.assert_refused(ValueError, "got block=0", m.sums, words, words, grid=1, block=0)
        self.assert_refused(
            AttributeError, "'add_sizes'; it has ... matmul", getattr, m, "add_sizes"
        )

    def test_needs_are_found_in_hand_written_kernels(self):
        def written(name, function):
            signature = lanewise.compile(EXAMPLES / f"{name}.mlir", "sm90")[function].signature
            return [own.is_written for own in signature.parameters if own.is_array]

        self.assertEqual(written("softmax", "softmax"), [False, True])
        self.assertEqual(written("matmul", "matmul_row_row"), [False, False, True])
        self.assertEqual(written("matmul_grouped", "matmul_grouped"), [False, False, False, True])
        x = draw(1025)[1:].reshape(1, 1024)
        cumsum = lanewise.compile(EXAMPLES / "cumsum.mlir", "gfx942").cumsum
        self.assert_refused(ValueError, "argument 0 ... multiple of 16", cumsum, x, x.copy())

    def test_needs_are_found_through_the_views_of_offloaded_kernels(self):
        source = """func.func @f(%x: memref<?xf32>, %at: index, %y: memref<8xf32>) {
          %zero = arith.constant 0.0 : f32
          %all = bufferization.to_tensor %x restrict : memref<?xf32> to tensor<?xf32>
          %part = tensor.extract_slice %all[%at][4][1] : tensor<?xf32> to tensor<4xf32>
          %padded = tensor.pad %part low[3] high[1] {
          ^bb0(%i: index):
            tensor.yield %zero : f32
          } : tensor<4xf32> to tensor<8xf32>
          bufferization.materialize_in_destination %padded in restrict writable %y
              : (tensor<8xf32>, memref<8xf32>) -> ()
          return
        }"""
        x, y, f = draw(7)[1:], draw(8), lanewise.compile(source, "gfx942", offload=True).f
        x.flags.writeable = False
        f(x, 1, y)
        assert_array_equal(y, np.pad(x[1:5], (3, 1)))
        self.assert_refused(ValueError, "argument 2 ... read-only", f, x, 1, np.broadcast_to(y, 8))


class ErrorTest(TestCase):
    def test_sizes_that_disagree(self):
        a = draw(8, 16, dtype=np.float16)
        self.assert_refused(lanewise.Error, "programs.mlir:12:", programs().matmul, a, a)

    def test_a_fault_changes_no_argument_and_the_module_goes_on(self):
        x, y = draw(40, dtype=np.int32), np.zeros(40, np.int32)
        self.assert_refused(
            lanewise.Error, "programs.mlir: ... lane 8", programs().sums, x, y, grid=2, block=32
        )
        assert_array_equal(y, 0)
        self.assertEqual(programs().first(x), x[0])

    def test_a_fault_changes_no_global(self):
        module, words = open_programs(), np.ones(1, np.int32)
        self.assertEqual([module.count(), module.count_and_read(words)], [1, 1])
        for _ in range(2):
            self.assert_refused(lanewise.Error, "programs.mlir:", module.count_and_read, words[:0])
        self.assertEqual(module.count(), 3)

    def test_an_endless_program(self):
        word = np.zeros((), np.int32)
        spin = lanewise.compile(ENDLESS, max_steps=1000).spin
        self.assert_refused(lanewise.Error, "has not ended", spin, word)
        source = (HERE / "programs.mlir").read_text() + ENDLESS
        module = lanewise.compile(source, offload=True, max_steps=2**50)
        module.count()
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        self.assertRaises(KeyboardInterrupt, module.spin, word)
        self.assertEqual((word, module.count()), (0, 2))

    def test_a_worker_that_is_killed(self):
        module = open_programs()
        module.count()
        os.killpg(module._program.simulator.worker.process.pid, signal.SIGKILL)
        self.assert_refused(lanewise.Error, "SIGKILL", module.count)
        self.assertEqual(module.count(), 1)
