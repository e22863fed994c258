"""Statements that mean the same get the same values, with margins within 1.2 times of each other."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.gateway import serving
from tests.support.shop import write_shop

TEXT = (
    (Path(__file__).parents[1] / "data" / "same_meaning.sql")
    .read_text()
    .replace("RECENT", "ts >= '2026-10-16' AND ts < '2026-11-15'")
    .replace("DAYS", "generate_series(DATE '2026-10-16', DATE '2026-11-14', INTERVAL '1 day') AS g(d)")
)
PAIRS = {name: pair for name, *pair in re.findall(r"-- pair: ([^\n]*)\n(.*?);(.*?);", TEXT, re.S)}
UNDER_BEST = ["the share in one country, as a ratio"]
APART = {  # docs/sql.md gives the better forms
    "the usual order, as a ratio": 2,
    "the share of large orders, as a ratio": 2.2,
    "the share who bought, as a ratio": 2.5,
    "people by variant, in columns": 1.5,
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with serving(write_shop(tmp_path_factory.mktemp("shop"))) as gateway:
        yield gateway


def answer(analyst, sql, **settings):
    """The keys in order, and the noisy columns' values and margins."""
    result = analyst.ask(sql, confidence=0.999999, **settings)
    noisy = [margin is not None for margin in result.margins[0]]
    rows = sorted(zip(result.rows, result.margins, strict=True), key=lambda pair: str(pair[0]))
    keys = [[value for value, is_noisy in zip(row, noisy, strict=True) if not is_noisy] for row, _ in rows]
    values, margins = (np.array([pair[at] for pair in rows], object)[:, noisy].astype(float) for at in (0, 1))
    return keys, values, margins


def margin_ratios(shop, name, epsilon, bounds):
    first, second = (answer(shop.analyst(epsilon, queries=20), sql, bounds=bounds) for sql in PAIRS[name])
    (keys, values, margins), (same_keys, same_values, others) = first, second
    assert keys == same_keys
    assert (abs(values - same_values) <= margins + others).all()
    return margins.mean(axis=0) / others.mean(axis=0)


@pytest.mark.parametrize("name", PAIRS)
def test_pair(shop, name):
    # A limit that is found with noise moves a margin by a fifth in about one answer of ten.
    bounds, draws = ("best", 9) if name in UNDER_BEST else ("declared", 1)
    ratios = np.median([margin_ratios(shop, name, 4 - at / 1000, bounds) for at in range(draws)], axis=0)
    assert max(*ratios, *(1 / ratios)) <= APART.get(name, 1.2)
