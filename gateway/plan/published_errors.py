"""The errors of values that come from a publication, whose cells have correlated noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adapters import build
from adapters.tree import Call, Column, Expr, Project, Relation, Window
from adapters.types import BIGINT, DOUBLE, Type
from gateway.plan.errors import ZERO, Error, Source
from gateway.plan.model import Table
from gateway.plan.row_errors import Carried
from gateway.queries.normal import flatten
from gateway.queries.relation import Detail, Released, Sum

_MOST_TOGETHER = 12  # values of one row whose correlations are worked out; more may go together in any way


def published_errors(node: Released, table: Table) -> Carried:
    """The details that the node has already stand for totals, and get the errors of those."""
    details, instance = list(node.details), object()

    def detail(type: Type, kind: Any, of: Sum, beside: Sum | None = None) -> Column:
        details.append(Detail(column := build.new_column(type), kind, of.fold, 0, of.within, beside))
        return column

    values, estimators = node.outputs[len(table.key_labels) :], table.sets[0].estimators
    noisy = {values[at]: Sum(at) for at, one in enumerate(estimators) if one.queries}
    errors: dict[Expr, Error] = {c: Error(frozenset([(node.number, of.fold)])) for c, of in noisy.items()}
    noisy = {c: of for c, of in noisy.items() if estimators[of.fold].margin_is_of_value}
    noisy |= {one.column: Sum(one.fold, one.within) for one in node.details}
    sums, cell = list(dict.fromkeys(noisy.values())), detail(BIGINT, "cell", Sum(0))
    terms = {}
    for place, of in enumerate(sums):
        earlier = (other for other in sums[:place] if other.within in (None, of.within))
        beside = [
            ((instance, o), detail(DOUBLE, "correlation", of, o)) for o in earlier if place < _MOST_TOGETHER
        ]
        slack = detail(DOUBLE, "slack", of) if of.within is None and len(table.sets) == 1 else None
        terms[of] = {
            Source(None, (instance, of), cell, beside=tuple(beside), slack=slack): detail(
                DOUBLE, "spread", of
            )
        }
    for column, of in noisy.items():
        errors[column] = error = Error(frozenset([(node.number, of.fold)]), terms[of], ZERO)
        if of.within is None:
            uncut = detail(column.type, "uncut", of) if estimators[of.fold].has_uncut else None
            errors[column] = replace(error, own=values[len(table.labels) + of.fold], uncut=uncut)
    return Carried(replace(node, details=tuple(details)), errors)


def with_totals(run: Sequence[Window], tables: Sequence[Table]) -> tuple[Relation, dict[Column, Column]]:
    """The windows' input, and for each that adds up whole partitions of cells, a column with its error."""
    below = run[0].input
    flat = flatten(below)
    cells = flat.joins
    if not isinstance(cells, Released) or flat.conditions or len((table := tables[cells.number]).sets) > 1:
        return below, {}
    keys, values = cells.outputs[: len(table.key_labels)], cells.outputs[len(table.key_labels) :]
    sums = {
        value: at
        for at, (value, one) in enumerate(zip(values, table.sets[0].estimators, strict=False))
        if one.has_uncut and one.queries
    }
    totals: dict[Column, Detail] = {}
    for node in run:
        over = flat.inline(node.over)
        frame, call = over.frame, over.call
        is_whole = not over.order if frame is None else frame.start is None and frame.end is None
        if call.function != "sum" or call.distinct or call.where or not is_whole:
            continue
        summed = call.args[0]
        while isinstance(summed, Call) and summed.op == "cast" and summed.type.is_float:
            summed = summed.args[0]
        if summed in sums and all(key in keys for key in over.partition):
            within = tuple(at for at, key in enumerate(keys) if key in over.partition)
            totals[node.output] = Detail(build.new_column(DOUBLE), "spread", sums[summed], 0, within)
    if not totals:
        return below, {}
    items = [(column, flat.inline(column)) for column in below.columns]
    added = {output: one.column for output, one in totals.items()}
    return Project(
        replace(cells, details=tuple(totals.values())), (*items, *build.same(*added.values()))
    ), added
