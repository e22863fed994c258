"""Whatever DuckDB computes lies in the inferred range."""

import math
import random
from datetime import datetime, timedelta

import pytest

from adapters.duckdb.expressions import from_engine
from adapters.types import Kind
from gateway.errors import Refused
from gateway.sql.ranges import narrow, range_of, time_grain, to_number
from tests.ranges.generate import SORTS, expression, rows_and_facts
from tests.support.scalars import TYPES, Table, bound, sql

SEEDS = range(12)


def escapes(value, type, known):
    if value is None:
        return not known.nullable
    if value != value:
        return not known.nan
    if known.values is not None and value not in known.values:
        return True
    if type.kind in (Kind.TEXT, Kind.INTERVAL):
        return False
    number = to_number(value, type)
    fraction = known.whole and type.is_number and math.isfinite(value) and value != int(value)
    return fraction or not known.low <= number <= known.high


def generated(rng, table, sort):
    while True:
        text = expression(rng, sort, rng.choice([1, 1, 2, 2, 3]))
        try:
            return text, table.folded(bound(text))
        except Refused:  # a constant such as 1 / 0
            continue


def computed(table, exprs):
    rows = table.connection.execute(f"SELECT {', '.join(map(sql, exprs))} FROM t").fetchall()
    return [[from_engine(value, expr.type) for value, expr in zip(row, exprs, strict=True)] for row in rows]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_value_lies_in_its_range(seed):
    rng = random.Random(seed)
    rows, facts = rows_and_facts(rng, 40)
    table, bounded = Table(rows), 0
    for sort in [*SORTS, "int", "exact", "float"] * 6:
        text, expr = generated(rng, table, sort)
        known = range_of(expr, facts)
        assert not [value for value in table.values(expr) if escapes(value, expr.type, known)], (text, known)
        bounded += known.bounded or known.values is not None
    assert bounded >= 20  # ranges that said nothing would also be sound


@pytest.mark.parametrize("seed", SEEDS)
def test_narrowed_facts_hold_on_the_rows_that_they_describe(seed):
    rng = random.Random(f"narrow {seed}")
    rows, facts = rows_and_facts(rng, 40)
    table = Table(rows)
    for _ in range(15):
        text, condition = generated(rng, table, "test")
        for holds in (True, False):
            narrowed = narrow(facts, condition, holds)
            exprs = [expr for expr, known in narrowed.items() if known != facts.get(expr)]
            for truth, *values in computed(table, [condition, *exprs]):
                if bool(truth) == holds:
                    for expr, value in zip(exprs, values, strict=True):
                        assert not escapes(value, expr.type, narrowed[expr]), (text, holds, expr, value)


@pytest.mark.parametrize(
    "text",
    [
        *(f"date_trunc('{unit}', t)" for unit in ("minute", "week", "quarter", "century")),
        *(
            f"extract({field} FROM t)"
            for field in ("hour", "dow", "doy", "week", "isoyear", "month", "decade")
        ),
        *(
            f"to_char(t, '{format}')"
            for format in ("YYYY-MM", "IYYY-IW", "YYYY-IW", "WW", "Q", "Mon am", "SSSS")
        ),
        "t::date",
    ],
)
def test_truncating_to_the_grain_changes_nothing(text):
    moments = (datetime(2020, 12, 1) + timedelta(seconds=37_000.3 * step) for step in range(100))
    table = Table([moment if name == "t" else None for name in TYPES] for moment in moments)
    expr = table.folded(bound(text))
    _, unit = time_grain(expr)
    coarse = text.replace("t::", "(t)::").replace("t)", "@)").replace("(t,", "(@,")
    assert "@" in coarse
    assert table.values(table.folded(bound(coarse.replace("@", f"date_trunc('{unit}', t)")))) == table.values(
        expr
    )
