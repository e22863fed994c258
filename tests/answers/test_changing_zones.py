"""Views, prepared statements and mechanisms with a state, in a session that changes its time zone."""

import json
from datetime import datetime, timedelta

import psycopg
import pytest

from gateway.errors import Refused
from gateway.session import Session
from gateway.web import questions
from gateway.web.models import Question
from tests.answers.test_time_zones import last, printed
from tests.support import moments
from tests.support.gateway import HUGE, serving
from tests.support.server import add_analyst
from tests.web.support import WebProcess

pytestmark = pytest.mark.integration

SINCE = "FROM log WHERE at >= '2024-03-10'"
MADE = f"""
    SET TIME ZONE 'Asia/Tokyo';
    CREATE TEMP VIEW tokyo AS SELECT at, at::date AS d, at >= DATE '2024-03-31' AS late {SINCE};
    PREPARE p AS SELECT count(*) {SINCE};
    SET TIME ZONE -3.5;
    CREATE TEMP VIEW nested AS SELECT * FROM tokyo WHERE at < TIMESTAMPTZ '2024-11-03 01:00';
    SET TIME ZONE 'Europe/Paris';
    CREATE TEMP VIEW paris AS SELECT at {SINCE};
    PREPARE q AS SELECT count(*) FROM nested WHERE at > '2024-03-10 03:00'
"""
ASKED = [
    "SELECT count(*), count(*) FILTER (WHERE d = '2024-03-10'), count(*) FILTER (WHERE late) FROM tokyo",
    "SELECT count(*) FROM nested WHERE at < '2024-10-27'",
    "SELECT count(*) FROM paris",
    "EXECUTE p",
    "/*+ epsilon(1000000) */ EXECUTE p",
    "EXECUTE q",
]


@pytest.fixture
def reference(postgres):
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection:
        moments.load_into_postgres(connection)
        for sql in MADE.split(";"):  # in one transaction, the first view would void the prepared plans
            connection.execute(sql)
        yield connection


def policy(folder, declared):
    config = moments.write_files(folder, moments.rows(), "Europe/Paris")
    if not declared:
        config.write_text(config.read_text().replace('type = "timestamptz", ', ""))
    return config


@pytest.mark.parametrize("declared", [True, False])
def test_literals_stay_in_the_zone_in_which_they_were_written(tmp_path, reference, declared):
    with serving(policy(tmp_path, declared)) as gateway:
        session = Session(gateway.service, name := gateway.exact().name)
        list(session.run(MADE))
        for zone in ("America/Denver", "Europe/Paris", "Asia/Tokyo"):
            reference.execute(change := f"SET TIME ZONE '{zone}'")
            for sql in ASKED:
                *_, reply = session.run(f"{change}; {sql}")
                assert list(reply.result.rows) == reference.execute(sql).fetchall(), (zone, sql)

        gateway.service.flush_log()
        logged = next(it for it in gateway.service.accountant.history(name) if ASKED[1] in it.sql)
        settings = json.loads(logged.inputs)["settings"]
        again, _ = questions.answer(
            Session(gateway.service, name, variables=settings), Question(sql=logged.sql)
        )
        reference.execute(f"SET TIME ZONE '{settings['timezone']}'")
        assert again.replayed and again.rows == reference.execute(ASKED[1]).fetchall()


def test_they_stay_there_on_workers_and_after_a_reload(tmp_path, reference):
    config = policy(tmp_path, declared=False)
    config.write_text(config.read_text() + "[analyst]\nepsilon = 1e8\ndelta = 1e-6\nqueries = 100\n")
    add_analyst(config, "ann")
    with WebProcess(config, "--workers", "2") as server, server.connect("ann") as connection:
        connection.execute(MADE)
        for zone in ("America/Denver", "Europe/Paris"):
            for one in (reference, connection):
                one.execute(f"SET TIME ZONE '{zone}'")
            for sql in ASKED:
                assert connection.execute(sql).fetchall() == reference.execute(sql).fetchall(), (zone, sql)
            assert zone == "Europe/Paris" or server.reload()


COLUMNS = """
columns.at = { type = "timestamptz", min = 2024-10-26, max = 2024-10-30 }
columns.shift = { type = "timestamptz", values = [2024-10-26T23:00:00Z, 2024-10-27T00:00:00Z] }
"""


@pytest.fixture(scope="module")
def holdout(tmp_path_factory):
    """Paris shows the second shift's time twice."""
    folder, shifts = tmp_path_factory.mktemp("holdout"), ["2024-10-26 23:00Z", "2024-10-27 00:00Z"]
    rows = (f"{datetime(2024, 10, 26) + timedelta(minutes=6 * n)}Z,{shifts[n % 3 > 0]}\n" for n in range(600))
    (folder / "rows.csv").write_text("at,shift\n" + "".join(rows))
    (config := folder / "gateway.toml").write_text(
        f'time_zone = "Europe/Paris"\n{HUGE}[tables.training]\nfile = "rows.csv"\npublic = true{COLUMNS}'
        f'[tables.t]\nfile = "rows.csv"\none_row_per_unit = true\nholdout_of = "training"{COLUMNS}'
        'pmw.columns = ["shift"]\n'
    )
    with serving(config) as gateway:
        yield gateway


def test_the_declared_values_of_a_moment_are_public_keys(holdout):
    analyst = holdout.exact()
    analyst.zone = "Asia/Tokyo"
    result = analyst.ask("SELECT shift, count(*) FROM t GROUP BY 1 ORDER BY 1", strict="on")
    assert printed(result, analyst.zone) == [
        ["2024-10-27 08:00:00+09", "200"],
        ["2024-10-27 09:00:00+09", "400"],
        ["2024-10-27 10:00:00+09", "0"],
    ]


def test_a_holdout_answers_in_any_zone(holdout):
    session = Session(holdout.service, holdout.exact(50).name)
    list(session.run("SET gateway.mechanism = thresholdout"))
    for zone, count in (("Asia/Tokyo", "150"), ("America/Denver", "240"), ("Europe/Paris", "220")):
        sql = f"SET TIME ZONE '{zone}'; SELECT count(*) FROM t WHERE at::date = '2024-10-26'"
        assert last(session, sql) == [[count]]


def test_a_model_says_that_it_keeps_the_clock_of_the_policy(holdout):
    analyst = holdout.exact(50)
    analyst.zone = "Asia/Tokyo"
    with pytest.raises(Refused, match=r"column shift \(except on the clock of the policy's time zone\)"):
        analyst.ask("SELECT count(*) FROM t WHERE extract(hour FROM shift) = 9", mechanism="pmw")
