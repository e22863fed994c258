"""Removing one person moves no vector past its sensitivity, and changes no column, notice or error."""

import os
import random
from contextlib import ExitStack, nullcontext

import pytest

from adapters import build
from gateway.barrier import Gate, bounding, reader, sizes, units
from gateway.errors import Refused
from gateway.mechanisms import partition_selection
from tests.support import generated, narrowed, shapes
from tests.support.gateway import serving
from tests.support.generated import HEAVY, STRANGE
from tests.support.moments import ZONES
from tests.support.neighbours import Comparison, Leak

QUERIES = int(os.environ.get("GENERATED_QUERIES", 25))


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
        bounds = draw.choice(["declared", "declared", "auto", "best"])
        answered += len(comparison.check(sql, first, others, mechanism=mechanism, bounds=bounds)) == 3
    assert answered > QUERIES * 0.75
    assert comparison.moved > QUERIES


@pytest.mark.integration
@pytest.mark.parametrize("name", shapes.NAMES)
def test_generated_shapes(gateways, monkeypatch, name):
    comparison, draw = Comparison(monkeypatch), random.Random(name)
    first, others = analysts(gateways, 120_000 + shapes.NAMES.index(name))
    for analyst in (first, *others):
        analyst.zone = ZONES[shapes.NAMES.index(name) % len(ZONES)]
    for _ in range(QUERIES // 12 + 1):
        sql, _ = shapes.query(draw, name, wild=True)
        comparison.check(sql, first, others, bounds=draw.choice(["declared", "best"]))
    assert comparison.moved


def test_limits_that_follow_from_the_sql(gateways, monkeypatch):
    comparison, draw = Comparison(monkeypatch), random.Random(18)
    first, (heavy, _) = analysts(gateways, 150_000)
    for step in [*narrowed.STEPS] * max(QUERIES // 25, 1):
        sql, _ = narrowed.query(draw, step, others=QUERIES > 25)
        mechanism, bounds = (
            draw.choice(["gaussian", "gaussian", "laplace"]),
            draw.choice(["declared", "best"]),
        )
        assert len(comparison.check(sql, first, [heavy], mechanism=mechanism, bounds=bounds)) == 3, sql
    assert comparison.moved > len(narrowed.STEPS)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT town, count(DISTINCT pid) FROM people JOIN visits USING (pid) GROUP BY 1",
        "SELECT clinic, extract(month FROM day), count(*) FROM visits "
        "WHERE clinic < extract(month FROM day) GROUP BY 1, 2",
        "SELECT cost, count(*) FROM visits GROUP BY 1",
        "SELECT sleep * 0, job, count(*), max(sleep) FROM survey GROUP BY 1, 2",
        "SELECT count(*) FROM people p LEFT JOIN visits v USING (pid) "
        "WHERE 1 / v.wait > 0 OR p.town::int = 7",
        "SELECT sum(s) FROM (SELECT pid, sum(wait) s, var_pop(cost) FROM visits GROUP BY 1) t",
        "SELECT count(*) FROM (SELECT sum(wait) OVER (PARTITION BY pid) s FROM visits) t WHERE s > 0",
        "SELECT count(*) FROM people p WHERE age > (SELECT avg(age) FROM people q WHERE q.town = p.town)",
        "SELECT id, (SELECT count(*) FROM visits WHERE clinic = id) FROM clinics",
        "SELECT clinic, extract(month FROM day), sum(cost) FROM visits GROUP BY CUBE (1, 2)",
        "SELECT count(*) FROM (SELECT pid FROM people EXCEPT SELECT pid FROM visits WHERE cost > 90) t",
        "SELECT min(day), max(day), corr(cost, wait) FROM visits WHERE clinic = 2",
        "SELECT count(*) FROM visits WHERE (SELECT (cost * 0)::text) = '-0'",
        "SELECT count(*) FROM (SELECT CASE WHEN pid = 1 THEN -0.0::float8 "
        "ELSE 0 END x FROM people WHERE pid > 0 "
        "UNION ALL SELECT score FROM people WHERE age = -7) t WHERE EXISTS "
        "(SELECT 1 FROM clinics WHERE atan2(x, -id) < 0)",
        "SELECT count(*) FROM (SELECT pid, sum(z) r FROM (SELECT pid, "
        "CASE WHEN pid > 0 THEN 9999999999999999.99 "
        "ELSE 0::numeric(18, 2) END z FROM people WHERE pid = 1) s GROUP BY pid) t WHERE r > 0",
        "SELECT sum(CASE WHEN smokes THEN 1.7e308::float8 ELSE -1.7e308::float8 END) FROM people",
        "SELECT argmin_sum(t, abs(cost - t) - 20) FROM visits, generate_series(0, 100, 20) t GROUP BY clinic",
        "SELECT min_sum(t, abs(cost - t) - 20) FROM visits, generate_series(0, 100, 20) t GROUP BY clinic",
        "SELECT max_sum(t, cost - t) FROM visits, generate_series(0, 100, 20) t GROUP BY t > 50, clinic",
        "SELECT min_sum(clinic, -1), max_sum(smokes, 1) FROM people JOIN visits USING (pid) GROUP BY town",
        "SELECT clinic, min_sum(t, wait * t), sum(wait) FROM visits, generate_series(-2, 2) t GROUP BY 1",
        "SELECT max_sum(kind, amount) FROM charges",
        "SELECT length(s) > 4, count(*) FROM (SELECT string_agg(cost::text, ', ' ORDER BY clinic) s "
        "FROM visits GROUP BY pid) t WHERE md5(s) < '8' OR s IS NULL GROUP BY 1",
        "SELECT kind, mode() WITHIN GROUP (ORDER BY amount > 9) FROM charges GROUP BY 1",
        "SELECT clinic > 2, fit_linear(cost, clinic, extract(month FROM day)) FROM visits GROUP BY 1",
        "SELECT fit_logistic(mood > 2, sleep) FROM survey",
        "SELECT fit_loss(exp(theta(1, -1, 1) * score) / age, clip => 5) FROM people",
    ],
)
def test_awkward_queries(gateways, monkeypatch, sql):
    """Each must be answered, with rows, from vectors that were compared."""
    comparison = Comparison(monkeypatch)
    outcome = comparison.check(sql, *analysts(gateways, 200_000))
    assert len(outcome) == 3 and outcome[1] != "[]", outcome
    assert comparison.compared


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT count(*) FROM people WHERE town LIKE 'a%' || town", "a pattern must be a constant"),
        (
            "SELECT count(*) FROM people p WHERE (SELECT wait FROM visits v WHERE v.pid = p.pid) > 3",
            "more than one row",
        ),
        (
            "SELECT count(*) FROM (SELECT CASE WHEN pid = 1 THEN interval "
            "'1 month' ELSE interval '30 days' END i "
            "FROM people WHERE pid > 0 UNION ALL SELECT interval '1 day' FROM people) "
            "t WHERE (SELECT extract(month FROM i)) = 1",
            "values of type interval",
        ),
    ],
)
def test_awkward_queries_that_are_refused_alike(gateways, monkeypatch, sql, reason):
    sqlstate, message = Comparison(monkeypatch).check(sql, *analysts(gateways, 200_000))
    assert sqlstate == "0A000" and reason in message


