import os
import re
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import duckdb
import pytest

from tests.support.policies import write_policy
from tests.support.server import GATEWAY

ROOT = Path(__file__).parents[2]
TABLE = '[tables.t]\nfile = "t.csv"\nunit = "id"\ncolumns.age = { min = 0, max = 100 }'
ROWS = "id,age\n1,30\n2,old\n"


def test_version(gateway):
    assert gateway("--version").out == f"gateway {version('stable-gateway')}\n"


def test_bash_completes_commands_and_options():
    script = f"""
        eval "$(_GATEWAY_COMPLETE=source_bash {GATEWAY})"
        COMP_WORDS=(gateway ini) COMP_CWORD=1; _gateway_completion {GATEWAY}; echo "${{COMPREPLY[@]}}"
        COMP_WORDS=(gateway init --un) COMP_CWORD=2; _gateway_completion {GATEWAY}; echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "init\n--unit\n"


def test_help_imports_nothing_heavy():
    code = "import sys, gateway.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"duckdb", "numpy", "scipy", "sqlglot", "pydantic"} & set(loaded.split())


def test_the_policy_may_be_named_before_or_after_a_subcommand(gateway, tmp_path):
    (tmp_path / "data").mkdir()
    config = write_policy(tmp_path / "data", TABLE, t=ROWS)
    assert gateway("-c", config, "user", "add", "alice", "--password-stdin", stdin=b"secret").status == 0
    assert "alice" in gateway("user", "-c", config, "list").out
    assert "alice" in gateway("-c", "absent.toml", "user", "list", "--config", config).out
    assert "there is no policy" in gateway("user", "list").err


def test_check_tells_the_owner_and_makes_no_ledger(gateway, tmp_path):
    write_policy(tmp_path, TABLE, t=ROWS)
    outcome = gateway("check")
    assert outcome.status == 0
    assert "for the owner alone" in outcome.out
    assert "warning: t.age: 1 cell (line 3) read as NULL" in outcome.out
    assert not list(tmp_path.glob("ledger*"))


@pytest.mark.parametrize("example", ["census", "health"])
def test_the_examples_fit_their_policies(gateway, example):
    assert gateway("check", "-c", ROOT / "examples" / example).out.endswith("with no warnings.\n")


@pytest.mark.integration
@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_saved_result_is_utf8_in_any_locale(gateway, tmp_path, encoding):
    write_policy(tmp_path, '[tables.t]\nfile = "t.csv"\npublic = true', t="name\nZoë\n東京\n")
    gateway("user", "add", "alice")
    command = [GATEWAY, "query", "SELECT name FROM t ORDER BY 1", "--as", "alice", "--format", "csv"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": encoding})
    assert done.stdout.decode() == "name\nZoë\n東京\n"


def test_the_documented_policy_loads(gateway, tmp_path):
    policy = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "policy.md").read_text(), re.DOTALL)[1]
    (tmp_path / "gateway.toml").write_text(policy)
    (tmp_path / "people.csv").write_text("person_id,region,age,joined,income,surname\n1,east,3,,,\n")
    with duckdb.connect(tmp_path / "shop.duckdb") as shop:
        shop.execute("CREATE TABLE visits (visit_id INT, person_id INT); CREATE TABLE clinics (name TEXT)")
        shop.execute("CREATE TABLE charges (visit_id INT, amount DECIMAL(8, 2))")
    assert gateway("check").out.endswith("with no warnings.\n")


@pytest.mark.parametrize(
    ("tables", "rows", "status", "message"),
    [
        (TABLE + "\nmax_row = 1", ROWS, 2, "gateway.toml: tables.t.max_row: unknown key"),
        (TABLE.replace("t.csv", "u.csv"), ROWS, 2, "tables.t.file: there is no file"),
        (TABLE, ROWS + "3,4,5\n", 1, "line 4: expected 2 cells"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(gateway, tmp_path, tables, rows, status, message):
    write_policy(tmp_path, tables, t=rows)
    outcome = gateway("check")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (status, "", 1)
    assert message in outcome.err


def test_wrong_usage(gateway):
    assert gateway("qurey").status == gateway("query", "SELECT 1").status == 2


def test_a_closed_pipe_is_silent(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [GATEWAY, "check", "-c", write_policy(tmp_path, TABLE, t=ROWS)]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_load_is_silent_and_leaves_nothing_behind(tmp_path, number):
    with duckdb.connect(tmp_path / "slow.duckdb") as database:
        database.execute("CREATE VIEW t AS SELECT max(hash(range)) AS n FROM range(1_000_000_000_000)")
    config = write_policy(tmp_path, "[tables.t]\npublic = true", top='source = "slow.duckdb"')
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [GATEWAY, "check", "-c", config], stderr=subprocess.PIPE, env=environment
    ) as process:
        try:
            while process.poll() is None and not list(tmp_path.glob("gateway-*")):
                time.sleep(0.02)
            time.sleep(0.3)
            process.send_signal(number)
            assert process.communicate(timeout=60)[1] == b""
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert not list(tmp_path.glob("gateway-*"))
