"""Copying a table with each row's unit beside it, so that no scan has to follow its links again."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

from adapters.duckdb.cells import literal, quote
from adapters.duckdb.relations import View
from adapters.tree import UNIT_ID

Links = Sequence[tuple[str, str, str]]  # each is a column, its parent table, and that table's unique key


def along(table: str, links: Links) -> str:
    """A FROM clause with each of the table's rows once. The table is t0, and its parents t1, t2 and so on."""
    return f"{quote(table)} AS t0" + "".join(
        f" LEFT JOIN {quote(parent)} AS t{step + 1} ON t{step}.{quote(column)} = t{step + 1}.{quote(key)}"
        for step, (column, parent, key) in enumerate(links)
    )


def with_unit(
    connection: duckdb.DuckDBPyConnection,
    table: str,
    view: View,
    links: Links,
    unit: str,
    file: Path,
) -> View:
    """The copy's view, with the last parent's `unit` as `UNIT_ID`. In a file it is compressed."""
    database, names = quote(file.stem), {name: f"v{place}" for place, name in enumerate(view.values)}
    items = [f"t0.{quote(name)} AS {stored}" for name, stored in names.items()]
    items.append(f"t{len(links)}.{quote(unit)} AS unit")
    copy = f"{database}.main.copy"
    try:
        connection.execute(f"ATTACH {literal(file)} AS {database} (RECOVERY_MODE no_wal_writes)")
    finally:
        with suppress(OSError):  # it stays open, and a crash leaves no private rows behind
            file.unlink()
    try:
        connection.execute(f"CREATE TABLE {copy} AS SELECT {', '.join(items)} FROM {along(table, links)}")
        connection.execute(f"CHECKPOINT {database}")
    except duckdb.Error:
        connection.execute(f"DETACH {database}")  # or the part that was written would keep the disk full
        raise
    connection.execute(
        f"CREATE OR REPLACE VIEW {quote(table)} ({', '.join(map(quote, names))}) "
        f"AS SELECT {', '.join(names.values())} FROM {copy}"
    )
    connection.execute(f"DROP TABLE IF EXISTS store.{quote(f'rows of {table}')}")
    return View(copy, {**names, UNIT_ID: "unit"}, view.types)
