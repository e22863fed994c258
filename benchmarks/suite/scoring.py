"""The error of repeated answers, against the exact and unclipped ones."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Score:
    error: float  # root mean square
    uncertainty: float  # its standard error, as a share of it
    released: float  # the share of the true groups that were shown


def _by_key(case, rows):
    return {tuple(str(key)[:10] for key in row[: case.keys]): row[case.keys :] for row in rows}


def scores(case, truth, answers):
    """One for each value column. A withheld group, or a NULL, counts as an answer of zero.

    An average's error is weighted by its group's size, or else the smallest group alone would decide it.
    """
    exact, found = _by_key(case, truth), [_by_key(case, answer) for answer in answers]
    blank = [0] * len(case.values)
    true = np.array(list(exact.values()), float)
    given = np.array([[answer.get(key, blank) for key in exact] for answer in found], float)
    errors = np.nan_to_num(given) - true
    if "average" in case.values:
        errors[..., case.values.index("average")] *= true[:, 0] / true[:, 0].mean()
    released = np.mean([len(answer.keys() & exact.keys()) for answer in found]) / len(exact)
    squares = errors.reshape(-1, len(case.values)).T ** 2
    return [
        Score(each.mean() ** 0.5, each.std() / (2 * (each.mean() or 1) * len(each) ** 0.5), released)
        for each in squares
    ]


def best(options):
    """Of several settings' scores, the setting with the least product of errors."""
    return min(options.items(), key=lambda option: np.prod([score.error for score in option[1]]))
