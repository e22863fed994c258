"""Time on the seven cases, beside plain DuckDB and the peers, and as the data grows."""

import statistics
import time
from functools import partial
from itertools import count

import duckdb

from benchmarks.suite.bench import say, scratch
from benchmarks.suite.cases import CASES, Trial
from benchmarks.suite.ours import case_policy, running, without_declared_limit
from benchmarks.suite.rivals import PeerRefused, sql_peers
from benchmarks.suite.tables import figure, table

BARE_PER_CUSTOMER = (
    "SELECT o_orderpriority, sum(n), sum(s), sum(s) / sum(n) FROM (SELECT o_custkey, o_orderpriority, "
    "count(*) AS n, sum(o_totalprice) AS s FROM orders GROUP BY ALL) GROUP BY o_orderpriority"
)
PATIENCE = 5  # seconds, after which a system sits out the remaining rounds of a case
MEMORY_GIGABYTES = 2
_statements = count()


def seconds(connection, sql):
    start = time.perf_counter()
    connection.execute(sql).fetchall()
    return time.perf_counter() - start


def fresh_seconds(server, sql):
    """For a new analyst, and in a text that has not been parsed before."""
    with server.connect() as connection:
        return seconds(connection, f"{sql} -- {next(_statements)}")


def interleaved(timers, rounds):
    """Each timer's median in milliseconds, or None if it refuses. They take turns, so load hits all alike.

    The first round warms up, and is dropped unless it alone uses up the patience.
    """
    times = {name: [] for name in timers}
    for _ in range(rounds + 1):
        for name in [name for name in times if sum(times[name]) < PATIENCE]:
            try:
                times[name].append(timers[name]())
            except PeerRefused as refusal:
                say(f"{name} refused: {refusal}")
                del times[name]
    medians = {name: 1000 * statistics.median(taken[1:] or taken) for name, taken in times.items()}
    return {name: medians.get(name) for name in timers}


def _statements_of(bench):
    """Each row's name, title, and SQL for the gateway and for plain DuckDB."""
    for case in (CASES[name] for name in bench.cases):
        yield case.name, case.title, case.sql, case.sql
        if case.name == "customer":
            yield (
                "found",
                "the same, limit found privately",
                without_declared_limit(case.sql),
                BARE_PER_CUSTOMER,
            )


def against_peers(bench):
    """Time beside plain DuckDB and the peers"""
    data, rows = bench.case_database(bench.scale), []
    with (
        scratch() as folder,
        scratch() as other,
        running(case_policy(folder, data)) as server,
        running(case_policy(other, data, extra='[server]\ntiming = "private"')) as private,
        duckdb.connect(data, True) as engine,
        sql_peers(bench) as peers,
    ):
        for name, title, sql, plain in _statements_of(bench):
            say(f"timing {title}")
            timers = {"DuckDB": partial(seconds, engine, plain), "ours": partial(fresh_seconds, server, sql)}
            timers["private"] = partial(fresh_seconds, private, sql)
            if case := CASES.get(name):
                timers |= {p.name: partial(p.seconds, Trial(case, p.fastest_setting(case))) for p in peers}
            times = interleaved(timers, bench.runs(9))
            base, ours, delayed = times.pop("DuckDB"), times.pop("ours"), times.pop("private")
            others = [beside(times[peer.name], base) if case else "cannot" for peer in peers]
            rows.append([title, figure(base), beside(ours, base), beside(delayed, base), *others])
    columns = ["case", "DuckDB", "gateway, open", "gateway, private", *(it.name for it in peers)]
    return (
        f"{table(columns, rows)}\n\n"
        f"Median milliseconds at scale factor {bench.scale:g}, of up to {bench.runs(9)} interleaved rounds. "
        "The tables are in a DuckDB file, and for OpenDP in Parquet. "
        "The gateway gives a fresh answer over the wire, with its ledger on disk. The peers run in their "
        "caller's process, and OpenDP's seconds of calibration are left out. Where the limit is found "
        "privately, DuckDB's time is that of the bare per-customer aggregation."
    )


def beside(taken, base):
    return "refused" if taken is None else f"{figure(taken)} ({figure(taken / base)}×)"


def growth(bench):
    """Growth to ten times the data"""
    scales = bench.scale, 10 * bench.scale
    (small, _), (large, peak) = (_times_at(bench, scale) for scale in scales)
    rows = []
    for title in small:
        before, after = small[title], large[title]
        factors = {side: after[side] / before[side] for side in before}
        cells = [f"{figure(before[s])} → {figure(after[s])} ({figure(factors[s])}×)" for s in before]
        rows.append([title, *cells])
    rows.append(["peak memory, workbench included", "", f"{figure(peak / 1e9)} GB"])
    return (
        f"{table(['case', 'DuckDB', 'gateway'], rows)}\n\n"
        f"Median milliseconds at scale factors {scales[0]:g} → {scales[1]:g}. Both read one DuckDB file, "
        f"with a `memory_limit` of {MEMORY_GIGABYTES} GB."
    )


def _times_at(bench, scale):
    database, limit = bench.case_database(scale), f"{MEMORY_GIGABYTES}GB"
    times = {}
    with (
        scratch() as folder,
        running(case_policy(folder, database, extra=f'[server]\nmemory_limit = "{limit}"')) as server,
        duckdb.connect(database, True, {"memory_limit": limit, "temp_directory": str(folder)}) as engine,
    ):
        engine.execute("SET enable_progress_bar = false")
        for _, title, sql, plain in _statements_of(bench):
            say(f"timing {title} at scale factor {scale:g}")
            timers = {"DuckDB": partial(seconds, engine, plain), "ours": partial(fresh_seconds, server, sql)}
            times[title] = interleaved(timers, bench.runs(3))
        return times, server.peak_bytes()
