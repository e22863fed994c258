"""Margins where a part has no bound, or where a heap of ordinary people stands before a long tail."""

import math

import duckdb
import numpy as np
import pytest

from gateway.estimates.tails import Lattice, fitted_tail
from tests.support.gateway import CLINIC, EXAMPLES, copied, serving


@pytest.mark.integration
def test_a_curve_of_an_unbounded_value_is_unbounded(tmp_path):
    curves = "sqrt(x), 1.96 * sqrt(x), ln(x), power(x, 2), sqrt(x) + 1"
    few = "(SELECT 5.0 / (count(*) + 1) AS x FROM people WHERE age = 3) t"  # the divisor may be zero
    with serving(copied(CLINIC, tmp_path)) as gateway:
        analyst = gateway.analyst()
        for sql in (
            f"SELECT {curves} FROM {few}",
            f"SELECT * FROM (SELECT {curves} FROM {few}) u",
            f"SELECT {curves} FROM {few} UNION ALL SELECT {curves} FROM {few}",
        ):
            assert set(analyst.ask(sql, confidence=1 - 1e-9).margins) == {(math.inf,) * 5}


def test_a_heap_does_not_hide_the_tail_behind_it():
    rows = f"'{EXAMPLES}/health/randhie_panel.csv.gz'"
    sizes = duckdb.sql(f"SELECT sum(abs(meddol - 200)) AS size FROM {rows} GROUP BY zper").fetchnumpy()[
        "size"
    ]
    random, ends, deviation = np.random.default_rng(0), 2 ** (np.arange(60) / 2), 25
    foreseen = []
    for _ in range(9):
        people = np.histogram(sizes, ends)[0] + random.normal(0, deviation, len(ends) - 1)
        top = int(np.flatnonzero(people > 5 * deviation)[-1])
        foreseen.append(
            np.quantile(fitted_tail(people, ends, [Lattice(0)], deviation, top).excess(4096).values, 0.95)
        )
    assert 1 < np.median(foreseen) / np.maximum(sizes - 4096, 0).sum() < 3
