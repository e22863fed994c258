"""Finding how a statement uses a grouping's values, where that changes the best way to clip them."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from adapters.tree import Call, Column, Expr, Literal, Node, Relation, Sort
from adapters.walk import children, free_columns, walk
from gateway.queries.normal import flatten
from gateway.queries.relation import Grouping


@dataclass
class Uses:
    top: int | None = None  # the number of its rows that are kept, if they are ranked by an aggregate
    # The places of the aggregates that serve only to be divided by one other, and of that other.
    ratios: dict[int, int] = field(default_factory=dict)


def uses_in(tree: Relation) -> dict[Column, Uses]:
    """By each grouping's `set_number`."""
    uses: dict[Column, Uses] = defaultdict(Uses)
    for node in walk(tree):
        if isinstance(node, Grouping):
            uses[node.set_number].ratios = _ratios(node, tree)
        elif isinstance(node, Sort) and node.order and isinstance(node.limit, Literal):
            flat, limit = flatten(node.input), node.limit.value
            if isinstance(flat.joins, Grouping) and isinstance(limit, int) and node.order[0].descending:
                fold = dict[Expr, object](flat.joins.folds).get(_stripped(flat.inline(node.order[0].expr)))
                if getattr(fold, "function", "") in ("count", "sum"):
                    uses[flat.joins.set_number].top = limit
    return uses


def _ratios(grouping: Grouping, tree: Relation) -> dict[int, int]:
    places: dict[Node, int] = {column: at for at, (column, _) in enumerate(grouping.folds)}
    readers = (node for node in walk(tree) if not isinstance(node, Grouping))
    read = Counter(part for node in readers for part in children(node) if isinstance(part, Column))
    divided = Counter(
        (above, below)
        for node in walk(tree)
        if isinstance(node, Call) and node.op == "div"
        for above, below in [map(_stripped, node.args)]
        if above in places and below in places and above != below
    )
    return {places[a]: places[b] for (a, b), times in divided.items() if times == read[a]}  # type: ignore[index]


def _stripped(expr: Expr) -> Expr:
    """The column under casts, scaling by constants and guards against zero."""
    while isinstance(expr, Call) and expr.op in ("cast", "mul", "nullif", "coalesce", "round"):
        if len(varying := [arg for arg in expr.args if free_columns(arg)]) != 1:
            break
        (expr,) = varying
    return expr
