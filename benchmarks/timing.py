"""Private timing: python -m benchmarks.timing [cost] [model] [audit]; by default the first two.

`cost` asks honest workloads under both settings, at the default price and with each wait at its mean.
`model` sets the bound on one person's work beside their measured effect, with the wait taken out. `audit` is
the self-test under both settings. It fails unless every probe shows its leak under open timing, and none does
under private timing.
"""

from __future__ import annotations

import argparse
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import duckdb

from adapters.base import Control
from benchmarks.drafts import drafted
from benchmarks.shop import __main__ as shop
from benchmarks.shop import warehouse
from gateway.admin.selftest import PROBES, bench, timing
from gateway.admin.selftest.probes import Probe, impatient, stopwatch
from gateway.barrier import BalancedSums
from gateway.barrier.meter import Meter
from gateway.barrier.timing.clock import Clock
from gateway.barrier.timing.delay import Delay
from gateway.caller import Caller
from gateway.cli import tour
from gateway.errors import Refused
from tests.support import tpch
from tests.support.gateway import CLINIC, EXAMPLES, HUGE, copied, serving, with_timing

CHARTS = re.compile(r"-- name: (\w+) \| tool: \w+ \| expect: answer\n(.*?);", re.DOTALL)
CAP = "[budget]\nepsilon = 1000\ndelta = 0.5\n"  # with δ in proportion, or each delay would get less of it
SOUGHT = bench.SOUGHT


def _only_theirs(value):
    return f"SELECT count(*) FROM visits WHERE {{new}} AND CASE WHEN id = {SOUGHT} THEN {value} END IS NULL"


def _spread(value, rows):
    return (
        f"SELECT count(*) FROM people, generate_series(1, {rows}) AS a "
        f"WHERE id = {SOUGHT} AND {{new}} AND ({value})::text = 'x'"
    )


TEXT = "lpad((age + a)::text, 1000, 'aé')"
DEAR = {  # the dearest form of each kind of operation
    "arithmetic": "age" + " * a % 7" * 20,
    "wide_overflows": f"coalesce({', '.join(f'(age + a) * 900000000000000000{at}' for at in range(10))})",
    "decimal_overflows": f"coalesce({', '.join(f'(age + a + 1000)::numeric({at}, 1)' for at in (2, 3, 4))})",
    "float_overflows": f"coalesce({', '.join(f'(age + a + {at}e30::float8)::int' for at in range(1, 9))})",
    "decimals": "round((age + a) * 1.25 / 7, 2)",
    "maths": "power(ln(age + a), 1.5) + sin(age * a)",
    "times": "date_trunc('week', DATE '2020-01-01' + (age + a)::int % 5000)",
    "zones": "to_timestamp((age + a) % 9000) AT TIME ZONE 'Europe/Berlin'",
    "to_char": "to_char(DATE '2020-01-01' + (age + a)::int % 5000, 'Day DD Month YYYY IW Q')",
    "from_text": "(('2020-01-' || (age + a) % 28)::timestamptz)",
    "recase": f"upper({TEXT})",
    "initcap": "initcap(lpad((age + a)::text, 1000, 'a b '))",
    "regex": f"({TEXT} ~ '(a|é)*a(a|é){{{{12}}}}x')::int * a",
    "search": "strpos(lpad((age + a)::text, 1000, 'a'), lpad(a::text, 500, 'a'))",
}
FEW_ROWS = {"recase": 500, "initcap": 200, "regex": 200, "search": 500}
FURTHER = {
    **{name: _spread(value, FEW_ROWS.get(name, 20000)) for name, value in DEAR.items()},
    "many_arms": _only_theirs(
        " + ".join(f"(CASE WHEN age > {-at} THEN age % {at} END)" for at in range(2, 42))
    ),
    "many_tests": "SELECT count(*) FROM visits WHERE {new} AND CASE WHEN age = 99 THEN "
    + " OR ".join(f"(cost % {at} < id AND id % {at} = cost)" for at in range(2, 42))
    + " END",
    "window": "SELECT count(*) FROM (SELECT id, sum(a) OVER (PARTITION BY id ORDER BY -a) AS s FROM people, "
    f"generate_series(1, 20000) AS a WHERE id = {SOUGHT} AND {{new}}) AS t WHERE s < 0",
    "many_groups": f"SELECT a, count(*) FROM people, generate_series(1, 10000) AS a WHERE id = {SOUGHT} "
    "AND {new} GROUP BY a",
}


def model(runs, chosen):
    """The least CPU time of the draws, on one thread, with the person less without."""
    probes = [it for it in PROBES.values() if it.reading in (stopwatch, impatient)]
    probes += [Probe(name, sql) for name, sql in FURTHER.items()]
    probes = [probe for probe in probes if probe.name in (chosen or [probe.name])]
    print("| probe | effect when open, ms | when private | bound |\n|---|---|---|---|")
    found = {setting: dict(_effects(setting, probes, runs)) for setting in ("open", "private")}
    for probe in probes:
        (before, _), (after, bound) = (found[setting][probe.name] for setting in found)
        print(f"| {probe.name} | {before} | {after} | {bound} |", flush=True)


