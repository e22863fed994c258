"""Many clients against one server on loopback, while it is killed and reloaded. For Linux.

The clients mix fresh, stored, refused and malformed queries on the census. They also reconnect, send one
statement in a crowd, and hang up on running statements. The server gets SIGKILL early in the run, and SIGHUP
after that. About once a minute the ledger is pruned and then locked, and only then may statements and log-ins
fail for the lock. The soak fails if:

- an answer that a client saw has no charge, or two, or a charge has no answer;
- a stored answer changes, even across a kill or a prune, or two clients on one budget get different answers;
- a pruned answer is bought again without a new charge;
- the ledger does not verify;
- a client gets an unexpected error, or the server logs a traceback;
- the memory of the server and its workbench grows by more than 10% from the middle stretch between reloads
  to the last.
"""

import argparse
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import ClassVar

import psycopg

from accountant.log import read_log
from benchmarks.soak_ledger import Upkeep
from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.users import add_user

GATEWAY = Path(sys.executable).with_name("gateway")
CENSUS = Path(__file__).resolve().parent.parent / "examples" / "census"
PASSWORD = "benchmark"
ANALYSTS = 10
KILLING_PART = 0.4  # of the run. One process serves the rest, so that a leak has time to show.
MOST_GROWTH = 0.1
# The filter differs each time, so that no answer is a stored one.
FRESH = [
    "SELECT count(*) FROM census WHERE fnlwgt > {}",
    "SELECT education, count(*), avg(hours_per_week) FROM census WHERE fnlwgt > {} GROUP BY 1 ORDER BY 1",
    "SELECT native_country, count(*) FROM census WHERE fnlwgt > {} GROUP BY 1 ORDER BY 1",
    "SELECT median(capital_gain), sum(age) FROM census WHERE fnlwgt > {}",
]
REJECTED = {  # each with its SQLSTATE
    "refused": {
        "SELECT * FROM census WHERE fnlwgt > {}": "42501",
        "DELETE FROM census WHERE fnlwgt > {}": "42501",
        "SELECT sum(DISTINCT age) FROM census WHERE fnlwgt > {}": "0A000",
    },
    "malformed": {
        "SELEC {}": "42601",
        "SELECT count(* FROM census WHERE fnlwgt > {}": "42601",
        "SELECT '{}": "42601",
        "SELECT sum(column_{}) FROM census": "42703",
    },
}
MIX = {"fresh": 3, "stored": 4, "refused": 1, "malformed": 1, "reconnect": 0.1, "crowd": 1.5, "hang-up": 0.2}
CROWD_SECONDS = 2  # for which every client that joins a crowd sends the same statement
ENDLESS = """SELECT count(*) FROM generate_series(1, 10000) AS a(x), generate_series(1, 10000) AS b(y),
    generate_series(1, 10000) AS c(z) WHERE (x * y + z) % (7 + {}) = 3"""


