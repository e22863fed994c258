"""`gateway check`: what in the data does not fit the policy, and what answers will be like."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption, FormatOption
from gateway.cli.output import Format, plain, print_table
from gateway.errors import GatewayError, UsageError
from gateway.util.figures import counted

if TYPE_CHECKING:
    from gateway.admin.check.fit import TableFit
    from gateway.policy import Policy
    from gateway.policy.schema import ColumnSchema, Schema, TableSchema
    from gateway.sources.snapshot import Source


def check(
    queries: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.sql",
            help="Report on the statements in this file, or on standard input for -. The file is UTF-8, or"
            " UTF-16 with a byte-order mark.",
        ),
    ] = None,
    analyst: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="NAME",
            help="Assume this analyst's remaining budget and tables. The default is a new analyst's.",
        ),
    ] = None,
    today: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="DATE",
            help="The current_date for the statements, if the data ends before today. Under "
            "sealed_through, the default is the day after the seal.",
        ),
    ] = None,
    runs: Annotated[
        int | None,
        typer.Option(
            min=5,
            max=1000,
            metavar="N",
            help="How many times to answer each statement. The default is 5 to 25, with more runs for "
            "statements that have few rows.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
    config: ConfigOption = None,
    until: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="DATE",
            help="Also work out what a refresh on every day through this date would cost. The date may be "
            "up to 1,100 days ahead.",
        ),
    ] = None,
) -> None:
    """Check the policy against the data, and forecast the errors.

    It spends nothing. Its report comes from the exact data, so it is for the owner alone.

    Without --queries, it counts each table's rows and people, the rows that have no unit or exceed
    max_rows, and the cells that are empty, do not parse or lie outside the declared limits. It shows the
    margins of typical queries, and suggests keys that would lower the noise. It also warns of sealed days
    without rows, of a weak budget, and of a ledger that disagrees with the policy. It exits with status 0
    if the data loads, even with warnings.

    With --queries, it runs the file as one session, so SET, hints and PREPARE work. If a statement fails,
    the others still run, and the exit status is that of the first failure. The other options need
    --queries.
    """
    from gateway.policy import load_policy

    if queries is not None:
        from gateway.admin.check.rehearsal import moment_on
        from gateway.cli.check_queries import check_queries

        policy = load_policy(config)
        now = moment_on(policy, today and today.date())
        check_queries(policy, queries, analyst, now, runs, format, until and until.date())
    elif analyst is not None or today or until or runs or format is not Format.TABLE:
        raise UsageError("--as, --today, --until, --runs and --format go with --queries")
    else:
        _check_data(load_policy(config))


def _check_data(policy: Policy) -> None:
    from adapters.base import EngineError
    from gateway.admin.check.fit import table_fit
    from gateway.admin.check.growth import gap_notes, growth_notes
    from gateway.admin.publish.workload import section_mistakes
    from gateway.util.progress import progress_bar

    found = _inspect(policy)
    schema = found.schema
    fits: dict[str, TableFit] = {}
    with closing(found.adapter), progress_bar("Counting", lambda: len(fits) / len(schema)):
        for name, table in schema.items():
            try:
                fits[name] = table_fit(found.adapter, schema, table)
            except EngineError as error:
                raise GatewayError(f"cannot count the rows of {name}: {error}") from None
        gaps = gap_notes(found)
    print("This report is for the owner alone: its counts are exact, and no budget pays for them.")
    if found.sealer:
        print(f"Days begin in {policy.time_zone}, and are sealed through {found.sealer.loaded}.")
    for name, table in schema.items():
        _show_table(table, fits[name], found)
    warnings = [*found.warnings, *(it for name in schema for it in _misfits(schema[name], fits[name], found))]
    warnings += section_mistakes(policy, schema, found.sealer.loaded if found.sealer else None)
    warnings += policy.timing_warnings()
    notes = [note for table in schema.values() for note in _undeclared(schema, table)]
    if not all(table.public for table in schema.values()):
        if "bounds" not in policy.analyst.model_fields_set:
            notes.append(
                'add bounds = "best" under [analyst]. Without it a query takes the declared limits as they '
                "stand, which on skewed data can mean many times the noise"
            )
        _show_margins(policy, schema)
    notes += [*found.notes, *growth_notes(policy, schema), *gaps]
    print()
    for label, texts in (("note", notes), ("warning", warnings)):
        for text in texts:
            print(f"{label}: {plain(text)}")
    if found.errors:
        raise GatewayError("\n".join(error.message for error in found.errors), hint=found.errors[0].hint)
    count = counted(len(warnings), "warning") if warnings else "no warnings"
    print(f"The policy and its data load, with {count}.")


def _show_table(table: TableSchema, fit: TableFit, found: Source) -> None:
    facts = [counted(fit.rows, "row")]
    if table.public:
        facts.append("public")
    elif table.one_row_per_unit:
        facts.append("each a different person")
    else:
        way = f"through {table.via.table}" if table.via else f"by {table.unit}"
        facts[0] += (
            f" of {counted(fit.people or 0, 'person', 'people')} ({way}), at most {fit.most_rows:,} each"
        )
        if fit.heavy_people is not None:
            facts.append(f"{fit.heavy_people:,} over max_rows = {table.max_rows:,}")
        if table.name in found.without_unit:
            facts.append(f"{counted(found.without_unit[table.name], 'row')} without a unit")
    if table.time:
        facts.append(f"grows by {table.time}")
    print("\n" + plain(f"{table.name}: {'; '.join(facts)}"), end="\n\n")
    unfit = {it.column: it.count for it in found.findings.get(table.name, ()) if it.unfit}
    if fit.columns:
        print_table(
            ("column", "type", "declared", "empty", "unparsed", "below min", "above max", "not listed"),
            (
                _column_row(it.column, it.nulls, unfit, (it.below, it.above, it.unlisted))
                for it in fit.columns
            ),
        )


def _column_row(
    column: ColumnSchema, nulls: int, unfit: Mapping[str, int], outside: tuple[int | None, ...]
) -> list[str]:
    from gateway.policy.columns import type_name

    def bound(value: object) -> str:
        if column.type.clock:
            return str(value).partition(" ")[2]
        if isinstance(value, float):
            return f"{value:,.15g}"
        return f"{value:,}" if type(value) is int else str(value)

    low, high = ("" if value is None else bound(value) for value in (column.low, column.high))
    limits = f"{low} to {high}" if low and high else f"from {low}" if low else f"up to {high}" if high else ""
    unparsed = unfit.get(column.name, 0)
    counts = ("" if count is None else f"{count:,}" for count in (nulls - unparsed, unparsed, *outside))
    declared = counted(len(column.values), "value") if column.values else limits
    return [column.name, "timestamptz" if column.always_zoned else type_name(column.type), declared, *counts]


def _misfits(table: TableSchema, fit: TableFit, found: Source) -> Iterator[str]:
    from gateway.barrier import DEFAULT_ROWS, TEXT_BYTES

    if fit.heavy_people:
        yield (
            f"{table.name}: {counted(fit.heavy_people, 'person has', 'people have')} more than max_rows, "
            f"so a count of all rows falls short by {fit.excess_rows:,}"
        )
    is_timed = not table.public and found.policy.server.timing == "private"
    if is_timed and not table.max_rows and (fit.most_rows or 0) > DEFAULT_ROWS:
        yield (
            f"{table.name}: one person has {fit.most_rows:,} rows, and without max_rows "
            f"private timing covers only {DEFAULT_ROWS} in full"
        )
    told = {it.column for it in found.findings.get(table.name, ()) if it.unlisted}
    for it in fit.columns:
        name = f"{table.name}.{it.column.name}"
        if it.column.name == table.time:
            yield from (
                [f"{name}: {counted(it.below, 'row')} before its min, and never read"] if it.below else []
            )
        elif not table.public and (outside := (it.below or 0) + (it.above or 0)):
            effect = "clamped to them in aggregates" if it.column.type.is_number else "missing from groups"
            yield f"{name}: {counted(outside, 'value')} outside the bounds, and {effect}"
        if it.unlisted and it.column.name not in told:
            yield f"{name}: {counted(it.unlisted, 'cell')} outside the declared values"
        if it.column.name == table.time and it.nulls:
            yield f"{name}: {counted(it.nulls, 'row has', 'rows have')} no time, and so will never be sealed"
        elif it.column.not_null and it.nulls:
            yield f"{name}: {counted(it.nulls, 'NULL')} despite not_null, which skews count and avg"
        if it.long and is_timed:
            yield (
                f"{name}: {counted(it.long, 'text')} of more than {TEXT_BYTES} bytes, which private timing "
                "does not cover in full; remove the column if analysts do not need it"
            )
        if it.holds_total:
            yield f"{name}: one value is the sum of all others; if its row is a total, remove it"


def _undeclared(schema: Schema, table: TableSchema) -> Iterator[str]:
    from gateway.policy.schema import identifying_columns

    if table.public:
        return
    if table.max_rows is None:
        yield f"{table.name} has no max_rows, so each query spends part of its price to find a limit"
    keys = identifying_columns(schema, table)
    columns = [column for column in table.columns if column.name not in keys]
    if loose := [it.name for it in columns if it.type.is_number and None in (it.low, it.high)]:
        yield f"{table.name}: without min and max, a sum or an average is less accurate: {', '.join(loose)}"


def _show_margins(policy: Policy, schema: Schema) -> None:
    from gateway.admin.check.expected_errors import expected_errors
    from gateway.ledger import cap_of
    from gateway.users import analyst_budget

    budget = analyst_budget(policy)
    queries = counted(budget.queries, "query", "queries")
    print(f"\nA new analyst has epsilon {float(budget.epsilon):g} for {queries}. Expect these margins:\n")
    is_timed = policy.server.timing == "private"
    print_table(("query", "95% margin"), expected_errors(schema, budget, cap_of(policy), is_timed=is_timed))
    if policy.analyst.bounds != "declared":
        print("\nThese assume the declared limits. A query that finds tighter ones can do far better.")
    print("\nFor the errors of your own statements, add --queries FILE.sql.")


def _inspect(policy: Policy) -> Source:
    """The source, with warnings and notes about the ledger added. No ledger is made."""
    from accountant import Accountant, LedgerError, LedgerMissing
    from accountant.records import CAP
    from accountant.summary import summarise
    from gateway.ledger import disagreements
    from gateway.sources.snapshot import inspect_source

    try:
        with Accountant.open(policy.ledger) as accountant:
            differences = disagreements(accountant, policy)
            unspent = not summarise(accountant.book).accounts[CAP].share_spent
            found = inspect_source(policy, accountant)
        found.warnings += [
            f"{it}; nothing is served until you run `gateway policy apply`" for it in differences
        ]
    except LedgerError as error:
        found, unspent = inspect_source(policy), isinstance(error, LedgerMissing)
        if not unspent:
            found.warnings.append(f"the ledger was not checked: {error}")
    found.notes += _rule_advice(policy) if unspent else []
    return found


def _rule_advice(policy: Policy) -> list[str]:
    from gateway.admin.check.expected_errors import better_rule
    from gateway.ledger import cap_of
    from gateway.users import analyst_budget

    if not (better := better_rule(analyst_budget(policy), cap_of(policy))):
        return []
    rule, ratio = better
    note = f'budget.composition = "{rule}" would make the margin of a count {1 - ratio:.0%} smaller'
    if rule in ("advanced", "basic") and cap_of(policy).supports_gaussian:
        note += ", but allows no Gaussian noise, which is better for people with many rows"
    return [f"{note}. The rule can be changed until something is spent"]
