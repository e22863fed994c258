"""Finding the values that a grouping's own SQL implies. They need no noise, and must not be contradicted."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from adapters import build
from adapters.tree import (
    FALSE,
    Aggregate,
    Call,
    Column,
    Expr,
    Filter,
    Fold,
    Join,
    Literal,
    Project,
    Relation,
    Subquery,
)
from adapters.types import DOUBLE, Kind
from adapters.walk import free_columns, map_children, substitute, walk
from gateway.plan.caveats import Caveats
from gateway.plan.passes import without_empty
from gateway.policy.schema import Schema
from gateway.queries.lineage import equalities
from gateway.queries.meaning import Classes
from gateway.queries.normal import Flat, flatten, size_of
from gateway.queries.relation import Grouping
from gateway.sql.ranges import narrow

_LARGEST = 2_000  # nodes of conditions that are searched for a contradiction
_ONE_OF_THE_VALUES = ("min", "max", "avg", "percentile_cont", "percentile_disc")
_DAYS = {"year": 366, "quarter": 92, "month": 31, "week": 7, "day": 1, "hour": 1 / 24, "minute": 1 / 1440}


def with_implied(node: Any, schema: Schema, caveats: Caveats) -> Any:
    """A grouping without the aggregates that follow from its keys or its conditions."""
    if not isinstance(node, Grouping):
        return node
    flat = flatten(node.input)
    if _is_impossible(flat.conditions):
        return without_empty(replace(node, input=without_empty(Filter(node.input, FALSE), schema)), schema)
    everywhere = set.intersection(*map(set, node.sets))
    keys = {flat.inline(expr): column for at, (column, expr) in enumerate(node.keys) if at in everywhere}
    keys, sides = _determined(flat, keys)
    known: dict[Expr, Expr] = {}
    for (column, fold), margin in zip(node.folds, node.margins, strict=True):
        if type(fold) is Fold and (value := _implied(flat.inline(fold), flat, keys)):
            known |= {column: build.cast(value, column.type), margin: build.number("margin", value)}
    if not known:
        return node
    if by_key := [column.name for column, fold in node.folds if column in known and fold.where is None]:
        caveats.assumes_rows(by_key)
    folds = tuple(pair for pair in node.folds if pair[0] not in known)
    rows: Relation = replace(node, folds=folds, margins=tuple(m for m in node.margins if m not in known))
    for side, condition in sides:
        if any(free_columns(value) & set(side.columns) for value in known.values()):
            rows = Join("left", rows, side, condition)
    return Project(rows, tuple((column, known.get(column, column)) for column in node.columns))


def _determined(
    flat: Flat, keys: dict[Expr, Column]
) -> tuple[dict[Expr, Column], list[tuple[Grouping, Expr]]]:
    """The keys and the aggregates that they fix in joined groupings, and how each of those is joined."""
    equal, found, sides = Classes(equalities(flat.conditions, ("eq", "not_distinct"))), dict(keys), []
    outer = {equal.find(expr): column for expr, column in keys.items()}
    for side in (leaf for leaf in flat.leaves if isinstance(leaf, Grouping) and len(leaf.sets) == 1):
        pairs = [(column, outer.get(equal.find(column))) for column, _ in side.keys]
        if all(key and key.type == column.type for column, key in pairs):
            found |= {column: column for column, _ in side.folds if column not in keys}
            sides.append((side, build.all_of(build.holds("not_distinct", c, key) for c, key in pairs if key)))
    return found, sides


def _is_impossible(conditions: list[Expr]) -> bool:
    return 0 < sum(map(size_of, conditions)) <= _LARGEST and any(
        known.impossible for known in narrow({}, build.all_of(conditions)).values()
    )


def _implied(fold: Fold, flat: Flat, keys: dict[Expr, Column]) -> Expr | None:
    if fold.where is not None:
        if fold.function in ("count", "sum", *_ONE_OF_THE_VALUES) and _is_impossible(
            [*flat.conditions, fold.where]
        ):
            return build.integer(0) if fold.function == "count" else build.null(fold.args[0].type)
        return None
    value = substitute(fold.args[0], keys) if fold.args and keys else None
    if value is None or any(isinstance(part, Subquery) for part in walk(value)):
        return None
    if not (used := free_columns(value)) or not used <= set(keys.values()):
        return None
    if fold.function == "count" and fold.distinct:
        return build.when(build.present(value), build.integer(1), build.integer(0))
    return value if fold.function in _ONE_OF_THE_VALUES else None


def with_spans(node: Any, flat: Flat) -> Any:
    """A fold in which `max - min` of the same rows is clamped to what such a difference can be."""
    if isinstance(node, Relation):
        return node
    if isinstance(node, Call) and node.type.is_number and (found := _span(node, flat)):
        span = build.number("greatest", build.cast(node, DOUBLE), build.double(0))
        span = build.number("least", span, build.double(found[0])) if found[0] else span
        return build.when(build.present(node), build.cast(span, node.type))
    return map_children(node, lambda child: with_spans(child, flat))


def _span(call: Call, flat: Flat) -> tuple[float | None] | None:
    """The longest that it can be, if it is such a difference."""
    difference, in_seconds = _bare(call)
    if not isinstance(difference, Call) or difference.op != "sub":
        return None
    (last, last_in_seconds), (first, first_in_seconds) = map(_bare, difference.args)
    for leaf in (*flat.leaves, *flat.optional):
        inner = flatten(leaf)
        ends = [inner.inline(end) for end in (last, first)]
        for source in (source for source in inner.leaves if isinstance(source, Aggregate)):
            high, low = (dict(source.folds).get(end) for end in ends)  # type: ignore[call-overload]
            if (
                high
                and low
                and high.function == "max"
                and low == replace(high, function="min")
                and last_in_seconds == first_in_seconds
            ):
                days = _longest_days(source, high.args[0])
                return (days and days * (86_400 if in_seconds or last_in_seconds else 1),)
    return None


def _bare(expr: Expr) -> tuple[Expr, bool]:
    """What lies under casts between numbers, and whether its seconds are extracted."""
    match expr:
        case Call(op="cast", args=(inner,)) if expr.type.is_number and inner.type.is_number:
            return _bare(inner)
        case Call(op="extract", args=(Literal(value="epoch"), inner)):
            return inner, True
    return expr, False


def _longest_days(source: Aggregate, time: Expr) -> float | None:
    """The length of the shortest periods by which it groups that time."""
    below = flatten(source.input)
    lengths = (_days_lost(below.inline(key), below.inline(time)) for _, key in source.keys)
    return shortest if (shortest := min(lengths, default=math.inf)) < math.inf else None


def _days_lost(key: Expr, time: Expr) -> float:
    """How far the key can lie before the time. That is known only if it is a chain of truncations."""
    match key:
        case _ if key == time:
            return 0
        case Call(op="date_trunc", args=(Literal(value=str(unit)), inner)):
            return _DAYS.get(unit, math.inf) + _days_lost(inner, time)
        case Call(op="cast", args=(inner,)) if {key.type.kind, inner.type.kind} <= {
            Kind.DATE,
            Kind.TIMESTAMP,
        }:
            return (key.type.kind is Kind.DATE and inner.type.kind is not Kind.DATE) + _days_lost(inner, time)
    return math.inf
