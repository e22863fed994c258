"""Several workers, standing in for one `Service`. A reload makes a new pool, so all switch together."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from operator import attrgetter
from typing import Any, cast

import duckdb

from adapters.base import Control, Interrupted, SourceUnavailable
from adapters.types import Value
from gateway.answer.flights import scan_places
from gateway.caller import Caller
from gateway.errors import GatewayError
from gateway.ledger import open_accountant
from gateway.policy import Policy, load_policy
from gateway.policy.calendar import Seal
from gateway.policy.fields import bytes_of
from gateway.result import Result
from gateway.server.logs import LogFormat
from gateway.server.workers.link import Call, LinkBroken, Reply
from gateway.server.workers.process import Worker
from gateway.service.failures import for_analyst
from gateway.service.service import standing_of
from gateway.service.statements import PreparedQuery

# A worker that hangs must not hold up the others' analysts, a reload or the server's exit for good.
_PATIENCE_SECONDS = 10.0  # longer than a worker itself waits for the ledger or the source
_BRIEF_SECONDS = 2.0  # for replies that a client can do without


class Pool:
    """Every method is thread-safe."""

    def __init__(self, policy: Policy, count: int, log_format: LogFormat) -> None:
        self.policy = policy
        self._workers: list[Worker] = []
        self._by_account: dict[str, Worker] = {}
        self._lock = threading.Lock()
        with ExitStack() as stack:
            self.accountant = stack.enter_context(open_accountant(policy))
            stack.callback(self._stop)
            each, scans = _with_share_of_memory(policy, count), scan_places(policy.server.max_scans)
            self._workers.extend(
                Worker(number + 1, each, scans, log_format, self._check_replaceable)
                for number in range(count)
            )
            loads = [worker.loaded() for worker in self._workers]
            self._close = stack.pop_all().close
        self.schema, _, probes = loads[0]
        self.warnings = list(dict.fromkeys(warning for _, warnings, _ in loads for warning in warnings))
        self.probes: list[Callable[[], None]] = [partial(self._probe, number) for number in range(probes)]
        self.probes.append(self._check_running)

    def close(self) -> None:
        self._close()

    def check_access(self, analyst: str) -> None:
        standing_of(self.accountant, analyst)

    def prepare(self, sql: str, caller: Caller, parameter_oids: Sequence[int] = ()) -> PreparedQuery:
        return cast(PreparedQuery, self._statement(caller, "prepare", sql, parameter_oids))

    def execute(self, query: PreparedQuery, parameters: Sequence[Value], caller: Caller) -> Result:
        outline = replace(query, body=cast(Any, None))  # the worker has the body in its cache
        return cast(Result, self._statement(caller, "execute", outline, parameters))

    def run(self, sql: str, caller: Caller) -> Result:
        return cast(Result, self._statement(caller, "run", sql))

    def seal(self, now: datetime) -> Seal | None:
        """The earliest of the workers' seals. They differ if a day fell due between their loads."""
        seals = (reply.result() for reply in self._ask_living(_PATIENCE_SECONDS, "seal", now).values())
        return min(filter(None, seals), key=attrgetter("through"), default=None)

    def empty_day_warnings(self, before: date | None, through: date) -> list[str]:
        with suppress(LinkBroken):
            for link in filter(None, (worker.link for worker in self._workers)):
                return cast(list[str], link.ask(("empty_day_warnings", before, through)))
        raise SourceUnavailable("the worker that was to look is not running")

    def flush_log(self) -> None:
        for reply in self._ask_living(_BRIEF_SECONDS, "flush_log").values():
            reply.result()

    def _probe(self, number: int) -> None:
        """Every worker runs it, whatever the others find: only its own probe stops it using a bad source."""
        living = [worker for worker in self._workers if worker.link]
        replies = self._ask_living(_PATIENCE_SECONDS, "probe", number)
        for worker in living:
            if worker not in replies:
                raise SourceUnavailable(f"worker {worker.number} does not answer")
            replies[worker].result()

    def _check_running(self) -> None:
        for worker in self._workers:
            if not worker.link:
                raise SourceUnavailable(f"worker {worker.number} is not running")

    def _ask_living(self, seconds: float, *request: object) -> dict[Worker, Reply]:
        """Ask all at once. A worker that is not running, or does not reply in time, is left out."""
        replies, patience = {}, Control(seconds)
        with ExitStack() as stack:
            links = {worker: link for worker in self._workers if (link := worker.link)}
            calls = {worker: stack.enter_context(link.calling(request)) for worker, link in links.items()}
            for worker, call in calls.items():
                with suppress(LinkBroken, Interrupted):
                    replies[worker] = call.receive(patience)
        return replies

    def _check_replaceable(self) -> None:
        """Raise if new data could meet an old policy, which may call a table public that no longer is."""
        with suppress(GatewayError):
            if load_policy(self.policy.path) == self.policy:
                return
        raise GatewayError("the policy has changed since it was loaded; reload the gateway")

    def _worker_for(self, analyst: str) -> Worker:
        """Budgets are dealt out in the order of their first statements. Moving one would change its load."""
        with self.accountant.book.read() as page:
            account = page.analyst(analyst).account
        with self._lock:
            following = self._workers[len(self._by_account) % len(self._workers)]
            return self._by_account.setdefault(account, following)

    def _statement(self, caller: Caller, *step: object) -> Any:
        """The worker keeps the statement's clock, since a private run starts that again."""
        control, cancels = caller.control, Control()
        sent = replace(caller, control=cast(Control, None), hold=None)
        try:
            link = self._worker_for(caller.analyst).wait(control)
            request = "statement", sent, control.seconds, control.seconds_left(), *step
            with control.stoppable(cancels.cancel), link.calling(request) as call:
                try:
                    reply = _reply_to(call, caller, cancels)
                except Interrupted:
                    call.cancel()
                    reply = _reply_to_cancel(call, caller)
            value, size = reply.result()
            if caller.hold:
                caller.hold.resize(size)
            return value
        except Exception as error:
            raise for_analyst(error) from None

    def _stop(self) -> None:
        for worker in self._workers:
            worker.stop()
        for worker in self._workers:
            worker.join()


def _reply_to(call: Call, caller: Caller, cancels: Control) -> Reply:
    """Until its reply, a statement sends only requests for room among the results."""
    while not isinstance(message := call.receive(cancels), Reply):
        method, size = message
        call.send(Reply.of(partial(getattr(caller.hold, method), size)) if caller.hold else Reply())
    return message


def _reply_to_cancel(call: Call, caller: Caller) -> Reply:
    try:
        return _reply_to(call, caller, Control(_BRIEF_SECONDS))
    except Interrupted:
        raise Interrupted(timed_out=False) from None


def _with_share_of_memory(policy: Policy, count: int) -> Policy:
    if (limit := policy.server.memory_limit) is None:
        with duckdb.connect() as engine:  # its default knows of a container's limit
            [(limit,)] = engine.execute("SELECT current_setting('memory_limit')").fetchall()
    share = f"{max(1, bytes_of(limit) // count // 10**6)}MB"
    return replace(policy, server=policy.server.model_copy(update={"memory_limit": share}))
