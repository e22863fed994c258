"""A cursor over one statement's tokens."""

from __future__ import annotations

from collections.abc import Callable
from string import ascii_lowercase, ascii_uppercase
from typing import TypeVar

from gateway.errors import InvalidSql
from gateway.sql.lexer import Token, tokens, unquoted
from gateway.sql.split import Piece
from gateway.sql.utility.commands import Query

T = TypeVar("T")

_NAME_BYTES = 63  # PostgreSQL cuts longer names
_FOLD = str.maketrans(ascii_uppercase, ascii_lowercase)
_QUERY_STARTS = ("select", "with", "values", "table", "(")


class Reader:
    def __init__(self, piece: Piece) -> None:
        self._piece = piece
        every = list(tokens(piece.text))
        self.hints = [token for token in every if token.is_hint]
        self._tokens = [token for token in every if token.kind != "comment"]
        self._end = Token("end", "", len(piece.text))
        self._at = 0

    def peek(self, ahead: int = 0) -> Token:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else self._end

    def take(self) -> Token:
        token = self.peek()
        if token is self._end:
            raise self.syntax_error()
        self._at += 1
        return token

    def sees(self, *words: str) -> bool:
        """Whether these keywords or symbols come next, in this order."""
        return all(self.peek(ahead).text.lower() == word for ahead, word in enumerate(words))

    def accept(self, *words: str) -> bool:
        found = self.sees(*words)
        self._at += len(words) * found
        return found

    def accept_any(self, *words: str) -> str | None:
        return self.take().text.lower() if self.peek().text.lower() in words else None

    def expect(self, *words: str) -> None:
        for word in words:
            self.expect_any(word)

    def expect_any(self, *words: str) -> str:
        word = self.accept_any(*words)
        if word is None:
            raise self.syntax_error()
        return word

    @property
    def at_end(self) -> bool:
        return self._at >= len(self._tokens)

    def syntax_error(self) -> InvalidSql:
        token = self.peek()
        where = "at end of input" if self.at_end else f'at or near "{token.text[:60]}"'
        return InvalidSql(f"syntax error {where}", position=self._piece.offset + token.start + 1)

    def name(self) -> str:
        kind, text, _ = token = self.peek()
        if kind not in ("word", "quoted") or text in ('""', 'u&""', 'U&""'):
            raise self.syntax_error()
        self._at += 1
        name = text.translate(_FOLD) if kind == "word" else unquoted(token, self._piece.offset)
        return name.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore")

    def string(self) -> str:
        if self.peek().kind != "string":
            raise self.syntax_error()
        return unquoted(self.take(), self._piece.offset)

    def number(self) -> str:
        sign = self.accept_any("-", "+")
        if self.peek().kind != "number":
            raise self.syntax_error()
        return ("-" if sign == "-" else "") + self.take().text

    def integer(self) -> int:
        sign = -1 if self.accept_any("-", "+") == "-" else 1
        kind, text, _ = self.peek()
        if kind != "number" or not text.isdigit() or len(text) > 18:
            raise self.syntax_error()
        return sign * int(self.take().text)

    def value(self) -> str:
        """A string, a name or a number, as text."""
        kind = self.peek().kind
        return (
            self.string()
            if kind == "string"
            else self.name()
            if kind in ("word", "quoted")
            else self.number()
        )

    def list_of(self, read: Callable[[], T]) -> tuple[T, ...]:
        items = [read()]
        while self.accept(","):
            items.append(read())
        return tuple(items)

    def bracketed(self, read: Callable[[], T]) -> tuple[T, ...]:
        """A list in parentheses, or nothing."""
        if not self.accept("("):
            return ()
        items = self.list_of(read)
        self.expect(")")
        return items

    def fragment(self) -> str:
        """The text up to the next comma or closing bracket at this depth."""
        start, end = self._skip_to(",", ")", "]")
        return self._piece.text[start:end]

    def query(self) -> Query:
        """The query that runs to a closing parenthesis or the end, with the hints written around it."""
        if self.peek().text.lower() not in _QUERY_STARTS:
            raise self.syntax_error()
        start, end = self._skip_to(")")
        outside = [hint.text for hint in self.hints if not start <= hint.start < end]
        return Query("\n".join([self._piece.text[start:end], *outside]), self._piece.offset + start)

    def _skip_to(self, *stops: str) -> tuple[int, int]:
        first, depth = self._at, 0
        while not self.at_end and (depth or self.peek().text not in stops):
            text = self.take().text
            depth += (text in ("(", "[")) - (text in (")", "]"))
        if self._at == first:
            raise self.syntax_error()
        return self._tokens[first].start, self._tokens[self._at - 1].end
