"""What an expression can cost DuckDB on the reference machine, in nanoseconds, when a row is at its worst.

`python -m benchmarks.timing model` sets these figures beside measured ones.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from adapters.limits import MAX_PADDING, MAX_TEXT_BYTES
from adapters.notation import patterns
from adapters.tree import Call, Case, Column, Expr, Literal, Subquery
from adapters.types import BIGINT, WIDE_INTEGER, Interval, Kind, Type, Value

TEXT_BYTES = 100  # of a private text that the delay covers in full
_NUMBER_BYTES = 16
_WRITTEN_BYTES = 48  # of a number or a time as text
_FAILURE = 1_000_000  # a row that raises: the engine then computes all the 2,048 of its batch one at a time
_RAISE = 25_000  # each further row of that batch which raises
BATCH = 2048  # the rows that the engine passes on together
CHAINED = 700  # for a further batch that a hash join gives
_COPIED_BYTE = 1  # an array is copied wherever it goes, but a text only pointed to
_CONDITIONAL = {"and", "or", "coalesce"}
_VARIADIC = {"in", "least", "greatest", "concat", "concat_ws", *_CONDITIONAL}


class Weight(NamedTuple):
    row: float = 0  # for each row
    batch: float = 0  # for a batch of rows, however few
    rare: float = 0  # for each batch, where one row can be all that makes the engine go there
    size: float = _NUMBER_BYTES  # of the value
    guarded: float = 0  # the part of `batch` that is in `rare` too
    held: float = 0  # the bytes of a row in all the values that are made on the way
    raising: float = 0  # for each row, if every row raises
    dearest: tuple[float, str] = (0, "")  # the operation with the greatest part in `row`, and that part

    def at_worst(self, batch_rows: float) -> float:
        """For each of everybody's rows, in batches of so many."""
        return self.row + self.batch / batch_rows + self.raising

    @property
    def if_reached(self) -> float:
        """For each batch, if one row can be all that makes the engine compute the whole expression."""
        return self.batch - self.guarded + self.rare


class _Rate(NamedTuple):
    row: float
    batch: float
    byte: float = 0  # of the operands and the result


_TESTS = "eq ne lt le gt ge not_distinct is_null not and or is_nan"
_RATES = {
    name: rate
    for names, rate in {
        _TESTS: _Rate(2, 100, 0.1),
        "in": _Rate(6, 300, 0.1),
        "coalesce": _Rate(15, 300, 0.1),
        "add sub mul neg abs cast": _Rate(8, 300),
        "div mod floor ceil trunc sqrt least greatest nullif element": _Rate(25, 800, 0.1),
        "sign round date_trunc extract ln log10 exp cbrt asin acos atan atan2": _Rate(100, 1200),
        "sin cos tan": _Rate(200, 1200),
        "length octet_length starts_with ascii chr left right substring concat concat_ws": _Rate(
            80, 2500, 1.5
        ),
        "md5": _Rate(200, 2500, 3),
        "strpos like btrim ltrim rtrim lpad rpad": _Rate(200, 2500, 8),
        "replace split_part": _Rate(400, 8000, 30),
        "lower upper ilike translate": _Rate(1500, 8000, 30),
        "regex similar regex_extract regex_replace": _Rate(600, 8000, 40),
        "to_char": _Rate(500, 20_000, 50),
        "reverse initcap parse_time format_number": _Rate(2000, 40_000, 250),
        "to_zone from_zone": _Rate(1200, 4000),
    }.items()
    for name in names.split()
}
_OTHER = _Rate(300, 6000, 30)
_WIDE = _Rate(30, 400)
_LONG_DIVISION = _Rate(900, 1200)  # in 128 bits, as when a wide decimal changes its scale
_SCALING = {"mul", "div", "mod", "round", "floor", "ceil", "trunc"}
_FLOAT_PRODUCT = _Rate(50, 800)  # some processors are slow on numbers near zero
_FLOAT_REMAINDER = _Rate(16_000, 800)  # a step for each binary digit between its operands
_WIDENED = _Rate(40, 1200)
_OVERFLOWING = _Rate(400, 1200)  # the cast back fails, and still words its error
_OF_TIMES = _Rate(100, 1500)
_OF_INTERVALS = _Rate(250, 1500)  # to compare two, the engine normalises both
_FROM_TEXT = _Rate(3000, 30_000, 30)
_TO_WIDE_DECIMAL = _Rate(40_000, 30_000, 30)  # from text: a long division for each digit too many
_TO_TEXT = _Rate(2000, 8000)
_PATTERNS = {"like", "ilike", "regex", "similar", "regex_extract", "regex_replace"}
_COMPARING = {"eq", "ne", "lt", "le", "gt", "ge", "not_distinct", "in", "least", "greatest", "nullif"}
_MOST_LOOSE = 6  # parts of a pattern, for RE2's cache to hold all its states
_NEW_STATE, _STATE_PART = 1000, 40  # past that, for each byte of the text
_CAPPED_AFTERWARDS = {"concat", "concat_ws", "regex_replace"}
_SEARCHES = {"strpos", "replace", "split_part", "btrim", "ltrim", "rtrim"}


