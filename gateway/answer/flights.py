"""Sharing private runs, and taking turns at them. It decides only who waits: answers come from the gate.

A *flight* is one statement's private run, on a thread of its own, so that it can outlive that statement.
Others that need its draws wait for it, and it ends when nobody waits. A *party* is the copies of one
statement on one budget. One of them works at a time, and the rest then replay its result.

Under private timing a flight lands, and gives up its place, only when its delay is over.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from accountant import Standing
from adapters.base import Control, EngineError, Interrupted
from gateway.answer.route import Draws, Overtaken
from gateway.barrier import Barrier, Gate, Runs
from gateway.util.progress import carried
from gateway.util.threads import spawn
from gateway.util.waiting import FairQueue, Places, Turns, wait_for

_MOST_JOINED = 3  # by one statement, which then runs the rest itself


class Overran(Interrupted):
    """A time-out of a private run that had all of its time. Every run on one charge has the same `name`."""

    def __init__(self, name: str) -> None:
        super().__init__(timed_out=True)
        self.name = name


@dataclass(eq=False)
class _Flight:
    draws: Draws
    account: str
    control: Control
    changed: threading.Condition
    held: ExitStack  # until it lands: its place among the scans, and the gate of a statement that has left
    parties: int = 0
    landed: bool = False
    error: BaseException | None = None

    def end(self) -> None:
        self.control.cancel()
        wait_for(self.changed, lambda: self.landed, Control())


@dataclass(eq=False)
class _Party:
    changed: threading.Condition
    controls: list[Control] = field(default_factory=list)
    is_busy: bool = False
    seats: dict[_Flight, str | None] = field(default_factory=dict)  # with the run that a time-out counts as


def scan_places(most: int) -> FairQueue:
    return FairQueue(max(1, most // 2), most)


class Flights:
    """One service's flights and parties. It is thread-safe."""

    def __init__(self, scans: Places, seconds: float) -> None:
        """However many come to wait for a flight, it gets only `seconds`, or its own statement's time."""
        self.scans = scans
        self.seconds = seconds
        self.launches = Turns()
        self.lock = threading.Lock()  # guards these two, and all that is in them
        self.running: list[_Flight] = []
        self._parties: dict[Hashable, _Party] = {}

    @contextmanager
    def ticket(
        self, statement: Hashable, standing: Standing, control: Control, admit: Callable[[], object]
    ) -> Iterator[Ticket]:
        """Those with an equal `statement` are one party. `admit` raises if it may no longer be answered."""
        with self.lock:
            party = self._parties.setdefault(statement, _Party(threading.Condition(self.lock)))
            party.controls.append(control)
        try:
            yield Ticket(self, party, standing, control, admit)
        finally:
            with self.lock:
                party.controls.remove(control)
                seats = [] if party.controls else list(self._parties.pop(statement).seats)
                for flight in seats:
                    flight.parties -= 1
                deserted = [flight for flight in seats if not flight.parties and not flight.landed]
                self.running = [flight for flight in self.running if flight not in deserted]
            for flight in deserted:
                flight.end()


