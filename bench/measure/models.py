"""Checks and times an exported model beside eager PyTorch and torch.compile."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure.convolutions import compile_ahead, list_kernels
from measure.library import load
from measure.timing import capture, race
from torch.utils._pytree import tree_leaves
from work.convolution_cases import OURS, Case
from work.models import build

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}


def find_error(results: list[torch.Tensor], exact: list[torch.Tensor]) -> float:
    pairs = zip(results, exact, strict=True)
    return max(((a.double() - b).norm() / b.norm()).nan_to_num(1e9).item() for a, b in pairs)


class Bench:
    """One process's cases. `ready` may run beside other processes, and `measure` may not."""

    def __init__(self, folder: Path, compiles: bool, profiles: bool) -> None:
        self.folder, self.compiles, self.profiles = folder, compiles, profiles
        self.cases: dict[str, Any] = {}
        torch.set_grad_enabled(False)
        torch.set_num_threads(1)
        torch.backends.cudnn.allow_tf32 = False

    def ready(self, case: Case) -> None:
        model, x = build(case.name.partition(".")[0], DTYPES[case.group], "cuda")

        def run(x: torch.Tensor, model: Any = model) -> list[torch.Tensor]:
            return [own for own in tree_leaves(model(x)) if torch.is_tensor(own)]

        wide = torch.float32 if case.group == "bf16" else torch.float64
        exact = run(x.to(wide) if x.is_floating_point() else x, copy.deepcopy(model).to(wide))
        rivals: dict[str, Any] = {"PyTorch": run}
        if self.compiles:
            torch._dynamo.config.recompile_limit = 1000
            rivals["torch.compile"] = compile_ahead(run, [x])
        self.cases[case.name] = model, x, exact, rivals
        torch.cuda.empty_cache()

    def measure(self, case: Case) -> dict[str, Any]:
        """Our error may be twice that of eager PyTorch."""
        model, x, exact, rivals = self.cases.pop(case.name)
        eager = rivals["PyTorch"](x)
        results = [torch.empty(own.shape, dtype=own.dtype, device="cuda") for own in eager]
        weights = [own.contiguous() for own in (*model.parameters(), *model.buffers())]
        function = load(self.folder / f"{case.name}.so", "forward")
        rivals[OURS] = lambda x: function(x, *weights, *results)
        rivals[OURS](x)
        errors = find_error(results, exact), find_error(eager, exact)
        if errors[0] > 2 * errors[1] + 4 * torch.finfo(eager[0].dtype).eps:
            return {"wrong": "an error of {:.2g}, and PyTorch has {:.2g}".format(*errors)}
        calls = 20 if case.name.startswith("chain") else 1
        graphs = {name: capture(partial(own, x), calls) for name, own in rivals.items()}
        if calls == 1:
            # While a graph is captured, transformers builds masks that it otherwise leaves out.
            graphs["PyTorch, with no graph"] = partial(rivals["PyTorch"], x)
        result: dict[str, Any] = {
            "us": {name: round(1e3 * ms / calls, 1) for name, ms in race(graphs, 1, 7).items()}
        }
        if self.profiles:
            result["kernels"] = {name: list_kernels(graphs[name], calls) for name in rivals}
        return result
