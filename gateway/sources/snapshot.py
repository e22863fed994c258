"""Opening the policy's data: the engine that holds it, and the schema that analysts may know."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date

from accountant import Accountant
from adapters import types
from adapters.base import Adapter, EngineError, Interrupted, SourceError
from adapters.duckdb.adapter import DuckDBAdapter
from adapters.duckdb.load.origins import Origin
from adapters.duckdb.load.sheets import TextFiles
from adapters.duckdb.load.specs import ColumnSpec, Finding, TableSpec
from adapters.duckdb.load.units import Links
from adapters.files.text import WESTERN
from adapters.tree import ROW_ID
from gateway.caller import utc_now
from gateway.errors import GatewayError
from gateway.ledger import owner_errors
from gateway.policy import Policy
from gateway.policy.columns import check_time, column_schema
from gateway.policy.fields import Mistake
from gateway.policy.schema import Schema
from gateway.policy.tables import reject_reading_keys
from gateway.sources.columns import Columns, blaming
from gateway.sources.empty_days import empty_day_warnings
from gateway.sources.live import open_live
from gateway.sources.sealing import Sealer
from gateway.util.progress import progress_bar


@dataclass
class Source:
    """An open source. The warnings and counts are exact facts about private rows, for the owner alone."""

    policy: Policy
    adapter: Adapter
    schema: Schema
    warnings: list[str]
    notes: list[str] = field(default_factory=list)
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # by table
    without_unit: dict[str, int] = field(default_factory=dict)
    errors: list[GatewayError] = field(default_factory=list)  # with any of them, it must not be served
    encodings: dict[str, str] = field(default_factory=dict)  # by table, those that the policy did not choose
    sealer: Sealer | None = None  # if a table has a `time`

    def empty_day_warnings(self, before: date | None, through: date) -> list[str]:
        return empty_day_warnings(self.adapter, self.schema, before, through)


def open_source(policy: Policy, accountant: Accountant | None = None, *, fixed_plans: bool = False) -> Source:
    """Like `inspect_source`, but raises if the source must not be served."""
    source = inspect_source(policy, accountant, fixed_plans=fixed_plans)
    if source.errors:
        source.adapter.close()
        raise source.errors[0]
    return source


def inspect_source(
    policy: Policy, accountant: Accountant | None = None, *, fixed_plans: bool = False
) -> Source:
    """The ledger keeps each encoding that is detected, so that no later row changes how others are read."""
    sealer = Sealer(policy, accountant, utc_now()) if policy.is_sealed else None
    try:
        with owner_errors(), ExitStack() as on_failure:
            if policy.source_url:
                source = Source(policy, *open_live(policy, on_failure))
            else:
                kept = accountant.admin.encodings() if accountant else {}
                source = _Opening(policy, kept, on_failure).load(fixed_plans)
                # Only after the load, so that a file that was refused settles nothing.
                used = source.encodings
                if accountant and used != kept and accountant.admin.keep_encodings(used) != used:
                    on_failure.close()  # another gateway was first, and its choice holds
                    return inspect_source(policy, accountant, fixed_plans=fixed_plans)
            if sealer:
                source.sealer = sealer
                source.warnings += sealer.warnings()
                if not policy.source_url:  # to open a live source reads no row
                    source.warnings += source.empty_day_warnings(sealer.before, sealer.loaded)
            on_failure.pop_all()
    except Mistake as mistake:
        raise policy.error(mistake) from None
    except (SourceError, EngineError) as error:
        raise GatewayError(str(error)) from None
    except Interrupted:
        raise GatewayError("the source did not describe its tables in time") from None
    return source


class _Opening:
    def __init__(self, policy: Policy, encodings: dict[str, str], on_failure: ExitStack) -> None:
        self._policy = policy
        self._adapter = DuckDBAdapter(policy.server.memory_limit, progress_bar)
        on_failure.callback(self._adapter.close)
        self._source = Source(policy, self._adapter, {}, policy.warnings(), encodings=dict(encodings))
        if policy.source:
            with blaming("source"):
                self._adapter.attach(policy.source)
        self._origins = {name: self._origin(name) for name in policy.tables}
        self._columns = Columns(policy, self._origins, self._source.warnings)

    def load(self, fixed_plans: bool) -> Source:
        source = self._source
        # The policy's mistakes are found before the first, perhaps long, load of a private table.
        specs = [self._table_spec(name) for name in self._policy.tables]
        for spec in specs:
            with blaming("tables", spec.name):
                loaded = self._adapter.load(spec)
            twins = self._columns.twins(spec.name)
            loaded = replace(loaded, findings=[it for it in loaded.findings if it.column not in twins])
            source.findings[spec.name] = loaded.findings
            source.warnings += [f"{spec.name}: {warning}" for warning in loaded.warnings]
            source.warnings += [f"{spec.name}.{finding.column}: {finding}" for finding in loaded.findings]
        source.schema = self._columns.schema(self._adapter)
        source.errors = self._repeated_keys()
        if not source.errors:
            self._count_without_unit()
        self._adapter.lock(fixed_plans=fixed_plans)
        return source

    def _origin(self, name: str) -> Origin:
        table = self._policy.tables[name]
        encoding = table.read.encoding or self._source.encodings.get(name)
        if table.file is None:
            with blaming("tables", name):
                origin = self._adapter.open_table(name)
        else:
            folder, reading = self._policy.path.parent, replace(table.read.reading(), encoding=encoding)
            with blaming("tables", name, "file"):
                origin = self._adapter.open_files(folder, table.file, reading, table.columns)
        if not isinstance(origin, TextFiles):
            reject_reading_keys(name, table)
        elif not table.read.encoding and (encoding := origin.encoding):
            self._source.encodings[name] = encoding
            advice = f'{name} is read as {encoding}; add read.encoding = "{encoding}" to its table'
            if encoding == WESTERN:  # nearly any bytes pass for it
                self._source.warnings.append(f"{advice}, or another if the text is not Western European")
            else:
                self._source.notes.append(advice)
        return origin

    def _table_spec(self, name: str) -> TableSpec:
        table, origin = self._policy.tables[name], self._origins[name]
        known = {it: self._columns.type_of(name, it) for it in self._columns.visible[name]}
        untyped = [column for column, type in known.items() if type is None]
        if table.public and untyped and isinstance(origin, TextFiles):
            with blaming("tables", name):
                detected = self._adapter.detect(origin, [origin.find(column) for column in untyped])
            # Policies rely on times of day being text, unless they give the type.
            pairs = zip(untyped, detected, strict=True)
            known |= {column: found.type for column, found in pairs if not found.type.clock}
        columns = []
        for column, facts in self._columns.visible[name].items():
            type = known[column] or types.TEXT
            if column == table.time:
                check_time(name, column, type)
            values = column_schema(("tables", name, "columns", column), facts, type).values
            labels = tuple(value for value in values or () if isinstance(value, str))
            reading = replace(table.read.reading(facts), zone=self._policy.local_zone)
            columns.append(ColumnSpec(column, origin.find(column), type, labels, reading))
        named = {spec.name: spec for spec in columns}
        for twin, column in self._columns.twins(name).items():
            columns.append(
                replace(named[column], name=twin, reading=replace(named[column].reading, zone=None))
            )
        return TableSpec(name, origin, columns, table.public, table.one_row_per_unit)

    def _repeated_keys(self) -> list[GatewayError]:
        keys = dict.fromkeys((v.table, v.key) for t in self._policy.tables.values() if (v := t.unit_via))
        return [
            GatewayError(
                f"{parent}.{key} must be unique, since a unit_via leads to it, "
                f"but {_rows(repeats)} the value of an earlier one",
                hint="A row would have several units. Remove the duplicates, or name another key.",
            )
            for parent, key in keys
            if (repeats := self._adapter.count_repeats(parent, key))
        ]

    def _count_without_unit(self) -> None:
        tables, source = self._policy.tables, self._source
        for name, table in tables.items():
            if not (table.unit or table.unit_via):
                continue
            links, unit = _way_to_unit(self._policy, name)
            source.without_unit[name] = self._adapter.count_without_unit(name, links, unit)
            if count := source.without_unit[name]:
                why = f"{links[0][0]} leads to no unit in {links[0][1]}" if links else f"{table.unit} is NULL"
                source.warnings.append(f"{name}: {_rows(count)} no unit and will not be counted ({why})")


def _way_to_unit(policy: Policy, table: str) -> tuple[Links, str]:
    path = [policy.tables[step] for step in policy.path_to_unit(table)]
    links = [(via.column, via.table, via.key) for step in path if (via := step.unit_via)]
    return links, path[-1].unit or ROW_ID


def store_units(source: Source) -> frozenset[str]:
    """Follow each `unit_via` once, and give the tables that now have `UNIT_ID`.

    Those that grow are left alone: a statement reads few of their days, and a link holds only on those.
    """
    policy, stored = source.policy, set()
    for name, table in policy.tables.items():
        if not (table.unit_via and isinstance(source.adapter, DuckDBAdapter)):
            continue
        if any(policy.tables[step].time for step in policy.path_to_unit(name)):
            continue
        try:
            if source.adapter.store_units(name, *_way_to_unit(policy, name)):
                stored.add(name)
        except SourceError as error:  # as when the disk is full
            source.warnings.append(f"{name}: its units could not be stored, so its scans are slower: {error}")
    return frozenset(stored)


def _rows(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"
