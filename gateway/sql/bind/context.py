"""The state that lasts while one statement is bound."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, tzinfo

from sqlglot import exp

from adapters.base import checkpoint
from adapters.tree import Column
from adapters.types import UNKNOWN, Type
from gateway.caller import View
from gateway.errors import TooComplex, TooLarge
from gateway.policy.schema import Schema
from gateway.queries.lineage import Lineage
from gateway.sql.bind.aggregates import PrivateSignature
from gateway.sql.bind.names import BoundTable, SourceField, Surroundings
from gateway.sql.bind.views import ViewBinder
from gateway.sql.lexer import MAX_TOKENS
from gateway.sql.parse import position_of
from gateway.sql.syntax.tokens import MAX_COLUMNS, MAX_RELATIONS

MAX_EXPRESSIONS = MAX_TOKENS  # so that no short statement costs more than the longest one written out
MAX_PARAMETERS = 65_535

QueryBinder = Callable[[exp.Expr, Surroundings, "Context"], BoundTable]


def check_size(expressions: int) -> None:
    if expressions > MAX_EXPRESSIONS:
        raise TooComplex(
            f"the statement has more than {MAX_EXPRESSIONS:,} expressions once it is written out",
            hint="A view or WITH query counts at each use, as does the first operand of BETWEEN or CASE.",
        )


def check_width(count: int, what: str, most: int = MAX_COLUMNS) -> None:
    if count > most:
        raise TooLarge(f"{what} can have at most {most:,} columns")


class Context:
    def __init__(
        self,
        schema: Schema,
        visible: Schema,
        parameter_types: Sequence[Type],
        private_aggregates: Mapping[str, PrivateSignature],
        bind_query: QueryBinder,
        default_schema: str = "public",
        views: Sequence[View] = (),
        zone: tzinfo = UTC,
    ) -> None:
        self.private_aggregates = private_aggregates
        self.visible = visible
        self.default_schema = default_schema
        self._zone = zone
        self.views = ViewBinder(views, self.query)
        self.tables = dict(schema)  # made-up ones are added as they are named
        self.lineage = Lineage(self.tables)
        self.parameters = dict(enumerate(parameter_types, 1))
        self._bind_query = bind_query
        self._relations = 0
        self.expressions = 0
        self.multiple_groupings = 0  # selects with several grouping sets
        # By identity, since a column's mentions are equal. An entry holds its own, so the id stays taken.
        self._mentions: dict[int, tuple[Column, exp.Expr]] = {}

    @property
    def zone(self) -> tzinfo:
        """In which a literal is read."""
        return self.views.zone or self._zone

    def query(self, node: exp.Expr, surroundings: Surroundings) -> BoundTable:
        self.count_relation()
        return self._bind_query(node, surroundings, self)

    def mention(self, field: SourceField, node: exp.Expr) -> Column:
        """The field's column, as `node` names it."""
        column = Column(field.column.type, field.column.id, field.name)
        self._mentions[id(column)] = column, node
        return column

    def position_of(self, mention: Column) -> int | None:
        return position_of(found[1]) if (found := self._mentions.get(id(mention))) else None

    def count_relation(self) -> None:
        self._relations += 1
        if self._relations > MAX_RELATIONS:
            raise TooComplex(f"the statement has more than {MAX_RELATIONS} tables and selects")

    def count_expression(self, count: int = 1) -> None:
        checkpoint()
        self.expressions += count
        check_size(self.expressions)

    def parameter_type(self, number: int) -> Type:
        if number > MAX_PARAMETERS:
            raise TooComplex(f"a statement can have at most {MAX_PARAMETERS:,} parameters")
        return self.parameters.setdefault(number, UNKNOWN)
