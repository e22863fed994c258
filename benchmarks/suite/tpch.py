"""TPC-H in a DuckDB file, with its own types: with bounds declared, and its queries as written with none."""

import json
import re
import statistics
import time
from functools import partial

import duckdb

from benchmarks.suite.bench import say, scratch
from benchmarks.suite.cases import CASES
from benchmarks.suite.ours import case_policy, running
from benchmarks.suite.speed import beside, fresh_seconds, interleaved, seconds
from benchmarks.suite.tables import figure, table
from tests.support import tpch
from tests.support.gateway import EXAMPLES, copied

LIMITS = '\n[server]\nmemory_limit = "8GB"\nstatement_seconds = 30\n'  # to stop a runaway
DECLARED = {
    "grouped count, sum and average, row-level": CASES["grouped"].sql,
    "grouped count and sum, per customer": (
        "SELECT o_orderpriority, count(*), sum(o_totalprice) FROM orders GROUP BY 1"
    ),
}


def declared_bounds(bench):
    """Time on DECIMAL columns"""
    database = bench.tpch_database()
    with scratch() as folder, running(case_policy(folder, database, original=True)) as server:
        rows, _ = _compared(server, database, DECLARED, bench.runs(15))
    return (
        f"{table(['case', 'DuckDB', 'gateway'], rows)}\n\n"
        f"Median milliseconds of fresh answers over the wire, at scale factor {bench.scale:g}."
    )


def answered_queries(bench):
    """TPC-H with no bounds declared"""
    database, texts = bench.tpch_database(), tpch.queries()
    with scratch() as folder:
        config = copied(EXAMPLES / "tpch", folder)
        policy = re.sub(r"(?m)^file = .*\n", "", config.read_text())
        policy = policy.replace("1e9", "5000").replace("1e-5", "0.5")
        config.write_text(f"source = {json.dumps(str(database))}\n{policy}{LIMITS}")
        start = time.perf_counter()
        with running(config) as server:
            ready = time.perf_counter() - start
            statements = {f"Q{number}": texts[number] for number in tpch.ANSWERED}
            rows, mean = _compared(server, database, statements, bench.runs(5))
            peak = server.peak_bytes() / 1e9
    rows.append(["geometric mean", "", f"{figure(mean)}×"])
    return (
        f"{table(['query', 'DuckDB', 'gateway'], rows)}\n\n"
        f"Median milliseconds of fresh answers over the wire at scale factor {bench.scale:g} and (1, 1e-6), "
        f"protecting the customer. The server started in {figure(ready)} s, and peaked at {figure(peak)} GB."
    )


def _compared(server, database, statements, rounds):
    """A row for each statement, and the geometric mean of their ratios."""
    rows, ratios = [], []
    with duckdb.connect(database, True) as engine:
        engine.execute("SET enable_progress_bar = false")
        for title, sql in statements.items():
            say(f"timing {title}")
            timers = {"DuckDB": partial(seconds, engine, sql), "ours": partial(fresh_seconds, server, sql)}
            plain, ours = interleaved(timers, rounds).values()
            rows.append([title, figure(plain), beside(ours, plain)])
            ratios.append(ours / plain)
    return rows, statistics.geometric_mean(ratios)
