"""The margins that typical queries will have. The planner gives them, so no row is read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from accountant import Budget
from accountant.rules import RULES
from adapters.tree import Expr, Relation
from adapters.types import Row, Value
from gateway.admin.check.names import as_typed
from gateway.answer.explain import expected_margin
from gateway.caller import utc_now
from gateway.errors import Refused
from gateway.plan.model import Plan, PlanContext
from gateway.plan.planner import plan
from gateway.policy.schema import Schema, TableSchema, identifying_columns
from gateway.settings import Settings
from gateway.sql.bind import bind
from gateway.sql.constant_folding import fold
from gateway.sql.parse import parse

_RISK = float(1 - Settings().confidence)
_NOTABLY = 0.95  # of a margin: a smaller gain is not worth a change of rule


def expected_errors(
    schema: Schema, budget: Budget, cap: Budget, *, is_timed: bool = False
) -> Iterator[tuple[str, str]]:
    """Each typical query, with its margin or the reason why it is refused."""
    for table in schema.values():
        for sql in () if table.public else _typical_queries(schema, table):
            try:
                planned = _planned(sql, schema, budget, cap, is_timed=is_timed)
            except Refused as refusal:
                yield sql, f"refused: {refusal.message}"
                continue
            part = planned.tables[-1].sets[0]
            yield sql, expected_margin(part.estimators[0], part.batch, planned, _RISK) or "none"


def better_rule(budget: Budget, cap: Budget) -> tuple[str, float] | None:
    """Another composition rule under which a count's margin is notably smaller, and the ratio of the two."""
    margins = {
        rule: _count_margin(replace(budget, rule=rule), replace(cap, rule=rule))
        for rule in RULES
        if rule == "basic" or (budget.delta and cap.delta)
    }
    best = min(margins, key=margins.__getitem__)
    ratio = margins[best] / margins[budget.rule]
    return (best, ratio) if ratio < _NOTABLY else None


def _count_margin(budget: Budget, cap: Budget) -> float:
    schema = {"t": TableSchema("t", (), entity="person", max_rows=1)}
    (price,) = _planned("SELECT count(*) FROM t", schema, budget, cap).allocations.values()
    return price.noise.deviation(1) * price.noise.tail(_RISK / 2)


def _typical_queries(schema: Schema, table: TableSchema) -> Iterator[str]:
    keys = identifying_columns(schema, table)
    columns = [column for column in table.columns if column.name not in keys]
    source = f"FROM {as_typed(table.name)}"
    yield f"SELECT count(*) {source}"
    if table.unit and table.max_rows != 1:
        yield f"SELECT count(DISTINCT {as_typed(table.unit)}) {source}"
    if group := next((column for column in columns if column.values), None):
        yield f"SELECT {as_typed(group.name)}, count(*) {source} GROUP BY 1"
    bounded = [it for it in columns if it.type.is_number and None not in (it.low, it.high) and not it.values]
    for place, column in enumerate(bounded[:3]):
        yield from (
            f"SELECT {name}({as_typed(column.name)}) {source}" for name in ("sum", "avg")[place > 0 :]
        )


def _planned(sql: str, schema: Schema, budget: Budget, cap: Budget, *, is_timed: bool = False) -> Plan:
    def no_engine(_: Relation | Sequence[Expr]) -> list[Row]:
        raise Refused("it cannot be planned without an engine")

    def no_constants(constants: Sequence[Expr]) -> Sequence[Value]:
        return no_engine(constants)

    tree = fold(bind(parse(sql).tree, schema, schema, []).relation, (), utc_now(), no_constants)
    return plan(tree, PlanContext(schema, Settings(), budget, cap, str, no_engine, is_timed=is_timed))
