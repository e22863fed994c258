"""A tree's relations as DuckDB SQL."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from adapters import build
from adapters.base import checkpoint
from adapters.duckdb.cells import quote
from adapters.duckdb.expressions import for_fetch, render_expr, render_type
from adapters.duckdb.scalars.base import render_list
from adapters.duckdb.usage import marker
from adapters.sql.joins import as_case
from adapters.sql.relations import N, Renderer, Select, name_of
from adapters.sql.subqueries import hoisted, joined
from adapters.tree import (
    Call,
    Column,
    Expr,
    Filter,
    Fold,
    Gauge,
    Join,
    Literal,
    Materialised,
    Node,
    Project,
    Relation,
    Rows,
    Scan,
    Series,
    Shared,
    Subquery,
)
from adapters.types import BIGINT, Kind, Type
from adapters.walk import free_columns, walk

_FUNCTIONS = {
    name: name
    for name in (
        *("count", "sum", "avg", "min", "max", "bool_or", "bool_and"),
        *("var_pop", "var_samp", "stddev_pop", "stddev_samp", "covar_pop", "covar_samp", "corr"),
        *("regr_count", "regr_avgx", "regr_avgy", "regr_slope", "regr_intercept", "regr_r2"),
        *("regr_sxx", "regr_syy", "regr_sxy"),
        *("row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile"),
        *("lag", "lead", "first_value", "last_value", "nth_value"),
    )
} | {"percentile_cont": "quantile_cont", "percentile_disc": "quantile_disc"}
_UNDEFINED_IS_NAN = {"corr", "regr_slope", "regr_intercept"}  # where PostgreSQL gives NULL
_FEW_JOINS = 16
_FEW_SUBQUERIES = 16  # DuckDB takes cubic time to decorrelate them, and cannot be interrupted meanwhile
_FEW_ROWS = 8  # more than these parse faster as JSON


@dataclass(frozen=True, slots=True)
class View:
    """A table's definition. Scans write out what they need of it, since DuckDB would bind every column."""

    rows: str
    values: Mapping[str, str]
    types: Mapping[str, Type]


def render(
    tree: Relation,
    views: Mapping[str, View] | None = None,
    keep: Callable[[Materialised], str] | None = None,
    *,
    to_fetch: bool = True,
) -> str:
    """`keep` names a table that holds a node's rows. Rows `to_fetch` are in the form of `for_fetch`."""
    renderer = _DuckDBRenderer(views or {}, keep)
    body = renderer.query(tree)
    fetched = [for_fetch(name_of(column), column.type) for column in tree.columns]
    if to_fetch and fetched != list(map(name_of, tree.columns)):
        body = f"SELECT {', '.join(fetched)} FROM ({body}) AS fetched"
    return f"WITH {', '.join(renderer.tables.values())} {body}" if renderer.tables else body


