"""Limiting the memory that results take until their clients have read them. All share one allowance."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import replace

from gateway.errors import OutOfMemory, TooLarge
from gateway.result import Result
from gateway.util.packed import size_of

_SMALL = 2**20
_SETTING = "result_memory, under [server] in the policy"


def result_bytes(result: Result) -> int:
    return size_of(result.rows) + size_of(result.margins or ())


class ResultMemory:
    """An analyst may hold no more than is then left free: half if alone, so that others always find room.

    Small results may take three times what is left, so that one whose large results wait can still work.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held = 0
        self._by_analyst: Counter[str] = Counter()
        self._lock = threading.RLock()  # the collector may release a hold in the middle of a change

    def _check(self, hold: Hold, size: int) -> None:
        others = self._by_analyst[hold.analyst] - hold.size
        own, free = others + size, self.capacity - self.held + hold.size - size
        if size <= hold.size or own <= free * (3 if size <= _SMALL else 1):
            return
        if 2 * size > self.capacity:
            raise TooLarge(
                f"the result is larger than {self.capacity / 2e6:,g} MB, which is half of {_SETTING}",
                hint="Ask for less: add a filter or a LIMIT, or use coarser groups.",
            )
        if 4 * others > self.held:
            raise OutOfMemory(
                "out of memory for results: your unread results and open cursors leave no room in your share",
                hint=f"Read or close them, and send it again. The limit is {_SETTING}.",
            )
        raise OutOfMemory(
            "out of memory for results: too much is held by results that clients have yet to read",
            hint=f"Send it again later, or ask for fewer rows. The limit is {_SETTING}.",
        )

    def _set(self, hold: Hold, size: int) -> None:
        change, hold.size = size - hold.size, size
        self.held += change
        self._by_analyst[hold.analyst] += change


class Hold:
    """One result's part of the allowance. It ends with `release` or `pass_to`."""

    def __init__(self, memory: ResultMemory, analyst: str) -> None:
        self.analyst, self.size = analyst, 0
        self._memory = memory

    def check(self, size: int) -> None:
        """Raise if it could not have this size now. Nothing is set aside."""
        with self._memory._lock:
            self._memory._check(self, size)

    def resize(self, size: int) -> None:
        """If that is refused it lets go of all at once, so that of two that compete one goes on."""
        with self._memory._lock:
            granted = 0
            try:
                self._memory._check(self, size)
                granted = size
            finally:
                self._memory._set(self, granted)

    def release(self) -> None:
        self.resize(0)

    def pass_to(self, result: Result) -> Result:
        """The result, which gives the memory back once nothing refers to it or to a page of it."""
        return replace(result, hold=_Lease(self))


class _Lease:
    """Apart from its hold, which a plan's cycles of references keep alive until they are collected."""

    def __init__(self, hold: Hold) -> None:
        self._hold = hold

    def __del__(self) -> None:
        self._hold.release()
