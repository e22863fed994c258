"""In any time zone, removing one person moves no vector past its sensitivity, and changes no error."""

import os
import random
from datetime import UTC, date, datetime

import pytest

from tests.support import moments
from tests.support.gateway import serving
from tests.support.neighbours import Comparison

QUERIES = int(os.environ.get("GENERATED_QUERIES", 25))


def strange_rows():
    """Those of one person: far too many, at every change of clocks and at the ends of the calendar."""
    ends = [datetime.min, datetime.max, datetime(1890, 1, 1), datetime(2011, 12, 30, 12)]
    odd = [[0, it.replace(tzinfo=UTC), it.replace(tzinfo=UTC), it, date.max, 2**62, str(it)] for it in ends]
    return [[0, *row[1:]] for row in moments.rows(2)] * 3 + odd


@pytest.mark.integration
@pytest.mark.parametrize("policy_zone", ["UTC", "America/Havana"])
def test_generated_queries(tmp_path, monkeypatch, policy_zone):
    others = [row for row in moments.rows() if row[0]]
    whole = moments.write_files(tmp_path / "whole", others + strange_rows(), policy_zone)
    with (
        serving(whole) as first,
        serving(moments.write_files(tmp_path / "less", others, policy_zone)) as second,
    ):
        analyst, neighbour = (it.analyst(100_000, queries=10_000) for it in (first, second))
        comparison, draw, answered = Comparison(monkeypatch), random.Random(policy_zone), 0
        for number in range(count := QUERIES // 3):
            analyst.zone = neighbour.zone = moments.ZONES[number % len(moments.ZONES)]
            sql, bounds = moments.query(draw)[0], draw.choice(["declared", "best"])
            answered += len(comparison.check(sql, analyst, [neighbour], bounds=bounds)) == 3
    assert answered == count and comparison.moved >= count / 2
