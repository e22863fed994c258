"""pgcli, PgBouncer, Ibis, Polars and dbplyr list the tables and run a grouped count, with negligible noise.

`.ci/run` installs them. The Python ones are in .venv-clients, from the requirements.txt beside this file.
"""

import csv
import json
import os
import pty
import re
import select
import shutil
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.programs import free_port, missing
from tests.support.server import CLINIC, PASSWORD, ServerProcess, copy_clinic

pytestmark = pytest.mark.integration

HERE = Path(__file__).parent
PATH = os.pathsep.join([str(HERE.parents[1] / ".venv-clients" / "bin"), os.environ["PATH"], "/usr/sbin"])
COUNTS = "SELECT region, count(*) AS n FROM people WHERE age >= 30 GROUP BY 1 ORDER BY 1"
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"
PROCESS = "SELECT pg_backend_pid()"
ZONE = "Europe/Paris"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ServerProcess(copy_clinic(tmp_path_factory.mktemp("tools"), exact=True)) as running:
        yield running
    assert "Traceback" not in running.log()


@pytest.fixture(scope="module")
def expected():
    with (CLINIC / "people.csv").open() as file:
        return sorted(Counter(p["region"] for p in csv.DictReader(file) if int(p["age"] or 0) >= 30).items())


def program(name):
    return shutil.which(name, path=PATH) or missing(name)


def environment(home):
    """That of a new user outside UTC."""
    return {"HOME": str(home), "PATH": PATH, "TZ": ZONE, "LANG": "C.UTF-8", "TERM": "dumb"}


def output(*command, home):
    done = subprocess.run(command, env=environment(home), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_pgcli_outside_utc(server, expected, tmp_path):
    (tmp_path / "config").write_text("[main]\nkeyring = False\nenable_pager = False\ntable_format = csv\n")
    command = [program("pgcli"), "--pgclirc", tmp_path / "config", server.url()]
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def read_until(ending):
        text = b""
        while not re.search(ending, text, re.DOTALL):
            assert select.select([ours], [], [], 45)[0], text
            text += os.read(ours, 65_536)
        return text.decode()

    def typed(line):
        os.write(ours, f"{line}\r".encode())
        return read_until(rb"Time: .*clinic> ")

    with open(ours), open(theirs), running(command, env=environment(tmp_path), **terminal):
        read_until(rb"clinic> ")
        assert f'"{ZONE}"' in typed("SHOW TIME ZONE")
        assert re.findall(r'"public","(\w+)"', typed(r"\dt")) == ["people", "visits"]
        assert '"last_seen"' in typed(r"\d people")
        assert [(region, int(n)) for region, n in re.findall(r'"(\w+)","(\d+)"', typed(COUNTS))] == expected
    (log,) = tmp_path.glob(".config/pgcli/log")
    assert "ERROR" not in log.read_text()  # where its completer's catalog queries would fail


@contextmanager
def pgbouncer(server, folder, mode):
    """Yields a function that connects through it. It has one connection to the gateway, which all share."""
    port = free_port()
    (folder / "users").write_text(f'"analyst" "{PASSWORD}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\nclinic = host={server.host} port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\ndefault_pool_size = 1\n"
    )
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)

    def connect():
        url = server.url().replace(f":{server.port}/", f":{port}/")
        return psycopg.connect(url, autocommit=True)

    with running([program("pgbouncer"), "pgbouncer.ini"], cwd=folder, user=user) as process:
        for _ in range(300):
            try:
                connect().close()
                break
            except psycopg.OperationalError:
                assert process.poll() is None
                time.sleep(0.1)
        yield connect


def test_pgbouncer_in_session_mode(server, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("PGTZ", ZONE)
    with pgbouncer(server, tmp_path, "session") as connect:
        with connect() as first:
            assert first.execute("SHOW TimeZone").fetchone() == (ZONE,)
            assert first.execute(TABLES).fetchall() == [("people",), ("visits",)]
            assert first.execute(COUNTS).fetchall() == expected
            price, process = (first.execute(it).fetchone() for it in ("SHOW gateway.epsilon", PROCESS))
            first.execute("SET gateway.epsilon = 0.5; CREATE TEMP VIEW mine AS SELECT 1")
        monkeypatch.delenv("PGTZ")
        with connect() as second:
            assert second.execute(PROCESS).fetchone() == process
            assert second.execute("SHOW gateway.epsilon").fetchone() == price
            assert second.execute("SHOW TimeZone").fetchone() == ("UTC",)
            with pytest.raises(psycopg.errors.UndefinedTable):
                second.execute("TABLE mine")


def test_pgbouncer_in_transaction_mode_passes_on_a_price_unless_it_is_local(server, tmp_path):
    with pgbouncer(server, tmp_path, "transaction") as connect, connect() as first, connect() as second:
        first.execute("SET gateway.epsilon = 0.5")
        first.execute("BEGIN; SET LOCAL gateway.epsilon = 0.25; COMMIT")
        assert second.execute("SHOW gateway.epsilon").fetchone() == ("0.5",)


@pytest.mark.parametrize("library", ["ibis", "polars"])
def test_data_frames(server, expected, tmp_path, library):
    python = HERE.parents[1] / ".venv-clients" / "bin" / "python"
    if not python.exists():
        missing(f"{library} (in .venv-clients)")
    tables, counts = json.loads(output(python, HERE / "frames.py", library, server.url(), home=tmp_path))
    assert sorted(tables) == ["people", "visits"] and len(counts) > 1
    assert {way: sorted(map(tuple, rows)) for way, rows in counts.items()} == dict.fromkeys(counts, expected)


def test_dbplyr(server, expected, tmp_path):
    log_in = server.host, str(server.port), "analyst", PASSWORD
    tables, *rows = csv.reader(output(program("Rscript"), HERE / "browse.R", *log_in, home=tmp_path).split())
    assert tables == ["people", "visits"]
    assert [(region, int(n)) for region, n in rows] == expected
