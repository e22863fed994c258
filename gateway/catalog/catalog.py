"""Decides which statements are the catalog's, and answers them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

from sqlglot import exp

from adapters.types import Interval, Value
from gateway.caller import Caller
from gateway.catalog.builtins import SYSTEM_RELATIONS, TYPE_OIDS
from gateway.catalog.casts import MISSING, to_text
from gateway.catalog.context import PgContext
from gateway.catalog.expressions import SESSION_WORDS, unsupported
from gateway.catalog.queries import Translator
from gateway.catalog.scope import Output, PgScope
from gateway.catalog.snapshot import PgSnapshot
from gateway.catalog.sources import table_name
from gateway.catalog.system import SYSTEM
from gateway.catalog.terms import (
    NAMED_OIDS,
    OIDS,
    RECORD,
    UNSUPPORTED,
    VECTORS,
    PgTerm,
    check_cost,
    element_of,
)
from gateway.errors import InvalidSql, Refused
from gateway.formats import pgtypes as pg
from gateway.models.publication import Publication
from gateway.policy.schema import Schema
from gateway.result import Result, ResultColumn
from gateway.sql.parse import Statement, identifier_name
from gateway.util.cache import Cache
from gateway.util.digest import digest
from gateway.util.packed import size_of
from gateway.workbench import Workbench

Rows = Sequence[tuple[Any, ...]]
MAX_SECONDS = 15  # far more than any client's query needs
_CACHE_BYTES = 16_000_000  # each for translations and for results
_SNAPSHOTS = 32
_VALUE_BYTES = 64
_SYSTEM_TYPES = OIDS | VECTORS | {pg.NAME, pg.CHAR}
_SYSTEM_FUNCTIONS = {*SYSTEM.overloads, "getdatabaseencoding", "shobj_description", "quote_ident"} - {"age"}
_SYSTEM_PREFIX = re.compile("_?pg_|txid_|has_.*_privilege$|inet_(client|server)_")


@dataclass(frozen=True, slots=True)
class CatalogQuery:
    columns: tuple[ResultColumn, ...]
    parameter_oids: tuple[int, ...]
    tree: exp.Expr
    digest: str  # of the tree
    declared: tuple[int, ...]  # the parameter types that the client gave


@dataclass(frozen=True, slots=True)
class _Translation:
    sql: str | None  # None if there can be no rows
    columns: tuple[ResultColumn, ...]
    parameter_oids: tuple[int, ...]


class Catalog:
    """Answers catalog queries, from any thread. Each `schema` must hold only tables the caller may see."""

    def __init__(
        self,
        workbench: Workbench,
        published: Callable[[Schema, Caller], Mapping[str, Publication]] = lambda *_: {},
    ) -> None:
        self._workbench, self._published = workbench, published
        self._snapshots: Cache[PgSnapshot] = Cache(_SNAPSHOTS)
        self._translations: Cache[_Translation] = Cache(_CACHE_BYTES)
        self._results: Cache[Rows] = Cache(_CACHE_BYTES)

    def claims(self, statement: Statement) -> bool:
        """Whether the statement names a catalog relation, or else no table but a system function or type."""
        nodes = list(statement.tree.walk())
        local = {identifier_name(node.args["alias"].this) for node in nodes if isinstance(node, exp.CTE)}
        tables = [
            table_name(n) for n in nodes if isinstance(n, exp.Table) and isinstance(n.this, exp.Identifier)
        ]
        tables = [(schema, name) for schema, name in tables if schema or name not in local]
        if tables:
            return any(
                schema in ("pg_catalog", "information_schema")
                or (schema is None and ("pg_catalog", name) in SYSTEM_RELATIONS)
                for schema, name in tables
            )
        return any(map(_is_system, nodes))

    def prepare(
        self, statement: Statement, schema: Schema, caller: Caller, parameter_oids: Sequence[int] = ()
    ) -> CatalogQuery:
        if statement.explain:
            raise Refused(
                "EXPLAIN is not supported for a catalog query", hint="It is exact and free: run it."
            )
        tree_digest = digest(repr(list(_parts(statement.tree))))
        query = CatalogQuery((), (), statement.tree, tree_digest, tuple(parameter_oids))
        translation = self._translate(query, None, schema, caller)
        return replace(query, columns=translation.columns, parameter_oids=translation.parameter_oids)

    def execute(
        self, query: CatalogQuery, parameters: Sequence[Value], schema: Schema, caller: Caller
    ) -> Result:
        sql = self._translate(query, tuple(parameters) or None, schema, caller).sql
        if sql is None:
            return Result(query.columns, ())
        key = digest(sql)  # the SQL carries all that it reads, so equal text gives equal rows
        rows = self._results.get(key)
        if rows is None:
            rows = self._run(sql, query.columns, caller)
            self._results.put(key, rows, size_of(rows) + 4 * _VALUE_BYTES)
        return caller.given(Result(query.columns, rows))

    def _run(self, sql: str, columns: Sequence[ResultColumn], caller: Caller) -> Rows:
        types = [column.oid for column in columns]
        try:
            rows = self._workbench.result(
                sql,
                caller.control,
                caller.hold,
                lambda rows: [tuple(map(_value, row, types)) for row in rows],
                MAX_SECONDS,
            )
        except Refused as error:
            raise _in_postgresql_terms(error) from None
        return tuple(rows) if isinstance(rows, list) else rows

    def _translate(
        self, query: CatalogQuery, values: tuple[Value, ...] | None, schema: Schema, caller: Caller
    ) -> _Translation:
        # By identity, because tables that differ only in their descriptions compare equal. The snapshot
        # keeps them alive, so no other table can take their ids while it is cached.
        published = self._published(schema, caller)
        view = (
            caller.current_user,
            caller.database,
            *map(id, schema.values()),
            *(one.id for one in published.values()),
            *caller.views.values(),
        )
        if (snapshot := self._snapshots.get(view)) is None:
            snapshot = PgSnapshot(
                schema, caller.current_user, caller.database, published, caller.views.values()
            )
            self._snapshots.put(view, snapshot, 1)
        inputs = (
            query.digest,
            query.declared,
            values,
            snapshot.serial,
            caller.settings,
            dict(caller.variables),
        )
        key = digest(repr(inputs))
        if (translation := self._translations.get(key)) is None:
            context = PgContext(snapshot, caller, query.declared, values)
            translation = _translate(query.tree, context)
            if context.reusable:
                parts = len(translation.columns) + len(translation.parameter_oids) + 4
                self._translations.put(
                    key, translation, len(translation.sql or "") + 2 * _VALUE_BYTES * parts
                )
        return translation


def _is_system(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        name = identifier_name(node.this)
        return name in _SYSTEM_FUNCTIONS or bool(_SYSTEM_PREFIX.match(name))
    if isinstance(node, exp.Cast):
        return TYPE_OIDS.get(node.to.meta["name"]) in _SYSTEM_TYPES
    return isinstance(node, SESSION_WORDS)


def _parts(tree: exp.Expr) -> Iterator[object]:
    """A tree's whole content, to hash. sqlglot's own hash ignores case and leaves out a type's name."""
    for node in tree.walk():
        yield node.key, node.arg_key, node.meta.get("name")
        for key, value in node.args.items():
            yield key, len(value) if isinstance(value, list) else 0 if isinstance(value, exp.Expr) else value


