"""Calls between the server and one of its workers, in both directions and many at once, over two pipes."""

from __future__ import annotations

import itertools
import pickle
import struct
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import IO, Any

from accountant import AccountantError
from adapters.base import Control, EngineError, Interrupted, SourceError
from gateway.errors import GatewayError
from gateway.service.failures import for_analyst
from gateway.util.threads import spawn
from gateway.util.waiting import wait_for

_HEADER = struct.Struct("<BqQ")  # the kind, the call's number, the length of the body
_EXPECTED = GatewayError, AccountantError, EngineError, SourceError, Interrupted


class _Kind(IntEnum):
    REQUEST = 0
    MESSAGE = 1
    REPLY = 2
    CANCEL = 3


class LinkBroken(GatewayError):
    def __init__(self) -> None:
        super().__init__(
            "the process that was running this statement has stopped",
            hint="Send it again. If it had been charged, that stays paid for.",
        )


@dataclass(frozen=True, slots=True)
class Reply:
    """What a function gave or raised. An error travels in parts, as pickle cannot call most constructors."""

    value: Any = None
    error: tuple[type[Exception], tuple[Any, ...], dict[str, Any]] | None = None

    @classmethod
    def of(cls, function: Callable[[], Any]) -> Reply:
        try:
            return cls(function())
        except Exception as error:
            return cls.failure(error)

    @classmethod
    def failure(cls, error: Exception) -> Reply:
        shown = error if isinstance(error, _EXPECTED) else for_analyst(error)
        return cls(error=(type(shown), shown.args, vars(shown)))

    def result(self) -> Any:
        if self.error is None:
            return self.value
        kind, arguments, attributes = self.error
        error = kind.__new__(kind, *arguments)
        vars(error).update(attributes)
        raise error


class Call:
    """One end of a call. Until its reply, the two ends may send each other messages."""

    def __init__(self, link: Link, number: int) -> None:
        self.control = Control()  # at the answering end, cancelled when the caller gives up or has gone
        self._link, self._number = link, number
        self._inbox: deque[bytes] = deque()
        self._changed = threading.Condition()

    def send(self, message: object) -> None:
        self._link.write(_Kind.MESSAGE, self._number, pickle.dumps(message))

    def cancel(self) -> None:
        self._link.write(_Kind.CANCEL, self._number)

    def receive(self, control: Control | None = None) -> Any:
        """The next message, or the `Reply`."""
        wait_for(self._changed, lambda: bool(self._inbox) or self._link.is_broken, control or Control())
        if not self._inbox:
            raise LinkBroken
        return pickle.loads(self._inbox.popleft())

    def deliver(self, *bodies: bytes) -> None:
        with self._changed:
            self._inbox.extend(bodies)
            self._changed.notify_all()


class Link:
    """`answer` runs on a new thread for each call from the other end. Both ends are trusted alike."""

    def __init__(self, reading: IO[bytes], writing: IO[bytes], answer: Callable[[Call, Any], Any]) -> None:
        self.is_broken = False
        self._reading, self._writing, self._answer = reading, writing, answer
        self._write_lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._calls: dict[int, Call] = {}  # those that the other end made have negative numbers

    @contextmanager
    def calling(self, request: object) -> Iterator[Call]:
        """A call that is cancelled if the block ends before the reply has come."""
        body, number = pickle.dumps(request), next(self._numbers)
        call = self._calls[number] = Call(self, number)
        try:
            self.write(_Kind.REQUEST, number, body)
            yield call
        finally:
            if self._calls.pop(number, None):
                call.cancel()

    def ask(self, request: object) -> Any:
        with self.calling(request) as call:
            return call.receive().result()

    def write(self, kind: _Kind, number: int, body: bytes = b"") -> None:
        with self._write_lock, suppress(OSError, ValueError):  # the other end has gone, which `listen` finds
            self._writing.write(_HEADER.pack(kind, -number, len(body)))
            self._writing.write(body)
            self._writing.flush()

    def listen(self) -> None:
        """Pass on what comes, until the other end has gone. It waits for nothing but the pipe."""
        try:
            while len(header := self._reading.read(_HEADER.size)) == _HEADER.size:
                kind, number, length = _HEADER.unpack(header)
                if len(body := self._reading.read(length)) < length:
                    return
                self._take(kind, number, body)
                del body  # or the last result would stay in memory
        finally:
            self.is_broken = True
            for call in list(self._calls.values()):
                call.deliver()
                call.control.cancel()

    def _take(self, kind: int, number: int, body: bytes) -> None:
        if kind == _Kind.REQUEST:
            self._calls[number] = Call(self, number)
            spawn(partial(self._reply, number, body))
        elif call := self._calls.pop(number, None) if kind == _Kind.REPLY else self._calls.get(number):
            if kind == _Kind.CANCEL:  # a live source may be slow to take a cancel
                spawn(call.control.cancel)
            else:
                call.deliver(body)

    def _reply(self, number: int, request: bytes) -> None:
        try:
            body = pickle.dumps(Reply(self._answer(self._calls[number], pickle.loads(request))))
        except Exception as error:
            body = pickle.dumps(Reply.failure(error))
        del self._calls[number]
        self.write(_Kind.REPLY, number, body)
