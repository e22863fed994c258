"""The general-purpose functions that a catalog query may call."""

from __future__ import annotations

import json
import re
from functools import partial

from gateway.catalog.builtins import NEEDING_QUOTES, TYPE_OIDS, TYPES, split_names
from gateway.catalog.casts import cast, coerce, converts, printed, settled, to_text, unify
from gateway.catalog.context import PgContext
from gateway.catalog.library import Library, Loose, literal_of
from gateway.catalog.terms import (
    INTEGERS,
    NUMBERS,
    RECORD,
    TIMES,
    UNSUPPORTED,
    PgTerm,
    array_type,
    constant,
    element_of,
    field_at,
    first_index,
    for_each,
    listed,
    quoted,
    record_sql,
    type_name,
    unsupported_value,
)
from gateway.errors import InvalidSql, Refused
from gateway.formats import pgtypes as pg

GENERAL = Library()
VALUE, ARRAY, TEXT, INT, TEXTS = Loose.VALUE, Loose.ARRAY, pg.TEXT, pg.INT8, pg.ARRAY_OF[pg.TEXT]

_TEMPLATES: tuple[tuple[str, list[int | Loose], int, str], ...] = (
    ("lower", [TEXT], TEXT, "lower({0})"),
    ("upper", [TEXT], TEXT, "upper({0})"),
    ("repeat", [TEXT, INT], TEXT, "repeat({0}, {1})"),
    (
        "chr",
        [pg.INT4],
        TEXT,
        "CASE WHEN {0} = 0 THEN error('null character not permitted') ELSE chr({0}) END",
    ),
    ("round", [pg.NUMERIC], pg.NUMERIC, "round({0})"),
    ("md5", [TEXT], TEXT, "md5({0})"),
    ("length char_length character_length", [TEXT], pg.INT4, "CAST(length({0}) AS INTEGER)"),
    ("strpos", [TEXT, TEXT], pg.INT4, "CAST(strpos({0}, {1}) AS INTEGER)"),
    ("starts_with", [TEXT, TEXT], pg.BOOL, "starts_with({0}, {1})"),
    ("replace", [TEXT, TEXT, TEXT], TEXT, "replace({0}, {1}, {2})"),
    ("translate", [TEXT, TEXT, TEXT], TEXT, "translate({0}, {1}, {2})"),
    (
        "split_part",
        [TEXT, TEXT, INT],
        TEXT,
        "CASE WHEN ({0} || {1} || {2}) IS NOT NULL "
        "THEN coalesce((CASE WHEN {1} = '' THEN [{0}] ELSE string_split({0}, {1}) END)[{2}], '') END",
    ),
    ("left", [TEXT, INT], TEXT, "left({0}, {1})"),
    ("right", [TEXT, INT], TEXT, "right({0}, {1})"),
    ("btrim", [TEXT], TEXT, "trim({0}, ' ')"),
    ("ltrim", [TEXT], TEXT, "ltrim({0}, ' ')"),
    ("rtrim", [TEXT], TEXT, "rtrim({0}, ' ')"),
    ("btrim", [TEXT, TEXT], TEXT, "trim({0}, {1})"),
    ("ltrim", [TEXT, TEXT], TEXT, "ltrim({0}, {1})"),
    ("rtrim", [TEXT, TEXT], TEXT, "rtrim({0}, {1})"),
    (
        "substring",
        [TEXT, TEXT],
        TEXT,
        "regexp_extract_all({0}, {1}, regexp_matches({1}, '(^|[^\\\\])\\([^?]')::INT)[1]",
    ),
    (
        "substring substr",
        [TEXT, INT],
        TEXT,
        "right({0}, greatest(0, length({0}) - greatest({1} - 1, 0)) + 0 * {1})",
    ),
    (
        "substring substr",
        [TEXT, INT, INT],
        TEXT,
        "substring(left({0}, greatest({1} + {2} - 1, 0) + 0 * ({1} + {2})), greatest({1}, 1))",
    ),
    ("regexp_replace", [TEXT, TEXT, TEXT], TEXT, "regexp_replace({0}, {1}, {2})"),
    ("regexp_replace", [TEXT, TEXT, TEXT, TEXT], TEXT, "regexp_replace({0}, {1}, {2}, {3})"),
    (
        "string_to_array",
        [TEXT, TEXT],
        TEXTS,
        "CASE WHEN {0} = '' THEN [] WHEN {1} = '' AND {0} <> '' THEN [{0}] "
        "ELSE string_split({0}, coalesce({1}, '')) END",
    ),
    ("cardinality", [ARRAY], pg.INT4, "CAST(len({0}) AS INTEGER)"),
    (
        "array_length",
        [ARRAY, pg.INT4],
        pg.INT4,
        "CASE WHEN {1} = 1 THEN CAST(nullif(len({0}), 0) AS INTEGER) END",
    ),
)
GENERAL.template("round", [pg.INT8], pg.FLOAT8, "CAST({0} AS DOUBLE)")
for _template in _TEMPLATES:
    GENERAL.template(*_template)

