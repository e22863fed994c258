"""Deciding what to measure of the rows under one grouping, and over which cells."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from functools import cached_property, partial

from adapters import build
from adapters.tree import Aggregate, Column, Expr, Fold, Scan
from adapters.types import Value
from adapters.walk import free_columns, walk
from gateway.barrier import MAX_CELLS, GaussianNoise, timed_tables
from gateway.estimates.estimators import Estimator, Known
from gateway.estimates.population import Population
from gateway.estimates.sums import Count
from gateway.mechanisms.known_rows import KnownRows, is_ordered
from gateway.mechanisms.repeats import as_mean
from gateway.mechanisms.sums import clipped_with
from gateway.mechanisms.table import estimators_for
from gateway.plan.batches import Subject
from gateway.plan.bounds import Declared
from gateway.plan.caveats import Caveats, one_row_notice
from gateway.plan.choices import Choice, choices_in
from gateway.plan.constraints import Basis
from gateway.plan.contribution import declared_range
from gateway.plan.domains import Domain, Domains
from gateway.plan.limits import Limits, Reach
from gateway.plan.model import GroupingSet, PlanContext, QueryBatch, Step
from gateway.plan.population import singles_out
from gateway.plan.pricing import noise_kind
from gateway.plan.sampling import sampling_queries, tell_of_sampling, wants_sampling
from gateway.plan.uses import Uses
from gateway.queries.labels import label
from gateway.queries.normal import Flat
from gateway.queries.relation import PopulationMargin, plain_fold
from gateway.queries.statistical import StatisticalQuery
from gateway.sql.ranges import Facts, Range, narrow, to_number


@dataclass
class GroupedRows:
    """The rows under one grouping."""

    context: PlanContext
    bounds: Declared
    caveats: Caveats
    earlier: tuple[Step, ...]
    flat: Flat
    folds: list[Fold]
    declared: Facts
    for_result: bool
    purpose: str
    uses: Uses
    is_final: bool = False  # whether its cells are stored one by one, so that no choice may shape them

    def __post_init__(self) -> None:
        self.contribution, self.relation = self.bounds.contribution, self.flat.relation
        self.lineage = self.contribution.lineage
        self.most = self.contribution.rows(self.relation)
        self.domains = Domains(self.flat, self.declared, self.contribution, self.context.rows)

    @cached_property
    def _given(self) -> Facts:
        """What is true of the raw rows. Conditions on columns that no aggregate reads could add little."""
        used = set().union(*map(free_columns, self.folds))
        certain = {
            expr: Range(nullable=False, nan=known.nan)
            for expr, known in self.declared.items()
            if not known.nullable
        }
        tests = (
            self.flat.conditions if any(free_columns(test) & used for test in self.flat.conditions) else []
        )
        return narrow(certain | self._public_ranges(), build.all_of(tests))

    @property
    def _sampling(self) -> bool:
        return wants_sampling(self.context.settings) and self.for_result

    def sets(self, keys: list[Expr], places: Sequence[tuple[int, ...]]) -> tuple[GroupingSet, ...]:
        used = [[keys[place] for place in chosen] for chosen in places]
        every = list(dict.fromkeys(key for chosen in used for key in chosen))
        # A publication may have each set's marginal, and not the one of all their keys.
        is_apart = self.context.settings.is_published and all(set(every) - set(chosen) for chosen in used)
        finest = None if is_apart else self._measure(every, len(used) > 1)
        parts = [finest or self._measure(list(dict.fromkeys(chosen)), False) for chosen in used]
        return tuple(
            GroupingSet(
                number,
                part[0],
                tuple(k if at in chosen else None for at, k in enumerate(keys)),
                part[1],
                self._so_far([keys[at] for at in chosen]) if part[0].axes else (),
            )
            for number, (chosen, part) in enumerate(zip(places, parts, strict=True))
            if part is not None
        )

    def _so_far(self, keys: list[Expr]) -> tuple[Domain, ...]:
        """The keys' domains if no time lies after today, apart from those that WHERE gives an end."""
        today, settings = self.context.today, self.context.settings
        if today is None or not self.for_result or settings.strict or settings.is_interactive:
            return ()
        facts = Declared(self.contribution, datetime.combine(today, time.max)).facts(self.flat.joins, *keys)
        earlier = {expr: known for expr, known in facts.items() if known != self.declared.get(expr, known)}
        if earlier:
            asked = narrow({}, build.all_of(self.flat.conditions))
            earlier = {e: known for e, known in earlier.items() if math.isinf(asked.get(e, Range()).high)}
        if not any(part in earlier for key in keys for part in walk(key)):
            return ()
        domains = Domains(self.flat, {**self.declared, **earlier}, self.contribution, self.context.rows)
        return tuple(domains.of(list(dict.fromkeys(keys))) or ())

    def _measure(self, keys: list[Expr], to_add_up: bool) -> tuple[QueryBatch, tuple[Estimator, ...]] | None:
        """The batch and estimators for these keys; None if its cells are `to_add_up`, and cannot be."""
        choices = choices_in(self.flat, keys, self.folds, self.declared, self.lineage, self.most)
        settings = self.context.settings
        choices = [] if settings.is_interactive or settings.is_published or self.is_final else choices
        domains = self._domains(keys, choices, to_add_up)
        reach = self._reach(keys, None if domains is None else [*domains, *(c.domain for c in choices)])
        estimators = self._estimators(keys, reach)
        queries = list(dict.fromkeys(query for estimator in estimators for query in estimator.queries))
        adds_up = domains is not None and all(query.adds_up for query in queries) and not self._sampling
        if to_add_up and (not adds_up or settings.margin or settings.is_interactive):
            return None
        if choices and (
            not adds_up or any(query.weight.find_limit for query in queries)
        ):  # more cells, more noise
            choices, domains = [], self._domains(keys, [], to_add_up)
            estimators = self._estimators(keys, reach := self._reach(keys, domains))
            queries = list(dict.fromkeys(query for estimator in estimators for query in estimator.queries))
        if self._sampling:
            apart = not keys or reach.of().cells == 1
            queries += sampling_queries(estimators, apart=apart)
            tell_of_sampling(self.caveats, self.folds, estimators, apart=apart)
        if domains is None:
            self.caveats.hides_rare_keys(keys)
        elif keys and not queries:
            self.caveats.lists_domain(keys)
        if domains is not None:
            for query in queries:
                query.check_groups(math.prod(len(domain.values) for domain in domains))
        for_population = any(isinstance(estimator, Population) for estimator in estimators)
        # Under the plain name, a ledger may hold a count that was clipped on its model's every cell.
        purpose = "own clip" if settings.mechanism in ("pmw", "median") and self.most != 1 else self.purpose
        subject = Subject(
            self.flat, self.context, self.earlier, reach.of(), purpose, for_population, self.uses.top
        )
        self._tell_declared_limit(estimators, reach)
        for table in (choice.trusted for choice in choices if choice.trusted and queries):
            self.caveats.tell(one_row_notice(table))
        return subject.batch(keys, domains, choices, queries), tuple(estimators)

    def _tell_declared_limit(self, estimators: list[Estimator], reach: Reach) -> None:
        """Name the aggregates whose limits rest on the policy, since the SQL alone would allow more."""
        scans = (self.context.schema[n.table] for n in walk(self.flat.joins) if isinstance(n, Scan))
        declared = max((table.max_rows or 1 for table in scans if not table.public), default=1)
        own_totals = {  # which are clamped to what that many rows come to
            column
            for node in walk(self.flat.joins)
            if isinstance(node, Aggregate) and declared > 1
            for column, fold in node.folds
            if fold.function in ("count", "sum")
        }
        certain = replace(reach, basis=Basis(max_rows=False, bounds=False))
        cells = replace(reach, basis=Basis(max_rows=False))  # all values outside the bounds share one

        def cut_at(weight: StatisticalQuery, fold: Fold) -> int | None:
            if weight.kind == "sum" and free_columns(weight.value) & own_totals:
                return max(self.most or 1, declared)
            if weight.find_limit or weight.rows == 1:
                return None
            if weight.kind == "any":
                return weight.rows if (weight.rows or 0) < (cells.of(fold).cells or math.inf) else None
            return weight.rows if certain.of(fold) != reach.of(fold) else None

        pairs = (
            ()
            if self.purpose or self.context.settings.is_published
            else zip(self.folds, estimators, strict=True)
        )
        cut = [(rows, fold) for fold, one in pairs for q in one.queries if (rows := cut_at(q.weight, fold))]
        if cut:
            self.caveats.counts_at_most(max(rows for rows, _ in cut), [fold for _, fold in cut])

    def _domains(self, keys: list[Expr], choices: list[Choice], to_add_up: bool) -> list[Domain] | None:
        chosen = [choice.domain for choice in choices if choice.column in keys]
        domains = self.domains.of(
            [key for key in keys if all((key,) != domain.keys for domain in chosen)], to_add_up=to_add_up
        )
        too_many = domains is not None and math.prod(len(d.values) for d in (*domains, *chosen)) > MAX_CELLS
        return None if too_many else domains

    def _estimators(self, keys: list[Expr], reach: Reach) -> list[Estimator]:
        known = {
            fold: bound
            for fold in map(plain_fold, self.folds)
            if not keys and (bound := self._declared_end(fold))
        }
        plain = [fold for fold in dict.fromkeys(map(plain_fold, self.folds)) if fold not in known]
        alike: dict[Limits, list[Fold]] = {}
        for fold in plain:
            alike.setdefault(reach.of(fold), []).append(fold)
        estimators: dict[Fold, Estimator] = {}
        for limits, folds in alike.items():
            estimators |= estimators_for(self._known_rows(reach, limits), folds)
        for above, below in ((self.folds[a], self.folds[b]) for a, b in self.uses.ratios.items()):
            if above in estimators and below in estimators:
                rows = self._known_rows(reach, limits := reach.of(below))
                mean = as_mean(rows, above, below) if reach.of(above) == limits else None
                if mean and estimators[below].queries == mean.queries[:1]:
                    estimators[above] = mean
                    if isinstance(divisor := estimators[below], Count):  # capped, its noise would not cancel
                        estimators[below] = replace(divisor, among=None)
                else:
                    estimators[above] = clipped_with(estimators[above], estimators[below])
        for fold in plain:
            self.caveats.about(fold, estimators[fold])
        return [
            self._for_population(fold, (known | estimators)[plain_fold(fold)], keys) for fold in self.folds
        ]

    def _known_rows(self, reach: Reach, limits: Limits) -> KnownRows:
        settings = self.context.settings
        spreads = limits.per_cell != limits.rows and not settings.is_interactive
        return KnownRows(
            self.lineage,
            self.declared,
            self._given,
            limits.rows,
            limits.cells,
            bounds=settings.bounds if settings.bounds != "best" or settings.chooses_bounds else "declared",
            share_sums=settings.margin is None,
            values_of=self._values_of,
            rows_for_one=partial(self.contribution.rows, self.relation),
            rows_for_best=partial(reach.of_best, self.flat),
            per_cell=limits.per_cell if spreads and noise_kind(self.context).norm == 2 else None,
            total_of=partial(self.bounds.total, self.relation),
            sampling=self._sampling,
        )

    def _values_of(self, expr: Expr) -> list[Value] | None:
        domains = self.domains.of([expr])
        return None if domains is None else [value for (value,) in domains[0].values[:-1]]

    def _for_population(self, fold: Fold, estimator: Estimator, keys: list[Expr]) -> Estimator:
        as_value, settings = isinstance(fold, PopulationMargin), self.context.settings
        if not (as_value or (settings.population and self.for_result)):
            return estimator
        obstacle = None if estimator.generalises else "only counts, sums and what is made of them have one"
        if noise_kind(self.context) is not GaussianNoise or settings.is_interactive:
            obstacle = "it needs the gaussian mechanism"
        elif self.context.renew:
            obstacle = "budgets that renew do not limit what has been learnt of all the rows together"
        elif any(
            timed_tables(n.table, self.context.schema) for n in walk(self.relation) if isinstance(n, Scan)
        ):
            obstacle = "a table that grows is not one fixed sample"
        elif column := singles_out([self.flat.relation, fold, *keys], self.lineage):
            obstacle = f'"{column.name}" is an id, which says nothing of a population'
        return Population(estimator, label(plain_fold(fold)), as_value, obstacle)

    def _reach(self, keys: list[Expr], domains: list[Domain] | None) -> Reach:
        cells = None if domains is None else math.prod(len(d.values) for d in domains if d.keys[0] in keys)
        return Reach(self.contribution, self.relation, keys, cells)

    def _declared_end(self, fold: Fold) -> Estimator | None:
        """The bound that stands for min or max of a whole column."""
        scan, column = self.flat.relation, fold.args[0] if fold.args else None
        if fold.function not in ("min", "max") or fold.where or not isinstance(scan, Scan):
            return None
        if not isinstance(column, Column):
            return None
        declared = self.context.schema[scan.table].column(dict(scan.fields)[column])
        end: Value = declared.low if fold.function == "min" else declared.high
        if end is None and declared.values:
            end = (min if fold.function == "min" else max)(declared.values)  # type: ignore[type-var]
        if end is None:
            return None
        self.caveats.gives_bound(fold)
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
                declared = declared_range(self.context.schema[leaf.table].column(name))
                if column in used and is_ordered(column.type) and not declared.bounded:
                    folds = tuple(
                        (build.new_column(column.type), Fold(end, (column,))) for end in ("min", "max")
                    )
                    (ends,) = self.context.rows(Aggregate(leaf, (), folds))
                    if all(end is not None and end == end for end in ends):
                        low, high = (to_number(end, column.type) for end in ends)
                        ranges[column] = replace(declared, low=low, high=high)
        return ranges
