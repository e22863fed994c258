-- Each must give PostgreSQL's names, types and rows, in order. The first line names it; values for its
-- parameters follow a colon, separated by |.

-- session facts
SELECT current_user, session_user, user, current_role, current_database(), current_catalog, current_schema,
    current_schema(), current_schemas(true), current_schemas(false), pg_is_in_recovery(), getdatabaseencoding();

-- settings
SELECT current_setting('server_version_num')::int / 10000 AS major, current_setting('DateStyle'),
    current_setting('no.such', true), (SELECT setting FROM pg_settings WHERE name = 'max_index_keys');

-- names of objects
SELECT 'people'::regclass, 'PUBLIC.People'::regclass::text, '"Town''s.List"'::regclass, 'gateway.budget'::regclass,
    'pg_class'::regclass::oid, 'int'::regtype, 'character varying(3)'::regtype, 'pg_catalog.int4[]'::regtype::oid,
    to_regclass('nope'), to_regclass('budget'), to_regtype('hstore'), 'public'::regnamespace::oid, 25::regtype,
    'array_in'::regproc, 0::regproc, 7::regclass, pg_typeof(1.5), pg_typeof(current_user);

-- names of types
SELECT format_type(1700, 786438), format_type(1700, -1), format_type(1043, 14), format_type(1007, NULL),
    format_type(NULL, 1), format_type(0, -1), format_type(7, -1), format_type(18, -1), format_type(1184, -1);

-- every column of the tables
SELECT * FROM information_schema.tables WHERE table_schema IN ('public', 'gateway') AND table_type = 'VIEW' ORDER BY 3;

-- every column of the columns
SELECT * FROM information_schema.columns WHERE table_schema = 'gateway' ORDER BY table_name, ordinal_position;

-- sizes of columns
SELECT table_name, column_name, ordinal_position - 1, data_type, udt_name, is_nullable = 'YES', numeric_precision,
    numeric_precision_radix, numeric_scale, datetime_precision, character_octet_length
FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1, 3;

-- every column of the attributes
SELECT * FROM pg_attribute WHERE attrelid = 'people'::regclass AND attnum > 0 ORDER BY attnum;

-- types
SELECT oid, typname, typlen, typtype, typcategory, typelem, typarray, typreceive, typinput::oid, typdelim
FROM pg_type WHERE oid < 71 OR oid BETWEEN 1000 AND 1017 ORDER BY oid;

-- arrays told by their receive function, as Npgsql and Power BI do
SELECT t.oid, CASE WHEN p.proname = 'array_recv' THEN 'a' ELSE t.typtype END AS kind, p.proargtypes, p.proargtypes[0],
    CASE WHEN p.proname = 'array_recv' THEN t.typelem WHEN t.typtype = 'r' THEN rngsubtype
        WHEN t.typtype = 'm' THEN (SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid) ELSE 0 END AS element
FROM pg_type t JOIN pg_proc p ON p.oid = t.typreceive LEFT JOIN pg_class c ON c.oid = t.typrelid
    LEFT JOIN pg_range ON rngtypid = t.oid
WHERE t.oid IN (16, 23, 1007, 1700, 2278) ORDER BY CASE WHEN t.typtype IN ('b', 'e') THEN 0 ELSE 1 END, 1;

-- keys, as Power BI looks for them
SELECT k.constraint_schema || '_' || k.constraint_name AS name, k.ordinal_position,
    CASE WHEN c.constraint_type = 'PRIMARY KEY' THEN 'Y' ELSE 'N' END, r.unique_constraint_name
FROM INFORMATION_SCHEMA.table_constraints c INNER JOIN INFORMATION_SCHEMA.key_column_usage k USING (constraint_name)
    LEFT JOIN INFORMATION_SCHEMA.referential_constraints r ON r.constraint_name = k.constraint_name
WHERE c.table_schema = 'public';

-- the longest name, as JDBC programs find it
SELECT length(repeat('1234567890', 1000)::name);

-- the character set
SELECT character_set_name FROM information_schema.character_sets;

