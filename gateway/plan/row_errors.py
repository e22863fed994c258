"""Computing the errors of expressions over one relation's rows, in extra columns of that relation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from adapters import build
from adapters.tree import Call, Case, Column, Expr, Literal, Over, Project, Relation, Subquery, Window
from adapters.types import Type
from adapters.walk import N, children, free_columns, map_children
from gateway.errors import Refused
from gateway.plan.errors import (
    INFINITY,
    ZERO,
    Error,
    Origin,
    of_call,
    of_choice,
    of_extreme,
    origins_of,
    size,
)
from gateway.queries.labels import label
from gateway.queries.normal import size_of
from gateway.queries.relation import MARGINS

Errors = Mapping[Expr, Error]  # of columns; the others are exact

_SHORT = 8  # nodes; a larger expression gets a column before it is used twice
_MOST_LAYERS = 48  # of such columns, each reading the one before
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


@dataclass(frozen=True, slots=True)
class Carried:
    relation: Relation  # with the columns that `errors` read
    errors: Errors
    picked: frozenset[Origin] = frozenset()  # the noisy values that decided which rows it has


class _TooDeep(Exception):
    pass


class RowErrors:
    def __init__(self, source: Carried, inner: Callable[[Relation, Errors], Carried], outer: Errors) -> None:
        """`inner` is the pass itself, for subqueries. `outer` has the noisy columns of the rows around."""
        self._source, self._inner = source.relation, inner
        self._errors: dict[Expr, Error | None] = {**outer, **source.errors}
        self._layers: list[dict[Expr | Over, Column]] = []
        self._depths: dict[Column, int] = {}
        self._found: dict[int, tuple[Expr, Error | None]] = {}  # holding an expression keeps its id taken

    @property
    def relation(self) -> Relation:
        relation = self._source
        for layer in self._layers:
            if items := [(column, part) for part, column in layer.items() if isinstance(part, Expr)]:
                relation = build.extend(relation, items)
            for part, column in layer.items():
                relation = Window(relation, column, part) if isinstance(part, Over) else relation
        return relation

    def let(self, expr: Expr) -> Expr:
        return expr if size_of(expr) <= _SHORT else self.column(expr, expr.type)

    def column(self, part: Expr | Over, type: Type) -> Column:
        depth = max((self._depths.get(column, 0) for column in free_columns(part)), default=0)
        if depth >= _MOST_LAYERS and isinstance(part, Expr):
            raise _TooDeep
        self._layers += [{}] * (depth == len(self._layers))
        column = self._layers[depth].setdefault(part, build.new_column(type))
        self._depths[column] = depth + 1
        return column

    def resolved(self, node: N) -> N:
        """The node with the margins that it asks for written out, and the pass made over its subqueries."""
        if isinstance(node, Subquery):
            return self._subquery(node)  # type: ignore[return-value]
        node = map_children(node, self.resolved)
        if not (isinstance(node, Call) and node.op in MARGINS):
            return node
        (operand,) = node.args
        if (margin := self.margin(operand, noise_only=node.op == "noise_margin")) is None:
            raise Refused(
                f"{label(operand)} is noisy, but no margin can be had for it",
                hint="Margins go through arithmetic, and through sums, averages and extremes of aggregates.",
            )
        self.know(margin, None)
        return margin  # type: ignore[return-value]

    def margin(self, value: Expr, *, noise_only: bool = False) -> Expr | None:
        error = self.error(value)
        if error is None or error.terms is None:
            return None if error else ZERO
        if isinstance(error.own, Column) and not noise_only:
            return error.own
        try:
            margin = self.let(error.noise(self.let) if noise_only else error.margin(self.let))
        except _TooDeep:
            return None
        margin = build.number("least", margin, error.own) if noise_only and error.own else margin
        # Arithmetic on what has no bound gives NaN or NULL.
        is_number = build.holds("not", build.holds("is_nan", margin))
        return build.when(build.present(value), build.when(is_number, margin, INFINITY))

    def error(self, expr: Expr) -> Error | None:
        """The error of an expression that has been resolved, or None if it is exact."""
        if isinstance(expr, Column | Literal):
            return self._errors.get(expr)
        if id(expr) not in self._found:
            try:
                self._found[id(expr)] = expr, self._error(expr)
            except _TooDeep:
                self._found[id(expr)] = expr, Error(self.origins(children(expr)))
        return self._found[id(expr)][1]

    def origins(self, exprs: Iterable[Any]) -> frozenset[Origin]:
        return origins_of(self.error(expr) for expr in exprs if expr is not None)

    def know(self, expr: Expr, error: Error | None) -> None:
        if isinstance(expr, Column):
            self._errors[expr] = error
        self._found[id(expr)] = expr, error

    def near(self, test: Expr) -> Iterator[Expr]:
        """For a comparison, the condition that noise may have decided it."""
        if isinstance(test, Call) and test.op in _COMPARISONS and test.args[0].type.is_number:
            gap = build.number("sub", *(build.cast(arg, ZERO.type) for arg in test.args))
            if margin := self.margin(gap):
                yield build.all_of([build.holds("le", size(gap), margin), build.holds("gt", margin, ZERO)])

    def projected(self, items: Iterable[tuple[Column, Expr]]) -> Carried:
        """The rows with these columns, which have been resolved, and those that their errors read."""
        items, added, errors = list(items), dict[Expr, Column](), dict[Expr, Error]()
        kept: dict[Expr, Column] = {expr: column for column, expr in items if column == expr}

        def named(part: Expr) -> Expr:
            if isinstance(part, Literal):
                return part
            return kept.get(part) or added.get(part) or added.setdefault(part, build.new_column(part.type))

        for column, expr in items:
            if error := self.error(expr):
                errors[column] = error.mapped(named)
        return Carried(Project(self.relation, (*items, *((c, e) for e, c in added.items()))), errors)

    def _error(self, expr: Expr) -> Error | None:
        if isinstance(expr, Case):
            tests, values = (
                [test for test, _ in expr.arms],
                [*(value for _, value in expr.arms), expr.otherwise],
            )
            by, errors = self.origins(tests), list(map(self.error, values))
            return of_choice(list(map(self.let, tests)), values, errors, by) if by or any(errors) else None
        if not isinstance(expr, Call) or not any(errors := list(map(self.error, expr.args))):
            return None
        if expr.op == "coalesce":
            tests = [self.let(build.present(arg)) for arg in expr.args[:-1]]
            return of_choice(tests, expr.args, errors, frozenset())
        if expr.op in ("greatest", "least"):
            return of_extreme(errors, self.let)
        return of_call(expr, errors, self.let)

    def _subquery(self, node: Subquery) -> Expr:
        around: Errors = {
            column: Error(e.origins)
            for column in free_columns(node.relation)
            if (e := self._errors.get(column))
        }
        inner = self._inner(node.relation, around)
        operand = node.operand and self.resolved(node.operand)
        resolved = replace(node, relation=build.keep(inner.relation, node.relation.columns), operand=operand)
        errors = [inner.errors.get(column) for column in node.relation.columns]

        @cache
        def fetched(part: Expr) -> Expr:
            relation = Project(inner.relation, ((build.new_column(part.type), part),))
            return (
                part
                if isinstance(part, Literal)
                else self.column(Subquery(part.type, "scalar", relation), part.type)
            )

        if node.form == "scalar" and errors[0]:
            self.know(resolved, errors[0].mapped(fetched))
        else:
            origins = origins_of(errors) | inner.picked | self.origins([operand])
            self.know(resolved, Error(origins) if origins else None)
        return resolved
