import math
from datetime import date, datetime
from decimal import Decimal

import pytest

from adapters import build
from adapters.build import apply, cast, double, holds, integer
from adapters.tree import Call, Case, Column, Literal
from adapters.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INTERVAL,
    NUMERIC,
    TEXT,
    TIMESTAMP,
    Interval,
    decimal,
)
from gateway.sql.ranges import Range, from_number, narrow, range_of, time_grain, to_number
from tests.support.scalars import TYPES, Table, bound

INF = math.inf
MONEY = decimal(10, 2)
n, m, free = (build.new_column(BIGINT) for _ in range(3))
x, loose = build.new_column(DOUBLE), build.new_column(DOUBLE)
price, word, flag = build.new_column(MONEY), build.new_column(TEXT), build.new_column(BOOLEAN)
day, moment = build.new_column(DATE), build.new_column(TIMESTAMP)
FACTS = {
    n: Range(0, 99),
    m: Range(-3, 5),
    x: Range(-2.0, 10.0),
    price: Range(0.29, 0.57),
    word: Range(values=frozenset("abc")),
    day: Range(to_number(date(2019, 3, 15), DATE), to_number(date(2024, 8, 2), DATE)),
}


def text(value):
    return Literal(TEXT, value)


def stamp(*parts):
    return Literal(TIMESTAMP, datetime(*parts))


def extract(field, time):
    return Call(NUMERIC, "extract", (text(field), time))


def trunc(unit, time):
    return Call(TIMESTAMP, "date_trunc", (text(unit), cast(time, TIMESTAMP)))


def clamp(value, low, high):
    return Case(value.type, ((holds("lt", value, low), low), (holds("gt", value, high), high)), value)


def ends(expr, facts=FACTS):
    known = range_of(expr, facts)
    return tuple(
        from_number(end, expr.type) if math.isfinite(end) else end for end in (known.low, known.high)
    )


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (free, (-INF, INF)),
        (flag, (False, True)),
        (apply("sub", n, m), (-5, 102)),
        (apply("mul", n, m), (-297, 495)),
        (apply("mul", m, m), (0, 25)),
        (apply("mul", loose, loose), (0, INF)),
        (apply("power", x, double(2)), (0, 100)),
        (apply("power", x, double(3)), (-8, 1000)),
        (apply("div", n, m), (-99, 99)),
        (apply("div", m, integer(2)), (-1, 2)),
        (apply("div", double(1), x), (-INF, INF)),
        (apply("mod", free, integer(7)), (-6, 6)),
        (apply("mod", n, integer(7)), (0, 6)),
        (apply("abs", m), (0, 5)),
        (apply("sqrt", cast(apply("add", n, integer(1)), DOUBLE)), (1, 10)),
        (apply("add", n, integer(2**62 + 1)), (2**62 + 1, 2**62 + 100)),
        (apply("floor", apply("mul", price, Literal(decimal(3, 0), Decimal(100)))), (29, 57)),
        (apply("round", price, integer(1)), (Decimal("0.3"), Decimal("0.6"))),
        (Call(BIGINT, "width_bucket", (loose, double(0), double(1), integer(4))), (0, 5)),
        (Call(BIGINT, "width_bucket", (x, double(-2), double(11), integer(4))), (1, 4)),
        (clamp(free, integer(1), integer(9)), (1, 9)),
        (clamp(loose, double(1), double(9)), (1, 9)),
        (apply("least", apply("greatest", loose, double(0)), double(5)), (0, 5)),
        (apply("least", n, integer(500)), (0, 500)),  # NULL gives 500
        (apply("coalesce", n, integer(-1), free), (-1, 99)),
        (apply("nullif", n, integer(0)), (1, 99)),
        (build.when(holds("gt", n, integer(200)), free, m), (-3, 5)),
        (build.when(holds("gt", x, double(200)), integer(1), integer(0)), (0, 1)),  # NaN is above 200
        (extract("year", day), (2019, 2024)),
        (extract("dow", moment), (0, 6)),
        (trunc("quarter", day), (datetime(2019, 1, 1), datetime(2024, 7, 1))),
        (Call(BIGINT, "sub", (day, Literal(DATE, date(2019, 3, 14)))), (1, 1968)),
        (
            apply("sub", cast(day, TIMESTAMP), Literal(INTERVAL, Interval(1, 1))),
            (datetime(2019, 2, 14), datetime(2024, 7, 1)),
        ),
        (apply("never_heard_of", n), (-INF, INF)),
    ],
)
def test_bounds(expr, expected):
    assert ends(expr) == expected


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (apply("mul", apply("div", n, integer(25)), integer(25)), {0, 25, 50, 75}),
        (apply("mul", apply("floor", apply("div", x, double(5))), double(5)), {-5, 0, 5, 10}),
        (build.when(flag, text("yes"), text("no")), {"yes", "no"}),
        (build.when(holds("eq", word, text("a")), text("z"), word), {"z", "b", "c"}),
        (apply("upper", word), {"A", "B", "C"}),
        (holds("lt", n, integer(100)), {True}),
        (cast(flag, TEXT), {"true", "false"}),
    ],
)
def test_values(expr, expected):
    assert range_of(expr, FACTS).values == expected


