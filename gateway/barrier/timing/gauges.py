"""Counting the rows that enter each step which keeps them, so that a run's cost can be read off its counts.

A gauge is a LIMIT, whose rows the engine's profile gives. Its size names it, and is more rows than there is
memory for. So the rows are those of the given tree, unless the counts show that the memory is exceeded.
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from adapters import build
from adapters.tree import Aggregate, Filter, Join, Node, Project, Relation, Rows, Shared, Sort, Window
from adapters.walk import children, map_children
from gateway.barrier.timing.fan_out import FanOuts, Memory, equalities, inputs, remembered
from gateway.barrier.timing.state import State, Work

_MOST_ROWS = 2**60


class Gauges(Memory):
    def __init__(self, fan_outs: FanOuts, state: State) -> None:
        super().__init__()
        self._fan_outs, self._state = fan_outs, state
        self._rates: dict[int, Work] = {}  # by the gauge's size
        self.private: set[int] = set()  # the sizes of those that count private rows

    def of(self, tree: Relation) -> Relation:
        return self._counted(tree, self._state.fetched(tree))

    def read(self, passed: Mapping[int, int]) -> Work:
        return sum((self._rates[size] * rows for size, rows in passed.items() if size in self._rates), Work())

    @remembered
    def fixed(self, tree: Relation) -> Work:
        """What the tree takes that no gauge counts."""
        pending, work, seen = list[Node]([tree]), Work(), set[int]()
        while pending:
            if isinstance(node := pending.pop(), Relation):
                work += self._state.fixed(node)
                for below, rate in zip(inputs(node), self._state.rates(node).inputs, strict=True):
                    work += rate * (_listed_rows(below) or 0)
            if not (isinstance(node, Shared) and id(node) in seen):  # any other runs wherever it stands
                seen.add(id(node))
                pending += children(node)
        return work

    @remembered
    def _counted(self, node: Relation, rate: Work) -> Relation:
        """The node's rows, each of which costs `rate` in the steps above."""
        if _listed_rows(node) is not None:
            return node
        rates = self._state.rates(node)
        if isinstance(node, Project | Window) or (isinstance(node, Sort) and not (node.limit or node.offset)):
            return self._rebuilt(node, (rates.inputs[0] + rate,))  # as many rows go in as come out
        if isinstance(node, Join) and node.kind == "inner" and rates.output.seconds:
            # Pairs that fail a test cost time too, so they are counted before it.
            tests = build.conjuncts(node.condition)
            keys = equalities(node.left, node.right, tests)
            if others := [test for test in tests if test not in keys]:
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
        least = int(min(self._state.room.memory / rate.peak, _MOST_ROWS) if rate.peak else _MOST_ROWS) + 1
        size = least + secrets.randbelow(least // 8 + 1)  # so that no LIMIT of the analyst's passes for it
        while size in self._rates:
            size += 1
        self._rates[size] = rate
        if rate.seconds:
            self.private.add(size)
        return Sort(node, (), build.integer(size))


def _listed_rows(node: Relation) -> int | None:
    """At most, if they are written in the tree. A gauge would hide a short list from the renderer."""
    rows = node.input if isinstance(node, Aggregate) else node
    return max(1, len(rows.data.rows)) if isinstance(rows, Rows) else None
