"""A count or a sum as a linear function of a domain's cells.

The workbench computes each expression for every combination of the columns in it, so a model's cell is
treated just as a row with those values would be.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from adapters import build
from adapters.tree import (
    ONE_ROW,
    TRUE,
    Call,
    Column,
    Data,
    Expr,
    Join,
    Literal,
    Project,
    Relation,
    Rows,
    Scan,
    Subquery,
)
from adapters.types import BIGINT, DOUBLE, Kind, Row
from adapters.walk import children, free_columns, substitute, walk
from gateway.barrier import Axis, Floats, Totals
from gateway.errors import Refused
from gateway.models.domain import Dimension, ModelDomain
from gateway.policy.schema import described
from gateway.queries.lineage import widens
from gateway.queries.normal import flatten
from gateway.util.cache import Cache

_SMALL = 1000  # cells
_EQUALITIES, _ORDERINGS = ("eq", "ne", "in", "not_distinct"), ("lt", "le", "gt", "ge")


@dataclass(frozen=True, eq=False)
class Linear:
    """Each cell that passes all the `tests` adds its `weight` to the total numbered `group`.

    The arrays have length 1 along the dimensions that they do not depend on.
    """

    shape: tuple[int, ...]
    tests: tuple[NDArray[np.bool_], ...]
    group: NDArray[np.int64]
    weight: Floats
    size: int

    @cached_property
    def chosen(self) -> NDArray[np.bool_]:
        # From the last dimension to the first, which keeps numpy's inner loops long.
        passed = np.ones([1] * len(self.shape), bool)
        for test in sorted(self.tests, key=lambda test: test.shape):
            passed = passed & test
        return np.broadcast_to(passed, self.shape).ravel()

    @cached_property
    def cells(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.chosen)

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        return self._of_chosen(self.group)

    @cached_property
    def weights(self) -> Floats:
        return self._of_chosen(self.weight)

    def _of_chosen(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.size == 1:
            return np.full(len(self.cells), array.item())
        return np.broadcast_to(array, self.shape).ravel()[self.cells]

    def totals(self, counts: Floats, power: int = 1) -> Floats:
        terms = counts.ravel()[self.cells] * self.weights**power
        return np.bincount(self.groups, terms, self.size).astype(np.float64)

    def notes(self, name: str) -> dict[str, Floats]:
        arrays = {"group": self.group, "weight": self.weight}
        arrays |= {f"test {number}": test for number, test in enumerate(self.tests)}  # type: ignore[misc]
        return {f"{name} {part}": array.astype(np.float64) for part, array in arrays.items()}

    @classmethod
    def noted(cls, answer: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> Self:
        tests = tuple(array > 0 for key, array in answer.items() if key.startswith(f"{name} test "))
        group = answer[f"{name} group"].astype(np.int64)
        return cls(shape, tests, group, answer[f"{name} weight"], len(answer[name]))


class Translation:
    """One part of a statement, in terms of a domain's columns."""

    def __init__(
        self,
        domain: ModelDomain,
        rows: Relation,
        public_rows: Callable[[Relation], list[Row]],
        cache: Cache[Any],
        cannot: Callable[..., Refused],
    ) -> None:
        """`cannot` words the refusal of what a model cannot do."""
        self._domain, self._public_rows, self._cache = domain, public_rows, cache
        self._dimensions: dict[Expr, Dimension] = {one.column: one for one in domain.dimensions}
        flat = flatten(rows)
        exprs = [*flat.conditions, *flat.definitions.values()]
        if not isinstance(flat.joins, Scan) or any(isinstance(n, Subquery) for e in exprs for n in walk(e)):
            raise cannot("answer a query with a join, a subquery or an inner grouping")
        by_name = dict(zip(domain.names, self._dimensions, strict=True))
        used = set().union(*map(free_columns, exprs))
        fields = {column: name for column, name in flat.joins.fields if column in used}
        if others := sorted(set(fields.values()) - by_name.keys()):
            hint = f"Its model has {', '.join(domain.names)}."
            raise cannot(f"use the column {', '.join(map(described, others))}", hint)
        renamed = {column: by_name[name] for column, name in fields.items()}
        self._conditions = [substitute(condition, renamed) for condition in flat.conditions]
        self._values = {column: substitute(expr, renamed) for column, expr in flat.definitions.items()}

    def tests(self) -> list[NDArray[np.bool_]]:
        """The cells that pass the conditions: one array for each set of columns, to save memory."""
        by_shape: dict[tuple[int, ...], NDArray[np.bool_]] = {}
        for condition in self._conditions:
            test = self._evaluated([condition], lambda row: row[0] is True, "test")
            shape = test.shape if test.size <= _SMALL else self._domain.shape
            by_shape[shape] = by_shape.get(shape, True) & test
        return list(by_shape.values())

    def numbers(self, column: Column) -> Floats:
        """NaN stands for NULL."""
        value = build.cast(self._values[column], DOUBLE)
        return self._evaluated([value], lambda row: math.nan if row[0] is None else row[0], "number")

    def groups(self, axes: Sequence[Axis]) -> NDArray[np.int64]:
        group = np.zeros([1] * len(self._dimensions), np.int64)
        for axis in axes:
            group = group * axis.size + self._places(axis)
        return group

    def _places(self, axis: Axis) -> NDArray[np.int64]:
        places = {value: place for place, value in enumerate(axis.values)}
        keys = [self._values[key] for key in axis.keys]
        return self._evaluated(keys, lambda row: places.get(row, axis.other), tuple(axis.values))

    def linear(self, totals: Totals) -> Linear:
        tests, cells, amount = self.tests(), totals.cells, totals.term.amount
        if amount.kind == "sum":
            weight = np.nan_to_num(self.numbers(amount.value))
        else:
            weight = np.ones([1] * len(self._dimensions))
            tests.append(
                self._evaluated([self._values[amount.value]], lambda row: None not in row, "present")
            )
        return Linear(self._domain.shape, tuple(tests), self.groups(cells.axes), weight, cells.count)

    def is_union_of_cells(self, totals: Totals) -> bool:
        """Whether it is a count that treats all the rows of a cell alike, out-of-domain values too."""
        amount, axes = totals.term.amount, totals.cells.axes
        return (
            amount.kind == "count"
            and all(map(self._is_alike, (*self._conditions, self._values[amount.value])))
            and all(
                self._is_alike_as_key(self._values[key], [value[place] for value in axis.values])
                for axis in axes
                for place, key in enumerate(axis.keys)
            )
        )

    def _is_alike_as_key(self, key: Expr, listed: Sequence[object]) -> bool:
        if (dimension := self._dimensions.get(key)) is None:
            return self._is_alike(key)
        return not dimension.lacks_stand_in and set(listed) <= {*dimension.declared, None}

    def _is_alike(self, expr: Any) -> bool:
        if isinstance(expr, Column):
            return expr.type.kind is Kind.BOOLEAN
        if isinstance(expr, Call) and expr.args:
            operand, *others = expr.args
            operand = operand.args[0] if isinstance(operand, Call) and widens(operand) else operand
            dimension = self._dimensions.get(operand)
            if dimension and not dimension.lacks_stand_in and all(isinstance(o, Literal) for o in others):
                declared = all(other.value in dimension.declared for other in others)  # type: ignore[attr-defined]
                allowed = ("is_null", *_EQUALITIES, *(_ORDERINGS if dimension.is_range else ()))
                if declared and expr.op in allowed:
                    return True
        return all(map(self._is_alike, children(expr)))

    def _evaluated(self, exprs: Sequence[Expr], read: Callable[[Row], Any], kind: Hashable) -> NDArray[Any]:
        key = self._domain, tuple(exprs), kind
        if (array := self._cache.get(key)) is None:
            used = set().union(*map(free_columns, exprs))
            shape = [len(one.values) if one.column in used else 1 for one in self._domain.dimensions]
            rows, number = _combinations([one for one in self._domain.dimensions if one.column in used])
            items = tuple((build.new_column(expr.type), expr) for expr in (number, *exprs))
            found = sorted(self._public_rows(Project(rows, items)), key=lambda row: row[0])  # type: ignore[arg-type,return-value]
            array = np.array([read(tuple(row[1:])) for row in found]).reshape(shape)
            nodes = sum(1 for expr in exprs for _ in walk(expr)) + (len(kind) if type(kind) is tuple else 0)
            self._cache.put(key, array, array.nbytes + 200 * nodes)
        return array


def _combinations(dimensions: Sequence[Dimension]) -> tuple[Relation, Expr]:
    """A row for each combination of places, and its number."""
    rows: Relation = ONE_ROW
    number: Expr = build.integer(0)
    for dimension in dimensions:
        place = build.new_column(BIGINT)
        listed = Rows((place, dimension.column), Data(list(enumerate(dimension.values))))
        rows = listed if rows is ONE_ROW else Join("inner", rows, listed, TRUE)
        number = build.apply("add", build.apply("mul", number, build.integer(len(dimension.values))), place)
    return rows, number
