import json

import pytest

from loadstone import ProjectError
from loadstone.store import schema

DICTIONARY = "{from: 'c/{date}.csv', key: id}"
HISTORY = "/*---\n{kind: history, key: %s}\n---*/\nselect %s"
FROZEN = "/*---\n{kind: upsert, key: id, mutable: []}\n---*/\nselect id, v from %s"


def undo(project, load, **options):
    result = project.warehouse.undo(load, **options)
    assert result.exit_code == 0, result.loads[-1].message
    return result


class TestUndo:
    @pytest.mark.parametrize(
        ("keys", "left"),
        [("kind: append", [(1, "a")]), ("delivers: snapshots", [(1, "a")]), ("kind: upsert, key: id", [(1, "a")])],
    )
    @pytest.mark.core
    def test_a_correction_gives_way_to_what_it_replaced_though_the_file_is_gone(self, project, keys, left):
        project.run({"tables/ods/t.yml": f"{{from: 'in/{{date}}.csv', {keys}}}", "in/2026-01-01.csv": "id,v\n1,a\n"})
        bad = project.run({"in/2026-01-01.csv": "id,v,added\n2,b,x\n"})["ods.t"].load
        undone = undo(project, bad)["ods.t"].load
        assert project.run()["ods.t"].status == "unchanged"
        assert project.rows("select id, v from ods.t") == left
        undo(project, undone)
        assert project.rows("select id, v, added from ods.t") == [(2, "b", "x")]

    def test_an_undone_file_is_taken_again_once_it_changes(self, project):
        files = {"tables/ods/t.yml": "{from: 'in/*.csv', kind: append}", "in/a.csv": "n\n1\n"}
        undo(project, project.run(files)["ods.t"].load)
        project.run()
        assert project.rows("select n from ods.t") == []
        project.run({"in/a.csv": "n\n2\n"})
        assert project.rows("select n from ods.t") == [(2,)]

    def test_a_table_with_no_key_goes_back_to_its_last_snapshot(self, project):
        project.run(
            {"tables/ods/t.yml": "{from: 'in/{date}.csv', delivers: snapshots}", "in/2026-01-01.csv": "n\n1\n1\n"}
        )
        undo(project, project.run({"in/2026-01-02.csv": "n\n2\n"})["ods.t"].load)
        assert project.rows("select n from ods.t") == [(1,), (1,)]

    def test_snapshots_that_shared_a_load_go_and_come_back_together(self, project):
        files = {"tables/dds/t.yml": "{from: 'in/{date}.csv', kind: history, delivers: snapshots, key: id}"}
        project.run(files | {"in/2026-01-01.csv": "id,v\n1,a\n"})
        both = project.run({"in/2026-01-02.csv": "id,v\n1,b\n", "in/2026-01-04.csv": "id,v\n1,d\n"})["dds.t"].load
        project.run({"in/2026-01-03.csv": "id,v\n1,b\n", "in/2026-01-05.csv": "id,v\n1,d\n"})
        versions = "select valid_from, v from dds.t"
        whole = project.rows(versions)
        undone = undo(project, both)["dds.t"].load
        assert project.rows(versions) == [("2026-01-01", "a"), ("2026-01-03", "b"), ("2026-01-05", "d")]
        undo(project, undone)
        assert project.rows(versions) == whole

    def test_values_freeze_as_the_next_delivery_brought_them(self, project):
        project.write({"tables/ods/t.yml": "{from: 'in/*.csv', kind: upsert, key: id, mutable: [n]}"})
        loads = [project.run({f"in/{n}.csv": f"id,v,n\n1,v{n},{n}\n"})["ods.t"].load for n in (1, 2, 3)]
        undo(project, loads[0])
        assert project.rows("select v, n from ods.t") == [("v2", 3)]

    def test_a_history_of_undated_files_loses_only_the_undone_state(self, project):
        history = HISTORY % ("id", "id, v from ods.t")
        project.write({"tables/ods/t.yml": "{from: 'in/*.csv', kind: upsert, key: id}", "tables/dds/t.sql": history})
        days = {"01": "1,a\n2,a", "02": "1,wrong", "03": "2,b"}
        loads = [project.run({f"in/{d}.csv": f"id,v\n{rows}\n"}, at=f"2026-01-{d}") for d, rows in days.items()]
        undo(project, loads[1]["ods.t"].load)
        assert project.rows("select id, v, valid_from, valid_to from dds.t") == [
            (1, "a", "2026-01-01", None),
            (2, "a", "2026-01-01", "2026-01-03"),
            (2, "b", "2026-01-03", None),
        ]

    def test_frozen_surrogates_and_the_histories_below_follow(self, project):
        fact = "/*---\n{kind: upsert, key: o, mutable: [], lookups: {sk: {table: dds.c, by: id, at: day}}}\n---*/\n"
        project.write(
            {
                "tables/ods/c.yml": DICTIONARY,
                "tables/ods/o.yml": "{from: 'o/{date}.csv', kind: upsert, key: o}",
                "tables/dds/c.sql": HISTORY % ("id, surrogate: sk, unknown_row: true", "id, v from ods.c"),
                "tables/dds/fact.sql": fact + "select o, id, day from ods.o",
                "tables/dm/h.sql": HISTORY % ("o", "o, v from dds.fact join dds.c using (sk)"),
            }
        )
        loads = [
            project.run({f"c/{day}.csv": f"id,v\n1,{v}\n", f"o/{day}.csv": f"o,id,day\n{day[-1]},1,{day}\n"})
            for day, v in (("2026-01-01", "a"), ("2026-01-02", "wrong"), ("2026-01-03", "c"))
        ]
        undo(project, loads[1]["ods.c"].load)
        assert project.rows("select v, valid_from from dm.h") == [
            ("a", "2026-01-01"),
            ("a", "2026-01-02"),
            ("c", "2026-01-03"),
        ]
        assert {load.status for load in project.run().loads} == {"unchanged"}

    def test_a_mended_row_is_not_traced_to_the_undone_dump(self, project):
        project.write({"tables/ods/c.yml": DICTIONARY, "tables/dds/first.sql": FROZEN % "ods.c"})
        dumps = {"01": "2,a", "02": "1,wrong\n2,a", "03": "1,right\n2,a"}
        loads = [project.run({f"c/2026-01-{day}.csv": f"id,v\n{rows}\n"})["ods.c"].load for day, rows in dumps.items()]
        undo(project, loads[1])
        told = project.command("trace", "dds.first", "--where", "id = 1").output
        assert "c/2026-01-03.csv" in told
        assert "c/2026-01-02.csv" not in told

    def test_it_frees_a_reader_that_the_load_had_held(self, project):
        history = HISTORY % ("id, checks: [{assert: v <> 'bad'}]", "id, v from ods.c")
        project.run({"tables/ods/c.yml": DICTIONARY, "tables/dds/h.sql": history, "c/2026-01-01.csv": "id,v\n1,a\n"})
        bad = project.run({"c/2026-01-02.csv": "id,v\n1,bad\n"}, exit_code=1)["ods.c"].load
        project.run({"c/2026-01-03.csv": "id,v\n1,c\n"}, exit_code=1)
        undo(project, bad)
        assert project.rows("select v, valid_from from dds.h") == [("a", "2026-01-01"), ("c", "2026-01-03")]

    def test_undone_intervals_come_back_only_by_backfill(self, project):
        header = "/*---\n{kind: append, schedule: {cron: '0 0 * * *', start: 2026-01-01, end: 2026-01-03}}\n---*/\n"
        project.run({"tables/ods/s.sql": header + "select :start as day"}, at="2026-01-02T01:00")
        undo(project, project.run()["ods.s"].load)
        project.run()
        assert project.rows("select day from ods.s") == [("2026-01-01",)]
        project.warehouse.backfill("2026-01-01", "2026-01-03")
        assert project.rows("select count(*) from ods.s") == [(3,)]

    def test_a_failed_check_leaves_every_table_as_it_was(self, project):
        mart = "/*---\nchecks: [{assert: total > 5}]\n---*/\nselect sum(n) as total from ods.t"
        project.write({"tables/ods/t.yml": "{from: 'in/*.csv', kind: append}", "tables/dm/t.sql": mart})
        big = project.run({"in/a.csv": "n\n9\n"})["ods.t"].load
        project.run({"in/b.csv": "n\n1\n"})
        held = project.warehouse.undo(big)
        assert (held.exit_code, "--accept dm.t" in held["dm.t"].message) == (1, True)
        assert project.rows("select sum(n), max(total) from ods.t, dm.t") == [(10, 10)]
        undo(project, big, accept="dm.t")
        assert project.rows("select total from dm.t") == [(1,)]

    @pytest.mark.core
    def test_a_dry_run_shows_the_rows_and_changes_none(self, project):
        files = {"tables/ods/c.yml": DICTIONARY, "tables/dm/t.sql": "select max(v) as top from ods.c"}
        project.run(files | {"c/2026-01-01.csv": "id,v\n1,a\n"})
        bad = project.run({"c/2026-01-02.csv": "id,v\n1,b\n"})["ods.c"].load
        loads = project.rows("select count(*) from _loadstone.loads")
        shown = json.loads(project.command("undo", str(bad), "--dry-run", "--json").stdout)["previews"]
        assert [(each["table"], each["removed"], each["added"]) for each in shown] == [
            ("ods.c", [[1, "b"]], [[1, "a"]]),
            ("dm.t", [["b"]], [["a"]]),
        ]
        assert project.rows("select v, top from ods.c, dm.t") == [("b", "b")]
        assert project.rows("select count(*) from _loadstone.loads") == loads

    def test_what_cannot_be_undone_is_refused_with_the_reason(self, project):
        files = {"tables/ods/c.yml": DICTIONARY, "tables/dm/t.sql": "select * from ods.c"}
        result = project.run(files | {"c/2026-01-01.csv": "id,v\n1,a\n"})
        with pytest.raises(ProjectError, match=f"came of load {result['ods.c'].load} of ods.c"):
            project.warehouse.undo(result["dm.t"].load)
        with pytest.raises(ProjectError, match="no load 99"):
            project.warehouse.undo(99)
        undo(project, result["ods.c"].load)
        with pytest.raises(ProjectError, match="undone already"):
            project.warehouse.undo(result["ods.c"].load)


