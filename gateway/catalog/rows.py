"""The rows of the catalog's relations. A relation that is not here is empty.

A record leaves out the columns that are NULL, and the NOT NULL columns that are zero, false or ''.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from gateway.catalog.builtins import SYSTEM_RELATIONS, TYPES, Attribute, PgRelation, Record, functions
from gateway.catalog.snapshot import (
    ANALYST_OID,
    DATABASE_OID,
    NAMESPACES,
    OWNER,
    OWNER_OID,
    TEMPORARY,
    PgSnapshot,
    definition_of,
    owner_of,
)
from gateway.formats import pgtypes as pg

UTF8 = 6
COLLATIONS = {100: "default", 950: "C"}
_LANGUAGES = {12: "internal", 13: "c", 14: "sql"}
_HEAP, _DEFAULT_TABLESPACE = 2, 1663
_SYSTEM = NAMESPACES["pg_catalog"]
_BINARY_DIGITS = {pg.INT2: 16, pg.INT4: 32, pg.INT8: 64, pg.FLOAT4: 24, pg.FLOAT8: 53}


def _of_kind(relations: Iterable[PgRelation], kind: str) -> list[PgRelation]:
    return [relation for relation in relations if relation.kind == kind]


def _readable(snapshot: PgSnapshot) -> list[PgRelation]:
    """What information_schema lists."""
    return [relation for relation in snapshot.relations if relation.readable]


def _attributes(relations: Iterable[PgRelation]) -> Iterator[tuple[PgRelation, int, Attribute]]:
    for relation in relations:
        for number, attribute in enumerate(relation.attributes, 1):
            yield relation, number, attribute


def _pg_class(snapshot: PgSnapshot) -> Iterator[Record]:
    for relation in snapshot.relations:
        table, temporary = relation.kind == "r", relation.schema == TEMPORARY
        yield {
            "oid": relation.oid,
            "relname": relation.name,
            "relnamespace": snapshot.namespaces[relation.schema],
            "relowner": owner_of(relation),
            "relam": _HEAP if table else 0,
            "reltuples": -1.0,  # PostgreSQL's value for "not known"
            "relpersistence": "t" if temporary else "p",
            "relkind": relation.kind,
            "relnatts": len(relation.attributes),
            "relhasrules": not table,
            "relispopulated": True,
            "relreplident": "d" if table else "n",
            "relacl": [snapshot.grant] if relation.readable and not temporary else None,
        }


def _pg_attribute(snapshot: PgSnapshot) -> Iterator[Record]:
    for relation, number, attribute in _attributes(snapshot.relations):
        type = TYPES[attribute.type]
        yield {
            "attrelid": relation.oid,
            "attname": attribute.name,
            "atttypid": attribute.type,
            "attstattarget": -1,
            "attlen": type["typlen"],
            "attnum": number,
            "attcacheoff": -1,
            "atttypmod": attribute.modifier,
            "attbyval": type["typbyval"],
            "attalign": type["typalign"],
            "attstorage": type["typstorage"],
            "attnotnull": attribute.not_null,
            "attislocal": True,
            "attcollation": type["typcollation"],
        }


def _pg_proc(_: PgSnapshot) -> Iterator[Record]:
    for function in functions():
        yield function | {
            "pronamespace": _SYSTEM,
            "proowner": OWNER_OID,
            "pronargs": len(function["proargtypes"]),
        }


def _pg_database(snapshot: PgSnapshot) -> Iterator[Record]:
    yield {
        "oid": DATABASE_OID,
        "datname": snapshot.database,
        "datdba": OWNER_OID,
        "encoding": UTF8,
        "datlocprovider": "c",
        "datallowconn": True,
        "datconnlimit": -1,
        "dattablespace": _DEFAULT_TABLESPACE,
        "datcollate": "C",
        "datctype": "C",
    }


def _pg_roles(snapshot: PgSnapshot) -> Iterator[Record]:
    denied = dict.fromkeys(
        ("rolsuper", "rolcreaterole", "rolcreatedb", "rolreplication", "rolbypassrls"), False
    )
    for oid, name in snapshot.roles.items():
        yield denied | {
            "oid": oid,
            "rolname": name,
            "rolinherit": True,
            "rolcanlogin": oid == ANALYST_OID,
            "rolconnlimit": -1,
            "rolpassword": "********",
        }


def _pg_user(snapshot: PgSnapshot) -> Iterator[Record]:
    denied = dict.fromkeys(("usecreatedb", "usesuper", "userepl", "usebypassrls"), False)
    yield denied | {"usename": snapshot.analyst, "usesysid": ANALYST_OID, "passwd": "********"}


def _pg_collation(_: PgSnapshot) -> Iterator[Record]:
    common = {
        "collnamespace": _SYSTEM,
        "collowner": OWNER_OID,
        "collisdeterministic": True,
        "collencoding": -1,
    }
    yield common | {"oid": 100, "collname": "default", "collprovider": "d"}
    yield common | {"oid": 950, "collname": "C", "collprovider": "c", "collcollate": "C", "collctype": "C"}


def _pg_description(snapshot: PgSnapshot) -> Iterator[Record]:
    pg_class = SYSTEM_RELATIONS["pg_catalog", "pg_class"].oid
    for (oid, number), comment in snapshot.comments.items():
        yield {"objoid": oid, "classoid": pg_class, "objsubid": number, "description": comment}


def _pg_rewrite(snapshot: PgSnapshot) -> Iterator[Record]:
    """The rule that makes a relation a view. It shares the view's OID."""
    for view in _of_kind(snapshot.relations, "v"):
        rule = {"rulename": "_RETURN", "ev_type": "1", "ev_enabled": "O", "is_instead": True}
        yield rule | {"oid": view.oid, "ev_class": view.oid, "ev_qual": "<>", "ev_action": "<>"}


