from decimal import Decimal

import pytest

from loadstone import fold

DUMPS = "{from: 'in/{date}.csv', delivers: snapshots, kind: history, key: id%s}"
CHANGES = "{from: 'in/*.csv', delivers: changes, kind: history, key: id, version: changed%s}"
VERSIONS = "select id, v, valid_from, valid_to from dds.t"


def test_counts_are_of_new_changed_and_closed_keys(project):
    project.run({"tables/dds/t.yml": DUMPS % "", "in/2026-01-01.csv": "id,v\n1,a\n2,a\n3,a\n"})
    load = project.run({"in/2026-01-02.csv": "id,v\n1,a\n2,b\n4,a\n5,a\n"})["dds.t"]
    assert (load.inserted, load.updated, load.deleted) == (2, 1, 1)
    assert (load.read, load.accepted, load.repeats) == (4, 3, 1)


@pytest.mark.core
def test_a_split_version_keeps_its_surrogate_and_load_on_the_earlier_part(project):
    project.run(
        {"tables/dds/t.yml": CHANGES % ", surrogate: sk", "in/a.csv": "id,v,changed\n1,a,2026-01-01\n1,a,2026-01-05\n"}
    )
    project.run({"in/b.csv": "id,v,changed\n1,b,2026-01-03\n"})
    assert project.rows("select sk, _load_id, v, valid_from, valid_to from dds.t") == [
        (1, 1, "a", "2026-01-01", "2026-01-03"),
        (2, 2, "b", "2026-01-03", "2026-01-05"),
        (3, 2, "a", "2026-01-05", None),
    ]


def test_merged_versions_keep_the_earliest_surrogate_and_no_number_returns(project):
    days = {f"in/2026-01-0{day}.csv": f"id,v\n1,{v}\n" for day, v in enumerate("aba", 1)}
    project.run({"tables/dds/t.yml": DUMPS % ", surrogate: sk", **days})
    ((first,),) = project.rows("select sk from dds.t where valid_from = timestamp '2026-01-01 00:00:00'")
    project.run({"in/2026-01-02.csv": "id,v\n1,a\n", "in/2026-01-04.csv": "id,v\n1,c\n"})
    assert project.rows("select sk, v from dds.t") == [(first, "a"), (4, "c")]


@pytest.mark.parametrize(
    ("type_", "before", "after"),
    [
        (
            "text",
            "aaaaaaa0aaaaaaa0",
            [f"aaaaaaa{chr(a)}aaaaaaa{chr(b)}" for a in range(65, 123) for b in range(65, 123)],
        ),
        ("decimal(38, 2)", "0", ["-0.01"]),
        ("hugeint", "0", ["-1"]),
        ("interval", "1 month 2 days", ["2 months 1 day"]),
        ("int[]", "[]", ["[NULL]"]),
    ],
)
def test_values_that_the_engine_hashes_alike_are_still_a_change(project, type_, before, after):
    def dump(values):
        return "id,v\n" + "".join(f"{key},{value}\n" for key, value in enumerate(values))

    project.run(
        {"tables/dds/t.yml": DUMPS % f", columns: {{v: '{type_}'}}", "in/2026-01-01.csv": dump([before] * len(after))}
    )
    assert project.run({"in/2026-01-02.csv": dump(after)})["dds.t"].updated == len(after)


@pytest.mark.core
def test_wider_types_and_new_columns_open_no_version_by_themselves(project):
    project.run({"tables/dds/t.yml": DUMPS % "", "in/2026-01-01.csv": "id,v,seen\n1,5,2026-01-01\n2,6,2026-01-01\n"})
    project.run({"in/2026-01-02.csv": "id,v,seen,more\n1,5.0,2026-01-01 00:00:00,\n2,6.5,2026-01-01 00:00:00,x\n"})
    load = project.run({"in/2026-01-03.csv": "id,v,seen,more\n1,5,2026-01-01,\n2,6.5,2026-01-01,x\n"})["dds.t"]
    assert load.repeats == 2
    assert project.rows(VERSIONS) == [
        (1, 5, "2026-01-01", None),
        (2, 6, "2026-01-01", "2026-01-02"),
        (2, Decimal("6.5"), "2026-01-02", None),
    ]


def test_dates_and_times_are_on_the_projects_clock(project):
    project.write({"loadstone.yml": "timezone: Europe/Berlin", "tables/dds/t.yml": DUMPS % ""})
    project.run({"in/2026-01-01.csv": "id,v\n1,a\n", "in/20260701.csv": "id,v\n1,b\n"}, at="2026-07-01")
    assert project.rows(VERSIONS) == [
        (1, "a", "2025-12-31 23:00", "2026-06-30 22:00"),
        (1, "b", "2026-06-30 22:00", None),
    ]


def test_an_excluded_version_still_orders_rows(project):
    project.run({"tables/dds/t.yml": CHANGES % ", exclude: changed", "in/a.csv": "id,v,changed\n1,a,2026-01-05\n"})
    project.run({"in/b.csv": "id,v,changed\n1,b,2026-01-03\n", "tables/dm/all.sql": "select * from dds.t"})
    assert project.rows("select id, v, valid_from, valid_to, is_current from dm.all") == [
        (1, "a", "2026-01-05", None, True),
        (1, "b", "2026-01-03", "2026-01-05", False),
    ]
    assert "changed" not in project.columns("dds.t") + project.columns("dm.all")


