"""Threads that are used again. A new one costs a small statement more than its noise does."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

_MOST_IDLE = 16
_idle: list[SimpleQueue[Callable[[], object]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def spawn(work: Callable[[], object]) -> None:
    """Run it at once on another thread. Unlike an executor's, that thread never holds up the exit."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="spawned", daemon=True).start()
    inbox.put(work)


def _serve(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        inbox.get()()
        if len(_idle) >= _MOST_IDLE:
            return
        _idle.append(inbox)
