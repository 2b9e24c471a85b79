"""Deliveries become typed rows, and nothing that was written is lost on the way."""

import gzip
import io
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

from loadstone.engines.duckdb import DuckDB
from loadstone.intake.reading import Reading, read
from loadstone.model.errors import ProjectError, Unreadable
from loadstone.model.source import Delivery, File
from loadstone.model.table import Table
from loadstone.model.types import INSTANT, UNTYPED
from loadstone.sql.text import listed

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass
class Result:
    engine: DuckDB
    reading: Reading

    @property
    def columns(self):
        return self.reading.columns

    def select(self, columns, where="TRUE"):
        located = self.reading.locate(self.reading.rows)
        return self.engine.query(f"SELECT {columns} FROM {located} WHERE {where} ORDER BY _load_delivery, _load_row")

    @property
    def rows(self):
        return self.select(listed(self.columns), "_load_problem IS NULL")

    @property
    def values(self):
        return [value for (value,) in self.rows]

    @property
    def rejected_lines(self):
        return [line for (line,) in self.select("_load_line", "_load_problem IS NOT NULL")]


@pytest.fixture(scope="module")
def engine():
    engine = DuckDB.open(None)
    yield engine
    engine.close()


@pytest.fixture
def take(engine, tmp_path):
    """Reads deliveries inside a transaction. Each is a file's content, a mapping of names to contents, or a frame."""

    def delivery(id_, given, suffix):
        if hasattr(given, "__arrow_c_stream__"):
            return Delivery(id_, "the frame", NOW, frame=given)
        files = given if isinstance(given, dict) else {f"{id_}.{suffix}": given}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        paths = tuple(tmp_path / name for name in files)
        return Delivery(id_, str(id_), NOW, files=tuple(File(name, 0, 0) for name in files), paths=paths)

    def take(*given, suffix="csv", known=None, needed=(), options=None, **declared):
        table = Table.model_validate({"name": "ods.t", "from": {"files": "*", **(options or {})}, **declared})
        deliveries = [delivery(id_, each, suffix) for id_, each in enumerate(given, 1)]
        result = Result(engine, read(engine, table, deliveries, known or {}, needed))
        stored = {name: engine.type_name(type_) for name, type_ in result.columns.items()}
        assert stored.items() <= engine.describe(result.reading.rows).items()
        return result

    with engine.transaction(), engine.staging():
        yield take
        assert engine.one("SELECT 'the transaction lives'")


@pytest.fixture
def hold(take):
    def hold(*given, **settings):
        with pytest.raises(Unreadable) as caught:
            take(*given, **settings)
        return caught.value.delivery_id, str(caught.value)

    return hold


def column(*cells):
    return "\n".join(["v", *cells, ""])


def parquet(**columns):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("cells", "type_", "values"),
    [
        (["1", "-20"], "BIGINT", [1, -20]),
        (["0.10", "5"], "DECIMAL(18,2)", [Decimal("0.10"), 5]),
        (["0.5", "1e-05", "1.5E+3"], "DECIMAL(18,5)", [Decimal("0.5"), Decimal("0.00001"), 1500]),
        (["12345678901234567.123456789"], "DECIMAL(38,9)", [Decimal("12345678901234567.123456789")]),
        (["9223372036854775808"], "DECIMAL(38,0)", [2**63]),
        (["true", "FALSE"], "BOOLEAN", [True, False]),
        (["2026-01-31"], "DATE", [date(2026, 1, 31)]),
        (["11:50:00"], "TIME", [time(11, 50)]),
        (["2026-01-01T03:00:00+03", "2026-01-01 00:00Z", "2026-01-01"], INSTANT, [NOW] * 3),
    ],
)
def test_types_are_inferred(take, cells, type_, values):
    result = take(column(*cells))
    assert (result.columns, result.values) == ({"v": type_}, values)


@pytest.mark.parametrize(
    "odd", ["007", "+1", "1_000", "0x10", "1e2", "1-2-3", " 1", "1.", "NA", "9" * 39, "2026-02-30", "true", "1.2.3"]
)
def test_what_a_number_would_lose_stays_text(take, odd):
    assert take(column("1", odd)).values == ["1", odd]


