"""The newest psql and pgAdmin, on a real gateway."""

import csv
import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.catalog.programs import newest_psql, pgadmin_python
from tests.support.server import CLINIC, ServerProcess, copy_clinic

pytestmark = pytest.mark.integration

GROUPED = "SELECT region, count(*) FROM people GROUP BY region"
DESCRIPTIONS = r"""
    \d people; \d+ people; \d+ synthetic.*; \d+ gateway.*; \d+ pg_catalog.pg_ro*; \sv gateway.budget;
    \sv+ mine; \d+ mine;
    \df lower text; \do + int int; \dAc btree int4; \dAo+ btree integer_ops; \dPtn+; \dfa+ count; \conninfo
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ServerProcess(copy_clinic(tmp_path_factory.mktemp("tools"), exact=True)) as process:
        yield process


@pytest.fixture(scope="module")
def regions():
    with (CLINIC / "people.csv").open() as file:
        return Counter(row["region"] for row in csv.DictReader(file))


def psql(server, *commands):
    arguments = [f"--command={command.strip()}" for command in commands]
    done = subprocess.run([newest_psql(), "-XAt", server.url(), *arguments], capture_output=True, text=True)
    return done.stdout, [line for line in done.stderr.splitlines() if not line.startswith("Did not find any")]


def test_psql_lists_and_describes_tables_and_runs_a_grouped_aggregate(server, regions):
    assert "public|people|table|pg_database_owner\n" in psql(server, r"\dt")[0]
    assert "region|text|||\n" in psql(server, r"\d people")[0]
    assert "pg_catalog|lower|text|text|func\n" in psql(server, r"\df lower")[0]
    assert {
        region: int(n) for region, n in csv.reader(psql(server, GROUPED)[0].split(), delimiter="|")
    } == regions


def test_every_command_of_psql_that_lists_or_describes(server):
    """The commands come from psql's own help, so a later version's new ones are tried too."""
    text = subprocess.check_output([newest_psql(), "--help=commands"], text=True)
    listings = re.findall(r"(?m)^  (\\(?:d\w*|l|z|lo_list))((?:\[[\w+]+\])+)", text)
    assert len(listings) > 45
    commands = ["CREATE TEMPORARY VIEW mine AS SELECT region FROM people", *DESCRIPTIONS.split(";")]
    for name, options in listings:
        more = "+" * ("+" in options)
        commands += [name, f"{name}{'S' * ('S' in options)}{more}"]
        commands += [f"{name}{more} peo*"] * (name not in (r"\dl", r"\lo_list"))
    spent = server.share_spent()
    output, errors = psql(server, *commands)
    assert errors == []
    assert "CREATE OR REPLACE VIEW gateway.budget AS" in output
    assert server.share_spent() == spent


def test_psql_is_told_that_there_is_no_source_of_a_function(server):
    assert "pg_get_functiondef(oid) is not supported" in psql(server, r"\sf lower(text)")[1][0]


def test_pgadmin_opens_every_node_and_tab_and_runs_a_grouped_aggregate(server, regions, tmp_path):
    command = [
        pgadmin_python(),
        "-I",
        Path(__file__).with_name("pgadmin_drive.py"),
        tmp_path,
        server.url(),
        GROUPED,
    ]
    subprocess.run(command, check=True, timeout=600, env=os.environ | {"HOME": str(tmp_path)})
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["failures"] == []
    schemas = "/Databases/clinic/Schemas"
    assert {f"{schemas}/public/Tables/people/Columns/region", f"{schemas}/gateway/Views/budget"} <= set(
        report["nodes"]
    )
    assert {region: int(n) for region, n in report["query"]["result"]} == regions
    assert "people" in report["completions"]
