"""Gathering the query objects over one relation into a batch, and naming each step by what it measures."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from adapters import build
from adapters.tree import Column, Expr, Project, Relation, Scan
from adapters.walk import free_columns, walk
from gateway.barrier import Axis, Days
from gateway.mechanisms.contribution_bounds import BoundQuery, SpreadQuery
from gateway.mechanisms.partition_selection import SelectionQuery
from gateway.plan.choices import MAX_CELLS_TOGETHER, Choice
from gateway.plan.days import days_read
from gateway.plan.domains import Domain
from gateway.plan.layout import NAME_LENGTH, CellLayout, CellView, choice_name
from gateway.plan.limits import Limits
from gateway.plan.model import PlanContext, QueryBatch, Step
from gateway.queries.canonical import Writer, rows_digest
from gateway.queries.normal import Flat, pruned
from gateway.queries.objects import Query, ValueQuery
from gateway.queries.statistical import StatisticalQuery
from gateway.util.digest import digest

FORMAT = 1  # of the steps' names and answers. Raising it would retire every stored answer.
_FEW_CELLS = 5  # with no more, the best limit is about that of a single total
_MANY_KEYS = 500  # a guess at the number of private ones


@dataclass(frozen=True)
class Subject:
    """The rows under a grouping, and what their exact answers depend on."""

    flat: Flat
    context: PlanContext
    earlier: tuple[Step, ...]  # whose answers stand in the rows
    limits: Limits
    purpose: str  # keeps apart steps that must not share their draws with others of the same meaning
    for_population: bool  # whose margins do not hold for counts that passed a threshold
    top: int | None  # how many cells the statement keeps, if it ranks them

    def batch(
        self,
        keys: Sequence[Expr],
        domains: Sequence[Domain] | None,
        choices: Sequence[Choice],
        queries: Sequence[ValueQuery],
    ) -> QueryBatch:
        """The queries as one batch. `domains` cover the keys that no choice does, if those are public."""
        conditions = [c for c in self.flat.conditions if all(c != choice.condition for choice in choices)]
        whole = replace(self.flat, conditions=conditions).relation
        writer = Writer()
        text = writer.text(whole)
        texts = {key: writer.branch().text(key) for key in (*keys, *(choice.column for choice in choices))}
        columns = {
            e: build.new_column(e.type) for e in (*texts, *(v for query in queries for v in query.inputs))
        }

        if domains is None:
            keys = sorted(keys, key=texts.__getitem__)
            axes, filters, shown = None, [], []
            layout, view = (
                CellLayout(((digest(repr([texts[key] for key in keys]))[:NAME_LENGTH], 0),)),
                CellView((), {}),
            )
        else:
            named = {_name(domain, texts): domain for domain in (*domains, *(c.domain for c in choices))}
            chosen = {_name(choice.domain, texts): choice for choice in choices}
            grouped = [name for name in named if named[name].keys[0] in keys]
            grouped.sort(key=lambda name: min(map(keys.index, named[name].keys)))
            measured = _measured(named, chosen, grouped)
            filters = [chosen[name].condition for name in chosen if name not in measured]
            made = sorted(choice_name(name, chosen[name].places) for name in chosen if name not in measured)
            layout = CellLayout(tuple((name, len(named[name].values)) for name in measured), tuple(made))
            alike = any(query.weight.follows for query in queries)
            personal = None if self.limits.rows == 1 else {n for n, c in chosen.items() if c.of_person}
            view = CellView(
                tuple(grouped), {name: choice.places for name, choice in chosen.items()}, personal, alike
            )
            axes = tuple(_axis(named[name], columns) for name in measured)
            shown = [
                [named[name].values[place] for place in chosen[name].places]
                if name in chosen
                else named[name].values
                for name in grouped
            ]
            keys = [key for name in grouped for key in named[name].keys]

        rows = Project(
            build.where(whole, *filters), tuple((column, expr) for expr, column in columns.items())
        )
        tables = frozenset(scan.table for scan in walk(rows) if isinstance(scan, Scan))
        selection = None
        if domains is None:
            counts = None if self.for_population else _counted_by_keys(queries, self.limits)
            selection = SelectionQuery(self.limits.most_keys, counts, self._is_alone())
        values = tuple(query for query in queries if not selection or query != selection.counts)
        needed = (part for query in (selection, *values) if query for part in query.bounds_needed)
        bounds = tuple(dict.fromkeys(map(BoundQuery.for_, needed)))
        spreads = self._spreads(
            values, selection, math.inf if axes is None else math.prod(a.size for a in axes)
        )
        seal = self.context.seal
        days = days_read(rows, self.context.schema, seal, self.context.renew) if seal else Days()
        steps = self._steps(whole, list(texts), selection, values, spreads, layout, tables, days)
        by = f" BY {', '.join(texts[key] for key in keys)}" if keys else ""
        chosen_text = "".join(f" AND {writer.branch().text(choice.condition)}" for choice in choices)
        measured_rows = pruned(rows, set(rows.columns))
        return QueryBatch(
            measured_rows,
            columns,
            tuple(keys),
            axes,
            layout,
            view,
            tuple(shown),
            selection,
            bounds,
            values,
            steps,
            text + chosen_text + by,
            tables,
            days,
        )

    def _spreads(
        self, values: Sequence[ValueQuery], selection: SelectionQuery | None, cells: float
    ) -> dict[BoundQuery, SpreadQuery]:
        if not self.context.settings.chooses_bounds or cells <= _FEW_CELLS:
            return {}
        ranked = self.top is not None and self.top * _FEW_CELLS < min(cells, _MANY_KEYS)
        before_keys = set(map(BoundQuery.for_, selection.bounds_needed if selection else ()))
        bounds = (BoundQuery.for_(part) for query in values for part in query.bounds_needed)
        return {bound: SpreadQuery(bound.of, ranked) for bound in bounds if bound not in before_keys}

    def _is_alone(self) -> bool:
        scan = self.flat.joins
        table = self.context.schema[scan.table] if isinstance(scan, Scan) else None
        return table is not None and table.unit is None and table.via is None

    def _steps(
        self,
        rows: Relation,
        keys: list[Expr],
        selection: SelectionQuery | None,
        values: Sequence[ValueQuery],
        spreads: Mapping[BoundQuery, SpreadQuery],
        layout: CellLayout,
        tables: frozenset[str],
        days: Days,
    ) -> dict[Query, Step]:
        settings = self.context.settings
        # Released rows may hold margins, and NULLs and truths that depend on the level.
        level = settings.confidence if self.earlier else None
        facts = repr((FORMAT, [self.context.version(table) for table in sorted(tables)], level, self.purpose))
        if (seal := self.context.seal) and days.spans:
            read = [
                f"{table} {span.first} {span.last} {seal.restated(table, *span)}"
                for table, span in days.spans
            ]
            facts += repr((read, days.scope))
        steps: dict[Query, Step] = {}
        plain = not self.flat.optional and all(isinstance(leaf, Scan) for leaf in self.flat.leaves)
        # Someone in a single cell has the same size however the rows are grouped, so one histogram serves.
        any_keys_serve = settings.chooses_bounds and self.limits.cells == 1 and selection is None
        shared = Writer()
        shared_text = shared.text(rows) if plain else ""

        def add(query: Query, needs: Sequence[Step], keys: Sequence[Expr] = keys) -> None:
            cells = digest(str(layout if keys else replace(layout, axes=())))[:24]
            writer = shared.branch() if plain else Writer()
            used: set[Column] = (
                set().union(*map(free_columns, (*keys, *query.inputs))) if not plain else set()
            )
            text = shared_text or writer.text(pruned(rows, used))
            # Keys are named again here, because pruning can renumber the columns that they read.
            named_keys = "" if plain else sorted(writer.branch().text(key) for key in keys)
            asked = query.text(writer)
            subject = digest(f"{facts} {text} {named_keys} {asked}")[:32]
            steps[query] = Step(subject, cells, (*self.earlier, *needs), asked)

        def add_with_bounds(queries: Sequence[Query], after: Sequence[Step]) -> None:
            bounds = {query: list(map(BoundQuery.for_, query.bounds_needed)) for query in queries}
            for bound in (bound for its in bounds.values() for bound in its if bound not in steps):
                add(bound, after, () if any_keys_serve else keys)
                if bound in spreads:
                    add(spreads[bound], after)
            for query in queries:
                votes = [*bounds[query], *(spreads[bound] for bound in bounds[query] if bound in spreads)]
                add(query, [*after, *(steps[vote] for vote in votes)])

        add_with_bounds([selection] if selection else [], [])
        add_with_bounds(values, [steps[selection]] if selection else [])
        return steps


def _counted_by_keys(queries: Sequence[ValueQuery], limits: Limits) -> StatisticalQuery | None:
    """A count that the release of the keys can answer too."""
    divisors = {query.weight.follows for query in queries}  # they must be clipped as their sums are
    for query in (query.weight for query in queries if query.weight is query):
        if query.value == build.integer(1) and query not in divisors:
            is_vote = limits.most_keys == 1 and (
                query.kind == "any" or (query.kind, limits.rows) == ("count", 1)
            )
            if is_vote and not query.find_limit:
                return query
            if query.kind in ("count", "any") and query.find_limit and limits.rows != 1:
                return query
    return None


def _name(domain: Domain, texts: dict[Expr, str]) -> str:
    return digest(f"{[texts[key] for key in domain.keys]} {rows_digest(domain.values)}")[:NAME_LENGTH]


def _axis(domain: Domain, columns: dict[Expr, Column]) -> Axis:
    return Axis(tuple(columns[key] for key in domain.keys), domain.values, len(domain.values) - 1)


def _measured(named: dict[str, Domain], chosen: dict[str, Choice], grouped: list[str]) -> list[str]:
    """The axes to measure: the keys, and each choice of a single value while the cells stay few."""
    measured = list(grouped)
    for name in sorted(chosen, key=lambda name: (len(named[name].values), name)):
        cells = math.prod(len(named[axis].values) for axis in (*measured, name))
        is_single = chosen[name].of_person and len(chosen[name].places) == 1
        if name not in grouped and is_single and cells <= MAX_CELLS_TOGETHER:
            measured.append(name)
    return sorted(measured)
