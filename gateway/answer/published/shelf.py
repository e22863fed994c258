"""Storing and finding publications in the ledger. Old ones must stay readable, so the format only grows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from accountant import Accountant
from accountant.chain import Head
from accountant.publications import account_of
from accountant.records import digest
from accountant.storing import Shelf
from adapters.types import Kind, Type, Value
from gateway.barrier import HEAD_BYTES, LOST, Floats, pack, time_of, unpack
from gateway.models.publication import Names, Publication, PublishedColumn, centred
from gateway.policy import Policy
from gateway.policy.calendar import Seal
from gateway.policy.versions import filed
from gateway.util.cache import Cache

_CACHE_BYTES = 256_000_000


def prefix_of(version: str) -> str:
    """The prefix of the keys of everything that is published from one version of a table."""
    return f"publication/{filed(version)}/"


class Publications:
    """Each table's current publication: the newest of its present version. It is thread-safe."""

    def __init__(self, policy: Policy, accountant: Accountant) -> None:
        self._tables = frozenset(name for name, table in policy.tables.items() if table.publish)
        self._accountant, self._cache = accountant, Cache[Publication](_CACHE_BYTES)
        self._last: dict[str, tuple[Head, str, Publication | None]] = {}  # by table, with its version

    def current(
        self,
        tables: Iterable[str],
        version: Callable[[str], str],
        seal: Callable[[], Seal | None],
        head: Head | None = None,
    ) -> dict[str, Publication]:
        """A table without a `publish` section has none, so removing the section withdraws it.

        A caller that has just read the ledger gives its `head`, which saves a read if nothing has changed.
        """
        found = {
            table: self._as_of(head, table, version(table))
            for table in sorted(self._tables.intersection(tables))
        }
        return {table: one for table, one in found.items() if one and _stands(one, seal)}

    def _as_of(self, head: Head | None, table: str, version: str) -> Publication | None:
        last = self._last.get(table)
        if last is None or last[:2] != (head, version):
            with self._accountant.shelf(account_of(table)) as shelf:
                last = self._last[table] = shelf.page.head, version, self._newest(shelf, table, version)
        return last[2]

    def _newest(self, shelf: Shelf, table: str, version: str) -> Publication | None:
        heads = shelf.heads(shelf.keys(prefix_of(version)), HEAD_BYTES)
        for key, (stored_at, head) in reversed(heads.items()):
            if head == LOST:
                continue
            if (found := self._cache.get((key, stored_at))) is None:
                answer = shelf.answers([key])[key]
                self._cache.put((key, stored_at), found := unpacked(table, answer), len(answer))
            return found
        return None


def _stands(publication: Publication, seal: Callable[[], Seal | None]) -> bool:
    """It must have no day that this gateway has not sealed, or that was restated since."""
    if (through := publication.through) is None or (now := seal()) is None:
        return True
    return (
        through <= now.through and now.restated(publication.table, date.min, through) == publication.restated
    )


def described(
    columns: Sequence[PublishedColumn], max_rows: int, through: date | None, restated: str
) -> dict[str, Any]:
    """All that a publication says of itself. It needs no policy to be read."""
    return {
        "columns": [
            {
                "name": one.name,
                "type": [one.type.kind.value, one.type.precision, one.type.scale, one.type.zoned],
                "clock": one.type.clock,
                **{part: _written(getattr(one, part)) for part in ("values", "strays", "cuts")},
                "spans": list(map(_written, one.spans)),
            }
            for one in columns
        ],
        "max_rows": max_rows,
        "through": through and through.isoformat(),
        "restated": restated,
    }


def packed(
    description: Mapping[str, Any], variances: Mapping[Names, float], noisy: Sequence[Floats]
) -> bytes:
    facts = {**description, "variances": list(variances.items())}
    return pack(facts, **{f"residual {number}": residual for number, residual in enumerate(noisy)})


def unpacked(table: str, answer: bytes) -> Publication:
    found = unpack(answer)
    variances = {tuple(part): variance for part, variance in found["variances"]}
    residuals = {
        part: centred(found[f"residual {number}"], range(len(part))) for number, part in enumerate(variances)
    }
    return Publication(
        digest(answer)[:16],
        table,
        tuple(map(_column, found["columns"])),
        residuals,
        variances,
        found["max_rows"],
        found["through"] and date.fromisoformat(found["through"]),
        time_of(found["load"]),
        found["restated"],
    )


def _column(stored: Mapping[str, Any]) -> PublishedColumn:
    kind, *details = stored["type"]
    type = replace(Type(Kind(kind), *details), clock=stored.get("clock", False))
    values, strays, cuts = (_read(stored[part], type) for part in ("values", "strays", "cuts"))
    spans = tuple((low, high) for low, high in (_read(span, type) for span in stored["spans"]))
    return PublishedColumn(stored["name"], type, values, strays, cuts, spans)


def _written(values: Sequence[Value]) -> list[object]:
    return [str(value) if isinstance(value, Decimal | date) else value for value in values]


def _read(values: Sequence[Any], type: Type) -> tuple[Value, ...]:
    readers = {Kind.NUMERIC: Decimal, Kind.DATE: date.fromisoformat, Kind.TIMESTAMP: datetime.fromisoformat}
    read: Any = readers.get(type.kind)
    return tuple(read(value) if read and isinstance(value, str) else value for value in values)
