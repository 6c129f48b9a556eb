"""Calls on the arrays of PyTorch, JAX and CuPy: on an NVIDIA GPU if there is one."""

import importlib.util
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

import jax
import lanewise
import numpy as np
import torch
from common import TestCase, open_programs, programs
from torch._subclasses import FakeTensorMode

HAS_GPU = torch.cuda.is_available()
needs_gpu = unittest.skipUnless(HAS_GPU, "there is no GPU")
assert_equal = np.testing.assert_array_equal


def draw(*shape, dtype=torch.float32):
    return torch.randint(-4, 5, shape).to("cuda" if HAS_GPU else "cpu", dtype)


def draw_deep():
    """So deep a sum is split, and needs a workspace."""
    return draw(64, 16384, dtype=torch.half), draw(16384, 64, dtype=torch.half)


def assert_product(c, a, b):
    torch.testing.assert_close(c.cpu(), a.cpu().float() @ b.cpu().float(), atol=0, rtol=0)


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        own = cls._make_wrapper_subclass(cls, inner.shape, device=inner.device)
        own.plain = inner
        return own

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        return function(*[getattr(own, "plain", own) for own in arguments], **options or {})


class TorchTest(TestCase):
    def test_results_are_tensors(self):
        a, b = draw(33, 72, dtype=torch.half), draw(72, 40, dtype=torch.half)
        torch.testing.assert_close(programs().matmul(a, b), a.float() @ b.float(), atol=0, rtol=0)
        words = draw(5, dtype=torch.int32)
        torch.testing.assert_close(programs().twice(words), words.repeat(2))
        self.assertEqual(programs().add(draw(0, 8), draw(0, 8)).shape, (0, 8))

    def test_small_types_and_a_scalar(self):
        a = draw(4, dtype=torch.bfloat16)
        positive, second, narrow = programs().mixed(a)
        self.assertEqual((second, narrow.dtype), (a[1].item(), torch.float8_e4m3fn))
        torch.testing.assert_close((positive, narrow.bfloat16()), (a > 0, a))

    def test_views_and_parameters(self):
        x, y = torch.nn.Parameter(draw(5, 6)), draw(12, 5)
        programs().scale(x.T, 2.0, y[::2])
        torch.testing.assert_close(y[::2], 2 * x.T)

    def test_mismatches(self):
        x, a, m = draw(8, 8), draw(8, 16, dtype=torch.half), programs()
        self.assert_refused(TypeError, "of bfloat16; give one of float32", m.add, x, x.bfloat16())
        self.assert_refused(ValueError, "argument 1 ... strides (1, 8)", m.add, x, x.T)
        self.assert_refused(ValueError, "argument 0 ... cannot lend", m.add, x.to("meta"), x)
        self.assert_refused(lanewise.Error, "programs.mlir:12:", m.matmul, a, a)
        torch.testing.assert_close(m.add(x, x), 2 * x)

    def test_a_written_tensor_gets_a_new_version(self):
        op = lanewise.torch_op("test::overwrite", programs().scale)
        for scale in (programs().scale, op):
            weight, x, y = draw(2, 8).requires_grad_(), draw(2, 8), draw(2, 8)
            reads, loses = (weight * x).sum(), (weight * y).sum()
            scale(x[:1], 10.0, y[1:])
            self.assert_refused(RuntimeError, "modified by an inplace operation", loses.backward)
            reads.backward()
            torch.testing.assert_close(weight.grad, x)
            with torch.inference_mode():
                scale(x, 2.0, y := draw(2, 8))
            torch.testing.assert_close(y, 2 * x)

    def test_tensors_whose_memory_is_not_their_values(self):
        x, scale = draw(2, 8), programs().scale
        negated = torch.complex(x, x).conj().imag
        freed, shrunk = draw(3, 8), draw(3, 8)
        views = freed[1:], shrunk[1:]
        freed.untyped_storage().resize_(0)
        shrunk.untyped_storage().resize_(92)
        for message, tensor in [
            ("negative bit", negated),
            ("FakeTensor ... fake tensor", FakeTensorMode().from_tensor(x)),
            ("Wrapper ... wrapper subclass", Wrapper(x)),
            ("functional", torch._to_functional_tensor(draw(3, 8)[1:])),
            ("zero tensor", torch._efficientzerotensor(2, 8, device=x.device)),
            ("storage", x.to_sparse()),
            *[("freed or shrunk", own) for own in (freed, *views)],
        ]:
            with self.subTest(message):
                self.assert_refused(ValueError, f"argument 0 ... {message}", scale, tensor, 1.0, x)
                self.assert_refused(ValueError, f"argument 2 ... {message}", scale, x, 1.0, tensor)
        self.assert_refused(TypeError, "complex64", scale, torch.complex(x, x).conj(), 1.0, x)
        with FakeTensorMode(allow_non_fake_inputs=True):
            self.assert_refused(ValueError, "result 0 ... fake tensor", programs().add, x, x)

        add = lanewise.torch_op("test::sum", programs().add)
        torch.testing.assert_close(add(torch._neg_view(x), 3 * x), 2 * x)
        torch.testing.assert_close(add(Wrapper(x), x), 2 * x)
        self.assertEqual(add(*[FakeTensorMode().from_tensor(x)] * 2).shape, x.shape)
        self.assert_refused(ValueError, "freed or shrunk", add, views[0], x)

    def test_a_lazy_clone_is_written_alone(self):
        x = draw(2, 8)
        before = x.clone()
        programs().scale(before, 2.0, clone := x._lazy_clone())
        torch.testing.assert_close((x, clone), (before, 2 * before))

    def test_custom_ops(self):
        ops = {n: lanewise.torch_op(f"test::{n}", programs()[n]) for n in ("add", "scale", "twice")}

        @torch.compile(fullgraph=True, dynamic=True, backend="inductor" if HAS_GPU else "aot_eager")
        def network(x):
            y = torch.empty_like(x)
            ops["scale"](ops["add"](x + 1, x), 3.0, y)
            return y - 1, ops["twice"](x[:, 0].int())

        for rows in (3, 7):
            x = draw(rows, 8)
            torch.testing.assert_close(network(x), (6 * x + 2, x[:, 0].int().repeat(2)))
        torch.library.opcheck(ops["add"], (x, x + 1))
        torch.library.opcheck(ops["scale"], (x, 2.0, x + 1))
        self.assert_refused(
            TypeError, "cannot be an op", lanewise.torch_op, "a::b", programs().sums
        )

    def test_donated_tensors_are_returned_with_new_versions(self):
        op = lanewise.torch_op("test::descend", programs().descend)
        backend = "inductor" if HAS_GPU else "aot_eager"
        for descend in (programs().descend, op, torch.compile(op, fullgraph=True, backend=backend)):
            w, momentum, gradient = torch.nn.Parameter(draw(40)), draw(40, 2)[:, 1], draw(40)
            loss, version = (w * w).sum(), gradient._version
            with torch.no_grad():
                expected = momentum + gradient, w.clone(), w - momentum - gradient
                results = descend(w, momentum, gradient)
            self.assertTrue(results[0] is momentum and results[2] is w)
            torch.testing.assert_close(results, expected)
            self.assertEqual(gradient._version, version)
            self.assert_refused(RuntimeError, "modified by an inplace operation", loss.backward)
        torch.library.opcheck(torch.ops.test.descend.default, (draw(4), draw(4), draw(4)))

    def test_strided_tensors(self):
        x, op = draw(9, 7), lanewise.torch_op("test::double", programs().double)
        for view in (x[1:, 1:4], x.T[::2, 2:5], x[0, 1:4].expand(5, 3)):
            padded, columns = programs().double(view)
            torch.testing.assert_close((padded, columns), (2 * view, 2 * view))
            self.assertEqual((padded.stride(), columns.stride()), ((4, 1), (1, len(view))))
        torch.library.opcheck(op, (x[1:, 1:4],))

    @needs_gpu
    def test_a_graph_that_appends_to_a_cache(self):
        cache, tokens, token = draw(2, 6, 8), draw(2, 4, 8), draw(2, 1, 8)
        expected = torch.cat([cache[:, :1], tokens, cache[:, 5:]], 1)
        position = torch.ones((), dtype=torch.int64, device="cuda")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            programs().append(cache, token, position)
        for own in tokens.split(1, 1):
            token.copy_(own)
            graph.replay()
        torch.testing.assert_close((cache, position.item()), (expected, 5))

    @needs_gpu
    def test_the_current_stream(self):
        x = draw(4096, 8)
        programs().add(x, x)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            y = programs().add(x + 1, x)
            self.assertFalse(stream.query())
            torch.testing.assert_close(y, 2 * x + 1)

    @needs_gpu
    def test_a_graph(self):
        a, b = draw_deep()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            c = programs().matmul(a, b)
        for _ in range(2):
            a.copy_(draw(*a.shape))
            graph.replay()
            assert_product(c, a, b)

    @needs_gpu
    def test_a_full_cache(self):
        (a, b), matmul, hoard = draw_deep(), programs().matmul, []
        c = matmul(a, b)
        self.addCleanup(torch.cuda.empty_cache)
        for size in (1 << 30, 1 << 25, (1 << 20) + 1, c.nbytes):
            with suppress(torch.OutOfMemoryError):
                while True:
                    hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        # The result then fits, and the workspace does not.
        del c
        self.assertRaises(torch.OutOfMemoryError, matmul, a, b)
        hoard.clear()
        self.assertLess(torch.cuda.mem_get_info()[0], 1 << 26)
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        c = matmul(a, b)
        self.assertEqual(torch.cuda.memory_allocated(), before + c.nbytes)
        self.assertGreater(torch.cuda.max_memory_allocated(), before + c.nbytes)
        assert_product(c, a, b)

    @needs_gpu
    def test_beside_another_threads_capture(self):
        (a, b), x, stream = draw_deep(), draw(8), torch.cuda.Stream()
        matmul = open_programs().matmul

        def call():
            with torch.cuda.stream(stream):
                return matmul(a, b)

        # PyTorch itself must not ask the driver for memory now. So the result gets a gap in a
        # block that is otherwise full, while the workspace needs a new block.
        torch.cuda.empty_cache()
        with torch.cuda.stream(stream):
            pieces = [torch.empty(64, 64, device="cuda") for _ in range(128)]
        pieces.pop()
        with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = x + 1
            c = pool.submit(call).result()
            y *= 2
        graph.replay()
        stream.synchronize()
        assert_product(c, a, b)
        torch.testing.assert_close(y, 2 * x + 2)

    @needs_gpu
    def test_places(self):
        x = draw(2, 8)
        self.assert_refused(ValueError, "the CPU; give one on cuda:0", programs().add, x, x.cpu())
        self.assert_refused(ValueError, "host code uses", programs().first, x[0].int())


