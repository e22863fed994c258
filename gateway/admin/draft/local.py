"""Surveying a file, a folder or a DuckDB file."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from adapters.base import SourceError
from adapters.duckdb.adapter import DuckDBAdapter
from adapters.duckdb.cells import quote
from adapters.duckdb.load.detect import Detected
from adapters.duckdb.load.origins import SOURCE, Origin
from adapters.duckdb.load.sheets import TextFiles
from adapters.duckdb.load.specs import ColumnSpec, TableSpec
from adapters.files.ambiguities import likely_first_year
from adapters.files.layout import name_key
from adapters.files.locate import FileFormat, format_of
from adapters.files.spelling import Remark
from adapters.files.text import WESTERN
from adapters.live import SourceColumn
from adapters.reading import DAY_FIRST, MONTH_FIRST, Reading, Undecided
from adapters.tree import ROW_ID
from gateway.admin.draft.model import PREVIEW_ROWS, DraftColumn, DraftTable, Survey
from gateway.errors import GatewayError, UsageError
from gateway.policy.schema import Via
from gateway.util.progress import progress_bar


class Owner(Protocol):
    """What the owner says about reading the files, by an option or when asked."""

    def given(self, table: str) -> Reading: ...

    def given_missing(self, table: str, column: str) -> tuple[str, ...] | None: ...

    def decide(self, table: str, ambiguity: Undecided) -> Any: ...

    def means_missing(self, table: str, columns: Sequence[str], marker: str) -> bool | None:
        """None if there is nobody to ask."""


TOLERANCE = 0.1  # the share of a column's cells that may be out of its type's domain
_SUFFIXES = re.compile(r"(\.(csv|tsv|tab|psv|parquet|xlsx|xlsm|xlsb|xls|ods|duckdb|ddb))(\.gz)?$", re.I)


@contextmanager
def survey_local(path: Path, folder: Path, owner: Owner) -> Iterator[Survey]:
    """`folder` is where the policy will be."""
    if not path.exists():
        raise UsageError(f"there is no file or folder {path}")
    try:
        with closing(DuckDBAdapter(progress=progress_bar)) as adapter:
            finder = _Finder(adapter, folder, owner)
            if path.is_dir():
                finder.add_folder(path)
            else:
                finder.add_file(path)
            if not finder.survey.tables:
                hint = "\n".join(finder.survey.notes) or "Expected CSV, Parquet, a workbook or a DuckDB file."
                raise GatewayError(f"{path} holds no table that can be read", hint=hint)
            yield finder.survey
    except SourceError as error:
        raise GatewayError(str(error)) from None


class _Finder:
    def __init__(self, adapter: DuckDBAdapter, folder: Path, owner: Owner) -> None:
        self._adapter = adapter
        self._folder = folder
        self._owner = owner
        self.survey = Survey(adapter.owner_rows)

    def add_folder(self, path: Path) -> None:
        entries = [entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "~$"))]
        # A database's tables cannot be renamed, so they get their names first.
        for entry in sorted(entries, key=lambda entry: entry.suffix not in (".duckdb", ".ddb")):
            with self._skipping(entry.name):
                if entry.is_dir() and any(entry.rglob("*.parquet")):
                    self._add_table(entry.name, f"{glob.escape(self._relative(entry))}/**/*.parquet")
                elif entry.is_file() and _SUFFIXES.search(entry.name):
                    self.add_file(entry)
                elif not entry.name.startswith(("gateway.toml", "ledger.db")):
                    self.survey.notes.append(f"{entry.name} is left out: its name is not that of a data file")

    def add_file(self, path: Path) -> None:
        stem = _SUFFIXES.sub("", path.name) if _SUFFIXES.search(path.name) else path.stem
        if format_of(path) is FileFormat.DUCKDB:
            self._add_database(path)
            return
        try:
            self._add_table(stem, self._relative(path))
        except Undecided as several:
            for sheet in map(str, several.choices):
                with self._skipping(f"the sheet {sheet}"):
                    self._add_table(sheet, self._relative(path), sheet)

    @contextmanager
    def _skipping(self, what: str) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            self.survey.notes.append(f"{what} is left out: {error}")

    def _relative(self, path: Path) -> str:
        relative = Path(os.path.relpath(path.parent.resolve() / path.name, self._folder.resolve()))
        text = (path.absolute() if relative.parts[:2] == ("..", "..") else relative).as_posix()
        return f"./{text}" if text.startswith("~") else text

    def _add_database(self, path: Path) -> None:
        if self.survey.source:
            raise SourceError("a policy has one database")
        self._adapter.attach(path)
        self.survey.source = self._relative(path)
        here = f"WHERE database_name = '{SOURCE[1:-1]}'"
        names = self.survey.rows(
            f"SELECT table_name FROM duckdb_tables() {here} "
            f"UNION SELECT view_name FROM duckdb_views() {here} AND NOT internal ORDER BY 1"
        )
        keys = self.survey.rows(
            "SELECT table_name, constraint_column_names[1], referenced_table, referenced_column_names[1] "
            f"FROM duckdb_constraints() {here} AND constraint_type = 'FOREIGN KEY' "
            "AND len(constraint_column_names) = 1 ORDER BY constraint_index"
        )
        for name in (str(row[0]) for row in names):
            with self._skipping(f"the table {name}"):
                table = self._typed_table(name, self._adapter.open_table(name))
                table.references = [Via(*map(str, key[1:])) for key in keys if key[0] == name]
                self._keep(table)

    def _add_table(self, stem: str, file: str, sheet: str | None = None) -> None:
        name = re.sub(r"\W+", "_", stem).strip("_").lower() or "data"
        name = base = f"t_{name}" if name[0].isdigit() else name
        for number in range(2, len(self.survey.tables) + 3):
            name = f"{base}_{number}" if self.survey.table(name) else name
        reading = self._owner.given(name)
        reading = replace(reading, sheet=sheet or reading.sheet)
        answers: dict[str, bool | None] = {}  # whether each marker means a missing value
        missing: dict[str, tuple[str, ...]] = {}  # by column
        while True:
            try:
                origin = self._adapter.open_files(self._folder, file, reading, ())
                if not isinstance(origin, TextFiles):
                    table = self._typed_table(name, origin)
                    break
                columns = self._usable(name, origin)
                _require_header(origin)
                if origin.layout.units_row and reading.skip_rows is None:
                    self.survey.notes.append(
                        f"{name}: the row below the header is taken for units (skip_rows)"
                    )
                    reading = replace(reading, skip_rows=1)
                    continue
                given = {it.name: self._owner.given_missing(name, it.name) for it in columns}
                missing = {column: it for column, it in given.items() if it is not None} | missing
                detected = self._adapter.detect(origin, columns, TOLERANCE, missing)
                if marked := self._ask_about_markers(name, columns, detected, answers):
                    for column, marker in marked.items():
                        missing[column] = (*missing.get(column, reading.missing or ()), marker)
                    continue
                settled = _settled(reading, detected)
                if settled.decimal != reading.decimal and _says(detected, *_EITHER_MARK):
                    reading = replace(reading, decimal=settled.decimal)  # 1.234 may now be whole
                    continue
                table = self._text_table(name, origin, settled, columns, detected, missing)
                for drafted, found in zip(table.columns, detected, strict=True):
                    drafted.marker = None if answers.get(found.marker or "") is False else found.marker
                break
            except Undecided as ambiguity:
                if ambiguity.setting == "sheet" and reading.sheet is None:
                    raise
                reading = replace(reading, **{ambiguity.setting: self._owner.decide(name, ambiguity)})
        table.file = file
        self._keep(table)

    def _ask_about_markers(
        self,
        name: str,
        columns: Sequence[SourceColumn],
        detected: Sequence[Detected],
        answers: dict[str, bool | None],
    ) -> dict[str, str]:
        """The columns whose marker is now known to mean a missing value. Each marker is asked about once."""
        markers = {it.name: found.marker for it, found in zip(columns, detected, strict=True) if found.marker}
        new = [marker for marker in dict.fromkeys(markers.values()) if marker not in answers]
        for marker in new:
            holders = [column for column in markers if markers[column] == marker]
            answers[marker] = self._owner.means_missing(name, holders, marker)
        return {column: marker for column, marker in markers.items() if marker in new and answers[marker]}

    def _usable(self, name: str, origin: Origin) -> list[SourceColumn]:
        keys = [name_key(column.name) for column in origin.columns]
        usable = []
        for place, (column, key) in enumerate(zip(origin.columns, keys, strict=True), 1):
            if not key or key == ROW_ID or not column.name.isprintable():
                cause = f"column {place} is left out, for lack of a usable name"
            elif keys.count(key) > 1:
                cause = f'column {place} is left out, since another is also named "{column.name}"'
            elif column.type is None:
                cause = f"{column.name} is left out, since {column.engine_type} is not supported"
            else:
                usable.append(column)
                continue
            if (note := f"{name}: {cause}") not in self.survey.notes:
                self.survey.notes.append(note)
        if not usable:
            raise SourceError(f"{origin.label} has no column that can be used")
        return usable

    def _typed_table(self, name: str, origin: Origin) -> DraftTable:
        specs = [ColumnSpec(it.name.strip(), it, it.type) for it in self._usable(name, origin) if it.type]
        self._adapter.load(TableSpec(name, origin, specs))
        return DraftTable(
            name, quote(name), [DraftColumn(it.name, it.type, has_zone=it.source.has_zone) for it in specs]
        )

    def _text_table(
        self,
        name: str,
        origin: TextFiles,
        reading: Reading,
        sources: Sequence[SourceColumn],
        detected: Sequence[Detected],
        missing: Mapping[str, tuple[str, ...]],
    ) -> DraftTable:
        columns = [
            DraftColumn(
                source.name,
                found.type,
                is_code=found.is_code,
                dates=None if reading.dates else _style([found]),
                missing=missing.get(source.name),
            )
            for source, found in zip(sources, detected, strict=True)
        ]
        specs = [
            ColumnSpec(
                column.name,
                source,
                column.type,
                (),
                replace(
                    reading,
                    dates=reading.dates or column.dates,
                    missing=missing.get(source.name, reading.missing),
                ),
            )
            for column, source in zip(columns, sources, strict=True)
        ]
        findings = self._adapter.load(TableSpec(name, origin, specs)).findings
        for column in columns:
            column.has_out_of_domain = any(it.unfit and it.column == column.name for it in findings)
        if reading.first_year != origin.reading.first_year:
            self.survey.notes.append(
                f"{name}: years of two digits are taken to lie in the hundred from {reading.first_year} "
                "(first_year)"
            )
        pinned = replace(origin.as_read(), dates=reading.dates, first_year=reading.first_year)
        # Where a semicolon separates, a decimal comma may yet turn up.
        unmarked = None if pinned.separator == ";" or _says(detected, Remark.COMMA) else "."
        if pinned.encoding == WESTERN and not reading.encoding:
            self.survey.notes.append(
                f"{name} is read as {WESTERN}, which garbles text that is not Western European. "
                "For such text, name its encoding, as in --read encoding=cp1251"
            )
        if origin.layout.titles:
            self.survey.notes.append(
                f"{name}: the lines above line {pinned.header_line} are taken for a title"
            )
        if pinned.extra_rows != reading.extra_rows:
            self.survey.notes.append(f"{name}: totals or notes at the end are left out (extra_rows)")
        return DraftTable(
            name, quote(name), columns, reading=replace(pinned, decimal=reading.decimal or unmarked)
        )

    def _keep(self, table: DraftTable) -> None:
        table.preview = self.survey.rows(f"SELECT * FROM {table.relation} LIMIT {PREVIEW_ROWS}")
        if table.reading and not table.preview:
            self.survey.notes.append(f"{table.name} has no rows, so its columns are taken for text")
        self.survey.tables.append(table)


_EITHER_MARK = (Remark.POINT_OR_GROUP, Remark.COMMA_OR_GROUP)


def _require_header(origin: TextFiles) -> None:
    match origin.layout.rivals:
        case (line,):
            cause = (
                f"{origin.label}, line {line}: expected column names, found numbers or dates. "
                "Add a header line, unless this is one"
            )
            raise Undecided(cause, "header_line", line)
        case (first, second):
            cause = f"{origin.label}: the column names may be on line {first} or on line {second}"
            raise Undecided(cause, "header_line", first, second)


def _says(detected: Sequence[Detected], *remarks: Remark) -> bool:
    return any(remark in column.remarks for column in detected for remark in remarks)


def _style(detected: Sequence[Detected]) -> str | None:
    """The order of day and month, if the cells allow just one."""
    day_first, month_first = _says(detected, Remark.DAY_FIRST), _says(detected, Remark.MONTH_FIRST)
    if month_first:
        return None if day_first else MONTH_FIRST
    if _says(detected, Remark.SHORT_YEAR):  # 13/04/24 may start with its year
        return None
    return DAY_FIRST if day_first or _says(detected, Remark.DOTTED) else None


def _settled(reading: Reading, detected: Sequence[Detected]) -> Reading:
    """The reading with what the cells prove. Loading raises `Undecided` for what stays open and matters."""
    point, comma = _says(detected, Remark.POINT), _says(detected, Remark.COMMA)
    return replace(
        reading,
        decimal=reading.decimal or (None if point == comma else "." if point else ","),
        dates=reading.dates or _style(detected),
        first_year=reading.first_year
        or (likely_first_year() if _says(detected, Remark.SHORT_YEAR) else None),
    )
