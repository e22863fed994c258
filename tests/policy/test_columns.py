import tomllib
from datetime import date, datetime
from decimal import Decimal

import pytest

from adapters.types import BIGINT, BOOLEAN, DATE, DOUBLE, SMALLINT, TEXT, TIMESTAMP, decimal
from gateway.policy import ColumnPolicy
from gateway.policy.columns import column_schema, implied_type, stated_type
from gateway.policy.fields import Mistake

KEY = ("tables", "t", "columns", "x")


def column(text):
    return ColumnPolicy(**tomllib.loads(f"x = {{ {text} }}", parse_float=Decimal)["x"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        ("min = 0", BIGINT),
        ("min = 0, max = 1.5", DOUBLE),
        ("values = [1, 2.5]", DOUBLE),
        ('values = ["a"]', TEXT),
        ("values = [true]", BOOLEAN),
        ("max = 2020-01-01", DATE),
        ("min = 2020-01-01, max = 2021-01-01T10:00:00", TIMESTAMP),
        ('type = "decimal", min = 0', decimal(24, 8)),
        ('type = "decimal", scale = 2', decimal(18, 2)),
    ],
)
def test_the_type_comes_from_the_policy(text, expected):
    assert (stated_type(KEY, column(text)) or implied_type(column(text))) == expected


@pytest.mark.parametrize(
    ("text", "type", "expected"),
    [
        ("min = 0.0", BIGINT, (0, None, None)),
        ("max = 5", DOUBLE, (None, 5.0, None)),
        ("min = -0.0", DOUBLE, (0.0, None, None)),
        ("min = -1e6, max = 1e6", SMALLINT, (-32768, 32767, None)),
        ("min = 0.1, max = 1000", decimal(5, 2), (Decimal("0.10"), Decimal("999.99"), None)),
        ("max = 1e40", decimal(38, 1), (None, Decimal("9" * 37 + ".9"), None)),
        ("values = [5, 1, 5.0, 3]", BIGINT, (1, 5, (5, 1, 3))),
        ("min = 0, values = [5, 1]", BIGINT, (0, 5, (5, 1))),
        ('values = ["b", "a", "b", "A"]', TEXT, (None, None, ("b", "a", "A"))),
        ('min = "2020-01-01", max = 2021-01-01T00:00:00', DATE, (date(2020, 1, 1), date(2021, 1, 1), None)),
        (
            "min = 2020-01-01, max = 2020-12-31",
            TIMESTAMP,
            (datetime(2020, 1, 1), datetime(2020, 12, 31, 23, 59, 59, 999999), None),
        ),
        ("min = 2020-01-01T00:00:00+02:00", TIMESTAMP, (datetime(2019, 12, 31, 22), None, None)),
    ],
)
def test_bounds_and_values_take_the_columns_type(text, type, expected):
    schema = column_schema(KEY, column(text), type)
    assert repr((schema.low, schema.high, schema.values)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "type", "expected"),
    [
        ("min = 0.5", BIGINT, "x.min: the column is bigint: expected a whole number"),
        ("min = true", BIGINT, "expected a whole number"),
        ("min = 40000", SMALLINT, "from -32,768 to 32,767"),
        ("values = [40000]", SMALLINT, "from -32,768 to 32,767"),
        ("max = 0.001", decimal(9, 2), "7 digits and 2 decimals"),
        ("max = 1e400", DOUBLE, "expected a finite number"),
        ("min = 5, max = 4", BIGINT, "x.max: expected at least min"),
        ("max = 4, values = [5]", BIGINT, "within min and max"),
        ('min = "0"', TEXT, "write it without quotes"),
        ("values = [1]", TEXT, "expected a text in quotes"),
        ('values = ["yes"]', BOOLEAN, "expected true or false"),
        ("min = 2020", DATE, "expected a date"),
        ("min = 2020-01-01T10:00:00", DATE, "expected a date"),
        ("min = 0001-01-01T00:00:00+02:00", TIMESTAMP, "expected a date or a timestamp"),
    ],
)
def test_what_does_not_fit_the_type_is_a_mistake(text, type, expected):
    with pytest.raises(Mistake, match=expected):
        column_schema(KEY, column(text), type)


def test_only_a_decimal_has_a_scale():
    with pytest.raises(Mistake, match="scale: only"):
        stated_type(KEY, column('type = "double", scale = 2'))
