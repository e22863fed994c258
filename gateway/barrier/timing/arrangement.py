"""Fixing the order of joins, so that one person's work can be read off the tree and decides nothing else.

An engine orders joins by its statistics, and skips one side of a join if the other is empty. One person can
tip either, and so change the time of a whole scan.

The claim: the rows are those of the given tree, but for the cut. That keeps a function of each unit's own
rows, and all the rows of a unit who is within the stated numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from adapters import build
from adapters.tree import (
    ONE_ROW,
    TRUE,
    Call,
    Case,
    Column,
    Expr,
    Filter,
    Fold,
    Join,
    Node,
    Over,
    Project,
    Relation,
    Scan,
    SetOperation,
    SortKey,
    Window,
)
from adapters.types import BIGINT
from adapters.walk import free_columns, map_children, substitute, walk
from gateway.barrier.timing.fan_out import FanOuts, Memory, equalities, remembered
from gateway.barrier.timing.weights import BATCH, TEXT_BYTES, is_widened, weight, wider
from gateway.barrier.values import canonical

_DEAR = 500  # nanoseconds for a row


class Arrangement(Memory):
    """Every join's left side is private if either is, and each test stands as low as it can."""

    def __init__(self, fan_outs: FanOuts) -> None:
        super().__init__()
        self._fan_outs = fan_outs
        self.cut_tables: set[str] = set()

    @remembered
    def of(self, node: Node) -> Any:
        if not isinstance(node, Filter | Join):
            return map_children(node, self.of)
        rows = self._where(node, [])
        return rows if rows.columns == node.columns else build.keep(rows, node.columns)

    def _where(self, node: Relation, tests: list[Expr]) -> Relation:
        """The node's rows that pass the tests, with its columns in any order."""
        match node:
            case Filter():
                return self._where(node.input, self._terms(node.condition) + tests)
            case Project() if tests and not self._picks_days(node):
                renamed = {column: expr for column, expr in node.items if isinstance(expr, Column)}
                below, above = _split(tests, list(renamed))
                source = self._where(node.input, [substitute(test, renamed) for test in below])
                items = tuple((column, self.of(expr)) for column, expr in node.items)
                return _in_stages(Project(source, items), above)
            case Join(kind="inner"):
                leaves: list[Relation] = []
                tests = list(tests)
                self._gather(node, leaves, tests)
                return self._ordered(leaves, tests)
            case Join():
                is_left = node.kind == "left"
                below, above = _split(tests, node.left.columns) if is_left else ([], tests)
                terms = self._terms(node.condition)
                own, matching = _split(terms, node.right.columns) if is_left else ([], terms)
                sides = self._where(node.left, below), self._where(node.right, own)
                return _in_stages(self._join(node.kind, *sides, matching), above)
        return _in_stages(self.of(node), tests)

    def _picks_days(self, node: Project) -> bool:
        """Whether it holds the filter of days. No test may see the rows of periods that do not pay."""
        schema, below = self._fan_outs.schema, node.input
        if isinstance(below, Join) and isinstance(below.left, Scan) and schema[below.left.table].via:
            return any(schema[table].time for table in self._fan_outs.tables(below.right))
        if not isinstance(below, Filter):
            return False
        scans = (part for part in walk(below.input) if isinstance(part, Scan))
        times = {column for scan in scans for column, name in scan.fields if name == schema[scan.table].time}
        return free_columns(below.condition) <= times.difference(node.columns)

    def _gather(self, node: Relation, leaves: list[Relation], tests: list[Expr]) -> None:
        if isinstance(node, Filter) or (isinstance(node, Join) and node.kind == "inner"):
            for side in (node.input,) if isinstance(node, Filter) else (node.left, node.right):
                self._gather(side, leaves, tests)
            tests += self._terms(node.condition)
        else:
            leaves.append(node)

    def _terms(self, condition: Expr) -> list[Expr]:
        """Its conjuncts, and those that all the branches of an OR have."""
        terms = build.conjuncts(self.of(condition))
        for term in list(terms):
            if isinstance(term, Call) and term.op == "or":
                first, *others = map(build.conjuncts, term.args)
                terms += [part for part in first if all(part in other for other in others)]
        return terms

    def _ordered(self, leaves: list[Relation], tests: list[Expr]) -> Relation:
        """From the largest private leaf on, each time with the leaf that multiplies the rows least."""
        fan_outs, equal, due = self._fan_outs, _equal_columns(tests), []
        for leaf in leaves:
            own, tests = _split(tests, leaf.columns)
            due.append(self._where(leaf, own))
        rows = max(due, key=lambda it: (bool(fan_outs.tables(it)), fan_outs.rows(it)))
        due = [leaf for leaf in due if leaf is not rows]

        def matching(leaf: Relation) -> list[Expr]:
            stated = _split(tests, (*rows.columns, *leaf.columns))[0]
            matched = {key for pair in equalities(rows, leaf, stated).values() for key in pair}
            for columns in equal:
                ends = [next((it for it in side.columns if it in columns), None) for side in (rows, leaf)]
                if ends[0] and ends[1] and matched.isdisjoint(columns):
                    stated.append(build.holds("eq", ends[0], ends[1]))
            return stated

        def growth(leaf: Relation) -> tuple[bool, float]:
            keys = equalities(rows, leaf, terms := matching(leaf))
            # Private rows must meet on their unit, or they would meet everybody's.
            apart = bool(fan_outs.tables(leaf)) and not keys
            return apart, fan_outs.matches(rows, leaf, terms, certain=False)

        while due:
            leaf = min(due, key=growth) if len(due) > 1 else due[0]
            rows = self._join("inner", rows, leaf, matching(leaf))
            due, tests = [it for it in due if it is not leaf], _split(tests, rows.columns)[1]
        return rows

    def _join(self, kind: Any, left: Relation, right: Relation, tests: list[Expr]) -> Relation:
        """Where a person's rows would multiply their own, the smaller side is cut at its stated rows.

        So a person with k times as many takes k times the work, and no power of k.
        """
        fan_outs = self._fan_outs
        if fan_outs.tables(right) and all(
            fan_outs.matches(*sides, tests, certain=True) == math.inf
            for sides in ((left, right), (right, left))
        ):
            if min(right, left, key=lambda it: (fan_outs.rows(it), len(it.columns))) is left:
                left = self._cut(left)
            else:
                right = self._cut(right)
        join = Join(kind, left, right, build.all_of(tests))
        return join if equalities(left, right, tests) else _with_operands_ready(join)

    def _cut(self, node: Relation) -> Relation:
        place, most = build.new_column(BIGINT), int(min(self._fan_outs.rows(node), 2**62))
        order = tuple(SortKey(canonical(column)) for column in node.columns)
        unit = self._fan_outs.units(node)[0]
        respelled = Project(node, tuple((column, canonical(column)) for column in node.columns))
        numbered = Window(respelled, place, Over(Fold("row_number"), (unit,), order))
        self.cut_tables |= self._fan_outs.tables(node)
        return build.keep(Filter(numbered, build.holds("le", place, build.integer(most))), node.columns)


