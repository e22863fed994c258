"""The interface that every engine implements, and the errors that it may raise."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # the workbench starts sooner without them
    from adapters.tree import Relation
    from adapters.types import Row, Type


class SourceError(Exception):
    """The data cannot be opened or read. The message is for the owner."""


class NotInSource(SourceError):
    """A file, table or column that the policy names is not there."""


class EngineError(Exception):
    """The engine failed on a tree. The message may quote data, so only the owner's log gets it."""


class OutOfMemory(EngineError):
    """The engine has no memory or disk left for a tree."""


class SourceUnavailable(EngineError):
    """The engine cannot be reached, or went away."""


class SourceChanged(EngineError):
    """A live table is no longer what the gateway found at start-up."""


class Unsupported(EngineError):
    """The engine cannot make an operation total. The message depends on no row, so analysts get it."""

    def __init__(self, what: str, engine: str, hint: str | None = None) -> None:
        super().__init__(f"{what} is not supported on private data in {engine}")
        self.hint = hint


class Interrupted(Exception):
    def __init__(self, *, timed_out: bool) -> None:
        super().__init__("timed out" if timed_out else "cancelled")
        self.timed_out = timed_out


class Control:
    """One statement's deadline, and a way to stop it from another thread."""

    def __init__(self, seconds: float | None = None) -> None:
        self.restart(seconds)
        self._lock = threading.Lock()
        self._stops: list[Callable[[], None]] = []
        self.cancelled = False

    def restart(self, seconds: float | None) -> None:
        """Allow this long from now."""
        self.seconds = seconds
        self._deadline = None if seconds is None else time.monotonic() + seconds

    def seconds_left(self) -> float | None:
        return None if self._deadline is None else max(0.0, self._deadline - time.monotonic())

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            for stop in self._stops:
                stop()

    def check(self) -> None:
        if self.cancelled or self.seconds_left() == 0:
            raise Interrupted(timed_out=not self.cancelled)

    @contextmanager
    def stoppable(self, stop: Callable[[], None]) -> Iterator[None]:
        """While the block runs, `cancel` calls `stop`."""
        with self._lock:
            self.check()
            self._stops.append(stop)
        try:
            yield
        finally:
            with self._lock:
                self._stops.remove(stop)


_obeyed: ContextVar[Control | None] = ContextVar("obeyed", default=None)


@contextmanager
def obeying(control: Control) -> Iterator[None]:
    """Let `checkpoint` stop this thread's work in the block, which must be safe to drop at any point."""
    token = _obeyed.set(control)
    try:
        yield
    finally:
        _obeyed.reset(token)


def checkpoint() -> None:
    """Called by the steps that all parsing and planning go through, so that no pass needs the control."""
    if control := _obeyed.get():
        control.check()


class Reader(Protocol):
    """Runs trees on the policy's tables."""

    def check(self, tree: Relation) -> None:
        """Raise `EngineError` if the tree cannot run here, without reading any row."""

    def run(self, tree: Relation, control: Control) -> list[Row]:
        """The tree's rows. No value in the data can make this raise."""


class Adapter(Reader, Protocol):
    """An engine with the policy's tables in it. Every method may be called from any thread."""

    def snapshot(self, control: Control) -> AbstractContextManager[Reader]:
        """A reader for one statement, all of whose trees see the same rows."""

    def probe(self, table: str, control: Control) -> None:
        """Raise `EngineError` if the table cannot be read. It reads no row, and waits for no statement."""

    def column_types(self, table: str) -> dict[str, Type]:
        """The columns that a `Scan` may name. They depend on no row of a private table."""

    def export(self, table: str, path: Path) -> None:
        """Write a public table to a Parquet file."""

    def close(self) -> None: ...
