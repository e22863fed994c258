"""Removing one person moves no vector by more than its sensitivity, and changes no column, notice or error."""

import os
import random
from contextlib import ExitStack

import pytest

from adapters import build
from gateway.core import bounding, ownership
from tests.support import generated
from tests.support.gateway import serving
from tests.support.generated import HEAVY, STRANGE
from tests.support.neighbours import Comparison, Leak

QUERIES = int(os.environ.get("GENERATED_QUERIES", 40))


@pytest.fixture(scope="module")
def gateways(tmp_path_factory):
    folder, tables = tmp_path_factory.mktemp("neighbours"), generated.hostile_tables(1)
    versions = [tables, *(generated.without(tables, pid) for pid in (HEAVY, STRANGE))]
    with ExitStack() as stack:
        configs = (generated.write_files(folder / str(n), version) for n, version in enumerate(versions))
        yield [stack.enter_context(serving(config)) for config in configs]


def analysts(gateways, epsilon):
    first, *others = (gateway.analyst(epsilon, queries=10_000) for gateway in gateways)
    return first, others


@pytest.mark.parametrize(("mechanism", "epsilon"), [("gaussian", 100_000), ("laplace", 10_000_000)])
def test_generated_queries(gateways, monkeypatch, mechanism, epsilon):
    comparison, draw = Comparison(monkeypatch), random.Random(mechanism)
    first, others = analysts(gateways, epsilon)
    answered = 0
    for _ in range(QUERIES):
        sql, _ = generated.query(draw, wild=True)
        bounds = draw.choice(["declared", "declared", "auto"])
        answered += len(comparison.check(sql, first, others, mechanism=mechanism, bounds=bounds)) == 3
    assert answered > QUERIES * 0.75
    assert comparison.moved > QUERIES


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT cost, count(*) FROM visits GROUP BY 1",
        "SELECT sleep * 0, job, count(*), max(sleep) FROM survey GROUP BY 1, 2",
        "SELECT count(*) FROM people p LEFT JOIN visits v USING (pid) WHERE 1 / v.wait > 0 OR p.town::int = 7",
        "SELECT count(*) FROM people WHERE town LIKE 'a%' || town",
        "SELECT sum(s) FROM (SELECT pid, sum(wait) s, var_pop(cost) FROM visits GROUP BY 1) t",
        "SELECT count(*) FROM (SELECT sum(wait) OVER (PARTITION BY pid) s FROM visits) t WHERE s > 0",
        "SELECT count(*) FROM people p WHERE age > (SELECT avg(age) FROM people q WHERE q.town = p.town)",
        "SELECT id, (SELECT count(*) FROM visits WHERE clinic = id) FROM clinics",
        "SELECT clinic, extract(month FROM day), sum(cost) FROM visits GROUP BY CUBE (1, 2)",
        "SELECT count(*) FROM (SELECT pid FROM people EXCEPT SELECT pid FROM visits WHERE cost > 90) t",
        "SELECT count(*) FROM people p WHERE (SELECT wait FROM visits v WHERE v.pid = p.pid) > 3",
        "SELECT min(day), max(day), corr(cost, wait) FROM visits WHERE clinic = 2",
    ],
)
def test_awkward_queries(gateways, monkeypatch, sql):
    Comparison(monkeypatch).check(sql, *analysts(gateways, 200_000))


def test_it_fails_without_the_clip(gateways, monkeypatch):
    monkeypatch.setattr(bounding, "_factor", lambda *_: build.integer(bounding._WHOLE))
    with pytest.raises(Leak):
        Comparison(monkeypatch).check(
            "SELECT clinic, count(*) FROM visits GROUP BY 1", *analysts(gateways, 3)
        )


def test_the_core_keeps_people_apart_whatever_the_planner_allows(gateways, monkeypatch):
    monkeypatch.setattr("gateway.plan.groupings.check_meaning", lambda *_: None)
    across = "SELECT count(*) FROM people p JOIN visits v ON v.clinic = p.age % 5"
    comparison = Comparison(monkeypatch)
    for sql in (
        across,
        "SELECT count(*) FROM (SELECT count(*) OVER (PARTITION BY clinic) n FROM visits) t WHERE n > 300",
        "SELECT count(*) FROM people WHERE EXISTS (SELECT 1 FROM visits WHERE cost > 1e300)",
    ):
        assert len(comparison.check(sql, *analysts(gateways, 4))) == 3

    monkeypatch.setattr(ownership, "_same", lambda *_: build.all_of([]))
    with pytest.raises(Leak):
        comparison.check(f"{across} AND v.cost > 99.5", *analysts(gateways, 5))