-- comments by computed name, as Metabase finds them
SELECT c.column_name, format('%s', c.udt_name), format('"%s".%L %%', c.udt_schema, c.udt_name),
    col_description(CAST(CAST(format('%I.%I', c.table_schema::text, c.table_name::text) AS regclass) AS oid),
        c.ordinal_position), k.column_name IS NOT NULL AS "pk?", column_default LIKE '%nextval(%'
FROM information_schema.columns c LEFT JOIN (SELECT * FROM information_schema.key_column_usage WHERE table_schema = 'public') k
    ON k.column_name = c.column_name
WHERE c.table_schema !~ '^information_schema|pg_'
UNION ALL SELECT attname, NULL, NULL, NULL, false, NULL FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relkind = 'm'
ORDER BY 1, 4;

-- privileges by computed name, as Metabase finds them
WITH every AS (SELECT schemaname s, tablename t FROM pg_tables UNION SELECT schemaname, viewname FROM pg_views
    UNION SELECT schemaname, matviewname FROM pg_matviews)
SELECT NULL AS role, t AS table, has_any_column_privilege(current_user, '"' || s || '"."' || t || '"', 'select') AS select,
    has_table_privilege('"' || s || '"."' || t || '"', 'INSERT, DELETE') AS delete,
    has_schema_privilege(current_user, s, 'USAGE'), has_schema_privilege(s, 'create')
FROM every WHERE s !~ '^pg_' AND s <> 'information_schema' ORDER BY 2;

-- foreign keys and indexes, as Metabase finds them
SELECT a.attname, (information_schema._pg_expandarray(i.indkey)).n FROM pg_constraint c, pg_attribute a, pg_index i
WHERE c.contype = 'f'::char AND a.attnum = ANY (c.conkey) AND i.indrelid = c.conrelid;

-- tables on the search path, as Grafana finds them
SELECT quote_ident(table_name) AS "table", array_length(parse_ident('public."A b"'), 1), (parse_ident('X.y'))[1]
FROM information_schema.tables WHERE quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(path[n]) = '"$user"' THEN user ELSE trim(path[n]) END
    FROM string_to_array(current_setting('search_path'), ',') path,
        generate_series(array_lower(string_to_array(current_setting('search_path'), ','), 1), array_upper(path, 1)) AS n)
ORDER BY 1;

-- grouping
SELECT relname, count(*), min(attname), max(attnum), sum(attnum), sum(attnum::int8), bool_or(attbyval),
    count(DISTINCT atttypid) FILTER (WHERE attnum > 1), string_agg(attname, ', ' ORDER BY attnum DESC),
    array_agg(attname ORDER BY attname), array_agg(atttypid::regtype ORDER BY attnum)
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE relnamespace = 2200 AND attnum > 0
GROUP BY 1 HAVING count(*) > 1 ORDER BY count(*) DESC;

-- aggregates of nothing
SELECT count(*), max(enumlabel), (SELECT count(*) FROM pg_inherits), ARRAY(SELECT enumlabel FROM pg_enum),
    EXISTS (SELECT FROM pg_enum), 1 IN (SELECT enumtypid FROM pg_enum), 1 <> ALL (SELECT enumtypid FROM pg_enum) FROM pg_enum;

-- an aggregate that folds away
SELECT CASE WHEN false THEN count(*) END FROM pg_namespace;

-- correlated subqueries
SELECT relname, ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum DESC),
    EXISTS (SELECT 1 FROM pg_description WHERE objoid = c.oid AND objsubid = 2), obj_description(oid), l.first
FROM pg_class c, LATERAL (SELECT attname AS first FROM pg_attribute WHERE attrelid = c.oid AND attnum = 1) l
WHERE relnamespace = 'public'::regnamespace ORDER BY 1;

-- outer joins with nothing
SELECT n.nspname, e.enumlabel, f.enumlabel IS NULL FROM pg_enum e RIGHT JOIN pg_namespace n ON e.oid = n.oid
    FULL JOIN pg_enum f ON f.oid = n.oid WHERE n.nspname = 'public';