def _translate(tree: exp.Expr, context: PgContext) -> _Translation:
    query = Translator(context).settled_query(tree, PgScope())
    columns = tuple(ResultColumn(name, term.type) for name, term in query.outputs)
    numbers = range(1, max(len(context.declared), *context.inferred, 0) + 1)
    declared = dict(enumerate(context.declared, 1))
    types = (context.inferred.get(number) or declared.get(number) or pg.TEXT for number in numbers)
    # An object's name is sent as text, since only the catalog can turn it into an OID.
    parameter_oids = tuple(pg.TEXT if type in NAMED_OIDS else type for type in types)
    if query.empty:
        return _Translation(None, columns, parameter_oids)
    sql = replace(query, outputs=[Output(name, _shown(context, term)) for name, term in query.outputs]).sql()
    check_cost(sql)
    relations = [
        f"{name} AS ({table.select(used)})" for name, (table, used) in context.scanned.items() if name in sql
    ]
    return _Translation(
        f"WITH {', '.join(relations)} FROM ({sql})" if relations else sql, columns, parameter_oids
    )


def _shown(context: PgContext, term: PgTerm) -> PgTerm:
    if term.type == RECORD:
        raise unsupported("a record in the result")
    rare_array = element_of(term.type) and term.type not in pg.ELEMENT_OF and term.type not in VECTORS
    return to_text(context, term) if rare_array or term.type in NAMED_OIDS else term


def _value(value: Any, type: int) -> Any:
    if isinstance(value, list):
        return tuple(_value(item, element_of(type) or type) for item in value)
    if isinstance(value, timedelta):
        days = int(value / timedelta(days=1))  # towards zero, so that both parts have one sign
        return Interval(0, days, (value - timedelta(days)) // timedelta(microseconds=1))
    if type == pg.NUMERIC and value is not None:
        return Decimal(repr(value).removesuffix(".0"))
    return value


def _in_postgresql_terms(error: Refused) -> Refused:
    if error.message.endswith(UNSUPPORTED):
        return Refused(error.message, hint="Catalog queries can do only what PostgreSQL's clients need.")
    for noun, sqlstate in MISSING.values():
        if error.message.startswith(f'{noun} "'):
            return InvalidSql(error.message, sqlstate=sqlstate)
    if "GROUP BY clause" in error.message:
        message = "a column must appear in the GROUP BY clause or be used in an aggregate function"
        return InvalidSql(message, sqlstate="42803")
    return InvalidSql(error.message, sqlstate="22012") if error.message == "division by zero" else error
