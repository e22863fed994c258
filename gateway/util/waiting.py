"""Waits that a cancel or a deadline ends, and a queue that is fair between analysts."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol
from weakref import WeakValueDictionary

from adapters.base import Control


def wait_for(changed: threading.Condition, ready: Callable[[], bool], control: Control) -> None:
    """Return once `ready`, or raise `Interrupted`. The caller must not hold the condition's lock."""

    def wake() -> None:
        with changed:
            changed.notify_all()

    with changed:
        if ready():
            return
    with control.stoppable(wake), changed:
        while not ready():
            control.check()
            changed.wait(control.seconds_left())


def sleep_until(due: float, control: Control) -> None:
    """Return at that `time.monotonic`, or raise `Interrupted`."""
    stopped = threading.Event()
    with control.stoppable(stopped.set):
        while (left := due - time.monotonic()) > 0:
            stopped.wait(min(left, 3600, control.seconds_left() or left))
            control.check()


class Turns:
    """A lock for each name, for as long as some thread holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._guard = threading.Lock()

    @contextmanager
    def take(self, name: Hashable, control: Control) -> Iterator[None]:
        with self._guard:
            lock = self._locks.setdefault(name, threading.Lock())
        while not lock.acquire(timeout=0.05):
            control.check()
        try:
            yield
        finally:
            lock.release()


class Places(Protocol):
    def place(self, analyst: str, control: Control) -> AbstractContextManager[None]:
        """Wait for a place, and hold it during the block."""


class FairQueue:
    """Places, of which one analyst holds at most `each`.

    A free place goes to the analyst who holds fewest, and among those to each in turn. So the length of one
    analyst's queue is nothing to the others.
    """

    def __init__(self, each: int, in_all: float = math.inf) -> None:
        self._each, self._free = each, in_all
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()
        self._queues: dict[str, deque[threading.Condition]] = {}  # whoever was served last comes last
        self._served: set[threading.Condition] = set()

    @contextmanager
    def place(self, analyst: str, control: Control) -> Iterator[None]:
        waiter = threading.Condition(self._lock)
        with self._lock:
            self._queues.setdefault(analyst, deque()).append(waiter)
            self._serve()
        try:
            wait_for(waiter, lambda: waiter in self._served, control)
            control.check()
            yield
        finally:
            with self._lock:
                self._leave(analyst, waiter)

    def _leave(self, analyst: str, waiter: threading.Condition) -> None:
        if waiter in self._served:
            self._served.remove(waiter)
            self._held -= Counter([analyst])
            self._free += 1
            self._serve()
        else:
            self._queues[analyst].remove(waiter)
            if not self._queues[analyst]:
                del self._queues[analyst]

    def _serve(self) -> None:
        while self._free and self._queues:
            analyst = min(self._queues, key=self._held.__getitem__)
            if self._held[analyst] >= self._each:
                return
            queue = self._queues.pop(analyst)
            self._served.add(waiter := queue.popleft())
            self._held[analyst] += 1
            self._free -= 1
            waiter.notify()
            if queue:
                self._queues[analyst] = queue
