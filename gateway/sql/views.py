"""The text of temporary views: which ones a statement depends on, and how to write them down."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from gateway.caller import View
from gateway.errors import Refused
from gateway.sql.lexer import tokens, unquoted
from gateway.sql.syntax.tokens import fold_case
from gateway.sql.time_zones import TimeZone

TEMPORARY = "pg_temp"
TEMPORARY_SCHEMAS = (TEMPORARY, "pg_temp_1")  # the second is its name in the catalog
_NAME_BYTES = 63  # PostgreSQL cuts longer names


def shortened(name: str) -> str:
    return name.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore")


def views_in(sql: str, views: Mapping[str, View]) -> tuple[View, ...]:
    """The views whose names occur in the text, and those that they use. It needs no parsing.

    The binder sees no others, so these and the text are the whole statement, for a cache or for the log.
    """
    names = []
    if views:
        with suppress(Refused):  # parsing reports it
            for token in tokens(sql):
                if token.kind in ("word", "quoted"):
                    names.append(fold_case(token.text) if token.kind == "word" else unquoted(token))
    return with_used(map(shortened, names), views)


def with_used(names: Iterable[str], views: Mapping[str, View]) -> tuple[View, ...]:
    """The views of these names, each after those that it uses."""
    found: dict[str, View] = {}

    def add(names: Iterable[str]) -> None:
        for name in names:
            if name in views and name not in found:
                add(views[name].uses)
                found[name] = views[name]

    add(names)
    return tuple(found.values())


def script_of(views: Sequence[View], sql: str, zone: TimeZone) -> str:
    """The statement after the definitions of its views, which asks the same of a new session in that zone."""
    lines, current = [], zone.key
    for key, text in [*((view.written_in, _definition(view)) for view in views), (zone.key, sql)]:
        if key != current:
            lines.append(f"SET TIME ZONE '{(current := key)}'")
        lines.append(text)
    return ";\n".join(lines)


def qualified(sql: str, schemas: Mapping[int, str]) -> str:
    """The text with a schema before the name at each position, counted from 1.

    >>> qualified('SELECT FROM"t", v', {12: "public", 17: "pg_temp"})
    'SELECT FROM public."t", pg_temp.v'
    """
    for position, schema in sorted(schemas.items(), reverse=True):
        before = sql[: position - 1]
        sql = f"{before}{' ' * before[-1:].isalpha()}{schema}.{sql[position - 1 :]}"
    return sql


def _definition(view: View) -> str:
    names = tuple(column.name for column in view.columns)
    columns = "" if names == view.query_names else f" ({', '.join(map(_quoted, names))})"
    return f"CREATE TEMPORARY VIEW {_quoted(view.name)}{columns} AS {view.sql}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
