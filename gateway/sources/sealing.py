"""The last sealed day of one open source: what the policy calls complete, checked against the ledger."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, datetime
from functools import lru_cache

from accountant import Accountant, seals
from adapters.base import SourceError
from adapters.files.locate import find_files
from gateway.ledger import owner_errors
from gateway.policy import Policy
from gateway.policy.calendar import Restatement, Seal, last_complete_day, local_now
from gateway.policy.fields import Mistake


class Sealer:
    """Make it before the source is opened, since a day that ends during the load is not complete in it."""

    def __init__(self, policy: Policy, accountant: Accountant | None, now: datetime) -> None:
        self._policy, self._today = policy, local_now(policy, now).date()
        with owner_errors():
            kept = seals.read(accountant.book) if accountant else seals.Seals(None, ())
        self.before, self._restated = kept.through, kept.restated
        self._check_stated()
        self.loaded = max(last_complete_day(policy, now), self.before or date.min)
        self._follows_clock = bool(policy.source_url) and policy.seal_after is not None
        self._files = _files(policy)
        self._seal = lru_cache(maxsize=4)(self._made)

    def seal(self, accountant: Accountant, now: datetime) -> Seal:
        """The seal for a statement, once the ledger holds it.

        Files keep the seal of their load, even when another gateway with newer files has gone further.
        """
        kept, through = seals.read(accountant.book), self.loaded
        if self._follows_clock:
            through = max(through, last_complete_day(self._policy, now), kept.through or through)
        if kept.through is None or kept.through < through:
            kept = seals.advance(accountant.book, through)
        return self._seal(through, kept.restated)

    def warnings(self) -> Iterator[str]:
        if self._policy.sealed_through == self._today:
            yield f"sealed_through is today in {self._policy.time_zone}; later rows will be missed"

    def _check_stated(self) -> None:
        stated, problem = self._policy.sealed_through, None
        if stated and stated > self._today:
            problem = f"{stated} is in the future; in {self._policy.time_zone} it is now {self._today}"
        elif stated and self.before and stated < self.before:
            problem = (
                f"the seal cannot move back to {stated}, since days through {self.before} have been served. "
                "To correct sealed days, use `gateway policy restate`"
            )
        if problem:
            raise self._policy.error(Mistake(("sealed_through",), problem))

    def _made(self, through: date, restated: tuple[tuple[str, date, date], ...]) -> Seal:
        """A table's corrected days are also those of the tables that are owned through it.

        Corrections in files that were replaced since the load wait for the next, or the old rows would be
        measured again and stored as the corrected ones.
        """
        if restated != self._restated and _files(self._policy) == self._files:
            self._restated = restated
        return Seal(
            through,
            tuple(
                Restatement(number, table, first, last)
                for number, (corrected, first, last) in enumerate(self._restated, 1)
                for table in self._policy.tables
                if corrected in self._policy.path_to_unit(table)
            ),
        )


def _files(policy: Policy) -> object:
    """A value that changes when a file of a growing table is added, removed or replaced."""
    if policy.source_url:
        return None
    try:
        paths = [
            path
            for name, table in policy.tables.items()
            if policy.grows(name)
            for path in (find_files(policy.path.parent, table.file) if table.file else [policy.source])
        ]
        return [(path, (it := path.stat()).st_ino, it.st_size, it.st_mtime_ns) for path in paths if path]
    except (OSError, SourceError):
        return None
