"""A table starts from an existing one, and goes on as if it had always been Loadstone's."""

import pytest

from loadstone.model.errors import ProjectError

HISTORY = "{from: 'in/{date}.csv', delivers: snapshots, kind: history, key: id, surrogate: sk}"
VERSIONS = "select sk, id, v, valid_from, valid_to from dds.c"
SNAPSHOT = """\
    sk,id,v,dbt_scd_id,dbt_updated_at,dbt_valid_from,dbt_valid_to,dbt_is_deleted
    71,1,a,h1,2025-01-01,2025-01-01,2025-06-01,False
    72,1,b,h2,2025-06-01,2025-06-01,9999-12-31,False
    73,2,a,h3,2025-01-01,2025-01-01,9999-12-31,False
    74,3,a,h4,2025-01-01,2025-01-01,2025-02-01,False
    75,3,a,h5,2025-02-01,2025-02-01,2025-04-01,True
    76,3,a,h6,2025-04-01,2025-04-01,2025-05-01,False
    """
ADOPTED = [
    (71, 1, "a", "2025-01-01", "2025-06-01"),
    (72, 1, "b", "2025-06-01", None),
    (73, 2, "a", "2025-01-01", None),
    (74, 3, "a", "2025-01-01", "2025-02-01"),
    (76, 3, "a", "2025-04-01", "2025-05-01"),
]


def adopt(project, old, files, table="dds.c", exit_code=0, **options):
    project.run({"tables/old/t.yml": "from: old.csv", "old.csv": old}, select="old.t")
    project.write(files)
    result = project.warehouse.adopt(table, "old.t", **options)
    assert result.exit_code == exit_code, result[table].message
    return result[table]


@pytest.mark.parametrize("order", ["late first", "late last"])
def test_a_dbt_snapshot_goes_on_with_later_late_and_corrected_dumps(project, order):
    load = adopt(project, SNAPSHOT, {"tables/dds/c.yml": HISTORY})
    assert project.rows(VERSIONS) == ADOPTED
    assert (load.read, load.accepted, load.filtered) == (6, 5, 1)
    assert "1 gap" in load.warnings[1] and "id = 3" in load.warnings[1]

    # One dump is of the very instant at which the old table last changed.
    late = {"in/2025-03-01.csv": "id,v\n1,x\n", "in/2025-06-01.csv": "id,v\n1,b\n2,a\n"}
    later = [{"in/2026-01-01.csv": "id,v\n1,wrong\n2,a\n"}, {"in/2026-01-01.csv": "id,v\n1,b\n4,new\n"}]
    for files in [late, *later] if order == "late first" else [*later, late]:
        project.run(files)
    assert project.rows("select least(sk, 77), id, v, valid_from, valid_to from dds.c") == [
        (71, 1, "a", "2025-01-01", "2025-03-01"),
        (72, 1, "b", "2025-06-01", None),
        (73, 2, "a", "2025-01-01", "2025-03-01"),
        *ADOPTED[3:],
        (77, 1, "x", "2025-03-01", "2025-06-01"),
        (77, 2, "a", "2025-06-01", "2026-01-01"),
        (77, 4, "new", "2026-01-01", None),
    ]


