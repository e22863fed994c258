"""Noticing conditions that ask for values which the policy does not declare. Most are slips of the pen."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches

from adapters.tree import Call, Column, Expr, Literal
from gateway.result import Notice
from gateway.sql.ranges import Facts, Range, to_number

_MOST_COMPARED = 1000  # values, in looking for a near one


def out_of_domain_notices(conditions: list[Expr], declared: Facts) -> Iterator[Notice]:
    for condition in conditions:
        match condition:
            case Call(op="eq" | "in", args=(Column() as column, *items)) if declared.get(
                column, Range()
            ).values:
                listed = declared[column].values or frozenset()
                unknown = (
                    i.value
                    for i in items
                    if isinstance(i, Literal) and i.value is not None and i.value not in listed
                )
                if (value := next(unknown, None)) is not None:
                    known = {str(each).lower(): each for each in list(listed)[:_MOST_COMPARED]}
                    near = (
                        get_close_matches(str(value).lower()[:100], known, n=1)
                        if isinstance(value, str)
                        else []
                    )
                    hint = f"Perhaps you meant '{known[near[0]]}'." if near else None
                    yield Notice(
                        f"'{str(value)[:100]}' is not a declared value of {column.name}", hint, warning=True
                    )
            case Call(op="eq" | "lt" | "le" | "gt" | "ge", args=(Column() as column, Literal() as literal)):
                bounds = declared.get(column, Range())
                if bounds.bounded and literal.value is not None and _misses(condition.op, literal, bounds):
                    message = f"the condition on {column.name} lies outside its declared bounds"
                    yield Notice(
                        message,
                        "Probably no row meets it. Aggregates take such a value as the nearest bound.",
                        warning=True,
                    )


def _misses(comparison: str, literal: Literal, bounds: Range) -> bool:
    number = to_number(literal.value, literal.type)
    too_low = number <= bounds.low if comparison == "lt" else number < bounds.low
    too_high = number >= bounds.high if comparison == "gt" else number > bounds.high
    return (too_low and comparison[0] != "g") or (too_high and comparison[0] != "l")
