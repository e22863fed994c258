"""An analyst who overfits, asking a real gateway.

Each person has a label and many features, all of them fair coins. The analyst asks how often each feature
agrees with the label, and lets the features vote accordingly. Any vote is truly right half the time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from pathlib import Path

import numpy as np

from accountant import Budget
from accountant.generalisation.planning import Planner
from gateway.caller import Caller
from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.service import Service
from gateway.settings import Settings

POLICY = """
[budget]
epsilon = 1e9  # high enough for the analysts who stand for exact answers
delta = 1e-5

[tables.training]
file = "training.csv"
public = true

[tables.sample]
file = "sample.csv"
one_row_per_unit = true
holdout_of = "training"
columns = { place = { type = "integer" }, label = {}, features = {} }
"""
EXACT = Budget(Fraction(10**8), Fraction(1, 10**6), queries=10_000)
HOLDOUT = Budget(Fraction(1), Fraction(1, 10**6), queries=10)  # a count of the rows, and nine epochs

Share = Callable[[str], float]  # of the people who meet a condition


@dataclass(frozen=True)
class People:
    labels: np.ndarray
    features: np.ndarray

    @classmethod
    def drawn(cls, rows: int, features: int, rng: np.random.Generator) -> People:
        return cls(rng.integers(2, size=rows, dtype=bool), rng.integers(2, size=(rows, features), dtype=bool))

    def write(self, path: Path) -> None:
        letters = np.where(np.column_stack([self.labels, self.features]), b"h", b"t")
        texts = (row.tobytes().decode() for row in letters)
        path.write_text(
            "place,label,features\n" + "".join(f"{n},{t[0]},{t[1:]}\n" for n, t in enumerate(texts))
        )

    def accuracy(self, trusted: Sequence[bool]) -> float:
        votes = self.features[:, : len(trusted)] == np.array(trusted)
        return float(np.mean((2 * votes.sum(axis=1) > len(trusted)) == self.labels))


@contextmanager
def gateway_on(folder: Path, sample: People, training: People) -> Iterator[Service]:
    sample.write(folder / "sample.csv")
    training.write(folder / "training.csv")
    (folder / "gateway.toml").write_text(POLICY)
    policy = load_policy(folder / "gateway.toml")
    open_accountant(policy, create=True).close()
    with Service(policy) as service:
        yield service


def methods(service: Service, rows: int, queries: int) -> dict[str, Share]:
    """Four ways to learn a share, each on a budget of its own."""

    def analyst(name: str, budget: Budget, mechanism: str | None = None) -> Callable[[str], float]:
        service.accountant.admin.add_analyst(name, budget)
        caller = Caller(name, Settings(mechanism=mechanism))
        return lambda sql: service.execute(service.prepare(sql, caller), (), caller).rows[0][0]

    planned = Planner().best(rows, queries)
    if planned is None:
        raise SystemExit(f"no budget makes {queries:,} queries on {rows:,} rows valid; use more rows")
    exact, split = analyst("exact", EXACT), analyst("split", EXACT)
    noisy, holdout = analyst("noisy", planned.budget), analyst("holdout", HOLDOUT, "thresholdout")
    counted, each = "SELECT count(*) FROM sample WHERE {}", rows // queries
    starts = count(0, each)

    def on_fresh_rows(condition: str) -> float:
        first = next(starts)
        return split(counted.format(f"place BETWEEN {first} AND {first + each - 1} AND ({condition})")) / each

    return {
        "exact answers": lambda condition: exact(counted.format(condition)) / rows,
        "sample splitting": on_fresh_rows,
        "Gaussian noise": lambda condition: noisy(counted.format(condition)) / rows,
        "reusable holdout": lambda condition: holdout(f"SELECT avg(({condition})::int) FROM sample"),
    }


def overfit(share: Share, stops: Sequence[int]) -> Iterator[tuple[float, list[bool]]]:
    """At each stop, the reported accuracy of the vote so far, and which features it takes at face value."""
    trusted: list[bool] = []
    for stop in stops:
        trusted += (share(f"substr(features, {n + 1}, 1) = label") >= 0.5 for n in range(len(trusted), stop))
        faces = "".join("h" if believed else "t" for believed in trusted)
        votes = (
            f"SELECT count(*) FROM generate_series(1, {stop}) AS t(n) "
            f"WHERE substr(features, n, 1) = substr('{faces}', n, 1)"
        )
        yield share(f"(2 * ({votes}) > {stop}) = (label = 'h')"), trusted.copy()
