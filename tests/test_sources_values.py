"""Values arrive exactly, and the same by a snapshot as by a stream."""

from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

ID = "123e4567-e89b-12d3-a456-426655440000"
WIDE = "123456789012345678901234567890.123456789012345678901234567890"
AWKWARD = 'a,"b"\r\n\\N é 😀 '

# The type, a value as the source takes it, and what the warehouse has. Of a tuple, that is the value's text.
POSTGRES = [
    ("int8", "-9223372036854775808", -(2**63)),
    ("numeric(38,10)", "-1234567890123456789012345678.0000000001", Decimal("-1234567890123456789012345678.0000000001")),
    ("numeric", "0.10000000000000000000001", Decimal("0.10000000000000000000001")),
    ("numeric", WIDE, WIDE),
    ("numeric(60,30)", WIDE, WIDE),
    ("float8", "0.30000000000000004", 0.1 + 0.2),
    ("float4", "-Infinity", float("-inf")),
    ("bool", "false", False),
    ("text", AWKWARD, AWKWARD),
    ("text", "", ""),
    ("varchar(5)", "007", "007"),
    ("char(3)", "a", "a  "),
    ("bytea", r"\x00ff5c", b"\x00\xff\\"),
    ("bytea", "", b""),
    ("uuid", ID, UUID(ID)),
    ("jsonb", '{"a": [1.10, 12345678901234567890123]}', ('{"a": [1.10, 12345678901234567890123]}',)),
    ("json", "null", ("null",)),
    ("date", "infinity", ("infinity",)),
    ("date", "0044-03-15 BC", ("0044-03-15 BC",)),
    ("timestamp(6)", "2026-01-31 23:59:59.999999", ("2026-01-31 23:59:59.999999",)),
    ("timestamptz", "2026-01-01 02:00:00+02", ("2026-01-01 00:00:00+00",)),
    ("timestamptz", "-infinity", ("-infinity",)),
    ("time", "09:00:00.5", time(9, 0, 0, 500_000)),
    ("timetz", "09:00:00+05:30", ("09:00:00+05:30",)),
    ("interval", "-3 days +04:05:06.000001", timedelta(-3, 14706, 1)),
    ("int4[]", "{1,NULL,3}", [1, None, 3]),
    ("int4[]", "{}", []),
    ("text[]", r'{"a,b","NULL",NULL,"","q\"\\",x}', ["a,b", "NULL", None, "", 'q"\\', "x"]),
    ("date[]", "{2026-01-01}", [date(2026, 1, 1)]),
    ("int4[]", "{{1,2},{3,4}}", "{{1,2},{3,4}}"),
    ("int4[]", "[0:1]={1,2}", "[0:1]={1,2}"),
    ("int4range", "[1,5]", "[1,6)"),
    ("point", "(0.1,-2)", "(0.1,-2)"),
    ("inet", "10.0.0.1", "10.0.0.1"),
    ("bit(3)", "010", "010"),
]
MYSQL = [
    ("bigint unsigned", 2**64 - 1, 2**64 - 1),
    ("year", 2026, 2026),
    ("year", 0, 0),
    ("tinyint", -128, -128),
    ("mediumint", -5, -5),
    ("int unsigned zerofill", 42, 42),
    ("decimal(38,10)", "-1234567890123456789012345678.0000000001", Decimal("-1234567890123456789012345678.0000000001")),
    ("decimal(5,5)", "-0.00001", Decimal("-0.00001")),
    ("decimal(7,0) unsigned", "9999999", 9999999),
    ("decimal(65,30)", WIDE, WIDE),
    ("double", "0.30000000000000004", 0.1 + 0.2),
    ("float", "1234567", 1234567.0),
    ("bit(10)", 513, 513),
    ("text", AWKWARD, AWKWARD),
    ("varchar(300)", "", ""),
    ("char(5) character set latin1", "€é", "€é"),
    ("binary(3)", b"\xff", b"\xff\0\0"),
    ("blob", b"\x00\xff\\", b"\x00\xff\\"),
    ("varbinary(3)", b"", b""),
    ("enum('a', 'é')", "é", "é"),
    ("set('b', 'a')", "a,b", "b,a"),
    ("set('a')", "", ""),
    ("json", '{"a": [1.5, "é"], "bb": null}', ('{"a": [1.5, "é"], "bb": null}',)),
    ("date", "0000-00-00", ("-infinity",)),
    ("date", "2026-01-31", date(2026, 1, 31)),
    ("datetime(3)", "0000-00-00 00:00:00", ("-infinity",)),
    ("datetime(5)", "9999-12-31 23:59:59.00001", ("9999-12-31 23:59:59.00001",)),
    ("timestamp(6) null", "2026-01-01 00:00:00.25", ("2026-01-01 00:00:00.25+00",)),
    ("timestamp null", "0000-00-00 00:00:00", ("-infinity",)),
    ("time(1)", "-838:59:58.5", -timedelta(hours=838, minutes=59, seconds=58.5)),
    ("time(6)", "-00:00:00.000001", -timedelta(microseconds=1)),
]
MARIADB = [("uuid", ID, ID), ("inet6", "2001:db8::1", "2001:db8::1")]


