"""Parameters, constants, and what is refused before any row is read."""

import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from adapters import build, types
from adapters.tree import FALSE, ONE_ROW, TRUE, Call, Filter, Join, Literal, Shared
from adapters.types import Interval
from gateway.errors import Refused, TooComplex
from gateway.sql.scalars import FUNCTIONS
from tests.support.scalars import NOW, Scope, Table, bound


@pytest.fixture(scope="module")
def table():
    return Table()


def with_parameters(table, text, *values, declared=()):
    scope = Scope()
    scope.parameters.update(enumerate(declared, 1))
    bound(text, scope)  # as the binder does, once to infer the types
    return table.folded(bound(text, scope), values)


@pytest.mark.parametrize(
    ("text", "simpler"),
    [
        ("1 = 0", "false"),
        ("true AND b", "b"),
        ("1 = 1 AND (b AND i > 2 + 3)", "b AND i > 5"),
        ("b OR NOT (1 > 2)", "true"),
        ("b AND 'a' IN ('b', 'c')", "false"),
        ("false AND 1 / 0 = 1", "false"),
        (
            "CASE WHEN 1 = 0 THEN i WHEN b THEN j WHEN true THEN 2 ELSE 1 / 0 END",
            "CASE WHEN b THEN j ELSE 2 END",
        ),
        ("CASE WHEN upper('a') = 'A' THEN i ELSE 1 / 0 END", "i"),
        ("coalesce(NULL, i, 1, j)", "coalesce(i, 1)"),
        ("i = NULL", "NULL::boolean"),
        ("n BETWEEN 0.06 - 0.01 AND 0.06 + 0.01", "n >= 0.05 AND n <= 0.07"),
        ("d < DATE '1995-01-31' + INTERVAL '1' MONTH", "d < '1995-02-28'"),
        ("t >= date_trunc('month', now() + INTERVAL '-12 month')", "t >= '2024-06-01'"),
        ("d > current_date - 7", "d > '2025-06-08'"),
        ("i = ANY (ARRAY[1, 2])", "i IN (1, 2)"),
        ("date_trunc('MONTHS', t)", "date_trunc('month', t)"),
    ],
)
def test_constant_parts_are_simplified(table, text, simpler):
    folded = table.folded(bound(text))
    assert folded == bound(simpler)
    assert table.folded(folded) == folded


def test_the_clock_is_the_given_one(table):
    for text in (
        "now()",
        "current_timestamp",
        "localtimestamp",
        "transaction_timestamp()",
        "statement_timestamp()",
    ):
        assert table.folded(bound(text)).value == NOW
    assert table.folded(bound("age(DATE '2024-05-14')")).value == Interval(13, 1)


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("i > 1 + 2 AND s LIKE '%' || 'a' AND d < DATE '2024-01-01' AND 1 = 1 AND n < -0.5 * 3", 0),
        ("d >= to_date('2021-01-01', 'YYYY-MM-DD') AND d < to_date('2025-01-01', 'YYYY-MM-DD')", 1),
        ("t >= date_trunc('month', now() - INTERVAL '1 year') AND x < sqrt(2)", 2),
    ],
)
def test_the_engine_is_asked_once_for_each_level(text, calls):
    table = Table()
    table.folded(bound(text))
    assert table.calls == calls


@pytest.mark.parametrize(
    ("text", "inferred"),
    [
        ("i = $1", types.INTEGER),
        ("$1 < n", types.NUMERIC),
        ("$1 IS NULL OR d = $1", types.DATE),
        ("t + $1", types.INTERVAL),
        ("s LIKE $1", types.TEXT),
        ("b AND $1", types.BOOLEAN),
        ("big = ANY ($1)", types.array_of(types.BIGINT)),
        ("coalesce(x, $1)", types.DOUBLE),
        ("$1::timestamptz", types.TIMESTAMPTZ),
        ("$1", types.TEXT),
    ],
)
def test_a_parameter_takes_its_type_from_its_place(text, inferred):
    scope = Scope()
    bound(text, scope)
    assert scope.parameters == {1: inferred}