@pytest.mark.parametrize("delivers", ["snapshots", "changes"])
def test_periods_stay_where_they_differ_from_the_version(project, delivers):
    old = """\
        id,v,seen,since,until
        1,a,2024-12-20,2025-01-01,2025-03-01
        1,a,2024-12-20,2025-05-01,
        2,a,2024-12-20,2025-01-01,
        """
    declared = f"{{from: 'in/{{date}}.csv', delivers: {delivers}, kind: history, key: id, version: seen}}"
    adopt(project, old, {"tables/dds/c.yml": declared}, map={"valid_from": "since", "valid_to": "until"})
    project.run({"in/2026-01-01.csv": "id,v,seen\n1,b,2025-08-01\n2,c,2025-09-01\n"})
    project.run({"in/2025-02-01.csv": "id,v,seen\n1,x,2025-01-20\n2,x,2025-01-20\n"})
    restored = [(2, "a", "2025-05-01", "2025-09-01")] if delivers == "snapshots" else []
    assert project.rows("select id, v, valid_from, valid_to from dds.c") == [
        (1, "a", "2025-01-01", "2025-01-20"),
        (1, "a", "2025-05-01", "2025-08-01"),
        (1, "b", "2025-08-01", None),
        (1, "x", "2025-01-20", "2025-03-01"),
        (2, "a", "2025-01-01", "2025-01-20"),
        *restored,
        (2, "c", "2025-09-01", None),
        (2, "x", "2025-01-20", "2025-05-01" if restored else "2025-09-01"),
    ]


def test_what_cannot_be_kept_holds_the_adoption_until_it_is_accepted(project):
    old = """\
        sk,id,v,valid_from,valid_to
        1,1,a,2025-01-01,2025-03-01
        2,1,b,2025-02-01,
        3,2,a,2025-01-01,2025-02-01
        4,2,a,2025-02-01,
        5,,a,2025-01-01,
        1,3,a,2025-01-02,
        6,4,a,2025-01-01,
        7,4,b,2025-01-01,
        8,5,a,2025-02-01,2025-01-01
        9,6,a,2025-01-01,
        10,6,b,2025-02-01,2025-03-01
        """
    load = adopt(project, old, {"tables/dds/c.yml": HISTORY}, exit_code=1)
    for told in ("4 bad rows", "1 row equal to the version before", "1 row whose sk", "1 enclosing", "--accept dds.c"):
        assert told in load.message
    assert "2 overlaps" in load.warnings[0]
    assert project.rows("select count(*) from _loadstone.loads where table_name = 'dds.c'") == [(0,)]

    assert project.command("adopt", "dds.c", "--from", "old.t", "--accept", "dds.c").exit_code == 0
    assert project.rows(VERSIONS) == [
        (1, 1, "a", "2025-01-01", "2025-02-01"),
        (2, 1, "b", "2025-02-01", None),
        (3, 2, "a", "2025-01-01", None),
        (9, 6, "a", "2025-01-01", "2025-02-01"),
        (10, 6, "b", "2025-02-01", "2025-03-01"),
        (11, 3, "a", "2025-01-02", None),
    ]
    assert len(project.warehouse.rejects("dds.c")) == 4


def test_a_history_of_a_query_steps_through_the_dumps_since_and_survives_a_late_one(project):
    files = {
        "tables/ods/c.yml": "{from: 'in/{date}.csv', key: id}",
        "tables/dds/c.sql": "/*---\n{kind: history, key: id, surrogate: sk}\n---*/ select id, v from ods.c",
        "in/2025-07-01.csv": "id,v\n1,b\n2,x\n",
        "in/2025-09-01.csv": "id,v\n1,b\n",
    }
    project.run(files, select="ods.c")
    adopt(project, SNAPSHOT, {})
    project.run()
    project.run({"in/2025-08-01.csv": "id,v\n1,b\n2,y\n"})
    assert project.rows(VERSIONS) == [
        *ADOPTED[:2],
        (73, 2, "a", "2025-01-01", "2025-07-01"),
        *ADOPTED[3:],
        (77, 2, "x", "2025-07-01", "2025-08-01"),
        (78, 2, "y", "2025-08-01", "2025-09-01"),
    ]
    assert [each.status for each in project.warehouse.verify()] == ["equal"]