def weight(expr: Expr, size_of: Callable[[Column], float], rows_of: Callable[[Subquery], float]) -> Weight:
    """`size_of` gives a column's bytes, and `rows_of` the rows of a public subquery."""

    def visit(part: Expr) -> Weight:
        match part:
            case Column():
                return Weight(size=size_of(part))
            case Literal():
                return Weight(size=bytes_of(part.value))
            case Case():
                tests = [visit(test) for test, _ in part.arms]
                results = [*(visit(result) for _, result in part.arms), visit(part.otherwise)]
                batch = 150 * len(results) + sum(it.batch for it in (*tests, *results))
                rare = sum(it.if_reached for it in tests[1:]) + sum(it.rare for it in tests[:1])
                size = max(it.size for it in results)
                copied = size * (_COPIED_BYTE if part.type.kind is Kind.ARRAY else 0)
                return Weight(
                    5 + copied + sum(it.row for it in tests) + max(it.row for it in results),
                    batch,
                    rare + 150 + max(it.if_reached for it in results),
                    size,
                    held=size + sum(it.held for it in (*tests, *results)),
                    raising=sum(it.raising for it in (*tests, *results)),
                    dearest=max(it.dearest for it in (*tests, *results)),
                )
            case Subquery():
                own = visit(part.operand) if part.operand else Weight()
                pairs = rows_of(part) if part.operand and part.comparison != "eq" else 1
                size = size_of(part.relation.columns[0]) if part.form == "scalar" else _NUMBER_BYTES
                row, batch = own.row + 30 + pairs * own.size / 4, own.batch + 3000 + 100 * pairs
                return Weight(row, batch, own.rare, size, held=own.held + size, raising=own.raising)
            case Call():
                return _of_call(part, list(map(visit, part.args)))
        return Weight()

    return visit(expr)


def bytes_of(value: Value) -> float:
    if isinstance(value, tuple):
        return _NUMBER_BYTES + sum(map(bytes_of, value))
    return _NUMBER_BYTES + (len(value.encode()) if isinstance(value, str) else 0)


def _of_call(call: Call, args: list[Weight]) -> Weight:
    rate, size = _rate(call), _size(call, [arg.size for arg in args])
    sizes = [one.size for one, arg in zip(args, call.args, strict=True) if arg.type.kind is Kind.TEXT]
    handled = sum(sizes) + size * (call.type.kind is Kind.TEXT)
    if call.op in _PATTERNS:  # each byte can meet each state of the pattern
        handled *= _states(call) / 8
    elif call.op in _SEARCHES:
        handled += math.prod(sizes[:2]) / 16
    times = len(args) / 2 if call.op in _VARIADIC else 1
    row = rate.row * times + rate.byte * handled + sum(arg.row for arg in args)
    batch = rate.batch * (1 if call.op == "in" and len(args) > 8 else times) + sum(arg.batch for arg in args)
    rare, guarded = sum(arg.rare for arg in args), sum(arg.guarded for arg in args)
    if call.op in _CONDITIONAL:  # one operand is always computed, but the engine may reorder AND and OR
        sure = [arg.batch - arg.guarded for arg in args]
        skippable = sum(sure) - (sure[0] if call.op == "coalesce" else min(sure))
        rare, guarded = rare + skippable, guarded + skippable
    row += _COPIED_BYTE * sum(one.size for one, arg in zip(args, call.args, strict=True) if arg.type.element)
    if call.op in _PATTERNS and _loose_parts(call) > _MOST_LOOSE:
        row += sizes[0] * (_NEW_STATE + _STATE_PART * _states(call))
    raising = sum(arg.raising for arg in args)
    dearest = max([(row - sum(arg.row for arg in args), call.op), *(arg.dearest for arg in args)])
    if _can_raise(call):
        rare, raising = rare + _FAILURE + BATCH * (batch + row), 2 * raising + _RAISE + batch + row
    held = max(size, *sizes, 0) * (2 + rate.byte / 8)  # the dearer operations take a text apart
    if call.op in _CAPPED_AFTERWARDS:
        size = min(size, max(sizes[0], MAX_TEXT_BYTES))
    return Weight(row, batch, rare, size, guarded, held + sum(arg.held for arg in args), raising, dearest)


