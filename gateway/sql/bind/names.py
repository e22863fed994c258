"""What the names in a query refer to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from sqlglot import exp

from adapters.tree import Column, Relation
from gateway.errors import InvalidSql
from gateway.sql.parse import check_args, identifier_name, position_of


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    column: Column
    table: str | None = None
    qualified_only: bool = False  # merged by USING, so neither `*` nor a bare name finds it


@dataclass(frozen=True, slots=True)
class Source:
    """A relation, and the names by which the clauses above it see its columns."""

    relation: Relation
    fields: tuple[Field, ...]

    def renamed(self, table: str | None, names: Sequence[str] = ()) -> Source:
        visible = [field for field in self.fields if not field.qualified_only]
        if len(names) > len(visible):
            message = (
                f'table "{table}" has {len(visible)} columns available but {len(names)} columns specified'
            )
            raise InvalidSql(message, sqlstate="42P10")
        names = [*names, *(field.name for field in visible[len(names) :])]
        fields = (replace(field, name=name, table=table) for field, name in zip(visible, names, strict=True))
        return Source(self.relation, tuple(fields))


@dataclass(frozen=True, slots=True)
class Common:
    """A WITH query. It is bound afresh at each use, in the surroundings where it was written."""

    definition: exp.CTE
    surroundings: Surroundings


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What a query sees from outside: WITH queries, and the fields of enclosing queries, innermost first."""

    levels: tuple[tuple[Field, ...], ...] = ()
    commons: Mapping[str, Common] = field(default_factory=dict)

    def inside(self, fields: tuple[Field, ...]) -> Surroundings:
        return Surroundings((fields, *self.levels), self.commons)

    def resolve(self, node: exp.Column) -> Field:
        check_args(node, "this", "table", "db", "catalog")
        name = identifier_name(node.this)
        for fields in self._levels_for(node):
            found = [
                field for field in fields if field.name in spellings(node.this, (f.name for f in fields))
            ]
            if len(found) > 1:
                raise _error(
                    node, f'column reference "{name}" is ambiguous', "42702", "Put its table before it."
                )
            if found:
                return found[0]
        known = (field.name for fields in self._levels_for(node) for field in fields)
        shown = f"{identifier_name(node.args['table'])}.{name}" if node.table else f'"{name}"'
        raise _error(node, f"column {shown} does not exist", "42703", suggestion(name, known))

    def expand(self, node: exp.Column | exp.Star) -> list[Field]:
        """The fields that `*` or `table.*` stands for."""
        check_args(node if isinstance(node, exp.Star) else node.this)
        return self._levels_for(node)[0]

    def _levels_for(self, node: exp.Column | exp.Star) -> list[list[Field]]:
        qualifier = node.args.get("table")
        if qualifier is None:
            return [[field for field in fields if not field.qualified_only] for fields in self.levels]
        for fields in self.levels:
            tables = spellings(qualifier, {field.table for field in fields if field.table})
            if tables:
                return [[field for field in fields if field.table in tables]]
        raise _error(node, f'missing FROM-clause entry for table "{identifier_name(qualifier)}"', "42P01")


def spellings(identifier: exp.Identifier, names: Iterable[str]) -> set[str]:
    """The names that an identifier finds: its own, or else, unquoted, those that differ only in case."""
    wanted, candidates = identifier_name(identifier), set(names)
    if wanted in candidates:
        return {wanted}
    return set() if identifier.quoted else {name for name in candidates if name.lower() == wanted}


def suggestion(name: str, known: Iterable[str]) -> str | None:
    close = get_close_matches(name, set(known), n=1)
    return f'Perhaps you meant "{close[0]}".' if close else None


def alias_of(node: exp.Expr) -> tuple[str | None, list[str]]:
    """The table name and column names that `AS t (a, b)` gives."""
    alias = node.args.get("alias")
    if alias is None:
        return None, []
    if not all(isinstance(name, exp.Identifier) for name in (alias.this, *alias.columns)):
        raise _error(alias, "an alias must be a plain name", "42601")
    return identifier_name(alias.this), [identifier_name(name) for name in alias.columns]


def _error(node: exp.Expr, message: str, sqlstate: str, hint: str | None = None) -> InvalidSql:
    return InvalidSql(message, sqlstate=sqlstate, position=position_of(node), hint=hint)
