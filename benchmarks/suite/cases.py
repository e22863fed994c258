"""The queries, bounds and budget that every system is given. The peers' workers import it too."""

from dataclasses import dataclass

DELTA = 1e-6
MAX_ROWS = 40  # orders of one customer
HIGHEST = {"l_quantity": 50, "l_extendedprice": 105_000.0, "o_totalprice": 600_000.0}  # the lowest are 0
VALUES = {
    "l_returnflag": ["A", "N", "R"],
    "l_linestatus": ["F", "O"],
    "o_orderpriority": ["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"],
    "c_mktsegment": ["AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"],
}
# The columns that the cases use, in types that every peer accepts.
COLUMNS = {
    "lineitem": "l_returnflag, l_linestatus, l_shipdate, l_quantity::INT AS l_quantity, "
    "l_extendedprice::DOUBLE AS l_extendedprice, (l_partkey % 100000)::INT AS l_bucket",
    "orders": "o_orderkey, o_custkey, o_orderpriority, o_orderdate, o_totalprice::DOUBLE AS o_totalprice",
    "customer": "c_custkey, c_mktsegment",
}


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    sql: str
    keys: int  # how many leading columns are group keys
    values: tuple[str, ...]  # what the other columns are
    runs: int  # enough for at least 200 independent errors
    per_customer: bool = False  # else each row is a person
    private_keys: bool = False


_TRIO = ("count", "sum", "average")
CASES = {
    case.name: case
    for case in (
        Case("count", "count, row-level", "SELECT COUNT(*) AS n FROM lineitem", 0, ("count",), 1000),
        Case(
            "grouped",
            "grouped, row-level",
            "SELECT l_returnflag, l_linestatus, COUNT(*) AS n, SUM(l_quantity) AS s, "
            "AVG(l_extendedprice) AS a FROM lineitem WHERE l_shipdate <= '1998-09-02' "
            "GROUP BY l_returnflag, l_linestatus",
            2,
            _TRIO,
            100,
        ),
        Case(
            "customer",
            "grouped, per customer",
            "SELECT o_orderpriority, COUNT(*) AS n, SUM(o_totalprice) AS s, AVG(o_totalprice) AS a "
            "FROM orders GROUP BY o_orderpriority",
            1,
            _TRIO,
            120,
            per_customer=True,
        ),
        Case(
            "dates",
            "2,406 private keys, per customer",
            "SELECT o_orderdate, COUNT(*) AS n FROM orders GROUP BY o_orderdate",
            1,
            ("count",),
            1,
            per_customer=True,
            private_keys=True,
        ),
        Case(
            "buckets",
            "100,000 private keys, row-level",
            "SELECT l_bucket, COUNT(*) AS n FROM lineitem GROUP BY l_bucket",
            1,
            ("count",),
            1,
            private_keys=True,
        ),
        Case("median", "median", "SELECT MEDIAN(l_extendedprice) AS m FROM lineitem", 0, ("median",), 200),
        Case(
            "join",
            "join, per customer",
            "SELECT c_mktsegment, COUNT(*) AS n FROM orders JOIN customer ON o_custkey = c_custkey "
            "GROUP BY c_mktsegment",
            1,
            ("count",),
            40,
            per_customer=True,
        ),
    )
}


@dataclass(frozen=True)
class Trial:
    """A case, asked as one of `queries` that share (`epsilon`, DELTA) equally."""

    case: Case
    setting: str
    epsilon: float = 1.0
    queries: int = 1
