"""Showing a statement's reply as a table, CSV or JSON."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from decimal import Decimal
from typing import Any

from accountant import Standing
from gateway.cli.output import print_csv, print_json, print_table, tell
from gateway.formats import pgtypes
from gateway.formats.answers import answer_json, margins_of, texts_of, value_text
from gateway.result import Notice, Result

_MARGIN_DIGITS = 2
_DIGITS_WITHOUT_MARGIN = 4
_DOUBLE_DIGITS = 15


def show_notices(notices: Iterable[Notice]) -> None:
    hinted = set()
    for notice in notices:
        tell("warning" if notice.warning else "notice", notice.message)
        if notice.hint and notice.hint not in hinted:
            hinted.add(notice.hint)
            tell("hint", notice.hint)


def show_table(result: Result) -> None:
    margins = margins_of(result)
    columns = [
        _aligned(
            [
                _cell(row[i], margin[i], column.oid, i in result.without_margin, result.zone)
                for row, margin in zip(result.rows, margins, strict=True)
            ]
        )
        for i, column in enumerate(result.columns)
    ]
    print_table([column.name for column in result.columns], zip(*columns, strict=True))


def show_csv(result: Result) -> None:
    print_csv(*texts_of(result))


def show_json(result: Result, standing: Standing) -> None:
    print_json(answer_json(result, standing))


def with_margin(value: float | Decimal, margin: float) -> tuple[str, str]:
    """The margin to two digits, and the value down to the same place.

    >>> with_margin(40.93812, 0.4567), with_margin(1204, 83.2), with_margin(52630.77, 1234.5)
    (('40.94', '0.46'), ('1204', '83'), ('52631', '1235'))
    """
    if not (math.isfinite(value) and math.isfinite(margin)) or margin <= 0:
        return str(value) if isinstance(value, int) else f"{value:.{_DOUBLE_DIGITS}g}", f"{margin:g}"
    rounded = Decimal(f"{margin:.{_MARGIN_DIGITS}g}")
    places = max(0, _MARGIN_DIGITS - 1 - rounded.adjusted())
    half_width = f"{margin:.{places}f}" if places else str(math.floor(margin + 0.5))
    if places > 6:
        half_width = f"{margin:.{_MARGIN_DIGITS}g}"
    if isinstance(value, int):
        return str(value), half_width
    held = max(0, _DOUBLE_DIGITS - 1 - Decimal(value).adjusted())
    return f"{value:z.{min(places, held)}f}", half_width


def _cell(value: Any, margin: float | None, oid: int, noisy: bool, zone: tzinfo) -> tuple[str, str]:
    if noisy and margin is None and isinstance(value, float | Decimal) and 0 < abs(float(value)) < 1e15:
        places = max(0, _DIGITS_WITHOUT_MARGIN - 1 - Decimal(value).adjusted())
        return (
            f"{value:.{places}f}" if places <= _DOUBLE_DIGITS else f"{value:.{_DIGITS_WITHOUT_MARGIN}g}",
            "?",
        )
    if value is None or margin is None:
        return value_text(value, oid, zone) or "", "?" * (noisy and value is not None)
    if isinstance(value, int | float | Decimal):
        return with_margin(value, margin)
    return value_text(
        value, oid, zone
    ) or "", f"{with_margin(0, margin)[1]} {'days' if oid == pgtypes.DATE else 's'}"


def _aligned(cells: Sequence[tuple[str, str]]) -> list[str]:
    """Margins of one width, so that a column's ± signs stand below each other."""
    width = max((len(margin) for _, margin in cells), default=0)
    if not width:
        return [value for value, _ in cells]
    return [f"{value} {'±' if margin else ' '} {margin:<{width}}" if value else "" for value, margin in cells]
