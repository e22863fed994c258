"""The databases that can hold a ledger."""

from __future__ import annotations

import os

from accountant.errors import LedgerError
from accountant.ledger.base import Store

Location = str | os.PathLike[str]


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location)


def connect(location: Location, *, create: bool = False) -> Store:
    """The store at a file's path or a postgresql:// URL. Only `create` makes a missing file."""
    text = os.fspath(location)
    if not is_url(text):
        from accountant.ledger.sqlite import SqliteStore

        return SqliteStore(text, create=create)
    if not text.startswith(("postgresql://", "postgres://")):
        raise LedgerError("a ledger is a file's path or a URL that starts with postgresql://")
    try:
        from accountant.ledger.postgres import PostgresStore
    except ImportError as error:
        raise LedgerError(
            "a PostgreSQL ledger needs psycopg; install stable-gateway with its `postgres` extra"
        ) from error
    return PostgresStore(text)
