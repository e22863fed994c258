"""What privacy costs on PostgreSQL and Spark, and whether the gateway's memory follows the data.

    python -m benchmarks.engines [postgres] [spark] [--rows N]

Each engine is started on loopback. Times are the best of several runs: by the clock, and as the CPU time of
the engine and this process together, which other work on the machine disturbs less.

Scaled up from two cores and data in memory, a new statement on a billion rows would take these core-seconds:

| rows | PostgreSQL | Spark |
|---|---|---|
| one a person, in a few groups | 350 | 250 |
| ten a person, in total | 450 | 800 |
| ten a person, in a few groups | 2,000 | 2,700 |

Finding limits or keys privately reads the rows once more for each. PostgreSQL groups by person largely on
one core. The gateway's own share is 0.03 s on PostgreSQL and 0.3 s on Spark, at any size.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.gateway import HUGE, serving

ROWS = {"postgres": 2_000_000, "spark": 10_000_000}
ROWS_PER_PERSON = 10
RUNS = 5
COLUMNS = """
columns.kind = { values = ["k0", "k1", "k2", "k3", "k4"] }
columns.age = { min = 0, max = 100 }
columns.cost = { min = 0.0, max = 500.0 }
columns.price = { min = 0, max = 500 }
"""
# {mix} is a pseudo-random number of {n}, the row's.
VALUES = """
{n} * 7919 % {people} AS person, concat('k', {mix} % 5) AS kind, CAST({mix} % 97 AS integer) AS age,
CAST({mix} % 49999 AS {double}) / 100 AS cost, CAST({mix} % 49999 * 0.01 AS decimal(10, 2)) AS price
"""
PER_PERSON = "SELECT person{0}, count(*) AS n, sum(cost) AS total FROM visits GROUP BY person{0}"
CASES = {  # the analyst's query on `facts` (a row each) or `visits`, and the plain one if it differs
    "rows: count": ("SELECT count(*) FROM facts WHERE age > 30", None),
    "rows: by group": ("SELECT kind, count(*), avg(age), sum(cost) FROM facts GROUP BY kind", None),
    "rows: decimal": ("SELECT kind, sum(price) FROM facts GROUP BY kind", None),
    "people: total": (
        "SELECT count(*), sum(cost) FROM visits",
        f"SELECT sum(n), sum(total) FROM ({PER_PERSON.format('')}) AS each_person",
    ),
    "people: by group": (
        "SELECT kind, count(*), sum(cost) FROM visits GROUP BY kind",
        f"SELECT kind, sum(n), sum(total) FROM ({PER_PERSON.format(', kind')}) AS each_person GROUP BY kind",
    ),
}


class Postgres:
    def __init__(self):
        import psycopg

        from tests.support import postgres

        self.server = postgres.Postgres()
        self.url, self.place = self.server.url(), 'source_table = "visits"'
        self.pid = int((self.server.folder / "data/postmaster.pid").read_text().split()[0])
        self._connection = psycopg.connect(self.url, autocommit=True)
        self.run("ALTER SYSTEM SET work_mem = '256MB'")
        self.run("SELECT pg_reload_conf()")

    def run(self, sql):
        self._connection.execute(sql)

    def fill(self, rows):
        mix = "abs(hashint8(n)::bigint)"
        values = VALUES.format(n="n", mix=mix, people=rows // ROWS_PER_PERSON, double="float8")
        self.run("DROP TABLE IF EXISTS visits")
        self.run(
            f"CREATE UNLOGGED TABLE visits AS SELECT {values} FROM generate_series(1::bigint, {rows}) AS n"
        )
        self.run("VACUUM ANALYZE visits")


class Spark:
    def __init__(self):
        from pyspark.sql.connect.session import SparkSession

        from tests.support import spark

        self.server = spark.Spark(memory="6g")
        self.url, self.place = self.server.url, 'source_table = "visits"'
        self.pid, self._session = self.server.process.pid, SparkSession(self.url)

    def run(self, sql):
        self._session.sql(sql).toArrow()

    def fill(self, rows):
        mix = "abs(bigint(hash(id)))"
        values = VALUES.format(n="id", mix=mix, people=rows // ROWS_PER_PERSON, double="double")
        self.run("DROP TABLE IF EXISTS visits")
        self.run(f"CREATE TABLE visits USING parquet AS SELECT {values} FROM range({rows})")


def cpu_seconds(root):
    """Of this process, and of the engine's with its children, living or ended."""
    ticks = 0
    for pid in (root, *Path(f"/proc/{root}/task/{root}/children").read_text().split()):
        try:
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
        except OSError:
            continue
    return ticks / os.sysconf("SC_CLK_TCK") + time.process_time()


def best(engine, action):
    times = []
    for _ in range(RUNS):
        clock, cpu = time.perf_counter(), cpu_seconds(engine.pid)
        action()
        times.append((time.perf_counter() - clock, cpu_seconds(engine.pid) - cpu))
    return map(min, zip(*times, strict=True))


def peak_memory(config):
    """Of a fresh gateway that asks every query once, in MB."""
    return float(subprocess.check_output([sys.executable, "-m", "benchmarks.engines", "--ask", config]))


def ask_all(config):
    with serving(config) as gateway:
        for sql, _ in CASES.values():
            gateway.analyst().ask(sql)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(int(peak.split()[1]) / 1024)


def own_cpu(gateway):
    """Milliseconds of this process's CPU for one new statement."""
    analysts, start = [gateway.analyst() for _ in range(RUNS)], time.process_time()
    for analyst in analysts:
        analyst.ask(CASES["people: by group"][0])
    return (time.process_time() - start) * 1000 / RUNS


def show(label, *cells):
    print(f"{label:18}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def measure(name, rows, folder):
    engine = {"postgres": Postgres, "spark": Spark}[name]()
    with closing(engine.server):
        config = folder / f"{name}.toml"
        config.write_text(
            f'source = "{engine.url}"\nledger = "{name}.db"\n{HUGE}'
            f"[tables.facts]\n{engine.place}\none_row_per_unit = true\n{COLUMNS}"
            f'[tables.visits]\n{engine.place}\nunit = "person"\nmax_rows = {ROWS_PER_PERSON}\n{COLUMNS}'
        )
        memory = {}
        for size in (rows // 10, rows):
            engine.fill(size)
            memory[size] = peak_memory(config)
            for ledger in folder.glob(f"{name}.db*"):
                ledger.unlink()
        print(f"\n{name}, {rows:,} rows of {rows // ROWS_PER_PERSON:,} people; load {os.getloadavg()[0]:.1f}")
        show("", "plain s", "private s", "ratio", "plain CPU", "private CPU", "ratio")
        with serving(config) as gateway:
            for label, (sql, plain) in CASES.items():
                bare = (plain or sql).replace("facts", "visits")
                clock, cpu = best(engine, lambda bare=bare: engine.run(bare))
                ours, our_cpu = best(engine, lambda sql=sql: gateway.analyst().ask(sql))
                show(label, *(f"{it:.2f}" for it in (clock, ours, ours / clock, cpu, our_cpu, our_cpu / cpu)))
            print(f"gateway's own CPU: {own_cpu(gateway):.0f} ms a statement")
        print(
            "gateway's peak memory:",
            ", ".join(f"{mb:.0f} MB at {size:,} rows" for size, mb in memory.items()),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=list(ROWS))
    parser.add_argument("--rows", type=int)
    parser.add_argument("--ask", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.ask:
        return ask_all(options.ask)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.engines:
            measure(name, options.rows or ROWS[name], Path(folder))


if __name__ == "__main__":
    main()
