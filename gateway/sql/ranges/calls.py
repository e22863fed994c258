"""The range of a call, from the ranges of its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf

from adapters.tree import Call, Literal
from adapters.types import Interval, Kind, Type, Value
from gateway.sql.ranges import arithmetic, times
from gateway.sql.ranges.allowance import Allowance
from gateway.sql.ranges.arithmetic import Operand
from gateway.sql.ranges.comparisons import comparable, without
from gateway.sql.ranges.model import ANYTHING, NOTHING, ONLY_NULL, Range, join_all
from gateway.sql.ranges.nulls import STRICT, never_fails
from gateway.sql.ranges.spans import Number, Span, between, listing, point_of, span_of, value_at
from gateway.sql.ranges.units import is_linear

MOST_COMBINATIONS = 1024
_COST_OF_A_COMBINATION = 10

_MAKES_WHOLE = frozenset({"floor", "ceil", "sign", "width_bucket"})
_KEEPS_WHOLE = frozenset({"add", "sub", "mul", "mod", "neg", "abs", "cast"})
_MAKES_NO_NAN = _MAKES_WHOLE | _KEEPS_WHOLE | {"round", "trunc", "div", "extract"}
_NUMBER_FROM_NAN = {"sign": 0.0, "power": 1.0}  # power(NaN, 0) and power(1, NaN)

Bounds = Callable[..., Span]  # (*operands)


def range_of_call(call: Call, known: Sequence[Range], squared: bool, allowance: Allowance) -> Range:
    """`squared` says that the call multiplies an expression by itself."""
    if call.op == "coalesce":
        return _coalesce(known)
    if call.op in ("least", "greatest"):
        return _extreme(call.op == "least", known)
    if call.op == "nullif":
        first, second = (arg.type for arg in call.args)
        sure = comparable(first, second) and not known[1].nullable
        return (without(known[0], first, known[1:]) if sure else known[0]).or_null()
    if call.op not in STRICT:
        return ANYTHING
    if any(each.empty and not each.nan for each in known):
        return ONLY_NULL
    if call.type.kind is Kind.TEXT:
        result = _text(call, known[0])
    else:
        result = _linear(call, known, squared, allowance)
    return result.or_null(any(each.nullable for each in known) or not never_fails(call, result))


def _coalesce(known: Sequence[Range]) -> Range:
    last = next((index for index, each in enumerate(known) if not each.nullable), len(known) - 1)
    return join_all(known[: last + 1]).or_null(known[last].nullable)


def _extreme(least: bool, known: Sequence[Range]) -> Range:
    """NULLs are skipped, so only an operand that is always there limits the result."""
    present = [each for each in known if not each.nullable]
    if least:
        numbers = [each.high for each in present if not each.nan]
        limit = Range(high=min(numbers, default=inf), nullable=not present, nan=not numbers)
    else:
        limit = Range(low=max((each.low for each in present), default=-inf), nullable=not present)
    return join_all(known).meet(limit)


def _text(call: Call, source: Range) -> Range:
    kind = call.args[0].type.kind
    if source.values is None:
        return ANYTHING
    if call.op == "cast" and kind in (Kind.TEXT, Kind.INTEGER, Kind.DATE):
        return listing(frozenset(map(str, source.values)))
    if call.op == "cast" and kind is Kind.BOOLEAN:
        return listing(frozenset(str(value).lower() for value in source.values))
    texts = list(map(str, source.values))
    if call.op in ("lower", "upper") and all(map(str.isascii, texts)):  # engines differ on other letters
        return listing(frozenset(map(str.lower if call.op == "lower" else str.upper, texts)))
    return ANYTHING


def _linear(call: Call, known: Sequence[Range], squared: bool, allowance: Allowance) -> Range:
    bounds = _bounds(call, known, squared)
    if bounds is None:
        return ANYTHING
    inputs = [(each, arg.type) for each, arg in zip(known, call.args, strict=True) if is_linear(arg.type)]
    if any(each.empty for each, _ in inputs):
        result = NOTHING
    else:
        operands = [Operand(*span_of(each, type), type, each.whole) for each, type in inputs]
        result = between(bounds(*operands), call.type)
        if _is_whole(call, operands):
            result = replace(result, whole=True)
        if not squared and (values := _values(call, bounds, inputs, allowance)) is not None:
            result = listing(values)
    from_nan = any(each.nan for each, _ in inputs)
    if from_nan and call.op in _NUMBER_FROM_NAN:
        result = result.join(listing(frozenset({value_at(_NUMBER_FROM_NAN[call.op], call.type)})))
    infinite = any(type.is_float and not each.bounded for each, type in inputs)
    return replace(result, nan=from_nan or infinite or call.op not in _MAKES_NO_NAN)


def _bounds(call: Call, known: Sequence[Range], squared: bool) -> Bounds | None:
    """How the result's span follows from those of the operands that are numbers, times or booleans."""
    types = [arg.type for arg in call.args]
    match call:
        case Call(op="cast"):
            return _cast(types[0], call.type)
        case Call(op="date_trunc", args=(Literal(value=str(unit)), _)) if unit in times.UNITS:
            return _on_moments(partial(times.truncated, unit), call.type) if types[1].is_time else None
        case Call(op="extract", args=(Literal(value=str(field)), _)) if field in times.FIELDS:
            return partial(_extract, field) if types[1].is_time else None
        case Call(op="add" | "sub") if call.type.is_time and Kind.INTERVAL in (types[0].kind, types[1].kind):
            steps = known[0 if types[0].kind is Kind.INTERVAL else 1].values
            return _on_moments(partial(_shift, steps, 1 if call.op == "add" else -1), call.type)
    if call.op in arithmetic.RULES and all(map(is_linear, (call.type, *types))):
        return partial(arithmetic.square if squared else arithmetic.RULES[call.op], call.type)
    return None


