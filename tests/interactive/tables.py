"""Tables for the mechanisms that keep a state, with the exact answers beside them."""

from functools import cache

import duckdb
import numpy as np
import pandas as pd

from tests.support.gateway import HUGE
from tests.support.policies import write_policy

PRECISE = 10**7  # an ε with negligible noise, of which the cap admits many
POLICY = """
[tables.people]
file = "people.csv"
one_row_per_unit = true
pmw = { columns = ["age", "region", "employed"], share = 0.4 }
[tables.people.columns]
age = { min = 20, max = 59 }
region = { values = ["north", "south", "east"] }
employed = { type = "boolean" }
income = { min = 0, max = 1000 }
surname = {}

[tables.bits]
file = "bits.csv"
one_row_per_unit = true
pmw = { columns = ["a", "b", "c"] }
columns = { a = { type = "boolean" }, b = { type = "boolean" }, c = { type = "boolean" } }

[tables.pairs]
file = "bits.csv"
one_row_per_unit = true
pmw = { columns = ["a", "d"] }
columns = { a = { type = "boolean" }, d = { values = ["yes", "no"] } }

[tables.visits]
file = "visits.csv"
unit = "person"
max_rows = 3
pmw = { columns = ["ward"] }
columns = { person = { type = "integer" }, ward = { values = [1, 2, 5] } }

[tables.unlimited]
file = "visits.csv"
unit = "person"
pmw = { columns = ["ward"] }
columns = { person = { type = "integer" }, ward = { values = [1, 2, 5] } }

[tables.vast]
file = "people.csv"
one_row_per_unit = true
pmw = { columns = ["age", "income"] }
columns = { age = { min = 0, max = 2_000_000_000 }, income = { min = 0, max = 2_000_000_000 } }

[tables.training]
file = "training.csv"
public = true

[tables.holdout]
file = "holdout.csv"
one_row_per_unit = true
holdout_of = "training"
[tables.holdout.columns]
x = { min = 0.0, max = 1.0 }
y = { values = [0, 1] }
leak = { values = [0, 1] }
extra = { values = [0, 1] }
"""


@cache
def frames():
    rng, size = np.random.default_rng(0), 20_000
    age = rng.choice([*range(20, 60), *[5, 19, 60, 150, None] * 2], size)
    region = rng.choice(["north", "north", "south", "east", "mars", "venus", None], size)
    people = {"age": age, "region": region, "employed": rng.choice([True, True, False, None], size)}
    a, b = rng.random((2, size)) < 0.5
    bits = {"a": a, "b": b, "c": a ^ b, "d": np.where(a & (rng.random(size) < 0.8), "yes", "no")}
    # A thousand people have three rows each, and one has 3,000, half of them in a ward that is not listed.
    visits = {"person": [*range(1, 1001)] * 3 + [0] * 3000, "ward": [1, 2, 5] * 1000 + [1, 9] * 1500}

    def sample(leaks):
        x = rng.random(size)
        y = (rng.random(size) < x).astype(int)
        return {"x": x, "y": y, "leak": y if leaks else rng.integers(2, size=size)}

    tables = {
        "people": people | {"income": rng.integers(1000, size=size), "surname": "x"},
        "bits": bits,
        "visits": visits,
        "training": sample(leaks=True),
        "holdout": sample(leaks=False) | {"extra": 1},
    }
    return {name: pd.DataFrame(columns).convert_dtypes() for name, columns in tables.items()}


def write_tables(folder, rule="gaussian"):
    files = {name: frame.to_csv(index=False) for name, frame in frames().items()}
    return write_policy(folder, POLICY, budget=f'{HUGE}composition = "{rule}"\n', **files)


@cache
def _plain():
    connection = duckdb.connect(config={"threads": 1})
    for name, frame in (frames() | {"pairs": frames()["bits"]}).items():
        connection.from_df(frame).create(name)
    return connection


def exact(sql):
    return _plain().execute(sql).fetchall()


def exact_value(sql):
    return exact(sql)[0][0]


def told(result):
    return " ".join(notice.message for notice in result.notices)
