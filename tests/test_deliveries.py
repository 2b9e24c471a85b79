import gzip
import os

import pytest

DUMPS = "{from: 'in/{date}/*.csv', key: id}"


def statuses(project):
    return project.rows("select delivery, status from _loadstone.deliveries")


def test_a_touched_file_is_not_loaded_again_but_an_edited_one_is(project):
    project.run({"tables/ods/t.yml": "{from: 'in/*.csv', kind: upsert, key: id}", "in/a.csv": "id,v\n1,a\n"})
    os.utime(project.root / "in/a.csv", (1, 1))
    assert project.run()["ods.t"].status == "unchanged"
    project.run({"in/a.csv": "id,v\n1,b\n"})
    assert project.rows("select v from ods.t") == [("b",)]


def test_the_files_of_a_date_make_one_snapshot(project):
    project.run({"tables/ods/t.yml": DUMPS, "in/2026-01-01/a.csv": "id\n1\n", "in/2026-01-01/b.csv": "id\n2\n"})
    project.run({"in/2026-01-01/c.csv": "id\n3\n"})
    assert project.run({"in/2026-01-01/a.csv": None})["ods.t"].status == "unchanged"
    assert "is gone" in project.run({"in/2026-01-01/d.csv": "id\n4\n"}, exit_code=1)["ods.t"].message
    assert project.rows("select id from ods.t") == [(1,), (2,), (3,)]


def test_a_future_delivery_waits_and_a_misdated_one_is_named(project):
    files = {f"in/{day}.csv": f"id\n{id_}\n" for id_, day in enumerate(["2026-01-01", "2026-01-09", "2026-02-30"])}
    load = project.run({"tables/ods/t.yml": "{from: 'in/{date}.csv', key: id}", **files}, at="2026-01-05")["ods.t"]
    assert project.rows("select id from ods.t") == [(0,)]
    assert "in/2026-02-30.csv" in load.warnings[0]


@pytest.mark.parametrize(
    ("pattern", "name", "time"),
    [
        ("in/{time}.csv", "in/2026-01-02T09-30-00.csv", "2026-01-02 09:30"),
        ("in/{time}.csv", "in/20260102T093000+0200.csv", "2026-01-02 07:30"),
        ("in/{date}/{time}.csv", "in/2026-01-02/0930.csv", "2026-01-02 09:30"),
        ("in/day={date}/part [1]*.csv", "in/day=2026-01-02/part [1]x.csv", "2026-01-02"),
        ("in/**/t_{date}.csv", "in/a/b/t_2026-01-02.csv", "2026-01-02"),
    ],
)
def test_a_delivery_takes_the_time_in_its_name(project, pattern, name, time):
    project.run({"tables/ods/t.yml": f"{{from: '{pattern}', key: id}}", name: "id\n1\n"})
    assert project.rows("select delivery, time from _loadstone.deliveries") == [(name, time)]


def test_a_compressed_file_loads_like_a_plain_one(project):
    project.run({"tables/ods/t.yml": "from: t.csv.gz", "t.csv.gz": gzip.compress(b"id,v\n1,a\n")})
    assert project.rows("select id, v from ods.t") == [(1, "a")]


def test_append_holds_an_undated_file_that_changed(project):
    project.run({"tables/ods/t.yml": "{from: 'in/*.csv', kind: append}", "in/a.csv": "n\n1\n"})
    project.run({"in/a.csv": "n\n1\n2\n"}, exit_code=1)
    project.run({"in/b.csv": "n\n3\n"}, discard="ods.t")
    assert project.rows("select n from ods.t") == [(1,), (3,)]
    assert statuses(project) == [("in/a.csv", "discarded"), ("in/a.csv", "published"), ("in/b.csv", "published")]


def test_moving_the_folder_doubles_nothing(project):
    project.run({"tables/ods/t.yml": "{from: 'in/*.csv', kind: append}", "in/a.csv": "n\n1\n"})
    (project.root / "in").rename(project.root / "landing")
    project.run({"tables/ods/t.yml": "{from: 'landing/*.csv', kind: append}", "landing/b.csv": "n\n2\n"})
    project.run()
    assert project.rows("select n from ods.t") == [(1,), (2,)]


def test_upsert_holds_a_correction_past_the_undo_window(project):
    project.write({"loadstone.yml": "undo_window: 0 seconds"})
    project.run({"tables/ods/t.yml": "{from: 'in/{date}.csv', kind: upsert, key: id}", "in/2026-01-01.csv": "id\n1\n"})
    assert "undo_window" in project.run({"in/2026-01-01.csv": "id\n2\n"}, exit_code=1)["ods.t"].message


