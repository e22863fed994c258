"""LIKE, SIMILAR TO and POSIX patterns, rewritten in the part of RE2's syntax that has the same meaning."""

from __future__ import annotations

import re
import string
from dataclasses import dataclass
from enum import Enum

from adapters.notation import BadNotation

MAX_PATTERN = 1000  # characters, and also atoms once repetitions are written out
MAX_REPLACEMENT = 100
_MAX_GROUP_DEPTH = 30
_MAX_REPEAT = 255

_CLASSES = {
    "alpha": "A-Za-z", "digit": "0-9", "alnum": "0-9A-Za-z", "upper": "A-Z", "lower": "a-z",
    "space": r"\t-\r ", "blank": r"\t ", "xdigit": "0-9A-Fa-f", "punct": r"!-/:-@\[-`{-~",
    "word": "0-9A-Za-z_", "print": " -~", "graph": "!-~", "cntrl": r"\x00-\x1f\x7f",
}  # fmt: skip
_SHORTHANDS = {"d": "digit", "s": "space", "w": "word"}
_CONTROLS = {
    "a": "\a",
    "b": "\b",
    "B": "\\",
    "e": "\x1b",
    "f": "\f",
    "n": "\n",
    "r": "\r",
    "t": "\t",
    "v": "\v",
}
_ANCHORS = {"^": "^", "$": "$", r"\A": "^", r"\Z": "$", r"\y": r"\b"}
_REPEAT = re.compile(r"([*+?]|\{([0-9]{1,9})(,([0-9]{0,9}))?\})(\?)?")
_OPEN_REPEAT = re.compile(r"[*+?]|\{[0-9]")
_NAMED_CLASS = re.compile(r"\[:([a-z]*):\]")


class Wildcard(Enum):
    ONE = "_"
    MANY = "%"


@dataclass(frozen=True, slots=True)
class Regex:
    text: str
    groups: int
    one_reading: bool  # whether the first match that RE2 finds is the longest, which PostgreSQL takes
    may_be_empty: bool  # exact only with one reading
    loose: int = 0  # its parts that can match in several ways, each of which can double RE2's states


def like_parts(pattern: str, escape: str) -> list[str | Wildcard]:
    _check(pattern, escape)
    parts: list[str | Wildcard] = []
    characters = iter(pattern)
    for character in characters:
        if character != escape:
            parts.append(Wildcard(character) if character in "_%" else character)
        elif escaped := next(characters, ""):
            parts.append(escaped)
        else:
            raise BadNotation("LIKE pattern must not end with escape character", "22025")
    return parts


def like_regex(parts: list[str | Wildcard]) -> str:
    body = "".join(_plain(p) if isinstance(p, str) else "." if p is Wildcard.ONE else ".*" for p in parts)
    return f"(?s)^(?:{body})$"


def similar_regex(pattern: str, escape: str) -> Regex:
    _check(pattern, escape)
    body, in_brackets = "", False
    characters = iter(re.findall(r"\[:[a-z]+:\]|\[\^?\]|.", pattern, re.DOTALL))
    for character in characters:
        if character == escape:
            escaped = next(characters, "")
            if escaped in ("", '"'):
                raise BadNotation("this use of the escape character is not supported in SIMILAR TO")
            body += "\\" + escaped
        elif in_brackets:
            body += character.replace("\\", "\\\\")
            in_brackets = character != "]"
        else:
            body += {"%": ".*", "_": "."}.get(character) or "\\" * (character in "\\.^$") + character
            in_brackets = character[0] == "[" and ":" not in character
    return regex(f"^(?:{body})$")


