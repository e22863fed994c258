"""What the commands share."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.output import Format, plain, tell
from gateway.errors import GatewayError

if TYPE_CHECKING:
    from accountant import Accountant
    from gateway.policy import Policy

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="The policy file, or its folder. The default is $GATEWAY_CONFIG, or else ./gateway.toml.",
        show_default=False,
    ),
]
FormatOption = Annotated[
    Format, typer.Option("--format", "-f", case_sensitive=False, help="The format of the output.")
]
ReasonOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="A reason to record in the audit log.", show_default=False)
]

_EXCERPT_CHARACTERS = 60  # on each side of the caret


@contextmanager
def opened(config: Path | None) -> Iterator[tuple[Policy, Accountant]]:
    """The policy and its ledger, whether or not they agree. The private data stays closed."""
    from gateway.ledger import owner_ledger
    from gateway.policy import load_policy

    policy = load_policy(config)
    with owner_ledger(policy) as accountant:
        yield policy, accountant


def program() -> str:
    """What to type for this command, which after `make demo` is not on the PATH."""
    on_path = sys.argv[0] == "gateway" or shutil.which("gateway") == os.path.abspath(sys.argv[0])
    return "gateway" if on_path else plain(shlex.quote(sys.argv[0]))


def report(error: GatewayError, sql: str | None = None) -> None:
    """Print an error. That of a statement gets its SQLSTATE, and a caret at its position."""
    tell("error" if sql is None else f"error {error.sqlstate}", error.message)
    if sql is not None and error.position:
        print(*_pointing(sql, error.position - 1), sep="\n", file=sys.stderr)
    if error.hint:
        tell("hint", error.hint)


def _pointing(sql: str, offset: int) -> tuple[str, str]:
    from rich.cells import cell_len

    lines_before = sql[:offset].split("\n")
    before, after = lines_before[-1], sql[offset:].split("\n")[0].rstrip()
    if len(before) > _EXCERPT_CHARACTERS:
        before = f"...{before[-_EXCERPT_CHARACTERS:]}"
    if len(after) > _EXCERPT_CHARACTERS:
        after = f"{after[:_EXCERPT_CHARACTERS]}..."
    before, after = (plain(part.replace("\t", " ")) for part in (before, after))
    start = f"LINE {len(lines_before)}: {before}"
    return start + after, " " * cell_len(start) + "^"
