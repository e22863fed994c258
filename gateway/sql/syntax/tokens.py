"""A statement's tokens, cut where PostgreSQL cuts them and checked against the limits."""

from __future__ import annotations

import re
from typing import ClassVar

from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from gateway.errors import InvalidSql, TooComplex, TooLarge

MAX_CHARACTERS = 262_144
MAX_TOKENS = 50_000
MAX_NESTING = 50  # of parentheses and brackets
MAX_JOINS = 64

RESERVED = frozenset(
    """all analyse analyze and any array as asc asymmetric both case cast check collate column constraint
    create current_catalog current_date current_role current_time current_timestamp current_user default
    deferrable desc distinct do else end except false fetch for foreign from grant group having in initially
    intersect into lateral leading limit localtime localtimestamp not null offset on only or order placing
    primary references returning select session_user some symmetric table then to trailing true union unique
    user using variadic when where window with""".split()  # noqa: SIM905
)
# These may name a function, but not a column or a table.
FUNCTION_WORDS = frozenset(
    """authorization binary collation concurrently cross current_schema freeze full ilike inner is isnull join
    left like natural notnull outer overlaps right similar tablesample verbose""".split()  # noqa: SIM905
)
_CLAUSE_WORDS = {"between", "cube", "filter", "first", "next", "ordinality", "over", "range", "recursive"}
_CLAUSE_WORDS |= {"rollup", "row", "rows", "unnest", "values"}
_PHRASES = {
    ("group", "by"): TokenType.GROUP_BY,
    ("order", "by"): TokenType.ORDER_BY,
    ("partition", "by"): TokenType.PARTITION_BY,
    ("grouping", "sets"): TokenType.GROUPING_SETS,
}
_STRINGS = {TokenType.STRING, TokenType.BYTE_STRING, TokenType.HEREDOC_STRING, TokenType.NATIONAL_STRING}
_QUOTED = _STRINGS | {TokenType.IDENTIFIER, TokenType.BIT_STRING, TokenType.HEX_STRING}
_QUOTED |= {TokenType.UNICODE_STRING, TokenType.RAW_STRING}
_OPERATOR_CHARACTERS = frozenset("+-*/<>=~!@#%^&|`?")
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_WORD = re.compile(r"[A-Za-z_\x80-\U0010ffff][A-Za-z_0-9$\x80-\U0010ffff]*")
_UNENCODABLE = re.compile("[\0\ud800-\udfff]")
_CONTINUATION = re.compile(r"[ \t]*[\n\r]\s*")
_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


class _Tokenizer(Postgres.Tokenizer):
    """Knows PostgreSQL's keywords alone, so that `qualify`, `pivot` and the like stay names."""

    COMMANDS: ClassVar[set[TokenType]] = set()
    KEYWORDS: ClassVar[dict[str, TokenType]] = {
        text: kind
        for text, kind in Postgres.Tokenizer.KEYWORDS.items()
        if text == "::" or text.lower() in RESERVED | FUNCTION_WORDS | _CLAUSE_WORDS
    }


def fold_case(text: str) -> str:
    """Lower case under the "C" collation, which changes ASCII letters only."""
    return text.lower() if text.isascii() else text.translate(_LOWER)


def spelling(token: Token) -> str:
    """A keyword, bare name or symbol in lower case; empty for anything quoted, and at the end."""
    return "" if not token or token.token_type in _QUOTED else fold_case(token.text)


def is_word(token: Token) -> bool:
    return _WORD.fullmatch(spelling(token)) is not None


def syntax_error(sql: str, token: Token | None, hint: str | None = None) -> InvalidSql:
    if not token:
        return InvalidSql("syntax error at end of input", position=len(sql) + 1, hint=hint)
    source = sql[token.start : token.end + 1].split()
    text = "".join(c if c.isprintable() else "?" for c in " ".join(source)[:60])
    return InvalidSql(f'syntax error at or near "{text}"', position=token.start + 1, hint=hint)


def check_encodable(text: str) -> None:
    if _UNENCODABLE.search(text):
        raise InvalidSql(
            'invalid byte sequence for encoding "UTF8"',
            sqlstate="22021",
            hint="Text cannot hold a NUL or half of a surrogate pair.",
        )


