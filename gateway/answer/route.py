"""The `Route` interface, for each way to get a statement's noisy numbers, and the values that it takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from accountant import Request
from adapters.base import checkpoint, obeying
from adapters.tree import Data, Relation, Rows
from adapters.types import Row
from adapters.walk import rewrite
from gateway.answer.batch_answers import BatchAnswers
from gateway.answer.common import CommonWork
from gateway.answer.delays import Spending, check_wait, spending_of
from gateway.answer.tables import EstimatedTable, estimate
from gateway.barrier import Gate
from gateway.models.publication import Publication
from gateway.plan.model import Plan, PlanContext, QueryBatch, Table
from gateway.queries.relation import Released
from gateway.result import Notice, Quote
from gateway.util.cache import Cache
from gateway.util.digest import digest
from gateway.util.waiting import Turns
from gateway.workbench.public import PublicEngine

if TYPE_CHECKING:
    from gateway.answer.flights import Ticket

T = TypeVar("T")


class Overtaken(Exception):
    """Another statement on the budget has just paid for the same draws. Starting again makes use of them."""


@dataclass(frozen=True, slots=True)
class Draws:
    """The keys of a statement's draws."""

    keys: frozenset[str]
    due: frozenset[str]  # those without an answer
    are_shared: bool  # with other budgets that pay for them
    reads_tables: bool  # whether drawing takes the estimates of the statement's earlier tables

    @property
    def worked_on(self) -> frozenset[str]:
        """The keys that the statement's private run may spend time on."""
        return self.keys if self.reads_tables else self.due

    @property
    def name(self) -> str:
        """A name that stays the same when the statement is sent again on the same charge."""
        return digest(" ".join(sorted(self.keys)))[:16]


@dataclass(frozen=True, slots=True)
class PlannedStatement:
    """A plan, with what it was planned from and what it is answered with."""

    plan: Plan
    context: PlanContext
    request: Request
    gate: Gate
    public: PublicEngine
    models: Cache[Any]  # what the mechanisms with a state work out from stored answers
    turns: Turns
    ticket: Ticket
    common: CommonWork
    publications: Mapping[str, Publication] = field(default_factory=dict)  # of the tables that it reads

    @property
    def risk(self) -> float:
        """The chance that a margin misses."""
        return float(1 - self.context.settings.confidence)

    @property
    def full_price(self) -> Fraction:
        """The share of the budget that it would cost with independent noise, and nothing stored."""
        budget, parts = self.context.budget, self.plan.allocations.values()
        return budget.total(cost for part in parts if not part.once for cost in part.costs) / budget.capacity

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        return self.common.once(key, self.public.control, work)

    def check(self, batches: Sequence[QueryBatch]) -> None:
        """Raise whatever could refuse it later, while that is still free. `batches` are to be read."""
        with obeying(self.public.control):
            for batch in batches:
                self.gate.check(self.blanked(batch.rows), batch.days)
            self.public.check(self.blanked(self.plan.result.tree))
            check_wait(self, batches)
            checkpoint()  # one that is out of time already is not charged

    def blanked(self, tree: Relation) -> Relation:
        """The tree with NULLs in place of what is not released yet."""

        def blank(node: Released) -> list[Row]:
            return [(None,) * len(node.columns)] * (2 if self.plan.tables[node.number].key_labels else 1)

        return _with_rows(tree, blank)

    def check_room(self) -> None:
        """Refuse, while that is free, a result that the plan alone shows to have no room.

        Nothing is set aside: others could tell from their refusals how long the private run takes.
        """
        if self.public.hold:
            self.public.hold.check(self.plan.least_bytes)


@dataclass(frozen=True, slots=True)
class Provenance:
    """Where a statement's noisy numbers came from."""

    notices: tuple[Notice, ...]
    replayed: bool  # every one of them was stored already
    reused: bool  # something bought earlier served
    repeatable: bool  # asking again is certain to give these very numbers
    read_at: datetime | None  # when the oldest was read, unless that was from the snapshot now served
    published: bool = False


class Route(ABC):
    """One way to get a statement's noisy numbers through the gate."""

    def __init__(self, statement: PlannedStatement) -> None:
        self.statement, self.gate, self.settings = statement, statement.gate, statement.context.settings

    @abstractmethod
    def due(self) -> list[QueryBatch]:
        """The batches that `run` would pay for at once."""

    def spending(self) -> Spending:
        """What its answers cost with nothing stored. Under private timing, that prices its delay."""
        return spending_of(self.statement.plan, self.statement.context.budget)

    @abstractmethod
    def quote(self) -> Quote: ...

    def run(self) -> list[EstimatedTable]:
        """Every table's estimates, once what they need is paid for and measured."""
        tables: list[EstimatedTable] = []
        with np.errstate(all="ignore"):  # NaN stands for NULL, and an infinity for no bound
            for table in self.statement.plan.tables:
                tables.append(self.estimate(table, self.measure(table, tables)))
        return tables

    @abstractmethod
    def measure(self, table: Table, earlier: Sequence[EstimatedTable]) -> dict[QueryBatch, BatchAnswers]:
        """The table's noisy answers. It may read the `earlier` tables, through `filled`."""

    def estimate(self, table: Table, answers: Mapping[QueryBatch, BatchAnswers]) -> EstimatedTable:
        return estimate(table, answers, self.statement.risk)

    def identity(self) -> Hashable:
        """After `run`, routes of one plan with an equal identity have the same estimates."""
        return object()

    @abstractmethod
    def provenance(self) -> Provenance: ...


def filled(tree: Relation, tables: Sequence[EstimatedTable]) -> Relation:
    """The tree with rows in place of each `Released`."""
    return _with_rows(tree, lambda node: tables[node.number].rows(node.details)) if tables else tree


def _with_rows(tree: Relation, rows: Callable[[Released], Sequence[Row]]) -> Relation:
    return rewrite(
        tree, lambda node: Rows(node.columns, Data(rows(node))) if isinstance(node, Released) else node
    )
