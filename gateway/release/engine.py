"""The engine that holds the private tables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from adapters.base import Control, Reader
from adapters.live import LiveAdapter
from adapters.tree import Relation
from adapters.types import Row
from gateway.caller import utc_now
from gateway.core.ownership import own
from gateway.pacing import Padded
from gateway.policy.schema import Schema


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
        self.adapter.check(own(rows, self.schema).relation)
