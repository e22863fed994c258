"""Text functions and patterns, under the "C" collation: only ASCII letters have a case."""

from __future__ import annotations

from string import ascii_lowercase, ascii_uppercase

from adapters.duckdb.scalars.base import Rule, constant, fitted, function, let, only, quoted
from adapters.limits import MAX_PADDING, MAX_TEXT_BYTES
from adapters.notation import patterns
from adapters.tree import Call

_FAR = 2**31  # beyond the end of any text, and within what DuckDB takes as an offset
_TO_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


def _capped(text: str) -> str:
    return only(text, f"strlen({{0}}) <= {MAX_TEXT_BYTES}")


def _near(offset: str) -> str:
    return let(
        lambda n: f"CASE WHEN {n} > {_FAR} THEN {_FAR} WHEN {n} < -{_FAR} THEN -{_FAR} ELSE {n} END", offset
    )


def _recased(name: str, text: str) -> str:
    old, new = (ascii_uppercase, ascii_lowercase)[:: 1 if name == "lower" else -1]
    return let(
        lambda s: (
            f"CASE WHEN strlen({s}) = length({s}) THEN {name}({s}) ELSE translate({s}, '{old}', '{new}') END"
        ),
        text,
    )


def _initcap(_: Call, text: str) -> str:
    word = "CASE WHEN regexp_matches(w, '^[0-9A-Za-z]') THEN upper(w[1]) || lower(w[2:]) ELSE w END"
    words = f"list_transform(regexp_extract_all({text}, '[0-9A-Za-z]+|[^0-9A-Za-z]+'), lambda w: {word})"
    return _joined(words)


def _joined(texts: str) -> str:
    return let(lambda t: f"CASE WHEN len({t}) = 0 THEN '' ELSE list_aggr({t}, 'string_agg', '') END", texts)


def _concat(_: Call, *texts: str) -> str:
    def body(*parts: str) -> str:
        if len(parts) <= 8:
            return f"({' || '.join(parts)})"
        return f"({body(*parts[: len(parts) // 2])} || {body(*parts[len(parts) // 2 :])})"

    return _capped(body(*texts))


def _substring(_: Call, text: str, start: str, length: str | None = None) -> str:
    if length is None:
        return f"substring({text}, {let(lambda n: f'CASE WHEN {n} < 1 THEN 1 ELSE {n} END', _near(start))})"

    def body(s: str, first: str, count: str) -> str:
        end = f"{first} + {count}"
        kept = f"CASE WHEN {first} >= 1 THEN {count} WHEN {end} < 1 THEN 0 ELSE {end} - 1 END"
        return f"substring({s}, CASE WHEN {first} < 1 THEN 1 ELSE {first} END, {kept})"

    return let(
        body, text, f"CAST({_near(start)} AS BIGINT)", f"CAST({_near(only(length, '{0} >= 0'))} AS BIGINT)"
    )


def _replace(_: Call, *operands: str) -> str:
    def body(s: str, old: str, new: str) -> str:
        removed = f"(strlen({s}) - strlen(replace({s}, {old}, '')))"
        growth = f"CAST(strlen({new}) - strlen({old}) AS DOUBLE)"
        size = f"strlen({s}) + {removed} // greatest(strlen({old}), 1) * {growth}"
        fits = f"strlen({new}) <= strlen({old}) OR {size} <= greatest(strlen({s}), {MAX_TEXT_BYTES})"
        return f"replace(CASE WHEN {fits} THEN {s} END, {old}, {new})"

    return let(body, *operands)


def _pad(name: str) -> Rule:
    def rule(call: Call, text: str, _: str, fill: str) -> str:
        length = max(0, min(constant(call, 1), MAX_PADDING))
        return let(
            lambda s, f: (
                f"CASE WHEN {f} = '' THEN left({s}, {length}) ELSE {name}({s}, {length}, nullif({f}, '')) END"
            ),
            text,
            fill,
        )

    return rule


def _split_part(_: Call, text: str, separator: str, place: str) -> str:
    def body(s: str, by: str, n: str) -> str:
        parts = f"CASE WHEN {by} = '' THEN [{s}] ELSE string_split({s}, {by}) END"
        known = f"{s} IS NOT NULL AND {by} IS NOT NULL AND {n} <> 0"
        return f"CASE WHEN {known} THEN coalesce(list_extract({parts}, {n}), '') END"

    return let(body, text, separator, _near(place))


def _chr(_: Call, code: str) -> str:
    valid = only(code, "{0} BETWEEN 1 AND 1114111 AND {0} NOT BETWEEN 55296 AND 57343")
    return f"chr(TRY_CAST({valid} AS INTEGER))"


def matches(text: str, regex: str) -> str:
    return f"regexp_matches({text}, {quoted(regex)})"


def _like(call: Call, text: str, *_: str) -> str:
    parts = patterns.like_parts(constant(call, 1), constant(call, 2))
    if call.op == "ilike":
        text = _recased("lower", text)
        parts = [part.translate(_TO_LOWER) if isinstance(part, str) else part for part in parts]
    if any(part in ("%", "_", "\\", patterns.Wildcard.ONE) for part in parts):
        return matches(text, patterns.like_regex(parts))  # where DuckDB's LIKE would backtrack
    return f"({text} LIKE {quoted(''.join(part if isinstance(part, str) else '%' for part in parts))})"


def _regex_extract(call: Call, text: str, _: str) -> str:
    regex = patterns.extracting_regex(constant(call, 1))
    found = f"{quoted(regex.text)}, {min(regex.groups, 1)}"
    return let(lambda s: f"CASE WHEN {matches(s, regex.text)} THEN regexp_extract({s}, {found}) END", text)


def _regex_replace(call: Call, text: str, *_: str) -> str:
    flags = constant(call, 3)
    regex, replacement = patterns.replacing_regex(constant(call, 1), constant(call, 2), flags)
    rest = f"{quoted(regex.text)}, {quoted(replacement)}" + ", 'g'" * ("g" in flags)
    if not replacement:
        return f"regexp_replace({text}, {rest})"
    return _capped(f"regexp_replace({_capped(text)}, {rest})")


RULES: dict[str, Rule] = {
    "concat": _concat,
    "concat_ws": lambda _, *texts: _capped(f"concat_ws({', '.join(texts)})"),
    "lower": lambda _, text: _recased("lower", text),
    "upper": lambda _, text: _recased("upper", text),
    "initcap": _initcap,
    "length": lambda call, text: fitted(f"length({text})", call.type),
    "octet_length": lambda call, text: fitted(f"strlen({text})", call.type),
    "strpos": lambda call, text, part: fitted(f"strpos({text}, {part})", call.type),
    "substring": _substring,
    "left": lambda _, text, count: f"left({text}, {_near(count)})",
    "right": lambda _, text, count: f"right({text}, {_near(count)})",
    "replace": _replace,
    "lpad": _pad("lpad"),
    "rpad": _pad("rpad"),
    "split_part": _split_part,
    "reverse": lambda _, text: _joined(f"list_reverse(string_split({text}, ''))"),
    "chr": _chr,
    "btrim": function("trim"),
    **{name: function(name) for name in ("ltrim", "rtrim", "translate", "starts_with", "ascii", "md5")},
    "like": _like,
    "ilike": _like,
    "similar": lambda call, s, *_: matches(
        s, patterns.similar_regex(constant(call, 1), constant(call, 2)).text
    ),
    "regex": lambda call, s, *_: matches(s, patterns.regex(constant(call, 1), constant(call, 2)).text),
    "regex_extract": _regex_extract,
    "regex_replace": _regex_replace,
}
