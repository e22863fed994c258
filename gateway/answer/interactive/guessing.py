"""What the four mechanisms share: start once, open an epoch, test a guess, and answer by the verdict."""

from __future__ import annotations

import math
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from accountant import BudgetExhausted, StateConflict
from gateway.answer.batch_answers import BatchAnswers
from gateway.answer.explain import ALL_STORED
from gateway.answer.interactive.parts import Part, cannot, name_of, parts_of, table_of
from gateway.answer.route import PlannedStatement, Provenance, Route
from gateway.answer.tables import EstimatedTable
from gateway.barrier import (
    ANSWER_SECONDS,
    PERSON,
    BestTotals,
    Bins,
    Epoch,
    Floats,
    Gate,
    Noise,
    Subtotals,
    Totals,
    noise_for,
    time_of,
    unpack,
)
from gateway.errors import Refused, TooLarge
from gateway.estimates.intervals import Noisy
from gateway.models.totals import WEAKEST_NOISE, all_rows
from gateway.plan.model import QueryBatch, Table
from gateway.result import Notice, Quote
from gateway.util.digest import digest
from gateway.util.figures import figure, percent

FORMAT = 2  # of the states and their answers. Raising it would retire them all.
MAX_TOTALS = 1_000_000
JUST_UNDER = 1 - Fraction(1, 10**9)  # so that rounding a price up keeps it within its part of a budget
Marginals = Sequence[tuple[Bins, Noise]]

_LEAST_THRESHOLD = 0.25  # people; a whole count cannot be guessed better


def state_name(mechanism: str, table: str, *facts: object) -> str:
    """A state lasts while the facts do."""
    return f"{mechanism}/{digest(repr((FORMAT, table, facts)))[:32]}"


