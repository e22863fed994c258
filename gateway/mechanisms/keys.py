"""Releasing the group keys that many people hold, by weighted thresholding (Gopi et al. 2020).

Keys that others hold too form a Gaussian or Laplace mechanism. The threshold is so high that any key
which is one person's alone appears with probability at most δ.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np

from adapters.tree import Column
from adapters.types import Row
from gateway.core.votes import KeyBallot, key_votes
from gateway.mechanisms.grids import ample_steps
from gateway.mechanisms.noise import Noise, normal_tail
from gateway.mechanisms.reading import Reading
from gateway.mechanisms.stored import pack, rows_as_text
from gateway.queries.objects import KeyQuery

USUAL_KEYS = 1024  # that one person votes for, where no max_rows says
MOST_KEYS = 4096


def ballot_for(query: KeyQuery, noise: Noise, delta: Fraction) -> KeyBallot:
    """A person's votes have the norm of one full vote, or of more when the noise is far below a vote."""
    most_keys = min(query.rows or USUAL_KEYS, MOST_KEYS)
    quiet = 0.25 * noise.strength / _tail(noise, float(delta), most_keys)
    votes = min(max(quiet, 1.0), most_keys ** (1 / noise.norm))
    full = 2 ** max(0, math.floor(math.log2(ample_steps(noise) / votes)))
    return KeyBallot(most_keys, full, math.ceil(full * votes), noise.norm)


@lru_cache(maxsize=256)
def threshold(ballot: KeyBallot, noise: Noise, delta: Fraction) -> int:
    """In steps, with one to spare for the rounding of the noise and one for that of this sum."""
    scale = noise.scale(ballot.limit) * (1 + 1e-12)
    needed = (
        ballot.most_weight(keys) + scale * _tail(noise, float(delta), keys)
        for keys in range(1, ballot.most_keys + 1)
    )
    return math.ceil(max(needed)) + 2


def _tail(noise: Noise, delta: float, keys: int) -> float:
    """The multiple of the scale that any of `keys` draws exceeds with probability at most `delta`."""
    each = min(-math.expm1(math.log1p(-delta) / keys), 0.25)
    return normal_tail(each) if noise.norm == 2 else -math.log(2 * each)


def release_keys(
    reading: Reading, keys: Sequence[Column], query: KeyQuery, noise: Noise, delta: Fraction
) -> bytes:
    """Costs the noise's `cost`, and `delta`."""
    ballot = ballot_for(query, noise, delta)
    needed = threshold(ballot, noise, delta)
    candidates = reading.run(
        reading.added_up(
            partial(key_votes, keys=keys, ballot=ballot),
            len(keys),
            shortcut=(reading.owned.owner.usual_rows or math.inf) <= ballot.most_keys,
        )
    )
    votes = noise.perturb([cast(int, row[-1]) for row in candidates], ballot.limit)
    passed = {row[:-1]: total for row, total in zip(candidates, votes, strict=True) if total >= needed}
    ordered = in_key_order(passed)
    facts = {"keys": rows_as_text(ordered), "threshold": needed / ballot.full}
    if ballot.most_keys > 1:
        return pack(facts)
    # Everyone cast one whole vote, so these are the groups' noisy counts, and they are paid for.
    facts |= {"limit": 1.0, "deviation": noise.deviation(ballot.limit / ballot.full)}
    return pack(facts, totals=np.array([passed[key] for key in ordered], np.float64) / (ballot.full - 1 or 1))


def in_key_order(rows: Collection[Row]) -> list[Row]:
    plain = all(value is not None and value == value for row in rows for value in row)
    return sorted(rows, key=None if plain else sort_order)


def sort_order(row: Row) -> list[tuple[int, Any]]:
    """PostgreSQL's order, with NaN and then NULL last. The order in which rows were met must not show."""
    return [(2, 0) if value is None else (1, 0) if value != value else (0, value) for value in row]