class Anchoring(Memory):
    """The same rows from an arranged tree, in a form that leaves DuckDB no shortcut and no exception."""

    def __init__(self, fan_outs: FanOuts) -> None:
        super().__init__()
        self._fan_outs = fan_outs

    @remembered
    def of(self, node: Node) -> Any:
        made = map_children(node, self.of)
        if isinstance(node, Join) and self._fan_outs.tables(node.right):
            units = (self._fan_outs.units(side)[:1] for side in (node.left, node.right))
            return _never_empty(cast(Join, made), [unit for side in units for unit in side])
        if isinstance(made, Join):
            keys = equalities(made.left, made.right, tests := build.conjuncts(made.condition))
            if rest := [test for test in tests if test not in keys]:
                # For an inequality that it can see, DuckDB would sort the left side, and may store it.
                return replace(made, condition=build.all_of([*keys, _opaque(rest)]))
        if isinstance(node, SetOperation) and node.operator != "union" and self._fan_outs.tables(node):
            # The engine runs these as joins. The first side's unit is never NULL, so no row is matched.
            first, *others = cast(SetOperation, made).inputs
            return SetOperation(node.operator, (first, *map(_with_nulls, others)), node.outputs)
        return _widened(made) if isinstance(made, Call) else made


def _in_stages(rows: Relation, tests: list[Expr]) -> Relation:
    """The cheap tests first. Time is counted for every row that meets a test, so few should meet the rest."""
    costs = {test: weight(test, lambda _: TEXT_BYTES, lambda _: 1).at_worst(BATCH) for test in tests}
    cheap = build.where(rows, *(test for test in costs if costs[test] <= _DEAR))
    return build.where(cheap, *(test for test in costs if costs[test] > _DEAR))


