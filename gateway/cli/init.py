"""`gateway init`: a first policy, drafted from the data."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.common import ConfigOption, program
from gateway.cli.output import plain, print_table, tell
from gateway.errors import UsageError
from gateway.util.figures import counted, rough_percent

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from adapters.reading import Reading, Undecided
    from gateway.admin.draft.model import DraftTable, Survey

_CELL_CHARACTERS = 24


def init(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE_OR_URL",
            help="A CSV or Parquet file, a workbook, a folder of them, a DuckDB file or a postgresql:// URL.",
        ),
    ],
    unit: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="The column that identifies a person. Write TABLE.COL if several tables have a column of "
            "that name with different meanings, such as id.",
        ),
    ] = None,
    one_row_per_unit: Annotated[
        bool,
        typer.Option("--one-row-per-unit", help="Declare that each row of each table is a different person."),
    ] = False,
    max_rows: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=10**9,
            metavar="N",
            help="Set max_rows, the number of one person's rows that count in full. Without this option, "
            "the draft only suggests a number.",
        ),
    ] = None,
    public: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TABLE",
            help="A table that needs no protection. No table is public unless you name it. May be repeated.",
        ),
    ] = None,
    time: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[TABLE.]COL",
            help="The date or timestamp column by which a table grows, in every table that has it or in "
            'one. The draft then has seal_after = "2 hours". May be repeated.',
        ),
    ] = None,
    read: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[TABLE.]KEY=VALUE",
            help="Say how the files, or one table's files, are written, as in dates=day-first, "
            "separator=tab, encoding=cp1251 or missing=NA,-999. TABLE.COL.missing=N applies to one "
            "column. May be repeated.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the policy if there is one.")] = False,
    config: ConfigOption = None,
) -> None:
    """Draft a policy from your data.

    It shows how it reads the first rows, and writes a commented policy once that has loaded with its data.
    At a terminal, it asks about anything that the options leave open. Elsewhere it exits with status 2, and
    names the option to add.

    Each file, sheet, subfolder of Parquet files, or table or view of a database becomes a table. A file's
    table is named after the file, in lower case and with _ for spaces and punctuation. From PostgreSQL it
    takes the tables on the role's search path, and looks at the first 200,000 rows of each. It leaves the
    password out of the policy, so put that in PGPASSWORD.

    A table without the unit column is linked to one that has it, by a foreign key or by a name such as
    visit_id for visits.id. A table with no such link is commented out. A file's column gets the type that
    fits at least 90% of its cells, but codes with leading zeros stay text.

    Suggested limits come from private rows, so they are written as comments, in a file that only you can
    read. Bounds are rounded outward, a value is listed only if 10 people have it, and max_rows is the
    lowest round number that cuts at most 0.1% of the rows.
    """
    from gateway.admin.draft.markers import note_markers
    from gateway.admin.draft.render import render_policy
    from gateway.admin.draft.suggest import suggest
    from gateway.admin.draft.times import choose_times
    from gateway.policy.load import policy_path

    target = policy_path(config)
    if one_row_per_unit and (unit or max_rows):
        raise UsageError("--one-row-per-unit goes with neither --unit nor --max-rows")
    if not target.parent.is_dir():
        raise UsageError(f"there is no folder {target.parent} in which to write the policy")
    if target.exists() and os.path.exists(source) and target.samefile(source):
        raise UsageError(f"{source} cannot be both the data and the policy")
    if os.path.lexists(target) and not force:
        force = _at_terminal() and typer.confirm(plain(f"{target} exists. Replace it?"))
        if not force:
            raise _exists(target)
    readings = _Readings(read or ())
    with _survey(source, target.parent, readings) as survey:
        readings.require_used(survey)
        for table in survey.tables:
            _show(table)
        _choose_protection(survey, unit, one_row_per_unit, public or ())
        for table in survey.tables:
            table.max_rows = max_rows if table.unit or table.via else None
        suggest(survey)
        choose_times(survey, [name.strip() for names in time or () for name in names.split(",")])
        note_markers(survey)
    warnings = _write(target, render_policy(survey), source, replace=force)
    _conclude(survey, warnings, target, config)


def _at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def _exists(target: Path) -> UsageError:
    return UsageError(f"{target} exists", hint="Name another file with --config, or replace it with --force.")


class _Readings:
    """The --read options, and the owner's answers where they leave something open."""

    def __init__(self, options: Sequence[str]) -> None:
        self._by_table: dict[str, dict[str, Any]] = {}
        self._by_column: dict[tuple[str, str], tuple[str, ...]] = {}  # markers of missing values
        for option in options:
            name, equals, text = option.partition("=")
            if not equals:
                raise UsageError(f'--read {option}: expected KEY=VALUE, as in "dates=day-first"')
            table, _, key = name.strip().removeprefix("read.").rpartition(".")
            table, dot, column = table.lower().partition(".")
            if not dot:
                self._by_table.setdefault(table, {})[key] = _setting(key, text)
            elif key == "missing":
                self._by_column[table, " ".join(column.split())] = _setting(key, text)
            else:
                raise UsageError(f"--read {option}: only missing can be given for one column")

    def given(self, table: str) -> Reading:
        from adapters.reading import Reading

        return Reading(**self._by_table.get("", {}) | self._by_table.get(table, {}))

    def given_missing(self, table: str, column: str) -> tuple[str, ...] | None:
        return self._by_column.get((table, column.lower()))

    def means_missing(self, table: str, columns: Sequence[str], marker: str) -> bool | None:
        from gateway.admin.draft.markers import described

        if not _at_terminal():
            return None
        print(plain(f"{described(table, columns, marker)}."))
        return typer.confirm("Does that mark a missing value?", default=True)

    def decide(self, table: str, ambiguity: Undecided) -> Any:
        choices = [
            str(choice).lower() if isinstance(choice, bool) else str(choice) for choice in ambiguity.choices
        ]
        if not _at_terminal():
            options = " or ".join(f"--read {shlex.quote(f'{ambiguity.setting}={it}')}" for it in choices)
            raise UsageError(str(ambiguity), hint=f"Run the command again with {options}")
        print(plain(f"{ambiguity}."))
        while True:
            try:
                return _setting(
                    ambiguity.setting, typer.prompt(plain(f"{ambiguity.setting} ({' or '.join(choices)})"))
                )
            except UsageError as error:
                tell("error", error.message)

    def require_used(self, survey: Survey) -> None:
        for table in self._by_table:
            if table:
                _named_table(survey, table, "--read")
        for table, column in self._by_column:
            if not _named_table(survey, table, "--read").find(column):
                raise UsageError(f'--read: the table {table} has no column "{column}"')


