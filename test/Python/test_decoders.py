"""Unedited decoders of transformers give PyTorch's tokens, on the simulator."""

import contextlib
import io
import sys
import unittest
from pathlib import Path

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


class DecoderTest(unittest.TestCase):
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
