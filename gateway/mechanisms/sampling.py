"""Under `gateway.sampling`: how a grouping's totals vary together from one sample of people to another.

Their covariance is the sum, over people, of each one's totals times their transpose. That takes the number of
people as random too, which cancels in every mean, share and ratio.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from adapters import build
from adapters.tree import Expr, Fold
from adapters.types import DOUBLE
from gateway.barrier import Amount, Floats, Noise, Strategy, clamp, pack
from gateway.errors import TooLarge
from gateway.mechanisms.descent import times
from gateway.mechanisms.vector_sums import Stage, Summing, shortened
from gateway.queries.canonical import Writer
from gateway.queries.objects import Allocation, Query, StrategyContext, ValueQuery
from gateway.queries.statistical import StatisticalQuery

MAX_TOTALS = 24
_MOST_NUMBERS = 400_000
_PRICE = Fraction(1, 8)  # for each total. Its noise then moves a margin by a few percent at most
_ONE_EACH = StatisticalQuery("any", build.integer(1), 1, label="the sampling error")


@dataclass(frozen=True, slots=True)
class SamplingQuery(ValueQuery):
    """In each cell, the second moments of a person's totals in some queries."""

    of: tuple[StatisticalQuery, ...]
    apart: bool  # whether nobody is in two cells, so that the cells' errors are independent

    def __post_init__(self) -> None:
        if len(self.of) > MAX_TOTALS:
            message = f"with gateway.sampling, a grouping can have at most {MAX_TOTALS} counts and sums"
            raise TooLarge(message, hint="Split the statement. An average takes a sum, and may take a count.")

    @property
    def weight(self) -> StatisticalQuery:  # type: ignore[override]
        return _ONE_EACH

    def text(self, writer: Writer) -> str:
        return f"moments({'; '.join(query.text(writer) for query in self.of)})"

    @property
    def title(self) -> str:
        return "Measure how much people differ, for the sampling error (statistical query)"

    @property
    def inputs(self) -> list[Expr]:
        return [value for query in self.of for value in query.inputs]

    @property
    def bounds_needed(self) -> list[StatisticalQuery]:
        return [part for query in self.of for part in query.bounds_needed]

    def price_weight(self, others: Iterable[Query]) -> Fraction:
        return _PRICE * len(self.of)

    def group_limit(self) -> tuple[int, str]:
        return _MOST_NUMBERS // (len(self.of) + 1) ** 2, "with gateway.sampling, this statement"

    def stored_numbers(self, allocation: Allocation, cells: int) -> int:
        return cells * (len(self.of) ** 2 + 1) + len(self.of) + 10

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        if not context.cells.count:
            return pack({})
        noise = allocation.noise
        centred = [query.centred_if_better(context, noise.norm) for query in self.of]
        terms = [(c.query if c else q).term(context, noise) for q, c in zip(self.of, centred, strict=True)]
        limits = [term.grid.bound for term in terms]
        moments = yield from second_moments(context, noise, [term.amount for term in terms], limits)
        facts = {"limit": 1, "deviation": 1, "shifts": [one.shift if one else 0 for one in centred]}
        return pack(facts, totals=np.zeros(context.cells.count), moments=moments)


def second_moments(
    context: StrategyContext, noise: Noise, amounts: Sequence[Amount], limits: Sequence[float]
) -> Stage[Floats]:
    """With the cells on the last axis. A person past a limit has all their totals scaled down alike."""
    rows = Summing(context.rows, context.cells, 1)
    sheet = rows.sheet()
    folds = [
        Fold("sum", tuple(sheet.let(build.cast(one.value, DOUBLE)))) if one.kind == "sum" else one.counted()
        for one in amounts
    ]
    people, totals = rows.by_person(sheet, folds)
    sheet = people.sheet()
    shares = sheet.let(
        *(
            times(clamp(total, None, 1.0) if amount.kind == "any" else total, build.double(1 / limit))
            for total, amount, limit in zip(totals, amounts, limits, strict=True)
        )
    )
    (largest,) = sheet.let(
        build.number("greatest", build.double(1), *(build.apply("abs", s) for s in shares))
    )
    root = len(shares) ** 0.5
    vector = sheet.let(*shortened(sheet, shares, times(largest, build.double(root))))
    products, _ = yield from people.products(noise, sheet, vector)
    return np.moveaxis(products * np.outer(limits, limits) * len(shares), 0, -1)