@pytest.mark.only("duckdb", "postgres")
def test_every_type(project, source):
    cases = POSTGRES if source.is_postgres else MYSQL + MARIADB * ("MariaDB" in source("select version()")[0][0])
    source(*([] if source.is_postgres else ["set sql_mode = '', time_zone = '+00:00'"]), "select 1")
    source(f"create table t (id int primary key, {', '.join(f'c{n} {case[0]}' for n, case in enumerate(cases))})")

    def insert(id_):
        with source.connection.cursor() as cursor:
            cursor.execute(f"insert into t values ({id_}{', %s' * len(cases)})", [case[1] for case in cases])
        source(f"insert into t (id) values (-{id_})")

    insert(1)
    project.run({"tables/ods/t.yml": "from: {connection: shop, table: t, cdc: true}\nkey: id"})
    insert(2)
    assert project.run()["ods.t"].warnings == []
    for number, (type_, _, expected) in enumerate(cases):
        value = f"replace(cast(c{number} as text), '(BC)', 'BC')" if isinstance(expected, tuple) else f"c{number}"
        wanted = expected[0] if isinstance(expected, tuple) else expected
        found = [row["v"] for row in project.warehouse.query(f"select {value} as v from ods.t order by id")]
        assert found == [None, None, wanted, wanted], type_
    assert project.run(reread="ods.t")["ods.t"].status == "unchanged"


def test_a_value_that_its_type_cannot_hold_is_a_reject_unless_the_column_is_text(project, source):
    type_, value = ("numeric(5, 2)", "NaN") if source.is_postgres else ("date", "2026-00-10")
    source(*([] if source.is_postgres else ["set sql_mode = ''"]), f"create table t (id int, v {type_})")
    source(f"insert into t values (1, null), (2, '{value}')")
    result = project.run({"tables/ods/t.yml": "from: {connection: shop, table: t}"}, exit_code=1)
    assert f"v: '{value}' does not fit" in result["ods.t"].message
    project.run({"tables/ods/t.yml": "from: {connection: shop, table: t}\ncolumns: {v: text}"})
    assert project.rows("select id, v from ods.t") == [(1, None), (2, value)]


@pytest.mark.also_clickhouse
@pytest.mark.but("duckdb", "postgres")
def test_an_endless_date_holds_the_load_of_an_engine_that_has_none_unless_the_column_is_text(project, source):
    value = "-infinity" if source.is_postgres else "0000-00-00"
    source(*([] if source.is_postgres else ["set sql_mode = ''"]), "create table t (id int, born date)")
    source(f"insert into t values (1, '{value}')")
    result = project.run({"tables/ods/t.yml": "from: {connection: shop, table: t}"}, exit_code=1)
    assert "born: -infinity lies outside the years 1 to 9999" in result["ods.t"].message
    project.run({"tables/ods/t.yml": "from: {connection: shop, table: t}\ncolumns: {born: text}"})
    assert project.rows("select id, born from ods.t") == [(1, value)]
