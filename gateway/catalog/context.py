"""What one translation knows: the catalog, the session and the parameters."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache, cached_property

from adapters.types import Value
from gateway import settings
from gateway.caller import Caller
from gateway.catalog.builtins import (
    TYPE_OIDS,
    TYPES,
    PgRelation,
    functions,
    overloads,
    quote_ident,
    split_names,
)
from gateway.catalog.rows import COLLATIONS, ROWS
from gateway.catalog.session_rows import SESSION_ROWS, UNKNOWN_ROWS, settings_rows
from gateway.catalog.snapshot import TEMPORARY, PgSnapshot
from gateway.catalog.tables import TableRows
from gateway.catalog.terms import REGCOLLATION, REGPROCEDURE, XID, PgTerm, constant
from gateway.errors import Forbidden, Refused
from gateway.formats import pgtypes as pg
from gateway.sql.time_zones import TimeZone, time_zone

# Clients read these, whether or not the session has them.
_VARIABLES = {
    "default_table_access_method": "heap",
    "default_tablespace": "",
    "jit": "off",
    "max_identifier_length": "63",
    "max_index_keys": "32",
    "search_path": '"$user", public',
    "server_version": "15.0",
    "server_version_num": "150000",
}
_SHARED_TABLES: dict[int, TableRows] = {}  # large, and the same for every analyst
_FIRST_TRANSACTION = datetime(2020, 1, 1)
_TYPE_SYNONYMS = {"int": "int4", "decimal": "numeric", "float": "float8", "char": "bpchar"}


class PgContext:
    """The state of one translation. `values` is None at PREPARE, when every parameter counts as NULL."""

    def __init__(
        self, snapshot: PgSnapshot, caller: Caller, declared: Sequence[int], values: Sequence[Value] | None
    ) -> None:
        self.snapshot = snapshot
        self.caller = caller
        self.declared = declared
        self.values = values
        self.inferred: dict[int, int] = {}  # parameter number -> type, or 0
        self.reusable = True  # until it reads the clock or the process id
        self.scanned: dict[str, tuple[TableRows, set[int]]] = {}  # by name in the SQL, with the columns used
        self._numbers = itertools.count(1)
        self.names, self.oids = cache(self._names), cache(self._oids)

    def new_name(self) -> str:
        return f"t{next(self._numbers)}"

    def scan(self, relation: PgRelation) -> tuple[str, TableRows, set[int]]:
        name = f"r{relation.oid}"
        if name not in self.scanned:
            self.scanned[name] = self._table(relation), set()
        return name, *self.scanned[name]

    def _table(self, relation: PgRelation) -> TableRows:
        if not relation.readable:
            kind = "table" if relation.kind == "r" else "view"
            raise Forbidden(f"permission denied for {kind} {relation.name}")
        if relation.name in UNKNOWN_ROWS:
            raise Refused(f"{relation.name} is not supported", hint="The catalog does not know its rows.")
        if relation.name == "pg_settings":
            return TableRows(relation, settings_rows(self.variables))
        if relation.name in SESSION_ROWS:
            self.reusable = False
            return TableRows(relation, SESSION_ROWS[relation.name](self.caller))
        tables = _SHARED_TABLES if relation.name in ("pg_proc", "pg_type") else self.snapshot.tables
        if relation.oid not in tables:
            rows = ROWS.get(relation.name)
            tables[relation.oid] = TableRows(relation, rows(self.snapshot) if rows else ())
        return tables[relation.oid]

    @cached_property
    def variables(self) -> dict[str, str]:
        own = {f"gateway.{name}": self.caller.settings.show(name) for name in settings.NAMES}
        return {**_VARIABLES, **self.caller.variables, **own}

    @cached_property
    def zone(self) -> TimeZone:
        return time_zone(self.variables.get("timezone", "UTC"))

    def transaction_id(self) -> PgTerm:
        """The seconds on the clock, since a count of transactions would tell how busy other analysts are.

        It is also the xmin of every row. A tool that reads only the rows that changed since its last visit
        then reads them all, and so sees a new policy.
        """
        self.reusable = False
        return constant((self.caller.now - _FIRST_TRANSACTION) // timedelta(seconds=1), XID)

    def search_path(self, *, implicit: bool) -> list[str]:
        names = split_names(self.variables["search_path"], ",")
        names = [TEMPORARY if name == "pg_temp" else name for name in names]
        if implicit:
            names[:0] = [name for name in (TEMPORARY, "pg_catalog") if name not in names]
        return [name for name in dict.fromkeys(names) if name in self.snapshot.namespaces]

    @cached_property
    def visible(self) -> dict[str, PgRelation]:
        """The relations that a bare name finds."""
        return {
            relation.name: relation
            for schema in reversed(self.search_path(implicit=True))
            for relation in self.snapshot.relations
            if relation.schema == schema
        }

    def _names(self, type: int) -> dict[int, str]:
        """How regclass and its kin print each OID."""
        if type == pg.REGCLASS:
            return {
                relation.oid: ("" if self.visible.get(relation.name) is relation else f"{relation.schema}.")
                + quote_ident(relation.name)
                for relation in self.snapshot.relations
            }
        if type == pg.REGNAMESPACE:
            return {oid: name for name, oid in self.snapshot.namespaces.items()}
        if type == pg.REGROLE:
            return {oid: quote_ident(name) for oid, name in self.snapshot.roles.items()}
        if type == pg.REGPROC:
            return {
                function["oid"]: "pg_catalog." * (len(namesakes) > 1) + quote_ident(name)
                for name, namesakes in overloads().items()
                for function in namesakes
            }
        if type == REGPROCEDURE:
            return {function["oid"]: function["signature"] for function in functions()}
        if type == REGCOLLATION:
            return {oid: quote_ident(name) for oid, name in COLLATIONS.items()}
        if type == pg.REGTYPE:
            return {oid: type["display"] for oid, type in TYPES.items()}
        return {}  # the catalog lists no operators, and nothing for text search

    def _oids(self, type: int) -> dict[str, int]:
        """Every spelling that regclass and its kin accept, apart from case and spaces."""
        if type == pg.REGCLASS:
            spellings = {
                spelling: relation.oid
                for name, relation in self.visible.items()
                for spelling in _spelled(name)
            }
            for relation in self.snapshot.relations:
                schemas = _spelled(relation.schema) + ["pg_temp"] * (relation.schema == TEMPORARY)
                for parts in itertools.product(schemas, _spelled(relation.name)):
                    spellings[".".join(parts)] = relation.oid
            return spellings
        spellings = {name: oid for oid, name in self.names(type).items()}
        if type == pg.REGPROC:  # a name that several functions have finds none
            return {name: oid for name, oid in spellings.items() if not name.startswith("pg_catalog.")}
        if type in (pg.REGNAMESPACE, pg.REGROLE):
            spellings |= {f'"{name}"': oid for name, oid in spellings.items()}
        if type == pg.REGTYPE:
            spellings |= TYPE_OIDS | {word: TYPE_OIDS[name] for word, name in _TYPE_SYNONYMS.items()}
            spellings |= {f"{name}[]": TYPES[oid]["typarray"] for name, oid in spellings.items()}
        return {name: oid for name, oid in spellings.items() if oid}


def _spelled(name: str) -> list[str]:
    in_quotes = '"' + name.replace('"', '""') + '"'
    return [in_quotes, name] if split_names(name, ".") == [name] else [in_quotes]
