"""GROUP BY and DISTINCT, and whether a grouping stays within one unit or spans several."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, combinations, product
from math import prod

from sqlglot import exp

from adapters import build
from adapters.tree import Column, Expr, Relation, Window
from adapters.types import BIGINT
from gateway.errors import TooComplex
from gateway.queries.labels import label
from gateway.queries.lineage import Lineage
from gateway.queries.relation import Grouping
from gateway.sql.bind.context import check_width
from gateway.sql.bind.scope import Aggregates
from gateway.sql.parse import check_args

MAX_GROUPING_SETS = 64

Sets = list[tuple[int, ...]]


def bind_groups(
    clause: exp.Group | None, bind_key: Callable[[exp.Expr], Expr], source: Relation, lineage: Lineage
) -> Aggregates:
    places: dict[Expr, int] = {}

    def one_set(node: exp.Expr) -> tuple[int, ...]:
        items = node.expressions if isinstance(node, exp.Tuple) else [node]
        return tuple(places.setdefault(bind_key(item), len(places)) for item in items)

    def sets_of(node: exp.Expr) -> Sets:
        if isinstance(node, exp.GroupingSets):
            return [found for item in node.expressions for found in sets_of(item)]
        if not isinstance(node, exp.Rollup | exp.Cube):
            return [one_set(node)]
        parts = [one_set(item) for item in node.expressions]
        sizes = range(len(parts), -1, -1)
        _check_count(len(sizes) if isinstance(node, exp.Rollup) else 2 ** len(parts))
        if isinstance(node, exp.Rollup):
            return [tuple(chain(*parts[:size])) for size in sizes]
        return [tuple(chain(*chosen)) for size in sizes for chosen in combinations(parts, size)]

    factors: list[Sets] = []
    if clause is not None:
        check_args(clause, "expressions")
        factors = [sets_of(item) for item in clause.expressions]
    # It refers to itself, and so would keep the scope until the garbage collector comes.
    sets_of = None  # type: ignore[assignment]
    check_width(len(places), "GROUP BY")
    _check_count(prod(map(len, factors)))
    sets = [tuple(sorted(set(chain(*chosen)))) for chosen in product(*factors)]
    return _aggregates(list(places), sets, source, lineage)


def grouped(source: Relation, aggregates: Aggregates, position: int | None) -> tuple[Relation, list[Column]]:
    """The grouping's relation, and the column of each key."""

    def name(expr: Expr) -> str:
        return aggregates.aliases.get(expr) or label(expr)

    keys = tuple((build.new_column(key.type, name(key)), key) for key in aggregates.keys)
    folds = tuple((replace(value, name=name(value)), fold) for fold, (value, _) in aggregates.folds.items())
    margins = tuple(margin for _, margin in aggregates.folds.values())
    for over, column in aggregates.places.items():
        source = Window(source, column, over)
    grouping = Grouping(source, keys, folds, margins, tuple(aggregates.sets), aggregates.set_number, position)
    return grouping if aggregates.noisy else grouping.exact(), [column for column, _ in keys]


def distinct(
    source: Relation, columns: Sequence[Column], lineage: Lineage, position: int | None
) -> tuple[Relation, list[Column]]:
    aggregates = _aggregates(list(columns), [tuple(range(len(columns)))], source, lineage)
    return grouped(source, aggregates, position)


def _aggregates(keys: list[Expr], sets: Sets, source: Relation, lineage: Lineage) -> Aggregates:
    per_unit = all(any(lineage.identifies(keys[place], source) for place in used) for used in sets)
    noisy = lineage.is_private(source) and not per_unit and not lineage.is_pinned(source)
    return Aggregates(keys, sets, noisy, build.new_column(BIGINT), source)


def _check_count(sets: int) -> None:
    if sets > MAX_GROUPING_SETS:
        raise TooComplex(f"a query can have at most {MAX_GROUPING_SETS} grouping sets")
