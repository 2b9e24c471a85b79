"""An erased key is in no table of the warehouse, and never comes back."""

from contextlib import closing
from hashlib import sha256
from unittest.mock import Mock

import pytest

from loadstone import engines
from loadstone.engines.duckdb import DuckDB
from loadstone.intake.erased import digest
from loadstone.model.errors import ProjectError

CUSTOMERS = "{from: 'c/{date}.csv', delivers: snapshots, kind: history, key: id, surrogate: sk, max_rejects: 3%s}"
ANN, BOB = 4242424, 2


def mentions(project, *texts):
    """The tables that have any of some texts, in any column and letter case."""
    with closing(engines.connect(project.url, project.root, "UTC", "1GiB", True, lambda: None)) as engine:
        ours = [name for name in engine.tables() if name.startswith(("_loadstone.", "ods.", "dds.", "dm."))]
        contents = {name: str(engine.query('SELECT * FROM "{}"."{}"'.format(*name.split(".")))) for name in ours}
    return sorted(name for name, content in contents.items() if any(text in content.lower() for text in texts))


def query(header, sql):
    return f"/*---\n{{{header}}}\n---*/ {sql}"


def dump(ann, bob="bob@x"):
    return "id,email,age\n" + f"{ANN},{ann},30\n" * bool(ann) + f"{BOB},{bob},40\n"


def erase(project, table, where, exit_code=0, **options):
    result = project.warehouse.erase(table, where, **options)
    assert result.exit_code == exit_code, result.loads[-1].message
    return result


def test_the_values_leave_every_reader_and_its_past(project):
    lookup = "lookups: {email: {table: dds.c, by: {customer: id}, take: email, unknown: nobody}}"
    joined = "from ods.o as o left join dds.c as c on c.id = o.customer and c.is_current"
    files = {
        "loadstone.yml": "schedule: {cron: '0 0 * * *', start: 2026-01-01, catchup: true}",
        "tables/dds/c.yml": CUSTOMERS % ", columns: {age: integer}, checks: [{assert: email < 'z', else: warn}]",
        "tables/ods/o.yml": "{from: o.csv, key: n}",
        "tables/dm/current.sql": query("kind: view", "select id as who, email from dds.c where is_current"),
        "tables/dm/plain.sql": "select who, upper(email) as loud from dm.current",
        "tables/dm/all.sql": "select max(email) as last, count(*) as people from dds.c",
        "tables/dm/story.sql": query("kind: history, key: who", "select who, loud from dm.plain"),
        "tables/dm/mailing.sql": query("kind: upsert, key: email", "select email from dm.current"),
        "tables/dm/frozen.sql": query(f"kind: upsert, key: n, mutable: customer, {lookup}", "select * from ods.o"),
        "tables/dm/joined.sql": query("kind: history, key: n", f"select o.n as n, o.customer, c.email {joined}"),
        "tables/dm/daily.sql": "select who, email, :start as since from dm.current",
        "o.csv": f"n,customer\n1,{ANN}\n2,{BOB}\n",
        "c/2026-01-01.csv": dump("zed1@x"),
    }
    first = max(load.load for load in project.run(files, at="2026-01-02").loads)
    project.run({"c/2026-01-02.csv": dump("zed2@x") + f"{ANN},zed3@x,old\nbad,zed2@x\n9,joe@x,old\n"}, at="2026-01-03")
    project.warehouse.repair("dm.frozen", "email = 'zed1@x'", at="2026-01-03 01:00")
    project.run(
        {"tables/dds/c.yml": CUSTOMERS % ", columns: {age: integer}, open_end: 2200-01-01"},
        at="2026-01-03 02:00",
    )
    project.run({"c/2026-01-03.csv": dump("zed4@x") + f"{ANN},zed5@x,old\n" * 4}, at="2026-01-03 03:00", exit_code=1)
    before = mentions(project, "zed")

    tried = erase(project, "dds.c", "email = 'zed1@x'", dry_run=True, at="2026-01-03 04:00")
    assert "zed1@x" in str(tried.previews) and mentions(project, "zed") == before
    result = erase(project, "dds.c", "email = 'zed1@x'", at="2026-01-03 04:00")
    assert "the files c/{date}.csv" in result.loads[0].warnings[-1]
    assert mentions(project, "zed") == []
    # Her order was not erased, and still has her number.
    assert [name for name in mentions(project, str(ANN)) if "frozen" not in name and "joined" not in name] == ["ods.o"]
    assert project.rows("select reason from _loadstone.rejects") == [("age: 'old' does not fit integer",)]

    assert project.run(at="2026-01-04")["dds.c"].filtered == 5
    assert mentions(project, "zed") == []
    assert project.rows("select n, email from dm.frozen") == [(1, "nobody"), (2, "bob@x")]
    assert project.rows("select distinct n, email from dm.joined") == [(1, None), (2, "bob@x")]
    assert project.rows("select email from dm.daily union all select email from dm.mailing") == [("bob@x",)] * 4
    assert project.warehouse.query("select who, loud from dm.plain", as_of=first) == [{"who": BOB, "loud": "BOB@X"}]
    assert {each.status for each in project.warehouse.verify()} == {"equal", "skipped"}


