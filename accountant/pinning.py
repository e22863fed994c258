"""Changes of what the ledger pins besides protection: the calendar, and the caps of data sets."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from accountant import scopes, spending
from accountant.book import Book, Page
from accountant.budget import describe
from accountant.records import CAP, Calendar, DataCap, Pins
from accountant.spending import Recount


def is_unspent(page: Page) -> bool:
    return not page.accounts(CAP)[CAP].tally.releases


def adopted(page: Page, wanted: Calendar) -> Calendar:
    """The pinned calendar, with those parts of the wanted one that change no guarantee already given."""
    pinned, known = page.pins.calendar, page.pins.protection
    if pinned == Calendar() and is_unspent(page):
        return wanted
    harmless = {
        table: column
        for table, column in wanted.times.items()
        if table not in known or not (pinned.renew or wanted.renew)
    }
    zone = wanted.time_zone if harmless and not pinned.times else pinned.time_zone
    return replace(pinned, time_zone=zone, times={**harmless, **pinned.times})


def calendar_notes(old: Calendar, new: Calendar) -> list[str]:
    return [f"{what} from {before} to {after}" for what, before, after in old.differences(new)]


def changes_renewal(old: Pins, new: Calendar) -> bool:
    """Whether the new calendar would charge any existing table's rows to other balances than before."""
    return bool((old.calendar.renew or new.renew) and old.calendar.differences(new, old.protection))


def meaning(old: Calendar, new: Calendar) -> str:
    """A warning of what a change of renewal does to the guarantee, once something has been spent."""
    if new.renew is None:
        return (
            "budgets stopped renewing. What the periods have paid still counts in the guarantee for a person"
        )
    if old.renew is None:
        return (
            f"budgets began to renew by {new.renew}, on data that had been spent on. Every past {new.renew}"
            f" gets a full budget of its own, so its rows have the guarantee of two budgets: the lasting one"
            " and their own"
        )
    return (
        "the periods were redrawn, on data that had been spent on. A row from before may have been paid for"
        " by several periods, so only the guarantee for a whole person holds for it"
    )


def overspent(page: Page, caps: Mapping[str, DataCap]) -> list[str]:
    return [
        f"more than the cap {name} is already spent, so it will deny new queries"
        for name, cap in caps.items()
        if any(
            one.amount > cap.budget.capacity
            for one in spending.of_payer(page, scopes.data_cap(name)).values()
        )
    ]


def uncounted(page: Page, caps: Mapping[str, DataCap], removed: Collection[str]) -> list[str]:
    """Warnings for the caps that lose a table, which may only have been renamed."""
    return [
        f"the cap {name} no longer counts what was spent on {', '.join(sorted(gone))}."
        " If those rows are served under another name, lower the cap by that much"
        for name, old in page.pins.caps.items()
        if name in caps and (gone := old.tables.intersection(removed)) and not is_unspent(page)
    ]


def cap_in_words(cap: DataCap | None) -> str:
    return "none" if cap is None else f"{describe(cap.budget)} on {', '.join(sorted(cap.tables))}"


class CapChange:
    """Works out the balances of data sets' new caps from the log: all that their tables were ever charged."""

    def __init__(self, book: Book, wanted: Mapping[str, DataCap]) -> None:
        with book.read() as page:
            self._count = Recount(
                page.accounts(CAP)[CAP].budget.rule,
                lambda entry, body: scopes.of_data_caps(scopes.items_of(body), wanted),
            )
            going = bool(self._recounted(page, wanted))
        while going:  # in short reads, so that the write has only the newest entries left
            with book.read() as page:
                going = self._count.step(page)

    def write(self, page: Page, caps: Mapping[str, DataCap]) -> list[str]:
        """Give these caps their balances. Each is one of those wanted, or is pinned already."""
        old, recounted = page.pins.caps, self._recounted(page, caps)
        payers = set(map(scopes.data_cap, recounted | (old.keys() - caps.keys())))
        list(page.among("DELETE FROM ledger_spending WHERE payer", [], payers))
        if recounted:
            totals = self._count.finish(page)
            spending.put(page, {purse: spent for purse, spent in totals.items() if purse.payer in payers})
        return [
            f"cap {name} from {cap_in_words(old.get(name))} to {cap_in_words(caps.get(name))}"
            for name in sorted(old.keys() | caps.keys())
            if old.get(name) != caps.get(name)
        ]

    @staticmethod
    def _recounted(page: Page, caps: Mapping[str, DataCap]) -> set[str]:
        old = page.pins.caps
        return {name for name, cap in caps.items() if name not in old or old[name].tables != cap.tables}