def test_values_beyond_the_sample_decide_too(take):
    result = take("a,b,c,d\n" + "1,1.50,,2026-01-01\n" * 5000 + "1.25,x,7,2026-01-01 10:00:00\n")
    assert result.columns == {"a": "DECIMAL(18,2)", "b": "VARCHAR", "c": "BIGINT", "d": "TIMESTAMP"}
    assert result.rows[0][:3] == (1, "1.50", None)


def test_only_an_empty_cell_is_null(take):
    result = take('a,b,c,d\n,"", x ,NULL\n')
    assert (result.rows, result.columns["a"]) == ([(None, "", " x ", "NULL")], UNTYPED)


def test_types_widen_across_deliveries(take):
    result = take("a,b\n1,\n", "a,b\n1.5,\n", "b,a,c\nx,1.25,7\n", "a,b\n2,5\n")
    assert result.rows == [(1, None, None), (Decimal("1.5"), None, None), (Decimal("1.25"), "x", 7), (2, "5", None)]
    assert result.reading.present == {1: ("a", "b"), 2: ("a", "b"), 3: ("b", "a", "c"), 4: ("a", "b")}


def test_a_conflict_holds_with_its_place(hold):
    id_, message = hold(column(), column("1"), column("2.5", "", "unknown"), column("x"))
    assert id_ == 3
    assert message.startswith("3.csv:4: v has 'unknown'")
    assert "columns: {v: text}" in message


def test_the_earliest_fault_holds_whatever_its_kind(hold):
    assert hold(column("1"), column("x"), "v,v\n1,2\n", b"v\n\xff\n")[0] == 2


@pytest.mark.parametrize("declared", [{}, {"v": "date"}])
def test_a_date_that_reads_two_ways_asks_for_its_format(take, hold, declared):
    assert "date_format: '%d/%m/%Y'" in hold(column("03/04/2001"), columns=declared)[1]
    result = take(column("03/04/2001", "2001-05-06"), columns=declared, options={"date_format": "%d/%m/%Y"})
    assert result.values == [date(2001, 4, 3), date(2001, 5, 6)]


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("decimal(4, 2)", {"3.500": Decimal("3.5"), "125e-2": Decimal("1.25"), ".5": 0.5}, ["3.505", "100", "1e-3"]),
        ("int", {"007": 7, " +5 ": 5, "2.0": 2, "1e2": 100, "0e-5": 0}, ["1.5", "0x10", "1_000", "3000000000", '""']),
        ("float", {"0.1": 0.1, "1e300": 1e300}, ["1e999", "1_0", "9007199254740993"]),
        ("date", {"2026-01-02 00:00:00": date(2026, 1, 2)}, ["2026-01-02 10:00:00", "1-2-3", "03/04/2001"]),
        ("timestamptz", {"2026-01-01 00:00:00": NOW}, ["2026-01-01 00:00:00.1234567Z"]),
        ("timestamp", {}, ["2026-01-01 00:00:00+03"]),
        ("boolean", {"t": True, "0": False}, ["2"]),
        ("int[]", {"[1]": [1]}, ["[1.5]", "[x]"]),
        ("json", {"[1.10]": "[1.10]"}, ["{"]),
    ],
)
def test_a_declared_type_never_rounds(take, type_, good, bad):
    result = take(column(*good, *bad), columns={"v": type_})
    assert (result.values, len(result.rejected_lines)) == (list(good.values()), len(bad))


def test_a_problem_row_keeps_its_reason_and_cells(take):
    result = take("id,n,secret\n1,oops,s\n", columns={"n": "int"}, exclude=["secret"])
    assert result.select("id, n, _load_problem, _load_unread, _load_raw") == [
        (1, None, "n: 'oops' does not fit integer", ["n"], '{"id":"1","n":"oops"}')
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"columns": {"v": "integr"}},
        {"columns": {"v": "int); select (1"}},
        {"options": {"encoding": "klingon"}},
        {"options": {"date_format": "DD/MM/YYYY"}},
        {"options": {"date_format": "%Q"}},
        {"options": {"delimiter": '"'}},
    ],
)
def test_a_wrong_setting_is_the_projects_fault(take, settings):
    with pytest.raises(ProjectError):
        take(column("1"), **settings)


def test_options_say_what_cannot_be_inferred(take):
    options = {"decimal": ",", "null_text": ["n/a"], "trim": True, "encoding": "cp1252", "delimiter": "~"}
    result = take("a~b\n 1,50 ~ € \n n/a~  \n".encode("cp1252"), options=options)
    assert result.rows == [(Decimal("1.50"), "€"), (None, None)]


