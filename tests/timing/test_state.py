"""Steps that keep rows: one person decides no jump in their time, nor whether the memory runs out."""

import random
import time
from contextlib import closing
from itertools import count

import pytest

from adapters.base import Control, OutOfMemory
from adapters.duckdb.adapter import DuckDBAdapter, Statement
from adapters.duckdb.usage import Usage
from gateway.barrier.timing import clock, gauges, load
from gateway.barrier.timing.delay import Delay
from gateway.barrier.timing.load import Load
from gateway.barrier.timing.state import Work
from gateway.barrier.timing.trees import Trees
from gateway.errors import Refused, TimedOut, TooLarge
from tests.support import generated, shapes
from tests.support.gateway import HUGE, serving, with_timing
from tests.timing.test_trees import CONDITIONS, JOINS

PEOPLE, TIME_LIMIT = 20_000, 300
_new = count(1)


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    """Its rates are those of two threads, whatever this machine has."""
    folder = tmp_path_factory.mktemp("cramped")
    (folder / "t.csv").write_text("id,n\n" + "".join(f"{at},{at}\n" for at in range(PEOPLE)))
    table = '[tables.t]\nfile = "t.csv"\nunit = "id"\nmax_rows = 1\ncolumns.n = { type = "integer" }\n'
    server = 'memory_limit = "2GB"\nmax_timeouts = 0\n'
    (folder / "gateway.toml").write_text(with_timing(HUGE + table, "private") + server)
    with serving(folder) as gateway:
        engine = gateway.service._barrier._adapter
        engine.room = engine.room._replace(memory=60e6, disk=1e11, threads=2)
        yield gateway


@pytest.fixture
def replies(monkeypatch):
    """The seconds from now at which each reply is due. None of them waits."""
    found = []
    monkeypatch.setattr(clock, "sleep_until", lambda due, _: found.append(due - time.monotonic()))
    monkeypatch.setattr(load, "sleep_until", lambda *_: None)
    return found


def groups(people, each=20):
    rows = f"FROM t, generate_series(1, {each}) a WHERE n < {people} AND n > -{next(_new)}"
    return f"SELECT count(*) FROM (SELECT id, max(n) m {rows} GROUP BY id, a) g WHERE m < 0"


def failure(analyst, sql):
    try:
        analyst.ask(sql)
    except TimedOut as error:
        return error.message, error.hint, float(analyst.spent), analyst.ask(f"EXPLAIN {sql}").quote.stored
    return None


def test_every_way_to_run_out_of_memory_is_the_same_time_out(cramped, replies, monkeypatch):
    def out_of_memory(*_):
        raise OutOfMemory("could not allocate")

    found = [failure(cramped.analyst(10), groups(PEOPLE))]  # by the count
    with monkeypatch.context() as patch:
        patch.setattr(Delay, "drawn_for_memory", lambda _: 1e12)
        found.append(failure(cramped.analyst(10), groups(10)))
    with monkeypatch.context() as patch:
        run = Statement.run
        patch.setattr(
            Statement, "run", lambda it, *given: (out_of_memory if it._is_profiled else run)(it, *given)
        )
        found.append(failure(cramped.analyst(10), groups(10)))
    assert (
        found == [found[0]] * 3
        and "more memory" in found[0][1]
        and found[0][2:] == (pytest.approx(0.01), False)
    )
    assert len(replies) == 3 and all(TIME_LIMIT / 2 < due <= TIME_LIMIT for due in replies)


def test_at_the_brink_the_ballast_decides_and_not_one_person(cramped, replies, monkeypatch):
    analyst = cramped.analyst(10, queries=200)
    with monkeypatch.context() as patch:
        patch.setattr(Delay, "drawn_for_memory", Delay.usual.fget)
        fits, fails = 0, PEOPLE
        while fails - fits > 1:
            crowd = (fits + fails) // 2
            fits, fails = (fits, crowd) if failure(analyst, groups(crowd)) else (crowd, fails)
    for crowd in (fits, fails):  # each fails half of the time, so 26 tries agree once in 30 million
        outcomes = set()
        assert any(outcomes.add(not failure(analyst, groups(crowd))) or len(outcomes) > 1 for _ in range(26))


def test_a_scan_is_tried_again_while_others_hold_the_memory(cramped, replies, monkeypatch):
    run, errors = Statement.run, [OutOfMemory("could not allocate")] * 2

    def crowded(engine, *given):
        if engine._is_profiled and errors:
            raise errors.pop()
        return run(engine, *given)

    monkeypatch.setattr(Statement, "run", crowded)
    assert cramped.exact().value("SELECT count(*) FROM t WHERE n < 77") == 77 and not errors


