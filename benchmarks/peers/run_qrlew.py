"""Qrlew's rewritten SQL, run on DuckDB.

It keeps no account across queries, and splits a query's ε by basic composition. So that this does not
count against it, it is handed the ε at which its Gaussian draws use up the budget under zCDP.
"""

import json
import math
import re

import pyqrlew
import sqlalchemy

from benchmarks.peers.composition import epsilon_each, rho_within
from benchmarks.peers.worker import loaded, serve
from benchmarks.suite.cases import COLUMNS, DELTA, HIGHEST, MAX_ROWS, VALUES

CUSTOMERS = [("customer", [], "c_custkey"), ("orders", [], "o_custkey")]
ROWS = [("lineitem", [], "l_id")]
GROUPS_OF_A_PERSON = {"customer": 5, "dates": MAX_ROWS}
MOST_ROWS = 10_000_000  # not a table's true size, which is private, and to which it would clamp a count
UNIQUE = ("c_custkey", "o_orderkey", "l_id")


def describe(engine):
    """It cannot reflect DuckDB, so it reflects an empty twin in SQLite."""
    columns = {table: engine.execute(f"DESCRIBE {table}").fetchall() for table in COLUMNS}
    twin = sqlalchemy.create_engine("sqlite://")
    with twin.begin() as connection:
        for table, described in columns.items():
            listed = ", ".join(f"{name} {kind} NOT NULL" for name, kind, *_ in described)
            connection.execute(sqlalchemy.text(f"CREATE TABLE {table} ({listed})"))
    dataset = pyqrlew.Dataset.from_database("tpch", twin)
    sizes = json.loads(dataset.size)
    write_sizes(sizes)
    head = {
        "@type": "sarus_data_spec/sarus_data_spec.Dataset",
        "uuid": sizes["dataset"],
        "name": "Transformed",
        "spec": {"transformed": {"transform": sizes["dataset"]}},
    }
    dataset = pyqrlew.Dataset.from_str(json.dumps(head), dataset.schema, json.dumps(sizes))
    for table, described in columns.items():
        for name, *_ in described:
            if name in HIGHEST:
                dataset = dataset.with_range(None, table, name, 0, HIGHEST[name])
            if name in VALUES:
                dataset = dataset.with_possible_values(None, table, name, VALUES[name])
            if name in UNIQUE:
                dataset = dataset.with_constraint(None, table, name, "_UNIQUE_")
    return dataset


def write_sizes(node):
    if isinstance(node, list):
        for item in node:
            write_sizes(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key in ("struct", "integer", "float", "text", "datetime"):
                value["size"] = str(MOST_ROWS)
            write_sizes(value)


def with_scan_kept(engine, sql):
    """The same query, reading from a table each exact step that a random step uses."""
    starts = list(re.finditer(r'(?:^WITH |, )("\w+") \([^()]*\) AS \(', sql))
    ends = [start.start() for start in starts[1:]] + [sql.rindex(") SELECT ") + 1]
    steps = {start[1]: sql[start.start(1) : end] for start, end in zip(starts, ends, strict=True)}
    random = {}
    for name, text in steps.items():
        if "RANDOM(" in text.upper() or any(other in text for other in random):
            random[name] = text
    exact = {name: text for name, text in steps.items() if name not in random}
    for name in exact:
        if any(name in text for text in random.values()):
            engine.execute(f"CREATE OR REPLACE TABLE {name} AS WITH {', '.join(exact.values())} FROM {name}")
    return f"WITH {', '.join(random.values())}{sql[ends[-1] :]}"


class Qrlew:
    def __init__(self, folder):
        self._engine = loaded(folder, "qrlew")
        self._engine.execute("CREATE OR REPLACE TABLE lineitem AS SELECT rowid AS l_id, * FROM lineitem")
        self._dataset = describe(self._engine)

    def prepare(self, trial, timed):
        budget = self._budget(trial)

        def sql():
            return self._rewritten(trial.case, *budget).relation().to_query()

        if timed or trial.case.runs == 1:
            return lambda: self._engine.execute(sql()).fetchall()
        kept = with_scan_kept(self._engine, sql())
        return lambda: self._engine.execute(kept).fetchall()

    def _budget(self, trial):
        if trial.case.private_keys:
            delta = DELTA if trial.queries == 1 else DELTA / 2 / trial.queries
            return epsilon_each(trial.epsilon, DELTA / 2, trial.queries), delta
        probe = self._rewritten(trial.case, 1.0, DELTA)
        shares = str(probe.dp_event().to_dict()).count("GaussianDpEvent")
        draws = probe.relation().to_query().count("LN(RANDOM())")  # fewer, where two aggregates share a sum
        multiplier = math.sqrt(draws * trial.queries / (2 * rho_within(trial.epsilon, DELTA)))
        return shares * math.sqrt(2 * math.log(1.25 * shares / DELTA)) / multiplier, DELTA

    def _rewritten(self, case, epsilon, delta):
        return self._dataset.relation(case.sql).rewrite_with_differential_privacy(
            self._dataset,
            (
                CUSTOMERS if case.per_customer else ROWS,
                False,
            ),  # False: the unit is not hashed, which is faster
            {"epsilon": epsilon, "delta": delta},
            max_multiplicity=MAX_ROWS if case.per_customer else 1,
            max_multiplicity_share=1.0,
            max_privacy_unit_groups=GROUPS_OF_A_PERSON.get(case.name, 1),
        )


if __name__ == "__main__":
    serve(Qrlew)
