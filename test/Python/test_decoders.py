"""Unedited decoders of transformers give PyTorch's tokens, on the simulator."""

import contextlib
import io
import re
import sys
import unittest
import warnings
from pathlib import Path

import lanewise
import torch
import transformers

sys.path.append(str(Path(__file__).parents[2] / "examples/python"))
from decoder import Step
from generate import generate

SIZES = dict(
    hidden_size=128,
    intermediate_size=192,
    num_hidden_layers=2,
    num_attention_heads=8,
    num_key_value_heads=4,
    head_dim=32,
    vocab_size=200,
    initializer_range=0.2,
    eos_token_id=None,
)


def stack_bytes(codes):
    """Two codes to a byte, along each row."""
    return torch.stack([codes & 15, codes >> 4], -1).flatten(1).T


def shift_words(words):
    """As GPTQ has them: eight codes to a word, down each column."""
    shifts = torch.arange(0, 32, 4, dtype=torch.int32)
    return ((words[:, None] >> shifts[:, None]) & 15).flatten(0, 1)


class Quantized(torch.nn.Module):
    def __init__(self, unpack, words):
        super().__init__()
        self.unpack = unpack
        self.register_buffer("words", words)
        self.register_buffer("scales", torch.rand(4, 1, 256).bfloat16())
        self.register_buffer("zeros", torch.randint(6, 10, (4, 1, 256)).bfloat16())

    def forward(self, x):
        codes = self.unpack(self.words).reshape(4, 128, 256).to(x.dtype)
        return x @ ((codes - self.zeros) * self.scales).flatten(0, 1)


class DecoderTest(unittest.TestCase):
    def test_weights_of_four_bits_at_a_small_batch(self):
        torch.manual_seed(0)
        x = torch.randn(8, 512).bfloat16()
        for model, target in (
            (Quantized(stack_bytes, torch.randint(256, (256, 256), dtype=torch.uint8)), "gfx942"),
            (Quantized(shift_words, torch.randint(-(2**31), 2**31, (64, 256)).int()), "sm90"),
        ):
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                module = lanewise.export(model, (x,), target=target, embed=False, explain=True)
            self.assertRegex("".join(str(own.message) for own in said), "bare codes|all 8 vectors")
            actual = module.forward(x, *model.buffers())
            torch.testing.assert_close(actual.double(), model(x.double()), rtol=2**-8, atol=0.01)

    def test_a_small_batch_takes_six_launches_a_layer(self):
        """Also where no heads share their keys."""
        for batch, key_heads, target in (3, 8, "sm90"), (8, 2, "gfx942"):
            torch.manual_seed(0)
            sizes = dict(hidden_size=512, intermediate_size=512, head_dim=64)
            sizes |= dict(num_key_value_heads=key_heads, initializer_range=0.04)
            config = transformers.AutoConfig.for_model("llama", **SIZES | sizes)
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
            step = Step(model.eval().requires_grad_(False), batch, 256)
            step(torch.randint(200, (batch, 130)))
            tokens, state = torch.randint(200, (batch, 1)), [own.clone() for own in step.buffers()]
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                module = lanewise.export(step, (tokens,), target, embed=False, explain=True)
            summary = re.search(r"(\d+) launches", "".join(str(own.message) for own in said))
            # Seven are outside the layers.
            self.assertLessEqual(int(summary[1]), 7 + 6 * config.num_hidden_layers)
            actual = module.forward(tokens, *step.parameters(), *state)[0]
            torch.testing.assert_close(actual, step(tokens)[0], rtol=0, atol=0.05)
            for own, expected in zip(state, step.buffers(), strict=True):
                torch.testing.assert_close(own, expected, rtol=0, atol=0.05)

    def test_greedy_tokens_on_both_vendors(self):
        for kind, batch, target in (
            ("llama", 1, "sm90"),
            ("qwen3", 1, "gfx942"),
            ("llama", 3, "gfx942"),
        ):
            torch.manual_seed(0)
            config = transformers.AutoConfig.for_model(kind, **SIZES)
            model = transformers.AutoModelForCausalLM.from_config(config).eval()
            prompt = torch.randint(200, (batch, 126))
            expected = model.generate(prompt, max_new_tokens=5, do_sample=False)[:, 126:]
            with self.subTest(kind=kind, target=target), contextlib.redirect_stdout(io.StringIO()):
                actual = generate(Step(model.requires_grad_(False), batch, 640), prompt, 5, target)
                self.assertEqual(actual.tolist(), expected.tolist())