for _type in NUMBERS:
    GENERAL.template("abs", [_type], _type, "abs({0})")


@GENERAL.add("now current_timestamp transaction_timestamp")
def _now(context: PgContext) -> PgTerm:
    context.reusable = False
    return constant(context.caller.now, pg.TIMESTAMPTZ)


GENERAL.add("current_date")(lambda context: cast(context, _now(context), pg.DATE))
GENERAL.add("localtimestamp")(lambda context: cast(context, _now(context), pg.TIMESTAMP))


@GENERAL.add("extract", TEXT, VALUE)
def _extract(_: PgContext, field: PgTerm, value: PgTerm) -> PgTerm:
    name = str(literal_of(field, "the field of extract")).lower()
    if value.type in (*TIMES, pg.INTERVAL) and name == "epoch":
        return PgTerm(f"epoch({value.sql})", pg.NUMERIC)
    if value.type == pg.INTERVAL and name in ("second", "seconds"):
        return PgTerm(f"(CAST(microsecond({value.sql}) AS DOUBLE) / 1e6)", pg.NUMERIC)
    return unsupported_value(value, f"extract({name[:63]} FROM {type_name(value.type)})", pg.NUMERIC)


@GENERAL.add("timezone", TEXT, VALUE)
def _at_time_zone(_: PgContext, zone: PgTerm, value: PgTerm) -> PgTerm:
    if str(literal_of(zone, "a time zone")).upper() != "UTC" or value.type not in TIMES[1:]:
        raise Refused(f"AT TIME ZONE, except of a timestamp at 'UTC', {UNSUPPORTED}")
    return PgTerm(value.sql, pg.TIMESTAMP if value.type == pg.TIMESTAMPTZ else pg.TIMESTAMPTZ)


for _name in ("text", "name", "varchar", "bpchar", "oid", "int2", "int4", "int8", "float4", "float8", "bool"):
    GENERAL.add(_name, VALUE)(partial(cast, type=TYPE_OIDS[_name]))  # a cast, written as a call


def _of_common_type(name: str, context: PgContext, *arguments: PgTerm) -> PgTerm:
    terms = unify(context, arguments, name.upper())
    return PgTerm(f"{name}({listed(terms)})", terms[0].type)


for _name in ("coalesce", "greatest", "least"):
    GENERAL.add(_name, VALUE, variadic=True)(partial(_of_common_type, _name))


@GENERAL.add("nullif", VALUE, VALUE)
def _nullif(context: PgContext, value: PgTerm, other: PgTerm) -> PgTerm:
    left, right = unify(context, (value, other), "NULLIF")
    value = left if value.type == pg.UNKNOWN else value
    return PgTerm(f"CASE WHEN {left.sql} = {right.sql} THEN NULL ELSE {value.sql} END", value.type)


@GENERAL.add("concat", VALUE, variadic=True)
def _concat(context: PgContext, *parts: PgTerm) -> PgTerm:
    return PgTerm(f"concat({listed(printed(context, part) for part in parts)})", TEXT)


@GENERAL.add("concat_ws", TEXT, VALUE, variadic=True)
def _concat_ws(context: PgContext, *parts: PgTerm) -> PgTerm:
    return PgTerm(f"concat_ws({listed(printed(context, part) for part in parts)})", TEXT)


@GENERAL.add("quote_ident", TEXT)
def _quote_ident(_: PgContext, name: PgTerm) -> PgTerm:
    keywords = "|".join(sorted(NEEDING_QUOTES))
    reserved = f"contains('|{keywords}|', '|' || {name.sql} || '|')"
    plain = f"regexp_full_match({name.sql}, '[a-z_][a-z0-9_]*') AND NOT {reserved}"
    return PgTerm(
        f"""CASE WHEN {plain} THEN {name.sql} ELSE '"' || replace({name.sql}, '"', '""') || '"' END""", TEXT
    )


