"""One small table, in the forms in which people save it."""

import csv
import gzip
import io
from datetime import date, datetime

import openpyxl

HEADER = ["id", "name", "region", "income", "joined", "member", "zip"]
ROWS = [
    (1, "Zoë €", "north", 1200.5, date(2024, 1, 2), True, "01234"),
    (2, 'b, "c"; d', "south", 52000.25, date(2023, 12, 25), False, "99999"),
    (3, None, "north", None, None, None, "00501"),
    (4, "Bo", "south", -12.5, date(2022, 3, 4), False, "10001"),
]
TABLE = """
[tables.t]
file = "t.csv"
unit = "id"
{}
[tables.t.columns]
id.type = "integer"
name = {{}}
region.values = ["north", "south"]
income.type = "double"
joined.type = "date"
member.type = "boolean"
zip = {{}}
"""


def text(separator=",", *, header=HEADER, empty="", **columns):
    """Each keyword replaces a column's cells."""
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(header)
    for number, row in enumerate(ROWS):
        cells = (
            columns[name][number] if name in columns else it for name, it in zip(HEADER, row, strict=True)
        )
        writer.writerow([empty if cell is None else cell for cell in cells])
    return file.getvalue()


def workbook(change=lambda book: None, *, above=(), left=0, rows=ROWS):
    book = openpyxl.Workbook()
    for row in (*above, HEADER, *rows):
        book.active.append([None] * left + list(row))
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


CLEAN = text()
DECIMAL_COMMAS = ["1.200,5", "52.000,25", None, "-12,5"]
DAY_FIRST = ["02/01/2024", "25/12/2023", None, "4/3/2022"]
MONTH_FIRST = ["1/2/2024", "12/25/2023", None, "03/04/2022"]
LONG_DATES = ["2 Jan 2024", "Monday, December 25th, 2023", None, "04-MAR-2022"]

# Each is read rightly with no setting.
FORMS = {
    "clean": CLEAN,
    "semicolons": text(";"),
    "tabs": text("\t"),
    "pipes": text("|"),
    "sep line": "sep=;\r\n" + text(";"),
    "decimal commas": text(";", income=DECIMAL_COMMAS),
    "quoted decimal commas": text(income=DECIMAL_COMMAS),
    "thousands commas": text(income=["1,200.5", "$52,000.25", None, "(12.5)"]),
    "thousands spaces": text(";", income=["1\u00a0200,5", "52\u202f000,25 €", None, "12,5-"]),
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": text("\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": text(";").encode("cp1252"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": 'Members, "2024"\n\n' + CLEAN,
    "padded title": "Members,,,,,,\nExported,2024-05-01,,,,,\n,,,,,,\n" + CLEAN,
    "two header rows": "Person,,,Account,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n3,", "\n\n,,,,,,\n3,") + ",,,,,,\n",
    "totals": CLEAN + "Total,,,53188.25,,,\n",
    "totals and notes": text(";") + ";Grand Total;;53188,25;;;\n\nSource: our records;;;;;;\n* estimated\n",
    "repeated header": CLEAN.replace("\n3,", f"\n{','.join(HEADER)}\n3,"),
    "untidy header": text(header=[f" {name.upper()} " for name in HEADER]),
    "untidy values": text(
        region=[" North", "SOUTH ", "north", "south"], zip=["01234 ", " 99999", "00501", 10001]
    ),
    "NA": text(empty="NA"),
    "other markers": text(empty="#N/A"),
    "month names": text(joined=LONG_DATES),
    "dotted dates": text(joined=["02.01.2024", "25.12.2023", None, "4.3.2022"]),
    "yes and no": text(member=["Yes", "no", None, "N"]),
    "gzip": gzip.compress(text(";").encode("utf-16")),
    "xlsx": workbook(),
    "xlsx with a title, off the corner": workbook(
        above=[[], ["Members"], ["Exported", datetime(2024, 5, 1, 9, 30)], []],
        left=2,
        rows=[*ROWS, ("Total", None, None, 53188.25)],
    ),
    "xlsx with an empty sheet first": workbook(lambda book: book.create_sheet("Blank", 0)),
}
