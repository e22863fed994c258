"""Answers that would mislead at a real ε: each is right, has a margin that holds, or says what it is."""

import duckdb
import pytest

from gateway.errors import Refused
from tests.support.gateway import CLINIC, HUGE, copied, serving
from tests.support.policies import write_policy

EVENTS = """
[tables.t]
file = "t.parquet"
unit = "id"
max_rows = 10
pmw = { columns = ["kind"], share = 0.5 }
columns.kind = { values = ["purchase", "view"] }
columns.x = { min = 0, max = 10 }
columns.ts = { min = 2026-01-01T00:00:00, max = 2026-03-31T23:59:59 }

[tables.one]
file = "t.parquet"
unit = "id"
max_rows = 1
pmw = { columns = ["kind"], share = 0.5 }
columns = { kind = { values = ["purchase", "view", "never"] }, x = { min = 0, max = 5 } }

[tables.each]
file = "t.parquet"
one_row_per_unit = true
entity = "row"
pmw = { columns = ["kind"], share = 0.5 }
columns.kind = { values = ["purchase", "view"] }

[tables.long]
file = "long.parquet"
unit = "id"
max_rows = 2
columns.ts = { min = 2026-01-01T00:00:00, max = 2026-03-31T23:59:59 }

[tables.open]
file = "t.parquet"
unit = "id"
entity = "other"
columns = { x = {}, ts = {} }
"""


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    """500 people, each with 2 purchases and 100 views, two seconds apart on one day."""
    folder = tmp_path_factory.mktemp("events")
    duckdb.execute(
        f"""COPY (SELECT i // 102 AS id, if(i % 102 < 2, 'purchase', 'view') AS kind,
        if(i % 102 < 2, 9, 1) AS x,
        TIMESTAMP '2026-01-01' + to_days(id % 80) + to_seconds(2 * (i % 102)) AS ts FROM range(51000) r(i))
        TO '{folder}/t.parquet'"""
    )
    duckdb.execute(
        f"""COPY (SELECT i // 2 AS id, TIMESTAMP '2026-01-01' + to_days(20 * (i % 2)) AS ts
        FROM range(1000) r(i)) TO '{folder}/long.parquet'"""
    )
    with serving(write_policy(folder, EVENTS, budget=HUGE)) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    with serving(copied(CLINIC, tmp_path_factory.mktemp("clinic"))) as gateway:
        yield gateway


def said(result, *, warnings=False):
    return " ".join(f"{n.message} {n.hint}" for n in result.notices if n.warning or not warnings)


@pytest.mark.parametrize(
    "first", [None, "kind, count(*) FROM t GROUP BY 1", "count(*) FROM t WHERE kind = 'view'"]
)
@pytest.mark.parametrize("rest", ["kind = 'purchase'", "kind IN ('purchase') GROUP BY kind"])
def test_rows_that_a_filter_excludes_use_up_nobody_s_limit(events, first, rest):
    analyst = events.exact()
    if first:
        analyst.ask(f"SELECT {first}", epsilon=10**7)
    assert analyst.rows(f"SELECT count(*) FROM t WHERE {rest}")[0] == (1000,)


def test_nor_do_they_under_a_model(events):
    assert events.exact().value("SELECT count(*) FROM t WHERE kind = 'purchase'", mechanism="pmw") == 1000


def test_the_parts_of_an_average_are_clipped_alike(events):
    analyst = events.exact()
    analyst.ask("SELECT kind, count(x) FROM t GROUP BY 1", epsilon=10**7)
    assert analyst.value("SELECT avg(x) FROM t") == pytest.approx(118 / 102, abs=1e-3)


def test_a_declared_limit_is_told_where_it_may_cut_and_nowhere_else(events):
    analyst = events.analyst()
    assert "at most 10 rows in n," in said(analyst.ask("SELECT count(*) AS n FROM t"))
    assert "at most 10 rows" in said(
        analyst.ask("SELECT avg(n) FROM (SELECT count(*) n FROM t GROUP BY id) p")
    )
    for sql in ("count(DISTINCT id) FROM t", "count(*) FROM (SELECT DISTINCT id FROM t) p"):
        assert "at most" not in said(analyst.ask(f"SELECT {sql}"))


