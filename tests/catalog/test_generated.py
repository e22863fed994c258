"""Generated catalog queries get PostgreSQL's answer or a refusal, and never an internal error."""

from contextlib import suppress

import psycopg
import pytest

from gateway.catalog.functions import GENERAL
from gateway.catalog.system import SYSTEM
from gateway.errors import Refused
from gateway.sql.parse import parse
from tests.catalog.twins import CALLER, QUERIES, SCHEMA
from tests.support.grammar import Grammar, damaged, fuzzed

ROWS = "pg_attribute a WHERE attrelid = 'people'::regclass AND attnum > 0"
TYPED = Grammar(
    query=f"""SELECT <any> FROM {ROWS} ; SELECT <any> FROM {ROWS} ; SELECT attnum FROM {ROWS} AND <bool>
        SELECT <aggregate> FROM {ROWS} AND <bool> ; SELECT <aggregate> FROM {ROWS} GROUP BY attbyval
        SELECT DISTINCT <any>, 1 FROM {ROWS} ; SELECT <text> FROM {ROWS} <set> SELECT <text> FROM {ROWS}
        SELECT attnum, <rows> FROM {ROWS} ; SELECT attnum, r FROM (SELECT * FROM {ROWS}) a, <rows> r
        SELECT attnum FROM {ROWS} ORDER BY (<any>)::text DESC, 1 LIMIT 3
        SELECT attnum, b.oid FROM (SELECT * FROM {ROWS}) a <join> <other> b ON b.oid = attnum AND <bool>""",
    set="UNION ; UNION ALL ; EXCEPT ; EXCEPT ALL ; INTERSECT ; INTERSECT ALL",
    join="JOIN ; LEFT JOIN ; RIGHT JOIN ; FULL JOIN",
    other="pg_enum ; (SELECT * FROM pg_am WHERE oid < 404)",
    any="<int> ; <text> ; <text> ; <bool> ; <ints> ; <texts> ; <object>",
    aggregate="""count(*) ; count(<any>) ; count(DISTINCT <text>) ; max(<int>) ; min(<text>) ; sum(<int>)
        bool_and(<bool>) ; string_agg(<text>, ',' ORDER BY attnum) ; array_agg(<int> ORDER BY attnum)
        count(*) FILTER (WHERE <bool>)""",
    rows="unnest(<texts>) ; generate_series(1, (<int>) % 4) ; generate_subscripts(<ints>, 1)",
    int="""attnum ; attlen ; attndims ; 0 ; 1 ; 2 ; (-1) ; NULL::int ; (<int> <arithmetic> <int>) ; (- <int>)
        length(<text>) ; strpos(<text>, <text>) ; cardinality(<texts>) ; array_length(<ints>, <int>)
        array_upper(<ints>, <int>) ; array_lower(<texts>, 1) ; array_position(<ints>, <int>) ; (<ints>)[<int>]
        abs(<int>) ; <choice>(<int>, <int>) ; CASE WHEN <bool> THEN <int> ELSE <int> END ; (<bool>)::int
        (SELECT max(oid::int) FROM pg_type WHERE oid = atttypid AND <bool>)""",
    arithmetic="+ ; - ; * ; / ; % ; & ; |",
    choice="coalesce ; nullif ; greatest ; least",
    text=r"""attname ; attname::text ; attalign::text ; 'a'::text ; ''::text ; 'e' ; 'A b' ; 'é"\''' ; '_'
        NULL::text ; (<text> || <text>) ; (<text> || <int>) ; (<any>)::text ; <case>(<text>)
        btrim(<text>, <text>) ; substr(<text>, <int>) ; substr(<text>, <int>, <int>) ; left(<text>, <int>)
        right(<text>, <int>) ; replace(<text>, <text>, <text>) ; translate(<text>, <text>, <text>)
        split_part(<text>, <text>, <int>) ; concat(<any>, <any>) ; concat_ws(<text>, <any>, <any>)
        format('%s %L', <any>, <text>) ; array_to_string(<texts>, <text>) ; (<texts>)[<int>]
        <choice>(<text>, <text>) ; (<text>)::varchar(2) ; format_type(atttypid, atttypmod)
        format_type((<object>)::oid, -1) ; col_description(attrelid, <int>) ; substring(<text> FROM <pattern>)
        regexp_replace(<text>, <pattern>, 'x', 'g') ; CASE <int> WHEN <int> THEN <text> END""",
    case="lower ; upper ; md5 ; quote_ident ; quote_literal ; btrim",
    pattern="'^a' ; 'e$' ; '(.)e' ; '[A-Z]+' ; 'q|_' ; NULL",
    bool="""attbyval ; attnotnull ; true ; false ; NULL::bool ; (<int> <comparison> <int>) ; (NOT <bool>)
        (<text> <comparison> <text>) ; (<bool> AND <bool>) ; (<bool> OR <bool>) ; (<any> IS NULL)
        (<bool> IS NOT TRUE) ; (<int> IN (<int>, <int>)) ; (<text> NOT IN (<text>, <text>))
        (<int> = ANY (<ints>)) ; (<text> <> ALL (<texts>)) ; (<int> < ALL (<ints>)) ; (<text> ~* <pattern>)
        (<text> LIKE <text> || '%') ; (<int> BETWEEN <int> AND <int>) ; (<ints> <containment> <ints>)
        starts_with(<text>, <text>) ; (<int> NOT IN (SELECT <int> FROM <other> b))
        EXISTS (SELECT FROM <other> b WHERE b.oid = attnum AND <bool>)""",
    comparison="= ; = ; <> ; < ; >= ; IS DISTINCT FROM",
    containment="@> ; <@ ; && ; = ; <",
    ints="""'{1,2}'::int[] ; '{}'::int[] ; '{1,NULL}'::int[] ; NULL::int[] ; ARRAY[<int>, <int>]::int[]
        (<ints> || <ints>) ; (<ints> || (<int>)::int) ; ARRAY(SELECT oid::int FROM <other> b ORDER BY 1)""",
    texts="""'{a,""}'::text[] ; '{}'::text[] ; '{e,NULL}'::text[] ; NULL::text[]
        ARRAY[<text>, <text>]::text[] ; string_to_array(<text>, <text>) ; (<texts> || <texts>)
        (<ints>)::text[]""",
    object="""atttypid ; atttypid::regtype ; 1043::regtype ; 1042::oid ; 1114::oid ; 1231::oid ; 0::regtype
        to_regtype(format_type(atttypid, NULL)) ; pg_typeof((<int>)::int)""",
)
FUNCTIONS = [*GENERAL.overloads, *SYSTEM.overloads]
UNTYPED = Grammar(
    query=f"""SELECT <value> FROM {ROWS} ; SELECT <value>, version() ; SELECT 1 FROM {ROWS} AND <value>
        SELECT * FROM pg_am, <call> ; SELECT * FROM pg_am, <call> WITH ORDINALITY f(x)
        SELECT <call> FROM {ROWS} ; SELECT <value> FROM {ROWS} GROUP BY <value> ORDER BY <value>
        SELECT * FROM pg_am LIMIT <value> ; SELECT <value> FROM {ROWS} UNION SELECT <value>
        SELECT v FROM pg_am, (VALUES (<value>), (<value>)) v(v)
        SELECT <call> OVER (ORDER BY <value>) FROM {ROWS} ; SELECT DISTINCT ON (<value>) FROM {ROWS}""",
    value=r"""1 ; 0 ; -1 ; 1.5 ; 1e400 ; 2147483647 ; 9223372036854775807 ; 0000000010 ; NULL ; true ; 'a'
        '' ; '1' ; '(' ; 'people' ; '{1}' ; '{{1}}' ; '1 2' ; 'NaN' ; 'infinity' ; '2020-01-01' ; '%' ; '\'
        $1 ; now() ; attname ; attnum ; atttypid ; attacl ; attoptions ; attmissingval ; attalign ; a ; a.*
        <call> ; <call> ; <call> ; (<value>)::<type> ; (<value>)::<type> ; (<value> <operator> <value>)
        ARRAY[<value>] ; (<value>).x ; (<value>)[<value>] ; (<value>)[1:2] ; (<value> = ANY (<value>))
        (<value> IN (<value>)) ; (- <value>) ; (SELECT <value>) ; ARRAY(SELECT <value>)
        CASE <value> WHEN <value> THEN <value> END ; (<value>, <value>) ; INTERVAL '1 day'
        (<value> COLLATE "C")""",
    call="""version() ; <function>() ; <function>(<value>) ; <function>(<value>)
        <function>(<value>, <value>) ; <function>(<value>, <value>) ; <function>(<value>, <value>, <value>)
        <function>(DISTINCT <value>)""",
    function=" ; ".join(FUNCTIONS + [*GENERAL.overloads] * 2),
    operator="= ; < ; + ; - ; * ; / ; % ; || ; ~ ; LIKE ; @> ; << ; AND ; ^ ; ->",
    type="""int ; int2 ; int8 ; numeric ; float4 ; float8 ; text ; bool ; date ; timestamp ; timestamptz ; oid
        name ; "char" ; char(0) ; varchar(1) ; regclass ; regtype ; regproc ; json ; bytea ; xid ; void
        record ; int[] ; text[] ; oid[] ; regtype[] ; date[] ; numeric[] ; json[] ; int2vector ; interval
        unknown""",
)
SPARE = "( ) , . * :: [ ] NULL $1 0 1 'a' AS ALL DISTINCT NOT LATERAL LEFT FULL UNION ORDER BY oid pg_class"


