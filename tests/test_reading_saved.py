"""A file as people save it gives the table of a clean one, or a message that names the setting."""

import io
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zipfile import ZipFile

import openpyxl
import pytest
from test_reading import engine, hold, take  # noqa: F401

# ruff: noqa: F811

CLEAN = "id,name,amount,day\n1,Zoë,1234.5,2026-03-14\n2,007,-0.1,2026-04-01\n"
HEADER, *ROWS = [
    ["id", "name", "amount", "day"],
    [1, "Zoë", 1234.5, date(2026, 3, 14)],
    [2, "007", -0.1, date(2026, 4, 1)],
]


def workbook(hidden=(), **sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return {"a.xlsx": buffer.getvalue()}


def edited(files, old, new):
    buffer = io.BytesIO()
    with ZipFile(io.BytesIO(files["a.xlsx"])) as source, ZipFile(buffer, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, re.sub(old, new, source.read(name)))
    return {"a.xlsx": buffer.getvalue()}


def with_days(first, second):
    return CLEAN.replace("2026-03-14", first).replace("2026-04-01", second)


def with_amounts(first, second):
    return CLEAN.replace(",", ";").replace("1234.5", first).replace("-0.1", second)


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (",,,\n" + CLEAN.replace("\n2", "\n,,,\n2") + ",,\n", {}),
        (CLEAN + ",,,\n,,,\n", {}),
        ("Orders, March\n\n" + CLEAN, {"header_line": 3}),
        ("Orders, March\nFrom,the shop\n" + CLEAN.replace(",", ";"), {"header_line": 3}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {"header_line": 2}),
        ("Orders,,,\n" + CLEAN, {"header_line": 2}),
        (CLEAN.replace(",", ", "), {"trim": True}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("windows-1252"), {"encoding": "windows-1252"}),
        (with_amounts("1234,5", "-0,1"), {"decimal": ","}),
        (with_amounts("1,234.5", "-0.1"), {"thousands": ","}),
        (with_amounts("1.234,5", "-0,1"), {"thousands": ".", "decimal": ","}),
        (with_amounts("1\u00a0234,5", "-0,1"), {"thousands": " ", "decimal": ","}),
        (with_amounts("1'234.5", "-0.1"), {"thousands": "'"}),
        (with_days("2026/03/14", "2026/4/1"), {"date_format": "%Y/%m/%d"}),
        (with_days("14-Mar-26", "1-APR-26"), {"date_format": "%d-%b-%y"}),
        (with_days('"March 14, 2026"', '"April 1, 2026"'), {"date_format": "%B %d, %Y"}),
        (workbook(orders=[[], [None, *HEADER], [None, *ROWS[0]], [], [None, *ROWS[1]]], empty=[]), {}),
        (workbook(lists=[["a"], ["b"]], orders=[HEADER, *ROWS], hidden=["lists"]), {}),
        (workbook(notes=[["a"], ["b"]], orders=[HEADER, *ROWS]), {"sheet": "Orders"}),
        (workbook(orders=[["Orders"], [], HEADER, *ROWS]), {"header_line": 3}),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "text",
)
def test_a_saved_file_is_the_clean_one_once_it_has_the_setting_that_its_hold_names(take, hold, saved, options):
    if options:
        assert any(f"`{setting}" in hold(saved)[1] for setting in options)
    if "date_format" in options:
        assert repr(options["date_format"]) in hold(saved)[1]
    result = take(saved, options=options)
    assert (list(result.columns), result.rejected_lines) == (HEADER, [])
    assert result.rows == [(id_, name, Decimal(str(amount)), day) for id_, name, amount, day in ROWS]


def test_lines_count_from_the_top_of_the_file(take, hold):
    assert "`header_line: 3`" in hold("Orders\n\na,b\n1,2\n")[1]
    assert "ends before line 9" in hold(CLEAN, options={"header_line": 9})[1]
    titled = 'A "title\nn,t\n1,a\n,\nx,b\n'
    assert take(titled, options={"header_line": 2}, columns={"n": "int"}).rejected_lines == [5]
    assert take("n,t\n1,a\n,\nx,b\n", columns={"n": "int"}).rejected_lines == [4]


def test_signs_in_numbers_are_never_guessed(take, hold):
    assert "`decimal: ','` or `thousands: ','`" in hold("a;b\n1,234;x\n5;y\n")[1]
    assert "'1.234'" in hold("a;b\n1.234;x\n0,5;y\n", options={"decimal": ","})[1]
    result = take("a;b\n1,234;x\n1,5;y\n", options={"thousands": ","}, columns={"a": "decimal(9, 2)"})
    assert result.rows == [(1234, "x")]
    assert "`decimal`" in result.select("_load_problem", "b = 'y'")[0][0]
    assert take("a;b;c\n192.168.100.200;555 123 456;1,5\n;;x\n").rows[0] == ("192.168.100.200", "555 123 456", "1,5")


def test_a_workbooks_cells_keep_their_values(take):
    moment = datetime.fromisoformat("2026-01-02 03:04:05.678")
    cells = [
        (0.1, Decimal("0.1")),
        (1e-7, Decimal("1e-7")),
        (1234567890123456, 1234567890123456),
        ("12", 12),
        (True, True),
        (moment, moment),
        (time(9, 30), time(9, 30)),
        (timedelta(hours=30, minutes=5), "30:05:00"),
        (' a,"b"\n', ' a,"b"\n'),
        (None, None),
    ]
    files = workbook(s=[[f"c{n}" for n in range(len(cells))], [written for written, _ in cells]])
    files = edited(files, rb"<v>0.1</v>", b"<f>0.3-0.2</f><v>0.09999999999999998</v>")
    assert take(files).rows == take(files, options={"decimal": ","}).rows == [tuple(value for _, value in cells)]


def test_error_cells_and_lost_digits_are_rejects(take):
    files = workbook(s=[["id", "v"], [1, 5], [], [2, "#DIV/0!"], [3, "#N/A"], [4, 123456789012345678]])
    result = take(files, options={"null_text": "#N/A"})
    assert (result.rows, result.rejected_lines) == ([(1, 5), (3, None)], [4, 6])
    assert result.select("_load_problem", "id = 2")[0][0].startswith("v: '#DIV/0!'")


def test_a_workbook_that_does_not_tell_its_values_holds(take, hold):
    formula = workbook(s=[["a", "b"], [1, "=A2"]])
    assert "a.xlsx:2: the formula in B2 has no saved result" in hold(formula)[1]
    assert take(edited(formula, rb'<c r="B2"', b'<c r="B2" t="str"')).rows == [(1, None)]
    assert "no sheet 'x'" in hold(formula, options={"sheet": "x"})[1]
    assert "not a sound xlsx" in hold(edited(formula, rb"</row></sheetData>.*", b""))[1]
    assert take(workbook(), workbook(s=[["a"]]) | {"b.csv": ""}).rows == []


@pytest.mark.only("duckdb")
def test_an_error_in_a_key_deletes_nothing(project):
    declared = "from: {files: a.xlsx, sheet: 2026}\nkey: code\nmax_rejects: 1\n"
    project.run({"tables/ods/t.yml": declared} | workbook(**{"2026": [["code", "v"], ["a", 1], ["b", 2]]}))
    project.run(workbook(**{"2026": [["code", "v"], ["a", 3], ["#REF!", 2]]}))
    assert project.rows("select code, v from ods.t") == [("a", 3), ("b", 2)]
