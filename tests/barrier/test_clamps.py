"""A row's second clamp is left out only where the first is certain to have done its work."""

import math
from decimal import Decimal

import duckdb
import pytest

from adapters import build
from adapters.duckdb.relations import render
from adapters.tree import Aggregate, Case, Data, Literal, Project, Rows
from adapters.types import BIGINT, DOUBLE, SMALLINT, decimal
from gateway.barrier.bounding import Amount, Grid, Term, folds_of
from gateway.barrier.values import clamp

MONEY = decimal(9, 2)
VALUES = {
    DOUBLE: [math.nan, math.inf, -math.inf, 1e300, -10.5, 10.0, 3.3, None],
    MONEY: [Decimal("9999999.99"), Decimal("-10.01"), Decimal("3.3"), None],
    SMALLINT: [32767, -32768, 10, 11, None],
}


def centred(value, centre):
    return build.apply("sub", build.cast(value, DOUBLE), build.double(centre))


def without_nan_arm(x):
    return Case(DOUBLE, clamp(x, -10.0, 10.0).arms[1:], x)


def less_a_mistyped_centre(x):
    """An engine rounds the centre to zero."""
    return build.apply("sub", clamp(x, -9.6, 10.4), Literal(BIGINT, 0.4))


def with_mistyped_tests(x):
    """They equal the right ones in Python, but an engine need not read them so."""
    (low, _), (high, _) = clamp(x, -10.0, 10.0).arms
    return Case(x.type, ((low, Literal(x.type, -10)), (high, Literal(x.type, 10))), x)


@pytest.mark.parametrize(
    ("type", "value", "clamps"),
    [
        (DOUBLE, lambda x: clamp(x, -10.0, 10.0), 1),
        (MONEY, lambda x: centred(clamp(x, Decimal(0), Decimal(20)), 10), 1),
        (SMALLINT, lambda x: clamp(x, -10, 10), 1),
        (DOUBLE, lambda x: clamp(x, -10.0, 10.001), 2),
        (DOUBLE, lambda x: clamp(x, None, 10.0), 2),
        (DOUBLE, lambda x: clamp(x, math.nan, 10.0), 2),
        (DOUBLE, lambda x: centred(clamp(x, 0.0, 20.0), math.nan), 2),
        (DOUBLE, lambda x: Case(DOUBLE, clamp(x, -10.0, 10.0).arms, centred(x, 5)), 2),
        (DOUBLE, without_nan_arm, 2),
        (DOUBLE, less_a_mistyped_centre, 2),
        (SMALLINT, with_mistyped_tests, 2),
        (SMALLINT, lambda x: clamp(x, False, True), 2),  # Spark reads these as NULL
        (SMALLINT, lambda x: clamp(x, -10, 11), 2),
        (SMALLINT, lambda x: centred(clamp(x, 100_000, 100_020), 100_010), 2),  # its type has no such bounds
        (MONEY, lambda x: centred(clamp(x, Decimal("-0.005"), Decimal("19.995")), 9.995), 2),  # nor these
    ],
)
def test_no_row_passes_its_limit(type, value, clamps):
    place, x = build.new_column(BIGINT), build.new_column(type)
    summed = build.new_column(value(x).type)
    rows = Project(
        Rows((place, x), Data(list(enumerate(VALUES[type])))), ((place, place), (summed, value(x)))
    )
    term = Term(Amount("sum", summed), Grid(-20, 10 << 20), row_limit=10 << 20)
    ((total, fold),) = folds_of([term], rows).values()
    totals = duckdb.sql(render(Aggregate(rows, build.same(place), ((total, fold),)))).fetchall()
    assert max(abs(int(steps or 0)) for _, steps in totals) * term.steps_each <= term.row_limit
    assert 1 + ("Case" in repr(fold)) == clamps
