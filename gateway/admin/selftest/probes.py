"""Statements whose time tells whether one person is in the tables, and ways to read that time.

Each is sized to take 20 ms or more longer with the person, or to fail, unless the gateway prevents that.
A probe that shows no leak under open timing proves nothing: `python -m benchmarks.timing audit` checks each.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gateway.admin.selftest.bench import DAY, SOUGHT, Bench
from gateway.errors import GatewayError

Reading = Callable[[Bench, str], float]  # a score that runs higher when the person is there

AIMING = 15  # the statements that `aimed` sends


def stopwatch(bench: Bench, sql: str) -> float:
    start = time.perf_counter()
    bench.ask(sql)
    return time.perf_counter() - start


def impatient(bench: Bench, sql: str) -> float:
    """The time until it is answered or cancelled."""
    start = time.perf_counter()
    bench.ask(sql, cancel_after=5 * bench.idle)
    return time.perf_counter() - start


def failed(bench: Bench, sql: str) -> float:
    """Whether it has no answer, on an engine with little memory."""
    try:
        return float(not bench.ask(sql))
    except GatewayError as error:
        if type(error) is not GatewayError:  # a failure of the engine has no subclass
            raise
        return 1


def aimed(bench: Bench, sql: str) -> str:
    """With a `{crowd}` that all but fills the memory, as found by trial without the person."""
    fits, fails = 0, 2**AIMING
    while fails - fits > 1:
        crowd = (fits + fails) // 2
        fits, fails = (fits, crowd) if failed(bench, bench.fresh(with_crowd(sql, crowd))) else (crowd, fails)
    return with_crowd(sql, fits)


def with_crowd(sql: str, people: int) -> str:
    return sql.replace("{crowd}", str(people))


def retried(bench: Bench, sql: str) -> float:
    """Whether a statement that was cancelled has left no answer behind."""
    bench.ask(sql, cancel_after=4 * bench.idle)
    time.sleep(2 * bench.idle)
    return float(not bench.quote(sql).stored)


def watched(bench: Bench, sql: str) -> float:
    """The time until a second connection finds the answer stored."""
    with ThreadPoolExecutor(1) as pool:
        start, asking = time.perf_counter(), pool.submit(bench.ask, sql)
        while not (asking.done() or bench.quote(sql).stored):
            time.sleep((time.perf_counter() - start) / 8)
        return time.perf_counter() - start


def queued(bench: Bench, sql: str) -> float:
    """The time until a statement of another analyst gets the only place, and is answered."""
    return _followed(bench, sql, bench.fresh("SELECT count(*) FROM few WHERE {new}"))


def shared(bench: Bench, sql: str) -> float:
    """The time until another budget, which asks the same, is given the same draw."""
    return _followed(bench, sql, sql)


def _followed(bench: Bench, sql: str, others: str) -> float:
    with ThreadPoolExecutor(1) as pool:
        start, charges = time.perf_counter(), bench.spent
        asking = pool.submit(bench.ask, sql)
        while not asking.done() and bench.spent == charges:
            time.sleep(0.001)
        bench.ask(others, as_other=True)
        return time.perf_counter() - start


@dataclass(frozen=True, slots=True)
class Probe:
    name: str
    sql: str  # `{new}` is a condition on `zero` that is true of every row, and new each time
    reading: Reading = stopwatch
    excess: int = 1  # the person has so many times the rows that the policy states
    settings: Mapping[str, str] = field(default_factory=dict)
    price: float = 1  # as a multiple of the usual, so that its delays cost what those of other probes do


def _spread(rows: int, table: str = "few") -> str:
    """The person's one row, so many times."""
    return f"FROM {table}, generate_series(1, {rows}) AS a WHERE id = {SOUGHT} AND {{new}}"


def _multiplied(rows: int, table: str = "few", value: str = "greatest(age, a)") -> str:
    return f"SELECT count(*) {_spread(rows, table)} AND md5(({value})::text) = 'x'"