class Guessing(Route):
    """A whole statement is one test: its gap is that of the cell that is guessed worst."""

    source: ClassVar[str]  # of the guesses, for notices
    calm_tests: ClassVar[int]  # about how many good guesses pass before noise alone closes an epoch
    one_sided: ClassVar[bool] = False

    def __init__(self, statement: PlannedStatement) -> None:
        super().__init__(statement)
        if self.settings.margin is not None:
            raise cannot(
                statement, "promise a margin", "RESET gateway.margin; EXPLAIN shows the one it gives."
            )
        self.notices: list[Notice] = []
        self.reused = False  # whether something bought earlier serves
        self.table = table_of(statement)
        self.parts = self.asked_parts()
        if (totals := sum(part.totals.cells.count for part in self.parts.values())) > MAX_TOTALS:
            raise TooLarge(
                f"this has {totals:,} counts and sums over its groups, and the limit is {MAX_TOTALS:,}",
                hint="Use coarser groups, or fewer aggregates.",
            )
        self.mechanism, self.budget = str(self.settings.mechanism), statement.context.budget
        self.name = state_name(
            self.mechanism, self.table.name, statement.context.version(self.table.name), *self.prepare()
        )
        self.epochs = self.gate.epochs(self.name)
        self.totals: dict[str, Noisy] = {}
        self._stamped: Mapping[str, Any] = {"load": self.gate.load}  # the stored answer that serves, if any
        self._unchecked, self._replayed = False, True

    @abstractmethod
    def prepare(self) -> Sequence[object]:
        """Refuse what this mechanism cannot answer. Gives the other facts that its state rests on."""

    @abstractmethod
    def guesses(self) -> Mapping[str, Floats] | None:
        """Each part's totals, from public knowledge and stored answers alone."""

    def asked_parts(self) -> dict[str, Part]:
        return parts_of(self.statement)

    def most_parts(self) -> int:
        return len(self.parts)

    def start(self) -> tuple[Totals, Marginals]:
        """What is measured once, before any guess: by default, the number of rows."""
        return all_rows(self.table), [((), noise_for(self.budget, self.one_query()))]

    def start_notes(self) -> Mapping[str, Floats]:
        """Public knowledge to store beside the start."""
        return {}

    def next_epoch(self) -> Epoch | None:
        """The epoch to open next, or None if no more may. By default it costs what an ordinary query does."""
        return Epoch.costing(self.budget, self.one_query())

    def allowance(self) -> float:
        """How many people a good guess may be off by."""
        return 0.0

    def statistics(self) -> Mapping[str, Totals | Subtotals | BestTotals]:
        return {name: part.best or part.totals for name, part in self.parts.items()}

    def notes(self) -> Mapping[str, Floats]:
        """What to store beside a measured answer, in order to learn from it."""
        return {}

    def exhausted(self, denial: BudgetExhausted) -> None:
        """Return to answer unchecked."""
        raise denial

    def one_query(self) -> Fraction:
        budget, epsilon = self.budget, self.settings.epsilon
        if epsilon is None:
            return budget.capacity / budget.queries * JUST_UNDER
        return self.statement.full_price * budget.capacity

    def stored(self, *keys: str | None) -> list[dict[str, Any]]:
        return stored_answers(self.gate, keys)

    def answers(self) -> list[dict[str, Any]]:
        """The stored answers of the closed epochs, oldest first."""
        return self.stored(*(key for key, _ in self.epochs.state.closed))

    def counted_rows(self) -> tuple[float, float]:
        """The default start's noisy count, and its deviation."""
        (start,) = self.stored(self.epochs.state.start)
        return max(float(start["0"]), 1.0), start["deviations"][0]

    def threshold(self, epoch: Epoch) -> float:
        return max(self.allowance() + epoch.calm(self.calm_tests), _LEAST_THRESHOLD)

    def due(self) -> list[QueryBatch]:
        """Those that a check would scan. An epoch itself is checked and charged as it opens."""
        self.epochs.refresh()
        is_checked = not self.measured_keys() and (self.epochs.state.epoch or self.next_epoch())
        return self._scanned() if is_checked else []

    def _scanned(self) -> list[QueryBatch]:
        statistics = self.statistics()
        return [it.batch for name, it in self.parts.items() if not isinstance(statistics[name], Subtotals)]

    def measure(self, table: Table, earlier: Sequence[EstimatedTable]) -> dict[QueryBatch, BatchAnswers]:
        control = self.statement.public.control
        if not self.totals:  # threads take turns at a state, which only spares them lost races
            turn = self.statement.turns.take((self.gate.standing.account, self.name), control)
            with turn, self.statement.ticket.alone():
                while not self.totals:
                    control.check()
                    self.epochs.refresh()
                    with suppress(StateConflict):
                        self.step()
        return {batch: self.in_view(batch) for batch in table.batches}

    def provenance(self) -> Provenance:
        replayed = self._replayed and not self.gate.receipts
        load = self._stamped.get("load", "")
        is_served = load == self.gate.load and not self.gate.is_live
        read_at = None if is_served else time_of(load or self._stamped.get("read_at", ""))
        return Provenance(tuple(self.notices), replayed, self.reused, repeatable=False, read_at=read_at)

    def step(self) -> None:
        state = self.epochs.state
        request = replace(self.statement.request, mechanism=self.mechanism)
        if self.measured_keys():
            self.reused = not self.gate.receipts
            self.answer_measured(fresh=False)
        elif state.start is None:
            totals, marginals = self.start()
            self._check_charge([noise for _, noise in marginals], first := self.next_epoch())
            self.epochs.start(totals, marginals, request, first, self.start_notes())
        elif state.epoch is not None:
            self.gate.require_room(request)  # before the test, so that a denial says nothing of its verdict
            if self.gate.runs and (scanned := self._scanned()):  # each scan is charged for its delay
                self.statement.check(scanned)
            self._test(Epoch.read(state.epoch))
        elif 0 < state.answer_due - time.time() <= ANSWER_SECONDS:
            time.sleep(0.01)  # another process is storing an answer, which may serve or improve the guess
        elif (epoch := self.next_epoch()) is None:
            self.answer_unchecked("its share of the budget is spent")
        else:
            self._check_charge([], epoch)
            try:
                self.epochs.open(epoch, request)
            except BudgetExhausted as denial:
                self.exhausted(denial)
                self.answer_unchecked("the budget cannot pay for another check")

    def _check_charge(self, noises: Sequence[Noise], epoch: Epoch | None) -> None:
        self._check_strength(noises, epoch)
        self.statement.check([batch for batch in self.statement.plan.batches if batch.steps])

    def _check_strength(self, noises: Sequence[Noise], epoch: Epoch | None) -> None:
        strengths = [noise.strength for noise in noises]
        if epoch is not None:
            strengths += [float(epoch.test.epsilon), epoch.answer_noise(self.most_parts()).strength]
        if min(strengths, default=1) < WEAKEST_NOISE:
            raise cannot(self.statement, "work at so low a price: its noise would be too large to draw")

    def _test(self, epoch: Epoch) -> None:
        self._check_strength([], epoch)
        guesses, threshold = self.guesses(), self.threshold(epoch)
        above = self.epochs.test(
            self.statistics(), guesses, threshold, self.notes(), one_sided=self.one_sided
        )
        self.reused = not above
        self._replayed = False
        if above or guesses is None:
            self.answer_measured(fresh=True)
        else:
            self.answer_guessed(guesses, epoch)

    def measured_keys(self) -> dict[str, str] | None:
        """Where each part was last measured, on the latest load that has them all."""
        closed = [(key, names) for key, names in self.epochs.state.closed if self.parts.keys() & names]
        if not self.parts.keys() <= {name for _, names in closed for name in names}:
            return None
        by_load: dict[str, dict[str, str]] = {}
        for (key, names), answer in zip(closed, self.stored(*(key for key, _ in closed)), strict=True):
            by_load.setdefault(answer.get("load", ""), {}).update(dict.fromkeys(names, key))
        whole = [keys for _, keys in sorted(by_load.items()) if keys.keys() >= self.parts.keys()]
        return {name: whole[-1][name] for name in self.parts} if whole else None

    def answer_measured(self, *, fresh: bool) -> None:
        keys = self.measured_keys() or {}
        for name, answer in zip(keys, self.stored(*keys.values()), strict=True):
            self.totals[name] = measured_part(answer, name)
            self._stamped = answer
        if fresh:
            self.notices.append(
                Notice(
                    f"{self.mechanism}: {self.source} failed the check against the data, so this was measured"
                )
            )

    def answer_guessed(self, guesses: Mapping[str, Floats], epoch: Epoch) -> None:
        threshold, number = self.threshold(epoch), self.epochs.state.ended + 1
        deviation = math.sqrt(2) * math.hypot(*epoch.scales) / PERSON
        # Estimators join two totals' errors in squares. A guess's errors may line up, which is √2 times that.
        widening = math.sqrt(2) if any(part.query.follows for part in self.parts.values()) else 1

        def tail(probability: float) -> float:
            return widening * (threshold + epoch.slack(2 * probability, number)) / deviation

        for name, part in self.parts.items():
            variance = np.full(len(guesses[name]), (deviation * part.limit) ** 2)
            self.totals[name] = Noisy(guesses[name], variance, part.limit, tail)
        self.notices.append(
            Notice(f"{self.mechanism}: answered from {self.source}, which passed the check against the data")
        )

    def answer_unchecked(self, reason: str) -> None:
        message = f"this answer from {self.source} is unchecked against the data, and has no margin: {reason}"
        if self.settings.strict:
            hint = "Allow it with SET gateway.strict = off, or pay for it after RESET gateway.mechanism."
            raise Refused(f"gateway.strict is on, and {message}", hint=hint)
        self.notices.append(Notice(f"{self.mechanism}: {message}", "It may be far off.", warning=True))
        self._unchecked = self.reused = True
        self._replayed = False
        for name, totals in (self.guesses() or {}).items():
            limit = self.parts[name].limit
            self.totals[name] = Noisy(totals, np.full(len(totals), limit**2), limit, lambda _: 1.0)

    def in_view(self, batch: QueryBatch) -> BatchAnswers:
        found = BatchAnswers(batch.shown, {}, {}, {}, None, unchecked=self._unchecked and bool(batch.steps))
        for query in batch.values:
            places, cells = batch.view.places(batch.layout), math.prod(map(len, found.axes))
            found.totals[query] = self.totals[name_of(batch.steps[query])].merged(places, cells)
        return found

    def quote(self) -> Quote:
        self._check_charge([], None)
        self.epochs.refresh()
        state, capacity = self.epochs.state, self.budget.capacity
        notes = tuple(notice.message for notice in (*self.statement.plan.notices, *self.notices))
        lines = (
            f'Mechanism: {self.mechanism} on "{self.table.name}"',
            *(
                f"  Guess {part.query.label} ({'low-sensitivity' if part.best else 'statistical'} query); "
                f"one person can change it by {figure(part.limit)} (L1 sensitivity)"
                for part in self.parts.values()
            ),
            f"So far: {state.tests:,} guesses checked, {len(state.closed):,} of them failed and measured, "
            f"for {percent(Fraction(state.spent) / capacity)} of the budget",
            *(f"Note: {note}" for note in notes),
        )
        share, stored = Fraction(0), bool(self.measured_keys())
        if stored:
            last = [ALL_STORED]
        elif (epoch := Epoch.read(state.epoch) if state.epoch else self.next_epoch()) is None:
            last = [f"Price: free; the answer from {self.source} would be unchecked"]
        else:
            share, last = self._price_of_test(epoch)
        confidence, epsilon = self.settings.confidence, None if share else 0.0
        return Quote((*lines, *last), confidence, notes, share=share, epsilon=epsilon, stored=stored)

    def _price_of_test(self, epoch: Epoch) -> tuple[Fraction, list[str]]:
        """The share of the budget, and the lines that say what it buys."""
        state, confidence = self.epochs.state, self.settings.confidence
        costs, lines = [] if state.epoch else epoch.costs, []
        if state.start is None:
            costs += [noise.cost for _, noise in self.start()[1]]
        else:
            bound = figure(self.threshold(epoch) + epoch.slack(float(1 - confidence), state.ended + 1))
            lines.append(f"Check: a guess that passes is off by at most {bound} times the sensitivity")
        share = self.budget.total(costs) / self.budget.capacity
        if costs:
            what = ("check" if state.start else "start, and to check") + " guesses until one fails"
            price = f"Price: {percent(share)} of the budget, to {what}"
        else:
            price = "Price: free, since checks are paid for until the next guess that fails"
        if runs := self.gate.runs:  # the start, the test and the answer may each be a scan
            scans = 2 + (state.start is None)
            delays = self.budget.total([runs.delay.cost] * scans) / self.budget.capacity
            share += delays
            price += f"; and up to {percent(delays)} for the delays that hide how long its scans take"
        return share, [*lines, price]


def stored_answers(gate: Gate, keys: Sequence[str | None]) -> list[dict[str, Any]]:
    with gate.shelf() as shelf:
        found = shelf.answers(map(str, keys))
    return [unpack(found[str(key)]) for key in keys]


def measured_part(answer: Mapping[str, Any], name: str) -> Noisy:
    """One part of a closed epoch's answer."""
    limit, totals = answer["limits"][name], answer[name]
    noise = Epoch.read(answer["epoch"]).answer_noise(len(answer["limits"]))
    return Noisy(totals, np.full(len(totals), noise.deviation(limit) ** 2), limit, noise.tail)