def regex(pattern: str, flags: str = "") -> Regex:
    r"""
    >>> regex(r"\ya\d+", "i").text
    '(?s)\\b[Aa][0-9]+'
    >>> [regex(it).loose for it in ("abc", "a|b|c", r"^\w+@[a-z]+$", "a?b*", "(a|b.){3}")]
    [0, 2, 2, 2, 6]
    """
    _check(pattern, "")
    if set(flags) - set("ic"):
        raise BadNotation(
            f'the regular expression flags "{flags[:20]}" are not supported', hint="Use i or c."
        )
    if pattern.startswith("(?i)"):
        pattern, flags = pattern[4:], "i"
    reader = _Reader(pattern, blind=flags.endswith("i"))
    text, size = reader.choices(0)
    if reader.rest:
        raise _invalid("parentheses () not balanced")
    if size > MAX_PATTERN:
        raise _invalid("regular expression is too complex")
    return Regex(f"(?s){text}", reader.groups, reader.one_reading, reader.may_be_empty, reader.loose)


def extracting_regex(pattern: str, flags: str = "") -> Regex:
    """A pattern whose matched text is used, and not only the fact that it matched."""
    found = regex(pattern, flags)
    if not found.one_reading:
        raise BadNotation(
            "a pattern that extracts or replaces text cannot have |, a lazy quantifier or a repeated group",
            hint="Use character classes, as in '[^,]*', or CASE with ~.",
        )
    return found


def replacing_regex(pattern: str, replacement: str, flags: str) -> tuple[Regex, str]:
    found = extracting_regex(pattern, flags.replace("g", ""))
    if len(replacement) > MAX_REPLACEMENT:
        raise BadNotation(f"a replacement can have at most {MAX_REPLACEMENT} characters", "54000")
    if "g" in flags and found.may_be_empty:
        raise BadNotation(
            "a pattern that matches empty text cannot be replaced globally", hint="Use + for *."
        )

    def rewritten(match: re.Match[str]) -> str:
        if match[1] and match[1] in "123456789":
            return match[0] if int(match[1]) <= found.groups else ""
        return {"&": r"\0", "\\": r"\\"}.get(match[1], r"\\" + match[1])

    return found, re.sub(r"\\(.?)", rewritten, replacement, flags=re.DOTALL)


def _check(pattern: str, escape: str) -> None:
    if len(escape) > 1:
        raise BadNotation("invalid escape string", "22025", "Escape string must be empty or one character.")
    if len(pattern) > MAX_PATTERN:
        raise BadNotation(f"a pattern can have at most {MAX_PATTERN:,} characters", "54000")


def _invalid(cause: str) -> BadNotation:
    return BadNotation(f"invalid regular expression: {cause}", "2201B")


def _unsupported(what: str) -> BadNotation:
    return BadNotation(f"{what} is not supported in a regular expression")


def _plain(character: str) -> str:
    return character if character.isascii() and character.isalnum() else f"\\x{{{ord(character):x}}}"


