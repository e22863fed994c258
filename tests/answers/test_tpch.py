"""TPC-H and the everyday shapes, with no bounds declared and negligible noise, against a plain DuckDB."""

import pytest

from gateway.errors import Refused
from tests.support import tpch
from tests.support.compare import assert_same, close, unmatched
from tests.support.gateway import serving


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    config = tpch.generate(tmp_path_factory.mktemp("tpch"), 0.03)
    with serving(config) as gateway, tpch.plain_engine(config) as engine:
        yield gateway.exact(50), engine


@pytest.fixture(scope="module")
def texts():
    return tpch.queries()


def test_every_shape_is_found():
    assert len(tpch.SHAPES) == 24


@pytest.mark.parametrize("name", tpch.SHAPES)
def test_shapes(pair, name):
    analyst, engine = pair
    sql = tpch.SHAPES[name].replace("20000", "10000")
    assert_same(analyst.ask(sql), engine.execute(sql).fetchall())


@pytest.mark.parametrize("number", tpch.ANSWERED)
def test_answered(pair, texts, number):
    analyst, engine = pair
    result, expected = analyst.ask(texts[number]), engine.execute(texts[number]).fetchall()
    extra, missing = unmatched(result, expected)
    assert expected
    assert all(number == 13 and row[-1] == 1 for row in missing)  # a key that one customer holds
    assert all(close(row[-1], 0.0, 1000) for row in extra)  # an empty public group
    if not extra and not missing:
        assert all(close(row[0], other[0]) for row, other in zip(result.rows, expected, strict=True))


@pytest.mark.parametrize(("number", "sqlstate"), [(3, "42501"), (10, "42501"), (18, "42501"), (20, "0A000")])
def test_refused(pair, texts, number, sqlstate):
    analyst, _ = pair
    before = analyst.spent
    with pytest.raises(Refused) as refusal:
        analyst.ask(texts[number])
    assert (refusal.value.sqlstate, analyst.spent) == (sqlstate, before)
    assert refusal.value.hint and refusal.value.position


def test_the_hint_for_query_20_works(pair, texts):
    analyst, engine = pair
    sql = texts[20].replace("sum(l_quantity)", "coalesce(sum(l_quantity), 0)")
    assert_same(analyst.ask(sql), engine.execute(sql).fetchall())
