"""The frames that the gateway and its workbench exchange over a pair of pipes."""

from __future__ import annotations

import io
import pickle
import struct
import threading
from dataclasses import dataclass
from enum import IntEnum
from typing import IO, Any, NamedTuple

Arrays = dict[str, dict[str, Any]]  # tables for one statement, each as NumPy arrays by column

MEGABYTE = 2**20
_HEADER = struct.Struct("!BQQ")


@dataclass(frozen=True, slots=True)
class Limits:
    rows: int = 1_000_000  # in one result
    result_bytes: int = 256 * MEGABYTE
    statement_bytes: int = 256 * MEGABYTE
    public_bytes: int = 2048 * MEGABYTE  # all public tables, as DuckDB holds them
    working_bytes: int = 2048 * MEGABYTE  # shared by the statements that run at once
    seconds: float = 300  # for a statement that brings no deadline of its own
    grace_seconds: float = 5  # a statement that ignores a cancel for this long ends the process


class FrameKind(IntEnum):
    START = 1  # JSON: tables, settings and limits
    RUN = 2  # SQL, and after a zero byte any pickled `Arrays`
    CHECK = 3  # SQL
    CANCEL = 4
    ROWS = 5  # a pickled list; more follows
    DONE = 6  # a pickled list, the last
    FAILED = 7  # JSON: SQLSTATE and message


class PipeFrame(NamedTuple):
    kind: FrameKind
    job: int
    body: bytes = b""


class Sender:
    """Writes whole frames, from any thread."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    def send(self, frame: PipeFrame) -> None:
        with self._lock:
            self._stream.write(_HEADER.pack(frame.kind, frame.job, len(frame.body)))
            self._stream.write(frame.body)
            self._stream.flush()


def receive(stream: IO[bytes], max_bytes: int) -> PipeFrame | None:
    """The next frame, or None once the other side has gone or has stopped making sense."""
    try:
        kind, job, size = _HEADER.unpack(stream.read(_HEADER.size))
        if size > max_bytes:
            return None
        frame = PipeFrame(FrameKind(kind), job, stream.read(size))
    except (struct.error, ValueError, OSError):
        return None
    return frame if len(frame.body) == size else None


class _ValueUnpickler(pickle.Unpickler):
    """Unpickles plain values and nothing else, since the workbench runs what analysts ask."""

    _ALLOWED = frozenset(
        [("decimal", "Decimal"), *(("datetime", name) for name in ("date", "time", "datetime", "timedelta"))]
    )

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"a value of type {module}.{name}")
        return super().find_class(module, name)


def load_rows(body: bytes) -> list[tuple[Any, ...]]:
    return list(_ValueUnpickler(io.BytesIO(body)).load())
