"""No row can make an expression raise, or choose how much time or memory it takes."""

import random
import re
from datetime import date
from pathlib import Path

import duckdb
import pytest

from adapters import build, types
from adapters.duckdb.expressions import OPERATIONS, render_expr, render_type
from adapters.limits import MAX_TEXT_BYTES
from adapters.notation import zones
from adapters.tree import Call, Literal
from adapters.walk import walk
from gateway.errors import Refused
from tests.support import expressions
from tests.support.scalars import GENERATOR_COLUMNS, Table, bound, hostile_rows

LISTED = re.findall(r"^(?!--).+", (Path(__file__).parent / "expressions.sql").read_text(), re.MULTILINE)
EXTREME = """
    - big ; abs(big) ; - h ; big / big ; big % big ; h % h ; big - big ; n * n * m ; n::numeric(38,0) > 0.5
    big::numeric(38,19) + m ; (n * n)::numeric(38,8) % m ; round(big::numeric(38,19), -19)
    ceil(big::numeric(38,19))
    round(x, 400) ; round(x, -400) ; trunc(x, 308) ; round(n, -100) ; round(n, 100) ; x % y ; log(n, m)
    exp(x)
    width_bucket(x, y, x * y, big) ; x::numeric(38,10) ; x::smallint ; s::bigint ; s::numeric(38,37)
    div(big, j)
    substr(s, big, big) ; substr(s, big) ; left(s, big) ; right(s, big) ; split_part(s, u, big) ; chr(big)
    replace(s, u, s) ; translate(s, u, s) ; lpad(s, 1000, u) ; s LIKE 'secre_'
    regexp_replace(s, '.', 'xx', 'g')
    d + big ; d - big ; v * x ; v / x ; t + v * big ; v > - v ; least(v, v + v) ; v IN (v, '1 day')
    date_bin(v, t, z)
    make_date(big, i, j) ; make_timestamp(i, j, h, big, big, x) ; make_interval(big, i, j, big, big, i, x)
    to_timestamp(x) ; to_date(s, 'YYYY-MM-DD') ; to_timestamp(s, 'YY Mon DD HH12 MI SS MS AM')
    extract(century FROM v) ; extract(microsecond FROM v) ; z AT TIME ZONE v
    t AT TIME ZONE 'Pacific/Kiritimati'
"""
ALL = LISTED + re.split(r"\s+;\s+|\s*\n\s*", EXTREME.strip())


@pytest.fixture(scope="module")
def table():
    return Table(hostile_rows(random.Random(1), 120))


def check_total(table, expr):
    """In a select list, and where the optimiser splits, shares and moves expressions."""
    values = table.values(expr)
    assert not expr.type.is_time or all(isinstance(value, date | None) for value in values)
    text = render_expr(expr, None)
    test = text if expr.type == types.BOOLEAN else f"{text} IS NOT NULL"
    query = f"SELECT count({text}), any_value(typeof({text})) FROM t WHERE {test} OR c1 GROUP BY {test}"
    kinds = {kind for _, kind in table.connection.execute(query).fetchall()}
    assert kinds <= {render_type(expr.type)}


@pytest.mark.parametrize("text", ALL)
def test_hostile_rows_raise_nothing_and_the_type_is_the_declared_one(table, text):
    check_total(table, table.folded(bound(text)))


def test_the_rows_are_hostile_enough_to_break_plain_sql(table):
    for plain in ("c5 + c5", "c3 // c4", "ln(c8)", "c10::int", "c12 + c3", "substr(c10, c5)", "c13 + c15"):
        with pytest.raises(duckdb.Error):
            table.connection.execute(f"SELECT {plain} FROM t").fetchall()


def test_every_operation_meets_the_hostile_rows(table):
    used = {node.op for text in ALL for node in walk(table.folded(bound(text))) if isinstance(node, Call)}
    assert set(OPERATIONS) - used == {
        "is_nan",
        "stored_moment",
        "element",
        "cardinality",
    }  # no scalar SQL gives these


@pytest.mark.parametrize("type", expressions.TYPES)
def test_generated_expressions_are_total(table, type):
    maker = expressions.Expressions(random.Random(type), GENERATOR_COLUMNS)
    for text in (maker.make(type, depth=3) for _ in range(25)):
        try:
            expr = table.folded(bound(text))
        except Refused as error:
            assert error.sqlstate.startswith("22"), text
        else:
            check_total(table, expr)


def test_wide_integers_are_exact_and_overflow_to_null(table):
    def wide(op, *values):
        return build.apply(op, *(Literal(types.WIDE_INTEGER, value) for value in values))

    cases = {
        wide("mul", 2**62 + 1, 2**62): (2**62 + 1) * 2**62,
        wide("mul", 2**64, 2**63): None,
        wide("add", 2**127 - 1, 1): None,
        wide("div", -(2**100) - 1, 2): -(2**99),
        wide("div", -(2**127), -1): None,
        wide("div", 1, 0): None,
        wide("abs", -(2**127)): None,
        wide("sign", -(2**100)): -1,
        wide("least", 2**100, 2**100 + 1): 2**100,
        build.cast(wide("neg", 2**100), types.BIGINT): None,
        build.cast(wide("neg", 2**100), types.DOUBLE): -(2.0**100),
        build.cast(build.double(2.0**100), types.WIDE_INTEGER): 2**100,
    }
    assert table.evaluate(list(cases)) == list(cases.values())


NESTINGS = [
    *("nullif({}, j)", "abs({})", "(j / {})", "coalesce({} * big, big)", "round({})", "power({}, 2)"),
    *("length(split_part(lower({}::text), u, j))", "(d + {} - d)", "width_bucket({}, 0, 9, 3)"),
    *(
        "length(replace({}::text, u, u))",
        "length(to_char(to_timestamp({}), 'YYYY-MM-DD'))",
        "{}::text::float8",
    ),
]


@pytest.mark.parametrize("form", NESTINGS)
def test_sql_grows_in_proportion_to_the_nesting(table, form):
    def nested(depth):
        text = "i"
        for _ in range(depth):
            text = form.format(text)
        return table.folded(bound(text))

    depth = 48 // max(form.count("("), 2)
    assert len(render_expr(nested(depth), None)) < 2.5 * len(render_expr(nested(depth // 2), None))
    assert len(table.values(nested(depth))) == len(table.rows)


@pytest.mark.parametrize(
    "form", ["replace({}, 'a', 'aaaaaaaaaa')", "regexp_replace({}, 'a', '\\&\\&\\&', 'g')"]
)
def test_a_row_cannot_grow_text_without_limit(table, form):
    text = "left(s, 5)"
    for _ in range(20):
        text = form.format(text)
    assert max(len(value or "") for value in table.values(table.folded(bound(text)))) <= MAX_TEXT_BYTES


def test_the_engine_knows_every_zone_that_is_accepted(table):
    names = sorted(zones._places().values())
    converted = table.connection.execute(
        "SELECT count(timezone(unnest, TIMESTAMP '2024-01-01')) FROM unnest(?)", [names]
    )
    assert converted.fetchone() == (len(names),) and len(names) > 400
