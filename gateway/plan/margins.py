"""Carrying each noisy value's error through the public part of a statement, in further columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from adapters import build
from adapters.tree import (
    FALSE,
    Aggregate,
    Column,
    Expr,
    Filter,
    Fold,
    Join,
    Project,
    Relation,
    SetOperation,
    Sort,
    Subquery,
    Window,
)
from adapters.types import BIGINT, DOUBLE, Type
from adapters.walk import free_columns, walk, window_run
from gateway.plan.caveats import Caveats
from gateway.plan.errors import ZERO, Error, Origin, Source, loose, or_infinite, origins_of
from gateway.plan.folded_errors import ORDERED, Folding
from gateway.plan.model import Finished, Output, Pick, Table
from gateway.plan.published_errors import published_errors, with_totals
from gateway.plan.row_errors import Carried, Errors, RowErrors
from gateway.plan.sampling import sampling_terms
from gateway.queries.labels import label
from gateway.queries.normal import pruned
from gateway.queries.relation import Detail, Released, TieBreak


class Margins:
    """One pass over a public tree. It also replaces `margin(expr)`, and makes sums of cells unbiased."""

    def __init__(
        self, tables: Sequence[Table], caveats: Caveats, *, aligned: bool, published: bool = False
    ) -> None:
        """`aligned` says that margins hold for all cells at once, where errors need not be independent."""
        self._tables, self._caveats, self._aligned = tables, caveats, aligned
        self._published = published
        self.picks: list[Pick] = []

    def finished(self, tree: Relation, columns: Sequence[Column]) -> Finished:
        rows = RowErrors(self.carried(tree, {}), self.carried, {})
        margins = [rows.margin(column) if rows.error(column) else None for column in columns]
        added = [build.new_column(DOUBLE) if margin else None for margin in margins]
        outputs = (Output(c, rows.origins([c]), margin) for c, margin in zip(columns, added, strict=True))
        items = ((column, margin) for column, margin in zip(added, margins, strict=True) if column and margin)
        result = Project(rows.relation, (*build.same(*columns), *items))
        return Finished(pruned(result, set(result.columns)), tuple(outputs))

    def carried(self, node: Relation, outer: Errors) -> Carried:
        """`outer` has the noisy columns of the rows around a subquery."""
        if isinstance(node, Released):
            return (
                published_errors(node, self._tables[node.number]) if self._published else self._released(node)
            )
        if isinstance(node, SetOperation):
            return self._set_operation(node, [self.carried(part, outer) for part in node.inputs])
        if isinstance(node, Join):
            return self._join(node, self.carried(node.left, outer), self.carried(node.right, outer), outer)
        if isinstance(node, Window):
            return self._windows(window_run(node), outer)
        if not isinstance(node, Project | Filter | Sort | Aggregate):
            return Carried(node, {})
        source = self.carried(node.input, outer)
        rows = RowErrors(source, self.carried, outer)
        match node:
            case Project():
                items = [(column, rows.resolved(expr)) for column, expr in node.items]
                return replace(rows.projected(items), picked=source.picked)
            case Filter():
                return self._filter(node, rows, source)
            case Sort():
                return self._sort(node, rows, source)
        return self._aggregate(node, rows, source)

    def _released(self, node: Released) -> Carried:
        table, details = self._tables[node.number], []

        def detail(type: Type, *what: Any) -> Column:
            details.append(Detail(column := build.new_column(type), *what))
            return column

        first, cell, instance = table.sets[0], detail(BIGINT, "cell"), object()
        batch, errors = first.batch, dict[Expr, Error]()
        values = node.outputs[len(table.key_labels) :]
        for at, (estimator, value) in enumerate(zip(first.estimators, values, strict=False)):
            origins, margin = frozenset([(node.number, at)]), values[len(table.labels) + at]
            queries = list(dict.fromkeys(estimator.queries))
            if not queries or estimator.is_margin:
                continue
            if not estimator.margin_is_of_value or at in table.without_margin:
                errors[value] = Error(origins)
                continue
            if self._aligned or len(table.batches) > 1:
                terms = {Source(): detail(DOUBLE, "noise", at)}
            else:
                steps = map(batch.step_of, queries)
                # The cells of several grouping sets overlap.
                apart = len(table.sets) == 1 and not (batch.series and batch.series.is_rolling)
                grid = (repr(batch.view), repr(batch.layout)) if apart else instance
                terms = {
                    Source(step.subject, grid, cell, apart): detail(DOUBLE, "reach", at, place)
                    for place, step in enumerate(steps)
                }
                terms |= sampling_terms(batch, estimator, cell, grid, partial(detail, DOUBLE, "sampling", at))
            is_clipped = (
                estimator.has_allowance
                or batch.series is not None
                or any(
                    query.weight.find_limit for part in table.sets for query in part.estimators[at].queries
                )
            )
            bias = detail(DOUBLE, "bias", at) if is_clipped else ZERO
            uncut = detail(value.type, "uncut", at) if estimator.has_uncut else None
            errors[value] = Error(origins, terms, bias, margin, uncut)
        return Carried(replace(node, details=tuple(details)), errors)

    def _pick(self, origins: frozenset[Origin], **how: Any) -> frozenset[Origin]:
        if origins:
            self.picks.append(Pick(origins, **how))
        return origins

    def _join(self, node: Join, left: Carried, right: Carried, outer: Errors) -> Carried:
        errors = {**left.errors, **right.errors}
        joined = replace(node, left=left.relation, right=right.relation)
        # A condition between two relations has no room for further columns.
        rows = RowErrors(
            Carried(joined, {c: Error(e.origins) for c, e in errors.items()}), self.carried, outer
        )
        condition = rows.resolved(node.condition)
        by = self._pick(rows.origins([condition]))
        return Carried(replace(joined, condition=condition), errors, left.picked | right.picked | by)

    def _filter(self, node: Filter, rows: RowErrors, source: Carried) -> Carried:
        condition = rows.resolved(node.condition)
        tests = build.conjuncts(condition)
        noisy = [test for test in tests if rows.origins([test])]
        filtered = Filter(rows.relation, condition)
        if noisy:
            fails = build.holds("not", build.apply("coalesce", build.all_of(noisy), FALSE))
            close = build.all_of(build.any_of([test, *rows.near(test)]) for test in noisy)
            failed = build.where(rows.relation, fails, *(test for test in tests if test not in noisy))
            counts = tuple((build.new_column(BIGINT), Fold("count", where=test)) for test in (None, close))
            probe = pruned(Aggregate(failed, (), counts), {column for column, _ in counts})
            text = " AND ".join(map(label, noisy))
            self._pick(rows.origins(noisy), probe=None if free_columns(probe) else probe, condition=text)
        return Carried(filtered, source.errors, source.picked | rows.origins(noisy))

    def _sort(self, node: Sort, rows: RowErrors, source: Carried) -> Carried:
        order, picked = tuple(map(rows.resolved, node.order)), source.picked
        if node.offset is not None or node.limit is not None:
            by = rows.origins(key.expr for key in order if not isinstance(key, TieBreak))
            grows = any(isinstance(part, Join | SetOperation) for part in walk(node))
            picked |= self._pick(by, limit=0 if grows or node.offset else getattr(node.limit, "value", 0))
        return Carried(replace(node, input=rows.relation, order=order), source.errors, picked)

    def _windows(self, run: list[Window], outer: Errors) -> Carried:
        """All at once, since a projection after each would repeat the columns of all those before it."""
        below, totals = with_totals(run, self._tables) if self._published else (run[0].input, {})
        source = self.carried(below, outer)
        rows = RowErrors(source, self.carried, outer)
        values = [(node.output, self._window(node, rows, source)) for node in run]
        for output, value in values:
            if output in totals and (summed := rows.error(value)):
                rows.know(value, replace(source.errors[totals[output]], uncut=summed.uncut))
        return replace(rows.projected([*build.same(*run[0].input.columns), *values]), picked=source.picked)

    def _window(self, node: Window, rows: RowErrors, source: Carried) -> Expr:
        over = rows.resolved(node.over)

        def apply(fold: Fold, type: Type) -> Column:
            return rows.column(replace(over, call=fold), type)

        # A frame of the whole partition has the same rows in any order.
        frame = over.frame
        is_whole = frame is not None and frame.start is None and frame.end is None
        order = () if is_whole and over.call.function in ("sum", "avg", "count") else over.order
        by = rows.origins([*over.partition, *(key.expr for key in order)])
        has_own_row = frame is None or (frame.start or 0) <= 0 <= (frame.end or 0)
        folding = Folding(rows, apply, over.partition, has_own_row)
        value, error = self._folded(over.call, node.output.type, folding, by, source.picked)
        rows.know(value, error)
        return value

    def _aggregate(self, node: Aggregate, rows: RowErrors, source: Carried) -> Carried:
        keys = tuple((column, rows.resolved(expr)) for column, expr in node.keys)
        folds: dict[Fold, Column] = {}

        def apply(fold: Fold, type: Type) -> Column:
            return folds.setdefault(fold, build.new_column(type))

        folding = Folding(rows, apply, tuple(expr for _, expr in keys))
        by, known = rows.origins(folding.partition), dict[Expr, Error]()
        for column, expr in keys:  # equal values are one row, with the widest of their margins
            if error := rows.error(expr):
                known[column] = folding.of(Fold("max", (expr,)), column.type, error)[1]
        values = [
            (c, *self._folded(rows.resolved(f), c.type, folding, by, source.picked)) for c, f in node.folds
        ]
        if not source.picked:
            self._tell_of_empty_groups(node)
        grouped = Aggregate(rows.relation, keys, tuple((c, f) for f, c in folds.items()), node.position)
        above = RowErrors(Carried(grouped, known), self.carried, {})
        for _, value, error in values:
            above.know(value, error)
        projected = above.projected([*build.same(*dict(keys)), *((c, value) for c, value, _ in values)])
        return replace(projected, picked=by | source.picked if keys else by)

    def _tell_of_empty_groups(self, node: Aggregate) -> None:
        """SQL has no row for a group that nobody is in, and here there is one."""
        below = walk(node.input, into=lambda part: not isinstance(part, Aggregate | Subquery))
        tables = (self._tables[part.number] for part in below if isinstance(part, Released))
        keys = [key for table in tables if table.batches[0].axes for key in table.key_labels]
        names = [column.name for column, fold in node.folds if fold.function not in ("sum", "max")]
        if keys and any(names):
            self._caveats.takes_in_empty_groups(list(filter(None, names)), keys)

    def _folded(
        self, fold: Fold, type: Type, folding: Folding, by: frozenset[Origin], picked: frozenset[Origin]
    ) -> tuple[Expr, Error | None]:
        """Its value and error. The noisy values `by` decide which of the rows are folded together."""
        by |= folding.rows.origins([fold.where])
        error = folding.rows.error(fold.args[0]) if fold.args else None
        others = folding.rows.origins(fold.args[1:])
        if others or error is None:
            unsure = by | picked | others | origins_of([error])
            return folding.apply(fold, type), Error(unsure) if unsure else None
        self._pick(by | error.origins if fold.function in ORDERED else by)
        return folding.of(fold, type, error, picked=bool(by | picked))

    def _set_operation(self, node: SetOperation, parts: list[Carried]) -> Carried:
        columns = [part.columns for part in node.inputs]
        errors = [[one.errors.get(c) for c in its] for one, its in zip(parts, columns, strict=True)]
        rows = [RowErrors(one, self.carried, {}) for one in parts]
        items: list[list[Expr]] = [list(its) for its in columns]
        outputs, found = list(node.outputs), dict[Expr, Error]()
        for at, (output, *its) in enumerate(zip(node.outputs, *errors, strict=True)):
            if not any(its):
                continue
            found[output] = Error(origins_of(its))
            if node.operator != "union" or any(error and error.terms is None for error in its):
                continue
            added = [build.new_column(type) for type in (DOUBLE, DOUBLE, DOUBLE, output.type)]
            outputs += added
            found[output] = replace(loose(origins_of(its), *added[:3]), uncut=added[3])
            for one, row, error in zip(rows, items, its, strict=True):
                known = error or Error(frozenset(), {})
                margin = or_infinite(one.let(known.margin(one.let)))
                row += [known.noise(one.let), known.bias, margin, known.uncut or row[at]]
        inputs = tuple(
            Project(one.relation, tuple((build.new_column(expr.type), expr) for expr in row))
            for one, row in zip(rows, items, strict=True)
        )
        picked = frozenset().union(*(one.picked for one in parts))
        picked |= frozenset() if node.operator == "union" else origins_of(found.values())
        return Carried(replace(node, inputs=inputs, outputs=tuple(outputs)), found, picked)
