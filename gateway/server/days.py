"""A running server's passing from one sealed day to the next. The clock alone decides when."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta

from accountant import LedgerError, seals
from adapters.base import EngineError, Interrupted, SourceError
from gateway.caller import utc_now
from gateway.policy.calendar import last_complete_day
from gateway.server.logs import fields
from gateway.server.reloading import Loaded, ReloadingService

log = logging.getLogger("gateway.days")

_LOOK_SECONDS = 1.0
_RETRY = timedelta(minutes=10)  # of a reload that failed


class Days:
    """It has files loaded again when `seal_after` makes a day due, and finds a live source's empty days."""

    def __init__(self, service: ReloadingService, request_reload: Callable[[], None]) -> None:
        self._service, self._request_reload = service, request_reload
        self._served: date | None = None
        self._next_reload = datetime.min

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopping = threading.Event()

        def run() -> None:
            while not stopping.is_set():
                with suppress(LedgerError):  # the health probe reports that
                    self.look(utc_now())
                stopping.wait(_LOOK_SECONDS)

        thread = threading.Thread(target=run, name="days", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join(_LOOK_SECONDS / 2)

    def look(self, now: datetime) -> None:
        with self._service.current() as service:
            policy = service.policy
            if not policy.is_sealed:
                return
            before = self._served or seals.read(service.accountant.book).through
            if (seal := service.seal(now)) is None:  # every worker is being replaced
                return
            if seal.through != self._served:
                self._served, self._next_reload = seal.through, datetime.min
                log.info("days are sealed through %s", seal.through)
                if policy.source_url:  # files are searched as they load
                    _warn_of_empty_days(service, before, seal.through)
            if last_complete_day(policy, now) > seal.through and now >= self._next_reload:
                self._next_reload = now + _RETRY
                self._request_reload()


def _warn_of_empty_days(service: Loaded, before: date | None, through: date) -> None:
    try:
        for warning in service.empty_day_warnings(before, through):
            log.warning("%s", warning)
    except (EngineError, SourceError, Interrupted) as error:
        log.warning("cannot tell whether the newly sealed days have rows", extra=fields(reason=str(error)))
