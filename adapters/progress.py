"""Telling whoever waits how far a long step has come."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

# It gets the step's name, and a function that any thread may ask for the share done (None if unknown).
Progress: TypeAlias = Callable[[str, Callable[[], float | None]], AbstractContextManager[None]]


def unseen(step: str, done: Callable[[], float | None]) -> AbstractContextManager[None]:
    return nullcontext()
