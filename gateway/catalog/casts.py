"""PostgreSQL's conversions between the types that its catalog uses."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any

from adapters import types
from gateway.catalog.builtins import TYPE_OIDS, TYPES, overloads, quote_ident, split_names
from gateway.catalog.context import PgContext
from gateway.catalog.terms import (
    INTEGERS,
    NAMED_OIDS,
    NUMBERS,
    OIDS,
    RECORD,
    REGCOLLATION,
    REGOPER,
    REGPROCEDURE,
    STRINGS,
    TIMES,
    VECTORS,
    PgTerm,
    constant,
    element_of,
    engine_type,
    lookup,
    type_name,
    unsupported_value,
)
from gateway.errors import InvalidSql, Refused
from gateway.formats import pgtypes as pg
from gateway.formats import values
from gateway.sql.literals import parse_literal
from gateway.sql.time_zones import UTC_ZONE, TimeZone

_IN_ZONE = "converting a column of times in a zone other than UTC"
MISSING = {  # the noun and SQLSTATE for a name that is not found
    pg.REGCLASS: ("relation", "42P01"),
    pg.REGTYPE: ("type", "42704"),
    pg.REGPROC: ("function", "42883"),
    pg.REGNAMESPACE: ("schema", "3F000"),
    pg.REGROLE: ("role", "42704"),
    REGPROCEDURE: ("function", "42883"),
    REGCOLLATION: ("collation", "42704"),
    REGOPER: ("operator", "42883"),
    TYPE_OIDS["regoperator"]: ("operator", "42883"),
    TYPE_OIDS["regconfig"]: ("text search configuration", "42704"),
    TYPE_OIDS["regdictionary"]: ("text search dictionary", "42704"),
}


def converts(source: int, target: int) -> bool:
    """Whether PostgreSQL makes the conversion without being asked."""
    if source in (target, pg.UNKNOWN):
        return True
    for family in (NUMBERS, TIMES):
        if source in family and target in family:
            return family.index(source) < family.index(target)
    if (inner := element_of(source)) and (wanted := element_of(target)):
        return converts(inner, wanted)
    if target in OIDS:
        return source in OIDS or source in INTEGERS or (target == pg.REGCLASS and source in STRINGS)
    return source in STRINGS and target in STRINGS and target != pg.CHAR


def common_type(terms: Sequence[PgTerm], place: str) -> int:
    chosen = pg.UNKNOWN
    for term in terms:
        if not converts(term.type, chosen):
            if not converts(chosen, term.type):
                message = f"{place} types {type_name(chosen)} and {type_name(term.type)} cannot be matched"
                raise InvalidSql(message, sqlstate="42804")
            chosen = term.type
    return pg.TEXT if chosen == pg.UNKNOWN else chosen


def unify(context: PgContext, terms: Sequence[PgTerm], place: str) -> list[PgTerm]:
    type = common_type(terms, place)
    return [cast(context, term, type) for term in terms]


def settled(context: PgContext, term: PgTerm) -> PgTerm:
    """The term, as text if it is a literal that has no type yet."""
    return cast(context, term, pg.TEXT) if term.type == pg.UNKNOWN else term


def coerce(context: PgContext, term: PgTerm, type: int, place: str) -> PgTerm:
    if not converts(term.type, type):
        message = f"argument of {place} must be type {type_name(type)}, not type {type_name(term.type)}"
        raise InvalidSql(message, sqlstate="42804")
    return cast(context, term, type)


def cast(context: PgContext, term: PgTerm, type: int) -> PgTerm:
    source = term.type
    if source == type:
        return term
    if term.parameter is not None and not context.inferred[term.parameter]:
        context.inferred[term.parameter] = type
    if term.is_constant and (term.value is None or source == pg.UNKNOWN or source in STRINGS):
        return constant(read(context, term.value, type), type)
    if type in STRINGS:
        text = to_text(context, term)
        return PgTerm(f"left({text.sql}, 1)" if type == pg.CHAR else text.sql, type, text.value)
    if source in STRINGS and type in NAMED_OIDS:
        found, noun = find(context, term, type), MISSING[type][0]
        missing = f"""error('{noun} "' || {term.sql} || '" does not exist')"""
        return PgTerm(f"coalesce({found.sql}, CASE WHEN {term.sql} IS NOT NULL THEN {missing} END)", type)
    if term.is_constant and type in OIDS and (source in OIDS or source in INTEGERS):
        return constant(term.value, type)
    if (inner := element_of(source)) and (wanted := element_of(type)):
        if term.is_constant and inner in STRINGS:
            return constant(read(context, term.value, type), type)
        item = cast(context, PgTerm("item", inner), wanted)
        return PgTerm(f"list_transform({term.sql}, lambda item: {item.sql})", type)
    if pg.TIMESTAMPTZ in (source, type) and type in TIMES and (source in TIMES or source in STRINGS):
        if term.is_constant:
            return constant(_in_zone(context.zone, term.value, type), type)
        if context.zone != UTC_ZONE:
            return unsupported_value(term, _IN_ZONE, type)
    numeric, timely = (*NUMBERS, *OIDS, pg.BOOL), TIMES
    if any(type in family and (source in family or source in STRINGS) for family in (numeric, timely)):
        return PgTerm(f"CAST({term.sql} AS {engine_type(type)})", type)
    raise InvalidSql(f"cannot cast type {type_name(source)} to {type_name(type)}", sqlstate="42846")


def _in_zone(zone: TimeZone, value: Any, type: int) -> date:
    """A moment as the zone's date or time, or the other way round."""
    if type == pg.TIMESTAMPTZ:
        return zone.moment(value if isinstance(value, datetime) else datetime.combine(value, time()))
    return zone.local(value).date() if type == pg.DATE else zone.local(value)