def test_a_run_lasts_as_long_as_its_rows_could_take(cramped, replies, waits, monkeypatch):
    """On a machine said to be this slow, the engine's own time is nothing beside the rates."""
    monkeypatch.setattr(clock, "slowness", lambda: 1e7)
    monkeypatch.setattr("gateway.answer.route.check_wait", lambda *_: None)
    for people in (0, 500, 1000, 2000):
        cramped.exact().ask(groups(people))
    none, one, two, four = replies
    assert one - none > 10_000 * 200e-9 * 1e7
    assert (two - none, four - none) == pytest.approx((2 * (one - none), 4 * (one - none)), rel=0.01)


def test_a_price_too_low_to_hide_the_memory_is_refused_free_with_one_that_works(cramped, replies):
    analyst, sql = cramped.analyst(10), groups(10, each=400)
    with pytest.raises(TooLarge, match=r"hiding how much memory.*join to generate_series") as refusal:
        analyst.ask(sql)
    assert analyst.spent == 0
    assert "raise server.memory_limit to" in refusal.value.hint
    price = refusal.value.hint.partition("with ")[2].rstrip(".")
    assert analyst.ask(f"EXPLAIN {price} {sql}").quote.delay > 0


def test_steps_that_alone_would_fill_the_memory_are_refused_free(cramped, replies):
    analyst = cramped.exact()
    with pytest.raises(TooLarge, match="set aside"):
        analyst.ask("SELECT count(*) FROM t WHERE initcap(lpad(n::text, 1000, 'a b')) = 'x'")
    assert analyst.spent == 0


def test_public_rows_count_toward_the_memory(cramped, replies):
    listed = "SELECT a * 2 FROM generate_series(1, {}) a"
    assert cramped.exact().value(f"SELECT count(*) FROM t WHERE n IN ({listed.format(9)})") == 9
    assert failure(cramped.exact(), f"SELECT count(*) FROM t WHERE n IN ({listed.format(900_000)})")
    within = f"SELECT bool_or(v IN ({listed.format(900_000)})) b FROM (VALUES (2), (3)) s(v)"
    assert failure(cramped.exact(), f"SELECT count(*) FROM t JOIN ({within}) s ON b = (n < 5)")


@pytest.mark.integration
def test_one_person_moves_the_gauges_by_no_more_than_their_bound(tmp_path, waits, replies, monkeypatch):
    tables = generated.tame_tables(2)
    tables["visits"] = [row for row in tables["visits"] if row[1] != 0]
    for at in range(6):  # as many rows as the policy states, and all unlike
        tables["visits"].append([9000 + at, 0, at % 4 + 1, 7.0 + 9 * at, tables["visits"][at][4], at])
        tables["charges"] += [[9000 + at, at + n / 64, "drug"] for n in range(42)]
    configs = []
    for name, rows in (("with", tables), ("without", generated.without(tables, 0))):
        (tmp_path / name).mkdir()
        configs.append(config := generated.write_files(tmp_path / name, rows))
        config.write_text(with_timing(config.read_text(), "private"))
    run, ratios = Load.run, []

    def counted(adapter, its_trees, tree):
        with adapter.snapshot(Control()) as engine:
            engine.profile()
            rows = engine.run(its_trees.to_run(tree), Control())
            return its_trees.counted(tree, engine.take_usage().passed, len(rows))

    def compared(it, tree, control):
        present, absent = (counted(one.service._barrier._adapter, it._trees, tree) for one in pair)
        bound = it._trees.bound(tree, set()).work
        for part in Work.__slots__:
            moved = abs(getattr(present, part) - getattr(absent, part))
            ratios.append(moved and moved / getattr(bound, part))
        return run(it, tree, control)

    draw = random.Random(5)
    asked = [f"SELECT count(*) FROM people p WHERE {test}" for test in CONDITIONS]
    asked += [f"SELECT count(*) FROM {rows}" for rows in JOINS]
    asked += [generated.query(draw, wild=False)[0] for _ in range(20)]
    asked += [shapes.query(draw, name, wild=False)[0] for name in shapes.NAMES]
    with serving(configs[0]) as first, serving(configs[1]) as second:
        pair, analyst = (first, second), first.exact(200)
        monkeypatch.setattr(Load, "run", compared)
        for sql in asked:
            analyst.ask(sql)
            assert max(ratios) <= 1 + 1e-6, sql
    assert len(ratios) > 3 * len(asked) and max(ratios) > 0.9


