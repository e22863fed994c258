"""Counting the rows that enter each step, so that a run's cost can be read off its counts.

The rows are those of the given tree, unless there are too many to fetch, and so the memory is exceeded.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from adapters import build
from adapters.tree import (
    TRUE,
    Aggregate,
    Filter,
    Gauge,
    Join,
    Node,
    Project,
    Relation,
    Rows,
    Shared,
    Sort,
    Window,
)
from adapters.walk import children, map_children
from gateway.barrier.timing.fan_out import FanOuts, Memory, equalities, remembered
from gateway.barrier.timing.state import State, Work

_FEW_ROWS = 16


class Gauges(Memory):
    def __init__(self, fan_outs: FanOuts, state: State) -> None:
        super().__init__()
        self._fan_outs, self._state = fan_outs, state
        self._rates: list[Work] = []  # by the gauge's number

    def of(self, tree: Relation) -> Relation:
        rows, most = self._counted(tree, Work()), self._state.room.memory // self._state.fetched(tree).peak
        return Sort(rows, (), build.integer(int(most) + 1))

    def read(self, passed: Mapping[int, int]) -> Work:
        return sum((self._rates[number] * rows for number, rows in passed.items()), Work())

    @remembered
    def fixed(self, tree: Relation) -> Work:
        """What the tree takes that no gauge counts."""
        pending, work, seen = list[Node]([tree]), Work(), set[int]()
        while pending:
            if isinstance(node := pending.pop(), Relation):
                work += self._state.fixed(node)
            if not (isinstance(node, Shared) and id(node) in seen):  # any other runs wherever it stands
                seen.add(id(node))
                pending += children(node)
        return work

    @remembered
    def _counted(self, node: Relation, rate: Work) -> Relation:
        """The node's rows, each of which costs `rate` in the steps above."""
        if _is_short_list(node):
            return self._whole(node)
        rates = self._state.rates(node)
        if isinstance(node, Project | Window) or (isinstance(node, Sort) and not (node.limit or node.offset)):
            return self._rebuilt(node, (rates.inputs[0] + rate,))  # as many rows go in as come out
        if isinstance(node, Join) and node.kind == "inner":
            # Pairs that fail a test cost time too, so they are counted before it.
            tests = build.conjuncts(node.condition)
            keys = equalities(node.left, node.right, tests)
            if keys and (others := [test for test in tests if test not in keys]):
                pairs = self._rebuilt(replace(node, condition=build.all_of(keys)), rates.inputs)
                passed = Filter(self._gauge(pairs, rates.output), self._within(build.all_of(others)))
                return self._gauge(passed, rate)
        return self._gauge(self._whole(node), rates.output + rate)

    @remembered
    def _whole(self, node: Relation) -> Relation:
        """The same object each time, so that what is shared stays so."""
        return self._rebuilt(node, self._state.rates(node).inputs)

    def _rebuilt(self, node: Relation, rates: tuple[Work, ...]) -> Relation:
        due = iter(rates)
        return map_children(
            node, lambda it: self._counted(it, next(due)) if isinstance(it, Relation) else self._within(it)
        )

    def _within(self, part: Node) -> Any:
        if isinstance(part, Relation):
            return self._counted(part, self._state.listed(part))
        return map_children(part, self._within)

    def _gauge(self, node: Relation, rate: Work) -> Relation:
        if rate == Work():
            return node
        self._rates.append(rate)
        return Gauge(node, TRUE, len(self._rates) - 1, bool(self._fan_outs.tables(node)))


def _is_short_list(node: Relation) -> bool:
    """A gauge would hide it from the renderer. The batch that each step sets aside covers its rows."""
    rows = node.input if isinstance(node, Aggregate) else node
    return isinstance(rows, Rows) and len(rows.data.rows) <= _FEW_ROWS