def test_the_shortcuts_on_a_snapshot_give_the_same_integers(gateways, tmp_path, monkeypatch):
    comparison, draw = Comparison(monkeypatch), random.Random(8)
    with serving(generated.write_files(tmp_path, generated.hostile_tables(1))) as twin:
        barrier = twin.service._barrier
        barrier._facts = None
        monkeypatch.setattr(
            barrier._adapter, "snapshot", lambda _: nullcontext(barrier._adapter)
        )  # keeps nothing
        # Without facts it would pass for a live source, on which every statement is a load and tells its age.
        load = reader.new_load()
        monkeypatch.setattr(reader, "new_load", lambda: load)
        monkeypatch.setattr(Gate, "is_live", False)
        first, others = analysts([gateways[0], twin], 300_000)
        for _ in range(QUERIES):
            sql, bounds = generated.query(draw, wild=True)[0], draw.choice(["declared", "auto", "best"])
            comparison.check(sql, first, others, bounds=bounds)
        comparison.check("SELECT fit_linear(cost, clinic) FROM visits", first, others)
        for sql in (  # one scan serves the keys, the limits and the totals
            "SELECT cost * 0, count(*), avg(wait), count(DISTINCT clinic) FROM visits GROUP BY 1",
            "SELECT amount % 3, kind, sum(amount * 0.1::float8) FROM charges GROUP BY 1, 2",
        ):
            assert len(comparison.check(sql, first, others, bounds="auto")) == 3
    assert gateways[0].service._barrier._facts.with_units == {"charges"}
    assert (comparison.moved, gateways[0].service._barrier._facts.heavy["visits"] != []) == (0, True)
    assert comparison.compared > QUERIES