def _with_operands_ready(loop: Join) -> Relation:
    """What a loop's test needs of one side alone is computed for each row, and not for each pair."""
    sides = [(side, dict[Expr, Column]()) for side in (loop.left, loop.right)]

    def ready(part: Any) -> Any:
        if not isinstance(part, Call | Case):
            return part
        for side, made in sides:
            if (used := free_columns(part)) and used <= set(side.columns):
                return made.setdefault(part, build.new_column(part.type))
        return map_children(part, ready)

    if (condition := ready(loop.condition)) is loop.condition:
        return loop
    left, right = (build.extend(side, [item[::-1] for item in made.items()]) for side, made in sides)
    return build.keep(Join(loop.kind, left, right, condition), loop.columns)


def _never_empty(node: Join, units: list[Column]) -> Relation:
    """The right side gets a row of NULLs, which stays in the hash table and matches nothing."""
    tests = build.conjuncts(node.condition)
    keys = equalities(node.left, node.right, tests)
    strict = [pair for test, pair in keys.items() if isinstance(test, Call) and test.op == "eq"]
    left, others = node.left, [test for test in tests if test not in keys]
    if node.kind == "inner":
        left = build.where(left, *(build.present(key) for key, _ in strict))
    else:  # the unit is among the keys, and is never NULL
        others += [build.present(key) for key, _ in strict if key not in units]
    matching: list[Expr] = [build.holds("not_distinct", *pair) for pair in keys.values()]
    if others:  # DuckDB would drop the NULLs for a comparison that it can see
        matching.append(_opaque(others))
    joined = Join(node.kind, left, _with_nulls(node.right), build.all_of(matching))
    return Filter(joined, build.any_of(map(build.present, units))) if node.kind == "full" else joined


def _opaque(tests: list[Expr]) -> Expr:
    return build.holds("coalesce", build.all_of(tests), build.holds("not", TRUE))


def _with_nulls(node: Relation) -> Relation:
    nulls = Project(ONE_ROW, tuple((it, build.null(it.type)) for it in node.columns))
    return SetOperation("union", (node, nulls), node.columns)


def _widened(call: Call) -> Expr:
    """Integer arithmetic that cannot overflow. After one row does, DuckDB computes 2,048 one at a time."""
    if not is_widened(call):
        return call
    type = wider(call)
    return build.cast(Call(type, call.op, tuple(build.cast(arg, type) for arg in call.args)), call.type)


def _split(tests: list[Expr], columns: Sequence[Column]) -> tuple[list[Expr], list[Expr]]:
    """Those that need no other columns, and the rest."""
    held, parts = set(columns), (list[Expr](), list[Expr]())
    for test in tests:
        parts[not free_columns(test) <= held].append(test)
    return parts


def _equal_columns(tests: list[Expr]) -> list[set[Expr]]:
    classes: list[set[Expr]] = []
    for test in tests:
        match test:
            case Call(op="eq", args=(Column() as first, Column() as second)) if first.type == second.type:
                met = [columns for columns in classes if first in columns or second in columns]
                classes = [columns for columns in classes if columns not in met]
                classes.append({first, second}.union(*met))
    return classes
