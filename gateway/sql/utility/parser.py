"""Routes a statement by its first word, and reads it if it is a session statement."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal

from gateway.errors import InvalidSql, Refused
from gateway.sql.lexer import tokens
from gateway.sql.split import Piece
from gateway.sql.time_literals import parse_interval
from gateway.sql.utility import commands as c
from gateway.sql.utility.copy import parse_copy
from gateway.sql.utility.reader import CommandReader
from gateway.sql.utility.views import parse_create, parse_drop

ALL_ROWS = 2**62

_PHRASES = {
    ("time", "zone"): "timezone",
    ("session", "authorization"): "session_authorization",
    ("transaction", "isolation", "level"): "transaction_isolation",
}
_SET_PHRASES = _PHRASES | {("names",): "client_encoding", ("schema",): "search_path", ("role",): "role"}
_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")


def parse_command(piece: Piece) -> c.Command:
    first = next((token.text.lower() for token in tokens(piece.text) if token.kind != "comment"), "")
    query = c.QueryText(piece.text, piece.offset, explain=first == "explain")
    if first == "select" and "set_config" in piece.text.lower():
        return _set_config(CommandReader(piece)) or query
    if first not in _RULES and not query.explain:
        return query
    reader = CommandReader(piece)
    reader.take()
    command = _explain_execute(reader) if query.explain else _RULES[first](reader)
    if command is not None and not reader.at_end:
        reader.fail()
    return command or query


def _begin(reader: CommandReader) -> c.Command:
    reader.accept_one("work", "transaction")
    return c.Begin(() if reader.at_end else _modes(reader), "BEGIN")


def _start(reader: CommandReader) -> c.Command:
    reader.expect("transaction")
    return c.Begin(() if reader.at_end else _modes(reader), "START TRANSACTION")


def _modes(reader: CommandReader, prefix: str = "") -> c.Assignments:
    modes = {}
    while True:
        if reader.accept("isolation"):
            reader.expect("level")
            level = reader.expect_one("serializable", "repeatable", "read")
            if level != "serializable":
                endings = ("read",) if level == "repeatable" else ("committed", "uncommitted")
                level += " " + reader.expect_one(*endings)
            modes["isolation"] = level
        elif reader.accept("read"):
            modes["read_only"] = "on" if reader.expect_one("only", "write") == "only" else "off"
        else:
            modes["deferrable"] = "off" if reader.accept("not") else "on"
            reader.expect("deferrable")
        if reader.at_end:
            return tuple((f"{prefix}transaction_{name}", value) for name, value in modes.items())
        reader.accept(",")


def _end(reader: CommandReader, *, commit: bool) -> c.Command:
    if reader.ahead() == "prepared":
        raise _no_two_phase_commit()
    reader.accept_one("work", "transaction")
    if not commit and reader.accept("to"):
        return c.RollbackTo(_name_after(reader, "savepoint"))
    chain = False
    if reader.accept("and"):
        chain = not reader.accept("no")
        reader.expect("chain")
    return c.End(commit, chain)


def _no_two_phase_commit() -> Refused:
    return Refused("prepared transactions are not supported", hint="The gateway is read-only; use COMMIT.")


def _name_after(reader: CommandReader, optional_word: str) -> str:
    if reader.ahead(1):
        reader.accept(optional_word)
    return reader.name()


def _setting_name(reader: CommandReader) -> str:
    for phrase, name in _PHRASES.items():
        if reader.accept(*phrase):
            return name
    parts = [reader.name()]
    while reader.accept("."):
        parts.append(reader.name())
    return ".".join(parts).lower()


def _set(reader: CommandReader) -> c.Command:
    if reader.ahead() == "constraints" and reader.ahead(1) not in ("=", "to", "."):
        raise Refused("SET CONSTRAINTS is not supported", hint="The gateway only reads: leave it out.")
    local = "SET LOCAL" if reader.accept("local") else None
    if reader.accept("session", "characteristics"):
        reader.expect("as", "transaction")
        return c.Set(_modes(reader, "default_"), local)
    if not local and reader.ahead(1) != "authorization":
        reader.accept("session")
    if reader.accept("transaction"):
        return c.Set(_modes(reader), "SET TRANSACTION")
    for phrase, name in _SET_PHRASES.items():
        if reader.ahead(len(phrase)) not in ("=", "to", ".") and reader.accept(*phrase):
            if name == "timezone" and reader.accept("local"):
                return c.Set(((name, None),), local)
            if name == "timezone" and reader.accept("interval"):
                return c.Set(((name, _zone_interval(reader)),), local)
            return c.Set(((name, _setting_value(reader, name)),), local)
    name = _setting_name(reader)
    reader.expect_one("=", "to")
    return c.Set(((name, _setting_value(reader, name)),), local)


def _zone_interval(reader: CommandReader) -> str:
    """The interval as `set_config` takes it. Under HOUR, a bare number is hours and all finer is dropped."""
    text = reader.string()
    if reader.accept("hour", "to", "minute"):
        unit, step = "minute", 60
    else:
        unit, step = ("hour", 3600) if reader.accept("hour") else ("second", 1)
    span = parse_interval(text, unit)
    seconds = int(span.microseconds / 10**6 / step) * step
    return f"INTERVAL '{text if span.months or span.days else seconds}'"


def _setting_value(reader: CommandReader, name: str) -> str | None:
    if reader.accept("default"):
        return None
    if reader.current.kind == "parameter":
        reader.fail(hint="SET takes no parameters. Use SELECT set_config(name, value, false).")
    values = reader.listed(reader.value)
    if name == "search_path":
        values = [v if _PLAIN_NAME.fullmatch(v) else '"' + v.replace('"', '""') + '"' for v in values]
    elif len(values) > 1 and name != "datestyle":
        raise InvalidSql(f"SET {name[:60]} takes only one argument", sqlstate="22023")
    return ", ".join(values)


def _reset(reader: CommandReader) -> c.Command:
    return c.ResetAll() if reader.accept("all") else c.Set(((_setting_name(reader), None),), tag="RESET")


def _set_config(reader: CommandReader) -> c.SetConfig | None:
    """A SELECT of nothing but calls that read and change settings; None for any other SELECT."""

    def argument() -> str | int | None:
        if reader.current.kind == "parameter" and len(reader.ahead()) <= 3 and int(reader.ahead()[1:]):
            return int(reader.take().text[1:])
        if reader.accept("null"):
            return None
        return reader.accept_one("true", "false") or reader.string()

    def cast_argument() -> str | int | None:
        value = argument()
        if reader.accept("::"):
            reader.expect_one("text", "varchar", "bool", "boolean")
        return value

    def call() -> c.SettingCall:
        reader.accept("pg_catalog", ".")
        function = reader.expect_one("set_config", "current_setting")
        arguments = tuple(reader.bracketed(cast_argument))
        if len(arguments) != (3 if function == "set_config" else 1):
            reader.fail()
        return c.SettingCall(reader.name() if reader.accept("as") else function, arguments)

    reader.take()
    try:
        calls = tuple(reader.listed(call))
    except InvalidSql:
        return None
    return c.SetConfig(calls) if reader.at_end and len(calls) <= 100 else None


def _discard(reader: CommandReader) -> c.Command:
    what = reader.expect_one("all", "plans", "sequences", "temp", "temporary")
    return c.Discard(what.removesuffix("orary").upper())


def _no_notifications(_: CommandReader) -> c.Command:
    raise Refused("LISTEN and NOTIFY are not supported", hint="The gateway only answers queries.")


def _unlisten(reader: CommandReader) -> c.Command:
    if not reader.accept("*"):
        reader.name()
    return c.Unlisten()


def _prepare(reader: CommandReader) -> c.Command:
    if reader.ahead() == "transaction" and reader.following.kind == "string":
        raise _no_two_phase_commit()
    name = reader.name()
    types = tuple(reader.bracketed(reader.fragment))
    reader.expect("as")
    return c.Prepare(name, types, reader.query())


def _execute(reader: CommandReader, explain: str = "") -> c.Command:
    name, arguments = reader.name(), tuple(reader.bracketed(reader.fragment))
    return c.Execute(name, arguments, explain, tuple(h.text for h in reader.hints))


def _explain_execute(reader: CommandReader) -> c.Command | None:
    words = ["EXPLAIN"]
    if reader.accept("("):
        while not reader.at_end and reader.ahead() != ")":
            words.append(reader.take().text)
        if not reader.accept(")"):
            return None
        words = [words[0], "(", *words[1:], ")"]
    while word := reader.accept_one("analyze", "analyse", "verbose"):
        words.append(word)
    return _execute(reader, " ".join(words)) if reader.accept("execute") else None


def _deallocate(reader: CommandReader) -> c.Command:
    if reader.accept("all") or reader.accept("prepare", "all"):
        return c.Deallocate(None)
    return c.Deallocate(_name_after(reader, "prepare"))


def _declare(reader: CommandReader) -> c.Command:
    name = reader.name()
    options = set()
    while word := reader.accept_one("binary", "asensitive", "insensitive", "scroll", "no"):
        options.add(word)
        if word == "no":
            reader.expect("scroll")
    if {"scroll", "no"} <= options:
        raise InvalidSql("cannot specify both SCROLL and NO SCROLL", sqlstate="42P11")
    reader.expect("cursor")
    hold = reader.accept("with", "hold")
    if not hold:
        reader.accept("without", "hold")
    reader.expect("for")
    return c.Declare(name, reader.query(), hold, scroll="no" not in options, binary="binary" in options)


def _fetch(reader: CommandReader, *, move: bool) -> c.Command:
    motion: Literal["step", "absolute", "relative"] = "step"
    count = 1
    if reader.ahead(1):  # a lone word is the cursor's name, even "next"
        word = reader.accept_one(
            "next", "prior", "first", "last", "absolute", "relative", "forward", "backward"
        )
        if word in ("first", "last"):
            motion = "absolute"
        elif word in ("absolute", "relative"):
            motion, count = "absolute" if word == "absolute" else "relative", reader.integer()
        elif word not in ("next", "prior"):
            if reader.accept("all"):
                count = ALL_ROWS
            elif reader.current.kind in ("number", "symbol"):
                count = reader.integer()
        if word in ("prior", "last", "backward"):
            count = -count
        reader.accept_one("from", "in")
    return c.Fetch(reader.name(), "relative" if motion == "step" and count == 0 else motion, count, move)


_RULES: dict[str, Callable[[CommandReader], c.Command | None]] = {
    "begin": _begin,
    "start": _start,
    "commit": lambda reader: _end(reader, commit=True),
    "end": lambda reader: _end(reader, commit=True),
    "rollback": lambda reader: _end(reader, commit=False),
    "abort": lambda reader: _end(reader, commit=False),
    "savepoint": lambda reader: c.Savepoint(reader.name()),
    "release": lambda reader: c.ReleaseSavepoint(_name_after(reader, "savepoint")),
    "set": _set,
    "reset": _reset,
    "show": lambda reader: c.Show(None if reader.accept("all") else _setting_name(reader)),
    "discard": _discard,
    "listen": _no_notifications,
    "notify": _no_notifications,
    "unlisten": _unlisten,
    "prepare": _prepare,
    "execute": _execute,
    "deallocate": _deallocate,
    "declare": _declare,
    "fetch": lambda reader: _fetch(reader, move=False),
    "move": lambda reader: _fetch(reader, move=True),
    "close": lambda reader: c.Close(None if reader.accept("all") else reader.name()),
    "copy": parse_copy,
    "create": parse_create,
    "drop": parse_drop,
}
