"""Quoting names in the SQL that `gateway check` shows to the owner."""

from __future__ import annotations

import re

from gateway.sql.syntax.tokens import RESERVED


def as_typed(name: str) -> str:
    """A name as an analyst would write it: in quotes only where it needs them."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in RESERVED:
        return name
    return '"' + name.replace('"', '""') + '"'
