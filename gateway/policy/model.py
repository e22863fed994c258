"""The keys of `gateway.toml`, and the checked policy that they make."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ByteSize, ConfigDict, Field, TypeAdapter

from adapters.reading import DATE_STYLES, Reading
from gateway.errors import UsageError
from gateway.policy.fields import (
    Bound,
    Constants,
    Day,
    Delay,
    Delta,
    Encoding,
    Epsilon,
    Flag,
    Mistake,
    Name,
    NameLists,
    Names,
    Padding,
    Seconds,
    Separator,
    Share,
    Size,
    Text,
    Texts,
    Version,
    Zone,
    one_of,
    shown,
    whole,
)
from gateway.settings import BOUNDS, PREVIEWS, Settings

WEAK_EPSILON = 10
TYPE_NAMES = ("integer", "double", "decimal", "text", "boolean", "date", "time", "timestamp", "timestamptz")
GRAINS = ("minute", "hour", "day", "week", "month", "quarter", "year")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class BudgetPolicy(Section):
    """The cap on all analysts together."""

    epsilon: Epsilon
    delta: Delta
    composition: Annotated[str, one_of("gaussian", "zcdp", "advanced", "basic")] = "gaussian"
    renew: Annotated[str, one_of("week", "month", "quarter", "year")] | None = None


class CapPolicy(Section):
    """A further cap, on the statements that read one of these tables."""

    tables: Names
    epsilon: Epsilon
    delta: Delta


class SsoPolicy(Section):
    issuer: Name
    client_id: Name
    teams: dict[str, Name] = {}  # by a group in the token, the team that its members join
    client_secret: Annotated[Name | None, Field(repr=False)] = None
    audience: Name | None = None  # of the tokens that clients present; by default the client_id
    groups_claim: Name = "groups"
    scopes: Texts | None = None
    quota: Share | None = None  # of each new member
    tables: dict[str, Names] = {}  # by team, the most that its members may query


class AnalystPolicy(Section):
    """What each new analyst gets. A default never exceeds the cap."""

    epsilon: Epsilon = Fraction(1)
    delta: Delta = Fraction(1, 10**6)
    queries: Annotated[int, whole(1, 10**9)] = 100
    strict: Flag = False
    bounds: Annotated[str, one_of(*BOUNDS)] = "declared"
    standing: Flag = False
    previews: Annotated[str, one_of(*PREVIEWS)] = "refuse"
    storage: Size = "4GB"  # for every budget, old ones too

    @property
    def storage_bytes(self) -> int:
        return int(TypeAdapter(ByteSize).validate_python(self.storage))

    @property
    def settings(self) -> Settings:
        """Those with which a session starts."""
        return Settings(
            standing=self.standing, strict=self.strict, previews=self.previews, bounds=self.bounds
        )


_AT_ONCE = max(4, os.cpu_count() or 1)


class ServerPolicy(Section):
    host: Name = "127.0.0.1"
    port: Annotated[int, whole(0, 65535)] = 6543
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_connections: Annotated[int, whole(1, 100_000)] = 500
    max_running: Annotated[int, whole(1, 100_000)] = _AT_ONCE
    max_scans: Annotated[int, whole(1, 100_000)] = _AT_ONCE
    login_seconds: Seconds = 30
    idle_seconds: Seconds = 3600
    statement_seconds: Seconds = 300
    probe_seconds: Seconds = 5
    timing: Annotated[str, one_of("open", "private")] = "open"
    pad_seconds: Padding = 0
    max_timeouts: Annotated[int, whole(0, 10**6)] = 5
    statements_per_second: Annotated[int, whole(1, 10**9)] = 5000
    memory_limit: Size | None = None
    result_memory: Size = "1200MB"


class ColumnPolicy(Section):
    type: Annotated[str, one_of(*TYPE_NAMES)] | None = None
    scale: Annotated[int, whole(0, 22)] | None = None
    min: Bound | None = None
    max: Bound | None = None
    values: Constants | None = None
    not_null: Flag | None = None
    grain: Annotated[str, one_of(*GRAINS)] | None = None
    dates: Annotated[str, one_of(*DATE_STYLES)] | None = None
    missing: Texts | None = None
    description: Text | None = None


class ViaPolicy(Section):
    column: Name
    table: Name
    key: Name
    assume_unique: Flag = False


class ReadPolicy(Section):
    """How a CSV file or a workbook is written."""

    sheet: Name | None = None
    encoding: Encoding | None = None
    separator: Separator | None = None
    header_line: Annotated[int, whole(1, 10**6)] | None = None
    skip_rows: Annotated[int, whole(0, 10**6)] | None = None
    short_rows: Flag | None = None
    extra_rows: Annotated[str, one_of("drop", "keep")] | None = None
    decimal: Annotated[str, one_of(".", ",")] | None = None
    dates: Annotated[str, one_of(*DATE_STYLES)] | None = None
    first_year: Annotated[int, whole(1000, 9900)] | None = None
    missing: Texts | None = None

    def reading(self, column: ColumnPolicy | None = None) -> Reading:
        own = {"dates": column.dates, "missing": column.missing} if column else {}
        settings: dict[str, Any] = dict(self) | {key: it for key, it in own.items() if it is not None}
        return Reading(**settings)


class PmwPolicy(Section):
    """The columns that 'pmw' and 'median' queries may use, and the most of a budget that they take."""

    columns: Texts
    share: Share = Fraction(1, 2)


class PublishPolicy(Section):
    """The marginals that `gateway publish` measures."""

    columns: Names = ()  # each alone, and every pair
    marginals: NameLists = ()
    bins: dict[str, Constants] = {}  # cuts; a value on a cut goes to the bin above


class TablePolicy(Section):
    """In a loaded policy every private table has its `entity`, and lists its unit and key columns."""

    file: Name | None = None
    source_table: Name | None = None
    row_security: Flag = False
    read: ReadPolicy = ReadPolicy()
    unit: Name | None = None
    unit_via: ViaPolicy | None = None
    one_row_per_unit: Flag = False
    public: Flag = False
    entity: Name | None = None
    max_rows: Annotated[int, whole(1, 10**9)] | None = None
    holdout_of: Name | None = None
    time: Name | None = None
    data_version: Version = ""
    pmw: PmwPolicy | None = None
    publish: PublishPolicy | None = None
    description: Text | None = None
    columns: dict[str, ColumnPolicy] = {}


class PolicyFile(Section):
    source: Name | None = None
    ledger: Name = "ledger.db"
    data_version: Version = ""
    refresh: Annotated[str, one_of("hourly", "daily", "weekly", "monthly")] | None = None
    sealed_through: Day | None = None
    seal_after: Delay | None = None
    time_zone: Zone = "UTC"
    budget: BudgetPolicy
    analyst: AnalystPolicy = AnalystPolicy()
    server: ServerPolicy = ServerPolicy()
    caps: dict[str, CapPolicy] = {}
    sso: SsoPolicy | None = None
    tables: dict[str, TablePolicy]


@dataclass(frozen=True)
class Policy:
    path: Path
    source: Path | None
    ledger: str  # an absolute path or a URL, which may hold a password
    data_version: str
    budget: BudgetPolicy
    analyst: AnalystPolicy
    server: ServerPolicy
    tables: dict[str, TablePolicy]
    source_url: str | None = None  # instead of `source`; it may hold a password
    refresh: str | None = None
    sealed_through: date | None = None  # if a table has a `time`, this or `seal_after` is set
    seal_after: timedelta | None = None
    time_zone: str = "UTC"
    caps: dict[str, CapPolicy] = field(default_factory=dict)
    sso: SsoPolicy | None = None

    @property
    def is_sealed(self) -> bool:
        """Whether any table has a `time`."""
        return self.sealed_through is not None or self.seal_after is not None

    @property
    def local_zone(self) -> str | None:
        """The time zone, unless it is UTC."""
        return None if self.time_zone == "UTC" else self.time_zone

    def grows(self, table: str) -> bool:
        """Whether the table has a `time`, or is owned through one that has."""
        return any(self.tables[name].time for name in self.path_to_unit(table))

    def protection(self) -> dict[str, str]:
        """Whom each table protects. The ledger pins these texts, so their wording must not change."""
        return {name: self._protection(name) for name in self.tables}

    def _protection(self, name: str) -> str:
        *links, root = (self.tables[step] for step in self.path_to_unit(name))
        if root.public:
            return "public"
        steps = [
            f"via {json.dumps(via.column)} to {json.dumps(via.table)}.{json.dumps(via.key)}"
            for table in links
            if (via := table.unit_via)
        ]
        unit = f"unit {json.dumps(root.unit)}" if root.unit else "one row per unit"
        return ", ".join([f"entity {json.dumps(root.entity)}", *steps, unit])

    def path_to_unit(self, name: str) -> list[str]:
        """The table, then those through which its rows reach their unit."""
        path = [name]
        while via := self.tables[path[-1]].unit_via:
            path.append(via.table)
        return path

    def fingerprint(self, table: str, kept: Mapping[str, str] | None = None) -> str:
        """A digest of all in the policy that affects the table's answers. It survives moving the folder.

        `kept` has the ledger's encodings by table. Stating one of them changes no answer, and so no digest.
        """
        facts: list[object] = [self._protection(table)]
        facts += [self._facts(name, (kept or {}).get(name)) for name in self.path_to_unit(table)]
        facts += [self.time_zone] if self.local_zone else []
        return hashlib.sha256(json.dumps(facts, sort_keys=True, default=repr).encode()).hexdigest()

    def _facts(self, name: str, kept: str | None) -> object:
        table = self.tables[name]
        place = Path(table.file or self.source or "")
        if place.is_relative_to(self.path.parent):
            place = place.relative_to(self.path.parent)
        columns = {
            column: {key: value for key, value in facts if value is not None and key != "description"}
            for column, facts in table.columns.items()
        }
        if table.time:  # the seal ends its range, so a later `max` changes no stored day
            columns[table.time] = {**columns[table.time], "max": "the seal"}
        reading = {key: value for key, value in table.read if value is not None}
        if (
            kept
            and (stated := table.read.encoding)
            and codecs.lookup(stated).name == codecs.lookup(kept).name
        ):
            del reading["encoding"]
        where = _server(self.source_url) if self.source_url else place.as_posix()
        return [name, where, table.source_table, table.max_rows, columns, reading]

    def warnings(self) -> list[str]:
        found = [
            f"{name}.epsilon is {float(section.epsilon):g}: above {WEAK_EPSILON}, the guarantee is very weak"
            for name, section in (("budget", self.budget), ("analyst", self.analyst))
            if section.epsilon > WEAK_EPSILON
        ]
        if self.budget.delta > Fraction(1, 1000):
            found.append(
                f"budget.delta is {float(self.budget.delta):g}: it is the chance that the guarantee fails, "
                "and should be far below one in the number of people"
            )
        if self.analyst.epsilon > self.budget.epsilon:
            found.append("analyst.epsilon is above budget.epsilon, so the cap will stop an analyst first")
        return found

    def timing_warnings(self) -> list[str]:
        """For those who serve it, or are about to."""
        if self.server.timing == "private" or all(table.public for table in self.tables.values()):
            return []
        return [
            "timing is open, so a hostile analyst can read individual values by timing their statements. "
            'Add timing = "private" under [server]'
        ]

    def error(self, mistake: Mistake) -> UsageError:
        return UsageError(f"{self.path}: {mistake}")

    def __repr__(self) -> str:
        return f"Policy({shown(str(self.path))})"


def _server(url: str) -> str:
    """Without the user, the password and the options, which may change while the data stays.

    >>> _server("postgresql://me:se?cret@db:5432/shop?sslmode=require"), _server("sc://spark/;token=secret")
    ('db:5432/shop', 'spark/')
    """
    return re.split("[?;]", re.sub("^[^/]*//([^@/]*@)?", "", url))[0]
