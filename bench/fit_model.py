#!/usr/bin/env python3
"""Times products under many schedules, and refits the constants of their cost model.

`prepare` and `fit` need the built tools, and `measure` a GPU with PyTorch, so the folder can be
carried between machines. With no step named, these three run. `write` fits too, and then puts
the constants into the compiler's table.
"""

import argparse
from pathlib import Path
from statistics import mean

from cost_model.model import TABLE, Timings, read_table, spell_table
from cost_model.trials import draw_trials, measure, prepare
from counts.assembly import ROOT

STEPS = ("prepare", "measure", "fit")


def refit(timings: Timings, writes: bool) -> None:
    from cost_model.fit import find_losses, fit, hold_out

    cases, old = list(timings.times), read_table()
    new = fit(timings, cases, old)
    for name in old:
        print(f"{name:16} {old[name]:8.4g} -> {new[name]:.4g}")
    count = sum(map(len, timings.times.values()))
    print(f"Of {count} timings of {len(cases)} shapes on {timings.gpu}, the model's choice loses:")
    for when, losses in (
        ("with the table as it is", find_losses(timings, cases, old)),
        ("refitted, on shapes that are held out", hold_out(timings, old)),
        ("refitted, on the shapes of the fit", find_losses(timings, cases, new)),
    ):
        print(f"  {mean(losses):.1%} on average and {max(losses):.1%} at most, {when}")
    if writes:
        TABLE.write_text(spell_table(new, timings.gpu))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", action="append", choices=[*STEPS, "write"])
    parser.add_argument("--folder", type=Path, default=ROOT / "build/gpu-fit")
    parser.add_argument("--timings", type=Path, default=ROOT / "bench/cost_model/timings.json")
    parser.add_argument("--target", default="sm90")
    parser.add_argument("--seed", type=int, default=1, help="for the shapes and the schedules")
    parser.add_argument("--shapes", type=int, default=8, help="of each kind of product")
    parser.add_argument("--schedules", type=int, default=11, help="for each shape")
    options = parser.parse_args()
    steps, listing = options.step or STEPS, options.folder / "trials.json"
    if "prepare" in steps:
        options.folder.mkdir(parents=True, exist_ok=True)
        trials = draw_trials(options.target, options.seed, options.shapes, options.schedules)
        prepare(options.folder, trials)
        trials.write(listing)
    if "measure" in steps:
        measure(options.folder, Timings.read(listing)).write(options.timings)
    if "fit" in steps or "write" in steps:
        refit(Timings.read(options.timings), "write" in steps)


if __name__ == "__main__":
    main()
