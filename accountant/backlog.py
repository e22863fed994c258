"""Writing statements' outcomes to the log. They carry no spending, so they are written later, in batches."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

from accountant.book import Book, Page, decoding
from accountant.chain import FREE, OMITTED, SAVED, Draft, timestamp
from accountant.errors import LedgerError
from accountant.exact import round_down, round_up

FREE_PER_MINUTE = 120  # entries for one analyst and outcome, from one process
LONG_TEXT_PER_MINUTE = 262_144  # characters of one analyst's long free statements that are kept whole
MOST_WAITING = 10_000  # while the ledger is down
FLUSH_SECONDS = 0.2
COUNT_SECONDS = 5.0  # between entries that count what was left out, or saved

log = logging.getLogger("accountant")


class Backlog:
    def __init__(self, book: Book) -> None:
        self._book = book
        self._lock = threading.Lock()
        self._drafts: list[Draft] = []
        self._admitted: Counter[tuple[str, str]] = Counter()
        self._omitted: Counter[tuple[str, str]] = Counter()
        self._long_text: Counter[str] = Counter()
        self._saved: defaultdict[str, Fraction] = defaultdict(Fraction)
        self._minute_began = time.monotonic()
        self._next_count = 0.0
        self._in_flight = 0  # drafts that a transaction is writing
        self._closing = threading.Event()
        self._writer: threading.Thread | None = None

    def add(self, draft: Draft) -> None:
        with self._lock:
            if draft.kind != FREE or self._admit(draft.analyst, draft.body["outcome"]):
                self._drafts.append(draft)
            self._wake_writer()

    def admits_text(self, analyst: str, length: int) -> bool:
        with self._lock:
            self._turn_minute()
            self._long_text[analyst] += length
            return self._long_text[analyst] <= LONG_TEXT_PER_MINUTE

    def save(self, analyst: str, share: Fraction) -> None:
        with self._lock:
            self._saved[analyst] += round_up(share)
            self._wake_writer()

    @contextmanager
    def write(self) -> Iterator[Page]:
        """A write transaction that first appends the waiting entries, so that the log stays in order."""
        taken: list[Draft] = []
        try:
            with self._book.write() as page:
                with self._lock:
                    taken, self._drafts = self._drafts, []
                    self._in_flight += len(taken)
                try:
                    page.append(*taken)
                    yield page
                except BaseException:
                    self._put_back(taken)  # before the next writer gets its turn
                    raise
        except BaseException:
            self._put_back(taken)
            raise
        with self._lock:
            self._in_flight -= len(taken)

    def flush(self) -> None:
        """Return once everything added so far is in the log."""
        due = self._closing.is_set() or time.monotonic() >= self._next_count
        capacities = self._capacities() if due and self._saved else {}
        with self._lock:
            if due and (self._omitted or capacities):
                self._next_count = time.monotonic() + COUNT_SECONDS
                self._drafts += [
                    Draft(timestamp(), OMITTED, analyst, {"outcome": outcome, "count": count})
                    for (analyst, outcome), count in self._omitted.items()
                ]
                self._omitted.clear()
                for analyst, capacity in capacities.items():
                    if amount := round_down(self._saved.pop(analyst, 0) * capacity):
                        self._drafts.append(Draft(timestamp(), SAVED, analyst, {"amount": str(amount)}))
            waiting = bool(self._drafts or self._in_flight)
        if waiting:
            with self.write():
                pass

    def close(self) -> None:
        with self._lock:
            self._closing.set()
            writer = self._writer
        if writer is not None:
            writer.join()
        try:
            self.flush()
        except LedgerError as error:
            log.warning("%d outcomes were not logged: %s (%s)", len(self._drafts), error, error.detail)

    def _capacities(self) -> dict[str, Fraction]:
        """The capacity of each analyst who saved. The log holds amounts, since a grant changes shares."""
        with self._lock:
            found = dict.fromkeys(self._saved, Fraction(0))
        with self._book.read() as page, decoding("an account"):
            for name in found:
                for analyst in page.analysts(name).values():
                    found[name] = page.accounts(analyst.account)[analyst.account].budget.capacity
        return found

    def _wake_writer(self) -> None:
        if self._writer is None and not self._closing.is_set():
            # Not a daemon: it ends once all is written, and a program that exits waits for that.
            self._writer = threading.Thread(target=self._write_behind, name="ledger-log", daemon=False)
            self._writer.start()

    def _put_back(self, taken: list[Draft]) -> None:
        with self._lock:
            self._drafts[:0] = taken
            self._in_flight -= len(taken)
            taken.clear()

    def _turn_minute(self) -> None:
        if time.monotonic() - self._minute_began >= 60:
            self._minute_began = time.monotonic()
            self._admitted.clear()
            self._long_text.clear()

    def _admit(self, analyst: str, outcome: str) -> bool:
        self._turn_minute()
        admitted = self._admitted[analyst, outcome] < FREE_PER_MINUTE and len(self._drafts) < MOST_WAITING
        (self._admitted if admitted else self._omitted)[analyst, outcome] += 1
        return admitted

    def _write_behind(self) -> None:
        while not self._closing.wait(FLUSH_SECONDS):
            exiting = not threading.main_thread().is_alive()
            if exiting:
                self._next_count = 0.0
            try:
                self.flush()
                failed = False
            except LedgerError:
                failed = True  # the entries keep waiting, and the next query reports the cause
            with self._lock:
                if (failed and exiting) or not (
                    self._drafts or self._omitted or self._saved or self._in_flight
                ):
                    self._writer = None
                    return
