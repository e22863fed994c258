"""A unit that is stored beside a row is the one that its links lead to, and a failed copy leaves nothing."""

import resource
from collections import Counter
from contextlib import closing

import duckdb
import pytest

from adapters import build
from adapters.base import Control
from adapters.tree import Scan
from adapters.types import BIGINT
from gateway.barrier.units import with_units
from gateway.policy import load_policy
from gateway.sources.snapshot import open_source, store_units
from tests.support.gateway import HUGE

ROWS = """
CREATE TABLE orders AS FROM (VALUES ('a', 'x'), ('b', 'X'), ('c', NULL), (NULL, 'y')) t(id, customer);
CREATE TABLE lines (id integer, parent text);
INSERT INTO lines VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, NULL), (5, 'A'), (NULL, 'a');
CREATE TABLE notes AS SELECT nullif(range % 7, 0) AS parent FROM range(70);
"""
LINKS = """
[tables.notes]
unit_via = { column = "parent", table = "lines", key = "id" }
[tables.lines]
unit_via = { column = "parent", table = "orders", key = "id" }
[tables.orders]
"""


def opened(folder, protection):
    with duckdb.connect(folder / "shop.duckdb") as database:
        database.execute(ROWS)
    (folder / "gateway.toml").write_text(f'source = "shop.duckdb"\n{HUGE}{LINKS}{protection}\n')
    return open_source(load_policy(folder / "gateway.toml"))


def notes_by_unit(source, stored):
    notes = with_units(Scan("notes", ((build.new_column(BIGINT), "parent"),)), source.schema, stored=stored)
    return Counter(source.adapter.run(build.keep(notes.relation, [notes.unit.column]), Control()))


@pytest.mark.parametrize(
    ("protection", "units"), [('unit = "customer"', ["x", "X"]), ("one_row_per_unit = true", [0, 1, 2])]
)
def test_a_chain_with_null_and_broken_links(tmp_path, protection, units):
    source = opened(tmp_path, protection)
    with closing(source.adapter):
        linked = notes_by_unit(source, ())
        assert store_units(source) == {"lines", "notes"}
        assert notes_by_unit(source, {"lines", "notes"}) == linked == {(unit,): 10 for unit in units}


def test_a_full_disk_gets_its_space_back(tmp_path):
    source, limits = opened(tmp_path, 'unit = "customer"'), resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(source.adapter):
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # room for DuckDB's headers alone
        try:
            stored = store_units(source)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not stored and "its units could not be stored" in source.warnings[-1]
        assert not source.adapter.owner_rows("FROM duckdb_databases() WHERE database_name LIKE 'units%'")
        assert sum(file.stat().st_size for file in source.adapter._scratch.iterdir()) < 200  # headers of logs
        assert notes_by_unit(source, stored) == {("x",): 10, ("X",): 10}
