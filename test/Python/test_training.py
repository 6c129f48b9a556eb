"""Gradients and optimizers through torch.compile, on the simulator, against PyTorch in f64."""

import copy
import re
import warnings
import weakref
from unittest import mock

import torch
import transformers
from lanewise._pytorch import pieces
from lanewise._pytorch.calls import Call
from test_pytorch import TARGETS, Block, Case, build
from torch import nn
from torch.nn import functional
from torch.nn.functional import scaled_dot_product_attention as attend

ERRORS = {torch.bfloat16: 1e-2, torch.float16: 2e-3, torch.float32: 1e-5}


def draw(*shapes, dtype=torch.bfloat16):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def draw_heads(groups=2, dtype=torch.bfloat16):
    return draw((1, 2, 70, 32), (1, groups, 100, 32), (1, groups, 100, 32), dtype=dtype)


def find_workspace(remarks):
    return max(map(int, re.findall(r"(\d+) bytes of workspace", remarks)))


def cap(q, k, v):
    hidden = torch.arange(100) > torch.arange(70)[:, None] + 30
    logits = (torch.tanh(q @ k.mT / 16) * 3).masked_fill(hidden, -torch.inf)
    return logits.softmax(-1) @ v


def lean(q, k, v):
    """ALiBi's bias is smaller than the scores, as a batch shares it."""
    slopes, distances = (
        torch.exp2(-torch.arange(2, 4)),
        torch.arange(70)[:, None] - torch.arange(100),
    )
    logits = q @ k.mT / 8 - (slopes[:, None, None] * distances.abs()).to(q.dtype)
    return logits.softmax(-1) @ v