@pytest.mark.parametrize(
    "length", ["extract(epoch FROM e - s)", "extract(epoch FROM e) - extract(epoch FROM s)"]
)
@pytest.mark.parametrize("day", ["ts::date", "date_trunc('day', ts)"])
def test_a_session_lasts_from_nothing_to_its_day(events, length, day):
    sql = f"SELECT avg({length}) FROM (SELECT id, {day}, min(ts) s, max(ts) e FROM t GROUP BY 1, 2) p"
    assert events.exact(queries=100).value(sql) == pytest.approx(202, abs=5)
    for epsilon in range(1, 9):
        result = events.analyst(epsilon).ask(sql)
        assert 0 <= result.rows[0][0] <= 86_400 and 0 < result.margins[0][0] <= 86_400


@pytest.mark.parametrize(
    "key",
    [
        "date_trunc('month', ts::date)",
        "date_trunc('month', date_trunc('hour', ts))",
        "date_trunc('decade', ts::date)",
        "date_trunc('year', ts), date_trunc('month', ts)::date",
    ],
)
def test_a_span_is_held_to_its_whole_period_and_not_to_an_inner_truncation(events, key):
    spans = f"SELECT min(ts) s, max(ts) e FROM long GROUP BY id, {key}"
    sql = f"SELECT avg(extract(epoch FROM e - s)) FROM ({spans}) p"
    assert events.exact().value(sql) == pytest.approx(20 * 86_400, rel=0.01)


@pytest.mark.parametrize("settings", [{}, {"mechanism": "pmw"}])
def test_a_filter_that_trusts_a_declared_single_row_says_so(events, settings):
    def is_told(rest):
        return "counts for one row of" in said(
            events.analyst().ask(f"SELECT count(*) FROM {rest}", **settings)
        )

    assert is_told("one WHERE kind = 'purchase'")
    assert not is_told("each WHERE kind = 'purchase'") and not is_told("one")


def test_values_outside_the_declared_ones_are_not_lost_from_a_distinct_count(events):
    analyst = events.exact()
    result = analyst.ask("SELECT count(DISTINCT x) FROM one")
    assert result.rows == [(2,)] and result.margins[0][0] > 0
    assert "probably too low: some values lie outside" in said(result, warnings=True)
    within = analyst.ask("SELECT count(DISTINCT nullif(x, 9)) FROM one")
    assert (within.rows, within.margins, said(within, warnings=True)) == ([(1,)], [(0,)], "")


def test_an_aggregate_of_the_key_says_that_it_assumes_rows(events):
    sql = "SELECT kind, count(DISTINCT kind) AS kinds, count(*) FROM one GROUP BY 1"
    assert "kinds is worked out from the GROUP BY key" in said(events.analyst().ask(sql))


def test_few_declared_values_are_counted_by_their_people(clinic):
    result = clinic.analyst(2).ask("SELECT sex, count(DISTINCT region) FROM people GROUP BY 1")
    assert (result.rows, result.margins) == ([("F", 5), ("M", 5)], [(None, 0), (None, 0)])
    rare = clinic.analyst().ask("SELECT count(DISTINCT region) FROM people WHERE age = 42 AND hours < 5")
    assert rare.rows[0][0] + rare.margins[0][0] == 5
    assert (
        max(n for _, n in clinic.analyst().rows("SELECT joined, count(DISTINCT age) FROM people GROUP BY 1"))
        == 101
    )


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("count(*), sum(age) FROM people WHERE age > 60 AND age < 30", [(0, None)]),
        ("count(*) FROM (SELECT * FROM people WHERE sex = 'F') p WHERE sex = 'M'", [(0,)]),
        ("sex, count(*) FROM people WHERE age IS NULL AND age > 3 GROUP BY 1", []),
        ("count(*) FILTER (WHERE age < 30) FROM people WHERE age > 60", [(0,)]),
        (
            "min(age), max(age + 1), median(age), count(DISTINCT age), margin(avg(age)) FROM people "
            "WHERE age IN (30, 31) GROUP BY age ORDER BY 1",
            [(30, 31, 30, 1, 0), (31, 32, 31, 1, 0)],
        ),
    ],
)
def test_what_the_query_implies_is_exact_and_free(clinic, sql, rows):
    analyst = clinic.analyst()
    assert (analyst.rows(f"SELECT {sql}"), analyst.spent) == (rows, 0)


