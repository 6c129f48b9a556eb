"""The back end of torch.compile and lanewise.export, on the simulator."""

import copy
import os
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import lanewise
import op_info
import torch
from lanewise._pytorch import backend, lowering
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

TARGETS = "sm90", "gfx942"


def build(function, target="sm90", fallback=False, **settings):
    options = {"target": target, "fallback": fallback}
    return torch.compile(function, backend="lanewise", options=options, **settings)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.project, self.out = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x):
        q, k, v = self.project(self.norm(x)).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + functional.gelu(self.out(mixed.transpose(1, 2).flatten(2)))


class Case(unittest.TestCase):
    def setUp(self):
        torch.compiler.reset()
        torch.manual_seed(0)
        self.compiles = self.enterContext(
            mock.patch.object(backend, "compile_graph", wraps=lowering.compile_graph)
        )

    def check(self, function, *arguments, **settings):
        """The results, their strides, and what becomes of the arguments."""
        twins = copy.deepcopy(arguments)
        actual, expected = build(function, **settings)(*arguments), function(*twins)
        assert_close(actual, expected, check_stride=True)
        assert_close(arguments, twins)


class CompileTest(Case):
    @torch.no_grad()
    def test_a_transformer_on_both_vendors(self):
        model, x = Block(), torch.randn(2, 24, 32)
        for target in TARGETS:
            self.check(model, x, target=target)
            half = copy.deepcopy(model).bfloat16()
            assert_close(build(half, target)(x.bfloat16()).float(), model(x), rtol=0.02, atol=0.03)

    def test_infinities_and_nan(self):
        def function(a, b):
            ops = torch.maximum, torch.minimum, torch.clamp_min, torch.logaddexp
            sums = a.amax(0), b.amin(1), a.cumsum(0), a.softmax(0), a.sort(0)[0], a.argmax(0)
            return (
                *(op(a, b) for op in ops),
                functional.relu6(a),
                a.relu(),
                a.isfinite(),
                1 / a.relu(),
                a > 0.1,
                *sums,
            )

        values = torch.tensor([0, 1, -7, 0.1, torch.inf, -torch.inf, torch.nan])
        a, b = (own.contiguous() for own in torch.meshgrid(values, values, indexing="ij"))
        assert_close(build(function)(a, b), function(a, b), equal_nan=True)

    @unittest.skipUnless("CUDA_HOME" in os.environ, "a remainder needs libdevice")
    def test_quotients_that_round_up(self):
        a, b = torch.tensor([[1, -1, 1e10, 3, -5], [0.1, 0.1, 3, torch.inf, 2]])
        self.check(lambda a, b: (a // b, 1 // b, a.fmod(b), a % b), a, b)

    def test_large_integers_keep_all_their_bits(self):
        def run(a, b):
            return -a, a // b, a // -7, 100 // b, a.div(b, rounding_mode="floor")

        for dtype in torch.int64, torch.int32, torch.int8:
            top = torch.iinfo(dtype).max
            a, b = torch.tensor([[top - 2, 3 - top, 21, 0, -5], [3, 7, -7, 4, -2]], dtype=dtype)
            self.check(run, a, b)

    def test_ranges_keep_their_length(self):
        def count(x):
            narrow = torch.arange(1001, dtype=torch.bfloat16)
            return (
                narrow * x,
                torch.arange(0.5, 2, 0.1),
                torch.arange(9, 0, -2, dtype=torch.float32),
            )

        self.check(count, torch.ones(1, dtype=torch.bfloat16))

    def test_what_torch_mlir_gets_wrong_is_left_to_pytorch(self):
        def run(x, places, weights):
            bags = functional.embedding_bag(places, x, mode="sum", per_sample_weights=weights)
            return (x + 1e4).logcumsumexp(0), bags

        arguments = torch.randn(5, 4), torch.tensor([[0, 3], [2, 2]]), torch.randn(2, 2)
        # assertWarns would touch each of the lazy modules of transformers.
        with warnings.catch_warnings(record=True, action="always") as said:
            self.check(run, *arguments, fallback=True)
        self.assertIn("logcumsumexp", str([own.message for own in said]))

    def test_places_of_pooled_maxima(self):
        def run(x):
            return (
                functional.max_pool2d(x, 3, 2, 1, return_indices=True),
                functional.max_pool3d(x, 2, return_indices=True),
                functional.adaptive_max_pool2d(x, 4, True),
                functional.adaptive_max_pool3d(x, 2),
            )

        x = torch.tensor([-torch.inf] * 20 + [1, torch.nan])[torch.randint(22, (2, 5, 9, 8))]
        with warnings.catch_warnings(action="ignore"):
            assert_close(build(run, fallback=True)(x), run(x), equal_nan=True)

    def test_bytes_and_truths_have_no_sign(self):
        def run(a, b, x, truths):
            places = (torch.tensor([0, 0, 2]),)
            return (
                (a / 255, a * 0.5, a + x, a * x.half(), a > 0.5, a < x, a > 130, a == -1, a > 300),
                (a / b, a % b, a.abs(), 1 / a, a.clamp_max(b), a.sum(), a.cumsum(0), a.relu()),
                (*a.sort(), *a.topk(2), *a.max(0), a.argmin(), torch.where(truths, a, x)),
                (truths.sort()[0], truths.clamp_min(a > 130), 1 / truths, a + x.char()),
                (
                    torch.cat([a, x]),
                    functional.pad(a, (1, 1), value=200),
                    a.char() < x.long()[4] * 2,
                ),
                truths.index_put(places, truths[:3], accumulate=True),
            )

        a, b = torch.tensor([[255, 0, 128, 7, 200], [3, 250, 129, 130, 7]], dtype=torch.uint8)
        self.check(run, a, b.clone(), torch.arange(5.0) * 30, torch.tensor([1, 1, 0, 1, 0]).bool())

    def test_gelu_has_the_constants_of_pytorch(self):
        self.check(nn.GELU("tanh"), torch.linspace(-4, 4, 99))

    def test_bytes_keep_their_type(self):
        self.check(lambda a: (a.byte() + 100, a.byte() > 50, a.byte().float()), torch.arange(150))

    def test_constant_masks_become_bands(self):
        def function(q):
            places = torch.ones(256).cumsum(0)
            distance = places[:, None] - places
            masks = distance >= 0, (distance >= 0) & (distance < 9)
            return [
                functional.scaled_dot_product_attention(x, x, x, own)
                for x, own in zip(q, masks, strict=True)
            ]

        q, options = torch.randn(2, 1, 2, 256, 16), {"target": "sm90", "explain": True}
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            assert_close(
                torch.compile(function, backend="lanewise", options=options)(q), function(q)
            )
        self.assertRegex(
            str([own.message for own in said]), "tiles that the mask hides are skipped"
        )

    def test_a_slice_of_pytorchs_own_samples(self):
        rows = [*op_info.sweep(seed=0, count=3, share=0.04)]
        self.assertEqual([row for row in rows if row[2] == "wrong"], [])
        runs, refused = (sum(row[2] == own for row in rows) for own in ("runs", "refused"))
        self.assertGreater(runs, max(9 * refused, 10))

    def test_views(self):
        x = torch.randn(6, 10)
        self.check(lambda a, b, c: (a + 1, (b * 2)[1:].t(), c.sin()), x.t(), x[:, 1::2], x[1])
        self.check(lambda a: a.as_strided((3, 3), (2, 1)) + 1, x)
        self.check(lambda a: a * 2, torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last))
        self.check(lambda a: a + torch.arange(4), torch.ones(3, 1).expand(3, 4))
        self.check(lambda: torch.arange(5) * 2)

    def test_changed_inputs(self):
        def step(cache, place, token, other):
            old = cache.sum()
            cache.index_copy_(0, place, token)
            other.mul_(2)
            return old, cache[1]

        for other in torch.randn(3, 5), torch.randn(5, 3).t(), torch.randn(3, 6)[:, 1:]:
            self.check(step, torch.randn(8, 4), torch.tensor([1]), torch.randn(1, 4), other)

    def test_training_with_buffers(self):
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        for own, x in (model, torch.randn(2, 3, 8, 8)), (Block(), torch.randn(2, 8, 32)):
            twin = copy.deepcopy(own)
            for each in build(own), twin:
                each(x).square().mean().backward()
            assert_close(own.state_dict(), twin.state_dict())
            assert_close(*([p.grad for p in each.parameters()] for each in (own, twin)))

    @torch.no_grad()
    def test_dynamic_sizes_compile_once(self):
        model = Block()
        fast = build(lambda x: model(x).flatten(0, 1) / x.shape[1], dynamic=True)
        for batch, length in (3, 5), (4, 19):
            x = torch.randn(batch, length, 32)
            assert_close(fast(x), model(x).flatten(0, 1) / length)
        self.assertEqual(self.compiles.call_count, 1)

    def test_dropout_follows_the_seed(self):
        fast, x = build(nn.Dropout(0.25)), torch.ones(40, 100, requires_grad=True)
        draws = [(torch.manual_seed(seed), fast(x))[1] for seed in (1, 1, 2)]
        assert_close(draws[0], draws[1])
        self.assertAlmostEqual((draws[0] == 0).float().mean().item(), 0.25, delta=0.03)
        self.assertAlmostEqual((draws[0] != draws[2]).float().mean().item(), 0.375, delta=0.03)
        assert_close(torch.autograd.grad(draws[2].sum(), x)[0], draws[2])

    def test_what_is_left_to_pytorch(self):
        def function(x):
            y = torch.linalg.inv(x @ x.t() + torch.eye(4))
            return torch.fft.fft(y * 2).real + torch.special.bessel_j0(y)

        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            self.check(function, torch.randn(4, 4), fallback=True)
        [warning] = [str(own.message) for own in said if "PyTorch runs" in str(own.message)]
        for name in "linalg_inv", "fft", "bessel_j0":
            self.assertRegex(warning, rf"{name}\S* at \S*test_pytorch.py:\d+")
        self.assertNotIn("aten.mm", warning)
        with self.assertRaisesRegex(Exception, r"bessel_j0\S* at \S*test_pytorch.py:\d+"):
            build(lambda x: torch.special.bessel_j0(x + 1))(torch.ones(3))

    def test_a_fault_names_its_line(self):
        with self.assertRaisesRegex(lanewise.Error, r"test_pytorch.py:\d+"):
            build(lambda table, at: table[at] + 1)(torch.ones(3, 2), torch.tensor([7]))

    def test_a_second_compile_starts_no_tool(self):
        x = torch.ones(7)
        for spawn in subprocess.run, None:
            torch.compiler.reset()
            with mock.patch.object(subprocess, "run", spawn):
                self.check(functional.softplus, x)

    def test_wrong_options(self):
        with self.assertRaisesRegex(Exception, "no option 'chip'; it has target"):
            torch.compile(torch.sin, backend="lanewise", options={"chip": 1})(torch.ones(1))

    def test_two_processes(self):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, Path(__file__).with_name("two_processes.py"), folder]
            environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
            ranks = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
            self.assertEqual([own.wait(300) for own in ranks], [0, 0])


