"""The counted time and memory, against DuckDB: python -m benchmarks.state [--threads N] [NAME ...]

Private timing assumes that no scan needs more time or memory than its counted rows come to. So each
statement here is grown until they come to nine tenths of the engine's memory, or to some seconds. It fails
if the memory then runs out, or if the engine takes longer. Use an idle machine.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from contextlib import ExitStack
from functools import reduce
from itertools import product
from pathlib import Path
from unittest.mock import patch

import duckdb

from adapters.base import OutOfMemory
from adapters.duckdb.adapter import Statement
from benchmarks.timing import DEAR
from gateway.barrier.timing.load import Load
from gateway.barrier.timing.trees import Trees
from gateway.errors import Refused
from tests.support.gateway import serving

POLICY = """
source = "data.duckdb"
budget = {{ epsilon = 1e9, delta = 1e-5 }}
server = {{ timing = "private", memory_limit = "{memory}" }}
[tables.people]
unit = "id"
max_rows = 1
"""
COLUMNS = {  # `h` is a large random number
    "id": "i",
    "n": "i",
    "x": "i % 77",
    "i": "(h % 2000000000)::int",
    "big": "(h >> 1)::bigint",
    "f": "h % 1000003 / 7.0",
    "huge": "h * 1e288",
    "tiny": "h * 1e-165 * 1e-165",
    "d": "(h % 10000000000000 / 7.0)::decimal(18, 4)",
    "wide": "(h % 1000000000 / 7.0)::decimal(38, 25)",
    "vast": "(h::hugeint * 5000000000000000000)::decimal(38, 0)",
    "ts": "TIMESTAMP '0100-01-01' + to_seconds((h % 300000000000)::bigint)",
    "day": "DATE '0100-01-01' + (h % 3000000)::int",
    "hex": "md5(i::text) || md5((-i)::text) || md5(h::text)",
    "s": "repeat('é', 33) || md5(i::text)",
}
PEOPLE = 100_000  # in one block of rows, so that one thread does all that it can be made to
ROWS = (  # `b` varies within a batch, and its own rate is too small to hide that of any step
    "(SELECT id, x, n, a, n % a AS b "
    "FROM people, generate_series(1, {each}) a WHERE n < {people} AND x > -{attempt})"
)
TEXT = "lpad(b::text, 250, '𝄞')"
GROUPS = f"(SELECT id, a, max(b) AS b FROM {ROWS} t GROUP BY id, a)"
WIDE = f"CASE WHEN a > 0 THEN '{'z' * 400}' END"
ARRAY = f"ARRAY{list(range(300))}"
VALUES = {name: value.replace("age", "b % 80") for name, value in DEAR.items()} | {
    "hashes": "md5(md5(lpad(b::text, 1000, 'x')))",
    "failures": "make_date(2020, b::int + 100, 1)",
}


def _per_person(select, rest):
    return f"SELECT count(*) FROM (SELECT id, {select} AS v FROM {ROWS} r {rest}) t WHERE v IS NULL"


def _copied(select, keys):
    """Cheap rows of too many groups for a thread's table, so that the engine stores each group many times."""
    rows = "people, generate_series(1, {each}) a WHERE n < {people} AND x > -{attempt}"
    return (
        f"SELECT count(*) FROM (SELECT id, {select} v FROM {rows} GROUP BY id, a % 3{keys}) t WHERE v IS NULL"
    )


def _joined(kind, test):
    return f"SELECT count(s.b) FROM {ROWS} r {kind} JOIN {ROWS} s ON r.id = s.id AND r.a = s.a {test}"


def _in_wide_frames(fold):
    """A frame's cost grows with its person's rows, so a few people have all of them."""
    rows = "FROM people, generate_series(1, 10000) a WHERE n * 10000 < {people} * {each} AND x > -{attempt}"
    frame = (
        "PARTITION BY id ORDER BY (n + 7) * a * 7919 % 100003 ROWS BETWEEN 2500 PRECEDING AND 2500 FOLLOWING"
    )
    return f"SELECT count(*) FROM (SELECT id, {fold} OVER ({frame}) v {rows}) t WHERE v IS NULL"


