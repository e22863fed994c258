"""Temporary views on private tables. `tests/wire/test_like_postgres.py` compares their statements."""

import pytest

from gateway.policy import load_policy
from gateway.server.reloading import ReloadingService
from gateway.service import Service
from gateway.session import Session, transaction, views
from gateway.sql.bind.views import MAX_VIEW_DEPTH
from gateway.web import questions
from gateway.web.models import Question
from tests.identity.support import Organisation, refusal, run, value
from tests.support.gateway import CLINIC, copied, serving
from tests.support.server import copy_clinic

OLD = "CREATE TEMP VIEW v AS SELECT * FROM people WHERE age >= 65"
YOUNG = "CREATE OR REPLACE TEMP VIEW v AS SELECT * FROM people WHERE age < 25"
COUNT = "SELECT count(*) FROM v"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with serving(copied(CLINIC, tmp_path_factory.mktemp("views"))) as served:
        yield served


@pytest.fixture
def analyst(gateway):
    return gateway.exact()


@pytest.fixture
def session(gateway, analyst):
    return Session(gateway.service, analyst.name)


@pytest.fixture
def org(gateway):
    return Organisation(gateway.service.accountant, gateway.service.policy, gateway.service)


def test_a_view_is_free_and_shares_the_stored_answer_of_its_query(org):
    session = org.session(org.loner, OLD)
    assert org.accountant.standing(org.loner).share_spent == 0
    first = value(session, COUNT)
    (direct,) = run(session, "SELECT count(*) FROM people WHERE age >= 65")
    assert direct.result.replayed and direct.result.rows == [(first,)]
    assert refusal(session, "SELECT * FROM v").sqlstate == "42501"


def test_one_text_follows_each_session_s_own_view(gateway, analyst, session):
    old, young = (analyst.value(f"SELECT count(*) FROM people WHERE age {it}") for it in (">= 65", "< 25"))
    other = Session(gateway.service, analyst.name)
    assert value(session, f"{OLD}; {COUNT}") == old != young
    assert refusal(other, COUNT).sqlstate == "42P01"
    assert value(other, f"{YOUNG}; {COUNT}") == young
    run(session, "CREATE TEMP VIEW w AS TABLE v")
    prepared = session.prepare("SELECT count(*) FROM w")
    for script, expected in (("BEGIN", old), (YOUNG, young), ("ROLLBACK", old)):
        run(session, script)
        assert value(session, COUNT) == session.execute(prepared).result.rows[0][0] == expected


def test_a_view_hides_a_table_but_not_from_earlier_views(analyst, session):
    everyone = analyst.value("SELECT count(*) FROM people")
    run(session, "CREATE TEMP VIEW v AS TABLE people")
    run(session, women := "CREATE OR REPLACE TEMP VIEW people AS SELECT * FROM people WHERE sex = 'F'")
    assert value(session, "SELECT count(*) FROM people") < everyone
    assert value(session, "SELECT count(*) FROM public.people") == value(session, COUNT) == everyone
    assert value(session, f"SET search_path = synthetic; {COUNT}") == everyone
    assert refusal(session, women).sqlstate == "42P17"


def test_the_log_has_the_views_and_asks_the_same_again(gateway, analyst, session):
    run(session, f"{OLD}; CREATE TEMP VIEW w (n) AS SELECT count(*) FROM v; CREATE TEMP VIEW x AS SELECT 1")
    answer = value(session, "TABLE w")
    refusal(session, "SELECT nothing FROM w")
    definitions = (
        'CREATE TEMPORARY VIEW "v" AS SELECT * FROM public.people WHERE age >= 65;\n'
        'CREATE TEMPORARY VIEW "w" ("n") AS SELECT count(*) FROM pg_temp.v;\n'
    )
    logged = {item.outcome: item.sql for item in gateway.service.accountant.history(analyst.name)}
    assert logged == {"answered": f"{definitions}TABLE w", "refused": f"{definitions}SELECT nothing FROM w"}
    again, _ = questions.answer(Session(gateway.service, analyst.name), Question(sql=logged["answered"]))
    assert again.replayed and again.rows == [(answer,)]


