"""Hands the queries inside statements to the service: the only way that a session gets rows of data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from adapters.base import Control, Interrupted, obeying
from adapters.types import Value
from gateway.caller import Caller
from gateway.errors import GatewayError, InvalidSql, Refused, interruption
from gateway.formats import pgtypes
from gateway.result import Result
from gateway.session.statements import Prepared
from gateway.sql.lexer import tokens
from gateway.sql.parse import parse
from gateway.sql.split import Piece
from gateway.sql.utility import parse_command
from gateway.sql.utility.commands import Copy, CreateView, Declare, Execute, Prepare, QueryText

if TYPE_CHECKING:
    from gateway.service.serving import Serving
    from gateway.service.statements import PreparedQuery


def check_syntax(pieces: Sequence[Piece], control: Control) -> None:
    """Raise the first syntax error. Any other error waits for its statement's turn."""
    for piece in pieces:
        offset: int | None = 0
        try:
            command = parse_command(piece)
            query = command.query if isinstance(command, Declare | Copy | Prepare | CreateView) else command
            if isinstance(query, QueryText):
                offset = query.offset
                with obeying(control):
                    parse(query.sql)
        except Interrupted as error:
            raise interruption(timed_out=error.timed_out) from None
        except Refused as error:
            if error.sqlstate == InvalidSql.sqlstate:
                _place(error, offset)
                raise


def prepare(service: Serving, query: QueryText, caller: Caller, oids: Sequence[int] = ()) -> PreparedQuery:
    with _placed(query.offset):
        return service.prepare(query.sql, caller, oids)


def answer(
    service: Serving, query: PreparedQuery, parameters: Sequence[Value], caller: Caller, offset: int | None
) -> Result:
    with _placed(offset):
        return service.execute(query, parameters[: len(query.parameter_oids)], caller)


def run(service: Serving, query: QueryText, caller: Caller) -> Result:
    with _placed(query.offset):
        return service.run(query.sql, caller)


def prepare_named(service: Serving, command: Prepare, caller: Caller) -> Prepared:
    oids: tuple[int, ...] = ()
    if command.types:
        casts = _select([f"CAST(NULL AS {name})" for name in command.types])
        oids = tuple(column.oid for column in prepare(service, casts, caller).columns)
    query = prepare(service, command.query, caller, oids)
    oids = merged_oids(oids, query.parameter_oids)
    return Prepared(QueryText(command.query.sql, None), oids, query, len(command.query.sql))


def target_of(service: Serving, command: Execute, named: Prepared, caller: Caller) -> PreparedQuery:
    """What EXECUTE runs: the prepared query, or a new one if EXPLAIN or a hint comes with it."""
    if named.query is None or not isinstance(named.command, QueryText):
        raise Refused(f'prepared statement "{command.name}" is not a query, so EXECUTE cannot run it')
    if not command.explain and not command.hints:
        return named.query
    sql = "\n".join([command.explain, named.command.sql, *command.hints]).lstrip()
    return prepare(service, QueryText(sql, None), named.query.author(caller), named.parameter_oids)


def arguments_of(service: Serving, command: Execute, oids: Sequence[int], caller: Caller) -> Sequence[Value]:
    if len(command.arguments) != len(oids):
        raise InvalidSql(
            f'wrong number of parameters for prepared statement "{command.name}"',
            hint=f"Expected {len(oids)} parameters but got {len(command.arguments)}.",
        )
    if not oids:
        return ()
    # Without a subquery an argument names no table, so working it out is free.
    for token in tokens(" ".join(command.arguments)):
        if token.kind == "parameter":
            raise InvalidSql(f"there is no parameter {token.text[:10]}", sqlstate="42P02")
        if token.text.lower() in ("select", "table", "values"):
            raise Refused("cannot use subquery in EXECUTE parameter")
    casts = [f"CAST(({a}) AS {pgtypes.type_of(oid)})" for a, oid in zip(command.arguments, oids, strict=True)]
    rows = answer(service, prepare(service, _select(casts), caller), (), caller, None).rows
    if len(rows) != 1:
        raise Refused("set-returning functions are not allowed in EXECUTE parameters")
    return rows[0]


def merged_oids(declared: Sequence[int], inferred: Sequence[int]) -> tuple[int, ...]:
    """The parameters' types. Those that the client declared win, since it encodes its values by them.

    >>> merged_oids([21, 0, 0], [23, 1082])
    (21, 1082, 25)
    """
    oids = [*inferred, *[pgtypes.TEXT] * (len(declared) - len(inferred))]
    for index, oid in enumerate(declared):
        if oid not in (0, pgtypes.UNKNOWN):
            oids[index] = oid
    return tuple(oids)


def _select(items: Sequence[str]) -> QueryText:
    return QueryText(f"SELECT {', '.join(items)}", None)


@contextmanager
def _placed(offset: int | None) -> Iterator[None]:
    try:
        yield
    except GatewayError as error:
        _place(error, offset)
        raise


def _place(error: GatewayError, offset: int | None) -> None:
    """Make the error's position count from the start of what the client sent."""
    if error.position is not None:
        error.position = None if offset is None else error.position + offset
