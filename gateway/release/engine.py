"""The engine that holds the private tables."""

from __future__ import annotations

from dataclasses import dataclass

from adapters.base import Adapter
from adapters.tree import Relation
from gateway.core.ownership import own
from gateway.policy.schema import Schema


@dataclass(frozen=True, slots=True)
class Engine:
    adapter: Adapter
    schema: Schema
    is_snapshot: bool  # whether every analyst's query sees the same rows

    def check(self, rows: Relation) -> None:
        """Raise if these rows cannot be read privately. It reads none."""
        self.adapter.check(own(rows, self.schema).relation)
