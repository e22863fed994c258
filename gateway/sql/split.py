"""Cuts a script into statements, by PostgreSQL's rules for quotes and comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gateway.errors import InvalidSql, TooLarge

MAX_STATEMENTS = 10_000
MAX_SCRIPT_CHARACTERS = 2**19
_SPACE = " \t\n\r\f\v"

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_TOKEN = re.compile(
    rf"""[ \t\n\r\f\v]*+(?:
        (?P<comment>--[^\n\r]*)
      | (?P<block>/\*)
      | (?P<string>[eE]'[^'\\]*+(?:(?:\\.|'')[^'\\]*+)*'(?!') | '[^']*+(?:''[^']*+)*'(?!'))
      | (?P<quoted>"[^"]*+(?:""[^"]*+)*"(?!"))
      | (?P<unclosed>[eE]?'|")
      | (?P<dollar>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$)
      | (?P<parameter>\$[0-9]+)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<word>[{_LETTER}][{_LETTER}0-9$]*)
      | (?P<symbol>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    kind: str  # comment, string, quoted, parameter, number, word or symbol
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_hint(self) -> bool:
        return self.kind == "comment" and self.text.startswith("/*+")


class Piece(NamedTuple):
    """One statement with its comments, and how many characters of the script precede it."""

    text: str
    offset: int


def tokens(text: str) -> Iterator[Token]:
    at = 0
    while match := _TOKEN.match(text, at):
        kind = str(match.lastgroup)
        start, at = match.span(kind)
        if kind == "block":
            kind, at = "comment", _end_of_comment(text, start)
        elif kind == "dollar":
            closing = text.find(text[start:at], at)
            if closing < 0:
                raise _unterminated("dollar-quoted string", start)
            kind, at = "string", closing + at - start
        elif kind == "unclosed":
            raise _unterminated("quoted identifier" if text[start] == '"' else "quoted string", start)
        yield Token(kind, text[start:at], start)


def split(script: str) -> list[Piece]:
    """The statements that are not empty. A hint after the last one belongs to it.

    >>> split("SELECT ';'; ; /*+ epsilon(1) */ SELECT 2")
    [Piece(text="SELECT ';'", offset=0), Piece(text='/*+ epsilon(1) */ SELECT 2', offset=14)]
    """
    if len(script) > MAX_SCRIPT_CHARACTERS:
        raise TooLarge(
            f"the SQL text is longer than {MAX_SCRIPT_CHARACTERS:,} characters",
            hint="Send its statements one at a time, and long lists as array parameters.",
        )
    body = script.rstrip(_SPACE).removesuffix(";").rstrip(_SPACE)
    if body[:1].isalpha() and ";" not in body:
        return [Piece(body, 0)]

    pieces: list[Piece] = []
    start: int | None = None
    end, has_code = 0, False
    loose_hints: list[str] = []
    for token in tokens(script):
        if token.text != ";":
            start, end = token.start if start is None else start, token.end
            if token.kind != "comment":
                has_code = True
                loose_hints.clear()
            elif token.is_hint and not has_code:
                loose_hints.append(token.text)
        elif has_code and start is not None:
            pieces.append(Piece(script[start:end], start))
            start, has_code = None, False
            if len(pieces) > MAX_STATEMENTS:
                break
        elif loose_hints:
            raise InvalidSql(
                "this hint belongs to no statement", hint="Put it after SELECT.", position=token.start + 1
            )
        else:
            start = None
    if has_code and start is not None:
        pieces.append(Piece(script[start:end], start))
    elif pieces and loose_hints:
        pieces[-1] = Piece("\n".join([pieces[-1].text, *loose_hints]), pieces[-1].offset)
    if len(pieces) > MAX_STATEMENTS:
        raise TooLarge(f"a script may hold at most {MAX_STATEMENTS:,} statements", hint="Send it in parts.")
    return pieces


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark.group() == "/*" else -1
        if depth == 0:
            return mark.end()
    raise _unterminated("/* comment", start)


def _unterminated(what: str, start: int) -> InvalidSql:
    return InvalidSql(f"unterminated {what}", position=start + 1)
