"""The bytes of a tree's columns, and the weights of its expressions, which follow from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from adapters.limits import MAX_TEXT_BYTES
from adapters.tree import (
    Aggregate,
    Column,
    Expr,
    Fold,
    Node,
    Project,
    Relation,
    Rows,
    Scan,
    SetOperation,
    Subquery,
    Window,
)
from adapters.types import Kind, Type
from adapters.walk import children
from gateway.barrier.timing.fan_out import FanOuts, Memory, inputs, remembered
from gateway.barrier.timing.weights import TEXT_BYTES, Weight, bytes_of, weight

LISTING = ("percentile", "string_agg")  # the folds that keep a list of their rows


class Widths(Memory):
    def __init__(self, fan_outs: FanOuts, longest_text: Callable[[Scan, Column], float]) -> None:
        """`longest_text` gives the bytes of a public column."""
        super().__init__()
        self._fan_outs, self._longest_text = fan_outs, longest_text

    @remembered
    def weights(self, node: Relation) -> list[Weight]:
        """Of each of its own expressions."""
        return [self._weight(node, expr) for expr in _expressions(node)]

    @remembered
    def row(self, node: Relation) -> float:
        """The bytes in which the engine stores one."""
        return sum(_stored(column.type, self.of(node, column)) for column in node.columns)

    def stored(self, node: Relation, exprs: Iterable[Expr] | None = None) -> float:
        """Likewise for the values of these expressions in it, or of all its own."""
        chosen = _expressions(node) if exprs is None else exprs
        return sum(_stored(expr.type, self._weight(node, expr).size) for expr in chosen)

    @remembered
    def of(self, node: Relation, column: Column) -> float:
        if column.type.kind not in (Kind.TEXT, Kind.ARRAY):
            return Weight().size
        match node:
            case Scan():
                return TEXT_BYTES if self._fan_outs.tables(node) else self._longest_text(node, column)
            case Rows():
                place = node.outputs.index(column)
                return max((bytes_of(row[place]) for row in node.data.rows), default=0)
            case Project():
                return self._weight(node, dict(node.items)[column]).size
            case SetOperation():
                return max(self.of(it, it.columns[node.outputs.index(column)]) for it in node.inputs)
            case Aggregate() if column in dict(node.keys):
                return self._weight(node, dict(node.keys)[column]).size
            case Aggregate() | Window() if column not in node.input.columns or isinstance(node, Aggregate):
                fold = node.over.call if isinstance(node, Window) else dict(node.folds)[column]
                if fold.function == "string_agg":
                    return MAX_TEXT_BYTES
                return max((self._weight(node, arg).size for arg in fold.args), default=0)
        return next(self.of(it, column) for it in inputs(node) if column in it.columns)

    def _weight(self, node: Relation, expr: Expr) -> Weight:
        def size_of(column: Column) -> float:
            return next((self.of(it, column) for it in _scopes(node) if column in it.columns), TEXT_BYTES)

        return weight(expr, size_of, lambda subquery: self._fan_outs.rows(subquery.relation))


def _stored(type: Type, size: float) -> float:
    if type.kind in (Kind.TEXT, Kind.ARRAY):
        return 16 + size
    is_wide = (type.precision or 0) > (19 if type.kind is Kind.INTEGER else 18) or type.kind is Kind.INTERVAL
    return 16 if is_wide else 8


def sorting_folds(node: Relation) -> int:
    """How many of its folds keep every row."""
    folds = (part for part in _parts(node) if isinstance(part, Fold))
    return sum(fold.distinct or fold.function.startswith(LISTING) for fold in folds)


def _parts(node: Node) -> Iterator[Node]:
    """What a relation holds, down to its expressions."""
    for child in children(node):
        if not isinstance(child, Relation):
            yield child
            if not isinstance(child, Expr):
                yield from _parts(child)


def _expressions(node: Relation) -> list[Expr]:
    if isinstance(node, Project):
        return [expr for _, expr in node.items if not isinstance(expr, Column)]
    if isinstance(node, Aggregate):
        folds = (part for _, fold in node.folds for part in children(fold) if isinstance(part, Expr))
        return [*(key for _, key in node.keys), *folds]
    return [part for part in _parts(node) if isinstance(part, Expr)]


def _scopes(node: Node) -> Iterator[Relation]:
    """The relations whose columns its expressions can name, and those of their subqueries."""
    for child in sorted(children(node), key=lambda it: not isinstance(it, Relation)):
        if isinstance(child, Relation):
            yield child
        elif isinstance(child, Subquery) or not isinstance(child, Column):
            yield from _scopes(child)
