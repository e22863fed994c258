"""PostgreSQL's other functions, which take their types from its own list.

A function here has the same result whatever it is given, or lists a view, or else is refused by name. The
refusal comes only when a row needs the value: clients call many functions on objects that the gateway never
has, such as triggers, or in a branch that only a superuser takes. Those statements get their true answer.
"""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

from gateway.catalog.builtins import KEYWORDS, SYSTEM_RELATIONS, TYPES, Record, overloads
from gateway.catalog.context import PgContext
from gateway.catalog.library import Function, Loose
from gateway.catalog.terms import (
    RECORD,
    STRINGS,
    UNSUPPORTED,
    PgTerm,
    constant,
    engine_type,
    quoted,
    records_sql,
    type_name,
)
from gateway.errors import Forbidden, InvalidSql, Refused
from gateway.formats import pgtypes as pg

_RESULTS: dict[str, Any] = {
    name: value
    for value, names in (
        ("UTF8", "getdatabaseencoding pg_client_encoding"),
        (False, "pg_is_in_recovery pg_is_other_temp_schema pg_relation_is_publishable pg_jit_available"),
        (False, "pg_column_is_updatable"),
        (0, "pg_relation_is_updatable pg_trigger_depth"),
        ("", "pg_advisory_unlock_all pg_tablespace_location"),
        ((), "pg_blocking_pids"),
        # There are no defaults, keys, indexes, triggers, sequences or partitions, and nothing is replicated.
        (None, "pg_get_expr pg_get_indexdef pg_get_constraintdef pg_get_triggerdef"),
        (None, "pg_get_serial_sequence pg_get_partkeydef pg_get_partition_constraintdef pg_partition_root"),
        (None, "pg_get_statisticsobjdef pg_get_statisticsobjdef_columns pg_get_replica_identity_index"),
        (None, "pg_last_wal_receive_lsn pg_last_wal_replay_lsn pg_last_xact_replay_timestamp"),
        (None, "shobj_description pg_get_function_sqlbody"),
        (None, "txid_current_if_assigned pg_current_xact_id_if_assigned"),
        (
            None,
            "pg_operator_is_visible pg_opclass_is_visible pg_opfamily_is_visible",
        ),
        (None, "pg_statistics_obj_is_visible pg_ts_config_is_visible pg_ts_dict_is_visible"),
        (None, "pg_ts_parser_is_visible pg_ts_template_is_visible pg_conversion_is_visible"),
        # Withheld, since a size would tell how many rows there are. Clients take NULL for "not known".
        (None, "pg_table_size pg_indexes_size pg_total_relation_size pg_relation_size pg_database_size"),
        (None, "pg_tablespace_size pg_stat_get_live_tuples pg_stat_get_numscans"),
    )
    for name in names.split()
}
_LOOSE = {
    **dict.fromkeys(("any", "anyelement", "anynonarray", "anycompatible"), Loose.VALUE),
    **dict.fromkeys(("anyarray", "anycompatiblearray"), Loose.ARRAY),
}
_NO_ROWS = {"pg_partition_ancestors", "pg_partition_tree", "pg_listening_channels"}
_VIEWS = {  # each function gives the columns of the view that have its own columns' names
    "pg_available_extensions": "pg_available_extensions",
    "pg_available_extension_versions": "pg_available_extension_versions",
    "pg_get_replication_slots": "pg_replication_slots",
    "pg_lock_status": "pg_locks",
    "pg_prepared_xact": "pg_prepared_xacts",
    "pg_show_all_settings": "pg_settings",
    "pg_timezone_abbrevs": "pg_timezone_abbrevs",
    "pg_timezone_names": "pg_timezone_names",
}


def declared(context: PgContext, name: str, arguments: Sequence[PgTerm]) -> tuple[Function, list[PgTerm]]:
    """PostgreSQL's function of that name that fits best, and the arguments converted for it."""
    for signature in sorted(overloads().get(name, ()), key=lambda one: -_closeness(one, arguments)):
        parameters = [_parameter(type) for type in signature["proargtypes"]]
        if variadic := signature["provariadic"]:
            parameters[-1] = _parameter(variadic)
        function = Function(
            tuple(parameters), partial(_build, signature), signature["pronargdefaults"], bool(variadic)
        )
        if (converted := function.converted(context, arguments)) is not None:
            if not signature["executable"]:
                raise Forbidden(f"permission denied for function {name}")
            if signature["prokind"] != "f" or not _has_known_result(signature):
                raise Refused(_refusal(signature))
            return function, converted
    close = get_close_matches(name[:63], overloads(), 1, 0.85) if name not in overloads() else []
    raise InvalidSql(
        f"function {name}({', '.join(type_name(term.type) for term in arguments)}) does not exist",
        hint=f"Did you mean {close[0]}?"
        if close
        else "No function has that name and those types of argument.",
        sqlstate="42883",
    )


def output_fields(name: str) -> tuple[tuple[str, int], ...]:
    return _outputs(overloads()[name][0])


def output_label(name: str) -> str | None:
    """The name of a function's only OUT parameter, which names its column in FROM."""
    fields = output_fields(name) if name in _NO_ROWS else ()
    return fields[0][0] if len(fields) == 1 else None


def _outputs(signature: Record) -> tuple[tuple[str, int], ...]:
    parts = (signature[key] or () for key in ("proargnames", "proallargtypes", "proargmodes"))
    return tuple((name, type) for name, type, mode in zip(*parts, strict=False) if mode == "o")


def _parameter(type: int) -> int | Loose:
    return _LOOSE.get(TYPES[type]["typname"], type)


def _has_known_result(signature: Record) -> bool:
    result = signature["prorettype"]
    return bool(_outputs(signature)) if result == RECORD else not TYPES[result]["typname"].startswith("any")


def _closeness(signature: Record, arguments: Sequence[PgTerm]) -> int:
    """PostgreSQL prefers an argument's own type, and text for a literal that has none."""
    return sum(
        2 * (term.type == type)
        + (type in STRINGS if term.type == pg.UNKNOWN else TYPES[type]["typispreferred"])
        for term, type in zip(arguments, signature["proargtypes"], strict=False)
    )


def _refusal(signature: Record) -> str:
    return f"the function {signature['signature']} {UNSUPPORTED}"


def _build(signature: Record, context: PgContext, *arguments: PgTerm) -> PgTerm:
    name, type = signature["proname"], signature["prorettype"]
    if name in _RESULTS:
        return constant(_RESULTS[name], type)
    fields = _outputs(signature) if type == RECORD else ()
    if name in _VIEWS:
        sql = records_sql(fields, context.scan(SYSTEM_RELATIONS["pg_catalog", _VIEWS[name]])[1].records)
    elif name == "pg_get_keywords":
        sql = records_sql(fields, ({"word": word, **KEYWORDS[word]} for word in sorted(KEYWORDS)))
    else:
        members = ", ".join(f"f{place} {engine_type(each)}" for place, (_, each) in enumerate(fields))
        shape = (f"STRUCT({members})" if fields else engine_type(type)) + "[]" * signature["proretset"]
        # A strict function gives NULL, or no rows, for a NULL.
        given = [f"({term.sql}) IS NOT NULL" for term in arguments if signature["proisstrict"]]
        needed = "false" if name in _NO_ROWS else " AND ".join(given) or "true"
        sql = f"CAST(CASE WHEN {needed} THEN error({quoted(_refusal(signature))}) END AS {shape})"
    return PgTerm(f"unnest({sql})" if signature["proretset"] else sql, type, fields=fields)