def test_json_changes_may_omit_fields_but_a_snapshot_may_not(project):
    project.write({"tables/ods/changes.yml": "{from: 'in/{date}.jsonl', kind: upsert, key: id}"})
    project.run(
        {"tables/ods/dumps.yml": "{from: 'in/{date}.jsonl', key: id}", "in/2026-01-01.jsonl": '{"id": 1, "v": 2}'}
    )
    result = project.run({"in/2026-01-02.jsonl": '{"id": 1}'}, exit_code=1)
    assert (result["ods.changes"].status, result["ods.dumps"].status) == ("published", "held")


def test_an_empty_first_file_makes_an_empty_table(project):
    project.write(
        {"tables/dds/t.yml": "{from: 'in/{date}.csv', delivers: snapshots, kind: history, key: id, version: at}"}
    )
    project.run({"in/2026-01-01.csv": ""})
    project.run({"in/2026-01-02.csv": "id,at,v\n1,2026-01-02,a\n"})
    assert project.rows("select id, v from dds.t") == [(1, "a")]


def test_an_empty_first_file_with_no_key_loses_nothing(project):
    project.write({"tables/ods/t.yml": "from: t.csv", "tables/ods/log.yml": "{from: 'in/*.csv', kind: append}"})
    result = project.run({"t.csv": "", "in/1.csv": ""}, exit_code=1)
    assert "t.csv gives the table no columns" in result["ods.t"].message
    assert result["ods.log"].status == "published"
    project.run({"t.csv": "id\n1\n", "in/2.csv": "id\n2\n"})
    assert project.rows("select id from ods.t union all select id from ods.log") == [(1,), (2,)]


def test_a_table_with_no_delivery_waits_and_a_missing_file_fails(project):
    project.write({"tables/ods/t.yml": "{from: 'in/*.csv', key: id}", "tables/dm/n.sql": "select id from ods.t"})
    assert [load.status for load in project.run().loads] == ["waiting", "waiting"]
    assert (
        "t.yml:1: there is no file in/t.csv"
        in project.run({"tables/ods/t.yml": "from: in/t.csv"}, exit_code=3)["ods.t"].message
    )


def test_a_total_row_is_filtered_and_an_unreadable_one_is_not(project):
    project.write(
        {
            "tables/ods/t.yml": """
                from: t.csv
                columns: {amount: int}
                where: region <> 'TOTAL' and amount is not null
                max_rejects: 1
                exclude: secret
                """,
            "t.csv": "region,amount,secret\nnorth,1,s1\nsouth,oops,s2\neast,,s3\nTOTAL,1,\n",
        }
    )
    load = project.run()["ods.t"]
    assert (load.read, load.accepted, load.filtered, load.rejected) == (4, 1, 2, 1)
    (reject,) = project.warehouse.rejects()
    assert (reject.delivery, reject.line, reject.data) == ("t.csv", 3, '{"region":"south","amount":"oops"}')


def test_a_computed_column_can_be_the_key_or_replace_its_source(project):
    declaration = "{from: 'in/*.csv', kind: upsert, key: email, computed: {email: lower(email), twice: n * 2}}"
    project.run({"tables/ods/t.yml": declaration, "in/a.csv": "email,n\nA@example.org,1\n"})
    project.run({"in/b.csv": "email,n\na@EXAMPLE.org,1.5\n"})
    assert project.rows("select email, twice from ods.t") == [("a@example.org", 3)]


@pytest.mark.parametrize(
    ("zone", "pattern", "name"),
    [("America/Santiago", "{date}", "2026-09-06"), ("Europe/Berlin", "{time}", "2026-10-25T00-30-00Z")],
)
def test_a_delivery_keeps_its_identity_when_clocks_change(project, zone, pattern, name):
    project.write(
        {"loadstone.yml": f"timezone: {zone}", "tables/ods/t.yml": f"{{from: 'in/{pattern}.csv', kind: append}}"}
    )
    for n in (1, 22):
        project.run({f"in/{name}.csv": f"n\n{n}\n"}, at="2026-12-01")
    assert (project.run(at="2026-12-01")["ods.t"].status, project.rows("select n from ods.t")) == ("unchanged", [(22,)])


def test_a_column_of_only_nulls_fits_any_expression(project):
    keys = "computed: {net: 'n - coalesce(off, 0)'}, checks: [assert: shipped is null or shipped >= day]"
    project.write({"tables/ods/t.yml": f"{{from: 'in/*.csv', kind: append, {keys}}}"})
    project.run({"in/a.csv": "n,off,day,shipped\n5,,2026-01-02,\n"})
    assert project.command("check").exit_code == 0
    project.run({"in/b.csv": "n,off,day,shipped\n5,1,2026-01-02,2026-01-03\n"})
    assert project.rows("select net from ods.t") == [(4,), (5,)]
