"""`gateway publish`: a table's marginals, measured once for everyone."""

from __future__ import annotations

from fractions import Fraction
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption, FormatOption, ReasonOption
from gateway.cli.output import Format, plain, print_json, print_records, print_table
from gateway.errors import InvalidSql, UsageError

if TYPE_CHECKING:
    from gateway.admin.publish import Report

_CONFIDENCE = 0.95
_MOST_LISTED = 30


def publish(
    table: Annotated[
        str, typer.Argument(metavar="TABLE", help="A table with a publish section in the policy.")
    ],
    epsilon: Annotated[
        str,
        typer.Option(
            metavar="E",
            help="The price, as an ε at the cap's δ. Any cap for a data set that includes the table pays "
            "it too.",
        ),
    ],
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Only show the margins and the price. Nothing is measured or charged."
        ),
    ] = False,
    max_rows: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=10**9,
            help="The most rows that one person counts for. The noise grows in step with it. The default "
            "is the table's max_rows.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
    reason: ReasonOption = None,
    config: ConfigOption = None,
) -> None:
    """Measure a table's counts once, for everyone to read for free.

    It measures the marginals (counts by a few columns) that the table's publish section lists. The cap
    pays, and no analyst's budget does. Running the same command again is free.
    """
    from gateway.admin.publish import publish
    from gateway.barrier import GaussianNoise
    from gateway.policy import load_policy
    from gateway.util import progress

    price = _epsilon(epsilon)
    with progress.shown():
        report = publish(load_policy(config), table, price, max_rows=max_rows, dry_run=dry_run, reason=reason)
    reach = GaussianNoise.tail((1 - _CONFIDENCE) / 2)
    rows = [
        (names, report.workload.cells(names), one, one * reach) for names, one in report.deviations.items()
    ]
    headers = ["columns", "cells", "deviation", "margin"]
    if format is Format.JSON:
        facts = {
            "table": table,
            "outcome": report.outcome,
            "epsilon": float(price),
            "share": float(report.share),
        }
        facts |= {
            "periods": report.periods,
            "max_rows": report.max_rows,
            "through": report.through and str(report.through),
        }
        print_json(facts | {"marginals": [dict(zip(headers, row, strict=True)) for row in rows]})
    elif format is Format.CSV:
        print_records(headers, [(", ".join(names), *rest) for names, *rest in rows], format)
    else:
        _print(report, reach)


def _epsilon(text: str) -> Fraction:
    from gateway.settings import Settings

    try:
        if epsilon := Settings().with_value("epsilon", text).epsilon:
            return epsilon
    except InvalidSql:
        pass
    raise UsageError(f'--epsilon: expected a number from 1e-9 to 1e9, found "{text[:60]}"')


def _print(report: Report, reach: float) -> None:
    from gateway.util.figures import counted, figure, percent

    workload, groups = report.workload, dict[str, list[tuple[str, ...]]]()
    is_long = len(workload.marginals) > _MOST_LISTED
    for names in report.deviations:
        name = f"any {counted(len(names), 'column')}" if is_long else ", ".join(names)
        groups.setdefault(name if names else "(the total)", []).append(names)

    def margins(group: list[tuple[str, ...]]) -> str:
        ends = (end(report.deviations[names] for names in group) for end in (min, max))
        return " to ".join(dict.fromkeys(f"±{figure(end * reach)}" for end in ends))

    print_table(
        ["marginal", "cells", f"{percent(_CONFIDENCE)} margin of a cell"],
        [(name, f"{sum(map(workload.cells, group)):,}", margins(group)) for name, group in groups.items()],
    )
    what = f"{counted(len(workload.marginals), 'marginal')} of {report.table}"
    what += f", through {report.through}" if report.through else ""
    price = f"ε = {float(report.epsilon):g}, which is {percent(report.share)} of the cap"
    if periods := report.periods:
        price += (
            f" for each period from {periods[0]} to {periods[-1]}" if periods[1:] else f" for {periods[0]}"
        )
    told = {
        "published": f"Published {what}, for {price}.",
        "unchanged": f"Already published: {what}. Nothing was charged.",
        "dry run": f"To publish {what} would cost {price}. Nothing was charged.",
    }
    lines = [told[report.outcome]]
    if report.replaces:
        lines.append(
            f"It {'replaces' if report.outcome == 'published' else 'would replace'} the last publication."
        )
    if report.max_rows > 1:
        lines.append(
            f"A person counts for at most {report.max_rows:,} rows, so analysts must choose it with "
            "SET gateway.mechanism = 'published'."
        )
    print("", *map(plain, lines), sep="\n")
