"""A whole kind of query, as CONTRIBUTING.md describes one: this file, and one entry in the table.

`heavier(a, b)` tells whether sum(a) is greater than sum(b), from one noisy sum of the differences.
"""

from dataclasses import dataclass

import pytest

from adapters import build
from adapters.types import BOOLEAN, DOUBLE
from gateway.barrier import BoundedSum, Totals, pack
from gateway.estimates.estimators import Estimate, OfOneQuery
from gateway.mechanisms.table import AGGREGATORS, Aggregator, each
from gateway.queries.objects import ValueQuery
from gateway.queries.statistical import StatisticalQuery, noise_facts
from gateway.sql.bind.aggregates import PrivateSignature


@dataclass(frozen=True)
class SignQuery(ValueQuery):
    weight: StatisticalQuery

    def text(self, writer):
        return f"sign({self.weight.text(writer)})"

    @property
    def title(self):
        return "Find which sum is greater (low-sensitivity query)"

    def release(self, context, allocation):
        term = self.weight.term(context, allocation.noise)
        totals = yield BoundedSum(allocation.noise, Totals(context.rows, context.cells, term))
        return pack(noise_facts(allocation.noise, term.grid), greater=(totals > 0).astype(float))


class Sign(OfOneQuery):
    def estimate(self, answers):
        return Estimate((answers.searches[self.query]["greater"] > 0).tolist(), [None] * answers.cells)


def plan_sign(rows, fold):
    difference = rows.value(build.apply("sub", *fold.args), fold.where)
    known = rows.range(difference)
    return Sign(
        SignQuery(rows.query("sum", difference, rows.most_rows, max(-known.low, known.high), "heavier"))
    )


def two_numbers(args, scope):
    return (tuple(build.cast(arg, DOUBLE) for arg in args), BOOLEAN) if len(args) == 2 else None


def test_it_is_bound_priced_explained_answered_and_stored(gateway, monkeypatch):
    monkeypatch.setitem(AGGREGATORS, "heavier", Aggregator(each(plan_sign), PrivateSignature(two_numbers)))
    analyst = gateway.analyst(10)
    sql = "SELECT age > 50, heavier(age, 50) FROM people WHERE age IS NOT NULL GROUP BY 1 ORDER BY 1"
    assert "which sum is greater" in analyst.explain(sql)
    assert analyst.rows(sql) == [(False, False), (True, True)]
    assert analyst.ask(f"{sql} DESC").replayed and float(analyst.spent) == pytest.approx(0.01)
