"""The server's side of one worker: starts the process, and replaces it if it dies."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import IO, cast

from adapters.base import Control
from adapters.scratch import Scratch
from gateway.errors import GatewayError
from gateway.policy import Policy
from gateway.policy.schema import Schema
from gateway.server.logs import LogFormat, fields
from gateway.server.workers.link import Call, Link, LinkBroken, Reply
from gateway.util.waiting import FairQueue, wait_for

log = logging.getLogger("gateway.workers")

_RETRY_SECONDS = 10.0  # after a replacement that could not load
_SHUTDOWN_SECONDS = 5.0


class Worker:
    """It starts at once, in the background. Every one of its processes gets the same policy.

    `check_replaceable` raises if the data may not be loaded again under that policy.
    """

    def __init__(
        self,
        number: int,
        policy: Policy,
        scans: FairQueue,
        log_format: LogFormat,
        check_replaceable: Callable[[], None],
    ) -> None:
        self.number, self._check_replaceable = number, check_replaceable
        self._policy, self._scans, self._log_format = policy, scans, log_format
        self._changed = threading.Condition()  # guards the five below
        self._process: subprocess.Popen[bytes] | None = None
        self._link: Link | None = None  # once its process has loaded
        self._first: Reply | None = None  # to its first load
        self._failed = self._stopping = False
        self._keeper = threading.Thread(target=self._keep, name=f"worker-{number}", daemon=True)
        self._keeper.start()

    def loaded(self) -> tuple[Schema, list[str], int]:
        """Wait for its first load. Gives the schema, the owner's warnings, and its number of probes."""
        with self._changed:
            while self._first is None:
                self._changed.wait(0.25)  # so that this thread can run a signal's handler
            return cast(tuple[Schema, list[str], int], self._first.result())

    @property
    def link(self) -> Link | None:
        """None while it is being replaced."""
        link = self._link
        return None if link is None or link.is_broken else link

    def wait(self, control: Control) -> Link:
        wait_for(self._changed, lambda: bool(self.link or self._failed or self._stopping), control)
        if link := self.link:
            return link
        hint = "Try again later. The gateway's log has the reason."
        raise GatewayError("the process that answers for your budget is not running", hint=hint)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            if self._process:
                self._process.terminate()
            self._changed.notify_all()

    def join(self) -> None:
        """Return once it has stopped."""
        self._keeper.join(_SHUTDOWN_SECONDS)
        if self._process:
            self._process.kill()
        self._keeper.join()

    def _keep(self) -> None:
        while not self._stopping:
            try:
                self._run_process()
            except Exception as error:
                self._report(error)
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or not self._failed, _RETRY_SECONDS)

    def _run_process(self) -> None:
        """Returns when the process has ended, and raises if it could not load."""
        if self._first:
            self._check_replaceable()
        with closing(Scratch("gateway-worker-")) as folder, self._start(str(folder.path)) as process:
            link = Link(cast(IO[bytes], process.stdout), cast(IO[bytes], process.stdin), self._hold_place)
            listener = threading.Thread(target=link.listen, name="link", daemon=True)
            listener.start()
            try:
                loaded = link.ask(("load", self._policy))
                if self._first:
                    self._check_replaceable()  # the owner may have made the change as it loaded
                log.info("a worker is ready", extra=fields(worker=self.number, pid=process.pid))
                with self._changed:
                    self._link, self._first, self._failed = link, self._first or Reply(loaded), False
                    self._changed.notify_all()
            except Exception:
                process.terminate()
                raise
            finally:
                listener.join()
                with suppress(OSError):  # it could not flush
                    cast(IO[bytes], process.stdin).close()
        if not self._stopping:
            facts = fields(worker=self.number, pid=process.pid, status=process.returncode)
            log.error("a worker has stopped, and is being replaced", extra=facts)

    def _start(self, folder: str) -> subprocess.Popen[bytes]:
        paths = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        quiet = {"TERM": "dumb"} if self.number > 1 else {}  # one progress bar is enough
        with self._changed:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "gateway.server.workers.child", self._log_format, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": paths, "TMPDIR": folder} | quiet,
                process_group=0,  # out of reach of the terminal's Ctrl-C
            )
            if self._stopping:
                self._process.terminate()
            return self._process

    def _report(self, error: Exception) -> None:
        if isinstance(error, LinkBroken):
            error = GatewayError("a worker stopped while it loaded the data", hint="It may lack memory.")
        if self._first and not self._stopping:
            log.error("a worker cannot be replaced", extra=fields(worker=self.number, reason=str(error)))
        with self._changed:
            self._stopping |= self._first is None
            self._first, self._failed = self._first or Reply.failure(error), True
            self._changed.notify_all()

    def _hold_place(self, call: Call, analyst: str) -> None:
        """Keep a place among the private runs until the worker cancels the call, or dies."""
        with self._scans.place(analyst, call.control):
            call.send(None)
            call.receive(call.control)
