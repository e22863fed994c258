"""The gateway's side: policies, and analysts whose answers are certain to be fresh."""

import json
import os
import re
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

from benchmarks.suite.cases import COLUMNS, HIGHEST, MAX_ROWS, VALUES
from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.users import add_user
from tests.support.server import PASSWORD, ServerProcess

# Room for thousands of budgets, with δ in proportion, so that the cap never raises a key's threshold.
CAP = "[budget]\nepsilon = 5000\ndelta = 0.5\n"
_PROTECTION = {
    "lineitem": "one_row_per_unit = true",
    "orders": f'unit = "o_custkey"\nentity = "customer"\nmax_rows = {MAX_ROWS}',
    "unlimited_orders": 'unit = "o_custkey"\nentity = "customer"',
    "customer": 'unit = "c_custkey"\nentity = "customer"\nmax_rows = 1',
}
_analysts = count(1)


def case_policy(folder, database, rule="gaussian", extra="", *, original=False):
    """`unlimited_orders` has no `max_rows`. The `original` TPC-H lacks that table and `l_bucket`."""
    lines = [f"source = {json.dumps(str(database))}", f'{CAP}composition = "{rule}"', extra]
    for table, protection in _PROTECTION.items():
        if original and table not in COLUMNS:
            continue
        lines += [f"[tables.{table}]", protection]
        for column in (text.split()[-1] for text in COLUMNS[table.removeprefix("unlimited_")].split(", ")):
            if not (column.endswith("key") or (original and column == "l_bucket")):
                lines.append(f"columns.{column} = {{ {_public_facts(column)} }}")
    config = folder / "gateway.toml"
    config.write_text("\n".join(lines))
    return config


def _public_facts(column):
    if column in HIGHEST:
        return f"min = 0, max = {HIGHEST[column]}, not_null = true"  # as the peers assume
    return f"values = {json.dumps(VALUES[column])}" if column in VALUES else ""


def without_declared_limit(sql):
    return sql.replace("FROM orders", "FROM unlimited_orders")


def unshared(epsilon):
    """A hair under `epsilon`, and never the same twice: analysts who pay the same get the same draw."""
    return Fraction(str(epsilon)) * (1 - Fraction(next(_analysts), 10**7))


class Server:
    """A real `gateway serve`, with its ledger on disk."""

    def __init__(self, process, accountant, policy):
        self.process, self.accountant, self._policy = process, accountant, policy

    def new_analyst(self, epsilon=1, queries=1):
        name = f"analyst{next(_analysts)}"
        budget = {"epsilon": unshared(epsilon), "delta": "1e-6", "queries": queries}
        add_user(self.accountant, self._policy, name, PASSWORD, **budget)
        return name

    def connect(self, analyst=None):
        """Without a name, as a new analyst who spends (1, 1e-6) on one query."""
        return self.process.connect(analyst or self.new_analyst(), prepare_threshold=None)

    def forget_peak(self):
        for folder in self._processes():
            (folder / "clear_refs").write_text("5")

    def peak_bytes(self):
        """Resident, of the server and its workbench together."""
        return sum(_status(folder, "VmHWM") for folder in self._processes()) * 1024

    def cpu_seconds(self):
        stats = ((folder / "stat").read_text().rpartition(")")[2].split() for folder in self._processes())
        return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

    def _processes(self):
        own = self.process.process.pid
        children = [folder for folder in Path("/proc").glob("[0-9]*") if _status(folder, "PPid") == own]
        return [Path(f"/proc/{own}"), *children]


def _status(folder, field):
    try:
        found = re.search(rf"^{field}:\s*(\d+)", (folder / "status").read_text(), re.MULTILINE)
    except OSError:  # the process has ended
        return 0
    return int(found[1]) if found else 0


@contextmanager
def running(config):
    policy = load_policy(config)
    with open_accountant(policy, create=True) as accountant, ServerProcess(config) as process:
        yield Server(process, accountant, policy)
