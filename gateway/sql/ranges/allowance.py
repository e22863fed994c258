"""A cap on the work that goes into tightness."""

from __future__ import annotations

_ALWAYS_AFFORDABLE = 32


class Allowance:
    """Once it is spent, long lists of values are no longer searched, so time stays linear in the query."""

    def __init__(self, steps: int = 300_000) -> None:
        self._left = steps

    @property
    def spent(self) -> bool:
        return self._left < 0

    def spend(self, steps: int) -> bool:
        """Whether work of this size should be done."""
        self._left -= steps
        return steps <= _ALWAYS_AFFORDABLE or not self.spent
