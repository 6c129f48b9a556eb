"""Checks and times attention's gradients beside cuDNN and FlexAttention, and steps of training."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lanewise
import torch
from lanewise._torch import unpack
from measure.convolutions import list_kernels
from measure.models import find_error
from measure.timing import race
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils._pytree import tree_leaves
from work.convolution_cases import OURS, Case
from work.training import ADAMW, ATTENTIONS, Attention, build, start_adamw

Rivals = dict[str, Callable[[], Any]]
# Between two right runs in bf16, of gradients and of the losses of the first steps.
TOLERANCE, CHECKED_STEPS = 0.02, 3
FORWARD, BACKWARD = range(1), range(1, 100)


def attend(attention: Attention, *heads: torch.Tensor) -> tuple[str, torch.Tensor]:
    """The rival's name, and its result."""
    if not attention.is_variant:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return "cuDNN", attention(*heads)
    # It counts the arguments of these functions, and would count `self` too.
    mask = create_block_mask(
        lambda b, h, i, j: attention.sees(b, h, i, j), None, None, *[attention.length] * 2
    )
    flex = torch.compile(flex_attention, dynamic=False)
    return "FlexAttention", flex(
        *heads, lambda s, b, h, i, j: attention.change(s, b, h, i, j), mask
    )


def count_bytes(call: Callable[[], Any]) -> int:
    """The most that PyTorch holds during a call, beyond what it held before."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return int(torch.cuda.max_memory_allocated() - before)


class Bench:
    """One process's cases. `ready` may run beside other processes, and `measure` may not."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cases: dict[str, Rivals] = {}
        torch.set_num_threads(1)
        torch._dynamo.config.recompile_limit = 1000
        # One forward pass serves many backward passes.
        torch._functorch.config.donated_buffer = False

    def load(self, name: str) -> Any:
        return lanewise.load(self.folder / f"{name}.so")

    def load_passes(self, name: str) -> Callable[[list[Any], range], list[torch.Tensor]]:
        """Runs some of the parts, on a list that starts with the inputs and the slope.

        It frees what no later part takes, as the back end does, and gives the gradients so far.
        """
        takes, gives = json.loads((self.folder / f"{name}.json").read_text()).values()
        parts = [self.load(f"{name}.{n}" if n else name).forward for n in range(len(takes))]
        # The inputs, the slope and the loss stay.
        first = len(takes[0]) + 2
        ends = {own: n for n, taken in enumerate(takes) for own in taken if own >= first}
        freed = [[own for own in {*ends} - {*gives} if ends[own] == n] for n in range(len(takes))]

        def run(values: list[Any], numbers: range) -> list[torch.Tensor]:
            for number in numbers[: len(parts) - numbers.start]:
                values += unpack(parts[number](*(values[own] for own in takes[number])))
                for own in freed[number]:
                    values[own] = None
            return [values[own] for own in gives if own < len(values)]

        return run

    def differentiate(self, name: str) -> Rivals:
        attention = ATTENTIONS[name]
        q, k, v, slope = torch.randn(4, *attention.shape, device="cuda", dtype=torch.bfloat16)
        heads = [own.detach().requires_grad_() for own in (q, k, v)]
        rival, result = attend(attention, *heads)
        run = self.load_passes(name)
        run(saved := [q, k, v, slope], FORWARD)
        rivals: Rivals = {
            rival: partial(torch.autograd.grad, result, heads, slope, retain_graph=True),
            OURS: lambda: run([*saved], BACKWARD),
        }
        if not attention.is_variant:
            is_causal, gradients = attention.kind == "causal", torch.empty(3, *q.shape).to(q)
            flash = torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, 0.0, is_causal)
            given = [own.flatten(0, 1) for own in (q, k, v, *flash[:2], slope, *gradients)]
            example = self.load("example")[f"attention{'_causal' * is_causal}_backward"]
            rivals["example"] = lambda: example(*given) or gradients
        return rivals

    def train(self, name: str) -> Rivals:
        model, x, labels = build(name, "cuda")
        weights = [own.detach().clone() for own in model.parameters()]
        state, buffers = tree_leaves(start_adamw(weights)), [*model.buffers()]
        optimizer = torch.optim.AdamW(model.parameters(), **ADAMW)
        judge = torch.compile(lambda: model(x, labels=labels).loss)
        update = torch.compile(optimizer.step)
        run, our_update = self.load_passes(name), self.load(f"{name}.update").forward
        # Losses of text are in f32.
        one = torch.ones((), device=x.device, dtype=x.dtype if x.is_floating_point() else None)

        def theirs() -> list[torch.Tensor]:
            (loss := judge()).backward()
            update()
            optimizer.zero_grad()
            return [loss.detach()]

        def ours() -> list[torch.Tensor]:
            values = [x, labels, *weights, *buffers, one]
            at, slopes = len(values), run(values, FORWARD) + run(values, BACKWARD)
            our_update(*weights, *map(torch.Tensor.view_as, slopes, weights), *state)
            return [values[at]]

        return {"torch.compile": theirs, OURS: ours}

    def ready(self, case: Case) -> dict[str, str] | None:
        is_step = case.group == "steps"
        rivals = self.train(case.name) if is_step else self.differentiate(case.name)
        for _ in range(CHECKED_STEPS if is_step else 1):
            theirs, *others = ([own.flatten() for own in call()] for call in rivals.values())
            error = max(find_error(own, theirs) for own in others)
            if not error < TOLERANCE:
                return {"fault": f"an error of {error:.2g}"}
        self.cases[case.name] = rivals
        torch.cuda.empty_cache()
        return None

    def measure(self, case: Case) -> dict[str, Any]:
        rivals = self.cases.pop(case.name)
        times = race(rivals, 3, 7)
        return {
            "us": {name: round(1e3 * ms, 1) for name, ms in times.items()},
            "bytes": {name: count_bytes(own) for name, own in rivals.items()},
            "kernels": {name: list_kernels(own, 1) for name, own in rivals.items()},
        }
