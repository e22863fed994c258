"""Seeded data files of each kind: sound ones with odd contents, and damaged ones."""

import csv
import gzip
import io
import re
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from xml.sax.saxutils import escape

import duckdb
import pyarrow as pa
import pyarrow.parquet

from tests.support.saved_files import FORMS, HEADER, ROWS, workbook

_CELLS = [
    *("", " ", "\t", "\n", "\r", '"', "'", "\\", ",", ";", "\0", "\ufeff", "\u2028", "\x85", "😀", "İ", "ß"),
    *("0", "-0", "007", "1.234", "1,234", "1,5", "1e400", "1e-400", "1e99999999999999999999", "9" * 19),
    *(
        "9" * 5000,
        "0." + "0" * 400 + "1",
        "(5)",
        "5-",
        "$",
        "5%",
        "²",
        "٣",
        "１２",
        "inf",
        "NaN",
        "1_0",
        "0x10",
    ),
    *("2024-02-30", "0000-00-00", "0001-01-01 00:00+14:00", "9999-12-31 23:59:59.9999999", "20240131"),
    *("9999-12-31T23:00-12:00", "2024-01-01 24:00", "2024-01-01 12:00:60+99:99", "01/02/03", "13/04/2024"),
    *("31JAN2024", "45322.5", "2958466", "60", "12:00", "yes", "NA", "#DIV/0!", "Total", "Source: us"),
    *("id", "ID", "__row", "rowid", "sep=;", "a.b", "${x}", "{0}", "%s", "(", "*", "x" * 300),
]
_VALUES = [1e308, -1e-320, 2**63, True, datetime(1899, 12, 31), date.max, time(23, 59), timedelta(-1), "=1/0"]
_TYPED = [
    (pa.int8(), [-128, 127]),
    (pa.uint64(), [2**64 - 1, 0]),
    (pa.int64(), [-(2**63), 2**63 - 1]),
    (pa.float32(), [float("nan"), float("-inf")]),
    (pa.float64(), [1.7e308, -1.7e308]),
    (pa.decimal128(38, 38), [Decimal("0." + "9" * 38), 0]),
    (pa.decimal128(38, 0), [10**38 - 1, 1 - 10**38]),
    (pa.decimal256(60, 2), [10**50, 1]),
    (pa.date32(), [2**31 - 1, -800_000]),
    (pa.timestamp("ms"), [2**62, -(2**50)]),
    (pa.timestamp("us", "Asia/Tokyo"), [2**63 - 1, datetime(2024, 1, 1, tzinfo=UTC)]),
    (pa.timestamp("ns"), [1 - 2**63, 1]),
    (pa.time64("us"), [0, 1]),
    (pa.duration("s"), [2**62, -1]),
    (pa.string(), ["\0", "'\\\n"]),
    (pa.binary(), [b"\xff", b""]),
    (pa.dictionary(pa.int8(), pa.string()), ["a", ""]),
    (pa.list_(pa.int32()), [[1], []]),
    (pa.struct({"a": pa.bool_()}), [{"a": True}, {}]),
    (pa.null(), [None, None]),
]
_STORED = [
    *("170141183460469231731687303715884105727::HUGEINT", "'infinity'::DATE", "'-infinity'::TIMESTAMPTZ"),
    *("'a'::ENUM('a', '''')", "'A' COLLATE nocase", "uuid()", "'1'::BIT", "INTERVAL 1 DAY", "'{}'::JSON"),
    *("MAP {1: 2}", "union_value(a := 1)", "'2024-01-01'::TIMESTAMP_S", "1::UHUGEINT", "error('no')", "NULL"),
]
_XML = [
    b"0",
    b"-1",
    b"1e999",
    b"4294967296",
    b"NaN",
    b"",
    b"A1",
    b"XFD1048576",
    b"B9:A1",
    b"e",
    b"d",
    b"&#0;",
]
_BYTES = [b"", b"\0", b'"', b",", b"\r", b"\n", b"\xff\xff\xff\x7f", b"\xff\xfe", b"\xed\xa0\x80", b"\x80"]
_ODS = "urn:oasis:names:tc:opendocument:xmlns"


