"""`independence_p`: a chi-square test on a noisy contingency table."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from adapters import build
from adapters.tree import Expr, Fold
from adapters.types import Value
from gateway.barrier import MAX_CELLS, Axis, BoundedSum, Cells, LaplaceNoise, Strategy, Term, Totals, pack
from gateway.errors import InvalidSql, Refused, TooLarge
from gateway.estimates.chi_square import is_sparse, p_value
from gateway.estimates.estimators import Answers, Estimate, Estimator, Forecast, OfOneQuery
from gateway.mechanisms.known_rows import KnownRows, one_where
from gateway.queries.canonical import Writer, rows_digest
from gateway.queries.grids import grid_for
from gateway.queries.labels import label
from gateway.queries.objects import Allocation, StrategyContext, ValueQuery
from gateway.queries.statistical import StatisticalQuery, noise_facts
from gateway.result import Notice

MAX_VALUES = 100  # of each key
MAX_GROUPS = 256
_DEVIATIONS_TO_TEST = 3  # by which a table's total must stand out from its noise


@dataclass(frozen=True, slots=True)
class ContingencyQuery(ValueQuery):
    """The people at each pair of two keys' values. Someone with several rows is shared out among them.

    So people are the independent draws that the test assumes, however many rows each has.
    """

    weight: StatisticalQuery
    keys: tuple[Expr, ...]
    values: tuple[tuple[Value, ...], ...]

    def text(self, writer: Writer) -> str:
        return f"table({self.weight.text(writer)}; {writer.list(self.keys)} among {rows_digest(self.values)})"

    @property
    def title(self) -> str:
        shape = " by ".join(map(str, self._shape))
        return f"Count a table of {shape} cells, for {self.weight.label} (statistical query)"

    @property
    def inputs(self) -> list[Expr]:
        return [self.weight.value, *self.keys]

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.values))

    def group_limit(self) -> tuple[int, str]:
        return min(MAX_GROUPS, MAX_CELLS // math.prod(self._shape)), self.weight.label

    def stored_numbers(self, allocation: Allocation, cells: int) -> int:
        return cells * (math.prod(self._shape) + 1) + 10

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise = allocation.noise
        axes = (
            Axis((context.columns[key],), [(value,) for value in values], None)
            for key, values in zip(self.keys, self.values, strict=True)
        )
        term = Term(context.amount(self.weight), grid_for(self.weight, noise, None))
        counts = yield BoundedSum(
            noise, Totals(context.rows, Cells((*context.cells.axes, *axes)), term), l1=True
        )
        tables = np.moveaxis(counts.reshape(context.cells.count, *self._shape), 0, -1)
        each = math.hypot(noise.deviation(1), term.grid.step)
        facts = noise_facts(noise, term.grid) | {
            "each": each,
            "kurtosis": 3 * isinstance(noise, LaplaceNoise),
        }
        facts["deviation"] = each * math.sqrt(math.prod(self._shape))
        return pack(facts, totals=tables.sum(axis=(0, 1)), tables=tables)


@dataclass(frozen=True)
class Independence(OfOneQuery[ContingencyQuery]):
    margin_is_of_value = False
    includes_sampling = True

    def expected_margin(self, forecast: Forecast) -> None:
        return None

    def estimate(self, answers: Answers) -> Estimate:
        seen, sizes = answers.searches[self.query], answers.totals[self.query]
        too_few = (sizes.totals < np.maximum(_DEVIATIONS_TO_TEST * np.sqrt(sizes.variance), 0.5)).tolist()
        tables, name = np.moveaxis(seen["tables"], -1, 0), self.query.weight.label
        values: list[Value] = [
            None if is_small else p_value(table, seen["each"], seen["kurtosis"])
            for table, is_small in zip(tables, too_few, strict=True)
        ]
        sparse = [
            not is_small and is_sparse(table, seen["each"])
            for table, is_small in zip(tables, too_few, strict=True)
        ]
        note = f"{name} is NULL where a group has too few people to test at this price"
        return Estimate(values, [None] * answers.cells, {note: too_few, _sparse_notice(name): sparse})


def _sparse_notice(name: str) -> Notice:
    return Notice(
        f"{name} may be too small or too large: many pairs of values are expected in fewer than 5 people",
        "Merge rare values with CASE, or leave them out with WHERE … IN (…).",
        warning=True,
    )


def plan_test(rows: KnownRows, fold: Fold) -> Estimator:
    if fold.args[0] == fold.args[1]:
        raise InvalidSql("independence_p needs two different keys", sqlstate="22023")
    domains = []
    for key in fold.args:
        values = rows.values_of(key)
        if values is None or len(values) > MAX_VALUES:
            raise (Refused if values is None else TooLarge)(
                f"independence_p needs a public list of at most {MAX_VALUES} values for {label(key)}",
                hint="List them with WHERE … IN (…), bin them, or have the owner declare them.",
            )
        if len(values) < 2:
            raise InvalidSql(
                f"independence_p needs {label(key)} to have two values or more", sqlstate="22023"
            )
        domains.append(tuple(values))
    counted = one_where(fold.where or build.all_of([]))
    weight = replace(rows.query("count", counted, 1, 1, label(fold)), find_limit=False)
    return Independence(ContingencyQuery(weight, fold.args, tuple(domains)))
