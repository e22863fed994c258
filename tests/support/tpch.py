"""TPC-H: its data, its query texts, and what a plain DuckDB answers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb

from tests.support.gateway import EXAMPLES, copied
from tests.support.programs import missing

TEXTS = Path(sys.prefix) / "tpch-queries"  # `make test` installs the extension there
ANSWERED = (1, 2, 4, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15, 16, 17, 19, 21, 22)
SHAPES = dict(
    re.findall(r"-- name: (\w+)\n(.*?);", (Path(__file__).parents[1] / "data/shapes.sql").read_text())
)

_DUMP = """
import json, pathlib, duckdb, duckdb_extension_tpch as extension
connection = duckdb.connect()
connection.execute(f"LOAD '{next(pathlib.Path(extension.__path__[0]).rglob('tpch.duckdb_extension'))}'")
print(json.dumps(connection.execute("FROM tpch_queries()").fetchall()))
"""


def queries():
    if not (TEXTS / "duckdb_extension_tpch").is_dir():
        missing("DuckDB's TPC-H extension")
    environment = os.environ | {"PYTHONPATH": str(TEXTS)}
    listed = subprocess.check_output([sys.executable, "-c", _DUMP], env=environment)
    return {number: sql.strip().rstrip(";") for number, sql in json.loads(listed)}


def generate(folder, scale):
    """The path of the example's policy, with data beside it."""
    config = copied(EXAMPLES / "tpch", folder)
    program = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([program, "parquet", "-s", str(scale), "-o", config.with_name("data")], check=True)
    return config


def plain_engine(config):
    connection = duckdb.connect()
    for path in config.with_name("data").glob("*.parquet"):
        connection.execute(f"CREATE TABLE {path.stem} AS FROM '{path}'")
    return connection
