"""What each step costs for each of everybody's rows, at the worst.

A step's true cost jumps: a hash table doubles, or a value that was the same in a whole batch no longer is.
These rates lie above it on any data, so their sum can stand in for it, and has no jump for one person to
decide. `python -m benchmarks.state` sets them beside measured costs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from adapters import build
from adapters.duckdb.usage import Room
from adapters.tree import (
    Aggregate,
    Filter,
    Join,
    Materialised,
    Project,
    Relation,
    Scan,
    Series,
    SetOperation,
    Shared,
    Sort,
    Window,
)
from adapters.types import Kind
from gateway.barrier.timing.fan_out import FanOuts, Memory, equalities, inputs, remembered
from gateway.barrier.timing.weights import BATCH, CHAINED
from gateway.barrier.timing.widths import LISTING, Widths, sorting_folds

_LEAST_BATCH = 64
_STEP, _STEP_COLUMN = 400, 30  # the nanoseconds in which any step passes on a batch, and each of its columns
_STEP_SET_UP, _SET_UP = 200_000, 500_000  # in which it is set up, and if it keeps rows
_BUFFERS = 4e6  # the bytes that a step which keeps rows sets aside for each thread
_PADDED = 1.25  # for blocks that are not full
_FOLD_BYTES = {"count": 0} | dict.fromkeys(
    ("sum", "min", "max", "bool_or", "bool_and"), 16
)  # beside its value
_FRAME_SEARCH = 4000  # for a percentile of a moving frame
_FETCHED_VALUE = 500
AFTER_FETCH = 3000e-9  # Python's work on a row of the result


@dataclass(frozen=True, slots=True)
class Work:
    seconds: float = 0
    bytes: float = 0  # until the tree ends
    kept: float = 0  # further bytes, until the run ends

    def __add__(self, other: Work) -> Work:
        return Work(self.seconds + other.seconds, self.bytes + other.bytes, self.kept + other.kept)

    def __mul__(self, rows: float) -> Work:
        return Work(*(part and part * rows for part in (self.seconds, self.bytes, self.kept)))

    def then(self, later: Work) -> Work:
        """For one tree after another."""
        return Work(self.seconds + later.seconds, max(self.bytes, later.bytes), self.kept + later.kept)

    @property
    def peak(self) -> float:
        return self.bytes + self.kept


class Rates(NamedTuple):
    inputs: tuple[Work, ...]  # for each row of each
    output: Work = Work()


class State(Memory):
    def __init__(self, fan_outs: FanOuts, widths: Widths, room: Room, slowness: float) -> None:
        super().__init__()
        self._fan_outs, self._widths, self.room, self.slowness = fan_outs, widths, room, slowness

    @remembered
    def rates(self, node: Relation) -> Rates:
        """No person decides how long a public step takes, so its time is left as it is."""
        rates = self._rates(node)
        if self._fan_outs.tables(node):
            return rates
        return Rates(tuple(replace(it, seconds=0) for it in rates.inputs), replace(rates.output, seconds=0))

    def _rates(self, node: Relation) -> Rates:
        if not (below := inputs(node)):
            return Rates(())
        width, operands, batch = self._widths.row(node), self._widths.stored(node), self._batch_rows(below[0])
        computing = sum(it.at_worst(batch) for it in self._widths.weights(node))
        each = self._work(computing + (_STEP + _STEP_COLUMN * len(node.columns)) / batch)
        match node:
            case Filter():
                return Rates((each + self._work(4),), self._work(len(node.columns)))
            case Aggregate():
                return self._aggregated(node, each)
            case Join():
                return self._joined(node, each)
            case Window():
                searching = self._work(_FRAME_SEARCH * sorting_folds(node))
                return Rates((each + searching + self._ordered(width + operands),))
            case Sort() if node.order:
                return Rates((each + self._ordered(width + operands),))
            case SetOperation() if node.operator != "union":  # a window on each side, and a join
                return Rates((each + self._ordered(2 * width + 8) + self._hashed(width + 8),) * len(below))
            case Materialised():
                return Rates((each + self._work(40 + 2 * width, kept=_PADDED * width),))
            case Shared():
                return Rates((each + self._work(10 + width, _PADDED * width),))
        return Rates((each,) * len(below))

    def _aggregated(self, node: Aggregate, each: Work) -> Rates:
        operands = self._widths.stored(node)
        each += (self._hashed(operands) + self._work(200)) * sorting_folds(node)
        # One thread's lists and texts must fit in its share of the memory, or DuckDB spills at every batch.
        lists = sum(fold.function.startswith(LISTING) for _, fold in node.folds)
        texts = sum(self._widths.of(node, it) for it, _ in node.folds if it.type.kind is Kind.TEXT)
        each += Work(0, self.room.threads * lists * 2 * operands)
        if not node.keys:
            return Rates((each + self._work(operands),))
        group = self._widths.row(node) + sum(_FOLD_BYTES.get(fold.function, 64) for _, fold in node.folds)
        # Each row can start a further copy of its group. Those copies can go to the disk.
        each += self._work(
            60 + 4 * (max(operands, group) + texts), (group + 8) * min(1, self.room.memory / self.room.disk)
        )
        return Rates((each,), self._hashed(group) + Work(0, self.room.threads * (lists * 64 + texts)))

    def _joined(self, node: Join, each: Work) -> Rates:
        """`each` is for testing one pair of rows."""
        tests = build.conjuncts(node.condition)
        keys = equalities(node.left, node.right, tests)
        matches = self._fan_outs.matches(node.left, node.right, tests, certain=False)
        stored = self._widths.row(node.right) + self._widths.stored(node, [key for _, key in keys.values()])
        built, made = self._hashed(stored) + each, self._work(10 + self._widths.row(node) / 4)
        if not keys:
            return Rates((each * (matches + 1), built), made)
        probe = each + self._work(60 if self._fan_outs.tables(node.right) or matches > 1 else 30)
        if matches > 1:  # a batch meets one match of each row at a time, and may have only one such row
            made += self._work(CHAINED)
        if len(keys) < len(tests):  # the gauge above an outer join cannot count the pairs that fail
            made += each
            if node.kind != "inner":
                probe += (each + self._work(20 + CHAINED / _LEAST_BATCH)) * matches
        return Rates((probe, built), made)

    def _batch_rows(self, node: Relation) -> int:
        """The fewest rows that its batches have on average. DuckDB gathers small ones, unless of arrays."""
        if isinstance(node, Project):
            return self._batch_rows(node.input)
        if isinstance(node, Scan | Series):
            return BATCH
        return 1 if any(column.type.element for column in node.columns) else _LEAST_BATCH

    def listed(self, rows: Relation) -> Work:
        """For each row of a subquery."""
        return self._hashed(self._widths.row(rows))

    def fetched(self, tree: Relation) -> Work:
        """For each row of a result. Python holds these beside the engine's memory, in a quarter as much."""
        width, values = self._widths.row(tree), len(tree.columns)
        return self._work(_FETCHED_VALUE * values + width, 4 * (100 + 80 * values + width))

    def fixed(self, node: Relation) -> Work:
        """What a step takes whatever its rows: buffers, and a batch of each of its values."""
        stores = any(rate.peak for rate in self.rates(node).inputs) * (1 + sorting_folds(node))
        weights, threads = self._widths.weights(node), self.room.threads
        batch = 16 * len(node.columns) + sum(it.held for it in weights)
        set_up = _SET_UP * stores + _STEP_SET_UP + sum(it.batch for it in weights)
        return self._work(set_up, threads * (_BUFFERS * stores + BATCH * batch))

    def _hashed(self, width: float) -> Work:
        return self._work(200 + 4 * width, _PADDED * width + 56)

    def _ordered(self, width: float) -> Work:
        return self._work(400 + 4 * width, width)

    def _work(self, nanoseconds: float, bytes: float = 0, kept: float = 0) -> Work:
        return Work(nanoseconds * self.slowness / 1e9, bytes, kept)
