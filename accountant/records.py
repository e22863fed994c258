"""The ledger's current state as values: accounts, analysts, log-ins, and the pinned parts of the policy."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from accountant.budget import Budget
from accountant.exact import round_down
from accountant.exposure import Exposure, Tally

CAP = "overall"  # the account that every charge also draws on
PUBLISHED = "published:"  # begins the account of a table's publications
NAME = re.compile(r"\w[\w.@+-]{0,62}")  # of an analyst or a team
SSO = "sso"  # the origin of the names that single sign-on enrols
_LONGEST_OUTSIDE = 254
TOKEN, OWNER = LOGIN_KINDS = ("token", "owner")


def origin_of(name: str) -> str | None:
    """The service account, or SSO, that vouches for an outside name. No local name has a slash.

    >>> origin_of("superset/Ann O'Lee"), origin_of("ann"), origin_of("superset/")
    ('superset', None, None)
    """
    origin, _, rest = name.partition("/")
    return (
        origin
        if NAME.fullmatch(origin) and 0 < len(rest) <= _LONGEST_OUTSIDE and rest.isprintable()
        else None
    )


def is_analyst_name(name: str) -> bool:
    return bool(NAME.fullmatch(name) or origin_of(name))


def own_account(analyst: str) -> str:
    return f"analyst:{analyst}"


def team_account(team: str) -> str:
    return f"team:{team}"


def team_of(account: str) -> str | None:
    kind, _, name = account.partition(":")
    return name if kind == "team" else None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def pruned_digest(answers: Iterable[tuple[int, str]]) -> str:
    """How the log names the answers that it drops, given the entry that stored each, and its key."""
    return digest(json.dumps(sorted(answers)).encode())


def encode_budget(budget: Budget) -> str:
    fields = [budget.epsilon, budget.delta, budget.rule, budget.queries, budget.key_rate_limit]
    fields += [] if budget.capacity_limit is None else [f"capacity={budget.capacity_limit}"]
    fields += [] if budget.before_grants is None else ["before={},{}".format(*budget.before_grants)]
    return " ".join(str(value) for value in fields if value is not None)


@lru_cache(maxsize=4096)
def decode_budget(text: str) -> Budget:
    epsilon, delta, rule, queries, *rest = text.split()
    more = {name: value for name, _, value in (part.rpartition("=") for part in rest)}
    rate, capacity = (Fraction(more[name]) if name in more else None for name in ("", "capacity"))
    price, _, least = more.get("before", "").partition(",")
    before = (Fraction(price), Fraction(least)) if price else None
    return Budget(Fraction(epsilon), Fraction(delta), rule, int(queries), rate, capacity, before)


@dataclass(frozen=True, slots=True)
class Account:
    """A budget and what has been spent of it."""

    id: str
    budget: Budget
    spent: Fraction = Fraction(0)
    delta_spent: Fraction = Fraction(0)
    tally: Tally = field(default_factory=Tally)

    @property
    def share_spent(self) -> Fraction:
        return self.spent / self.budget.capacity

    @property
    def epsilon_spent(self) -> float:
        return self.budget.epsilon_at(self.spent)

    @property
    def queries_left(self) -> int:
        """How many more queries at the default price this budget admits."""
        return max(0, (1 - self.share_spent) * self.budget.queries // 1)

    def admits(self, amount: Fraction, delta: Fraction) -> bool:
        """Whether the budget has room for this further spending. This is the privacy filter."""
        return (
            self.spent + amount <= self.budget.capacity and self.delta_spent + delta <= self.budget.delta_keys
        )

    def charged(self, amount: Fraction, delta: Fraction, releases: int, exposure: Exposure) -> Account:
        tally = self.tally.after(releases, exposure, self.budget)
        return Account(self.id, self.budget, self.spent + amount, self.delta_spent + delta, tally)

    def with_total(self, budget: Budget) -> Account:
        """The same spending under another total, with the δ that is left spread over what is left."""
        budget = replace(budget, key_rate_limit=None)
        room = budget.capacity - self.spent
        if room > 0:
            rate = max(Fraction(0), budget.delta_keys - self.delta_spent) / room
            if rate < budget.key_rate:
                budget = replace(budget, key_rate_limit=round_down(rate))
        return replace(self, budget=budget)


def encode_account(account: Account) -> tuple[str, str, str, str, str]:
    releases, exposure, first = account.tally
    tally = json.dumps([releases, exposure.parts(), first and encode_budget(first)])
    return account.id, encode_budget(account.budget), str(account.spent), str(account.delta_spent), tally


@lru_cache(maxsize=4096)
def decode_account(id: str, budget: str, spent: str, delta_spent: str, tally: str) -> Account:
    releases, exposure, first = json.loads(tally)
    counted = Tally(int(releases), Exposure(*exposure), first and decode_budget(first))
    return Account(id, decode_budget(budget), Fraction(spent), Fraction(delta_spent), counted)


@dataclass(frozen=True, slots=True)
class Terms:
    """An analyst's settings other than their budget and tables, such as a quota."""

    standing: bool = False  # their statements are standing ones, unless they say otherwise
    published_only: bool = False  # every charge is denied
    acts_for: str | None = None  # the team whose members this service account may act for
    enrol: bool = False  # any name that it acts for joins that team
    quota: Fraction | None = None  # the most of their team's budget that they may spend
    removed: bool = False  # and so disabled for good

    @property
    def own_quota(self) -> Fraction | None:
        """A service account that enrols passes its quota on to each member, and has none itself."""
        return None if self.enrol else self.quota

    def logged(self) -> dict[str, object]:
        given = {name: value for name, value in asdict(self).items() if value not in (None, False)}
        return given if self.quota is None else given | {"quota": str(self.quota)}


