"""The form of a CSV file. Nothing is guessed: a file is comma-separated UTF-8, or an error says what it is.

An engine's reader is fast, but drops rows of an irregular file in silence. So its work is accepted
only if it finds one row on each line. Any other file goes through `write_regular`, the one place that
turns what people save into what engines read.
"""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from adapters.base import SourceError

MAX_ROW_BYTES = 2_000_000
MAX_COLUMNS = 10_000
_OTHER_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars"}
_SAVE_AS = "save it as comma-separated UTF-8"


@dataclass(frozen=True, slots=True)
class CsvFile:
    path: Path
    gzipped: bool
    header: tuple[str, ...]
    padded: bool  # a space follows every comma, and is no part of the cell
    lines: int | None  # below the header, less blank ones at the end; None if the layout is irregular


@dataclass(frozen=True, slots=True)
class RegularCopy:
    rows: int
    warnings: list[str]


def inspect_csv(path: Path) -> CsvFile:
    with _open(path) as file:
        gzipped = isinstance(file, gzip.GzipFile)
        lines, uniform = _count_lines(path, file)
    with closing(_records(path)) as records:
        line, header = next(((line, row) for line, row in records if not _blank(row)), (0, []))
    _check_header(path, header)
    names = tuple(name.strip().removeprefix('"').removesuffix('"') for name in header)
    padded = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    return CsvFile(path, gzipped, names, padded, lines - 1 if uniform and line == 1 and not padded else None)


def line_naming(file: CsvFile, column: str) -> int | None:
    """The early line that looks like the real header, where a title stands above it."""
    with closing(_records(file.path)) as records:
        for line, row in islice(records, 1, 30):
            if column.lower() in (cell.strip().lower() for cell in row):
                return line
    return None


def write_regular(file: CsvFile, target: Path) -> RegularCopy:
    """Copy the rows under a header of numbers, every cell quoted. A row of the wrong width is an error."""
    width = len(file.header)
    rows = 0
    swallowing: list[int] = []
    with target.open("w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow(range(width))
        for line, row in _body(file):
            if len(row) < width or any(row[width:]):
                raise SourceError(_wrong_width(file, line, len(row)))
            if not swallowing and any("\n" in cell and cell.count(",") >= width - 1 > 0 for cell in row):
                swallowing.append(line)
            writer.writerow(row[:width])
            rows += 1
    warnings = [
        f"a quoted cell on line {line} of {file.path.name} runs on over what may be other rows; "
        "check that its quote was not left open"
        for line in swallowing
    ]
    return RegularCopy(rows, warnings)


def _body(file: CsvFile) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header. A blank line is a row only amid the cells of a lone column."""
    last_line = 0
    blank_lines = 0
    for line, row in _records(file.path, padded=file.padded):
        if _blank(row):
            blank_lines += len(file.header) == 1
            continue
        if last_line:
            yield from ((line, [""]) for _ in range(blank_lines))
            yield line, row
        last_line, blank_lines = line, 0


def _blank(row: list[str]) -> bool:
    return not row or (len(row) == 1 and not row[0].strip(" \t\x1a"))  # 1A ends a DOS file


def _wrong_width(file: CsvFile, line: int, found: int) -> str:
    width = len(file.header)
    if width == 1:
        advice = "Remove any title above the header, and quote a cell that holds a comma"
    elif found > width:
        advice = "Quote a cell that holds a comma, or write its number without one"
    else:
        advice = "Give the row its empty cells, or remove it if it is a note or a footer"
    return f"{file.path}, line {line}: expected {width} cells as in the header, found {found}. {advice}"


def _check_header(path: Path, header: list[str]) -> None:
    if not header:
        raise SourceError(f"{path} is empty; expected a header line of column names")
    if re.fullmatch(r"sep=.?", ",".join(header).strip()):
        raise SourceError(f"{path} starts with a sep= line; remove that line, and {_SAVE_AS}")
    _check_separator(path, ",".join(header))
    if len(header) > MAX_COLUMNS:
        raise SourceError(f"{path} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}")
    if len(header) > 2 and not any(name.strip() for name in header[1:]):
        raise SourceError(f"{path} starts with a title or an empty row; remove the lines above the header")


def _check_separator(path: Path, first_line: str) -> None:
    for separator, name in _OTHER_SEPARATORS.items():
        if first_line.strip().count(separator) > first_line.count(","):
            raise SourceError(f"{path} is separated by {name}; {_SAVE_AS}")


def _records(path: Path, *, padded: bool = False) -> Generator[tuple[int, list[str]], None, None]:
    """Each record, with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    with _open(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig", newline="") as text:
        reader = csv.reader(text, strict=True, skipinitialspace=padded)
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error:
            if line == 1:
                text.seek(0)
                _check_separator(path, text.readline())
            raise SourceError(
                f"{path}, line {line}: a quote is left open, or text follows a closing quote. "
                'A quote inside a quoted cell is written twice ("")'
            ) from None


def _count_lines(path: Path, file: BinaryIO) -> tuple[int, bool]:
    """Check the encoding. Gives the lines up to the last that is not empty, and whether all end alike."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    returns = feeds = pairs = trailing = line_bytes = 0
    while chunk := file.read(2**20):
        if chunk.endswith(b"\r"):
            chunk += file.read(1)
        before = returns + feeds - pairs
        if b"\0" in chunk:
            raise SourceError(f"{path} holds NUL bytes, so it is UTF-16 or not text; {_SAVE_AS}")
        try:
            decoder.decode(chunk)
        except UnicodeDecodeError as error:
            raise _not_utf8(path, before + _breaks(error.object[: error.start]) + 1) from None
        feeds += chunk.count(b"\n")
        if b"\r" in chunk:
            returns += chunk.count(b"\r")
            pairs += chunk.count(b"\r\n")
        content = chunk.rstrip(b"\r\n")
        trailing = _breaks(chunk[len(content) :]) + (0 if content else trailing)
        first_break = re.search(b"[\r\n]|$", chunk)
        if first_break and line_bytes + first_break.start() > MAX_ROW_BYTES:
            raise SourceError(f"{path}, line {before + 1}: longer than the limit of {MAX_ROW_BYTES:,} bytes")
        last_break = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        line_bytes = len(chunk) - last_break - 1 + (line_bytes if last_break < 0 else 0)
    lines = returns + feeds - pairs - trailing + 1
    if decoder.getstate()[0]:
        raise _not_utf8(path, lines)
    return lines, not returns or not feeds or returns == feeds == pairs


def _breaks(content: bytes) -> int:
    return content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")


def _not_utf8(path: Path, line: int) -> SourceError:
    return SourceError(f"{path}, line {line}: not UTF-8 (perhaps Windows-1252 or Latin-1); {_SAVE_AS}")


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            gzipped = file.peek(2).startswith(b"\x1f\x8b")
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if gzipped else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise SourceError(f"{path} is a damaged or incomplete gzip file") from None
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
