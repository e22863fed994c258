"""One table in DuckDB, and the path from an expression's text to its values there."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
from sqlglot import exp

from adapters import types
from adapters.duckdb.expressions import SETTINGS, for_fetch, from_engine, render_expr, render_type
from adapters.tree import Column, Literal, Parameter
from adapters.types import Interval
from gateway.sql.coerce import resolved
from gateway.sql.constant_folding import fold
from gateway.sql.parse import parse
from gateway.sql.scalars import bind_scalar

NOW = datetime(2025, 6, 15, 12, 30, 45)
TYPES = {
    "b": types.BOOLEAN, "h": types.SMALLINT, "i": types.INTEGER, "j": types.INTEGER, "big": types.BIGINT,
    "n": types.decimal(15, 2), "m": types.decimal(6, 3), "x": types.DOUBLE, "y": types.DOUBLE,
    "s": types.TEXT, "u": types.TEXT, "d": types.DATE, "t": types.TIMESTAMP, "z": types.TIMESTAMPTZ,
    "v": types.INTERVAL,
}  # fmt: skip
GENERATOR_COLUMNS = {
    "b": "boolean", "i": "integer", "j": "integer", "big": "integer", "n": "numeric", "m": "numeric",
    "x": "double", "y": "double", "s": "text", "u": "text", "d": "date", "t": "timestamp",
}  # fmt: skip
HOSTILE = {
    types.BOOLEAN: [True, False],
    types.SMALLINT: [0, -1, 32767, -32768],
    types.INTEGER: [0, 1, -1, 2, 13, 55296, 2**31 - 1, -(2**31)],
    types.BIGINT: [0, 1, -1, 2**32, 2**53 + 1, 2**63 - 1, -(2**63)],
    types.decimal(15, 2): list(map(Decimal, ("0", "0.01", "-1", "9999999999999.99", "-9999999999999.99"))),
    types.decimal(6, 3): [Decimal(text) for text in ("0", "0.001", "1", "999.999", "-999.999")],
    types.DOUBLE: [0.0, -0.0, 1.0, -1.0, 0.5, 5e-324, 1e19, 1.7e308, -1.7e308, math.inf, -math.inf, math.nan],
    types.TEXT: [
        *("", " ", "\\", "%", "\0", "a\0b", "é", "👩‍👩‍👧", "a" * 20_000, "9" * 400, "1e999", "-0", "nan"),
        *("secret", "(", "2024-02-30"),
        *("0000-01-01", "9999-12-31 24:00", "0001-01-01 00:00+15", "2024-01-01 25:61:61"),
    ],
    types.DATE: [date.min, date.max, date(2024, 2, 29)],
    types.TIMESTAMP: [datetime.min, datetime.max, datetime(1969, 12, 31, 23, 59, 59, 999_999)],
    types.TIMESTAMPTZ: [datetime.min, datetime.max, datetime(2020, 3, 29, 1, 30)],
    types.INTERVAL: [
        *(Interval(), Interval(1, -30, 0), Interval(0, 0, 1)),
        *(Interval(2**31 - 1, 2**31 - 1, 2**63 - 1), Interval(-(2**31), -(2**31), -(2**63) + 1)),
    ],
}  # fmt: skip


class Scope:
    """With `as_parameters`, the table's columns are $1, $2 and so on."""

    zone = UTC

    def __init__(self, as_parameters=False):
        self.parameters = {}
        self._as_parameters = as_parameters

    def bind(self, node):
        return bind_scalar(node, self)

    def special(self, node):
        if not isinstance(node, exp.Column) or node.name not in TYPES:
            return None
        kind = Parameter if self._as_parameters else Column
        return kind(TYPES[node.name], list(TYPES).index(node.name) + 1)

    def parameter_type(self, number):
        return self.parameters.setdefault(number, types.UNKNOWN)

    def infer_parameter(self, number, type):
        self.parameters[number] = type


def bound(text, scope=None):
    scope = scope or Scope()
    return resolved(scope.bind(parse(f"SELECT {text}").tree.selects[0]), scope)


def sql(expr):
    return for_fetch(render_expr(expr, None), expr.type)


class Table:
    def __init__(self, rows=()):
        self.rows = list(rows)
        self.calls = 0
        self.connection = duckdb.connect(config={"threads": 1, "memory_limit": "1GB"})
        for setting in SETTINGS:
            self.connection.execute(setting)
        columns = ", ".join(f"c{n} {render_type(type)}" for n, type in enumerate(TYPES.values(), 1))
        self.connection.execute(f"CREATE TABLE t ({columns})")
        literals = (map(Literal, TYPES.values(), row) for row in self.rows)
        if lines := [f"({', '.join(render_expr(value, None) for value in row)})" for row in literals]:
            self.connection.execute(f"INSERT INTO t VALUES {', '.join(lines)}")

    def evaluate(self, exprs):
        self.calls += 1
        row = self.connection.execute(f"SELECT {', '.join(map(sql, exprs))}").fetchone()
        return [from_engine(value, expr.type) for value, expr in zip(row, exprs, strict=True)]

    def folded(self, expr, parameters=()):
        return fold(expr, parameters, NOW, self.evaluate)

    def values(self, expr):
        rows = self.connection.execute(f"SELECT {sql(expr)} FROM t").fetchall()
        return [from_engine(value, expr.type) for (value,) in rows]


def hostile_rows(random, count):
    return [[random.choice([*HOSTILE[type], None]) for type in TYPES.values()] for _ in range(count)]
