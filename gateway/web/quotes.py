"""EXPLAIN's lines, as figures."""

from __future__ import annotations

import re

from gateway.errors import InternalError
from gateway.result import Result

_ROUNDING = 1.001  # a line gives its share to four digits
_MARGIN = re.compile(r"Expected (\S+)% margin of (.*): (.*)", re.DOTALL)
_PRICE = re.compile(r"Price: (?:free|(\S+)% of the budget(?: \(ε = (\S+) on its own\))?)")


def quote_of(result: Result | None, confidence: float, left: float) -> dict[str, object]:
    lines = [line for (line,) in result.rows] if result else ["Price: free, since it reads no private data"]
    price = next(filter(None, map(_PRICE.match, reversed(lines))), None)
    if price is None:
        raise InternalError("the plan states no price")
    margins = list(filter(None, map(_MARGIN.fullmatch, lines)))
    share = float(f"{float(price[1] or 0) / 100:.4g}")
    return {
        "share": share,
        "epsilon": float(price[2].replace(",", "")) if price[2] else None if share else 0.0,
        "affordable": "denied" not in price.string and share <= max(left, 0) * _ROUNDING,
        "stored": "stored" in price.string,
        "margins": [{"of": found[2], "margin": found[3]} for found in margins],
        "confidence": float(f"{margins[0][1]}e-2") if margins else confidence,  # a hint may have set it
        "notes": [line.removeprefix("Note: ") for line in lines if line.startswith("Note: ")],
        "plan": lines,
    }
