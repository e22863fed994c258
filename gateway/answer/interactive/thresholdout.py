"""The reusable holdout (Dwork et al. 2015): the training table guesses."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from adapters import build
from adapters.tree import Aggregate, Fold, Project, Relation, Scan
from adapters.types import BIGINT, DOUBLE
from adapters.walk import rewrite
from gateway.answer.interactive.guessing import Guessing
from gateway.answer.interactive.parts import Part, cannot
from gateway.barrier import Floats
from gateway.policy.schema import TableSchema, described

_SAMPLING_DEVIATIONS = 2  # by which two samples of one population may differ


class Thresholdout(Guessing):
    source = "the training table"
    calm_tests = 200

    def prepare(self) -> Sequence[object]:
        name, granted = self.table.holdout_of, self.gate.standing.tables
        if name is None or not (granted is None or name in granted):
            hint = "The owner can name a public training table with holdout_of, and grant it."
            raise cannot(self.statement, f'read "{self.table.name}", which is not a holdout', hint)
        training = self.statement.context.schema[name]
        trees = {key: self._on_training(part, training) for key, part in self.parts.items()}
        counted = Aggregate(Scan(name, ()), (), ((build.new_column(BIGINT), Fold("count")),))
        self._training_rows = cast(int, self.statement.public.rows(counted)[0][0])
        if not self._training_rows:
            raise cannot(self.statement, f'guess from "{name}", which has no rows')
        self._training = {key: np.zeros(part.totals.cells.count) for key, part in self.parts.items()}
        for key, tree in trees.items():
            for cell, total in cast("list[Any]", self.statement.public.rows(tree)):
                self._training[key][cell] = total or 0
        return ()

    def guesses(self) -> Mapping[str, Floats]:
        scale = self.counted_rows()[0] / self._training_rows
        return {name: np.nan_to_num(totals) * scale for name, totals in self._training.items()}

    def allowance(self) -> float:
        rows, most = self.counted_rows()[0], self.table.max_rows or 1
        return _SAMPLING_DEVIATIONS * math.sqrt(rows / most * (1 + rows / self._training_rows))

    def _on_training(self, part: Part, training: TableSchema) -> Relation:
        """Rows of a cell's number and its total."""

        def swap(node: Any) -> Any:
            is_holdout = isinstance(node, Scan) and node.table == self.table.name
            return self._training_scan(node, training) if is_holdout else node

        rows, cell = part.totals.cells.assign(rewrite(part.totals.rows, swap))
        amount = part.totals.term.amount
        if amount.kind == "sum":
            total = build.new_column(DOUBLE), Fold("sum", (build.cast(amount.value, DOUBLE),))
        else:
            total = build.new_column(BIGINT), Fold("count", (amount.value,))
        return Aggregate(rows, build.same(cell), (total,))

    def _training_scan(self, scan: Scan, training: TableSchema) -> Relation:
        types = {name: column.type for name, column in training.with_twins.items()}
        for column, name in scan.fields:
            found = types.get(name)
            if found is None or not (
                found.kind is column.type.kind or (found.is_number and column.type.is_number)
            ):
                lack = f'"{training.name}" has no such column of type {column.type}'
                raise cannot(self.statement, f"use {described(name)}: {lack}")
        fields = {column: (build.new_column(types[name]), name) for column, name in scan.fields}
        items = tuple((column, build.cast(theirs, column.type)) for column, (theirs, _) in fields.items())
        return Project(Scan(training.name, tuple(fields.values())), items)
