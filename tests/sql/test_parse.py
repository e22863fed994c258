"""The parser takes what PostgreSQL takes, and its work is bounded."""

import contextlib
import re
from pathlib import Path

import psycopg
import pytest
from sqlglot import exp

from gateway.errors import InvalidSql, Refused, TooComplex, TooLarge
from gateway.sql.parse import check_args, parse, position_of
from gateway.sql.syntax.base import BaseParser
from tests.support.scalars import Table, bound

WELL_FORMED = [
    "SELECT",
    "SELECT GROUP BY () OFFSET 1",
    'SELECT 1 qualify, 2 AS select, 3 "a""b" FROM t pivot',
    "SELECT a<-1, a<>-1, 1.e3, .5, a%-2 FROM t",
    "SELECT 'a'\n'b' /* a /* nested */ comment */ -- the end",
    "SELECT U&\"d\\0061t\", N'a', 1 +/**/- 2 --\r, 3 \u017felect FROM t",
    "SELECT $tag$a;'$tag$, E'\\''",
    "(SELECT 1) UNION ALL (SELECT 2 LIMIT 1) ORDER BY 1 DESC NULLS LAST OFFSET 1 ROWS FETCH FIRST ROW ONLY",
    "WITH a(x) AS MATERIALIZED (VALUES (1)) TABLE a",
    "SELECT count(*) FILTER (WHERE a) OVER w FROM t WINDOW w AS (ORDER BY a ROWS 1 PRECEDING)",
    "SELECT 1 FROM (a JOIN b USING (x)) LEFT OUTER JOIN c ON true CROSS JOIN d, e",
    "SELECT 1 FROM t GROUP BY ROLLUP (a, b), GROUPING SETS ((a), ()) LIMIT ALL",
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY a) FROM t;",
]
MALFORMED = [
    "SELECT 1 +",
    "SELECT 1,, 2",
    "SELECT a, FROM t",
    "SELECT 1 FROM t JOIN u",
    "SELECT 1 FROM t WHERE a BETWEEN 1 2",
    "SELECT 1 FROM t WHERE a IN ()",
    "SELECT 1 < 2 < 3",
    "SELECT (1",
    "SELECT 1)",
    "SELECT CASE END",
    "SELECT 1 FROM t LIMIT 1 WHERE true",
    "SELECT 1 FROM select",
    "SELECT 'é', 1 1",
    "SELECT 'open",
    'SELECT ""',
    "SELECT 1abc",
    "SELEC 1",
    "SELECT 1 {# a comment to sqlglot #}",
    "SELECT\u00a01",
    "SELECT 1:/**/:int",
    "SELECT $1a",
]


@pytest.fixture(scope="module")
def syntax_error_in_postgres(postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:

        def position(sql):
            try:
                connection.execute(sql)
            except psycopg.errors.SyntaxError as error:
                return int(error.diag.statement_position)
            except psycopg.errors.UndefinedTable:
                pass
            return None

        yield position


@pytest.mark.parametrize("sql", WELL_FORMED)
def test_well_formed_statements_parse(syntax_error_in_postgres, sql):
    assert syntax_error_in_postgres(sql) is None
    assert isinstance(parse(sql).tree, exp.Query)


@pytest.mark.parametrize("sql", MALFORMED)
def test_a_syntax_error_is_where_postgres_puts_it(syntax_error_in_postgres, sql):
    with pytest.raises(InvalidSql) as caught:
        parse(sql)
    assert (caught.value.sqlstate, caught.value.position) == ("42601", syntax_error_in_postgres(sql))


@pytest.mark.parametrize(
    "text",
    [
        *(r"E'\a\v\b\q\'a''b'", r"E'\101\x4g\xc3\xa9'", r"E'\ud83d\ude00\U0001F600'", r"'\n'", "$a$$$'$a$"),
        *(r"E'\xff'", r"E'\u12'", r"E'\u 1_2'", r"E'\ud800'", r"E'\U00110000'", r"E'\0'"),
        *(r"U&'\00e9\\\+01F600''a'", r"U&'\d83d\de00'", r"U&'\e9'", r"U&'\0000'"),
    ],
)
def test_a_string_says_what_it_says_to_postgres(postgres, text):
    with psycopg.connect(postgres.url(), client_encoding="utf8") as connection:
        try:
            (expected,) = connection.execute(f"SELECT {text}").fetchone()
        except (psycopg.DataError, psycopg.errors.SyntaxError):
            with pytest.raises(InvalidSql):
                parse(f"SELECT {text}")
        else:
            assert parse(f"SELECT {text}").tree.selects[0].this == expected


def test_the_queries_of_chart_tools_parse():
    script = (Path(__file__).parents[1] / "data" / "chart_queries.sql").read_text()
    statements = re.split(r";[ \t]*\n", re.sub(r"(?m)^--.*\n", "", script))
    trees = [parse(sql).tree for sql in statements if re.match(r"\s*(select|with)\b", sql, re.IGNORECASE)]
    assert len(trees) > 50 and all(isinstance(tree, exp.Query) for tree in trees)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 INTO x",
        "WITH x AS (DELETE FROM t RETURNING 1) SELECT 1",
        "SELECT 1 FROM t FOR UPDATE",
        "SELECT 1; SELECT 2",
        "SELECT 1 FROM t GROUP a",
        "EXPLAIN ANALYZE SELECT 1",
        "SELECT '\0'",
        "SELECT '\ud800'",
        "SELECT /*+ epsilon(1) epsilon(2) */ 1",
        "SELECT /*+ epsilon */ 1",
        "SELECT B'1', X'f'",
        "",
    ],
    ids=ascii,
)
def test_what_is_not_one_plain_query_is_refused(sql):
    with pytest.raises(Refused):
        parse(sql)


