"""The usual route: independent noise for each step, with stored answers used again."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache

import numpy as np

from accountant.errors import KeyConflict
from accountant.generalisation import Certificate, NoCertificate, certify
from accountant.publications import with_seen
from adapters import build
from adapters.base import obeying
from adapters.tree import Fold, Relation, Scan
from adapters.types import BIGINT, DOUBLE
from adapters.walk import walk
from gateway.answer.batch_answers import BatchAnswers, batch_answers, bound_in
from gateway.answer.bills import Bill
from gateway.answer.clarity import foreseen
from gateway.answer.delays import Spending, spending_of
from gateway.answer.explain import Foreseen, explain
from gateway.answer.route import Draws, Overtaken, PlannedStatement, Provenance, Route, filled
from gateway.answer.tables import EstimatedTable
from gateway.barrier import HEAD_BYTES, Axis, Cells, Strategy, load_of, pack, time_of, timed_tables, unpack
from gateway.mechanisms.contribution_bounds import BoundQuery
from gateway.mechanisms.partition_selection import released_keys
from gateway.plan.filing import filing
from gateway.plan.model import Plan, QueryBatch, Step, Table
from gateway.plan.planner import plan
from gateway.plan.reuse import DrawPlan, plan_draws, readings
from gateway.queries.objects import Allocation, FoundBound, Query, StrategyContext, ValueQuery
from gateway.queries.relation import Grouping, Released
from gateway.queries.statistical import StatisticalQuery
from gateway.result import Notice, Quote
from gateway.settings import Settings


class IndependentNoise(Route):
    def __init__(self, statement: PlannedStatement, drawn: Plan | None = None) -> None:
        """`drawn` is what to measure, if that is not the statement's own plan."""
        super().__init__(statement)
        self._plan, self._draw_plan, self._is_paid = drawn or statement.plan, DrawPlan({}, {}), False
        if self._plan.allocations:
            with self.gate.shelf() as shelf:
                self._draw_plan = plan_draws(self._plan, shelf, self.gate.load)
        self._readings = readings(self._plan)
        self._answers = dict(self._draw_plan.stored)  # only ever what the ledger has stored

    def due(self) -> list[QueryBatch]:
        return [batch for batch in self._plan.batches if self._unanswered(batch)]

    def spending(self) -> Spending:
        return spending_of(self._plan, self.statement.context.budget)

    def quote(self) -> Quote:
        warnings = list(foreseen(self.statement.plan, self.settings, cache(self._stored_rows)))
        price = self.bill().price(self.gate, waits=self.private_runs())
        return explain(self.statement, self._plan, self._draw_plan, price, self.foreseen(), warnings)

    def private_runs(self) -> int:
        return int(bool(self.due()))

    def foreseen(self) -> Mapping[QueryBatch, Foreseen]:
        """For the batches that are not drawn as they stand."""
        return {}

    def _stored_rows(self, table: str) -> float | None:
        """The table's noisy `count(*)`, if this budget has it."""
        count = (build.new_column(BIGINT), Fold("count"))
        tree = Grouping(
            Scan(table, ()), (), (count,), (build.new_column(DOUBLE),), ((),), build.new_column(BIGINT)
        )
        if timed_tables(table, self.statement.context.schema):
            return None
        counting = plan(build.keep(tree, count[:1]), replace(self.statement.context, settings=Settings()))
        route = IndependentNoise(replace(self.statement, plan=counting))
        if route.due():
            return None
        (found,) = route.measure(counting.tables[0], ()).values()
        return max(float(noisy.totals[0]) for noisy in found.totals.values())

    def run(self) -> list[EstimatedTable]:
        self.draw()
        with obeying(self.statement.public.control):
            return self.statement.once(("estimates", self.identity()), super().run)

    def draw(self) -> None:
        keys = frozenset(draw.key.text for draws in self._draw_plan.draws.values() for draw in draws)

        def collect() -> None:
            self._answers |= self.gate.collect(keys.difference(self._answers))

        def read() -> None:
            collect()
            self._draw_all()

        while due := keys.difference(self._answers):
            draws = Draws(keys, due, not self.gate.is_live, self._tables_read() > 0)
            if self.statement.ticket.fly(draws, self.pay, read):
                break
            collect()

    def _tables_read(self) -> int:
        """How many tables, from the first on, must be estimated for the due batches to be drawn."""
        nodes = (node for batch in self.due() for node in walk(batch.rows))
        return max((node.number + 1 for node in nodes if isinstance(node, Released)), default=0)

    def _draw_all(self) -> None:
        """The private run. Others wait for it, so it estimates no more than it must."""
        needed, earlier = self._tables_read(), list[EstimatedTable]()
        with np.errstate(all="ignore"):
            for table in self._plan.tables:
                for batch in table.batches:
                    if self._unanswered(batch):
                        self._release(batch, filled(batch.rows, earlier))
                self._require_one_load()
                if len(earlier) < needed:
                    earlier.append(self.estimate(table, self.measure(table, earlier)))

    def _require_one_load(self) -> None:
        if len(self._loads(self._readings)) > 1:
            raise Overtaken

    def identity(self) -> Hashable:
        if any(table.units is not None for table in self._plan.tables):
            return super().identity()  # population margins depend on the budget's balance
        keys = ([draw.key.text for draw in draws] for draws in self._draw_plan.draws.values())
        return tuple(tuple((key, self._answers[key]) for key in of_step) for of_step in keys)

    def pay(self) -> None:
        if self._is_paid:
            return
        due = tuple(self.due())  # on a live source, each statement is a load, and makes its own check
        self.statement.once(("check", self.gate.load, due), lambda: self.statement.check(due))
        self.statement.check_room()
        try:
            self.bill().pay(self.gate, self.statement.request)
        except KeyConflict as conflict:
            raise Overtaken from conflict
        self._is_paid = True

    def bill(self) -> Bill:
        bill = Bill(self._draw_plan.costs, {draw.key.text: draw.key.stem for draw in self._draw_plan.due})
        for batch in self._plan.batches:
            for key, (query, allocation) in self._unanswered(batch).items():
                bill.filings[key] = filing(query, allocation, batch, self.statement.context)
                bill.days[key] = batch.days
                # A key without an exposure, as under private keys, voids the bound behind population margins.
                cells = None if batch.axes is None or batch.days.spans else Cells(batch.axes).count
                if cells is not None and (exposure := query.exposure(allocation, cells)):
                    bill.exposures[key] = exposure
        return bill

    def measure(self, table: Table, earlier: Sequence[EstimatedTable]) -> dict[QueryBatch, BatchAnswers]:
        self._require_one_load()
        certificate = "" if table.units is None else self._certificate(self._plan.tables[table.units])
        draws = self._draw_plan.draws
        return {
            one: batch_answers(one, self._plan, draws, self._answers, certificate) for one in table.batches
        }

    def provenance(self) -> Provenance:
        counts = (self._plan.tables[table.units] for table in self._plan.tables if table.units is not None)
        steps = (step for table in counts for step in table.batches[0].steps.values())
        counted = any(draw.allocation for step in steps for draw in self._draw_plan.draws[step])
        paid_once = [
            Notice("the price includes a noisy count of people, which population margins need once")
        ] * counted
        return Provenance(
            (*self._borrowed(), *paid_once),
            replayed=not (self._draw_plan.due or any(receipt.entry for receipt in self.gate.receipts)),
            reused=bool(self._draw_plan.stored),
            repeatable=True,
            read_at=self._read_at(),
        )

    def _loads(self, steps: Iterable[Step]) -> set[str]:
        """Of their answers so far. The first answer to be stored wins, and may be another process's."""
        keys = (draw.key.text for step in steps for draw in self._draw_plan.draws[step])
        return {load_of(self._answers[key][:HEAD_BYTES]) for key in keys if key in self._answers}

    def _borrowed(self) -> Iterator[Notice]:
        """The warning that the keys or the limits were found on another load than the values."""
        # A standing statement's limits are meant to come from earlier, and their batch has no values.
        batches = [batch for batch in self._plan.batches if batch.values or batch.selection]
        own = self._loads(self._readings)
        keys = self._loads(batch.steps[batch.selection] for batch in batches if batch.selection)
        limits = self._loads(batch.steps[bound] for batch in batches for bound in batch.bounds)
        left_out = ["groups that are new in the data"] * bool(keys - own)
        left_out += ["what people now add beyond the earlier limit for one person"] * bool(limits - own)
        if left_out:
            yield Notice(
                "this statement was interrupted, and the data was loaded again before it finished, "
                f"so the answer and its margins leave out {', and '.join(left_out)}",
                "For a fresh answer, ask at a higher price with SET gateway.epsilon.",
                warning=True,
            )

    def _read_at(self) -> datetime | None:
        loads = self._loads(self._readings) - (set() if self.gate.is_live else {self.gate.load})
        return self._draw_plan.read_at or min(filter(None, map(time_of, loads)), default=None)

    def _release(self, batch: QueryBatch, rows: Relation) -> None:
        """Release the batch in stages, such as keys, bounds and values. Each is stored before the next."""
        keys = tuple(batch.columns[key] for key in batch.keys)
        cells = None if batch.axes is None else Cells(batch.axes)

        def found(query: StatisticalQuery) -> FoundBound:
            return bound_in(batch, BoundQuery.for_(query), lambda vote: self._answer(batch.steps[vote]))

        while due := self._unanswered(batch):
            waiting = {batch.steps[query] for query, _ in due.values()}
            if cells is None and batch.selection and (step := batch.steps[batch.selection]) not in waiting:
                cells = Cells((Axis(keys, released_keys(unpack(self._answer(step)), keys), None),))
            queries = [query for query, _ in due.values()]
            context = StrategyContext(
                rows, batch.columns, keys, cells or Cells(()), bool(cells), queries, found
            )
            self._answers |= self.gate.release(
                {
                    key: _strategy(query, context, allocation)
                    for key, (query, allocation) in due.items()
                    if waiting.isdisjoint(batch.steps[query].needs)
                }
            )

    def _unanswered(self, batch: QueryBatch) -> dict[str, tuple[Query, Allocation]]:
        return {
            draw.key.text: (query, draw.allocation)
            for query, step in batch.steps.items()
            for draw in self._draw_plan.draws[step]
            if draw.allocation and draw.key.text not in self._answers
        }

    def _answer(self, step: Step) -> bytes:
        """The stored answer of a step with a single draw."""
        (draw,) = self._draw_plan.draws[step]
        return self._answers[draw.key.text]

    def _certificate(self, units: Table) -> Certificate | str:
        """The population certificate for every release on this budget, this statement's too; or why not."""
        if self.gate.standing.has_renewed:
            return "this budget has renewed, so its balance is not all that it has spent"
        count = unpack(self._answer(*units.batches[0].steps.values()))
        confidence = float(self.settings.confidence)
        with self.gate.shelf() as shelf:
            account = with_seen(shelf.page, self.gate.standing.balance)
        try:
            return certify(account, count["totals"][0], count["deviation"], confidence)
        except NoCertificate as error:
            return str(error)


def _strategy(query: Query, context: StrategyContext, allocation: Allocation) -> Strategy:
    if isinstance(query, ValueQuery):
        query.check_groups(context.cells.count)
        if None in map(context.limit, query.bounds_needed):
            return pack({})  # nothing limits one person, so nothing is read
    return (yield from query.release(context, allocation))
