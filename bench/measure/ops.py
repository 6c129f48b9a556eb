"""Checks and times each case of cases.py on the GPU."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cupy
import numpy as np
import torch
from measure.timing import race
from rivals import triton_kernels
from work.cases import CASES, Case

BLOCK, ROUNDS, BLOCKS_PER_SM = 256, 2048, 8
DTYPES = {"f32": torch.float32, "i32": torch.int32, "i64": torch.int64}

# Takes the input, the output, the rounds, the blocks and their threads.
Launch = Callable[[torch.Tensor, torch.Tensor, int, int, int], object]


def expect(case: Case, x: torch.Tensor) -> torch.Tensor:
    """One round on `x`, whose dimensions are subgroup, lane and value."""
    if case.name.startswith("relayout"):
        size = int(case.name.removeprefix("relayout").split("x")[0])
        return x.reshape(-1, case.width, size).transpose(1, 2).reshape(x.shape) + x
    wide = x.double() if x.is_floating_point() else x
    total, (best, at) = wide.sum(1, keepdim=True), x.max(1, keepdim=True)
    results: dict[str, Callable[[], torch.Tensor]] = {
        "scan": lambda: wide.cumsum(1),
        "max": lambda: best,
        "argmax": lambda: (best.view(torch.int32) ^ at.int()).view(torch.float32),
        "block_sum": lambda: total.reshape(-1, BLOCK // 32)
        .sum(1)
        .repeat_interleave(BLOCK // 32)
        .reshape(total.shape),
        "sort": lambda: x.sort(1).values,
        "sum8_one": lambda: total.transpose(1, 2).repeat(1, 4, 1),
    }
    return results.get(case.work, lambda: total)().to(x.dtype) + x


def from_cubin(module: cupy.RawModule, name: str) -> Launch | None:
    try:
        kernel = module.get_function(f"{name}_kernel")
    except cupy.cuda.driver.CUDADriverError:
        return None
    return lambda x, y, rounds, blocks, threads: kernel(
        (blocks,), (threads,), (np.uint64(x.data_ptr()), np.uint64(y.data_ptr()), np.int32(rounds))
    )


def from_triton(work: str) -> Launch | None:
    if work not in triton_kernels.WORKS:
        return None
    return lambda x, y, rounds, blocks, threads: triton_kernels.repeat[(blocks,)](
        x, y, rounds, work, threads // 32, 32, num_warps=threads // 32
    )


def check(case: Case, label: str, launch: Launch, x: torch.Tensor) -> None:
    y = torch.full_like(x, -1)
    launch(x, y, 1, len(x) * 32 // BLOCK, BLOCK)
    is_reduction = case.work in ("sum", "max", "sum8", "sum8_one", "argmax", "sum64")
    lanes = slice(1 if label.startswith("CUB") and is_reduction else None)
    tolerance = 1e-4 if case.work in ("sum", "scan", "sum8", "sum8_one", "block_sum") else 0
    torch.testing.assert_close(
        y[:, lanes],
        expect(case, x)[:, lanes],
        rtol=0,
        atol=tolerance,
        msg=lambda m: f"{case.name}, {label}: {m}",
    )


def measure_ops(folder: Path) -> dict[str, object]:
    ours, cub, stock = (
        cupy.RawModule(path=str(folder / f"{n}.cubin")) for n in ("lanewise", "cub", "stock")
    )
    version = cupy.zeros(1, dtype=cupy.int32)
    cub.get_function("version")((1,), (1,), (version,))
    number = int(version[0])
    blocks = BLOCKS_PER_SM * torch.cuda.get_device_properties(0).multi_processor_count

    results = {}
    for case in CASES:
        shape, dtype = (blocks * BLOCK // 32, 32, case.width), DTYPES[case.element]
        x = torch.randn(shape, device="cuda")
        if dtype != torch.float32:
            x = torch.randint(
                torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, dtype=dtype, device="cuda"
            )
        candidates = {
            "Lanewise": from_cubin(ours, case.name),
            **{label: from_cubin(cub, name) for label, name in case.cub},
            "Triton": from_triton(case.work),
            "stock MLIR": from_cubin(stock, case.name),
        }
        rivals = {label: launch for label, launch in candidates.items() if launch}
        for label, launch in rivals.items():
            check(case, label, launch, x)
        y = torch.empty_like(x)
        full, alone = (
            race({label: partial(launch, x, y, ROUNDS, *size) for label, launch in rivals.items()})
            for size in ((blocks, BLOCK), (1, BLOCK if case.work == "block_sum" else 32))
        )
        latency = {label: 1e6 * time / ROUNDS for label, time in alone.items()}
        results[case.title] = {"throughput_ms": full, "latency_ns": latency}
    return {"cub": f"{number // 100000}.{number // 100 % 1000}.{number % 100}", "ops": results}