FRAMED = {
    "median": "median(a)",
    "sum": "sum(a::float8)",
    "spread": "var_pop(a)",
    "text": "max(lpad(a::text, 99, 'x'))",
    "nth": "nth_value(a, 2000)",
}
STATEMENTS = {
    "groups": _per_person("max(b)", "GROUP BY id, a"),
    "repeated_groups": _per_person("max(b)", "GROUP BY id, a % 2"),
    "scattered_groups": _per_person("max(b)", "GROUP BY id, b % 20"),
    "many_folds": _per_person(" + ".join(f"sum(b + {at})" for at in range(12)), "GROUP BY id, a"),
    "spreads": _per_person("avg(b) + var_pop(b)", "GROUP BY id, a"),
    "text_keys": _per_person("count(*)", f"GROUP BY id, {TEXT}"),
    "text_folds": _per_person(f"max({TEXT})", "GROUP BY id, a"),
    "repeated_texts": _per_person(f"max({TEXT})", "GROUP BY id"),
    "distinct": _per_person("count(DISTINCT b)", "GROUP BY id"),
    "distinct_alone": _per_person("count(DISTINCT b)", "GROUP BY id, a"),
    "median": _per_person("median(b)", "GROUP BY id"),
    "median_alone": _per_person("median(b)", "GROUP BY id, a"),
    "string_agg": _per_person("string_agg(b::text, ',' ORDER BY a)", "GROUP BY id"),
    "string_agg_alone": _per_person("string_agg(b::text, ',' ORDER BY a)", "GROUP BY id, a"),
    "window": _per_person("sum(b) OVER (PARTITION BY id ORDER BY b)", ""),
    "text_window": _per_person(f"lag({TEXT}) OVER (PARTITION BY id ORDER BY {TEXT})", ""),
    "moving_window": _per_person("max(b) OVER (PARTITION BY id ORDER BY a ROWS 9 PRECEDING)", ""),
    **{f"wide_frames_{name}": _in_wide_frames(fold) for name, fold in FRAMED.items()},
    "join": f"SELECT count(*) FROM {GROUPS} r JOIN {GROUPS} s ON r.id = s.id AND r.a = s.a AND r.b <= s.b",
    "probed_join": "SELECT count(s.b) FROM "
    f"(SELECT id, c % 9 AS a FROM {ROWS} t, generate_series(1, 20) c) r "
    f"LEFT JOIN {GROUPS} s ON r.id = s.id AND r.a = s.a",
    "left_join": _joined("LEFT", "AND r.b + s.x > 5"),
    "full_join": _joined("FULL", ""),
    "except": f"SELECT count(*) FROM (SELECT id, b FROM {ROWS} r EXCEPT ALL SELECT id, a FROM {ROWS} s) t",
    "public_list": "SELECT count(*) FROM people WHERE x - {attempt} IN "
    "(SELECT a * n FROM generate_series(1::bigint, {each}) a, generate_series(1, {people}) n)",
    "private_keys": f"SELECT n * 1000 + a, count(*) FROM {ROWS} r GROUP BY 1",
    "values": f"SELECT count(DISTINCT n * 1000 + a) FROM {ROWS} r",
    "found_limit": f"SELECT a, sum(b) FROM {ROWS} r GROUP BY a",
    "copied_groups": _copied("max(a)", ""),
    "copied_folds": _copied(" + ".join(f"sum(a + {at})" for at in range(8)), ""),
    "copied_text_keys": _copied("max(a)", f", {WIDE}"),
    "copied_text_folds": _copied(f"max({WIDE})", ""),
    "arrays": _per_person(f"lag(CASE WHEN b >= 0 THEN {ARRAY} END) OVER (PARTITION BY id ORDER BY b)", ""),
}
LONG = " + ".join(f"(CASE WHEN b % {at} = 1 THEN x % {at} ELSE 0 END)" for at in range(2, 42))
SPARSE = (  # one row of each batch, by a test that costs next to nothing
    "(SELECT id, x, a AS b FROM people, generate_series(1, {each}) a "
    "WHERE n < {people} AND x > -{attempt} AND (n = a OR n = 2000)) r"
)
STREAMING = {  # these keep no row
    **{name: f"SELECT count(*) FROM {ROWS} r WHERE ({value})::text = 'x'" for name, value in VALUES.items()},
    "sparse": f"SELECT sum({LONG}) FROM {SPARSE}",
    "sparse_window": f"SELECT sum({LONG}) FROM (SELECT *, rank() OVER (PARTITION BY id ORDER BY a) v "
    f"FROM {ROWS} t) r WHERE n % 1500 = v",
    "long_chains": f"SELECT sum({LONG}) FROM {ROWS} r "
    "JOIN (SELECT 7 + c / 3000 k FROM generate_series(1, 2000) c) s ON n % 1500 = k",
    "outer_chains": f"SELECT count(c) FROM {ROWS} r "
    "LEFT JOIN (SELECT 7 k, c FROM generate_series(1, 50) c) s ON n % 1500 = k AND c + x < 0",
    "loop": f"SELECT count(c) FROM {ROWS} r LEFT JOIN generate_series(1, 3) c ON c + x < b AND b < c",
    "list": f"SELECT count(*) FROM {ROWS} r WHERE b IN (1, 2, 3, 4, 5, 6, 7) OR a IN (1, 2, 3, 4, 5, 6, 8)",
    "subquery": f"SELECT count(*) FROM {ROWS} r WHERE b IN (SELECT c * 3 FROM generate_series(1, 300000) c)",
    "cells": f"SELECT n % 2000, count(*), avg(b % 9) FROM {ROWS} r GROUP BY 1",
}
OPERATIONS = """
    d::numeric(5, 1); d::numeric(38, 30); big::numeric(5, 1); big::numeric(38, 25); big % 7.3; big * d
    vast + vast; vast * vast; vast + d; vast % d; round(vast, -1); vast::bigint; vast::numeric(38, 1)
    wide::smallint; wide + wide; wide * wide; wide * d; extract(year FROM ts)::int; big::smallint
    big + big; big * big; big / (n + 1); big % (n + 1); abs(big); big::int; big::float8; big::text
    big::numeric / 7; f * f; f / f; f % 0.0007; huge % 0.0007; huge % tiny; tiny * 1.1; tiny / 1.1
    huge * huge; round(f::numeric, 2); sqrt(tiny); cbrt(huge); ln(tiny); exp(f / 1e4); power(f, 1.7)
    power(huge, tiny); sin(huge); tan(huge); atan2(huge, f); asin(tiny); floor(huge); f::int; huge::bigint
    f::numeric(18, 2); f::numeric(38, 10); huge::text; huge::numeric(38, 10); width_bucket(f, 0, 1000, 10)
    sign(f); mod(d, 7); greatest(f, huge, tiny); d + d; d * d; d * d * d; d / d; d % 7.3; round(d, 2)
    round(d, -2); floor(d); d::int; d::float8; d::text; wide + d; wide * 7.123; wide / 7; wide / wide
    wide % 7.123; wide::bigint; wide::float8; wide::text; (-wide); round(wide, 3); floor(wide); ceil(wide)
    trunc(wide, 3); wide < d; wide::numeric(18, 2); sqrt(wide); extract(week FROM ts)
    extract(isoyear FROM ts); extract(epoch FROM ts); extract(second FROM ts); extract(epoch FROM ts - day)
    date_trunc('week', ts); date_trunc('quarter', ts); date_trunc('century', ts); ts + interval '1 month'
    day + interval '1 month 1 day'; day + 7; age(ts, day); ts - day; ts::date; ts::text
    date_bin(interval '15 minutes', ts, TIMESTAMP '2000-01-01'); ts AT TIME ZONE 'Europe/Berlin'
    to_timestamp(f); to_timestamp(huge); to_timestamp(wide); to_char(ts, 'YYYY-MM'); to_char(ts, 'Q')
    to_char(ts, 'Day DD Month YYYY IW Q'); to_char(ts, 'DQDQDQDQDQDQWWIWQDQDQDQDQDQDQDQDQD')
    to_char(d, '999G999D99'); ts + big * interval '1 day'; make_interval(0, 0, 0, n::int)
    to_date(s, 'YYYY-MM-DD'); s::int; s::date; s::float8; length(s); right(s, 40); substring(s, 50, 3)
    ascii(s); s || s; least(s, s || 'a'); nullif(s, 'a'); md5(s); lower(s); initcap(s); reverse(s)
    btrim(s, 'é0123456789'); replace(s, 'é', 'ab'); translate(s, 'éa', 'bç'); split_part(s, 'é', 30)
    strpos(s, 'ééb'); s LIKE '%é%é%é%x'; s ILIKE '%É_é%x'; s ~* 'é+[a-f]*x'; lpad(s, 99, 'é')
    regexp_replace(s, '.', 'ab', 'g'); substring(s FROM '(é*)(.*)x?$'); s IN ('a', 'b', 'c')
    starts_with(s, 'éé'); trunc(d, -1); wide::text::numeric(20, 2); lower(lpad(s, 1)); hex ~ '[0-7].{5}z'
    hex ~ '[0-7].{20}z'; hex ~ '1......é'; hex LIKE '%1______é%'; hex LIKE '%1____________________é%'
    hex SIMILAR TO '%[0-7]________z%'; regexp_replace(hex, '[0-7].{5}', 'x', 'g')
"""
NUMBERS = ("i", "big", "d", "wide", "vast", "f", "huge", "tiny")
LITERALS = ("3", "(-1)", "3000000000", "7.3")  # an operation may take another way when it knows an operand
ARITHMETIC = [
    f"{left} {operator} {right}"
    for operator in "+-*/%"
    for left, right in product(NUMBERS + LITERALS, repeat=2)
    if left in NUMBERS or right in NUMBERS
]
COMPARED = {  # with literals that are as hard as any to tell from it
    "big": "{}",
    "d": "{}.5",
    "wide": "{}.5",
    "f": "{}.5::float8",
    "ts": "TIMESTAMP '2000-01-0{}'",
    "(ts - day)": "interval '{} month 40 days 30 hours'",
    "s": f"'{'é' * 33}{{}}{'0' * 31}'",
}
COMPARISONS = {
    f"{name} of {value}": shape.format(value, *map(literal.format, range(1, 7)))
    for value, literal in COMPARED.items()
    for name, shape in {
        "in": "{0} IN ({1}, {2}, {3}, {4}, {5})",
        "least": "least({0}, {1}, {2}, {3}, {4}, {5}, {6})",
        "nullif": "nullif(nullif(nullif({0}, {1}), {2}), {3})",
        "order": "({0} < {1}) = ({0} >= {2})",
        "case": "CASE {0} WHEN {1} THEN 1 WHEN {2} THEN 2 WHEN {3} THEN 3 WHEN {4} THEN 4 END",
    }.items()
}
NESTED = {  # these are so cheap that the rates of the rest of a statement would cover one alone
    f"nested {shape.format(value)}": reduce(lambda inner, _: shape.format(inner), range(12), value)
    for shape in (
        *(f"{name}({{}})" for name in ("-", "abs", "sign", "floor", "trunc", "sqrt")),
        *("({}) + 1", "({}) * 1", "({}) / 1", "({}) % 1000000007", "greatest({}, f)", "coalesce({}, f)"),
    )
    for value in NUMBERS
}
NAMED = COMPARISONS | NESTED


