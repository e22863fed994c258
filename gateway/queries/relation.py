"""The nodes that mark the noise barrier in a statement's tree. No engine ever sees them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from adapters import build
from adapters.tree import (
    TRUE,
    Aggregate,
    Call,
    Column,
    Expr,
    Fold,
    Node,
    Project,
    Relation,
    Scan,
    SetOperation,
    SortKey,
)
from adapters.walk import free_columns, walk
from gateway.policy.schema import Schema


@dataclass(frozen=True, slots=True)
class PrivateFold(Fold):
    """A call of an aggregate that exists only across people, such as a fit. No engine has it."""


@dataclass(frozen=True, slots=True)
class PopulationMargin(Fold):
    """Stands for the population margin of the aggregate with the same fields."""


@dataclass(frozen=True, slots=True)
class Unknown(Expr):
    """`theta(number, low, high)`: a parameter that a loss is minimised over."""

    number: int
    low: Expr
    high: Expr


@dataclass(frozen=True, slots=True)
class Named(Expr):
    """`name => value`, after an aggregate's other arguments."""

    name: str
    value: Expr


MARGINS_INSTEAD = Named(TRUE.type, "margin", TRUE)  # has a fit give its margins, and not its coefficients


@dataclass(frozen=True, slots=True)
class TieBreak(SortKey):
    """A sort key that the planner added."""


MARGINS = ("margin", "noise_margin")  # as operations they stand for the margin of their operand


def is_margin(node: Node) -> bool:
    return isinstance(node, Call) and node.op in MARGINS


def plain_fold(fold: Fold) -> Fold:
    return Fold(fold.function, fold.args, fold.distinct, fold.where, fold.position)


@dataclass(frozen=True, slots=True)
class Grouping(Relation):
    """A GROUP BY that spans people. Its rows are released with noise, so everything above it is public."""

    input: Relation
    keys: tuple[tuple[Column, Expr], ...]
    folds: tuple[tuple[Column, Fold], ...]
    margins: tuple[Column, ...]  # one for each fold
    sets: tuple[tuple[int, ...], ...]  # the places in `keys` of each grouping set
    set_number: Column
    position: int | None = field(default=None, compare=False)

    @property
    def columns(self) -> tuple[Column, ...]:
        named = (column for column, _ in (*self.keys, *self.folds))
        return (*named, *self.margins, self.set_number)

    def with_arguments(self) -> Relation:
        """The input's rows, with every expression that the grouping computes from them."""
        exprs = [expr for _, expr in self.keys]
        exprs += [part for _, fold in self.folds for part in (*fold.args, fold.where) if part is not None]
        return Project(self.input, tuple((build.new_column(expr.type), expr) for expr in exprs))

    def exact(self) -> Relation:
        """The same rows from ordinary aggregates, with margins of zero."""
        branches = tuple(self._exact_set(number) for number in range(len(self.sets)))
        return branches[0] if len(branches) == 1 else SetOperation("union", branches, self.columns)

    def _exact_set(self, number: int) -> Relation:
        grouped = tuple(self.keys[place] for place in self.sets[number])
        # The others are bound only over private rows, and get here only when there can be none.
        folds = tuple((column, fold) for column, fold in self.folds if type(fold) is Fold)
        aggregate = Aggregate(self.input, grouped, folds, self.position)
        values: dict[Column, Expr] = {column: build.null(column.type) for column in self.columns}
        values |= {column: column for column in aggregate.columns}
        values |= dict.fromkeys(self.margins, build.double(0))
        values[self.set_number] = build.integer(number)
        return Project(aggregate, tuple((column, values[column]) for column in self.columns))


class Sum(NamedTuple):
    """A fold's value in each cell, or its total over the cells that are equal in the keys at these places."""

    fold: int
    within: tuple[int, ...] | None = None


class Detail(NamedTuple):
    """A further column of a `Released`, by which errors are carried through a statement's public part."""

    column: Column
    # But for the cell's number, see `Assessment` and `Sampled`, and for the last three `PublishedSet`.
    kind: Literal["cell", "noise", "bias", "uncut", "reach", "sampling", "spread", "correlation", "slack"]
    fold: int = 0
    query: int = 0  # the place among the fold's queries of the one whose reach it is
    within: tuple[int, ...] | None = None  # as in `Sum`
    beside: Sum | None = None  # with which the correlation is


@dataclass(frozen=True, slots=True)
class Released(Relation):
    """Stands for the rows of a plan's grouping until they have been released."""

    number: int
    meaning: str  # the grouping's canonical text
    outputs: tuple[Column, ...]
    details: tuple[Detail, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        return (*self.outputs, *(detail.column for detail in self.details))


def private_scans(node: Node, schema: Schema) -> list[Scan]:
    """The scans of private tables that no grouping shields."""
    reached = walk(node, into=lambda current: not isinstance(current, Grouping))
    return [scan for scan in reached if isinstance(scan, Scan) and not schema[scan.table].public]


def is_staged(node: Node) -> bool:
    """Whether it uses an answer that has to be released first."""
    return any(isinstance(current, Released) for current in walk(node))


def is_public(node: Node, schema: Schema) -> bool:
    """Whether it can be computed now, by itself: from public tables, without an outer row or a noisy
    answer.
    """
    noisy = any(isinstance(current, Released | Grouping) for current in walk(node))
    return not (noisy or private_scans(node, schema) or free_columns(node))
