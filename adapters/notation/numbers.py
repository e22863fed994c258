"""The number formats of `to_char`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from adapters.notation import BadNotation
from adapters.notation.formats import MAX_FORMAT

MOST_DIGITS = 30
_TEXT = r'(?:"[^"\\]*"|[^"\\.,09A-Za-z])*'
_FORMAT = re.compile(
    rf"(?P<before>{_TEXT})(?P<lead>S?)(?P<whole>(?:[09](?:[,G]?[09])*)?)(?:[.D](?P<decimals>[09]+))?"
    rf"(?P<trail>S|MI|PR|)(?P<after>{_TEXT})",
    re.IGNORECASE,
)
_FILL = re.compile(r'("[^"]*")|FM|fm')


@dataclass(frozen=True, slots=True)
class NumberFormat:
    before: str
    whole: str  # of 9, 0 and commas
    decimals: str
    signs: tuple[str, str, str, str]  # before and after a negative number, then before and after any other
    after: str
    padded: bool

    @property
    def digits(self) -> int:
        return len(self.whole.replace(",", ""))

    @property
    def least_digits(self) -> int:
        """The number of digits before the point that are written even if they are leading zeros."""
        return len(self.whole.replace(",", "").lstrip("9"))

    @property
    def least_decimals(self) -> int:
        return len(self.decimals if self.padded else self.decimals.rstrip("9"))


def number_format(format: str) -> NumberFormat:
    """
    >>> found = number_format("FM$9,990.09")
    >>> found.before, found.digits, found.least_digits, found.least_decimals
    ('$', 4, 1, 1)
    """
    if len(format) > MAX_FORMAT:
        raise BadNotation(f"a number format can have at most {MAX_FORMAT} characters", "54000")
    bare = _FILL.sub(lambda found: found[1] or "", format)
    match = _FORMAT.fullmatch(bare)
    if not match or not match["whole"] or (match["lead"] and match["trail"]):
        hint = (
            "Use 9 and 0, with commas, a point, FM, S, MI or PR, and text around them, as in 'FM$999,990.00'."
        )
        raise BadNotation(f'the number format "{format}" is not supported', hint=hint)
    padded, decimals = bare == format, match["decimals"] or ""
    if len(re.findall("[09]", match["whole"] + decimals)) > MOST_DIGITS:
        raise BadNotation(f"a number format can have at most {MOST_DIGITS} digits", "54000")
    space = " " * padded
    signs = {"S": ("", "-", "", "+"), "MI": ("", "-", "", space), "PR": ("<", ">", space, space)}.get(
        match["trail"].upper(), ("-", "", "+" if match["lead"] else space, "")
    )
    before, after = (match[side].replace('"', "") for side in ("before", "after"))
    whole = match["whole"].upper().replace("G", ",")
    return NumberFormat(before, whole, decimals, signs, after, padded)
