"""The same bytes go to the gateway and to a real PostgreSQL, and the replies must be the same."""

import pytest

from tests.support.raw_client import (
    FLUSH,
    SYNC,
    RawClient,
    bind,
    close,
    describe,
    execute,
    message,
    parse,
    query,
    summary,
)
from tests.support.server import PASSWORD

FIVE = "SELECT n FROM (VALUES (1), (2), (3), (4), (5)) AS t(n) ORDER BY n"
AWKWARD = r"""SELECT * FROM (VALUES (1, E'a\tb\\c\nd', true), (2, 'x,"y"|', NULL), (3, '', false),
    (4, '\N', NULL), (5, NULL, true)) AS t(n, "the,text", flag) ORDER BY n"""
NAME = "SHOW application_name"


def fetches(*motions):
    return [f"FETCH {motion} c" for motion in motions]


def failing(*statements):
    """Each in a transaction of its own, with a cursor at its second row."""
    opening = f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {FIVE}; MOVE 2 c"
    return [step for statement in statements for step in (opening, statement, "ROLLBACK")]


SCRIPTS = {
    "empty": ["", ";", " -- nothing", "SELECT 1;; SELECT 2 AS b;"],
    "bad encoding": [b"SELECT '\xff'", "SELECT 1"],
    "blocks": [
        "BEGIN", "BEGIN", "SELECT 1", "COMMIT", "COMMIT", "ROLLBACK", "START TRANSACTION", "END WORK",
        "BEGIN TRANSACTION", "ABORT", "COMMIT AND CHAIN", "SELECT 1; COMMIT; BEGIN; SELECT 2", "END",
    ],
    "failed block": [
        "BEGIN", "SELECT * FROM nowhere", "SELECT 1", NAME, "BEGIN", "", "SAVEPOINT a", "COMMIT",
        "BEGIN; SELECT nothing; COMMIT", "ROLLBACK AND CHAIN", "SELECT 1", "ROLLBACK",
    ],
    "modes": [
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SHOW TRANSACTION ISOLATION LEVEL", "RESET ALL",
        "SHOW transaction_read_only", "COMMIT AND CHAIN", "SHOW transaction_isolation", "COMMIT AND NO CHAIN",
        "SHOW transaction_isolation",
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ UNCOMMITTED, READ ONLY",
        "SHOW transaction_isolation", "SET TRANSACTION READ WRITE", "SHOW transaction_read_only",
        "BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE NOT DEFERRABLE; SHOW transaction_isolation",
        "END", "BEGIN READ", "BEGIN ISOLATION LEVEL READ ONLY",
    ],
    "savepoints": [
        "SAVEPOINT a", "RELEASE a", "ROLLBACK TO a", "SELECT 1; SAVEPOINT a", "BEGIN", "SAVEPOINT a",
        "SET application_name = one", 'SAVEPOINT "B"', "SET application_name = two", "SAVEPOINT a",
        "RELEASE b", "RELEASE a", "ROLLBACK TO a", NAME, 'ROLLBACK WORK TO SAVEPOINT "B"', NAME,
        "ROLLBACK TO a", NAME, "SET application_name = three", "RELEASE SAVEPOINT a", "COMMIT", NAME,
    ],
    "set follows transactions": [
        "BEGIN; SET application_name = a; ROLLBACK", NAME, "BEGIN; SET application_name = b; COMMIT", NAME,
        "SET application_name = c; SELECT nothing", NAME, "SET LOCAL application_name = d", NAME,
        f"SET LOCAL application_name = e; {NAME}", NAME,
        "BEGIN; SET application_name = f; SET LOCAL application_name = g", NAME, "COMMIT", NAME,
        "BEGIN; SET LOCAL application_name = h; SET application_name = i; COMMIT", NAME,
        "BEGIN; SET application_name = j", "SELECT nothing", "COMMIT", NAME,
        "SET application_name = k; COMMIT; SELECT nothing", NAME, "RESET application_name", NAME,
    ],
    "set forms": [
        "SET DateStyle = 'ISO';SET extra_float_digits = 2;show transaction_isolation",
        "SHOW extra_float_digits", "SET datestyle TO ISO, MDY", "SHOW DATESTYLE", "SET TIME ZONE 'UTC'",
        "SHOW TIME ZONE", "SET TIME ZONE LOCAL", "SET NAMES 'utf-8'", "SHOW client_encoding",
        'set search_path = "public", \'A b\'', "SHOW search_path", "SET SCHEMA 'public'",
        "SET search_path TO DEFAULT", "SHOW search_path", "SET statement_timeout = '1.5min'",
        "SHOW statement_timeout", "SET statement_timeout = 'soon'", r"SET application_name = E'a\x41\101\'é'",
        NAME, "SET SESSION application_name = $q$it's$q$", NAME, "SET application_name = a, b",
        "SET nonsense = 1", "SHOW nonsense", "RESET nonsense", "SET server_version = '9'",
        "SET app.user_id = -7", "SHOW app.user_id", "SET", "SET a", "SHOW", "SHOW max_identifier_length",
        "SHOW standard_conforming_strings", "SET ROLE NONE", "RESET ROLE", "SET client_min_messages = error",
        "COMMIT", "RESET ALL", "COMMIT",
    ],
    "set_config": [
        "SELECT set_config('application_name', 'a', false)", NAME, "BEGIN",
        "SELECT current_setting('jit') AS cur, pg_catalog.set_config('jit', 'on', true) AS new", "SHOW jit",
        "COMMIT", "SHOW jit",
    ],
    "a syntax error stops the whole script": [
        "BEGIN; SELECT 1; SELCT 2", "SELECT 1; COMMIT; FETCH", "SELECT 1; SELECT nothing; SELECT 2 +",
        "SELECT 1; SELECT nothing", "SELECT 1; PREPARE p AS SELECT FROM WHERE",
        "SELECT 1; SET application_name = a, b",
    ],
    "discard": [
        "SET application_name = a", "PREPARE p AS SELECT 1", f"DECLARE c CURSOR WITH HOLD FOR {FIVE}",
        "BEGIN", "DISCARD ALL", "ROLLBACK", "SELECT 1; DISCARD ALL", "DISCARD ALL", NAME, "EXECUTE p",
        "FETCH c", "DISCARD PLANS", "DISCARD TEMPORARY", "CLOSE ALL; UNLISTEN *; RESET ALL;",
    ],
    "views": [
        f"CREATE TEMP VIEW v AS {FIVE}", "TABLE v", "SELECT v.n FROM pg_temp.v WHERE n > 3", "TABLE public.v",
        "CREATE TEMP VIEW v AS SELECT 1", "CREATE TEMP VIEW w (a, \"B\") AS SELECT n, -n, 'x' AS c FROM v",
        "SELECT * FROM w AS x(z), v WHERE z = n ORDER BY 1", "WITH v AS (SELECT 9 AS n) SELECT max(a) FROM w",
        "WITH v AS (SELECT 9 AS n) TABLE v", "CREATE VIEW pg_temp.x AS (VALUES (1))",
        "COPY (TABLE x) TO STDOUT",
        'CREATE LOCAL TEMPORARY VIEW "A b" AS SELECT FROM"v"', 'SELECT count(*) FROM "A b"',
        f"CREATE TEMP VIEW {'n' * 63} AS SELECT 1", "DROP VIEW v", "DROP VIEW v, w",
        'DROP VIEW "A b", v, pg_temp.w RESTRICT', "TABLE w", "DROP VIEW x, v", "DROP VIEW IF EXISTS v, x",
        "TABLE x", "CREATE TEMP VIEW v AS SELECT 1; CREATE TEMP VIEW w AS TABLE v; DROP VIEW v CASCADE",
        "TABLE w",
    ],
    "bad views": [f"CREATE TEMP VIEW {rest}" for rest in (
        "v (a, b) AS SELECT 1", "v (a, a) AS SELECT 1, 2", "v AS SELECT 1, 2", "v AS SELECT nothing",
        "v AS TABLE v", "v AS SELECT $1", "public.v AS SELECT 1", "v", "v AS", "v () AS SELECT 1",
        "v AS SELECT 1)", "v AS SHOW jit", "v AS SELECT 1; CREATE TEMP VIEW w AS SELECT FROM WHERE",
    )] + ["TABLE v", "DROP VIEW", "BEGIN READ ONLY; CREATE TEMP VIEW v AS SELECT 1", "ROLLBACK"],
    "replaced views": [
        "CREATE OR REPLACE TEMP VIEW v AS SELECT 1::int AS a, 'x' AS b",
        "CREATE TEMP VIEW w AS SELECT a FROM v", "PREPARE p AS TABLE w", "PREPARE q AS TABLE v", "EXECUTE p",
        *(f"CREATE OR REPLACE TEMP VIEW v AS SELECT {columns}" for columns in (
            "2::int AS a", "2::int AS z, 'y' AS b", "true AS a, 'y' AS b",
            "2::int AS a, 'y' AS b, false AS c",
        )), "EXECUTE p", "EXECUTE q", "TABLE v", "DROP VIEW w", "EXECUTE p",
        "CREATE TEMP VIEW w AS SELECT DISTINCT * FROM v NATURAL JOIN (SELECT false AS d) t",
        "CREATE TEMP VIEW x AS TABLE w",
        "CREATE OR REPLACE TEMP VIEW v AS SELECT 3::int AS a, 'z' AS b, true AS c, true AS d", "TABLE x",
    ],
    "views follow transactions": [
        "BEGIN; CREATE TEMP VIEW v AS SELECT 1 AS n; ROLLBACK", "TABLE v",
        "CREATE TEMP VIEW v AS SELECT 1 AS n; SELECT nothing", "TABLE v",
        "BEGIN; CREATE TEMP VIEW v AS SELECT 2 AS n; SAVEPOINT s; DROP VIEW v", "TABLE v", "ROLLBACK TO s",
        "TABLE v", "CREATE OR REPLACE TEMP VIEW v AS SELECT 3 AS n; RELEASE s; COMMIT; RESET ALL", "TABLE v",
        "BEGIN; DECLARE c CURSOR WITH HOLD FOR TABLE v; COMMIT; DROP VIEW v; FETCH c; SELECT nothing",
        "BEGIN; DISCARD TEMP", "TABLE v", "COMMIT", "TABLE v", "DISCARD TEMP", "TABLE v",
        "CREATE TEMP VIEW v AS SELECT 4", "DISCARD ALL", "TABLE v",
    ],
    "prepare": [
        "PREPARE p(int, text) AS SELECT ($1 + 1)::int AS n, $2 AS t", "EXECUTE p(1, 'a')",
        "EXECUTE p('4', NULL)", "EXECUTE p(2 * (3 + 1), 'a' || 'b')", "EXECUTE p(1)", "EXECUTE p('x', '')",
        "EXECUTE p((SELECT 1), 'a')", "PREPARE p AS SELECT 1", "DEALLOCATE PREPARE p", "DEALLOCATE p",
        "PREPARE q AS SELECT 3 = ANY($1) AS found", "EXECUTE q(ARRAY[1, 3])", "PREPARE r AS SELECT nothing",
        "BEGIN; PREPARE s AS SELECT 1; ROLLBACK", "EXECUTE s", "DEALLOCATE ALL", "EXECUTE s", "SELECT $1",
    ],
    "scrolling": [
        f"BEGIN; DECLARE c SCROLL CURSOR FOR {FIVE}", *fetches("0", "PRIOR", "", "2 FROM", "0",
        "BACKWARD 2 IN", "FORWARD ALL", "NEXT", "PRIOR", "FIRST", "LAST", "ABSOLUTE -2", "RELATIVE -2",
        "RELATIVE 9", "BACKWARD ALL", "ABSOLUTE 9", "-2", "ABSOLUTE 0", "5", "0", "BACKWARD -1",
        "ABSOLUTE -9", "ALL"), "MOVE FIRST c", "MOVE 2 c", "MOVE 0 c", "MOVE ALL c", "MOVE BACKWARD ALL c",
        "CLOSE c", "CLOSE c", "ROLLBACK",
    ],
    "no scroll": failing(
        *fetches("PRIOR", "0", "FIRST", "LAST", "ABSOLUTE 2", "ABSOLUTE 3", "RELATIVE 2", "ALL")
    ),
    "cursor lives": [
        f"DECLARE c CURSOR FOR {FIVE}", f"DECLARE c CURSOR FOR {FIVE}; FETCH c", "FETCH c",
        f"BEGIN; DECLARE c CURSOR WITH HOLD FOR {FIVE}; FETCH c; COMMIT", "FETCH c",
        f"DECLARE c CURSOR WITH HOLD FOR {FIVE}", "BEGIN; FETCH c; ROLLBACK", "FETCH c",
        f"BEGIN; DECLARE d CURSOR WITH HOLD FOR {FIVE}; ROLLBACK", "FETCH d",
        f"BEGIN; DECLARE e BINARY CURSOR FOR {FIVE}; SAVEPOINT s; DECLARE f CURSOR FOR {FIVE}",
        "FETCH f; ROLLBACK TO s; FETCH e", "FETCH f", "ROLLBACK",
        "DECLARE g SCROLL NO SCROLL CURSOR FOR SELECT 1",
    ],
    "copy": [f"COPY ({AWKWARD}) TO STDOUT {options}" for options in (
        "", "(FORMAT csv)", "(FORMAT binary)", "(HEADER)", "WITH (FORMAT csv, HEADER true, FORCE_QUOTE *)",
        "(DELIMITER '|', NULL 'nil')", "(FORMAT csv, QUOTE '|', ESCAPE '\\', FORCE_QUOTE (n), NULL '\\N')",
        "WITH CSV HEADER DELIMITER AS ';' FORCE QUOTE flag", "BINARY", "(ENCODING 'UTF8', HEADER off)",
        "(FORMAT json)", "(FORMAT binary, HEADER)", "(FORMAT binary, NULL '')", "(QUOTE '\"')",
        "(DELIMITER 'ab')", "(DELIMITER 'a')", "(FORMAT csv, DELIMITER '\"')", "(FORMAT csv, FORMAT csv)",
        "(COLOUR 'red')", "(FORMAT csv, FORCE_QUOTE (nothing))", "(NULL E'\\n')", "(HEADER maybe)",
        "(DELIMITER '|', NULL '|')",
    )],
    "copy at the edges": [
        f"COPY ({FIVE} LIMIT 0) TO STDOUT (FORMAT binary)",
        "COPY (SELECT '\\.' AS t) TO STDOUT CSV",
    ],
}  # fmt: skip

