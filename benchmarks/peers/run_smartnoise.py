"""SmartNoise SQL over DuckDB, with Laplace noise. It has no list of public keys, so those go uncensored."""

from functools import cache

import snsql

from benchmarks.peers.composition import epsilon_each
from benchmarks.peers.worker import loaded, serve
from benchmarks.suite.cases import DELTA, HIGHEST, MAX_ROWS

TYPES = {"VARCHAR": "string", "DOUBLE": "float", "DATE": "datetime"}
PRICE_UNIT = 100_000  # it refuses a noise scale above 1e7, so orders are priced in larger units


class AsPostgres:
    """The little of psycopg2's interface that SmartNoise's PostgreSQL reader needs."""

    def __init__(self, fetch):
        self._fetch = fetch

    def cursor(self):
        return self

    def execute(self, sql):
        self._rows, self.description = self._fetch(sql)

    def __iter__(self):
        return iter(self._rows)

    def commit(self):
        """It only reads."""

    rollback = commit


class SmartNoise:
    def __init__(self, folder):
        self._engine = loaded(folder)
        repriced = f"SELECT * REPLACE (o_totalprice / {PRICE_UNIT} AS o_totalprice) FROM orders"
        self._engine.execute(f"CREATE OR REPLACE TABLE orders AS {repriced}")
        self._highest = HIGHEST | {"o_totalprice": HIGHEST["o_totalprice"] / PRICE_UNIT}

    def prepare(self, trial, timed):
        case = trial.case
        connection = AsPostgres(self._fetch if timed else cache(self._fetch))
        tables = [name for name in ("lineitem", "orders", "customer") if name in case.sql]
        metadata = {"tpch": {"": {table: self._describe(table, case) for table in tables}}}

        def reader(epsilon, delta):
            privacy = snsql.Privacy(epsilon=epsilon, delta=delta)
            return snsql.from_connection(connection, engine="postgres", privacy=privacy, metadata=metadata)

        # Its ε and δ are for each statistic inside a query.
        statistics, delta = reader(1.0, DELTA).get_privacy_cost(case.sql)
        slack = DELTA / 2 if case.private_keys else DELTA
        for_keys = DELTA if trial.queries == 1 else DELTA / 2 / trial.queries
        each = epsilon_each(trial.epsilon, slack, round(statistics) * trial.queries)
        private = reader(each, for_keys * DELTA / delta)
        if not timed:  # it would calibrate the same mechanisms again for each answer
            mechanisms = private._get_mechanisms(private._rewrite(case.sql)[0])
            private._get_mechanisms = lambda _: mechanisms

        def answer():
            rows = private.execute(case.sql)[1:]
            if case.name == "customer":
                return [(key, n, total * PRICE_UNIT, mean * PRICE_UNIT) for key, n, total, mean in rows]
            return rows

        return answer

    def _fetch(self, sql):
        return self._engine.execute(sql).fetchall(), self._engine.description

    def _describe(self, table, case):
        described = {"censor_dims": case.private_keys, "clamp_counts": False}
        for column, kind, *_ in self._engine.execute(f"DESCRIBE {table}").fetchall():
            described[column] = {"type": TYPES.get(kind, "int")}
            if column in self._highest:
                described[column] |= {"lower": 0, "upper": self._highest[column]}
            if column.endswith("custkey"):
                described[column]["private_id"] = True
        if table == "lineitem":
            return described | {"row_privacy": True}
        return described | {"max_ids": MAX_ROWS if table == "orders" else 1}


if __name__ == "__main__":
    serve(SmartNoise)
