"""The time zones of a statement: its session's, and the policy's, on whose clock the tables' times are."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from adapters.tree import Expr, Relation
from adapters.walk import walk
from gateway.caller import Caller
from gateway.policy import Policy
from gateway.policy.schema import Schema, with_moments
from gateway.result import Notice
from gateway.sql.time_zones import UTC_ZONE, TimeZone, session_zone_of, time_zone


@dataclass(frozen=True, slots=True)
class Zones:
    session: TimeZone = UTC_ZONE
    policy: TimeZone = UTC_ZONE

    @classmethod
    def of(cls, policy: Policy, caller: Caller) -> Zones:
        return cls(time_zone(caller.variables.get("timezone", policy.time_zone)), time_zone(policy.time_zone))

    @property
    def differ(self) -> bool:
        return self.session != self.policy


def schemas_by_zone(schema: Schema) -> Callable[[bool], Schema]:
    """The tables as a session sees them, given whether its zone differs from the policy's."""
    return {differ: with_moments(schema, in_policy_zone=not differ) for differ in (False, True)}.__getitem__


def other_days_notices(
    tree: Relation, tables: Iterable[str], policy: Policy, zones: Zones
) -> tuple[Notice, ...]:
    """For a statement that puts the rows of a growing table on a clock whose days are not the sealed ones."""
    if not (zones.differ and any(name in policy.tables and policy.grows(name) for name in tables)):
        return ()
    conversions = (it for it in walk(tree) if isinstance(it, Expr) and session_zone_of(it))
    if not any(getattr(it, "op", "") in ("to_zone", "stored_moment") for it in conversions):
        return ()
    return (
        Notice(
            f"Days in {zones.session.name} are not the sealed days of {policy.time_zone}: the last one is "
            "incomplete, and the answer is paid for again whenever its days grow.",
            f"SET TIME ZONE '{policy.time_zone}' to use the stored days.",
        ),
    )
