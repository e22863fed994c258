"""Leaving out the groups after today. They are still measured, since a table may hold such times."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adapters.tree import Expr
from gateway.estimates.intervals import Noisy
from gateway.plan.domains import Domain
from gateway.result import Notice
from gateway.util.figures import counted

_CHANCE = 1e-3  # that noise alone passes for rows


def empty_future(
    so_far: Sequence[Domain],
    keys: Mapping[Expr | None, Sequence[Any]],
    shown: NDArray[np.bool_],
    totals: Iterable[Noisy],
) -> NDArray[np.bool_]:
    """The shown cells that lie ahead, unless one of them or their sum stands out from the noise."""
    ahead = np.zeros(len(shown), bool)
    for domain in so_far:
        possible, rows = set(domain.values), zip(*(keys[key] for key in domain.keys), strict=True)
        ahead |= [row not in possible and None not in row for row in rows]
    ahead &= shown
    if not ahead.any() or np.array_equal(ahead, shown):  # the latter asks about the future alone
        return np.zeros_like(ahead)
    measured = [noisy for noisy in totals if np.isfinite(noisy.totals).all()]
    return ahead & (bool(measured) and not any(_stands_out(noisy, ahead) for noisy in measured))


def _stands_out(noisy: Noisy, cells: NDArray[np.bool_]) -> bool:
    each = np.abs(noisy.totals) > noisy.noise_reach(_CHANCE / 2 / cells.sum())
    together = noisy.merged(np.where(cells, 0, -1), 1)
    return bool(each[cells].any() or abs(together.totals[0]) > together.noise_reach(_CHANCE / 2)[0])


def ahead_notice(groups: int) -> Notice:
    return Notice(
        f"the result leaves out {counted(groups, 'group')} after today, in which only noise was seen",
        "To list them, give each time an upper bound in the grouping's WHERE.",
    )
