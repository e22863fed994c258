"""Finding the group keys that many people hold, where no public list of them exists.

It uses weighted thresholding (Gopi et al. 2020). A person votes for their first keys in order, up to a limit.

In two cases one release gives both the keys and a count. Where each person is in one group, the votes are the
count of people, which is `count(*)` if each has one row. Where the count's limit is found privately, the
threshold is on that count if people are of about one size; otherwise it is on people, and the votes and the
count each get half of the price. The count is measured apart if an average divides by it, or if population
margins are asked for.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any, cast

import numpy as np

from adapters.columns import ColumnRows, columns_of
from adapters.tree import Expr
from adapters.types import Kind, Row, Value
from gateway.barrier import (
    Ballot,
    CountSelection,
    KeyCounts,
    Noise,
    PartitionSelection,
    Selected,
    Strategy,
    Term,
    pack,
    threshold,
    unpack,
)
from gateway.queries.canonical import Writer
from gateway.queries.grids import ample_steps, grid_for
from gateway.queries.objects import Allocation, FoundBound, Query, StrategyContext
from gateway.queries.statistical import StatisticalQuery, noise_facts
from gateway.util.figures import figure

USUAL_KEYS = 1024  # that one person votes for, where no max_rows says
MOST_KEYS = 4096
_SPARE_KEYS = 8  # times max_rows; later keys get no vote. Each doubling adds 2% to the threshold
ALIKE = 0.45  # counts serve as votes if the usual person has this share of the limit
_MOST_VOTING_ROWS = 2**20  # the largest limit at which they do
_READERS: dict[Kind, Callable[[str], Value]] = {
    Kind.BOOLEAN: lambda text: text == "True",
    Kind.INTEGER: int,
    Kind.NUMERIC: Decimal,
    Kind.TEXT: str,
    Kind.DATE: date.fromisoformat,
    Kind.TIMESTAMP: datetime.fromisoformat,
}


@dataclass(frozen=True, slots=True)
class SelectionQuery(Query):
    """The keys that pass a noisy threshold."""

    rows: int | None
    # A count of all rows that this step answers too: where each person has one, or its limit is found.
    counts: StatisticalQuery | None = None
    alone: bool = False  # whether each row is a person, so that nobody can have two keys

    def text(self, writer: Writer) -> str:
        counts = "".join(f"; {count.text(writer)}" for count in self.bounds_needed)
        return f"votes(rows {self.rows}{' alone' * self.alone}{counts})"

    @property
    def title(self) -> str:
        also = ", and count them" * bool(self.counts)
        return f"Find the groups that have enough people to be shown{also} (low-sensitivity query)"

    @property
    def inputs(self) -> list[Expr]:
        return []

    @property
    def bounds_needed(self) -> list[StatisticalQuery]:
        return self.counts.bounds_needed if self.counts else []

    def describe(self, allocation: Allocation) -> str:
        noise, delta = allocation.noise, allocation.delta
        name, risk = f"{noise.name.capitalize()} noise", f"δ = {float(delta):.3g}"
        if self.bounds_needed:
            return (
                f"{name}; the number of people that a group needs depends on the limit that is found; {risk}"
            )
        ballot = self.ballot(noise, delta)
        people = threshold(ballot, noise, delta) / ballot.full
        return f"{name}; a group needs about {figure(people)} people; {risk}"

    def price_weight(self, others: Iterable[Query]) -> Fraction:
        """Much, since a group that is not released has no values at all."""
        weights = (other.price_weight(()) for other in others if other != self)
        return max(Fraction(1), sum(weights, Fraction(0)) / 2) + len(self.bounds_needed)

    def ballot(self, noise: Noise, delta: Fraction) -> Ballot:
        """A person's votes have the norm of one full vote, or of more when the noise is far below a vote."""
        usual = min(self.rows or USUAL_KEYS, MOST_KEYS)
        most_keys = 1 if self.alone else min(usual * _SPARE_KEYS, MOST_KEYS) if self.rows else usual
        quiet = 0.25 * noise.strength / noise.largest_of(most_keys, float(delta))
        votes = min(max(quiet, 1.0), usual ** (1 / noise.norm))
        full = 2 ** max(0, math.floor(math.log2(ample_steps(noise) / votes)))
        return Ballot(most_keys, full, math.ceil(full * votes), noise.norm)

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise, delta = allocation.noise, allocation.delta
        for count in self.bounds_needed:
            if (found := context.found(count)).limit is not None:
                return (yield from self._with_counts(context, noise, delta, count, found))
        ballot = self.ballot(noise, delta)
        selected = yield PartitionSelection(
            noise, delta, context.rows, context.keys, ballot, context.clipped_next
        )
        facts = _facts(selected, context, 1 / ballot.full)
        if self.rows != 1 or self.bounds_needed:
            return pack(facts)
        # A person of one key cast one whole vote, so these are the groups' noisy counts, and are paid for.
        facts |= {"limit": 1.0, "deviation": noise.deviation(ballot.limit / ballot.full)}
        return pack(facts, totals=np.array(selected.votes, np.float64) / (ballot.full - 1 or 1))

    def _with_counts(
        self,
        context: StrategyContext,
        noise: Noise,
        delta: Fraction,
        count: StatisticalQuery,
        found: FoundBound,
    ) -> Strategy:
        """The keys and their counts, clipped to a limit that was found.

        Where people are of about one size, the counts are the votes. Elsewhere a threshold on counts would
        hide the groups of small people, or of those who are scaled far down, so votes and counts get half of
        the price each.
        """
        limit, rows, keys = cast(float, found.limit), context.rows, context.keys
        counts_vote = ALIKE * limit <= found.usual and not found.exceeded and limit <= _MOST_VOTING_ROWS
        noise = noise if counts_vote else noise.halved()
        term = Term(context.amount(count), grid := grid_for(count, noise, limit))
        if counts_vote:
            selected = yield CountSelection(noise, delta, rows, keys, term, math.ceil(2 * limit))
            facts = _facts(selected, context, grid.step) | {"of_counts": True}
            totals = np.array(selected.votes, np.float64) * grid.step
        else:
            ballot = self.ballot(noise, delta)
            selected = yield PartitionSelection(noise, delta, rows, keys, ballot)
            facts = _facts(selected, context, 1 / ballot.full)
            totals = yield KeyCounts(noise, rows, keys, term, selected.keys)
        return pack(facts | noise_facts(noise, grid), totals=totals)


def _facts(selected: Selected, context: StrategyContext, step: float) -> dict[str, Any]:
    return {"keys": _texts(selected.keys, len(context.keys)), "threshold": selected.threshold * step}


def _texts(keys: Sequence[Row], width: int) -> list[list[str | None]]:
    return [[None if value is None else str(value) for value in column] for column in columns_of(keys, width)]


def released_keys(stored: dict[str, Any], keys: Sequence[Expr]) -> Sequence[Row]:
    """The keys in a stored answer, which holds them as text, column by column."""
    readers = [float if key.type.is_float else _READERS[key.type.kind] for key in keys]
    return ColumnRows(
        [
            texts if read is str else [None if text is None else read(text) for text in texts]
            for read, texts in zip(readers, stored["keys"], strict=True)
        ]
    )


def has_types(answer: bytes, keys: Sequence[Expr]) -> bool:
    """Whether the keys in a stored answer are values of these types. A source's may have changed since."""
    stored = unpack(answer)
    try:
        return _texts(released_keys(stored, keys), len(keys)) == list(stored["keys"])
    except (ValueError, ArithmeticError):
        return False
