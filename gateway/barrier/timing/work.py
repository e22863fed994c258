"""A bound on the time and the memory that one person adds to an arranged tree.

It is a model of the engine, and no proof. It holds for a person within the stated rows and bytes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from adapters import build
from adapters.tree import (
    Aggregate,
    Filter,
    Join,
    Materialised,
    Project,
    Relation,
    Scan,
    SetOperation,
    Shared,
    Sort,
    Window,
)
from gateway.barrier.timing.fan_out import FanOuts, Memory, equalities, inputs, remembered
from gateway.barrier.timing.state import AFTER_FETCH, State, Work
from gateway.barrier.timing.weights import BATCH, CHAINED, TEXT_BYTES
from gateway.barrier.timing.widths import Widths, sorting_folds

# In nanoseconds: for an operator's first row, for each row, and for each of its columns.
_OPERATORS: dict[type, tuple[float, float, float]] = {
    Scan: (0, 10, 0),
    Filter: (4000, 10, 3),
    Project: (1000, 0, 0),
    Join: (70_000, 25, 4),
    Aggregate: (300_000, 50, 15),  # its first row clears a hash table of some megabytes
    Window: (400_000, 300, 40),
    Sort: (100_000, 300, 40),
    SetOperation: (10_000, 100, 25),
    Shared: (30_000, 10, 5),
    Materialised: (150_000, 40, 20),
}
_TOTAL = 30_000  # for the first row of an aggregate without keys, which has no hash table
_BYTE = 0.5  # for each byte of a row that an operator stores or copies
_BUILT = 80  # a row of a hash table
_SORTING_FOLD = 400  # a row of a fold that keeps every row


class Model(Memory):
    def __init__(self, fan_outs: FanOuts, widths: Widths, state: State) -> None:
        super().__init__()
        self._fan_outs, self._widths, self._state = fan_outs, widths, state

    def steps(self, tree: Relation, kept: set[int]) -> Iterator[tuple[Relation, Work]]:
        """Each private step once. `kept` has the ids of the tables that the engine holds, and grows."""
        pending, seen = [tree], set[int]()
        fetched = self._state.fetched(tree) + Work(AFTER_FETCH * self._state.slowness)
        yield tree, fetched * self._fan_outs.rows(tree)
        while pending:
            node = pending.pop()
            if id(node) in seen or id(node) in kept or not self._fan_outs.tables(node):
                continue
            if isinstance(node, Shared):  # any other is computed wherever it stands
                (kept if isinstance(node, Materialised) else seen).add(id(node))
            yield node, self._own(node)
            pending += inputs(node)

    @remembered
    def _own(self, node: Relation) -> Work:
        """A run lasts as long as the engine takes, or as its gauges say, so this covers both."""
        fan_outs, below, weights = self._fan_outs, inputs(node), self._widths.weights(node)
        rows = fan_outs.rows(node if isinstance(node, Scan | Join | SetOperation) else below[0])
        # At worst, each of the person's rows is alone in its batch.
        batches = min(rows, self._source_rows(node) + rows / BATCH)
        computing = sum(it.batch + batches * it.rare + rows * it.row for it in weights if rows < math.inf)
        rates = self._state.rates(node)
        counted = zip((*below, node), (*rates.inputs, rates.output), strict=True)
        gauged = sum((rate * fan_outs.rows(it) for it, rate in counted if fan_outs.tables(it)), Work())
        taken, scale = self._operator(node, rows), self._state.slowness / 1e9
        return replace(gauged, seconds=max((computing + taken) * scale, gauged.seconds))

    def _operator(self, node: Relation, rows: float) -> float:
        """The engine's nanoseconds, without those of the expressions."""
        first, each, per_column = _OPERATORS[type(node)]
        weights, sorting = self._widths.weights(node), sorting_folds(node)
        if isinstance(node, Aggregate) and not node.keys:
            first = _TOTAL
        elif isinstance(node, SetOperation) and node.operator != "union":
            first += _OPERATORS[Window][0] * len(node.inputs) + _OPERATORS[Join][0]  # as the engine runs it
            each += _OPERATORS[Window][1]
        elif isinstance(node, Join):
            first += self._further_batches(node) * (CHAINED + sum(it.batch for it in weights))
            if self._fan_outs.tables(node.right):
                is_hashed = equalities(node.left, node.right, build.conjuncts(node.condition))
                first += self._fan_outs.rows(node.right) * _BUILT if is_hashed else math.inf
        each += per_column * min(len(node.columns), 8) + _BYTE * self._copied(node) + sorting * _SORTING_FOLD
        return first + sorting * _OPERATORS[Aggregate][0] + rows * each

    def _further_batches(self, node: Join) -> float:
        """A hash table gives one match of each row at a time. A loop goes through its shorter side."""
        tests, rows = build.conjuncts(node.condition), self._fan_outs.rows(node.left)
        matches = self._fan_outs.matches(node.left, node.right, tests, certain=False)
        if not equalities(node.left, node.right, tests):
            return min(rows, matches) + rows * matches / BATCH
        return min(
            self._fan_outs.rows(node), max(matches - 1, 0) * min(rows, self._source_rows(node) + rows / BATCH)
        )

    @remembered
    def _source_rows(self, node: Relation) -> float:
        return sum(map(self._fan_outs.stated_rows, self._fan_outs.tables(node)))

    def _copied(self, node: Relation) -> float:
        """What a row has beyond the bytes that the rate of a column covers."""
        if isinstance(node, Scan | Project):
            return 0
        if isinstance(node, Aggregate):
            return sum(it.size for it in self._widths.weights(node))
        return sum(max(0, self._widths.of(node, column) - TEXT_BYTES) for column in node.columns)
