"""One statement, from its bound tree to its result: plan, release, and finish in the workbench."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from operator import itemgetter
from typing import Any

from accountant import Accountant, Receipt, Request, Standing
from adapters.base import Control
from adapters.duckdb.expressions import from_engine
from adapters.duckdb.relations import render
from adapters.tree import Column, Data, Project, Relation, Rows
from adapters.types import Kind, Row
from adapters.walk import rewrite
from gateway.estimates import notices
from gateway.estimates.tables import Tabulated, tabulate
from gateway.plan.model import Plan
from gateway.plan.reuse import Order
from gateway.queries.relation import Released
from gateway.release import Engine, Release
from gateway.result import Notice, Result, ResultColumn
from gateway.workbench import Workbench

_CONVERTED = (Kind.INTERVAL, Kind.ARRAY)


@dataclass(frozen=True, slots=True)
class PublicEngine:
    """Runs trees that read nothing private."""

    workbench: Workbench
    control: Control

    def rows(self, tree: Relation) -> list[Row]:
        if (direct := _picked(tree)) is not None:
            return direct
        rows, types = self.workbench.run(render(tree), self.control), [column.type for column in tree.columns]
        if not types:
            return [()] * len(rows)
        if any(type.kind in _CONVERTED for type in types):
            return [tuple(map(from_engine, row, types)) for row in rows]
        return rows

    def check(self, tree: Relation) -> None:
        if _picked(tree) is None:
            self.workbench.check(render(tree), self.control)


def _picked(tree: Relation) -> list[Row] | None:
    """The rows of a tree that only picks and renames columns of given rows; None for any other tree."""
    wanted: list[Any] = list(tree.columns)
    while isinstance(tree, Project):
        items = dict(tree.items)
        wanted, tree = [items[column] for column in wanted], tree.input
        if not all(isinstance(expr, Column) for expr in wanted):
            return None
    if not isinstance(tree, Rows):
        return None
    places = [tree.outputs.index(column) for column in wanted]
    if len(places) < 2:
        return [tuple(row[place] for place in places) for row in tree.data.rows]
    return list(map(itemgetter(*places), tree.data.rows))


@dataclass(frozen=True, slots=True)
class Answer:
    """A result, apart from the notices that depend on the budget at the time."""

    result: Result
    margins: str | None  # None if it needed no noise

    def told(self, standing: Standing, share: Fraction, *, replayed: bool) -> Result:
        if self.margins is None:
            return self.result
        spent = notices.spending(self.margins, share, standing, replayed=replayed)
        return replace(self.result, notices=(*self.result.notices, *spent), replayed=replayed)


class Answering:
    def __init__(
        self,
        plan: Plan,
        order: Order,
        engine: Engine,
        accountant: Accountant,
        public: PublicEngine,
        standing: Standing,
    ) -> None:
        self._plan, self._order, self._public = plan, order, public
        self._release = Release(order, engine, accountant, standing, public.control)

    @property
    def receipt(self) -> Receipt | None:
        return self._release.receipt

    def check(self) -> None:
        """Raise whatever could refuse the statement later, while that is still free."""
        blank = {
            number: _blank_rows(bool(table.key_labels)) for number, table in enumerate(self._plan.tables)
        }
        for measurement in self._plan.measurements:
            if measurement.steps:
                self._release.check(_filled(measurement.rows, blank))
        self._public.check(_filled(self._plan.result, blank))

    def run(self, request: Request, columns: tuple[ResultColumn, ...], confidence: Fraction) -> Answer:
        plan, release = self._plan, self._release
        if self._order.costs:
            self.check()
            release.pay(request)
        released: list[Tabulated] = []
        rows: dict[int, Any] = {}
        told: list[Notice] = [*plan.notices]
        for number, table in enumerate(plan.tables):
            for measurement in table.measurements:
                release.measure(measurement, partial(_filled, measurement.rows, rows))
            released.append(tabulate(table, plan, self._order, release.answers, float(1 - confidence)))
            rows[number] = released[-1].rows
            told += notices.choices_made(table, released[-1])

        found = self._public.rows(_filled(plan.result, rows))
        margins = _margins(found, plan)
        values = found if margins is None else [row[: len(columns)] for row in found]
        result = Result(columns, values, tuple(dict.fromkeys(told)), margins, float(confidence))
        return Answer(
            result, notices.margins_text(plan.tables, released, confidence) if plan.prices else None
        )


def _blank_rows(several: bool) -> int:
    return 2 if several else 1


def _filled(tree: Relation, released: Mapping[int, list[Row] | int]) -> Relation:
    """The tree with rows in place of each `Released`. A number stands for that many rows of NULLs."""

    def fill(node: Any) -> Any:
        if not isinstance(node, Released):
            return node
        rows = released[node.number]
        return Rows(
            node.outputs, Data([(None,) * len(node.outputs)] * rows if isinstance(rows, int) else rows)
        )

    return rewrite(tree, fill) if released else tree


def _margins(rows: Sequence[Row], plan: Plan) -> list[tuple[Any, ...]] | None:
    if not any(plan.margins):
        return None
    places = [margin and plan.result.columns.index(margin) for margin in plan.margins]
    columns = ([None] * len(rows) if place is None else map(itemgetter(place), rows) for place in places)
    return list(zip(*columns, strict=True))