@pytest.mark.parametrize(
    "text",
    [
        'a;b\r\n1;"x,y"\r\n2;z',
        '\ufeff"a"\t"b"\n1\tx,y\n\n2\tz\n\n',
        "\n\na|b\n1|x,y\r\n  \n2|z\n",
        'a,b\r1,"x,y"\r2,z\r',
        '\ufeff"a\n",b\n1, "x,y"\n2,z\n',
    ],
)
def test_dialects_read_alike(take, text):
    result = take(text)
    assert (list(result.columns), result.rows, result.rejected_lines) == (["a", "b"], [(1, "x,y"), (2, "z")], [])


def test_ragged_rows_are_problems_whose_key_is_read(take):
    result = take('id,v,n\n1,"two\nlines",5\n\n2,short\n3,a,b,6\n4,a,7,\n5,"a"b,8\n6,"",\n')
    assert result.rows == [(1, "two\nlines", 5), (6, "", None)]
    assert result.select("id, _load_line, _load_unread", "_load_problem IS NOT NULL") == [
        (2, 5, ["*"]),
        (3, 6, ["n", "*"]),
        (4, 7, ["*"]),
        (5, 8, ["*"]),
    ]
    assert json.loads(result.select("_load_raw", "id = 3")[0][0]) == {"id": "3", "v": "a", "n": "b", "_surplus": "6"}


def test_a_surplus_empty_cell_alone_is_noticed(take):
    assert take("a,b\n1,2\n3,4,\n").rejected_lines == [3]


