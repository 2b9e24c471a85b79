"""`cdc: true`."""

import shutil
from contextlib import closing
from random import Random

import pytest
import servers

ROWS = "select id, name from ods.t"
LARGE = Random(0).randbytes(10_000).hex()


def follow(project, source, keys="", columns=""):
    source(f"create table t (id int primary key, name varchar(20){columns})")
    source("insert into t (id, name) values (1, 'a'), (2, 'b')")
    project.write({"tables/ods/t.yml": f"from: {{connection: shop, table: t, cdc: true}}\nkey: id\n{keys}"})


def story(project, id_, column="name"):
    """A key's versions in order, with None for a time in which it was gone."""
    found = project.warehouse.query(f"select * from ods.t where id = {id_} order by valid_from")
    told = []
    for version, following in zip(found, [*found[1:], {"valid_from": None}], strict=True):
        told += [version[column], *([None] if version["valid_to"] != following["valid_from"] else [])]
    return told


def test_inserts_updates_deletes_and_key_changes(project, source):
    follow(project, source)
    project.run()
    source(
        "insert into t values (3, 'c'), (4, '')",
        "update t set name = 'x,\"y\"' where id = 3",
        "update t set id = 10 where id = 1",
        "delete from t where id = 2",
        *("begin", "insert into t values (5, 'never')", "rollback"),
    )
    load = project.run()["ods.t"]
    assert project.rows(ROWS) == [(3, 'x,"y"'), (4, ""), (10, "a")]
    assert (load.inserted, load.deleted, load.strategy, load.warnings) == (3, 2, "incremental", [])
    assert project.run()["ods.t"].status == "unchanged"
    source("insert into t values (2, 'b')")
    assert project.run()["ods.t"].read == 1
    assert project.rows("select count(*) from _loadstone.deliveries") == [(3,)]
    assert project.columns("ods.t") == ["id", "name"]


def test_a_history_has_a_version_for_each_commit(project, source):
    follow(project, source, "kind: history")
    project.run()
    source("update t set name = 'a2' where id = 1")
    source("begin", "update t set name = 'unseen' where id = 1", "update t set name = 'a3' where id = 1", "commit")
    source("truncate table t", "insert into t values (1, 'a4')")
    project.run()
    assert (story(project, 1), story(project, 2)) == (["a", "a2", "a3", None, "a4"], ["b", None])
    assert project.run(reread="ods.t")["ods.t"].status == "unchanged"
    assert project.columns("ods.t") == ["id", "name", "valid_from", "valid_to", "is_current"]


@pytest.mark.parametrize("kind", ["upsert", "history"])
def test_an_added_column_has_its_default_in_rows_that_did_not_change(project, source, kind):
    follow(project, source, f"kind: {kind}")
    project.run()
    source("update t set name = 'a2' where id = 1", "alter table t add column size int default 7")
    source("insert into t values (3, 'c', 8)")
    project.run()
    current = "select id, name, size from ods.t" + " where is_current" * (kind == "history")
    assert project.rows(current) == [(1, "a2", 7), (2, "b", 7), (3, "c", 8)]


def test_a_row_that_stops_meeting_where_is_deleted(project, source):
    follow(project, source, "where: name <> 'hidden'")
    project.run()
    source("update t set name = 'hidden' where id = 1", "delete from t where id = 2")
    source("insert into t values (3, 'hidden'), (4, 'd'), (5, 'e')", "update t set name = 'hidden' where id = 4")
    assert project.run()["ods.t"].filtered == 1
    assert project.rows(ROWS) == [(5, "e")]


@pytest.mark.only("from_postgres")
@pytest.mark.parametrize(
    "keys", ["", "kind: history", "where: name <> 'b'", "kind: history\ncomputed: {body: body || ''}"]
)
def test_large_values_that_an_update_leaves_alone(project, source, keys):
    follow(project, source, keys, ", body text")
    source(f"update t set body = '{LARGE}' || id")
    project.run()
    source(
        "update t set name = 'z' where id = 2",
        "update t set id = 3 where id = 1",
        f"insert into t values (1, 'new', '{LARGE}n')",
        "update t set name = 'c' where id in (1, 3)",
        f"update t set body = '{LARGE}m' where id = 2",
        "update t set name = 'y' where id = 2",
    )
    load = project.run()["ods.t"]
    current = "select id, name, body from ods.t" + " where is_current" * ("history" in keys)
    assert project.rows(current) == sorted(source("select * from t"))
    assert bool(load.warnings) == ("where" in keys or "computed" in keys)
    if keys == "kind: history":
        assert [body[-1] for body in story(project, 2, "body")] == ["2", "2", "m", "m"]


@pytest.mark.only("duckdb", "postgres")
def test_a_position_is_kept_until_its_changes_are_published(project, source):
    follow(project, source)
    project.run({"tables/dm/few.sql": "/*---\nchecks: [{assert: n < 3}]\n---*/\nselect count(*) as n from ods.t"})
    source("insert into t values (3, 'c')")
    project.run(atomic=True, exit_code=1)
    assert project.rows(ROWS) == [(1, "a"), (2, "b")]
    project.run(select="ods.t")
    assert project.rows(ROWS) == [(1, "a"), (2, "b"), (3, "c")]


