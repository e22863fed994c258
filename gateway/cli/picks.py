"""Showing what `gateway learn` picked, and its regret."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from accountant import Standing
from gateway.cli import answers
from gateway.cli.output import Format, print_json
from gateway.errors import GatewayError
from gateway.formats import pgtypes
from gateway.formats.answers import budget_json, notices_of
from gateway.formats.values import to_text
from gateway.learning.rules import RuleChoice
from gateway.result import Notice, Result, ResultColumn
from gateway.util.figures import counted


def usable(released: Result) -> Result:
    """The periods that have a name and a loss for every rule."""
    kept = [
        index
        for index, (period, *losses) in enumerate(released.rows)
        if period is not None and all(loss is not None and math.isfinite(loss) for loss in losses)
    ]
    if not kept:
        answers.show_notices(released.notices)
        raise GatewayError(
            "no period was released, so there is nothing to learn from",
            hint="Check --where, use longer periods, or declare the period's bounds in the policy.",
        )
    notices = released.notices
    if dropped := len(released.rows) - len(kept):
        notices += (Notice(f"left out {counted(dropped, 'row')} with a NULL period or loss"),)
    margins = released.margins and [released.margins[index] for index in kept]
    return replace(released, rows=[released.rows[index] for index in kept], margins=margins, notices=notices)


def show(
    losses: Result, names: Sequence[str], learner: str, choice: RuleChoice, format: Format, standing: Standing
) -> None:
    if format is Format.JSON:
        print_json(_as_json(losses, names, learner, choice) | {"budget": budget_json(standing)})
        return
    trace = choice.trace
    regrets = [float(f"{regret:.6g}") for regret in trace.regrets]
    table = replace(
        losses,
        columns=(*losses.columns, ResultColumn("pick", pgtypes.TEXT), ResultColumn("regret", pgtypes.FLOAT8)),
        rows=[
            (*row, names[pick], regret)
            for row, pick, regret in zip(losses.rows, trace.picks, regrets, strict=True)
        ],
        margins=losses.margins and [(*margins, None, None) for margins in losses.margins],
    )
    if format is Format.CSV:
        answers.show_csv(table)
    else:
        answers.show_table(table)
        chances = sorted(zip(names, choice.next_chances, strict=True), key=lambda pair: -pair[1])
        print(f"\nbest rule:    {names[trace.best]}")
        print(
            f"regret:       {trace.regret:.6g} by {learner}"
            f" (expected {trace.expected_regret:.6g}, bound {trace.bound:.6g})"
        )
        print("next period:  " + ", ".join(f"{name} {chance:.0%}" for name, chance in chances))
    answers.show_notices(losses.notices)


def _as_json(losses: Result, names: Sequence[str], learner: str, choice: RuleChoice) -> dict[str, object]:
    trace = choice.trace
    return {
        "learner": learner,
        "rules": list(names),
        "periods": [to_text(row[0], losses.columns[0].oid, losses.zone) for row in losses.rows],
        "losses": [row[1:] for row in losses.rows],
        "margins": losses.margins and [margins[1:] for margins in losses.margins],
        "confidence": losses.confidence,
        "picks": [names[pick] for pick in trace.picks],
        "best_rule": names[trace.best],
        "regret": trace.regret,
        "expected_regret": trace.expected_regret,
        "regret_bound": trace.bound,
        "next": dict(zip(names, choice.next_chances.tolist(), strict=True)),
        "replayed": losses.replayed,
        "notices": notices_of(losses),
    }
