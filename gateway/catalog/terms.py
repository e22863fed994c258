"""A translated expression: DuckDB's SQL for it, and the PostgreSQL type that it stands for."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gateway.catalog.builtins import TYPE_OIDS, TYPES
from gateway.errors import InvalidSql, Refused, TooComplex
from gateway.formats import pgtypes as pg

UNSUPPORTED = "is not supported in a catalog query"
MAX_SQL_LENGTH = 16_000_000
MAX_CODE_LENGTH = 100_000  # without its strings, which hold the rows and cost the engine little
MAX_NESTED_LAMBDAS = 8  # the engine's time to plan a query doubles with each
RECORD, XID, XID8, ACLITEM = (TYPE_OIDS[name] for name in ("record", "xid", "xid8", "aclitem"))
REGPROCEDURE, REGOPER, REGCOLLATION = (TYPE_OIDS[f"reg{name}"] for name in ("procedure", "oper", "collation"))
NAMED_OIDS = frozenset(oid for name, oid in TYPE_OIDS.items() if name.startswith("reg"))  # printed as names
OIDS = NAMED_OIDS | {pg.OID}
INTEGERS = (pg.INT2, pg.INT4, pg.INT8)
NUMBERS = (*INTEGERS, pg.NUMERIC, pg.FLOAT4, pg.FLOAT8)  # each widens to those after it
STRINGS = frozenset({pg.TEXT, pg.VARCHAR, pg.BPCHAR, pg.NAME, pg.CHAR})
TIMES = (pg.DATE, pg.TIMESTAMP, pg.TIMESTAMPTZ)
VECTORS = frozenset({pg.INT2VECTOR, pg.OIDVECTOR})  # arrays that count from 0

_ENGINE_TYPES = {
    pg.BOOL: "BOOLEAN", pg.INT2: "SMALLINT", pg.INT4: "INTEGER", pg.INT8: "BIGINT", pg.NUMERIC: "DOUBLE",
    pg.FLOAT4: "FLOAT", pg.FLOAT8: "DOUBLE", pg.DATE: "DATE", pg.TIMESTAMP: "TIMESTAMP",
    pg.TIMESTAMPTZ: "TIMESTAMP", pg.JSON: "JSON", pg.INTERVAL: "INTERVAL",
    **dict.fromkeys((*OIDS, XID, XID8), "BIGINT"),
}  # fmt: skip
_VARIES: Any = object()


@dataclass(frozen=True, slots=True)
class PgTerm:
    sql: str
    type: int
    value: Any = _VARIES
    possible: frozenset[Any] | None = None  # if known, it is always NULL or one of these
    parameter: int | None = None  # the number of a parameter that has no type yet
    fields: tuple[tuple[str, int], ...] = ()  # of a record, by name and type. In the SQL they are f0, f1, ...

    def __post_init__(self) -> None:
        check_length(self.sql)

    @property
    def is_constant(self) -> bool:
        return self.value is not _VARIES

    @property
    def never_true(self) -> bool:
        return self.possible is not None and True not in self.possible


def check_length(sql: str) -> str:
    """Refuse SQL that is too long. Translations that repeat an operand double it at each nested level."""
    if len(sql) > MAX_SQL_LENGTH:
        raise _too_complex()
    return sql


def check_cost(sql: str) -> None:
    """Refuse SQL that would take DuckDB long to plan, since planning cannot be interrupted."""
    code = "".join(sql.split("'")[::2])
    if len(code) > MAX_CODE_LENGTH:
        raise _too_complex()
    depths = [0]
    for mark in re.findall(r"list_transform\(|[()]", code):
        if mark == ")":
            depths.pop()
        else:
            depths.append(depths[-1] + (mark != "("))
        if depths[-1] > MAX_NESTED_LAMBDAS:
            raise _too_complex()


def _too_complex() -> TooComplex:
    return TooComplex("the catalog query is too complex", hint="Split it into simpler queries.")


def element_of(type: int) -> int | None:
    return int(TYPES[type]["typelem"]) if TYPES[type]["typcategory"] == "A" else None


def type_name(type: int) -> str:
    return str(TYPES[type]["display"])


def engine_type(type: int) -> str:
    element = element_of(type)
    return _ENGINE_TYPES.get(type, "VARCHAR") if element is None else f"{engine_type(element)}[]"


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def listed(terms: Iterable[PgTerm], separator: str = ", ") -> str:
    return check_length(separator.join(term.sql for term in terms))


def list_sql(values: Iterable[Any], type: int) -> str:
    """DuckDB reads one JSON string many times faster than as many literals."""
    text = json.dumps(list(values), ensure_ascii=False, separators=(",", ":"), default=str)
    return f"from_json({quoted(text)}, '[\"{engine_type(type)}\"]')"


def constant(value: Any, type: int) -> PgTerm:
    if value is None:
        return PgTerm(f"CAST(NULL AS {engine_type(type)})", type, None, frozenset())
    if (element := element_of(type)) is not None:
        return PgTerm(list_sql(value, element), type, tuple(value))
    return PgTerm(f"CAST({quoted(str(value))} AS {engine_type(type)})", type, value, frozenset([value]))


def condition(sql: str, *, never_true: bool = False) -> PgTerm:
    return PgTerm(f"({sql})", pg.BOOL, possible=frozenset([False]) if never_true else None)


def for_each(array: PgTerm, other: PgTerm, build: Callable[[PgTerm, PgTerm], PgTerm]) -> str:
    """A list of `build(item, other)`. DuckDB takes no subquery in a lambda, so `other` is passed in."""
    item = build(PgTerm("item", int(TYPES[array.type]["typelem"])), PgTerm("pair['other']", other.type))
    items = f"list_transform(pair['items'], lambda item: {item.sql})"
    return f"list_transform([{{'items': {array.sql}, 'other': {other.sql}}}], lambda pair: {items})[1]"


def lookup(key: PgTerm, table: Mapping[Any, Any], type: int) -> PgTerm:
    """The value that `table` has for the key, or NULL."""
    if key.is_constant:
        return constant(table.get(key.value), type)
    if key.possible is not None:
        table = {known: value for known, value in table.items() if known in key.possible}
    return PgTerm(
        f"{list_sql(table.values(), type)}[list_position({list_sql(table, key.type)}, {key.sql})]", type
    )


def failing(message: str, type: int) -> PgTerm:
    """An error that is raised only if some row needs the value."""
    return PgTerm(f"CAST(error({quoted(message)}) AS {engine_type(type)})", type)


def unsupported_value(term: PgTerm, what: str, type: int) -> PgTerm:
    """NULL for NULL, and a refusal of any other value."""
    return PgTerm(
        f"CASE WHEN {term.sql} IS NOT NULL THEN {failing(f'{what} {UNSUPPORTED}', type).sql} END", type
    )


def record_sql(parts: Iterable[str]) -> str:
    return "{" + ", ".join(f"'f{place}': {sql}" for place, sql in enumerate(parts)) + "}"


def field_at(record: PgTerm, place: int) -> PgTerm:
    return PgTerm(f"struct_extract({record.sql}, 'f{place}')", record.fields[place][1])


def field_of(record: PgTerm, name: str) -> PgTerm:
    for place, (known, _) in enumerate(record.fields):
        if known == name:
            return field_at(record, place)
    raise InvalidSql(f'type {type_name(record.type)} has no column "{name}"', sqlstate="42703")


def records_sql(fields: Sequence[tuple[str, int]], records: Iterable[Mapping[str, Any]]) -> str:
    """A list of records. A field that one leaves out is NULL."""
    rows = [{f"f{place}": one.get(name) for place, (name, _) in enumerate(fields)} for one in records]
    shape = [{f"f{place}": engine_type(type) for place, (_, type) in enumerate(fields)}]
    return f"from_json({quoted(json.dumps(rows, default=str))}, '{json.dumps(shape)}')"


def array_type(element: int) -> int:
    if not TYPES[element]["typarray"] or element == RECORD:
        raise Refused(f"arrays of {type_name(element)} are not supported in a catalog query")
    return int(TYPES[element]["typarray"])


def first_index(array: PgTerm) -> int:
    return 0 if array.type in VECTORS else 1
