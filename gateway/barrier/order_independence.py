"""Making a relation a total function of the set of rows that it reads.

One person's presence changes the order in which an engine meets everyone else's rows. So nothing
below the barrier may depend on that order: not a float sum's last digit, not a tie in a window or
a LIMIT, not the spelling of a key. A filter could turn any of those into a whole row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

from adapters import build
from adapters.limits import MAX_TEXT_BYTES
from adapters.tree import (
    Aggregate,
    Call,
    Column,
    Expr,
    Filter,
    Fold,
    Frame,
    Literal,
    Over,
    Project,
    Relation,
    Rows,
    SetOperation,
    Sort,
    SortKey,
    Subquery,
    Window,
)
from adapters.types import BIGINT, DOUBLE, INTEGER, WIDE_INTEGER, Kind, Type, decimal
from adapters.walk import free_columns, map_children, substitute
from gateway.barrier.values import canonical, clamp
from gateway.errors import Refused

Emit = Callable[[Fold, Type], Column]  # has a fold computed, and names its result

_LIMB = 2.0**62
_EXACT_DIGITS = 28  # ten billion such values cannot overflow 38 digits
_ORDER_FREE = {
    "count",
    "min",
    "max",
    "bool_or",
    "bool_and",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
}
_BY_PLACE = {"row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value"}
_SPREADS = {"var_pop", "var_samp", "stddev_pop", "stddev_samp"}


def order_independent(node: Any) -> Any:
    if isinstance(node, Window):
        return _windows(node)
    node = map_children(node, order_independent)
    match node:
        case Aggregate():
            return _aggregate(node)
        case Sort() if node.limit is None and node.offset is None:
            return node.input
        case Sort():
            ties = tuple(SortKey(column) for column in node.columns)
            return replace(node, input=_respelled(node.input), order=node.order + ties)
        case SetOperation() if node.operator != "union":  # it keeps one spelling of equal rows
            return replace(node, inputs=tuple(map(_respelled, node.inputs)))
        case Subquery(form="scalar") if not _has_one_row(node.relation):
            hint = "Aggregate inside it, as in (SELECT max(x) FROM …), add LIMIT 1, or use a join."
            message = "a subquery over private rows could return more than one row"
            raise Refused(message, hint=hint, position=node.position)
        case Subquery(comparison="ne", operand=Expr() as operand) if operand.type.kind is Kind.INTERVAL:
            raise Refused(  # DuckDB raises, but only once a row gets there
                "intervals in private data cannot be compared by <> ANY or = ALL with a subquery",
                hint="Compare numbers instead, such as extract(epoch FROM the_interval).",
                position=node.position,
            )
        case Subquery():  # it runs once for all equal outer values, in the first one's spelling
            spelled = {column: canonical(column) for column in free_columns(node.relation)}
            return replace(node, relation=substitute(node.relation, spelled))
        case Call() if node.op in ("atan2", "format_number") or (node.op, node.type.kind) == (
            "cast",
            Kind.TEXT,
        ):
            return replace(node, args=tuple(map(canonical, node.args)))  # these tell -0.0 from 0.0
        case Call(op="eq" | "not_distinct", args=(Column() as left, Column())):
            canonical(left)  # an engine may put either of two equal columns for the other
    return node


def float_sum(value: Expr, emit: Callable[[Expr], Column], *, small: bool = False) -> Expr:
    """A sum of doubles that no order changes, from sums of integers that `emit` computes.

    It is exact from 2**-62 to 2**124, or to 2**62 if `small`. Larger values must have been clamped.
    """

    def scaled(expr: Expr, factor: float) -> Expr:
        return expr if factor == 1 else build.apply("mul", expr, build.double(factor))

    high, whole = build.apply("trunc", scaled(value, 1 / _LIMB)), build.apply("trunc", value)
    middle = build.apply("sub", whole, scaled(high, _LIMB))
    limbs: dict[float, Expr] = {1.0: whole} if small else {_LIMB: high, 1.0: middle}
    limbs[1 / _LIMB] = scaled(build.apply("sub", value, whole), _LIMB)
    sums = (
        scaled(build.cast(emit(build.cast(limb, BIGINT)), DOUBLE), worth) for worth, limb in limbs.items()
    )
    return reduce(lambda a, b: build.apply("add", a, b), sums)


def _has_one_row(relation: Relation) -> bool:
    match relation:
        case Aggregate(keys=()):
            return True
        case Sort(limit=Literal(value=0 | 1)):
            return True
        case Project() | Filter() | Sort() | Window():
            return _has_one_row(relation.input)
        case Rows():
            return len(relation.data.rows) <= 1
    return False


def _respelled(relation: Relation) -> Relation:
    return Project(relation, tuple((column, canonical(column)) for column in relation.columns))


class _Arguments:
    """Columns for what folds read, so that an expression is written once however often it is used."""

    def __init__(self, source: Relation) -> None:
        self.source = source
        self.partition: tuple[Expr, ...] = ()  # of the fold at hand

    def column(self, expr: Expr) -> Expr:
        if isinstance(expr, Column | Literal):
            return expr
        column = build.new_column(expr.type)
        self.source = build.extend(self.source, [(column, expr)])
        return column

    def above_least(self, value: Expr, where: Expr | None) -> Expr:
        """Less the least in its partition, so that a variance is not lost in the squares of large values."""
        least = build.new_column(value.type)
        self.source = Window(self.source, least, Over(Fold("min", (value,), where=where), self.partition))
        return self.column(build.apply("sub", value, canonical(least)))


def _aggregate(node: Aggregate) -> Relation:
    arguments = _Arguments(node.input)
    folds: list[tuple[Column, Fold]] = []

    def emit(fold: Fold, type: Type) -> Column:
        folds.append((build.new_column(type), fold))
        return folds[-1][0]

    keys = tuple((column, canonical(arguments.column(expr))) for column, expr in node.keys)
    arguments.partition = tuple(key for _, key in keys)
    values = [(column, _fold(fold, column.type, arguments, emit)) for column, fold in node.folds]
    grouped = Aggregate(arguments.source, keys, tuple(folds), node.position)
    return Project(grouped, (*((column, column) for column, _ in keys), *values))


def _windows(top: Window) -> Relation:
    """A run of windows, with every tie broken by one numbering of the rows."""
    run, below = [top], top.input
    while isinstance(below, Window):
        run, below = [below, *run], below.input
    place = build.new_column(BIGINT)
    numbering = Over(Fold("row_number"), (), tuple(SortKey(column) for column in below.columns))
    arguments = _Arguments(Window(_respelled(order_independent(below)), place, numbering))
    for window in run:
        over = map_children(window.over, order_independent)
        _check_frame(over)
        arguments.partition = over.partition
        if over.call.function in _BY_PLACE or (over.frame and over.frame.rows):
            over = replace(over, order=(*over.order, SortKey(place)))

        def emit(fold: Fold, type: Type, over: Over = over) -> Column:
            column = build.new_column(type)
            arguments.source = Window(arguments.source, column, replace(over, call=fold))
            return column

        value = _fold(over.call, window.output.type, arguments, emit)
        arguments.source = build.extend(arguments.source, [(window.output, value)])
    return build.keep(arguments.source, top.columns)


def _check_frame(over: Over) -> None:
    """Breaking ties changes what RANGE means for a function that picks a row by its place."""
    frame = over.frame or Frame(False, None, 0 if over.order else None)
    name = over.call.function
    if name.endswith("_value") and not frame.rows:
        whole = frame.start is None and frame.end is None and over.frame is not None
        if not whole and (name != "first_value" or frame.start is not None):
            hint = "Add a frame such as ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING."
            raise Refused(
                f"{name} over private rows needs a ROWS frame", hint=hint, position=over.call.position
            )


def _fold(fold: Fold, type: Type, arguments: _Arguments, emit: Emit) -> Expr:
    name = fold.function
    args = tuple(map(arguments.column, fold.args))
    if name in _BY_PLACE or name == "count":
        return emit(replace(fold, args=args), type)
    if name in _ORDER_FREE or (name.startswith("percentile_") and args[0].type.is_number):
        return emit(replace(fold, args=(*map(canonical, args[:1]), *args[1:])), type)
    if name == "string_agg":
        return emit(_capped(replace(fold, args=args), arguments), type)
    if name in ("sum", "avg") or name in _SPREADS:
        return build.cast(_moment(fold, args[0], arguments, emit), type)
    hint = (
        "Within one person's rows, use count, sum, avg, min, max, string_agg, "
        "variance, stddev or a percentile of numbers."
    )
    raise Refused(f"{name} is not supported inside a private query", hint=hint, position=fold.position)


def _capped(fold: Fold, arguments: _Arguments) -> Fold:
    """`string_agg(text, separator, place)`, which is NULL where it would be long.

    Engines join the texts in the order of place and then text, so a tie changes nothing. The length is
    found first: one person's rows must not decide whether an engine runs out of memory.
    """
    text, separator, place = fold.args
    if not (isinstance(separator, Literal) and isinstance(separator.value, str)):
        raise Refused("the separator of string_agg must be a constant", position=fold.position)
    gap, total = len(separator.value.encode()), build.new_column(WIDE_INTEGER)
    length = build.cast(Call(INTEGER, "octet_length", (text,)), BIGINT)
    size = arguments.column(build.apply("add", length, build.integer(gap)))
    lengths = Over(Fold("sum", (size,), where=fold.where), arguments.partition)
    arguments.source = Window(arguments.source, total, lengths)
    fits = build.holds("le", total, build.integer(MAX_TEXT_BYTES + gap, WIDE_INTEGER))
    kept = build.when(build.all_of([fits, build.present(size)]), text)
    return replace(fold, args=(arguments.column(kept), separator, place))


def _moment(fold: Fold, value: Expr, arguments: _Arguments, emit: Emit) -> Expr:
    def folded(name: str, arg: Expr, type: Type) -> Column:
        return emit(replace(fold, function=name, args=(arg,)), type)

    def total(arg: Expr) -> Expr:
        if not arg.type.is_float:
            return folded("sum", arg, decimal(38, arg.type.scale) if arg.type.scale else WIDE_INTEGER)
        if fold.distinct:
            hint = "Put SELECT DISTINCT in a subquery."
            raise Refused(
                f"{fold.function}(DISTINCT …) is not supported here", hint=hint, position=fold.position
            )
        return float_sum(arg, lambda limb: folded("sum", limb, WIDE_INTEGER))

    if fold.function in _SPREADS or value.type.is_float or (value.type.precision or 0) > _EXACT_DIGITS:
        most = _LIMB / 2 if fold.function in _SPREADS else _LIMB**2
        value = arguments.column(clamp(arguments.column(build.cast(value, DOUBLE)), -most, most))
    if fold.function == "sum":
        return total(value)
    if fold.function in _SPREADS:
        value = arguments.above_least(value, fold.where)
    count = build.cast(folded("count", value, BIGINT), DOUBLE)
    summed = build.cast(total(value), DOUBLE)
    mean = build.apply("div", summed, count)
    if fold.function == "avg":
        return mean
    squares = total(arguments.column(build.apply("mul", value, value)))
    deviations = clamp(build.apply("sub", squares, build.apply("mul", summed, mean)), 0.0, None)
    divisor = build.apply("sub", count, build.double(fold.function.endswith("samp")))
    variance = build.apply("div", deviations, divisor)
    return build.apply("sqrt", variance) if fold.function.startswith("stddev") else variance