def to_text(context: PgContext, term: PgTerm) -> PgTerm:
    if term.type in STRINGS or term.type == pg.UNKNOWN:
        return constant(term.value, pg.TEXT) if term.is_constant else PgTerm(term.sql, pg.TEXT)
    if term.type in (RECORD, pg.INTERVAL):
        return unsupported_value(term, f"the text of a value of type {type_name(term.type)}", pg.TEXT)
    if term.type == pg.TIMESTAMPTZ and context.zone != UTC_ZONE:
        if term.is_constant and term.value is not None:
            return constant(values.to_text(term.value, term.type, context.zone.rules), pg.TEXT)
        return unsupported_value(term, _IN_ZONE, pg.TEXT)
    sql = f"CAST({term.sql} AS VARCHAR)"
    if term.type in NAMED_OIDS:
        zero = {} if MISSING[term.type][0] == "operator" else {0: "-"}  # that would be an operator's name
        sql = f"coalesce({lookup(term, context.names(term.type) | zero, pg.TEXT).sql}, {sql})"
    elif term.type in VECTORS:
        sql = f"array_to_string({term.sql}, ' ')"
    elif element := element_of(term.type):
        item = printed(context, PgTerm("item", element)).sql
        escaped = rf"""'"' || regexp_replace({item}, '["\\]', '\\\0', 'g') || '"'"""
        odd = rf"""regexp_matches({item}, '(?i)^$|^null$|[{{}},"\\\s]')"""
        shown = f"coalesce(CASE WHEN {odd} THEN {escaped} ELSE {item} END, 'NULL')"
        sql = f"('{{' || array_to_string(list_transform({term.sql}, lambda item: {shown}), ',') || '}}')"
    elif term.type in NUMBERS and term.type not in INTEGERS:
        sql = rf"regexp_replace({sql}, '\.0$', '')"
    elif term.type == pg.TIMESTAMPTZ:
        sql = f"({sql} || '+00')"
    return PgTerm(sql, pg.TEXT)


def printed(context: PgContext, term: PgTerm) -> PgTerm:
    """The term's text as a client sees it. Only a boolean's differs from its cast to text."""
    text = to_text(context, settled(context, term))
    return PgTerm(f"left({text.sql}, 1)", pg.TEXT) if term.type == pg.BOOL else text


def find(context: PgContext, name: PgTerm, type: int) -> PgTerm:
    """The OID of the object of that name, or NULL."""
    if name.is_constant:
        return constant(None if name.value is None else _oid_named(context, name.value, type), type)
    folded = f"CASE WHEN contains({name.sql}, '\"') THEN {name.sql} ELSE lower({name.sql}) END"
    return lookup(PgTerm(folded, pg.TEXT), context.oids(type), type)


def _oid_named(context: PgContext, text: str, type: int) -> int | None:
    oids = context.oids(type)
    if type == pg.REGTYPE:
        name = " ".join(re.sub(r"\([\d, ]*\)", "", text).lower().split()).removeprefix("pg_catalog.")
        return oids.get(name) or oids.get(name.replace('"', "").removeprefix("pg_catalog."))
    if type == REGPROCEDURE:
        name, _, rest = text.partition("(")
        listing = re.sub(r"\([\d, ]*\)", "", rest).rstrip().removesuffix(")").strip()
        wanted = [_oid_named(context, each, pg.REGTYPE) for each in listing.split(",") if listing]
        namesakes = overloads().get(".".join(split_names(name, ".")).removeprefix("pg_catalog."), [])
        return next((each["oid"] for each in namesakes if rest and each["proargtypes"] == wanted), None)
    parts = split_names(text, ".")
    if parts[:-2] == [context.snapshot.database] or (type == pg.REGPROC and parts[:-1] == ["pg_catalog"]):
        del parts[0]
    return oids.get(".".join(map(quote_ident, parts)))


def read(context: PgContext, value: Any, type: int) -> Any:
    """A literal's text as a value of the type. A parameter may have been decoded already."""
    if (element := element_of(type)) and value is not None:
        if isinstance(value, str):
            value = value.split() if type in VECTORS else parse_literal(value, types.array_of(types.TEXT))
        return tuple(read(context, item, element) for item in value)
    if value is None or (not isinstance(value, str) and engine_type(type) != "VARCHAR"):
        return value
    if type in NAMED_OIDS and not (value.isascii() and value.isdigit()):
        oid = 0 if value == "-" else _oid_named(context, value, type)
        if oid is None:
            noun, sqlstate = MISSING[type]
            if type == pg.REGPROC and value.removeprefix("pg_catalog.") in overloads():
                raise InvalidSql(f'more than one function named "{value}"', sqlstate="42725")
            raise InvalidSql(f'{noun} "{value[:200]}" does not exist', sqlstate=sqlstate)
        return oid
    if engine_type(type) == "BIGINT":
        return parse_literal(value, types.BIGINT)
    if type in (pg.BOOL, *NUMBERS, *TIMES):
        return parse_literal(value, pg.type_of(type), context.zone.rules)
    if isinstance(value, str) and (type in STRINGS or type in (pg.JSON, pg.UNKNOWN)):
        return value[:1] if type == pg.CHAR else value
    raise Refused(f"values of type {TYPES[type]['display']} are not supported in a catalog query")
