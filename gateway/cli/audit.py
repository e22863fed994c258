"""`gateway audit`: who spent what, and proof that the ledger is whole."""

from __future__ import annotations

import json
import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption, FormatOption, opened
from gateway.cli.output import Format, plain, print_csv, print_json, print_table, tell
from gateway.errors import GatewayError, UsageError
from gateway.util import progress
from gateway.util.figures import counted

if TYPE_CHECKING:
    from accountant import HistoryItem

app = typer.Typer(help="See who spent what, and check the ledger.", no_args_is_help=True)

AnalystOption = Annotated[
    str | None, typer.Option("--analyst", metavar="NAME", help="Show only this analyst.")
]
TableOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Show what was spent on this table, and the guarantee that its people have had."
    ),
]
TABLE_ROWS = 100
_TEXT_WIDTH = 90


class ReportFormat(StrEnum):
    HTML = "html"
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@app.command()
def summary(
    analyst: AnalystOption = None,
    rows: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=10**15,
            metavar="N",
            help="The number of people in the sample, which gives a tighter bound on overfitting. It "
            "implies --stability.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
    config: ConfigOption = None,
    table: TableOption = None,
    stability: Annotated[
        bool, typer.Option("--stability", help="Also show how much overfitting the spending allows.")
    ] = False,
) -> None:
    """Show the guarantee in plain words, and who has spent what.

    Tables give the spending of each cap, team and analyst, in all and by month, and the day on which each
    budget will run out.
    """
    from gateway.admin.audit.figures import audit_figures
    from gateway.cli.audit_summary import print_summary, print_summary_csv
    from gateway.ledger import disagreements

    with opened(config) as (policy, accountant):
        figures = audit_figures(accountant, policy, analyst, rows, table)[1]
        unapplied = disagreements(accountant, policy)
    if format is Format.JSON:
        print_json(figures)
    elif format is Format.CSV:
        print_summary_csv(figures)
    else:
        print_summary(figures, with_stability=stability or rows is not None)
    for difference in unapplied:
        tell("warning", f"{difference}; see `gateway policy apply`")


@app.command()
def log(
    analyst: AnalystOption = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Start at WHEN: a date, a UTC time, or an age such as 12h or 7d."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="End at WHEN. A date includes that whole day.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show only statements that read this table.")
    ] = None,
    outcome: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Show only these outcomes: answered, replayed, refused, denied, failed, timed_out, "
            "cancelled, charged, omitted or admin.",
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            min=1,
            metavar="N",
            help=f"Show only the newest N. The default is {TABLE_ROWS} in a table, and all in CSV or JSON.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
    config: ConfigOption = None,
) -> None:
    """List the statements and the owner's changes, oldest first.

    Each statement has its outcome and its cost. Times are in UTC. CSV and JSON also give the canonical
    query, the mechanism, the raw costs and the notices. Costs are short decimals in CSV, and exact
    fractions in JSON.
    """
    from accountant.log import OUTCOMES, read_log
    from gateway.admin.audit.entries import parse_moment

    outcomes = {word.strip() for given in outcome or () for word in given.split(",")}
    if unknown := outcomes - set(OUTCOMES):
        raise UsageError(
            f"there is no outcome {min(unknown)!r}", hint=f"The outcomes are {', '.join(OUTCOMES)}."
        )
    start = None if since is None else parse_moment("--since", since)
    end = None if until is None else parse_moment("--until", until, end_of_day=True)
    most = limit or (TABLE_ROWS if format is Format.TABLE else None)
    with opened(config) as (policy, accountant):
        if analyst is not None:
            accountant.standing(analyst)
        if table is not None and table not in (known := {*policy.tables, *accountant.pinned()[1].protection}):
            raise UsageError(
                f"there is no table named {table!r}", hint=f"The tables are {', '.join(sorted(known))}."
            )
        items = read_log(
            accountant.book,
            analyst=analyst,
            since=start,
            until=end,
            table=table,
            outcomes=outcomes,
            newest_first=most is not None,
        )
        _print_items(items if most is None else list(islice(items, min(most, sys.maxsize)))[::-1], format)
        if limit is None and next(items, None) is not None:
            tell("note", f"these are the newest {most}; --limit shows more, and CSV or JSON shows all")


def _print_items(items: Iterable[HistoryItem], format: Format) -> None:
    from gateway.admin.audit.entries import FIELDS, as_record, visible

    if format is Format.TABLE:
        headers = ["entry", "time (UTC)", "analyst", "outcome", "share", "epsilon", "statement"]
        print_table(headers, [row for item in items for row in _rows(item)])
    elif format is Format.CSV:
        records = (as_record(item, exact=False).values() for item in items)
        print_csv(
            FIELDS,
            (
                [visible(" | ".join(cell) if isinstance(cell, list) else cell) for cell in one]
                for one in records
            ),
        )
    else:  # an item at a time, since the log may not fit in memory
        print("[", end="")
        for index, item in enumerate(items):
            print(",\n" if index else "", json.dumps(as_record(item)), sep="", end="")
        print("]")


