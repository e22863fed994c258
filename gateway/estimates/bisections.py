"""Reading quantiles from stored answers of the older kind, which hold one plain bisection for each level."""

from __future__ import annotations

from typing import Any

import numpy as np

from gateway.barrier import Floats
from gateway.estimates.crossings import EXACT_RANKS, crossing
from gateway.estimates.intervals import Noisy


def bisected(
    seen: dict[str, Any], number: int, q: float, sizes: Noisy, risk: float, *, whole: bool
) -> Floats:
    """A level's value and the two ends of its interval, in each cell."""
    value, points, gaps = (seen[f"{part} {number}"] for part in ("value", "points", "gaps"))
    reach = sizes.reach(2 * risk / len(points)) * max(q, 1 - q) + (0 < q < 1)
    low = np.where(gaps < -reach, points, -np.inf).max(axis=0)
    high = np.where(gaps > reach, points, np.inf).min(axis=0)
    if whole:
        low, high = np.floor(low) + 1, np.floor(high)
    if (deviation := seen["deviation"] * max(q, 1 - q)) > EXACT_RANKS:
        # Near an end, the search aimed short of its level, and not at a gap of zero.
        rows = np.maximum(np.rint(sizes.totals), 1)
        aimed = min(q, 1 - q) * rows >= np.minimum(seen["guard"], rows / 2)
        closer = np.clip(crossing(value, points, gaps / deviation), low, high)
        value = np.where(aimed, np.rint(closer) if whole else closer, value)
    return np.array([value, low, high])