@pytest.mark.integration
def test_the_deepest_statement_has_a_profile_that_can_be_read(cramped, replies, monkeypatch):
    monkeypatch.setattr(gauges.Gauges, "fixed", lambda *_: Work())
    rows = "SELECT id, n FROM t WHERE n < 5"
    for _ in range(24):
        rows = f"SELECT id, max(n) + 1 AS n FROM ({rows}) t WHERE n > -1 GROUP BY id"
    assert cramped.exact().value(f"SELECT count(*) FROM ({rows}) t") == 5


@pytest.mark.parametrize(
    "rows",
    [
        "t JOIN (SELECT a, a + 2 AS b FROM generate_series(1, 9) a) s ON n > a AND n < b",
        "t JOIN generate_series(5, 6) a ON n < a",
        "t WHERE n IN (SELECT a FROM generate_series(1, 9) a) AND n IN (1, 2, 3, 4, 5, 6, 7, 8)",
        "(SELECT id, rank() OVER (PARTITION BY id ORDER BY n) FROM t EXCEPT SELECT id, n FROM t) e",
        "t WHERE n < 99 AND EXISTS (SELECT FROM t u WHERE u.id = t.id AND u.n <= t.n)",
    ],
)
def test_the_engine_keeps_rows_only_in_steps_that_have_rates(cramped, replies, monkeypatch, rows):
    engine, kinds, add = cramped.service._barrier._adapter, set(), Usage._add
    monkeypatch.setattr(engine, "room", engine.room._replace(memory=1e9))
    monkeypatch.setattr(Usage, "_add", lambda *given: kinds.add(given[1]["type"]) or add(*given))
    assert cramped.exact().value(f"SELECT count(*) FROM {rows}") > 0
    streaming = {"TABLE_SCAN", "COLUMN_DATA_SCAN", "CTE_SCAN", "DUMMY_SCAN", "FILTER", "PROJECTION", "UNION"}
    streaming |= {"BLOCKWISE_NL_JOIN", "UNGROUPED_AGGREGATE", "STREAMING_LIMIT", "RESULT_COLLECTOR"}
    assert {"HASH_GROUP_BY"} <= kinds - streaming <= {"HASH_GROUP_BY", "HASH_JOIN", "WINDOW", "CTE"}


def counted_for(gateway, sql, monkeypatch):
    found, counted = [], Trees.counted
    with monkeypatch.context() as patch:
        patch.setattr(Trees, "counted", lambda *given: found.append(counted(*given)) or found[-1])
        answer = gateway.exact().value(sql)
    return answer, sum(found, Work())


def test_a_value_that_is_the_same_in_every_row_counts_for_each(cramped, replies, monkeypatch):
    """DuckDB would compute it once for each batch, unless one person's row is in it."""
    slow = "SELECT count(*) FROM t WHERE md5(md5(CASE WHEN n = {} THEN 'a' ELSE 'b' END)) <> 'x'"
    (_, same), (_, differing) = (counted_for(cramped, slow.format(n), monkeypatch) for n in (-1, 5))
    assert same.seconds == pytest.approx(differing.seconds) and same.seconds > PEOPLE * 500e-9


def test_a_moving_median_counts_for_its_search_of_each_frame(cramped, replies, monkeypatch):
    def seconds(fold):
        rows = f"SELECT id, {fold}(n) OVER (PARTITION BY id ORDER BY n ROWS 9 PRECEDING) v FROM t"
        return counted_for(cramped, f"SELECT count(*) FROM ({rows}) w WHERE v IS NULL", monkeypatch)[
            1
        ].seconds

    monkeypatch.setattr(clock, "slowness", lambda: 1)
    monkeypatch.setattr(engine := cramped.service._barrier._adapter, "room", engine.room._replace(memory=1e9))
    assert seconds("median") - seconds("max") > PEOPLE * 3000e-9


def test_a_test_with_a_line_break_is_answered(cramped, replies):
    assert cramped.exact().value(r"SELECT count(*) FROM t WHERE replace(n::text, E'\n', '') = '7'") == 1


