"""What the steps that keep rows cost for each row, on average over all the rows.

Such a step's true cost jumps, as when a hash table doubles. These rates lie above it at every size, so a sum
of them can stand in for it, and that sum has no jump for one person to decide.
`python -m benchmarks.state` sets them beside measured costs.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from adapters import build
from adapters.duckdb.usage import Room
from adapters.tree import Aggregate, Join, Materialised, Relation, SetOperation, Shared, Sort, Window
from gateway.barrier.timing.fan_out import FanOuts, Memory, equalities, inputs, remembered
from gateway.barrier.timing.widths import LISTING, Widths, sorting_folds

_BATCH = 2048
_BUFFERS = 4e6  # the bytes that a step which keeps rows sets aside for each thread
_SET_UP = 500_000  # and its nanoseconds
_PADDED = 1.25  # for blocks that are not full
_FOLD_BYTES = {"count": 0} | dict.fromkeys(
    ("sum", "min", "max", "bool_or", "bool_and"), 16
)  # beside its value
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
        """No person decides what a step costs that keeps only public rows, so its time is left as it is."""
        below = inputs(node)
        is_timed = bool(below and self._fan_outs.tables(node.right if isinstance(node, Join) else node))

        def work(nanoseconds: float, bytes: float = 0, kept: float = 0) -> Work:
            return Work(self._seconds(nanoseconds) * is_timed, bytes, kept)

        def hashed(width: float) -> Work:
            return work(200 + 4 * width, _PADDED * width + 56)

        def ordered(width: float) -> Work:
            return work(400 + 4 * width, width)

        width, operands = self._widths.row(node), self._widths.stored(node)
        computing = sum(it.row for it in self._widths.weights(node))
        match node:
            case Aggregate():
                each = (hashed(operands) + work(200)) * sorting_folds(node)
                # One thread's lists must fit in its share of the memory, or DuckDB spills at every batch.
                lists = sum(fold.function.startswith(LISTING) for _, fold in node.folds) * self.room.threads
                each += Work(0, lists * 2 * operands)
                if not node.keys:
                    return Rates((each,))
                group = width + sum(_FOLD_BYTES.get(fold.function, 64) for _, fold in node.folds)
                # Each thread can hold a group many times over, but those copies can go to the disk.
                spilled = (group + 8) * min(1, self.room.memory / self.room.disk)
                return Rates((each + work(40 + 2 * operands, spilled),), hashed(group) + Work(0, lists * 64))
            case Join():
                tests, pairs = build.conjuncts(node.condition), 0.0
                keys = equalities(node.left, node.right, tests)
                if is_timed and node.kind != "inner" and len(keys) < len(tests):  # no gauge can count these
                    pairs = self._fan_outs.matches(node.left, node.right, tests, certain=False)
                computed = [key for _, key in keys.values()]
                built = hashed(self._widths.row(node.right) + self._widths.stored(node, computed)) + work(
                    computing
                )
                return Rates(
                    (work(60 + computing) + work(20 + computing) * pairs, built), work(20 + width / 2)
                )
            case Window() | Sort() if operands or isinstance(node, Window):
                return Rates((ordered(width + operands) + work(computing),))
            case SetOperation() if node.operator != "union":  # a window on each side, and a join
                return Rates((ordered(2 * width + 8) + hashed(width + 8),) * len(below))
            case Materialised():
                return Rates((work(40 + 2 * width, kept=_PADDED * width),))
            case Shared():
                return Rates((work(10 + width, _PADDED * width),))
        return Rates((Work(),) * len(below))

    def listed(self, rows: Relation) -> Work:
        """For each row of a subquery."""
        return Work(0, _PADDED * self._widths.row(rows) + 56)

    def fetched(self, tree: Relation) -> Work:
        """For each row of a result. Python holds these beside the engine's memory, in a quarter as much."""
        width, values = self._widths.row(tree), len(tree.columns)
        return Work(self._seconds(_FETCHED_VALUE * values + width), 4 * (100 + 80 * values + width))

    def fixed(self, node: Relation) -> Work:
        """What a step takes whatever its rows: buffers, and a batch of each of its values."""
        stores = any(rate.peak for rate in self.rates(node).inputs) * (1 + sorting_folds(node))
        batch = 16 * len(node.columns) + sum(it.held for it in self._widths.weights(node))
        return Work(self._seconds(_SET_UP) * stores, self.room.threads * (_BUFFERS * stores + _BATCH * batch))

    def _seconds(self, nanoseconds: float) -> float:
        return nanoseconds * self.slowness / 1e9
