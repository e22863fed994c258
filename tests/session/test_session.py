"""What a session does that PostgreSQL does not: prices, charges, pinned variables and limits."""

import itertools
from dataclasses import replace
from fractions import Fraction

import pytest

from gateway.errors import AccessRevoked, GatewayError
from gateway.policy import load_policy
from gateway.service import Service
from gateway.session import Session, Status, portals, statements, transaction
from tests.support.server import add_analyst, copy_clinic

COUNTS = "SELECT region, count(*) AS n FROM people GROUP BY 1 ORDER BY 1"
names = (f"analyst_{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(load_policy(copy_clinic(tmp_path_factory.mktemp("session")))) as opened:
        yield opened


@pytest.fixture
def session(service):
    name = next(names)
    add_analyst(service.policy.path, name, epsilon=1)
    return Session(service, name)


@pytest.fixture
def charges(service, session):
    """How many queries at the default price have been paid for."""
    return lambda: pytest.approx(100 * float(service.accountant.standing(session.analyst).share_spent))


def last(session, script):
    return list(session.run(script))[-1]


def value(session, script):
    return last(session, script).result.rows[0][0]


def refusal(session, script):
    with pytest.raises(GatewayError) as caught:
        list(session.run(script))
    return caught.value


def test_every_wrapper_gives_the_same_answer_for_one_charge(session, charges):
    plain = last(session, COUNTS)
    assert plain.notices and plain.result.margins
    for script in (
        f"COPY ({COUNTS}) TO STDOUT",
        f"PREPARE p AS {COUNTS}; EXECUTE p",
        f"DECLARE c CURSOR FOR {COUNTS}; FETCH ALL c",
    ):
        reply = last(session, script)
        assert list(reply.result.rows) == list(plain.result.rows)
        assert reply.result.replayed and reply.notices
    assert charges() == 1


@pytest.mark.parametrize(
    "script",
    [
        "COPY people TO STDOUT",
        "COPY public.people (age) TO STDOUT",
        "COPY (SELECT age FROM people) TO STDOUT",
        "DECLARE c CURSOR WITH HOLD FOR SELECT * FROM people; FETCH c",
        "PREPARE p AS SELECT * FROM people; EXECUTE p",
        "COPY people FROM STDIN",
        f"COPY ({COUNTS}) TO 'answer.csv'",
        f"COPY ({COUNTS}) TO PROGRAM 'cat'",
        "DELETE FROM people",
        "SET ROLE analyst",
        "SET SESSION AUTHORIZATION analyst",
    ],
)
def test_no_wrapper_reveals_rows_or_writes(session, charges, script):
    assert refusal(session, script).sqlstate == "42501"
    assert charges() == 0


def test_a_cursor_is_charged_at_its_first_row_and_rollback_refunds_nothing(session, charges):
    last(session, f"BEGIN; DECLARE c CURSOR FOR {COUNTS}; FETCH 0 c; MOVE PRIOR c")
    assert charges() == 0
    first, second = session.run("FETCH 2 c; FETCH 2 c")
    assert first.notices and not second.notices
    assert len(second.result.margins) == len(second.result.rows) == 2
    last(session, "ROLLBACK")
    assert charges() == 1


@pytest.mark.parametrize(
    "script",
    [
        f"COPY ({COUNTS}) TO STDOUT (FORMAT json)",
        f"COPY ({COUNTS}) TO STDOUT (FORMAT csv, FORCE_QUOTE (nothing))",
        f"COPY ({COUNTS}) TO STDOUT (ENCODING 'latin1')",
        f"DECLARE c CURSOR FOR SELECT 1; DECLARE c CURSOR FOR {COUNTS}",
        f"DECLARE c NO SCROLL CURSOR FOR {COUNTS}; FETCH LAST c",
        f"PREPARE p AS {COUNTS}; EXECUTE p(1)",
        "PREPARE p(int) AS SELECT $1; EXECUTE p((SELECT count(*) FROM people))",
        f"{COUNTS}; SELECT 'unclosed",
    ],
)
def test_a_wrapper_that_fails_costs_nothing(session, charges, script):
    assert refusal(session, script).exit_status == 3
    assert charges() == 0


def test_a_held_cursor_that_was_asked_to_go_back_is_of_no_more_use(session):
    list(session.run("DECLARE c NO SCROLL CURSOR WITH HOLD FOR SELECT 1"))
    assert "only scan forward" in refusal(session, "FETCH BACKWARD ALL c").message
    assert "cannot be run" in refusal(session, "FETCH ALL c").message


def test_a_script_is_charged_statement_by_statement(session, charges):
    script = f"{COUNTS};\nSELECT count(nothing) FROM people; SELECT count(*) FROM visits"
    replies = session.run(script)
    assert next(replies).tag == "SELECT 5"
    with pytest.raises(GatewayError) as caught:
        next(replies)
    assert caught.value.position == script.index("nothing") + 1
    assert charges() == 1


def test_a_typo_at_the_end_of_a_script_costs_nothing(session, charges):
    script = f"{COUNTS}; SELECT 1 +"
    error = refusal(session, script)
    assert (error.sqlstate, charges()) == ("42601", 0)
    assert error.position > len(COUNTS)


def test_positions_inside_wrappers_count_from_the_start_of_the_script(session):
    for script in ("BEGIN;  FETCH 1 2", "SELECT 1; COPY (SELECT 1 2) TO STDOUT", "PREPARE p AS SELECT 1 2"):
        assert refusal(session, script).position == script.index("2") + 1
        last(session, "ROLLBACK")


def test_prepare_and_explain_execute_are_free(session, charges):
    prepared = session.prepare("SELECT count(*) AS n FROM people WHERE age > $1")
    assert [column.name for column in session.columns(prepared)] == ["n"]
    reply = last(session, "PREPARE p AS SELECT count(*) FROM people WHERE age > $1; EXPLAIN EXECUTE p(30)")
    assert reply.tag == "EXPLAIN" and reply.result.rows
    assert charges() == 0
    assert session.execute(prepared, [30]).result.rows[0][0] == value(session, "EXECUTE p(30)")
    assert charges() == 1


@pytest.mark.parametrize(
    "script",
    [
        "SET gateway.margin = 500; {}",
        "SELECT set_config('gateway.margin', '500', false); {}",
        "SELECT set_config('gateway.margin'::text, '500'::varchar, false::boolean); {}",
        "/*+ margin(500) */ {}",
        "{}; /*+ margin(500) */",
        "/*+ margin(500) */ COPY ({}) TO STDOUT",
        "PREPARE p AS {}; EXECUTE /*+ margin(500) */ p",
        "PREPARE p AS {}; SET gateway.margin = 500; EXECUTE p",
        "BEGIN; SET LOCAL gateway.margin = 500; DECLARE c CURSOR WITH HOLD FOR {}; COMMIT; FETCH c",
    ],
)
def test_a_price_reaches_the_query_however_it_is_given(session, script):
    result = last(session, script.format("SELECT count(*) FROM people")).result
    assert result.margins[0][0] == pytest.approx(500, rel=0.02)


def test_settings_follow_transactions_and_return_to_those_given_at_log_in(service, session):
    session = Session(service, session.analyst, variables={"Gateway.Epsilon": "0.5"})
    assert value(session, "BEGIN; SET gateway.margin = 9; SHOW gateway.epsilon") == ""
    assert value(session, "ROLLBACK; SHOW gateway.epsilon") == "0.5"
    last(session, "SET gateway.margin = 9; RESET gateway.epsilon")
    assert (session.settings.epsilon, session.settings.margin) == (Fraction(1, 2), None)
    session.settings = replace(session.settings, strict=True)
    assert value(session, "SHOW gateway.strict") == "on"
    assert value(session, "RESET ALL; SHOW gateway.strict") == "off"
    assert ("gateway.confidence", "0.95", None) in last(session, "SHOW ALL").result.rows


def test_the_owner_can_make_strict_the_default(service, monkeypatch):
    policy = service.policy
    strict = policy.analyst.model_copy(update={"strict": True})
    monkeypatch.setattr(service, "policy", replace(policy, analyst=strict))
    assert (
        value(Session(service, "analyst"), "SET gateway.strict = off; RESET ALL; SHOW gateway.strict") == "on"
    )


@pytest.mark.parametrize(
    ("script", "sqlstate"),
    [
        ("SET gateway.epsilom = 1", "42704"),
        ("SET gatway.epsilon = 1", "42704"),
        ("SET dp.margin = 1", "42704"),
        ("SET epsilon = 1", "42704"),
        ("SHOW gateway.nothing", "42704"),
        ("RESET gateway.nothing", "42704"),
        ("SET gateway.epsilon = -1", "22023"),
        ("SET TIME ZONE 'CET-1CEST,M3.5.0,M10.5.0/3'", "0A000"),
        ("SET TIME ZONE 20", "0A000"),
        ("SET DateStyle = 'ISO, DMY'", "0A000"),
        ("SET IntervalStyle = iso_8601", "0A000"),
        ("SET standard_conforming_strings = off", "0A000"),
        ("SET client_encoding = 'LATIN1'", "0A000"),
        ("SET gateway.epsilon = $1", "42601"),
        ("PREPARE TRANSACTION 'a'", "0A000"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused_with_a_hint(session, script, sqlstate):
    error = refusal(session, script)
    assert error.sqlstate == sqlstate and error.hint


@pytest.mark.parametrize("zone", ["'Etc/UTC'", "GMT", "0", "'+00:00'", "INTERVAL '+00:00' HOUR TO MINUTE"])
def test_other_names_for_utc_are_accepted(session, zone):
    assert value(session, f"SET TIME ZONE {zone}; SELECT extract(timezone FROM now())") == 0


def test_now_is_the_start_of_the_transaction(session):
    first = value(session, "BEGIN; SELECT now()")
    assert value(session, "SELECT now()") == first
    assert value(session, "COMMIT; SELECT now()") > first


def test_a_disabled_analyst_can_run_nothing_more(service, session):
    last(session, f"DECLARE c CURSOR WITH HOLD FOR {COUNTS}; FETCH c")
    prepared = session.prepare("SHOW timezone")
    service.accountant.admin.set_enabled(session.analyst, False)
    for script in ("FETCH c", "SHOW timezone", "BEGIN", "SELECT 1"):
        assert isinstance(refusal(session, script), AccessRevoked)
    with pytest.raises(AccessRevoked):
        session.execute(prepared)


@pytest.mark.parametrize(
    ("module", "limit", "statement"),
    [
        (statements, "MAX_PREPARED", "PREPARE n{} AS SELECT 1"),
        (portals, "MAX_PORTALS", "DECLARE n{} CURSOR FOR SELECT 1"),
        (transaction, "MAX_SAVEPOINTS", "SAVEPOINT n{}"),
    ],
)
def test_counts_are_limited(session, monkeypatch, module, limit, statement):
    monkeypatch.setattr(module, limit, 3)
    last(session, "BEGIN;" + ";".join(map(statement.format, range(3))))
    error = refusal(session, statement.format(3))
    assert error.sqlstate == "54000" and " 3 " in error.message and error.hint
    assert session.status is Status.FAILED


def test_prepared_text_is_limited_until_some_is_freed(session, monkeypatch):
    monkeypatch.setattr(statements, "MAX_PREPARED_TEXT", 12)
    assert refusal(session, "PREPARE a AS SELECT 1; PREPARE b AS SELECT 2").sqlstate == "54000"
    assert value(session, "DEALLOCATE a; PREPARE b AS SELECT 2; EXECUTE b") == 2


def test_memory_held_by_cursors_is_limited_before_the_charge(session, charges, monkeypatch):
    monkeypatch.setattr(portals, "MAX_HELD_BYTES", 20_000)
    last(session, f"DECLARE counts CURSOR WITH HOLD FOR {COUNTS}")
    last(session, "DECLARE big CURSOR WITH HOLD FOR SELECT * FROM generate_series(1, 1000); FETCH big")
    assert refusal(session, "FETCH counts").sqlstate == "54000"
    assert charges() == 0
    assert last(session, "CLOSE big; FETCH counts").tag == "FETCH 1"
    assert charges() == 1
