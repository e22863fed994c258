"""Write gateway/catalog/builtins.json from a PostgreSQL 15 server.

    python -m tests.catalog.dump_builtins URL > gateway/catalog/builtins.json

To offer another catalog relation, name it here. It is empty until gateway/catalog gives it rows.
"""

import json
import sys

import psycopg

PG_CATALOG = """
    aggregate am attrdef attribute auth_members available_extensions cast class collation constraint
    conversion database db_role_setting default_acl depend description enum event_trigger extension
    foreign_data_wrapper foreign_server foreign_table index indexes inherits language locks matviews
    namespace opclass operator opfamily partitioned_table policies policy proc publication
    publication_namespace publication_rel range rewrite roles sequence sequences settings shdescription
    stat_activity stat_all_tables stat_user_tables statio_user_tables statistic_ext tables tablespace
    trigger type user views
"""
INFORMATION_SCHEMA = """
    character_sets check_constraints column_privileges columns constraint_column_usage domains
    information_schema_catalog_name key_column_usage parameters referential_constraints role_table_grants
    routines schemata sequences table_constraints table_privileges tables triggers views
"""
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
            string_agg(attname || ':' || coalesce(b.typname, t.typname)
                || CASE WHEN attnotnull THEN '!' ELSE '' END, ' ' ORDER BY attnum) AS columns
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
        JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_type b ON b.oid = t.typbasetype
        WHERE c.oid = ANY (%(relations)s::regclass[]) GROUP BY c.oid ORDER BY 1, 2
    """,
    "types": f"""
        SELECT oid, typname, format_type(oid, NULL) AS display, typlen, typbyval, typtype, typcategory,
            typispreferred, typdelim, typelem, typarray, typalign, typstorage, typcollation,
            {", ".join(f"{name}::oid" for name in FUNCTION_COLUMNS.split(", "))}
        {TYPES} ORDER BY oid
    """,
    "functions": f"""
        SELECT oid, proname, prorettype, proargtypes::text FROM pg_proc
        WHERE oid IN (SELECT unnest(ARRAY[{FUNCTION_COLUMNS}]) {TYPES}) ORDER BY oid
    """,
    "keywords": """
        SELECT catcode, catdesc, string_agg(word, ' ' ORDER BY word) AS words
        FROM pg_get_keywords() GROUP BY 1, 2 ORDER BY 1
    """,
}


def dump(url):
    """Each section is a row of names, then rows of values."""
    relations = [f"pg_catalog.pg_{name}" for name in PG_CATALOG.split()]
    relations += [f"information_schema.{name}" for name in INFORMATION_SCHEMA.split()]
    sections = []
    with psycopg.connect(url) as connection:
        for section, sql in QUERIES.items():
            cursor = connection.execute(sql, {"relations": relations})
            rows = [[column.name for column in cursor.description], *cursor]
            lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
            sections.append(f'"{section}": [\n{lines}\n]')
    return "{\n" + ",\n".join(sections) + "\n}"


if __name__ == "__main__":
    print(dump(sys.argv[1]))