class Server:
    def __init__(self, folder):
        self.log, self._folder = folder / "server.log", folder
        self.port = None  # while it is down
        self.kills = 0
        self.start()

    def start(self):
        command = [GATEWAY, "serve", "-c", self._folder, "--port", "0"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        if not (line := self.process.stdout.readline()):
            sys.exit(f"the server did not start:\n{self.log.read_text()}")
        self.port = int(line.rpartition(b":")[2])

    def stop(self, number):
        self.port, self.kills = None, self.kills + 1
        self.process.send_signal(number)
        self.process.stdout.close()
        return self.process.wait()

    def megabytes(self):
        """Resident, with the processes that it started."""
        total = 0
        for path in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                status = path.read_text()
                if re.search(rf"^P?Pid:\s*{self.process.pid}$", status, re.MULTILINE):
                    total += sum(map(int, re.findall(r"VmRSS:\s*(\d+)", status)))
        return total * 1024 / 1e6


class Client:
    numbers = count(1)
    crowds: ClassVar = {}  # the statement of each stretch of time

    def __init__(self, place, server):
        self.analyst, self._server, self._random = f"analyst{place % ANALYSTS}", server, random.Random(place)
        self.answers, self.counts, self.faults = {}, Counter(), []
        self.unanswered = None

    def run(self, over):
        while not over.is_set():
            kills, port = self._server.kills, self._server.port
            if port is None:
                over.wait(0.1)
                continue
            url = f"postgresql://{self.analyst}:{PASSWORD}@127.0.0.1:{port}/census"
            try:
                with psycopg.connect(url, autocommit=True) as connection:
                    while not over.is_set() and self._step(connection):
                        pass
            except psycopg.Error as error:
                if error.sqlstate or self._server.kills == kills:
                    self.faults.append(f"{error.sqlstate}: {error}")
                self.counts["cut off"] += 1
                over.wait(0.1)

    def _step(self, connection):
        (kind,) = self._random.choices(list(MIX), MIX.values())
        if kind in REJECTED:
            self._be_rejected(connection, *self._random.choice(list(REJECTED[kind].items())))
        elif kind == "stored" and self.answers:
            sql = self._random.choice(list(self.answers))
            if connection.execute(sql).fetchall() != self.answers[sql]:
                self.faults.append(f"a stored answer changed: {sql}")
        elif (
            kind == "hang-up"
        ):  # were the endless ones to go on, they would soon take all the analyst's places
            endless = self._random.random() < 0.5
            sql = ENDLESS.format(next(self.numbers)) if endless else self._next(crowd=True)
            connection.pgconn.send_query(sql.encode())
            connection.close()
        elif kind != "reconnect":
            kind = "crowd" if kind == "crowd" else "fresh"
            rows = connection.execute(sql := self._next(crowd=kind == "crowd")).fetchall()
            if self.answers.setdefault(sql, rows) != rows:
                self.faults.append(f"a stored answer changed: {sql}")
            self.unanswered = None
        self.counts[kind] += 1
        return kind not in ("reconnect", "hang-up")

    def _next(self, *, crowd):
        """A statement to pay for. One that was cut off comes again until it is answered."""
        sql = self._random.choice(FRESH).format(next(self.numbers))
        sql = self.crowds.setdefault(time.monotonic() // CROWD_SECONDS, sql) if crowd else sql
        self.unanswered = self.unanswered or sql
        return self.unanswered

    def _be_rejected(self, connection, form, sqlstate):
        try:
            connection.execute(form.format(next(self.numbers)))
        except psycopg.Error as error:
            if error.sqlstate != sqlstate:
                raise
        else:
            self.faults.append(f"it was answered: {form}")


def prepared(folder):
    shutil.copytree(CENSUS, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("ledger.db*"))
    policy = load_policy(folder)
    with open_accountant(policy, create=True) as accountant:
        for number in range(ANALYSTS):
            add_user(accountant, policy, f"analyst{number}", PASSWORD, epsilon=1, queries=100_000)
    return policy


def disturb(server, seconds, kills, reloads):
    """Gives the memory in each second after the last kill, in one list for each stretch between reloads."""
    calm = seconds * KILLING_PART
    for _ in range(kills):
        time.sleep(calm / kills)
        server.stop(signal.SIGKILL)
        server.start()
    sizes, stretch = [], (seconds - calm * bool(kills)) / (reloads + 1)
    for reload in range(reloads + 1):
        if reload:
            server.process.send_signal(signal.SIGHUP)
        sizes.append([])
        until = time.monotonic() + stretch
        while time.monotonic() < until:
            time.sleep(min(1, stretch))
            sizes[-1].append(server.megabytes())
    return sizes


def ledger_faults(policy, clients, upkeep):
    verified = subprocess.run([GATEWAY, "audit", "verify", "-c", policy.path], capture_output=True, text=True)
    if verified.returncode:
        yield f"the ledger does not verify: {verified.stdout}{verified.stderr}"
    with open_accountant(policy) as accountant:
        charges = Counter((item.analyst, item.sql) for item in read_log(accountant.book) if item.amount)
    yield from upkeep.report(charges)
    seen = {(client.analyst, sql) for client in clients for sql in client.answers}
    awaited = {(client.analyst, client.unanswered) for client in clients}
    print(f"{len(seen):,} answers seen, {charges.total():,} charges in the ledger")
    yield from (f"{charges[one]} charges for the answer to {one}" for one in seen if charges[one] != 1)
    yield from (f"a charge without an answer: {one}" for one in charges.keys() - seen - awaited)
    first = {}
    for client in clients:
        for sql, rows in client.answers.items():
            if first.setdefault((client.analyst, sql), rows) != rows:
                yield f"two clients on one budget got different answers: {sql}"
    if not seen:
        yield "nothing was answered"


def memory_faults(sizes):
    """A reload briefly holds two copies of the data, so each stretch is judged by its last third."""
    levels = [statistics.median(stretch[len(stretch) * 2 // 3 :]) for stretch in sizes]
    print("memory between reloads, MB:", *(f"{level:.0f}" for level in levels), end="")
    print(f"; peak {max(map(max, sizes)):.0f}")
    if levels[-1] > (middle := levels[(len(levels) - 1) // 2]) * (1 + MOST_GROWTH):
        yield f"memory grew from {middle:.0f} MB to {levels[-1]:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--kills", type=int, default=4)
    parser.add_argument("--reloads", type=int, default=4)
    options = parser.parse_args()
    if not (options.seconds >= 1 and options.clients > 0 and options.kills >= 0 and options.reloads > 0):
        parser.error("it takes at least a second, a client and a reload")
    with tempfile.TemporaryDirectory() as name:
        policy, over = prepared(Path(name)), threading.Event()
        server, upkeep = Server(Path(name)), Upkeep(GATEWAY, policy)
        clients = [Client(place, server) for place in range(options.clients)]
        try:
            with ThreadPoolExecutor(len(clients) + 1) as threads:
                running = [threads.submit(client.run, over) for client in clients]
                running.append(threads.submit(upkeep.run, over, clients))
                try:
                    sizes = disturb(server, options.seconds, options.kills, options.reloads)
                finally:
                    over.set()
                for each in running:
                    each.result()
        finally:
            status = server.stop(signal.SIGTERM)
        counts, log = sum((client.counts for client in clients), Counter()), server.log.read_text()
        print(", ".join(f"{number:,} {kind}" for kind, number in counts.most_common()))
        print(f"{options.kills} kills, {log.count('reloaded')} of {options.reloads} reloads done")
        faults = [fault for client in clients for fault in client.faults]
        faults += [*ledger_faults(policy, clients, upkeep), *memory_faults(sizes)]
        faults += [f"the server ended with status {status}"] * bool(status)
        faults += ["no reload was done"] * ("reloaded" not in log)
        faults += [f"the server logged:\n{log[log.find('Traceback') :][:2000]}"] * ("Traceback" in log)
    for fault, times in Counter(faults).most_common(10):
        print(f"FAULT, {times} times: {fault}")
    print("failed" if faults else "passed")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
