"""What the commands that work on the ledger share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.output import Format

if TYPE_CHECKING:
    from accountant import Accountant
    from gateway.policy import Policy

ReasonOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Why; it goes in the audit log.", show_default=False)
]
FormatOption = Annotated[Format, typer.Option("--format", "-f", case_sensitive=False, help="How to print.")]


@contextmanager
def opened(config: Path | None) -> Iterator[tuple[Policy, Accountant]]:
    """The policy and its ledger, whether or not they agree. The private data stays closed."""
    from gateway.ledger import owner_ledger
    from gateway.policy import load_policy

    policy = load_policy(config)
    with owner_ledger(policy) as accountant:
        yield policy, accountant


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
