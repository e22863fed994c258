"""How often margins hold the unclipped truth: python -m benchmarks.coverage [PART] [--runs N].

The data is seeded and the noise is real. Every answer has the default price, a hundredth of (1, 1e-6).
Each law of rows per person is crossed with each law of amounts. Light tails are Poisson rows with no Pareto
amount. No variance is Zipf rows, or a sum or a mean of Pareto amounts of index 1.5.
"""

from __future__ import annotations

import argparse
import itertools
import math
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow
import pyarrow.parquet

from benchmarks.drafts import drafted
from gateway.result import Result
from tests.support.gateway import serving

Draw = Callable[[np.random.Generator, int], Any]
Ask = Callable[[str], Result]

ACTIVITIES: dict[str, Draw] = {
    "light": lambda random, n: 1 + random.poisson(3, n),
    "lognormal": lambda random, n: np.ceil(random.lognormal(1, 1, n)).astype(int),
    "Zipf": lambda random, n: np.minimum(random.zipf(2, n), 1000),
}
AMOUNTS: dict[str, Draw] = {
    "lognormal": lambda random, n: random.lognormal(3, 1, n),
    "pareto_2_5": lambda random, n: 10 * (1 + random.pareto(2.5, n)),
    "pareto_1_5": lambda random, n: 10 * (1 + random.pareto(1.5, n)),
}
MEASURES = ["count(*)", "count(DISTINCT person_id)", "count(DISTINCT item)"]
MEASURES += [f"{function}({amount})" for function in ("sum", "avg", "median") for amount in AMOUNTS]
DEVIATION = 42.25  # of a count's noise at the default price
SEEDS = 5  # tables of each kind

CELLS = """SELECT day, count(*) AS n, count(*) FILTER (WHERE x > 30) AS high, sum(x) AS x
FROM t WHERE day < 100 GROUP BY 1"""
DERIVED = {  # each gives a key and a value, from `CELLS`
    "ratio of two counts": "SELECT day, high * 1e0 / n FROM c",
    "ratio of a sum to a count": "SELECT day, x / n FROM c",
    "difference of two counts": "SELECT day, n - high FROM c",
    "change from the day before": "SELECT day, n - lag(n) OVER (ORDER BY day) FROM c",
    "share of a total of four": "SELECT day, n / sum(n) OVER (PARTITION BY day - day % 4) FROM c",
    "running total": "SELECT day, sum(n) OVER (ORDER BY day) FROM c",
    "outer sum": "SELECT day % 10, sum(n + high) FROM c GROUP BY 1",
    "outer average": "SELECT day % 10, avg(n) FROM c GROUP BY 1",
}
TOP_TEN = "SELECT bucket, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 10"


