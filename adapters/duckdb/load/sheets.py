"""CSV files and workbooks: sources in which every cell is text."""

from __future__ import annotations

import re
import shutil
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from adapters.base import SourceError
from adapters.duckdb.cells import literal, matches
from adapters.duckdb.load.origins import Origin, exactly, run_tracked, share_done
from adapters.duckdb.load.plain import SPACE_CLASS
from adapters.files.delimited import TOTALS, CsvFile, LineNumbers, RegularCopy, count_regular_rows
from adapters.files.layout import find_layout, name_key
from adapters.files.locate import FileFormat, format_of
from adapters.files.text import MAX_ROW_BYTES, TextFile, detect_encoding
from adapters.files.workbook import convert_workbook
from adapters.live import SourceColumn
from adapters.progress import Progress
from adapters.reading import Reading, Undecided
from adapters.types import TEXT


@dataclass
class Staged:
    """Where the staged rows came from, and what was left out."""

    warnings: list[str]
    starts: list[int] = field(default_factory=list)
    files: list[tuple[str, LineNumbers]] = field(default_factory=list)
    rows: int = 0

    def place(self, row: int, *, named: bool = False) -> str:
        index = bisect_right(self.starts, row) - 1
        name, lines = self.files[index]
        line = f"line {lines.of(row - self.starts[index]):,}"
        return f"{line} of {name}" if named or len(self.files) > 1 else line


class TextFiles(Origin):
    has_types = False

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        paths: Sequence[Path],
        reading: Reading,
        names: Collection[str],
        scratch: Path,
        progress: Progress,
    ) -> None:
        """`names` are the columns that the policy expects, by which the header is known."""
        self._connection = connection
        self.progress = progress
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.reading = reading
        self._warnings: list[str] = []
        self._texts = [path for path in paths if format_of(path) is not FileFormat.WORKBOOK]
        # One encoding for all the CSV files. If none fits, reading as UTF-8 finds the line at fault.
        self.encoding = (reading.encoding or detect_encoding(self._texts) or "utf-8") if self._texts else None
        self._found_extra_rows = False
        self._files = [self._open(path, names) for path in paths]
        self.layout = self._files[0].layout
        self.label = self._files[0].text.label
        self.columns = [SourceColumn(name, "VARCHAR", TEXT) for name in self.layout.header]

    def _open(self, path: Path, names: Collection[str]) -> CsvFile:
        if self.encoding and format_of(path) is not FileFormat.WORKBOOK:
            text = TextFile(path, self.encoding, table=self._texts)
            return CsvFile(text, find_layout(text, self.reading, names), self.reading)
        with self.progress(f"Opening {path.name}", lambda: None):
            sheets, warnings = convert_workbook(path, self.reading, Path(tempfile.mkdtemp(dir=self.folder)))
        self._warnings += warnings
        reading = replace(self.reading, separator=",")
        files = {}
        for sheet, csv in sheets.items():
            text = TextFile(csv, "utf-8", f"{path} (sheet {sheet.replace('/', ' ')})")
            files[sheet] = CsvFile(text, find_layout(text, reading, names), reading)
        wanted = set(map(name_key, names))
        fitting = [name for name in files if wanted <= set(map(name_key, files[name].layout.header))]
        if len(fitting := fitting or list(files)) > 1:
            raise Undecided(f"{path} has several sheets", "sheet", *fitting)
        return files[fitting[0]]

    def as_read(self) -> Reading:
        """The settings with which the rows were staged, for a draft to pin."""
        return replace(
            self.reading,
            encoding=self.encoding,
            separator=self.layout.separator if self._texts else None,
            header_line=self.layout.header_line,
            extra_rows=self.reading.extra_rows or ("drop" if self._found_extra_rows else None),
        )

    def stage(self, table: str, wanted: Sequence[SourceColumn], select: Callable[[str], str]) -> Staged:
        """Create the table from `select`, which gets a relation with the wanted cells as c0, c1 and so on."""
        nothing = ", ".join(["1", *(f"NULL::VARCHAR AS c{place}" for place in range(len(wanted)))])
        self._connection.execute(
            f"CREATE OR REPLACE TABLE {table} AS {select(f'(SELECT {nothing})')} LIMIT 0"
        )
        staged = Staged(list(self._warnings))
        for file in self._files:
            name, layout = Path(file.text.label).name, file.layout
            insert = _Insert(self._connection, table, file, self._places(file, wanted), select)
            lines = LineNumbers(layout.header_line + 1)
            with self.progress(f"Loading {name}", self.share_done):
                rows = count_regular_rows(file)
                loaded = rows is not None and insert.original(rows)
            if rows is None or not loaded:
                copy = self._insert_copy(file, insert, name)
                rows, lines = copy.rows, copy.lines
                staged.warnings += copy.warnings
            if layout.titles:
                staged.warnings.append(
                    f"the lines above the header of {name} are left out; "
                    f"read.header_line = {layout.header_line} confirms that"
                )
            if layout.units_row and file.reading.skip_rows is None:
                staged.warnings.append(
                    f"the row below the header of {name} looks like units of measure, but is read as data; "
                    "read.skip_rows = 1 leaves it out, and 0 confirms that it is data"
                )
            staged.starts.append(staged.rows)
            staged.files.append((name, lines))
            staged.rows += rows
        return staged

    def share_done(self) -> float | None:
        return share_done(self._connection)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _places(self, file: CsvFile, wanted: Sequence[SourceColumn]) -> list[int]:
        header = file.layout.header
        if header == self.layout.header:
            return [header.index(column.name) for column in wanted]
        keys = [name_key(name) for name in header]
        if odd := next((column for column in wanted if keys.count(name_key(column.name)) != 1), None):
            raise SourceError(
                f'{file.text.label} has another header than {self.label}: expected one column "{odd.name}"'
            )
        return [keys.index(name_key(column.name)) for column in wanted]

    def _insert_copy(self, file: CsvFile, insert: _Insert, name: str) -> RegularCopy:
        copy, path = RegularCopy(file), self.folder / "regular.csv"
        try:
            with self.progress(f"Tidying {name}", lambda: file.text.fraction_read):
                copy.write(path)
            with self.progress(f"Loading {name}", self.share_done):
                if not insert.copy(path, copy.rows):
                    raise SourceError(
                        f"{file.text.label} has a row longer than the limit of {MAX_ROW_BYTES:,} bytes"
                    )
        finally:
            path.unlink(missing_ok=True)
        self._found_extra_rows |= copy.found_extra_rows
        return copy


