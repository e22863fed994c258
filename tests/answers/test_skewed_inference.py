"""At a real price on skewed data, an interval holds or a warning says that it may not."""

import numpy as np
import pandas
import pytest

from gateway.barrier import GaussianNoise
from gateway.estimates.chi_square import p_value
from gateway.estimates.intervals import Noisy
from gateway.estimates.size_bins import SizeBins
from gateway.mechanisms.rank_search import searched
from tests.support.gateway import HUGE, serving

PEOPLE = 20_000
BOUNDS = {"x": 10, "w": 500, "size": 100, "rare": 1, "plain": 100, "spend": 5000, "score": 100, "kind": 30}
slow = pytest.mark.integration


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(7)
    x, w = random.uniform(0, 10, PEOPLE), np.minimum(random.lognormal(0, 1.5, PEOPLE), 500)
    columns = {
        "id": np.arange(PEOPLE),
        "x": x,
        "w": w,
        "size": np.minimum(w, 100),
        "rare": (w > 50).astype(int),
        "plain": 50 + x + random.normal(0, 5, PEOPLE),
        "spend": np.minimum((1 + x) * (1 + random.pareto(1.5, PEOPLE)), 5000),
        "score": np.clip(20 + x * (2 + np.log(w)) + random.normal(0, 3, PEOPLE), 0, 100),
        "kind": np.minimum(random.geometric(0.5, PEOPLE), 30),
    }
    return pandas.DataFrame(columns)


@pytest.fixture(scope="module")
def skewed(people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("skewed")
    people.to_parquet(folder / "t.parquet")
    bounds = "".join(f"columns.{name} = {{ min = 0, max = {most} }}\n" for name, most in BOUNDS.items())
    config = folder / "gateway.toml"
    config.write_text(f'{HUGE}[tables.t]\nfile = "t.parquet"\nunit = "id"\nmax_rows = 1\n{bounds}')
    with serving(config) as gateway:
        yield gateway


def held_and_warned(gateway, call, exact, runs=10):
    """For each run, whether all the margins held, and whether there was a warning."""
    outcomes = []
    for run in range(runs):
        result = gateway.analyst(1 + run / 1e6, queries=20).ask(f"SELECT {call}, margin({call}) FROM t")
        values, margins = np.array(result.rows[0])
        outcomes.append((np.all(abs(values - exact) <= margins), any(n.warning for n in result.notices)))
    return np.array(outcomes).T


def least_squares(people, label, weights=1.0):
    x = np.column_stack([np.ones(PEOPLE), people.x])
    return np.linalg.solve((x.T * weights) @ x, (x.T * weights) @ people[label].to_numpy())


@slow
def test_a_value_that_grows_with_its_weight_gets_a_margin_that_holds(skewed, people):
    held, _ = held_and_warned(skewed, "weighted_avg(size, w)", np.average(people["size"], weights=people.w))
    assert held.sum() >= 6


@slow
def test_a_value_that_only_the_heaviest_people_have_is_warned_of(skewed, people):
    held, warned = held_and_warned(skewed, "weighted_avg(rare, w)", np.average(people.rare, weights=people.w))
    assert (held | warned).sum() >= 8


@slow
def test_fits_that_extreme_rows_pull_are_covered_or_warned_of(skewed, people):
    for call, exact in (
        ("fit_linear(spend, x)", least_squares(people, "spend")),
        ("fit_linear(score, x, weight => w)", least_squares(people, "score", people.w.to_numpy())),
    ):
        held, warned = held_and_warned(skewed, call, exact, runs=12)
        assert (held | warned).sum() >= 7, call


@slow
def test_a_fit_with_normal_errors_is_seldom_warned_of(skewed, people):
    _, warned = held_and_warned(skewed, "fit_linear(plain, x)", least_squares(people, "plain"))
    assert warned.sum() <= 4


@slow
def test_a_sparse_table_is_warned_of_where_no_noise_fills_it(skewed):
    for analyst, is_warned in ((skewed.analyst(10**7), True), (skewed.analyst(), False)):
        notices = analyst.ask("SELECT independence_p(kind, rare) FROM t").notices
        assert any("fewer than 5 people" in one.message and one.warning for one in notices) == is_warned


def test_rare_values_under_noise_do_not_make_a_dependence():
    random, shares = np.random.default_rng(1), np.arange(1, 21) ** -2.5
    expected = 1500 * np.outer(shares, shares) / shares.sum() ** 2
    tables = (random.poisson(expected) + random.normal(0, 19, expected.shape) for _ in range(200))
    assert np.mean([p_value(table, 19) < 0.05 for table in tables]) < 0.085


def test_a_tail_that_no_one_bin_shows_is_seen():
    counts = np.array([200.0, *[2] * 8, *[0] * 8])
    assert SizeBins(counts, 2.0 ** np.arange(17), 1, GaussianNoise.tail).smoothed(power=3)[5] == 2


def test_a_quantile_of_a_group_that_is_all_noise_is_seldom_placed():
    random, cells, probes = np.random.default_rng(1), 4000, 20
    sizes = Noisy(random.normal(0, 200, cells), np.full(cells, 200.0**2), 1, GaussianNoise.tail)
    seen = {
        "levels": [0] * probes,
        "probe deviation": 100,
        "points": random.random((probes, cells)),
        "halves": random.normal(0, 100, (probes, cells)),
        "values": np.zeros((1, cells)),
    }
    _, low, high = searched(seen, 0, 0.5, sizes, 0.05, whole=False)
    assert np.mean((low > 0.5) | (high < 0.5)) < 0.05