def _effects(setting, probes, runs):
    taken, bounds, run, connect = [], [], Clock.run, duckdb.connect

    def timed(draw):
        def timed_draw(*given):
            start = time.thread_time()
            try:
                return draw(*given)
            finally:
                taken.append(time.thread_time() - start)

        return timed_draw

    def bounded_run(clock, *given):
        rows = run(clock, *given)
        bounds.append(clock._run.added.work.seconds)
        return rows

    def on_one_thread(*given, config=None):
        return connect(*given, config=(config or {}) | {"threads": 1})

    def seconds(one, probe):
        taken.clear()
        stopwatch(one, one.fresh(probe.sql))
        return sum(taken)

    with ExitStack() as stack:
        for owner, name in ((Meter, "draw"), (BalancedSums, "measure")):
            stack.enter_context(patch.object(owner, name, timed(getattr(owner, name))))
        stack.enter_context(patch.object(Clock, "run", bounded_run))
        stack.enter_context(patch.object(Delay, "drawn", lambda _: 0))
        stack.enter_context(patch.object(duckdb, "connect", on_one_thread))
        services = stack.enter_context(bench.gateways(setting, 10**6))
        for probe in probes:
            price = timing.PRICE * probe.price
            pair = [bench.Bench(service, probe.name, price, 60, probe.settings) for service in services]
            if probe.reading is not stopwatch:
                yield probe.name, ("seconds" if setting == "open" else "refused", "")
                continue
            bounds.clear()
            try:
                rounds = [[seconds(one, probe) for one in pair] for _ in range(runs)]
            except Refused:
                yield probe.name, ("refused", "")
                continue
            present, absent = map(min, zip(*rounds, strict=True))
            yield probe.name, (f"{1000 * (present - absent):.1f}", f"{1000 * max(bounds, default=0):.1f}")


def audit(chosen):
    probes = [probe for probe in PROBES.values() if probe.name in (chosen or PROBES)]
    opened, private = (timing.run_probes(probes, it, 1, 0.001 / len(PROBES)) for it in ("open", "private"))
    print("| probe | μ shown when open | when private | charged |\n|---|---|---|---|")
    for before, after in zip(opened, private, strict=True):
        shown = "refused | " if after.refused else f"{after.measured:.2f} | {after.charged:.2f}"
        print(f"| {before.audit} | {before.measured:.2f} | {shown} |")
    return all(it.leaks for it in opened) and not any(it.leaks for it in private)


def _workloads(folder, people):
    """Each one's name, policy, budget and statements."""
    census = copied(EXAMPLES / "census", folder / "census")
    yield "census tour", census, (3, "1e-6", 100), list(enumerate((tour.GROUPS, *tour.INTERN_QUESTIONS)))
    charts = CHARTS.findall((CLINIC.parent / "chart_queries.sql").read_text())
    yield "chart queries", copied(CLINIC, folder / "clinic"), (3, "1e-6", 100), charts
    (folder / "shop").mkdir()
    warehouse.write(data := folder / "shop" / "shop.duckdb", shop.TODAY, people)
    config = drafted(data, "--unit", "user_id", "--public", "products", accept=True)
    dashboard = shop.CHART.findall(Path(shop.__file__).with_name("dashboard.sql").read_text())
    yield "shop", config, (1, "1e-6", 100), [(name, sql) for name, _, sql in dashboard]
    texts = tpch.queries()
    asked = [(f"Q{number}", texts[number]) for number in tpch.ANSWERED]
    yield "TPC-H", tpch.generate(folder / "tpch", 0.1), (3, "1e-6", 25), asked


def cost(people, chosen):
    print(
        "| workload | paid statements | refused | median, open | median added | most added |\n"
        + "|---" * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as name:
        for title, config, budget, asked in _workloads(Path(name), people):
            if not chosen or any(word.lower() in title.lower() for word in chosen):
                before, after = (_seconds(config, setting, budget, asked) for setting in ("open", "private"))
                added = {name: after[name] - before[name] for name in after if name in before}
                slowest = max(added, key=added.get)
                print(
                    f"| {title} | {len(before)} | {len(before) - len(added)} "
                    f"| {statistics.median(before.values()):.2f} s "
                    f"| {statistics.median(added.values()):.2f} s "
                    f"| {added[slowest]:.1f} s ({slowest}) |",
                    flush=True,
                )


def _seconds(config, setting, budget, asked):
    """Of each statement that pays. Each has a budget of its own size, so that it shares no draw."""
    other = config.with_name(f"{setting}.toml")
    text = with_timing(config.read_text(), setting).replace(HUGE, CAP)
    other.write_text(f'ledger = "{setting}.db"\n{text}')
    found = {}
    with serving(other) as gateway, patch.object(Delay, "drawn", Delay.usual.fget):
        for at, (name, sql) in enumerate(asked):
            analyst = gateway.analyst(budget[0] - at * 1e-6, *budget[1:])
            caller = Caller(analyst.name, gateway.service.policy.analyst.settings, Control(300), shop.NOW)
            start = time.perf_counter()
            try:
                gateway.service.run(sql, caller)
            except Refused as refusal:
                print(f"{name} is refused under {setting}: {refusal}", file=sys.stderr)
            if analyst.spent:
                found[name] = time.perf_counter() - start
    return found


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cost", "model"])
    parser.add_argument("--only", action="append", help="a workload or a probe; may be repeated")
    parser.add_argument("--people", type=int, default=warehouse.PEOPLE)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args(arguments)
    if "cost" in options.parts:
        cost(options.people, options.only)
    if "model" in options.parts:
        model(options.runs, options.only)
    if "audit" in options.parts and not audit(options.only):
        sys.exit("a probe showed no leak under open timing, or showed one under private timing")


if __name__ == "__main__":
    main()
