"""On each live engine, an expression has DuckDB's values or is refused, and no row makes it raise."""

import math
import random
import re
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from adapters import build, types
from adapters.base import Control, EngineError, Unsupported
from adapters.duckdb.expressions import OPERATIONS
from adapters.tree import Call, Column, Project, Scan
from adapters.walk import walk
from gateway.barrier.values import canonical, clamp
from gateway.errors import Refused
from gateway.policy import load_policy
from gateway.sources.snapshot import open_source
from gateway.sql.literals import parse_literal
from tests.engines.sources import THOROUGH
from tests.sql.test_totality import ALL, LISTED, NESTINGS
from tests.support import expressions, scalars
from tests.support.gateway import HUGE

TYPES = {name: type for name, type in scalars.TYPES.items() if type != types.INTERVAL}
INTERVAL = "make_interval(0, h, 0, j % 1000, 0, i % 100, m)"  # no source has a column of intervals
ARROW = {
    "b": "bool", "h": "int16", "i": "int32", "j": "int32", "big": "int64", "n": pyarrow.decimal128(15, 2),
    "m": pyarrow.decimal128(6, 3), "x": "double", "y": "double", "s": "string", "u": "string", "d": "date32",
    "t": "timestamp[us]", "z": "timestamp[us]",
}  # fmt: skip
ID = Column(types.BIGINT, 99)
SCAN = Scan("samples", ((ID, "id"), *((Column(TYPES[name], n), name) for n, name in enumerate(TYPES, 1))))
PLAIN_ROWS = 7
# Total like the rest, but on extreme rows NULL sooner than in DuckDB, or off in the last digit.
AT_THE_LIMITS = {
    *(
        "make_interval(0, j)",
        "make_interval(i, j, 1, h, 2, 3, m)",
        "make_interval(big, i, j, big, big, i, x)",
    ),
    *("v * j", "v * m", "v * x", "v / x", "v / 3", "v / j", "t + v * big", "s::date"),
    *("justify_days(v * j)", "justify_interval(v * j)"),
    "atan(y) + atan2(x, y)",  # Spark reads -0 as 0
}
REFUSED = {  # as docs/sources.md lists them
    "postgres": r"an array|by a format|remainder of an approx|an interval of more",
    "spark": r"an array|by a format|remainder of an approx|an interval of more|repeated group"
    r"|choosing among intervals|an approximate number to text|to_char of a private number",
}


def _ordinary_rows():
    lines = (Path(__file__).parents[1] / "sql/rows.txt").read_text().splitlines()[1:]
    return [
        [
            None if cell == "NULL" else parse_literal(cell, type)
            for cell, type in zip(cells, TYPES.values(), strict=False)
        ]
        for cells in (line.split("|") for line in lines)
    ]


ORDINARY = _ordinary_rows()
HOSTILE = [
    [value.replace("\0", "0") if isinstance(value, str) else value for value in row[:-1]]
    for row in scalars.hostile_rows(random.Random(1), 150)
]


class Pair:
    def __init__(self, name, ours, reference):
        self.name, self.ours, self.reference, self.folder = name, ours, reference, scalars.Table()

    def bound(self, text):
        return self.folder.folded(scalars.bound(re.sub(r"\bv\b", INTERVAL, text)))

    def accepts(self, expr):
        try:
            self.ours.render(tree_of([expr]))
        except Unsupported as error:
            assert re.search(REFUSED[self.name], str(error)), error
            return False
        return True

    def differences(self, exprs):
        """For each expression whose values differ: a row's number, our value and DuckDB's."""
        items = [(text, expr) for text, expr in exprs.items() if self.accepts(expr)]
        batches = (dict(items[start : start + 40]) for start in range(0, len(items), 40))
        return {text: case for batch in batches for text, case in self._differences(batch).items()}

    def _differences(self, batch):
        tree, found = tree_of(batch.values()), {}
        try:
            ours = self.ours.run(tree, Control())
        except EngineError as error:
            if len(batch) == 1:
                return dict.fromkeys(batch, ("raised", str(error)[:300]))
            return {
                text: case for item in batch.items() for text, case in self._differences(dict([item])).items()
            }
        theirs = {row[0]: row for row in self.reference.run(tree, Control())}
        for row in sorted(ours, key=lambda row: row[0]):
            for text, value, other in zip(batch, row[1:], theirs[row[0]][1:], strict=True):
                if not same(value, other, batch[text]) and (row[0] < PLAIN_ROWS or text not in AT_THE_LIMITS):
                    found.setdefault(text, (row[0], value, other))
        return found