def _escaped(text):
    return text.replace("{", "{{").replace("}", "}}")


SINGLE = {  # on the table's own rows, so that no other step's rate hides theirs
    name: f"SELECT count(*) FROM people WHERE ({_escaped(NAMED.get(name, name))}) IS NULL OR n = {{attempt}}"
    for name in (*ARITHMETIC, *NAMED, *re.split(r"; |\n +", OPERATIONS.strip()))
}


class Readings:
    """Of one statement: the engine's seconds in steps that keep rows, and what the gauges say."""

    def __init__(self, stack):
        self.reset()
        take, counted, run, load = Statement.take_usage, Trees.counted, Statement.run, Load.run

        def taken(engine):
            self.engine += (usage := take(engine)).seconds
            return usage

        def read(trees, tree, *counts):
            self.modelled += (work := counted(trees, tree, *counts)).seconds
            self.fixed, self.memory = max(self.fixed, counted(trees, tree, {}, 0).peak), trees.room.memory
            return work

        def loaded(it, *given):
            try:
                return load(it, *given)
            finally:
                self.bytes = it.bytes

        def watched(*given):
            try:
                return run(*given)
            except OutOfMemory:
                self.ran_out = True
                raise

        for owner, name, new in (
            (Statement, "take_usage", taken),
            (Statement, "run", watched),
            (Trees, "counted", read),
            (Load, "run", loaded),
        ):
            stack.enter_context(patch.object(owner, name, new))

    def reset(self):
        self.engine = self.modelled = self.bytes = self.fixed = self.memory = 0
        self.ran_out = False