@pytest.mark.parametrize(
    "rows", ["t WHERE n::text NOT IN (SELECT w FROM {})", "t LEFT JOIN {} ON n = v WHERE w IS NULL"]
)
def test_rows_written_in_the_statement_count(cramped, replies, monkeypatch, rows):
    values = ", ".join(f"({-at})" for at in range(1, 501))
    listed = f"(SELECT v, CASE WHEN v < 0 THEN '{'x' * 400}' END AS w FROM (VALUES {values}) l(v)) s"
    passed, counted = [], Trees.counted
    monkeypatch.setattr(Trees, "counted", lambda *given: passed.extend(given[2].values()) or counted(*given))
    assert cramped.exact().value(f"SELECT count(*) FROM {rows.format(listed)}") == PEOPLE and 500 in passed


@pytest.mark.integration
def test_a_statement_too_deep_with_its_gauges_is_refused_free(cramped, replies, monkeypatch):
    monkeypatch.setattr(gauges.Gauges, "fixed", lambda *_: Work())
    tests = (f"EXISTS (SELECT FROM t u WHERE u.id = t.id AND u.n <> -{at})" for at in range(100))
    analyst = cramped.exact()
    with pytest.raises(Refused):
        analyst.ask(f"SELECT count(*) FROM t WHERE {' AND '.join(tests)}")
    assert analyst.spent == 0


def test_arrays_count_by_their_items(cramped, replies, monkeypatch):
    def kept(items):
        rows = f"lag(CASE WHEN n >= 0 THEN ARRAY{items} END) OVER (PARTITION BY id ORDER BY n) v FROM t"
        return counted_for(
            cramped, f"SELECT count(*) FROM (SELECT id, {rows}) w WHERE v IS NULL", monkeypatch
        )[1]

    monkeypatch.setattr(engine := cramped.service._barrier._adapter, "room", engine.room._replace(memory=1e9))
    none = kept([1]).peak
    assert kept(list(range(101))).peak - none > PEOPLE * 400 < kept(["x" * 500]).peak - none


def test_wide_rows_of_a_sorted_public_list_are_all_joined(cramped, replies, monkeypatch):
    monkeypatch.setattr(engine := cramped.service._barrier._adapter, "room", engine.room._replace(memory=2e9))
    listed = f"SELECT a, '{'x' * 9000}' AS w FROM generate_series(1, 3000) a ORDER BY a LIMIT 2500"
    answer, work = counted_for(cramped, f"SELECT count(w) FROM t JOIN ({listed}) p ON n = a", monkeypatch)
    assert answer == 2500 and work.peak > 2500 * 9000


def test_more_rows_than_can_be_fetched_are_never_given_out(cramped, replies, monkeypatch):
    monkeypatch.setattr(
        engine := cramped.service._barrier._adapter, "room", engine.room._replace(memory=1.6e8)
    )
    fetched, run = [], Statement.run
    monkeypatch.setattr(Statement, "run", lambda *given: fetched.append(run(*given)) or fetched[-1])
    assert failure(cramped.exact(), "SELECT n * 9 + a, count(*) FROM t, generate_series(1, 9) a GROUP BY 1")
    assert 10_000 < max(map(len, fetched)) < 9 * PEOPLE


def test_the_owners_check_names_the_memory_that_a_scan_may_need(cramped, replies, monkeypatch):
    monkeypatch.setattr(cramped.service._barrier, "_waits", False)
    with pytest.raises(TooLarge, match=r"needs up to \d+ MB, and server.memory_limit gives it 60 MB"):
        cramped.analyst(10).ask(groups(PEOPLE))


def test_the_owners_check_counts_the_delay_toward_the_time_limit(cramped, replies, monkeypatch):
    """The counted time and the delay each fit alone."""
    monkeypatch.setattr(cramped.service._barrier, "_waits", False)
    monkeypatch.setattr(Load, "lag", lambda _: 0.6 * TIME_LIMIT)
    assert cramped.analyst(10).ask(groups(10)).rows
    monkeypatch.setattr(clock.Clock, "scales", lambda _, delay, added: (0.6 * TIME_LIMIT / delay.longest, 0))
    with pytest.raises(TooLarge, match=r"counts as 18\d s, and up to 36\d s with its delay"):
        cramped.analyst(10).ask(groups(10))


def test_a_small_engine_has_few_threads():
    with closing(DuckDBAdapter("300MB")) as engine:
        engine.lock(fixed_plans=True)
        assert [(engine.room.threads,)] == engine.owner_rows("SELECT current_setting('threads')") == [(1,)]
