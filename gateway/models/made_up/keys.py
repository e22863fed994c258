"""Assigning each made-up row to a made-up person, and giving it the keys that join it to other tables."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from adapters.types import Kind
from gateway.models.graphical import Integers
from gateway.models.made_up.recipes import Recipe, most_rows
from gateway.policy.schema import ColumnSchema


@dataclass(frozen=True, slots=True)
class RowKeys:
    people: Integers  # of each row, in order
    columns: dict[str, Integers]  # the unit, the link to a parent, and those that number the rows


def keys_of(recipe: Recipe) -> RowKeys:
    table = recipe.table
    if table.via is None or recipe.parent is None:
        people = np.repeat(np.arange(recipe.people), _counts(recipe, recipe.people))
        columns = {table.unit: people + recipe.first_key} if table.unit else {}
    else:
        parent = keys_of(recipe.parent)
        places = _parent_rows(recipe, parent.people, is_unique=table.via.column in recipe.linked)
        people, columns = parent.people[places], {table.via.column: parent.columns[table.via.key][places]}
    names = ("id", f"{table.name.lower().removesuffix('s')}_id")
    serials = [one.name for one in table.columns if one.name.lower() in names and _is_undeclared(one)]
    return RowKeys(
        people, dict.fromkeys((*recipe.linked, *serials), np.arange(len(people)) + recipe.first_key) | columns
    )


def _is_undeclared(column: ColumnSchema) -> bool:
    return column.type.kind in (Kind.INTEGER, Kind.TEXT) and {column.low, column.high, column.values} == {
        None
    }


def _parent_rows(recipe: Recipe, people: Integers, *, is_unique: bool) -> Integers:
    """Each person's rows take that person's rows of the parent in turn."""
    reached = people[people <= max(recipe.people - 1, people[0])]
    _, firsts, had = np.unique(reached, return_index=True, return_counts=True)
    counts = np.minimum(had, recipe.most_each or had) if is_unique else _counts(recipe, len(firsts))
    turns = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.sort(np.repeat(firsts, counts) + turns % np.repeat(had, counts))[: recipe.rows]


def _counts(recipe: Recipe, people: int) -> Integers:
    """The rows of each person. As in real tables, some have none and some have many."""
    rows = recipe.rows or min(math.ceil(people * recipe.rows_each), most_rows(recipe.table))
    most = max(recipe.most_each or rows, math.ceil(rows / people))
    if most == 1:
        return (np.arange(people) < rows).astype(np.int64)
    weights = np.square(recipe.random("people").random(people)) + 0.02
    weights[rows // 2 + 1 :] = 0  # or a small table would give nobody several rows
    counts = np.zeros(people, np.int64)
    while left := rows - counts.sum():
        running = np.cumsum(weights * (counts < most))
        more = np.diff(np.rint(running * (left / running[-1])), prepend=0).astype(np.int64)
        counts = np.minimum(counts + more, most)
    return counts
