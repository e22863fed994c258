"""Guessing, from names and types alone, which column a table grows by."""

from __future__ import annotations

import re
from collections.abc import Mapping

from adapters.types import Type

# These change after their row is written, or say nothing of when it was.
_UNFIT = re.compile(
    r"(?i)birth|born|death|updated|modified|changed|deleted|closed|cancel|expir|renew"
    r"|(^|[\W_])(dob|last|latest|due|end|ended|until|to)($|[\W_])"
)
_LIKELY = re.compile(r"(?i)created|inserted|occurred|event|sign_?up|^(ts|time|timestamp|date|day)$")


def likely_time(columns: Mapping[str, Type]) -> str | None:
    """
    >>> from adapters.types import DATE, TEXT
    >>> likely_time({"event": TEXT, "last_seen": DATE, "shipped": DATE, "created_at": DATE})
    'created_at'
    """
    times = [
        name for name, type in columns.items() if type.is_time and not type.clock and not _UNFIT.search(name)
    ]
    return next(filter(_LIKELY.search, times), times[0] if times else None)
