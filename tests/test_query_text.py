from datetime import UTC, date, datetime, time, timedelta

import pytest

from loadstone.engines.duckdb import DuckDB
from loadstone.sql.query import Query, bind_scalar, columns_in

NOW = datetime(2026, 3, 1, 23, 30, tzinfo=UTC)
OTHERS = {"ods.orders": "(SELECT 2 AS id, {'city': 'Rome'} AS place)", "dds.orders": "(SELECT 2 AS id, 'y' AS note)"}


@pytest.fixture
def engine():
    engine = DuckDB.open(None, timezone="Europe/Oslo")
    engine.query("""CREATE SCHEMA ods; CREATE TABLE ods.orders AS SELECT 1 AS id, {'city': 'Oslo'} AS place;
        CREATE SCHEMA dds; CREATE TABLE dds.orders AS SELECT 1 AS id, 'x' AS note""")
    yield engine
    engine.close()


def read(text):
    return Query(text, "duckdb")


def test_tables_are_found_with_their_first_lines():
    query = read("""/*---
        key: id
        ---*/
        with recent as (from ODS."Orders"), plain as (select * from plain, recent)
        select * from plain, range(3), ods.orders
        where id in (select id from dds.customers); -- the end""")
    assert query.error is None
    assert query.tables == {"ods.orders": 4, "plain": 4, "dds.customers": 6}
    assert (query.line_of("ID"), query.line_of("key")) == (6, None)


@pytest.mark.parametrize(
    ("text", "line"),
    [("select 1,\nfrom where )", 2), ("select 1; select 2", 1), ("\ndrop table t", 2), ("", 1), ("select 'a", 1)],
)
def test_what_is_not_one_query_has_an_error_and_is_left_alone(text, line):
    query = read(text + ";")
    assert query.error[0] == line
    assert query.bind(OTHERS, NOW) == text


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("select now()", "it uses now()"),
        ("select current_date", "it uses current_date"),
        ("select age(born) from t", "it uses age()"),
        ("select 1 from t order by random()", "it uses random()"),
        ("from read_csv('a.csv')", "it reads from read_csv()"),
        ("from 'a.csv'", "it reads the file a.csv"),
        ("from t using sample 3", "it takes a sample"),
        ("select 'now()', now, today, age(a, b) from t, range(3), unnest([1])", None),
    ],
)
def test_volatility(text, why):
    assert read(text).volatile == why


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("select clock_timestamp()", "it uses clock_timestamp()"),
        ("select 'today'::date", "it uses 'today' as a time"),
        ("select 1 from t, lateral rates(day)", "it reads from rates()"),
        ("select 'today', 'now'::text from t, jsonb_each(j), lateral generate_series(1, n) g", None),
    ],
)
def test_volatility_in_postgres(text, why):
    assert Query(text, "postgres").volatile == why


def test_bound_columns_keep_the_names_that_postgres_gives_them(engine):
    text = "select now()::date, current_date - 1, localtimestamp(0), (select max(id) from ods.orders)"
    bound = Query(text, "postgres").bind(OTHERS, NOW)
    assert list(engine.describe(f"({bound})")) == ["now", "?column?", "localtimestamp", "max"]


def test_hidden_columns():
    assert read("select _load_ID, '_load_ts' from t").hidden == {"_load_id"}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("select id, orders.id, ods.orders.id from ods.orders; -- done", [(2, 2, 2)]),
        ("select orders.place.city, ods.orders.place.city from ods.orders", [("Rome", "Rome")]),
        ("select o.n, 7 // n, 7 / n from ods.orders o(n)", [(2, 3, 3.5)]),
        ("select o.id from o: ods.orders", [(2,)]),
        ("select dds.orders.id, note from ods.orders join dds.orders on ods.orders.id = dds.orders.id", [(2, "y")]),
        ("select orders.id from ods.orders union all select orders.id from dds.orders", [(2,), (2,)]),
        ("select id from ods.orders where exists (from dds.orders where orders.id = ods.orders.id)", [(2,)]),
        ("select (select max(id) from ods.orders), ods.orders.id + 1 from ods.orders", [(2, 3)]),
        ("with orders as (select id + 1 as id from ods.orders) select orders.id from orders", [(3,)]),
    ],
)
def test_bound_tables_answer_to_their_old_names(engine, text, rows):
    query = read(text)
    assert engine.query(query.bind(OTHERS, None)) == rows
    assert list(engine.describe(f"({query.bind(OTHERS, None)})")) == list(engine.describe(f"({query.bind({}, None)})"))


def test_the_clock_stands_at_the_time_of_the_run(engine):
    text = """select now(), current_timestamp, current_date, today() - 1, now()::date, localtimestamp, localtime,
        ago(interval 1 hour), age(date '2026-03-01'), current_date() as day"""
    bound = read(text).bind({}, NOW)
    local, today = datetime.fromisoformat("2026-03-02 00:30"), date(2026, 3, 2)
    assert engine.query(bound) == [
        (NOW, NOW, today, NOW.date(), today, local, time(0, 30), NOW - timedelta(hours=1), timedelta(days=1), today)
    ]
    assert engine.describe(f"({bound})") == engine.describe(f"({text})")
    assert engine.query(f"SELECT {bind_scalar('current_date - 1', 'duckdb', NOW)}") == [(NOW.date(),)]


@pytest.mark.parametrize(
    ("expression", "columns"),
    [
        ('Amount * "Rate" -- in euros', {"amount", "rate"}),
        ("place.city = comment", {"place", "comment"}),
        ("date_trunc(unit, created)", {"unit", "created"}),
        ("list_transform(xs, lambda x: x + step)", {"xs", "step"}),
        ("[x.a for x in xs if x.a > low]", {"xs", "low"}),
        ("code in (select name from ods.codes)", {"code"}),
        ("current_date > date '2026-01-01'", set()),
    ],
)
def test_columns_of_an_expression(expression, columns):
    assert columns_in(expression, "duckdb") == columns


@pytest.mark.parametrize("expression", ["a +", "a, b", "a b", "", "a; b", "'a"])
def test_a_broken_expression_is_refused(expression):
    with pytest.raises(ValueError, match=r"\w"):
        columns_in(expression, "duckdb")
