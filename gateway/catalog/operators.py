"""Operators on translated operands."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from gateway.catalog.casts import cast, converts, settled, to_text, unify
from gateway.catalog.context import PgContext
from gateway.catalog.terms import (
    INTEGERS,
    NUMBERS,
    OIDS,
    STRINGS,
    XID,
    PgTerm,
    array_type,
    condition,
    constant,
    element_of,
    engine_type,
    for_each,
    listed,
    type_name,
)
from gateway.errors import InvalidSql
from gateway.formats import pgtypes as pg

COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM", exp.NullSafeNEQ: "IS DISTINCT FROM",
}  # fmt: skip
PATTERNS: dict[type[exp.Expr], str] = {
    exp.Like: "LIKE", exp.ILike: "ILIKE", exp.RegexpLike: "~", exp.RegexpILike: "~*"
}  # fmt: skip
ARITHMETIC: dict[type[exp.Expr], str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|", exp.BitwiseLeftShift: "<<", exp.BitwiseRightShift: ">>",
}  # fmt: skip
CONTAINMENT: dict[type[exp.Expr], str] = {
    exp.ArrayContainsAll: "@>", exp.ArrayContainedBy: "<@", exp.ArrayOverlaps: "&&"
}  # fmt: skip


def _no_operator(left: PgTerm, symbol: str, right: PgTerm) -> InvalidSql:
    operator = f"{type_name(left.type)} {symbol} {type_name(right.type)}"
    return InvalidSql(f"operator does not exist: {operator}", hint="Add a cast.", sqlstate="42883")


def comparable(context: PgContext, left: PgTerm, symbol: str, right: PgTerm) -> list[PgTerm]:
    for family in (
        STRINGS,
        OIDS | set(INTEGERS),
        {XID, *INTEGERS},
    ):  # the engine holds each family in one way
        if left.type in family and right.type in family:
            return [left, right]
    if not converts(left.type, right.type) and not converts(right.type, left.type):
        raise _no_operator(left, symbol, right)
    terms = [cast(context, term, pg.TEXT) if term.type == pg.VARCHAR else term for term in (left, right)]
    return unify(context, terms, symbol)


def compare(context: PgContext, left: PgTerm, symbol: str, right: PgTerm) -> PgTerm:
    if symbol in PATTERNS.values():
        return match(context, left, symbol, right)
    left, right = comparable(context, left, symbol, right)
    apart = (
        left.possible is not None and right.possible is not None and left.possible.isdisjoint(right.possible)
    )
    exact = left.type in STRINGS or left.type in OIDS or left.type in INTEGERS
    return condition(f"{left.sql} {symbol} {right.sql}", never_true=symbol == "=" and exact and apart)


def match(
    context: PgContext, text: PgTerm, symbol: str, pattern: PgTerm, escape: PgTerm | None = None
) -> PgTerm:
    if not converts(text.type, pg.TEXT) or not converts(pattern.type, pg.TEXT):
        raise _no_operator(text, symbol, pattern)
    text, pattern = settled(context, text), settled(context, pattern)
    if symbol.startswith("~"):
        return condition(f"regexp_matches({text.sql}, {pattern.sql}, '{'si' if symbol == '~*' else 's'}')")
    escape = cast(context, escape or constant("\\", pg.TEXT), pg.TEXT)
    return condition(f"{text.sql} {symbol} {pattern.sql} ESCAPE {escape.sql}")


def any_of(terms: Sequence[PgTerm]) -> PgTerm:
    return condition(listed(terms, " OR "), never_true=all(term.never_true for term in terms))


def all_of(terms: Sequence[PgTerm]) -> PgTerm:
    return condition(listed(terms, " AND "), never_true=any(term.never_true for term in terms))


def rows_equal(context: PgContext, left: Sequence[PgTerm], right: Sequence[PgTerm]) -> PgTerm:
    if len(left) != len(right):
        raise InvalidSql("unequal number of entries in row expressions")
    return all_of([compare(context, one, "=", other) for one, other in zip(left, right, strict=True)])


def is_in(context: PgContext, value: PgTerm, items: Sequence[PgTerm]) -> PgTerm:
    if value.type == pg.UNKNOWN:
        value = unify(context, (value, *items), "IN")[0]
    pairs = [comparable(context, value, "=", item) for item in items]
    never = all(compare(context, left, "=", right).never_true for left, right in pairs)
    return condition(f"{value.sql} IN ({listed(right for _, right in pairs)})", never_true=never)


def quantified(context: PgContext, value: PgTerm, symbol: str, array: PgTerm, *, every: bool) -> PgTerm:
    """`value <symbol> ANY (array)`, or ALL."""
    if array.type == pg.UNKNOWN:
        like = symbol in PATTERNS.values()
        array = cast(context, array, array_type(pg.TEXT if like else settled(context, value).type))
    if (element := element_of(array.type)) is None:
        raise InvalidSql("op ANY/ALL (array) requires array on right side", sqlstate="42809")
    if array.is_constant and array.value and (symbol, every) in (("=", False), ("<>", True)):
        found = is_in(context, value, [constant(item, element) for item in array.value])
        return condition(f"NOT {found.sql}") if every else found
    value = cast(context, value, element) if value.type == pg.UNKNOWN else value
    tests = for_each(array, value, lambda item, other: compare(context, other, symbol, item))
    decided, undecided = ("false", "true") if every else ("true", "false")
    return condition(
        f"CASE WHEN list_contains({tests}, {decided}) THEN {decided} "
        f"WHEN list_count({tests}) = len({array.sql}) THEN {undecided} END"
    )


def calculate(context: PgContext, left: PgTerm, symbol: str, right: PgTerm) -> PgTerm:
    if symbol == "-" and left.type == right.type and left.type in (pg.TIMESTAMP, pg.TIMESTAMPTZ):
        return PgTerm(f"({left.sql} - {right.sql})", pg.INTERVAL)
    allowed = NUMBERS if symbol in "+-*/" else INTEGERS
    types = {left.type, right.type} - {pg.UNKNOWN}
    if not types or not types.issubset(allowed):
        raise _no_operator(left, symbol, right)
    left, right = unify(context, (left, right), symbol)
    divisor = f"CASE WHEN {right.sql} = 0 THEN error('division by zero') ELSE {right.sql} END"
    operand = divisor if symbol in "/%" and not (right.is_constant and right.value) else right.sql
    return PgTerm(f"CAST({left.sql} {symbol} {operand} AS {engine_type(left.type)})", left.type)


def concatenate(context: PgContext, left: PgTerm, right: PgTerm) -> PgTerm:
    if element_of(left.type) or element_of(right.type):
        arrays = [
            term
            if term.type == pg.UNKNOWN or element_of(term.type)
            else PgTerm(f"[{term.sql}]", array_type(term.type))
            for term in (left, right)
        ]
        left, right = unify(context, arrays, "||")
        joined = f"list_concat({left.sql}, {right.sql})"
        return PgTerm(f"CASE WHEN coalesce({left.sql}, {right.sql}) IS NOT NULL THEN {joined} END", left.type)
    if not converts(left.type, pg.TEXT) and not converts(right.type, pg.TEXT):
        raise _no_operator(left, "||", right)
    return PgTerm(
        f"({listed((to_text(context, settled(context, t)) for t in (left, right)), ' || ')})", pg.TEXT
    )


def contain(context: PgContext, left: PgTerm, symbol: str, right: PgTerm) -> PgTerm:
    arrays = comparable(context, left, symbol, right)
    if element_of(arrays[0].type) is None:
        raise _no_operator(left, symbol, right)
    test = listed(arrays, f" {symbol} ")
    if symbol != "&&":  # DuckDB skips a NULL item, where PostgreSQL never finds it
        part, whole = (array.sql for array in (arrays if symbol == "<@" else arrays[::-1]))
        test += f" AND list_count({part}) + 0 * len({whole}) = len({part})"
    return condition(test)
