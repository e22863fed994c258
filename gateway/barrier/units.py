"""Giving every private row exactly one unit.

The claim: the rows that `with_units` gives one unit are a function of that unit's source rows and of
public data, and of nothing else. It holds for any tree, whatever the binder thought the tree meant,
because the unit is added to every join, subquery, grouping and window here.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from adapters import build
from adapters.tree import (
    ROW_ID,
    UNIT_ID,
    Aggregate,
    Column,
    Expr,
    Filter,
    Join,
    Node,
    Project,
    Relation,
    Rows,
    Scan,
    Series,
    SetOperation,
    Sort,
    Subquery,
    Window,
)
from adapters.types import BIGINT, Kind
from adapters.walk import map_children
from gateway.barrier.days import Span
from gateway.barrier.order_independence import order_independent
from gateway.errors import Refused
from gateway.policy.schema import Schema

N = TypeVar("N", bound=Node)


@dataclass(frozen=True, slots=True)
class Unit:
    column: Column  # never NULL, and never named by the analyst's expressions
    entity: tuple[str, str]
    most_rows: int | None = None  # that one unit can have, whatever the data
    usual_rows: int | None = None  # that a unit has at most, if within `max_rows` in each of the `tables`
    tables: frozenset[str] = frozenset()

    def joined(self, other: Unit | None) -> Unit:
        """After an inner or left join. A public side may match any number of times."""
        if other is None or self.usual_rows is None or other.usual_rows is None:
            return Unit(self.column, self.entity)
        return Unit(
            self.column, self.entity, None, self.usual_rows * other.usual_rows, self.tables | other.tables
        )


@dataclass(frozen=True, slots=True, eq=False)
class UnitRelation:
    """A relation with each row's unit in a column. Only `with_units` makes one."""

    relation: Relation
    unit: Unit


def with_units(
    tree: Relation, schema: Schema, spans: Mapping[str, Span] | None = None, stored: Collection[str] = ()
) -> UnitRelation:
    """Every scan of a table with a `time` is cut to that table's span. The `stored` tables have `UNIT_ID`."""
    relation, unit = _UnitPass(schema, spans or {}, stored).relation(order_independent(tree))
    if unit is None:
        raise _across_people("a query whose rows belong to nobody", None)
    return UnitRelation(relation, unit)


