"""Reading a file of SQL into the statements that it would send to the gateway."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import cast

from adapters.types import Value
from gateway.caller import Caller
from gateway.errors import GatewayError, Refused, UsageError
from gateway.policy.load import decoded
from gateway.result import Result
from gateway.service import Service
from gateway.service.statements import DataQuery, PreparedQuery
from gateway.service.zones import Zones
from gateway.settings import Settings
from gateway.sql.lexer import tokens
from gateway.sql.split import MAX_SCRIPT_CHARACTERS, split

_LONGEST_NAME = 40
_MAX_BYTES = 4 * MAX_SCRIPT_CHARACTERS


@dataclass(frozen=True, slots=True)
class Entry:
    """One statement of the file."""

    name: str
    line: int
    sql: str


@dataclass(frozen=True, slots=True)
class Question:
    """A query on private data. Its hints are in `settings`, where a trial can change them."""

    query: PreparedQuery
    body: DataQuery
    parameters: Sequence[Value]
    settings: Settings
    now: datetime
    seconds: float | None  # that it may take
    variables: Mapping[str, str] = field(default_factory=dict)  # of the session, such as its time zone


def read_script(path: Path) -> str:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _MAX_BYTES or len(script := decoded(content, path)) > MAX_SCRIPT_CHARACTERS:
        raise UsageError(f"{path} is longer than the limit of {MAX_SCRIPT_CHARACTERS:,} characters")
    return re.sub("\r\n?", "\n", script)


def entries(script: str) -> Iterator[Entry]:
    r"""Each is named by the first line of the comments right above it, or else by its start.

    >>> script = "-- Sales\n\n-- name: dau\n-- By day.\nSELECT 1; -- one\nSELECT\n  2"
    >>> [(entry.name, entry.line) for entry in entries(script)]
    [('dau', 5), ('SELECT 2', 6)]
    """
    line, counted_to = 1, 0
    for text, offset in split(script):
        names: list[str] = []
        end = 0
        for token in tokens(text):
            if text.count("\n", end, token.start) > 1:
                names.clear()
            if token.kind != "comment":
                break
            end, start = token.end, offset + token.start
            trails = offset and not names and ";" in script[script.rfind("\n", 0, start) + 1 : start]
            if not (token.is_hint or trails):
                words = (row.strip("-/*=# \t").removeprefix("name:") for row in token.text.split("\n"))
                names += filter(None, words)
        line += script.count("\n", counted_to, offset + token.start)
        counted_to = offset + token.start
        name = " ".join((names[0] if names else text[token.start :][:1000]).split())
        yield Entry(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}...", line, text)


class Recorder:
    """Serves a session, but only notes its queries on private data. So SET and EXECUTE work as ever."""

    def __init__(self, service: Service, now: datetime) -> None:
        self._service, self._now = service, now
        self.policy, self.accountant = service.policy, service.accountant
        self._noted: Question | GatewayError | None = None

    def take(self) -> Question | GatewayError | None:
        """What the last statement left."""
        noted, self._noted = self._noted, None
        return noted

    def check_access(self, analyst: str) -> None:
        self._service.check_access(analyst)

    def prepare(self, sql: str, caller: Caller, parameter_oids: Sequence[int] = ()) -> PreparedQuery:
        return self._service.prepare(sql, caller, parameter_oids)

    def run(self, sql: str, caller: Caller) -> Result:
        try:
            query = self._service.prepare(sql, caller)
            return self._service.run(sql, caller) if query.parameter_oids else self.execute(query, (), caller)
        except Refused as refusal:  # raised, it would abort an open transaction, and hide what follows
            self._noted = refusal
            return Result((), [])

    def execute(self, query: PreparedQuery, parameters: Sequence[Value], caller: Caller) -> Result:
        body, schema = query.body, self._service.schema
        if (
            not isinstance(body, DataQuery)
            or body.explain
            or (body.can_be_previewed and body.settings(caller.settings).previews == "synthetic")
            or all(name not in schema or schema[name].public for name in body.tables)
        ):
            return self._service.execute(query, parameters, replace(caller, now=self._now))
        if query.hides_moments and Zones.of(self.policy, caller).differ:  # it was prepared in another zone
            query = self._service.prepare(query.sql, caller, query.parameter_oids)
            body = cast(DataQuery, query.body)
        settings, body = body.settings(caller.settings), replace(body, hints={})
        seconds = caller.control.seconds_left()
        self._noted = Question(
            replace(query, body=body), body, parameters, settings, self._now, seconds, caller.variables
        )
        return Result(query.columns, [])
