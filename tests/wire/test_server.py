"""A real server process: log-in, bad input, limits, cancelling and shutdown."""

import signal
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack

import psycopg
import pytest

from gateway.wire.frontend import MAX_MESSAGE
from gateway.wire.server import SPARE_CONNECTIONS
from tests.support import raw_client as raw
from tests.support.raw_client import SYNC, RawClient, bind, describe, execute, fields, parse, query
from tests.support.server import ENDLESS, GATEWAY, PASSWORD, ServerProcess, copy_clinic

COUNTS = "SELECT region, count(*) FROM people WHERE age > $1 GROUP BY 1"


def kinds(replies):
    return "".join(kind for kind, _ in replies)


def error_in(replies):
    return fields(dict(replies)["E"])


def logged_in(server, user="analyst", **parameters):
    client = RawClient(server.port)
    assert client.log_in(user, PASSWORD, **parameters)[-1] == ("Z", b"I")
    return client


def start_endless(client):
    """Once the Flush is answered, the server is busy with this pipeline until the query is stopped."""
    client.send(parse(ENDLESS), bind(), raw.FLUSH, execute(), SYNC)
    assert kinds(client.until("2E")) == "12"


def test_only_the_first_execute_is_charged_and_its_notice_precedes_the_rows(server, user):
    with logged_in(server, user) as client:
        client.exchange(query("BEGIN"))
        replies = client.exchange(
            parse(COUNTS), describe("S"), bind(b"30", portal="p"), describe("P", "p"), SYNC
        )
        assert kinds(replies) == "1tT2TZ"
        assert server.share_spent(user) == 0
        assert kinds(client.exchange(execute("p", 2), SYNC)).lstrip("N") == "DDsZ"
        assert kinds(client.exchange(execute("p", 2), SYNC)) == "DDsZ"
        client.exchange(query("ROLLBACK"))
        replies = kinds(client.exchange(query(COUNTS.replace("$1", "30"))))
        assert replies[0] == "N" and replies.lstrip("N") == "TDDDDDCZ"
    assert server.share_spent(user) == pytest.approx(0.01)


def test_bad_result_formats_fail_before_the_charge(server, user):
    with logged_in(server, user) as client:
        for results, sqlstate in (([2], "22023"), ([0, 1, 0], "08P01")):
            replies = client.exchange(parse(COUNTS), bind(b"30", results=results), execute(), SYNC)
            assert error_in(replies)["C"] == sqlstate
        client.exchange(query("BEGIN; DECLARE c CURSOR FOR SELECT 1, 2"))
        client.exchange(parse("FETCH c"), bind(portal="p", results=[0, 1]), SYNC)
        client.exchange(query("CLOSE c; DECLARE c CURSOR FOR SELECT count(*) FROM people"))
        assert error_in(client.exchange(execute("p"), SYNC))["C"] == "08P01"
    assert server.share_spent(user) == 0


@pytest.mark.parametrize(
    "sql", ["LISTEN a", "NOTIFY a", "SET CONSTRAINTS ALL DEFERRED", "COMMIT PREPARED 'a'"]
)
def test_sound_statements_that_the_gateway_lacks_are_no_syntax_errors(server, sql):
    with logged_in(server) as client:
        assert error_in(client.exchange(query(sql)))["C"] == "0A000"


def test_a_portal_cannot_fetch_from_itself(server):
    with logged_in(server) as client:
        replies = client.exchange(parse("FETCH p"), bind(portal="p"), describe("P", "p"), execute("p"), SYNC)
        assert error_in(replies)["C"] == "55000"
        assert error_in(client.exchange(raw.message(b"F", bytes(10))))["C"] == "0A000"


def test_startup_options_become_defaults_and_an_unsupported_time_zone_is_reported_back_as_utc(server):
    with RawClient(server.port) as client:
        replies = client.log_in("analyst", PASSWORD, TimeZone="ABC3DEF", options="-c gateway.margin=50")
        assert ("S", b"TimeZone\0UTC\0") in replies
        assert any(body.startswith(b"server_version\x0015.") for _, body in replies)
        assert "ABC3DEF" in fields(dict(replies)["N"])["M"]
        assert dict(client.exchange(query("RESET ALL; SHOW gateway.margin")))["D"].endswith(b"50")


