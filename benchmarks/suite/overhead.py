"""What the gateway costs apart from the scan."""

import re
import shutil
import statistics
import subprocess
import time
from contextlib import closing
from functools import partial
from hashlib import sha256
from itertools import count

import duckdb

from accountant import Accountant, Request
from accountant.ledger import connect
from benchmarks.ledger import OneTransaction
from benchmarks.suite.bench import scratch
from benchmarks.suite.ours import case_policy, running
from benchmarks.suite.speed import beside, interleaved, seconds
from benchmarks.suite.tables import figure, table
from gateway.barrier import sampler
from gateway.policy import load_policy
from tests.support.gateway import EXAMPLES, copied
from tests.support.server import GATEWAY, add_analyst

HEADER = ["figure", "measured"]
COUNT = "SELECT count(*) FROM census WHERE fnlwgt > {}"
GROUPS = "SELECT education, count(*), avg(hours_per_week) FROM census WHERE fnlwgt > {} GROUP BY 1"
TOP = (
    "SELECT l_bucket, extract(quarter FROM l_shipdate), count(*) FROM lineitem GROUP BY 1, 2 "
    "ORDER BY 3 DESC LIMIT 10"
)
CLIENTS = 16
ENDLESS = 10**7  # queries in a budget


def over_the_wire(bench):
    """Overhead and throughput"""
    if shutil.which("pgbench") is None:
        raise SystemExit("pgbench is needed; it comes with PostgreSQL")
    fresh = f"\\set n random(1, 1000000000000)\n{COUNT.format('-:n')}"
    stored = COUNT.format(0)
    with scratch() as folder, running(copied(EXAMPLES / "census", folder)) as server:

        def rate(script, clients, each):
            url = server.process.url(server.new_analyst(queries=ENDLESS))
            return _pgbench(url, script, clients, bench.runs(each))

        rate(fresh, 1, 20)  # warms up
        rows = [
            ["a fresh answer", figure(1000 / rate(fresh, 1, 300)) + " ms"],
            ["a stored answer", figure(1000 / rate(stored, 1, 3000)) + " ms"],
            [f"fresh answers a second, {CLIENTS} clients", figure(rate(fresh, CLIENTS, 50))],
            [f"stored answers a second, {CLIENTS} clients", figure(rate(stored, CLIENTS, 500))],
        ]
    return (
        f"{table(HEADER, rows)}\n\nMeans by pgbench on the same machine, for a filtered count on the census, "
        "with the ledger on disk. Each fresh answer has a filter of its own."
    )


def sixteen_groups(bench):
    """The CPU time of a small answer"""
    with scratch() as folder:
        config, database = copied(EXAMPLES / "census", folder), folder / "census.duckdb"
        with duckdb.connect(database) as engine:
            engine.read_csv(str(folder / "adult_census.csv.gz")).create("census")
        config.write_text(
            f'source = "{database.name}"\n' + re.sub(r"(?m)^file = .*\n", "", config.read_text())
        )
        with (
            running(config) as server,
            server.connect(server.new_analyst(queries=ENDLESS)) as connection,
            duckdb.connect(database, True) as engine,
        ):
            numbers, each = count(), bench.runs(100)

            def cpu_seconds(asked, clock):
                start = clock()
                for _ in range(each):
                    seconds(asked, GROUPS.format(next(numbers)))
                return (clock() - start) / each

            timers = {
                "DuckDB": partial(cpu_seconds, engine, time.process_time),
                "ours": partial(cpu_seconds, connection, server.cpu_seconds),
            }
            times = interleaved(timers, bench.runs(3))
    rows = [
        [
            "a fresh count and average of 16 groups",
            figure(times["DuckDB"]),
            beside(times["ours"], times["DuckDB"]),
        ]
    ]
    return (
        f"{table(['case', 'DuckDB', 'gateway'], rows)}\n\n"
        "CPU milliseconds, the workbench's included, with the census in a DuckDB file."
    )