def _rows(item: HistoryItem) -> Iterator[list[object]]:
    """One row for each line of the item's text."""
    from gateway.admin.audit.entries import formatted
    from gateway.admin.audit.figures import number, percent

    if item.outcome == "admin":
        text = [f"{item.kind} by {item.by}" + (f": {item.message}" if item.message else "")]
        text += [f"reason: {item.reason}"] if item.reason else []
    else:
        text = formatted(item.sql).replace("\r\n", "\n").expandtabs(4).split("\n") if item.sql else []
        text += [f"=> {item.message}"] if item.message else []
        client = [f"via {item.via}"] * bool(item.via) + [f"from {item.application}"] * bool(item.application)
        text += [f"({', '.join(client)})"] if client else []
    price = [percent(item.share), number(item.epsilon)] if item.amount else [None, None]
    cells: list[object] = [item.seq, f"{item.time:%Y-%m-%d %H:%M:%S}", item.analyst, item.outcome, *price]
    for part in [part for line in text for part in textwrap.wrap(plain(line), _TEXT_WIDTH)] or [""]:
        yield [*cells, part]
        cells = [None] * len(cells)


@app.command()
def verify(
    head: Annotated[
        str | None,
        typer.Option(
            metavar="HASH",
            help="A head hash that an earlier run printed. Fail if the log no longer has that entry.",
        ),
    ] = None,
    analyst: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also print this analyst's recomputed balance.")
    ] = None,
    format: FormatOption = Format.TABLE,
    config: ConfigOption = None,
) -> None:
    """Check that the ledger has not been edited.

    It recomputes the log's hash chain and every balance, and prints the head hash, which is that of the
    newest entry. If something is wrong, it names the first bad entry and exits with status 1.
    """
    from accountant.verify import verify as verify_ledger

    if head is not None and not re.fullmatch("[0-9a-f]{64}", head := head.strip().lower()):
        raise UsageError("--head takes the 64 hexadecimal digits that `gateway audit verify` printed")
    with opened(config) as (_, accountant), progress.shown():
        payer = None if analyst is None else accountant.standing(analyst)
        found = verify_ledger(
            accountant.book, known_head=head, progress=partial(progress.report, "Verifying")
        )
    facts: dict[str, object] = {
        "ok": found.problem is None,
        "entries": found.head.seq,
        "charges": found.charges,
        "answers": found.answers,
        "head": None if found.problem else found.head.hash,
        "problem": found.problem,
        "bad_entry": found.bad_entry,
    }
    if payer is not None and found.problem is None:
        lasting = found.accounts[payer.account].share_spent
        facts["share_spent"] = float(payer.share_spent if payer.period else lasting)
    if format is Format.JSON:
        print_json(facts)
    elif format is Format.CSV:
        print_csv(list(facts), [list(facts.values())])
    elif found.problem is None:
        print(
            f"The ledger verifies: {counted(found.head.seq, 'entry', 'entries')},"
            f" {counted(found.charges, 'charge')}, {counted(found.answers, 'stored answer')},"
            " and every balance."
        )
        if head is not None:
            print(f"The given head is entry {found.known_head_at}, so nothing up to it was changed or lost.")
        if payer is not None:
            period = f" for {payer.period}" * bool(payer.period)
            print(f"The budget of {analyst} is {facts['share_spent']:.2%} spent{period}.")
        print(f"head: {found.head.hash}")
    if found.problem is not None:
        raise GatewayError(
            f"the ledger does not verify: {found.problem}",
            hint="Stop the gateways, keep this ledger as evidence, and compare it with a backup.",
        )


@app.command()
def report(
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The HTML file to write, or - for standard output."
        ),
    ] = Path("audit-report.html"),
    analyst: AnalystOption = None,
    format: Annotated[
        ReportFormat,
        typer.Option(
            "--format",
            "-f",
            help="With json it prints the figures instead, and with table or csv the costliest queries.",
        ),
    ] = ReportFormat.HTML,
    config: ConfigOption = None,
    table: TableOption = None,
) -> None:
    """Write a report for an auditor, as one HTML file.

    The report has the result of `audit verify`, the guarantee in plain words, spending over time, each
    budget, the 20 costliest queries and the owner's latest 100 changes. It loads no script or outside
    resource, and only you can read the file.
    """
    from gateway.admin.audit.report import as_figures, gather, render

    with opened(config) as (policy, accountant), progress.shown():
        found = gather(accountant, analyst, policy=policy, table=table)
    if format is ReportFormat.JSON:
        print_json(as_figures(found))
    elif format is not ReportFormat.HTML:
        _print_items(found.costliest, Format(format.value))
    elif str(output) == "-":
        sys.stdout.buffer.write(render(found).encode())
    else:
        _write_report(output, render(found))
        print(plain(f"Wrote {output.absolute()}"))
    if found.verification.problem is not None:
        raise GatewayError(f"the ledger does not verify: {found.verification.problem}")


def _write_report(path: Path, page: str) -> None:
    """Write the page so that only this system user can read it, since it quotes the analysts' SQL."""
    if path.is_file() and path.resolve().suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path} exists and is not an HTML file, so the report will not replace it")
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(page.encode())
    except OSError as error:
        raise GatewayError(f"cannot write {path}: {error.strerror}") from error
