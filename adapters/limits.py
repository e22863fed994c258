"""How large a value can be. An operation whose result would be larger gives NULL."""

from __future__ import annotations

from adapters.types import Type

MAX_TEXT_BYTES = 10_000  # of text that an operation lengthens, so that no row decides how much memory is used
MAX_PADDING = 1_000


def integer_limit(type: Type) -> int:
    """An integer of this type is at least `-limit` and less than `limit`."""
    return 1 << {5: 15, 10: 31, 19: 63, 38: 127}[type.precision or 19]
