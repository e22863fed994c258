"""A tree's relations as DuckDB SQL. Every name in it is generated, apart from those of the source."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

from adapters import build
from adapters.duckdb.expressions import for_fetch, render_expr, render_type
from adapters.tree import (
    Aggregate,
    Call,
    Column,
    Expr,
    Filter,
    Fold,
    Frame,
    Join,
    Literal,
    Node,
    Over,
    Project,
    Relation,
    Rows,
    Scan,
    Series,
    SetOperation,
    Shared,
    Sort,
    SortKey,
    Subquery,
    Window,
)
from adapters.types import Kind, Value
from adapters.walk import children, map_children

N = TypeVar("N", bound=Node)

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
_NEVER_FAIL = {"and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge"}
_JOINS = {"inner": "JOIN", "left": "LEFT JOIN", "full": "FULL JOIN"}
_FEW_ROWS = 8  # more than these parse faster as JSON


def render(tree: Relation) -> str:
    renderer = _Renderer()
    body = renderer.query(tree)
    fetched = [for_fetch(_name(column), column.type) for column in tree.columns]
    if fetched != list(map(_name, tree.columns)):
        body = f"SELECT {', '.join(fetched)} FROM ({body}) AS fetched"
    return f"WITH {', '.join(renderer.shared.values())} {body}" if renderer.shared else body


def _name(column: Column) -> str:
    return f"c{column.id}"


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass
class _Select:
    """A SELECT under construction. Nodes share one for as long as SQL's clause order allows."""

    source: str
    items: list[str] | None = None  # None: the source's own columns
    where: list[str] = field(default_factory=list)
    tail: str = ""

    def text(self, columns: Sequence[Column]) -> str:
        items = [_name(column) for column in columns] if self.items is None else self.items
        where = f" WHERE {' AND '.join(self.where)}" if self.where else ""
        return f"SELECT {', '.join(items) or '1 AS nothing'} FROM {self.source}{where}{self.tail}"


