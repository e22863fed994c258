"""The Spark Connect session. It is replaced if the server loses it, and its calls can be cancelled."""

from __future__ import annotations

import re
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from pyspark.errors import PySparkException
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession

from adapters.base import Control, EngineError, Interrupted, SourceError, SourceUnavailable
from adapters.live import Rejected

T = TypeVar("T")

_ADAPTIVE = "org.apache.spark.sql.execution.adaptive"
# What the generated SQL relies on. They hold for the gateway's session alone.
SETTINGS = {
    "spark.sql.ansi.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.codegen.fallback": "true",
    # Every stage is compiled and sent whether or not a row reaches it.
    "spark.sql.adaptive.optimizer.excludedRules": _ADAPTIVE + ".AQEPropagateEmptyRelation",
    "spark.sql.crossJoin.enabled": "true",
    "spark.sql.legacy.nullInEmptyListBehavior": "false",  # it comes on when ANSI mode goes off
    "spark.sql.files.ignoreCorruptFiles": "false",  # or one unreadable row would drop the rest of its file
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",  # no row has a say in a type
}
# By default the client tries for ten minutes. These wait 0.25 s in all, and about 7 s.
_RETRIES_TO_CONNECT = DefaultPolicy(max_retries=2)
_RETRIES_IN_USE = DefaultPolicy(
    max_retries=10, initial_backoff=100, backoff_multiplier=2, max_backoff=1000, jitter=0
)
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 5
_AWAY = (
    "StatusCode.UNAVAILABLE",
    "StatusCode.DEADLINE_EXCEEDED",
    "RETRIES_EXCEEDED",
    "INVALID_HANDLE",
    "NO_ACTIVE_SESSION",
    "StatusCode.CANCELLED",
)


class Sessions:
    def __init__(self, url: str) -> None:
        found = re.fullmatch(r"sc://([\w.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(?:/((?:;\w+=[^;=]*)*))?", url)
        if found is None:  # the client's own complaint would quote it
            raise SourceError(
                "the source's URL is malformed; write sc://HOST:PORT or sc://HOST:PORT/;token=TOKEN"
            )
        self._url, self.label = url, f"sc://{found[1]}{found[2] or ''}"
        self._secrets = re.findall(r";(?!use_ssl|user_)\w+=([^;]{4,})", found[3] or "")
        self._lock = threading.Lock()
        self._session: SparkSession | None = None

    def current(self, control: Control) -> SparkSession:
        """A session that has just been seen to be alive, with our settings."""
        if (session := self._session) is not None:
            with suppress(SourceUnavailable):
                self.call(session, lambda: session.conf.get("spark.sql.ansi.enabled"), control)
                return session
        try:
            fresh = SparkSession(self._url)
        except (PySparkException, ValueError) as error:
            raise SourceError(f"cannot connect to {self.label}: {self._safe(error)}") from None
        fresh.client.set_retry_policies([_RETRIES_TO_CONNECT])
        try:
            self.call(fresh, lambda: _configure(fresh), control)
        except BaseException:
            in_background(fresh.stop)
            raise
        fresh.client.set_retry_policies([_RETRIES_IN_USE])
        with self._lock:
            if self._session is None:
                self._session = fresh
            else:
                in_background(fresh.stop)
            return self._session

    def call(self, session: SparkSession, action: Callable[[], T], control: Control) -> T:
        control.check()
        tag = f"gateway-{secrets.token_hex(8)}"

        def tagged() -> T:
            # Both hold for this thread alone. A checkpoint belongs to whichever session is active.
            SparkSession._active_session.session = session
            try:
                session.addTag(tag)
                return action()
            except Exception as error:  # here, so that a call that was given up still reports a lost session
                raise self._translated(session, error) from None

        def interrupt() -> None:
            while not outcome.done():  # the first may arrive before the query does
                session.interruptTag(tag)
                wait([outcome], timeout=1)

        outcome = in_background(tagged)
        try:
            while not wait([outcome], timeout=_POLL_SECONDS).done:
                control.check()
        except (Interrupted, KeyboardInterrupt):
            in_background(interrupt)
            raise
        return outcome.result()

    def close(self) -> None:
        with self._lock:
            session, self._session = self._session, None
        if session is not None:
            wait([in_background(session.stop)], timeout=_GRACE_SECONDS)

    def _translated(self, session: SparkSession, error: Exception) -> EngineError:
        sqlstate = error.getSqlState() if isinstance(error, PySparkException) else None
        lost = session.is_stopped or any(word in f"{error} {error.__cause__}" for word in _AWAY)
        if not lost or (sqlstate or "HY")[:2] not in ("HY", "08"):
            return Rejected(sqlstate or "", self._safe(error))
        with self._lock:
            if self._session is session:
                self._session = None  # not stopped: others' statements in it may yet get through
        return SourceUnavailable(f"{self.label} cannot be reached: {self._safe(error)}")

    def _safe(self, error: Exception) -> str:
        text = " ".join(str(error).partition("JVM stacktrace")[0].split())
        for secret in self._secrets:
            text = text.replace(secret, "…")
        return text[:600]


def _configure(session: SparkSession) -> None:
    for name, value in SETTINGS.items():
        session.conf.set(name, value)


def in_background(action: Callable[[], T]) -> Future[T]:
    """Run the action on a daemon thread, so that a hanging server keeps no process alive."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="spark call", daemon=True).start()
    return outcome