def test_a_late_dump_holds_a_history_whose_inputs_have_no_dated_past(project):
    files = {"tables/ods/c.yml": DICTIONARY, "tables/dds/first.sql": FROZEN % "ods.c"}
    project.write(files | {"tables/dds/h.sql": HISTORY % ("id", "id, v from dds.first")})
    project.run({"c/2026-01-01.csv": "id,v\n1,a\n", "c/2026-01-03.csv": "id,v\n1,a\n2,b\n"})
    assert project.run({"c/2026-01-02.csv": "id,v\n1,a\n2,b\n"}, exit_code=1)["dds.h"].status == "held"
    project.run(accept="dds.h")
    assert project.rows("select id, valid_from from dds.h") == [(1, "2026-01-01"), (2, "2026-01-03")]


@pytest.mark.parametrize("delivers", ["snapshots", "changes"])
def test_a_dump_from_before_a_history_began_brings_the_dates_between(project, delivers):
    for day, v in (("03", "c"), ("04", "d")):
        project.run({"tables/ods/c.yml": DICTIONARY, f"c/2026-01-{day}.csv": f"id,v\n1,{v}\n"})
    project.run({"c/2026-01-02.csv": "id,v\n1,b\n"})
    project.run({"tables/dds/h.sql": HISTORY % (f"id, delivers: {delivers}", "id, v from ods.c")})
    project.run({"c/2026-01-01.csv": "id,v\n1,a\n"})
    assert project.rows("select v, valid_from from dds.h") == [(v, f"2026-01-0{n}") for n, v in enumerate("abcd", 1)]