def test_lines_are_physical_in_each_file(take):
    files = {"a.csv": 'n,t\n1,"a\r\nb"\n\nx,c\n', "b.csv": "t,n\nd,y\n", "c.csv": "n,t\n2,e\nz,f\n"}
    found = take(files, columns={"n": "int"}).select("_load_file, _load_line", "n IS NULL")
    assert found == [("a.csv", 5), ("b.csv", 2), ("c.csv", 3)]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.csv", 'a,b\n1,"x\n2,y\n', "a.csv:2: a quote opens"),
        ("a.csv", 'a,b\n1,"x\n2,"y"\n', "a.csv:2: a quote opens"),
        ("a.csv", b"a,b\n" + b"1,x\n" * 5000 + b"1,caf\xe9\n", "encoding"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16"), "encoding"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16-le"), "encoding"),
        ("a.jsonl", b'{"a": "caf\xe9"}\n', "encoding"),
        ("a.csv.gz", gzip.compress(b"a\n" + b"1\n" * 1000)[:-10], "Deliver it again"),
        ("a.csv.zst", pyarrow.compress(b"a\n" + b"1\n" * 1000, "zstd", asbytes=True)[:-4], "Deliver it again"),
        ("a.parquet", parquet(a=[1])[:-10], "Parquet"),
        ("a.json", '[{"a": 1},\n{"a":', "a.json:2"),
        ("a.json", '[{"a": 1},\n{"a": 2}', "a.json:2"),
        ("a.jsonl", '{"a": 1, "a": 2}', "both the column a"),
        ("a.xlsx", "PK", "not a sound xlsx"),
        ("a.bin", "a\n1\n", "`format`"),
        ("a.csv", "Order ID,orderId\n1,2\n", "both the column order_id"),
        ("a.csv", ",a\n0,1\n", "no name"),
        ("a.csv", "_load_id\n1\n", "_load_"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_broken_file_holds(hold, name, content, says):
    id_, message = hold({f"good-{name.replace('bin', 'csv')}": ""}, {name: content})
    assert id_ == 2
    assert says in message


def test_an_unclosed_quote_among_many_files_holds(hold):
    files = ['a,b\n1,"x"\n'] * 200
    files[150] = 'a,b\n1,"x\n2,y\n'
    assert hold(*files)[0] == 151


def test_a_json_array_cut_anywhere_holds(hold):
    whole = '[{"a": [1]},\n {"a": [2]}\n]'
    for length in range(1, len(whole)):
        hold(whole[:length], suffix="json")


def test_a_damaged_page_of_parquet_holds(hold):
    sound = parquet(v=[str(number) for number in range(1000)])
    assert hold(sound, sound[:10] + b"x" * 400 + sound[410:], sound, suffix="parquet")[0] == 2


def test_places_that_crowd_out_digits_hold_the_delivery_that_brought_them(hold):
    assert hold(column("9" * 30), column("0." + "1" * 20))[0] == 2


def test_separators_that_matter_keep_columns_apart(take):
    assert list(take("_id,id,q1_2,q12\n1,2,3,4\n").columns) == ["_id", "id", "q1_2", "q12"]


def test_empty_files_are_empty_deliveries(take):
    result = take("", "a,b\n", {"a.json": "[]"}, {"a.jsonl": "\n"}, columns={"b": "int", "never": "int"})
    assert (result.rows, result.columns) == ([], {"a": UNTYPED, "b": "INTEGER"})
    assert result.reading.present == {1: (), 2: ("a", "b"), 3: (), 4: ()}
    assert take("", known={"a": "DATE"}).rows == []


def test_formats_and_compressions_mix(take):
    zstd = pyarrow.compress(b'{"v": 2}\n', "zstd", asbytes=True)
    files = {"a.CSV.gz": gzip.compress(b"v\n1\n"), "b.jsonl.zst": zstd, "c.parquet.gz": gzip.compress(parquet(v=[3]))}
    assert take(files).values == [1, 2, 3]


@pytest.mark.parametrize(("suffix", "content"), [("csv", "v\n1\n"), ("json", '[{"v":1}]'), ("parquet", parquet(v=[1]))])
def test_file_names_are_only_names(take, suffix, content):
    take({f"v=2/it's a.{suffix}": content})
    for name in ("it's [a]", "it's *", "it's ?"):
        assert take({f"v=2/{name}.{suffix}": content}).rows == [(1,)]


def test_headers_match_whatever_their_spelling(take):
    result = take("CUSTOMERID,Security,\n1,a,\n", "customer id,NAME\n2,b\n", needed=["customer_id"],
                  columns={"name": {"aliases": ["security"]}})  # fmt: skip
    assert (list(result.columns), result.rows) == (["customer_id", "name"], [(1, "a"), (2, "b")])


def test_other_columns_are_ignored_or_held(take, hold):
    settings = {"needed": ["id"], "columns": {"a": "text"}}
    assert take("id,a,b,b\n1,2,3,4\n", other_columns="ignore", **settings).rows == [(1, "2")]
    assert hold("id,a\n1,2\n", "id,a,b\n1,2,3\n", other_columns="hold", **settings)[0] == 2


def test_a_snapshot_has_the_columns_that_all_its_files_have(take):
    assert take({"a.csv": "a,b\n1,2\n", "b.csv": "a\n1\n"}).reading.present == {1: ("a",)}


def test_json_keeps_what_was_written(take):
    line = (
        '{"big": 12345678901234567.123456789, "price": 0.10, "code": "12", "on": "2026-01-02", "ok": true, '
        '"tiny": 1.2345678901234567891e-5, "deep": {"x": [1.10]}, "note": "a \\"1.50, \\u00e9", "a/b.c": 1e2}'
    )
    assert take(line, suffix="jsonl").rows == [
        (
            *(Decimal("12345678901234567.123456789"), Decimal("0.10"), "12", date(2026, 1, 2), True),
            *(Decimal("1.2345678901234567891e-5"), '{"x":[1.10]}', 'a "1.50, é', 100),
        )
    ]


@pytest.mark.parametrize(
    "text", ['[{"v": 1}]', '{"v": 1}', '{\n"v": 1\n}', '\ufeff[\n{"v": 1}\n]', '\ufeff{"v": 1}\r\n']
)
def test_json_comes_in_several_layouts(take, text):
    assert take(text, suffix="json").rows == [(1,)]


def test_a_json_field_may_come_late(take):
    result = take('{"a": 1}\n' * 5000 + '{"b": "x"}\n', '{"B": "y", "a": null}\n', suffix="jsonl")
    assert result.rows[-3:] == [(1, None), (None, "x"), (None, "y")]


def test_a_json_string_is_a_number_only_if_declared(take, hold):
    assert hold('{"v": 1}', '{"v": "2"}', suffix="jsonl")[0] == 2
    assert take('{"v": 1}', '{"v": "2"}', suffix="jsonl", columns={"v": "int"}).values == [1, 2]


def test_a_line_that_is_not_an_object_is_a_problem(take):
    result = take('{"v": 1}\n\n{"v": \n[2]\r\n{"v": 3}', suffix="jsonl")
    assert result.values == [1, 3]
    assert result.select("_load_line, _load_raw, _load_unread", "v IS NULL") == [
        (3, '{"v": ', ["*"]),
        (4, "[2]", ["*"]),
    ]


def test_parquet_is_not_staged(take, engine):
    engine.statements = statements = []
    result = take(parquet(file_row_number=[5, 6], File_Index=["007", None], none=[None, None]), suffix="parquet")
    engine.statements = None
    assert (statements, result.columns["none"]) == ([], UNTYPED)
    assert result.select("file_row_number, file_index, _load_line") == [(5, "007", 1), (6, None, 2)]


def test_typed_values_are_narrowed_exactly(take):
    content = parquet(n=[1.0, 1.5, 2.0, 3.0], d=[Decimal("1.500"), Decimal(1), Decimal("3.505"), Decimal(1)],
                      t=["2026-01-01", None, None, "soon"])  # fmt: skip
    result = take(content, suffix="parquet", columns={"n": "int", "d": "decimal(10, 2)", "t": "date"})
    assert (result.rows, result.rejected_lines) == ([(1, Decimal("1.5"), date(2026, 1, 1))], [2, 3, 4])


def test_typed_columns_widen_or_hold(take, hold):
    small = parquet(v=pyarrow.array([1], "int32"))
    assert take(small, parquet(v=[2**40]), parquet(v=[2.0]), suffix="parquet").values == [1, 2**40, 2]
    assert hold(small, parquet(v=["1"]), suffix="parquet")[0] == 2
    assert hold(small, parquet(v=[1.5]), suffix="parquet")[0] == 2


def test_pandas_gives_portable_types(take):
    frame = pandas.DataFrame(
        {
            "x": [1.5, float("nan")],
            "at": pandas.to_datetime(["2026-01-01", None]).as_unit("ns"),
            "Kind": pandas.Categorical(["a", None]),
            "none": [float("nan")] * 2,
        },
        index=[7, 3],
    )
    result = take(frame)
    assert result.columns == {"x": "DOUBLE", "at": "TIMESTAMP", "kind": "VARCHAR", "none": UNTYPED}
    assert result.rows == [(1.5, NOW.replace(tzinfo=None), "a", None), (None,) * 4]


@pytest.mark.parametrize(
    ("arrow", "usual", "finer"),
    [
        (pyarrow.timestamp("ns"), "TIMESTAMP", "TIMESTAMP_NS"),
        (pyarrow.timestamp("ns", "UTC"), INSTANT, "TIMESTAMPTZ_NS"),
        (pyarrow.time64("ns"), "TIME", "TIME_NS"),
    ],
)
def test_nanoseconds_are_kept_only_where_there_are_any(take, arrow, usual, finer):
    whole, fine = (pyarrow.table({"v": pyarrow.array([value], arrow)}) for value in (1000, 1))
    assert take(whole).columns == {"v": usual}
    assert take(whole, fine, whole).columns == {"v": finer}


def test_nanoseconds_are_read_from_text(take):
    result = take(column("2026-01-01T01:00:00+01:00"), column("2026-01-01T00:00:00.123456789Z"))
    assert result.select("CAST(v AS VARCHAR)") == [("2026-01-01 00:00:00+00",), ("2026-01-01 00:00:00.123456789+00",)]


def test_polars_and_streams_are_frames(take):
    stream = pyarrow.table({"v": ["b"]}).to_reader()
    assert take(polars.DataFrame({"v": ["a"]}, schema={"v": polars.Enum(["a"])}), stream).values == ["a", "b"]


def test_rows_keep_their_lines_across_blocks_of_a_large_file(take):
    result = take("n,t\n" + '1,"a\nb"\n' * 150_000 + "x,c\n", columns={"n": "int"})
    rejects = f"(SELECT * FROM {result.reading.rows} WHERE _load_problem IS NOT NULL)"
    assert result.engine.query(f"SELECT _load_line FROM {result.reading.locate(rejects)}") == [(300_002,)]


def test_a_json_number_just_too_long_for_a_double_is_exact(take):
    assert take('{"v": 9929657782579915e-15}', suffix="jsonl").values == [Decimal("9.929657782579915")]