@pytest.mark.parametrize(
    "leaving",
    ["SET ROLE {}", "RESET ROLE", "BEGIN; SAVEPOINT s; SET SESSION AUTHORIZATION {}; ROLLBACK TO s"],
)
def test_a_viewer_s_views_go_with_them(org, leaving):
    session = org.session(org.service, f"SET ROLE {org.alice}; {OLD}; SET ROLE {org.alice}")
    session.statements.add("driver", prepared := session.prepare(COUNT))
    run(session, leaving.format(org.bob))
    with pytest.raises(Exception, match='relation "v" does not exist'):
        session.execute(prepared)


def test_a_view_does_not_outlast_a_grant(org):
    session = org.session(org.loner, f"{OLD}; {COUNT}")
    org.admin.grant(org.loner, tables=["visits"])
    error = refusal(session, COUNT)
    assert (error.sqlstate, error.position) == ("42P01", len(COUNT)) and '"v"' in error.hint


def test_only_its_own_session_s_catalog_shows_a_view(gateway, analyst, session):
    columns = "SELECT string_agg(column_name, ',') FROM information_schema.columns WHERE table_name = 'v'"
    assert value(session, columns) is None
    assert (
        value(session, f"BEGIN; CREATE TEMP VIEW v (years) AS SELECT age FROM people; {columns}") == "years"
    )
    assert value(Session(gateway.service, analyst.name), columns) is None
    assert value(session, f"ROLLBACK; {columns}") is None


@pytest.mark.integration
def test_a_view_follows_a_reload(tmp_path):
    config = copy_clinic(tmp_path, exact=True)
    with ReloadingService(Service(load_policy(config))) as service:
        session = Session(service, "analyst")
        run(session, f"{OLD}; CREATE TEMP VIEW w AS SELECT age FROM people")
        assert value(session, "SELECT avg(age) FROM w") > 50 and value(session, COUNT)
        policy = config.read_text().replace("min = 0, max = 100", "min = 0, max = 10")
        config.write_text(policy.replace('sex = { values = ["F", "M"] }', ""))
        service.reload(load_policy(config))
        assert value(session, "SELECT avg(age) FROM w") == pytest.approx(10, abs=0.1)
        assert "no longer gives the same columns" in refusal(session, COUNT).message


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        ("CREATE VIEW v AS SELECT 1", "42501"),
        ("CREATE TEMP TABLE t (n int)", "42501"),
        ("DROP TABLE people", "42501"),
        ("DROP VIEW gateway.budget", "42P01"),
        ("CREATE TEMP VIEW pg_class AS SELECT 1", "42939"),
        ("CREATE TEMP VIEW v AS TABLE pg_class", "0A000"),
        ("CREATE TEMP VIEW v AS SELECT /*+ epsilon(1) */ count(*) FROM people", "0A000"),
        ("CREATE TEMP RECURSIVE VIEW v (n) AS SELECT 1", "0A000"),
    ],
)
def test_refusals(session, sql, sqlstate):
    error = refusal(session, sql)
    assert error.sqlstate == sqlstate and error.hint


def test_limits_on_expansion(session):
    def first_refused(step):
        run(session, "DISCARD TEMP; CREATE TEMP VIEW v0 AS SELECT 1 AS n")
        for n in range(1, MAX_VIEW_DEPTH + 2):
            try:
                run(session, f"CREATE TEMP VIEW v{n} AS {step.format(f'v{n - 1}')}")
            except Exception as error:
                assert error.sqlstate == "54001"
                return n

    assert first_refused("TABLE {}") == MAX_VIEW_DEPTH + 1
    assert first_refused("TABLE {0} UNION ALL TABLE {0}") == 7
    assert first_refused("SELECT n FROM {}" + "".join(f", (SELECT) t{i}" for i in range(30))) == 3


def test_limits_on_number_and_size(session, monkeypatch):
    monkeypatch.setattr(views, "MAX_VIEWS", 2)
    monkeypatch.setattr(views, "MAX_VIEW_CHARACTERS", 60)
    monkeypatch.setattr(transaction, "MAX_SAVED_VIEW_CHARACTERS", 30)
    small = "CREATE OR REPLACE TEMP VIEW {} AS SELECT 1 AS n;"
    run(session, small.format("a") + small.format("b") * 9)
    assert refusal(session, small.format("c")).sqlstate == "54000"
    assert refusal(session, small.format("a").replace("1", "(" * 20 + "1" + ")" * 20)).sqlstate == "54000"
    assert refusal(session, "BEGIN;" + f"SAVEPOINT s; {small.format('a')}" * 3).sqlstate == "54000"
