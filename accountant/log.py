"""The log as people read it: one item for each statement, with its outcome, and for each owner's change."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

from accountant.book import Book, decoding
from accountant.chain import CHARGE, FREE, OMITTED, OUTCOME, SAVED, SETTLE, timestamp
from accountant.cost import Cost, decode
from accountant.scopes import LASTING, Item, items_of, price

REPORTED = ("answered", "replayed", "refused", "failed", "timed_out", "cancelled")
# "charged" is a paid statement that is still running, or whose process died before it could say more.
OUTCOMES = (*REPORTED, "denied", "charged", "omitted", "admin")
_PAGE = 200
_OUTCOME = "FROM ledger_entries AS o WHERE o.charge = e.seq ORDER BY o.seq DESC LIMIT 1"
ERASED = "-- erased"  # in place of a statement whose text was pruned


@dataclass(frozen=True, slots=True)
class HistoryItem:
    seq: int
    time: datetime  # naive, in UTC
    kind: str
    analyst: str
    outcome: str
    sql: str = ""
    canonical: str = ""
    mechanism: str = ""
    tables: tuple[str, ...] = ()
    account: str = ""
    costs: tuple[Cost, ...] = ()
    amount: Fraction = Fraction(0)  # in the rule's currency
    cap_amount: Fraction = Fraction(0)  # less than `amount` if it shared a draw. Never show it to an analyst
    delta: Fraction = Fraction(0)
    share: float = 0.0  # of the budget that paid, as it was then
    epsilon: float = 0.0  # of this statement alone
    notices: tuple[str, ...] = ()
    message: str = ""
    by: str = ""  # the operating system's user behind an owner's change
    reason: str = ""
    count: int = 1  # how many statements it stands for
    via: str = ""  # the service account that acted for the analyst
    application: str = ""
    periods: tuple[str, ...] = ()  # of the data, where budgets renew
    items: tuple[Item, ...] = ()  # its keys, if any has a scope
    inputs: str = ""  # as in its request

    def paid(self, rule: str, *, of_cap: bool = False) -> dict[str, Fraction]:
        """What the budget paid in each period, or with `of_cap` what the cap paid."""
        if not self.items:
            return {LASTING: self.cap_amount if of_cap else self.amount}
        costs = defaultdict(list)
        for item in self.items:
            for period in () if of_cap and item.joined else item.scope.split(","):
                costs[period].append(item.cost)
        return {period: price(rule, tuple(its))[0] for period, its in costs.items()}


def read_log(
    book: Book,
    *,
    analyst: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    table: str | None = None,
    outcomes: Collection[str] = (),
    newest_first: bool = False,
) -> Iterator[HistoryItem]:
    """The matching items, read a page at a time so that neither memory nor a writer's wait grows."""
    filters: dict[str, object] = {
        "analyst = ?": analyst,
        "time >= ?": since and timestamp(since),
        "time < ?": until and timestamp(until),
    }
    filters = {test: value for test, value in filters.items() if value is not None}
    query = (
        "SELECT seq, time, kind, analyst, body, (SELECT text FROM ledger_texts WHERE entry = e.seq),"
        f" (SELECT body {_OUTCOME}), (SELECT (SELECT text FROM ledger_texts WHERE entry = o.seq) {_OUTCOME})"
        f" FROM ledger_entries AS e WHERE kind NOT IN ('{SETTLE}', '{OUTCOME}', '{SAVED}')"
        f" AND {' AND '.join(['seq > ?', 'seq <= ?', *filters])}"
        f" ORDER BY seq {'DESC' if newest_first else 'ASC'} LIMIT {_PAGE}"
    )
    with book.read() as page:
        low, high = 0, page.head.seq
    while low < high:
        # A filter that few entries pass must not make one read scan the whole log.
        span = (max(low, high - 100 * _PAGE), high) if newest_first else (low, min(high, low + 100 * _PAGE))
        with book.read() as page:
            rows = page.sql.run(query, [*span, *filters.values()])
        for row in rows:
            with decoding(f"entry {row[0]}"):
                item = _item(*row)
            if (table is None or table in item.tables) and (not outcomes or item.outcome in outcomes):
                yield item
        if newest_first:
            high = rows[-1][0] - 1 if len(rows) == _PAGE else span[0]
        else:
            low = rows[-1][0] if len(rows) == _PAGE else span[1]


def _item(seq: int, time: str, kind: str, analyst: str, logged: str, *rest: str | None) -> HistoryItem:
    """One item of the log. `rest` is the entry's text, then its outcome and the outcome's text."""
    body = json.loads(logged)
    start = (seq, datetime.fromisoformat(time), kind, analyst)
    if kind == OMITTED:
        message = f"{body['count']} more {body['outcome']} statements were not logged one by one"
        return HistoryItem(*start, "omitted", message=message, count=body["count"])
    if kind not in (CHARGE, FREE):
        return HistoryItem(*start, "admin", message=body["change"], by=body["by"], reason=body["reason"])
    body = {"sql": ERASED if "text" in body and rest[0] is None else "", "canonical": ""} | body
    for part in filter(None, rest):
        body |= json.loads(part)
    return HistoryItem(
        *start,
        outcome=body.get("outcome", "charged"),
        sql=body["sql"],
        canonical=body["canonical"],
        mechanism=body["mechanism"],
        tables=tuple(body["tables"]),
        account=body.get("account", ""),
        costs=tuple(cost for costs in body.get("costs", {}).values() for cost in decode(costs)),
        amount=Fraction(body.get("amount", 0)),
        cap_amount=Fraction(body.get("cap", body).get("amount", 0)),
        delta=Fraction(body.get("delta", 0)),
        share=body.get("share", 0.0),
        epsilon=body.get("epsilon", 0.0),
        notices=tuple(body.get("notices", ())),
        message=body.get("message", ""),
        items=tuple(items_of(body)) if "scopes" in body else (),
        inputs=body.get("inputs", ""),
        via=body.get("via", ""),
        application=body.get("application", ""),
        periods=tuple(sorted({one for scope in body.get("scopes", ()) for one in scope.split(",") if one})),
    )
