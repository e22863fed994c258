"""Planning one grouping that spans people: its cells, its query objects, and the rows that stand for it."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

from adapters import build
from adapters.tree import TRUE, Column, Expr, Fold, Join, Project, Relation, Scan, Subquery
from adapters.types import BOOLEAN
from adapters.walk import free_columns, substitute, walk
from gateway.barrier import MAX_CELLS, timed_tables
from gateway.errors import Forbidden, Refused
from gateway.estimates.population import Population
from gateway.plan.bounds import Declared
from gateway.plan.caveats import Caveats
from gateway.plan.contribution import Contribution
from gateway.plan.days import ending
from gateway.plan.grouped import GroupedRows
from gateway.plan.implied import with_spans
from gateway.plan.inner import InnerAnswers
from gateway.plan.margins import Margins
from gateway.plan.model import GroupingSet, PlanContext, Step, Table
from gateway.plan.out_of_domain import out_of_domain_notices
from gateway.plan.population import unit_count
from gateway.plan.series import Series
from gateway.plan.timelines import timeline_of
from gateway.plan.uses import Uses
from gateway.policy.versions import without_data
from gateway.queries.canonical import Writer
from gateway.queries.labels import label
from gateway.queries.lineage import Lineage, carries_identity
from gateway.queries.meaning import check_meaning
from gateway.queries.normal import Flat, flatten
from gateway.queries.relation import Grouping, PopulationMargin, Released, is_staged
from gateway.queries.statistical import StatisticalQuery
from gateway.util.digest import digest


class Groupings:
    """Plans a statement's groupings, innermost first."""

    def __init__(self, context: PlanContext, caveats: Caveats) -> None:
        self.context = context
        self.caveats = caveats
        self.lineage = Lineage(context.schema)
        self.contribution = Contribution(self.lineage, context.rows)
        self.declared = Declared(self.contribution)
        self.tables: list[Table] = []
        settings = context.settings
        aligned = settings.is_interactive or settings.population
        self.margins = partial(
            Margins, self.tables, caveats, aligned=aligned, published=settings.is_published
        )
        self.inner = InnerAnswers(context.schema, self.margins)

    def released(
        self, grouping: Grouping, *, for_result: bool, purpose: str = "", uses: Uses | None = None
    ) -> Relation:
        """Plan a grouping, and give its stand-in. `for_result` is false if it only feeds another one."""
        grouping = self.inner.finished(grouping)
        source = self.declared.with_clamped_sums(grouping.input)
        check_meaning(replace(grouping, input=source).with_arguments(), self.lineage)
        flat = flatten(source)
        keys = [flat.inline(expr) for _, expr in grouping.keys]
        folds = [with_spans(flat.inline(fold), flat) for _, fold in grouping.folds]
        self._hide_identities(grouping, keys, folds)

        declared, earlier = (
            self.declared.facts(flat.joins, *keys, *folds),
            self._steps_before(flat, *keys, *folds),
        )
        self.caveats.names |= dict(
            zip((*keys, *folds), (c.name for c, _ in (*grouping.keys, *grouping.folds)), strict=True)
        )
        rows = GroupedRows(
            self.context,
            self.declared,
            self.caveats,
            earlier,
            flat,
            folds,
            declared,
            for_result,
            purpose,
            uses or Uses(),
        )
        can_be_final = for_result and not earlier and len(grouping.sets) == 1
        final = self._final(rows, keys) if can_be_final and len(grouping.sets[0]) == len(keys) else None
        sets = (final,) if final else rows.sets(keys, grouping.sets)
        for notice in out_of_domain_notices(flat.conditions, declared):
            self.caveats.tell(notice)
        units = None
        if any(isinstance(one, Population) and not one.obstacle for part in sets for one in part.estimators):
            units = self._count_units(source)
        if not for_result and any(isinstance(fold, PopulationMargin) for fold in folds):
            raise Refused("population_margin cannot feed another private query", position=grouping.position)
        number = len(self.tables)
        borrowed = frozenset(at for at, f in enumerate(folds) if self.inner.is_repeated(f))
        key_names = tuple(
            column.name or label(key) for (column, _), key in zip(grouping.keys, keys, strict=True)
        )
        self.tables.append(
            Table(
                sets,
                tuple(map(label, folds)),
                tuple(column.name for column, _ in grouping.folds),
                key_names,
                units,
                borrowed,
            )
        )
        versions = [self.context.version(scan.table) for scan in walk(grouping) if isinstance(scan, Scan)]
        released = Released(number, digest(f"{versions} {Writer().text(grouping)}"), grouping.columns)
        if len(sets) > 1:
            return released
        columns = [column for column, _ in grouping.keys]
        self.contribution.released_keys[number] = frozenset(columns)
        return build.where(released, *self._staged_conditions(flat, dict(zip(keys, columns, strict=True))))

    def _final(self, rows: GroupedRows, keys: list[Expr]) -> GroupingSet | None:
        """The grouping as counts and sums over spans of sealed days, if it is that."""
        context, seal = self.context, self.context.seal
        line = (
            timeline_of(rows.flat, keys, rows.folds, context)
            if seal and not (context.settings.is_interactive or context.settings.is_published)
            else None
        )
        if not (seal and line):
            return None

        def version(table: str) -> str:
            whole = context.version(table)
            return whole if timed_tables(table, context.schema) else without_data(whole)

        lasting = replace(
            context, schema=ending(context.schema, [line.scan.table], None), version=version, seal=None
        )
        declared = Declared(Contribution(Lineage(lasting.schema), context.rows))
        others, caveats = [key for key in keys if key not in line.keys], self.caveats.branch()
        facts = declared.facts(line.flat.joins, *others, *rows.folds)
        base = replace(
            rows,
            context=lasting,
            bounds=declared,
            caveats=caveats,
            flat=line.flat,
            declared=facts,
            is_final=True,
        )
        if others and base.domains.of(list(dict.fromkeys(others))) is None:
            return None
        if any(fold.function in ("min", "max") for fold in rows.folds):
            return None
        try:
            (part,) = base.sets(others, [tuple(range(len(others)))])
        except Refused:  # it may need the bounds that the range of days gives
            return None
        cells = (len(line.spans) + 1) * math.prod(map(len, part.batch.shown))
        if cells > MAX_CELLS or {type(query) for query in part.batch.values} != {StatisticalQuery}:
            return None
        self.caveats.merge(caveats)
        self.caveats.about_final_cells(line.beside, looks_back=bool(line.lags), is_cut=line.is_cut)
        daily = declared.contribution.most(base.relation, None, [line.day])
        series = Series(line, part.batch, lasting, seal, base.most or math.inf, daily, rows.uses.top)
        return replace(part, batch=series.shown(), keys=tuple(keys))

    def _count_units(self, source: Relation) -> int:
        """The number of the table that counts them. Its plan depends on the policy alone, so it is kept."""
        count = unit_count(source, self.context.schema)
        scans = [scan for scan in walk(count) if isinstance(scan, Scan)]
        key = tuple((self.context.version(scan.table), *(c.type for c in scan.columns)) for scan in scans)
        if (known := self.context.unit_counts.get(key)) is not None:
            self.tables.append(known)
        else:
            self.released(count, for_result=False, purpose="units")
            self.context.unit_counts.put(key, self.tables[-1], 1)
        return len(self.tables) - 1

    def _hide_identities(self, grouping: Grouping, keys: list[Expr], folds: list[Fold]) -> None:
        shown = [*keys, *(arg for fold in folds if fold.function != "count" for arg in fold.args)]
        for column in filter(None, (carries_identity(expr, self.lineage) for expr in shown)):
            raise Forbidden(
                f'permission denied: "{column.name}" identifies people, so it cannot show in a result',
                hint=f"It serves for joins, for count(DISTINCT {column.name}), "
                "and for GROUP BY in a subquery.",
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

    def _steps_before(self, flat: Flat, *parts: Expr | Fold) -> tuple[Step, ...]:
        used = (node for part in (flat.relation, *parts) for node in walk(part) if isinstance(node, Released))
        tables = [self.tables[number] for number in dict.fromkeys(node.number for node in used)]
        return tuple(dict.fromkeys(s for t in tables for m in t.batches for s in m.steps.values()))
