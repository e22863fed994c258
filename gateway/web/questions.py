"""A request's question, put to a session."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from fractions import Fraction
from itertools import repeat
from typing import Any

from adapters.types import Value
from gateway.answer.explain import READS_NOTHING
from gateway.errors import GatewayError, InternalError, InvalidSql, Refused
from gateway.formats import pgtypes
from gateway.formats.values import from_text
from gateway.result import Quote, Result
from gateway.service.statements import DataQuery
from gateway.session import Prepared, Session
from gateway.sql.split import Piece, split
from gateway.sql.utility import commands, parse_command
from gateway.web.models import Question

_EXPLAIN = "EXPLAIN "
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")  # JSON can carry these, and PostgreSQL's protocol cannot


def answer(session: Session, question: Question) -> tuple[Result, Prepared]:
    piece = _last_statement(session, question)
    session.max_share = None if question.max_share is None else Fraction(question.max_share)
    with _placed(piece.offset):
        prepared = session.prepare(piece.text, question.parameter_types)
        if isinstance(prepared.command, commands.Copy):
            raise Refused("COPY is not supported over HTTP", hint="Send the query with ?format=csv.")
        if session.columns(prepared) is None:
            raise Refused(
                "this statement gives no rows, and each request has a session of its own",
                hint="Send a SELECT. SET and CREATE TEMPORARY VIEW may come before it.",
            )
        return _execute(session, prepared, question), prepared


def explain(session: Session, question: Question) -> Quote:
    """The question's price and expected margins. Nothing is charged."""
    piece = _last_statement(session, question)
    with _placed(piece.offset):
        prepared = session.prepare(piece.text, question.parameter_types)
        body = prepared.query.body if prepared.query else None
        if (
            not isinstance(prepared.command, commands.QueryText)
            or not isinstance(body, DataQuery)
            or body.explain
        ):
            return Quote((READS_NOTHING,), session.settings.confidence)
    session.checks_price = True
    with _placed(piece.offset - len(_EXPLAIN)):
        prepared = session.prepare(_EXPLAIN + piece.text, question.parameter_types)
        quote = _execute(session, prepared, question).quote
    if quote is None:
        raise InternalError("the plan states no price")
    return quote


def _last_statement(session: Session, question: Question) -> Piece:
    """The question's last statement, once its settings and the statements before it are applied."""
    if question.epsilon is not None and question.margin is not None:
        raise InvalidSql("epsilon and margin each set the price; give only one", sqlstate="22023")
    for name in ("epsilon", "margin", "confidence", "mechanism", "bounds", "strict", "max_relative_margin"):
        if (value := getattr(question, name)) is not None:
            # To SET, an empty text means the default. Here it is more likely a mistake.
            session.settings = session.settings.with_value(name, _checked(str(value)).strip() or "?")
    pieces = split(_checked(question.sql))
    if not pieces:
        raise InvalidSql("the query is empty", hint="Try: SELECT * FROM gateway.budget")
    if len(pieces) > 1:
        session.execute(session.prepare("BEGIN"))  # or SET LOCAL would end with its own statement
    for piece in pieces[:-1]:
        if not isinstance(parse_command(piece), commands.Set | commands.CreateView):
            raise Refused(
                "a request takes one statement, after any number of SET and CREATE TEMPORARY VIEW statements",
                hint="Send them one at a time.",
                position=piece.offset + 1,
            )
        with _placed(piece.offset):
            session.execute(session.prepare(piece.text))
    return pieces[-1]


def _execute(session: Session, prepared: Prepared, question: Question) -> Result:
    oids, given = prepared.parameter_oids, question.parameters
    if len(given) != len(oids):
        message = f"the statement takes {len(oids)} parameters, but got {len(given)}"
        raise InvalidSql(message, hint='Give them as "parameters": [...].', sqlstate="42P02")
    reply = session.execute(prepared, list(map(_parameter, given, oids, repeat(session.zone))))
    return reply.result or Result((), (), reply.notices)


def _parameter(value: Any, oid: int, zone: tzinfo) -> Value:
    if isinstance(value, list) and oid in pgtypes.ELEMENT_OF:
        return tuple(_parameter(item, pgtypes.ELEMENT_OF[oid], zone) for item in value)
    if isinstance(value, list | dict):
        raise InvalidSql(f"a parameter of type {pgtypes.type_of(oid)} must be one value", sqlstate="22P02")
    if value is None:
        return None
    return from_text(str(value).lower() if isinstance(value, bool) else _checked(str(value)), oid, zone)


def _checked(text: str) -> str:
    if found := _NOT_TEXT.search(text):
        raise InvalidSql(f"U+{ord(found[0]):04X} cannot be part of a text", sqlstate="22021")
    return text


@contextmanager
def _placed(offset: int) -> Iterator[None]:
    """Make an error's position count from the start of what the client sent."""
    try:
        yield
    except GatewayError as error:
        if error.position is not None:
            error.position = max(1, error.position + offset)
        raise