def tokenize(sql: str) -> list[Token]:
    if len(sql) > MAX_CHARACTERS:
        raise TooLarge(f"the statement is longer than {MAX_CHARACTERS:,} characters", hint="Shorten it.")
    check_encodable(sql)
    tokenizer = _Tokenizer(dialect=Postgres())
    try:
        raw = tokenizer.tokenize(sql)
    except TokenError:
        start = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        raise InvalidSql(
            "unterminated or malformed quoted string, quoted identifier or comment",
            position=len(sql) - len(sql[start:].lstrip()) + 1,
        ) from None
    if len(raw) > MAX_TOKENS:
        raise TooLarge(f"the statement has more than {MAX_TOKENS:,} tokens", hint="Shorten it.")
    tokens = [part for token in _joined(sql, raw) for part in _checked(sql, token)]
    _check_shape(tokens)
    return tokens


def _joined(sql: str, raw: list[Token]) -> list[Token]:
    """Join what is one token to PostgreSQL: operators, `.5`, `GROUP BY` and strings on following lines."""
    tokens: list[Token] = []
    for token in raw:
        token.comments = []
        text = spelling(token)
        if text in _OPERATOR_CHARACTERS:
            token.token_type = TokenType.OPERATOR
        elif token.token_type in _STRINGS:
            token.token_type = TokenType.STRING
        if tokens and (joint := _joint(sql, tokens[-1], token, text)):
            tokens[-1].token_type, tokens[-1].text = joint
            tokens[-1].end = token.end
        else:
            tokens.append(token)
    return tokens


def _joint(sql: str, last: Token, token: Token, text: str) -> tuple[TokenType, str] | None:
    kinds = (last.token_type, token.token_type)
    if last.end + 1 == token.start and kinds in (
        (TokenType.OPERATOR, TokenType.OPERATOR),
        (TokenType.DOT, TokenType.NUMBER),
    ):
        return token.token_type, last.text + token.text
    if text in ("by", "sets") and (phrase := _PHRASES.get((spelling(last), text))):
        return phrase, f"{last.text} {token.text}"
    if kinds == (TokenType.STRING, TokenType.STRING):
        plain = sql[last.start] == sql[token.start] == "'"
        if plain and _CONTINUATION.fullmatch(sql, last.end + 1, token.start):
            return TokenType.STRING, last.text + token.text
    return None


def _checked(sql: str, token: Token) -> list[Token]:
    kind = token.token_type
    if kind is TokenType.OPERATOR:
        return _operators(token)
    if kind is TokenType.STRING:
        check_encodable(token.text)
    elif kind is TokenType.IDENTIFIER and not token.text:
        raise InvalidSql("zero-length delimited identifier", position=token.start + 1)
    elif (kind is TokenType.NUMBER or sql[token.start] in "0123456789") and (
        not _NUMBER.fullmatch(sql, token.start, token.end + 1) or _WORD.match(sql, token.end + 1)
    ):
        raise InvalidSql("trailing junk after numeric literal", position=token.start + 1)
    return [token]


def _operators(run: Token) -> list[Token]:
    """`a<-1` holds two operators: only one with an unusual character may end in a sign."""
    head = run.text if set(run.text) & set("~!@#%^&|`?") else run.text.rstrip("+-")
    tokens, start = [], run.start
    for text in filter(None, [head, *run.text[len(head) :]]):
        kind = TokenType.STAR if text == "*" else TokenType.OPERATOR
        tokens.append(Token(kind, text, run.line, run.col, start, start + len(text) - 1))
        start += len(text)
    return tokens


def _check_shape(tokens: list[Token]) -> None:
    depth = joins = 0
    for token in tokens:
        kind = token.token_type
        depth += kind in (TokenType.L_PAREN, TokenType.L_BRACKET)
        depth -= kind in (TokenType.R_PAREN, TokenType.R_BRACKET)
        joins += kind is TokenType.JOIN
        if depth > MAX_NESTING:
            raise TooComplex(
                f"parentheses are nested more than {MAX_NESTING} deep",
                position=token.start + 1,
                hint="Name the inner parts with WITH.",
            )
        if joins > MAX_JOINS:
            raise TooComplex(f"the statement has more than {MAX_JOINS} joins", position=token.start + 1)