@GENERAL.add("quote_literal", TEXT)
def _quote_literal(_: PgContext, text: PgTerm) -> PgTerm:
    opening = f"CASE WHEN contains({text.sql}, '\\') THEN 'E' ELSE '' END"
    doubled = rf"regexp_replace({text.sql}, '[\\'']', '\0\0', 'g')"
    return PgTerm(f"({opening} || '''' || {doubled} || '''')", TEXT)


@GENERAL.add("parse_ident", TEXT)
def _parse_ident(_: PgContext, name: PgTerm) -> PgTerm:
    text = literal_of(name, "the argument of parse_ident")
    return constant(None if text is None else split_names(text, "."), TEXTS)


@GENERAL.add("format", TEXT, VALUE, optional=1, variadic=True)
def _format(context: PgContext, pattern: PgTerm, *arguments: PgTerm) -> PgTerm:
    texts = iter([printed(context, argument) for argument in arguments])
    if literal_of(pattern, "the format") is None:
        return pattern
    parts = []
    for piece in re.split("(%.?)", pattern.value):
        if piece == "%%" or not piece.startswith("%"):
            parts.append(quoted(piece.replace("%%", "%")))
        elif piece not in ("%s", "%I", "%L"):
            raise Refused("format() takes only %s, %I, %L and %% in a catalog query")
        elif (text := next(texts, None)) is None:
            raise InvalidSql("too few arguments for format()", sqlstate="22023")
        elif piece == "%L":
            parts.append(f"coalesce({_quote_literal(context, text).sql}, 'NULL')")
        else:
            parts.append((_quote_ident(context, text) if piece == "%I" else text).sql)
    return PgTerm(f"concat({', '.join(parts)})", TEXT)


@GENERAL.add("json_build_object", VALUE, variadic=True)
def _json_build_object(context: PgContext, *items: PgTerm) -> PgTerm:
    if len(items) % 2:
        raise InvalidSql("argument list must have even number of elements", sqlstate="22023")
    return PgTerm(f"json_object({listed(settled(context, item) for item in items)})", pg.JSON)


@GENERAL.add("to_json", VALUE)
@GENERAL.add("row_to_json", RECORD)
def _to_json(context: PgContext, value: PgTerm) -> PgTerm:
    if value.fields:
        parts = (
            f"{quoted(json.dumps(name, ensure_ascii=False) + ':')} || "
            f"coalesce({_to_json(context, field_at(value, place)).sql}::VARCHAR, 'null')"
            for place, (name, _) in enumerate(value.fields)
        )
        sql = "'{' || " + " || ',' || ".join(parts) + " || '}'"
    elif element := element_of(value.type):
        item = f"coalesce({_to_json(context, PgTerm('item', element)).sql}::VARCHAR, 'null')"
        sql = f"'[' || array_to_string(list_transform({value.sql}, lambda item: {item}), ',') || ']'"
    elif value.type in (pg.BOOL, pg.JSON, *NUMBERS):
        sql = to_text(context, value).sql
    elif value.type in TIMES[1:]:
        sql = unsupported_value(value, "a timestamp in JSON", TEXT).sql
    else:
        sql = f"to_json({printed(context, value).sql})::VARCHAR"
    return PgTerm(f"CAST(CASE WHEN {value.sql} IS NOT NULL THEN {sql} END AS JSON)", pg.JSON)


def _element(array: PgTerm) -> int:
    return int(TYPES[array.type]["typelem"])


@GENERAL.add("array_to_string", ARRAY, TEXT)
def _array_to_string(context: PgContext, array: PgTerm, separator: PgTerm) -> PgTerm:
    items = for_each(
        array, separator, lambda item, before: PgTerm(f"{before.sql} || {printed(context, item).sql}", TEXT)
    )
    return PgTerm(f"substring(array_to_string({items}, ''), length({separator.sql}) + 1)", TEXT)


@GENERAL.add("array_lower", ARRAY, pg.INT4)
def _array_lower(_: PgContext, array: PgTerm, dimension: PgTerm) -> PgTerm:
    return PgTerm(
        f"CASE WHEN {dimension.sql} = 1 AND len({array.sql}) > 0 THEN {first_index(array)} END", pg.INT4
    )


