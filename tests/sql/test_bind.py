"""Binding says where a mistake is, and its work is bounded."""

import pytest

from gateway.errors import InvalidSql, TooComplex, TooLarge
from gateway.sql.bind import bind
from gateway.sql.bind.context import Context
from gateway.sql.parse import parse

ROWS = "(VALUES (1, 2)) t(a, b)"


def bound(sql):
    return bind(parse(sql).tree, {}, {})


def nested(form, depth, core):
    return core if depth == 0 else nested(form, depth - 1, form.format(core))


def listed(form, count):
    return ", ".join(map(form.format, range(count)))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a, »b FROM {} GROUP BY a",
        "SELECT sum(b), b + 1, 2 * »t.b FROM {} GROUP BY b + 1",
        "SELECT »b, a, count(*) FROM {}",
        "SELECT a, »* FROM {} GROUP BY a",
        "SELECT a FROM {} WHERE b > 0 GROUP BY a HAVING max(b) > »b",
        "SELECT a FROM {} GROUP BY a ORDER BY »b",
        "SELECT rank() OVER (ORDER BY »b) FROM {} GROUP BY a",
        "SELECT (SELECT »b) FROM {} GROUP BY a",
    ],
)
def test_a_column_missing_from_group_by_is_pointed_at(sql):
    marked = sql.format(ROWS)
    with pytest.raises(InvalidSql, match='column "b" must appear in the GROUP BY') as caught:
        bound(marked.replace("»", ""))
    assert (caught.value.sqlstate, caught.value.position) == ("42803", marked.index("»") + 1)


GROWING = {
    "between": "SELECT " + nested("({} BETWEEN false AND true)", 30, "true"),
    "case": "SELECT " + nested("CASE {} WHEN 1 THEN 1 WHEN 2 THEN 2 END", 30, "1"),
    "rows": "SELECT " + nested("({}, 1) IN ((true, 1), (false, 2))", 20, "true"),
    "with": f"WITH t AS (SELECT 1 IN ({listed('{}', 1000)})) SELECT FROM {listed('t t{}', 60)}",
    "cube": nested("SELECT a, b FROM ({}) t GROUP BY CUBE (a, b, a, b, a, b)", 6, "SELECT 1 a, 2 b"),
    "order": f"SELECT 1 IN ({listed('{}', 900)}) ORDER BY 1" + ", 1" * 100,
    "named": f"WITH {listed('t{} AS (SELECT)', 401)} SELECT",
    "rollup": f"SELECT GROUP BY ROLLUP ({listed('$1 + {}', 64)})",
    "keys": "SELECT 1 ORDER BY 1" + ", 1" * 1664,
    "columns": f"SELECT FROM (SELECT {listed('{}', 1665)}) t",
}


@pytest.mark.parametrize("name", GROWING)
def test_a_statement_that_multiplies_is_refused_after_little_work(monkeypatch, name):
    steps, count = [], Context.count_expression
    monkeypatch.setattr(Context, "count_expression", lambda *args: steps.append(1) or count(*args))
    with pytest.raises((TooComplex, TooLarge)):
        bound(GROWING[name])
    assert len(steps) < 2000


def test_stars_cannot_multiply_without_end():
    with pytest.raises(TooLarge, match="10,000 columns"):
        bound(nested("SELECT *" + ", *" * 100 + " FROM ({}) t", 6, "SELECT 1"))


def test_a_window_cannot_build_on_itself():
    with pytest.raises(InvalidSql, match='window "v" does not exist'):
        bound("SELECT count(*) OVER v WINDOW v AS (w), w AS (v)")