def _rate(call: Call) -> _Rate:
    source = call.args[0].type if call.args else call.type
    if call.op == "cast":
        return _cast_rate(call, source)
    digits = max(_decimal_digits(it.type) for it in (call, *call.args))
    if call.op in _SCALING and digits > (0 if call.op in ("round", "trunc") else 18):
        return _LONG_DIVISION
    if call.op in ("div", "mod") and call.type == WIDE_INTEGER:
        return _LONG_DIVISION
    if call.op in ("mul", "div", "mod") and source.is_float:
        return _FLOAT_REMAINDER if call.op == "mod" else _FLOAT_PRODUCT
    if call.op in ("add", "sub", "mul", "div") and not source.is_number:
        return _OF_TIMES
    if call.op in _COMPARING and source.kind is Kind.INTERVAL:
        return _OF_INTERVALS
    if call.op in ("add", "sub", "mul") and (call.type.precision or 0) > 19:
        return _WIDE
    if is_widened(call):
        if call.op == "div" and wider(call) == WIDE_INTEGER:
            return _LONG_DIVISION
        return _OVERFLOWING if _can_overflow(call) else _WIDENED
    return _RATES.get(call.op, _OTHER)


def _cast_rate(call: Call, source: Type) -> _Rate:
    if Kind.TEXT in (source.kind, call.type.kind):
        whole = _Rate(120, 1000) if source.kind is Kind.INTEGER else _TO_TEXT
        read = _TO_WIDE_DECIMAL if _decimal_digits(call.type) > 18 else _FROM_TEXT
        return read if source.kind is Kind.TEXT else whole
    if not source.is_number:
        return _Rate(20, 300)
    digits, fitting = _decimal_digits(source), (call.type.precision or 0) - (call.type.scale or 0)
    whole_digits = (source.precision or 400) - (source.scale or 0)
    # One that fails still words its error.
    can_fail = not call.type.is_float and whole_digits > fitting and _magnitude(call) >= 10.0 ** (fitting - 1)
    if can_fail and digits:
        return _Rate(2500, 1200)
    if max(digits, _decimal_digits(call.type) * source.is_float) > 18:
        return _LONG_DIVISION
    if digits > 15 and call.type.is_float:  # more than a double holds exactly
        return _Rate(350, 300)
    return _Rate(150, 300) if can_fail else _Rate(25, 300) if digits or source.is_float else _RATES["cast"]


def _decimal_digits(type: Type) -> int:
    return (type.precision or 0) if type.kind is Kind.NUMERIC else 0


def is_widened(call: Call) -> bool:
    """Whether it is integer arithmetic that runs in a wider type, and is then cast back."""
    whole = all(it.type.kind is Kind.INTEGER for it in (call, *call.args))
    is_risky = call.op in ("add", "sub", "mul") or (call.op == "div" and _can_overflow(call))
    return whole and is_risky and call.type != WIDE_INTEGER


def wider(call: Call) -> Type:
    return WIDE_INTEGER if BIGINT in (call.type, *(arg.type for arg in call.args)) else BIGINT


def _can_overflow(call: Call) -> bool:
    if call.op == "div":
        return not (isinstance(divisor := call.args[1], Literal) and divisor.value != -1)
    return _magnitude(call) >= math.pow(10, (call.type.precision or 1) - 1)