@pytest.mark.only("duckdb")
def test_a_transaction_that_is_open_during_a_run_comes_with_the_next(project, source):
    follow(project, source)
    project.run()
    with closing(servers.Session(source.url)) as slow:
        slow(*["set synchronous_commit = off"] * source.is_postgres, "begin", "insert into t values (3, 'slow')")
        source("insert into t values (4, 'quick')")
        assert project.run()["ods.t"].read == 1
        slow("commit")
    assert project.run()["ods.t"].read == 1
    assert project.rows(ROWS) == sorted(source("select * from t"))


@pytest.mark.only("duckdb")
def test_a_lost_log_is_told_with_its_cure(project, source):
    follow(project, source)
    project.run()
    source("delete from t where id = 1")
    if source.is_postgres:
        assert "Dropped the replication slot" in project.command("release", "ods.t").output
        assert source("select * from pg_publication") == []
    else:
        source("flush binary logs")
        while len(logs := source("show binary logs")) > 1:
            source(f"purge binary logs to '{logs[-1][0]}'")
    assert "--reread ods.t" in project.run(exit_code=3)["ods.t"].message
    project.run(reread="ods.t")
    source("insert into t values (3, 'c')", *["flush binary logs"] * (not source.is_postgres))
    source("insert into t values (4, 'd')")
    project.run()
    assert project.rows(ROWS) == [(2, "b"), (3, "c"), (4, "d")]


@pytest.mark.only("duckdb", "from_postgres")
def test_a_slot_is_shown_and_let_go_of_even_by_an_idle_table(project, source):
    follow(project, source)
    project.warehouse.plan(sql=True)
    assert source("select * from pg_publication") == []
    project.run()
    source("create table busy as select generate_series(1, 100000)")
    assert project.warehouse.status()[0].slot_bytes > 2**20
    assert "MiB of log held back" in project.command("status").output
    ((written,),) = source("select pg_current_wal_lsn()")
    project.run()
    assert source(f"select confirmed_flush_lsn >= '{written}' from pg_replication_slots") == [(True,)]

    project.write({"tables/ods/t.yml": None})
    assert [(each.table, each.status) for each in project.warehouse.status()] == [("ods.t", "undeclared")]
    project.warehouse.release("ods.t")
    assert (project.warehouse.status(), source("select * from pg_replication_slots")) == ([], [])


@pytest.mark.only("duckdb", "from_postgres")
def test_a_warehouse_restored_from_a_backup_notices_the_gap(project, source):
    follow(project, source)
    project.run()
    shutil.copy(project.root / "warehouse.duckdb", project.root / "backup")
    source("insert into t values (3, 'c')")
    project.run()
    shutil.copy(project.root / "backup", project.root / "warehouse.duckdb")
    assert "has moved on" in project.run(exit_code=3)["ods.t"].message


@pytest.mark.only("duckdb", "from_postgres")
def test_partitions_that_are_written_and_truncated(project, source):
    source(
        "create table t (id int primary key, name text) partition by range (id)",
        "create table low partition of t for values from (0) to (10)",
        "create table high (name text, id int not null)",
        "alter table t attach partition high for values from (10) to (20)",
    )
    project.run({"tables/ods/t.yml": "from: {connection: shop, table: t, cdc: true}\nkey: id"})
    source("insert into t values (1, 'a'), (2, 'b'), (12, 'c')", "update t set id = 11 where id = 1")
    project.run()
    assert project.rows(ROWS) == [(2, "b"), (11, "a"), (12, "c")]
    source("truncate high")
    project.run()
    assert project.rows(ROWS) == [(2, "b")]


@pytest.mark.only("duckdb", "from_mysql")
@pytest.mark.parametrize(
    "statements",
    [
        ["delete from parents"],
        ["set binlog_format = statement", "update t set name = 'z'"],
        ["set binlog_row_image = minimal", "update t set name = 'z'"],
        ["xa start 'x'", "update t set name = 'z'", "xa end 'x'", "xa prepare 'x'", "xa rollback 'x'"],
    ],
    ids=["cascade", "statement", "minimal", "xa"],
)
def test_changes_that_the_binary_log_does_not_have_as_rows(project, source, statements):
    source("create table parents (id int primary key)", "insert into parents values (1)")
    follow(project, source, columns=", parent int, foreign key (parent) references parents (id) on delete cascade")
    source("update t set parent = 1 where id = 1")
    project.run()
    source(*statements)
    project.run()
    assert project.rows("select id, name, parent from ods.t") == sorted(source("select * from t"))


@pytest.mark.only("duckdb")
def test_a_missing_setting_is_told_with_its_cure(project, source):
    follow(project, source)
    if source.is_postgres:
        source("alter table t replica identity nothing")
        assert "REPLICA IDENTITY FULL" in project.run(exit_code=3)["ods.t"].message
        source("delete from t where id = 1", "alter table t replica identity full")
    else:
        source("set global binlog_row_metadata = minimal")
        message = project.warehouse.run()["ods.t"].message
        source("set global binlog_row_metadata = full", "delete from t where id = 1")
        assert "SET GLOBAL binlog_row_metadata = 'FULL'" in message
    project.run()
    source("update t set id = 3")
    project.run()
    assert project.rows(ROWS) == [(3, "b")]


@pytest.mark.servers
@pytest.mark.only("duckdb")
def test_a_server_that_keeps_no_logical_log(project):
    with servers.postgres({"fsync": "off"}) as url, closing(servers.Session(url)) as source:
        follow(project, source)
        result = project.run({"loadstone.yml": f"connections:\n  shop: {url}"}, exit_code=3)
    assert "ALTER SYSTEM SET wal_level = logical" in result["ods.t"].message
