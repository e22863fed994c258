"""`gateway policy`: recording a changed policy in the ledger."""

from __future__ import annotations

import typer

from gateway.cli.common import ConfigOption, ReasonOption, opened
from gateway.cli.output import plain, tell

app = typer.Typer(help="Record a changed policy in the ledger.", no_args_is_help=True)


@app.command()
def apply(reason: ReasonOption = None, config: ConfigOption = None) -> None:
    """Record a changed cap, a removed table, or a change in who a table protects. Spending is never reset."""
    from gateway.ledger import cap_of

    with opened(config) as (policy, accountant):
        change = accountant.admin.apply(cap_of(policy), policy.protection(), reason=reason)
    if not change.notes:
        print("The ledger already agrees with the policy's cap and protection.")
        print("Any other change takes effect when a gateway is reloaded or restarted.")
        return
    print("Recorded in the ledger:")
    for note in change.notes:
        print(plain(f"  {note}"))
    print(f"Spending stays: {float(change.cap.share_spent):.1%} of the cap is used.")
    if change.retired or change.reprotected:
        print("Gateways that run on the old policy now refuse every query. Reload or restart them.")
    elif change.before != change.cap.budget:
        print("The new cap holds at once, also for gateways that are running.")
    for warning in policy.warnings():
        tell("warning", warning)
    if change.cap.share_spent > 1:
        tell("warning", "more than the new cap is already spent, so no new query will be answered")
    for table, (_, who) in change.reprotected.items():
        if who == "public":
            tell("warning", f"table {table} is now public: analysts can read its rows exactly")
        else:
            tell("warning", f"table {table} starts a new guarantee, which earlier answers did not have")