def top_ten(bench):
    """A large stored answer"""
    with scratch() as folder, running(case_policy(folder, bench.case_database(bench.scale))) as server:
        times = []
        for _ in range(bench.runs(3)):
            with server.connect(server.new_analyst(epsilon=20)) as connection:
                times.append([seconds(connection, sql) for sql in (TOP, TOP, f"{TOP} OFFSET 0")])
    fresh, *stored = (1000 * statistics.median(taken) for taken in zip(*times, strict=True))
    rows = [
        ["fresh", f"{figure(fresh)} ms"],
        ["stored, and asked again in the same words", beside(stored[0], fresh)],
        ["stored, and worked out again from the ledger, as after a restart", beside(stored[1], fresh)],
    ]
    return f"{table(['the top ten of 400,000 groups', 'measured'], rows)}\n\nMedians over the wire."


def _pgbench(url, script, clients, each):
    with scratch() as folder:
        (path := folder / "script.sql").write_text(f"{script};\n")
        options = ["--no-vacuum", f"--file={path}", f"--client={clients}", f"--transactions={each}"]
        done = subprocess.run(["pgbench", *options, url], text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"pgbench failed: {done.stderr}")
    return float(re.search(r"tps = ([\d.]+)", done.stdout)[1])


def noise(bench):
    """Noise"""
    size = 10**4 if bench.quick else 10**6
    samplers = {"Gaussian": sampler.rounded_normal, "Laplace": sampler.discrete_laplace}
    rows = [
        [f"{name} draws a second, scale {scale:,}", figure(size / taken / 1e6) + " million"]
        for name, draw in samplers.items()
        for scale in (1, 100, 10**6)
        for taken in [_median_seconds(bench, draw, float(scale), size)]
    ]
    return f"{table(HEADER, rows)}\n\nExact samplers on one core, {size:,} draws at a time."


def start_up(bench):
    """The command line"""
    taken = _median_seconds(bench, subprocess.check_output, [GATEWAY, "--help"])
    return table(HEADER, [["`gateway --help`", figure(taken) + " s"]])


def _median_seconds(bench, function, *arguments):
    times = []
    for _ in range(bench.runs(7)):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def among_many(bench):
    """A stored answer among many"""
    others, statements = _others(bench), [COUNT.format(number) for number in range(bench.runs(200))]
    with scratch() as folder:
        shutil.copytree(long_ledger(bench), folder, dirs_exist_ok=True)

        def asked(connection):
            return 1000 * statistics.median(seconds(connection, sql) for sql in statements)

        with running(folder / "gateway.toml") as server, server.connect("analyst") as connection:
            asked(connection)
            again, spent = asked(connection), server.process.share_spent()
        with running(folder / "gateway.toml") as server, server.connect("analyst") as connection:
            restarted = asked(connection)
            if server.process.share_spent() != spent:
                raise RuntimeError("a stored answer was paid for again")
    rows = [
        ["asked again", figure(again) + " ms"],
        ["first asked again after a restart, so parsed and planned", figure(restarted) + " ms"],
    ]
    return f"{table(HEADER, rows)}\n\nMedians over the wire, with {others:,} more in the same budget."


def _others(bench):
    return 100 if bench.quick else 100_000


def long_ledger(bench):
    """A copy of the census whose ledger holds many answers, stored by the accountant's own code."""

    def make(folder):
        config = copied(EXAMPLES / "census", folder)
        add_analyst(config, "analyst", queries=ENDLESS)
        with (
            closing(connect(load_policy(config).ledger)) as store,
            store.write() as sql,
            Accountant(OneTransaction(store, sql)) as accountant,
        ):
            budget = accountant.standing("analyst").budget
            cost = budget.gaussian_for(budget.capacity / budget.queries)
            for number in range(_others(bench)):
                statement = COUNT.format(-1 - number)
                key = sha256(statement.encode()).hexdigest()
                receipt = accountant.charge("analyst", {key: [cost]}, Request(statement), shareable=[key])
                accountant.settle(receipt, {key: bytes(200)})

    return bench.cached(f"ledger-{_others(bench)}", make)