@pytest.mark.parametrize("aggregate", ["count(*)", "max_sum(cost > 50, 1)"])
def test_it_fails_without_the_clip(gateways, monkeypatch, aggregate):
    monkeypatch.setattr(bounding, "_factor", lambda *_: build.integer(bounding._WHOLE))
    with pytest.raises(Leak):
        Comparison(monkeypatch).check(
            f"SELECT clinic, {aggregate} FROM visits GROUP BY 1", *analysts(gateways, 3)
        )


@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
@pytest.mark.parametrize("alike", [0, 100])
def test_counts_that_release_their_keys(gateways, monkeypatch, mechanism, alike):
    monkeypatch.setattr(partition_selection, "ALIKE", alike)  # forces the counts to vote, or not to
    comparison, (first, others) = Comparison(monkeypatch), analysts(gateways, 20_000 + alike + len(mechanism))
    for sql in ("cost, count(*)", "wait, count(DISTINCT pid), sum(cost)"):
        _, _, notices = comparison.check(
            f"SELECT {sql} FROM visits GROUP BY 1", first, others, bounds="auto", mechanism=mechanism
        )
        assert any("noisy count reaches" in notice.message for notice in notices) == (alike == 0)
    assert comparison.moved >= 6


@pytest.mark.parametrize("sql", ["clinic, sum(cost)", "cost, count(*)"])
def test_it_fails_without_the_clip_to_a_found_limit(gateways, monkeypatch, sql):
    monkeypatch.setattr(sizes, "_factor", lambda *_: build.double(1))
    monkeypatch.setattr(partition_selection, "ALIKE", 0)
    with pytest.raises(Leak):
        Comparison(monkeypatch).check(
            f"SELECT {sql} FROM visits GROUP BY 1", *analysts(gateways, 2000 + len(sql)), bounds="auto"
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

    monkeypatch.setattr(units, "_same", lambda *_: build.all_of([]))
    with pytest.raises(Leak):
        comparison.check(f"{across} AND v.cost > 99.5", *analysts(gateways, 5))


def test_depth_is_refused_before_the_data_can_decide(gateways, monkeypatch):
    def chained(count):
        steps = (f"t{n + 1} AS (SELECT pid, age FROM t{n} GROUP BY 1, 2)" for n in range(count))
        return f"WITH t0 AS (SELECT * FROM people), {', '.join(steps)} SELECT count(*) FROM t{count}"

    comparison, (first, others) = Comparison(monkeypatch), analysts(gateways, 6)
    assert len(comparison.check(chained(20), first, others)) == 3
    assert comparison.check(chained(165), first, others)[0] == "54001"


def test_set_operations_keep_no_ones_spelling(gateways):
    spans = "SELECT pid, age * interval '1 day' v FROM people"
    with pytest.raises(Refused, match="interval"):
        gateways[0].analyst().ask(f"SELECT count(v) FROM ({spans} EXCEPT ALL {spans} WHERE smokes) t")


@pytest.mark.parametrize("test", ["<> ANY", "= ALL", "= ANY", "<> ALL", "< ANY", ">= ALL"])
def test_no_comparison_of_intervals_fails_only_when_a_row_reaches_it(gateways, test):
    analyst, spans = gateways[0].analyst(), "(SELECT k * interval '1 day' FROM generate_series(1, 3) k)"
    sql = f"SELECT count(*) FROM people WHERE (age * interval '1 day' {test} {spans}) IS NULL"
    if test in ("<> ANY", "= ALL"):
        with pytest.raises(Refused, match="intervals in private data"):
            analyst.ask(sql)
        assert analyst.spent == 0
    else:
        assert analyst.value(sql) >= 0