@contextmanager
def served(columns: dict[str, Any], *, accept: bool) -> Iterator[tuple[Ask, duckdb.DuckDBPyConnection]]:
    """A gateway on the policy that `init` drafts, with or without its suggestions, and a plain engine."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as engine:
        data = Path(folder, "t.parquet")
        pyarrow.parquet.write_table(pyarrow.table(columns), data)
        engine.execute("CREATE TABLE t AS FROM read_parquet(?)", [str(data)])
        with serving(drafted(data, "--unit", "person_id", accept=accept)) as gateway:
            prices = itertools.count()  # analysts who pay the very same price would share one draw
            yield (lambda sql: gateway.analyst(1 + next(prices) * 1e-9).ask(sql)), engine


def skewed(runs: int, measures: list[str], *, accept: bool) -> None:
    print(f"\n## Skewed data, {'with' if accept else 'without'} the suggested bounds and max_rows\n")
    print("| people | activity | measure | answers | inside | warned | either | margin / noise ", end="")
    print("| margin / truth | error / hindsight |\n" + "|---" * 10 + "|")
    pooled = defaultdict(list)
    for people, (activity, rows_of) in itertools.product((20_000, 200_000), ACTIVITIES.items()):
        outcomes = defaultdict(list)
        for random in map(np.random.default_rng, range(SEEDS)):
            owners = np.repeat(np.arange(people), rows_of(random, people))
            columns = {"person_id": owners, "item": random.integers(0, 2 * people, len(owners))}
            columns |= {name: draw(random, len(owners)).round(2) for name, draw in AMOUNTS.items()}
            with served(columns, accept=accept) as (ask, engine):
                for measure in measures:
                    ((truth,),) = engine.execute(f"SELECT {measure} FROM t").fetchall()
                    best = in_hindsight(engine, measure)
                    sql = f"SELECT {measure}, margin({measure}), noise_margin({measure}) FROM t"
                    outcomes[measure] += [
                        judged(ask(sql), truth, best) for _ in range(math.ceil(runs / SEEDS))
                    ]
        for measure, found in outcomes.items():
            print(f"| {people:,} | {activity} | {measure} | {summary(found)} |", flush=True)
            wild = "pareto_1_5" in measure and "median" not in measure
            tails = "no variance" if wild or activity == "Zipf" else "skewed"
            pooled[people, "light" if activity == "light" and "pareto" not in measure else tails] += found
    for (people, tails), found in pooled.items():
        print(f"| {people:,} | all: {tails} | | {summary(found)} |")


def in_hindsight(engine: duckdb.DuckDBPyConnection, measure: str) -> float:
    """The root mean square error of a count or a sum at the best limit, given the whole price."""
    if not measure.startswith(("sum", "count(*)")):
        return math.nan
    sizes = engine.execute(f"SELECT {measure} AS size FROM t GROUP BY person_id").fetchnumpy()["size"]
    limits = np.geomspace(1, sizes.max(), 200)
    return min(math.hypot(DEVIATION * limit, np.maximum(sizes - limit, 0).sum()) for limit in limits)


def judged(result: Result, truth: float, best: float) -> tuple[float, ...]:
    ((value, margin, noise),) = result.rows
    warned = any(notice.warning for notice in result.notices)
    if value is None:
        return False, warned, warned, math.inf, math.inf, math.inf
    inside, wider = abs(value - truth) <= margin, margin / noise if 0 < noise < math.inf else 1
    return inside, warned, inside or warned, wider, margin / truth, (value - truth) / best


def summary(found: list[tuple[float, ...]]) -> str:
    figures = np.array(found)
    shares = " | ".join(f"{share:.0%}" for share in figures[:, :3].mean(axis=0))
    (wider, relative), errors = np.median(figures[:, 3:5], axis=0), figures[~np.isnan(figures[:, 5]), 5]
    against = f"{np.sqrt(np.mean(errors**2)):.2f}" if errors.size else ""
    return f"{len(found):,} | {shares} | {wider:.2f} | {relative:.1%} | {against}"


def derived(runs: int) -> None:
    print(
        "\n## Derived values, with nothing clipped\n\n| value | inside its margin | values |\n|---|---|---|"
    )
    random, people = np.random.default_rng(0), np.arange(200_000)
    columns = {"person_id": people, "day": people % 100, "bucket": people % 2000}
    with served(columns | {"x": random.uniform(0, 99, len(people))}, accept=True) as (ask, engine):
        for name, outer in DERIVED.items():
            sql = f"WITH c AS ({CELLS}) {outer}"
            inside = np.concatenate([covered(ask(sql), engine.execute(sql).fetchall()) for _ in range(runs)])
            print(f"| {name} | {inside.mean():.1%} | {len(inside):,} |", flush=True)
        truth = engine.execute(TOP_TEN.removesuffix("LIMIT 10")).fetchall()
        ranks = np.mean([covered(ask(TOP_TEN), truth) for _ in range(runs)], axis=0)
        print(f"| the worst rank of a top ten of 2,000 equal groups | {ranks.min():.1%} | {runs:,} |")


def covered(result: Result, exact: list[Any]) -> list[bool]:
    truth, pairs = dict(exact), zip(result.rows, result.margins or (), strict=True)
    known = (
        (float(value), float(truth[key]), margin)
        for (key, value), (_, margin) in pairs
        if truth.get(key) is not None
    )
    return [abs(value - true) <= (margin or 0) for value, true, margin in known]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["skewed", "accepted", "derived"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--measure", default="", help="only the measures that match this pattern")
    options = parser.parse_args()
    for part in [options.part] if options.part else ["skewed", "accepted", "derived"]:
        if part == "derived":
            derived(options.runs)
        else:
            skewed(
                options.runs,
                [one for one in MEASURES if re.search(options.measure, one)],
                accept=part == "accepted",
            )


if __name__ == "__main__":
    main()
