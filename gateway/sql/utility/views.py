"""Reads CREATE VIEW and DROP VIEW. Any other CREATE or DROP is left to be refused as a write."""

from __future__ import annotations

from gateway.errors import Forbidden, InvalidSql, Refused
from gateway.sql.utility.commands import CreateView, DropView
from gateway.sql.utility.reader import CommandReader
from gateway.sql.views import TEMPORARY_SCHEMAS


def parse_create(reader: CommandReader) -> CreateView | None:
    replace = reader.accept("or", "replace")
    if reader.ahead(1) in ("temp", "temporary"):
        reader.accept_one("local", "global")
    is_temporary = reader.accept_one("temp", "temporary")
    if reader.accept("recursive", "view"):
        raise Refused("a recursive view is not supported", hint="generate_series makes numbers or dates.")
    if not reader.accept("view"):
        return None
    schema, name = _name(reader)
    if schema not in TEMPORARY_SCHEMAS:
        if not is_temporary:
            raise Forbidden(
                "permission denied: the gateway keeps no permanent views",
                hint="CREATE TEMPORARY VIEW makes one that lasts until the connection closes.",
            )
        if schema:
            raise InvalidSql("cannot create temporary relation in non-temporary schema", sqlstate="42P16")
    if name.startswith("pg_"):
        message = f'unacceptable view name "{name}"'
        raise InvalidSql(message, sqlstate="42939", hint='The prefix "pg_" is reserved for the catalog.')
    columns = tuple(reader.bracketed(reader.name))
    if reader.ahead() == "with":
        raise Refused("a view takes no options", hint="Leave out WITH (...).")
    reader.expect("as")
    return CreateView(name, columns, reader.query(), replace)


def parse_drop(reader: CommandReader) -> DropView | None:
    if not reader.accept("view"):
        return None
    if_exists = reader.accept("if", "exists")
    names = tuple(reader.listed(lambda: _name(reader)))
    return DropView(names, if_exists, cascade=reader.accept_one("cascade", "restrict") == "cascade")


def _name(reader: CommandReader) -> tuple[str | None, str]:
    """The schema, if one is given, and the name. As in a query, any name stands for the database."""
    parts = [reader.name()]
    while len(parts) < 3 and reader.accept("."):
        parts.append(reader.name())
    return parts[-2] if len(parts) > 1 else None, parts[-1]
