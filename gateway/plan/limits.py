"""Bounding how many groups one person can be in under a grouping, and how many rows they have in each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from adapters import build
from adapters.tree import TRUE, Case, Expr, Fold, Literal, Relation
from adapters.walk import free_columns
from gateway.plan.constraints import POLICY, Basis
from gateway.plan.contribution import Contribution
from gateway.queries.normal import Flat


class Limits(NamedTuple):
    """What counts in full of one person. None: there is no limit."""

    rows: int | None
    cells: int | None
    per_cell: int | None

    @property
    def most_keys(self) -> int | None:
        """The private keys that they vote for."""
        return self.cells if self.rows or self.cells == 1 else None


@dataclass(frozen=True)
class Reach:
    contribution: Contribution
    relation: Relation
    keys: Sequence[Expr]
    cells: int | None  # that there are, if the keys are public
    basis: Basis = POLICY
    _found: dict[tuple[Expr, tuple[Expr, ...]], Limits] = field(default_factory=dict, init=False)

    def of(self, fold: Fold | None = None) -> Limits:
        """On the rows that an aggregate takes in, or on the values that it counts once. None is all rows."""
        if fold is None:
            return self._where(TRUE, ())
        if (whole := self.of()).rows == 1:
            return whole
        counted = fold.args if fold.function == "count" and fold.distinct else ()
        return self._where(_condition(fold), tuple(map(_result, counted)))

    def of_best(self, flat: Flat, candidate: Expr) -> tuple[int | None, int | None]:
        """A person's rows for one candidate in each cell: in all, and in one cell if that is fewer.

        Each cell has its own best candidate, so in general their rows add up over the cells. But where the
        candidates come from public tables that the keys do not read, the cells divide the same other rows.
        """
        whole, most = self.of(), partial(self.contribution.most, wanted=None)
        per_cell = most(self.relation, given=(*self.keys, candidate))
        rows = min(whole.rows or math.inf, (whole.cells or math.inf) * per_cell)
        read, lineage = free_columns(candidate), self.contribution.lineage
        homes = [leaf for leaf in flat.leaves if read & {*leaf.columns} and not lineage.reads_private(leaf)]
        theirs = {column for leaf in homes for column in leaf.columns}
        if read <= theirs and not flat.optional and not any(free_columns(key) & theirs for key in self.keys):
            apart = (c for c in flat.conditions if (used := free_columns(c)) <= theirs or not used & theirs)
            rows = min(rows, most(build.where(flat.joins, *apart), given=(candidate,)))
        usable = self.contribution.usable(rows, self.relation, (candidate,))
        return usable, int(per_cell) if usable and per_cell < usable else None

    def _where(self, condition: Expr, counted: tuple[Expr, ...]) -> Limits:
        if (condition, counted) not in self._found:
            self._found[condition, counted] = self._limits(build.where(self.relation, condition), counted)
        return self._found[condition, counted]

    def _limits(self, relation: Relation, counted: tuple[Expr, ...]) -> Limits:
        def most(wanted: tuple[Expr, ...] | None, given: Sequence[Expr] = ()) -> float:
            return self.contribution.most(relation, wanted, given, self.basis)

        if (rows := most(None)) == 1:
            return Limits(1, 1, 1)
        cells = min(most(tuple(self.keys)) if self.keys else 1, self.cells or math.inf, rows)
        rows = min(rows, most((*self.keys, *counted))) if counted else rows
        per_cell = min(rows, most(counted or None, self.keys))
        rows = min(rows, cells * per_cell)
        if self.basis == POLICY and not self.contribution.usable(rows, relation):
            rows = math.inf
        return Limits(*(None if math.isinf(most) else int(most) for most in (rows, cells, per_cell)))


def _condition(fold: Fold) -> Expr:
    """What a row must meet to change the aggregate: its FILTER, and a CASE that otherwise gives nothing."""
    tests = [fold.where or TRUE]
    match fold.args:
        case (Case(arms=((test, _),), otherwise=Literal(value=value)),):
            if value is None or (value == 0 and fold.function == "sum"):
                tests.append(test)
    return build.all_of(tests)


def _result(expr: Expr) -> Expr:
    match expr:
        case Case(arms=((_, result),), otherwise=Literal(value=None)):
            return result
    return expr
