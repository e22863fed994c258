"""What one run of the benchmarks was asked for, and the data that it keeps between runs."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from benchmarks.suite.cases import CASES, COLUMNS

ROOT = Path(__file__).resolve().parents[2]


def say(message):
    """Progress, kept apart from the tables."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="gateway-bench-") as folder:
        yield Path(folder)


@dataclass(frozen=True)
class Bench:
    cache: Path
    quick: bool = False
    peers: bool = True
    cases: tuple[str, ...] = tuple(CASES)

    @property
    def scale(self):
        return 0.01 if self.quick else 1

    def runs(self, usual):
        return min(usual, 2) if self.quick else usual

    def cached(self, name, make):
        """A folder that `make(folder)` fills once. One that was left half made is never used."""
        folder = self.cache / name
        if not folder.exists():
            say(f"making {folder}")
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            make(partial)
            partial.rename(folder)
        return folder

    def tpch(self):
        return (
            self.cached(f"tpch-{self.scale:g}", lambda folder: _generate(folder / "data", self.scale))
            / "data"
        )

    def tpch_database(self):
        def make(folder):
            with duckdb.connect(folder / "tpch.duckdb") as engine:
                for path in self.tpch().glob("*.parquet"):
                    engine.read_parquet(str(path)).create(path.stem)

        return self.cached(f"tpch-database-{self.scale:g}", make) / "tpch.duckdb"

    def case_files(self):
        """A Parquet file for each table of the cases."""

        def make(folder):
            with duckdb.connect() as engine:
                for table in COLUMNS:
                    engine.sql(_narrowed(table, self.tpch())).write_parquet(str(folder / f"{table}.parquet"))

        return self.cached(f"cases-{self.scale:g}", make)

    def case_database(self, scale):
        """The same tables in a DuckDB file, which need not fit in memory."""

        def make(folder):
            data = self.tpch() if scale == self.scale else _generate(folder / "data", scale, *COLUMNS)
            with duckdb.connect(folder / "cases.duckdb", config={"memory_limit": "2GB"}) as engine:
                for table in COLUMNS:
                    engine.execute(f"CREATE TABLE {table} AS {_narrowed(table, data)}")
                engine.execute("CREATE TABLE unlimited_orders AS FROM orders")
            shutil.rmtree(folder / "data", ignore_errors=True)

        return self.cached(f"database-{scale:g}", make) / "cases.duckdb"


def _generate(folder, scale, *tables):
    program = Path(sys.executable).with_name("tpchgen-cli")
    chosen = ["--tables", ",".join(tables)] if tables else []
    subprocess.run([program, "parquet", "-s", str(scale), "-o", folder, *chosen], check=True)
    return folder


def _narrowed(table, data):
    return f"SELECT {COLUMNS[table]} FROM {duckdb.ConstantExpression(str(data / f'{table}.parquet'))}"
