"""Answers requests, one JSON line each way."""

import json
import sys
import time
import warnings
from pathlib import Path

from benchmarks.suite.cases import CASES, COLUMNS, Trial


def loaded(folder, whose):
    """The cases' tables in a new DuckDB file, which its one user may change."""
    import duckdb

    for old in Path(folder).glob(f"{whose}.duckdb*"):
        old.unlink()
    connection = duckdb.connect(f"{folder}/{whose}.duckdb")
    connection.execute("SET enable_progress_bar = false")
    for table in COLUMNS:
        connection.execute(f"CREATE TABLE {table} AS FROM read_parquet(?)", [f"{folder}/{table}.parquet"])
    connection.execute("CHECKPOINT")
    return connection


def serve(system):
    """`system(folder).prepare(trial, timed)` gives a function that draws one fresh answer.

    Unless `timed`, it may keep the exact scan and the calibration between draws, which changes no error.
    """
    warnings.simplefilter("ignore")
    replies, sys.stdout = sys.stdout, sys.stderr
    peer, prepared = system(Path(sys.argv[1])), {}
    for line in sys.stdin:
        request = json.loads(line)
        trial = Trial(CASES[request["case"]], request["setting"], request["epsilon"], request["queries"])
        key = trial, request["timed"]
        try:
            if key not in prepared:
                prepared[key] = peer.prepare(*key)
            start = time.perf_counter()
            answers = [prepared[key]() for _ in range(request["runs"])]
            reply = {"seconds": time.perf_counter() - start, "answers": answers}
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            reply = {"refused": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
        print(json.dumps(reply, default=str), file=replies, flush=True)
