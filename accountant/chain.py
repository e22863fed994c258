"""The log's entries. Each one's hash covers its content and the hash before it."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any, NamedTuple

CHARGED_TEXT = 65_536  # characters kept of a paid statement's SQL, and of its canonical form
FREE_TEXT = 2_048  # of a statement that cost nothing, and of any message

# Kinds of entry. Every other kind is an owner's change, and carries the state that it leaves.
CHARGE = "charge"  # a statement was paid for
SETTLE = "settle"  # answers, or a mechanism's state, were stored
OUTCOME = "outcome"  # how a paid statement ended
FREE = "free"  # a statement that cost nothing
OMITTED = "omitted"  # how many free statements the rate limit left out
SAVED = "saved"  # what an analyst's recent statements would have cost more, without stored answers
PRUNE = "prune"  # an owner's change that dropped stored answers
FORGET = "forget"  # one that dropped old statements' text, and keys

# Whether the noise drawn for a paid key is shared with other budgets.
OWN = "own"  # not shared
FIRST = "first"  # others may share it, and the cap paid for it in this charge
JOINED = "joined"  # shared with an earlier charge, in which the cap paid for it


class Head(NamedTuple):
    seq: int
    hash: str


START = Head(0, "0" * 64)


class Entry(NamedTuple):
    seq: int
    time: str  # UTC, in ISO 8601 to the microsecond
    kind: str
    analyst: str  # "" if it is about nobody
    charge: int | None  # the charge whose outcome this is
    body: str  # JSON
    hash: str

    def hash_after(self, previous: str) -> str:
        text = f"{previous}\n{self.seq}\n{self.time}\n{self.kind}\n{self.analyst}\n{self.charge or 0}\n"
        return hashlib.sha256((text + self.body).encode()).hexdigest()


class Draft(NamedTuple):
    """An entry that has no place in the chain yet."""

    time: str
    kind: str
    analyst: str
    body: dict[str, Any]
    charge: int | None = None

    def after(self, head: Head) -> Entry:
        body = json.dumps(self.body, separators=(",", ":"))
        entry = Entry(head.seq + 1, self.time, self.kind, self.analyst, self.charge, body, "")
        return entry._replace(hash=entry.hash_after(head.hash))


def timestamp(moment: datetime | None = None) -> str:
    """The log's text for a moment, by default now. A naive moment is in UTC."""
    moment = moment or datetime.now(UTC)
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="microseconds")


def clip(text: str, limit: int) -> str:
    """The start of a long text, with the length and digest of the whole."""
    if len(text) <= limit:
        return text
    whole = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return f"{text[:limit]} … [{len(text)} characters, SHA-256 {whole}]"


def is_clipped(text: str) -> bool:
    """
    >>> is_clipped(clip("abc", 2)), is_clipped(clip("abc", 3))
    (True, False)
    """
    return bool(re.search(r" … \[[0-9]+ characters, SHA-256 [0-9a-f]{64}\]\Z", text[-120:]))


@dataclass(frozen=True, slots=True)
class Request:
    """What the log says of a statement, and the most that it may be charged."""

    sql: str
    canonical: str = ""
    mechanism: str = ""
    tables: tuple[str, ...] = ()
    via: str = ""  # the service account that acts for the analyst
    application: str = ""  # what the client calls itself
    inputs: str = ""  # whatever else it takes to ask it again, such as its settings and parameters
    max_share: Fraction | None = None  # of the budget

    def allows(self, share: Fraction) -> bool:
        """Whether this share is within `max_share`, allowing a billionth for a quote's rounding."""
        return self.max_share is None or share <= self.max_share * Fraction(10**9 + 1, 10**9)

    def logged(self, limit: int) -> dict[str, Any]:
        client = {"via": self.via, "application": self.application[:FREE_TEXT]}
        client["inputs"] = clip(self.inputs, limit)
        return {name: text for name, text in client.items() if text} | {
            "sql": clip(self.sql, limit),
            "canonical": clip(self.canonical, limit),
            "mechanism": clip(self.mechanism, FREE_TEXT),
            "tables": sorted(self.tables),
        }
