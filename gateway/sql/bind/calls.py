"""Calls of aggregate and window functions, with their FILTER, WITHIN GROUP and OVER clauses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from adapters import build
from adapters.tree import Expr, Fold, Frame, Over, SortKey
from adapters.types import DOUBLE, Type
from gateway.errors import Forbidden, InvalidSql, Refused
from gateway.queries.relation import Named, PrivateFold
from gateway.sql.bind.aggregates import (
    AGGREGATES,
    ORDERED_SETS,
    SYNONYMS,
    WINDOW_FUNCTIONS,
    PrivateSignature,
    signature,
)
from gateway.sql.parse import check_args, identifier_name, position_of

if TYPE_CHECKING:
    from gateway.sql.bind.scope import Scope

COLLECTORS = frozenset(
    ("array_agg", "string_agg", "json_agg", "jsonb_agg", "json_object_agg", "jsonb_object_agg", "xmlagg")
)
_OFFSET_DIGITS = 9  # so that no engine overflows when it adds one to a row's place


@dataclass(frozen=True, slots=True)
class Written:
    """A function call as it was written."""

    name: str
    call: exp.Anonymous
    where: exp.Expr | None = None
    within: exp.Order | None = None

    def is_aggregate(self, scope: Scope) -> bool:
        known = AGGREGATES, COLLECTORS, scope.context.private_aggregates, ("median",)
        return any(self.name in names for names in known)


def written(node: exp.Expr) -> Written | None:
    match node:
        case exp.Anonymous():
            name = identifier_name(node.this) if isinstance(node.this, exp.Identifier) else node.name.lower()
            return Written(SYNONYMS.get(name, name), node)
        case exp.Dot() if isinstance(node.this, exp.Identifier | exp.Column):
            return written(node.expression) if node.this.name.lower() == "pg_catalog" else None
        case exp.Filter() if (inner := written(node.this)) and inner.where is None:
            return replace(inner, where=node.expression.this)
        case exp.WithinGroup() if (inner := written(node.this)) and not (inner.within or inner.where):
            return replace(inner, within=node.expression)
    return None


def bind_fold(call: Written, scope: Scope) -> tuple[Fold, Type]:
    """The call, and the type of its exact result. `scope` is that of its arguments."""
    name, position, nodes = call.name, position_of(call.call), list(call.call.expressions)
    if name in COLLECTORS:
        hint = "Use count, sum, avg, a percentile, or GROUP BY the value."
        hint += " It is allowed in a subquery that has one group for each person." * (name == "string_agg")
        raise Forbidden(f"{name} would reveal the rows that it collects", hint=hint, position=position)
    distinct = len(nodes) == 1 and isinstance(nodes[0], exp.Distinct)
    if distinct:
        check_args(nodes[0], "expressions")
        nodes = nodes[0].expressions
    if name == "count" and not distinct and len(nodes) == 1 and isinstance(nodes[0], exp.Star):
        check_args(nodes.pop())
    elif name == "count" and not nodes:
        raise InvalidSql("count(*) must be used to count rows", sqlstate="42809", position=position)
    private = scope.context.private_aggregates.get(name)
    named = _named(name, private, nodes, scope) if private and private.option else {}
    option = [named.get(private.option, build.null(DOUBLE))] if private and private.option else []
    args = [*option, *map(replace(scope, takes_theta=bool(private and private.takes_theta)).bind, nodes)]
    if (call.within is not None) != (name in ORDERED_SETS) or (distinct and call.within):
        hint = "Write percentile_cont(0.5) WITHIN GROUP (ORDER BY x), or median(x)."
        message = "WITHIN GROUP goes with percentile_cont, percentile_disc and mode, and they need it"
        raise InvalidSql(message, hint=hint, sqlstate="42809", position=position)
    if call.within is not None:
        args = [*_ordered_by(call.within, scope), *args]
    elif name == "median":
        name, args = "percentile_cont", [*args, build.double(0.5)]
    try:
        bound, type = signature(name, args, scope)
    except InvalidSql as error:
        error.position = error.position or position
        raise
    if call.within is not None and name != "mode" and call.within.expressions[0].args.get("desc"):
        if name == "percentile_disc":
            hint = "Order ascending, and ask for 1 minus the fraction."
            raise Refused("percentile_disc cannot take DESC", hint=hint, position=position)
        bound = bound[0], build.apply("sub", build.double(1), bound[1])
    if "weight" in named:
        bound = *bound, Named(DOUBLE, "weight", named["weight"])
    where = None if call.where is None else scope.condition(call.where)
    return (PrivateFold if private else Fold)(
        name, bound, distinct and name not in ("min", "max"), where, position
    ), type


def _named(name: str, private: PrivateSignature, nodes: list[exp.Expr], scope: Scope) -> dict[str, Expr]:
    """Take last arguments such as `ridge => 0.1` off the list."""
    known, found = [private.option, *["weight"] * private.takes_weight], dict[str, Expr]()
    while nodes and isinstance(node := nodes[-1], exp.Operator) and node.args["operator"] == "=>":
        if (given := nodes.pop().this.name.lower()) not in known or given in found:
            are = "s of {} are {}, once each" if private.takes_weight else " of {} is {}"
            message = f"the only named argument{are.format(name, ' and '.join(map(str, known)))}"
            raise InvalidSql(message, sqlstate="42883", position=position_of(node.this))
        found[given] = scope.bind(node.expression)
        if given == "weight" and not found[given].type.is_number:
            message = f"a weight must be a number, not {found[given].type}"
            raise InvalidSql(message, sqlstate="42804", position=position_of(node.this))
    return found


def _ordered_by(order: exp.Order, scope: Scope) -> list[Expr]:
    return [sort_key(item, scope.value(item.this)).expr for item in order.expressions]


def sort_key(node: exp.Ordered, expr: Expr) -> SortKey:
    check_args(node, "this", "desc", "nulls_first")
    return SortKey(expr, bool(node.args.get("desc")), bool(node.args.get("nulls_first")))


def bind_over(node: exp.Window, named: Mapping[str, exp.Window], scope: Scope) -> tuple[Over, Type]:
    call, position = written(node.this), position_of(node)
    if call is None or not (call.is_aggregate(scope) or call.name in WINDOW_FUNCTIONS) or call.within:
        message = "OVER follows something that is neither a window function nor a plain aggregate"
        raise InvalidSql(message, sqlstate="42809", position=position)
    if call.name in scope.context.private_aggregates or call.name in COLLECTORS:
        raise Refused(f"{call.name} cannot be a window function", hint="Use GROUP BY.", position=position)
    fold, type = bind_fold(call, scope)
    if fold.distinct or (fold.where is not None and not call.is_aggregate(scope)):
        raise Refused("this window function takes neither DISTINCT nor FILTER", position=position)
    clauses = _clauses(node, named, scope)
    partition = tuple(scope.value(item) for item in clauses.get("partition_by", ()))
    ordered = clauses["order"].expressions if "order" in clauses else ()
    order = tuple(sort_key(item, scope.value(item.this)) for item in ordered)
    return Over(fold, partition, order, _frame(clauses["spec"]) if "spec" in clauses else None), type


def _clauses(node: exp.Window, named: Mapping[str, exp.Window], scope: Scope) -> dict[str, Any]:
    """The window's own clauses, with those of the windows that it builds on."""
    clauses: dict[str, Any] = {}
    seen: set[str] = set()
    position, name = position_of(node), ""
    while True:
        scope.context.count_expression()
        check_args(node, "this", "partition_by", "order", "spec", "alias", "over")
        own = {key: node.args[key] for key in ("partition_by", "order", "spec") if node.args.get(key)}
        if "partition_by" in clauses or own.keys() & clauses.keys():
            message = f'cannot override a clause of window "{name}"'
            raise InvalidSql(message, sqlstate="42P20", position=position)
        clauses |= own
        if node.args.get("alias") is None:
            return clauses
        name = identifier_name(node.args["alias"])
        if name not in named or name in seen:
            raise InvalidSql(f'window "{name}" does not exist', sqlstate="42704", position=position_of(node))
        seen.add(name)
        node = named[name]


def _frame(spec: exp.WindowSpec) -> Frame:
    check_args(spec, "kind", "start", "start_side", "end", "end_side")
    kind, position = spec.text("kind").upper(), position_of(spec)

    def edge(which: str, open_side: str) -> int | None:
        amount, side = spec.args.get(which) or "CURRENT ROW", spec.text(f"{which}_side").upper()
        if isinstance(amount, str) and amount.upper() == "CURRENT ROW":
            return 0
        if isinstance(amount, str) and (amount.upper(), side) == ("UNBOUNDED", open_side):
            return None
        digits = amount.name if isinstance(amount, exp.Literal) else ""
        if kind == "ROWS" and side and digits.isdecimal() and len(digits) <= _OFFSET_DIGITS:
            return int(digits) * (-1 if side == "PRECEDING" else 1)
        hint = "Use ROWS with literal offsets, such as ROWS BETWEEN 6 PRECEDING AND CURRENT ROW."
        raise Refused("this window frame is not supported", hint=hint, position=position)

    if kind not in ("ROWS", "RANGE"):
        raise Refused(f"{kind} frames are not supported", hint="Use ROWS.", position=position)
    return Frame(kind == "ROWS", edge("start", "PRECEDING"), edge("end", "FOLLOWING"))
