"""Printing tables, CSV and JSON. Text from analysts or from data stays text wherever it is printed."""

from __future__ import annotations

import csv
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from itertools import chain
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from accountant import Standing

# Control codes, line separators, lone surrogates, and the marks that reorder a line's text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?([0-9][0-9,]*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def plain(text: str) -> str:
    r"""The text on one line, with every control code written as its escape.

    >>> print(plain("red \x1b[31m\n"))
    red \x1b[31m\n
    """
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def tell(label: str, message: str) -> None:
    """A message on standard error, after whatever standard output still holds."""
    sys.stdout.flush()
    lines = [plain(line) for line in message.split("\n")]
    print(f"{label}: " + ("\n" + " " * (len(label) + 2)).join(lines), file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, with numbers to the right. Nothing is wrapped or cut."""
    from rich.cells import cell_len

    lines = [["" if cell is None else plain(str(cell)) for cell in row] for row in (headers, *rows)]
    columns = list(zip(*lines, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    numeric = [any(column[1:]) and all(map(_looks_numeric, filter(None, column[1:]))) for column in columns]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        padded = (
            " " * (width - cell_len(cell)) + cell if right else cell + " " * (width - cell_len(cell))
            for cell, width, right in zip(line, widths, numeric, strict=True)
        )
        print("  ".join(padded).rstrip())


def _looks_numeric(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.partition("±")[0].strip().removesuffix("%")) is not None


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    _write_csv(sys.stdout, headers, rows, plain if sys.stdout.isatty() else str)


def csv_text(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    _write_csv(text := io.StringIO(newline=""), headers, rows, str)
    return text.getvalue()


def _write_csv(
    target: TextIO, headers: Sequence[str], rows: Iterable[Sequence[object]], clean: Callable[[str], str]
) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    writer = csv.writer(target, lineterminator="\n")
    quoting_writer = csv.writer(target, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in chain([headers], rows):
        cells = ["" if cell is None else clean(_inert(str(cell))) for cell in row]
        # A carriage return also ends a row, but `csv` quotes only for its own line terminator.
        (quoting_writer if any("\r" in cell for cell in cells) else writer).writerow(cells)


def _inert(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def print_json(value: object) -> None:
    print(json_text(value))


def json_text(value: object) -> str:
    return json.dumps(_jsonable(value), allow_nan=False)


def _jsonable(value: object) -> object:
    """JSON has no NaN or infinity. They become PostgreSQL's texts, since null would mean "no margin"."""
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    if isinstance(value, float | Decimal | Fraction):
        return float(value) if math.isfinite(value) else json.dumps(float(value))
    if isinstance(value, Mapping):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value


def budget_json(standing: Standing) -> dict[str, float | int]:
    return {
        "epsilon_total": float(standing.budget.epsilon),
        "epsilon_spent": standing.epsilon_spent,
        "share_spent": float(standing.share_spent),
        "queries_left": standing.queries_left,
    }
