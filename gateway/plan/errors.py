"""The error of a noisy value, written as SQL over public columns, and how each operation changes it.

An error is a sum of noises, each with a signed reach in each row, and a bias. This is the delta method,
with exact forms where a curve would make it too hopeful.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations

from adapters import build
from adapters.tree import Call, Case, Expr, Literal
from adapters.types import DOUBLE, Kind

Origin = tuple[int, int]  # the number of a table, and the place of a fold in it
Let = Callable[[Expr], Expr]  # gives a short name to an expression that is about to be used several times

ZERO, ONE, INFINITY = map(build.double, (0, 1, math.inf))
_MOST_TERMS = 24  # more are joined into one, since each pair may need its covariance
_LINEAR = {"add", "sub", "neg", "cast", "round"}
_CURVES = {"sqrt", "cbrt", "ln", "log10", "log", "exp", "power", "atan"}


@dataclass(frozen=True, slots=True)
class Source:
    """A noise in each row."""

    # Noises of different subjects are independent. Those of one subject are sums of its cells' noises, so
    # they never go against each other. None may go with any other, either way.
    subject: Hashable = None
    grid: Hashable = field(default_factory=object)
    cell: Expr = ZERO  # sources on one grid are the same noise where this is equal
    apart: bool = False  # whether they are independent where it is not
    holds: tuple[Source, Expr] | None = None  # a noise that is a part of this one, and their correlation
    beside: tuple[tuple[Hashable, Expr], ...] = ()  # its correlations with other grids' noises in its cell
    # Were its cells independent, with this share more variance, no sum of them would have less noise.
    slack: Expr | None = None

    def mapped(self, change: Callable[[Expr], Expr]) -> Source:
        holds = self.holds and (self.holds[0].mapped(change), change(self.holds[1]))
        beside = tuple((grid, change(correlation)) for grid, correlation in self.beside)
        slack = self.slack and change(self.slack)
        return replace(self, cell=change(self.cell), holds=holds, beside=beside, slack=slack)


@dataclass(frozen=True, slots=True)
class Error:
    origins: frozenset[Origin]
    terms: Mapping[Source, Expr] | None = None  # each noise's reach. None: no margin can be had
    bias: Expr = ZERO
    own: Expr | None = None  # its margin, while it is the multiple of a single aggregate
    uncut: Expr | None = None  # its unbiased value, if the one shown may have been cut

    def mapped(self, change: Callable[[Expr], Expr]) -> Error:
        """The error with each of its expressions changed, as when they are taken to another relation."""
        if self.terms is None:
            return self
        terms = {source.mapped(change): change(reach) for source, reach in self.terms.items()}
        own, uncut = (part and change(part) for part in (self.own, self.uncut))
        return Error(self.origins, terms, change(self.bias), own, uncut)

    def noise(self, let: Let) -> Expr:
        """The margin of its noise."""
        terms = [(source, let(reach)) for source, reach in (self.terms or {}).items()]
        if len(terms) < 2:
            return size(terms[0][1]) if terms else ZERO
        shared = (_covariance(*a, *b) for a, b in combinations(terms, 2))
        squares = total(times(reach, reach) for _, reach in terms)
        return build.number("sqrt", size(total([squares, times(build.double(2), total(shared))])))

    def margin(self, let: Let) -> Expr:
        return self.own or total([self.noise(let), self.bias])


def total(parts: Iterable[Expr]) -> Expr:
    """Their sum, as a shallow tree."""
    left = [part for part in parts if part != ZERO]
    if len(left) < 2:
        return left[0] if left else ZERO
    return build.number("add", total(left[: len(left) // 2]), total(left[len(left) // 2 :]))


def times(a: Expr, b: Expr) -> Expr:
    if ZERO in (a, b):
        return ZERO
    return b if a == ONE else a if b == ONE else build.number("mul", a, b)


def size(value: Expr) -> Expr:
    return (
        build.double(abs(value.value))
        if isinstance(value, Literal) and type(value.value) is float
        else build.number("abs", value)
    )


def or_zero(value: Expr) -> Expr:
    return value if value == ZERO else build.number("coalesce", value, ZERO)


def or_infinite(margin: Expr) -> Expr:
    """Arithmetic on what has no bound gives NaN."""
    return (
        margin if isinstance(margin, Literal) else build.when(build.holds("is_nan", margin), INFINITY, margin)
    )


def origins_of(errors: Iterable[Error | None]) -> frozenset[Origin]:
    return frozenset().union(*(error.origins for error in errors if error))


def loose(origins: frozenset[Origin], noise: Expr, bias: Expr, own: Expr | None = None) -> Error:
    """An error of which nothing is known but its size."""
    return Error(origins, {Source(): noise}, bias, own)


def _covariance(a: Source, a_reach: Expr, b: Source, b_reach: Expr) -> Expr:
    """At least that of the two terms."""
    product = times(a_reach, b_reach)
    if a.cell == b.cell and (known := dict(a.beside).get(b.grid) or dict(b.beside).get(a.grid)):
        return times(product, known)
    if a.grid == b.grid and a.slack and b.slack:
        most = build.number("least", build.number("sqrt", times(a.slack, b.slack)), ONE)
        return build.when(build.holds("eq", a.cell, b.cell), product, times(size(product), most))
    if a.subject is None or b.subject is None:
        return size(product)
    if a.subject != b.subject:
        return ZERO
    for whole, part in ((a, b), (b, a)):
        if whole.holds and whole.holds[0] == part:
            return times(product, whole.holds[1])
    if a.grid == b.grid and a.apart:
        return build.when(build.holds("eq", a.cell, b.cell), product, ZERO)
    return build.number("greatest", product, ZERO)


def linear(parts: Sequence[tuple[Expr, Error]], let: Let) -> Error:
    """The error of a sum of values, each times a factor."""
    terms: dict[Source, list[Expr]] = {}
    biases = []
    for factor, error in parts:
        factor = let(factor)
        for source, reach in (error.terms or {}).items():
            terms.setdefault(source, []).append(times(factor, reach))
        biases.append(times(size(factor), error.bias))
        own = error.own and len(parts) == 1 and times(size(factor), error.own)
    own = own if not own or isinstance(factor, Literal) else or_infinite(let(own))
    origins = origins_of(error for _, error in parts)
    joined = Error(origins, {source: total(its) for source, its in terms.items()}, total(biases), own or None)
    return joined if len(terms) <= _MOST_TERMS else loose(origins, joined.noise(let), joined.bias)


def of_call(call: Call, errors: Sequence[Error | None], let: Let) -> Error:
    """The error of an operation's result, from those of its operands, of which at least one is noisy."""
    unknown, noisy = Error(origins_of(errors)), [error for error in errors if error]
    if any(error.terms is None for error in noisy) or not _keeps_units(call, errors):
        return unknown
    slopes = _slopes(call, errors, let)
    if slopes is None:
        return unknown
    parts = [(slope, error) for slope, error in zip(slopes, errors, strict=False) if error]
    if not parts or (len(parts) < len(noisy) and call.op != "nullif"):
        return unknown
    if call.op == "mul" and len(noisy) == 2:  # the product of the two noises is a third
        both = times(times(noisy[0].margin(let), noisy[1].margin(let)), build.double(0.5))
        parts.append((ONE, Error(frozenset(), {Source(object()): both})))
    error = linear(parts, let)
    if call.op in ("floor", "ceil", "trunc") or (call.op == "div" and call.type.kind is Kind.INTEGER):
        if len(call.args) == 1 or call.op == "div":  # a step can turn the least error into a whole one
            noise, margin = (build.number("ceil", part) for part in (error.noise(let), error.margin(let)))
            return loose(error.origins, noise, error.bias, margin)
        return error
    is_linear = {"mul": len(noisy) == 1, "div": not errors[-1]}.get(call.op, call.op in _LINEAR)
    if not (is_linear and any(one.uncut for one in noisy)):
        return error
    args = ((one and one.uncut) or arg for arg, one in zip(call.args, errors, strict=True))
    return replace(error, uncut=replace(call, args=tuple(args)))


