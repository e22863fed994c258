"""The gateway's side of the workbench: starts the process, sends it statements, replaces it if it dies."""

from __future__ import annotations

import itertools
import json
import logging
import math
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, Self, cast

from adapters.base import Control, Interrupted
from gateway.errors import Cancelled, Forbidden, GatewayError, InternalError, Refused, TooLarge, interruption
from gateway.memory import Hold
from gateway.util.cache import Cache
from gateway.util.packed import PackedRows
from gateway.workbench.protocol import (
    MEGABYTE,
    Arrays,
    FrameKind,
    Limits,
    PipeFrame,
    Sender,
    load_rows,
    receive,
)

log = logging.getLogger("gateway")

Rows = list[tuple[Any, ...]]

# All that the child inherits: the rest of the environment may hold the passwords of the source and ledger.
_INHERITED = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT")
_POLL_SECONDS = 0.05
_WORTH_PACKING = 2**16  # bytes


class _Died(Exception):
    pass


class _CannotStart(GatewayError):
    """Its message may name files, so it is for the owner."""


def _error(body: bytes) -> GatewayError:
    sqlstate, message = json.loads(body)
    if sqlstate == TooLarge.sqlstate:
        return TooLarge(message, hint="Ask for less: add a filter or a LIMIT, or use coarser groups.")
    kinds = {kind.sqlstate: kind for kind in (Forbidden, Cancelled, InternalError, GatewayError)}
    return kinds.get(sqlstate, Refused)(message, sqlstate=sqlstate)


def _loaded(batch: bytes) -> Rows:
    try:
        return load_rows(batch)
    except pickle.UnpicklingError as error:
        raise Refused(f"the result holds {error}, which the gateway cannot return") from None


class _Child:
    """One workbench process, from its start until it dies or is closed."""

    def __init__(self, start: bytes, limits: Limits) -> None:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gateway.workbench.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | {"TZ": "UTC", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        self.alive = True
        self._input, self._output = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)
        self._grace_seconds = limits.grace_seconds
        self._outbox: SimpleQueue[PipeFrame | None] = SimpleQueue()
        self._unfinished: set[int] = set()
        self._jobs = itertools.count(1)
        self._inboxes: dict[int, SimpleQueue[PipeFrame | None]] = {}
        self._greeted = threading.Event()
        self._greeting: PipeFrame | None = None
        self._outbox.put(PipeFrame(FrameKind.START, 0, start))
        self._reader = threading.Thread(target=self._read, args=(limits,), daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, daemon=True).start()

    def _write(self) -> None:
        """Send the queued frames, on a thread of its own so that a full pipe holds up no caller."""
        with suppress(OSError), self._input:  # it has died, which the reader reports
            sender = Sender(self._input)
            while frame := self._outbox.get():
                sender.send(frame)

    def _read(self, limits: Limits) -> None:
        try:
            self._greeting = receive(self._output, MEGABYTE)
            self._greeted.set()
            while frame := receive(self._output, limits.result_bytes):
                if frame.kind is not FrameKind.ROWS:
                    self._unfinished.discard(frame.job)
                if inbox := self._inboxes.get(frame.job):
                    inbox.put(frame)
        finally:
            self.alive = False
            self._greeted.set()
            for inbox in list(self._inboxes.values()):
                inbox.put(None)
            self.process.kill()
            self.process.wait()
            self._output.close()
            self._outbox.put(None)

    def wait_until_ready(self, control: Control) -> None:
        while not self._greeted.wait(_POLL_SECONDS):
            control.check()
        if self._greeting is None:
            raise _Died
        if self._greeting.kind is FrameKind.FAILED:
            raise _CannotStart(json.loads(self._greeting.body)[1])

    def ask(
        self, kind: FrameKind, sql: bytes, control: Control, clock: Control, hold: Hold | None
    ) -> list[bytes]:
        """Send a statement and wait for its batches. `control` can cancel it; `clock` holds its deadline."""
        job = next(self._jobs)
        inbox = self._inboxes[job] = SimpleQueue()
        batches: list[bytes] = []
        size = 0
        try:
            with control.stoppable(lambda: inbox.put(None)):
                if self.alive:
                    self._unfinished.add(job)
                    self._outbox.put(PipeFrame(kind, job, sql))
                    while frame := inbox.get(timeout=clock.seconds_left()):
                        if frame.kind is FrameKind.FAILED:
                            raise _error(frame.body)
                        size += len(frame.body)
                        if hold:
                            hold.resize(size)
                        batches.append(frame.body)
                        if frame.kind is FrameKind.DONE:
                            return batches
            control.check()
            raise _Died
        except BaseException:
            batches.clear()  # the error's traceback may outlive the hold
            raise
        finally:
            del self._inboxes[job]
            if self.alive and job in self._unfinished:
                self._abandon(job)

    def _abandon(self, job: int) -> None:
        """Cancel a job, or else kill the process: DuckDB sees no interrupt in parsing or one long call."""

        def end_if_stuck() -> None:
            if job in self._unfinished:
                self.process.kill()

        self._outbox.put(PipeFrame(FrameKind.CANCEL, job))
        timer = threading.Timer(self._grace_seconds, end_if_stuck)
        timer.daemon = True
        timer.start()

    def close(self) -> None:
        self.process.kill()
        self._reader.join()


