"""SmartNoise SQL over DuckDB, with Laplace noise. It has no list of public keys, so those go uncensored."""

from functools import cache

import snsql

from benchmarks.peers.composition import epsilon_each
from benchmarks.peers.worker import loaded, serve
from benchmarks.suite.cases import DELTA, HIGHEST, MAX_ROWS

TYPES = {"VARCHAR": "string", "DOUBLE": "float", "DATE": "datetime"}
PRICE_UNIT = 100_000  # it refuses a noise scale above 1e7, so prices are in larger units
PRICES = {"orders": "o_totalprice", "lineitem": "l_extendedprice"}


def once(function):
    results = []

    def first_result(argument):
        if not results:
            results.append(function(argument))
        return results[0]

    return first_result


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
        self._engine = loaded(folder, "smartnoise")
        for table, price in PRICES.items():
            repriced = f"SELECT * REPLACE ({price} / {PRICE_UNIT} AS {price}) FROM {table}"
            self._engine.execute(f"CREATE OR REPLACE TABLE {table} AS {repriced}")
        self._highest = HIGHEST | {price: HIGHEST[price] / PRICE_UNIT for price in PRICES.values()}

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
        if not timed:  # it would parse, rewrite and calibrate again for each answer
            for method in ("parse_query_string", "_rewrite_ast", "_get_mechanisms"):
                setattr(private, method, once(getattr(private, method)))

        def answer():
            rows = private.execute(case.sql)[1:]
            if case.name == "customer":
                return [(key, n, total * PRICE_UNIT, mean * PRICE_UNIT) for key, n, total, mean in rows]
            if case.name == "grouped":
                return [(*others, mean * PRICE_UNIT) for *others, mean in rows]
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
