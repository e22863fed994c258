"""The checks of a policy's columns and keys against a source, whether it is loaded once or live."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from adapters.base import Adapter, NotInSource, SourceError
from adapters.duckdb.load.origins import Origin
from adapters.live import SourceColumn
from adapters.reading import Undecided
from adapters.tree import ROW_ID
from adapters.types import BIGINT, NUMERIC, TEXT, TIMESTAMP, Kind, Type
from gateway.policy import ColumnPolicy, Policy
from gateway.policy.columns import implied_type, stated_type, table_schema, type_name
from gateway.policy.fields import Mistake, shown
from gateway.policy.schema import Schema, in_utc
from gateway.policy.tables import linked_columns


@contextmanager
def blaming(*key: str) -> Iterator[None]:
    """Report a name that the source lacks as a mistake at `key`, and an ambiguity as one in its table."""
    try:
        yield
    except NotInSource as error:
        raise Mistake(key, str(error)) from None
    except Undecided as error:
        choices = " or ".join(map(shown, error.choices))
        raise Mistake(key[:2], f"{error}. Write read.{error.setting} = {choices} in this table") from None


class Columns:
    """The columns that analysts see, and their types. No row has a say in either."""

    def __init__(self, policy: Policy, origins: Mapping[str, Origin], warnings: list[str]) -> None:
        self._policy, self._origins, self._warnings = policy, origins, warnings
        self.visible = {name: table.columns or self._unlisted(name) for name, table in policy.tables.items()}
        self._keys: dict[tuple[str, str], Type] = {}
        for group in linked_columns(policy.tables):
            self._keys |= self._key_types(group)

    def find(self, name: str, column: str) -> SourceColumn:
        with blaming(*self.key_of(name, column)):
            return self._origins[name].find(column)

    def key_of(self, name: str, column: str) -> tuple[str, ...]:
        """The key at which the policy names the column."""
        if not self.visible[name][column].model_fields_set:
            if column == self._policy.tables[name].unit:
                return ("tables", name, "unit")
            if column == self._policy.tables[name].time:
                return ("tables", name, "time")
            for child, other in self._policy.tables.items():
                if (via := other.unit_via) and (name, column) in ((child, via.column), (via.table, via.key)):
                    return ("tables", child, "unit_via", "column" if child == name else "key")
        return ("tables", name, "columns", column)

    def type_of(self, name: str, column: str) -> Type | None:
        """None for a column of a text file that gets no type from the policy, or from a key it matches."""
        if key_type := self._keys.get((name, column)):
            return key_type
        source, facts, key = self.find(name, column), self.visible[name][column], self.key_of(name, column)
        native, stated = source.type, stated_type(key, facts)
        if not self._origins[name].has_types:
            return stated or implied_type(facts)
        if native and stated and native.is_time and stated.is_time and native.clock != stated.clock:
            raise Mistake(key, f"a column of type {source.engine_type} cannot be read as {type_name(stated)}")
        if native and stated and native != NUMERIC and native.kind is stated.kind:
            return native if facts.scale in (None, native.scale) else stated
        if not (stated or native):
            advice = 'leave the column out, or give it type = "text"'
            raise Mistake(key, f"its type in the source, {source.engine_type}, is not supported; {advice}")
        return stated or native

    def schema(self, adapter: Adapter) -> Schema:
        schema = {}
        for name, table in self._policy.tables.items():
            found = table_schema(name, table, self.visible[name], adapter.column_types(name))
            columns = (replace(it, stored_with_zone=self._has_zone(name, it.name)) for it in found.columns)
            schema[name] = replace(found, columns=tuple(columns))
        return schema

    def twins(self, name: str) -> dict[str, str]:
        """The table's moments that must be read in UTC too, by the names that they have there."""
        moments = (
            it
            for it, facts in self.visible[name].items()
            if facts.type == "timestamptz" or self._has_zone(name, it)
        )
        return {in_utc(it): it for it in moments} if self._policy.local_zone else {}

    def _has_zone(self, name: str, column: str) -> bool:
        return self.find(name, column).has_zone and self.type_of(name, column) == TIMESTAMP

    def _unlisted(self, name: str) -> dict[str, ColumnPolicy]:
        """The columns of a table that lists none: all that can be used if it is public, and else none."""
        if not self._policy.tables[name].public:
            return {}
        origin, warn = self._origins[name], self._warnings.append
        usable: dict[str, str] = {}
        for place, column in enumerate(origin.columns, 1):
            if not column.name or column.name.lower() == ROW_ID:
                warn(f"{name}: column {place} is left out, for lack of a usable name")
            elif column.type is None:
                warn(f"{name}.{column.name}: left out; {column.engine_type} is not supported")
            elif column.name.lower() not in usable:
                usable[column.name.lower()] = column.name
            elif self._policy.source_url:  # the owner may have no right to rename a server's column
                warn(f"{name}.{column.name}: left out; its name is taken")
            else:
                raise SourceError(f'{origin.label} has several columns named "{column.name}"; rename them')
        if not usable:
            raise SourceError(f"{origin.label} has no column that can be used")
        return dict.fromkeys(usable.values(), ColumnPolicy())

    def _key_types(self, group: list[tuple[str, str]]) -> dict[tuple[str, str], Type]:
        """Columns that identify one unit must compare exactly: 7 must not meet both '7' and '07'."""
        known = {member: type for member in group if (type := self.type_of(*member))}
        first, shared = next(iter(known.items()), (group[0], TEXT))
        for member, type in known.items():
            key = self.key_of(*member)
            if type.is_float:
                advice = 'list it with type = "integer" or "text"'
                raise Mistake(key, f"a {type} column cannot identify a unit; {advice}")
            if self.find(*member).loosely_equal:
                raise Mistake(
                    key,
                    "the source holds some different spellings of it to be equal, so one person could count "
                    "as several; serve a view with one spelling, such as lower(id)",
                )
            if (type.kind, type.scale) != (shared.kind, shared.scale):
                raise Mistake(
                    key,
                    f"expected {_named(shared)} like {'.'.join(first)}, with which it is matched, "
                    f"found {_named(type)}; list both with the same type",
                )
        inherited = BIGINT if shared.kind is Kind.INTEGER else shared
        return {member: known.get(member, inherited) for member in group}


def _named(type: Type) -> str:
    return type_name(type) if type.scale is None else f"{type_name(type)} with scale {type.scale}"