def test_making_a_column_type1_and_back_loses_nothing(project):
    days = {f"in/2026-01-0{day}.csv": f"id,v\n1,{v}\n" for day, v in enumerate("ab", 1)}
    project.run({"tables/dds/t.yml": DUMPS % "", **days})
    project.run({"tables/dds/t.yml": DUMPS % ", type1: v, open_end: 9999-12-31, surrogate: sk, unknown_row: {v: '?'}"})
    assert project.rows("select sk, v, valid_to from dds.t") == [(-1, "?", "9999-12-31"), (1, "b", "9999-12-31")]
    project.run({"tables/dds/t.yml": DUMPS % ""})
    assert project.rows(VERSIONS) == [(1, "a", "2026-01-01", "2026-01-02"), (1, "b", "2026-01-02", None)]


class TestHistoryOfAQuery:
    @pytest.fixture(autouse=True)
    def _tables(self, project):
        project.write(
            {
                "tables/ods/t.yml": "{from: 'in/{date}.csv', key: id}",
                "tables/ods/upper.sql": "select id, upper(v) as v from ods.t",
                "tables/dds/t.sql": "/*---\n{kind: history, key: id}\n---*/\nselect id, v from ods.upper",
            }
        )

    def test_it_sees_each_date_even_when_it_runs_later(self, project):
        project.run({"in/2026-01-01.csv": "id,v\n1,a\n"})
        project.run({"in/2026-01-02.csv": "id,v\n1,b\n", "in/2026-01-03.csv": "id,v\n1,c\n"}, select="ods.t")
        project.run()
        assert project.rows(VERSIONS) == [
            (1, "A", "2026-01-01", "2026-01-02"),
            (1, "B", "2026-01-02", "2026-01-03"),
            (1, "C", "2026-01-03", None),
        ]

    @pytest.mark.core
    def test_a_correction_of_the_newest_date_replaces_its_result(self, project):
        project.run({"in/2026-01-01.csv": "id,v\n1,a\n", "in/2026-01-02.csv": "id,v\n1,typo\n"})
        project.run({"in/2026-01-02.csv": "id,v\n1,a\n"})
        assert project.rows(VERSIONS) == [(1, "A", "2026-01-01", None)]

    def test_a_dated_result_supersedes_a_later_one_timed_by_the_run(self, project):
        project.run({"in/2026-01-01.csv": "id,v\n1,a\n"}, at="2026-01-01")
        project.run({"tables/ods/upper.sql": "select id, v || '!' as v from ods.t"}, at="2026-01-02T09:00")
        assert project.rows("select v, valid_from from dds.t") == [("A", "2026-01-01"), ("a!", "2026-01-02 09:00")]
        project.run({"in/2026-01-02.csv": "id,v\n1,b\n"}, at="2026-01-02T10:00")
        assert project.rows("select v, valid_from from dds.t") == [("A", "2026-01-01"), ("b!", "2026-01-02")]


@pytest.mark.only("duckdb", "postgres")
def test_bounds_at_the_ends_of_time_work_in_any_zone(project):
    project.write({"loadstone.yml": "timezone: America/New_York"})
    bounds = ", first_valid_from: 0001-01-01, open_end: '9999-12-31 23:59:59'"
    project.run({"tables/dds/t.yml": DUMPS % bounds, "in/2026-01-01.csv": "id,v\n1,a\n"})
    assert project.rows("select extract(year from valid_from), extract(year from valid_to) from dds.t") == [(1, 9999)]


@pytest.mark.core
@pytest.mark.parametrize("delivers", ["snapshots", "changes"])
def test_a_version_that_is_closed_in_place_keeps_its_past(project, monkeypatch, delivers):
    monkeypatch.setattr(fold, "_SMALL_TABLE", 0)
    keys = "kind: history, key: id, surrogate: sk, first_valid_from: 1900-01-01, open_end: 2999-01-01"
    keys += ", checks: [periods: id, unique: v]"
    files = {
        "tables/dds/t.yml": f"{{from: 'in/{{date}}.csv', delivers: {delivers}, {keys}}}",
        "tables/dm/open.sql": "select v, count(*) as n from dds.t where is_current group by v",
    }
    first = project.run(files | {"in/2026-01-01.csv": "id,v\n1,a\n2,b\n"})["dds.t"].load
    everything = "select * from dds.t order by sk"
    then = project.warehouse.query(everything)
    second = project.run({"in/2026-01-03.csv": "id,v\n1,c\n2,b\n3,a\n"}, force_incremental=True)["dds.t"]
    assert (second.inserted, second.updated, second.deleted, second.repeats) == (1, 1, 0, 1)
    assert project.rows("select sk, id, v, valid_from, valid_to, _load_id from dds.t") == [
        (1, 1, "a", "1900-01-01", "2026-01-03", first),
        (2, 2, "b", "1900-01-01", "2999-01-01", first),
        (3, 1, "c", "2026-01-03", "2999-01-01", second.load),
        (4, 3, "a", "1900-01-01", "2999-01-01", second.load),
    ]
    assert project.rows("select v, n from dm.open") == [("a", 1), ("b", 1), ("c", 1)]
    assert project.warehouse.query(everything, as_of=first) == then

    project.run({"in/2026-01-04.csv": "id,v\n1,c\n2,c\n3,a\n"}, exit_code=1)
    project.run({"in/2026-01-04.csv": None, "in/2026-01-02.csv": "id,v\n1,d\n2,b\n"})
    assert project.rows("select v, valid_to from dds.t where id = 1 and not is_current") == [
        ("a", "2026-01-02"),
        ("d", "2026-01-03"),
    ]
    assert project.warehouse.query(everything, as_of=first) == then
