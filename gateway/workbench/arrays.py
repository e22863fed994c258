"""Long lists of rows go to the workbench as arrays. As SQL, they would take many times as long."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adapters.base import checkpoint
from adapters.columns import Numbers, columns_of
from adapters.duckdb.cells import quote
from adapters.duckdb.relations import View, render
from adapters.duckdb.scalars.base import as_texts, fitted
from adapters.tree import Node, Relation, Rows, Scan
from adapters.types import Kind, Type
from adapters.walk import rewrite
from gateway.workbench.protocol import Arrays

_MANY_VALUES = 2000


def rendered(tree: Relation) -> tuple[str, Arrays]:
    """The tree's SQL, and the tables that it reads beside the public ones."""
    views: dict[str, View] = {}
    arrays: Arrays = {}

    def as_table(node: Node) -> Node:
        if not isinstance(node, Rows) or len(node.data.rows) * len(node.outputs) < _MANY_VALUES:
            return node
        if any(column.type.kind in (Kind.INTERVAL, Kind.ARRAY) for column in node.outputs):
            return node
        name, types = f"rows sent with the statement {len(views)}", [it.type for it in node.outputs]
        names = [f"v{place}" for place in range(len(types))]
        arrays[name] = dict(
            zip(names, map(_array, columns_of(node.data.rows, len(types)), types), strict=True)
        )
        views[name] = View(quote(name), dict(zip(names, map(fitted, names, types), strict=True)), {})
        return Scan(name, tuple(zip(node.outputs, names, strict=True)))

    return render(rewrite(tree, as_table), views), arrays


def _array(values: Sequence[Any], wanted: Type) -> NDArray[Any]:
    """Numbers where a cast gives back exactly these values, and otherwise texts. DuckDB reads NaN as NULL."""
    checkpoint()
    if isinstance(values, Numbers) and (values.whole or wanted.is_float):
        return values.array + 0 if values.whole else np.ascontiguousarray(values.array)  # 0 has no sign
    kinds = set(map(type, values))
    if kinds == {int}:
        with suppress(OverflowError):
            return np.array(values, np.int64)
    if wanted.is_float and kinds <= {float, NoneType}:
        numbers = np.array(values, np.float64)
        if np.isnan(numbers).sum() == values.count(None):
            return numbers
    return np.array(values if kinds <= {str, NoneType} else as_texts(values), object)
