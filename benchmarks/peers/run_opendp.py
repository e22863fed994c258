"""OpenDP's Polars API on scanned Parquet, which it reads faster than frames in memory.

Its scales are set by hand, and an average is built from one count and a sum centred on the middle of the
bounds, which beats its own `mean`. Calibrating a query takes seconds, and is left out of its time.
"""

import itertools

import opendp.prelude as dp
import polars as pl

from benchmarks.peers.composition import epsilon_each, rho_within
from benchmarks.peers.worker import serve
from benchmarks.suite.cases import COLUMNS, DELTA, HIGHEST, MAX_ROWS, VALUES

LAST_SHIP_DAY = 10471  # 1998-09-02; it refuses a date literal


def public_keys(*columns):
    return pl.LazyFrame(list(itertools.product(*(VALUES[name] for name in columns))), columns, orient="row")


def centred_sum(column):
    half = HIGHEST[column] / 2
    return (pl.col(column) - half).dp.sum((-half, half), scale=half)


def mean(column, centred, count):
    return HIGHEST[column] / 2 + centred / max(count, 1)


def privacy_loss(trial):
    has_keys = trial.case.private_keys
    slack = DELTA / 2 if has_keys else DELTA
    if trial.setting == "Gaussian":
        loss = {"rho": rho_within(trial.epsilon, slack) / trial.queries}
        return loss | ({"delta": (DELTA - slack) / trial.queries} if has_keys else {})
    for_keys = DELTA if trial.queries == 1 else (DELTA - slack) / trial.queries
    loss = {"epsilon": epsilon_each(trial.epsilon, slack, trial.queries)}
    return loss | ({"delta": for_keys} if has_keys else {})


class OpenDP:
    def __init__(self, folder):
        dp.enable_features("contrib")
        self._frames = {table: pl.scan_parquet(folder / f"{table}.parquet") for table in COLUMNS}

    def prepare(self, trial, timed):
        per_customer = trial.case.per_customer
        frame = self._frames["orders" if per_customer else "lineitem"]
        context = dp.Context.compositor(
            frame,
            dp.unit_of(contributions=1, identifier="o_custkey" if per_customer else None),
            dp.loss_of(**privacy_loss(trial)),
            split_evenly_over=1,
            margins=[dp.polars.Margin(max_length=10_000_000)],
        )
        query, finish = getattr(self, f"_{trial.case.name}")(context.query(), trial)
        measurement = query.resolve()
        return lambda: [finish(row) for row in measurement(frame).collect().rows()]

    def _count(self, query, trial):
        return query.select(dp.len()), tuple

    def _grouped(self, query, trial):
        keys, most = ("l_returnflag", "l_linestatus"), HIGHEST["l_quantity"]
        quantity = pl.col.l_quantity.cast(pl.Int64).dp.sum((0, most), scale=float(most))
        grouped = query.filter(pl.col.l_shipdate.cast(pl.Int32) <= LAST_SHIP_DAY).group_by(*keys)
        measured = grouped.agg(dp.len(scale=1.0), quantity, centred_sum("l_extendedprice"))
        return measured.with_keys(public_keys(*keys)), lambda row: (
            *row[:4],
            mean("l_extendedprice", row[4], row[2]),
        )

    def _customer(self, query, trial):
        def finish(row):
            key, count, centred = row
            average = mean("o_totalprice", centred, count)
            return key, count, average * count, average

        grouped = query.truncate_per_group(MAX_ROWS).group_by("o_orderpriority")
        measured = grouped.agg(dp.len(scale=1.0), centred_sum("o_totalprice"))
        return measured.with_keys(public_keys("o_orderpriority")), finish

    def _dates(self, query, trial):
        by = ["o_orderdate"]
        limited = query.truncate_per_group(1, by=by).truncate_num_groups(MAX_ROWS, by=by, keep="first")
        return limited.group_by(*by).agg(dp.len()), tuple

    def _buckets(self, query, trial):
        return query.group_by("l_bucket").agg(dp.len()), tuple

    def _median(self, query, trial):
        steps = int(trial.setting.split()[0].replace(",", "")) - 1
        candidates = [HIGHEST["l_extendedprice"] * step / steps for step in range(steps + 1)]
        return query.select(pl.col.l_extendedprice.dp.median(candidates)), tuple

    def _join(self, query, trial):
        limited = query.truncate_per_group(MAX_ROWS)
        joined = limited.join(self._frames["customer"], left_on="o_custkey", right_on="c_custkey")
        return joined.group_by("c_mktsegment").agg(dp.len()).with_keys(public_keys("c_mktsegment")), tuple


if __name__ == "__main__":
    serve(OpenDP)