class _UnitPass:
    def __init__(self, schema: Schema, spans: Mapping[str, Span], stored: Collection[str]) -> None:
        self.schema, self.spans, self.stored = schema, spans, stored

    def relation(self, node: Relation) -> tuple[Relation, Unit | None]:
        """The relation with its unit as one more column; no unit means that it reads nothing private."""
        match node:
            case Scan() if not self.schema[node.table].public:
                return self._scan(node)
            case Scan() | Rows() | Series():
                return self._tied(node, None), None
            case Join():
                return self._join(node)
            case SetOperation():
                return self._set_operation(node)
            case Filter() | Project() | Aggregate() | Window() | Sort():
                source, unit = self.relation(node.input)
                tied = replace(self._tied(node, unit), input=source)
                return tied if unit is None else _per_unit(tied, unit.column), unit
        raise _across_people(type(node).__name__, None)

    def _scan(self, node: Scan) -> tuple[Relation, Unit]:
        table = self.schema[node.table]
        if table.time is None:
            return self._owned(node)
        if table.name not in self.spans:
            raise Refused(f'"{table.name}" grows by the day, and this way of answering cannot read it')
        time = build.new_column(table.column(table.time).type)
        rows, unit = self._owned(replace(node, fields=(*node.fields, (time, table.time))))
        rows = build.keep(Filter(rows, self.spans[table.name].holds(time)), (*node.columns, unit.column))
        return rows, replace(unit, usual_rows=None)  # listing those who have more would read all history

    def _owned(self, node: Scan) -> tuple[Relation, Unit]:
        table = self.schema[node.table]
        if table.via is not None:
            link = build.new_column(table.column(table.via.column).type)
            key = build.new_column(self.schema[table.via.table].column(table.via.key).type)
            parent, unit = self._scan(Scan(table.via.table, ((key, table.via.key),)))
            if table.name in self.stored:
                scan = Scan(node.table, (*node.fields, (unit.column, UNIT_ID)))
                return Filter(scan, build.present(unit.column)), unit.joined(None)
            child = Scan(node.table, (*node.fields, (link, table.via.column)))
            joined = Join("inner", child, parent, build.holds("eq", link, key))
            return build.keep(joined, (*node.columns, unit.column)), unit.joined(None)
        if table.unit is None:  # a row's place says nothing about the rows of another table
            unit = Unit(build.new_column(BIGINT), ("row of", table.name), most_rows=1)
            return Scan(node.table, (*node.fields, (unit.column, ROW_ID))), unit
        id_type = table.column(table.unit).type
        unit = Unit(
            build.new_column(BIGINT if id_type.kind is Kind.INTEGER else id_type), ("unit", str(table.entity))
        )
        unit = replace(unit, usual_rows=table.max_rows, tables=frozenset([table.name]))
        scan = Scan(node.table, (*node.fields, (unit.column, table.unit)))
        return Filter(scan, build.present(unit.column)), unit

    def _join(self, node: Join) -> tuple[Relation, Unit | None]:
        (left, first), (right, second) = self.relation(node.left), self.relation(node.right)
        if (first is None and second and node.kind != "inner") or (
            second is None and first and node.kind == "full"
        ):
            raise _across_people(
                "an outer join that keeps public rows without a private match", node.position
            )
        unit = first or second
        condition = self._tied(node.condition, unit)
        if first and second:
            condition = build.all_of([condition, _same(first, second, node.position)])
        joined = Join(node.kind, left, right, condition)
        if first and second and node.kind == "full":
            either = build.new_column(first.column.type)
            merged = build.extend(joined, [(either, build.apply("coalesce", first.column, second.column))])
            return merged, Unit(either, first.entity)
        return joined, first.joined(second) if first else second and second.joined(None)

    def _set_operation(self, node: SetOperation) -> tuple[Relation, Unit | None]:
        private = [self.relation(part) for part in node.inputs]
        units = [unit for _, unit in private if unit]
        if not units:
            return replace(node, inputs=tuple(relation for relation, _ in private)), None
        if len(units) < len(private):
            raise _across_people(f"{node.operator.upper()} of private and public rows", node.position)
        parts = []
        for part, (relation, _), unit in zip(node.inputs, private, units, strict=True):
            _same(units[0], unit, node.position)
            parts.append(build.keep(relation, (*part.columns, unit.column)))
        merged = Unit(build.new_column(units[0].column.type), units[0].entity)
        return SetOperation(node.operator, tuple(parts), (*node.outputs, merged.column)), merged

    def _tied(self, node: N, unit: Unit | None) -> N:
        """The node, with every subquery of its own expressions confined to the unit's rows."""

        def confine(part: Any) -> Any:
            if not isinstance(part, Scan) or self.schema[part.table].public:
                return map_children(part, confine)
            if unit is None:
                raise _across_people("a subquery that tests private rows for each public one", part.position)
            scan, inner = self._scan(part)
            return build.keep(Filter(scan, _same(unit, inner, part.position)), part.columns)

        def visit(part: Any) -> Any:
            if isinstance(part, Subquery):
                return confine(part)
            return part if isinstance(part, Relation) else map_children(part, visit)

        return confine(node) if isinstance(node, Subquery) else map_children(node, visit)


def _per_unit(node: Relation, unit: Column) -> Relation:
    match node:
        case Filter():
            return node
        case Project():
            return replace(node, items=(*node.items, (unit, unit)))
        case Aggregate():
            return replace(node, keys=(*node.keys, (unit, unit)))
        case Window():
            return replace(node, over=replace(node.over, partition=(*node.over.partition, unit)))
    raise _across_people("LIMIT", getattr(node, "position", None))


def _same(first: Unit, second: Unit, position: int | None) -> Expr:
    if first.entity != second.entity or first.column.type != second.column.type:
        raise Refused(
            "these tables protect different entities, so their rows cannot be combined",
            hint="Aggregate each table on its own, and combine the results.",
            position=position,
        )
    return build.holds("eq", first.column, second.column)


def _across_people(what: str, position: int | None) -> Refused:
    return Refused(f"{what} cannot be answered privately", position=position)
