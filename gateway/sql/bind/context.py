"""The state that lasts while one statement is bound."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sqlglot import exp

from adapters.types import UNKNOWN, Type
from gateway.errors import TooComplex
from gateway.policy.schema import Schema
from gateway.queries.lineage import Lineage
from gateway.sql.bind.names import Source, Surroundings

MAX_RELATIONS = 400  # tables and selects, counting a WITH query again at each use
MAX_EXPRESSIONS = 200_000
MAX_PARAMETERS = 65_535

QueryBinder = Callable[[exp.Expr, Surroundings, "Context"], Source]


class Context:
    def __init__(
        self, schema: Schema, visible: Schema, parameter_types: Sequence[Type], bind_query: QueryBinder
    ) -> None:
        self.visible = visible
        self.lineage = Lineage(schema)
        self.parameters = dict(enumerate(parameter_types, 1))
        self._bind_query = bind_query
        self._relations = 0
        self._expressions = 0

    def query(self, node: exp.Expr, surroundings: Surroundings) -> Source:
        self.count_relation()
        return self._bind_query(node, surroundings, self)

    def count_relation(self) -> None:
        self._relations += 1
        if self._relations > MAX_RELATIONS:
            raise TooComplex(f"the statement has more than {MAX_RELATIONS} tables and selects")

    def count_expression(self) -> None:
        self._expressions += 1
        if self._expressions > MAX_EXPRESSIONS:
            raise TooComplex(f"the statement has more than {MAX_EXPRESSIONS} expressions")

    def parameter_type(self, number: int) -> Type:
        if number > MAX_PARAMETERS:
            raise TooComplex(f"a statement can have at most {MAX_PARAMETERS} parameters")
        return self.parameters.setdefault(number, UNKNOWN)
