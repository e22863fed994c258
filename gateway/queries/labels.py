"""Short names for expressions, for notices and EXPLAIN."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from adapters.tree import Call, Case, Column, Expr, Fold, Literal, Subquery
from adapters.types import Interval
from adapters.walk import free_columns
from gateway.queries.relation import MARGINS_INSTEAD, Named, PopulationMargin, Unknown, plain_fold

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%"}
_INFIX |= {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LONGEST = 60


def label(node: Expr | Fold) -> str:
    """An expression's short name. One that is too long loses its innermost parts first."""
    texts = (_text(node, depth) for depth in (4, 3, 2, 1))
    return (
        next((text for text in texts if len(text) <= _LONGEST), None) or f"{_text(node, 1)[: _LONGEST - 1]}…"
    )


def _text(node: Expr | Fold, depth: int, *, operand: bool = False) -> str:
    match node:
        case Column():
            return node.name or "…"
        case Literal(value=Decimal() as number):
            return f"{number.normalize():f}"
        case Literal(value=Interval() as span):
            parts = {"months": span.months, "days": span.days, "seconds": span.microseconds / 1e6}
            return "interval '" + (" ".join(f"{n:g} {unit}" for unit, n in parts.items() if n) or "0") + "'"
        case Literal(value=datetime() as moment) if node.type.clock:
            return f"'{moment.time()}'"
        case Literal():
            return f"'{node.value}'" if isinstance(node.value, str) else str(node.value)
        case PopulationMargin():
            return f"population_margin({_text(plain_fold(node), depth)})"
        case Unknown():
            return f"theta({node.number})"
        case Named():
            return f"{node.name} => {_text(node.value, depth)}"
        case Fold() if MARGINS_INSTEAD in node.args:
            return f"margin({_text(replace(node, args=node.args[:-1]), depth)})"
        case Fold(function="percentile_cont", args=(value, Literal(value=0.5))):
            return _text(replace(node, function="median", args=(value,)), depth)
        case Fold():
            args = ", ".join(
                _text(arg, depth) for arg in node.args[node.function.startswith("fit_") :]
            ) or "*" * (node.function == "count")
            return f"{node.function}({'DISTINCT ' * node.distinct}{args}){' FILTER (…)' * bool(node.where)}"
        case Subquery(form="scalar"):
            return f"({_text(node.relation.columns[0], depth)})"
        case Case() if all(node.otherwise in getattr(test, "args", ()) for test, _ in node.arms):  # a clamp
            return _text(node.otherwise, depth, operand=operand)
        case Call(
            op="mul", args=(Literal(value=Interval()), Call(op="div", args=(Column() as total, _)))
        ) if (
            "(" in total.name  # an aggregate of intervals, which is measured in seconds
        ):
            return total.name
        case Call(op="cast") if node.type.clock and len(used := free_columns(node)) == 1:
            return f"{_text(used.pop(), depth)}::time"
        case Call(op="sub", args=(time, Call(op="sub", args=(_, Call(op="date_trunc") as start)))) if (
            getattr(start.args[1], "op", "") == "to_zone"  # an hour on a zone's clock
        ):
            return _text(replace(start, args=(start.args[0], time)), depth)
        case Call(op="to_zone" | "from_zone" | "stored_moment") if node.type == node.args[0].type:
            return _text(node.args[0], depth, operand=operand)  # the session's zone, which nobody wrote
        case Call(op="cast" | "relabel"):
            return _text(node.args[0], depth, operand=operand)
        case Call(op="extract", args=(Literal(value=field), time)) if depth:
            return f"extract({field} FROM {_text(time, depth - 1)})"
        case Call(op="neg", args=(inner,)) if depth:
            return f"-{_text(inner, depth - 1, operand=True)}"
        case Call() if depth and node.op in _INFIX:
            left, right = (_text(arg, depth - 1, operand=True) for arg in node.args)
            text = f"{left} {_INFIX[node.op]} {right}"
            return f"({text})" if operand else text
        case Call() if depth:
            name = "to_char" if node.op == "format_number" else node.op
            return f"{name}({', '.join(_text(arg, depth - 1) for arg in node.args[:3])})"
    return "CASE…" if isinstance(node, Case) else "…"