@pytest.mark.parametrize("keys", ["kind: upsert, mutable: amount", "kind: table"])
def test_facts_keep_their_surrogates_and_frozen_values(project, keys):
    files = {
        "tables/ods/o.yml": "{from: o.csv, key: id}",
        "tables/ods/c.yml": "{from: c.csv, key: customer}",
        "o.csv": "id,customer,amount\n1,7,11\n3,7,30\n",
        "c.csv": "customer,segment\n7,gold\n",
    }
    project.run(files)
    header = f"{{{keys}, key: id, surrogate: sk, lookups: {{segment: {{table: ods.c, by: customer, take: segment}}}}}}"
    query = {"tables/dds/f.sql": f"/*---\n{header}\n---*/ select id, customer, amount from ods.o"}
    load = adopt(
        project, "sk,id,customer,amount,segment,batch\n50,1,7,10,retail,x\n60,2,7,20,retail,x\n", query, "dds.f"
    )
    assert "not carried over: batch" in load.warnings[0]
    project.run()
    kept = [(50, 1, 11, "retail"), (60, 2, 20, "retail")] if "upsert" in keys else [(50, 1, 11, "gold")]
    assert project.rows("select sk, id, amount, segment from dds.f") == [*kept, (61, 3, 30, "gold")]


def test_an_append_does_not_take_again_what_the_old_table_has(project):
    files = {"tables/dds/c.yml": "{from: 'in/{date}.csv', kind: append}", "in/2026-01-01.csv": "v\na\n"}
    with pytest.raises(ProjectError, match="would double"):
        adopt(project, "v\na\n", files | {"in/2026-01-02.csv": "v\nb\n"})
    project.warehouse.adopt("dds.c", "old.t", cursor="2026-01-01")
    project.run()
    assert "could double" in project.run({"in/2026-01-01.csv": "v\na\nc\n"}, exit_code=1)["dds.c"].message
    assert project.rows("select v from dds.c") == [("a",), ("b",)]


def test_a_table_with_rows_adopts_none_until_its_loads_are_undone(project):
    first = project.run({"tables/dds/c.yml": HISTORY, "in/2026-01-01.csv": "id,v\n1,b\n"})["dds.c"].load
    with pytest.raises(ProjectError, match=r"has rows already.*undo its loads"):
        adopt(project, SNAPSHOT, {})
    project.warehouse.undo(first)
    for names, told in [
        ({"v": "w"}, "no column w"),
        ({"valid_from": "v"}, "a date or time"),
        ({"id": ""}, "--map id="),
    ]:
        with pytest.raises(ProjectError, match=told):
            project.warehouse.adopt("dds.c", "old.t", map=names)
    project.warehouse.undo(project.warehouse.adopt("dds.c", "old.t", map={"v": "upper(v)"})["dds.c"].load)
    assert project.warehouse.adopt("dds.c", "old.t", dry_run=True)["dds.c"].accepted == 5
    assert project.rows(VERSIONS) == []
    project.warehouse.adopt("dds.c", "old.t")
    project.run()
    assert project.rows(VERSIONS) == [*ADOPTED[:2], (73, 2, "a", "2025-01-01", "2026-01-01"), *ADOPTED[3:]]


@pytest.mark.parametrize("keys", ["kind: upsert", "kind: history, version: seen"])
def test_a_cursor_goes_on_from_where_the_old_table_ends(project, source, keys):
    source(f"create table t (id int, v varchar(9), seen {'timestamp' if source.is_postgres else 'datetime'})")
    source("insert into t values (1, 'not read', '2025-01-01'), (2, 'b', '2025-07-01')")
    old = "id,v,seen,dbt_valid_from,dbt_valid_to\n1,a,2025-01-01,2025-01-01,\n2,a,2025-06-01,2025-06-01,\n"
    declared = {"tables/dds/c.yml": f"{{from: {{connection: shop, table: t, cursor: seen}}, key: id, {keys}}}"}
    with pytest.raises(ProjectError, match="not a time"):
        adopt(project, old, declared, cursor="soon")
    project.warehouse.adopt("dds.c", "old.t", cursor="2025-06-01")
    assert project.run()["dds.c"].read == 1
    assert project.rows("select id, v from dds.c") == [(1, "a"), *[(2, "a")] * ("history" in keys), (2, "b")]
