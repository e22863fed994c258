"""Files as people save them give the rows of the clean file, or a message that names the setting."""

import re
from datetime import date

import pytest

from gateway.errors import GatewayError, UsageError
from tests.support.policies import opened
from tests.support.saved_files import (
    CLEAN,
    DAY_FIRST,
    FORMS,
    HEADER,
    MONTH_FIRST,
    ROWS,
    TABLE,
    text,
    workbook,
)

TOLD = {  # what is left out or assumed
    "windows-1252": ["is read as windows-1252"],
    "title": ["read.header_line = 3"],
    "padded title": ["read.header_line = 4"],
    "two header rows": ["read.header_line = 2"],
    "empty rows": ["1 row (line 4 of t.csv) left out as empty"],
    "totals": ["1 row (line 6 of t.csv) left out as totals"],
    "totals and notes": ["3 rows (first on line 6 of t.csv) left out as totals"],
    "repeated header": ["1 row (line 4 of t.csv) left out as a repeated header"],
    "NA": ["t.name: 1 cell (line 4) read as NULL for a marker"],
    "other markers": ["t.name: 1 cell (line 4) read as NULL for a marker"],
    "xlsx with a title, off the corner": ["line 10 of t.csv (sheet Sheet)", "read.header_line = 5"],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_rows(tmp_path, form):
    with opened(tmp_path, TABLE.format(""), t=FORMS[form]) as source:
        assert source.rows("t") == ROWS
        for expected, warning in zip(TOLD.get(form, []), source.warnings, strict=True):
            assert expected in warning


def second_sheet(book):
    book.create_sheet("Old").append(HEADER)


def changed(column, values):
    place = HEADER.index(column)
    return [(*row[:place], value, *row[place + 1 :]) for row, value in zip(ROWS, values, strict=True)]


THOUSANDS = changed("income", [1200, 52000, None, 12])
SHORT_YEARS = ["2-Jan-24", "25-Dec-23", None, "4-Mar-22"]
AMBIGUOUS = {
    "day first": (text(joined=DAY_FIRST), "line 2.*looks day-first in line 3", 'dates = "day-first"', ROWS),
    "month first": (text(joined=MONTH_FIRST), "looks month-first", 'dates = "month-first"', ROWS),
    "short years": (text(joined=SHORT_YEARS), "a year of two digits", "first_year = 19[0-9]0", ROWS),
    "serial dates": (text(joined=[45293, 45285, None, 44624]), "count of days", 'dates = "serial"', ROWS),
    "1,200": (text(income=["1,200", "52,000", None, 12]), "like 1,234", 'decimal = "."', THOUSANDS),
    "1.200 by semicolons": (text(";", income=["1.200", "52.000", None, 12]), "like 1.234", '","', THOUSANDS),
    "1.200 beside a comma": (
        text(income=["1.200", 52000, None, "12,0"]),
        "in line 5",
        'decimal = ","',
        THOUSANDS,
    ),
    "short row": (
        CLEAN.replace(",00501", ""),
        "line 4",
        "short_rows = true",
        changed("zip", ["01234", "99999", None, "10001"]),
    ),
    "subtotal": (
        CLEAN.replace("\n3,", "\nSubtotal,,,53200.75,,,\n3,"),
        "line 4",
        'extra_rows = "drop"',
        ROWS,
    ),
    "two sheets": (workbook(second_sheet), "several sheets", 'sheet = "Sheet"', ROWS),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_an_ambiguous_file_names_the_setting_that_decides_it(tmp_path, case):
    content, cause, setting, rows = AMBIGUOUS[case]
    with pytest.raises(UsageError, match=cause) as raised, opened(tmp_path, TABLE.format(""), t=content):
        pass
    key = re.search(r"Write read\.(\w+)", raised.value.message)[1]
    value = re.search(setting, raised.value.message)[0].split(" = ")[-1]
    with opened(tmp_path, TABLE.format(f"read.{key} = {value}")) as source:
        assert source.rows("t") == rows


def test_settings_silence_the_warnings_that_they_answer(tmp_path):
    content = ("Members\n" + CLEAN.replace("\n", "\n#,,,EUR,,,\n", 1) + "Total,,,3,,,\n").encode("cp1252")
    settings = 'read = { encoding = "cp1252", header_line = 2, skip_rows = 1, extra_rows = "drop" }'
    with opened(tmp_path, TABLE.format(settings), t=content) as source:
        assert (source.rows("t"), source.warnings) == (ROWS, [])


@pytest.mark.parametrize("units", [",,,(EUR),(day),,", ",,,-,-,,"])
@pytest.mark.parametrize(("skip", "extra", "told"), [(None, 1, True), (0, 1, False), (1, 0, False)])
def test_a_row_of_units_is_not_read_as_data_in_silence(tmp_path, units, skip, extra, told):
    table = TABLE.format("" if skip is None else f"read.skip_rows = {skip}")
    with opened(tmp_path, table, t=CLEAN.replace("\n", f"\n{units}\n", 1)) as source:
        assert len(source.rows("t")) == len(ROWS) + extra
        assert any("read.skip_rows = 1 leaves it out" in warning for warning in source.warnings) == told


def test_markers_and_date_order_may_be_set_for_one_column(tmp_path):
    content = "a,b,c,d\nNA,-999,01/02/2024,01/02/2024\n?,5,,\n"
    table = (
        '[tables.t]\nfile = "t.csv"\npublic = true\nread = { missing = [-999], dates = "day-first" }\n'
        '[tables.t.columns]\na.missing = ["?"]\nb.type = "integer"\nc.type = "date"\n'
        'd = { type = "date", dates = "month-first" }'
    )
    with opened(tmp_path, table, t=content) as source:
        assert source.rows("t") == [("NA", None, date(2024, 2, 1), date(2024, 1, 2)), (None, 5, None, None)]


@pytest.mark.parametrize(
    "row",
    ["9,Total,north,1,,,", '9,x,NORTH,"1,5",31/01/2024,ja,1', "\n9,é,,,,,", '9, "x",,,1/31/2024,,'],
)
def test_one_more_row_changes_how_no_other_is_read(tmp_path, row):
    with opened(tmp_path, TABLE.format(""), t=CLEAN + row + "\n") as source:
        assert source.rows("t")[:-1] == ROWS


def test_a_person_called_total_is_data(tmp_path):
    table = '[tables.t]\nfile = "t.csv"\nunit = "name"\n'
    with opened(tmp_path, table, t="name,city,age\nAl,Rome,3\nSum,Hanoi,40\n") as source:
        assert source.rows("t") == [("Al",), ("Sum",)]
    with opened(tmp_path, table + 'read.extra_rows = "keep"', t="name,age\nTotal,3\nSum,40\n") as source:
        assert source.rows("t") == [("Total",), ("Sum",)]


def test_a_workbook_has_merged_cells_and_numbers_typed_as_text(tmp_path):
    rows = changed("income", [1200.5, "52000,25", None, -12.5])
    content = workbook(lambda book: book.active.merge_cells("D3:D4"), left=1, rows=rows)
    with opened(tmp_path, TABLE.format('read.decimal = ","'), t=content) as source:
        assert source.rows("t") == changed("region", ["north", "south", "south", "south"])


@pytest.mark.parametrize(("cell", "warning"), [("=1+1", "never calculated"), ("#REF!", "cells with errors")])
def test_formulas_without_results_are_reported(tmp_path, cell, warning):
    with opened(tmp_path, TABLE.format(""), t=workbook(rows=changed("income", [cell] * 4))) as source:
        assert warning in source.warnings[0]


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    content = workbook(lambda book: book.active.cell(2**20, 2**14, "x"))
    with pytest.raises(GatewayError, match="stray cells"), opened(tmp_path, TABLE.format(""), t=content):
        pass


def test_a_missing_sheet_is_named_with_those_that_exist(tmp_path):
    with (
        pytest.raises(UsageError, match=r'no sheet "Data"\. Write read\.sheet = "Sheet"'),
        opened(tmp_path, TABLE.format('read.sheet = "Data"'), t=workbook()),
    ):
        pass
