import pytest

FEED = "{from: 'in/{date}.csv', kind: upsert, key: id, checks: [%s]}"


def numbers(count, v="a"):
    return "id,v\n" + "".join(f"{id_},{v}\n" for id_ in range(count))


def test_deliveries_before_the_held_one_are_published_and_later_ones_wait(project):
    days = {f"in/2026-01-0{day}.csv": f"id,n\n{day},{-1 if day == 4 else 1}\n" for day in range(1, 7)}
    held = project.run({"tables/ods/t.yml": FEED % "assert: n > 0", **days}, exit_code=1)["ods.t"]
    assert "id = 4, n = -1" in held.message
    assert project.rows("select max(id) from ods.t") == [(3,)]
    project.run(discard="ods.t")
    assert project.rows("select id from ods.t") == [(1,), (2,), (3,), (5,), (6,)]


def test_accept_waives_only_what_held_the_table(project):
    project.write({"tables/ods/t.yml": FEED % "assert: n > 0"})
    project.run({"in/2026-01-01.csv": "id,n\n1,-1\n", "in/2026-01-02.csv": "id,n\n2,-1\n"}, exit_code=1)
    project.run(accept="ods.t", exit_code=1)
    assert project.rows("select id from ods.t") == [(1,)]
    project.run({"in/2026-01-02.csv": "id,n\n3,-9\n"}, accept="ods.t", exit_code=1)
    assert project.rows("select id from ods.t") == [(1,)]


def test_a_hold_ends_when_its_file_is_taken_away(project):
    project.run({"tables/ods/t.yml": FEED % "", "in/2026-01-01.csv": "id\n1\n"})
    for _ in range(2):
        project.run({"in/2026-01-02.csv": "id,v\n,x\n"}, exit_code=1)
    assert (project.warehouse.status()[0].status, len(project.warehouse.rejects())) == ("held", 1)
    project.run({"in/2026-01-02.csv": None})
    assert project.warehouse.status()[0].status == "published"
    assert project.rows("select status from _loadstone.deliveries") == [("published",)]


@pytest.mark.parametrize("key", ["key: id", "description: keyless"])
@pytest.mark.parametrize(
    ("before", "after", "limit", "exit_code"),
    [
        (22, 11, None, 0),
        (23, 11, None, 1),
        (11, 1, None, 0),
        (1, 0, None, 1),
        (1, 0, "100%", 0),
        (9, 6, "2", 1),
        (50, 10, "80%", 0),
    ],
)
def test_a_snapshot_may_delete_only_so_much(project, key, before, after, limit, exit_code):
    declaration = f"from: in/{{date}}.csv\ndelivers: snapshots\n{key}\n" + (f"max_deletes: {limit}" if limit else "")
    files = {"in/2026-01-01.csv": numbers(before), "in/2026-01-02.csv": numbers(after)}
    project.run({"tables/ods/t.yml": declaration, **files}, exit_code=exit_code)
    assert project.rows("select count(*) from ods.t") == [(before if exit_code else after,)]


def test_changes_taken_for_a_snapshot_are_called_that(project):
    project.run({"tables/ods/t.yml": "{from: 'in/{date}.csv', key: id}", "in/2026-01-01.csv": numbers(30)})
    assert "kind: upsert" in project.run({"in/2026-01-02.csv": numbers(2)}, exit_code=1)["ods.t"].message


def test_a_correction_that_loses_most_of_its_rows_is_held(project):
    project.run({"tables/ods/t.yml": FEED % "", "in/2026-01-01.csv": numbers(30)})
    assert "28 of 30" in project.run({"in/2026-01-01.csv": numbers(2)}, exit_code=1)["ods.t"].message


def test_max_updates_judges_each_delivery(project):
    files = {f"in/2026-01-0{day}.csv": numbers(4, v) for day, v in enumerate("aba", 1)}
    project.run({"tables/ods/t.yml": "{from: 'in/{date}.csv', key: id, max_updates: 50%}", **files}, exit_code=1)
    assert project.rows("select delivery from _loadstone.deliveries where status = 'held'") == [("in/2026-01-02.csv",)]


def test_a_version_that_is_text_asks_for_its_type(project):
    project.write({"tables/ods/t.yml": "{from: t.csv, kind: upsert, key: id, version: v}", "t.csv": "id,v\n1,v10\n"})
    assert "columns: {v:" in project.run(exit_code=1)["ods.t"].message


