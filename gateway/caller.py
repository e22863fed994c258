"""Who is asking, and in what state their session is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fractions import Fraction

from adapters.base import Control
from gateway.memory import Hold, result_bytes
from gateway.result import Result, ResultColumn
from gateway.settings import Settings


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


@dataclass(frozen=True, slots=True)
class View:
    """A session's temporary view. It is text, which is bound again at each use."""

    name: str
    sql: str  # the query, with a schema before each table and view, so that later views cannot hide them
    columns: tuple[ResultColumn, ...]
    query_names: tuple[str, ...]  # of those columns in the query, before a column list renamed them
    uses: tuple[str, ...]  # the views that the query itself names
    widths: tuple[int, ...] = ()  # their columns then: it never sees those that a replacement adds
    written_in: str = "UTC"  # the key of the time zone in which, as in PostgreSQL, its literals stay


@dataclass(frozen=True, slots=True)
class Caller:
    analyst: str
    settings: Settings = field(default_factory=Settings)
    control: Control = field(default_factory=Control)
    now: datetime = field(default_factory=utc_now)  # the start of the transaction
    database: str = "gateway"
    process_id: int = 0
    variables: Mapping[str, str] = field(default_factory=dict)  # what SHOW gives, by lower-case name
    hold: Hold | None = None  # a server's, for the result; without one, rows come as a plain list
    via: str = ""  # the service account that acts for the analyst
    max_share: Fraction | None = None  # of the budget, that one statement may cost
    checks_price: bool = False  # whether EXPLAIN stands for asking, so that the log has its denial
    views: Mapping[str, View] = field(default_factory=dict)  # by name; a new object after each change

    @property
    def application(self) -> str:
        return self.variables.get("application_name", "")

    @property
    def session_user(self) -> str:
        return self.variables.get("session_authorization", self.analyst)

    @property
    def current_user(self) -> str:
        """The analyst as the client names them: an enrolled viewer has a longer name in the ledger."""
        role = self.variables.get("role", "none")
        return self.session_user if role == "none" else role

    @property
    def names(self) -> dict[str, str]:
        """The value of each of SQL's words for the session."""
        return {
            "current_user": self.current_user,
            "session_user": self.session_user,
            "current_catalog": self.database,
        }

    def given(self, result: Result) -> Result:
        """The result, if there is room for it until the client has read it."""
        if self.hold:
            self.hold.resize(result_bytes(result))
        return result
