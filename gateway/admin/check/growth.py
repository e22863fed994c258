"""What the owner of growing tables should know of the policy and of the sealed days."""

from __future__ import annotations

from collections.abc import Iterator

from adapters.base import EngineError, Interrupted
from gateway.errors import GatewayError
from gateway.policy import Policy
from gateway.policy.calendar import DAY
from gateway.policy.fields import shown
from gateway.policy.growth import likely_time
from gateway.policy.schema import Schema
from gateway.sources.empty_days import empty_days, listed
from gateway.sources.snapshot import Source

_RECENT_DAYS = 31


def growth_notes(policy: Policy, schema: Schema) -> Iterator[str]:
    """From the policy alone."""
    offers = [
        f"time = {shown(column)} to {name}"
        for name, table in schema.items()
        if not (table.public or policy.grows(name) or (policy.budget.renew and table.max_rows == 1))
        and (column := likely_time({it.name: it.type for it in table.columns}))
    ]
    if offers:
        seal = "" if policy.is_sealed else ', and seal_after = "2 hours" or sealed_through at the top'
        yield (
            f"if the data grows every day, add {', '.join(offers)}{seal}. Otherwise a dashboard "
            "pays for all its days again whenever data_version changes or a refresh period ends"
        )
    for name, table in schema.items():
        if table.time and table.column(table.time).low is None:
            yield f"{name}.{table.time} has no min, so only charts that give their first day keep their cells"
        if table.time and table.max_rows == 1 and policy.budget.renew:
            yield (
                f"a chart that joins {name} reads all its days, and so draws on every period's budget. "
                "Under renew, a table with one row for each person is better without a time"
            )
    growing = [name for name in schema if policy.grows(name)]
    if growing and (policy.refresh or policy.data_version):
        yield (
            f"refresh and the data_version at the top do not apply to {', '.join(growing)}, whose sealed "
            "days stay. `gateway policy restate` corrects those"
        )


def gap_notes(source: Source) -> list[str]:
    """The recent days without rows. A live source is not searched when it opens, so it gains its warnings."""
    if not (sealer := source.sealer):
        return []
    through, notes = sealer.loaded, []
    try:
        if source.policy.source_url:
            source.warnings += source.empty_day_warnings(sealer.before, through)
        last_old = min(sealer.before or through, through - DAY)
        for table in source.schema.values():
            if days := empty_days(source.adapter, table, through - DAY * _RECENT_DAYS, last_old):
                notes.append(f"{table.name} has no rows for these recent sealed days: {listed(days)}")
    except (EngineError, Interrupted) as error:
        raise GatewayError(f"cannot count the rows of the sealed days: {error}") from None
    return notes