@GENERAL.add("array_upper", ARRAY, pg.INT4)
def _array_upper(context: PgContext, array: PgTerm, dimension: PgTerm) -> PgTerm:
    return PgTerm(
        f"CAST({_array_lower(context, array, dimension).sql} + len({array.sql}) - 1 AS INTEGER)", pg.INT4
    )


@GENERAL.add("array_position", ARRAY, VALUE)
def _array_position(context: PgContext, array: PgTerm, item: PgTerm) -> PgTerm:
    wanted = unify(context, (PgTerm("", _element(array)), item), "array")[1]
    return PgTerm(f"(list_position({array.sql}, {wanted.sql}) - {1 - first_index(array)})", pg.INT4)


@GENERAL.add("array_remove", ARRAY, VALUE)
def _array_remove(context: PgContext, array: PgTerm, item: PgTerm) -> PgTerm:
    unwanted = coerce(context, item, _element(array), "array_remove")
    kept = for_each(
        array,
        unwanted,
        lambda one, other: PgTerm(
            f"CASE WHEN {one.sql} IS DISTINCT FROM {other.sql} THEN [{one.sql}] END", array.type
        ),
    )
    return PgTerm(f"flatten({kept})", array_type(_element(array)))


# A function that returns rows is DuckDB's `unnest` of a list, which works in a select list as in PostgreSQL.


@GENERAL.add("unnest", ARRAY)
def _unnest(_: PgContext, array: PgTerm) -> PgTerm:
    return PgTerm(f"unnest({array.sql})", _element(array))


for _type, _engine in ((pg.INT4, "INTEGER"), (pg.INT8, "BIGINT")):
    for _bounds in ("{0}, {1}", "{0}, {1}, {2}"):
        _sql = f"unnest(CAST(generate_series({_bounds}) AS {_engine}[]))"
        GENERAL.template("generate_series", [_type] * _bounds.count("{"), _type, _sql)


@GENERAL.add("generate_subscripts", ARRAY, pg.INT4)
def _generate_subscripts(context: PgContext, *arguments: PgTerm) -> PgTerm:
    bounds = listed(bound(context, *arguments) for bound in (_array_lower, _array_upper))
    return PgTerm(f"unnest(CAST(generate_series({bounds}) AS INTEGER[]))", pg.INT4)


@GENERAL.add("information_schema._pg_expandarray", ARRAY)
def _expand_array(_: PgContext, array: PgTerm) -> PgTerm:
    pairs = (
        f"list_transform({array.sql}, lambda item, place: {record_sql(['item', 'CAST(place AS INTEGER)'])})"
    )
    return PgTerm(f"unnest({pairs})", RECORD, fields=(("x", _element(array)), ("n", pg.INT4)))


# An aggregate's SQL is one plain call, because the caller adds DISTINCT, ORDER BY, FILTER and OVER to it.

GENERAL.template("count", [], pg.INT8, "count(*)", aggregate=True)
GENERAL.template("count", [VALUE], pg.INT8, "count({0})", aggregate=True)
GENERAL.template("bool_and every", [pg.BOOL], pg.BOOL, "bool_and({0})", aggregate=True)
GENERAL.template("bool_or", [pg.BOOL], pg.BOOL, "bool_or({0})", aggregate=True)
GENERAL.template("string_agg", [TEXT, TEXT], TEXT, "string_agg({0}, {1})", aggregate=True)
for _type in NUMBERS:
    _total = {pg.INT2: pg.INT8, pg.INT4: pg.INT8, pg.INT8: pg.NUMERIC}.get(_type, _type)
    GENERAL.template("sum", [_type], _total, "sum({0})", aggregate=True)
    _mean = pg.NUMERIC if _type in (*INTEGERS, pg.NUMERIC) else pg.FLOAT8
    GENERAL.template("avg", [_type], _mean, "avg({0})", aggregate=True)
for _name in ("row_number", "rank", "dense_rank"):
    GENERAL.template(_name, [], pg.INT8, f"{_name}()", window=True)


def _extreme(name: str, context: PgContext, value: PgTerm) -> PgTerm:
    value = settled(context, value)
    return PgTerm(f"{name}({value.sql})", TEXT if converts(value.type, TEXT) else value.type)


for _name in ("min", "max"):
    GENERAL.add(_name, VALUE, aggregate=True)(partial(_extreme, _name))


@GENERAL.add("array_agg", VALUE, aggregate=True)
def _array_agg(context: PgContext, value: PgTerm) -> PgTerm:
    value = settled(context, value)
    return PgTerm(f"list({value.sql})", array_type(value.type))