-- joins by name
SELECT * FROM (VALUES (1, 'a'), (2, 'b')) x(n, a) NATURAL FULL JOIN (SELECT oid::int AS n, amname FROM pg_am WHERE oid = 2) y
    JOIN ((VALUES (1)) p(m) CROSS JOIN (VALUES (3)) q(k)) ON true ORDER BY n;

-- recursion
WITH RECURSIVE chain(oid, depth) AS (SELECT 1007::oid, 0 UNION ALL
    SELECT typelem, depth + 1 FROM pg_type JOIN chain USING (oid) WHERE typelem <> 0)
SELECT oid::regtype, depth FROM chain ORDER BY oid::regtype DESC;

-- set operations and limits
(SELECT nspname FROM pg_namespace EXCEPT SELECT 'pg_toast') INTERSECT SELECT unnest(ARRAY['public', 'gateway', 'x'])
ORDER BY 1 DESC LIMIT 1 OFFSET 1;

-- distinct and windows
SELECT DISTINCT ON (attbyval) attbyval, attname, row_number() OVER (ORDER BY attnum DESC), count(*) OVER (PARTITION BY attbyval)
FROM pg_attribute WHERE attrelid = 'people'::regclass AND attnum > 0 ORDER BY attbyval, attnum;

-- functions that return rows
SELECT u.*, e.x, e.n, s, current_user FROM unnest(ARRAY['a', 'b']) WITH ORDINALITY u(item, place),
    information_schema._pg_expandarray('7 8'::int2vector) e, generate_subscripts('7 8'::int2vector, 1) s ORDER BY 1, 3, 5;

-- keywords
SELECT word, catcode FROM pg_get_keywords() WHERE word <> ALL ('{all,"and"}') AND word LIKE 'a%' ORDER BY 1;

-- arrays
SELECT a[1], a[0], a[-1], a[9], 'x' = ANY (a), 'b c' = ANY (a), 'x' <> ALL (a), 'ab' LIKE ANY (ARRAY['a%']), a::text,
    a || 'z'::text, a || NULL::text[], array_to_string(a, '+'), array_to_string('{}'::text[], '+'), cardinality(a),
    array_position(a, 'b c'), a @> '{a}', a && ARRAY['q'], current_user = ANY (NULL::name[]), 1 = ANY ('{}'::int[])
