"""The engine that holds the private tables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from adapters import build
from adapters.base import Control, Reader
from adapters.live import LiveAdapter
from adapters.tree import Call, Case, Column, Filter, Literal, Node, Project, Relation, Scan
from adapters.types import Row
from adapters.walk import children, walk
from gateway.caller import utc_now
from gateway.core.ownership import own
from gateway.errors import TooComplex
from gateway.pacing import Padded
from gateway.policy.schema import Schema

MAX_DEPTH = 150  # of relations and expressions together
_HEADROOM = 40
_COMPARISONS = {"and", "or", "not", "is_null", "is_nan", "eq", "ne", "lt", "le", "gt", "ge", "in"}
_ARITHMETIC = {"add", "sub", "mul", "cast"}


@dataclass(frozen=True, slots=True)
class Engine:
    adapter: Reader
    schema: Schema
    is_snapshot: bool  # whether every analyst's query sees the same rows
    pad_seconds: float = 0
    read_at: datetime | None = None  # of a live source, within one statement
    heavy: dict[str, list[Row]] = field(default_factory=dict)  # of a snapshot: `heavy_owners`, once found

    @contextmanager
    def for_statement(self, control: Control) -> Iterator[Engine]:
        """An engine on which all the stages of one statement see the same rows."""
        if not isinstance(self.adapter, LiveAdapter):
            yield replace(self, adapter=self._padded(self.adapter))
            return
        with self.adapter.snapshot(control) as reader:
            yield replace(self, adapter=self._padded(reader), read_at=utc_now())

    def _padded(self, reader: Reader) -> Reader:
        return Padded(reader, self.pad_seconds) if self.pad_seconds else reader

    def check(self, rows: Relation) -> None:
        """Raise if these rows cannot be read privately. It reads none."""
        tree = own(rows, self.schema).relation
        # What a mechanism puts on top can depend on the data, so it must never be what reaches a limit.
        if (depth := _depth(tree)) > MAX_DEPTH:
            raise TooComplex(f"the private part of the statement is nested more than {MAX_DEPTH} levels deep")
        if self.is_snapshot and depth <= _HEADROOM and all(map(_is_plain, walk(tree))):
            return  # the engine runs every such tree, and asking it would take a tenth of the statement
        for _ in range(_HEADROOM if depth > _HEADROOM else 0):
            tree = build.keep(tree, tree.columns)
        self.adapter.check(tree)


def _is_plain(node: Node) -> bool:
    if isinstance(node, Call):
        return node.op in _COMPARISONS or (node.op in _ARITHMETIC and node.args[0].type.is_number)
    return isinstance(node, Scan | Filter | Project | Column | Literal | Case)


def _depth(tree: Node) -> int:
    level, depth = [tree], 0
    while level and depth <= MAX_DEPTH:
        level, depth = (
            list({id(child): child for node in level for child in children(node)}.values()),
            depth + 1,
        )
    return depth
