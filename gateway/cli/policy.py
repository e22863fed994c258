"""`gateway policy`: recording a changed policy, or corrected days, in the ledger."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, ReasonOption, opened
from gateway.cli.output import plain, tell
from gateway.errors import UsageError

app = typer.Typer(help="Record a changed policy, or corrected days, in the ledger.", no_args_is_help=True)


@app.command()
def apply(reason: ReasonOption = None, config: ConfigOption = None) -> None:
    """Record a changed policy in the ledger.

    Run it after you change a cap, the composition rule, who a table protects, renew, time_zone or a table's
    time column. It also records a removed table, which then cannot return without another apply. What has
    been spent stays spent.
    """
    from gateway.ledger import calendar_of, cap_of, caps_of

    with opened(config) as (policy, accountant):
        change = accountant.admin.apply(
            cap_of(policy),
            policy.protection(),
            reason=reason,
            calendar=calendar_of(policy),
            caps=caps_of(policy),
        )
    if not change.notes:
        print("The ledger already agrees with the policy's cap and protection.")
        print("Any other change takes effect when a gateway is reloaded or restarted.")
        return
    print("Recorded in the ledger:")
    for note in change.notes:
        print(plain(f"  {note}"))
    print(f"Spending stays: {float(change.cap.share_spent):.1%} of the cap is used.")
    if change.retired or change.reprotected or change.renewal:
        print("Gateways that run on the old policy now refuse every query. Reload or restart them.")
    elif change.before != change.cap.budget:
        print("The new cap holds at once, also for gateways that are running.")
    for warning in [*policy.warnings(), *change.warnings]:
        tell("warning", warning)
    if change.cap.share_spent > 1:
        tell("warning", "more than the new cap is already spent, so no new query will be answered")
    for table, (_, who) in change.reprotected.items():
        if who == "public":
            tell("warning", f"table {table} is now public: analysts can read its rows exactly")
        else:
            tell("warning", f"table {table} starts a new guarantee, which earlier answers did not have")


@app.command()
def restate(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A table that has a time column.")],
    first: Annotated[
        datetime,
        typer.Option("--from", formats=["%Y-%m-%d"], metavar="DATE", help="The first corrected day."),
    ],
    last: Annotated[
        datetime | None,
        typer.Option(
            "--to",
            formats=["%Y-%m-%d"],
            metavar="DATE",
            help="The last corrected day. The default is the last sealed day.",
        ),
    ] = None,
    reason: ReasonOption = None,
    config: ConfigOption = None,
) -> None:
    """Have sealed days measured again, after you correct their rows.

    The stored numbers of those days are no longer used, and whoever next asks about them pays again.
    Nothing is refunded. Analysts can tell which days you restate, so never restate for one person's rows.
    """
    from accountant import seals
    from gateway.policy.fields import shown, suggestion

    with opened(config) as (policy, accountant):
        if table not in policy.tables:
            raise UsageError(f"the policy has no table {shown(table)}{suggestion(table, policy.tables)}")
        if not policy.grows(table):
            hint = "To retire all of its answers, give it a new data_version."
            raise UsageError(f"{table} has no time column, and so no sealed days", hint=hint)
        through = seals.restate(accountant.book, table, first.date(), last and last.date(), reason=reason)
    print(plain(f"Recorded in the ledger: {table} is restated from {first.date()} through {through}."))
    print("Whoever next asks about these days pays to measure them again.")
    if not policy.source_url:
        print("A gateway that has not yet loaded the corrected files must be reloaded.")
