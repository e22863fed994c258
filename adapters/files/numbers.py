"""Numbers as people write them."""

from __future__ import annotations

import re
import unicodedata

_SIGNS = str.maketrans("−–’", "--'")
_CURRENCY = re.compile(r"^([-+(]?) ?[$€£¥₹] ?| ?[$€£¥₹](?=\)?$)")


def _pattern(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{group} '])\d{{3}}(?:(?P=mark)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    digits = rf"(?:\d+|{grouped}{lakhs})(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[+-]?(?:{digits})(?:[eE][+-]?\d+)?", re.ASCII)


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")
_FROM_POINT, _FROM_COMMA = str.maketrans("", "", ", '"), str.maketrans(",", ".", ". '")


def number_readings(text: str) -> tuple[str | None, str | None]:
    """The plain number that the text is if decimals follow a point, and if they follow a comma.

    >>> number_readings("1,234"), number_readings("(1.234,5 €)"), number_readings("1,2,3")
    (('1234', '1.234'), (None, '-1234.5'), (None, None))
    """
    if not text.isascii():
        # NFKC would also turn 10² into 102.
        text = "".join(
            unicodedata.normalize("NFKC", char) if char.isspace() or "！" <= char <= "～" else char
            for char in text.translate(_SIGNS)
        )
    if not (text[0].isdigit() and text[-1].isdigit()):
        text = _CURRENCY.sub(lambda found: found[1] or "", text, count=1)
        if text.startswith("(") and text.endswith(")"):
            text = f"-{text[1:-1]}"
        elif text.endswith("-"):
            text = f"-{text[:-1]}"
    return (
        text.translate(_FROM_POINT) if _WITH_POINT.fullmatch(text) else None,
        text.translate(_FROM_COMMA) if _WITH_COMMA.fullmatch(text) else None,
    )
