"""A real `gateway serve --http-port`, on tables whose names and values look like markup and formulas."""

import csv
import json
import signal
import time
from itertools import count

import httpx
from typer.testing import CliRunner

from gateway.cli.main import app
from tests.support.server import PASSWORD, ServerProcess, add_analyst

MARKUP = '<img src=x onerror="document.title=1">'
ODD_COLUMN = "<b>note</b>"
ODD_VALUES = [MARKUP, "=1+1", "@cmd", 'a,"b"\nc', "é\u202eü"]
POLICY = f"""
[budget]
epsilon = 20
delta = 1e-5

[analyst]
epsilon = 3
delta = 1e-6
queries = 100

[tables.people]
description = {json.dumps(MARKUP)}
file = "people.csv"
unit = "id"
max_rows = 1

[tables.people.columns]
id = {{ type = "integer" }}
region = {{ values = ["north", "south", "east"] }}
age = {{ min = 0, max = 100 }}
joined = {{ min = 2020-01-01, max = 2025-12-31 }}
"{ODD_COLUMN}" = {{ values = {json.dumps(ODD_VALUES)} }}

[tables.people.pmw]
columns = ["region", "age"]

[tables.regions]
file = "regions.csv"
public = true
"""
PEOPLE = 3000
BY_REGION = "SELECT region, count(*) AS n FROM people GROUP BY 1 ORDER BY 1"
SLOW = "SELECT max(md5(a::text || b::text)) FROM generate_series(1, 100000) a, generate_series(1, 100000) b"


def write_example(folder, extra=""):
    with (folder / "people.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "region", "age", "joined", ODD_COLUMN, "salary"])
        for id in range(PEOPLE):
            region = ["north", "south", "east"][id % 3]
            writer.writerow([id, region, 20 + id % 50, f"{2020 + id % 6}-03-01", ODD_VALUES[id % 5], id])
    (folder / "regions.csv").write_text("region,area\nnorth,10\nsouth,20\neast,30\n")
    config = folder / "gateway.toml"
    config.write_text(POLICY + extra)
    add_analyst(config, "analyst")
    return config


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return found


class WebProcess(ServerProcess):
    def __init__(self, config, *arguments, verify=False):
        super().__init__(config, "--http-port", "0", *arguments)
        self.address = self.process.stdout.readline().split()[-1]
        self.http_port = httpx.URL(self.address).port
        self.http = httpx.Client(base_url=self.address, trust_env=False, timeout=60, verify=verify)
        self._numbers = count()

    def __exit__(self, *_):
        self.http.close()
        self.stop()

    def command(self, *arguments, input=None):
        return CliRunner().invoke(app, [*arguments, "-c", str(self.config)], input=input)

    def analyst(self, **budget):
        name = f"analyst{next(self._numbers)}"
        add_analyst(self.config, name, **budget)
        return name

    def owner(self):
        name = f"owner{next(self._numbers)}"
        assert self.command("owner", "add", name, "--password-stdin", input=PASSWORD).exit_code == 0
        return name

    def get(self, name, path, **options):
        return self.http.get(path, auth=(name, PASSWORD), **options)

    def ask(self, name, sql, path="/v1/query", **fields):
        return self.http.post(path, json={"sql": sql, **fields}, auth=(name, PASSWORD))

    def spent(self, name):
        return self.get(name, "/v1/budget").json()["share_spent"]

    def metric(self, sample):
        lines = dict(line.rsplit(" ", 1) for line in self.http.get("/metrics").text.splitlines())
        return float(lines[sample])

    def reload(self):
        """Whether it took effect."""

        def reloads():
            return [self.metric(f'gateway_reloads_total{{outcome="{it}"}}') for it in ("done", "failed")]

        before = reloads()
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: reloads() != before)
        return reloads()[0] > before[0]
