"""The trees that a statement gives to the engine under private timing, and what one person adds to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from adapters import build
from adapters.duckdb.usage import Room
from adapters.tree import Aggregate, Call, Column, Fold, Join, Relation, Scan, Series
from adapters.types import INTEGER, Kind, Row
from adapters.walk import walk
from gateway.barrier.timing.arrangement import Anchoring, Arrangement
from gateway.barrier.timing.decorrelation import Decorrelation
from gateway.barrier.timing.fan_out import FanOuts, inputs
from gateway.barrier.timing.gauges import Gauges
from gateway.barrier.timing.state import State, Work
from gateway.barrier.timing.weights import TEXT_BYTES
from gateway.barrier.timing.widths import Widths
from gateway.barrier.timing.work import Model
from gateway.policy.schema import Schema

_LIVE = 10  # times as slow: these engines go row by row, and guard every operation in SQL
_DEAR = 3000  # nanoseconds for a row, past which a refusal names the operation
_LIVE_ROOM = Room(memory=8e9, disk=1e11, threads=0)  # a guess, which only limits what one person adds


class Bound(NamedTuple):
    """What one person adds to a tree. The rest is for a refusal."""

    work: Work = Work()
    fixed: float = 0  # the bytes that the tree takes whoever is in it
    rows: float = 0  # the most that they have at any step
    multiplier: str | None = None  # the part that multiplies those most
    position: int | None = None
    operation: str | None = None  # one that takes much of the time

    def then(self, later: Bound) -> Bound:
        """For one tree after another. A refusal tells of the one that takes longer."""
        longer = max(self, later, key=lambda it: it.work.seconds)
        return longer._replace(work=self.work.then(later.work), fixed=max(self.fixed, later.fixed))


class Trees:
    """For one statement. Nothing here depends on a private row."""

    def __init__(
        self, schema: Schema, public_rows: Callable[[Relation], list[Row]], slowness: float, room: Room | None
    ) -> None:
        """`slowness` compares this machine with that of the weights. A live source has no `room`."""
        self._public_rows, self._is_live = public_rows, room is None
        self.slowness, self.room = slowness * (1 if room else _LIVE), room or _LIVE_ROOM
        self._fan_outs = fan_outs = FanOuts(schema, public_rows)
        self._decorrelation, self._arrangement = Decorrelation(fan_outs), Arrangement(fan_outs)
        self._widths = widths = Widths(fan_outs, self._longest_text)
        self._state = state = State(fan_outs, widths, self.room, self.slowness)
        self._gauges, self._anchoring = Gauges(fan_outs, state), Anchoring(fan_outs)
        self._model = Model(fan_outs, widths, state)

    @property
    def cut_tables(self) -> set[str]:
        """Those of which the trees so far match only a person's stated rows."""
        return self._arrangement.cut_tables

    def to_run(self, tree: Relation) -> Relation:
        arranged = self._arranged(tree)
        return arranged if self._is_live else cast(Relation, self._anchoring.of(self._gauges.of(arranged)))

    def counted(self, tree: Relation, passed: Mapping[int, int], fetched: int) -> Work:
        """What everybody's rows cost, given how many passed each gauge and how many came out."""
        arranged = self._arranged(tree)
        return (
            self._gauges.fixed(arranged) + self._gauges.read(passed) + self._state.fetched(arranged) * fetched
        )

    def bound(self, tree: Relation, kept: set[int]) -> Bound:
        """`kept` is for the trees of one run, which share their materialised parts."""
        steps = list(self._model.steps(self._arranged(tree), kept))
        work, rows = sum((work for _, work in steps), Work()), self._fan_outs.rows
        fixed, most = self._gauges.fixed(self._arranged(tree)).peak, max(rows(node) for node, _ in steps)

        def growth(node: Relation) -> float:
            return rows(node) / max(1, *(rows(side) for side in inputs(node) if self._fan_outs.tables(side)))

        join = max((node for node, _ in steps if isinstance(node, Join)), key=growth, default=None)
        if join is None or not growth(join) > 1:
            return Bound(work, fixed, most, operation=self._dearest(steps, work))
        sources = [node for node in walk(join.right) if isinstance(node, Scan | Series)]
        names = dict.fromkeys(
            f'"{it.table}"' if isinstance(it, Scan) else "generate_series" for it in sources
        )
        position = next((it.position for it in sources if isinstance(it, Scan)), None)
        return Bound(work, fixed, most, f"the join to {' and '.join(names) or 'a list of values'}", position)

    def _dearest(self, steps: list[tuple[Relation, Work]], work: Work) -> str | None:
        node, own = max(steps, key=lambda step: step[1].seconds)
        nanoseconds, name = max((it.dearest for it in self._widths.weights(node)), default=(0, ""))
        return name if nanoseconds > _DEAR and 2 * own.seconds > work.seconds else None

    def _arranged(self, tree: Relation) -> Relation:
        return cast(Relation, self._arrangement.of(self._decorrelation.of(tree)))

    def _longest_text(self, scan: Scan, column: Column) -> float:
        if column.type.kind is not Kind.TEXT:
            return TEXT_BYTES
        longest = build.new_column(INTEGER), Fold("max", (Call(INTEGER, "octet_length", (column,)),))
        return cast(Any, self._public_rows(Aggregate(scan, (), (longest,))))[0][0] or 0
