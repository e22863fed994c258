"""Two gateways of its own, in a scratch folder, on tables that differ by one person."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import count, takewhile
from pathlib import Path
from typing import cast

import duckdb

from accountant import Budget, Cost
from accountant.log import read_log
from accountant.rules import RULES
from gateway.caller import Caller
from gateway.errors import Cancelled
from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.result import Quote
from gateway.service import Service

SOUGHT = 999_999
DAY = "2020-01-15"  # of every event

_PEOPLE, _VISITS, _DELTA = 50_000, 64, 0.5
_TABLES = f"""
CREATE TABLE people AS SELECT i::int AS id, 0 AS zero, (i % 80)::int AS age, (i % 1000)::int AS salary
    FROM range({_PEOPLE}) AS t(i) UNION ALL SELECT {SOUGHT}, 0, 47, 2000000 WHERE getvariable('present');
CREATE TABLE few AS SELECT * FROM people WHERE id < 100 OR id = {SOUGHT};
CREATE TABLE twins AS FROM few UNION ALL FROM few WHERE id = {SOUGHT};
CREATE TABLE events AS SELECT *, DATE '{DAY}' AS day FROM few;
CREATE TABLE orders AS SELECT *, -id AS number FROM few;
CREATE TABLE items AS SELECT number, zero, age FROM orders;
-- Each of the person's visits is in a batch of rows of its own.
CREATE TABLE visits AS SELECT id, 0 AS zero, if(id = {SOUGHT}, 99, i % 80)::int AS age,
    if(id = {SOUGHT}, 2000000, 1000) AS cost
    FROM (SELECT i, if(i % 2048 = 7, {SOUGHT}, i // 3)::int AS id FROM range({_VISITS} * 2048) AS t(i))
    WHERE id <> {SOUGHT} OR getvariable('present') ORDER BY i;
CREATE TABLE tags AS SELECT 2000000 AS salary, i::int AS tag FROM range(20000) AS t(i);
"""
_POLICY = """
source = "data.duckdb"
sealed_through = 2020-01-31
budget = {{ epsilon = {epsilon!r}, delta = 0.9 }}
server = {{ timing = "{timing}", max_scans = {places}, max_timeouts = 0{limits} }}
tables.tags.public = true
"""
_UNIT = 'unit = "id"', "columns.id = {}"
_PRIVATE: dict[str, tuple[int, *tuple[str, ...]]] = {  # each table's max_rows, and its other lines
    "people": (1, *_UNIT, "columns.salary = {}"),
    "few": (1, *_UNIT, "columns.salary = {}"),
    "twins": (1, *_UNIT),
    "events": (1, *_UNIT, 'time = "day"', "columns.day.min = 2020-01-01"),
    "orders": (1, *_UNIT, "columns.number = {}"),
    "items": (1, 'unit_via = { column = "number", table = "orders", key = "number" }'),
    "visits": (_VISITS, *_UNIT, "columns.cost = {}", 'pmw.columns = ["zero", "age"]'),
}


class Bench:
    """A new analyst at one of the two gateways, and another there with a budget of the same size."""

    def __init__(
        self, service: Service, name: str, price: float, statements: int, settings: Mapping[str, str]
    ) -> None:
        """The budget pays for so many statements at that μ²."""
        self._service, self._name, self._numbers, self._seen = service, name, count(1), 0
        self.idle = 0.0  # the seconds that a statement with next to no work takes
        self._settings = service.policy.analyst.settings
        for setting, value in settings.items():
            self._settings = self._settings.with_value(setting, value)
        epsilon = RULES["gaussian"].epsilon(price * statements, _DELTA * 0.9)
        for analyst in (name, f"{name}_other"):
            budget = Budget(Fraction(epsilon), Fraction(_DELTA), queries=statements)
            service.accountant.admin.add_analyst(analyst, budget)

    def fresh(self, sql: str) -> str:
        return sql.format(new=f"zero < {next(self._numbers)}")

    def ask(self, sql: str, *, cancel_after: float | None = None, as_other: bool = False) -> bool:
        """Whether it was answered."""
        caller = Caller(f"{self._name}_other" if as_other else self._name, self._settings)
        with ExitStack() as stack, suppress(Cancelled):
            if cancel_after is not None:
                (timer := threading.Timer(cancel_after, caller.control.cancel)).start()
                stack.callback(timer.cancel)
            self._service.run(sql, caller)
            return True
        return False

    def quote(self, sql: str) -> Quote:
        return cast(Quote, self._service.run(f"EXPLAIN {sql}", Caller(self._name, self._settings)).quote)

    @property
    def spent(self) -> Fraction:
        return self._service.accountant.standing(self._name).share_spent

    def new_costs(self) -> list[Cost]:
        """What the ledger has charged the analyst since this was last called."""
        logged = read_log(self._service.accountant.book, analyst=self._name, newest_first=True)
        items = list(takewhile(lambda item: item.seq > self._seen, logged))
        self._seen = items[0].seq if items else self._seen
        return [cost for item in items for cost in item.costs]


@contextmanager
def gateways(
    timing: str, amount: float, places: int = 1, *, cramped: bool = False
) -> Iterator[list[Service]]:
    """With the person, and without. The cap has room for that μ²: a larger one would leave a delay less δ."""
    with ExitStack() as stack:
        found = []
        for present in (True, False):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gateway-selftest-")))
            with duckdb.connect(folder / "data.duckdb") as engine:
                engine.execute(f"SET VARIABLE present = {present}; {_TABLES}")
            (folder / "gateway.toml").write_text(_policy(timing, amount, places, cramped), encoding="utf-8")
            policy = load_policy(folder)
            open_accountant(policy, create=True).close()
            found.append(stack.enter_context(Service(policy)))
        yield found


def _policy(timing: str, amount: float, places: int, cramped: bool) -> str:
    limits = ', memory_limit = "160MB", statement_seconds = 4' * cramped
    epsilon = RULES["gaussian"].epsilon(amount, _DELTA)
    lines = [_POLICY.format(timing=timing, places=places, epsilon=epsilon, limits=limits)]
    for table, (rows, *own) in _PRIVATE.items():
        lines += [f"[tables.{table}]", f"max_rows = {rows}", *own]
        lines += ["columns.zero = { min = 0, max = 1 }", "columns.age = { min = 0, max = 99 }"]
    return "\n".join(lines)
