"""From a statement's tree to its plan, in small passes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from adapters.tree import Aggregate, Join, Relation, Scan, Sort, Subquery
from adapters.walk import map_children, rewrite, walk
from gateway.errors import Forbidden
from gateway.plan import passes
from gateway.plan.caveats import Caveats
from gateway.plan.correlation import decorrelated
from gateway.plan.grains import snapped
from gateway.plan.groupings import Groupings
from gateway.plan.implied import with_implied
from gateway.plan.model import Plan, PlanContext
from gateway.plan.padded import without_padding
from gateway.plan.pricing import allocations
from gateway.plan.time_filters import by_time_filter
from gateway.plan.totals import measured_directly
from gateway.plan.uses import uses_in
from gateway.policy.schema import Schema
from gateway.queries.lineage import identities
from gateway.queries.relation import Grouping, TieBreak, is_margin, is_staged, private_scans
from gateway.sql.synthetic import SYNTHETIC


def plan(tree: Relation, context: PlanContext) -> Plan:
    """The tree has its parameters and constants folded in."""
    schema, caveats = context.schema, Caveats(context.settings.strict)
    tree = rewrite(
        tree, lambda node: passes.without_empty(passes.checked(passes.spelled_alike(node)), schema)
    )
    if (no_rows := passes.without_probe(tree, schema)) is not None:
        caveats.probe()
        tree = no_rows
    for scan in private_scans(tree, schema):
        raise _reveals_rows(scan, schema)

    kinds = set(map(type, walk(tree)))
    if Grouping in kinds:
        tree = rewrite(tree, partial(without_padding, context=context)) if Join in kinds else tree
        tree = measured_directly(tree) if Aggregate in kinds else tree
        tree = rewrite(tree, partial(with_implied, schema=schema, caveats=caveats))
    if any(map(is_margin, walk(tree))):
        tree = rewrite(tree, passes.with_exact_margins)
    if context.seal and Grouping in kinds and not context.settings.is_published:
        tree = rewrite(tree, partial(by_time_filter, schema=schema))
    groupings = Groupings(context, caveats)

    uses = uses_in(tree) if Grouping in kinds and context.settings.chooses_bounds else {}

    def cut(node: Any, for_result: bool = True) -> Any:
        node = map_children(node, partial(cut, for_result=for_result and not isinstance(node, Grouping)))
        if isinstance(node, Grouping):
            return groupings.released(node, for_result=for_result, uses=uses.get(node.set_number))
        if isinstance(node, Sort) and node.order and is_staged(node) and not private_scans(node, schema):
            # Ties fall the same way each time, so that pages fit together and a top three is one top three.
            return replace(node, order=(*node.order, *map(TieBreak, node.columns)))
        return node

    columns = tree.columns
    if Grouping in kinds and Subquery in kinds:
        tree = rewrite(tree, partial(passes.with_scalars_settled, schema=schema, public_rows=context.rows))
        tree = cut(decorrelated(snapped(tree, schema, caveats, context.zones), context))
    elif Grouping in kinds:
        tree = cut(snapped(tree, schema, caveats, context.zones))
    # It refers to itself, and so would keep the plan until the garbage collector comes.
    cut = None  # type: ignore[assignment]
    tables, margins = tuple(groupings.tables), groupings.margins()
    result, priced = margins.finished(tree, columns), allocations(tables, context)
    picks, inner = tuple(margins.picks), tuple(groupings.inner.used)
    return Plan(tables, priced, result, caveats.notices, picks, inner, context.settings.is_published)


def _reveals_rows(scan: Scan, schema: Schema) -> Forbidden:
    table = schema[scan.table]
    listed = next((column.name for column in table.columns if column.values), None)
    example = (
        f"SELECT {listed}, count(*) FROM {table.name} GROUP BY 1"
        if listed
        else f"SELECT count(*) FROM {table.name}"
    )
    units = " or ".join(identities(schema, table.name))
    return Forbidden(
        f'permission denied: this would reveal rows of "{table.name}", which is private',
        hint=f"Ask for aggregates, as in: {example}."
        + (f" Grouping by {units} would reveal individuals too." if units else "")
        + f" LIMIT 0 shows the columns, and {SYNTHETIC}.{table.name} has made-up rows, free.",
        position=scan.position,
    )
