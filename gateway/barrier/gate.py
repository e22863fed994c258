"""The one way to private data: charge, then measure, then store, and only then give out.

A *strategy* is untrusted. It is a generator that yields measurements, is sent their noisy results, and
returns the answer to store. It holds nothing by which to read or draw. All that is assumed of it is that
it keeps those results in its own variables.
"""

from __future__ import annotations

import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from accountant import Accountant, Cost, Exposure, Filing, Receipt, Request, Standing
from accountant.storing import Shelf
from adapters.base import Control, Interrupted, SourceChanged, SourceUnavailable
from adapters.tree import Relation
from gateway.barrier.balances import Account, BalancedSums
from gateway.barrier.days import Days
from gateway.barrier.epochs import Epochs
from gateway.barrier.measurement import Measurement
from gateway.barrier.meter import Meter
from gateway.barrier.padding import Padded
from gateway.barrier.reader import PrivateReader, SnapshotFacts
from gateway.barrier.sampler import check_logarithm
from gateway.barrier.stored import LOST
from gateway.barrier.timing.clock import Clock
from gateway.barrier.timing.meter import TimedMeter
from gateway.barrier.timing.runs import Runs
from gateway.caller import utc_now
from gateway.errors import InternalError
from gateway.policy import Policy
from gateway.policy.calendar import Seal
from gateway.sources.snapshot import open_source, store_units
from gateway.sources.watch import Watch

log = logging.getLogger("gateway")

Strategy = Generator[Measurement[Any], Any, bytes]
_OUTAGES = Interrupted, SourceUnavailable, SourceChanged  # after these, a retry is free


class Barrier:
    """A policy's private data, open for as long as a service runs. It is thread-safe."""

    def __init__(self, policy: Policy, accountant: Accountant, *, lasting: bool = False) -> None:
        """One that is `lasting` takes longer to open, to make its scans faster."""
        check_logarithm()
        self._accountant, self._pad_seconds = accountant, policy.server.pad_seconds
        self._renew, self._swept = policy.budget.renew, date.min
        self._policy, self._is_timed, self._waits = policy, policy.server.timing == "private", True
        source = open_source(policy, accountant, fixed_plans=self._is_timed)
        stored = store_units(source) if lasting and not self._is_timed else frozenset()
        facts = SnapshotFacts(lists_heavy=not self._is_timed, with_units=stored)
        self._facts = facts if policy.source_url is None else None
        self._adapter, self.schema, self.encodings = source.adapter, source.schema, source.encodings
        self.warnings = source.warnings  # for the owner alone
        self.empty_day_warnings = source.empty_day_warnings  # likewise
        self.watch, self._sealer = Watch(self._adapter), source.sealer

    def close(self) -> None:
        self._adapter.close()

    def under(self, accountant: Accountant) -> Barrier:
        """The same open data, charged to another ledger: the throwaway one of the owner's `check`."""
        other = copy(self)
        other._accountant, other._waits = accountant, False
        return other

    def seal(self, now: datetime) -> Seal | None:
        """The days that a statement may see at this moment, in UTC. None if no table has a `time`."""
        seal = self._sealer.seal(self._accountant, now) if self._sealer else None
        if seal and seal.through > self._swept:
            self._accountant.close_expired(seal.through)
            self._swept = seal.through
        return seal

    def export(self, table: str, path: Path) -> None:
        """Write a public table to a Parquet file."""
        if not self.schema[table].public:
            raise ValueError(f"{table} is not a public table")
        self._adapter.export(table, path)

    @contextmanager
    def gate(self, standing: Standing, control: Control) -> Iterator[Gate]:
        """The gate for one statement, all of whose measurements see the same rows."""
        through, clock = seal.through if (seal := self.seal(utc_now())) else date.min, None
        if self._is_timed:
            clock = Clock(self._adapter, self.schema, self._policy, control, waits=self._waits)
        with clock or self._adapter.snapshot(control) as engine:
            padded = Padded(engine, self._pad_seconds) if self._pad_seconds and not clock else engine
            reader = PrivateReader(padded, self.schema, control, self._facts, through, self._renew)
            yield Gate(reader, self._accountant, standing, self.watch, clock)


