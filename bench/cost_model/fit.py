"""Fits the constants to timings, and tells how much time the model's choices lose."""

import numpy as np
from cost_model.model import Constants, Timings, estimate
from work.linalg_cases import Case

# A choice depends only on how a case's schedules compare, so this share of an error that they
# all have is forgiven.
FORGIVEN = 0.7
# Changing a constant by a factor of e costs as much as one time that is off by this share. So
# those that the timings say little about keep their values.
INERTIA = 0.1
ROUNDS, NUDGE, FOLDS = 8, 1e-4, 4


def compare(timings: Timings, cases: list[Case], fits: list[Constants]) -> list[np.ndarray]:
    """For each case, a row for each listed schedule: its measured time, and one for each fit."""
    estimates = estimate(timings.target, {case: [*timings.times[case]] for case in cases}, fits)
    return [
        np.array([[timings.times[case][schedule], *times] for schedule, times in own.items()])
        for case, own in estimates.items()
        if own
    ]


def find_losses(timings: Timings, cases: list[Case], constants: Constants) -> list[float]:
    """How much longer the model's choice among the timed schedules takes than the best of them."""
    tables = compare(timings, cases, [constants])
    return [table[table[:, 1].argmin(), 0] / table[:, 0].min() - 1 for table in tables]


def fit(timings: Timings, cases: list[Case], start: Constants) -> Constants:
    """Least squares of logarithms, by Gauss and Newton's steps, each as long as is best."""

    def get_constants(change: np.ndarray) -> Constants:
        return dict(zip(start, np.exp(change) * [*start.values()], strict=True))

    def find_errors(changes: np.ndarray) -> np.ndarray:
        """A column for each row of `changes`."""
        tables = compare(timings, cases, list(map(get_constants, changes)))
        errors = [np.log(abs(table[:, 1:]) / table[:, :1]) for table in tables]
        return np.vstack([*(own - FORGIVEN * own.mean(0) for own in errors), INERTIA * changes.T])

    change = np.zeros(len(start))
    for _ in range(ROUNDS):
        errors = find_errors(np.vstack([change, change + NUDGE * np.eye(len(start))]))
        slopes = (errors[:, 1:] - errors[:, :1]) / NUDGE
        step = np.linalg.lstsq(slopes, -errors[:, 0], rcond=None)[0]
        tries = change + np.outer([0, 1, 0.5, 0.2, 0.05], step)
        best = np.square(find_errors(tries)).sum(0).argmin()
        if best == 0:
            break
        change = tries[best]
    return get_constants(change)


def hold_out(timings: Timings, start: Constants) -> list[float]:
    """The loss of each case, under a fit that has not seen it."""
    cases, losses = sorted(timings.times, key=lambda case: case.kind), []
    for fold in range(FOLDS):
        unseen = cases[fold::FOLDS]
        constants = fit(timings, [case for case in cases if case not in unseen], start)
        losses += find_losses(timings, unseen, constants)
    return losses
