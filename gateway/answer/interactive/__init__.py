"""Mechanisms that keep a state: each guesses answers from public knowledge, and pays only for bad guesses.

Nothing here sees private data. The barrier tests the guesses, so a wrong one costs only budget.

Under the `basic` and `advanced` rules, all their noise is Laplace.
"""

from __future__ import annotations

from collections.abc import Callable

from gateway.answer.interactive.ladder import Ladder
from gateway.answer.interactive.median import Median
from gateway.answer.interactive.pmw import MultiplicativeWeights
from gateway.answer.interactive.thresholdout import Thresholdout
from gateway.answer.route import PlannedStatement, Route
from gateway.mechanisms.fits import FitQuery

_MECHANISMS: dict[str, Callable[[PlannedStatement], Route]] = {
    "pmw": MultiplicativeWeights,
    "median": Median,
    "thresholdout": Thresholdout,
    "ladder": Ladder,
}


def route_for(statement: PlannedStatement) -> Route:
    queries = (query for batch in statement.plan.batches for query in batch.values)
    if statement.context.settings.mechanism == "pmw" and any(
        isinstance(query, FitQuery) for query in queries
    ):
        from gateway.answer.interactive.fits import ModelFit  # its solver is slow to import

        return ModelFit(statement)
    return _MECHANISMS[str(statement.context.settings.mechanism)](statement)