class _Renderer:
    def __init__(self) -> None:
        self.shared: dict[int, str] = {}
        self._aliases = count()

    def query(self, node: Relation) -> str:
        return self._select(node).text(node.columns)

    def _select(self, node: Relation) -> _Select:
        match node:
            case Scan():
                table = self._alias()
                items = [f"{table}.{_quote(name)} AS {_name(column)}" for column, name in node.fields]
                return _Select(f"{_quote(node.table)} AS {table}", items)
            case Rows():
                return self._rows(node)
            case Series():
                ends = ", ".join(self._expr(part) for part in (node.start, node.stop, node.step))
                return _Select(f"generate_series({ends}) AS {self._alias()}({_name(node.output)})")
            case Filter():
                source, (condition,) = _hoisted(node.input, [node.condition])
                select = self._open(source)
                select.where.append(f"({self._expr(condition)})")
                return select
            case Project():
                source, exprs = _hoisted(node.input, [expr for _, expr in node.items])
                select = self._open(source, sorted_is_fine=True)
                select.items = self._items(node.columns, map(self._expr, exprs))
                return select
            case Join():
                left, right = self._table(node.left), self._table(node.right)
                return _Select(f"({left} {_JOINS[node.kind]} {right} ON {self._expr(node.condition)})")
            case Aggregate():
                return self._aggregate(node)
            case Window():
                source, (over,) = _hoisted(node.input, [node.over])
                select = self._open(source)
                value = _typed(self._over(over), over.call, node.output)
                select.items = [*map(_name, node.input.columns), f"{value} AS {_name(node.output)}"]
                return select
            case Sort():
                return self._sort(node)
            case SetOperation():
                parts = f" {node.operator.upper()} ALL ".join(f"({self.query(part)})" for part in node.inputs)
                names = f"({', '.join(map(_name, node.outputs))})" if node.outputs else ""
                return _Select(f"({parts}) AS {self._alias()}{names}")
            case Shared():
                name = f'"shared {id(node)}"'
                if id(node) not in self.shared:
                    self.shared[id(node)] = f"{name} AS MATERIALIZED ({self.query(node.input)})"
                return _Select(f"{name} AS {self._alias()}")
        raise TypeError(f"{type(node).__name__} cannot run on an engine")

    def _alias(self) -> str:
        return f"t{next(self._aliases)}"

    def _open(self, node: Relation, *, sorted_is_fine: bool = False) -> _Select:
        """A SELECT whose next clause sees exactly the node's rows."""
        select = self._select(node)
        if select.items is None and (sorted_is_fine or not select.tail):
            return select
        return _Select(f"({select.text(node.columns)}) AS {self._alias()}")

    def _table(self, node: Relation) -> str:
        select = self._open(node)
        return f"({select.text(node.columns)}) AS {self._alias()}" if select.where else select.source

    @staticmethod
    def _items(columns: Iterable[Column], values: Iterable[str]) -> list[str]:
        return [f"{value} AS {_name(column)}" for column, value in zip(columns, values, strict=True)]

    def _rows(self, node: Rows) -> _Select:
        rows, columns = node.data.rows, node.outputs
        if not columns or not rows:
            nulls = (self._expr(build.null(column.type)) for column in columns)
            return _Select(f"range({len(rows)}) AS {self._alias()}", self._items(columns, nulls))
        if len(rows) <= _FEW_ROWS or any(c.type.kind in (Kind.INTERVAL, Kind.ARRAY) for c in columns):
            lines = (
                ", ".join(self._expr(Literal(c.type, value)) for c, value in zip(columns, row, strict=True))
                for row in rows
            )
            names = ", ".join(map(_name, columns))
            return _Select(f"(VALUES ({'), ('.join(lines)})) AS {self._alias()}({names})")
        lists = (
            f"CAST(unnest(from_json({_json(values)}, '[\"VARCHAR\"]')) AS {render_type(column.type)})"
            for column, values in zip(columns, zip(*rows, strict=True), strict=True)
        )
        return _Select(f"range(1) AS {self._alias()}", self._items(columns, lists))

    def _aggregate(self, node: Aggregate) -> _Select:
        parts: list[Node] = [*(expr for _, expr in node.keys), *(fold for _, fold in node.folds)]
        source, parts = _hoisted(node.input, parts)
        select = self._open(source)
        values = (
            _typed(self._fold(part), part, column) if isinstance(part, Fold) else self._expr(part)
            for column, part in zip(node.columns, parts, strict=True)
        )
        select.items = self._items(node.columns, values) or ["count(*) AS nothing"]
        if node.keys:
            select.tail = f" GROUP BY {', '.join(str(place + 1) for place in range(len(node.keys)))}"
        return select

    def _sort(self, node: Sort) -> _Select:
        source, order = _hoisted(node.input, list(node.order))
        select = self._open(source)
        select.tail = self._order(order)
        for clause, amount in (("LIMIT", node.limit), ("OFFSET", node.offset)):
            if amount is not None:
                select.tail += f" {clause} {self._expr(amount)}"
        return select

    def _order(self, order: Sequence[SortKey]) -> str:
        keys = ", ".join(
            f"{self._expr(key.expr)} {'DESC' if key.descending else 'ASC'} "
            f"NULLS {'FIRST' if key.nulls_first else 'LAST'}"
            for key in order
            if not isinstance(key.expr, Literal)
        )
        return f" ORDER BY {keys}" if keys else ""

    def _fold(self, fold: Fold) -> str:
        args = ", ".join(map(self._expr, fold.args)) or ("*" if fold.function == "count" else "")
        call = f"{_FUNCTIONS[fold.function]}({'DISTINCT ' * fold.distinct}{args})"
        return call if fold.where is None else f"{call} FILTER (WHERE {self._expr(fold.where)})"

    def _over(self, over: Over) -> str:
        partition = f"PARTITION BY {', '.join(map(self._expr, over.partition))}" if over.partition else ""
        return f"{self._fold(over.call)} OVER ({partition}{self._order(over.order)}{_frame(over.frame)})"

    def _expr(self, expr: Node) -> str:
        if not isinstance(expr, Expr):
            raise TypeError(f"{type(expr).__name__} is not an expression")
        return render_expr(expr, self._subquery)

    def _subquery(self, node: Subquery) -> str:
        query = self.query(node.relation)
        if node.operand is None:
            return f"EXISTS ({query})" if node.form == "exists" else f"({query})"
        operator = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}[node.comparison]
        return f"(({self._expr(node.operand)}) {operator} ANY ({query}))"


def _typed(call: str, fold: Fold, column: Column) -> str:
    if fold.function in _UNDEFINED_IS_NAN:
        call = f"nullif({call}, 'NaN'::DOUBLE)"
    return f"TRY_CAST({call} AS {render_type(column.type)})"


def _frame(frame: Frame | None) -> str:
    def edge(offset: int | None, unbounded: str) -> str:
        if offset is None:
            return f"UNBOUNDED {unbounded}"
        return f"{abs(offset)} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"

    if frame is None:
        return ""
    start, end = edge(frame.start, "PRECEDING"), edge(frame.end, "FOLLOWING")
    return f" {'ROWS' if frame.rows else 'RANGE'} BETWEEN {start} AND {end}"


def _json(values: Sequence[Value]) -> str:
    texts = [None if value is None else str(value) for value in values]
    return "'" + json.dumps(texts, separators=(",", ":")).replace("'", "''") + "'"


def _hoisted(source: Relation, nodes: list[N]) -> tuple[Relation, list[N]]:
    """Turn subqueries into columns of the source wherever they might land inside TRY, which cannot hold them."""
    lifted: dict[Subquery, Column] = {}

    def lift(node: Node, bare: bool) -> Node:
        nonlocal source
        if isinstance(node, Subquery):
            whole = map_children(
                node, lambda child: child if isinstance(child, Relation) else lift(child, False)
            )
            if bare:
                return whole
            if whole not in lifted:
                lifted[whole] = build.new_column(whole.type)
                source = build.extend(source, [(lifted[whole], whole)])
            return lifted[whole]
        if not children(node):
            return node
        still_bare = bare and isinstance(node, Call) and node.op in _NEVER_FAIL
        return map_children(node, lambda child: lift(child, still_bare))

    changed = [lift(node, True) for node in nodes]
    return source, changed  # type: ignore[return-value]
