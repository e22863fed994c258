"""Transactions and savepoints. Nothing is ever written, so they govern only variables, views and portals."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from gateway.caller import View, utc_now
from gateway.errors import InvalidSql, TooLarge
from gateway.session.portals import Portals
from gateway.session.statements import Statements
from gateway.session.variables import TRANSACTION_MODES, Variables

MAX_SAVEPOINTS = 10_000
MAX_SAVED_VIEW_CHARACTERS = 2**22


class Status(StrEnum):
    IDLE = "I"
    OPEN = "T"
    FAILED = "E"


class _Mark(NamedTuple):
    name: str
    variables: Variables
    lasting: Variables
    portals_opened: int
    views: Mapping[str, View]


class Transaction:
    """The current transaction: a block from BEGIN, or else one that ends with the script or at Sync."""

    def __init__(self, variables: Variables, portals: Portals, statements: Statements) -> None:
        self.status = Status.IDLE
        self._variables = variables
        self.started_at: datetime = utc_now()
        self._lasting = variables  # what a commit keeps: all but SET LOCAL
        self._portals, self._statements = portals, statements
        self._marks: list[_Mark] = []  # the start, then each savepoint
        self.views: Mapping[str, View] = {}  # replaced at each change, so that a mark can keep them
        self._saved_characters = 0

    @property
    def variables(self) -> Variables:
        return self._variables

    @variables.setter
    def variables(self, variables: Variables) -> None:
        if variables.analyst != self._variables.analyst:  # by SET ROLE, or because that ended or was undone
            self._portals.close_where(lambda _: True)
            self._statements.hand_over()
            self.views = {}
        self._variables = variables

    @property
    def running(self) -> bool:
        return bool(self._marks)

    def enter(self) -> None:
        if not self._marks:
            self.started_at = utc_now()
            self._mark("")

    def change(self, step: Callable[[Variables], Variables], *, local: bool) -> None:
        changed = step(self.variables)
        if not local and self._lasting.analyst == changed.analyst:  # else it ends with SET LOCAL ROLE
            self._lasting = changed if self._lasting is self.variables else step(self._lasting)
        self.variables = changed

    def switch(self, variables: Variables, *, local: bool) -> None:
        """Take another role, with its variables."""
        if not local:
            is_same = variables.analyst == self.variables.analyst == self._lasting.analyst
            self._lasting = variables.with_defaults(self._lasting) if is_same else variables
        self.variables = variables

    def restart(self, variables: Variables) -> None:
        """Take these variables, so that no rollback brings back earlier ones."""
        self.switch(variables, local=False)
        kept = self._lasting.without(*TRANSACTION_MODES)
        self._marks = [mark._replace(variables=kept, lasting=kept, views=self.views) for mark in self._marks]

    def count_view(self, characters: int) -> None:
        """Each savepoint may keep another version of a view, so those made under savepoints are limited."""
        self._saved_characters = self._saved_characters + characters if len(self._marks) > 1 else 0
        if self._saved_characters > MAX_SAVED_VIEW_CHARACTERS:
            raise TooLarge(
                f"the views made after a savepoint may have {MAX_SAVED_VIEW_CHARACTERS:,} characters in all",
                hint="End the transaction.",
            )

    def commit(self) -> None:
        self.variables = self._lasting = self._lasting.without(*TRANSACTION_MODES)
        self._end()

    def rollback(self) -> None:
        if self._marks:
            self._undo(self._marks[0])
        self._end()

    def fail(self) -> None:
        if self.status is Status.IDLE:
            self.rollback()
        else:
            self.status = Status.FAILED
            self._restore(self._marks[-1])

    def require_block(self, what: str) -> None:
        if self.status is Status.IDLE:
            raise InvalidSql(
                f"{what} can only be used in transaction blocks", hint="Run BEGIN first.", sqlstate="25P01"
            )

    def savepoint(self, name: str) -> None:
        self.require_block("SAVEPOINT")
        if len(self._marks) > MAX_SAVEPOINTS:
            raise TooLarge(
                f"a transaction may have at most {MAX_SAVEPOINTS:,} savepoints",
                hint="RELEASE some, or COMMIT.",
            )
        self._mark(name)

    def release(self, name: str) -> None:
        self.require_block("RELEASE SAVEPOINT")
        del self._marks[self._find(name) :]

    def rollback_to(self, name: str) -> None:
        self.require_block("ROLLBACK TO SAVEPOINT")
        del self._marks[self._find(name) + 1 :]
        self._undo(self._marks[-1])
        self.status = Status.OPEN

    def _mark(self, name: str) -> None:
        self._marks.append(_Mark(name, self.variables, self._lasting, self._portals.opened, self.views))

    def _find(self, name: str) -> int:
        for index in range(len(self._marks) - 1, 0, -1):
            if self._marks[index].name == name:
                return index
        raise InvalidSql(f'savepoint "{name}" does not exist', sqlstate="3B001")

    def _restore(self, mark: _Mark) -> None:
        self.variables, self._lasting = mark.variables, mark.lasting
        self.views = mark.views

    def _undo(self, mark: _Mark) -> None:
        self._restore(mark)
        self._portals.close_where(lambda portal: portal.serial > mark.portals_opened)

    def _end(self) -> None:
        self.status = Status.IDLE
        self._marks.clear()
        self._saved_characters = 0
        self._portals.close_where(lambda portal: not portal.hold)
