"""What a statement asks of the session."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

Assignments: TypeAlias = tuple[tuple[str, str | None], ...]  # a value of None is the default


@dataclass(frozen=True, slots=True)
class Empty:
    pass


@dataclass(frozen=True, slots=True)
class QueryText:
    """Any statement that is not a session statement. The service answers or refuses it."""

    sql: str
    offset: int | None  # characters before it in what the client sent; None if we wrote it
    explain: bool = False


@dataclass(frozen=True, slots=True)
class Begin:
    modes: Assignments
    tag: str


@dataclass(frozen=True, slots=True)
class End:
    commit: bool
    chain: bool


@dataclass(frozen=True, slots=True)
class Savepoint:
    name: str


@dataclass(frozen=True, slots=True)
class ReleaseSavepoint:
    name: str


@dataclass(frozen=True, slots=True)
class RollbackTo:
    name: str


@dataclass(frozen=True, slots=True)
class Set:
    assignments: Assignments
    local: str | None = None  # the words that limit it to the transaction: SET LOCAL or SET TRANSACTION
    tag: str = "SET"


@dataclass(frozen=True, slots=True)
class ResetAll:
    pass


@dataclass(frozen=True, slots=True)
class Show:
    name: str | None  # None: ALL


@dataclass(frozen=True, slots=True)
class SettingCall:
    """`set_config(name, value, local)` or `current_setting(name)`. An int stands for that parameter."""

    label: str
    arguments: tuple[str | int | None, ...]


@dataclass(frozen=True, slots=True)
class SetConfig:
    calls: tuple[SettingCall, ...]


@dataclass(frozen=True, slots=True)
class Discard:
    what: str


@dataclass(frozen=True, slots=True)
class Unlisten:
    pass


@dataclass(frozen=True, slots=True)
class Prepare:
    name: str
    types: tuple[str, ...]
    query: QueryText


@dataclass(frozen=True, slots=True)
class Execute:
    name: str
    arguments: tuple[str, ...]
    explain: str = ""  # the words from EXPLAIN up to EXECUTE
    hints: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Deallocate:
    name: str | None  # None: ALL


@dataclass(frozen=True, slots=True)
class Declare:
    name: str
    query: QueryText
    hold: bool
    scroll: bool
    binary: bool


@dataclass(frozen=True, slots=True)
class Fetch:
    """FETCH or MOVE. A step gives all `count` rows that it passes; other motions, the row they land on."""

    name: str
    motion: Literal["step", "absolute", "relative"]
    count: int  # negative: backward, or from the end
    move: bool = False


@dataclass(frozen=True, slots=True)
class Close:
    name: str | None  # None: ALL


@dataclass(frozen=True, slots=True)
class CopyOptions:
    format: str
    delimiter: str
    null: str
    header: bool
    quote: str
    escape: str
    force_quote: tuple[str, ...] | None  # None: every column


@dataclass(frozen=True, slots=True)
class Copy:
    query: QueryText
    options: CopyOptions


@dataclass(frozen=True, slots=True)
class CreateView:
    name: str
    columns: tuple[str, ...]  # new names for the query's first columns
    query: QueryText
    replace: bool


@dataclass(frozen=True, slots=True)
class DropView:
    names: tuple[tuple[str | None, str], ...]  # each with its schema, if one was given
    if_exists: bool
    cascade: bool


Command: TypeAlias = (
    Empty | QueryText | Begin | End | Savepoint | ReleaseSavepoint | RollbackTo | Set | ResetAll
    | Show | SetConfig | Discard | Unlisten | Prepare | Execute | Deallocate | Declare | Fetch | Close | Copy
    | CreateView | DropView
)  # fmt: skip
