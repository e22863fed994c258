"""Write gateway/catalog/builtins/*.json from a PostgreSQL 15 server.

    python -m tests.catalog.dump_builtins URL

It takes the layout of every system relation, the base types, the signature of every function on those types,
and the keywords. A relation is empty until rows.py gives it rows. A function is refused until it is built.
"""

import json
import sys
from pathlib import Path

import psycopg

FOLDER = Path(__file__).parents[2] / "gateway/catalog/builtins"
FUNCTION_COLUMNS = "typinput, typoutput, typreceive, typsend, typmodin, typmodout, typanalyze, typsubscript"
TYPES = """
    FROM pg_type t WHERE oid < 10000 AND typtype IN ('b', 'p')
    AND NOT EXISTS (SELECT FROM pg_type e WHERE e.oid = t.typelem AND e.typtype NOT IN ('b', 'p'))
"""
QUERIES = {
    # A column is name:type, with ! if it is NOT NULL. A domain is given as its base type, as on the wire.
    "relations": """
        SELECT c.relnamespace::regnamespace::text AS schema, c.relname AS name, c.relkind AS kind,
            CASE WHEN c.oid < 10000 THEN c.oid END AS oid,
            has_any_column_privilege('public', c.oid, 'SELECT') AS readable,
            string_agg(attname || ':' || coalesce(b.typname, t.typname)
                || CASE WHEN attnotnull THEN '!' ELSE '' END, ' ' ORDER BY attnum) AS columns
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
        JOIN pg_type t ON t.oid = CASE atttypid WHEN 'pg_statistic[]'::regtype THEN 'record[]'::regtype
            ELSE atttypid END
        LEFT JOIN pg_type b ON b.oid = t.typbasetype
        WHERE c.relnamespace IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
            AND c.relkind IN ('r', 'v')
        GROUP BY c.oid ORDER BY 1, 2
    """,
    "types": f"""
        SELECT oid, typname, format_type(oid, NULL) AS display, typlen, typbyval, typtype, typcategory,
            typispreferred, typdelim, typelem, typarray, typalign, typstorage, typcollation,
            {", ".join(f"{name}::oid" for name in FUNCTION_COLUMNS.split(", "))}
        {TYPES} ORDER BY oid
    """,
    # To keep the file small, a text is left out where it equals the name, or the plain list of types.
    "functions": f"""
        SELECT oid, proname, prokind, prolang, procost::int, prorows::int, provariadic, proleakproof::int,
            proisstrict::int, proretset::int, provolatile, proparallel, pronargdefaults, prorettype,
            string_to_array(proargtypes::text, ' ')::int[] AS proargtypes, proallargtypes, proargmodes,
            proargnames, CASE WHEN prolang = 14 THEN '' ELSE nullif(prosrc, proname) END AS prosrc,
            has_function_privilege('public', oid, 'EXECUTE')::int AS executable,
            nullif(pg_get_function_arguments(oid), oidvectortypes(proargtypes)) AS arguments,
            nullif(pg_get_function_identity_arguments(oid), pg_get_function_arguments(oid)) AS identity
        FROM pg_proc WHERE oid < 10000
            AND coalesce(proallargtypes, proargtypes::oid[]) || prorettype <@ ARRAY(SELECT oid {TYPES})
        ORDER BY oid
    """,
    "keywords": """
        SELECT catcode, barelabel, catdesc, baredesc, string_agg(word, ' ' ORDER BY word) AS words
        FROM pg_get_keywords() GROUP BY 1, 2, 3, 4 ORDER BY 1, 2
    """,
}


def dump(url):
    """The text of each file: a row of names, then rows of values."""
    files = {}
    with psycopg.connect(url) as connection:
        for name, sql in QUERIES.items():
            cursor = connection.execute(sql)
            rows = [[column.name for column in cursor.description], *cursor]
            lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
            files[FOLDER / f"{name}.json"] = f"[\n{lines}\n]\n"
    return files


if __name__ == "__main__":
    for path, text in dump(sys.argv[1]).items():
        path.write_text(text)
