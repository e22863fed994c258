"""Spans across a change of clocks hold every value that they should."""

import random
from datetime import datetime, timedelta

import pytest

from gateway.sql.ranges.units import position
from gateway.sql.ranges.zones import off_clock, on_clock, readings_of
from gateway.sql.time_zones import time_zone

STEP = timedelta(minutes=10)


@pytest.mark.parametrize("name", ["Europe/Paris", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia"])
def test_spans_are_sound(name):
    zone, draw = time_zone(name), random.Random(name)
    for change in (it for it in zone.changes if it.year == 2011):
        times = [change + STEP * n for n in range(-170, 170)]
        both = [(position(it), position(zone.local(it)), position(zone.moment(it))) for it in times]
        for _ in range(60):
            low = position(change + STEP * draw.randint(*draw.choice([(-15, 15), (-100, 100)])))
            span = low, low + draw.choice([0, 3, 9, 40]) * position(datetime(1970, 1, 1) + STEP)
            readings, moments, before = on_clock(zone, span), off_clock(zone, span), readings_of(zone, span)
            for time, local, moment in both:
                if span[0] <= time <= span[1]:
                    assert readings[0] <= local <= readings[1] and moments[0] <= moment <= moments[1]
                if span[0] <= local <= span[1]:
                    assert moments[0] <= time <= moments[1]
                if span[0] <= moment <= span[1]:
                    assert before[0] <= time <= before[1]