def test_values_keep_the_order_that_they_must_have(clinic):
    rows = clinic.analyst().rows(
        "SELECT min(hours), median(hours), max(hours), count(*) FILTER (WHERE employed), count(*), "
        "sum(income) FROM people GROUP BY age"
    )
    assert len(rows) > 100
    for *levels, part, whole, income in rows:
        assert (None in levels or levels == sorted(levels)) and part <= whole and income >= 0


def test_an_average_that_is_cut_to_its_bound_keeps_a_margin(clinic):
    sql = "SELECT avg(CASE WHEN hours > 200 THEN 1 ELSE 0 END + (income < -5)::int) FROM people GROUP BY age"
    result = clinic.analyst(300).ask(sql)
    assert (0,) in result.rows and (0,) not in result.margins


def test_an_aggregate_that_a_join_repeats_keeps_its_own_margin(clinic):
    inner = "SELECT region, avg(age) AS mean FROM people GROUP BY 1"
    outer = f"FROM people p JOIN ({inner}) r ON r.region = p.region GROUP BY"
    analyst = clinic.analyst()
    alone = analyst.ask(f"{inner} ORDER BY 1")
    joined = analyst.ask(f"SELECT p.region, min(mean) {outer} 1 ORDER BY 1")
    assert (joined.rows, joined.margins, joined.replayed) == (alone.rows, alone.margins, True)
    assert analyst.ask(f"SELECT sex, min(mean) {outer} 1").without_margin == (1,)


def test_the_value_of_an_inner_aggregate_is_told(clinic):
    analyst = clinic.analyst()
    told = said(analyst.ask("SELECT count(*) FROM people WHERE age > (SELECT avg(age) AS usual FROM people)"))
    usual = analyst.value("SELECT avg(age) FROM people", epsilon=1e-3)
    assert f"used usual = {usual:.3g} ±" in told and "do not allow for its noise" in told


def test_a_total_of_groups_is_measured_as_one(clinic):
    analyst = clinic.analyst()
    total = analyst.ask("SELECT sum(n) FROM (SELECT joined, count(*) n FROM people GROUP BY 1) t")
    direct = analyst.ask("SELECT count(*) FROM people")
    assert (total.rows, total.margins, direct.replayed) == (direct.rows, direct.margins, True)


def test_coarser_totals_are_those_of_the_groups(clinic):
    cells = "(SELECT age, sex, count(*) n, sum(hours) h FROM people GROUP BY 1, 2) t WHERE age > 30"
    analyst = clinic.exact()
    direct = analyst.rows(f"SELECT age / 50, sum(n), sum(h) FILTER (WHERE sex = 'F') FROM {cells} GROUP BY 1")
    added = analyst.rows(
        f"SELECT age / 50, sum(n + 0), sum(h + 0) FILTER (WHERE sex = 'F') FROM {cells} GROUP BY 1"
    )
    assert [pytest.approx(list(map(float, row)), abs=5) for row in sorted(added)] == [
        list(map(float, row)) for row in sorted(direct)
    ]


def test_an_average_of_groups_says_that_empty_ones_count(clinic):
    sql = "SELECT {}(n) AS daily FROM (SELECT joined, count(*) n FROM people GROUP BY 1) t"
    assert "daily includes every possible group of joined" in said(clinic.analyst().ask(sql.format("avg")))
    assert "possible group" not in said(clinic.analyst().ask(sql.format("max")))