class JaxTest(TestCase):
    def test_results_are_its_arrays(self):
        x = jax.numpy.arange(24.0).reshape(3, 8)
        first, second = programs().add(x, x), programs().add(x, -x)
        self.assertIsInstance(first, jax.Array)
        assert_equal([first, second], [2 * x, 0 * x])
        positive, second, _ = programs().mixed(x[0, :4].astype("bfloat16"))
        self.assertEqual((positive.tolist(), second), ([False, True, True, True], 1))

    def test_its_arrays_are_never_written(self):
        x = jax.numpy.ones((3, 8))
        self.assert_refused(ValueError, "argument 2 ... read-only", programs().scale, x, 2.0, x)
        programs().scale(x, 2.0, y := draw(3, 8))
        assert_equal(y.cpu(), 2)
        words = "argument 0 ... read-only jax ... lane.donate"
        self.assert_refused(ValueError, words, programs().descend, x[0], x[1], x[2])

    def test_its_arrays_have_no_strides(self):
        words = "result 0 ... cannot have the strides (4, 1)"
        self.assert_refused(TypeError, words, programs().double, jax.numpy.ones((2, 3)))


@needs_gpu
class CupyTest(TestCase):
    def test_streams_graphs_and_mixed_calls(self):
        import cupy

        x = cupy.arange(8 * 4096, dtype="float32").reshape(-1, 8)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            y = programs().add(x + 1, x)
            self.assertIsInstance(y, cupy.ndarray)
            assert_equal(y.get(), 2 * x.get() + 1)
            stream.begin_capture()
            programs().scale(x, 3.0, y)
            graph = stream.end_capture()
            x += 1
            graph.launch()
            assert_equal(y.get(), 3 * x.get())
            programs().scale(x * 2, 2.0, theirs := draw(4096, 8))
            assert_equal(theirs.cpu(), 4 * x.get())

    def test_strided_results(self):
        import cupy

        x = cupy.arange(40, dtype="float32").reshape(5, 8)[:, 1::3]
        padded, columns = programs().double(x)
        assert_equal([padded.get(), columns.get()], [2 * x.get()] * 2)
        self.assertEqual((padded.strides, columns.strides), ((16, 4), (4, 20)))

    def test_the_workspace_is_the_pools_unless_a_graph_keeps_it(self):
        import cupy

        tensors, pool = draw_deep(), cupy.cuda.MemoryPool()
        a, b = map(cupy.from_dlpack, tensors)
        torch.cuda.synchronize()
        allocate = mock.Mock(wraps=pool.malloc)
        with cupy.cuda.Stream(non_blocking=True) as stream, cupy.cuda.using_allocator(allocate):
            assert_product(torch.from_numpy(programs().matmul(a, b).get()), *tensors)
            self.assertEqual((allocate.call_count, pool.used_bytes()), (2, 0))
            stream.begin_capture()
            c = programs().matmul(a, b)
            stream.end_capture().launch()
            assert_product(torch.from_numpy(c.get()), *tensors)
            self.assertEqual(allocate.call_count, 3)


@unittest.skipUnless(importlib.util.find_spec("mlir"), "there are no bindings of MLIR")
class BindingsTest(TestCase):
    def test_a_module_and_its_locations(self):
        from mlir import ir
        from mlir.dialects import arith, func

        with ir.Context(), ir.Location.file("mine.py", 3, 4):
            module, words = ir.Module.create(), ir.IntegerType.get_signless(32)
            with ir.InsertionPoint(module.body):
                function = func.FuncOp("square", ([words], [words]))
            with ir.InsertionPoint(block := function.add_entry_block()):
                func.ReturnOp([arith.MulIOp(*[block.arguments[0]] * 2)])
            self.assertEqual(lanewise.compile(module).square(9), 81)
            kernel = "gpu.module @m { gpu.func @k(%m: memref<?xi32>, %i: index) kernel {\n"
            kernel += '%v = memref.load %m[%i] : memref<?xi32> loc("mine.py":7:1)\ngpu.return } }'
            read = lanewise.compile(ir.Module.parse(kernel)).k
        words = np.zeros(2, np.int32)
        self.assert_refused(lanewise.Error, "mine.py:7:1", read, words, 2, grid=1, block=32)
