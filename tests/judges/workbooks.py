"""Writes book.xlsx and book.xls, whose sheet `Sales` has a title, a margin and an empty row."""

from datetime import date, datetime, time
from io import BytesIO
from pathlib import Path

import xlsxwriter
import xlwt

FORMATS = {date: "dd/mm/yyyy", datetime: "dd/mm/yyyy hh:mm", time: "hh:mm"}
ROWS = [
    ["Sales, January"],
    [],
    ["id", "code", "amount", "day", "moment", "clock", "paid"],
    [1, "007", 0.1 + 0.2, date(2026, 1, 31), datetime(2026, 1, 31, 8, 5, 9), time(8, 5), True],
    [],
    [2, 'a,"b"', 1234.5, None, datetime(2026, 2, 1), None, False],
]
CELLS = [(row, column, value) for row, values in enumerate(ROWS) for column, value in enumerate(values, 1)]

with xlsxwriter.Workbook("book.xlsx") as new:
    sheet = new.add_worksheet("Sales")
    for row, column, value in CELLS:
        sheet.write(row, column, value, new.add_format({"num_format": FORMATS.get(type(value), "General")}))
    sums = new.add_worksheet("Sums")
    sums.write(0, 0, "total")
    sums.write_formula(1, 0, "=SUM(Sales!D:D)", None, 1234.8)

old = xlwt.Workbook()
sheet = old.add_sheet("Sales")
for row, column, value in CELLS:
    sheet.write(row, column, value, xlwt.easyxf(num_format_str=FORMATS.get(type(value), "General")))
old.add_sheet("Empty")
old.save("book.xls")

uncomputed = xlwt.Workbook()
for name, formula in [("Sums", "A2*2"), ("Flags", 'IF(A2>1,"high","")')]:
    sheet = uncomputed.add_sheet(name)
    for row, column, value in [(0, 0, "a"), (0, 1, "b"), (1, 0, 1), (1, 1, xlwt.Formula(formula))]:
        sheet.write(row, column, value)
uncomputed.save("uncomputed.xls")

# xlwt saves empty text as each result. Other libraries save 0, and set the flag that has Excel compute the formula.
EMPTY_TEXT = bytes.fromhex("030000000000ffff0000")
for name, author, flags in [("placeholder", "library", 2), ("zero", "Excel", 0), ("libreoffice", "Calc", 2)]:
    uncomputed.set_owner(author)
    saved = BytesIO()
    uncomputed.save(saved)
    with_zeros = saved.getvalue().replace(EMPTY_TEXT, bytes(8) + bytes([flags, 0]))
    Path(f"{name}.xls").write_bytes(with_zeros.replace(b"Calc   ", b"\x04\0\0Calc"))
