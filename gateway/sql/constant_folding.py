"""Constant folding: what does not depend on a row is computed, or fails, before anything is charged."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from adapters import build
from adapters.base import checkpoint
from adapters.tree import FALSE, TRUE, Call, Case, Column, Expr, Literal, Node, Parameter
from adapters.types import BOOLEAN, TEXT, Value
from adapters.walk import N, map_children, walk
from gateway.errors import Refused, TooComplex
from gateway.sql.coerce import SYMBOLS, common_type, narrowed
from gateway.sql.constants import computed, verified
from gateway.sql.convert import convert
from gateway.sql.notation import checked

Evaluate = Callable[[Sequence[Expr]], Sequence[Value]]

MAX_EVALUATED = 2_000  # constant operations that take an engine
MAX_EXPANDED = 100_000  # nodes made by writing out ANY and ALL

_TAKE_NULLS = {"is_null", "not_distinct", "in", "nullif", "least", "greatest", "concat_ws", "array"}


@dataclass(frozen=True, slots=True)
class _Failed(Expr):
    """A constant that raises, unless it is dropped with an arm that is never taken."""

    error: Refused = field(compare=False)


def fold(
    tree: N,
    parameters: Sequence[Value],
    now: datetime,
    evaluate: Evaluate,
    names: Mapping[str, str] | None = None,
) -> N:
    """The tree without parameters, `now()`, `names` such as `current_user`, or constant operations.

    `evaluate` is called once for each level of nested constants that Python does not compute.
    """
    now = now if now.tzinfo is None else now.astimezone(UTC).replace(tzinfo=None)
    folder = _Folder(parameters, now, names or {})
    tree = folder.visit(tree)
    while folder.waiting:
        folder.resume(evaluate)
        tree = folder.visit(tree)
    if folder.failures:
        for node in walk(tree):
            if isinstance(node, _Failed):
                raise node.error
    return tree


class _Folder:
    def __init__(self, parameters: Sequence[Value], now: datetime, names: Mapping[str, str]) -> None:
        self.waiting: list[Call] = []
        self.failures = 0
        self._parameters = parameters
        self._now, self._names = now, names
        # By identity, which keeps shared parts shared. An entry holds its node, so that the id stays taken.
        self._settled: dict[int, tuple[Node, Node]] = {}
        self._this_pass: dict[int, tuple[Node, Node]] = {}
        self._unsettled = 0
        self._evaluated = 0
        self._expanded = 0

    def resume(self, evaluate: Evaluate) -> None:
        calls, self.waiting, self._this_pass = self.waiting, [], {}
        for call, value in zip(calls, evaluate(calls), strict=True):
            try:
                self._settled[id(call)] = call, verified(call, value)
            except Refused as error:
                self._settled[id(call)] = call, self._failed(call, error)

    def visit(self, node: Any) -> Any:
        if type(node) is Column or type(node) is Literal:
            return node
        if id(node) in self._settled:
            return self._settled[id(node)][1]
        if id(node) in self._this_pass:
            self._unsettled += 1
            return self._this_pass[id(node)][1]
        before = self._unsettled
        result: Node
        if type(node) is Call:
            args = tuple([self.visit(arg) for arg in node.args])
            result = self._call(Call(node.type, node.op, args))
        elif type(node) is Parameter and node.number <= len(self._parameters):
            result = Literal(node.type, convert(self._parameters[node.number - 1], node.type, node.type))
        else:
            result = map_children(node, self.visit)
            result = _case(result) if isinstance(result, Case) else result
        if self._unsettled == before:
            self._settled[id(node)], self._settled[id(result)] = (node, result), (result, result)
        else:
            self._this_pass[id(node)] = node, result
        return result

    def _failed(self, call: Call, error: Refused) -> Expr:
        self.failures += 1
        return _Failed(call.type, error)

    def _call(self, call: Call) -> Expr:
        checkpoint()
        match call.op:
            case "now":
                return Literal(call.type, self._now)
            case name if name in self._names:
                return Literal(call.type, self._names[name])
            case "and" | "or":
                return _connective(call)
            case "relabel":  # a cast between the two timestamps that no zone has a say in
                return self._call(Call(call.type, "cast", call.args))
            case "coalesce":
                return _coalesce(call)
        if self.failures and (failed := next((arg for arg in call.args if type(arg) is _Failed), None)):
            return _Failed(call.type, failed.error)
        if call.op in ("any", "all"):
            return self._written_out(call)
        values = [arg.value for arg in call.args if isinstance(arg, Literal)]
        if call.op not in _TAKE_NULLS and None in values:
            return build.null(call.type)
        try:
            call = checked(call)
            if len(values) < len(call.args):
                return _without_cast(call) if call.op in SYMBOLS else call
            if result := computed(call, values):
                return result
        except Refused as error:
            return self._failed(call, error)
        self._evaluated += 1
        if self._evaluated > MAX_EVALUATED:
            raise TooComplex(
                f"the statement has more than {MAX_EVALUATED:,} operations on constants",
                hint="Write their results as literals.",
            )
        self.waiting.append(call)
        self._unsettled += 1
        return call

    def _written_out(self, call: Call) -> Expr:
        comparison, operand, array = call.args
        if not isinstance(array, Literal) or not isinstance(comparison, Literal):
            return call
        if not isinstance(array.value, tuple):
            return build.null(BOOLEAN)
        op, items = str(comparison.value), [Literal(operand.type, value) for value in array.value]
        as_list = bool(items) and (call.op, op) in (("any", "eq"), ("all", "ne"))
        self._expanded += len(items) * (1 if as_list else 2 + sum(1 for _ in walk(operand)))
        if self._expanded > MAX_EXPANDED:
            raise TooComplex("the arrays of ANY and ALL are too long", hint="Use fewer items.")
        if as_list:
            found = self._call(build.holds("in", operand, *items))
            return found if call.op == "any" else self._call(build.holds("not", found))
        escape = () if op in SYMBOLS else (Literal(TEXT, "\\"),)
        parts = [self._call(build.holds(op, operand, item, *escape)) for item in items]
        return _connective(build.holds("or" if call.op == "any" else "and", *parts))


def _connective(call: Call) -> Expr:
    neutral, decisive = (TRUE, FALSE) if call.op == "and" else (FALSE, TRUE)
    parts: list[Expr] = []
    for arg in call.args:
        if isinstance(arg, Literal):
            if arg == decisive:
                return next((part for part in parts if isinstance(part, _Failed)), decisive)
            if arg == neutral:
                continue
        parts += arg.args if isinstance(arg, Call) and arg.op == call.op else [arg]
    if len(parts) < 2 or all(isinstance(part, Literal) for part in parts):
        return parts[0] if parts else neutral
    return build.holds(call.op, *parts)


def _coalesce(call: Call) -> Expr:
    parts: list[Expr] = []
    for arg in call.args:
        if not isinstance(arg, Literal):
            parts.append(arg)
        elif arg.value is not None:
            parts.append(arg)
            break
    if len(parts) > 1:
        return Call(call.type, call.op, tuple(parts))
    return parts[0] if parts else build.null(call.type)


def _case(case: Case) -> Expr:
    arms, otherwise = [], case.otherwise
    for condition, result in case.arms:
        if not isinstance(condition, Literal):
            arms.append((condition, result))
        elif condition.value:
            otherwise = result
            break
    return Case(case.type, tuple(arms), otherwise) if arms else otherwise


def _without_cast(call: Call) -> Call:
    """Compare a column itself with literals, where it was widened only for their sake."""
    varying = [arg for arg in call.args if not isinstance(arg, Literal)]
    match varying:
        case [Call(op="cast", args=(inner,)) as cast] if common_type([inner, cast]) == cast.type:
            args = narrowed([inner if arg is cast else arg for arg in call.args], inner.type)
            return build.holds(call.op, *args) if args else call
    return call
