"""A result and a budget, as the rows of a CSV file or the values of a JSON document."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from decimal import Decimal
from itertools import repeat
from typing import Any

from accountant import Standing
from gateway.formats import pgtypes
from gateway.formats.text import csv_text, json_text
from gateway.formats.values import to_text
from gateway.result import Notice, Result
from gateway.util.packed import batches_of


def csv_pieces(result: Result) -> Iterator[str]:
    """The answer as CSV, a batch of rows at a time."""
    oids = [column.oid for column in result.columns]
    yield csv_text([column.name for column in result.columns], ())
    for batch in batches_of(result.rows):
        first, *rest = (list(map(value_text, row, oids, repeat(result.zone))) for row in batch)
        yield csv_text(first, rest)


def json_pieces(result: Result, standing: Standing, more: Mapping[str, object]) -> Iterator[str]:
    """The text of `answer_json` with further members, a batch of rows at a time."""
    oids = [column.oid for column in result.columns]
    lists: dict[str, Iterable[object]] = {
        "rows": (
            [list(map(json_value, row, oids, repeat(result.zone))) for row in batch]
            for batch in batches_of(result.rows)
        ),
        "margins": batches_of(result.margins or repeat((None,) * len(oids), len(result.rows))),
    }
    members = {**answer_json(replace(result, rows=(), margins=None), standing), **more}
    for place, (name, value) in enumerate(members.items()):
        yield f'{", " if place else "{"}"{name}": {"[" if name in lists else json_text(value)}'
        if name in lists:
            for number, batch in enumerate(lists[name]):
                yield ", " * bool(number) + json_text(batch)[1:-1]
            yield "]"
    yield "}"


def texts_of(result: Result) -> tuple[list[str], Iterable[list[str | None]]]:
    oids = [column.oid for column in result.columns]
    rows = (list(map(value_text, row, oids, repeat(result.zone))) for row in result.rows)
    return [column.name for column in result.columns], rows


def answer_json(result: Result, standing: Standing) -> dict[str, object]:
    """An answer's JSON document. Write it with `json_text`, which handles decimals and infinities."""
    oids = [column.oid for column in result.columns]
    return {
        "columns": [column.name for column in result.columns],
        "rows": [list(map(json_value, row, oids, repeat(result.zone))) for row in result.rows],
        "margins": margins_of(result),
        **({"without_margin": list(result.without_margin)} if result.without_margin else {}),
        **({"made_up": True} if result.made_up else {}),
        "confidence": result.confidence,
        "replayed": result.replayed,
        "notices": notices_of(result),
        "budget": budget_json(standing),
    }


def budget_json(standing: Standing) -> dict[str, float | int]:
    return {
        "epsilon_total": float(standing.budget.epsilon),
        "epsilon_spent": standing.epsilon_spent,
        "share_spent": float(standing.share_spent),
        "queries_left": standing.queries_left,
    }


def notices_of(result: Result) -> list[str]:
    """The result's notices as texts, each followed by its hint.

    >>> notices_of(Result((), (), (Notice("it is unchecked", "It may be far off."), Notice("it is free"))))
    ['it is unchecked. It may be far off.', 'it is free']
    """
    return list(map(_with_hint, result.notices))


def _with_hint(notice: Notice) -> str:
    return f"{notice.message.removesuffix('.')}. {notice.hint}" if notice.hint else notice.message


def margins_of(result: Result) -> Sequence[tuple[float | None, ...]]:
    return result.margins or [(None,) * len(result.columns)] * len(result.rows)


def value_text(value: Any, oid: int, zone: tzinfo = UTC) -> str | None:
    return None if value is None else to_text(value, oid, zone)


def json_value(value: Any, oid: int, zone: tzinfo = UTC) -> object:
    if value is None or isinstance(value, bool | int | float | Decimal):
        return value
    if oid in pgtypes.ELEMENT_OF and isinstance(value, tuple | list):
        return [json_value(item, pgtypes.ELEMENT_OF[oid], zone) for item in value]
    return to_text(value, oid, zone)