def test_a_replay_stops_the_clock_where_it_stood(project):
    project.write(
        {"tables/ods/c.yml": DICTIONARY, "tables/dds/first.sql": FROZEN.replace("v", "now() as seen") % "ods.c"}
    )
    days = {"01": "1,a", "02": "1,b", "03": "1,a\n2,a"}
    loads = [project.run({f"c/2026-01-{d}.csv": f"id,v\n{rows}\n"}, at=f"2026-01-{d}") for d, rows in days.items()]
    undo(project, loads[1]["ods.c"].load)
    assert project.rows("select id, seen from dds.first") == [(1, "2026-01-01"), (2, "2026-01-03")]


@pytest.mark.only("duckdb")
def test_an_undone_part_of_a_stream_is_not_read_again(project, source):
    source("create table t (id int primary key, v text)")
    source("insert into t values (1, 'a')")
    project.run({"tables/ods/t.yml": "{from: {connection: shop, table: t, cdc: true}, kind: upsert, key: id}"})
    source("update t set v = 'wrong'")
    undo(project, project.run()["ods.t"].load)
    source("insert into t values (2, 'b')")
    project.run()
    assert project.rows("select id, v from ods.t") == [(1, "a"), (2, "b")]


class TestRepair:
    BOTH = "select f.id, f.v, s.v from dds.first f join dds.second s on f.id = s.id"

    @pytest.fixture
    def damaged(self, project):
        readers = {"tables/dds/first.sql": FROZEN % "ods.c", "tables/dds/second.sql": FROZEN % "dds.first"}
        project.run(readers | {"tables/ods/c.yml": DICTIONARY, "c/2026-01-01.csv": "id,v\n1,wrong\n2,old\n"})
        project.run({"c/2026-01-02.csv": "id,v\n1,right\n2,new\n"})
        return project

    def test_it_thaws_just_those_rows_down_through_frozen_readers_and_can_be_undone(self, damaged):
        load = damaged.warehouse.repair("dds.first", "id = 1")["dds.first"].load
        assert damaged.rows(self.BOTH) == [(1, "right", "right"), (2, "old", "old")]
        undo(damaged, load)
        assert damaged.rows(self.BOTH) == [(1, "wrong", "wrong"), (2, "old", "old")]

    def test_it_is_done_again_without_a_dump_that_is_undone_later(self, damaged):
        bad = damaged.run({"c/2026-01-03.csv": "id,v\n1,worse\n2,new\n"})["ods.c"].load
        damaged.warehouse.repair("dds.first", "id = 1")
        undo(damaged, bad)
        assert damaged.rows(self.BOTH) == [(1, "right", "right"), (2, "old", "old")]

    def test_it_mends_a_row_that_was_changed_by_hand(self, project):
        files = {"tables/ods/c.yml": DICTIONARY, "tables/dm/t.sql": "select id, v from ods.c"}
        project.run(files | {"c/2026-01-01.csv": "id,v\n1,a\n"})
        project.by_hand("update dm.t set v = 'meddled' where id = 1")
        project.warehouse.repair("dm.t", "id = 1")
        assert project.rows("select id, v from dm.t") == [(1, "a")]

    @pytest.mark.parametrize("where", ["id = 7", "nope = 1", "true); drop table ods.c; select (1"])
    def test_a_condition_that_finds_nothing_is_refused(self, damaged, where):
        assert damaged.command("repair", "dds.first", "--where", where).exit_code == 2
        assert damaged.rows("select count(*) from ods.c") == [(2,)]


