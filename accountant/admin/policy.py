"""Recording the policy in the ledger: the caps, who each table protects, the calendar and the encodings."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace

from accountant import pinning, spending
from accountant.admin.changes import AdminBase, budget_notes, cap_of, record_change
from accountant.book import Page, decoding
from accountant.budget import Budget, describe
from accountant.chain import START
from accountant.errors import ChangeRefused
from accountant.ledger.base import Sql
from accountant.records import CAP, Account, Calendar, DataCap, Pins


@dataclass(frozen=True, slots=True)
class PolicyChange:
    """What `Admin.apply` recorded."""

    before: Budget
    cap: Account
    added: tuple[str, ...]
    retired: tuple[str, ...]
    reprotected: dict[str, tuple[str, str]]  # table -> who it protected, who it protects now
    notes: tuple[str, ...]  # all of it in words; empty if nothing changed
    renewal: bool = False  # whether it changed how budgets renew
    warnings: tuple[str, ...] = ()


def start_ledger(sql: Sql, cap: Budget, protection: Mapping[str, str]) -> None:
    """Fill a new ledger's tables. The random id makes its chain differ from every other ledger's."""
    page = Page(sql, START, "")
    page.put_meta("secret", secrets.token_hex(32))
    notes = [f"cap {describe(cap)}", *(f"{table}: {who}" for table, who in sorted(protection.items()))]
    pins = Pins(dict(protection))
    record_change(
        page, "create", notes, None, accounts=[Account(CAP, cap)], pins=pins, id=secrets.token_hex(16)
    )


class PolicyAdmin(AdminBase):
    def apply(
        self,
        cap: Budget,
        protection: Mapping[str, str],
        *,
        reason: str | None = None,
        calendar: Calendar | None = None,
        caps: Mapping[str, DataCap] | None = None,
    ) -> PolicyChange:
        """Pin another cap, or another set of tables. Processes that rely on a changed pin stop.

        The calendar and the caps of data sets stay as they are, unless they are given.
        """
        cap_change = pinning.CapChange(self._book, caps or {})
        with self._book.write() as page:
            accounts, pins = page.accounts(), page.pins
            overall = cap_of(accounts)
            notes = [f"cap: {note}" for note in budget_notes(overall.budget, cap)]
            changed = [overall.with_total(cap)] if notes else []
            if cap.rule != overall.budget.rule:
                changed += _under_rule(page, accounts, cap.rule)
            active = pins.protection.keys() - pins.retired
            added = tuple(sorted(protection.keys() - active))
            retired = tuple(sorted(active - protection.keys()))
            reprotected = {
                table: (pins.protection[table], who)
                for table, who in sorted(protection.items())
                if pins.protection.get(table, who) != who
            }
            notes += [f"{table} added: {protection[table]}" for table in added]
            notes += [f"{table} removed" for table in retired]
            notes += [f"{table}: from {old} to {new}" for table, (old, new) in reprotected.items()]
            calendar, caps = calendar or pins.calendar, pins.caps if caps is None else caps
            kept = {table: time for table, time in pins.calendar.times.items() if table not in protection}
            calendar = replace(calendar, times={**kept, **calendar.times})  # a removed table keeps its pin
            _require_rule(caps, cap.rule)
            notes += pinning.calendar_notes(pins.calendar, calendar) + cap_change.write(page, caps)
            renewal = pinning.changes_renewal(pins, calendar)
            warnings = [pinning.meaning(pins.calendar, calendar)] * (renewal and not pinning.is_unspent(page))
            warnings += pinning.overspent(page, caps) + pinning.uncounted(page, caps, retired)
            if notes:
                every = {**pins.protection, **protection}
                pins = Pins(every, frozenset(every.keys() - protection.keys()), caps, calendar)
                record_change(
                    page,
                    "policy",
                    notes,
                    reason,
                    accounts=changed,
                    pins=pins,
                    reprotected=reprotected,
                    unspent=pinning.is_unspent(page),
                )
            now = changed[0] if changed else overall
            return PolicyChange(
                overall.budget, now, added, retired, reprotected, tuple(notes), renewal, tuple(warnings)
            )

    def pin_new(
        self,
        protection: Mapping[str, str],
        calendar: Calendar | None = None,
        caps: Mapping[str, DataCap] | None = None,
    ) -> None:
        """Pin new tables and caps, and the changes of the calendar that alter no guarantee."""

        def with_new(page: Page) -> Pins:
            pins = page.pins
            return Pins(
                {**protection, **pins.protection},
                pins.retired,
                {**(caps or {}), **pins.caps},
                pinning.adopted(page, calendar) if calendar else pins.calendar,
            )

        with self._book.read() as page:
            if with_new(page) == page.pins:
                return
        cap_change = pinning.CapChange(self._book, caps or {})
        with self._book.write() as page:
            old, new = page.pins, with_new(page)
            _require_rule(new.caps, cap_of(page.accounts(CAP)).budget.rule)
            tables = sorted(new.protection.keys() - old.protection.keys())
            notes = [f"{table} added: {new.protection[table]}" for table in tables]
            notes += pinning.calendar_notes(old.calendar, new.calendar) + cap_change.write(page, new.caps)
            if notes:
                record_change(page, "policy", notes, None, pins=new, unspent=pinning.is_unspent(page))

    def encodings(self) -> dict[str, str]:
        """By table, the encoding that was detected when its policy named none."""
        with self._book.read() as page:
            return _encodings(page)

    def keep_encodings(self, detected: Mapping[str, str]) -> dict[str, str]:
        """Record these encodings for the tables that have none yet, and return those of all tables."""
        with self._book.write() as page:
            kept = _encodings(page)
            if new := sorted(detected.keys() - kept.keys()):
                kept = {**detected, **kept}
                page.put_meta("encodings", text := json.dumps(kept, sort_keys=True))
                notes = [f'{table} is read as with read.encoding = "{kept[table]}"' for table in new]
                record_change(page, "policy", notes, None, encodings=text)
            return kept


def _encodings(page: Page) -> dict[str, str]:
    rows = page.sql.run("SELECT value FROM ledger_meta WHERE name = 'encodings'")
    with decoding("the list of encodings"):
        return dict(json.loads(rows[0][0])) if rows else {}


def _require_rule(caps: Mapping[str, DataCap], rule: str) -> None:
    if any(cap.budget.rule != rule for cap in caps.values()):
        raise ChangeRefused(f"every budget in this ledger follows the cap's rule, {rule}")


def _under_rule(page: Page, accounts: Mapping[str, Account], rule: str) -> list[Account]:
    overall = accounts[CAP]
    if overall.spent or overall.delta_spent or spending.newest_period(page, CAP):
        raise ChangeRefused(
            f"the rule cannot change from {overall.budget.rule} to {rule}, because budget has been spent"
        )
    changed = []
    for account in accounts.values():
        old = account.budget
        try:
            changed += (
                []
                if account.id == CAP
                else [account.with_total(Budget(old.epsilon, old.delta, rule, old.queries))]
            )
        except ValueError as error:
            raise ChangeRefused(f"{account.id.replace(':', ' ')}: {error}") from error
    return changed
