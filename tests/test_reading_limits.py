"""Input past a limit is refused with its cause, and input at the limit is read."""

import errno
import gzip
import json
import shutil
import tracemalloc

import pytest
from test_reading import engine, hold, parquet, take  # noqa: F401
from test_reading_saved import edited, workbook

from loadstone.intake.reading.limits import DEEPEST_JSON, LONGEST_ROW, MOST_COLUMNS
from loadstone.model.errors import EngineError

# ruff: noqa: F811

NAMES = [f"c{number}" for number in range(MOST_COLUMNS + 1)]


def test_too_many_columns_hold(hold):
    for files in (
        {"a.csv": "," * 1_000_000 + "a\n"},
        {"a.json": json.dumps(dict.fromkeys(map(str, range(100_000))))},
        {"a.jsonl": "".join(f'{{"{name}": 1}}\n' for name in NAMES)},
        {"a.jsonl": json.dumps(dict.fromkeys(NAMES[:1000])), "b.jsonl": json.dumps(dict.fromkeys(NAMES[1000:]))},
        {"a.parquet": parquet(**{name: [1] for name in NAMES})},
        workbook(s=[NAMES]),
    ):
        assert "more than 2,000 columns" in hold(files)[1]


@pytest.mark.parametrize(
    ("name", "start", "filling"),
    [("a.csv", "a\n" * 30, "x"), ("a.csv", 'a\n"', "x" * 999 + "\n"), ("a.jsonl", '{}\n{"a": "', "x")],
    ids=["line", "quote", "json"],
)
def test_an_endless_row_is_never_held_in_memory(hold, name, start, filling):
    endless = gzip.compress(start.encode()) + gzip.compress(filling.encode() * (2**20 // len(filling))) * 200
    tracemalloc.start()
    message = hold({f"{name}.gz": endless})[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert f"{name}.gz:{start.count(chr(10)) + 1}: the row is longer than 8 MB" in message
    assert peak < 16 * LONGEST_ROW


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("csv", "a\n" + "y\n" * 30 + "%s\ny\n"),
        ("jsonl", '{"a": "y"}\n{"a": "%s"}\n{"a": "y"}\n'),
        ("json", '[{"a": "%s"}, {}]'),
    ],
    ids=["csv", "jsonl", "json"],
)
def test_a_row_may_be_nearly_as_long_as_the_limit(take, hold, suffix, text):
    assert len(take(text % ("x" * (LONGEST_ROW - 100)), suffix=suffix).values[-2]) == LONGEST_ROW - 100
    assert "8 MB" in hold(text % ("x" * (LONGEST_ROW + 100)), suffix=suffix)[1]


def test_json_that_is_nested_too_deep_is_a_reject(take, hold):
    rows = ['{"a":' + "[" * (depth - 1) + "]" * (depth - 1) + "}" for depth in (DEEPEST_JSON, DEEPEST_JSON + 1, 10**6)]
    rows.append(json.dumps({"a": ['"' + "[" * 500]}))
    for result in take("\n".join(rows), suffix="jsonl"), take(f"[{','.join(rows)}]", suffix="json"):
        assert (len(result.rows), result.rejected_lines) == (2, [2, 3])
        assert set(result.select("_load_problem", "a IS NULL")) == {("the row is nested more than 100 levels deep",)}
    assert "cannot be read as JSON" in hold("[" * 10**6, suffix="json")[1]


def test_a_full_temporary_folder_is_no_fault_of_the_file(take, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fill)
    with pytest.raises(EngineError, match="TMPDIR"):
        take({"a.parquet.gz": gzip.compress(parquet(a=[1]))})


def test_a_workbook_that_would_fill_memory_holds(hold):
    stray = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    assert "stray cell" in hold(edited(workbook(s=[["a"], [1]]), b"(?<=</row>)</sheetData>", stray))[1]
