"""Binding: a parsed query becomes a typed tree, with PostgreSQL's meaning. What is not listed is refused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from sqlglot import exp

from adapters import build
from adapters.tree import Relation
from adapters.types import TEXT, UNKNOWN, Type
from gateway.caller import View
from gateway.policy.schema import Schema
from gateway.sql.bind.aggregates import PrivateSignature
from gateway.sql.bind.context import Context, check_size, check_width
from gateway.sql.bind.names import Surroundings
from gateway.sql.bind.query import bind_query
from gateway.sql.bind.size import written_size


@dataclass(frozen=True, slots=True)
class Bound:
    relation: Relation
    names: tuple[str, ...]
    parameter_types: tuple[Type, ...]
    views: tuple[str, ...] = ()  # those that its own text names
    schemas: Mapping[int, str] = field(default_factory=dict)  # of each table or view without one, by position


def bind(
    tree: exp.Expr,
    schema: Schema,
    visible: Schema,
    parameter_types: Sequence[Type] = (),
    private_aggregates: Mapping[str, PrivateSignature] | None = None,
    default_schema: str = "public",
    views: Sequence[View] = (),
    zone: tzinfo = UTC,
) -> Bound:
    """Bind a query that may name the `visible` tables of the schema."""
    check_size(written_size(tree, {}))
    context = Context(
        schema, visible, parameter_types, private_aggregates or {}, bind_query, default_schema, views, zone
    )
    source = context.query(tree, Surroundings())
    check_width(len(source.fields), "a result")
    numbers = range(1, max(context.parameters, default=0) + 1)
    inferred = tuple(TEXT if (type := context.parameter_type(n)) == UNKNOWN else type for n in numbers)
    if UNKNOWN in parameter_types or len(inferred) > len(parameter_types):
        # Again, so that a parameter has one type even where it was met before that was known.
        return bind(tree, schema, visible, inferred, private_aggregates, default_schema, views, zone)
    columns = tuple(field.column for field in source.fields)
    relation = source.relation if source.relation.columns == columns else build.keep(source.relation, columns)
    names = tuple(field.name for field in source.fields)
    return Bound(relation, names, inferred, tuple(sorted(context.views.used)), context.views.schemas)
