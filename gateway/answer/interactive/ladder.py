"""The Ladder (Blum and Hardt 2015) made private (after Hardt 2017): only a better loss is published."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adapters import build
from adapters.tree import Scan
from adapters.types import DOUBLE
from gateway.answer.batch_answers import BatchAnswers
from gateway.answer.interactive.guessing import Guessing, measured_part
from gateway.answer.interactive.parts import Part, cannot, name_of
from gateway.answer.tables import EstimatedTable
from gateway.barrier import Cells, Epoch, Floats, Totals
from gateway.estimates.intervals import Noisy
from gateway.estimates.sums import Moments
from gateway.models.totals import term_of
from gateway.plan.model import GroupingSet, QueryBatch, Table
from gateway.queries.normal import flatten
from gateway.result import Notice
from gateway.util.figures import figure

_FORM = "Submit a model as SELECT avg(loss) FROM the_table, where a lower loss is better."


class Ladder(Guessing):
    """A submission is scored on all the rows, so a NULL loss counts as the worst that its bounds allow."""

    source = "the best loss so far"
    calm_tests = 50
    one_sided = True

    def prepare(self) -> Sequence[object]:
        match [part for table in self.statement.plan.tables for part in table.sets]:
            case [GroupingSet(batch=batch, estimators=[Moments(function="avg") as average])]:
                mean, centre = average.means["x"], average.origins["x"]
            case _:
                raise cannot(self.statement, "answer anything but one average", _FORM)
        self._mean = replace(mean, centre=centre, low=centre + mean.low, high=centre + mean.high)
        flat = flatten(batch.rows)
        if batch.keys or flat.conditions or not isinstance(flat.joins, Scan):
            raise cannot(self.statement, "score a part of the table, a group or a join", _FORM)
        if self._mean.query is None:
            raise cannot(self.statement, "score a loss that is constant", _FORM)

        query, loss = replace(self._mean.query, follows=None), build.new_column(DOUBLE)
        given = build.cast(batch.columns[query.value], DOUBLE)
        worst = build.double(self._mean.high - self._mean.centre)
        rows = build.extend(batch.rows, [(loss, build.apply("coalesce", given, worst))])
        self._average = average
        self._loss, self._count = (name_of(batch.steps[one]) for one in (self._mean.query, average.count))
        totals = Totals(rows, Cells(()), term_of(query, {query.value: loss}))
        self.parts = {self._loss: Part(batch, query, totals)}
        return ()

    def notes(self) -> Mapping[str, Floats]:
        return {"range": np.array([self._mean.low, self._mean.centre, self._mean.high])}

    def guesses(self) -> Mapping[str, Floats] | None:
        if not self.epochs.state.closed:
            return None
        rows = self.counted_rows()[0]
        return {self._loss: np.array([(_loss_of(self._best(), rows) - self._mean.centre) * rows])}

    def answer_measured(self, *, fresh: bool) -> None:
        best = self._answer_best()
        if self._loss in best["limits"]:
            self.notices.append(Notice(f"ladder: this loss is the {'new ' * fresh}best"))
        else:
            self.notices.append(
                Notice("ladder: this loss does not beat the best, which is shown in its place")
            )

    def answer_guessed(self, guesses: Mapping[str, Floats], epoch: Epoch) -> None:
        self._answer_best()
        step = figure(self.threshold(epoch) * self.parts[self._loss].limit / self.counted_rows()[0])
        message = (
            f"ladder: this loss does not beat the best by about {step}, so the best is shown in its place"
        )
        self.notices.append(Notice(message))

    def _best(self) -> dict[str, Any]:
        rows = self.counted_rows()[0]
        return min(self.answers(), key=lambda answer: _loss_of(answer, rows))

    def _answer_best(self) -> dict[str, Any]:
        best, (rows, deviation) = self._best(), self.counted_rows()
        self._stamped = best
        if best.get("load") != self.stored(self.epochs.state.start)[0].get("load"):
            message = (
                "ladder: the data was loaded again after its rows were counted, so this assumes the same rows"
            )
            self.notices.append(Notice(message, "The owner starts a new ladder by changing data_version."))
        noisy = measured_part(best, *best["limits"])
        low, centre, high = best["range"].tolist()
        self.totals[self._loss] = noisy
        self.totals[self._count] = Noisy(np.array([rows]), np.array([deviation**2]), 1, noisy.tail)
        mean = replace(self._mean, centre=0.0, low=low - centre, high=high - centre)
        self._average = replace(self._average, means={"x": mean}, origins={"x": centre})
        return best

    def estimate(self, table: Table, answers: Mapping[QueryBatch, BatchAnswers]) -> EstimatedTable:
        """The average is taken within the best submission's bounds, which need not be this one's."""
        best = replace(table.sets[0], estimators=(self._average,))
        return super().estimate(replace(table, sets=(best,)), answers)


def _loss_of(answer: Mapping[str, Any], rows: float) -> float:
    (name,), (low, centre, high) = answer["limits"], answer["range"]
    return float(np.clip(centre + answer[name][0] / rows, low, high))