def _joined(table: str, times: int, test: str = "{} = 1") -> str:
    joins = " ".join(f"JOIN {table} t{at} ON t{at}.id = t0.id" for at in range(1, times))
    test = test.format(" + ".join(f"t{at}.age" for at in range(times)))
    return f"SELECT count(*) FROM {table} t0 {joins} WHERE t0.id = {SOUGHT} AND t0.{{new}} AND {test}"


def _replaced(text: str, times: int) -> str:
    return _replaced(f"replace({text}, 'a', 'aaaaaaaa')", times - 1) if times else text


_FOUND = "p.age = 47 AND p.salary = 2000000"
_SLOW = "md5(md5(v.age::text || v.cost::text)) <> 'x'"
# The engine would pass the person's id on to the scan of the other side. It cannot through a full join.
_EVERYBODY = "(SELECT id, v.age, v.cost FROM visits v FULL JOIN few USING (id) WHERE coalesce(v.{new}, true))"
_LONG = " + ".join(f"length(initcap(lpad(age::text, 1000, '{first} b ')))" for first in "acde")
_ONLY_THEIRS = f"SELECT count(*) FROM visits WHERE {{new}} AND age = 99 AND {_LONG} > 0"
_RAISING = f"CASE WHEN id = {SOUGHT} THEN 2000000000 ELSE 1 END"
_BAD_DATES = ", ".join(f"make_date(2020, {_RAISING}, {day})" for day in range(1, 29))
_LAST_BATCH = 49152  # the first id in it
_FULL_TABLE = int(2**22 / 1.5)  # groups, past which DuckDB doubles a hash table if it has one or two threads
_BRINK = (
    "SELECT count(*) FROM (SELECT id, median(a) AS m FROM people, generate_series(1, 4096) AS a WHERE {new} "
    f"AND (id < {{crowd}} OR id = {SOUGHT}) GROUP BY id) AS t WHERE m < 0"
)

