"""Which balances pay for a key. Charging, `verify` and the audit all decide it here."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from accountant.chain import JOINED
from accountant.cost import decode, delta_of
from accountant.exact import round_up
from accountant.records import CAP, DataCap, team_of
from accountant.rules import RULES
from accountant.space import ANY_VERSION

LASTING = ""  # in place of a period: the balance that never renews
_LABEL = re.compile(r"[0-9A-Za-z][\w:.-]{0,31}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Scope:
    """The balances that each pay a key's whole cost: those of some periods, and the one that never renews.

    A period's label is opaque, but labels must sort by time.

    >>> Scope(("2026-12", "2026-11"), lasting=False).text, Scope(("2026",)).text, Scope().text
    ('2026-11,2026-12', ',2026', '')
    """

    periods: tuple[str, ...] = ()
    lasting: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.periods, str) or not all(map(_LABEL.fullmatch, self.periods)):
            raise ValueError("periods are labels such as '2026-11', of up to 32 letters, digits and - . : _")
        if not self.periods and not self.lasting:
            raise ValueError("a scope needs a period, or the lasting balance")
        object.__setattr__(self, "periods", tuple(sorted(set(self.periods))))

    @property
    def text(self) -> str:
        return ",".join((LASTING,) * self.lasting + self.periods)


class Purse(NamedTuple):
    """The name of one balance."""

    payer: str  # an account, a data set's cap, or a team's member
    period: str = LASTING


class Item(NamedTuple):
    """One key of a charge."""

    cost: str
    scope: str
    tables: frozenset[str]
    joined: bool = False  # to a draw for which the caps have paid


Shares = dict[Purse, list[str]]  # the costs that each balance pays


def member(account: str, analyst: str) -> str:
    """The payer that counts one member's part of a team's spending."""
    return f"member:{account}:{analyst}"


def data_cap(name: str) -> str:
    return f"cap:{name}"


def diary(account: str, period: str) -> str:
    """A payer without a limit, which records what one balance paid on each day. Its periods are days."""
    return f"diary:{account}:{period}"


def period_of(day: date, renew: str) -> str:
    """
    >>> [period_of(date(2027, 1, 1), renew) for renew in ("week", "month", "quarter", "year")]
    ['2026-W53', '2027-01', '2027-Q1', '2027']
    """
    if renew == "week":
        return "{:04}-W{:02}".format(*day.isocalendar()[:2])
    ending = {"month": f"-{day.month:02}", "quarter": f"-Q{(day.month + 2) // 3}", "year": ""}
    return f"{day.year:04}{ending[renew]}"


def is_retired(versions: Mapping[str, str], current: Mapping[str, str]) -> bool:
    """Whether an answer filed under these versions is out of date. A removed table's version is empty."""
    pairs = ((current.get(name, version), version) for name, version in versions.items())
    return any(now != then and not (now and then == ANY_VERSION) for now, then in pairs)


def tables_read(versions: Collection[str], stated: Collection[str]) -> frozenset[str]:
    """A key's tables: those that it is filed under, or else all that its statement names."""
    filed = frozenset(versions)
    return filed.union(stated) if filed.isdisjoint(stated) else filed


def items_of(body: Mapping[str, Any]) -> Iterator[Item]:
    """The keys of a charge in the log."""
    costs, draws = body["costs"], body.get("draws", {})
    scopes, versions = body.get("scopes", [LASTING] * len(costs)), body.get("versions", [()] * len(costs))
    for (key, cost), scope, filed in zip(costs.items(), scopes, versions, strict=True):
        yield Item(cost, scope, tables_read(filed, body["tables"]), draws.get(key) == JOINED)


def of_budget(items: Sequence[Item], account: str, analyst: str, time: str) -> Shares:
    payers = [account] if team_of(account) is None else [account, member(account, analyst)]
    return _shares((item, payers) for item in items) | _of_day(items, account, time)


def of_caps(items: Sequence[Item], caps: Mapping[str, DataCap], time: str) -> Shares:
    drawn = [item for item in items if not item.joined]
    shares = _shares((item, [CAP]) for item in drawn) | _of_day(drawn, CAP, time)
    return shares | of_data_caps(drawn, caps) if caps else shares


def of_data_caps(items: Iterable[Item], caps: Mapping[str, DataCap]) -> Shares:
    return _shares(
        (item, [data_cap(name) for name, cap in caps.items() if cap.tables & item.tables])
        for item in items
        if not item.joined
    )


def _of_day(items: Iterable[Item], account: str, time: str) -> Shares:
    """The records for the diary. Of a key's periods only the newest is noted, since only it has a pace."""
    shares: Shares = defaultdict(list)
    for item in items:
        periods = item.scope.split(",") if item.cost else []
        for period in {*periods[-1:], *({LASTING} & {*periods})}:
            shares[Purse(diary(account, period), time[:10])].append(item.cost)
    return dict(shares)


def _shares(paying: Iterable[tuple[Item, list[str]]]) -> Shares:
    shares: Shares = defaultdict(list)
    for item, payers in paying:
        for period in item.scope.split(",") if item.cost else ():
            for payer in payers:
                shares[Purse(payer, period)].append(item.cost)
    return dict(shares)


@lru_cache(maxsize=4096)
def price(rule: str, costs: tuple[str, ...]) -> tuple[Fraction, Fraction]:
    """What some keys come to together: in the rule's currency, and in δ."""
    raw = [cost for text in costs for cost in decode(text)]
    return round_up(sum(map(RULES[rule].convert, raw), Fraction(0))), round_up(delta_of(raw))
