import pytest

SOURCE = {
    "tables/ods/t.yml": "{from: 'in/{date}.csv', key: id}",
    "in/2026-01-01.csv": "id,g,n\n1,a,10\n2,a,20\n3,b,30\n",
}


def sql(header, query):
    return f"/*---\n{header}\n---*/\n{query}"


@pytest.mark.core
def test_only_the_rows_that_change_are_written(project):
    project.run({**SOURCE, "tables/dm/g.sql": "select g, sum(n) as n from ods.t group by g"})
    load = project.run({"in/2026-01-02.csv": "id,g,n\n1,a,15\n2,a,15\n3,b,31\n"}, force_incremental=True)["dm.g"]
    assert load.strategy == "incremental"
    assert project.rows("select g, n, _load_id from dm.g") == [("a", 30, 2), ("b", 31, load.load)]


def test_a_changed_query_keeps_surrogates_and_reaches_readers(project):
    header = "{key: id, surrogate: sk}"
    project.run(
        {**SOURCE, "tables/dm/a.sql": sql(header, "select id, g from ods.t"), "tables/dm/b.sql": "select * from dm.a"}
    )
    before = project.rows("select id, sk from dm.a")
    project.run({"tables/dm/a.sql": sql(header, "select id, n / 4.0 as g, n from ods.t")})
    assert project.rows("select id, sk from dm.b") == before
    assert project.rows("select g, n from dm.b") == [(2.5, 10), (5, 20), (7.5, 30)]


def test_a_key_that_comes_twice_holds_also_when_refreshing_in_part(project):
    project.run({**SOURCE, "tables/dm/a.sql": sql("key: n", "select n, id from ods.t")})
    held = project.run({"in/2026-01-02.csv": "id,g,n\n1,a,10\n2,a,20\n3,b,10\n"}, force_incremental=True, exit_code=1)
    assert "same key" in held["dm.a"].message


@pytest.mark.core
def test_a_discarded_result_is_made_up_for_by_the_next(project):
    project.run({**SOURCE, "tables/dm/a.sql": sql("checks: [assert: n > 0]", "select id, n from ods.t")})
    project.run({"in/2026-01-02.csv": "id,g,n\n1,a,-1\n2,a,21\n3,b,30\n"}, exit_code=1)
    project.run(discard="dm.a")
    project.run({"in/2026-01-03.csv": "id,g,n\n1,a,11\n2,a,21\n3,b,30\n"}, force_incremental=True)
    assert project.rows("select n from dm.a") == [(11,), (21,), (30,)]


@pytest.mark.core
def test_an_upsert_of_a_query_accumulates(project):
    project.run({**SOURCE, "tables/dm/a.sql": sql("{kind: upsert, key: id, mutable: n}", "select id, g, n from ods.t")})
    project.run({"in/2026-01-02.csv": "id,g,n\n2,z,21\n3,b,30\n4,c,40\n"})
    assert project.rows("select id, g, n from dm.a") == [(1, "a", 10), (2, "a", 21), (3, "b", 30), (4, "c", 40)]
    (verified,) = project.warehouse.verify()
    assert (verified.status, verified.examples) == (
        "frozen",
        [{"row": "id = 2", "column": "g", "stored": "a", "fresh": "z", "frozen": True}],
    )


def test_declared_types_of_a_query_never_round(project):
    project.run(
        {**SOURCE, "tables/dm/a.sql": sql("{columns: {q: int}, max_rejects: 2}", "select n / 4.0 as q from ods.t")}
    )
    assert project.rows("select q from dm.a") == [(5,)]


@pytest.mark.only("duckdb")
def test_a_column_of_only_nulls_fits_any_use(project):
    project.write({**SOURCE, "in/2026-01-01.csv": "id,n\n1,\n"})
    project.run({"tables/dm/a.sql": "select coalesce(sum(n), 0) as total from ods.t"})
    project.run({"in/2026-01-02.csv": "id,n\n1,2.5\n"})
    assert project.rows("select total from dm.a") == [(2.5,)]


@pytest.mark.core
def test_views_follow_their_query_and_users_views_survive(project):
    project.run({**SOURCE, "tables/ods/v.sql": sql("kind: view", "select * from ods.t where n > 10")})
    project.by_hand("create view ods.mine as select id from ods.t")
    project.run({"in/2026-01-02.csv": "id,g,n,more\n1,a,11,x\n", "tables/dm/a.sql": "select * from ods.v"})
    assert project.rows("select * from ods.v") == [(1, "a", 11, "x")]
    assert project.rows("select * from ods.mine") == [(1,)]
    project.run({"tables/ods/v.sql": "select id from ods.t"})
    project.run({"tables/ods/v.sql": sql("kind: view", "select -id as id from ods.t")})
    assert project.rows("select id from dm.a") == [(-1,)]