def test_a_guard_that_noise_may_have_failed_is_told(clinic):
    sql = "SELECT age FROM people WHERE age < 18 GROUP BY 1 HAVING count(1) > 50"
    assert "count(1) > 50 left out" in said(clinic.analyst().ask(sql))
    assert "left out" not in said(clinic.analyst().ask(sql.replace("50", "5000")))


def test_withheld_groups_are_not_called_absent(clinic):
    told = said(
        clinic.analyst().ask("SELECT hours AS worked, count(*) FROM people GROUP BY 1"), warnings=True
    )
    assert "values of worked" in told and "No group passed" in told and "no such rows" not in told


def test_margins_are_told_by_alias_and_with_their_units(clinic):
    sql = "SELECT count(*) AS n, min(joined) AS first, max(last_seen) AS last FROM people WHERE employed"
    told = clinic.analyst(50).ask(sql).notices[-1].message
    assert [part.split()[::2] for part in told.split(": ")[1].split(". ")[0].split(", ")] == [
        ["n", "rows"],
        ["first", "days"],
        ["last", "seconds"],
    ]


def test_a_column_without_an_alias_is_told_as_it_was_written(clinic):
    column = "avg(-extract(hour FROM last_seen))"
    assert f"{column} ±" in said(clinic.analyst().ask(f"SELECT {column} FROM people"))


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("joined, count(*) AS n FROM people GROUP BY 1", "coarser groups"),
        ("sum(cost - 1000) AS n FROM visits WHERE visit_id < 3 GROUP BY clinic", "bounds = 'best'"),
        ("count(*) - count(*) FILTER (WHERE age > 0) AS n FROM people", "gateway.epsilon"),
    ],
)
def test_an_answer_that_is_mostly_noise_says_what_would_help(clinic, sql, advice):
    # Noise alone passes its margin once in a million times.
    told = said(clinic.analyst().ask(f"SELECT {sql}", confidence=0.999999), warnings=True)
    assert told.startswith("n is mostly noise") and advice in told


def test_a_clear_answer_has_no_warning_and_explain_foresees_an_unclear_one(clinic):
    analyst, daily = clinic.analyst(), "SELECT joined, count(*) FROM people GROUP BY 1"
    assert "its 2,557 groups need" in analyst.explain(daily)
    rows = analyst.ask("SELECT count(*) FROM people")
    assert not said(rows, warnings=True)
    assert f"there are about {rows.rows[0][0]:,} rows for 2,557 groups. Use coarser" in analyst.explain(daily)
    assert "mostly noise" not in analyst.explain("SELECT region, count(*) FROM people GROUP BY 1")


def test_unclear_values_can_be_left_out(clinic):
    analyst, sql = clinic.analyst(3), "SELECT age, count(*) FROM people GROUP BY 1 ORDER BY 1"
    shown, gaps = analyst.ask(sql), analyst.ask(sql, max_relative_margin=0.5)
    expected = [
        (age, n if margin <= n / 2 else None)
        for (age, n), (_, margin) in zip(shown.rows, shown.margins, strict=True)
    ]
    assert gaps.rows == expected and gaps.replayed and "NULL replaces" in said(gaps)
    assert {n is None for _, n in expected} == {True, False}


def test_a_column_without_a_margin_is_marked_and_its_margin_refused(clinic):
    rank = "rank() OVER (ORDER BY count(*))"
    result = clinic.analyst().ask(
        f"SELECT region, {rank} AS place, margin(2 * count(*)) FROM people GROUP BY 1"
    )
    assert result.without_margin == (1,) and "noisy, but have no margin: place" in said(result)
    analyst = clinic.analyst()
    with pytest.raises(Refused, match="no margin can be had"):
        analyst.ask(f"SELECT margin({rank}) FROM people GROUP BY region")
    assert analyst.spent == 0