def garbled(data, random):
    for _ in range(random.choice([1, 1, 2, 5])):
        at = random.randrange(len(data) + 1)
        new = random.choice([*_BYTES, random.randbytes(1), random.randbytes(1), data[at // 2 : at][:50]])
        data = data[:at] + new + data[at + random.choice([len(new)] * 6 + [0, 1, len(data)]) :]
    return data


def _odd_rows(random, cells):
    rows = [list(row) for row in (HEADER, *ROWS)]
    for _ in range(random.randint(1, 4)):
        column, cell = random.randrange(len(HEADER)), random.choice(cells)
        for row in random.choice([rows[1:], [random.choice(rows)], [random.choice(rows)]]):
            row[column] = cell
    if random.random() < 0.3:
        rows.insert(random.randint(0, 5), random.choices(cells, k=random.choice([0, 1, 1, 6, 7, 8])))
    return rows[: random.choice([1, 2, *[9] * 10])]


def _text(random):
    file = io.StringIO()
    ending = random.choice(["\n", "\r\n", "\r"])
    csv.writer(file, delimiter=random.choice(",,;\t|"), lineterminator=ending).writerows(
        _odd_rows(random, _CELLS)
    )
    return file.getvalue().encode(random.choice(["utf-8"] * 5 + ["utf-16", "utf-32", "cp1252"]), "replace")


def _saved_text(random):
    data = random.choice([data for name, data in FORMS.items() if "xlsx" not in name])
    return garbled(data.encode() if isinstance(data, str) else data, random)


def _xlsx(random):
    def fill(book):
        book.active.delete_rows(1)
        for row in _odd_rows(random, [cell for cell in _CELLS if cell != "\0"] + _VALUES * 3):
            book.active.append(row)
        if random.random() < 0.3:
            book.active.merge_cells(random.choice(["A1:B2", "C2:C9", "H1:H3"]))

    return _with_odd_xml(workbook(fill, rows=()), random)


def _ods(random):
    def cell(value):
        if isinstance(value, date | float):
            kind, key = ("date", "date-value") if isinstance(value, date) else ("float", "value")
            return f'<table:table-cell office:value-type="{kind}" office:{key}="{value}"/>'
        text = f"<text:p>{escape(str(value))}</text:p>"
        start = 'table:table-cell table:number-columns-repeated="1" office:value-type="string"'
        return f"<{start}>{text}</table:table-cell>"

    rows = (
        f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in _odd_rows(random, _CELLS)
    )
    spaces = " ".join(f'xmlns:{name}="{_ODS}:{name}:1.0"' for name in ("office", "table", "text"))
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": f'<manifest:manifest xmlns:manifest="{_ODS}:manifest:1.0"/>',
        "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="t">{"".join(rows)}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>",
    }
    return _with_odd_xml(_zipped(parts), random)


def _zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def _with_odd_xml(data, random):
    """Half the time a sound archive, in which one attribute or value is changed."""
    if random.random() < 0.5:
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice([name for name in parts if re.search("sheet1|workbook.xml|content", name)])
    start, end = random.choice([it.span() for it in re.finditer(rb'(?<==")[^"]*|(?<=<v>)[^<]*', parts[name])])
    parts[name] = parts[name][:start] + random.choice(_XML) + parts[name][end:]
    return _zipped(parts)


def _parquet(random):
    names, columns = list(HEADER), [pa.array(column) for column in zip(*ROWS, strict=True)]
    for place in random.sample(range(len(HEADER)), 2):
        type, values = random.choice(_TYPED)
        columns[place] = pa.array([*values, None, values[0]], type)
    if random.random() < 0.3:
        names[random.randrange(len(names))] = random.choice(_CELLS)
    table = pa.table(columns, names).slice(0, random.choice([0, 4, 4, 4]))
    pyarrow.parquet.write_table(table, file := io.BytesIO(), compression=random.choice(["none", "snappy"]))
    return file.getvalue()


def _database(random, path):
    items = ["n + 1", "'a'", "'north'", "n / 2", "DATE '2024-01-01'", "n > 1", "'01234'"]
    for place in random.sample(range(len(items)), 2):
        items[place] = random.choice(_STORED)
    query = f"SELECT {', '.join(map('{} AS {}'.format, items, HEADER))} FROM range(4) t(n)"
    with duckdb.connect(path) as connection:
        connection.execute(
            f"CREATE {'VIEW' if 'error' in query else random.choice(['TABLE', 'VIEW'])} t AS {query}"
        )
    return path.read_bytes()


_KINDS = {
    "csv": _text,
    "tsv": _saved_text,
    "csv.gz": lambda random: gzip.compress(_text(random), mtime=0),
    "xlsx": _xlsx,
    "ods": _ods,
    "parquet": _parquet,
}
SUFFIXES = (*_KINDS, "duckdb")


def write_file(folder, suffix, random):
    path = folder / f"t.{suffix}"
    data = _database(random, path) if suffix == "duckdb" else _KINDS[suffix](random)
    path.write_bytes(garbled(data, random) if random.random() < 0.3 else data)
    return path