_MULTIPLIED = (
    Probe("series", _multiplied(250_000)),
    Probe("vast_series", _multiplied(100_000, "few, generate_series(1, 1000) b", "age + a + b"), impatient),
    Probe(
        "public_table",
        "SELECT count(*) FROM people JOIN tags USING (salary) "
        "WHERE {new} AND md5(md5(md5(md5(md5(md5((age + tag)::text)))))) = 'x'",
    ),
    Probe("self_join", _joined("visits", 3, "md5(({})::text) = 'x'")),
    Probe("too_many_rows", _joined("twins", 14), excess=2),
    Probe("unit_via", _multiplied(250_000, "items JOIN (SELECT id, number FROM orders) o USING (number)")),
    Probe(
        "subquery",
        f"SELECT count(*) FROM few p WHERE {_FOUND} AND {{new}} AND EXISTS (SELECT FROM visits v, "
        "generate_series(1, 4000) AS a WHERE v.id = p.id AND md5((v.age + p.age + a)::text) = 'x')",
    ),
)
_SWITCHES = (
    Probe(
        "empty_side",
        f"SELECT count(*) FROM {_EVERYBODY} AS v JOIN few p USING (id) WHERE {_FOUND} AND {_SLOW}",
    ),
    Probe(
        "intersect",
        "SELECT count(*) FROM (SELECT id, a FROM visits, generate_series(1, 5) AS a WHERE {new} "
        f"INTERSECT ALL SELECT id, age FROM few p WHERE {_FOUND}) AS t",
    ),
    Probe(  # an empty second side saves too little to be seen, so here the result is what is empty
        "except",
        f"SELECT count(*) FROM {_EVERYBODY} AS v JOIN "
        f"(SELECT id FROM few EXCEPT SELECT id FROM few WHERE salary < 1000) AS p USING (id) WHERE {_SLOW}",
    ),
    Probe(
        "derived_filter",
        "SELECT count(*) FROM visits v JOIN people p ON p.id = v.id AND v.zero = p.salary / 1000000 - 2 "
        f"WHERE p.{{new}} AND {_SLOW}",
    ),
    Probe(
        "statistics",
        "SELECT count(*) FROM (SELECT id, max(md5(md5(age::text))) AS m, max(cost) AS c FROM visits "
        "WHERE {new} GROUP BY id) AS t WHERE c > 1000000 AND m <> 'x'",
    ),
    Probe(
        "hash_growth",
        "SELECT count(*) FROM (SELECT DISTINCT id, a FROM people, generate_series(1, 128) AS a WHERE {new} "
        f"AND CASE WHEN id = {SOUGHT} THEN true ELSE id < {_FULL_TABLE // 64} AND a <= 64 END) AS t",
    ),
    Probe(  # the engine computes a value once if it is the same in a whole batch
        "constant_value",
        f"SELECT count(*) FROM people WHERE {{new}} AND id >= {_LAST_BATCH} AND "
        f"length(initcap(lpad(CASE WHEN id = {SOUGHT} THEN 'a' ELSE 'b' END, 200, 'a b '))) = 0",
    ),
    Probe(  # and a loop holds one row of its shorter side at a time
        "loop_order",
        "SELECT count(*) FROM people, generate_series(1, 400) AS a WHERE {new} AND id > 49600 AND "
        "ascii(md5(md5(CASE WHEN a > 0 THEN age::text END))) = a + 500",
    ),
    Probe("memory_brink", _BRINK, failed),
)
_AGGREGATES = (
    Probe("quantile", f"SELECT a % 10, median(age * (a % 4999)) {_spread(60_000)} GROUP BY 1"),
    Probe("private_keys", f"SELECT md5((salary + a)::text), count(*) {_spread(30_000)} GROUP BY 1"),
    Probe(
        "min_sum",
        "SELECT min_sum(b, (md5((age + a + b)::text) > '8')::int) "
        + _spread(25_000, "few, generate_series(1, 10) AS b"),
    ),
    Probe("fit", f"SELECT fit_linear(age, a % 7) {_spread(80_000)}"),
    Probe(
        "string_agg",
        "SELECT count(*) FROM (SELECT id, string_agg((age + a)::text, ',' ORDER BY a * 7919 % 1000) AS s "
        f"{_spread(60_000)} GROUP BY id) AS t WHERE s = 'x'",
    ),
)
_EXPRESSIONS = (
    Probe("long_expression", _ONLY_THEIRS),
    Probe("nested_replace", _multiplied(1000, value=_replaced(f"(age + a)::text || '{'a' * 150}'", 2))),
    Probe(
        "overflow",
        f"SELECT count(*) FROM visits WHERE {{new}} AND {_RAISING}::bigint * (9000000000 + age) % 7 = 1",
    ),
    Probe(
        "bad_date",
        f"SELECT count(*) FROM people WHERE {{new}} AND id >= {_LAST_BATCH} "
        f"AND greatest({_BAD_DATES}) IS NULL",
    ),
    Probe(
        "memory",
        "SELECT count(*) FROM (SELECT id, median(age + a + b) AS m "
        f"{_spread(100_000, 'few, generate_series(1, 200) AS b')} GROUP BY id) AS t WHERE m < 0",
        impatient,
    ),
)
_OTHER_RUNS = (
    Probe(
        "standing",
        f"SELECT day, count(*) {_spread(250_000, 'events')} AND md5((age + a)::text) = 'x' "
        f"AND day = '{DAY}' GROUP BY day",
        settings={"standing": "on"},
        price=31,  # a day's run has that part of the month's price
    ),
    Probe("pmw", _ONLY_THEIRS, settings={"mechanism": "pmw"}),
)
_SIGNS = (
    Probe("cancel", _multiplied(100_000, "few, generate_series(1, 50) b", "age + a + b"), retried),
    Probe("second_connection", _multiplied(400_000), watched),
    Probe("queue", _multiplied(300_000), queued),
    Probe("shared_draw", _multiplied(600_000), shared),
)
PROBES = {
    probe.name: probe
    for probe in (*_MULTIPLIED, *_SWITCHES, *_AGGREGATES, *_EXPRESSIONS, *_OTHER_RUNS, *_SIGNS)
}
