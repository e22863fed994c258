"""Replacing the service between statements, so that connections outlive a change of policy or data."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Self

from accountant import Accountant
from adapters.types import Value
from gateway.caller import Caller
from gateway.errors import Denied, GatewayError, Refused, UsageError
from gateway.ledger import owner_errors
from gateway.memory import Hold, ResultMemory
from gateway.policy import Policy
from gateway.policy.fields import bytes_of
from gateway.result import Result
from gateway.server.read_lock import ReadLock
from gateway.server.workers.pool import Pool
from gateway.service import Service
from gateway.service.serving import bound_again
from gateway.service.statements import PreparedQuery

log = logging.getLogger("gateway.reloading")

_SHUTDOWN_SECONDS = 5.0

Loaded = Service | Pool


class _Generation:
    def __init__(self, service: Loaded, lock: ReadLock) -> None:
        self.service, self.lock = service, lock
        self.users = 0


class ReloadingService:
    """Holds and closes `service` and its successors. A call runs wholly on the one current at its start."""

    def __init__(self, service: Loaded, load: Callable[[Policy], Loaded] = Service) -> None:
        self._load = load
        with owner_errors():
            # For log-ins and the owner's pages. A service's own accountant closes with it.
            self.accountant = Accountant.open(service.policy.ledger)
        self.statements: Counter[str] = Counter()  # by outcome
        self._current = _Generation(service, ReadLock(service.policy.source))
        self._reloaded = False
        self._results = ResultMemory(bytes_of(service.policy.server.result_memory))
        self._changed = threading.Condition()  # guards `_current`, each `users`, and `statements`
        self._closers: list[threading.Thread] = []

    @property
    def policy(self) -> Policy:
        return self._current.service.policy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._current.service.close()
        self._current.lock.release()
        for closer in self._closers:
            closer.join(_SHUTDOWN_SECONDS)
        self.accountant.close()

    @contextmanager
    def current(self) -> Iterator[Loaded]:
        """The newest service, which stays open until the block ends."""
        with self._changed:
            generation = self._current
            generation.users += 1
        try:
            yield generation.service
        finally:
            with self._changed:
                generation.users -= 1
                if generation is not self._current:
                    self._changed.notify_all()

    def reload(self, policy: Policy) -> list[str]:
        """Load the policy's data and serve it, or raise and change nothing. Gives the owner's warnings.

        Call it from one thread at a time.
        """
        if policy.ledger != self.policy.ledger:
            raise UsageError(f"{policy.path} names another ledger", hint="That takes a restart.")
        with ExitStack() as on_failure:
            on_failure.callback(self._current.lock.take)
            lock = ReadLock(policy.source)
            on_failure.callback(lock.release)
            service = self._load(policy)
            on_failure.callback(service.close)
            lock.check_not_replaced()
            on_failure.pop_all()
        with self._changed:
            self._reloaded = True
            self._results.capacity = bytes_of(policy.server.result_memory)
            old, self._current = self._current, _Generation(service, lock)
        closer = threading.Thread(target=self._retire, args=(old,), name="retire", daemon=True)
        self._closers = [*filter(threading.Thread.is_alive, self._closers), closer]
        closer.start()
        return service.warnings

    def _retire(self, old: _Generation) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not old.users)
        try:
            old.service.close()
        except Exception:
            log.exception("cannot close the data that was replaced")
        old.lock.release()
        self._current.lock.take()
        log.info("closed the data that was replaced")

    def check_access(self, analyst: str) -> None:
        with self.current() as service:
            service.check_access(analyst)

    def prepare(self, sql: str, caller: Caller, parameter_oids: Sequence[int] = ()) -> PreparedQuery:
        try:
            with self.current() as service:
                return service.prepare(sql, caller, parameter_oids)
        except GatewayError as error:
            self._count(error)
            raise

    def execute(self, query: PreparedQuery, parameters: Sequence[Value], caller: Caller) -> Result:
        return self._counted(
            caller,
            lambda service, caller: service.execute(
                bound_again(service, query, caller) if self._reloaded else query, parameters, caller
            ),
        )

    def run(self, sql: str, caller: Caller) -> Result:
        return self._counted(caller, lambda service, caller: service.run(sql, caller))

    def _counted(self, caller: Caller, answer: Callable[[Loaded, Caller], Result]) -> Result:
        hold = Hold(self._results, caller.analyst)
        try:
            with self.current() as service:
                result = answer(service, replace(caller, hold=hold))
        except BaseException as error:
            hold.release()
            if isinstance(error, GatewayError):
                self._count(error)
            raise
        self._count(None)
        return hold.pass_to(result)

    def _count(self, error: GatewayError | None) -> None:
        # Whether a statement timed out depends on the data, so it is not told apart from one that finished.
        outcome = (
            "refused" if isinstance(error, Refused) else "denied" if isinstance(error, Denied) else "run"
        )
        with self._changed:
            self.statements[outcome] += 1
