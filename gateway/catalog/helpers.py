"""The functions with which information_schema describes a column's type. Some drivers call them directly."""

from __future__ import annotations

from functools import partial

from gateway.catalog.casts import coerce
from gateway.catalog.context import PgContext
from gateway.catalog.library import Library
from gateway.catalog.terms import RECORD, PgTerm, field_of
from gateway.formats import pgtypes as pg

HELPERS = Library()

_TIMETZ, _BIT, _VARBIT = 1266, 1560, 1562
_BINARY_DIGITS = {pg.INT2: 16, pg.INT4: 32, pg.INT8: 64, pg.FLOAT4: 24, pg.FLOAT8: 53}
_MODIFIER = "nullif({1}, -1)"
_SIZE = f"({_MODIFIER} - 4)"
_BY_TYPE: dict[str, dict[int, object]] = {  # SQL for each type that has the property
    "char_max_length": {pg.BPCHAR: _SIZE, pg.VARCHAR: _SIZE, _BIT: _MODIFIER, _VARBIT: _MODIFIER},
    "char_octet_length": {
        pg.TEXT: f"CASE WHEN {{1}} = -1 THEN {2**30} END",
        **dict.fromkeys((pg.BPCHAR, pg.VARCHAR), f"coalesce(4 * {_SIZE}, {2**30})"),
    },
    "numeric_precision": {**_BINARY_DIGITS, pg.NUMERIC: f"({_SIZE} >> 16) & 65535"},
    "numeric_precision_radix": {**dict.fromkeys(_BINARY_DIGITS, 2), pg.NUMERIC: 10},
    "numeric_scale": {pg.INT2: 0, pg.INT4: 0, pg.INT8: 0, pg.NUMERIC: f"{_SIZE} & 65535"},
    "datetime_precision": {
        pg.DATE: 0,
        **dict.fromkeys((pg.TIME, _TIMETZ, pg.TIMESTAMP, pg.TIMESTAMPTZ), f"coalesce({_MODIFIER}, 6)"),
        pg.INTERVAL: "coalesce(nullif({1} & 65535, 65535), 6)",
    },
}
for _name, _cases in _BY_TYPE.items():
    _arms = " ".join(f"WHEN {type} THEN {sql}" for type, sql in _cases.items())
    _sql = f"CAST(CASE WHEN {{1}} IS NOT NULL THEN CASE {{0}} {_arms} END END AS INTEGER)"
    HELPERS.template(f"information_schema._pg_{_name}", [pg.OID, pg.INT4], pg.INT4, _sql)


def _of_base_type(column: str, result: int, context: PgContext, attribute: PgTerm, type: PgTerm) -> PgTerm:
    """There are no domains, so the column's own type is the base type."""
    value = coerce(context, field_of(attribute, column), result, "the function")
    return PgTerm(f"CASE WHEN {type.sql} IS NOT NULL THEN {value.sql} END", result)


HELPERS.add("information_schema._pg_truetypid", RECORD, RECORD)(partial(_of_base_type, "atttypid", pg.OID))
HELPERS.add("information_schema._pg_truetypmod", RECORD, RECORD)(partial(_of_base_type, "atttypmod", pg.INT4))