def _pg_tables(snapshot: PgSnapshot) -> Iterator[Record]:
    lacking = dict.fromkeys(("hasindexes", "hasrules", "hastriggers", "rowsecurity"), False)
    for table in _of_kind(snapshot.relations, "r"):
        yield lacking | {"schemaname": table.schema, "tablename": table.name, "tableowner": OWNER}


def _statistics(snapshot: PgSnapshot) -> Iterator[Record]:
    """The rows of pg_stat_all_tables and its kin, with names only: every count is NULL."""
    for table in _of_kind(snapshot.user_relations, "r"):
        yield {"relid": table.oid, "schemaname": table.schema, "relname": table.name}


def _named(snapshot: PgSnapshot, relation: PgRelation) -> Record:
    return {"table_catalog": snapshot.database, "table_schema": relation.schema, "table_name": relation.name}


def _tables(snapshot: PgSnapshot) -> Iterator[Record]:
    for relation in _readable(snapshot):
        kind = "BASE TABLE" if relation.kind == "r" else "VIEW"
        kind = "LOCAL TEMPORARY" if relation.schema == TEMPORARY else kind
        yield _named(snapshot, relation) | {"table_type": kind, "is_insertable_into": "NO", "is_typed": "NO"}


def _views(snapshot: PgSnapshot) -> Iterator[Record]:
    writes = (
        "updatable",
        "insertable_into",
        "trigger_updatable",
        "trigger_deletable",
        "trigger_insertable_into",
    )
    for view in _of_kind(_readable(snapshot), "v"):
        definition = view.definition and definition_of(view)  # only its owner sees it here
        yield (
            _named(snapshot, view)
            | {"check_option": "NONE", "view_definition": definition}
            | {f"is_{write}": "NO" for write in writes}
        )


def _columns(snapshot: PgSnapshot) -> Iterator[Record]:
    for relation, number, attribute in _attributes(_readable(snapshot)):
        type = TYPES[attribute.type]
        yield dict(
            **_named(snapshot, relation),
            **_sizes(attribute),
            column_name=attribute.name,
            ordinal_position=number,
            is_nullable="NO" if attribute.not_null else "YES",
            data_type="ARRAY" if type["typcategory"] == "A" else type["display"],
            udt_catalog=snapshot.database,
            udt_schema="pg_catalog",
            udt_name=type["typname"],
            dtd_identifier=str(number),
            is_self_referencing="NO",
            is_identity="NO",
            identity_cycle="NO",
            is_generated="NEVER",
            is_updatable="NO",
        )


def _sizes(attribute: Attribute) -> Record:
    if digits := _BINARY_DIGITS.get(attribute.type):
        scale = None if attribute.type in (pg.FLOAT4, pg.FLOAT8) else 0
        return {"numeric_precision": digits, "numeric_precision_radix": 2, "numeric_scale": scale}
    if attribute.type == pg.NUMERIC:
        precision, scale = divmod(attribute.modifier - 4, 2**16) if attribute.modifier >= 0 else (None, None)
        return {"numeric_precision": precision, "numeric_precision_radix": 10, "numeric_scale": scale}
    if attribute.type in (pg.DATE, pg.TIME, pg.TIMESTAMP, pg.TIMESTAMPTZ, pg.INTERVAL):
        return {"datetime_precision": 0 if attribute.type == pg.DATE else 6}
    return {"character_octet_length": 2**30} if attribute.type in (pg.TEXT, pg.VARCHAR) else {}


