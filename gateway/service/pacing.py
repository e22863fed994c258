"""Limits on how fast one analyst may ask, and on how often their statements may time out."""

from __future__ import annotations

import logging
import threading
import time
from datetime import datetime, timedelta
from itertools import takewhile

from accountant import Accountant
from accountant.log import read_log
from gateway.caller import utc_now
from gateway.errors import TooLarge

log = logging.getLogger("gateway")

TIMEOUT_WINDOW = timedelta(hours=1)
IN_RUN = ", in private run "  # the log adds this and the run's name to a time-out that counts
_COUNTED = ("timed_out", "failed")  # the second only under private timing


class RateLimit:
    """A token bucket for each analyst, which holds one second's statements."""

    def __init__(self, per_second: int) -> None:
        self._rate = per_second
        self._buckets: dict[str, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def admit(self, analyst: str) -> None:
        with self._lock:
            now = time.monotonic()
            left, then = self._buckets.get(analyst, (self._rate, now))
            left = min(self._rate, left + (now - then) * self._rate)
            self._buckets[analyst] = left - (left >= 1), now
        if left < 1:
            raise TooLarge(
                f"you have sent more than {self._rate:,} statements a second", hint="Wait, and ask again."
            )


class Suspensions:
    """Disables an analyst whose private runs time out too often, since each can tell of one person."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._seen: dict[str, dict[str, datetime]] = {}  # the log leaves out part of a flood of free entries
        self._lock = threading.Lock()

    def count(self, accountant: Accountant, analyst: str, run: str) -> bool:
        """Count a time-out, once for each run. True if that disabled the analyst."""
        if not self._most:
            return False
        since = utc_now() - TIMEOUT_WINDOW
        with self._lock:
            seen = {name: at for name, at in self._seen.get(analyst, {}).items() if at > since}
            self._seen[analyst] = seen = seen | {run: utc_now()}
        accountant.flush()
        logged = read_log(accountant.book, analyst=analyst, newest_first=True)
        recent = (it for it in takewhile(lambda item: item.time > since, logged) if it.outcome in _COUNTED)
        runs = {item.message.partition(IN_RUN)[2] for item in recent} - {""}
        if len(runs | seen.keys()) < self._most:
            return False
        reason = f"{self._most} time-outs within an hour"
        if is_disabled := accountant.admin.set_enabled(analyst, False, reason=reason):
            log.warning("%s is disabled after %s; `gateway user enable` undoes that", analyst, reason)
        return is_disabled