class ExportTest(Case):
    @torch.no_grad()
    def test_weights_inside_or_as_arguments(self):
        model, x = Block(), torch.randn(2, 8, 32)
        module = lanewise.export(model, x, target="gfx942")
        assert_close(module.forward(x), model(x))
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            module.save(file.name)
            self.assertIn("forward", repr(lanewise.load(file.name)))
        shapes = {"x": {1: torch.export.Dim("length", max=512)}}
        module = lanewise.export(model, (x,), "sm90", dynamic_shapes=shapes, embed=False)
        longer = torch.randn(2, 21, 32)
        assert_close(
            module.forward(longer, *(own.data for own in model.parameters())), model(longer)
        )

    def test_buffers_that_change(self):
        model, x = nn.BatchNorm1d(4).requires_grad_(False), torch.randn(8, 4)
        with self.assertRaisesRegex(lanewise.Error, "embed=False"):
            lanewise.export(model, x, "sm90")
        state = [own.clone() for own in (*model.parameters(), *model.buffers())]
        result, *_ = lanewise.export(model, x, "sm90", embed=False).forward(x, *state)
        assert_close([result, *state], [model(x), *model.parameters(), *model.buffers()])

    def test_random_numbers_are_refused(self):
        with self.assertRaisesRegex(lanewise.Error, "pass the random numbers in"):
            lanewise.export(nn.Dropout(), torch.ones(4), "sm90")
