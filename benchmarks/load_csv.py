"""Loading a clean 1 GB CSV file, against DuckDB's own reader, and under a memory limit. For Linux.

Run it with `make bench`, or alone with `python -m benchmarks.load_csv [MEGABYTES [RUNS]]`.
Each load runs in a process of its own, on two cores, from the page cache.
"""

import json
import os
import pty
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

GATEWAY = Path(sys.executable).with_name("gateway")
LIMIT_MEGABYTES = 400
ROWS_IN_A_MEGABYTE = 19_100
ROWS = """
    SELECT range AS id, 18 + range % 70 AS age, round(hash(range) % 10000000 / 100, 2) AS income,
           ['north', 'south', 'east', 'west'][1 + range % 4] AS region,
           DATE '2020-01-01' + (hash(range) % 1500)::INTEGER AS joined, range % 3 = 0 AS member,
           'name' || hash(range) % 100000 AS surname
    FROM range({})
"""
POLICY = """
[budget]
epsilon = 8.0
delta = 1e-5
[server]
{limit}
[tables.people]
file = "people.csv"
unit = "id"
[tables.people.columns]
id.type = "integer"
age = {{ min = 0, max = 110 }}
income = {{ min = 0.0, max = 100_000.0 }}
region.values = ["north", "south", "east", "west"]
joined.type = "date"
member.type = "boolean"
surname.type = "text"
"""


def load(kind, folder):
    """Runs in the child. Imports are not timed."""
    from gateway.policy import load_policy
    from gateway.sources.snapshot import open_source

    start, cpu = time.perf_counter(), time.process_time()
    if kind == "duckdb":
        connection = duckdb.connect()
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"CREATE TABLE people AS FROM read_csv('{folder}/people.csv')")
    else:
        source = open_source(load_policy(Path(folder) / f"{kind}.toml"))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    if kind != "duckdb":
        source.adapter.close()
        if source.warnings:
            sys.exit(f"the file is not clean: {source.warnings}")
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(json.dumps([seconds, cpu, int(peak.split()[1]) * 1024 / 1e6]))


def confine():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    resource.setrlimit(resource.RLIMIT_AS, (12 * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (600, 600))


def measured(kind, folder):
    command = [sys.executable, "-m", "benchmarks.load_csv", "--load", kind, folder]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, preexec_fn=confine).stdout)


def shows_progress(folder):
    """Whether `gateway check` draws a percentage at a terminal."""
    screen, terminal = pty.openpty()
    command = [GATEWAY, "check", "-c", f"{folder}/limited.toml"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment) as check:
        os.close(terminal)
        drawn = b""
        try:
            while b"%" not in drawn:
                drawn += os.read(screen, 4096)
        except OSError:
            pass
        check.terminate()
        os.close(screen)
    return b"Loading people.csv" in drawn and b"%" in drawn


def main(megabytes=1000, repeats=3):
    with tempfile.TemporaryDirectory() as folder:
        connection = duckdb.connect()
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"COPY ({ROWS.format(megabytes * ROWS_IN_A_MEGABYTE)}) TO '{folder}/people.csv'")
        connection.close()
        Path(folder, "gateway.toml").write_text(POLICY.format(limit=""))
        Path(folder, "limited.toml").write_text(POLICY.format(limit=f'memory_limit = "{LIMIT_MEGABYTES}MB"'))
        size = os.path.getsize(f"{folder}/people.csv") / 1e6
        print(f"{size:,.0f} MB, {megabytes * ROWS_IN_A_MEGABYTE:,} rows of 7 columns, best of {repeats}")
        runs = [
            {kind: measured(kind, folder) for kind in ("duckdb", "gateway", "limited")}
            for _ in range(repeats)
        ]
        best = {kind: [min(run[kind][figure] for run in runs) for figure in range(3)] for kind in runs[0]}
        names = ("DuckDB's own reader", "the gateway", f"the gateway, limit {LIMIT_MEGABYTES} MB")
        for name, (seconds, cpu, peak) in zip(names, best.values(), strict=True):
            ratios = f"{seconds / best['duckdb'][0]:.2f}x, CPU {cpu / best['duckdb'][1]:.2f}x"
            print(f"{name:<30}{seconds:6.1f} s {cpu:6.1f} s of CPU {peak:7,.0f} MB  {ratios}")
        print(f"a progress bar at a terminal: {'yes' if shows_progress(folder) else 'no'}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--load"]:
        load(*sys.argv[2:])
    else:
        main(*map(int, sys.argv[1:]))
