"""The parts that session statements are made of: names, strings, numbers, and the queries inside them."""

from __future__ import annotations

from typing import NoReturn

from gateway.errors import InvalidSql
from gateway.sql.cursor import Cursor
from gateway.sql.lexer import Token, tokens, unquoted
from gateway.sql.split import Piece
from gateway.sql.syntax.tokens import QUERY_WORDS, fold_case
from gateway.sql.utility.commands import QueryText
from gateway.sql.views import shortened


class CommandReader(Cursor[Token]):
    def __init__(self, piece: Piece) -> None:
        every = list(tokens(piece.text))
        code = [token for token in every if token.kind != "comment"]
        super().__init__(code, [token.text.lower() for token in code], Token("end", "", len(piece.text)))
        self._piece = piece
        self.hints = [token for token in every if token.is_hint]

    @property
    def at_end(self) -> bool:
        return not self.ahead()

    def fail(self, *, hint: str | None = None) -> NoReturn:
        where = "at end of input" if self.at_end else f'at or near "{self.current.text[:60]}"'
        raise InvalidSql(
            f"syntax error {where}", position=self._piece.offset + self.current.start + 1, hint=hint
        )

    def name(self) -> str:
        kind, text, _ = self.current
        if kind not in ("word", "quoted") or text in ('""', 'u&""', 'U&""'):
            self.fail()
        token = self.take()
        name = fold_case(text) if kind == "word" else unquoted(token, self._piece.offset)
        return shortened(name)

    def string(self) -> str:
        return unquoted(self.take(), self._piece.offset) if self.current.kind == "string" else self.fail()

    def integer(self) -> int:
        sign = -1 if self.accept_one("-", "+") == "-" else 1
        kind, text, _ = self.current
        if kind != "number" or not text.isdigit() or len(text) > 18:
            self.fail()
        return sign * int(self.take().text)

    def value(self) -> str:
        """A string, a name or a signed number, as text."""
        if self.current.kind in ("word", "quoted"):
            return self.name()
        if self.current.kind == "string":
            return self.string()
        sign = "-" if self.accept_one("-", "+") == "-" else ""
        return sign + self.take().text if self.current.kind == "number" else self.fail()

    def fragment(self) -> str:
        """The text up to the next comma or closing bracket at this depth."""
        start, end = self._skip_to(",", ")", "]")
        return self._piece.text[start:end]

    def query(self) -> QueryText:
        """The query that runs to a closing parenthesis or the end, with the hints written around it."""
        if self.ahead() not in (*QUERY_WORDS, "("):
            self.fail()
        start, end = self._skip_to(")")
        outside = [hint.text for hint in self.hints if not start <= hint.start < end]
        return QueryText("\n".join([self._piece.text[start:end], *outside]), self._piece.offset + start)

    def _skip_to(self, *stops: str) -> tuple[int, int]:
        first, depth = self._index, 0
        while not self.at_end and (depth or self.ahead() not in stops):
            text = self.take().text
            depth += (text in ("(", "[")) - (text in (")", "]"))
        if self._index == first:
            self.fail()
        return self._tokens[first].start, self.previous.end