FROM (SELECT ARRAY['a', 'b c', NULL, '', 'q"\'] AS a) t;

-- text
SELECT substring(s FROM 0 FOR 3), substr(s, -1), substr(s, 3), substr(s, 9), substr(s, 2, 2), substring(s, 'b(.)'), substring(s, 'x'),
    substr(s, NULL::int), position('c' IN s), trim(LEADING 'a' FROM s), upper(s), length(s), left(s, -1), s ~* '^A', s ILIKE 'A_C%',
    'a_' LIKE 'a\_', 'a%' LIKE 'a/%' ESCAPE '/', concat(s, NULL, true, 1.5), s || 1, quote_ident('select'), quote_literal('it''s'),
    split_part(s, 'b', 2), s::"char", s::varchar(2), nullif(s, 'abcd'), coalesce(NULL, s), regexp_replace(s, '[bc]', '-', 'g'), current_user
FROM (VALUES ('abcd')) t(s);

-- numbers
SELECT 7 / 2, -7 % 3, 5 & 4, 1 << 4, 2147483648, 1.5 * 3, greatest(1, 2.5), 3::float8::text, pg_size_pretty(10239::int8),
    pg_size_pretty(123456789::int8), NULL IS NOT TRUE, 1 IS DISTINCT FROM NULL, 2 NOT IN (1, NULL);

-- inferred parameters: people | {r,v} | 2200 | pe% | t | 2
SELECT relname, $5 AND true FROM pg_class WHERE relname = $1 AND relkind = ANY ($2) AND relnamespace IN ($3)
    AND relname LIKE $4 LIMIT $6;

-- parameters in calls: people | 2 | {23,25}
SELECT col_description(to_regclass($1), $2), typname FROM pg_type WHERE oid = ANY ($3::oid[]) ORDER BY 2;

-- a parameter that looks like SQL: x' OR true --
SELECT nspname FROM pg_namespace WHERE nspname = $1 OR nspname = 'public';

-- system columns
SELECT count(xmin) > 0, count(DISTINCT ctid) = count(*), min(xmax::text), min(age(xmin)) >= 0, min(tableoid::int),
    bool_and(xmin::varchar::bigint <= txid_current() % 4294967296) FROM pg_namespace;

-- system columns of a missing row
SELECT a.tableoid, a.xmin, a.ctid, row_to_json(a), count(a.*) OVER ()
FROM pg_namespace n LEFT JOIN pg_am a ON a.amname > 'z' || n.nspname WHERE n.nspname = 'public';

-- the oldest open transaction
SELECT transactionid::varchar::bigint FROM pg_locks WHERE transactionid IS NOT NULL AND pid <> pg_backend_pid()
ORDER BY age(transactionid) DESC LIMIT 1;

-- the session
SELECT datname, usename, state, backend_type, pid = pg_backend_pid(), pg_blocking_pids(pid), gss_authenticated,
    round(extract(epoch FROM pg_postmaster_start_time() AT TIME ZONE 'UTC')) BETWEEN 1e9 AND extract(epoch FROM now()) + 1
FROM pg_stat_activity JOIN pg_stat_gssapi USING (pid) WHERE pid = pg_backend_pid();

-- the time between two others
SELECT b - a, a - b, extract(seconds FROM a - b)::float8, extract(epoch FROM b - a)::float8
FROM pg_am, (VALUES (TIMESTAMP '2024-01-01 10:00', TIMESTAMP '2024-01-03 09:01:02.5')) t(a, b) WHERE amname = 'heap';

-- time zones
SELECT * FROM pg_timezone_names WHERE name IN ('UTC', 'Asia/Kolkata', 'Pacific/Honolulu') ORDER BY name;

-- whole rows
SELECT a.attname, information_schema._pg_truetypid(a.*, t.*), information_schema._pg_truetypmod(a, t),
    information_schema._pg_numeric_scale(information_schema._pg_truetypid(a.*, t.*), atttypmod)
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE attrelid = 'people'::regclass AND attnum > 0 ORDER BY attnum;

-- sizes of every type
SELECT t, m, information_schema._pg_char_max_length(t, m), information_schema._pg_char_octet_length(t, m),
    information_schema._pg_numeric_precision(t, m), information_schema._pg_numeric_precision_radix(t, m),
    information_schema._pg_numeric_scale(t, m), information_schema._pg_datetime_precision(t, m)
FROM (SELECT oid FROM pg_type WHERE oid < 2000 AND typtype = 'b' AND typelem = 0) a(t),
    (VALUES (-1), (5), (786438), (NULL)) b(m) ORDER BY 1, 2;

-- JSON
SELECT row_to_json(t), to_json(t.name), to_json(NULL::text) FROM (
    SELECT amname AS name, oid, 1 AS "it's ""odd""", 2.5::float8 AS f, NULL::int AS missing, oid > 2 AS b,
        ARRAY['a"\', NULL] AS items, 'people'::regclass AS class FROM pg_am WHERE amname = 'heap') t;

-- comparing rows
SELECT (1, 'a') = (1, 'a'), (1, NULL::int) = (2, 3), (1, NULL::int) <> (1, 3), (oid, amname) IN ((1, 'x'), (2, 'heap'))
FROM pg_am WHERE (oid, amtype) = (2, 't');

-- slices and removal
SELECT a[l:h], a[:h], a[l:], array_remove(a, l), array_remove(array_remove(a, NULL), 3), ('4 5 6'::int2vector)[l:h]::text
FROM pg_am, (VALUES (ARRAY[1, NULL, 3, 1]), ('{}'), (NULL)) x(a), (VALUES (-1), (1), (3), (NULL)) y(l),
    (VALUES (-1), (0), (2), (9), (NULL)) z(h) WHERE amname = 'heap' ORDER BY cardinality(a), l, h;

-- privileges one by one
SELECT pg_get_userbyid(grantor), pg_get_userbyid(grantee), privilege_type, is_grantable
FROM pg_class, aclexplode(relacl) WHERE oid = 'people'::regclass;

-- privileges on what is built in
SELECT has_table_privilege('pg_authid', 'select'), has_table_privilege('pg_class', 'select'),
    has_function_privilege('lower(text)', 'execute'), has_function_privilege('pg_reload_conf()', 'execute'),
    has_database_privilege(current_database(), 'temp'), CASE WHEN to_regclass('no') IS NOT NULL THEN
    has_table_privilege('no', 'select') END;

-- names of functions
SELECT 'pg_catalog.lower( TEXT )'::regprocedure, 'substr(text, int, int4)'::regprocedure::oid, 'now()'::regprocedure,
    870::regproc, to_regproc('lower'), to_regprocedure('lower(int)'), 0::regoper, 0::regprocedure, '"C"'::regcollation;

-- signatures of functions
SELECT oid::regprocedure, oid::regproc, prokind, provolatile, proisstrict, proargnames, proargmodes, proallargtypes,
    pg_get_function_arguments(oid), pg_get_function_identity_arguments(oid), pg_get_function_result(oid)
FROM pg_proc WHERE proname ~ '^(pg_|json|make_|perc|concat|has_)' AND proname !~ 'mcv|lsn' ORDER BY pg_proc.oid;

-- functions that list a view
SELECT s.name, s.setting, k.*, (SELECT count(*) FROM pg_prepared_xact()), (SELECT count(*) FROM pg_get_replication_slots())
FROM pg_show_all_settings() s, pg_get_keywords() k WHERE s.name = 'max_index_keys' AND k.word LIKE 'a%' ORDER BY k.word;

-- partitions
SELECT relid, pg_partition_root('people') FROM pg_partition_ancestors('people') a
UNION ALL SELECT relid, parentrelid FROM pg_partition_tree('people');

-- a function that no row needs
SELECT CASE WHEN usesuper THEN pg_is_wal_replay_paused() END, pg_describe_object(NULL, 1, 0),
    ARRAY(SELECT option_name FROM pg_options_to_table(useconfig)),
    (SELECT encode(tgargs, 'escape') || chr(27) FROM pg_trigger)
FROM pg_user WHERE usename = current_user;

-- indexes and operators as DataGrip reads them
SELECT k, indkey[k - 1], can, ARRAY(SELECT unnest::regoper::varchar FROM unnest(conexclop)), conexclop::int[]
FROM pg_index JOIN pg_class c ON c.oid = indexrelid CROSS JOIN unnest(indkey) WITH ORDINALITY u(u, k)
    CROSS JOIN pg_indexam_has_property(c.relam, 'can_order') can
    LEFT JOIN pg_opclass o ON o.oid = ANY (indclass) LEFT JOIN pg_constraint ON (conindid, conrelid) = (indexrelid, indrelid)
WHERE c.relnamespace = 2200;

-- extensions as DataGrip reads them
SELECT e.xmin, ARRAY(SELECT unnest FROM unnest(versions) WHERE unnest > extversion) FROM pg_extension e
LEFT JOIN (SELECT name, array_agg(version) AS versions FROM pg_available_extension_versions() GROUP BY name) v
    ON e.extname = v.name WHERE extnamespace = 2200;

-- the rule behind a view
SELECT rulename, bpchar(ev_type), ev_enabled, is_instead, split_part(pg_get_ruledef(oid), ' DO ', 1), int8(true::int)
FROM pg_rewrite WHERE ev_class = 'gateway.budget'::regclass;

-- running statements as Looker reads them
SELECT pid AS id, query AS stmt, extract(seconds FROM query_start - now()) AS elapsed_time, pg_terminate_backend(pid)
FROM pg_stat_activity WHERE usename = 'looker';

-- changed tables as DataGrip reads them
SELECT DISTINCT ON (c.oid) relname, relkind::char, (SELECT array_agg(inhparent::bigint ORDER BY inhseqno)::varchar
    FROM pg_inherits WHERE inhrelid = c.oid), pg_get_partkeydef(c.oid), pg_get_expr(relpartbound, c.oid)
FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid
WHERE c.oid = 'people'::regclass AND least(age(c.xmin), age(a.xmin)) <= greatest(age('3'::varchar::xid), -1);
