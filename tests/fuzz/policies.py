"""Seeded changes to a valid policy, and the queries to try on whatever loads. No value names a server."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow
import pyarrow.parquet

from gateway.policy import model
from tests.fuzz.statements import Statement

_VALID = {
    "budget.epsilon": "1e9",
    "budget.delta": "1e-5",
    "analyst.epsilon": "10",
    "tables.a.file": '"a.parquet"',
    "tables.a.unit": '"id"',
    "tables.a.max_rows": "2",
    "tables.b.file": '"b.csv"',
    "tables.b.unit_via": '{ column = "key", table = "a", key = "key" }',
    "tables.b.columns.n.min": "0",
    "tables.c.file": '"a.parquet"',
    "tables.c.public": "true",
}
_BIG = "9223372036854775807"
_NUMBERS = [
    *("0", "1", "-1", "7", "100", "32767", _BIG, f"-{_BIG}", f"1{'0' * 40}"),
    *("0.0", "-0.0", "0.5", "-2.5", "1e-9", "1e9", "1e100", "-1e100", "1e101"),
    *("1e308", "-1e308", "1e-320", "1e-400"),
]
_TIMES = [
    *("0001-01-01", "9999-12-31", "2024-02-29", "2024-03-01"),
    *("2024-03-01T12:00:00", "9999-12-31T23:59:59.999999", "0001-01-01T00:00:00+14:00"),
]
_TEXTS = ['""', '"x"', '"X"', '" "', '"\'"', '"é\\n"', '"\\\\"', '"NULL"', '"%"', f'"{"x" * 5000}"']
_NAMES = [f'"{name}"' for name in (*"abcnxsd*.", "id", "key", "flag", "a.parquet", "b.csv", "${")]
_OTHERS = [
    "true",
    "false",
    "nan",
    "inf",
    "12:00:00",
    "[]",
    "{}",
    "[[1]]",
    "[{}]",
    '"\\u0000"',
    "0x" + "f" * 5000,
]
_COLUMNS = {  # each with the values that suit it
    "n": _NUMBERS[:9],
    "small": _NUMBERS[:9],
    "x": _NUMBERS,
    "money": _NUMBERS,
    "d": _TIMES[:4],
    "t": _TIMES,
    "s": _TEXTS,
    "flag": ["true", "false"],
}
_WORDS = {
    "composition": "gaussian zcdp advanced basic",
    "type": " ".join(model.TYPE_NAMES),
    "grain": " ".join(model.GRAINS),
    "refresh": "hourly daily weekly monthly",
    "encoding": "utf-16 latin-1 utf-7 idna punycode unicode_escape rot13 undefined",
    "separator": "; | ,",
    "decimal": ". ,",
    "dates": " ".join(model.DATE_STYLES),
    "extra_rows": "drop keep",
    "memory_limit": "1GB 9999999TiB",
}
_SUITED = {
    "epsilon": ["1e-9", "1e-3", "1", "1e9"],
    "delta": ["0", "1e-100", "1e-60", "0.5", "0.999999999999999999999"],
    "queries": ["1", "2", "1000000000"],
    "max_rows": ["1", "3", "100000", "1000000000"],
    "scale": ["0", "2", "22"],
    "header_line": ["1", "2", "1000000"],
    "skip_rows": ["0", "1", "1000000"],
    "missing": ['["1"]', "[]", '["\'", ""]'],
    "share": ["0.001", "1"],
    "holdout_of": ['"c"'],
    "strict": ["true"],
    **{key: [f'"{word}"' for word in words.split()] for key, words in _WORDS.items()},
}
_SECTIONS = {
    "": ["data_version", "refresh"],
    "budget.": model.BudgetPolicy.model_fields,
    "analyst.": model.AnalystPolicy.model_fields,
    "server.": model.ServerPolicy.model_fields,
    "tables.b.read.": model.ReadPolicy.model_fields,
    **{f"tables.{name}.": model.TablePolicy.model_fields for name in "abc"},
}
_QUERIES = [
    "SELECT {column}, count(*) FROM {table} GROUP BY 1",
    "SELECT {column}, count(*) FROM {table} GROUP BY ROLLUP (1)",
    "SELECT min({column}), max({column}), count(DISTINCT {column}) FROM {table}",
    "SELECT median({column}) FROM {table}",
    "SELECT mode() WITHIN GROUP (ORDER BY {column}) FROM {table}",
    "SELECT count(*) FROM {table} WHERE {column} > (SELECT median({column}) FROM {table})",
]
_OF_NUMBERS = [
    "SELECT sum({column}), avg({column}) FROM {table}",
    "SELECT var_samp({column}), population_margin(avg({column})) FROM {table}",
    "SELECT floor({column} / 10), sum({column} * {column}) FROM {table} GROUP BY 1",
    "SELECT fit_linear({column}, {column}) FROM {table}",
]
_OF_TIMES = [
    "SELECT date_trunc('year', {column}), count(*) FROM {table} GROUP BY 1",
    "SELECT count(*) FROM {table} WHERE {column} BETWEEN '2024-02-03' AND '9999-12-31'",
]


def write_data(folder):
    rows = range(60)
    columns = {
        "id": [row // 2 for row in rows],
        "key": list(rows),
        "n": [row % 7 for row in rows],
        "small": pyarrow.array([row % 3 for row in rows], "int16"),
        "x": [row / 4 for row in rows],
        "money": [Decimal(row) / 4 for row in rows],
        "d": [date(2024, 2, 1 + row % 29) for row in rows],
        "t": [datetime(2024, 3, 1, row % 24) for row in rows],
        "s": ["xX"[row % 2] for row in rows],
        "flag": [row % 3 == 0 for row in rows],
    }
    table = pyarrow.table(columns)
    pyarrow.parquet.write_table(table, folder / "a.parquet")
    lines = [columns, *(row.values() for row in table.to_pylist())]
    (folder / "b.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def policy_text(random, *, mistakes):
    """Values at the edges of what their keys take, and `mistakes` values of any kind."""
    keys = dict(_VALID)
    for name in random.sample(sorted(_COLUMNS), 3):
        start, values = f"tables.{random.choice('aab')}.columns.{name}", _COLUMNS[name]
        ends = sorted(
            random.choices(values, k=2), key=lambda text: Decimal(text) if text in _NUMBERS else text
        )
        if name in ("s", "flag") or random.random() < 0.3:
            keys[f"{start}.values"] = f"[{', '.join(ends)}]"
        else:
            keys |= random.sample(
                [(f"{start}.min", ends[0]), (f"{start}.max", ends[1])], random.choice([1, 2, 2])
            )
        if name in ("d", "t") and random.random() < 0.5:
            keys[f"{start}.grain"] = random.choice(_SUITED["grain"])
        if start.startswith("tables.a") and name in ("n", "small", "s", "flag") and random.random() < 0.3:
            keys["tables.a.pmw.columns"] = f'["{name}"]'
    known = [start + key for start, names in _SECTIONS.items() for key in names]
    known += [
        f"tables.{random.choice('abc')}.columns.{random.choice([*_COLUMNS, 'id', 'key'])}.{key}"
        for key in model.ColumnPolicy.model_fields
    ]
    for key in random.sample([key for key in known if key.split(".")[-1] in _SUITED], 2):
        keys[key] = random.choice(_SUITED[key.split(".")[-1]])
    for _ in range(mistakes):
        key = random.choice(random.choice([known, list(keys)]))
        keys[key] = random.choice(random.choice([_NUMBERS, _TIMES, _TEXTS, _NAMES, _OTHERS]))
        if random.random() < 0.2:
            keys[key] = random.choice([f"[{keys[key]}]", f"{{ {keys[key]} = 1 }}"])
        elif random.random() < 0.2:
            del keys[key]
    return "".join(f"{key} = {value}\n" for key, value in keys.items())


def statements_for(schema, random):
    for table in ("a", "b"):
        for column in schema[table].columns if table in schema else ():
            if column.name in _COLUMNS:
                forms = _QUERIES + _OF_NUMBERS * 2 * column.type.is_number + _OF_TIMES * column.type.is_time
                for form in random.sample(forms, 3):
                    mechanism = random.choice(["", "", "", "", "laplace", "pmw", "median", "thresholdout"])
                    yield Statement(
                        form.format(table=table, column=column.name), (), (("mechanism", mechanism),)
                    )