class Gate:
    """Whatever its caller does, what comes out is stored, and is as private as what was charged for it."""

    def __init__(
        self,
        reader: PrivateReader,
        accountant: Accountant,
        standing: Standing,
        watch: Watch,
        clock: Clock | None = None,
    ) -> None:
        self._reader, self._accountant, self._watch = reader, accountant, watch
        timed = TimedMeter(reader, accountant, standing, clock) if clock else None
        self._meter = timed or Meter(reader, accountant, standing)
        self.runs = Runs(timed, reader) if timed else None  # None under open timing

    @property
    def standing(self) -> Standing:
        return self._meter.standing

    @property
    def receipts(self) -> tuple[Receipt, ...]:
        return tuple(self._meter.receipts)

    @property
    def load(self) -> str:
        """The stamp that answers drawn through this gate get."""
        return self._reader.load

    @property
    def is_live(self) -> bool:
        return self._reader.is_live

    def standings(self, periods: Sequence[str]) -> list[Standing]:
        """In the balance that never renews, and in each of these periods."""
        return (
            self._accountant.standings(self.standing.analyst, periods)
            if self.standing.has_renewed or periods
            else []
        )

    def shelf(self) -> AbstractContextManager[Shelf]:
        """The answers that this budget has stored, which are free."""
        return self._accountant.shelf(self.standing.account)

    def check(self, rows: Relation, days: Days | None = None) -> None:
        """Raise if these rows cannot be read privately. It reads none, and is free."""
        self._watch.refuse_if_down()
        self._reader.within(days or Days()).checked(rows)

    def require_room(self, request: Request) -> None:
        """Raise if the budget's quota of bytes has no room for a verdict."""
        self._accountant.require_room(self.standing, request)

    def charge(
        self,
        costs: Mapping[str, Sequence[Cost]],
        request: Request,
        exposures: Mapping[str, Exposure],
        stems: Mapping[str, str] | None = None,
        filings: Mapping[str, Filing] | None = None,
        days: Mapping[str, Days] | None = None,
        accounts: Sequence[Account] = (),
    ) -> None:
        """Pay for all the keys, or for none. Budgets share draws only where all see the same rows.

        Of a table with a `time`, a key reads only its `days`. Its draws cost what those have `priced`.
        """
        self._meter.charge(
            costs,
            request,
            exposures,
            shared=not self.is_live,
            stems=stems,
            filings=filings,
            days=days,
            accounts=accounts,
        )

    def account_state(self, account: Account) -> Literal["new", "open", "closed"]:
        """It follows from what this budget has asked, and from no row."""
        if self._accountant.unpaid(self.standing.account, [account.key]):
            return "new"
        return "closed" if self._meter.is_closed(account) else "open"

    def release_days(
        self, account: Account, sums: BalancedSums, about: Mapping[str, tuple[dict[str, Any], dict[str, Any]]]
    ) -> None:
        """Store each term's totals, for the shelf to give out. `about` has its key, facts and arrays."""
        self._meter.release_days(account, sums, about)

    def release(self, strategies: Mapping[str, Strategy]) -> dict[str, bytes]:
        """Run each strategy on its own key's charge, store the answers in one commit, and give them out."""
        steps = {key: _resumed(strategy, None) for key, strategy in strategies.items()}
        answers = {key: step for key, step in steps.items() if isinstance(step, bytes)}
        first = [(key, step) for key, step in steps.items() if key not in answers]  # together, to share scans
        for (key, _), result in zip(first, self._meter.draw(first), strict=True):
            answers[key] = self._finished(key, strategies[key], result)
        return self._settled(answers)

    def collect(self, keys: Iterable[str]) -> dict[str, bytes]:
        """What `release` would give for those of these paid keys that are drawn already. It reads no row."""
        return self._settled(drawn) if (drawn := self._meter.drawn(keys)) else {}

    def _settled(self, answers: Mapping[str, bytes]) -> dict[str, bytes]:
        if LOST in (stored := self._meter.settle(answers)).values():
            hint = "Its charge is spent, so asking again is a new one. The gateway's log has the details."
            raise InternalError("an internal error lost this answer after its noise was drawn", hint=hint)
        return stored

    def _finished(self, key: str, strategy: Strategy, result: Any) -> bytes:
        """The answer of a strategy that is sent its first noisy result.

        A failure may now follow from noisy numbers. It is stored like an answer, or free retries could
        average their noise away.
        """
        try:
            while not isinstance(step := _resumed(strategy, result), bytes):
                (result,) = self._meter.draw([(key, step)])
        except _OUTAGES:
            raise
        except Exception:
            log.exception("a strategy failed")
            return LOST
        return step

    def epochs(self, name: str) -> Epochs:
        """This budget's state of that name."""
        return Epochs(name, self._meter)


def _resumed(strategy: Strategy, result: Any) -> Any:
    """Its next measurement, or its answer."""
    try:
        return strategy.send(result)
    except StopIteration as stop:
        if not isinstance(stop.value, bytes):
            raise TypeError("a strategy ended without an answer to store") from None
        return stop.value
    except _OUTAGES as error:
        raise TypeError("a strategy raised an outage of its own") from error
