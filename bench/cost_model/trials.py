"""Draws products and schedules for them, compiles those, and times them."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cost_model.model import Timings, estimate
from work.linalg_cases import LAYERS, PRODUCTS, Case, draw_product
from work.prepare import compile_library

# Larger products take long to time, and only repeat the same tiles more often.
MOST_MULTIPLIES = 3e11
# A schedule that the model takes for this much slower than its choice is not worth a trial.
MOST_SLOWDOWN = 1.6


def draw_products(rng: random.Random, each: int) -> list[Case]:
    """Odd sizes are left out, as their operands are first copied."""
    kinds = [("matmul", kind) for kind in PRODUCTS if kind != "odd sizes"] * each
    kinds += [("gated", kind) for kind in LAYERS] * (each // 8)
    cases: list[Case] = []
    for work, kind in kinds:
        case = draw_product(rng, work, kind)
        # A single row is a reduction, and no product of tiles.
        while case.m * case.n * case.k > MOST_MULTIPLIES or case.m == 1 or case in cases:
            case = draw_product(rng, work, kind)
        cases.append(case)
    return cases


def draw_schedules(rng: random.Random, times: dict[str, float], count: int) -> list[str]:
    """The model's choice, and then ranks that are drawn log-uniformly: most are its close rivals."""
    ranked = sorted(times, key=times.__getitem__)
    near = sum(times[own] < MOST_SLOWDOWN * times[ranked[0]] for own in ranked)
    ranks, end = {0}, min(len(ranked), max(near, 2 * count))
    while len(ranks) < min(count, end):
        ranks.add(int((end + 1) ** rng.random()) - 1)
    return [ranked[rank] for rank in sorted(ranks)]


def draw_trials(target: str, seed: int, each: int, count: int) -> Timings:
    """The times are the model's, until they are measured."""
    rng, trials = random.Random(seed), {}
    listed = estimate(target, {case: [] for case in draw_products(rng, each)}, [{}])
    for case, estimates in listed.items():
        times = {schedule: time for schedule, [time] in estimates.items() if time}
        trials[case] = {own: times[own] for own in draw_schedules(rng, times, count)}
    return Timings(target, "", trials)


def prepare(folder: Path, trials: Timings) -> None:
    def compile_case(case: Case) -> None:
        functions = (
            case.spell(f"trial_{number}", schedule=schedule[1:-1])
            for number, schedule in enumerate(trials.times[case])
        )
        compile_library("".join(functions), trials.target, folder / f"{case.name}.so", "--offload")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_case, trials.times))


def measure(folder: Path, trials: Timings) -> Timings:
    import torch
    from measure.library import load
    from measure.linalg import Problem

    times = {}
    for case, schedules in trials.times.items():
        problem = Problem(case)
        rivals = {
            schedule: problem.ours(load(folder / f"{case.name}.so", f"trial_{number}"))
            for number, schedule in enumerate(schedules)
        }
        times[case] = {own: round(us, 2) for own, us in problem.race(rivals, repeats=15).items()}
    return Timings(trials.target, torch.cuda.get_device_name(), times)
