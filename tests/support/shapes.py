"""Seeded queries in the shapes that the binder and the planner rewrite, over the tables of `generated`."""

from tests.support import generated
from tests.support.expressions import Expressions
from tests.support.generated import PERSON, VISIT

_MINE = "FROM visits i WHERE i.pid = p.pid"
_FIRST = {"v.clinic": "integer", "v.cost": "double", "v.day": "date"}
_TIMED = "(SELECT *, (day + wait * INTERVAL '47 minutes')::time AS at FROM visits) i"
_SOURCES = {  # as in `generated`: FROM, its columns, and its unit
    "null-safe": ("people p JOIN visits v ON v.pid IS NOT DISTINCT FROM p.pid", PERSON | VISIT, "p.pid"),
    "null-safe, written out": (
        "people p LEFT JOIN visits v ON (p.pid IS NULL AND v.pid IS NULL) OR p.pid = v.pid",
        PERSON | VISIT,
        "p.pid",
    ),
    "tied later": (
        "people p LEFT JOIN visits v ON v.clinic > 1 JOIN people q ON q.pid = p.pid AND q.pid = v.pid",
        PERSON | VISIT,
        "p.pid",
    ),
    "level of detail": (
        "visits v JOIN (SELECT pid, max(cost) top, count(*) n FROM visits GROUP BY 1) t "
        "ON v.pid IS NOT DISTINCT FROM t.pid",
        VISIT | {"t.top": "double", "t.n": "integer"},
        "v.pid",
    ),
    "tied through a later table": (
        "people p CROSS JOIN charges c JOIN visits v ON v.vid = c.vid AND v.pid = p.pid",
        PERSON | VISIT,
        "p.pid",
    ),
    "lateral top rows": (
        f"people p LEFT JOIN LATERAL (SELECT * {_MINE} ORDER BY day DESC, vid LIMIT 2) v ON true",
        PERSON | VISIT,
        "p.pid",
    ),
    "lateral first row": (
        f"people p, LATERAL (SELECT clinic, cost, day {_MINE} AND wait < p.age ORDER BY day, vid LIMIT 1) v",
        PERSON | _FIRST,
        "p.pid",
    ),
    "lateral total": (
        f"people p, LATERAL (SELECT count(*) n, max(cost) top {_MINE}) t",
        PERSON | {"t.n": "integer", "t.top": "double"},
        "p.pid",
    ),
    "lateral values": (
        "visits v, LATERAL (VALUES ('cost', v.cost), ('clinic', v.clinic)) u(side, x)",
        VISIT | {"u.side": "text", "u.x": "double"},
        "v.pid",
    ),
    "string_agg": (
        "(SELECT pid, string_agg(clinic::text, '' ORDER BY day, vid) path, count(*) n, "
        "string_agg(DISTINCT (cost > 50)::text, '/' ORDER BY (cost > 50)::text) kinds "
        "FROM visits GROUP BY 1) s CROSS JOIN LATERAL (SELECT left(path, 1) AS first, "
        "strpos(path, '21') AS turn) t",
        {"t.first": "text", "t.turn": "integer", "s.kinds": "text", "s.n": "integer"},
        "s.pid",
    ),
    "times and intervals": (
        f"(SELECT pid, extract(hour FROM max(at))::int AS hour, min(at) < '9:00' AS early, "
        f"extract(day FROM date_trunc('day', sum(wait * INTERVAL '1 day 1 hour')))::int days FROM {_TIMED} "
        "GROUP BY 1) t",
        {"t.hour": "integer", "t.early": "boolean", "t.days": "integer"},
        "t.pid",
    ),
}
_OWN = {  # keys, then what follows count(*)
    "subquery as a key": (
        [f"EXISTS (SELECT 1 {_MINE} AND {{test}})", f"least((SELECT count(*) {_MINE} AND {{test}}), 2)"],
        "sum(age) FROM people p",
    ),
    "min and max of text": (
        ["age / 50", "age > 30"],
        f"min(region), max(region) FROM people p WHERE EXISTS (SELECT 1 {_MINE}) OR age > 5",
    ),
    "average interval": (
        ["clinic", "wait > 9"],
        "extract(epoch FROM avg(day::timestamp - TIMESTAMP '2023-12-31 12:00'))::float8 FROM visits i "
        "WHERE {test}",
    ),
    "formats": (
        ["to_char(clinic * 1000, 'FM9,999')", "format('%s-%s', clinic, repeat('x', clinic::int))"],
        "sum(cost) FROM visits i WHERE {test}",
    ),
    "times of day": (
        ["extract(hour FROM at)::int / 6", "at < '9:00'", "to_char(at, 'AM')"],
        f"extract(epoch FROM avg(at))::float8 FROM {_TIMED} WHERE {{test}}",
    ),
    "ISO weeks": (
        ["to_char(day, 'IYYY-IW')", "to_date(to_char(day, 'IYYY IW'), 'IYYY IW')", "to_char(day, 'ID')"],
        "sum(extract(week FROM day)) FROM visits i WHERE {test}",
    ),
    "derived functions": (
        [
            "quote_ident(clinic::text) || quote_nullable(wait > 9)",
            "regexp_count(day::text, '1') + num_nulls(cost, wait)",
            "(regexp_match(day::text, '-(..)-'))[1]",
            "(string_to_array(day::text, '-'))[2]",
        ],
        "sum(extract(day FROM justify_hours(clinic * INTERVAL '13 hours'))) FROM visits i WHERE {test}",
    ),
}
_PUBLIC = [  # FROM, and its keys
    ("clinics k LEFT JOIN visits i ON i.clinic = k.id AND {test}", ["k.city", "k.id", "k.fee > 2"]),
    (
        "generate_series(DATE '2023-12-25', '2024-01-20', '5 days') d LEFT JOIN visits i "
        "ON i.day >= d AND i.day < d + INTERVAL '5 days' AND {test} LEFT JOIN people p ON p.pid = i.pid",
        ["d::date", "extract(month FROM d)"],
    ),
]
_SKIPPING = ["sum(coalesce(i.cost, 0))", "avg(i.cost)", "count(DISTINCT i.pid)", "count(i.wait)"]
NAMES = [*_SOURCES, *_OWN, "public rows kept"]


def query(draw, name, *, wild):
    """The SQL, and its number of keys. A count follows them."""
    if name in _SOURCES:
        return generated.query(draw, wild=wild, over=_SOURCES[name])
    columns = {column.replace("v.", "i."): type for column, type in VISIT.items()}
    test = Expressions(draw, columns, risky=wild).make("boolean", 2 if wild else 1)
    if name in _OWN:
        keys, rest = _OWN[name]
        sql = f"SELECT {draw.choice(keys)}, count(*), {rest} GROUP BY 1"
    else:
        source, keys = draw.choice(_PUBLIC)
        sql = f"SELECT {draw.choice(keys)}, count(i.vid), {draw.choice(_SKIPPING)} FROM {source} GROUP BY 1"
    return sql.replace("{test}", f"({test} OR i.vid % 3 = 0)"), 1
