"""Each statement's price, error and bias, from runs with real noise against the exact answer.

By default a statement gets 5 to 25 runs. That measures the error of a single number to within about half of
its true size, and that of a column of 30 numbers to within a fifth. With the changes that are tried for
advice, a statement is run up to 76 times. The data is loaded twice, once for the exact answers.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean

from accountant.budget import MOST_EPSILON
from gateway.admin.check import advice
from gateway.admin.check.accuracy import Comparison
from gateway.admin.check.advice import Change, Finding, Trial
from gateway.admin.check.exact import Truth, columns_read, exact_answer, on_sealed_days, shape_of
from gateway.admin.check.fit import exceeded_limits, table_fit
from gateway.admin.check.history import renewal_notes
from gateway.admin.check.rehearsal import Answer, Rehearsal
from gateway.admin.check.script import Entry, Question
from gateway.errors import Denied, GatewayError, Refused, TimedOut
from gateway.settings import Settings
from gateway.sources.snapshot import open_source
from gateway.util.progress import report

FEWEST_RUNS, MOST_RUNS = 5, 25
_ENOUGH_VALUES = 150  # of a column over all runs, for a median within about a tenth


@dataclass(eq=False)
class Forecast:
    """Of one statement. One without a question reads no private data, or has an error."""

    entry: Entry
    question: Question | None = None
    error: GatewayError | None = None
    price: float = 0.0  # a share of the budget, given the statements before it
    runs: int = 0
    rows: int | None = None  # of the exact answer
    rows_found: float | None = None
    is_top: bool = False  # noisy values pick its rows
    findings: dict[int, Finding] = field(default_factory=dict)  # by the column's place
    notes: list[str] = field(default_factory=list)


def fill_in(forecasts: Sequence[Forecast], rehearsal: Rehearsal, runs: int | None) -> None:
    """Without `runs`, each statement gets as many as its number of rows calls for."""
    _Forecaster(rehearsal, runs).fill_in({it: it.question for it in forecasts if it.question})


class _Forecaster:
    def __init__(self, rehearsal: Rehearsal, runs: int | None) -> None:
        self._rehearsal, self._runs = rehearsal, runs
        self._comparisons: dict[Forecast, Comparison] = {}
        self._exceeded: dict[Forecast, list[str]] = {}
        self._trials: dict[Forecast, dict[int, list[Trial]]] = {}

    def fill_in(self, questions: Mapping[Forecast, Question]) -> None:
        answers: dict[Forecast, list[Answer]] = {it: [] for it in questions}
        for forecast, error in self._run("Asking each statement", questions, answers, first=True).items():
            forecast.error = error
        questions = {it: question for it, question in questions.items() if not it.error}
        for forecast, question in questions.items() if self._rehearsal.policy.budget.renew else ():
            forecast.notes += renewal_notes(question, self._rehearsal)
        limits = self._without_noise(questions)
        self._find_truths(questions, limits)
        self._run("Drawing noise", questions, answers)
        for forecast, comparison in self._comparisons.items():
            self._assess(forecast, questions[forecast], comparison, answers[forecast], limits.get(forecast))

        changes = {
            it: change
            for it, question in questions.items()
            for change in advice.other_bounds(question.settings, list(it.findings.values()))
        }
        self._try("Trying other bounds", questions, changes)
        budget = self._rehearsal.asker.budget
        changes = {
            it: advice.higher_price(question.settings, budget, it.price)
            for it, question in questions.items()
            if any(
                finding.needs_advice and not advice.free_advice(finding, self._trials[it][place])
                for place, finding in it.findings.items()
            )
        }
        self._try("Trying a higher price", questions, changes)
        for it in questions:
            it.price = it.price or fmean(answer.share for answer in answers[it][:1])
            for place, finding in it.findings.items():
                it.findings[place] = advice.advised(finding, self._trials[it][place], it.rows or 0)

    def _run(
        self,
        step: str,
        questions: Mapping[Forecast, Question],
        answers: dict[Forecast, list[Answer]],
        *,
        first: bool = False,
        alone: bool = False,
    ) -> dict[Forecast, GatewayError]:
        """Add answers until each statement has its runs.

        A run is one budget, asked in the file's order. With `alone`, no statement finds another's answers.
        """
        wanted = {it: 1 if first else it.runs for it in questions}
        errors: dict[Forecast, GatewayError] = {}
        done, total = 0, sum(wanted[it] - len(answers[it]) for it in questions)
        for _ in range(max(wanted.values(), default=0)):
            if not (due := [it for it in questions if it not in errors and len(answers[it]) < wanted[it]]):
                break
            for forecast in due:
                if alone or forecast is due[0]:
                    self._rehearsal.start_afresh()
                report(step, done, total)
                done += 1
                try:
                    answers[forecast].append(self._rehearsal.ask(questions[forecast]))
                except (Refused, Denied, TimedOut) as error:
                    errors[forecast] = error
        return errors

    def _without_noise(self, questions: Mapping[Forecast, Question]) -> dict[Forecast, Truth]:
        """The answers at the highest ε that there is, which differ from the truth by the policy's limits."""
        budget = replace(self._rehearsal.asker.budget, epsilon=MOST_EPSILON, queries=2)
        found = {}
        for done, (forecast, question) in enumerate(questions.items()):
            report("Measuring what the limits cut", done, len(questions))
            self._rehearsal.start_afresh(budget)
            try:
                found[forecast] = Truth(
                    self._rehearsal.ask(replace(question, settings=Settings())).result.rows
                )
            except (Refused, Denied, TimedOut):
                continue
        return found

    def _find_truths(self, questions: Mapping[Forecast, Question], limits: dict[Forecast, Truth]) -> None:
        rehearsal = self._rehearsal
        with closing(open_source(rehearsal.policy, rehearsal.accountant).adapter) as adapter:
            fit_of = cache(lambda name: table_fit(adapter, rehearsal.schema, rehearsal.schema[name]))
            for done, (forecast, question) in enumerate(questions.items()):
                report("Finding the exact answers", done, len(questions))
                tree = rehearsal.tree(question)
                seal = rehearsal.seal(question.now)
                seen = on_sealed_days(tree, rehearsal.schema, seal.through) if seal else tree
                shape, truth = shape_of(tree), exact_answer(seen, adapter, question.seconds)
                if truth is None and (truth := limits.pop(forecast, None)):
                    forecast.notes.append(
                        "The engine gives no exact answer to it, so errors are against one with negligible "
                        "noise, and leave out what the policy's limits cut."
                    )
                if truth is None:
                    forecast.notes.append("The engine gives no exact answer to it.")
                    continue
                forecast.rows = len(truth.rows)
                self._exceeded[forecast] = [
                    limit
                    for name, used in columns_read(tree).items()
                    if name in rehearsal.schema and not rehearsal.schema[name].public
                    for limit in exceeded_limits(rehearsal.schema[name], fit_of(name), used)
                ]
                forecast.is_top = shape.filters_rows or (shape.ranks_rows and bool(truth.others))
                if truth.rows:
                    enough = math.ceil(_ENOUGH_VALUES / forecast.rows)
                    forecast.runs = self._runs or min(max(enough, FEWEST_RUNS), MOST_RUNS)
                    self._comparisons[forecast] = Comparison(shape, truth)
                else:
                    forecast.notes.append("Its exact answer has no rows. If it reads the clock, see --today.")

    def _assess(
        self,
        forecast: Forecast,
        question: Question,
        comparison: Comparison,
        answers: Sequence[Answer],
        limited: Truth | None,
    ) -> None:
        runs = [answer.result.rows for answer in answers]
        forecast.runs, forecast.rows_found = len(runs), comparison.rows_found(runs)
        forecast.price = fmean(answer.share for answer in answers[:FEWEST_RUNS])
        cuts = comparison.accuracies([limited.rows]) if limited else {}
        withheld = not forecast.is_top and forecast.rows_found < (forecast.rows or 0)
        for place, accuracy in comparison.accuracies(runs).items():
            cut = cuts[place].bias if place in cuts else None
            name = question.query.columns[place].name
            forecast.findings[place] = Finding(name, accuracy, cut, withheld, self._exceeded[forecast])
        self._trials[forecast] = {place: [] for place in forecast.findings}
        findings = forecast.findings.values()
        if any(it.is_cut_short and not it.exceeded if forecast.price else it.needs_advice for it in findings):
            told = answers[0].result.notices  # they say what no change of price or limit would mend
            forecast.notes += [f"{it.message}. {it.hint}" for it in told if it.hint and not it.warning]
        if comparison.has_ties:
            forecast.notes.append(
                "Its rows lack labels that tell them apart, so they are matched in order of size, which "
                "flatters the error. Select its group keys too."
            )

    def _try(
        self, step: str, questions: Mapping[Forecast, Question], changes: Mapping[Forecast, Change]
    ) -> None:
        changed = {
            it: replace(questions[it], settings=change.applied(questions[it].settings))
            for it, change in changes.items()
        }
        answers: dict[Forecast, list[Answer]] = {it: [] for it in changed}
        failed = self._run(step, changed, answers, alone=True)
        for forecast in changed.keys() - failed.keys():
            price = fmean(answer.share for answer in answers[forecast])
            runs = (answer.result.rows for answer in answers[forecast])
            for place, accuracy in self._comparisons[forecast].accuracies(runs).items():
                self._trials[forecast][place].append(Trial(changes[forecast], accuracy, price))