def _size(call: Call, sizes: list[float]) -> float:
    """Of the value as it is built, even if it is then dropped for its length."""
    if call.type.kind not in (Kind.TEXT, Kind.ARRAY):
        return _NUMBER_BYTES
    match call.op:
        case "cast" | "md5" | "chr":
            return max(sizes[0] * (call.op == "cast"), _WRITTEN_BYTES)
        case "lpad" | "rpad":
            return 4 * min(_magnitude(call.args[1]), MAX_PADDING)
        case "concat" | "concat_ws":
            return sum(sizes) + sizes[0] * len(sizes) * (call.op == "concat_ws")
        case "replace" | "regex_replace":
            new = sizes[2] - _NUMBER_BYTES * isinstance(call.args[2], Literal)
            most = MAX_TEXT_BYTES if call.op == "replace" else math.inf
            return max(sizes[0], min(sizes[0] * max(1, new), most))
        case "array":
            return sum(sizes) + _NUMBER_BYTES * len(sizes)
        case "translate" | "to_char" | "format_number":
            return 4 * max(sizes)
    return max(sizes, default=_NUMBER_BYTES)


def _states(call: Call) -> float:
    text = str(call.args[1].value) if isinstance(call.args[1], Literal) else ""
    counts = re.findall(r"\{(?:\d*,)?(\d+),?\}", text) if "like" not in call.op else []
    return max(8, len(text) * min(math.prod(max(1, int(count)) for count in counts), 1000))


def _loose_parts(call: Call) -> int:
    match call.op, call.args[1:]:
        case "like" | "ilike", (Literal(value=str(text)), Literal(value=str(escape))):
            return patterns.like_parts(text, escape).count(patterns.Wildcard.ONE)
        case "similar", (Literal(value=str(text)), Literal(value=str(escape))):
            return patterns.similar_regex(text, escape).loose
        case _, (Literal(value=str(text)), *_) if call.op.startswith("regex"):
            return patterns.regex(text).loose
    return 0


def _can_raise(call: Call) -> bool:
    """Within DuckDB's TRY. Times lie in the years 1 to 9999, and the engine holds 290,000 each way."""
    kinds = {call.type.kind, *(arg.type.kind for arg in call.args)}
    match call.op:
        case "add" | "sub" if call.type.is_time:
            return _magnitude(call.args[1]) > (10**9 if call.type.kind is Kind.DATE else 10**12)
        case "add" | "sub" | "mul" | "div" | "neg" if call.type.kind is Kind.INTERVAL:
            return Kind.TIMESTAMP not in kinds and _magnitude(call) > 10**12
        case "date_bin":
            return _magnitude(call.args[0]) > 10**12
    return call.op in ("make_date", "make_timestamp", "make_interval", "parse_time")


def _magnitude(expr: Expr) -> float:
    """The most that a number can be, or an interval in seconds, as far as the expression itself shows."""
    match expr:
        case Literal(value=Interval() as span):
            return (abs(span.months) * 31 + abs(span.days)) * 86_400 + abs(span.microseconds) / 1e6
        case Literal(value=int() | float() | Decimal() as number) if number == number:
            return abs(float(number))
        case Call(op="extract", args=(Literal(value=field), time)) if time.type.is_time:
            return 2.6e11 if field == "epoch" else 6e7 if str(field).endswith(("second", "seconds")) else 1e4
        case Call(op="sub", args=(first, _)) if first.type.is_time and not expr.type.is_time:
            return 4e6 if expr.type.kind is Kind.INTEGER else 3.2e11
        case Call(op="cast" | "floor" | "ceil" | "round" | "trunc" | "neg" | "abs", args=(inner, *_)):
            return _magnitude(inner) + 1 if inner.type.kind is not Kind.TEXT else math.inf
        case Call(op="add" | "sub" | "mul", args=(first, second)):
            ends = _magnitude(first) or 1, _magnitude(second) or 1
            return ends[0] * ends[1] if expr.op == "mul" else sum(ends)
        case Call(op="div", args=(first, Literal() as divisor)) if 0 < _magnitude(divisor) < math.inf:
            return _magnitude(first) / _magnitude(divisor)
        case Call(op="mod", args=(_, divisor)):
            return _magnitude(divisor)
    return math.inf
