"""A crowd on one dashboard, and a flood of slow statements, against a real server. For Linux.

Run it with `python -m benchmarks.crowd`.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import psycopg

from benchmarks.drafts import drafted
from benchmarks.serve import PASSWORD, peak_megabytes, serving
from benchmarks.shop import warehouse
from benchmarks.shop.__main__ import CHART, TODAY
from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.users import add_user

DASHBOARD = (Path(__file__).parent / "shop" / "dashboard.sql").read_text()
CHARTS = [sql.replace("current_date", f"DATE '{TODAY}'") for *_, sql in CHART.findall(DASHBOARD)]
SLOW = """SELECT count(*) FROM generate_series(1, 10000) AS a(x), generate_series(1, 10000) AS b(y),
    generate_series(1, 10000) AS c(z) WHERE (x * y + z) % (7 + {}) = 3"""
FRESH = "SELECT count(*) FROM orders WHERE order_id > {}"


def new_ledger(config, names):
    policy = load_policy(config)
    for path in config.parent.glob("ledger.db*"):
        path.unlink()
    with open_accountant(policy, create=True) as accountant:
        for name in names:
            add_user(accountant, policy, name, PASSWORD, queries=1000)


def connect(port, name):
    return psycopg.connect(f"postgresql://{name}:{PASSWORD}@127.0.0.1:{port}/shop", autocommit=True)


def cpu_seconds(pid):
    """Of the process and of those below it."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if pid in (int(path.parent.name), int(fields[1])):
                ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def dashboard(config, names, *, staggered=False):
    """The CPU seconds and peak megabytes of a new server, on which each name opens every chart."""
    new_ledger(config, set(names))
    with serving(config) as (server, port, _), ExitStack() as stack:
        connections = [stack.enter_context(connect(port, name)) for name in names]

        def view(place):
            first = place % len(CHARTS) * staggered
            charts = CHARTS[first:] + CHARTS[:first]
            return {sql: connections[place].execute(sql).fetchall() for sql in charts}

        before = cpu_seconds(server.pid)
        with ThreadPoolExecutor(len(names)) as threads:
            seen = list(threads.map(view, range(len(names))))
        if any(answers != seen[0] for answers in seen):
            sys.exit("the clients saw different answers")
        return cpu_seconds(server.pid) - before, sum(peak_megabytes(server.pid))


def crowds(config, clients, rounds):
    many, viewers = ["viewer"] * clients, [f"viewer{number}" for number in range(clients)]
    cases = {
        "one client": (["viewer"], False),
        f"{clients} clients on one budget": (many, False),
        "the same, each from another chart": (many, True),
        f"{clients} clients on a budget each": (viewers, False),
    }
    runs = [
        {case: dashboard(config, names, staggered=staggered) for case, (names, staggered) in cases.items()}
        for _ in range(rounds)
    ]
    figures = {case: [statistics.median(run[case][at] for run in runs) for at in (0, 1)] for case in cases}
    cpu, memory = figures.pop("one client")
    print(f"one client: {cpu:.2f} s of CPU, {memory:.0f} MB")
    for case, (its_cpu, its_memory) in figures.items():
        yield f"{case}, CPU", its_cpu / cpu
        yield f"{case}, memory", its_memory / memory


def flood(config, connections, rounds):
    new_ledger(config, ["flooder", "victim"])
    numbers, calm = count(), []
    flooded = {"slow statements": [], "that time out in 2 s, and come again": []}

    def timed(connection):
        for _ in range(20):
            start = time.perf_counter()
            connection.execute(FRESH.format(next(numbers))).fetchall()
            yield time.perf_counter() - start
            time.sleep(0.05)

    def send_slow(connection, timeout, over):
        with suppress(psycopg.errors.QueryCanceled):
            connection.execute(f"SET statement_timeout = '{timeout}'")
        while not over.is_set():
            with suppress(psycopg.errors.QueryCanceled):
                connection.execute(SLOW.format(next(numbers)))

    with serving(config) as (_, port, _), ExitStack() as stack:
        victim = stack.enter_context(connect(port, "victim"))
        flooders = [stack.enter_context(connect(port, "flooder")) for _ in range(connections)]
        list(timed(victim))
        for times, timeout in list(zip(flooded.values(), ("0", "2s"), strict=True)) * rounds:
            calm += timed(victim)
            over = threading.Event()
            with ThreadPoolExecutor(connections) as threads:
                running = {threads.submit(send_slow, one, timeout, over): one for one in flooders}
                try:
                    time.sleep(1.5)
                    times += timed(victim)
                finally:
                    over.set()
                    while unfinished := wait(running, 0.1).not_done:
                        for each in unfinished:
                            running[each].cancel_safe()
            for each in running:
                each.result()
    with open_accountant(load_policy(config)) as accountant:
        if not all(accountant.standing(name).enabled for name in ("flooder", "victim")):
            sys.exit("somebody was suspended")
    alone = statistics.median(calm)
    print(f"a fresh count alone: {1000 * alone:.0f} ms; nobody was suspended")
    for kind, times in flooded.items():
        yield f"beside {connections} {kind}", statistics.median(times) / alone


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=30, help="0 leaves the dashboard out")
    parser.add_argument("--flood", type=int, default=130, help="connections; 0 leaves the flood out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--people", type=int, default=warehouse.PEOPLE)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        warehouse.write(data := Path(folder, "shop.duckdb"), TODAY, options.people)
        config = drafted(data, "--unit", "user_id", "--public", "products", accept=True)
        for part, size in ((crowds, options.clients), (flood, options.flood)):
            for name, ratio in part(config, size, options.rounds) if size else ():
                print(f"{name:<52}{ratio:6.2f} times", flush=True)


if __name__ == "__main__":
    main()
