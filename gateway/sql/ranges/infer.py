"""Walking an expression to find its range, and a condition to find what it implies."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TypeAlias

from adapters import build
from adapters.tree import Call, Case, Column, Expr, Literal
from adapters.types import Value
from adapters.walk import free_columns
from gateway.sql.ranges.allowance import WorkAllowance
from gateway.sql.ranges.calls import range_of_call
from gateway.sql.ranges.comparisons import OPPOSITE, comparable, compared, without, without_values
from gateway.sql.ranges.model import ANYTHING, NOT_NULL, NOTHING, ONLY_NAN, ONLY_NULL, Range, join_all
from gateway.sql.ranges.operands import implied
from gateway.sql.ranges.outcomes import Learnt, Outcomes, conjunction, either, together
from gateway.sql.ranges.spans import exactly, fitted, listing
from gateway.sql.ranges.time_calls import without_interval

Facts: TypeAlias = Mapping[Expr, Range]

_CONDITIONS = frozenset({*OPPOSITE, "and", "or", "not", "is_null", "is_nan", "not_distinct", "in"})
_TRUTHS = (exactly(True), exactly(False), ONLY_NULL)  # in the order of Outcomes
_A_NUMBER = Range(nullable=False, nan=False)
_COST_OF_A_NODE = 10
_LONG_LIST = 32  # the items of a longer IN are taken as one set, and get no range each


def range_of(expr: Expr, facts: Facts) -> Range:
    """The values that an expression can take on rows of which the facts are true."""
    if isinstance(expr, Column):
        return fitted(facts.get(expr, ANYTHING), expr.type)
    return _Scope.of(facts).range(expr)


def narrow(facts: Facts, condition: Expr, holds: bool = True) -> Facts:
    """The facts on rows where the condition is true or, with `holds=False`, where it is false or NULL.

    If there can be no such row, the condition's columns get empty ranges.
    """
    scope = _Scope.of(facts)
    parts = build.conjuncts(condition) if holds else [condition]
    changed: set[int] = set()
    # A second pass carries a later bound back to an earlier comparison: `a < b AND b < 10`.
    for part in parts + parts[-2::-1]:
        outcomes = scope.outcomes(part)
        if (learnt := outcomes.true if holds else outcomes.not_true) is None:
            return {**facts, **dict.fromkeys(free_columns(condition), NOTHING)}
        changed.update(learnt)
        scope = scope.given(learnt)
    return {**facts, **{scope.keys.expressions[key]: scope.facts[key] for key in sorted(changed)}}


def _plain_values(operand: Expr, items: tuple[Expr, ...]) -> frozenset[Value] | None:
    """The items, if all are literals of the operand's kind, and none is NULL or NaN."""
    values = [item.value for item in items if type(item) is Literal and item.value == item.value]
    alike = all(comparable(operand.type, type) for type in {item.type for item in items})
    return frozenset(values) if alike and len(values) == len(items) and None not in values else None


class _Keys:
    """Numbers expressions, equal ones alike. Hashing them would walk each subtree again at every level."""

    def __init__(self) -> None:
        self.expressions: list[Expr] = []
        self._by_shape: dict[Hashable, int] = {}
        self._by_identity: dict[int, tuple[int, Expr]] = {}  # holding the node keeps its id from reuse

    def of(self, expr: Expr) -> int:
        if found := self._by_identity.get(id(expr)):
            return found[0]
        shape: Hashable = expr
        if isinstance(expr, Call) and expr.op == "in" and len(expr.args) > _LONG_LIST:
            shape = (expr.op, self.of(expr.args[0]), expr.args[1:])
        elif isinstance(expr, Call):
            shape = (expr.type, expr.op, *map(self.of, expr.args))
        elif isinstance(expr, Case):
            shape = (expr.type, self.of(expr.otherwise), *map(self.of, (p for arm in expr.arms for p in arm)))
        key = self._by_shape.setdefault(shape, len(self.expressions))
        if key == len(self.expressions):
            self.expressions.append(expr)
        self._by_identity[id(expr)] = (key, expr)
        return key