class GradientTest(Case):
    def differentiate(self, function, inputs, target="sm90", reference=None):
        """Checks the result and the gradients. Gives the shapes saved, and the explanation."""
        torch.compiler.reset()
        twins = [x.detach().double().requires_grad_() if x.requires_grad else x for x in inputs]
        options, saved = {"target": target, "fallback": False, "explain": True}, []
        with (
            warnings.catch_warnings(record=True) as said,
            torch.autograd.graph.saved_tensors_hooks(
                lambda x: saved.append(x.shape) or x, lambda x: x
            ),
        ):
            warnings.simplefilter("always")
            result = torch.compile(function, backend="lanewise", options=options)(*inputs)
            result.backward(slope := torch.randn_like(result))
        (exact := (reference or function)(*twins)).backward(slope.double())
        pairs = [(x.grad, y.grad) for x, y in zip(inputs, twins, strict=True) if x.requires_grad]
        for actual, wanted in [(result.detach(), exact.detach()), *pairs]:
            error = ERRORS[inputs[0].dtype] * float(wanted.abs().max())
            torch.testing.assert_close(actual.double(), wanted, rtol=0, atol=error)
        return saved, "\n".join(str(own.message) for own in said)

    def check_linear(self, *arguments, skips=False, **options):
        saved, remarks = self.differentiate(*arguments, **options)
        self.assertNotIn((70, 100), [shape[-2:] for shape in saved])
        self.assertNotRegex(remarks, "(?<!stored, )as a product|plain arithmetic")
        sums = re.findall("as a sum over scores.*", remarks)
        self.assertGreaterEqual(len(sums), 2)
        self.assertEqual({"are skipped" in own for own in sums}, {skips})
        return find_workspace(remarks)

    def test_attention_stores_no_scores(self):
        for target, dtype in zip(TARGETS, (torch.float16, torch.bfloat16), strict=True):
            heads = draw_heads(1, dtype)
            self.check_linear(
                lambda *x: attend(*x, is_causal=True, enable_gqa=True), heads, target, skips=True
            )
        self.check_linear(cap, draw_heads(dtype=torch.float16), skips=True)

    def test_a_bias_by_distance_is_not_stored(self):
        heads = draw((2, 2, 70, 8), (2, 2, 100, 8), (2, 2, 100, 8), dtype=torch.float16)
        self.assertLess(self.check_linear(lean, heads), 2 * 70 * 100)

    def test_attention_of_lengths_that_are_left_open(self):
        for x in (heads := draw_heads()):
            torch._dynamo.mark_dynamic(x, 2)
        self.check_linear(attend, heads)

    def test_both_passes_drop_the_same_weights(self):
        def drop(q, k, v):
            return attend(q, k, v, dropout_p=0.25)

        heads = draw_heads()
        torch.manual_seed(1)
        ones = torch.eye(100, dtype=torch.bfloat16).expand(1, 2, -1, -1)
        keeps = build(drop)(heads[0] * 0, heads[1], ones) != 0
        self.assertAlmostEqual(float(keeps.double().mean()), 0.75, delta=0.02)
        torch.manual_seed(1)
        self.check_linear(
            drop,
            heads,
            reference=lambda q, k, v: (q @ k.mT / 32**0.5).softmax(-1) * keeps / 0.75 @ v,
        )

    def test_a_cross_entropy_stores_nothing_of_the_size_of_its_logits(self):
        labels, weights = torch.tensor([5, -100, 2999, 0]), torch.rand(3000)
        for reduction, weight in ("mean", None), ("none", weights), ("sum", weights):

            def loss(x, reduction=reduction, weight=weight):
                x = x if x.dtype == torch.float64 else x.float()
                weight = None if weight is None else weight.to(x.dtype)
                return functional.cross_entropy(x, labels, weight, reduction=reduction)

            _, remarks = self.differentiate(loss, draw((4, 3000)))
            self.assertLess(find_workspace(remarks), 4 * 3000)

    def test_convolutions_embeddings_and_slices(self):
        rows = torch.tensor([[3, 0, 3], [6, 1, 3]])
        for function, shapes in [
            (
                lambda *x: functional.conv2d(*x, 2, (1, 0), (1, 2)),
                [(2, 3, 8, 10), (4, 3, 3, 2), (4,)],
            ),
            (lambda *x: functional.conv1d(*x, None, 3), [(2, 4, 9), (5, 4, 1)]),
            (lambda table: functional.embedding(rows, table, 1), [(7, 5)]),
            (lambda x: x[1:-1, -4:] * x[:4, :4], [(6, 9)]),
        ]:
            self.differentiate(function, draw(*shapes, dtype=torch.float32), "gfx942")

    def test_a_cross_entropy_of_logits_that_are_cast_and_then_flattened(self):
        labels = torch.tensor([5, -100, 2999, 0])

        def loss(x):
            wide = x if x.dtype == torch.float64 else x.float()
            return functional.cross_entropy(wide.view(4, -1), labels)

        _, remarks = self.differentiate(loss, draw((2, 2, 3000)))
        self.assertLess(find_workspace(remarks), 4 * 3000)

    def test_a_pooled_maximum_has_the_source_that_pytorch_gives_it(self):
        """Most windows have ties, and some have NaN or nothing but -inf."""
        values = torch.tensor([0, 0, 0, 1, 1, -torch.inf, -torch.inf, torch.nan])
        windows = [(2,), (3, 2, 1), ((3, 2), (1, 3), (1, 0), (1, 2)), (3, 2, 1, 1, True)]
        images = [
            values[torch.randint(8, (2, 3, 8, 11)[number % 2 :])] for number in range(len(windows))
        ]

        def differentiate(prepare):
            own = [x.index_fill(-2, torch.arange(3), -torch.inf).requires_grad_() for x in images]
            results = prepare(
                lambda: [functional.max_pool2d(x, *at) for x, at in zip(own, windows, strict=True)]
            )()
            slopes = [torch.arange(1.0, y.numel() + 1).view_as(y) for y in results]
            return results, torch.autograd.grad(results, own, slopes)

        torch.testing.assert_close(differentiate(build), differentiate(lambda f: f), equal_nan=True)

    def test_images_are_saved_with_their_channels_last(self):
        def run(x, first, second, scale):
            y = functional.batch_norm(functional.conv2d(x, first), None, None, scale, training=True)
            return functional.conv2d(functional.max_pool2d(y.relu(), 3, 2, 1), second, padding=1)

        shapes = (2, 3, 9, 11), (8, 3, 3, 3), (16, 8, 3, 3), (8,)
        for target in TARGETS:
            saved, _ = self.differentiate(run, draw(*shapes, dtype=torch.float32), target)
            # The pooling's input has that shape too, but is computed again.
            self.assertEqual([*saved].count((2, 7, 9, 8)), 1)
            self.assertNotIn((2, 8, 7, 9), saved)

    def test_an_image_that_is_both_saved_and_returned(self):
        def run(x, w):
            return functional.conv2d(functional.conv2d(x, w).tanh(), w).tanh()

        self.differentiate(run, draw((2, 8, 7, 9), (8, 8, 3, 3), dtype=torch.float32))

    def test_a_large_backward_pass_is_several_calls_that_free_what_was_saved(self):
        def attend_often(x, weight):
            for _ in range(4):
                x = attend(x, x, (x @ weight).tanh(), is_causal=True)
            return x

        def convolve_often(x, weight):
            for _ in range(4):
                x = functional.conv2d(x, weight / 8, padding=1).tanh()
            return x

        calls, call = [], Call.__call__

        def note(own, *arguments):
            gone = sum(tensor() is None for earlier in calls for tensor in earlier)
            calls.append([weakref.ref(x) for x in arguments])
            freed.append(gone)
            return call(own, *arguments)

        cases = [
            (attend_often, [(1, 2, 70, 32), (32, 32)], torch.bfloat16, True),
            (convolve_often, [(2, 8, 9, 9), (8, 8, 3, 3)], torch.float32, False),
        ]
        for function, shapes, dtype, skips in cases:
            inputs, freed = draw(*shapes, dtype=dtype), []
            inputs = [(own.detach() / 4).requires_grad_() for own in inputs]
            calls.clear()
            with (
                mock.patch.multiple(pieces, LEAST_GAIN=4, LEAST_SHARE=0, is_tied=lambda _: False),
                mock.patch.object(Call, "__call__", note),
            ):
                remarks = self.differentiate(function, inputs)[1]
            self.assertGreater(len(calls), 2)
            self.assertGreater(freed[-1], freed[1])
            sums = re.findall("as a sum over scores.*", remarks)
            self.assertEqual({"are skipped" in own for own in sums}, {True} if skips else set())

    def test_an_unedited_llama(self):
        sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 96}
        heads = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **heads))
        twin, x = copy.deepcopy(model).double(), torch.randint(96, (2, 40))
        for own in build(model), twin:
            own(x, labels=x, use_cache=False).loss.backward()
        for own, exact in zip(model.parameters(), twin.parameters(), strict=True):
            torch.testing.assert_close(own.grad.double(), exact.grad, rtol=0, atol=1e-6)