def decode_terms(fields: Mapping[str, Any]) -> Terms:
    return replace(Terms(**fields), quota=Fraction(fields["quota"]) if "quota" in fields else None)


@dataclass(frozen=True, slots=True)
class Analyst:
    name: str
    account: str
    enabled: bool = True
    tables: frozenset[str] | None = None  # None means all
    credential: str = field(default="", repr=False)  # opaque here; the log holds only its digest
    terms: Terms = Terms()

    def logged(self) -> dict[str, object]:
        return ({"terms": terms} if (terms := self.terms.logged()) else {}) | {
            "account": self.account,
            "enabled": self.enabled,
            "tables": None if self.tables is None else sorted(self.tables),
            "credential": digest(self.credential.encode()),
        }


@dataclass(frozen=True, slots=True)
class Login:
    """An analyst's token, or an owner's log-in."""

    kind: str  # one of LOGIN_KINDS
    id: str  # a token's public part, or an owner's name
    analyst: str  # "" for an owner
    credential: str = field(repr=False)  # opaque here; the log holds only its digest
    label: str
    created: datetime  # naive, in UTC
    expires: datetime | None = None

    def logged(self) -> dict[str, object]:
        return {
            "analyst": self.analyst,
            "credential": digest(self.credential.encode()),
            "label": self.label,
            "created": self.created.isoformat(),
            "expires": self.expires and self.expires.isoformat(),
        }


def decode_login(
    kind: str, id: str, analyst: str, credential: str, label: str, created: str, expires: str | None
) -> Login:
    end = None if expires is None else datetime.fromisoformat(expires)
    return Login(kind, id, analyst, credential, label, datetime.fromisoformat(created), end)


class DataCap(NamedTuple):
    """A further cap, on the releases that read any of some tables."""

    tables: frozenset[str]
    budget: Budget


@dataclass(frozen=True, slots=True)
class Calendar:
    """The settings that decide which period a row belongs to."""

    renew: str | None = None
    time_zone: str = "UTC"
    times: Mapping[str, str] = field(default_factory=dict)  # by table, the column by which it grows

    def differences(self, other: Calendar, tables: Iterable[str] | None = None) -> list[tuple[str, str, str]]:
        """Each setting that differs, with this value and the other. Only these tables' columns count."""
        names = sorted({*self.times, *other.times} if tables is None else tables)
        pairs = [("renew", self.renew, other.renew)]
        pairs += [("time_zone", self.time_zone, other.time_zone)] * bool(self.times and other.times)
        pairs += [(f"the time of {name}", self.times.get(name), other.times.get(name)) for name in names]
        return [(what, mine or "none", its or "none") for what, mine, its in pairs if mine != its]


@dataclass(frozen=True, slots=True)
class Pins:
    """The parts of the policy that the ledger records and enforces, such as who each table protects.

    A retired table keeps its pin, so that it cannot come back changed without anyone noticing.
    """

    protection: Mapping[str, str] = field(default_factory=dict)
    retired: frozenset[str] = frozenset()
    caps: Mapping[str, DataCap] = field(default_factory=dict)
    calendar: Calendar = field(default_factory=Calendar)

    def conflicts(self, protection: Mapping[str, str]) -> list[str]:
        """The tables that are retired, or pinned otherwise. A table never seen is no conflict."""
        return sorted(
            table
            for table, who in protection.items()
            if table in self.retired or self.protection.get(table, who) != who
        )

    def encode(self) -> str:
        fields: dict[str, object] = {"protection": self.protection, "retired": sorted(self.retired)}
        if self.caps:
            fields["caps"] = {
                name: [sorted(tables), encode_budget(budget)] for name, (tables, budget) in self.caps.items()
            }
        if self.calendar != Calendar():
            fields["calendar"] = asdict(self.calendar)
        return json.dumps(fields, sort_keys=True)


@lru_cache(maxsize=64)
def decode_pins(text: str) -> Pins:
    fields = json.loads(text)
    caps = {
        name: DataCap(frozenset(tables), decode_budget(budget))
        for name, (tables, budget) in fields.get("caps", {}).items()
    }
    calendar = Calendar(**fields.get("calendar", {}))
    return Pins(fields["protection"], frozenset(fields["retired"]), caps, calendar)
