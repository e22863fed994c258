"""Surveying a PostgreSQL database through its catalog."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from adapters.base import EngineError, Interrupted, SourceError
from adapters.duckdb.cells import quote
from adapters.live import LiveAdapter, connect
from gateway.admin.draft.model import PREVIEW_ROWS, DraftColumn, DraftTable, Survey
from gateway.errors import GatewayError, UsageError
from gateway.policy.schema import Via

SAMPLE_ROWS = 200_000  # of each table, for the suggestions: the server may be in use
_TABLES = """
    SELECT c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm') AND NOT c.relispartition AND c.relispopulated
      AND pg_table_is_visible(c.oid) AND n.nspname NOT IN ('pg_catalog', 'information_schema')
      AND has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY c.relname
"""
_FOREIGN_KEYS = """
    SELECT child.relname::text, a.attname::text, parent.relname::text, b.attname::text
    FROM pg_constraint k
    JOIN pg_class child ON child.oid = k.conrelid
    JOIN pg_class parent ON parent.oid = k.confrelid
    JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = k.conkey[1]
    JOIN pg_attribute b ON b.attrelid = k.confrelid AND b.attnum = k.confkey[1]
    WHERE k.contype = 'f' AND cardinality(k.conkey) = 1
      AND pg_table_is_visible(child.oid) AND pg_table_is_visible(parent.oid)
    ORDER BY a.attnum
"""


def without_password(url: str) -> str:
    """The URL, which `parse_url` must accept, with no password in it.

    >>> without_password("postgresql://ann:p%40ss@db:5432/shop?password=x&sslmode=require")
    'postgresql://ann@db:5432/shop?sslmode=require'
    """
    address, _, options = re.sub(r"^(\w+://[^:/@]*):[^@]*@", r"\1@", url).partition("?")
    kept = [option for option in options.split("&") if option and "password" not in option.partition("=")[0]]
    return f"{address}?{'&'.join(kept)}" if kept else address


@contextmanager
def survey_postgres(url: str) -> Iterator[Survey]:
    """The tables and views on the search path that the role may read."""
    try:
        adapter: Any = connect(url)  # a PostgresAdapter, whose module needs the optional psycopg
    except SourceError as error:
        raise UsageError(str(error)) from None
    public_url = without_password(url)
    try:
        survey = Survey(adapter.owner_rows, public_url)
        _add_tables(survey, adapter)
        if not survey.tables:
            hint = "Only the schemas on the role's search_path are read."
            raise GatewayError(f"{public_url} has no table that this role may read", hint=hint)
        if public_url != url:
            survey.notes.append("the password is left out of the policy; put it in PGPASSWORD or ~/.pgpass")
        yield survey
    except (SourceError, EngineError, Interrupted) as error:
        raise GatewayError(f"cannot draft a policy: {error}") from None
    finally:
        adapter.close()


def _add_tables(survey: Survey, adapter: LiveAdapter) -> None:
    keys = survey.rows(_FOREIGN_KEYS)
    for name in (str(row[0]) for row in survey.rows(_TABLES)):
        columns, found = [], adapter.describe_table(name)
        if found.filtered:
            survey.notes.append(
                f"{name}: row-level security may hide rows from this role. To serve it, give the role "
                "BYPASSRLS, or add row_security = true to the table"
            )
        for it in found.columns:
            if it.type:
                columns.append(DraftColumn(it.name, it.type, has_zone=it.has_zone))
            else:
                survey.notes.append(f"{name}: {it.name} is left out, since {it.engine_type} is not supported")
        if not columns:
            continue
        names = [quote(column.name) for column in columns]
        relation = f"(SELECT {', '.join(names)} FROM {quote(name)} LIMIT {SAMPLE_ROWS})"
        texts = ", ".join(f"{column}::text" for column in names)
        survey.tables.append(
            DraftTable(
                name,
                relation,
                columns,
                references=[Via(*map(str, key[1:])) for key in keys if key[0] == name],
                preview=survey.rows(f"SELECT {texts} FROM {quote(name)} LIMIT {PREVIEW_ROWS}"),
            )
        )