@pytest.mark.parametrize(
    ("check", "good", "bad", "says"),
    [
        ("not_null: [a, b]", "2,x,1", "2,x,", "b = NULL"),
        ("unique: [a, b]", "2,x,2", "2,x,1", "a = x, b = 1"),
        ("{unique: a, where: b > 0}", "2,x,0", "2,x,2", "a = x"),
        ("accepted_values: {a: [x, NO, 007]}", "2,007,1", "2,7,1", "a = 7"),
        ("assert: b > 0", "2,x,1", "2,x,", "b = NULL"),
        ("references: {b: ods.t.id}", "2,x,2", "2,x,3", "b = 3"),
        ("references: {a: ods.other.a, b: ods.other.b}", "2,y,2", "2,y,1", "a = y, b = 1"),
        ("count: {max: 1}", "1,y,1", "2,x,1", "2 rows"),
        ("{count: {equals: ods.other}, tolerate: 1}", "2,x,1", "2,x,1\n3,x,1\n4,x,1", "ods.other has 2"),
        ("query: select id from this where b > (select max(b) from ods.other)", "2,x,2", "2,x,3", "id = 2"),
        ("reconcile: {with: ods.other}", "2,y,2", "2,z,2", "ods.other.a = y"),
        ("spike: {measure: sum(b), per: a}", "2,y,10", "2,y,11", "a = y"),
    ],
)
def test_a_check_holds_bad_rows_and_passes_good_ones(project, check, good, bad, says):
    project.write({"tables/ods/other.yml": "from: other.csv", "other.csv": "id,a,b\n1,x,1\n2,y,2\n"})
    declaration = f"from: in/{{date}}.csv\nkind: upsert\nkey: id\nchecks:\n  - {check}\n"
    project.run({"tables/ods/t.yml": declaration, "in/2026-01-01.csv": "id,a,b\n1,x,1\n"})
    message = project.run({"in/2026-01-02.csv": f"id,a,b\n{bad}\n"}, exit_code=1)["ods.t"].message
    assert says in message
    assert "t.yml:5" in message
    project.run({"in/2026-01-02.csv": f"id,a,b\n{good}\n"})
    assert [result.status for result in project.warehouse.check()] == ["passed"]


def test_checks_that_reject_set_rows_aside(project):
    checks = "{unique: email, else: reject}, {references: {shop: ods.shops.id}, else: reject}"
    project.write(
        {"tables/ods/shops.yml": "from: shops.csv", "shops.csv": "id\n1\n", "tables/ods/t.yml": FEED % checks}
    )
    project.run({"in/2026-01-01.csv": "id,email,shop\n1,a,1\n2,b,1\n"})
    project.run({"in/2026-01-02.csv": "id,email,shop\n2,b,\n3,a,1\n4,d,9\n5,e,1\n"})
    assert project.rows("select id, shop from ods.t") == [(1, 1), (2, None), (5, 1)]
    assert [reject.line for reject in project.warehouse.rejects("ods.t")] == [3, 4]


def test_unique_in_history_is_among_current_versions(project):
    declaration = "{from: 'in/{date}.csv', delivers: snapshots, kind: history, key: id, checks: [unique: v]}"
    project.run({"tables/dds/t.yml": declaration, "in/2026-01-01.csv": "id,v\n1,a\n2,b\n"})
    project.run({"in/2026-01-02.csv": "id,v\n1,b\n2,a\n"})
    project.run({"in/2026-01-03.csv": "id,v\n1,a\n2,a\n"}, exit_code=1)


def test_freshness_is_judged_when_nothing_arrives(project):
    project.write({"tables/ods/t.yml": FEED % "fresh: {ods.t: 12 hours}", "in/2026-01-01.csv": "id\n1\n"})
    project.run(at="2026-01-02T12:00")
    project.run(at="2026-01-02T12:01", exit_code=1)
    project.run(at="2026-01-02T12:01", accept="ods.t")
    project.run({"in/2026-01-02.csv": "id\n2\n"}, at="2026-01-03")


