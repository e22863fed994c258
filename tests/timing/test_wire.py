"""Ending a statement during its delay, as a client does: through a real server."""

import time

import psycopg
import pytest

from tests.support.gateway import with_timing
from tests.support.server import ServerProcess, copy_clinic

pytestmark = pytest.mark.integration

# No row passes, so the scan is short. The delay covers 100,000 rows of one person, and takes about a minute.
LONG_WAIT = (
    "SELECT count(*) FROM people, generate_series(1, 100000) a WHERE age > {} AND md5((age + a)::text) = 'x'"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = copy_clinic(tmp_path_factory.mktemp("wire"))
    config.write_text(with_timing(config.read_text(), "private"))
    with ServerProcess(config) as server:
        yield server


def sent_and_charged(server, sql):
    connection, before = server.connect(), server.share_spent()
    connection.pgconn.send_query(sql.encode())
    deadline = time.monotonic() + 60
    while server.share_spent() == before:
        assert time.monotonic() < deadline
    return connection


def explained(server, sql):
    with server.connect() as connection:
        return [line for (line,) in connection.execute(f"EXPLAIN {sql}")]


def outcomes(server):
    with server.connect() as connection:
        return [it for (it,) in connection.execute("SELECT outcome FROM gateway.history")]


def test_a_cancel_stores_nothing_and_a_retry_is_a_new_charge(server):
    sql, start = LONG_WAIT.format(500), server.share_spent()
    quoted = explained(server, sql)
    for tries in (1, 2):
        with sent_and_charged(server, sql) as connection:
            connection.cancel_safe()
            results = list(iter(connection.pgconn.get_result, None))
            assert [it.error_field(psycopg.pq.DiagnosticField.SQLSTATE) for it in results] == [b"57014"]
            assert b"new charge" in results[0].error_message
            assert connection.execute("SELECT 1").fetchone() == (1,)
        assert float(server.share_spent() - start) == pytest.approx(tries / 100, rel=1e-3)
        assert explained(server, sql)[-2] == quoted[-2] and quoted[-2].startswith("Expected delay")


def test_a_client_that_hangs_up_leaves_no_answer(server):
    sql, before = LONG_WAIT.format(501), outcomes(server).count("cancelled")
    sent_and_charged(server, sql).close()
    deadline = time.monotonic() + 30
    while outcomes(server).count("cancelled") == before:
        assert time.monotonic() < deadline
    assert explained(server, sql)[-2].startswith("Expected delay")


def test_a_statement_timeout_that_the_delay_would_pass_is_a_free_refusal(server):
    before = server.share_spent()
    with server.connect() as connection, pytest.raises(psycopg.Error, match="time limit is 5 s"):
        connection.execute("SET statement_timeout = '5s'")
        connection.execute(LONG_WAIT.format(502))
    assert server.share_spent() == before