def _on_moments(change: Callable[[Span], Span], type: Type) -> Bounds:
    return lambda time: times.as_type(change(times.in_microseconds(time.span, time.type)), type)


def _extract(field: str, time: Operand) -> Span:
    return times.extracted(field, times.in_microseconds(time.span, time.type))


def _shift(steps: frozenset[Value] | None, sign: int, span: Span) -> Span:
    if steps is None:
        return -inf, inf
    return arithmetic.hull(times.shifted(span, step, sign) for step in steps if isinstance(step, Interval))


def _cast(source: Type, target: Type) -> Bounds | None:
    if source.is_time and target.is_time:
        return _on_moments(lambda span: span, target)
    if target.is_number and (source.is_number or source.kind is Kind.BOOLEAN):
        return partial(arithmetic.converted, target)
    return None


def _is_whole(call: Call, operands: Sequence[Operand]) -> bool:
    if call.op in ("round", "trunc"):
        return len(operands) == 1 or operands[1].low == operands[1].high == 0
    if call.op == "extract":
        fractional = isinstance(field := call.args[0], Literal) and field.value in times.FRACTIONAL_FIELDS
        return not fractional or operands[0].type.kind is Kind.DATE
    return call.op in _MAKES_WHOLE or (call.op in _KEEPS_WHOLE and all(each.whole for each in operands))


def _values(
    call: Call, bounds: Bounds, inputs: Sequence[tuple[Range, Type]], allowance: Allowance
) -> frozenset[Value] | None:
    """The results of all combinations of operands, if they are few and each is known exactly."""
    # Only a product opens gaps between consecutive numbers, as in `age / 10 * 10`.
    scaled = call.op == "mul" and any(each.low == each.high for each, _ in inputs)
    sizes = [_size(each, scaled) for each, _ in inputs]
    count = math.prod(sizes)
    if count > MOST_COMBINATIONS or not allowance.spend(int(count) * _COST_OF_A_COMBINATION):
        return None
    choices = [[Operand(at, at, type, each.whole) for at in _points(each, type)] for each, type in inputs]
    found: set[Value] = set()
    for operands in product(*choices):
        low, high = bounds(*operands)
        if low > high:
            continue
        if low != high or (value := value_at(low, call.type)) is None:
            return None
        found.add(value)
    return frozenset(found)


def _size(known: Range, count_through: bool) -> float:
    if known.values is not None:
        return len(known.values)
    return known.high - known.low + 1 if count_through and known.whole and known.bounded else inf


def _points(known: Range, type: Type) -> list[Number]:
    if known.values is not None:
        return [point_of(value, type) for value in known.values]
    return [float(at) if type.is_float else at for at in range(int(known.low), int(known.high) + 1)]
