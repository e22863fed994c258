"""Whether the gateway can answer, by periodic probes that read no row.

No statement has a say in it: whether a scan fails can depend on one person, and anyone may read the health.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from accountant import LedgerError
from adapters.base import EngineError, SourceError
from gateway.server.logs import fields
from gateway.server.reloading import Loaded, ReloadingService

log = logging.getLogger("gateway.health")

_OVERDUE_SECONDS = 5.0
_SHUTDOWN_SECONDS = 0.5

Steps = Callable[[Loaded], Sequence[Callable[[], None]]]


class Probe:
    """Watches one dependency, on a thread of its own so that one that hangs holds up nothing else."""

    def __init__(self, part: str, complaint: str, steps: Steps) -> None:
        self.part, self.complaint, self._steps = part, complaint, steps
        self.failures = 0
        self.wanted = threading.Event()
        self._failed = False
        self._step_began: float | None = None

    @property
    def passing(self) -> bool:
        began = self._step_began
        return not self._failed and (began is None or time.monotonic() - began < _OVERDUE_SECONDS)

    def run(self, reloading: ReloadingService, stopping: threading.Event) -> None:
        while not stopping.is_set():
            with reloading.current() as service:
                self._once(service, stopping)
            self.wanted.wait(reloading.policy.server.probe_seconds)
            self.wanted.clear()

    def _once(self, service: Loaded, stopping: threading.Event) -> None:
        try:
            for step in self._steps(service):
                self._step_began = time.monotonic()
                step()
        except Exception as error:
            if not (self._failed or stopping.is_set()):
                expected = isinstance(error, LedgerError | EngineError | SourceError)
                facts = fields(reason=str(error), detail=getattr(error, "detail", None))
                log.error(self.complaint, extra=facts, exc_info=None if expected else error)
            self.failures += 1
            self._failed = True
        else:
            if self._failed:
                log.info("the %s is back", self.part)
            self._step_began, self._failed = None, False


class Health:
    def __init__(self) -> None:
        self.probes = (
            Probe("ledger", "the ledger cannot be written", lambda service: [service.accountant.probe]),
            Probe("source", "the data cannot be read", lambda service: service.probes),
        )

    def probe_now(self) -> None:
        for probe in self.probes:
            probe.wanted.set()

    @contextmanager
    def watching(self, service: ReloadingService) -> Iterator[None]:
        stopping = threading.Event()
        threads = [
            threading.Thread(target=probe.run, args=(service, stopping), name="probe", daemon=True)
            for probe in self.probes
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stopping.set()
            self.probe_now()
            for thread in threads:
                thread.join(_SHUTDOWN_SECONDS)
