"""The server on the census: time until ready, time of a fresh answer over the wire, and memory. For Linux.

Run it with `make bench`, or alone with `python -m benchmarks.serve`.
"""

import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.gateway import copied

GATEWAY = Path(sys.executable).with_name("gateway")
CENSUS = Path(__file__).resolve().parent.parent / "examples" / "census"
PASSWORD = "benchmark"
STARTS = 5
ANSWERS = 200
# The filter differs each time, so that no answer is a stored one.
QUERIES = {
    "count": "SELECT count(*) FROM census WHERE fnlwgt > {}",
    "16 groups": "SELECT education, count(*), avg(hours_per_week) FROM census WHERE fnlwgt > {} GROUP BY 1",
}


@contextmanager
def serving(folder):
    """Gives the process once it listens, its port, and when it was started."""
    start = time.perf_counter()
    with subprocess.Popen([GATEWAY, "serve", "-c", folder, "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline().rpartition(b":")[2])
            yield server, port, start
        finally:
            server.terminate()


def connect(port):
    return psycopg.connect(f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/census", autocommit=True)


def milliseconds(connection, statements):
    times = []
    for sql in statements:
        start = time.perf_counter()
        connection.execute(sql).fetchall()
        times.append(1000 * (time.perf_counter() - start))
    return times


def peak_megabytes(pid):
    """The peak resident size of the process, then of each process below it."""
    status = Path(f"/proc/{pid}/status").read_text()
    sizes = [int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6]
    for other in Path("/proc").glob("[0-9]*/status"):
        try:
            is_child = re.search(rf"PPid:\s*{pid}\n", other.read_text())
        except OSError:
            continue
        if is_child:
            sizes += peak_megabytes(other.parent.name)
    return sizes


def measure(folder):
    """Each figure's name, value and unit."""
    ready, first = [], []
    for number in range(STARTS):
        with serving(folder) as (_, port, start):
            ready.append(time.perf_counter() - start)
            with connect(port) as connection:
                milliseconds(connection, [QUERIES["16 groups"].format(-1 - number)])
            first.append(time.perf_counter() - start)
    yield f"listening, median of {STARTS} starts", statistics.median(ready), "s"
    yield "first answer, from the same start", statistics.median(first), "s"
    with serving(folder) as (server, port, _), connect(port) as connection:
        for name, template in QUERIES.items():
            statements = [template.format(number) for number in range(ANSWERS)]
            fresh, stored = milliseconds(connection, statements), milliseconds(connection, statements)
            yield f"fresh answer, {name}, median", statistics.median(fresh), "ms"
            yield f"fresh answer, {name}, 95th percentile", statistics.quantiles(fresh, n=20)[-1], "ms"
            yield f"stored answer, {name}, median", statistics.median(stored), "ms"
        own, *children = peak_megabytes(server.pid)
    yield "peak memory, server", own, "MB"
    yield "peak memory, its workbench", sum(children), "MB"
    yield "peak memory, both", own + sum(children), "MB"


def main():
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as folder:
        copied(CENSUS, folder, timing="open")
        add = [GATEWAY, "user", "add", "analyst", "-c", folder, "--queries", "1000", "--password-stdin"]
        subprocess.run(add, input=PASSWORD.encode(), check=True, capture_output=True)
        for name, value, unit in measure(folder):
            print(f"{name:<42}{value:8.2f} {unit}")


if __name__ == "__main__":
    main()
