"""`gateway owner`: accounts that read everyone's spending and the log in the web console."""

from __future__ import annotations

from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, FormatOption, ReasonOption, opened
from gateway.cli.output import Format, moment, print_records
from gateway.cli.passwords import PasswordStdin, get_password
from gateway.errors import UsageError

app = typer.Typer(help="Manage the accounts that see the audit in the web console.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name that the owner signs in with.")]


@app.command()
def add(
    name: Name,
    password_stdin: PasswordStdin = False,
    reason: ReasonOption = None,
    config: ConfigOption = None,
) -> None:
    """Add an owner's account for the web console.

    The account can read the spending and the log. It can neither query nor change anything.

    At a terminal, the command asks for a password. Elsewhere, unless --password-stdin is given, it makes
    one and prints it once.
    """
    from accountant.admin import check_name
    from accountant.records import OWNER

    with opened(config) as (_, accountant):
        check_name(name)
        password = get_password(password_stdin)
        accountant.admin.put_login(OWNER, name, password.credential, reason=reason)
    password.announce(f"Added the owner {name}. Sign in to the console of `gateway serve --http-port 8080`.")


@app.command("list")
def list_owners(format: FormatOption = Format.TABLE, config: ConfigOption = None) -> None:
    """List the owners' accounts."""
    from accountant.records import OWNER

    with opened(config) as (_, accountant):
        owners = accountant.logins(OWNER)
    print_records(["name", "created"], [[one.id, moment(one.created)] for one in owners], format)


@app.command()
def passwd(
    name: Name,
    password_stdin: PasswordStdin = False,
    reason: ReasonOption = None,
    config: ConfigOption = None,
) -> None:
    """Set a new password, which signs the owner out everywhere."""
    from accountant.records import OWNER

    with opened(config) as (_, accountant):
        if accountant.login(OWNER, name) is None:
            raise _unknown(name)
        password = get_password(password_stdin)
        accountant.admin.put_login(OWNER, name, password.credential, replace=True, reason=reason)
    password.announce(f"Changed the password of {name}.")


@app.command()
def remove(name: Name, reason: ReasonOption = None, config: ConfigOption = None) -> None:
    """Remove an owner's account, which signs it out everywhere."""
    from accountant.records import OWNER

    with opened(config) as (_, accountant):
        if not accountant.admin.remove_login(OWNER, name, reason=reason):
            raise _unknown(name)
    print(f"Removed the owner {name}.")


def _unknown(name: str) -> UsageError:
    return UsageError(f"there is no owner named {name[:100]!r}", hint="`gateway owner list` shows them.")