@pytest.mark.parametrize(
    ("text", "value", "declared", "literal"),
    [
        ("i = $1", 7, types.BIGINT, "i = 7"),
        ("i = $1", 7, types.SMALLINT, "i = 7"),
        ("i = $1", 2**40, types.BIGINT, "i = 1099511627776"),
        ("n = $1", Decimal("0.07"), types.NUMERIC, "n = 0.07"),
        ("d >= $1", datetime(2024, 1, 1), types.TIMESTAMPTZ, "d >= '2024-01-01'"),
        ("d >= $1", datetime(2024, 1, 1, 1), types.TIMESTAMP, "d >= TIMESTAMP '2024-01-01 01:00'"),
        ("t < $1", date(2024, 1, 1), types.DATE, "t < '2024-01-01'"),
        ("i = ANY ($1)", (1, 2), types.array_of(types.BIGINT), "i IN (1, 2)"),
        ("s <> ALL ($1)", ("a", "b"), types.UNKNOWN, "s NOT IN ('a', 'b')"),
        ("i = ANY ($1)", (), types.UNKNOWN, "false"),
        ("$1 IS NULL OR i = $1", None, types.UNKNOWN, "true"),
        ("date_trunc($1, t)", "Week", types.UNKNOWN, "date_trunc('week', t)"),
    ],
)
def test_a_parameter_gives_the_same_tree_as_its_literal(table, text, value, declared, literal):
    assert with_parameters(table, text, value, declared=[declared]) == bound(literal)


@pytest.mark.parametrize(
    ("text", "value", "sqlstate"),
    [
        ("s LIKE $1", "secre\\", "22025"),
        ("s LIKE ANY ($1)", ("a", "secre\\"), "22025"),
        ("s ILIKE 'a' || $1", "\\", "22025"),
        ("s ~ $1", "(", "2201B"),
        ("s ~ $1", "(a{200}){200}", "2201B"),
        ("s LIKE $1", "a" * 1001, "54000"),
        ("date_trunc($1, t)", "eon", "22023"),
        ("to_char(t, $1)", "RM", "0A000"),
        ("t AT TIME ZONE $1", "Mars/Olympus", "22023"),
        ("lpad(s, $1)", 10**9, "54000"),
        ("CASE WHEN b THEN 1 / $1 END", 0, "22012"),
        ("d < DATE '9999-12-31' + $1::int", 1, "22008"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_parameter_fails_without_any_row(table, text, value, sqlstate):
    with pytest.raises(Refused) as caught:
        with_parameters(table, text, value)
    assert caught.value.sqlstate == sqlstate


@pytest.mark.parametrize(
    "text",
    [
        *("s LIKE u", "s LIKE 'a' ESCAPE u", "s ~ u", "regexp_replace(s, 'a', u)", "date_trunc(s, t)"),
        *(
            "date_part(s, t)",
            "to_char(t, s)",
            "to_date(s, u)",
            "t AT TIME ZONE s",
            "lpad(s, i)",
            "round(n, i)",
        ),
        *(
            "format(s, i)",
            "random()",
            "s::interval",
            "v::text",
            "i = ANY (ARRAY[j])",
            "s::char(3)",
            "t::timetz",
        ),
        *(r"s ~ '(a)\1'", "s ~ 'a(?=b)'", "substring(s FROM 'a|ab')", "regexp_replace(s, 'a*', 'b', 'g')"),
        *(
            "to_char(d, 'DDth')",
            "to_char(n, '9.9EEEE')",
            "to_char(v, 'HH24')",
            "extract(year FROM t::time)",
            "to_date(s, 'YYYY-IW')",
            "i & 1",
            "s <-> u",
            "lower(DISTINCT s)",
            "(i, j) < (1, 2)",
        ),
        's COLLATE "en_US"',
    ],
)
def test_what_cannot_be_done_right_is_refused_with_a_position(text):
    with pytest.raises(Refused) as caught:
        bound(text)
    assert caught.value.sqlstate == "0A000" and caught.value.position >= 8


def test_an_error_points_at_the_innermost_part_and_teaches():
    with pytest.raises(Refused) as caught:
        bound("1 + abs(ifnull(i, 0))")
    assert (caught.value.position, caught.value.hint) == (16, "PostgreSQL writes it as coalesce(x, y).")


def test_round_takes_a_double_and_digits(table):
    assert table.folded(bound("round(2.675::float8, 2)")) == build.double(2.68)


def test_integer_arithmetic_widens(table):
    assert table.folded(bound("2147483647 + 1")) == Literal(types.BIGINT, 2**31)


def test_writing_out_arrays_cannot_make_a_tree_exponential(table):
    text = "b"
    for _ in range(40):
        text = f"({text} < ANY ('{{t,f}}'))"
    with pytest.raises(TooComplex):
        table.folded(bound(text))


def test_a_shared_relation_stays_shared(table):
    shared = Shared(Filter(ONE_ROW, bound("x < sqrt(4)")))
    folded = table.folded(Join("inner", shared, shared, Call(types.BOOLEAN, "not", (FALSE,))))
    assert folded.left is folded.right and folded.condition == TRUE
    assert folded.left.input.condition == bound("x < 2")


def test_the_manual_lists_exactly_the_functions():
    page = (Path(__file__).parents[2] / "docs" / "functions.md").read_text()
    section = page.split("\n## Functions\n")[1].split("\n## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert {name for cell in first_cells for name in re.findall(r"`(\w+)`", cell)} == set(FUNCTIONS)
