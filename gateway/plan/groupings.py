"""Planning one grouping that spans people: its cells, its query objects, and the rows that stand for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

from adapters import build
from adapters.tree import TRUE, Aggregate, Column, Expr, Fold, Join, Project, Relation, Scan, Subquery
from adapters.types import BOOLEAN, Value
from adapters.walk import free_columns, substitute, walk
from gateway.core.cells import MAX_CELLS
from gateway.errors import Forbidden
from gateway.estimates.estimators import Estimator, Known
from gateway.plan.bounds import Declared, declared_range, is_ordered
from gateway.plan.caveats import Caveats
from gateway.plan.choices import Choice, choices_in
from gateway.plan.domains import Domain, Domains
from gateway.plan.labels import label
from gateway.plan.measurements import Subject
from gateway.plan.measures import Measures, carries_identity
from gateway.plan.model import GroupingSet, Measurement, Public, Step, Table
from gateway.queries.canonical import Writer, digest
from gateway.queries.contribution import Contribution
from gateway.queries.lineage import Lineage
from gateway.queries.meaning import check_meaning
from gateway.queries.normal import Flat, flatten
from gateway.queries.objects import StatisticalQuery, ValueQuery
from gateway.queries.relation import Grouping, Released, is_staged
from gateway.sql.ranges import Facts, Range, narrow, to_number


class Groupings:
    """Plans a statement's groupings, innermost first."""

    def __init__(self, public: Public, caveats: Caveats) -> None:
        self.public = public
        self.caveats = caveats
        self.lineage = Lineage(public.schema)
        self.contribution = Contribution(self.lineage, public.rows)
        self.declared = Declared(self.contribution)
        self.tables: list[Table] = []

    def released(self, grouping: Grouping) -> Relation:
        source = self.declared.with_clamped_sums(grouping.input)
        check_meaning(_with_arguments(source, grouping), self.lineage)
        flat = flatten(source)
        keys = [flat.inline(expr) for _, expr in grouping.keys]
        folds = [flat.inline(fold) for _, fold in grouping.folds]
        self._hide_identities(grouping, keys, folds)

        rows = _Rows(self, flat, folds, self.declared.facts(flat.joins, *keys, *folds))
        sets = rows.sets(keys, grouping.sets)
        number = len(self.tables)
        self.tables.append(Table(sets, tuple(map(label, folds)), tuple(map(label, keys))))
        released = Released(number, digest(Writer().text(grouping)), grouping.columns)
        if len(sets) > 1:
            return released
        columns = [column for column, _ in grouping.keys]
        self.contribution.released_keys[number] = frozenset(columns)
        return build.where(released, *self._staged_conditions(flat, dict(zip(keys, columns, strict=True))))

    def _hide_identities(self, grouping: Grouping, keys: list[Expr], folds: list[Fold]) -> None:
        shown = [*keys, *(arg for fold in folds if fold.function != "count" for arg in fold.args)]
        for column in filter(None, (carries_identity(expr, self.lineage) for expr in shown)):
            raise Forbidden(
                f'permission denied: "{column.name}" identifies people, so it cannot show in a result',
                hint=f"It serves for joins, for count(DISTINCT {column.name}), and for GROUP BY in a subquery.",
                position=grouping.position,
            )

    def _staged_conditions(self, flat: Flat, keys: dict[Expr, Column]) -> list[Expr]:
        """What the keys must meet in answers released earlier, so that "the top three" gives three groups."""
        staged = [leaf for leaf in flat.leaves if is_staged(leaf) and not self.lineage.reads_private(leaf)]
        theirs = {column for leaf in staged for column in leaf.columns}
        tests = []
        for condition in flat.conditions:
            used = free_columns(test := substitute(condition, keys))
            known = used <= {*keys.values(), *theirs} and not self.lineage.reads_private(test)
            if known and (used & theirs or is_staged(test)):
                tests.append(test)
        if not any(free_columns(test) - theirs for test in tests):
            return []
        if not staged:
            return tests
        joined = reduce(lambda left, right: Join("inner", left, right, TRUE), staged)
        return [Subquery(BOOLEAN, "exists", Project(build.where(joined, *tests), ()))]

    def steps_before(self, flat: Flat, *parts: Expr | Fold) -> tuple[Step, ...]:
        used = (node for part in (flat.relation, *parts) for node in walk(part) if isinstance(node, Released))
        tables = [self.tables[number] for number in dict.fromkeys(node.number for node in used)]
        return tuple(dict.fromkeys(s for t in tables for m in t.measurements for s in m.steps.values()))


def _with_arguments(source: Relation, grouping: Grouping) -> Relation:
    """The rows, with every expression that the grouping computes from them."""
    exprs = [expr for _, expr in grouping.keys]
    exprs += [part for _, fold in grouping.folds for part in (*fold.args, fold.where) if part is not None]
    return Project(source, tuple((build.new_column(expr.type), expr) for expr in exprs))