class _DuckDBRenderer(Renderer):
    def __init__(self, views: Mapping[str, View], keep: Callable[[Materialised], str] | None) -> None:
        super().__init__()
        self._views, self._keep = views, keep
        self._joins = 0
        self._made: list[Relation] = []  # so that the ids of their shared parts stay taken
        self.tables: dict[int, str] = {}

    def expr(self, expr: Expr) -> str:
        checkpoint()
        return render_expr(expr, self.subquery)

    def fold(self, fold: Fold, output: Column, window: str = "") -> str:
        where = "" if fold.where is None else f" FILTER (WHERE {self.expr(fold.where)})"
        if fold.function == "string_agg":
            text, separator, place = map(self.expr, fold.args)
            return f"string_agg({text}, {separator} ORDER BY {place}, {text}){where}{window}"
        args = ", ".join(map(self.expr, fold.args)) or ("*" if fold.function == "count" else "")
        call = f"{_FUNCTIONS[fold.function]}({'DISTINCT ' * fold.distinct}{args}){where}{window}"
        if fold.function in _UNDEFINED_IS_NAN:
            call = f"nullif({call}, 'NaN'::DOUBLE)"
        if (fold.function, output.type) == ("count", BIGINT):
            return call
        return f"TRY_CAST({call} AS {render_type(output.type)})"

    def scan(self, node: Scan) -> Select:
        table = self.alias()
        view = self._views.get(node.table)
        if view and all(name in view.values for _, name in node.fields):
            values = (view.values[name] for _, name in node.fields)
            return Select(f"{view.rows} AS {table}", self.items(node.columns, values))
        cells = (f"{table}.{quote(name)}" for _, name in node.fields)
        return Select(f"{quote(node.table)} AS {table}", self.items(node.columns, cells))

    def rows(self, node: Rows) -> Select:
        rows, columns = node.data.rows, node.outputs
        if not columns or not rows:
            nulls = (self.expr(build.null(column.type)) for column in columns)
            return Select(f"range({len(rows)}) AS {self.alias()}", self.items(columns, nulls))
        if len(rows) <= _FEW_ROWS or any(c.type.kind in (Kind.INTERVAL, Kind.ARRAY) for c in columns):
            lines = (
                ", ".join(self.expr(Literal(c.type, value)) for c, value in zip(columns, row, strict=True))
                for row in rows
            )
            names = ", ".join(map(name_of, columns))
            return Select(f"(VALUES ({'), ('.join(lines)})) AS {self.alias()}({names})")
        lists = (
            f"TRY_CAST(unnest({render_list(values)}) AS {render_type(column.type)})"
            for column, values in zip(columns, zip(*rows, strict=True), strict=True)
        )
        return Select(f"range(1) AS {self.alias()}", self.items(columns, lists))

    def series(self, node: Series) -> Select:
        ends = ", ".join(self.expr(part) for part in (node.start, node.stop, node.step))
        return Select(f"generate_series({ends}) AS {self.alias()}({name_of(node.output)})")

    def filter(self, node: Filter) -> Select:
        if not isinstance(node, Gauge):
            return super().filter(node)
        # A SELECT of its own, so that no other test joins it.
        rows, test = f"({self.query(node.input)}) AS {self.alias()}", marker(node.number, node.is_private)
        return Select(rows, list(map(name_of, node.columns)), [test])

    def join(self, node: Join) -> Select:
        return self.select(plain) if (plain := as_case(node)) else super().join(node)

    def condition(self, node: Filter | Join, test: Expr) -> str:
        self._joins += isinstance(node, Join)
        if self._joins > _FEW_JOINS and (isinstance(node, Filter) or node.kind == "inner"):
            test = build.all_of(map(_not_transitive, build.conjuncts(test)))
        return self.expr(test)

    def shared(self, node: Shared) -> str:
        if self._keep and isinstance(node, Materialised):
            return self._keep(node)
        name = f'"shared {id(node)}"'
        if id(node) not in self.tables:
            self.tables[id(node)] = f"{name} AS MATERIALIZED ({self.query(node.input)})"
        return name

    def prepared(self, source: Relation, nodes: list[N]) -> tuple[Relation, list[N]]:
        if (
            sum(isinstance(part, Subquery) for node in nodes for part in walk(node, into=_is_scalar))
            > _FEW_SUBQUERIES
        ):
            source, nodes = joined(source, nodes)
            source = _in_stages(source)
            self._made.append(source)
        return hoisted(source, nodes)  # TRY cannot hold a subquery


def _not_transitive(test: Expr) -> Expr:
    """The same rows. From n columns that are equal by `=`, DuckDB would derive n² conditions."""
    match test:
        case Call(op="eq", args=(Column() as first, Column() as second)):
            return build.holds("and", build.holds("not_distinct", first, second), build.present(first))
    return test


def _in_stages(node: Relation, depth: int = 1) -> Relation:
    """A chain of left joins, cut into tables of `_FEW_JOINS` each. Choosing their sides takes cubic time."""
    match node:
        case Project(input=Join(kind="left") as join):
            rows = replace(node, input=replace(join, left=_in_stages(join.left, depth + 1)))
            return rows if depth % _FEW_JOINS or free_columns(rows) else Shared(rows)
    return node


def _is_scalar(node: Node) -> bool:
    return not isinstance(node, Relation)
