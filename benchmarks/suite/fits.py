"""Private fits: their loss on the census, and their cost on a million rows."""

import json
import subprocess
import time

import duckdb
import numpy as np
from scipy.optimize import minimize

from benchmarks.suite.bench import ROOT, scratch
from benchmarks.suite.ours import CAP, running, unshared
from benchmarks.suite.rivals import command
from benchmarks.suite.tables import figure, table
from tests.support.gateway import EXAMPLES, copied, serving

BOUNDS = {"age": (17, 100), "education_num": (1, 16), "hours_per_week": (0, 100)}
LABEL = "(income_band = '>50K')::int"
INVERSE_RIDGES = (0.1, 1.0, 10.0)  # diffprivlib is given the best of them
FEATURES = [f"x{number}" for number in range(5)]


def census_loss(bench):
    """Logistic regression on the census"""
    columns, runs = ", ".join(BOUNDS), bench.runs(20)
    data = np.array(
        duckdb.sql(f"SELECT {LABEL}, {columns} FROM '{EXAMPLES}/census/adult_census.csv.gz'").fetchall()
    )
    labels, features = data[:, 0], data[:, 1:]

    def loss(coefficients):
        odds = coefficients[0] + features @ coefficients[1:]
        return np.mean(np.logaddexp(0, odds) - labels * odds)

    least = minimize(loss, np.zeros(1 + len(BOUNDS)), method="BFGS", jac="3-point").fun
    with scratch() as folder, serving(copied(EXAMPLES / "census", folder)) as gateway:
        sql = f"SELECT fit_logistic({LABEL}, {columns}) FROM census"
        fits = [gateway.analyst(unshared(1), queries=1).value(sql) for _ in range(runs)]
    excess = [loss(np.array(fit)) - least for fit in fits]
    rows = [["gateway", "(1, 1e-6)", figure(np.mean(excess)), figure(max(excess))]]
    if bench.peers:
        tried = {
            ridge: [loss(np.array(fit)) - least for fit in _diffprivlib(bench, features, labels, runs, ridge)]
            for ridge in INVERSE_RIDGES
        }
        ridge, excess = min(tried.items(), key=lambda item: np.mean(item[1]))
        rows.append([f"diffprivlib, C = {ridge:g}", "(1, 0)", figure(np.mean(excess)), figure(max(excess))])
    return (
        f"{table(['system', 'privacy', 'mean excess log-loss', 'worst'], rows)}\n\n"
        f"The income band on age, schooling and hours, in {runs} fits. The exact fit's loss is {least:.4f}. "
        "diffprivlib gets features scaled from the same bounds, and the best of three penalties."
    )


def _diffprivlib(bench, features, labels, runs, inverse_ridge):
    request = {"features": features.tolist(), "labels": labels.tolist(), "bounds": list(BOUNDS.values())}
    request |= {"epsilon": 1.0, "runs": runs, "inverse_ridge": inverse_ridge}
    worker = command(bench, "diffprivlib")
    return json.loads(subprocess.check_output(worker, input=json.dumps(request), text=True, cwd=ROOT))


def million_rows(bench):
    """Fits on a million rows"""
    size, rows = 10**4 if bench.quick else 10**6, []
    with scratch() as folder, running(_generated(folder, size)) as server:
        for function in ("fit_linear", "fit_logistic", "fit_svm"):
            server.forget_peak()
            with server.connect() as connection:
                start = time.perf_counter()
                connection.execute(f"SELECT {function}(y, {', '.join(FEATURES)}) FROM points").fetchall()
                taken = time.perf_counter() - start
            rows.append([f"`{function}`", figure(taken), figure(server.peak_bytes() / 1e9)])
    return (
        f"{table(['fit', 'seconds', 'peak memory, GB'], rows)}\n\n"
        f"{len(FEATURES)} features on {size:,} rows, over the wire at (1, 1e-6)."
    )


def _generated(folder, size):
    features = ", ".join(f"random() AS {name}" for name in FEATURES)
    label = "(random() < 1 / (1 + exp(1 - 3 * x0 + 2 * x1 - x2 + x3 / 2)))::INT"
    points = duckdb.sql(f"SELECT *, {label} AS y FROM (SELECT {features} FROM range({size}))")
    points.write_parquet(str(folder / "points.parquet"))
    columns = "".join(f"columns.{name} = {{ min = 0, max = 1 }}\n" for name in (*FEATURES, "y"))
    config = folder / "gateway.toml"
    config.write_text(f'{CAP}[tables.points]\nfile = "points.parquet"\none_row_per_unit = true\n{columns}')
    return config
