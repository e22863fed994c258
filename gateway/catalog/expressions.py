"""Translates expressions. A kind of node that is not named here is refused."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from sqlglot import exp

from adapters.base import checkpoint
from gateway.catalog import operators
from gateway.catalog.builtins import TYPE_OIDS, TYPES
from gateway.catalog.casts import cast, coerce, common_type, read, settled, unify
from gateway.catalog.context import PgContext
from gateway.catalog.functions import GENERAL
from gateway.catalog.helpers import HELPERS
from gateway.catalog.library import Function
from gateway.catalog.operators import ARITHMETIC, COMPARISONS, CONTAINMENT, PATTERNS
from gateway.catalog.scope import Output, PgScope, Selection
from gateway.catalog.signatures import declared
from gateway.catalog.system import SYSTEM
from gateway.catalog.terms import (
    UNSUPPORTED,
    PgTerm,
    array_type,
    condition,
    constant,
    element_of,
    engine_type,
    field_of,
    first_index,
    listed,
    type_name,
)
from gateway.errors import GatewayError, InvalidSql, Refused
from gateway.formats import pgtypes as pg
from gateway.sql.bind.context import MAX_PARAMETERS
from gateway.sql.parse import check_args, identifier_name, output_name, position_of

SESSION_WORDS = (exp.CurrentUser, exp.SessionUser, exp.CurrentSchema, exp.CurrentCatalog)
_CLOCK_WORDS = (exp.CurrentDate, exp.CurrentTimestamp, exp.Localtimestamp)
_FORMS: dict[type[exp.Expr], str] = {
    exp.Tuple: "a row of values",
    exp.Pow: "^",
    exp.Operator: "this operator",
}
_TAKING_ROWS = {
    "count", "row_to_json", "to_json", "information_schema._pg_truetypid", "information_schema._pg_truetypmod"
}  # fmt: skip
_NAME_LENGTH = 63
_DOMAINS = {
    "information_schema.sql_identifier": pg.NAME,
    "information_schema.character_data": pg.VARCHAR,
    "information_schema.yes_or_no": pg.VARCHAR,
    "information_schema.cardinal_number": pg.INT4,
}


def unsupported(what: str | exp.Expr) -> Refused:
    if isinstance(what, exp.Expr):
        what = _FORMS.get(type(what)) or re.sub("(?<=[a-z])(?=[A-Z])", " ", type(what).__name__).upper()
    return Refused(f"{what} {UNSUPPORTED}")


class Expressions(ABC):
    def __init__(self, context: PgContext) -> None:
        self.context = context

    @abstractmethod
    def query(self, node: exp.Expr, outer: PgScope) -> Selection: ...

    def term(self, node: exp.Expr, scope: PgScope) -> PgTerm:
        checkpoint()
        try:
            return self._operand(node, scope) or self._operation(node, scope)
        except GatewayError as error:
            error.position = error.position or position_of(node)
            raise

    def terms(self, nodes: Sequence[exp.Expr], scope: PgScope) -> list[PgTerm]:
        return [self.term(node, scope) for node in nodes]

    def boolean(self, node: exp.Expr, scope: PgScope, place: str) -> PgTerm:
        return coerce(self.context, self.term(node, scope), pg.BOOL, place)

    def settled_query(self, node: exp.Expr, outer: PgScope) -> Selection:
        query = self.query(node, outer)
        return replace(query, outputs=[Output(name, settled(self.context, t)) for name, t in query.outputs])

    def _operand(self, node: exp.Expr, scope: PgScope) -> PgTerm | None:
        match node:
            case exp.Column() if isinstance(node.this, exp.Identifier):
                table = node.args.get("table")
                return scope.find(identifier_name(node.this), table and identifier_name(table))
            case exp.Literal():
                return constant(node.this, pg.UNKNOWN) if node.is_string else _number(node.this)
            case exp.Null():
                return constant(None, pg.UNKNOWN)
            case exp.Boolean():
                return constant(node.this, pg.BOOL)
            case exp.Parameter():
                return self._parameter(int(node.name))
            case exp.Paren():
                return self.term(node.this, scope)
            case exp.Collate() if node.expression.name in ("default", "C", "POSIX"):  # all the same here
                return self.term(node.this, scope)
            case exp.Cast():
                return self._cast(node, scope)
            case exp.Case():
                return self._case(node, scope)
            case exp.Array():
                return self._array(node, scope)
            case exp.Bracket():
                return self._subscript(node, scope)
            case exp.Dot() if isinstance(node.expression, exp.Identifier):
                return field_of(self.term(node.this, scope), identifier_name(node.expression))
            case exp.Subquery():
                query, type = self._one_column(node, scope)
                return constant(None, type) if query.empty else PgTerm(f"({query.sql()})", type)
            case exp.Exists():
                query = self.settled_query(node.this, scope)
                return constant(False, pg.BOOL) if query.empty else condition(f"EXISTS ({query.sql()})")
            case exp.Anonymous() | exp.Dot() | exp.Filter() | exp.Window():
                return self._call(node, scope)
            case exp.Trim():
                return self.call(output_name(node), [node.this, node.args.get("expression")], scope)
            case exp.Substring():
                return self.call("substring", [node.this, node.args["start"], node.args.get("length")], scope)
            case exp.StrPosition():
                return self.call("strpos", [node.this, node.args["substr"]], scope)
            case exp.Extract():
                return self.call("extract", [exp.Literal.string(node.name), node.expression], scope)
            case exp.AtTimeZone():
                return self.call("timezone", [node.args["zone"], node.this], scope)
            case _ if isinstance(node, SESSION_WORDS + _CLOCK_WORDS):
                return self.call(output_name(node), [], scope)
        return None

    def _operation(self, node: exp.Expr, scope: PgScope) -> PgTerm:
        context, kind = self.context, type(node)
        if isinstance(node, exp.EQ | exp.NEQ | exp.In) and isinstance(node.this, exp.Tuple):
            return self._row_comparison(node, scope)
        if symbol := COMPARISONS.get(kind) or PATTERNS.get(kind):
            return self._comparison(self.term(node.this, scope), symbol, node.expression, scope)
        if symbol := ARITHMETIC.get(kind) or CONTAINMENT.get(kind):
            apply = operators.calculate if kind in ARITHMETIC else operators.contain
            return apply(context, self.term(node.this, scope), symbol, self.term(node.expression, scope))
        match node:
            case exp.And() | exp.Or():
                sides = [self.boolean(side, scope, node.key.upper()) for side in (node.this, node.expression)]
                return operators.all_of(sides) if isinstance(node, exp.And) else operators.any_of(sides)
            case exp.Not():
                return condition(f"NOT {self.boolean(node.this, scope, 'NOT').sql}")
            case exp.Is() if isinstance(node.expression, exp.Null):
                return condition(f"{self.term(node.this, scope).sql} IS NULL")
            case exp.Is():
                left, right = (self.boolean(side, scope, "IS") for side in (node.this, node.expression))
                return condition(f"{left.sql} IS NOT DISTINCT FROM {right.sql}")
            case exp.In() if node.args.get("query"):
                return self._against_query(self.term(node.this, scope), "=", "ANY", node.args["query"], scope)
            case exp.In():
                return operators.is_in(
                    context, self.term(node.this, scope), self.terms(node.expressions, scope)
                )
            case exp.Between():
                check_args(node, "this", "low", "high")
                value, low, high = self.terms([node.this, node.args["low"], node.args["high"]], scope)
                tests = (
                    operators.compare(context, value, ">=", low),
                    operators.compare(context, value, "<=", high),
                )
                return operators.all_of(tests)
            case exp.Escape() if isinstance(like := node.this, exp.Like | exp.ILike):
                text, pattern, escape = self.terms([like.this, like.expression, node.expression], scope)
                return operators.match(context, text, PATTERNS[type(like)], pattern, escape)
            case exp.DPipe():
                return operators.concatenate(context, *self.terms([node.this, node.expression], scope))
            case exp.Neg():
                return operators.calculate(context, constant(0, pg.INT2), "-", self.term(node.this, scope))
        raise unsupported(node)

    def _row_comparison(self, node: exp.Expr, scope: PgScope) -> PgTerm:
        others = node.expressions if isinstance(node, exp.In) else [node.expression]
        if not others or not all(isinstance(other, exp.Tuple) for other in others):
            raise unsupported(node.this)
        left, *rows = (self.terms(row.expressions, scope) for row in (node.this, *others))
        equal = operators.any_of([operators.rows_equal(self.context, left, row) for row in rows])
        return condition(f"NOT {equal.sql}") if isinstance(node, exp.NEQ) else equal

    def _comparison(self, left: PgTerm, symbol: str, node: exp.Expr, scope: PgScope) -> PgTerm:
        if not isinstance(node, exp.Any | exp.All):
            return operators.compare(self.context, left, symbol, self.term(node, scope))
        if isinstance(node.this, exp.Subquery):
            return self._against_query(left, symbol, node.key.upper(), node.this, scope)
        array = self.term(node.this, scope)
        return operators.quantified(self.context, left, symbol, array, every=isinstance(node, exp.All))

    def _against_query(
        self, left: PgTerm, symbol: str, quantifier: str, node: exp.Expr, scope: PgScope
    ) -> PgTerm:
        if symbol in PATTERNS.values():
            raise unsupported(f"{symbol} {quantifier} of a subquery")
        query, type = self._one_column(node, scope)
        left = operators.comparable(self.context, left, symbol, PgTerm("NULL", type))[0]
        if query.empty:
            return constant(quantifier == "ALL", pg.BOOL)
        return condition(f"{left.sql} {symbol} {quantifier} ({query.sql()})")

    def _one_column(self, node: exp.Expr, scope: PgScope) -> tuple[Selection, int]:
        query = self.settled_query(node, scope)
        if len(query.outputs) != 1:
            raise InvalidSql("subquery must return only one column")
        return query, query.outputs[0].term.type

    def _parameter(self, number: int) -> PgTerm:
        context = self.context
        if not 1 <= number <= (MAX_PARAMETERS if context.values is None else len(context.values)):
            raise InvalidSql(f"there is no parameter ${number}", sqlstate="42P02")
        value = None if context.values is None else context.values[number - 1]
        declared = context.declared[number - 1] if number <= len(context.declared) else 0
        type = context.inferred.setdefault(number, 0 if declared == pg.UNKNOWN else declared)
        if not type:
            return replace(constant(value, pg.UNKNOWN), parameter=number)
        if type not in TYPES:
            raise unsupported(f"a parameter of the type with OID {type}")
        return constant(read(context, value, type), type)

    def _cast(self, node: exp.Cast, scope: PgScope) -> PgTerm:
        name = node.to.meta["name"]
        type = TYPE_OIDS.get(name) or _DOMAINS.get(name)
        if type is None:
            raise InvalidSql(f'type "{name}" does not exist', sqlstate="42704")
        if node.to.this is exp.DType.ARRAY:
            type = array_type(type)
            if isinstance(node.this, exp.Array) and not node.this.expressions:
                return constant((), type)
        term = cast(self.context, self.term(node.this, scope), type)
        sizes = [int(size.name) for size in node.to.find_all(exp.DataTypeParam)]
        if type == pg.NAME and not sizes:
            sizes = [_NAME_LENGTH]
        if sizes and type in (pg.VARCHAR, pg.BPCHAR, pg.NAME):
            cut = term.is_constant and term.value is not None
            return (
                constant(term.value[: sizes[0]], type)
                if cut
                else PgTerm(f"left({term.sql}, {sizes[0]})", type)
            )
        if sizes:
            raise unsupported(f"a size on the type {name}")
        return term

    def _case(self, node: exp.Case, scope: PgScope) -> PgTerm:
        arms, context = node.args["ifs"], self.context
        if node.this is None:
            tests = [self.boolean(arm.this, scope, "CASE/WHEN") for arm in arms]
        else:
            subject = settled(context, self.term(node.this, scope))
            tests = [operators.compare(context, subject, "=", self.term(arm.this, scope)) for arm in arms]
        results = self.terms(
            [node.args.get("default") or exp.Null(), *(arm.args["true"] for arm in arms)], scope
        )
        default, *results = unify(context, results, "CASE")
        live = [
            PgTerm(f"WHEN {test.sql} THEN {result.sql}", default.type)
            for test, result in zip(tests, results, strict=True)
            if not test.never_true
        ]
        return PgTerm(f"CASE {listed(live, ' ')} ELSE {default.sql} END", default.type) if live else default

    def _array(self, node: exp.Array, scope: PgScope) -> PgTerm:
        if not node.expressions:
            raise InvalidSql("cannot determine type of empty array", hint="Cast it.", sqlstate="42P18")
        if isinstance(node.expressions[0], exp.Select | exp.SetOperation | exp.Values):
            query, element = self._one_column(node.expressions[0], scope)
            type = array_type(element)
            return constant((), type) if query.empty else PgTerm(f"ARRAY({query.sql()})", type)
        items = self.terms(node.expressions, scope)
        type = array_type(common_type(items, "ARRAY"))
        items = unify(self.context, items, "ARRAY")
        if all(item.is_constant for item in items):
            return constant([item.value for item in items], type)
        return PgTerm(f"CAST([{listed(items)}] AS {engine_type(type)})", type)

    def _subscript(self, node: exp.Bracket, scope: PgScope) -> PgTerm:
        array = self.term(node.this, scope)
        if (element := element_of(array.type)) is None or len(node.expressions) != 1:
            raise InvalidSql(f"cannot subscript type {type_name(array.type)}", sqlstate="42804")

        def place(index: exp.Expr, least: int) -> str:
            """DuckDB counts from 1, and a negative index from the end. Its greatest() skips a NULL."""
            sql = coerce(self.context, self.term(index, scope), pg.INT8, "a subscript").sql
            return f"greatest({sql} + {1 - first_index(array)}, {least}) + 0 * {sql}"

        if not isinstance(part := node.expressions[0], exp.Slice):
            return PgTerm(f"({array.sql})[{place(part, 0)}]", element)
        low = place(part.this, 1) if part.this else "1"
        high = place(part.expression, 0) if part.expression else "-1"
        return PgTerm(f"list_slice({array.sql}, {low}, {high})", array_type(element))

    def call(self, name: str, nodes: Sequence[exp.Expr | None], scope: PgScope) -> PgTerm:
        """A call that SQL's own syntax stands for. None is an argument that was left out."""
        function, arguments = self._resolve(name, [node for node in nodes if node is not None], scope)
        return function.build(self.context, *arguments)

    def _resolve(self, name: str, nodes: Sequence[exp.Expr], scope: PgScope) -> tuple[Function, list[PgTerm]]:
        arguments = [
            (self._row_or_term if name in _TAKING_ROWS else self.term)(node, scope) for node in nodes
        ]
        for library in (SYSTEM, GENERAL, HELPERS):
            if found := library.resolve(self.context, name, arguments):
                return found
        return declared(self.context, name, arguments)

    def _row_or_term(self, node: exp.Expr, scope: PgScope) -> PgTerm:
        if isinstance(node, exp.Column):
            if isinstance(node.this, exp.Star):
                return scope.whole_row(identifier_name(node.args["table"]))
            if not node.table and not scope.has_column(name := identifier_name(node.this)):
                with suppress(InvalidSql):  # no such table either, so it is a missing column
                    return scope.whole_row(name)
        return self.term(node, scope)

    def _call(self, node: exp.Expr, scope: PgScope) -> PgTerm:
        over = only = order = distinct = schema = ""
        if isinstance(node, exp.Window):
            over, node = self._over(node, scope), node.this
        if isinstance(node, exp.Filter):
            only, node = (
                f" FILTER (WHERE {self.boolean(node.expression.this, scope, 'FILTER').sql})",
                node.this,
            )
        if isinstance(node, exp.Dot) and isinstance(node.this, exp.Identifier):
            schema, node = f"{identifier_name(node.this)}.", node.expression
        if not isinstance(node, exp.Anonymous):
            raise unsupported(node)
        name, nodes = schema + identifier_name(node.this), list(node.expressions)
        if nodes and isinstance(nodes[-1], exp.Order):
            order, nodes[-1] = self._order(nodes[-1], scope), nodes[-1].this
        if nodes and isinstance(nodes[0], exp.Distinct):
            distinct, nodes[:1] = "DISTINCT ", nodes[0].expressions
        if name == "count" and [type(each) for each in nodes] == [exp.Star]:
            nodes = []
        function, arguments = self._resolve(name, nodes, scope)
        term = function.build(self.context, *arguments)
        if not function.aggregate and (only or order or distinct or bool(over) != function.window):
            kind = "needs OVER and nothing else" if function.window else "is not an aggregate"
            raise InvalidSql(f"function {name} {kind}", sqlstate="42809")
        if not function.aggregate and not function.window:
            return term
        scope.aggregated |= not over
        sql = term.sql.replace("(", f"({distinct}", 1).removesuffix(")")
        return PgTerm(f"CAST({sql}{order}){only}{over} AS {engine_type(term.type)})", term.type)

    def _over(self, node: exp.Window, scope: PgScope) -> str:
        check_args(node, "this", "partition_by", "order", "over")
        partition = listed(self.terms(node.args.get("partition_by") or [], scope))
        order = self._order(node.args["order"], scope) if node.args.get("order") else ""
        return f" OVER ({partition and f'PARTITION BY {partition}'}{order})"

    def _order(self, node: exp.Order, scope: PgScope) -> str:
        return order_by([(self.term(key.this, scope).sql, key) for key in node.expressions])


def order_by(keys: Sequence[tuple[str, exp.Ordered]]) -> str:
    def direction(key: exp.Ordered) -> str:
        nulls = "FIRST" if key.args["nulls_first"] else "LAST"
        return f"{'DESC' if key.args.get('desc') else 'ASC'} NULLS {nulls}"

    return " ORDER BY " + ", ".join(f"{sql} {direction(key)}" for sql, key in keys)


def _number(text: str) -> PgTerm:
    if text.lstrip("-").isdigit() and len(text) < 21 and abs(value := int(text)) < 2**63:
        return constant(value, pg.INT4 if abs(value) < 2**31 else pg.INT8)
    return constant(Decimal(text), pg.NUMERIC)