def tree_of(exprs):
    return Project(SCAN, ((ID, ID), *((build.new_column(expr.type), expr) for expr in exprs)))


def same(ours, theirs, expr):
    if isinstance(ours, float) and isinstance(theirs, float):
        library = {
            "exp",
            "ln",
            "log",
            "log10",
            "power",
            "cbrt",
            "sin",
            "cos",
            "tan",
            "asin",
            "acos",
            "atan",
            "atan2",
        }
        rough = ours != theirs and any(isinstance(it, Call) and it.op in library for it in walk(expr))
        return math.isclose(ours, theirs, rel_tol=1e-14 * rough) or (math.isnan(ours) and math.isnan(theirs))
    return repr(ours) == repr(theirs)


@pytest.fixture(scope="module")
def pair(live_engine, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("scalars"), ORDINARY + HOSTILE
    arrays = {
        name: pyarrow.array(cells, ARROW[name])
        for name, cells in zip(TYPES, zip(*rows, strict=True), strict=True)
    }
    pyarrow.parquet.write_table(pyarrow.table({"id": range(len(rows)), **arrays}), folder / "samples.parquet")
    config = folder / "gateway.toml"
    config.write_text(f'{HUGE}[tables.samples]\nfile = "samples.parquet"\npublic = true\n')
    ours, reference = (open_source(load_policy(it)).adapter for it in (live_engine.policy(config), config))
    with closing(ours), closing(reference):
        yield Pair(live_engine.name, ours, reference)


def test_listed_expressions(pair):
    texts = ALL if pair.name == "postgres" or THOROUGH else ALL[::4]
    assert pair.differences({text: pair.bound(text) for text in texts}) == {}


def test_nearly_everything_is_accepted(pair):
    accepted = [expr for expr in map(pair.bound, LISTED) if pair.accepts(expr)]
    assert len(accepted) > 0.9 * len(LISTED)
    used = {node.op for expr in accepted for node in walk(expr) if isinstance(node, Call)}
    lacking = {"is_nan", "parse_time", "element", "cardinality", "stored_moment"}
    lacking |= {"format_number"} if pair.name == "spark" else set()
    assert set(OPERATIONS) - used == lacking


def test_generated_expressions(pair):
    exprs = {}
    for type in expressions.TYPES:
        maker = expressions.Expressions(random.Random(type), scalars.GENERATOR_COLUMNS)
        for text in (maker.make(type, depth=3) for _ in range(20)):
            try:
                exprs[text] = pair.bound(text)
            except Refused:
                continue
    assert pair.differences(exprs) == {}


def test_the_cores_own_arithmetic(pair):
    x, y, big, n = (pair.bound(name) for name in ("x", "y", "big", "n"))
    wide, grid = build.cast(big, types.WIDE_INTEGER), clamp(x, -(2.0**40), 2.0**40)
    square = build.apply("mul", wide, wide)
    exprs = [
        *(clamp(value, low, high) for value, low, high in ((x, -1.0, 0.5), (x, 0.0, None), (big, None, 1))),
        *(clamp(n, Decimal("0.00"), Decimal("2.50")), clamp(wide, -(2**50), 2**50), canonical(x)),
        *(
            build.cast(build.apply("mul", grid, build.double(2.0**k)), types.BIGINT)
            for k in (-70, 0, 1, 22, 23)
        ),
        *(build.apply(op, grid, clamp(y, -1e200, 1e200)) for op in ("add", "mul", "div")),
        *(
            square,
            build.apply("mul", square, wide),
            build.apply("abs", wide),
            build.cast(square, types.BIGINT),
        ),
        build.apply(
            "div", build.apply("mul", wide, build.integer(3**19, wide.type)), build.integer(2**30, wide.type)
        ),
    ]
    assert pair.differences(dict(enumerate(exprs))) == {}


def test_sql_grows_in_proportion_to_the_nesting(pair):
    def nested(form, depth):
        text = "i"
        for _ in range(depth):
            text = form.format(text)
        return pair.bound(text)

    deep = {}
    for form in NESTINGS:
        depth = 24 // max(form.count("("), 1)
        if pair.accepts(nested(form, 2)):
            lengths = [len(pair.ours.render(tree_of([nested(form, n)]))) for n in (depth // 2, depth)]
            assert lengths[1] < 2.5 * lengths[0] + 3000, form
            deep[form] = nested(form, depth // 3)
    if pair.name == "postgres" or THOROUGH:
        assert pair.differences(deep) == {}