def test_hints_are_read_from_comments_and_not_from_strings():
    assert parse("SELECT /* /* */ /*+ margin(1) */ */ 1").hints == {}
    assert parse("SELECT '/*+ margin(1) */' /*+ EPSILON(0.5) */; /*+ margin(2) */").hints == {
        "epsilon": "0.5",
        "margin": "2",
    }


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELECT '" + "x" * 300_000 + "'", TooLarge),
        ("SELECT " + "1," * 30_000 + "1", TooLarge),
        ("SELECT " + "(" * 51 + "1" + ")" * 51, TooComplex),
        ("SELECT 1" + "+1" * 5_000, TooComplex),
        ("SELECT 1" + "::int" * 5_000, TooComplex),
        ("SELECT " + "NOT " * 5_000 + "true", TooComplex),
        ("SELECT " + "CASE WHEN true THEN " * 2_000 + "1" + " END" * 2_000, TooComplex),
        ("SELECT 1" + " UNION SELECT 1" * 5_000, TooComplex),
        ("SELECT 1 FROM t" + " JOIN t ON true" * 65, TooComplex),
        ("SELECT 1 FROM t" + ", t" * 65, TooComplex),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_input_past_a_limit_is_refused(sql, error):
    with pytest.raises(error):
        parse(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT " + "date(" * 45 + "1" + ")" * 45,
        "SELECT " + "ARRAY[" * 45 + "1" + "]" * 45,
        "SELECT " + "(" * 50 + "SELECT 1" + ")" * 50,
        "SELECT 1 FROM " + "(" * 45 + "t JOIN t ON true" + ")" * 45,
        "SELECT 1 FROM t" + " JOIN t" * 60,
    ],
    ids=lambda sql: sql[:30],
)
def test_inputs_that_make_a_backtracking_parser_exponential_take_linear_work(monkeypatch, sql):
    looks, ahead = [], BaseParser.ahead
    monkeypatch.setattr(BaseParser, "ahead", lambda *args: looks.append(1) or ahead(*args))
    with contextlib.suppress(InvalidSql):
        parse(sql)
    assert 0 < len(looks) < 30 * len(sql)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"i IN ({', '.join(map(str, range(-5_000, 5_000)))})", True),
        (" OR ".join(f"i = {n}" for n in range(2_000)), True),
        (f"CASE {' '.join(f'WHEN i = {n} THEN {-n}' for n in range(1_000))} END", -7),
        ("i" + " + 1" * 115, 122),
        ("- " * 114 + "i", 7),
    ],
    ids=["in", "or", "case", "sum", "signs"],
)
def test_long_expressions_within_the_limits_run(text, expected):
    table = Table([[None, None, 7, *[None] * 12]])
    assert table.values(table.folded(bound(text))) == [expected]


def test_a_part_that_a_caller_would_ignore_is_refused_at_its_place():
    tree = parse("SELECT a FROM t WHERE b").tree
    assert position_of(tree.selects[0]) == 8
    with pytest.raises(Refused, match="WHERE is not supported"):
        check_args(tree, "expressions", "from_")
