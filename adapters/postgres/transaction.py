"""One statement's transaction, in which each table is read whole, as it was at one moment.

A snapshot covers rows, but PostgreSQL finds a table's files, children and definition as they are now. So a
table that was truncated, rewritten or swapped between the snapshot and its lock would look empty.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

from adapters.base import Control, SourceChanged, SourceUnavailable
from adapters.live import LiveTable, Rejected
from adapters.postgres import catalog
from adapters.postgres.connections import Connection, Pool
from adapters.postgres.relations import PostgresRenderer, quote
from adapters.tree import Relation, Scan
from adapters.types import WIDE_INTEGER, Interval, Kind, Row, Type, Value
from adapters.walk import walk

# Set in each transaction, so that neither a role's defaults nor a pooler in between can change a result.
_SETTINGS = {
    "TimeZone": "'UTC'",
    "DateStyle": "'ISO, YMD'",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "jit": "off",  # compiling the guards takes longer than running them
    "enable_nestloop": "off",  # guards hide the statistics, and a wrong guess of one row is quadratic
}
BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; " + "".join(
    f"SET LOCAL {name} = {value}; " for name, value in _SETTINGS.items()
)
_MOST_MILLISECONDS = 2**31 - 1
_ROLE_LIMIT = "SELECT (extract(epoch FROM current_setting('statement_timeout')::interval) * 1000)::integer"
_UNREADABLE = ("42", "3F")  # SQLSTATEs: missing, not allowed, or of the wrong kind


class Transaction:
    """One statement's transaction. It connects when first used, so a stored answer needs no server."""

    def __init__(
        self, pool: Pool, tables: Mapping[str, LiveTable], control: Control, begin: str = BEGIN
    ) -> None:
        self._pool, self._tables, self._control, self._begin = pool, tables, control, begin
        self._stack = ExitStack()
        self._connection: Connection | None = None
        self._held: dict[str, LiveTable] = {}  # locked and verified, each with the place to scan
        self._known_changes: set[Row] = set()
        self._may_gain_partitions = False
        self._most_milliseconds = _MOST_MILLISECONDS  # the role's own time limit

    def close(self) -> None:
        self._connection, self._held = None, {}
        self._stack.close()

    def check(self, tree: Relation) -> None:
        connection, sql = self._ready(tree)
        connection.execute(f"EXPLAIN (COSTS false) {sql}", self._control)

    def run(self, tree: Relation, control: Control) -> list[Row]:
        connection, sql = self._ready(tree)
        rows = connection.rows(sql, control)
        if self._may_gain_partitions and catalog.gained_partition(connection, control):
            raise SourceUnavailable("a partition was attached to a table while a statement read it")
        types = [column.type for column in tree.columns]
        if not any(type == WIDE_INTEGER or type.kind is Kind.INTERVAL for type in types):
            return rows
        return [tuple(map(_from_engine, row, types)) for row in rows]

    def hold(self, names: Iterable[str]) -> Connection:
        """Lock and verify the tables, and begin again until the snapshot is no older than any of them."""
        wanted = list(dict.fromkeys([*self._held, *names]))
        if self._connection:  # the deadline may have moved since it began
            self._limit_time(self._connection, self._control)
        connection = self._connection or self._connect(())
        while not all(self._take(connection, name) for name in wanted if name not in self._held):
            self.close()
            connection = self._connect(wanted)
        return connection

    def _ready(self, tree: Relation) -> tuple[Connection, str]:
        connection = self.hold(node.table for node in walk(tree) if isinstance(node, Scan))
        query = PostgresRenderer(tree, self._held)
        setting = catalog.row_security(any(self._held[name].row_security for name in query.scanned))
        trials = "".join(f"; SELECT {it}" for it in query.scalars.trials)
        connection.execute(setting + trials, self._control)
        return connection, query.sql

    def _take(self, connection: Connection, name: str) -> bool:
        """False if the snapshot may be out of date.

        A change that the next snapshot shows too was rolled back, or has yet to take effect.
        """
        table, control = self._tables[name], self._control
        columns = ", ".join(quote(field.source.name) for field in table.fields.values())
        lock = f"{catalog.row_security(table.row_security)}; SELECT {columns} FROM {table.place} LIMIT 0"
        try:
            if changes := catalog.changes_after(lock, connection, control) - self._known_changes:
                self._known_changes |= changes
                return False
            table.verify(catalog.describe(connection, table.place, control))
        except Rejected as error:
            if error.sqlstate.startswith(_UNREADABLE):
                raise SourceChanged(f"{table.place} cannot be read any more: {error}") from None
            raise
        if catalog.stands_alone(connection, table.place, control):  # no lock keeps it from gaining a child
            table = replace(table, place=f"ONLY {table.place}")
        else:
            self._may_gain_partitions = True
        self._held[name] = table
        return True

    def _connect(self, locked: Iterable[str]) -> Connection:
        """Begin. Tables that are locked before the first SELECT cannot be overtaken by one more reload."""
        control = self._control
        self._connection = connection = self._stack.enter_context(
            self._pool.transaction(self._begin, control)
        )
        for name in locked:
            lock = f"LOCK TABLE {self._tables[name].place} IN ACCESS SHARE MODE"
            try:
                connection.execute(f"SAVEPOINT locking; {lock}; RELEASE locking", control)
            except Rejected as error:  # LOCK takes no materialised view, and no grant on single columns
                if not error.sqlstate.startswith(_UNREADABLE):
                    raise
                connection.execute("ROLLBACK TO locking; RELEASE locking", control)
        [(milliseconds,)] = connection.rows(_ROLE_LIMIT, control)
        self._most_milliseconds = cast(int, milliseconds) or _MOST_MILLISECONDS
        self._limit_time(connection, control)
        return connection

    def _limit_time(self, connection: Connection, control: Control) -> None:
        """Our deadline as the server's, in case the gateway dies. A role's shorter one stays."""
        most, left = self._most_milliseconds, control.seconds_left()
        milliseconds = most if left is None else min(round(left * 1000) + 1000, most)
        connection.execute(f"SET LOCAL statement_timeout = {milliseconds:d}", control)


def _from_engine(value: Any, type: Type) -> Value:
    if value is None:
        return None
    if type.kind is Kind.INTERVAL:
        return Interval(*value)
    plain: Value = int(value) if type == WIDE_INTEGER else value
    return plain