class Ticket:
    """One statement's part in its party and in flights. Use it from that statement's thread."""

    def __init__(
        self,
        flights: Flights,
        party: _Party,
        standing: Standing,
        control: Control,
        admit: Callable[[], object],
    ) -> None:
        self._flights, self._party, self._standing, self._control = flights, party, standing, control
        self._lock, self._admit = flights.lock, admit
        self._reading = Control()  # the gate's, which a flight takes with it
        self._led: _Flight | None = None
        self._joined = 0
        self._runs: Runs | None = None  # under private timing

    @property
    def seconds(self) -> float:
        """The time that the statement has for a private run."""
        return self._control.seconds or self._flights.seconds

    def wait_for_turn(self) -> None:
        party = self._party

        def running() -> str | None:
            with self._lock:
                return next((name for flight, name in party.seats.items() if not flight.landed), None)

        with _counted(running):
            wait_for(party.changed, lambda: not party.is_busy, self._control)

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Whether this statement is now the one of its party that works."""
        with self._lock:
            is_mine, self._party.is_busy = not self._party.is_busy, True
        try:
            yield is_mine
        finally:
            if is_mine:
                with self._lock:
                    self._party.is_busy = False
                    self._party.changed.notify_all()

    @contextmanager
    def gate(self, barrier: Barrier) -> Iterator[Gate]:
        """The statement's gate. It stays open for as long as a flight uses it."""
        self._reading.restart(self._control.seconds_left())
        with self._control.stoppable(self._stop_reading), ExitStack() as stack:
            try:
                gate = stack.enter_context(barrier.gate(self._standing, self._reading))
                self._runs = gate.runs
                yield gate
            finally:
                with self._lock:
                    if self._led:
                        self._led.held.push(stack.pop_all())

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A private run that nobody can share, on this thread."""
        with self._place(), _counted(lambda: secrets.token_hex(8)):
            self._admit()
            self._control.restart(self._control.seconds)
            yield

    def fly(self, draws: Draws, pay: Callable[[], None], run: Callable[[], None]) -> bool:
        """Pay, and then `run`. False if another budget's flight has run instead."""
        runs = self._runs
        with ExitStack() as held, ExitStack() as launching:
            flight = self._reserved(draws)
            if flight is None:
                held.enter_context(self._place())
            if flight is None and runs:  # a charge says whether it draws or waits, so that is settled first
                launching.enter_context(self._flights.launches.take(draws.name, self._control))
                flight = self._reserved(draws)
            self._admit()
            if flight is None or flight.account != self._standing.account:
                with runs.paying(to_draw=flight is None) if runs else nullcontext():
                    pay()
            with self._lock:
                self._control.check()  # under the lock, or a cancel could reach a flight that others join
                flight = flight or (None if runs else self._find(draws))
                is_own = flight is None
                flight = flight or self._launch(draws, partial(_delayed, runs, run) if runs else run, held)
                # Another budget chose how its run is written, so it could make this one's time run out.
                name = draws.name if flight.account == self._standing.account else None
                self._take_seat(flight, name)
        with _counted(lambda: name):
            wait_for(flight.changed, lambda: flight.landed, self._control)
            error = flight.error
            # Another scan would fail as this did. Under private timing it would also be another charge.
            if error and (is_own or runs or isinstance(error, EngineError)):
                raise error
        self._reading.restart(self._control.seconds_left())
        if is_own:
            return True
        self._joined += 1
        if flight.account == self._standing.account:
            raise Overtaken
        return False

    @contextmanager
    def _place(self) -> Iterator[None]:
        with self._flights.scans.place(self._standing.analyst, self._control):
            self._reading.restart(self._control.seconds)
            yield

    def _reserved(self, draws: Draws) -> _Flight | None:
        """Under private timing it is seated at once, so that the flight cannot end while it pays to wait."""
        with self._lock:
            if (flight := self._find(draws)) and self._runs:
                self._take_seat(flight, draws.name if flight.account == self._standing.account else None)
            return flight

    def _find(self, draws: Draws) -> _Flight | None:
        """A flight that does nothing but what is needed, or its other work could make this one time out."""
        suitable = (
            flight
            for flight in self._flights.running
            if flight.draws.are_shared or flight.account == self._standing.account
            if flight.draws.worked_on <= draws.keys and not flight.draws.due.isdisjoint(draws.due)
            # Under private timing, a charge that waits for another budget's run cannot draw the rest.
            if not self._runs or flight.account == self._standing.account or flight.draws.due == draws.due
        )
        return next(suitable, None) if self._joined < _MOST_JOINED else None

    def _launch(self, draws: Draws, run: Callable[[], None], held: ExitStack) -> _Flight:
        changed, seconds = threading.Condition(self._lock), self._control.seconds
        flight = _Flight(draws, self._standing.account, self._reading, changed, ExitStack())
        self._reading.restart(seconds and max(seconds, self._flights.seconds))
        spawn(partial(self._run, flight, carried(run)))
        flight.held.push(held.pop_all())
        self._flights.running.append(flight)
        self._led = flight
        return flight

    def _run(self, flight: _Flight, run: Callable[[], None]) -> None:
        try:
            run()
        except BaseException as error:
            flight.error = error
        with self._lock:
            self._flights.running = [other for other in self._flights.running if other is not flight]
            self._led = None  # from now on the statement closes its own gate
        try:
            flight.held.close()
        finally:
            with self._lock:
                flight.landed = True
                flight.changed.notify_all()

    def _take_seat(self, flight: _Flight, name: str | None) -> None:
        party = self._party
        if flight not in party.seats:
            party.seats = {it: run for it, run in party.seats.items() if not it.landed} | {flight: name}
            flight.parties += 1
            for control in party.controls:
                control.restart(control.seconds)  # so that no queue or earlier run makes this one overrun

    def _stop_reading(self) -> None:
        with self._lock:
            is_lent = self._led is not None
        if not is_lent:
            self._reading.cancel()


def _delayed(runs: Runs, run: Callable[[], None]) -> None:
    if not runs.run(run):
        raise Overtaken


@contextmanager
def _counted(run: Callable[[], str | None]) -> Iterator[None]:
    """A time-out within it is one of the private run that `run` names, if it names one."""
    try:
        yield
    except Interrupted as error:
        if error.timed_out and (name := run()):
            raise Overran(name) from None
        raise