@dataclass(frozen=True)
class _Insert:
    """Adds a file's rows, provided that DuckDB finds just as many as expected."""

    connection: duckdb.DuckDBPyConnection
    table: str
    file: CsvFile
    places: Sequence[int]
    select: Callable[[str], str]

    def original(self, expected: int) -> bool:
        """Insert from the file itself. False also if a row may be empty, a total or a header."""
        text, layout = self.file.text, self.file.layout
        first = f"coalesce({', '.join(f'f{place}' for place in range(len(layout.header)))})"
        name = r"\s+".join(map(re.escape, next(filter(None, layout.header)).split()))
        suspect = matches(first, f"(?i)[{SPACE_CLASS}]*(?:{TOTALS}|{name}|)[{SPACE_CLASS}]*")
        guard = (
            f"WHERE CASE WHEN ascii({first}) BETWEEN 48 AND 57 OR NOT {suspect} THEN true "
            "ELSE error('irregular') END"
        )
        options = (
            f"delim = {literal(layout.separator)}, skip = {layout.header_line - 1}, "
            f"compression = '{'gzip' if text.gzipped else 'none'}'"
        )
        return self._run(text.path, options, guard, expected)

    def copy(self, path: Path, expected: int) -> bool:
        return self._run(path, "delim = ',', compression = 'none'", "", expected)

    def _run(self, path: Path, options: str, guard: str, expected: int) -> bool:
        fields = {f"f{place}": "VARCHAR" for place in range(len(self.file.layout.header))}
        cells = ", ".join(["1", *(f"f{field} AS c{place}" for place, field in enumerate(self.places))])
        rows = (
            f"(SELECT {cells} FROM read_csv({exactly(path)}, auto_detect = false, header = true, "
            f"strict_mode = true, quote = '\"', escape = '\"', hive_partitioning = false, {options}, "
            f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {4 * MAX_ROW_BYTES}, "
            f"columns = {fields}) {guard})"
        )
        self.connection.begin()
        try:
            complete = run_tracked(self.connection, f"INSERT INTO {self.table} {self.select(rows)}") == (
                expected,
            )
        except duckdb.InvalidInputException:
            complete = False
        self.connection.execute("COMMIT" if complete else "ROLLBACK")
        return complete
