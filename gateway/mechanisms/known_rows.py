"""What is publicly known of the rows under a grouping, from which sensitivities are derived."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction

from adapters import build
from adapters.tree import TRUE, Call, Case, Column, Expr, Fold, Literal, Subquery
from adapters.types import DOUBLE, Kind, Type, Value
from adapters.walk import map_children
from gateway.barrier import clamp
from gateway.queries.labels import label
from gateway.queries.lineage import Lineage
from gateway.queries.statistical import StatisticalQuery
from gateway.sql.ranges import Facts, Range, from_number, range_of

FEW = 4  # rows or cells; with no more, finding out how many a person has costs more than it saves
_NARROW = 128  # whole values: ages, hours, scores and flags, which fill much of their range
_SMALLEST, _LARGEST = 1e-100, 1e100
_LARGEST_EXACT = 10**18  # a bound past this may not fit its type


@dataclass(frozen=True)
class KnownRows:
    lineage: Lineage
    declared: Facts  # enforced by clamping
    given: Facts  # true of the raw rows
    most_rows: int | None  # of one person
    most_cells: int | None  # that one person can be in
    bounds: str  # the setting
    share_sums: bool  # whether a sum may be worked out from an average's parts
    values_of: Callable[[Expr], list[Value] | None]  # all that an expression can give, if that is public
    rows_for_one: Callable[[set[Column]], int | None]  # a person's rows for one value of these columns
    rows_for_best: Callable[[Expr], tuple[int | None, int | None]]  # see `Reach.of_best`
    per_cell: int | None  # the most rows of one person in one cell, where the noise gains by that
    total_of: Callable[[Expr], float]  # the most that the sizes of a person's values come to
    sampling: bool = False  # whether margins are to include sampling error
    _ranges: dict[Expr, Range] = field(default_factory=dict, init=False, compare=False, repr=False)

    def value(self, expr: Expr, where: Expr | None) -> Expr:
        """The expression over clamped columns; NULL where the condition fails."""
        return build.when(where or TRUE, clamped(expr, self.declared))

    def range(self, value: Expr) -> Range:
        if (known := self._ranges.get(value)) is None:
            known = self._ranges[value] = range_of(value, self.given)
        if known.empty:
            return Range(0, 0)
        if max(abs(known.low), abs(known.high)) <= _LARGEST:
            return known
        low = known.low if abs(known.low) <= _LARGEST else -math.inf
        return Range(low, known.high if abs(known.high) <= _LARGEST else math.inf, whole=known.whole)

    def counted(self, fold: Fold) -> Expr:
        """The condition under which a row counts: its arguments are neither NULL nor NaN."""
        tests = [fold.where or TRUE]
        for arg in fold.args:
            value = arg if isinstance(arg, Column) else clamped(arg, self.declared)
            known = range_of(value, self.given)
            if known.nullable:
                tests.append(build.present(value))
            if value.type.is_float and known.nan:
                tests.append(build.holds("not", build.holds("is_nan", value)))
        return build.all_of(tests)

    def query(
        self, kind: str, value: Expr, rows: int | None, size: float, name: str, *, find: bool | None = None
    ) -> StatisticalQuery:
        """A statistical query in which one row's value is at most `size`.

        `find` says whether to look for a limit below a declared one; by default, if that may gain.
        """
        bound = Fraction(max(size, _SMALLEST)) if size <= _LARGEST else None
        find = bound is None or (self.may_gain(kind, value, rows) if find is None else find)
        value = _loosened(value) if kind == "sum" else value
        coarse = find and kind == "sum" and self.bounds == "best"
        each = self.per_cell if kind != "any" and (self.per_cell or math.inf) < (rows or 0) else None
        return StatisticalQuery(kind, value, rows, bound, find, label=name, per_cell=each, coarse=coarse)  # type: ignore[arg-type]

    def may_gain(self, kind: str, value: Expr, rows: int | None) -> bool:
        """Whether to look for a limit below the declared one."""
        if rows is None:
            return True
        if self.bounds != "best":
            return self.bounds == "auto" and (kind == "sum" or rows > 1)
        if kind == "sum" and rows == 1:
            known = self.range(value)
            return not (known.whole and known.high - known.low <= _NARROW)
        return rows > (FEW if kind == "any" or (kind != "sum" and self.per_cell == 1) else 1)

    def count(self, fold: Fold) -> StatisticalQuery:
        name = f"count({', '.join(map(label, fold.args)) or '*'})"
        return self.query("count", one_where(self.counted(fold)), self.most_rows, 1, name)


def is_ordered(type: Type) -> bool:
    return type.is_number or type.is_time


def clamped(expr: Expr, facts: Facts) -> Expr:
    """The expression over clamped columns."""
    if not (is_ordered(expr.type) or expr.type.kind is Kind.INTERVAL):
        return expr
    match expr:
        case Column() | Subquery():
            known = facts.get(expr, Range())
            bounds = _bound(known.low, expr.type), _bound(known.high, expr.type)
            return expr if bounds == (None, None) or known.empty else clamp(expr, *bounds)
        case Case():
            arms = tuple((condition, clamped(result, facts)) for condition, result in expr.arms)
            return Case(expr.type, arms, clamped(expr.otherwise, facts))
        case Call(op="nullif"):  # the value that it removes is often one outside the bounds
            kept = build.cast(clamped(expr.args[0], facts), expr.type)
            return Case(expr.type, ((build.holds("eq", *expr.args), build.null(expr.type)),), kept)
    return map_children(expr, lambda child: clamped(child, facts))


def _bound(number: float, type: Type) -> Value:
    usable = math.isfinite(number) and (type.is_float or abs(number) < _LARGEST_EXACT)
    if not usable or not is_ordered(type):
        return None
    with suppress(OverflowError):
        value = from_number(number, type)
        return value if abs(number) < _past_largest(type) * (1 - 1e-15) else None
    return None


def _past_largest(type: Type) -> float:
    if type.kind is Kind.INTEGER:
        return {5: 2**15, 10: 2**31}.get(type.precision or 0, 2**63)
    return math.inf if type.precision is None else 10.0 ** (type.precision - (type.scale or 0))


def _loosened(value: Expr) -> Expr:
    """Wide decimal arithmetic in doubles, which are many times faster, and finer than any grid."""
    match value:
        case Call(op="add" | "sub" | "mul" | "neg") if _is_wide(value):
            return build.number(value.op, *(build.cast(_loosened(arg), DOUBLE) for arg in value.args))
        case Call(op="cast", args=(inner,)) if _is_wide(value) and (inner.type.scale or 0) <= (
            value.type.scale or 0
        ):
            return (
                build.cast(_loosened(inner), DOUBLE)
                if inner.type.is_number and not inner.type.is_float
                else value
            )
        case Call(op="cast", args=(inner,)) if value.type.is_float and _is_wide(inner):
            return build.cast(_loosened(inner), value.type)
        case Call(op="sub", args=(inner, Literal() as centre)) if value.type.is_float:
            return Call(value.type, "sub", (build.cast(_loosened(inner), value.type), centre))
        case Case() if _is_wide(value):
            arms = tuple((test, build.cast(_loosened(result), DOUBLE)) for test, result in value.arms)
            return Case(DOUBLE, arms, build.cast(_loosened(value.otherwise), DOUBLE))
    return value


def _is_wide(value: Expr) -> bool:
    return value.type.kind is Kind.NUMERIC and (value.type.precision or 0) > 18


def one_where(condition: Expr) -> Expr:
    return build.when(condition, build.integer(1))