def _keeps_units(call: Call, errors: Sequence[Error | None]) -> bool:
    """Margins are numbers: days for a date, and seconds for a timestamp or an interval."""

    def unit(expr: Expr) -> str | None:
        if expr.type.is_number or expr.type.kind is Kind.DATE:
            return "plain"
        return "seconds" if expr.type.kind in (Kind.TIMESTAMP, Kind.INTERVAL) else None

    units = {unit(arg) for arg, error in zip(call.args, errors, strict=True) if error}
    if call.op == "extract":
        return units == {"seconds"} and call.args[0] == build.text("epoch")
    if call.op in ("mul", "div") and call.type.kind is Kind.INTERVAL:
        return len(units) == 1 and (call.op == "mul" or not errors[1])
    return None not in units and units == {unit(call)}


def _slopes(call: Call, errors: Sequence[Error | None], let: Let) -> Sequence[Expr] | None:
    """How much the result moves with each operand."""
    minus = build.double(-1)
    match call.op:
        case "cast" | "round" | "floor" | "ceil" | "trunc" | "nullif":
            return [ONE]
        case "to_zone" | "from_zone" if call.type == call.args[0].type:  # the session's zone
            return [ONE]
        case "add" | "extract":
            return [ONE, ONE]
        case "sub":
            return [ONE, minus]
        case "neg":
            return [minus]
    if not all(arg.type.is_number or arg.type.kind is Kind.INTERVAL for arg in call.args):
        return None
    args = [let(_double(arg)) for arg in call.args]
    match call.op:
        case "abs":
            return [build.when(build.holds("lt", args[0], ZERO), minus, ONE)]
        case "mul":
            return args[::-1]
        case "div":
            return _of_ratio(*args, *(let(e.margin(let)) if e else ZERO for e in errors), let=let)
    if call.op not in _CURVES or sum(error is not None for error in errors) > 1:
        return None
    return [_secant(call.op, args, at, let(e.margin(let)), let) if e else ZERO for at, e in enumerate(errors)]


