"""How many rows, groups or values of a relation one person may have before they are clipped.

A wrong figure costs only accuracy.

The lowest figure that applies is taken, through any depth of subqueries, and for each aggregate with its own
FILTER or CASE. A join has the product of its sides' limits, where a side that is met by its unique key counts
1 and a public table its largest fan-out; a range join to public dates counts the dates in one range. EXISTS,
IN and an anti-join keep the outer side's limit, and UNION ALL adds its parts'. A grouping with the unit has
the combinations that its other keys can take for one person, and `row_number() <= k` has k for each
partition; `rank()` gives no limit, because of ties. A sum of each person's own counts or sums has the limit
of the rows that went into them.

A key has one value for a person if the unit fixes it. Otherwise it has as many as its declared values, its
bounds and WHERE allow. Without `max_rows` such a figure serves only up to 4 rows, and beyond that the limit
is found privately.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cache, lru_cache

from adapters import build
from adapters.tree import Aggregate, Column, Expr, Fold, Project, Relation, Scan, Sort
from adapters.types import BIGINT, Kind, Row, Type, Value
from gateway.barrier import canonical
from gateway.mechanisms.known_rows import FEW
from gateway.plan.constraints import POLICY, Basis, Constraints
from gateway.policy.schema import ColumnSchema
from gateway.queries.lineage import Lineage
from gateway.sql.ranges import Band, Range, to_number

PublicRows = Callable[[Relation], list[Row]]  # runs a tree that reads nothing private

_MOST_LISTED = 50_000  # public values that are fetched


@lru_cache(maxsize=2**14)
def declared_range(column: ColumnSchema) -> Range:
    low, high = (
        default if bound is None else to_number(bound, column.type)
        for bound, default in ((column.low, -math.inf), (column.high, math.inf))
    )
    whole, certain = column.type.kind in (Kind.INTEGER, Kind.DATE), column.not_null
    return Range(
        low,
        high,
        None if column.values is None else frozenset(column.values),
        not certain,
        whole,
        not certain,
    )


class Contribution:
    def __init__(self, lineage: Lineage, public_rows: PublicRows) -> None:
        self.lineage = lineage
        self.released_keys: dict[int, frozenset[Column]] = {}  # the columns that tell a grouping's rows apart
        self._public_rows = cache(public_rows)
        self._found: dict[Hashable, tuple[Relation, float]] = {}

    def rows(self, relation: Relation, given: Collection[Expr] = ()) -> int | None:
        """For one value of `given`; None if they have no limit."""
        return self.usable(self.most(relation, None, given), relation, given)

    def usable(self, most: float, relation: Relation, given: Collection[Expr] = ()) -> int | None:
        """Without `max_rows`, a limit that is found privately beats a long list of days or values."""
        if most > FEW and math.isinf(self.most(relation, None, given, Basis(counting=False))):
            return None
        return int(most)

    def most(
        self,
        relation: Relation,
        wanted: tuple[Expr, ...] | None,
        given: Collection[Expr] = (),
        basis: Basis = POLICY,
    ) -> float:
        """The combinations of `wanted`, or else the rows, for one value of `given`."""
        key = id(relation), wanted, frozenset(given), basis
        if key not in self._found:
            self._found[key] = relation, Constraints(relation, self, basis).most(wanted, given)
        return self._found[key][1]

    def repeated(self, relation: Relation, expr: Expr) -> tuple[Aggregate, Fold, int] | None:
        """The inner aggregate that an expression is, and the most rows in which one group's value stands."""
        return Constraints(relation, self).repeated(expr)

    def public_list(self, relation: Relation, column: Column) -> frozenset[Value] | None:
        """The values of a public table that a grouping or a window passes on in this column."""
        if isinstance(relation, Scan):
            return None
        found = Constraints(relation, self).public_origin(column)
        if found is None:
            return None
        unique = Aggregate(found[0], _named([canonical(found[1])]), ())
        rows = self._public_rows(Sort(unique, (), build.integer(_MOST_LISTED)))
        return frozenset(value for (value,) in rows) if len(rows) < _MOST_LISTED else None

    def declared(self, table: str, name: str) -> Range:
        return declared_range(self.lineage.schema[table].column(name))

    def fan_out(self, public: Relation, matched: Sequence[Expr], present: Sequence[Expr]) -> float:
        """The most rows of a public relation that agree in `matched`, and are not NULL in `present`."""
        groups = Aggregate(
            build.where(public, *map(build.present, present)), _named(matched), ((_SIZE, Fold("count")),)
        )
        return self._number(Aggregate(groups, (), ((_RESULT, Fold("max", (_SIZE,))),)))

    def public_values(self, public: Relation, expr: Expr) -> float:
        return self._number(Aggregate(Aggregate(public, _named([expr]), ()), (), ((_RESULT, Fold("count")),)))

    def fullest_span(self, public: Relation, band: Band) -> float:
        """The most rows of a public relation that lie in one such band."""
        listed = Project(build.where(public, build.present(band.part)), _named([band.part]))
        rows = self._public_rows(Sort(listed, (), build.integer(_MOST_LISTED)))
        if len(rows) == _MOST_LISTED:
            return math.inf
        points = sorted(to_number(value, band.part.type) for (value,) in rows)
        past = bisect_left if band.is_open else bisect_right
        return max((past(points, point + band.width) - at for at, point in enumerate(points)), default=1)

    def _number(self, tree: Relation) -> int:
        ((number,),) = self._public_rows(tree)
        return number if isinstance(number, int) else 1


@lru_cache(maxsize=256)
def _column(type: Type, place: int) -> Column:
    """The same one each time, so that a question is known again."""
    return build.new_column(type)


_SIZE, _RESULT = build.new_column(BIGINT), build.new_column(BIGINT)


def _named(exprs: Sequence[Expr]) -> tuple[tuple[Column, Expr], ...]:
    return tuple((_column(expr.type, place), expr) for place, expr in enumerate(exprs))
