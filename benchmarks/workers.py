"""Fresh answers a second with one worker and with two. For Linux.

Run it with `python -m benchmarks.workers` on an idle machine. It needs pgbench, and PostgreSQL for
`--ledger postgres`. The data is the census under open timing. Each analyst has a budget of their own and two
connections, and each statement has a filter of its own, so that no answer is a stored one.

A SQLite ledger lies under TMPDIR. All workers take turns at its commits, so a slow disk limits the gain;
with TMPDIR=/dev/shm, the figures show the cores alone.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.gateway import EXAMPLES, copied
from tests.support.postgres import Postgres
from tests.support.server import ServerProcess, add_analyst

QUERIES = {
    "count": "SELECT count(*) FROM census WHERE fnlwgt > {}",
    "16 groups": "SELECT education, count(*), avg(hours_per_week) FROM census WHERE fnlwgt > {} GROUP BY 1",
}
ANALYSTS = [f"analyst{number}" for number in range(4)]


def cpu_seconds(pid):
    """Of the process and all that run below it."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    below = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, below))


def driven(server, query, names, clients, seconds):
    """Answers a second, and the server's CPU milliseconds for each."""
    script = server.config.with_name("script.sql")
    script.write_text(f"\\set n random(1, 1000000000000)\n{query.format('-:n')};\n")
    command = ["pgbench", "--no-vacuum", f"--file={script}", f"--client={clients}", f"--time={seconds}"]
    before = cpu_seconds(server.process.pid)
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}  # it prints every notice
    runs = [subprocess.Popen([*command, server.url(name)], **quiet) for name in names]
    reports = [run.communicate()[0] for run in runs]
    if any(run.returncode for run in runs):
        raise RuntimeError("pgbench failed")
    answers = sum(int(re.search(r"actually processed: (\d+)", report)[1]) for report in reports)
    rate = sum(float(re.search(r"tps = ([\d.]+)", report)[1]) for report in reports)
    return rate, 1000 * (cpu_seconds(server.process.pid) - before) / answers


def census(folder, ledger):
    config = copied(EXAMPLES / "census", folder, timing="open")
    config.write_text(f'ledger = "{ledger}"\n{config.read_text()}')
    for name in ANALYSTS:
        add_analyst(config, name, epsilon=1000, queries=10**5)
    return config


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ledger", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--seconds", type=int, default=5, help="of each run")
    parser.add_argument("--rounds", type=int, default=3, help="the medians of so many runs are shown")
    options = parser.parse_args()
    with ExitStack() as stack:
        postgres = options.ledger == "postgres" and stack.enter_context(closing(Postgres()))
        servers = []
        for workers in "12":
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            config = census(folder, postgres.new_database() if postgres else "ledger.db")
            servers.append(stack.enter_context(ServerProcess(config, "--workers", workers)))
            driven(servers[-1], QUERIES["16 groups"], ANALYSTS, 1, 1)  # warms up
        print(f"{len(os.sched_getaffinity(0))} cores, a ledger in {options.ledger}")
        for name, query in QUERIES.items():
            print(name)
            rounds = [
                [driven(one, query, ANALYSTS, 2, options.seconds) for one in servers]
                for _ in range(options.rounds)
            ]
            rates = []
            for workers, runs in enumerate(zip(*rounds, strict=True), 1):
                rate, cpu = map(statistics.median, zip(*runs, strict=True))
                rates.append(rate)
                print(f"  --workers {workers}: {rate:.0f} a second, on {rate * cpu / 1000:.2f} cores")
            print(f"  two workers give {rates[1] / rates[0]:.2f} times as many")


if __name__ == "__main__":
    main()