class TestThePast:
    def test_a_view_and_a_rebuilt_table_are_read_as_they_were_defined(self, project):
        view = "/*---\nkind: view\n---*/\nselect %s from dm.t"
        files = {
            "tables/ods/c.yml": DICTIONARY,
            "tables/dm/t.sql": "select v from ods.c",
            "tables/dm/v.sql": view % "v",
        }
        then = project.run(files | {"c/2026-01-01.csv": "id,v\n1,a\n"})["dm.v"].load
        project.run({"tables/dm/t.sql": "select id from ods.c", "tables/dm/v.sql": view % "id"})
        assert project.warehouse.query("select * from dm.v", as_of=then) == [{"v": "a"}]

    def test_pruning_keeps_what_late_data_and_a_lagging_reader_need(self, project):
        files = {
            "loadstone.yml": "undo_window: 0 days",
            "tables/ods/t.yml": "{from: 'in/*.csv', kind: upsert, key: id, version: n, deleted: v = 'gone'}",
            "tables/dm/t.sql": "select v, count(*) as n from ods.t group by v",
        }
        first = project.run(files | {"in/1.csv": "id,v,n\n1,a,1\n2,a,1\n3,a,1\n"})["ods.t"].load
        for n in (2, 3, 4):
            project.run({f"in/{n}.csv": f"id,v,n\n1,v{n},{n}\n2,gone,{n}\n"}, select="ods.t")
        assert project.run(force_incremental=True)["dm.t"].strategy == "incremental"
        last = project.run({"in/late.csv": "id,v,n\n1,late,3\n2,late,3\n4,a,1\n"})["ods.t"].load
        assert project.rows("select v, n from dm.t") == [("a", 2), ("v4", 1)]
        assert project.rows(f"select id, n from {schema.aside('ods.t')}") == [(2, 4)]
        assert project.rows(f"select id from {schema.journal('ods.t', first)}") == []
        for arguments in (["query", "select * from ods.t", "--as-of", str(first)], ["undo", str(last)]):
            refused = project.command(*arguments)
            assert (refused.exit_code, f"reaches back to load {last}" in refused.output) == (2, True)