@dataclass
class _Rows:
    """The rows under one grouping."""

    planner: Groupings
    flat: Flat
    folds: list[Fold]
    declared: Facts

    def __post_init__(self) -> None:
        self.public, self.lineage = self.planner.public, self.planner.lineage
        self.most = self.planner.contribution.rows(self.flat.relation)
        self.domains = Domains(self.flat, self.declared, self.lineage, self.public.rows)
        certain = {expr: Range(nullable=False) for expr, known in self.declared.items() if not known.nullable}
        self.given = narrow(certain | self._public_ranges(), build.all_of(self.flat.conditions))

    def sets(self, keys: list[Expr], places: Sequence[tuple[int, ...]]) -> tuple[GroupingSet, ...]:
        used = [[keys[place] for place in chosen] for chosen in places]
        finest = self._measure(list(dict.fromkeys(key for chosen in used for key in chosen)), len(used) > 1)
        parts = [finest or self._measure(list(dict.fromkeys(chosen)), False) for chosen in used]
        return tuple(
            GroupingSet(
                number, part[0], tuple(k if at in chosen else None for at, k in enumerate(keys)), part[1]
            )
            for number, (chosen, part) in enumerate(zip(places, parts, strict=True))
            if part is not None
        )

    def _measure(self, keys: list[Expr], to_add_up: bool) -> tuple[Measurement, tuple[Estimator, ...]] | None:
        """None if the cells were wanted for adding up into coarser ones, and cannot be."""
        choices = choices_in(self.flat, keys, self.folds, self.declared, self.lineage)
        choices = [] if self.public.settings.is_interactive else choices
        domains = self._domains(keys, choices)
        estimators = self._estimators(
            keys, None if domains is None else [*domains, *(c.domain for c in choices)]
        )
        queries = list(dict.fromkeys(query for estimator in estimators for query in estimator.queries))
        if to_add_up and (domains is None or self.public.settings.margin or not all(map(_adds_up, queries))):
            return None
        if choices and (domains is None or not all(map(_is_as_sensitive_in_more_cells, queries))):
            choices, domains = [], self._domains(keys, [])
            estimators = self._estimators(keys, domains)
            queries = list(dict.fromkeys(query for estimator in estimators for query in estimator.queries))
        if domains is None:
            self.planner.caveats.hides_rare_keys(keys)
        elif keys and not queries:
            self.planner.caveats.lists_domain(keys)
        subject = Subject(
            self.flat, self.public, self.planner.steps_before(self.flat, *keys, *self.folds), self.most
        )
        return subject.measurement(keys, domains, choices, queries), tuple(estimators)

    def _domains(self, keys: list[Expr], choices: list[Choice]) -> list[Domain] | None:
        chosen = [choice.domain for choice in choices if choice.column in keys]
        domains = self.domains.of([key for key in keys if all((key,) != domain.keys for domain in chosen)])
        too_many = domains is not None and math.prod(len(d.values) for d in (*domains, *chosen)) > MAX_CELLS
        return None if too_many else domains

    def _estimators(self, keys: list[Expr], domains: list[Domain] | None) -> list[Estimator]:
        known = {fold: bound for fold in self.folds if not keys and (bound := self._declared_end(fold))}
        settings = self.public.settings
        measures = Measures(
            self.lineage,
            self.declared,
            self.given,
            self.most,
            self._most_cells(keys, domains),
            find_limits=settings.bounds == "auto",
            share_sums=settings.margin is None,
            label=label,
        )
        measured = [fold for fold in self.folds if fold not in known]
        estimators = dict(zip(measured, measures.estimators(measured), strict=True))
        for fold, estimator in estimators.items():
            self.planner.caveats.about(fold, estimator)
        return [(known | estimators)[fold] for fold in self.folds]

    def _most_cells(self, keys: list[Expr], domains: list[Domain] | None) -> int | None:
        """That one person can be in: no more than the cells, nor than their rows in the keys' own tables."""
        used = set().union(*map(free_columns, keys))
        limits = [] if domains is None else [math.prod(len(d.values) for d in domains if d.keys[0] in keys)]
        leaves = [leaf for leaf in (*self.flat.leaves, *self.flat.optional) if used & set(leaf.columns)]
        if all(map(self.lineage.is_private, leaves)) and not any(map(self.lineage.reads_private, keys)):
            rows = [self.planner.contribution.rows(leaf) for leaf in leaves]
            limits += [] if None in rows else [math.prod(cast("list[int]", rows))]
        return min(limits, default=None)

    def _declared_end(self, fold: Fold) -> Estimator | None:
        """The bound that stands for min or max of a whole column."""
        scan, column = self.flat.relation, fold.args[0] if fold.args else None
        if fold.function not in ("min", "max") or fold.where or not isinstance(scan, Scan):
            return None
        if not isinstance(column, Column):
            return None
        declared = self.public.schema[scan.table].column(dict(scan.fields)[column])
        end: Value = declared.low if fold.function == "min" else declared.high
        if end is None and declared.values:
            end = (min if fold.function == "min" else max)(declared.values)  # type: ignore[type-var]
        if end is None:
            return None
        self.planner.caveats.gives_bound(fold)
        return Known(float(end) if column.type.is_number else end, None)  # type: ignore[arg-type]

    def _public_ranges(self) -> dict[Expr, Range]:
        """The true ranges of the public tables' columns that are aggregated."""
        used = set().union(
            *(free_columns(arg) for fold in self.folds if fold.function != "count" for arg in fold.args)
        )
        ranges: dict[Expr, Range] = {}
        for leaf in (*self.flat.leaves, *self.flat.optional):
            if not isinstance(leaf, Scan) or self.lineage.is_private(leaf):
                continue
            for column, name in leaf.fields:
                declared = declared_range(self.public.schema[leaf.table].column(name))
                if column in used and is_ordered(column.type) and not declared.bounded:
                    folds = tuple(
                        (build.new_column(column.type), Fold(end, (column,))) for end in ("min", "max")
                    )
                    (ends,) = self.public.rows(Aggregate(leaf, (), folds))
                    if all(end is not None and end == end for end in ends):
                        low, high = (to_number(end, column.type) for end in ends)
                        ranges[column] = replace(declared, low=low, high=high)
        return ranges


def _adds_up(query: ValueQuery) -> bool:
    return isinstance(query, StatisticalQuery) and query.kind in ("sum", "count")


def _is_as_sensitive_in_more_cells(query: ValueQuery) -> bool:
    return isinstance(query, StatisticalQuery) and _adds_up(query) and not query.find_limit
