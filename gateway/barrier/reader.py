"""The private reader. Only a measurement that has been paid for is handed one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, MutableMapping
from copy import copy
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from adapters import build
from adapters.base import Control, Reader
from adapters.tree import Call, Case, Column, Filter, Literal, Node, Project, Relation, Scan
from adapters.types import Row
from adapters.walk import children, walk
from gateway.barrier import snapshot
from gateway.barrier.days import Days, Span, needs_dated_row
from gateway.barrier.stored import new_load
from gateway.barrier.units import UnitRelation, with_units
from gateway.errors import TooComplex
from gateway.policy.schema import Schema

MAX_DEPTH = 150  # of relations and expressions together
_HEADROOM = 40
_COMPARISONS = {"and", "or", "not", "is_null", "is_nan", "eq", "ne", "lt", "le", "gt", "ge", "in"}
_ARITHMETIC = {"add", "sub", "mul", "cast"}


@dataclass(frozen=True, slots=True)
class SnapshotFacts:
    """Exact facts about data that cannot change, kept once a measurement has read them."""

    load: str = field(default_factory=new_load)
    lists_heavy: bool = True  # whether to: one heavy unit then slows every scan
    with_units: frozenset[str] = frozenset()  # the tables that have `UNIT_ID`
    heavy: dict[str, list[Row]] = field(default_factory=dict)
    histograms: MutableMapping[Any, NDArray[np.int64]] = field(default_factory=WeakKeyDictionary)


class PrivateReader:
    """Runs one statement's trees. All that it gives and remembers is exact, and private."""

    def __init__(
        self,
        engine: Reader,
        schema: Schema,
        control: Control,
        facts: SnapshotFacts | None,
        sealed_through: date = date.min,
        renew: str | None = None,
    ) -> None:
        """A live source has no `facts`."""
        self._sealed_through, self._renew = sealed_through, renew
        self._days, self._others = Days(), dict[Days, "PrivateReader"]()
        self._engine, self._schema, self._control, self._facts = engine, schema, control, facts
        self._checked: dict[int, tuple[Relation, UnitRelation]] = {}  # holding a tree keeps its id taken
        self.is_live = facts is None
        self.takes_shortcuts = bool(facts and facts.lists_heavy)  # on a snapshot, under open timing
        self.load = facts.load if facts else new_load()  # a live source may change between any two statements
        self.histograms = facts.histograms if facts else {}
        self.memory: dict[Hashable, Any] = {}  # what one measurement has read, for the next

    def within(self, days: Days) -> PrivateReader:
        """The reader of the sealed ones among these days. It remembers nothing that another has read."""
        if days == self._days:
            return self
        if days.spans and days.renew != self._renew:
            raise ValueError("days must be charged to the policy's periods")
        if days not in self._others:
            other = self._others[days] = copy(self)
            other._days, other._checked, other.histograms, other.memory = days, {}, {}, {}
        return self._others[days]

    def checked(self, rows: Relation) -> UnitRelation:
        """The rows with their units. It raises if they cannot be read privately, and reads none."""
        if id(rows) not in self._checked:
            if self._days.dated and not needs_dated_row(rows, self._schema):
                raise ValueError("these rows must be charged to the budget that never renews")
            spans = {
                name: Span(first, min(last, self._sealed_through)) for name, (first, last) in self._days.spans
            }
            private = with_units(rows, self._schema, spans, self._facts.with_units if self._facts else ())
            self._check(private.relation)
            self._checked[id(rows)] = rows, private
        return self._checked[id(rows)][1]

    def run(self, tree: Relation) -> list[Row]:
        return self._engine.run(tree, self._control)

    def added_up(
        self, private: UnitRelation, totals: Callable[[UnitRelation], Relation], keys: int, *, shortcut: bool
    ) -> Relation:
        """Totals to which each unit adds alone. `shortcut` says whether usual units would need no clip."""
        if not (shortcut and (facts := self._facts) and facts.lists_heavy):
            return totals(private)

        def heavy_in(table: str) -> list[Row]:
            if table not in facts.heavy:
                facts.heavy[table] = self.run(snapshot.heavy_units(table, self._schema))
            return facts.heavy[table]

        return snapshot.added_up(list(map(totals, snapshot.split(private, heavy_in))), keys)

    def _check(self, tree: Relation) -> None:
        # What a measurement puts on top can depend on the data, so it must never be what reaches a limit.
        if (depth := depth_of(tree)) > MAX_DEPTH:
            raise TooComplex(f"the private part of the statement is nested more than {MAX_DEPTH} levels deep")
        if self._facts and depth <= _HEADROOM and all(map(_is_plain, walk(tree))):
            return  # the engine runs every such tree, and asking it would take a tenth of the statement
        for _ in range(_HEADROOM if depth > _HEADROOM else 0):
            tree = build.keep(tree, tree.columns)
        self._engine.check(tree)


def _is_plain(node: Node) -> bool:
    if isinstance(node, Call):
        return node.op in _COMPARISONS or (node.op in _ARITHMETIC and node.args[0].type.is_number)
    return isinstance(node, Scan | Filter | Project | Column | Literal | Case)


def depth_of(tree: Node) -> int:
    level, depth = [tree], 0
    while level and depth <= MAX_DEPTH:
        level, depth = (
            list({id(child): child for node in level for child in children(node)}.values()),
            depth + 1,
        )
    return depth