def _setting(key: str, text: str) -> Any:
    from gateway.policy.load import read_setting

    value: object = {"tab": "\t", "\\t": "\t"}.get(text, text) if key == "separator" else text
    if key == "missing":
        value = [marker for marker in text.split(",") if marker]
    elif key == "short_rows":
        value = {"true": True, "false": False}.get(text, text)
    elif key != "sheet" and re.fullmatch(r"[0-9]{1,9}", text):
        value = int(text)
    return read_setting(key, value)


def _survey(source: str, folder: Path, readings: _Readings) -> AbstractContextManager[Survey]:
    from gateway.admin.draft.local import survey_local
    from gateway.admin.draft.postgres import survey_postgres

    if source.startswith(("postgresql://", "postgres://")):
        return survey_postgres(source)
    if url := re.match(r"[A-Za-z][\w+.-]+://", source):
        raise UsageError(f"cannot draft a policy from {url[0]}; expected a path or a postgresql:// URL")
    return survey_local(Path(source).expanduser(), folder, readings)


def _show(table: DraftTable) -> None:
    from gateway.policy.columns import type_name

    def short(cell: object) -> str:
        text = "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)
        return text if len(text) <= _CELL_CHARACTERS else f"{text[: _CELL_CHARACTERS - 3]}..."

    origin = f", from {table.file}" if table.file else ""
    print(plain(f"The table {table.name}{origin}, starts like this:"), end="\n\n")
    # One line for each column, since a wide table would wrap.
    rows = table.preview
    print_table(
        ("column", "type", *(f"row {number}" for number in range(1, len(rows) + 1))),
        (
            (column.name, type_name(column.type), *(short(row[place]) for row in rows))
            for place, column in enumerate(table.columns)
        ),
    )
    print()


def _named_table(survey: Survey, name: str, option: str) -> DraftTable:
    if (table := survey.table(name)) is None:
        known = ", ".join(table.name for table in survey.tables)
        raise UsageError(f'{option}: there is no table "{name}"', hint=f"The tables are {known}.")
    return table


