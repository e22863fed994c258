"""What 'pmw' and 'median' share: a domain of cells, and a fixed share of the budget."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import cast

from accountant import BudgetExhausted
from gateway.answer.interactive.guessing import JUST_UNDER, Guessing
from gateway.answer.interactive.parts import cannot
from gateway.barrier import BestTotals, Epoch, Floats, Subtotals, Totals
from gateway.errors import TooLarge
from gateway.models.domain import domain_of
from gateway.models.linear import Translation
from gateway.plan.caveats import one_row_notice
from gateway.policy.schema import Pmw
from gateway.result import Notice

MAX_WEIGHTS = 10_000_000  # cells of the domain, times counts and sums


class Modelled(Guessing):
    calm_tests = 20_000

    def prepare(self) -> Sequence[object]:
        self.domain = domain_of(self.table, self.statement.models)
        if self.most_parts() > (most := MAX_WEIGHTS // math.prod(self.domain.shape)):
            raise TooLarge(
                f"on this model, a statement can have at most {most:,} counts and sums",
                hint="Ask for fewer aggregates at once.",
            )
        self.share = cast(Pmw, self.table.pmw).share
        self.amount = self.share * self.budget.capacity * JUST_UNDER
        public, refusal = self.statement.public, partial(cannot, self.statement)
        self.translations = {
            name: Translation(self.domain, part.totals.rows, public.rows, self.statement.models, refusal)
            for name, part in self.parts.items()
            if not part.best
        }
        self.linears = {name: one.linear(self.parts[name].totals) for name, one in self.translations.items()}
        # With more rows, a person is clipped in the histogram on rows that the query excludes.
        serves = not self.gate.is_live and self.table.max_rows == 1
        self._from_histogram = {
            name: linear
            for name, linear in self.linears.items()
            if serves and self.translations[name].is_union_of_cells(self.parts[name].totals)
        }
        tests = (test for linear in self._from_histogram.values() for test in linear.tests)
        if not self.table.one_row_per_unit and not all(test.all() for test in tests):
            self.notices.append(one_row_notice(self.table.name))
        if self.settings.epsilon is not None:
            message = f"gateway.epsilon does not apply to {self.mechanism}, whose price the policy sets"
            self.notices.append(Notice(message))
        return self.domain.names

    @abstractmethod
    def epoch_part(self) -> Fraction:
        """The part of the share that one epoch takes."""

    def next_epoch(self) -> Epoch | None:
        epoch, state = Epoch.costing(self.budget, self.amount * self.epoch_part()), self.epochs.state
        price = self.budget.total(epoch.costs)
        if Fraction(state.spent) + price > self.share * self.budget.capacity:
            return None
        return epoch if state.start is None or self.gate.standing.admits(price) else None

    def exhausted(self, denial: BudgetExhausted) -> None:
        """The model is paid for, so it goes on answering."""

    def statistics(self) -> Mapping[str, Totals | Subtotals | BestTotals]:
        """A snapshot's histogram is kept in memory, and serves the counts that it can answer exactly."""
        statistics = dict(super().statistics())
        for name, linear in self._from_histogram.items():
            statistics[name] = Subtotals(self.domain.histogram, linear.chosen, linear.groups, linear.size)
        return statistics

    def notes(self) -> Mapping[str, Floats]:
        return {
            key: note for name, linear in self.linears.items() for key, note in linear.notes(name).items()
        }