ADD = parse("SELECT ($1 + 1)::int AS n", "add")
PIPELINES = {
    "describe before bind": [
        ADD, describe("S", "add"), bind(b"2", statement="add"), describe("P"), execute(), SYNC,
    ],
    "declared types": [
        parse("SELECT ($1 + 1)::int AS n, $2 AS t", oids=[21, 0, 16]), describe("S"),
        bind(b"\0\2", b"a", None, formats=[1, 0, 1], results=[1, 0]), describe("P"), execute(), SYNC,
    ],
    "empty statement": [parse(""), describe("S"), bind(), describe("P"), execute(), execute(), SYNC],
    "row limits": [
        parse(FIVE), bind(portal="p"), execute("p", 2), FLUSH, bind(), execute("", 5), execute("", 5),
        execute("p", 2), execute("p", 2), describe("P", "p"), execute("p"), SYNC, execute("p"), SYNC,
    ],
    "portals live through a block": [
        query("BEGIN"), parse(FIVE), bind(portal="p"), execute("p", 1), SYNC, query("SELECT 1"),
        query("FETCH p"), execute("p", 1), SYNC, bind(), SYNC, query("ROLLBACK"), execute("p"), SYNC,
    ],
    "a cursor is a portal": [
        query("BEGIN"), parse("DECLARE c CURSOR FOR SELECT ($1 + 1)::int AS n"), describe("S"), bind(b"4"),
        execute(), describe("P", "c"), parse("FETCH 1 c"), bind(results=[1]), describe("P"), execute(), SYNC,
        bind(portal="c"), SYNC,
    ],
    "recovery at sync": [
        parse("SET application_name = a"), bind(), execute("", 1), parse("SELECT nothing"), bind(), execute(),
        SYNC, query(NAME), parse("BEGIN"), bind(), execute(), parse("COMMIT"), bind(), execute(), SYNC,
    ],
    "failed block": [
        ADD, SYNC, query("BEGIN; SELECT nothing"), parse("SELECT 1"), SYNC, bind(b"1", statement="add"), SYNC,
        describe("S", "add"), SYNC, parse("ROLLBACK"), describe("S"), bind(), describe("P"), execute(), SYNC,
    ],
    "names": [
        ADD, ADD, SYNC, query("EXECUTE add(5)"), close("S", "add"), close("S", "add"), close("P", "none"),
        describe("S", "add"), SYNC, describe("P", "none"), SYNC, query("PREPARE p AS SELECT 1"),
        bind(statement="p"), execute(), parse("EXECUTE p"), describe("S"), bind(), execute(), SYNC,
        parse("SELECT 1; SELECT 2"), SYNC, bind(), SYNC,
    ],
    "bad binds": [
        ADD, SYNC, bind(statement="add"), SYNC, bind(b"x", statement="add"), SYNC,
        bind(b"1", statement="add", formats=[0, 0]), SYNC, bind(b"1", statement="add", formats=[2]), SYNC,
        bind(b"1", statement="add", results=[0, 0]), SYNC, bind(b"\0" * 5, statement="add", formats=[1]),
        SYNC, bind(b"\xff", statement="add"), SYNC,
    ],
    "views": [
        parse("CREATE TEMP VIEW v AS SELECT 'a' AS t"), describe("S"), bind(), describe("P"), execute(),
        parse("SELECT t || $1 AS u FROM v", "use"), bind(b"b", statement="use"), execute(), SYNC,
        query("CREATE OR REPLACE TEMP VIEW v AS SELECT 'c' AS t"), bind(b"b", statement="use"), execute(),
        parse("DROP VIEW v"), bind(), execute(), SYNC,
    ],
    "utility statements": [
        parse(NAME), describe("S"), bind(results=[1]), execute(), parse("RESET ALL"), bind(), execute(),
        execute(), SYNC, parse("SELECT set_config('application_name', $1, $2)"), describe("S"),
        bind(b"a", b"f"), execute(), SYNC, parse("DISCARD ALL"), bind(), execute(), SYNC,
    ],
    "copy": [
        parse(f"COPY ({FIVE}) TO STDOUT (FORMAT binary)"), describe("S"), bind(results=[1]), describe("P"),
        execute("", 1), SYNC, message(b"d", b"stray"), message(b"c"), SYNC,
    ],
}  # fmt: skip


@pytest.fixture
def both(server, postgres):
    with RawClient(server.port) as ours, RawClient(postgres.port) as theirs:
        ours.log_in("analyst", PASSWORD)
        theirs.log_in("postgres", "")
        yield ours, theirs


def assert_same_replies(clients, messages):
    ours, theirs = ([summary(*reply) for reply in client.exchange(*messages)] for client in clients)
    assert ours == theirs, messages


@pytest.mark.parametrize("name", SCRIPTS)
def test_simple_protocol(both, name):
    for sql in SCRIPTS[name]:
        assert_same_replies(both, [query(sql)])


@pytest.mark.parametrize("name", PIPELINES)
def test_extended_protocol(both, name):
    batch = []
    for step in PIPELINES[name]:
        batch.append(step)
        if step[:1] in b"SQ":
            assert_same_replies(both, batch)
            batch = []