def _double(value: Expr) -> Expr:
    if value.type.kind is Kind.INTERVAL:
        return build.number("extract", build.text("epoch"), value)
    if isinstance(value, Literal) and value.value is not None:
        return build.double(value.value)  # type: ignore[arg-type]
    return build.cast(value, DOUBLE)


def _over(a: Expr, b: Expr) -> Expr:
    return build.number("div", a, b)


def _of_ratio(*operands: Expr, let: Let) -> list[Expr]:
    """The slopes, widened to the longer side of the interval of Fieller (1954)."""
    a, b, a_margin, b_margin = operands
    if b_margin == ZERO:
        return [_over(ONE, b), ZERO]
    ratio, doubt = let(_over(a, b)), let(_over(b_margin, size(b)))
    by_b = let(times(size(ratio), b_margin))
    both = build.number("sqrt", total([times(a_margin, a_margin), times(by_b, by_b)]))
    lean = let(times(doubt, or_zero(_over(by_b, both))))
    room = let(build.number("sub", ONE, times(doubt, doubt)))
    wider = _over(total([lean, build.number("sqrt", total([room, times(lean, lean)]))]), room)
    slope = let(_over(build.when(build.holds("lt", doubt, ONE), wider, INFINITY), b))
    return [slope, build.number("neg", times(slope, ratio))]


def _secant(op: str, args: list[Expr], at: int, margin: Expr, let: Let) -> Expr:
    """The steeper of a curve's chords to the two ends of an operand's margin."""

    def moved(by: str) -> Expr:
        end: Expr = build.number(by, args[at], margin)
        end = build.number("greatest", end, ZERO) if op == "sqrt" else end
        change = build.number(
            "sub", build.number(op, *args[:at], end, *args[at + 1 :]), build.number(op, *args)
        )
        return let(build.number("coalesce", change, INFINITY))

    up, down = moved("add"), moved("sub")
    chord = build.number("coalesce", _over(build.number("greatest", size(up), size(down)), margin), INFINITY)
    steepest = build.when(build.holds("eq", margin, ZERO), ZERO, chord)
    return build.when(build.holds("lt", up, ZERO), build.number("neg", steepest), steepest)


def of_choice(
    tests: Sequence[Expr], values: Sequence[Expr], errors: Sequence[Error | None], by: frozenset[Origin]
) -> Error:
    """The error of the first value whose test holds, or else of the last. `by` are the tests' origins."""
    origins, noisy = origins_of(errors) | by, [error for error in errors if error]
    if not noisy or any(error.terms is None for error in noisy):
        return Error(origins)
    # An exact value that a noisy test chose may be the wrong one, by any amount.
    exact = Error(frozenset(), {}, INFINITY if by else ZERO, INFINITY if by else ZERO)
    known = [error or exact for error in errors]

    def chosen(parts: Sequence[Expr]) -> Expr:
        if all(part == parts[0] for part in parts) and isinstance(parts[0], Literal):
            return parts[0]
        return Case(parts[0].type, tuple(zip(tests, parts, strict=False)), parts[-1])

    sources = dict.fromkeys(source for error in noisy for source in error.terms or ())
    if len(sources) * len(values) > _MOST_TERMS**2:
        return Error(origins)
    terms = {s: chosen([(error.terms or {}).get(s, ZERO) for error in known]) for s in sources}
    owns = [error.own for error in known if error.own]
    uncut = [error.uncut or value for error, value in zip(known, values, strict=True)]
    return Error(
        origins,
        terms,
        chosen([error.bias for error in known]),
        chosen(owns) if len(owns) == len(known) else None,
        chosen(uncut) if not by and any(error.uncut for error in noisy) else None,
    )


def of_extreme(errors: Sequence[Error | None], let: Let) -> Error:
    """The greatest or the least of some values is off by no more than the worst of them."""
    origins, noisy = origins_of(errors), [error for error in errors if error]
    if any(error.terms is None for error in noisy):
        return Error(origins)

    def worst(parts: Iterable[Expr]) -> Expr:
        return reduce(lambda a, b: build.number("greatest", a, b), parts)

    own = noisy[0].own if len(noisy) == 1 else None
    return loose(origins, worst(e.noise(let) for e in noisy), worst(e.bias for e in noisy), own)
