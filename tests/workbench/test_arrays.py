"""Long lists of rows travel as arrays, and arrive as they would in SQL."""

import math
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest

from adapters import build, types
from adapters.base import Control
from adapters.columns import ColumnRows, Numbers
from adapters.tree import Data, Project, Rows, Sort
from gateway.errors import GatewayError
from gateway.workbench import Workbench
from gateway.workbench.arrays import rendered
from gateway.workbench.public import PublicEngine

COLUMNS = [
    (types.BIGINT, [2**63 - 1, -(2**63), 2**53 + 1]),
    (types.BIGINT, [None, 1, 2**53 + 1]),
    (types.WIDE_INTEGER, [2**100, 1, -1]),
    (types.DOUBLE, [-0.0, None, math.inf]),
    (types.DOUBLE, [math.nan, None, 5e-324]),
    (types.DOUBLE, [None, None, None]),
    (types.decimal(4, 4), [Decimal("1E-4"), None, Decimal("0.9999")]),
    (types.TEXT, ["", "a\0'é", None]),
    (types.TEXT, ["nan", "NULL", "1"]),
    (types.BOOLEAN, [True, False, None]),
    (types.DATE, [date.min, date.max, None]),
    (types.TIMESTAMP, [datetime.min, datetime.max, None]),
]


@pytest.fixture(scope="module")
def engine():
    with Workbench({}) as workbench:
        yield PublicEngine(workbench, Control())


def as_sent(kinds, columns):
    return Sort(Rows(tuple(map(build.new_column, kinds)), Data(ColumnRows(columns))), ())


def test_every_value_arrives_unchanged_and_in_order(engine):
    kinds, columns = zip(*COLUMNS, strict=True)
    tree = as_sent(kinds, [column * 100 for column in columns])
    assert rendered(tree)[1]
    assert repr(engine.rows(tree)) == repr(list(zip(*columns, strict=True)) * 100)


def test_nan_among_estimates_is_null(engine):
    numbers = np.array([-0.0, np.nan, 2.0] * 1000)
    tree = as_sent([types.BIGINT, types.DOUBLE], [Numbers(numbers, whole=True), Numbers(numbers)])
    assert repr(engine.rows(tree)) == repr([(0, -0.0), (None, None), (2, 2.0)] * 1000)


def test_no_later_statement_sees_them(engine):
    sql, arrays = rendered(as_sent([types.BIGINT], [range(3000)]))
    assert len(engine.workbench.run(sql, Control(), arrays=arrays)) == 3000
    with pytest.raises(GatewayError, match="does not exist"):
        engine.workbench.run(sql, Control())


def test_facts_are_known_again_by_meaning_and_not_by_the_numbers_of_columns(engine):
    def fact(*texts):
        return engine.facts(as_sent([types.TEXT] * len(texts), [[text] for text in texts]))

    known = len(engine.workbench.facts._items)
    assert [fact("c1"), fact("c1"), fact("c2"), fact("'", "c3")] == [
        [("c1",)],
        [("c1",)],
        [("c2",)],
        [("'", "c3")],
    ]
    assert len(engine.workbench.facts._items) == known + 3


def test_facts_count_their_keys_in_bytes(engine):
    text, free = build.new_column(types.TEXT), engine.workbench.facts._free
    rows = Rows((text,), Data([("😀" * 10_000,)]))
    engine.facts(Project(rows, ((build.new_column(types.BOOLEAN), build.present(text)),)))
    assert free - engine.workbench.facts._free > 40_000
