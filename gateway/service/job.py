"""One execution of a statement, and which other executions are copies of it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from accountant import Request, Standing
from adapters.types import Value
from gateway.barrier import Gate
from gateway.caller import Caller
from gateway.models.publication import Publication
from gateway.own_tables import OWN_TABLES
from gateway.policy.calendar import Seal
from gateway.service.statements import DataQuery, PreparedQuery
from gateway.service.zones import Zones
from gateway.settings import PUBLISHED, Settings
from gateway.sql.synthetic import original_of


@dataclass
class Job:
    """The last two fields say how far it came, for the log if it fails."""

    query: PreparedQuery
    body: DataQuery
    parameters: Sequence[Value]
    caller: Caller
    standing: Standing
    version: str  # of the data
    seal: Seal | None
    today: date  # in the policy's time zone
    request: Request
    publications: Mapping[str, Publication]  # of the tables that it reads
    zones: Zones
    gate: Gate | None = None

    @cached_property
    def settings(self) -> Settings:
        settings = self.body.settings(self.caller.settings)
        return replace(settings, mechanism=PUBLISHED) if self.standing.terms.published_only else settings

    @property
    def is_preview(self) -> bool:
        return self.body.can_be_previewed and self.settings.previews == "synthetic"

    @property
    def reads_made_up(self) -> bool:
        return self.is_preview or any(map(original_of, self.body.tables))

    @cached_property
    def replay_key(self) -> Hashable:
        """Jobs with an equal one have the same result. None if that may differ each time."""
        if self.reads_made_up or self.body.reads_clock or not self.body.tables.isdisjoint(OWN_TABLES):
            return None
        return self.standing.account, self._asked, self.today  # groups can lie after it

    @property
    def party_key(self) -> Hashable:
        """Of the jobs with an equal one, the first can answer for the rest."""
        return self.replay_key if self._can_share else object()

    @property
    def plan_key(self) -> Hashable:
        """Jobs with an equal one have the same plan, whatever budgets pay for them."""
        standing = self.standing
        return (self._asked, self.today, standing.budget, standing.cap) if self._can_share else object()

    @cached_property
    def _asked(self) -> Hashable:
        return (
            self.query.sql,
            self.query.views,
            self.query.declared_oids,
            repr(self.parameters),
            self.body.reads_name and tuple(self.caller.names.values()),
            self.body.has_moments and self._zone_facts,
            self.settings,
            self.version,
            tuple(one.id for one in self.publications.values()),
            self.seal,
        )

    @property
    def _zone_facts(self) -> Hashable:
        zone, query = self.zones.session, self.query
        return zone.name, zone.local(self.caller.now).date(), query.written_in, query.columns

    @property
    def _can_share(self) -> bool:
        is_plain = not (self.body.explain or self.settings.is_interactive)
        return bool(self.replay_key and self.request.tables) and is_plain