class _Reader:
    """Translates a POSIX pattern. Each part is returned as RE2's text and its number of atoms."""

    def __init__(self, pattern: str, *, blind: bool) -> None:
        self.rest = pattern
        self.groups = self.loose = 0
        self.one_reading = True
        self.may_be_empty = True
        self._blind = blind

    def _take(self, length: int = 1) -> str:
        taken, self.rest = self.rest[:length], self.rest[length:]
        return taken

    def _accept(self, text: str) -> bool:
        return self.rest.startswith(text) and bool(self._take(len(text)))

    def choices(self, depth: int) -> tuple[str, int]:
        if depth > _MAX_GROUP_DEPTH:
            raise _invalid("regular expression is too complex")
        text, size, bars = "", 0, 0
        while self.rest and self.rest[0] != ")":
            if self._accept("|"):
                part, atoms, self.one_reading, bars = "|", 1, False, bars + 1
            elif anchor := next((name for name in _ANCHORS if self._accept(name)), None):
                part, atoms = _ANCHORS[anchor], 1
            else:
                before = self.loose
                atom, once = self._atom(depth)
                part, atoms = self._repeated(atom, once)
                self.loose = before + max(self.loose - before, part != atom) * (atoms // once)
            text, size = text + part, size + atoms
        self.loose += bars.bit_length()  # eight branches are as three choices of two
        return text, max(size, 1)

    def _atom(self, depth: int) -> tuple[str, int]:
        if _OPEN_REPEAT.match(self.rest):
            raise _invalid("quantifier operand invalid")
        if self._accept("("):
            opening = "(?:" if self._accept("?:") else "("
            if opening == "(" and self.rest.startswith("?"):
                raise _unsupported(f'"({self.rest[:2]}"')
            self.groups += opening == "("
            text, size = self.choices(depth + 1)
            if not self._accept(")"):
                raise _invalid("parentheses () not balanced")
            return f"{opening}{text})", size
        if found := self._class():
            self.loose += 1
            return found, 1
        character = self._character()
        if self._blind and character in string.ascii_letters:
            return f"[{character.upper()}{character.lower()}]", 1
        return _plain(character), 1

    def _class(self) -> str | None:
        if self._accept("["):
            return self._brackets()
        if self._accept("."):
            return "."
        for letter, name in _SHORTHANDS.items():
            for spelled, negation in ((letter, ""), (letter.upper(), "^")):
                if self._accept("\\" + spelled):
                    return f"[{negation}{_CLASSES[name]}]"
        return None

    def _repeated(self, atom: str, size: int) -> tuple[str, int]:
        repeat = _REPEAT.match(self.rest)
        if repeat is None:
            if _OPEN_REPEAT.match(self.rest):
                raise _invalid("invalid repetition count(s)")
            self.may_be_empty &= atom.startswith("(")
            return atom, size
        self._take(repeat.end())
        least, most = int(repeat[2] or 0), int(repeat[4] or repeat[2] or 1)
        if not least <= most <= _MAX_REPEAT:
            raise _invalid("invalid repetition count(s)")
        self.one_reading &= not (repeat[5] or atom.startswith("("))
        self.may_be_empty &= least == 0 and repeat[1] != "+"
        counts = f"{{{least},{most if repeat[4] or not repeat[3] else ''}}}" if repeat[2] else repeat[1]
        return atom + counts, size * max(most, 1)

    def _character(self) -> str:
        character = self._take()
        if character != "\\":
            return character
        if code := re.match(r"u([0-9A-Ca-c][0-9A-Fa-f]{3})", self.rest):
            self._take(5)
            return chr(int(code[1], 16))
        escaped = self._take()
        if escaped in _CONTROLS:
            return _CONTROLS[escaped]
        if escaped and escaped in "0123456789cmMuUxYDSW":
            raise _unsupported(f'"\\{escaped}"')
        if not escaped or escaped in string.ascii_letters:
            raise _invalid("invalid escape \\ sequence")
        return escaped

    def _brackets(self) -> str:
        negation, text = "^" * self._accept("^"), ""
        while not (text and self._accept("]")):
            if not self.rest:
                raise _invalid("brackets [] not balanced")
            if name := self._class_name():
                if re.match(r"-[^\]]", self.rest):
                    raise _invalid("invalid character range")
                text += _CLASSES["alpha" if self._blind and name in ("upper", "lower") else name]
            else:
                text += self._range()
        return f"[{negation}{text}]"

    def _class_name(self) -> str | None:
        if named := _NAMED_CLASS.match(self.rest):
            if named[1] not in _CLASSES:
                raise _invalid("invalid character class")
            self._take(named.end())
            return named[1]
        if self.rest[:2] in ("[:", "[.", "[="):
            raise _unsupported(f'"{self.rest[:2]}"')
        return next((name for letter, name in _SHORTHANDS.items() if self._accept("\\" + letter)), None)

    def _range(self) -> str:
        low = high = self._character()
        if re.match(r"-[^\]]", self.rest):
            self._take()
            high = "" if self._class_name() else self._character()
            if high < low or re.match(r"-[^\]]", self.rest):
                raise _invalid("invalid character range")
        others = (c.swapcase() for c in string.ascii_letters if self._blind and low <= c <= high)
        return _plain(low) + (f"-{_plain(high)}" if high != low else "") + "".join(others)
