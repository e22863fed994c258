"""Seeded, typed SQL expressions over given columns, for property tests.

    maker = Expressions(random.Random(1), {"age": "integer", "region": "text", "joined": "date"})
    maker.make("boolean", depth=3)

Every expression is valid PostgreSQL that the gateway binds. Rows can still make PostgreSQL raise, and a
constant part such as `1 / 0` is refused by both. With `risky=False` the operations that can fail on
ordinary values are left out.
"""

import re

TYPES = ("boolean", "integer", "numeric", "double", "text", "date", "timestamp")

_LITERALS = {
    "boolean": ["true", "false"],
    "integer": ["0", "1", "2", "7", "(-3)", "40", "1000"],
    "numeric": ["0.5", "2.25", "(-1.5)", "100.0"],
    "double": ["0.5::float8", "3::float8", "(-2.25)::float8"],
    "text": ["'a'::text", "''::text", "'North'::text", "'7'::text", "'é_%'::text"],
    "date": ["DATE '2024-02-29'", "DATE '2021-01-01'"],
    "timestamp": ["TIMESTAMP '2025-03-01 12:30:00'", "TIMESTAMP '2020-12-31 23:59:59.5'"],
}
_SQL_TYPES = {"double": "float8", "integer": "bigint", "numeric": "numeric(9,2)"}
_ANY_TYPE = """
    CASE WHEN <boolean> THEN <same> ELSE <same> END
    CASE WHEN <boolean> THEN <same> WHEN <boolean> THEN <same> END
    coalesce(<same>, <same>)
    nullif(<same>, <same>)
    least(<same>, <same>)
    greatest(<same>, <same>)
"""
# A leading ! marks a form that can fail on ordinary values. <any> is one type throughout a form.
_FORMS = {
    "boolean": """
        (<boolean> AND <boolean>)
        (<boolean> OR <boolean>)
        (NOT <boolean>)
        (<boolean> IS NOT TRUE)
        (<any> = <any>)
        (<any> <> <any>)
        (<any> < <any>)
        (<any> >= <any>)
        (<integer> <= <numeric>)
        (<date> > <timestamp>)
        (<any> IS NULL)
        (<any> IS DISTINCT FROM <any>)
        (<any> BETWEEN <any> AND <any>)
        (<any> IN (<any>, <any>))
        (<integer> NOT IN (1, 2, 40))
        (<integer> = ANY ('{0,7}'))
        (<text> LIKE '%a%')
        (<text> ILIKE 'n_r%')
        (<text> ~ '^[a-z]+$')
    """,
    "integer": """
        (<integer> + <integer>)
        (<integer> - <integer>)
        (<integer> * <integer>)
        (<integer> / 3)
        (<integer> % 5)
        (- <integer>)
        abs(<integer>)
        length(<text>)
        strpos(<text>, <text>)
        (<date> - <date>)
        extract(year FROM <date>)::int
        extract(dow FROM <timestamp>)::int
        width_bucket(<numeric>, 0, 100, 4)
        <boolean>::int
        <numeric>::bigint
        !(<integer> / <integer>)
        !(<integer> % <integer>)
        !<double>::int
        !<text>::int
    """,
    "numeric": """
        (<numeric> + <numeric>)
        (<numeric> - <integer>)
        (<numeric> * <numeric>)
        abs(<numeric>)
        round(<numeric>, 1)
        floor(<numeric>)
        <integer>::numeric
        extract(second FROM <timestamp>)
        !(<numeric> % <numeric>)
        !<text>::numeric(6, 2)
    """,
    "double": """
        (<double> + <double>)
        (<double> - <numeric>)
        (<double> * <integer>)
        (<double> / 4)
        abs(<double>)
        sign(<double>)
        round(<double>)
        ceil(<double>)
        sqrt(abs(<double>))
        <integer>::float8
        !(<double> / <double>)
        !sqrt(<double>)
        !ln(<double>)
        !exp(<double>)
        !power(<double>, <integer>)
        !<text>::float8
    """,
    "text": """
        (<text> || <text>)
        concat(<text>, <integer>)
        lower(<text>)
        upper(<text>)
        trim(<text>)
        left(<text>, 2)
        substr(<text>, 2, 3)
        replace(<text>, <text>, <text>)
        split_part(<text>, ' ', 1)
        lpad(<text>, 4, '0')
        to_char(<timestamp>, 'YYYY-MM')
        <integer>::text
        <date>::text
        !substr(<text>, <integer>::int, <integer>::int)
        !right(<text>, <integer>::int)
    """,
    "date": """
        (<date> + 30)
        <timestamp>::date
        date_trunc('month', <date>)::date
        !(<date> - <integer>::int)
        !make_date(2024, <integer>::int, 1)
    """,
    "timestamp": """
        (<timestamp> + INTERVAL '1 month')
        (<date> - INTERVAL '36 hours')
        date_trunc('week', <timestamp>)
        date_trunc('year', <timestamp>)
        <date>::timestamp
        !(<timestamp> + <integer> * INTERVAL '1 day')
    """,
}


class Expressions:
    def __init__(self, random, columns, *, risky=True):
        """`columns` maps SQL text, such as a column's name, to one of TYPES."""
        self._random = random
        self._columns = {type: [name for name in columns if columns[name] == type] for type in TYPES}
        self._forms = {
            type: [
                form.lstrip("!")
                for form in map(str.strip, (_FORMS[type] + _ANY_TYPE).splitlines())
                if form and (risky or not form.startswith("!"))
            ]
            for type in TYPES
        }

    def make(self, type, depth=2):
        if depth == 0 or self._random.random() < 0.1:
            return self._leaf(type)
        others = [other for other in TYPES if self._columns[other]] or TYPES
        chosen = {"same": type, "any": self._random.choice(others)}
        form = self._random.choice(self._forms[type])
        return re.sub(r"<([a-z]+)>", lambda hole: self.make(chosen.get(hole[1], hole[1]), depth - 1), form)

    def _leaf(self, type):
        draw = self._random.random()
        if self._columns[type] and draw < 0.75:
            return self._random.choice(self._columns[type])
        if draw > 0.98:
            return f"NULL::{_SQL_TYPES.get(type, type)}"
        return self._random.choice(_LITERALS[type])