class Workbench:
    """Runs one SELECT at a time for each calling thread, over the public tables and inlined values.

    `public_tables` maps names to Parquet files, which must stay in place for restarts. The process
    starts in the background.
    """

    def __init__(self, public_tables: Mapping[str, Path], limits: Limits | None = None) -> None:
        from adapters.duckdb.expressions import SETTINGS  # here, because the child imports this module too

        self._limits = limits or Limits()
        tables = {name: str(path.resolve()) for name, path in public_tables.items()}
        options = {"tables": tables, "settings": SETTINGS, "limits": asdict(self._limits)}
        self._start = json.dumps(options).encode()
        self._lock = threading.Lock()
        self.facts: Cache[Rows] = Cache(16 * MEGABYTE)  # about its tables, which never change
        self._closed = False
        self._child = _Child(self._start, self._limits)

    @property
    def process_id(self) -> int:
        return self._child.process.pid

    def wait_until_ready(self) -> None:
        """Raise now, and not at the first statement, if the public tables cannot be copied in."""
        with suppress(_Died):
            self._living_child().wait_until_ready(Control())
        self.run("SELECT 1", Control())

    def run(
        self, sql: str, control: Control, seconds: float = math.inf, arrays: Arrays | None = None
    ) -> Rows:
        """The rows of one SELECT. `seconds` can only shorten the time that `control` allows."""
        batches = self._ask(FrameKind.RUN, sql, control, seconds, arrays=arrays)
        return [row for batch in batches for row in _loaded(batch)]

    def result(
        self,
        sql: str,
        control: Control,
        hold: Hold | None,
        convert: Callable[[Rows], Rows],
        seconds: float = math.inf,
        arrays: Arrays | None = None,
    ) -> Sequence[tuple[Any, ...]]:
        """Like `run`, for rows that go to a client. They count on `hold` as they come, and stay packed."""
        batches = self._ask(FrameKind.RUN, sql, control, seconds, hold, arrays)
        if hold is None or sum(map(len, batches)) < _WORTH_PACKING:
            return [row for batch in batches for row in convert(_loaded(batch))]
        starts = [0, *itertools.accumulate(len(_loaded(batch)) for batch in batches)]
        return PackedRows(batches, starts, lambda batch: convert(_loaded(batch)))

    def check(self, sql: str, control: Control) -> None:
        """Bind and plan the statement without running it."""
        self._ask(FrameKind.CHECK, sql, control)

    def _ask(
        self,
        kind: FrameKind,
        sql: str,
        control: Control,
        seconds: float = math.inf,
        hold: Hold | None = None,
        arrays: Arrays | None = None,
    ) -> list[bytes]:
        body = sql.encode(errors="replace") + (b"\0" + pickle.dumps(arrays) if arrays else b"")
        if len(body) > self._limits.statement_bytes:
            raise TooLarge(
                f"the statement with its groups is over {self._limits.statement_bytes // MEGABYTE:,} MB",
                hint="Use fewer or coarser groups.",
            )
        if "\0" in sql:  # DuckDB would read up to it, and run half a statement
            raise Refused("text cannot hold the character 0x00", sqlstate="22021")
        left = control.seconds_left()
        clock = Control(min(seconds, self._limits.seconds if left is None else left))
        try:
            for _ in range(2):  # another statement may have brought it down, and a SELECT can be run again
                with suppress(_Died):
                    child = self._living_child()
                    child.wait_until_ready(control)
                    return child.ask(kind, body, control, clock, hold)
        except (Empty, Interrupted):
            raise interruption(timed_out=not control.cancelled) from None
        except _CannotStart as error:
            log.error("the workbench cannot start: %s", error)
            hint = "Its owner must reload the gateway, whose log has the reason."
            raise GatewayError("the process that finishes statements cannot start", hint=hint) from None
        raise GatewayError(
            "the process that finishes statements stopped twice while running this one",
            hint="It may need too much memory. Try a simpler statement.",
        )

    def _living_child(self) -> _Child:
        with self._lock:
            if self._closed:
                raise GatewayError("the gateway is shutting down", sqlstate="57P01")
            if not self._child.alive:
                self._child = _Child(self._start, self._limits)
            return self._child

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._child.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