@pytest.mark.parametrize(
    ("parameters", "sqlstate"),
    [
        ({"options": "-c gateway.epsilom=1"}, "42704"),
        ({"options": "-c TimeZone=Asia/Nowhere"}, "22023"),
        ({"options": "-x"}, "42601"),
        ({"gateway.epsilon": "much"}, "22023"),
        ({"replication": "database"}, "0A000"),
    ],
)
def test_bad_startup_parameters_end_the_connection(server, parameters, sqlstate):
    with RawClient(server.port) as client:
        error = error_in(client.log_in("analyst", PASSWORD, **parameters))
        assert (error["S"], error["C"]) == ("FATAL", sqlstate)


def test_encryption_is_declined_and_a_newer_protocol_is_negotiated_down(server):
    with RawClient(server.port) as client:
        for request in (raw.GSSENC_REQUEST, raw.SSL_REQUEST):
            client.send(request)
            assert client.take(1) == b"N"
        replies = client.log_in("analyst", PASSWORD, version=(3 << 16) + 2, **{"_pq_.new": "on"})
        assert replies[0] == ("v", struct.pack("!II", 3 << 16, 1) + b"_pq_.new\0")
        assert replies[-1] == ("Z", b"I")


def test_an_unknown_user_looks_like_a_wrong_password_and_both_are_logged(server, user):
    def attempt(name):
        with RawClient(server.port) as client:
            offer, (_, challenge), (_, error) = client.log_in(name, "wrong")
        nonce, salt, iterations = challenge.split(b",")
        return salt, (offer, len(nonce), len(salt), iterations, error.replace(name.encode(), b"NAME"))

    (_, known), (salt, unknown), (same_salt, _) = attempt(user), attempt("no\nbody"), attempt("no\nbody")
    assert known == unknown and fields(known[-1])["C"] == "28P01"
    assert salt == same_salt
    assert f'failed log-in user="{user}" address="127.0.0.1"' in server.log()
    assert 'failed log-in user="no\\nbody"' in server.log()
    assert server.share_spent(user) == 0


def test_disabling_an_analyst_ends_their_connection(server, user):
    with logged_in(server, user) as client:
        subprocess.run(
            [GATEWAY, "user", "disable", user, "-c", server.config], check=True, capture_output=True
        )
        client.send(query("SHOW timezone"))
        assert client.last_words()["C"] == "28000"
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        server.connect(user)


def test_messages_may_come_a_byte_at_a_time(server):
    with logged_in(server) as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in parse("SELECT $1 + 1") + bind(b"41") + execute() + SYNC:
            client.send(bytes([byte]))
        assert dict(client.until())["D"].endswith(b"42")


HELLO = raw.startup(user="analyst")


@pytest.mark.parametrize(
    ("after_login", "data", "sqlstate"),
    [
        (False, b"GET / HTTP/1.1\r\n\r\n", "08P01"),
        (False, raw.startup(user="a" * 10_000), "08P01"),
        (False, raw.startup(database="clinic"), "28000"),
        (False, raw.startup(version=4 << 16), "0A000"),
        (False, HELLO + query("SELECT 1"), "08P01"),
        (False, HELLO + raw.message(b"p", bytes(20_000)), "54000"),
        (False, HELLO + raw.sasl_start("PLAIN", b""), "08P01"),
        (False, HELLO + raw.sasl_start("SCRAM-SHA-256", b"n,,r="), "08P01"),
        (False, HELLO + raw.sasl_start("SCRAM-SHA-256", b"p=tls-server-end-point,,n=,r=a"), "28000"),
        (
            False,
            HELLO + raw.sasl_start("SCRAM-SHA-256", b"n,,n=,r=a") + raw.message(b"p", b"c=biws"),
            "08P01",
        ),
        (True, HELLO, "08P01"),
        (True, raw.message(b"p", b"again"), "08P01"),
        (True, raw.message(b"Q", b"SELECT 1"), "08P01"),
        (True, raw.message(b"B", bind(b"123")[5:-4]), "08P01"),
        (True, query("x" * MAX_MESSAGE), "54000"),
    ],
    ids=lambda value: str(len(value)) if isinstance(value, bytes) else None,
)
def test_a_broken_message_closes_that_connection_only(server, after_login, data, sqlstate):
    with (
        logged_in(server) as bystander,
        logged_in(server) if after_login else RawClient(server.port) as client,
    ):
        client.send(data)
        assert client.last_words()["C"] == sqlstate
        assert kinds(bystander.exchange(query("SHOW timezone"))) == "TDCZ"


def test_a_message_cut_short_is_never_run(server, user):
    with logged_in(server, user) as client:
        client.send(query("SELECT count(*) FROM people  ")[:-2])
        client.socket.shutdown(socket.SHUT_WR)
        assert client.read() is None
    assert server.share_spent(user) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads the server's memory from /proc")
