"""One step of any causal language model of transformers, with its cache as buffers."""

import torch
from transformers import PreTrainedModel, StaticCache

STATE = ("keys", "values", "cumulative_length")


class Step(torch.nn.Module):
    """Adds some tokens to a cache of `length`, and gives the logits and the likeliest next token."""

    def __init__(self, model: PreTrainedModel, batch: int, length: int) -> None:
        super().__init__()
        self.model, self.cache = model, StaticCache(model.config, length)
        config = model.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        size = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
        self.cache.early_initialization(batch, heads, size, model.dtype, model.device)
        for number, layer in enumerate(self.cache.layers):
            for name in STATE:
                self.register_buffer(f"{name}_{number}", getattr(layer, name))

    def forward(self, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # Exporting puts other tensors in the place of the buffers.
        for number, layer in enumerate(self.cache.layers):
            for name in STATE:
                setattr(layer, name, getattr(self, f"{name}_{number}"))
        logits = self.model(tokens, past_key_values=self.cache, logits_to_keep=1).logits
        return logits, logits.argmax(-1)