def measure(gateway, readings, sql, seconds):
    """The rows of the largest run, which the readings are then of."""
    each, people = 8, 500
    for attempt in range(1, 4):
        if readings.bytes:
            room = (0.9 * readings.memory - readings.fixed) / max(1, readings.bytes - readings.fixed)
            rows = each * people * min(room, seconds / readings.modelled)
            each = max(8, int(rows / PEOPLE) + 1)
            people = int(rows / each)
        readings.reset()
        gateway.exact(queries=10_000).ask(sql.format(each=each, people=people, attempt=attempt))
    return each * people if "{each}" in sql else PEOPLE


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*STATEMENTS, *STREAMING, *SINGLE])
    parser.add_argument("--threads", type=int, help="by default, one for each core; each needs 250MB")
    parser.add_argument("--memory", default="1GB")
    options, is_sound, connect = parser.parse_args(arguments), True, duckdb.connect
    threads = {"threads": options.threads} if options.threads else {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with connect(folder / "data.duckdb") as engine:
            items = ", ".join(f"{value} AS {name}" for name, value in COLUMNS.items())
            rows = f"(SELECT i, hash(i) AS h FROM range({PEOPLE}) t(i))"
            engine.execute(f"CREATE TABLE people AS SELECT {items} FROM {rows}")
        declared = "".join(f"columns.{name} = {{}}\n" for name in COLUMNS)
        (folder / "gateway.toml").write_text(POLICY.format(memory=options.memory) + declared)
        stack.enter_context(
            patch.object(
                duckdb, "connect", lambda *it, config=None: connect(*it, config=threads | (config or {}))
            )
        )
        stack.enter_context(patch("gateway.barrier.timing.clock.Clock._lasting", lambda *it: (it[-1], "")))
        gateway, readings = stack.enter_context(serving(folder)), Readings(stack)
        print(
            "| statement | rows | memory counted | ran out | engine, s | by the rates, s |\n"
            + "|---" * 6
            + "|"
        )
        for name in options.names:
            readings.reset()
            try:
                rows = measure(
                    gateway, readings, (STATEMENTS | STREAMING | SINGLE)[name], 2 if name in STREAMING else 20
                )
            except Refused as refusal:
                print(f"| {name} | refused: {refusal.message} |", flush=True)
                continue
            is_sound &= not readings.ran_out and readings.engine <= readings.modelled
            print(
                f"| {name} | {rows:,} | {readings.bytes / readings.memory:.0%} "
                f"| {'yes' if readings.ran_out else 'no'} "
                f"| {readings.engine:.3f} | {readings.modelled:.3f} |",
                flush=True,
            )
    if not is_sound:
        sys.exit("the engine needed more than the rates allow")


if __name__ == "__main__":
    main()