class StepTest(Case):
    def test_an_optimizer_takes_a_few_launches(self):
        for foreach in False, True:
            torch.compiler.reset()
            model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(6)))
            twin = copy.deepcopy(model)
            steps = [
                torch.optim.AdamW(own.parameters(), foreach=foreach).step for own in (model, twin)
            ]
            steps[0] = torch.compile(steps[0], backend="lanewise", options={"explain": True})
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                for _ in range(3):
                    for own, other in zip(model.parameters(), twin.parameters(), strict=True):
                        own.grad = other.grad = torch.randn_like(own)
                    for step in steps:
                        step()
            torch.testing.assert_close([*model.parameters()], [*twin.parameters()])
            remarks = "\n".join(str(own.message) for own in said)
            self.assertRegex(remarks, ": [123] launch(es)?, .* 0 copies")
            self.assertNotIn("PyTorch runs", remarks)

    def test_a_hundred_steps_follow_pytorch_and_repeat(self):
        start = nn.Sequential(nn.Embedding(16, 32), Block(), nn.Linear(32, 16))
        tokens = (torch.arange(17) * torch.tensor([[3], [5]])) % 16

        def train(prepare, dtype=torch.float32):
            torch.compiler.reset()
            model, losses = copy.deepcopy(start).to(dtype), []
            optimizer = torch.optim.AdamW(model.parameters(), 3e-3, eps=1e-5)
            step = prepare(optimizer.step)
            judge = prepare(
                lambda: functional.cross_entropy(model(tokens[:, :-1]).mT, tokens[:, 1:])
            )
            for _ in range(100):
                optimizer.zero_grad()
                (loss := judge()).backward()
                losses.append(loss.item())
                step()
            return torch.tensor(losses, dtype=torch.float64)

        first, second = train(build), train(build)
        self.assertTrue(torch.equal(first, second))
        self.assertLess(first[-1], first[0] / 10)
        torch.testing.assert_close(first, train(lambda own: own, torch.float64), rtol=1e-3, atol=0)
