"""Cuts a script into statements."""

from __future__ import annotations

from typing import NamedTuple

from gateway.errors import InvalidSql, TooLarge
from gateway.sql.lexer import tokens

MAX_STATEMENTS = 10_000
MAX_SCRIPT_CHARACTERS = 2**19
_SPACE = " \t\n\r\f\v"


class Piece(NamedTuple):
    """One statement with its comments, and how many characters of the script precede it."""

    text: str
    offset: int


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