@pytest.mark.parametrize(
    ("condition", "expr", "expected"),
    [
        (holds("lt", n, integer(10)), n, (0, 9)),
        (holds("not", holds("le", n, integer(10))), n, (11, 99)),
        (holds("gt", free, m), free, (-2, INF)),
        (holds("lt", loose, x), loose, (-INF, INF)),  # x may be NaN
        (holds("and", holds("lt", free, n), holds("lt", n, integer(10))), free, (-INF, 8)),
        (holds("or", holds("eq", free, integer(3)), holds("eq", free, integer(8))), free, (3, 8)),
        (holds("or", holds("eq", free, integer(3)), flag), free, (-INF, INF)),
        (holds("not", holds("in", n, integer(0), integer(1), integer(50))), n, (2, 99)),
        (holds("not_distinct", free, integer(4)), free, (4, 4)),
        (flag, flag, (True, True)),
        (holds("lt", cast(free, DOUBLE), double(2.5)), free, (-INF, 2)),
        (holds("gt", cast(free, decimal(21, 2)), Literal(decimal(21, 2), Decimal(2))), free, (3, INF)),
        (holds("le", apply("abs", free), integer(4)), free, (-4, 4)),
        (holds("lt", apply("add", free, n), integer(4)), apply("add", free, n), (-INF, 3)),
        (holds("lt", cast(day, TIMESTAMP), stamp(2020, 1, 1)), day, (date(2019, 3, 15), date(2019, 12, 31))),
        (
            holds("eq", extract("year", day), Literal(NUMERIC, 2021.0)),
            day,
            (date(2021, 1, 1), date(2021, 12, 31)),
        ),
        (holds("gt", trunc("month", day), stamp(2024, 1, 1)), day, (date(2024, 2, 1), date(2024, 8, 2))),
    ],
)
def test_narrowing(condition, expr, expected):
    facts = narrow(FACTS, condition)
    assert ends(expr, facts) == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("extract(year FROM age(DATE '2025-06-15', d))", (0, 6)),
        ("extract(day FROM TIMESTAMP '2024-08-04' - d)", (2, 1969)),
        ("floor(n * 10)", (3, 7)),
        ("make_date(2000 + i, 1, 1)", (date(2001, 1, 1), date(2010, 1, 1))),
        ("date_bin('7 days', d::timestamp, '2019-03-01')", (datetime(2019, 3, 15), datetime(2024, 8, 2))),
        ("log10(i * 10)", (1, 2)),
        ("length(s)", (0, INF)),
        ("sin(x)", (-1, 1)),
        ("(i > 3)::int * 5", (0, 5)),
        ("CASE WHEN big BETWEEN 1 AND 4 THEN big ELSE 0 END", (0, 4)),
        ("i" + " + 1 - 1" * 55, (1, 10)),
    ],
)
def test_bounds_of_sql(sql, expected):
    columns = {name: Column(type, number) for number, (name, type) in enumerate(TYPES.items(), 1)}
    facts = {columns["d"]: FACTS[day], columns["i"]: Range(1, 10), columns["n"]: Range(0.3, 0.7)}
    assert ends(Table().folded(bound(sql)), facts) == expected


def test_a_true_comparison_rules_out_null_and_an_untrue_one_does_not():
    small = holds("lt", cast(n, DOUBLE), double(10))
    assert not range_of(n, narrow(FACTS, small)).nullable
    rest = range_of(n, narrow(FACTS, small, holds=False))
    assert (rest.low, rest.high, rest.nullable) == (10, 99, True)


def test_lists_pass_through_casts():
    facts = narrow({}, holds("in", cast(free, DOUBLE), double(1), double(2.5), double(7)))
    assert range_of(free, facts).values == {1, 7}


def test_null_tests_and_contradictions_leave_no_value():
    assert range_of(n, narrow(FACTS, holds("is_null", n))).empty
    assert range_of(word, narrow(FACTS, holds("eq", word, text("q")))).impossible


def test_meet_and_join_keep_values_and_bounds_in_step():
    odd = Range(values=frozenset({1, 3, 5}))
    assert odd.meet(Range(2, 9)) == Range(3, 5, frozenset({3, 5}))
    assert odd.join(Range(0, 2)) == Range(0, 5)
    assert odd.meet(Range(6, 9)).empty
    assert odd.bounded and not Range(low=0).bounded


def test_long_lists_and_cases():
    facts = narrow({}, holds("in", free, *map(integer, range(10_000))))
    assert len(range_of(free, facts).values) == 10_000
    arms = tuple((holds("eq", free, integer(k)), integer(-k)) for k in range(1000))
    assert range_of(Case(BIGINT, arms, free), facts).values >= set(range(-999, 1)) | set(range(1000, 10_000))


def test_a_long_list_under_a_long_case_keeps_its_bounds():
    facts = {free: Range(values=frozenset(range(10_000)))}
    arms = ((holds("gt", apply("add", free, integer(k)), m), apply("coalesce", free, m)) for k in range(1000))
    assert ends(Case(BIGINT, tuple(arms), free), FACTS | facts) == (-3, 9999)


def test_shared_subexpressions_are_not_walked_once_for_each_path():
    expr = free
    for depth in range(40):
        expr = clamp(apply("add", expr, m), integer(-depth), integer(depth))
    assert ends(expr) == (-39, 39)


@pytest.mark.parametrize(
    ("expr", "unit"),
    [
        (trunc("week", moment), "week"),
        (trunc("decade", moment), "year"),
        (extract("dow", moment), "day"),
        (extract("week", moment), "week"),
        (extract("second", moment), None),
        (extract("epoch", moment), None),
        (cast(moment, DATE), "day"),
        (cast(moment, TEXT), None),
        *(
            (Call(TEXT, "to_char", (moment, text(format))), unit)
            for format, unit in [
                ("YYYY-MM", "month"),
                ("FMMonth yyyy", "month"),
                ('YYYY "and day" Q', "quarter"),
                ("IYYY-IW", "week"),
                ("YYYY-IW", "day"),
                ("HH24:MI", "minute"),
                ("SS.MS", None),
            ]
        ),
    ],
)
def test_time_grain(expr, unit):
    assert time_grain(expr) == (unit and (moment, unit))
