"""Widening time ranges to whole periods of a column's grain, so that a moving range is seldom new."""

from __future__ import annotations

from datetime import date, datetime, time, timedelta
from typing import Any, cast

from adapters import build
from adapters.tree import Call, Column, Expr, Literal, Project, Relation, Scan
from adapters.types import Kind
from adapters.walk import rewrite, walk
from gateway.plan.caveats import Caveats
from gateway.policy.schema import Schema
from gateway.sql.time_zones import TimeZone

_LENGTHS = {  # at least one period, and less than two
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=31),
    "quarter": timedelta(days=92),
    "year": timedelta(days=366),
}


def snapped(tree: Relation, schema: Schema, caveats: Caveats, zones: tuple[TimeZone, TimeZone]) -> Relation:
    """`zones` are the session's, whose periods a moment takes, and the policy's, whose clock it is on."""
    grains: dict[Expr, str] = {}
    for node in reversed(list(walk(tree))):
        if isinstance(node, Scan) and not schema[node.table].public:
            grains |= {
                c: grain for c, name in node.fields if (grain := schema[node.table].column(name).grain)
            }
        elif isinstance(node, Project) and grains:
            grains |= {
                c: grains[expr] for c, expr in node.items if isinstance(expr, Column) and expr in grains
            }

    def snap(node: Any) -> Any:
        match node:
            case Call(op="lt" | "le" | "gt" | "ge", args=(operand, Literal(value=date() as edge))):
                widened = (
                    isinstance(operand, Call) and operand.op == "cast" and operand.type.kind is Kind.TIMESTAMP
                )
                column = operand.args[0] if isinstance(operand, Call) and widened else operand
                if isinstance(column, Column) and column in grains and 1 < edge.year < 9999:
                    if column.type.zoned and zones[0] != zones[1] and isinstance(edge, datetime):
                        return _snap_in(*zones, node, column, edge, grains[column], caveats)
                    return _snap(node.op, column, edge, grains[column], caveats)
        return node

    return rewrite(tree, snap) if grains else tree


def _snap_in(
    zone: TimeZone, stored: TimeZone, test: Call, column: Column, edge: datetime, grain: str, caveats: Caveats
) -> Expr:
    if period_start(edge, grain) == edge and test.op in ("ge", "lt"):
        return test  # whole periods of the policy's zone
    snapped = _snap(test.op, column, zone.local(stored.moment(edge)), grain, caveats)
    boundary = cast(datetime, cast(Literal, snapped.args[1]).value)
    return build.holds(snapped.op, column, Literal(column.type, stored.local(zone.moment(boundary))))


def _snap(op: str, column: Column, edge: date, grain: str, caveats: Caveats) -> Call:
    is_date, is_start = column.type.kind is Kind.DATE, op in ("gt", "ge")
    moment = edge if isinstance(edge, datetime) else datetime.combine(edge, time())
    if not is_date and op in ("gt", "le") and moment.time() == time.max:  # as for max(time) of a sealed table
        op, moment = "ge" if is_start else "lt", moment + timedelta.resolution
    if is_date:  # the first day that is in the range, or the first that is past it
        day = period_start(moment, "day")
        moment = day + timedelta(days=day < moment or op in ("gt", "le"))
    boundary = period_start(moment, grain)
    if not is_start and boundary < moment:
        boundary = next_period(boundary, grain)
    value = boundary.date() if is_date else boundary
    if boundary != moment or (not is_date and op in ("gt", "le")):
        caveats.add(
            f"the range of {column.name} is widened to whole {grain}s: "
            f"{'from' if is_start else 'before'} {value}",
            f"The policy asks for that, so that a moving range is paid for only once each {grain}.",
        )
    return build.holds("ge" if is_start else "lt", column, Literal(column.type, value))


def next_period(start: datetime, grain: str) -> datetime:
    return period_start(start + _LENGTHS[grain], grain)


def period_start(moment: datetime, grain: str) -> datetime:
    """
    >>> str(period_start(datetime(2026, 8, 15, 9, 30), "quarter"))
    '2026-07-01 00:00:00'
    """
    if grain in ("minute", "hour"):
        return moment.replace(minute=moment.minute if grain == "minute" else 0, second=0, microsecond=0)
    day = datetime.combine(moment, time())
    if grain in ("day", "week"):
        return day - timedelta(days=day.weekday() if grain == "week" else 0)
    months = {"month": 1, "quarter": 3, "year": 12}[grain]
    return day.replace(month=day.month - (day.month - 1) % months, day=1)
