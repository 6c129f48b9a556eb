"""Checks and times examples/attention.mlir and its variants, beside cuDNN and FlexAttention."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure.library import load
from measure.timing import race
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

Rivals = dict[str, Callable[[], torch.Tensor]]
Figures = dict[str, dict[str, float]]

SIZES = (64, 128)
LENGTHS = (1024, 4096, 16384)
RAGGED_LENGTHS = (700, 1111, 3000, 5555, 12345)
VARIANT_LENGTHS = (2048, 8192)
# Batches and lengths of the cache, each well over the size of L2.
CACHES = (
    (1, 32768), (1, 100000), (3, 20000), (4, 8192), (8, 5000), (16, 8192),
    (24, 3000), (32, 4096), (48, 1500), (64, 2048), (64, 8192),
)  # fmt: skip
TOKENS, HIDDEN, WINDOW, CAP = 16384, 2048, 1024, 30.0
# Rounding the weights and the result to f16 alone gives 3e-4.
TOLERANCE = 1e-3


@dataclass
class Problem:
    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor

    @staticmethod
    def draw(size: int, length: int) -> "Problem":
        shape = 3, max(1, TOKENS // length), HIDDEN // size, length, size
        return Problem(*torch.randn(shape, device="cuda", dtype=torch.half))

    def ours(self, library: Path, entry: str, *extra: Any) -> Callable[[], torch.Tensor]:
        out = torch.full_like(self.q, float("nan"))
        call = load(library, entry)
        return lambda: call(self.q, self.k, self.v, *extra, out) or out

    def pytorch(self, backend: SDPBackend, **options: bool) -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                self.q, self.k, self.v, **options
            )

    def check(self, rivals: Rivals, change: Callable[..., torch.Tensor]) -> None:
        """Compares the last head with the formula in f64, and the rest with each other."""
        q, k, v = (x[-1, -1].double() for x in (self.q, self.k, self.v))
        i, j = (torch.arange(len(x), device="cuda") for x in (q, k))
        scores = change(q @ k.T / q.shape[1] ** 0.5, 0, self.q.shape[1] - 1, i[:, None], j)
        expected = scores.softmax(1) @ v
        results = {name: call().reshape(self.q.shape).float() for name, call in rivals.items()}
        other = list(results.values())[-1]
        for name, result in results.items():
            for actual, wanted in ((result[-1, -1], expected), (result, other)):
                error = float((actual - wanted).norm() / wanted.norm())
                if not error < TOLERANCE:
                    raise AssertionError(f"{name} has a relative error of {error}")

    def race(self, rivals: Rivals, sees: Callable[..., torch.Tensor]) -> dict[str, float]:
        """TFLOP/s, counting only the scores that the mask lets through."""
        places = torch.arange(self.q.shape[2], device="cuda")
        keys = float(sees(0, 0, places[:, None], places).sum()) / len(places)
        times = race(dict(rivals), calls=max(2, TOKENS // len(places)))
        return {name: 4e-9 * self.q.numel() * keys / time for name, time in times.items()}


def sees_all(b: Any, h: Any, i: torch.Tensor, j: torch.Tensor) -> torch.Tensor:
    return i + j >= 0


def sees_past(b: Any, h: Any, i: torch.Tensor, j: torch.Tensor) -> torch.Tensor:
    return j <= i


def sees_window(b: Any, h: Any, i: torch.Tensor, j: torch.Tensor) -> torch.Tensor:
    return (j <= i) & (j > i - WINDOW)


def hide(
    sees: Callable[..., torch.Tensor], change: Callable[..., torch.Tensor] | None = None
) -> Callable[..., torch.Tensor]:
    return lambda s, *at: (change(s, *at) if change else s).masked_fill(~sees(*at), -torch.inf)


def measure_plain(
    library: Path, rival: str, backend: SDPBackend, lengths: tuple[int, ...]
) -> Figures:
    results = {}
    for size, causal, length in itertools.product(SIZES, (False, True), lengths):
        problem, sees = Problem.draw(size, length), sees_past if causal else sees_all
        rivals: Rivals = {
            "Lanewise": problem.ours(library, "attention_causal" if causal else "attention"),
            rival: partial(problem.pytorch, backend, is_causal=causal),
        }
        problem.check(rivals, hide(sees))
        results[f"{size}, {length}{', causal' * causal}"] = problem.race(rivals, sees)
    return results


def describe_variants(heads: int) -> dict[str, tuple[str, Any, Any, Any]]:
    """The entry point and its argument, and FlexAttention's mask and function of the score."""
    slopes = torch.exp2(-8 / heads * torch.arange(1, heads + 1, device="cuda"))

    def bias(s: torch.Tensor, b: Any, h: Any, i: torch.Tensor, j: torch.Tensor) -> torch.Tensor:
        return s - slopes[h] * (i - j)

    def cap(s: torch.Tensor, b: Any, h: Any, i: torch.Tensor, j: torch.Tensor) -> torch.Tensor:
        return CAP * torch.tanh(s / CAP)

    return {
        "window": ("attention_window", WINDOW, sees_window, None),
        "bias": ("attention_bias", slopes, sees_past, bias),
        "cap": ("attention_capped", CAP, sees_past, cap),
    }


