"""Listing the values that group keys can take, from the policy, the query and public tables alone.

A key is taken apart into atoms whose values are known. The workbench then computes the key for every
combination of them that the WHERE clause allows. A value missed here only sends its rows to the NULL group.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from typing import TypeVar, cast

from adapters import build
from adapters.tree import (
    ONE_ROW,
    TRUE,
    Aggregate,
    Call,
    Case,
    Column,
    Data,
    Expr,
    Fold,
    Join,
    Literal,
    Project,
    Relation,
    Rows,
    Series,
    SetOperation,
    Sort,
    Subquery,
)
from adapters.types import BIGINT, INTERVAL, TIMESTAMP, Interval, Kind, Row, Value
from adapters.walk import free_columns, substitute
from gateway.barrier import MAX_CELLS, canonical, sort_order
from gateway.mechanisms.known_rows import is_ordered
from gateway.plan.contribution import Contribution
from gateway.queries.lineage import equalities
from gateway.queries.meaning import Classes
from gateway.queries.normal import Flat
from gateway.queries.relation import is_public, is_staged
from gateway.sql.ranges import Facts, Range, from_number, inequalities, narrow, range_of, time_grain

T = TypeVar("T", bound=Hashable)

MAX_COMBINATIONS = 2_000_000
_MOST_TOGETHER = 20_000  # groups of keys that a condition ties together; more are slow to list
_CHEAP = 5_000  # combinations; up to this many, the more exact of two ways is taken
_DAY = 86_400_000_000
_GRAINS = {  # a step, and its least length
    "year": (Interval(months=12), 365 * _DAY),
    "quarter": (Interval(months=3), 89 * _DAY),
    "month": (Interval(months=1), 28 * _DAY),
    "week": (Interval(days=7), 7 * _DAY),
    "day": (Interval(days=1), _DAY),
    "hour": (Interval(microseconds=3_600_000_000), 3_600_000_000),
    "minute": (Interval(microseconds=60_000_000), 60_000_000),
    "second": (Interval(microseconds=1_000_000), 1_000_000),
}


@dataclass(frozen=True, slots=True)
class Domain:
    """The values that some keys can take together, in order.

    The last is all NULL, and takes in all others.
    """

    keys: tuple[Expr, ...]
    values: list[Row]


@dataclass(frozen=True, slots=True)
class _Atom:
    expr: Expr
    size: float
    known: Range = Range()  # noqa: RUF009
    grain: str | None = None  # for a time: only the start of each such period is listed
    group: Hashable = None  # for a public column: the tables that it is joined with


_AtomsOf = Callable[[Expr], list[_Atom] | None]


def in_order(rows: Iterable[Row], width: int) -> list[Row]:
    nothing = (None,) * width
    return [*sorted((row for row in rows if row != nothing), key=sort_order), nothing]


class Domains:
    def __init__(
        self,
        flat: Flat,
        declared: Facts,
        contribution: Contribution,
        public_rows: Callable[[Relation], list[Row]],
    ) -> None:
        self._run, lineage = public_rows, contribution.lineage
        self._passed_on = cache(partial(contribution.public_list, flat.joins))
        self._conditions = [c for c in flat.conditions if not lineage.reads_private(c) and not is_staged(c)]
        self._declared, self._where = declared, build.all_of(flat.conditions)
        self._filtered = free_columns(self._where)
        self._equal = Classes(pairs := equalities(flat.conditions, ("eq", "not_distinct")))
        self._equated = list(dict.fromkeys(e for pair in pairs for e in pair if isinstance(e, Column)))
        self._optional = {id(leaf) for leaf in flat.optional}
        leaves = [*flat.leaves, *flat.optional]
        self._public = [leaf for leaf in leaves if is_public(leaf, lineage.schema)]
        self._home = {column: id(leaf) for leaf in self._public for column in leaf.columns}
        self._joined = Classes()
        for used in map(free_columns, self._conditions):
            homes = {self._home.get(column) for column in used}
            if None not in homes and not homes & self._optional:
                for home in homes:
                    self._joined.merge(home, min(cast("set[int]", homes)))

    @cached_property
    def _facts(self) -> Facts:
        allowed = narrow({}, self._where).items()
        return {**self._declared, **{e: self._declared.get(e, Range()).meet(known) for e, known in allowed}}

    def of(self, keys: Sequence[Expr], *, to_add_up: bool = False) -> list[Domain] | None:
        """Independent domains that cover the keys; None if a key has none, or they have too many cells.

        Keys `to_add_up` stay apart, so that a row with one stray value still counts in the others' subtotals.
        """
        for key in keys:
            canonical(key)  # refuses the types that cannot be keys
        stand_ins = {c: self._stand_in(c) for key in keys for c in free_columns(key)}
        restated = {key: substitute(key, stand_ins) for key in keys}
        atoms = {key: self._atoms(expr) for key, expr in restated.items()}
        if any(found is None for found in atoms.values()):
            return None
        related = Classes(
            (key, link) for key in keys for atom in atoms[key] or () for link in self._links(atom)
        )
        found: dict[tuple[Expr, ...], list[Row] | None] = {}
        for together in _parted(keys, related):
            parts = [atom for key in together for atom in atoms[key] or ()]
            found[together] = self._values([restated[key] for key in together], parts, stand_ins)
        if len(keys) > 1 and not to_add_up:
            self._narrow(found, restated, stand_ins)
        domains = [Domain(together, values) for together, values in found.items() if values is not None]
        fits = len(domains) == len(found) and math.prod(len(domain.values) for domain in domains) <= MAX_CELLS
        return domains if fits else None

    def _narrow(
        self,
        found: dict[tuple[Expr, ...], list[Row] | None],
        restated: dict[Expr, Expr],
        stand_ins: dict[Column, Column],
    ) -> None:
        """Merge the domains that a column or a condition ties together, if that leaves fewer groups."""
        tests = [substitute(condition, stand_ins) for condition in self._conditions]
        tests = [test for test in tests if len(free_columns(test)) > 1]
        tied = Classes((test, column) for test in tests for column in free_columns(test))
        for together in found:
            for column in (column for key in together for column in free_columns(restated[key])):
                tied.merge(together, column)
        for apart in _parted(list(found), tied):
            keys = tuple(key for key in restated if any(key in together for together in apart))
            own = [test for test in tests if tied.find(test) == tied.find(apart[0])]
            if len(keys) == 1 or (len(apart) == 1 and not own):
                continue
            values = self._joint([restated[key] for key in keys], own, stand_ins)
            if values is not None and _groups(values) < math.prod(_groups(found[part]) for part in apart):
                for part in apart:
                    del found[part]
                found[keys] = values

    def _joint(
        self, keys: list[Expr], tests: list[Expr], stand_ins: dict[Column, Column]
    ) -> list[Row] | None:
        atoms = [atom for key in keys for atom in self._finest(key) or self._atoms(key) or ()]
        exact = []
        for test in tests:
            more = self._finest(test)
            if more is not None and _size(_merged([*atoms, *more])) <= MAX_COMBINATIONS:
                atoms += more
                exact.append(test)
        return self._values(
            keys, atoms, stand_ins, exact, [test for test in tests if test not in exact], _MOST_TOGETHER
        )

    def _finest(self, expr: Expr) -> list[_Atom] | None:
        """Its atoms if every column in it can be listed, at least by periods."""
        if not isinstance(
            expr, Call
        ):  # a CASE keeps all its arms, since values past the bounds reach them too
            return self._atoms(expr)
        return self._by_grain(expr, self._finest) or self._by_parts(expr, self._finest)

    @staticmethod
    def _links(atom: _Atom) -> list[Hashable]:
        return [("atom", atom.expr), ("tables", atom.group) if atom.group else ("atom", atom.expr)]

    def _stand_in(self, column: Column) -> Column:
        """Among the columns that WHERE makes equal to this one, that with the shortest list."""
        equal = [c for c in self._equated if self._equal.find(c) == self._equal.find(column)]
        sizes = {c: _size(self._atoms(c)) for c in (column, *equal) if c.type == column.type}
        return min(sizes, key=lambda c: (math.isinf(sizes[c]), c not in self._home, sizes[c]))

    def _atoms(self, expr: Expr) -> list[_Atom] | None:
        if isinstance(expr, Literal):
            return []
        if isinstance(expr, Column) and expr in self._home:
            return [_Atom(expr, 1, group=self._joined.find(self._home[expr]))]
        is_unfiltered = isinstance(expr, Column) and expr not in self._filtered
        known = range_of(expr, self._declared if is_unfiltered else self._facts)
        own = _listed(expr, known)
        if _size(own) > MAX_CELLS and isinstance(expr, Column) and (values := self._passed_on(expr)):
            return _listed(expr, known.meet(Range(values=values)))
        if isinstance(expr, Column | Subquery):
            return own
        inner = self._by_grain(expr, self._atoms) or self._by_parts(expr, self._atoms)
        if isinstance(expr, Case) and known.values is not None and not self._is_public(expr):
            return own  # its arms, whatever the conditions read
        return inner if own is None or _size(inner) <= max(_CHEAP, _size(own)) else own

    def _is_public(self, expr: Expr) -> bool:
        return free_columns(expr) <= self._home.keys()

    def _by_parts(self, expr: Expr, atoms_of: _AtomsOf) -> list[_Atom] | None:
        parts = expr.args if isinstance(expr, Call) else ()
        if isinstance(expr, Case):
            parts = (*(part for arm in expr.arms for part in arm), expr.otherwise)
        found = [atoms_of(part) for part in parts]
        return None if None in found else _merged(atom for atoms in found for atom in atoms or ())

    def _by_grain(self, expr: Expr, atoms_of: _AtomsOf) -> list[_Atom] | None:
        if (found := time_grain(expr)) is None or self._is_public(expr):
            return None
        operand, grain = found
        known = range_of(operand, self._facts)
        inner = atoms_of(operand)
        if known.values is not None or not known.bounded:
            return inner
        is_date = operand.type.kind is Kind.DATE
        grain = "day" if is_date and _GRAINS[grain][1] < _DAY else grain
        size = (known.high - known.low) * (_DAY if is_date else 1) / _GRAINS[grain][1] + 2
        return inner if _size(inner) <= max(_CHEAP, size) else [_Atom(operand, size, known, grain)]

    def _values(
        self,
        keys: list[Expr],
        parts: list[_Atom],
        stand_ins: dict[Column, Column],
        by_period: Sequence[Expr] = (),
        within_period: Sequence[Expr] = (),
        most: int = MAX_CELLS,
    ) -> list[Row] | None:
        """The start of a period decides the conditions `by_period`, and only may decide the others."""
        atoms = _merged(parts)
        if _size(atoms) > MAX_COMBINATIONS:
            return None
        listed = {a.expr: build.new_column(a.expr.type) for a in atoms if a.group is None}
        groups = list(dict.fromkeys(atom.group for atom in atoms if atom.group is not None))
        sources = [_source(atom, listed[atom.expr]) for atom in atoms if atom.group is None]
        sources += [self._public_source(group, atoms) for group in groups]
        exact = {atom.expr: listed[atom.expr] for atom in atoms if atom.group is None and not atom.grain}
        usable = {*exact.values(), *(cast(Column, atom.expr) for atom in atoms if atom.group)}
        tests = [substitute(substitute(condition, stand_ins), exact) for condition in self._conditions]
        tests = [test for test in tests if (used := free_columns(test)) and used <= usable]
        tests += [substitute(test, listed) for test in by_period]
        tests += filter(None, (_at_best(test, atoms, listed) for test in within_period))
        if not tests and len(atoms) == 1 and keys == [atoms[0].expr] and atoms[0].known.values is not None:
            return in_order(((value,) for value in atoms[0].known.values), 1)
        if len(sources) > 1 and groups and math.prod(map(self._count, sources)) > MAX_COMBINATIONS:
            return None
        items = tuple((build.new_column(key.type), canonical(substitute(key, listed))) for key in keys)
        unique = Aggregate(build.where(_crossed(sources), *tests), items, ())
        rows = self._run(Sort(unique, (), build.integer(most + 1)))
        return None if len(rows) > most else in_order(rows, len(keys))

    def _count(self, source: Relation) -> int:
        ((count,),) = self._run(Aggregate(source, (), ((build.new_column(BIGINT), Fold("count")),)))
        return cast(int, count)

    def _public_source(self, group: Hashable, atoms: list[_Atom]) -> Relation:
        leaves = [leaf for leaf in self._public if self._joined.find(id(leaf)) == group]
        columns = {column for leaf in leaves for column in leaf.columns}
        tests = (test for test in self._conditions if (used := free_columns(test)) and used <= columns)
        wanted = [cast(Column, atom.expr) for atom in atoms if atom.group == group]
        rows: Relation = Aggregate(build.where(_crossed(leaves), *tests), build.same(*wanted), ())
        return _with_nulls(rows) if id(leaves[0]) in self._optional else rows


def _parted(things: Sequence[T], related: Classes) -> list[tuple[T, ...]]:
    roots = dict.fromkeys(map(related.find, things))
    return [tuple(thing for thing in things if related.find(thing) == root) for root in roots]


def _groups(values: list[Row] | None) -> float:
    return math.inf if values is None else sum(None not in row for row in values)


def _at_best(test: Expr, atoms: list[_Atom], listed: dict[Expr, Column]) -> Expr | None:
    """A comparison of times, with each at whichever end of its period suits it."""
    found, grains = list(inequalities(test)), {atom.expr: atom.grain for atom in atoms}
    if (
        len(found) != 1
        or found[0][0].terms.keys() != free_columns(test)
        or free_columns(test) - listed.keys()
    ):
        return None
    ends: dict[Expr, Expr] = dict(listed)
    for time, factor in found[0][0].terms.items():
        if factor < 0 and (grain := grains[time]):
            after = build.apply(
                "add", build.cast(listed[time], TIMESTAMP), Literal(INTERVAL, _GRAINS[grain][0])
            )
            last = build.apply("sub", after, Literal(INTERVAL, Interval(microseconds=1)))
            ends[time] = build.cast(last, time.type)
    return substitute(test, ends)


def _listed(expr: Expr, known: Range) -> list[_Atom] | None:
    if known.values is None and expr.type.kind is Kind.BOOLEAN:
        known = replace(known, values=frozenset((False, True)))
    if known.empty:
        known = replace(known, values=frozenset())
    if known.values is not None:
        return [_Atom(expr, len(known.values) + 1, known)]
    if known.whole and known.bounded and is_ordered(expr.type) and max(-known.low, known.high) < 2**62:
        return [_Atom(expr, known.high - known.low + 2, known)]
    return None


def _merged(atoms: Iterable[_Atom]) -> list[_Atom]:
    """Each expression once, at a grain that serves all its uses."""
    merged: dict[Expr, _Atom] = {}
    for atom in atoms:
        other = merged.setdefault(atom.expr, atom)
        if other.grain != atom.grain:
            finer = max(atom, other, key=lambda one: (one.grain is None, one.size))
            straddles = finer.grain == "week"  # a week can lie in two months
            merged[atom.expr] = replace(finer, grain="day", size=finer.size * 7) if straddles else finer
    return list(merged.values())


def _size(atoms: list[_Atom] | None) -> float:
    return math.inf if atoms is None else math.prod(float(atom.size) for atom in atoms)


def _crossed(sources: Sequence[Relation]) -> Relation:
    return reduce(lambda left, right: Join("inner", left, right, TRUE), sources) if sources else ONE_ROW


def _with_nulls(rows: Relation) -> Relation:
    nulls = Rows(rows.columns, Data([(None,) * len(rows.columns)]))
    return SetOperation("union", (rows, nulls), rows.columns)


def _source(atom: _Atom, column: Column) -> Relation:
    known, type = atom.known, column.type
    if known.empty or (known.values is not None and not atom.grain):
        values: list[Value] = [*(known.values or ()), *[None] * known.nullable]
        return Rows((column,), Data([(value,) for value in values]))
    if type.is_time:
        first, last = (
            build.cast(Literal(type, from_number(end, type)), TIMESTAMP) for end in (known.low, known.high)
        )
        first = Call(TIMESTAMP, "date_trunc", (build.text(atom.grain or "day"), first))
        series = Series(
            build.new_column(TIMESTAMP), first, last, Literal(INTERVAL, _GRAINS[atom.grain or "day"][0])
        )
    else:
        ends = (build.integer(math.ceil(known.low)), build.integer(math.floor(known.high)), build.integer(1))
        series = Series(build.new_column(BIGINT), *ends)
    rows = Project(series, ((column, build.cast(series.output, type)),))
    return _with_nulls(rows) if known.nullable else rows
