"""Planning noisy answers that go into another private query, as in `WHERE age > (SELECT avg(age) …)`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from adapters import build
from adapters.tree import Column, Fold, Node, Relation, Subquery
from adapters.walk import free_columns, map_children, walk
from gateway.errors import Refused
from gateway.plan.margins import Margins
from gateway.plan.model import Finished
from gateway.policy.schema import Schema
from gateway.queries.normal import flatten, pruned
from gateway.queries.relation import Grouping, Released, is_margin, is_staged, private_scans


class InnerAnswers:
    def __init__(self, schema: Schema, margins: Callable[[], Margins]) -> None:
        self._schema, self._margins = schema, margins
        self._noisy: set[Column] = set()
        self.used: list[Finished] = []

    def finished(self, grouping: Grouping) -> Grouping:
        """The grouping, with margins written out and sums unbiased in the public parts under it."""
        if not any(isinstance(node, Released) or is_margin(node) for node in walk(grouping)):
            return grouping
        rows = grouping.with_arguments()
        around = walk(pruned(rows, set(rows.columns)), into=lambda node: not self._is_inner(node))
        read = {node for node in around if isinstance(node, Column)}

        def finish(node: Any, *, in_subquery: bool = False) -> Any:
            if self._is_inner(node):
                return self._part(node, [c for c in node.columns if in_subquery or c in read])
            node = map_children(node, partial(finish, in_subquery=isinstance(node, Subquery)))
            if is_margin(node) and (is_staged(node) or free_columns(node) & self._noisy):
                hint = "Take the margin in the subquery that has the aggregates, and give it a name."
                raise Refused("this margin stands among private rows", hint=hint, position=grouping.position)
            return build.double(0) if is_margin(node) else node

        return map_children(grouping, finish)

    def is_repeated(self, fold: Fold) -> bool:
        """Whether it aggregates nothing but noisy values. Their spread says nothing of their noise."""
        used = set().union(*map(free_columns, fold.args))
        is_noisy = bool(used) or any(map(is_staged, fold.args))
        return (
            is_noisy
            and used <= self._noisy
            and fold.function in ("min", "max", "avg", "percentile_cont", "percentile_disc")
        )

    def _is_inner(self, node: Node) -> bool:
        is_public = isinstance(node, Relation) and not private_scans(node, self._schema)
        return is_public and is_staged(node) and not free_columns(node)

    def _part(self, part: Relation, read: list[Column]) -> Relation:
        carried = self._margins().carried(part, {})
        if noisy := [column for column in read if column in carried.errors]:
            self.used.append(self._margins().finished(part, noisy))
            self._noisy.update(noisy)
            flat = flatten(part)
            self._noisy.update(*(free_columns(flat.inline(column)) for column in noisy))
        done = pruned(build.keep(carried.relation, part.columns), set(part.columns))
        # Stored answers are filed under its text, so that must change only with its meaning.
        has_details = any(isinstance(node, Released) and node.details for node in walk(done))
        return done if has_details or any(map(is_margin, walk(part))) else part