def our_answer(twins, sql, parameters=()):
    """None if it is refused, or is no catalog query."""
    with suppress(Refused):
        if twins.catalog.claims(parse(sql)):
            return twins.ours(sql, parameters)
    return None


@fuzzed(100)
def test_a_well_typed_query_gets_postgresqls_answer(twins, random):
    sql = TYPED.expand("<query>", random, depth=random.randint(2, 4))
    try:
        theirs = twins.theirs(sql)
        ours = twins.ours(sql)
    except (psycopg.DataError, psycopg.ProgrammingError, psycopg.NotSupportedError):
        return
    except Refused as error:
        assert error.sqlstate.startswith("22"), error.message  # PostgreSQL may skip a part that would fail
        return
    assert sorted(ours.rows, key=repr) == sorted(theirs.rows, key=repr), sql


@fuzzed(200)
def test_any_expression_is_answered_or_refused(twins, random):
    sql = UNTYPED.expand("<query>", random, depth=random.randint(2, 4))
    answer = our_answer(twins, sql, ["1"] * ("$1" in sql))
    assert answer is None or all(len(row) == len(answer.columns) for row in answer.rows), sql


@fuzzed(100)
def test_a_damaged_query_is_answered_or_refused(twins, random):
    sql = damaged(random.choice([sql for _, sql in QUERIES if "RECURSIVE" not in sql]), random, SPARE)
    answer = our_answer(twins, sql, [None] * 9)
    assert answer is None or all(len(row) == len(answer.columns) for row in answer.rows), sql


def nested(form, times):
    before, after = form.split("@")
    return f"SELECT {before * times}amname{after * times} FROM pg_am"


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        (nested("quote_ident(@)", 7), "54001"),
        (nested("nullif(@, 'a')", 16), "54001"),
        (nested("ARRAY[@]::text", 30), "54001"),
        (f"SELECT {', '.join('*' * 1000)} FROM pg_class", "54011"),
    ],
    ids=lambda value: value[:20],
)
def test_a_short_query_that_would_grow_huge_is_refused_before_it_runs(twins, sql, sqlstate):
    with pytest.raises(Refused) as caught:
        twins.catalog.prepare(parse(sql), SCHEMA, CALLER)
    assert caught.value.sqlstate == sqlstate