def test_a_client_that_never_reads_stalls_itself_and_holds_no_memory(server):
    with logged_in(server) as client, logged_in(server) as bystander:
        before = server.resident_bytes()
        client.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(10_000):  # 140 MB, which asks for 30 GB
                client.send(query("SHOW ALL") * 1000)
        assert kinds(bystander.exchange(query("SHOW timezone"))) == "TDCZ"
        assert server.resident_bytes() - before < 20 * 2**20


def test_a_slow_query_blocks_nobody_and_only_its_own_key_cancels_it(server, user):
    with logged_in(server) as client:
        start_endless(client)
        with RawClient(server.port) as stranger:
            stranger.send(raw.cancel_request(client.key[:-1] + bytes([client.key[-1] ^ 1])))
            assert stranger.read() is None
        with server.connect(user) as other:
            assert other.execute("SELECT count(*) FROM people").fetchone()[0] > 0
        client.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            client.take(1)
        client.socket.settimeout(60)

        with RawClient(server.port) as canceller:
            canceller.send(raw.cancel_request(client.key))
        assert error_in(client.until())["C"] == "57014"
        with RawClient(server.port) as late:
            late.send(raw.cancel_request(client.key))
            assert late.read() is None
        assert kinds(client.exchange(query("SELECT 1"))) == "TDCZ"


def test_an_analyst_can_shorten_the_statement_time(server):
    with logged_in(server, statement_timeout="50ms") as client:
        assert error_in(client.exchange(query(ENDLESS)))["C"] == "57014"


def test_the_deepest_statements_fit_on_a_connections_stack(server):
    with server.connect() as connection:
        assert connection.execute("SELECT " + "abs(" * 45 + "1" + ")" * 45).fetchone() == (1,)
        with pytest.raises(psycopg.errors.StatementTooComplex):
            connection.execute("SELECT " + "(" * 5000 + "1" + ")" * 5000)


def test_each_time_limit_has_its_own_error(tmp_path):
    limits = "[server]\nlogin_seconds = 2\nidle_seconds = 2\nstatement_seconds = 1"
    with ServerProcess(copy_clinic(tmp_path, extra=limits)) as server, ExitStack() as stack:
        silent, idle, busy = map(
            stack.enter_context, (RawClient(server.port), logged_in(server), logged_in(server))
        )
        silent.send(HELLO[:6])
        assert error_in(busy.exchange(query(f"SET statement_timeout = '1h'; {ENDLESS}")))["C"] == "57014"
        assert silent.last_words()["M"] == "log-in took longer than 2 s"
        assert idle.last_words()["C"] == "57P05"
        assert server.stop(signal.SIGINT) == 0


def test_a_full_server_says_so_still_cancels_and_shuts_down_cleanly(tmp_path):
    config = copy_clinic(tmp_path, extra="[server]\nmax_connections = 2")
    with ServerProcess(config) as server, ExitStack() as stack:
        idle, busy = (stack.enter_context(logged_in(server)) for _ in range(2))
        silent = [stack.enter_context(RawClient(server.port)) for _ in range(SPARE_CONNECTIONS + 1)]
        assert silent[0].last_words()["M"] == "too many connections are waiting to log in"
        with pytest.raises(psycopg.OperationalError, match="too many connections: the limit is 2"):
            server.connect()

        start_endless(busy)
        stack.enter_context(RawClient(server.port)).send(raw.cancel_request(busy.key))
        assert error_in(busy.until())["C"] == "57014"

        start_endless(busy)
        server.process.terminate()
        assert [client.last_words()["C"] for client in (idle, busy, silent[-1])] == ["57P01"] * 3
        stack.close()
        assert server.process.wait(30) == 0
    assert "Traceback" not in server.log()


def serve(config, *arguments):
    return subprocess.run(
        [GATEWAY, "serve", "-c", config, *arguments], capture_output=True, text=True, timeout=60
    )


def test_a_port_in_use_is_found_before_the_data_is_loaded(server, tmp_path):
    config = copy_clinic(tmp_path)
    (tmp_path / "people.csv").write_bytes(b"not the table")
    done = serve(config, "--port", str(server.port))
    assert done.returncode == 1
    assert f"port {server.port} on 127.0.0.1 is already in use" in done.stderr and "--port" in done.stderr


def test_listening_beyond_loopback_needs_tls_or_the_flag(server):
    done = serve(server.config, "--host", "0.0.0.0", "--port", "0")
    assert done.returncode == 2 and "--allow-plaintext" in done.stderr