class _Scope:
    """One set of facts, and the ranges already worked out under it."""

    def __init__(self, facts: dict[int, Range], keys: _Keys, allowance: WorkAllowance) -> None:
        self.facts = facts
        self.keys = keys
        self._allowance = allowance
        self._ranges: dict[int, Range] = {}
        self._outcomes: dict[int, Outcomes] = {}
        self._looser: dict[int, Range] = {}  # from the scopes that this one narrows

    @classmethod
    def of(cls, facts: Facts) -> _Scope:
        keys = _Keys()
        return cls({keys.of(expr): known for expr, known in facts.items()}, keys, WorkAllowance())

    def given(self, learnt: dict[int, Range]) -> _Scope:
        scope = _Scope(self.facts | learnt, self.keys, self._allowance)
        compound = {
            k: r for k, r in self._ranges.items() if isinstance(self.keys.expressions[k], Call | Case)
        }
        scope._looser = self._looser | compound
        return scope

    def range(self, expr: Expr) -> Range:
        key = self.keys.of(expr)
        if key in self._ranges:
            return self._ranges[key]
        self._allowance.spend(_COST_OF_A_NODE)
        fact = self.facts.get(key)
        if isinstance(expr, Literal):
            known = exactly(expr.value)
        elif not isinstance(expr, Call | Case):
            known = self.facts[key] = fitted(fact or ANYTHING, expr.type)  # once, for narrower scopes too
            fact = None
        elif self._allowance.spent and key in self._looser:
            known = self._looser[key]
        elif isinstance(expr, Case):
            known = self._case(expr)
        elif expr.op in _CONDITIONS:
            known = join_all([truth for truth, learnt in self._truths(expr) if learnt is not None])
        else:
            call = without_interval(expr)
            operands = list(map(self._affordable, map(self.range, call.args)))
            squared = expr.op == "mul" and self.keys.of(expr.args[0]) == self.keys.of(expr.args[1])
            known = range_of_call(call, operands, squared, self._allowance)
        known = fitted(known if fact is None else known.meet(fact), expr.type)
        self._ranges[key] = known
        return known

    def _affordable(self, known: Range) -> Range:
        if known.values is None or self._allowance.spend(len(known.values)):
            return known
        return replace(known, values=None)

    def _case(self, case: Case) -> Range:
        results: list[Range] = []
        rest = self
        for condition, result in case.arms:
            outcomes = rest.outcomes(condition)
            if outcomes.true is not None:
                results.append(rest.given(outcomes.true).range(result))
            if (learnt := outcomes.not_true) is None:
                return join_all(results)
            rest = rest.given(learnt)
        return join_all([*results, rest.range(case.otherwise)])

    def _truths(self, condition: Expr) -> zip[tuple[Range, Learnt]]:
        return zip(_TRUTHS, self.outcomes(condition), strict=True)

    def outcomes(self, condition: Expr) -> Outcomes:
        key = self.keys.of(condition)
        if key not in self._outcomes:
            if isinstance(condition, Call) and condition.op in _CONDITIONS:
                fact = self.facts.get(key, ANYTHING)
                own = [{key: truth.meet(fact)} for truth in _TRUTHS]
                found = map(together, zip(own, self._test(condition), strict=True))
                self._outcomes[key] = Outcomes(*found)
            else:
                self._outcomes[key] = Outcomes(*(self._assume(condition, truth) for truth in _TRUTHS))
        return self._outcomes[key]

    def _test(self, call: Call) -> Outcomes:
        first = call.args[0]
        if call.op == "not":
            return self.outcomes(first).negated()
        if call.op == "and":
            return conjunction(list(map(self.outcomes, call.args)))
        if call.op == "or":
            return conjunction([part.negated() for part in map(self.outcomes, call.args)]).negated()
        listed = sum(len(known.values or ()) for known in map(self.range, call.args[:2]))
        if not self._allowance.spend(listed):
            return Outcomes({}, {}, None if call.op in ("is_null", "not_distinct") else {})
        if call.op == "is_null":
            return Outcomes(self._assume(first, ONLY_NULL), self._assume(first, NOT_NULL), None)
        if call.op == "is_nan":
            return Outcomes(*(self._assume(first, known) for known in (ONLY_NAN, _A_NUMBER, ONLY_NULL)))
        if call.op == "in":
            return self._membership(first, call.args[1:])
        second = call.args[1]
        nulls = [self._assume(first, ONLY_NULL), self._assume(second, ONLY_NULL)]
        if call.op != "not_distinct":
            true, false = (self._compare(op, first, second) for op in (call.op, OPPOSITE[call.op]))
            return Outcomes(true, false, either(nulls))
        differ = [
            self._compare("ne", first, second),
            together([nulls[0], self._assume(second, NOT_NULL)]),
            together([nulls[1], self._assume(first, NOT_NULL)]),
        ]
        return Outcomes(either([self._compare("eq", first, second), together(nulls)]), either(differ), None)

    def _compare(self, op: str, left: Expr, right: Expr) -> Learnt:
        a, b = compared(op, self.range(left), left.type, self.range(right), right.type)
        return together([self._assume(left, a), self._assume(right, b)])

    def _membership(self, operand: Expr, items: tuple[Expr, ...]) -> Outcomes:
        if len(items) > _LONG_LIST and (values := _plain_values(operand, items)):
            self._allowance.spend(_COST_OF_A_NODE * len(values))
            known = self.range(operand).not_null()
            return Outcomes(
                self._assume(operand, fitted(listing(values), operand.type)),
                self._assume(operand, without_values(known, operand.type, values)),
                self._assume(operand, ONLY_NULL),
            )
        ranges = list(map(self.range, items))
        inside = outside = self.range(operand).not_null()
        if all(comparable(operand.type, item.type) for item in items):
            inside, outside = join_all(ranges).not_null(), without(outside, operand.type, ranges)
        always_null = any(known.empty and not known.nan for known in ranges)
        return Outcomes(
            self._assume(operand, inside),
            None if always_null else self._assume(operand, outside),
            {} if any(known.nullable for known in ranges) else self._assume(operand, ONLY_NULL),
        )

    def _assume(self, expr: Expr, limit: Range) -> Learnt:
        """What follows for an expression and its parts if its value lies within a limit."""
        learnt: dict[int, Range] = {}
        pending = [(expr, limit)]
        while pending:
            part, limit = pending.pop()
            key = self.keys.of(part)
            before = learnt.get(key) or self.range(part)
            if part is not expr and not self._allowance.spend(len(before.values or ())):
                continue
            after = fitted(before.meet(limit), part.type)
            if after.impossible:
                return None
            if isinstance(part, Literal) or (after == before and part is not expr):
                continue
            learnt[key] = after
            if isinstance(part, Call):
                pending += implied(part, after)
        return learnt
