"""The TPC-H queries as written, with no bounds declared."""

from functools import partial

import psycopg

from benchmarks.suite.bench import say, scratch
from benchmarks.suite.ours import running
from benchmarks.suite.speed import fresh_seconds, seconds
from benchmarks.suite.tables import figure, table, verdict
from tests.support import tpch
from tests.support.gateway import EXAMPLES, copied

SECONDS, GIGABYTES = 5, 4
# Well past the targets, so that a miss is measured and a runaway is stopped.
LIMITS = '\n[server]\nmemory_limit = "8GB"\nstatement_seconds = 30\n'


def answered_queries(bench):
    """TPC-H with no bounds declared"""
    texts, rows = tpch.queries(), []
    with scratch() as folder:
        config = copied(EXAMPLES / "tpch", folder)
        config.write_text(config.read_text().replace("1e9", "5000").replace("1e-5", "0.5") + LIMITS)
        (folder / "data").symlink_to(bench.tpch())
        with running(config) as server, tpch.plain_engine(config) as engine:
            engine.execute("SET enable_progress_bar = false")
            idle = server.peak_bytes() / 1e9
            for number in tpch.ANSWERED:
                say(f"timing Q{number}")
                plain = min(map(partial(seconds, engine), [texts[number]] * 2))
                rows.append([f"Q{number}", figure(plain), *_measured(server, texts[number])])
    return (
        f"{table(['query', 'DuckDB, s', 'gateway, s', 'peak memory, GB', 'target'], rows)}\n\n"
        f"One fresh answer each, over the wire at scale factor {bench.scale:g} and (1, 1e-6), protecting the "
        f"customer. Memory includes the workbench and the tables, whose loading peaked at {figure(idle)} GB."
    )


def _measured(server, sql):
    target = f"≤ {SECONDS} s, {GIGABYTES} GB"
    server.forget_peak()
    try:
        taken = fresh_seconds(server, sql)
    except psycopg.Error as error:
        return (
            f"failed: {error.diag.message_primary}",
            figure(server.peak_bytes() / 1e9),
            verdict(target, False),
        )
    peak = server.peak_bytes() / 1e9
    return figure(taken), figure(peak), verdict(target, taken <= SECONDS and peak <= GIGABYTES)
