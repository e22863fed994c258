"""PostgreSQL's functions about the session and the catalog. Calling one makes a query the catalog's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from gateway.caller import utc_now
from gateway.catalog.builtins import TYPES, functions
from gateway.catalog.casts import MISSING, cast, find, settled, to_text
from gateway.catalog.context import PgContext
from gateway.catalog.library import Builder, Library, Loose
from gateway.catalog.rows import UTF8
from gateway.catalog.signatures import output_fields
from gateway.catalog.snapshot import ANALYST_OID, DATABASE_OID, OWNER_OID, TEMPORARY, definition_of
from gateway.catalog.terms import (
    ACLITEM,
    NAMED_OIDS,
    RECORD,
    REGCOLLATION,
    REGPROCEDURE,
    STRINGS,
    XID,
    XID8,
    PgTerm,
    array_type,
    condition,
    constant,
    failing,
    lookup,
    quoted,
    records_sql,
    unsupported_value,
)
from gateway.errors import InvalidSql, Refused
from gateway.formats import pgtypes as pg

SYSTEM = Library()
_STARTED = utc_now()
VALUE, OID, TEXT, NAME, BOOL = Loose.VALUE, pg.OID, pg.TEXT, pg.NAME, pg.BOOL


def _fact(names: str, type: int, value: Callable[[PgContext], Any]) -> None:
    SYSTEM.add(names)(lambda context: constant(value(context), type))


_fact("current_user current_role user getpgusername", NAME, lambda context: context.snapshot.analyst)
_fact("session_user", NAME, lambda context: context.caller.session_user)
_fact("current_database current_catalog", NAME, lambda context: context.snapshot.database)
_fact("current_schema", NAME, lambda context: next(iter(context.search_path(implicit=False)), None))
_fact(
    "version",
    TEXT,
    lambda context: f"PostgreSQL {context.variables['server_version'].split()[0]} (stable-gateway), 64-bit",
)
_fact("pg_my_temp_schema", OID, lambda context: context.snapshot.namespaces.get(TEMPORARY, 0))
_fact("pg_postmaster_start_time", pg.TIMESTAMPTZ, lambda _: _STARTED)
_fact("txid_current", pg.INT8, lambda context: context.transaction_id().value)
_fact("pg_current_xact_id", XID8, lambda context: context.transaction_id().value)


@SYSTEM.add("age", XID)
def _age(context: PgContext, transaction: PgTerm) -> PgTerm:
    now, then = context.transaction_id().sql, transaction.sql
    oldest = f"WHEN {then} < 3 THEN {2**31 - 1}"  # these IDs are reserved
    return PgTerm(f"CAST(CASE {oldest} ELSE {now} - {then} END AS INTEGER)", pg.INT4)


def _is_listed(type: int, context: PgContext, oid: PgTerm) -> PgTerm:
    return lookup(oid, dict.fromkeys(context.names(type), True), BOOL)


for _kind, _type in (("type", pg.REGTYPE), ("function", pg.REGPROC), ("collation", REGCOLLATION)):
    SYSTEM.add(f"pg_{_kind}_is_visible", OID)(partial(_is_listed, _type))


def _function_text(part: str, _: PgContext, oid: PgTerm) -> PgTerm:
    return lookup(oid, {function["oid"]: function[part] for function in functions()}, TEXT)


for _name, _part in (("arguments", "arguments"), ("identity_arguments", "identity"), ("result", "result")):
    SYSTEM.add(f"pg_get_function_{_name}", OID)(partial(_function_text, _part))


@SYSTEM.add("pg_get_viewdef", pg.REGCLASS, VALUE, optional=1)
def _view_definition(context: PgContext, view: PgTerm, _layout: PgTerm | None = None) -> PgTerm:
    views = {each.oid: definition_of(each) for each in context.snapshot.relations if each.kind == "v"}
    return lookup(view, views, TEXT)


@SYSTEM.add("pg_get_ruledef", OID, BOOL, optional=1)
def _rule_definition(context: PgContext, rule: PgTerm, _pretty: PgTerm | None = None) -> PgTerm:
    view, query = to_text(context, cast(context, rule, pg.REGCLASS)), _view_definition(context, rule)
    head = quoted('CREATE RULE "_RETURN" AS\n    ON SELECT TO ')
    return PgTerm(f"({head} || {view.sql} || ' DO INSTEAD ' || {query.sql})", TEXT)


@SYSTEM.add("aclexplode", array_type(ACLITEM))
def _explode_privileges(_: PgContext, privileges: PgTerm) -> PgTerm:
    """Every item is `PgSnapshot.grant`: the catalog has no other, and a literal of this type is refused."""
    fields = output_fields("aclexplode")
    grant = {"grantor": OWNER_OID, "grantee": ANALYST_OID, "privilege_type": "SELECT", "is_grantable": False}
    rows = f"list_transform({privileges.sql}, lambda item: {records_sql(fields, [grant])}[1])"
    return PgTerm(f"unnest({rows})", RECORD, fields=fields)


@SYSTEM.add("pg_size_pretty", pg.NUMERIC)
def _size_pretty(_: PgContext, size: PgTerm) -> PgTerm:
    steps = " ".join(
        f"WHEN abs({size.sql}) < {10239.5 * 1024**power} "
        f"THEN round({size.sql} / {1024**power})::BIGINT || ' {unit}'"
        for power, unit in enumerate(("bytes", "kB", "MB", "GB", "TB", "PB"))
    )
    return constant(None, TEXT) if size.value is None else PgTerm(f"CASE {steps} END", TEXT)


@SYSTEM.add("pg_backend_pid")
def _backend_pid(context: PgContext) -> PgTerm:
    context.reusable = False
    return constant(context.caller.process_id, pg.INT4)


@SYSTEM.add("current_schemas", BOOL)
def _current_schemas(context: PgContext, implicit: PgTerm) -> PgTerm:
    paths = {flag: context.search_path(implicit=flag) for flag in (False, True)}
    return lookup(implicit, paths, pg.ARRAY_OF[NAME])


@SYSTEM.add("current_setting", TEXT, BOOL, optional=1)
def _current_setting(context: PgContext, name: PgTerm, missing_ok: PgTerm | None = None) -> PgTerm:
    if not name.is_constant or name.value is None:
        return lookup(PgTerm(f"lower({name.sql})", TEXT), context.variables, TEXT)
    value = context.variables.get(name.value.lower())
    if value is None and (missing_ok is None or missing_ok.value is False):
        raise InvalidSql(f'unrecognized configuration parameter "{name.value[:100]}"', sqlstate="42704")
    return constant(value, TEXT)


@SYSTEM.add("set_config", TEXT, TEXT, BOOL)
def _set_config(_: PgContext, name: PgTerm, value: PgTerm, _local: PgTerm) -> PgTerm:
    # pgAdmin sets this one, to the only value that it can have.
    if (name.value, value.value) == ("bytea_output", "hex"):
        return value
    raise Refused("set_config() cannot be part of a larger query", hint="Call it on its own, or use SET.")


@SYSTEM.add("pg_typeof", VALUE)
def _typeof(_: PgContext, value: PgTerm) -> PgTerm:
    return constant(value.type, pg.REGTYPE)


@SYSTEM.add("pg_encoding_to_char", pg.INT4)
def _encoding_name(_: PgContext, encoding: PgTerm) -> PgTerm:
    other = unsupported_value(encoding, "pg_encoding_to_char() of an encoding other than UTF8", NAME)
    return PgTerm(f"CASE {encoding.sql} WHEN {UTF8} THEN 'UTF8' WHEN -1 THEN '' ELSE {other.sql} END", NAME)


@SYSTEM.add("pg_char_to_encoding", NAME)
def _encoding_number(_: PgContext, name: PgTerm) -> PgTerm:
    other = unsupported_value(name, "pg_char_to_encoding() of an encoding other than UTF8", pg.INT4)
    is_ours = f"upper({name.sql}) IN ('UTF8', 'UTF-8', 'UNICODE')"
    return PgTerm(f"CASE WHEN {is_ours} THEN {UTF8} ELSE {other.sql} END", pg.INT4)


@SYSTEM.add("pg_get_userbyid", OID)
def _user_name(context: PgContext, role: PgTerm) -> PgTerm:
    known = lookup(role, context.snapshot.roles, NAME)
    return PgTerm(f"coalesce({known.sql}, 'unknown (OID=' || {role.sql} || ')')", NAME)


@SYSTEM.add("pg_table_is_visible", OID)
def _table_is_visible(context: PgContext, table: PgTerm) -> PgTerm:
    visible = {each.oid: context.visible.get(each.name) is each for each in context.snapshot.relations}
    return lookup(table, visible, BOOL)


@SYSTEM.add("format_type", OID, pg.INT4)
def _format_type(context: PgContext, type: PgTerm, modifier: PgTerm) -> PgTerm:
    size = f"(CASE WHEN {modifier.sql} > 4 THEN {modifier.sql} - 4 END)"
    sized = {
        pg.NUMERIC: f"'numeric(' || ({size} >> 16) || ',' || ({size} & 65535) || ')'",
        pg.VARCHAR: f"'character varying(' || {size} || ')'",
        pg.BPCHAR: f"'character(' || {size} || ')'",
    }
    sized[pg.BPCHAR] = f"coalesce({sized[pg.BPCHAR]}, CASE WHEN {modifier.sql} < 0 THEN 'bpchar' END)"
    arms = " ".join(f"WHEN {oid} THEN {sql}" for oid, sql in sized.items())
    plain = lookup(type, context.names(pg.REGTYPE) | {0: "-"}, TEXT).sql
    unknown = f"CASE WHEN {type.sql} IS NOT NULL THEN '???' END"
    return PgTerm(f"coalesce(CASE {type.sql} {arms} END, {plain}, {unknown})", TEXT)


@SYSTEM.add("obj_description", OID, NAME, optional=1)
def _object_comment(context: PgContext, oid: PgTerm, catalog: PgTerm | None = None) -> PgTerm:
    comment = lookup(oid, {each.oid: each.comment for each in context.snapshot.user_relations}, TEXT)
    return (
        PgTerm(f"CASE WHEN {catalog.sql} = 'pg_class' THEN {comment.sql} END", TEXT) if catalog else comment
    )


@SYSTEM.add("col_description", OID, pg.INT4)
def _column_comment(context: PgContext, table: PgTerm, column: PgTerm) -> PgTerm:
    comments = {oid << 32 | number: text for (oid, number), text in context.snapshot.comments.items()}
    return lookup(PgTerm(f"({table.sql} * {2**32} + {column.sql})", pg.INT8), comments, TEXT)


for _type in NAMED_OIDS:
    SYSTEM.add(f"to_{TYPES[_type]['typname']}", TEXT)(partial(find, type=_type))


def _usable(context: PgContext, name: PgTerm, type: int | None) -> PgTerm:
    """Whether the object may be used. An unknown name is an error, and an unknown OID gives NULL."""
    name = settled(context, name)
    if type is None:
        known = {context.snapshot.database: True} if name.type in STRINGS else {DATABASE_OID: True}
        return lookup(name, known, BOOL)
    if name.type in STRINGS and type in (pg.REGNAMESPACE, pg.REGROLE):  # these names are taken as they are
        name = PgTerm(f"""('"' || replace({name.sql}, '"', '""') || '"')""", TEXT)
    if type == pg.REGPROC and name.type in STRINGS:
        type = REGPROCEDURE
    try:
        oid = cast(context, name, type)
    except InvalidSql as error:  # clients guard such a call with a test that the object exists
        if error.sqlstate != MISSING[type][1]:
            raise
        return failing(error.message, BOOL)
    if type in (pg.REGPROC, REGPROCEDURE):
        return lookup(oid, {each["oid"]: bool(each["executable"]) for each in functions()}, BOOL)
    if type == pg.REGCLASS:
        return lookup(oid, {each.oid: each.readable for each in context.snapshot.relations}, BOOL)
    return _is_listed(type, context, oid)


def _privilege(type: int | None, granted: str, arity: int) -> Builder:
    """A has_*_privilege function of an optional role, the object, perhaps a column, and the privileges."""

    def build(context: PgContext, *arguments: PgTerm) -> PgTerm:
        *role, target = arguments[: len(arguments) - arity + 1]
        checks = [_usable(context, target, type), *(_usable(context, name, pg.REGROLE) for name in role)]
        wanted = rf"regexp_matches({arguments[-1].sql}, '(?i)(^|,)\s*({granted})\s*(,|$)')"
        usable = " AND ".join(check.sql for check in checks)
        return condition(f"CASE {usable} WHEN true THEN {wanted} WHEN false THEN false END")

    return build


for _names, _kind_of_object, _granted, _arity in (
    ("has_table_privilege has_any_column_privilege", pg.REGCLASS, "select", 2),
    ("has_column_privilege", pg.REGCLASS, "select", 3),
    ("has_schema_privilege", pg.REGNAMESPACE, "usage", 2),
    ("has_type_privilege", pg.REGTYPE, "usage", 2),
    ("has_function_privilege", pg.REGPROC, "execute", 2),
    ("has_database_privilege", None, "connect|temp|temporary", 2),
):
    for _count in (_arity, _arity + 1):
        SYSTEM.add(_names, *[VALUE] * (_count - 1), TEXT)(_privilege(_kind_of_object, _granted, _arity))


@SYSTEM.add("pg_has_role", VALUE, TEXT)
def _has_role(context: PgContext, role: PgTerm, privilege: PgTerm) -> PgTerm:
    return _user_has_role(context, constant(context.snapshot.analyst, NAME), role, privilege)


@SYSTEM.add("pg_has_role", VALUE, VALUE, TEXT)
def _user_has_role(context: PgContext, user: PgTerm, role: PgTerm, _privilege: PgTerm) -> PgTerm:
    terms = (settled(context, user), settled(context, role))
    names = [
        term if term.type in STRINGS else _user_name(context, cast(context, term, OID)) for term in terms
    ]
    return condition(f"{names[0].sql} = {names[1].sql}")
