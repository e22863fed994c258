"""A bound tree, as it must be for a session in some zone."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any, cast

from adapters import build
from adapters.tree import (
    Aggregate,
    Call,
    Column,
    Expr,
    Fold,
    Literal,
    Parameter,
    Project,
    Relation,
    Scan,
    Series,
    SetOperation,
    Subquery,
)
from adapters.types import TIMESTAMPTZ, Value
from adapters.walk import N, children, free_columns, map_children, walk
from gateway.errors import Refused, TooComplex
from gateway.own_tables import OWN_SCHEMA
from gateway.policy.schema import Schema, in_utc
from gateway.queries.relation import Grouping
from gateway.sql.coerce import SYMBOLS
from gateway.sql.convert import convert
from gateway.sql.time_zones import UTC_ZONE, TimeZone
from gateway.sql.zones.calls import rewritten
from gateway.sql.zones.clocks import is_midnight, reading_of, to_moment, to_reading
from gateway.sql.zones.series import series_in

MAX_ADDED = 50_000  # nodes


def in_zone(
    tree: Relation,
    zone: TimeZone,
    stored: TimeZone,
    schema: Schema,
    parameters: Sequence[Value],
    fold: Callable[[Expr], Expr],
) -> Relation:
    """The tree without any operation that depends on the session's zone.

    The tables hold their moments on the clock of the zone `stored`. Those in `schema` have them in UTC too.
    """
    changed = _Rewriter(zone, stored, schema, parameters, fold).closed(tree)
    if next(islice(walk(changed), sum(1 for _ in walk(tree)) + MAX_ADDED, None), None):
        raise TooComplex(
            f"the time zone {zone.name} adds more than {MAX_ADDED:,} operations to the statement",
            hint="Convert each time once, with AT TIME ZONE in a subquery.",
        )
    return _lowered(changed, _without_marks)


class _Rewriter:
    """A column that is made from a reading of a clock goes on holding the reading, and is converted at each
    use. So a conversion meets its reverse even through subqueries, and groups are keyed by the reading.
    """

    def __init__(
        self,
        zone: TimeZone,
        stored: TimeZone,
        schema: Schema,
        parameters: Sequence[Value],
        fold: Callable[[Expr], Expr],
    ) -> None:
        self._zone, self._stored, self._schema = zone, stored, schema
        self._parameters, self._fold = parameters, fold
        self._uses: dict[Column, Expr] = {}  # what stands for a column, above the relations visited so far
        self._done: dict[int, tuple[Relation, Relation, dict[Column, Expr]]] = {}

    def closed(self, node: Relation) -> Relation:
        """The relation with moments in its columns again, for a use that takes them by position."""
        rows = self._relation(node)
        if not any(column in self._uses for column in node.columns) and rows.columns == node.columns:
            return rows
        items = (
            (build.new_column(it.type, it.name), self._uses[it]) if it in self._uses else (it, it)
            for it in node.columns
        )
        return Project(rows, tuple(items))

    def _visit(self, node: Any) -> Any:
        match node:
            case Column():
                return self._uses.get(node, node)
            case Relation():
                return self._relation(node)
            case Parameter() if node.number <= len(self._parameters):
                return Literal(node.type, convert(self._parameters[node.number - 1], node.type, node.type))
            case Subquery():
                return replace(
                    node,
                    operand=node.operand and self._visit(node.operand),
                    relation=self.closed(node.relation),
                )
            case Call():
                return self._call(map_children(node, self._visit))
        return map_children(node, self._visit)

    def _call(self, call: Call) -> Expr:
        if call.op in SYMBOLS:
            return _by_day(call, self._zone)
        found = reading_of(call.args[0]) if call.op == "to_zone" else None
        if found and call.args[1] == build.text(found[1].key):  # AT TIME ZONE, of the clock that it is on
            return build.cast(to_reading(call.args[0], found[1]), call.type)
        return call if self._zone == UTC_ZONE else rewritten(call, self._zone, self._folded)

    def _folded(self, constant: Expr) -> Expr:
        try:
            return self._fold(constant)
        except Refused:
            return constant  # it raises again when the whole tree is folded

    def _relation(self, node: Relation) -> Relation:
        if id(node) not in self._done:  # which keeps shared parts shared
            new = self._changed(node)
            self._done[id(node)] = node, new, {it: self._uses[it] for it in node.columns if it in self._uses}
        _, new, uses = self._done[id(node)]
        self._define(node.columns, uses)
        return new

    def _changed(self, node: Relation) -> Relation:
        if isinstance(node, SetOperation):
            inputs = tuple(map(self.closed, node.inputs))
            self._define(node.outputs, {})
            return replace(node, inputs=inputs)
        for below in children(node):
            if isinstance(below, Relation):
                self._relation(below)
        if isinstance(node, Scan):
            return self._scan(node)
        if isinstance(node, Series):
            return self._series(node)
        if isinstance(node, Project):
            return Project(self._relation(node.input), self._items(node.items, may_lift=lambda _: True))
        if isinstance(node, Aggregate | Grouping):
            return self._grouped(node)
        changed: Relation = map_children(node, self._visit)
        return changed

    def _scan(self, node: Scan) -> Scan:
        zone, fields, uses = self._stored, list(node.fields), dict[Column, Expr]()
        for column, name in node.fields:
            if column.type.zoned and zone != UTC_ZONE and not node.table.startswith(f"{OWN_SCHEMA}."):
                exact = to_moment(column, zone)
                if node.table in self._schema:
                    fields.append((utc := build.new_column(TIMESTAMPTZ, column.name), in_utc(name)))
                    is_sure = self._schema[node.table].column(name).stored_with_zone
                    # A text without an offset is the same in both columns, and is a reading.
                    exact = utc if is_sure else build.when(build.holds("eq", utc, column), exact, utc)
                uses[column] = Call(TIMESTAMPTZ, "stored_moment", (column, build.text(zone.key), exact))
        self._define(node.columns, uses)
        return replace(node, fields=tuple(fields))

    def _series(self, node: Series) -> Relation:
        zone = self._zone
        start, stop, step = map(self._visit, (node.start, node.stop, node.step))
        node = Series(node.output, start, stop, step)
        if not node.output.type.zoned or zone == UTC_ZONE:
            return node
        rows, gives_readings, are_midnights = series_in(node, zone, self._folded)
        if gives_readings:
            self._uses[node.output] = to_moment(_marked(node.output, are_midnights), zone)
        return rows

    def _grouped(self, node: Aggregate | Grouping) -> Relation:
        def is_one_to_one(moment: Expr) -> bool:
            found = reading_of(moment)
            is_made = isinstance(moment, Call) and moment.op == "from_zone"
            return bool(found and is_made and is_midnight(found[0]) and found[1].keeps_days)

        folds, uses = [], {}
        for column, fold in node.folds:
            new = self._visit(fold)
            is_end = isinstance(node, Grouping) and type(new) is Fold and new.function in ("min", "max")
            if is_end and (found := reading_of(new.args[0])):  # a declared bound or the seal is a reading too
                new, uses[column] = replace(new, args=found[:1]), to_moment(column, found[1])
            folds.append((column, new))
        rows, keys = self._relation(node.input), self._items(node.keys, is_one_to_one)
        self._define([column for column, _ in folds], uses)
        return replace(node, input=rows, keys=keys, folds=tuple(folds))

    def _items(
        self, items: Sequence[tuple[Column, Expr]], may_lift: Callable[[Expr], bool]
    ) -> tuple[tuple[Column, Expr], ...]:
        changed, uses = [], dict[Column, Expr]()
        for column, expr in items:
            value = self._visit(expr)
            if not ((found := reading_of(value)) and may_lift(value) and free_columns(value)):
                if expr == column != value:  # one name must not stand for both the reading and the moment
                    uses[column] = build.new_column(column.type, column.name)
                changed.append((cast(Column, uses.get(column, column)), value))
                continue
            reading, zone = found
            changed.append((column, reading))
            if value.op == "from_zone":
                uses[column] = to_moment(_marked(column, is_midnight(reading)), zone)
                continue
            changed.append((exact := build.new_column(TIMESTAMPTZ, column.name), value.args[2]))
            uses[column] = replace(value, args=(column, value.args[1], exact))
        self._define([column for column, _ in items], uses)
        return tuple(changed)

    def _define(self, columns: Sequence[Column], uses: Mapping[Column, Expr]) -> None:
        for column in columns:
            self._uses.pop(column, None)
        self._uses |= uses


def _by_day(comparison: Call, zone: TimeZone) -> Expr:
    """A comparison with the start of a varying day, as one between readings of the clock."""
    days = [
        bool((found := reading_of(arg)) and found[1] == zone and is_midnight(found[0]) and free_columns(arg))
        for arg in comparison.args
    ]
    keeps_order = (all(days) and zone.keeps_days) or (any(days) and zone.keeps_midnights)
    if not (keeps_order and len(days) == 2 and all(map(free_columns, comparison.args))):
        return comparison
    return replace(comparison, args=tuple(to_reading(it, zone, by_day=True) for it in comparison.args))


def _marked(column: Column, is_midnight: bool) -> Expr:
    return build.apply("midnight", column) if is_midnight else column


def _without_marks(node: Any) -> Any:
    return node.args[0] if type(node) is Call and node.op == "midnight" else node


def with_plain_comparisons(tree: Relation) -> Relation:
    """The folded tree, with a constant put on the clock wherever that spares converting each row.

    Ranges of days, grains and indexes all need to see the column itself.
    """
    return _lowered(tree, _compared)


def _compared(node: Any) -> Any:
    if type(node) is not Call or node.op not in SYMBOLS:
        return node
    varying = [arg for arg in node.args if not isinstance(arg, Literal)]
    if len(varying) != 1 or not (found := reading_of(varying[0])):
        return node
    reading, zone = found
    args: list[Expr] = []
    for arg in node.args:
        if not isinstance(arg, Literal):
            args.append(reading)
        elif not isinstance(arg.value, datetime):
            args.append(arg)
        elif 1 < arg.value.year < 9999 and _has_one_reading(arg.value, zone):
            args.append(Literal(arg.type, zone.local(arg.value)))
        else:
            return node
    return replace(node, args=tuple(args))


def _has_one_reading(moment: datetime, zone: TimeZone) -> bool:
    """Whether one reading stands for the moment and for no other, not even one that the clock skipped."""
    readings = {moment + offset for offset in zone.offsets_near(moment)}
    return [it for it in readings if zone.moment(it) == moment] == [zone.local(moment)] and zone.is_plain(
        zone.local(moment)
    )


def _lowered(tree: N, change: Callable[[Any], Any]) -> N:
    """`rewrite`, which keeps shared parts shared."""

    def visit(node: Any) -> Any:
        if id(node) not in done:
            done[id(node)] = change(map_children(node, visit))
        return done[id(node)]

    done: dict[int, Any] = {}
    changed: N = visit(tree)
    return changed
