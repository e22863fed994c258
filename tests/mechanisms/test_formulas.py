"""Thresholds, clips and intervals against the reference values."""

import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from accountant import Gaussian, Pure
from adapters import build
from adapters.base import Control
from adapters.tree import Scan
from adapters.types import BIGINT
from gateway.barrier import bounding, selection
from gateway.barrier.bounding import Amount, Grid, Term
from gateway.barrier.cells import Axis, Cells
from gateway.barrier.measurement import perturb
from gateway.barrier.noise import GaussianNoise, LaplaceNoise
from gateway.barrier.partitions import Ballot
from gateway.barrier.units import with_units
from gateway.estimates.estimators import Answers
from gateway.estimates.intervals import Noisy
from gateway.estimates.sums import Count
from gateway.mechanisms.partition_selection import SelectionQuery
from tests.support.policies import opened

VECTORS = json.loads((Path(__file__).parents[1] / "data/vectors.json").read_text())


def cases(name):
    return pytest.mark.parametrize(("given", "wanted"), [(c["inputs"], c["outputs"]) for c in VECTORS[name]])


def noisy(total, sigma):
    return Noisy(np.array([float(total)]), np.array([float(sigma) ** 2]), 1.0, GaussianNoise.tail)


@cases("key_threshold")
def test_key_threshold(given, wanted):
    noise, full = GaussianNoise(Gaussian(Fraction(given["mu"]) ** 2)), 2**24
    steps = selection.threshold(Ballot(given["max_groups"], full, full, 2), noise, Fraction(given["delta"]))
    assert wanted["weighted"] <= steps / full <= wanted["weighted"] + 1e-6


@pytest.mark.parametrize(
    "noise", [GaussianNoise(Gaussian(Fraction(1, 4))), LaplaceNoise(Pure(Fraction(1, 2)))]
)
def test_a_lone_persons_keys_show_with_chance_delta(noise):
    delta, trials = Fraction(1, 20), 40_000
    ballot = SelectionQuery(1).ballot(noise, delta)
    needed, chances = selection.threshold(ballot, noise, delta), []
    for held in (1, 2, 8):
        votes = perturb(noise, [math.floor(ballot.most_weight(held))] * held * trials, ballot.limit)
        chances.append((np.array(votes).reshape(trials, held) >= needed).any(axis=1).mean())
    assert 0.043 < max(chances) < 0.057


@cases("sum_interval")
def test_count_margin(given, wanted):
    answers = Answers(1, given["beta"], {"query": noisy(5, given["sigma"])}, {})
    assert list(Count("query").estimate(answers).margins) == [wanted["half_width"]]


@cases("ratio_interval")
def test_ratio_interval(given, wanted):
    total, count = noisy(given["total"], given["sigma_total"]), noisy(given["count"], given["sigma_count"])
    ratio = total.over(count, given["beta"])
    assert (ratio.low[0], ratio.high[0]) == pytest.approx((wanted["low"], wanted["high"]))


@cases("clip_l2")
def test_clip(tmp_path, given, wanted):
    table = '[tables.t]\nfile = "t.csv"\nunit = "id"\ncolumns = { k.type = "integer", x.type = "integer" }'
    text = "id,k,x\n" + "".join(f"a,{k},{x}\n" for k, x in enumerate(given["values"]))
    with opened(tmp_path, table, t=text) as source:
        k, x = build.new_column(BIGINT), build.new_column(BIGINT)
        owned = with_units(Scan("t", ((k, "k"), (x, "x"))), source.schema)
        cells = Cells((Axis((k,), [(place,) for place in range(len(given["values"]))], None),))
        tree = bounding.totals(owned, cells, [Term(Amount("sum", x), Grid(0, given["cap"]))], 2)
        clipped = [total for _, total in sorted(source.adapter.run(tree, Control()))]
    assert sum(total**2 for total in clipped) <= given["cap"] ** 2
    assert clipped == pytest.approx(wanted["clipped"], abs=1)  # the reference rounds the length up first
