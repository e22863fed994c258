"""Nothing that a newer sqlglot adds is passed on: not a token, a node or an argument."""

import random
from contextlib import suppress

import pytest
from sqlglot import exp, parser, tokenizer_core

from gateway.errors import Refused
from gateway.sql import parse as parsing
from gateway.sql.parse import parse
from gateway.sql.syntax.nodes import PARTS
from tests.fuzz import syntax

RARE = [
    "SELECT a <> b AND a = b, a > b, a >= b, a < b, a <= b, a - b * c / d, -a, NOT a, a IN (b), a IS TRUE",
    "SELECT ~a & b | c # d << e >> f, a @> b, a <@ b, a && b, a[1:2], (a).b, a::oid, a::x[], a -> b, +a",
    "SELECT current_time(1), localtime, localtimestamp, session_user, current_catalog, current_schema",
    "SELECT a ~* b, a ILIKE b, a SIMILAR TO b ESCAPE c, a IS DISTINCT FROM b, a IS NOT DISTINCT FROM b, $1",
    'SELECT position(a IN b), trim(a), substring(a FOR 1), extract(day FROM a AT TIME ZONE b), a COLLATE "C"',
    "SELECT f(DISTINCT a) WITHIN GROUP (ORDER BY a) FILTER (WHERE a) OVER (ROWS 1 PRECEDING), a ~ b, a || b",
    "SELECT FROM LATERAL f() WITH ORDINALITY, unnest(a) GROUP BY GROUPING SETS (CUBE (a), ROLLUP (b))",
    "SELECT a < ANY (b), a <= ALL (b), EXISTS (TABLE t), a BETWEEN b AND c OR a % b ^ c, current_user",
]


@pytest.fixture(scope="module")
def examples():
    """For each kind of node that the grammar makes, a short statement that has one."""
    found = {}
    for sql in sorted([*RARE, *(syntax.statement(random.Random(n)).sql for n in range(100))], key=len):
        with suppress(Refused):
            found = {type(node): sql for node in parse(sql).tree.walk()} | found
    return found


def test_the_list_of_nodes_is_what_the_grammar_makes(examples):
    assert examples.keys() == PARTS.keys()


def test_sqlglot_neither_cuts_nor_parses_the_text(monkeypatch):
    monkeypatch.delattr(tokenizer_core.TokenizerCore, "tokenize")
    monkeypatch.delattr(parser.Parser, "_parse")
    assert all(isinstance(parse(sql).tree, exp.Select) for sql in RARE)


def _parse_changed(monkeypatch, sql, change):
    """Parse as if sqlglot's constructors had made this change to the tree."""

    class Newer(parsing.QueryParser):
        def statement(self):
            change(tree := super().statement())
            return tree

    with monkeypatch.context() as patch:
        patch.setattr(parsing, "QueryParser", Newer)
        parse(sql)


def test_a_new_argument_of_any_node_is_refused(monkeypatch, examples):
    for kind, sql in examples.items():

        def add_argument(tree, kind=kind):
            next(node for node in tree.walk() if type(node) is kind).set("novelty", True)

        with pytest.raises(Refused, match=f"NOVELTY is not supported in {kind.key.upper()}$"):
            _parse_changed(monkeypatch, sql, add_argument)


@pytest.mark.parametrize("table", ["people", "pg_class"])
def test_a_new_kind_of_node_is_refused_though_it_extends_a_known_one(monkeypatch, table):
    class Novelty(exp.Column):
        pass

    def replace_column(tree):
        tree.find(exp.Column).replace(Novelty(this=exp.to_identifier("a")))

    with pytest.raises(Refused, match="NOVELTY is not supported"):
        _parse_changed(monkeypatch, f"SELECT count(a) FROM {table}", replace_column)
