"""A real `gateway serve` process on a copy of the clinic tables."""

import re
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psycopg

from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.users import add_user

CLINIC = Path(__file__).parent.parent / "data" / "clinic"
GATEWAY = str(Path(sys.executable).with_name("gateway"))
PASSWORD = "correct-horse"
ENDLESS = """SELECT count(*) FROM generate_series(1, 10000) AS a(x), generate_series(1, 10000) AS b(y),
    generate_series(1, 10000) AS c(z) WHERE (x * y + z) % 7 = 3"""


def copy_clinic(folder, *, exact=False, extra=""):
    """The path of a policy in `folder` whose ledger has the user `analyst`.

    With `exact`, budgets are so large that noise is negligible. `extra` is appended to the policy.
    """
    shutil.copytree(CLINIC, folder, dirs_exist_ok=True)
    config = Path(folder) / "gateway.toml"
    text = config.read_text()
    if exact:
        text = text.replace("epsilon = 8.0", "epsilon = 1e9").replace("epsilon = 3.0", "epsilon = 1e9")
        text = text.replace("queries = 100", "queries = 1000")
    config.write_text(f"{text}\n{extra}\n")
    add_analyst(config, "analyst")
    return config


def add_analyst(config, name, password=PASSWORD, **budget):
    policy = load_policy(config)
    accountant = open_accountant(policy, create=True)
    try:
        add_user(accountant, policy, name, password, **budget)
    finally:
        accountant.close()


class ServerProcess:
    """Starts at once, on a free port of 127.0.0.1. Use it as a context manager, or call `stop`."""

    host = "127.0.0.1"

    def __init__(self, config, *arguments):
        self.config = Path(config)
        self._log = self.config.with_name("server.log")
        with self._log.open("ab") as log:
            command = [GATEWAY, "serve", "--config", config, "--port", "0", *arguments]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        spoke = select.select([self.process.stdout], [], [], 120)[0]
        ready = re.fullmatch(r"listening on \S+:(\d+)\n", self.process.stdout.readline() if spoke else "")
        if ready is None:
            self.stop()
            raise RuntimeError(f"the server did not start:\n{self.log()}")
        self.port = int(ready[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def url(self, user="analyst", password=PASSWORD, scheme="postgresql"):
        return f"{scheme}://{user}:{password}@{self.host}:{self.port}/clinic"

    def connect(self, user="analyst", password=PASSWORD, **options):
        """A psycopg 3 connection, in autocommit unless told otherwise."""
        return psycopg.connect(self.url(user, password), **{"autocommit": True, **options})

    def share_spent(self, user="analyst"):
        with self.connect(user) as connection:
            return connection.execute("SELECT share_spent FROM gateway.budget").fetchone()[0]

    def log(self):
        return self._log.read_text()

    def resident_bytes(self):
        """Of the serving process alone. Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024

    def stop(self, number=signal.SIGTERM):
        """Its exit status."""
        self.process.send_signal(number)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()
            self.process.stdout.close()