@pytest.mark.only("duckdb", "postgres")
def test_an_atomic_run_publishes_all_or_nothing_and_can_be_accepted(project):
    mart = "/*---\nchecks: [assert: total > 0]\n---*/\nselect sum(n) as total from ods.t"
    project.run(
        {"tables/ods/t.yml": FEED % "", "tables/dm/total.sql": mart, "in/2026-01-01.csv": "id,n\n1,5\n"}, atomic=True
    )
    files = {"in/2026-01-02.csv": "id,n,more\n1,-5.5,x\n", "tables/new/t.sql": "select id from ods.t"}
    result = project.run(files, atomic=True, exit_code=1)
    assert {load.table: load.status for load in result.loads} == {
        "ods.t": "waiting",
        "dm.total": "held",
        "new.t": "waiting",
    }
    assert project.rows("select n, total from ods.t, dm.total") == [(5, 5)]
    project.run(atomic=True, accept="dm.total")
    assert project.rows("select n, total from ods.t, dm.total") == [(-5.5, -5.5)]


@pytest.mark.only("duckdb", "postgres")
def test_an_atomic_run_can_alter_a_table_between_two_loads(project):
    history = "/*---\n{kind: history, key: id}\n---*/\nselect * from ods.t"
    project.run({"tables/ods/t.yml": FEED % "", "tables/dds/t.sql": history, "in/2026-01-01.csv": "id,n\n1,5\n"})
    project.run({"in/2026-01-02.csv": "id,n\n1,6\n", "in/2026-01-03.csv": "id,n,more\n1,6.5,x\n"}, atomic=True)
    assert project.rows("select n, more from dds.t") == [(5, None), (6, None), (6.5, "x")]


@pytest.mark.only("duckdb", "postgres")
def test_an_atomic_run_takes_back_everything_when_a_query_fails(project):
    project.write({"tables/ods/t.yml": FEED % "", "tables/dm/n.sql": "select cast(v as int) as n from ods.t"})
    project.run({"in/2026-01-01.csv": "id,v\n1,x\n"}, atomic=True, exit_code=3)
    assert [each.status for each in project.warehouse.status()] == ["new", "failed"]


def test_tolerate_caps_what_a_check_may_reject(project):
    project.write({"tables/ods/t.yml": FEED % "{assert: n > 0, else: reject, tolerate: 50%}"})
    assert "rejects 1 row of 2" in project.run({"in/2026-01-01.csv": "id,n\n1,1\n2,0\n"})["ods.t"].warnings[0]
    project.run({"in/2026-01-02.csv": "id,n\n3,0\n4,0\n5,1\n"}, exit_code=1)
    assert project.rows("select id from ods.t") == [(1,)]


def test_a_later_delivery_never_carries_a_bad_one_past_its_check(project):
    history = "{from: 'in/{date}.csv', delivers: snapshots, kind: history, key: id, checks: [unique: n]}"
    project.write({"tables/ods/t.yml": FEED % "assert: n > 0", "in/2026-01-01.csv": "id,n\n1,-1\n2,-1\n"})
    project.run(exit_code=1)
    result = project.run({"tables/dds/t.yml": history, "in/2026-01-02.csv": "id,n\n1,1\n2,2\n"}, exit_code=1)
    assert [load.status for load in result.loads] == ["held", "held"]


def test_a_value_that_an_expression_fails_on_holds_its_delivery(project):
    feed = "{from: 'in/{date}.csv', kind: append, columns: {v: text}, computed: {n: cast(v as int)}}"
    files = {f"in/2026-01-0{day}.csv": f"v\n{v}\n" for day, v in enumerate("1x3", 1)}
    assert "in/2026-01-02.csv" in project.run({"tables/ods/t.yml": feed, **files}, exit_code=1)["ods.t"].message
    project.run(discard="ods.t")
    assert project.rows("select n from ods.t") == [(1,), (3,)]


def test_accepted_values_are_never_rounded(project):
    project.write({"tables/ods/t.yml": FEED % "accepted_values: {n: [1.4, 2, other]}"})
    project.run({"in/2026-01-01.csv": "id,n\n1,2\n"})
    project.run({"in/2026-01-02.csv": "id,n\n1,1\n"}, exit_code=1)


def test_a_table_that_catches_up_is_fresh_by_its_last_delivery(project):
    feed = "{from: 'in/{date}.csv', key: id, max_updates: 100%, checks: [fresh: {ods.t: 1 day}]}"
    project.run(
        {"tables/ods/t.yml": feed, "in/2026-01-01.csv": "id\n1\n", "in/2026-01-08.csv": "id\n2\n"}, at="2026-01-09"
    )
    project.run({"in/2026-01-09.csv": "id\n3\n"}, at="2026-01-20", exit_code=1)
