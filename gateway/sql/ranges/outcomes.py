"""What is learnt from each of the three outcomes of a condition."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from gateway.sql.ranges.model import Range, join_all

# New ranges of some expressions, by their keys; None when the outcome cannot happen.
Learnt: TypeAlias = "dict[int, Range] | None"


class Outcomes(NamedTuple):
    true: Learnt
    false: Learnt
    null: Learnt

    def negated(self) -> Outcomes:
        return Outcomes(self.false, self.true, self.null)

    @property
    def not_true(self) -> Learnt:
        return either([self.false, self.null])


def together(parts: Iterable[Learnt]) -> Learnt:
    merged: dict[int, Range] = {}
    for part in parts:
        if part is None:
            return None
        for key, known in part.items():
            merged[key] = merged[key].meet(known) if key in merged else known
            if merged[key].impossible:
                return None
    return merged


def either(branches: Iterable[Learnt]) -> Learnt:
    possible = [branch for branch in branches if branch is not None]
    if len(possible) <= 1:
        return possible[0] if possible else None
    shared = set(possible[0]).intersection(*possible[1:])
    return {key: join_all([branch[key] for branch in possible]) for key in shared}


def conjunction(parts: Sequence[Outcomes]) -> Outcomes:
    none_false = (either([part.true, part.null]) for part in parts)
    return Outcomes(
        together(part.true for part in parts),
        either(part.false for part in parts),
        together([either(part.null for part in parts), *none_false]),
    )
