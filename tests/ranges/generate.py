"""Small tables with the tightest facts that are true of them, and expressions that lean on every rule."""

import math
import re
from datetime import date, datetime
from decimal import Decimal

from adapters import types
from adapters.tree import Column
from gateway.sql.ranges import Range, to_number
from tests.support.scalars import HOSTILE, TYPES

_ORDINARY = {
    types.SMALLINT: [0, 1, 2, 3, 12],
    types.INTEGER: [-7, -3, -1, 0, 1, 2, 5, 10, 29, 40, 2020],
    types.BIGINT: [-(2**53) - 1, -100, 0, 3, 99, 2**53 + 1, 2**53 + 2, 2**60 + 1],
    TYPES["n"]: list(map(Decimal, ["-2.50", "-0.01", "0", "0.29", "0.30", "0.57", "1", "2.25", "12345.67"])),
    TYPES["m"]: list(map(Decimal, ["-1.500", "-0.001", "0", "0.100", "0.500", "1.005", "3"])),
    types.DOUBLE: [-2.5, -1.0, -0.0, 0.1, 0.29, 0.5, 1.0, 2.5, 3.0, 7.0, 100.0, math.nan],
    types.TEXT: ["", "a", "B", "north", "7", "é", "ß"],
    types.DATE: [
        date(1969, 12, 31), date(2020, 12, 28), date(2021, 1, 1), date(2021, 1, 3), date(2021, 1, 31),
        date(2024, 2, 29), date(2025, 2, 28),
    ],
    types.TIMESTAMP: [
        datetime(1969, 12, 31, 23, 59, 59, 500_000), datetime(2021, 1, 1), datetime(2021, 1, 1, 0, 0, 1),
        datetime(2021, 1, 28, 23), datetime(2021, 1, 30, 1), datetime(2021, 1, 31, 12),
        datetime(2024, 2, 29, 12, 30), datetime(2025, 2, 28, 18),
    ],
}  # fmt: skip

