"""The final cells that a budget has stored, and how they add up to a span of days."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

from accountant import Budget
from accountant.book import decoding
from accountant.records import decode_budget
from accountant.storing import Shelf
from gateway.barrier import Span, unpack
from gateway.plan.day_tables import name_of
from gateway.plan.days import hull
from gateway.policy.calendar import DAY
from gateway.util.digest import digest


class Cell(NamedTuple):
    """One span's row of totals in a stored release."""

    age: int  # lower for one that was stored earlier
    span: Span
    name: str  # of a cohort's cell
    release: dict[str, Any]
    row: int


def cells_key(name: str, spans: Sequence[Span], source: str) -> str:
    """What a release of these spans is filed under. Ledgers keep it for good.

    >>> cells_key("m", [Span(date(2026, 3, 1), date(2026, 3, 7))], "")[:30]
    'cells/m/2026-03-07/2026-03-01/'
    """
    first, last = hull(spans)
    release = digest(repr((source, [(*map(str, span), name_of(span)) for span in spans])))
    return f"cells/{name}/{last}/{first}/{release[:24]}"


def listed(spans: Sequence[Span], restated: Callable[[Span], str]) -> list[list[str]]:
    """The spans as a release stores them."""
    return [[str(span.first), str(span.last), name_of(span), restated(span)] for span in spans]


def releases(shelf: Shelf, name: str, span: Span, through: date) -> dict[str, bytes]:
    """The stored releases that may have a cell within the span, oldest first. Earlier years are not read."""
    years = range(span.first.year, through.year + 1)
    keys = [key for year in years for key in shelf.keys(f"cells/{name}/{year:04}")]
    keys = [
        key for key in keys if key.split("/")[2] >= str(span.first) and key.split("/")[3] <= str(span.last)
    ]
    answers = shelf.answers(keys)
    return {key: answers[key] for key in shelf.heads(keys, 0)}


class StoredCells:
    def __init__(
        self,
        found: dict[str, bytes],
        serves: Callable[[str, dict[str, Any]], bool],
        restated: Callable[[Span], str],
    ) -> None:
        self._from: defaultdict[date, list[Cell]] = defaultdict(list)
        self._budgets: list[tuple[date, Budget]] = []  # that priced the month of each release under balances
        self.limited: dict[str, Any] | None = None  # the last release of days for which a limit was found
        self.seen_on = self.closed_on = (
            date.min
        )  # the seal at the last release; and of cells that had stopped growing
        for age, (key, answer) in enumerate(found.items()):
            with decoding("a stored cell"):
                release = unpack(answer)
                self.seen_on = date.fromisoformat(release["seal"])
                self.closed_on = self.seen_on if release["closed"] else self.closed_on
                if "budget" in release:
                    first_day = date.fromisoformat(release["spans"][0][0])
                    self._budgets.append((first_day, decode_budget(release["budget"])))
                if release["daily"] and "losses" in release and not release["fell_back"]:
                    self.limited = release
                for row, (first, last, name, tag) in enumerate(
                    release["spans"] if serves(key, release) else ()
                ):
                    span = Span(date.fromisoformat(first), date.fromisoformat(last))
                    if tag == restated(span):
                        self._from[span.first].append(Cell(age, span, name, release, row))

    def budgets_in(self, month: Span) -> list[Budget]:
        """The budgets that priced the charges under which the month's days were released, newest first."""
        return [*dict.fromkeys(it for day, it in reversed(self._budgets) if month.first <= day <= month.last)]

    def sum_for(self, span: Span, *, adds_up: bool) -> list[Cell] | None:
        """The first cells that could make up the span, so that later ones never change its number."""
        if not adds_up:
            cells = self._from.get(span.first, [])
            return [it for it in cells if (it.span.last, it.name) == (span.last, name_of(span))][:1] or None
        day = span.first
        best: dict[date, tuple[int, int, Cell | None]] = {day: (-1, 0, None)}
        while day <= span.last:
            for cell in self._from.get(day, ()) if day in best else ():
                way, end = (max(best[day][0], cell.age), best[day][1] + 1, cell), cell.span.last + DAY
                if cell.span.last <= span.last and (end not in best or way[:2] < best[end][:2]):
                    best[end] = way
            day += DAY
        cells = []
        while day in best and (last := best[day][2]):
            cells.append(last)
            day = last.span.first
        return cells[::-1] or None

    def gaps(self, span: Span) -> Iterator[Span]:
        """Spans that would make it up, together with stored ones."""
        day, start = span.first, None
        while day <= span.last:
            ends = [cell.span.last for cell in self._from.get(day, ()) if cell.span.last <= span.last]
            if ends and start:
                yield Span(start, day - DAY)
            start, day = (None, max(ends) + DAY) if ends else (start or day, day + DAY)
        if start:
            yield Span(start, span.last)
