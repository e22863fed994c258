"""Opening a source that changes while the gateway runs. Only its catalog is read."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace

from adapters.base import Adapter
from adapters.duckdb.load.origins import Origin
from adapters.live import Field, LiveAdapter, LiveTable, SourceTable, connect
from adapters.types import TEXT, Kind
from gateway.policy import Policy
from gateway.policy.columns import type_name
from gateway.policy.fields import Mistake, shown
from gateway.policy.model import TablePolicy
from gateway.policy.schema import Schema
from gateway.policy.tables import reject_reading_keys
from gateway.sources.columns import Columns, blaming


def open_live(policy: Policy, on_failure: ExitStack) -> tuple[Adapter, Schema, list[str]]:
    """The adapter, the schema, and warnings for the owner."""
    with blaming("source"):
        adapter = connect(policy.source_url or "")
    on_failure.callback(adapter.close)
    warnings = policy.warnings()
    found = {name: _describe(adapter, name, table) for name, table in policy.tables.items()}
    origins = {name: Origin(f"the readable part of {it.place}", it.columns) for name, it in found.items()}
    columns = Columns(policy, origins, warnings)
    fields = {
        name: {it: _field(columns, name, it, policy.local_zone) for it in columns.visible[name]}
        | {twin: _field(columns, name, it, None) for twin, it in columns.twins(name).items()}
        for name in found
    }
    for name, table in policy.tables.items():
        if (via := table.unit_via) and not via.assume_unique:
            fields[via.table][via.key] = _unique(name, via.table, fields[via.table][via.key])
        if via and policy.tables[via.table].one_row_per_unit:
            warnings.append(
                f"{name} cannot be joined to {via.table} on a live source; "
                f"write unit = {shown(via.key)} and max_rows = 1 for {via.table}"
            )
    for name, table in policy.tables.items():
        adapter.tables[name] = LiveTable(found[name].place, fields[name], table.public, table.row_security)
    return adapter, columns.schema(adapter), warnings


def _describe(adapter: LiveAdapter, name: str, table: TablePolicy) -> SourceTable:
    reject_reading_keys(name, table)
    if table.file:
        with blaming("tables", name, "file"):
            return adapter.describe_files(table.file)
    with blaming("tables", name):
        found = adapter.describe_table(table.source_table or name)
    if found.filtered and not table.row_security:
        raise Mistake(
            ("tables", name),
            f"row-level security may hide rows of {found.place} from the gateway's role, and answers would "
            "leave them out. Give the role BYPASSRLS, or write row_security = true if that is meant",
        )
    return found


def _field(columns: Columns, name: str, column: str, zone: str | None) -> Field:
    source, type = columns.find(name, column), columns.type_of(name, column) or TEXT
    native = source.type or TEXT
    alike = (native.is_number and type.is_number) or (native.is_time and type.is_time)
    if not (alike or native == type or type == TEXT or (native == TEXT and not type.clock)):
        problem = f"a column of type {source.engine_type} cannot be read as {type_name(type)}"
        raise Mistake(columns.key_of(name, column), problem)
    return Field(source, type, zone=zone)


def _unique(child: str, parent: str, field: Field) -> Field:
    """The key must be unique in the source, and stay so as we read it: as integers, '7' and '07' meet."""
    native = field.source.type
    exact = native == field.type or (field.type == TEXT and native and native.kind is Kind.INTEGER)
    if not (field.source.unique and exact):
        lack = "is converted to another type" if field.source.unique else "has no unique constraint"
        raise Mistake(
            ("tables", child, "unit_via", "key"),
            f"{parent}.{field.source.name} {lack}, so a row could come to have several units. "
            "Have the source enforce it, or write assume_unique = true if you can vouch for it",
        )
    return replace(field, must_be_unique=True)