def test_a_key_stays_away_through_undo_a_correction_and_a_wider_type(project):
    declared = "{from: 'c/{date}.csv', kind: upsert, key: [id, day], deleted: age = 0%s}"
    header = "id,day,email,age\n"
    project.run(
        {
            "tables/dds/c.yml": declared % "",
            "c/2026-01-01.csv": f"{header}7,2026-01-01,zed1@x,1\n2,2026-01-01,bob@x,1\n",
        }
    )
    deletion = project.run({"c/2026-01-02.csv": f"{header}7,2026-01-01,zed2@x,0\n"})["dds.c"].load
    erasure = erase(project, "dds.c", "email = 'zed1@x'")["dds.c"].load
    with pytest.raises(ProjectError, match="cannot be undone"):
        project.warehouse.undo(erasure)
    project.warehouse.undo(deletion)
    rows = "7.00,2026-01-01 00:00:00,zed3@x,1\n7.50,2026-01-01 00:00:00,joe@x,1\n2,2026-01-01 00:00:00,bob@x,1\n"
    assert project.run({"c/2026-01-01.csv": header + rows})["dds.c"].filtered == 1
    assert project.rows("select email from dds.c") == [("bob@x",), ("joe@x",)]
    assert mentions(project, "zed") == []
    with pytest.raises(ProjectError, match="No row"):
        erase(project, "dds.c", "email is null or id = 7")


def test_a_query_loses_a_key_that_its_input_still_has(project):
    both = "select 'c' as sort, id, email from ods.c union all select 's', id, email from ods.s"
    files = {
        "tables/ods/raw.yml": "{from: c.csv, key: id}",
        "tables/ods/s.yml": "{from: s.csv, key: id}",
        "tables/ods/c.sql": query("key: id", "select id, email from ods.raw"),
        "tables/dm/parties.sql": query("kind: history, key: [sort, id]", both),
        "c.csv": dump("zed1@x"),
        "s.csv": dump("supplier@x"),
    }
    project.run(files, at="2026-01-01")
    assert "ods.raw" in erase(project, "ods.c", f"id = {ANN}", at="2026-01-02").loads[0].warnings[-1]
    project.run({"c.csv": dump("zed2@x", "bob2@x")}, force_incremental=True, at="2026-01-03")
    assert [name for name in mentions(project, "zed") if "raw" not in name] == []
    assert project.rows(f"select sort, valid_from from dm.parties where id = {ANN}") == [("s", "2026-01-01")]
    assert {each.status for each in project.warehouse.verify()} == {"equal"}


def test_a_table_with_no_key_is_erased_by_the_columns_of_the_condition(project):
    project.run({"tables/ods/e.yml": "{from: 'c/{date}.csv', kind: append}", "c/2026-01-01.csv": dump("zed1@x")})
    assert project.command("erase", "ods.e", "--where", f"id = {ANN}").exit_code == 0
    project.run({"c/2026-01-02.csv": dump("zed2@x")})
    assert project.rows("select email from ods.e") == [("bob@x",)] * 2
    assert mentions(project, "zed", str(ANN)) == []


def test_a_reader_with_no_key_loses_the_versions_that_it_saw_while_they_were_open(project):
    files = {"tables/dds/c.yml": CUSTOMERS % "", "tables/dm/ends.sql": "select email, valid_to, is_current from dds.c"}
    first = project.run(files | {"c/2026-01-01.csv": dump("zed1@x", "home@x")})["dm.ends"].load
    project.run({"c/2026-01-02.csv": dump("home@x")})
    project.run({"tables/dds/c.yml": CUSTOMERS % ", open_end: 2200-01-01"})
    erase(project, "dds.c", f"id = {ANN}")
    assert mentions(project, "zed") == []
    # Bob had this address before she did.
    assert project.warehouse.query("select email from dm.ends", as_of=first) == [{"email": "home@x"}]


def test_nothing_changes_unless_all_can(project, monkeypatch):
    files = {
        "tables/dds/c.yml": CUSTOMERS % "",
        "tables/dm/loud.sql": query("kind: upsert, key: loud", "select upper(email) as loud from dds.c"),
        "tables/dm/edited.sql": "select id, email from dds.c",
        "c/2026-01-01.csv": dump("zed1@x"),
    }
    project.run(files)
    project.run({"tables/dm/edited.sql": "select 1 as id"})
    before = mentions(project, "zed")
    assert "--accept dm.loud" in erase(project, "dds.c", f"id = {ANN}", exit_code=1)["dm.loud"].message
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("loadstone.run.erase.forget", Mock(side_effect=KeyboardInterrupt))
        erase(project, "dds.c", f"id = {ANN}", accept="dm.loud")
    assert mentions(project, "zed") == before

    erase(project, "dm.loud", "loud like 'ZED%'")
    erase(project, "dds.c", f"id = {ANN}", accept="dm.loud")
    assert mentions(project, "zed") == []


def test_a_cursor_brings_neither_the_rows_nor_the_deletion_of_an_erased_key(project, source):
    source(
        "create table t (id int, email varchar(9), n int)", f"insert into t values ({ANN}, 'zed1@x', 1), (2, 'b', 2)"
    )
    declared = "{from: {connection: shop, table: t, cursor: n}, key: id, checks: [assert: n < 9]}"
    project.run({"tables/dds/c.yml": declared})
    erase(project, "dds.c", f"id = {ANN}")
    project.run(reread="dds.c")
    source("update t set n = n + 10")
    project.run(exit_code=1)
    assert project.run(discard="dds.c")["dds.c"].rejected == 1
    assert mentions(project, "zed", str(ANN)) == []


def test_a_digest_is_the_same_in_every_version():
    row = "SELECT 7.50 AS n, TIMESTAMPTZ '2026-01-01 00:00:00+09' AS t, 'é' AS s, NULL AS e"
    key = {"n": "DECIMAL(18,2)", "t": "TIMESTAMP WITH TIME ZONE", "s": "VARCHAR", "e": "BIGINT"}
    with closing(DuckDB.open(None, "Asia/Tokyo")) as edge:
        (found,) = edge.one(f"SELECT {digest('salt', key)} FROM ({row})")
    assert found == sha256("salt3:7.510:2026-01-012:é-".encode()).hexdigest()