def measure_variants(folder: Path) -> Figures:
    results = {}
    for size, length in itertools.product(SIZES, VARIANT_LENGTHS):
        problem = Problem.draw(size, length)
        for name, (entry, extra, sees, change) in describe_variants(HIDDEN // size).items():
            # After a few shapes, PyTorch would stop compiling.
            torch.compiler.reset()
            flex = torch.compile(flex_attention, dynamic=False)
            mask = create_block_mask(sees, None, None, length, length)
            rivals: Rivals = {
                "Lanewise": problem.ours(folder / f"{name}.so", entry, extra),
                "FlexAttention": partial(flex, problem.q, problem.k, problem.v, change, mask),
            }
            problem.check(rivals, hide(sees, change))
            results[f"{name}, {size}, {length}"] = problem.race(rivals, sees)
    return dict(sorted(results.items()))


def capture(call: Callable[[], object], times: int) -> Callable[[], object]:
    """Python takes longer to launch a short kernel than the GPU to run it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(times):
            call()
    return graph.replay


def measure_decoding(library: Path) -> Figures:
    """The GB/s at which the cache is read, with 32 query heads and 8 key heads."""
    results, calls = {}, 10
    for batch, length in CACHES:
        q = torch.randn(batch, 8, 4, 128, device="cuda", dtype=torch.half)
        k, v = torch.randn(2, batch, 8, length, 128, device="cuda", dtype=torch.half)
        room = (torch.empty(batch * 8, 32, 4, size, device="cuda") for size in (128, 1))
        problem, unpacked = Problem(q, k, v), Problem(q.view(batch, 32, 1, 128), k, v)
        rivals: Rivals = {
            "Lanewise": problem.ours(library, "decode", *room),
            "cuDNN": partial(unpacked.pytorch, SDPBackend.CUDNN_ATTENTION, enable_gqa=True),
        }
        problem.check(rivals, hide(sees_all))
        times = race({name: capture(call, calls) for name, call in rivals.items()})
        results[f"{batch} x {length}"] = {n: 2e-6 * k.nbytes * calls / t for n, t in times.items()}
    return results


def measure_attention(folder: Path) -> dict[str, Figures]:
    plain = partial(measure_plain, folder / "attention.so", "cuDNN", SDPBackend.CUDNN_ATTENTION)
    return {
        "attention_tflops": plain(LENGTHS),
        "ragged_tflops": plain(RAGGED_LENGTHS),
        "variant_tflops": measure_variants(folder),
        "decoding_gbs": measure_decoding(folder / "decode.so"),
        "attention_sm80_tflops": measure_plain(
            folder / "attention_sm80.so", "FlashAttention-2", SDPBackend.FLASH_ATTENTION, LENGTHS
        ),
    }