def _grant(snapshot: PgSnapshot, relation: PgRelation) -> Record:
    grantor = snapshot.roles[owner_of(relation)]
    grant = {
        "grantor": grantor,
        "grantee": snapshot.analyst,
        "privilege_type": "SELECT",
        "is_grantable": "NO",
    }
    return _named(snapshot, relation) | grant


def _table_privileges(snapshot: PgSnapshot) -> Iterator[Record]:
    return (_grant(snapshot, relation) | {"with_hierarchy": "YES"} for relation in snapshot.user_relations)


def _column_privileges(snapshot: PgSnapshot) -> Iterator[Record]:
    for relation in snapshot.user_relations:
        for attribute in relation.attributes:
            yield _grant(snapshot, relation) | {"column_name": attribute.name}


def _character_sets(snapshot: PgSnapshot) -> Iterator[Record]:
    yield {
        "character_set_name": "UTF8",
        "character_repertoire": "UCS",
        "form_of_use": "UTF8",
        "default_collate_catalog": snapshot.database,
    }


def _collations(snapshot: PgSnapshot) -> Iterator[Record]:
    for name in COLLATIONS.values():
        yield {
            "collation_catalog": snapshot.database,
            "collation_schema": "pg_catalog",
            "collation_name": name,
            "pad_attribute": "NO PAD",
            "character_set_name": "UTF8",
        }


def _database_statistics(snapshot: PgSnapshot) -> Iterator[Record]:
    """Every count is NULL here too, since it would tell what other analysts do."""
    yield {"datid": DATABASE_OID, "datname": snapshot.database}


ROWS: dict[str, Callable[[PgSnapshot], Iterable[Record]]] = {
    "pg_am": lambda _: [
        {"oid": _HEAP, "amname": "heap", "amtype": "t"},
        {"oid": 403, "amname": "btree", "amtype": "i"},
    ],
    "pg_attribute": _pg_attribute,
    "pg_class": _pg_class,
    "pg_collation": _pg_collation,
    "pg_database": _pg_database,
    "pg_description": _pg_description,
    "pg_group": lambda _: [{"groname": OWNER, "grosysid": OWNER_OID, "grolist": []}],
    "pg_language": lambda _: (
        {"oid": oid, "lanname": name, "lanowner": OWNER_OID, "lanpltrusted": name == "sql"}
        for oid, name in _LANGUAGES.items()
    ),
    "pg_namespace": lambda snapshot: (
        {"oid": oid, "nspname": n, "nspowner": OWNER_OID} for n, oid in snapshot.namespaces.items()
    ),
    "pg_proc": _pg_proc,
    "pg_rewrite": _pg_rewrite,
    "pg_roles": _pg_roles,
    **{
        f"pg_{kind}_{which}_tables": _statistics
        for kind in ("stat", "statio", "stat_xact")
        for which in ("all", "user")
    },
    "pg_stat_database": _database_statistics,
    "pg_stat_database_conflicts": _database_statistics,
    "pg_tables": _pg_tables,
    "pg_tablespace": lambda _: [{"oid": _DEFAULT_TABLESPACE, "spcname": "pg_default", "spcowner": OWNER_OID}],
    "pg_type": lambda _: (
        type | {"typnamespace": _SYSTEM, "typowner": OWNER_OID, "typisdefined": True, "typtypmod": -1}
        for type in TYPES.values()
    ),
    "pg_user": _pg_user,
    "pg_views": lambda snapshot: (
        {
            "schemaname": view.schema,
            "viewname": view.name,
            "viewowner": snapshot.roles[owner_of(view)],
            "definition": definition_of(view),
        }
        for view in _of_kind(snapshot.relations, "v")
    ),
    "character_sets": _character_sets,
    "collation_character_set_applicability": _collations,
    "collations": _collations,
    "column_privileges": _column_privileges,
    "columns": _columns,
    "enabled_roles": lambda snapshot: [{"role_name": snapshot.analyst}],
    "information_schema_catalog_name": lambda snapshot: [{"catalog_name": snapshot.database}],
    "role_column_grants": _column_privileges,
    "role_table_grants": _table_privileges,
    "schemata": lambda snapshot: (
        {"catalog_name": snapshot.database, "schema_name": name, "schema_owner": OWNER}
        for name in snapshot.namespaces
    ),
    "table_privileges": _table_privileges,
    "tables": _tables,
    "views": _views,
}
