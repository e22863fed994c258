"""The shop's data as Parquet files, for the guides: all days through 2026-10-31, and the next day apart.

python -m examples.shop.data FOLDER [--people N]
"""

import argparse
import tempfile
from datetime import date, timedelta
from pathlib import Path

import duckdb

from benchmarks.shop import warehouse

TIMES = {"users": "signup_date", "events": "ts", "orders": "ordered_at"}
FIRST, DAY = date(2026, 11, 1), timedelta(days=1)


def export(shop, folder, since, day):
    """A new file for each table, named after its last day."""
    for table, time in TIMES.items():
        (folder / table).mkdir(parents=True, exist_ok=True)
        rows = shop.sql(f"FROM {table} WHERE {time} >= DATE '{since}' AND {time} < DATE '{day + DAY}'")
        rows.write_parquet(str(folder / table / f"{day}.parquet"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="a new folder; the next day goes in its `incoming`")
    parser.add_argument("--people", type=int, default=warehouse.PEOPLE)
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists")
    with tempfile.TemporaryDirectory() as scratch:
        warehouse.write(data := Path(scratch, "shop.duckdb"), FIRST + DAY, options.people)
        with duckdb.connect(data) as shop:
            export(shop, options.folder, date.min, FIRST - DAY)
            export(shop, options.folder / "incoming", FIRST, FIRST)
            shop.table("products").write_parquet(str(options.folder / "products.parquet"))


if __name__ == "__main__":
    main()