def test_an_outside_table_is_read_at_every_run_and_must_not_go_empty(project):
    project.by_hand("create schema erp", "create table erp.rates as select 1 as rate")
    project.run({"tables/dm/a.sql": "select rate from erp.rates"})
    project.by_hand("drop table erp.rates", "create table erp.rates as select 2 as rate")
    project.run()
    project.by_hand("delete from erp.rates where rate = 2")
    assert "erp.rates is empty" in project.run(exit_code=1)["dm.a"].message
    assert project.rows("select rate from dm.a") == [(2,)]


@pytest.mark.only("duckdb")
def test_sql_that_cannot_be_parsed_runs_given_its_inputs(project):
    query = "select id from ods.t where id ^@@ 1 1"
    project.write({**SOURCE, "tables/dm/a.sql": query})
    assert project.command("run").exit_code == 2
    project.run({"tables/dm/a.sql": sql("depends_on: ods.t", "summarize select n from ods.t")})
    project.run({"in/2026-01-02.csv": "id,g,n\n1,a,99\n"})
    assert project.rows("select max from dm.a") == [("99",)]


@pytest.mark.parametrize("header", ["key: id", "description: no key", "{kind: history, key: id}"])
def test_verify_finds_a_row_that_was_edited_by_hand(project, header):
    query = project.spelled("select id, cast(n as float8) / 3 as third from ods.t")
    project.run({**SOURCE, "tables/dm/a.sql": sql(header, query)})
    assert project.command("verify").exit_code == 0
    project.by_hand("update dm.a set third = 0 where id = 2")
    result = project.command("verify")
    assert result.exit_code == 1
    assert "id = 2" in result.output


def test_select_takes_readers_and_inputs(project):
    project.write(
        {
            **SOURCE,
            "tables/dm/a.sql": "select * from ods.t",
            "tables/dm/b.sql": "select * from dm.a",
            "tables/dm/c.sql": "select * from ods.t",
        }
    )
    assert [load.status for load in project.run(select="dm.a").loads] == ["waiting"]
    assert [load.table for load in project.run(select="+dm.a").loads] == ["ods.t", "dm.a"]
    assert [load.table for load in project.run(select="dm.a+").loads] == ["dm.a", "dm.b"]


@pytest.mark.only("duckdb")
def test_plan_says_what_and_why_and_writes_nothing(project):
    marts = {
        "tables/dm/g.sql": "select g, sum(n) as n from ods.t group by g",
        "tables/dm/now.sql": "select now() as t from ods.t",
    }
    project.write({**SOURCE, **marts})
    assert [each.action for each in project.warehouse.plan(sql=True)] == ["load"] * 3
    assert not (project.root / "warehouse.duckdb").exists()
    project.run()
    project.write({"in/2026-01-02.csv": "id,g,n\n1,a,11\n"})
    stored = (project.root / "warehouse.duckdb").read_bytes()
    plans = {each.table: each for each in project.warehouse.plan(sql=True)}
    assert {name: (each.action, each.strategy) for name, each in plans.items()} == {
        "ods.t": ("load", "full"),
        "dm.g": ("refresh", "incremental"),
        "dm.now": ("load", "full"),
    }
    assert plans["ods.t"].deliveries == ["in/2026-01-02.csv"]
    assert "now()" in plans["dm.now"].strategy_reason
    assert all(each.sql and "would stop" not in each.sql[-1] for each in plans.values())
    assert (project.root / "warehouse.duckdb").read_bytes() == stored


def test_a_row_that_a_reference_rejected_returns_with_its_parent(project):
    query = sql("checks: [{references: {g: ods.g.g}, else: reject}]", "select id, g from ods.t")
    project.run({**SOURCE, "tables/ods/g.yml": "from: g.csv", "g.csv": "g\na\n", "tables/dm/a.sql": query})
    project.run({"g.csv": "g\na\nb\n"})
    assert project.rows("select id from dm.a") == [(1,), (2,), (3,)]


@pytest.mark.core
def test_a_calendar_has_a_row_for_each_day(project):
    project.run({"tables/dds/days.yml": "{kind: calendar, start: 2026-01-02, end: 2026-01-03}"})
    project.run({"tables/dds/days.yml": "{kind: calendar, start: 2026-01-02, end: 2026-01-04}"})
    assert project.rows("select date_key, day_name, is_weekend from dds.days") == [
        (20260102, "Friday", False),
        (20260103, "Saturday", True),
        (20260104, "Sunday", True),
    ]
