"""The range of a call, from the ranges of its operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf

from adapters.tree import Call
from adapters.types import Kind, Type, Value
from gateway.sql.ranges import arithmetic, functions, time_calls
from gateway.sql.ranges.allowance import WorkAllowance
from gateway.sql.ranges.arithmetic import Operand
from gateway.sql.ranges.comparisons import comparable, without
from gateway.sql.ranges.model import ANYTHING, NOTHING, ONLY_NULL, Range, join_all
from gateway.sql.ranges.nulls import STRICT, never_fails
from gateway.sql.ranges.spans import Number, Span, between, listing, point_of, span_of, value_at
from gateway.sql.ranges.time_calls import Bounds
from gateway.sql.ranges.units import is_linear
from gateway.sql.ranges.zones import listed_moments

MOST_COMBINATIONS = 1024
_COST_OF_A_COMBINATION = 10

_MAKES_WHOLE = frozenset({"floor", "ceil", "sign", "width_bucket"})
_KEEPS_WHOLE = frozenset({"add", "sub", "mul", "mod", "neg", "abs", "cast"})
_MAKES_NO_NAN = _MAKES_WHOLE | _KEEPS_WHOLE | {"round", "trunc", "div"}
_COUNTS_IN_TEXT = frozenset({"length", "octet_length", "strpos", "ascii"})
_NUMBER_FROM_NAN = {"sign": 0.0, "power": 1.0}  # power(NaN, 0) and power(1, NaN)


def range_of_call(call: Call, known: Sequence[Range], squared: bool, allowance: WorkAllowance) -> Range:
    """The call's range, given its operands'. `squared` says that it multiplies an expression by itself."""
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
    elif call.op == "stored_moment" and (moments := listed_moments(call, known[0], MOST_COMBINATIONS)):
        result = listing(moments)
    else:
        result = _linear(call, known, squared, allowance)
    return result.or_null(any(each.nullable for each in known) or not never_fails(call, result))


def _coalesce(known: Sequence[Range]) -> Range:
    last = next((index for index, each in enumerate(known) if not each.nullable), len(known) - 1)
    return join_all(known[: last + 1]).or_null(known[last].nullable)


def _extreme(least: bool, known: Sequence[Range]) -> Range:
    """The range of least or greatest. They skip NULLs, so only an operand that is never NULL limits it."""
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


def _linear(call: Call, known: Sequence[Range], squared: bool, allowance: WorkAllowance) -> Range:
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
    if bounds := time_calls.bounds_of(call, known):
        return bounds
    if call.op in _COUNTS_IN_TEXT:
        return partial(_text_size, call.op, known[0])
    if not all(is_linear(part.type) for part in (call, *call.args)):
        return None
    if call.op == "cast":
        return partial(arithmetic.converted, call.type) if call.type.is_number else None
    rule = arithmetic.square if squared else arithmetic.RULES.get(call.op) or functions.RULES.get(call.op)
    return partial(rule, call.type) if rule else None


def _text_size(op: str, text: Range) -> Span:
    if op == "ascii" or text.values is None:
        return 0, inf
    sizes = [len(str(value).encode() if op == "octet_length" else str(value)) for value in text.values]
    return (0, max(*sizes, 1)) if op == "strpos" else (min(sizes), max(sizes))


def _is_whole(call: Call, operands: Sequence[Operand]) -> bool:
    if call.op == "cast" and call.type.scale and operands[0].type.is_float:
        return False  # the engine multiplies by a power of ten in floating point
    if call.op in ("round", "trunc"):
        return len(operands) == 1 or operands[1].low == operands[1].high == 0
    return call.op in _MAKES_WHOLE or (call.op in _KEEPS_WHOLE and all(each.whole for each in operands))


def _values(
    call: Call, bounds: Bounds, inputs: Sequence[tuple[Range, Type]], allowance: WorkAllowance
) -> frozenset[Value] | None:
    """The results of all combinations of operands, if they are few and each is known exactly."""
    # These open gaps between consecutive numbers, as in `age / 10 * 10` or `make_date(year, 1, 1)`.
    scaled = call.op in ("mul", "make_date") and any(each.low == each.high for each, _ in inputs)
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