# A form's holes are filled with expressions; {A|B} is a choice, and <same> is the form's own sort.
_LEAVES = {
    "int": "i i j j h big 0 1 2 7 (-3) 10",
    "exact": "n n m m 0.1 0.29 2.25 (-1.5) 100.0",
    "float": "x x y y 0.5::float8 3::float8 (-1)::float8 0::float8",
    "text": "s s u 'a'::text 'north'::text",
    "date": "d d d '2021-01-01'::date '2024-02-29'::date",
    "time": "t t t d::timestamp '2021-01-01'::timestamp '2021-01-30T01:00'::timestamp",
    "test": "b",
}
_COMPARE = "{=|<>|<|<=|>|>=}"
_ANY_SORT = """
    CASE WHEN <test> THEN <same> ELSE <same> END ; CASE WHEN <test> THEN <same> WHEN <test> THEN <same> END
    {coalesce|nullif|least|greatest}(<same>, <same>)
"""
_FORMS = {
    "int": """
        (<int> {+|-|*|/|%} <int>) ; (<int> {+|-|*|/|%} <int>) ; {-|abs}(<int>) ; (i * i) ; (<date> - <date>)
        <number>::{smallint|bigint} ; <test>::int ; {length|octet_length|ascii}(<text>)
        width_bucket(<number>, {0|0.1|100|-1.5}, {1|0.7|-3|10}, {3|10})
        strpos(<text>, <text>) ; width_bucket(<number>, <number>, <number>, <int>)
    """,
    "exact": """
        (<exact> {+|-|*|%} {<exact>|<int>}) ; {-|abs|sign|floor|ceil|round|trunc}(<exact>)
        {round|trunc}(<exact>, {-1|0|1|4}) ; <number>::numeric({6, 1|20, 0|38, 20})
        extract({year|isoyear|decade|century|millennium|quarter} FROM <date>)
        extract({month|week|doy|day|dow|isodow|epoch} FROM <date>)
        extract({year|month|week|day|hour|minute|second|milliseconds|microseconds|epoch} FROM <time>)
        extract({year|year|month|day|hour|second} FROM age(<time>, <time>))
        extract({day|epoch|hour|minute|month} FROM <time> - <time>) ; extract({month|minute|second} FROM v)
    """,
    "float": """
        (<float> {+|-|*|/} <number>) ; (<exact> / {<exact>|<int>}) ; (x * x) ; <number>::float8
        {-|abs|sign|floor|ceil|round|trunc}(<float>) ; {round|trunc}(<float>, {-1|0|1|2})
        {sqrt|cbrt|ln|log10|exp|sin|cos|tan|asin|acos|atan}(<number>) ; atan2(<float>, <float>)
        power(<number>, {<number>|2|3|-1|-2|0|0.5}) ; log({<exact>|2}, <exact>) ; date_part('year', <time>)
    """,
    "text": "{lower|upper}(<text>) ; {<int>|<date>|<test>}::text",
    "date": "(<date> {+|-} <int>) ; <time>::date ; make_date({<int>|2021}, {<int>|2}, {<int>|1})",
    "time": """
        (<time> {+|-} INTERVAL '{1 month|1 year|36 hours|-1 month 2 days}') ; <date>::timestamp
        date_trunc('{second|hour|day|week|month|quarter|year|decade|century}', <time>)
        date_bin('{7 days|90 minutes}', <time>, <time>) ; to_timestamp(<float>)::timestamp
        make_timestamp({<int>|2021}, <int>, 1, {<int>|24}, 0, 0)
        (<time> AT TIME ZONE '{EST|Asia/Tokyo}')::timestamp ; (z AT TIME ZONE '{JST|Europe/Paris}')
    """,
    "test": f"""
        (<test> {{AND|OR}} <test>) ; (<test> {{AND|OR}} <test>) ; (NOT <test>) ; (<test> IS NOT TRUE)
        (<number> {_COMPARE} <number>) ; (<number> {_COMPARE} <number>) ; (<any> {_COMPARE} <any>)
        (<date> {_COMPARE} <time>) ; (<time> {_COMPARE} <time>)
        (extract(year FROM <date>) {_COMPARE} {{2021|2020.5}})
        (<any> IS {{|NOT}} NULL) ; (<any> IS {{|NOT}} DISTINCT FROM <any>) ; (<any> BETWEEN <any> AND <any>)
        (<any> {{|NOT}} IN (<any>, <any>)) ; (<number> {{|NOT}} IN (0, 1, {{2|0.29|NULL}}))
        (<text> LIKE '%a%')
    """,
}
SORTS = tuple(_FORMS)


def expression(random, sort, depth):
    if sort == "number":
        sort = random.choice(["int", "exact", "float"])
    if (depth <= 0 and sort != "test") or depth < 0 or random.random() < 0.1:
        return random.choice(_LEAVES[sort].split())
    form = random.choice(
        [form for form in re.split(r"[;\n]", _FORMS[sort] + "\n" + _ANY_SORT) if form.strip()]
    )
    form = re.sub(r"\{(.*?)\}", lambda choice: random.choice(choice[1].split("|")), form.strip())
    sorts = {"same": sort, "any": random.choice(SORTS)}
    return re.sub(
        r"<([a-z]+)>",
        lambda hole: f"({expression(random, sorts.get(hole[1], hole[1]), depth - random.choice([1, 1, 2]))})",
        form,
    )


def rows_and_facts(random, count):
    pools, facts = [], {}
    for number, type in enumerate(TYPES.values(), 1):
        source = _ORDINARY.get(types.TIMESTAMP if type.zoned else type, HOSTILE[type])
        if type != types.TEXT and random.random() < 0.15:
            source = source + HOSTILE[type]
        pool = random.choices(source, k=random.choice([1, 2, 3, 5])) + [None] * random.choice([0, 1])
        pools.append(pool)
        if type != types.INTERVAL and random.random() < 0.9:
            facts[Column(type, number)] = _fact(random, pool, type)
    return [[random.choice(pool) for pool in pools] for _ in range(count)], facts


def _fact(random, pool, type):
    values = frozenset(value for value in pool if value is not None and value == value)
    flags = {"nullable": None in pool, "nan": any(value != value for value in pool)}
    if type == types.TEXT or not values or random.random() < 0.3:
        return Range(values=values, **flags)
    numbers = [to_number(value, type) for value in values]
    return Range(min(numbers), max(numbers), whole=all(number % 1 == 0 for number in numbers), **flags)
