"""`gateway demo`: the bundled census in a folder of its own, a short tour, and a server."""

from __future__ import annotations

import os
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import program
from gateway.cli.output import plain
from gateway.errors import UsageError

if TYPE_CHECKING:
    from gateway.policy import Policy

EXAMPLE_FILES = ("gateway.toml", "adult_census.csv.gz", "README.md")
PASSWORD_FILE = ".demo-password"  # it also marks the folder as the demo's


def demo(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder for the example and its ledger.")
    ] = Path("gateway-demo"),
    no_serve: Annotated[
        bool, typer.Option("--no-serve", help="Stop after the tour, without serving.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65535,
            metavar="N",
            help="The port for PostgreSQL clients: 6543 by default, or 0 for any free port.",
        ),
    ] = None,
    http_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="Also serve the web console on this port."),
    ] = None,
) -> None:
    """Set up the census example, give a short tour, and serve it.

    The demo creates a ledger with two analysts: `analyst`, for you, and `intern`, whose small budget the
    tour uses up. The tour also publishes the census. The demo then prints a psql command, and serves on
    127.0.0.1 until Ctrl-C. The password of `analyst` is kept in DIR/.demo-password, which only you can
    read.

    If you run it again in the same folder, it keeps the spending, the password and your edits to the
    policy. It replaces no file, and refuses a folder that holds another policy or ledger.
    """
    from gateway.cli.serve import run_server
    from gateway.cli.tour import ANALYST, give_tour
    from gateway.policy import load_policy
    from gateway.server.listener import listen
    from gateway.service import Service

    password = _prepare_folder(directory)
    policy = load_policy(directory / "gateway.toml")
    port = policy.server.port if port is None else port
    with ExitStack() as stack:
        listener = None if no_serve else stack.enter_context(listen("127.0.0.1", port, beyond_loopback=False))
        http = None
        if http_port is not None and not no_serve:
            http = stack.enter_context(listen("127.0.0.1", http_port, beyond_loopback=False))
        print(f"The example is in {plain(str(policy.path.parent))}: 45,222 adults from the 1994 US census.")
        login = f"{ANALYST}:{password}" if _prepare_ledger(policy, password) else ANALYST
        service = stack.enter_context(Service(policy))
        give_tour(service)
        config = plain(shlex.quote(str(directory / "gateway.toml")))
        if listener is None:
            print(f"Start the server with:\n\n  {program()} serve -c {config} --port {port}\n")
        else:
            port = listener.getsockname()[1]
        print("Connect from another terminal, with psql or any PostgreSQL client:\n")
        print(f"  psql postgresql://{login}@127.0.0.1:{port}/census\n")
        print("  SELECT education, count(*), avg(hours_per_week) FROM census GROUP BY 1;")
        print("  SELECT * FROM synthetic.census LIMIT 10;  -- made-up rows, free\n")
        print(f"To see who spent what:\n\n  {program()} audit summary -c {config}\n")
        if listener is not None:
            if http is not None:
                print(f"Or sign in to the web console as {ANALYST}, with the same password.")
            print("Ctrl-C stops the server.")
            run_server(service, listener, http=http)


def _example() -> Path:
    """The census example's folder: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    bundled = package / "examples" / "census"
    return bundled if bundled.is_dir() else package.parent / "examples" / "census"


def _prepare_folder(directory: Path) -> str:
    """Write the files that are missing, and replace none. Gives the analyst's password."""
    from gateway.users import new_password

    marker = directory / PASSWORD_FILE
    hint = "Name a new folder, as in `gateway demo my-demo`."
    if os.path.lexists(directory) and not directory.is_dir():
        raise UsageError(f"{directory} is not a folder", hint=hint)
    if not marker.exists():
        for name in (*EXAMPLE_FILES, "ledger.db"):
            if os.path.lexists(directory / name):
                raise UsageError(f"{directory / name} exists, and is not the demo's", hint=hint)
        directory.mkdir(parents=True, exist_ok=True)
        _write_new(marker, f"{new_password()}\n".encode(), 0o600)
    for name in EXAMPLE_FILES:
        if not os.path.lexists(directory / name):
            _write_new(directory / name, (_example() / name).read_bytes(), 0o666)
    return marker.read_text(encoding="utf-8", errors="replace").strip()


def _write_new(path: Path, content: bytes, mode: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
    except BaseException:
        path.unlink()  # the next run would take half a file for the whole
        raise


def _prepare_ledger(policy: Policy, password: str) -> bool:
    """Add the analysts that are missing. Gives whether `password` is still the analyst's."""
    from fractions import Fraction

    from accountant import UnknownAnalyst
    from gateway.cli.tour import ANALYST, INTERN, INTERN_QUESTIONS
    from gateway.ledger import open_accountant, owner_errors
    from gateway.users import add_user, new_password, verifier_for
    from gateway.users.logins import matches

    with owner_errors(), open_accountant(policy, create=True) as accountant:
        if accountant.created:
            print(f"Created the ledger {plain(accountant.location)}, which records all spending.")
        else:
            print(f"Kept the ledger {plain(accountant.location)}, and all that was spent.")
        for name, secret, epsilon, queries in (
            (ANALYST, password, None, None),
            (INTERN, new_password(), Fraction(1, 10), len(INTERN_QUESTIONS) - 1),
        ):
            try:
                accountant.standing(name)
            except UnknownAnalyst:
                add_user(accountant, policy, name, secret, epsilon=epsilon, queries=queries)
                budget = accountant.standing(name).budget
                print(f"Added {name}, with epsilon {float(budget.epsilon):g} for {budget.queries} queries.")
        return matches(verifier_for(accountant, ANALYST), password)
