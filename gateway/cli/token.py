"""`gateway token`: secrets with which a program uses an analyst's budget over HTTP."""

from __future__ import annotations

from datetime import timedelta
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, FormatOption, ReasonOption, opened
from gateway.cli.output import Format, moment, print_records, tell
from gateway.errors import UsageError

app = typer.Typer(help="Make and revoke tokens for the HTTP API.", no_args_is_help=True)

LONGEST_LABEL = 100


@app.command()
def add(
    analyst: Annotated[
        str, typer.Argument(metavar="NAME", help="The analyst whose budget the token spends.")
    ],
    label: Annotated[
        str, typer.Option(metavar="TEXT", help="A note of what the token is for.", show_default=False)
    ] = "",
    days: Annotated[
        int | None, typer.Option(min=1, max=36500, metavar="N", help="Let the token expire after N days.")
    ] = None,
    reason: ReasonOption = None,
    config: ConfigOption = None,
) -> None:
    """Make a token, and print it alone on standard output. It cannot be shown again."""
    from gateway.caller import utc_now
    from gateway.users.logins import add_token, token_id

    if len(label) > LONGEST_LABEL or not label.isprintable():
        raise UsageError(f"a label is one line of at most {LONGEST_LABEL} printable characters")
    expires = None if days is None else utc_now() + timedelta(days=days)
    with opened(config) as (_, accountant):
        enabled = accountant.standing(analyst).enabled
        token = add_token(accountant, analyst, label=label, expires=expires, reason=reason)
    print(token)
    tell("notice", f"This token is shown only now. `gateway token revoke {token_id(token)}` ends it.")
    if not enabled:
        tell("warning", f"{analyst} is disabled, so it will not work before `gateway user enable`")


@app.command("list")
def list_tokens(format: FormatOption = Format.TABLE, config: ConfigOption = None) -> None:
    """List the tokens that have not been revoked, without their secrets."""
    from accountant.records import TOKEN
    from gateway.users.logins import has_expired

    with opened(config) as (_, accountant):
        tokens = accountant.logins(TOKEN)
    headers = ["id", "analyst", "status", "label", "created", "expires"]
    rows = [
        [
            *(one.id, one.analyst, "expired" if has_expired(one) else "valid", one.label),
            *(moment(one.created), moment(one.expires)),
        ]
        for one in tokens
    ]
    print_records(headers, rows, format)


@app.command()
def revoke(
    id: Annotated[str, typer.Argument(metavar="ID", help="Its id from `token list`, or the token itself.")],
    reason: ReasonOption = None,
    config: ConfigOption = None,
) -> None:
    """Revoke a token. Running servers turn down its next request."""
    from accountant.records import TOKEN
    from gateway.users.logins import token_id

    id = token_id(id.strip()) or id.strip()
    with opened(config) as (_, accountant):
        if not accountant.admin.remove_login(TOKEN, id, reason=reason):
            raise UsageError("there is no such token", hint="`gateway token list` shows their ids.")
    print(f"Revoked {id}.")