def _choose_protection(survey: Survey, unit: str | None, by_row: bool, public: Sequence[str]) -> None:
    from gateway.admin.draft.units import candidates, protect_rows, protect_unit

    for name in (name.strip() for names in public for name in names.split(",")):
        _named_table(survey, name, "--public").public = True
    if by_row:
        protect_rows(survey)
    elif unit is not None:
        protect_unit(survey, unit)
    elif not all(table.public for table in survey.tables):
        likely = candidates(survey)
        perhaps = f" (perhaps {' or '.join(likely)})" if likely else ""
        if not _at_terminal():
            raise UsageError(
                "say who is protected",
                hint=f"Add --unit with the column that identifies a person{perhaps},\n"
                "or --one-row-per-unit if nobody has two rows.",
            )
        print(plain(f"Who is protected? Name the column that identifies a person{perhaps},"))
        print("or type - if each row is a different person.")
        while not any(table.private for table in survey.tables):
            answer = typer.prompt("Column").strip()
            try:
                protect_rows(survey) if answer == "-" else protect_unit(survey, answer)
            except UsageError as error:
                tell("error", "\n".join(filter(None, (error.message, error.hint))))
        print()


def _write(target: Path, text: str, source: str, *, replace: bool) -> list[str]:
    """Write the policy atomically, and only once it has loaded with its data. Returns the warnings."""
    from gateway.policy import load_policy
    from gateway.sources.snapshot import open_source

    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        try:
            policy = load_policy(Path(name))
            if policy.source_url:  # the draft's own lacks the password
                policy = dataclasses.replace(policy, source_url=source)
            opened = open_source(policy)
            opened.adapter.close()
        except UsageError as error:
            message = error.message.replace(f"{name}: ", "")
            raise UsageError(f"the draft does not load: {message}", hint=error.hint) from None
        if not replace:
            try:
                os.link(name, target)
                return opened.warnings
            except OSError:  # it exists by now, or the file system has no links
                if os.path.lexists(target):
                    raise _exists(target) from None
        os.replace(name, target)
        return opened.warnings
    finally:
        Path(name).unlink(missing_ok=True)


def _cuts(survey: Survey) -> Iterator[tuple[str, str, str, str]]:
    from gateway.admin.draft.render import written

    for table in survey.tables:
        if limit := table.max_rows or table.suggested_max_rows:
            yield table.name, f"max_rows = {limit}", rough_percent(table.rows_cut), "the rows"
        for column in table.columns:
            if column.cut is None:
                continue
            name, cut, facts = column.name, rough_percent(column.cut), column.suggested
            if isinstance(values := facts.get("values"), tuple):
                yield table.name, f"{name} among {counted(len(values), 'value')}", cut, f"the rows by {name}"
            else:
                bounds = f"{name} from {written(facts['min'])} to {written(facts['max'])}"
                yield table.name, bounds, cut, f"the total of {name}"


def _growth_offer(survey: Survey) -> Iterator[str]:
    times = [f"{it.name}.{it.suggested_time}" for it in survey.tables if it.suggested_time]
    if times and not any(table.time for table in survey.tables):
        yield "If the data grows every day, name its time column, so that dashboards pay only for new days:"
        options = " ".join(f"--time {shlex.quote(name)}" for name in times)
        yield from (f"remove the # from seal_after and time in the policy, or add {options}.", "")


def _conclude(survey: Survey, warnings: Sequence[str], target: Path, config: Path | None) -> None:
    from gateway.admin.check.names import as_typed

    def protects(table: DraftTable) -> str:
        if table.via:
            return f"the unit of its row in {table.via.table}, by {table.via.column}"
        if table.private:
            return f"each {table.unit or 'row'}"
        return "nobody: it is public" if table.public else "left out: no key leads to a person (see --public)"

    print_table(("table", "protects"), ((table.name, protects(table)) for table in survey.tables))
    print()
    if cuts := list(_cuts(survey)):
        print_table(("table", "limit", "would cut", "of"), cuts)
        print()
    for label, texts in (("note", survey.notes), ("warning", warnings)):
        for text in texts:
            print(f"{label}: {plain(text)}")
    option = (
        "" if config is None and not os.environ.get("GATEWAY_CONFIG") else f" -c {shlex.quote(str(target))}"
    )
    first = next((table for table in survey.tables if table.private), survey.tables[0])
    gateway = program()
    lines = [
        *[""] * bool(survey.notes or warnings),
        *_growth_offer(survey),
        f"Wrote {target}. Its comments hold bounds and values seen in the data, so only you can read it.",
        "Open it, and remove the # from those that are no secret. Then:",
        "",
        f"  {gateway} check{option}",
        f"  {gateway} user add alice{option}",
        f"  {gateway} query {shlex.quote(f'SELECT count(*) FROM {as_typed(first.name)}')} --as alice{option}",
        f"  {gateway} serve{option}",
    ]
    print(*map(plain, lines), sep="\n")
