"""The source's health, as probes last found it. A probe reads no row, so this depends on nobody's data."""

from __future__ import annotations

from adapters.base import Adapter, Control, EngineError, Interrupted, SourceUnavailable

_PATIENCE_SECONDS = 5


class Watch:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._down_at: str | None = None  # the table whose probe found the whole source unavailable

    def probe(self, table: str) -> None:
        try:
            self._probe(table)
        except SourceUnavailable:
            self._down_at = table
            raise
        except EngineError:  # of this table alone, which a statement's own check finds before its charge
            self._down_at = None
            raise
        self._down_at = None

    def refuse_if_down(self) -> None:
        """Raise if the source is still down. It asks again, so that service need not wait for a probe."""
        if (table := self._down_at) is not None:
            try:
                self._probe(table)
            except SourceUnavailable:
                raise
            except EngineError:
                return

    def _probe(self, table: str) -> None:
        try:
            self._adapter.probe(table, Control(_PATIENCE_SECONDS))
        except Interrupted:
            raise SourceUnavailable(f"the source gave no sign of life in {_PATIENCE_SECONDS} s") from None
