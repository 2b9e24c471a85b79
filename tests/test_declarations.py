import pytest

import loadstone
from loadstone import ProjectError

CSV = {"t.csv": "id,amount,v\n1,5,007\n"}


@pytest.mark.parametrize(
    ("file", "text", "says"),
    [
        ("a/t.yml", "from: t.csv\nkee: id", "t.yml:2: unknown key kee. Did you mean key?"),
        (
            "a/t.yml",
            "from:\n  files: t.csv\n  delimeter: ';'",
            "t.yml:3: unknown key from.delimeter. Did you mean delimiter?",
        ),
        ("a/t.yml", "from: t.csv\nkind: histroy", "t.yml:2: kind cannot be histroy. Did you mean history?"),
        ("a/t.yml", "from: t.csv\nkey: id\nkey: v", "t.yml:3: key is given twice"),
        ("a/t.yml", "from: t.csv\n\tkey: id", "t.yml:2: not valid YAML"),
        ("a/t.yml", "from: t.csv\ncolumns: {amount: decimal(18, 2)}", "t.yml:2: a comma splits"),
        ("a/t.yml", "from: t.csv\ncolumns:\n  amount: money", "t.yml:3: 'money' is not a type"),
        ("a/t.yml", "from: t.csv\nmax_rejects: some", "t.yml:2: max_rejects: 'some' is neither"),
        (
            "a/t.yml",
            "from: t.csv\nchecks:\n  - not_null: id\n  - uniq: id",
            "t.yml:4: checks: unknown check 'uniq'. Did you mean unique?",
        ),
        (
            "a/t.yml",
            "from: t.csv\nchecks:\n  - unique: id\n    tolerates: 1",
            "t.yml:4: unknown key checks.tolerates. Did you mean tolerate?",
        ),
        (
            "a/t.yml",
            "from: t.csv\nchecks:\n  - assert: amuont > 0",
            "t.yml:3: t.csv has no column amuont. Did you mean amount?",
        ),
        (
            "a/t.yml",
            "from: t.csv\nchecks:\n  - references: {id: a.u.idd}",
            "t.yml:3: a.u has no column idd. Did you mean id?",
        ),
        ("a/t.yml", "from: t.csv\nchecks:\n  - {count: {min: 1}, else: reject}", "cannot reject"),
        ("a/t.yml", "from: t.csv\nkey: idd", "t.yml:2: t.csv has no column idd. Did you mean id?"),
        ("a/t.yml", "from: t.csv\nexclude: [amont]", "t.yml:2: t.csv has no column amont"),
        ("a/t.yml", "from: t.csv\nwhere: id >", "t.yml:2: cannot read `id >` as SQL"),
        ("a/t.yml", "from: t.csv\ncomputed:\n  n: no_such_function(id)", "t.yml:3: "),
        ("a/t.yml", "from: t.csv\nkey: id\ntype1: v", "t.yml:3: type1 does not apply to kind table"),
        ("a/t.yml", "from: t.csv\nkey: amount\nsurrogate: id", "t.yml:3: Loadstone adds the column id"),
        ("a/t.yml", "from: '*.csv'", "delivers: snapshots"),
        ("a/t.yml", "key: id", "say where the rows come from"),
        (
            "a/t.yml",
            "from: t.csv\nlookups:\n  n: {table: a.u, by: id, take: amont}",
            "t.yml:3: a.u has no column amont",
        ),
        ("t.yml", "from: t.csv", "tables/SCHEMA/NAME.yml"),
        ("a/u.sql", "select 1", "declares a.u too"),
        (
            "a/t.sql",
            "select id\nfrom a.uu",
            "t.sql:2: no table a.uu is declared or in the warehouse. Did you mean a.u?",
        ),
        ("a/t.sql", "/*---\nkey: id\n---*/\nselect id,\n  amuont from a.u", "t.sql:5: "),
        ("a/t.sql", "/*---\nkee: id\n---*/\nselect 1", "t.sql:2: unknown key kee"),
        ("a/t.sql", "/*---\nkey: id\n*/\nselect 1", "must end with ---*/"),
        ("a/t.sql", "select id, amount as id from a.u", "two columns called id"),
        ("a/t.sql", "select *\nfrom a.t", "t.sql:2: a cycle: a.t, which reads a.t"),
        ("a/t.sql", "select 1; select 2", "cannot read this SQL"),
        ("a/t.sql", "select * from {{ ref('u') }}", "There is no templating"),
        ("a/t.yml", "from: t.csv\nunique_key: id", "unknown key unique_key. Did you mean key?"),
    ],
)
@pytest.mark.only("duckdb")
def test_a_slip_is_named_with_its_place(project, file, text, says):
    project.write({**CSV, "tables/a/u.yml": "from: t.csv", f"tables/{file}": text})
    result = project.command("run")
    assert result.exit_code == 2
    assert says in result.output


@pytest.mark.only("duckdb")
def test_a_declaration_saved_on_windows_is_the_same(project):
    project.run({**CSV, "tables/a/t.yml": "\ufefffrom: t.csv\r\nkey: ID\r\n".encode()})
    project.run({"tables/a/q.sql": "\ufeff/*---\r\nkey: id\r\n---*/\r\nselect id, v from a.t;\r\n".encode()})
    assert project.rows("select id, v from a.q") == [(1, "007")]


def test_a_table_that_loadstone_did_not_create_is_never_written(project):
    project.by_hand("create schema a", "create table a.t as select 42 as n")
    with pytest.raises(ProjectError, match="did not create"):
        project.run({**CSV, "tables/a/t.yml": "from: t.csv"})
    assert project.rows("select * from a.t") == [(42,)]


@pytest.mark.parametrize("change", ["key: v", "key: id, version: amount", "key: id, delivers: snapshots"])
def test_what_accumulated_rows_cannot_follow_is_refused(project, change):
    project.run({**CSV, "tables/a/t.yml": "{from: t.csv, kind: upsert, key: id}"})
    with pytest.raises(ProjectError, match="cannot be carried over"):
        project.run({"tables/a/t.yml": f"{{from: t.csv, kind: upsert, {change}}}"})


def test_a_table_of_snapshots_follows_its_declaration_at_once(project):
    project.run({"t.csv": "id,v\n1,a\n2,b\n", "tables/a/t.yml": "{from: t.csv, key: id}"})
    project.run({"tables/a/t.yml": "{from: t.csv, key: v, where: id > 1, exclude: id}"})
    assert (project.columns("a.t"), project.rows("select v from a.t")) == (["v"], [("b",)])


def test_a_declared_type_converts_stored_values_only_if_none_is_lost(project):
    feed = "{from: '*.csv', kind: upsert, key: id, columns: {%s}}"
    project.run({**CSV, "tables/a/t.yml": feed % ""})
    project.run({"u.csv": "id,amount,v\n2,many,1\n"}, exit_code=1)
    assert "'007'" in project.run({"tables/a/t.yml": feed % "amount: text, v: int"}, exit_code=2)["a.t"].message
    project.run({"tables/a/t.yml": feed % "amount: text"})
    assert project.rows("select amount, v from a.t") == [("5", "007"), ("many", "1")]


def test_a_column_that_is_excluded_later_keeps_its_past_and_opens_no_version(project):
    history = "{from: 'in/{date}.csv', delivers: snapshots, kind: history, key: id%s}"
    project.run({"tables/a/t.yml": history % "", "in/2026-01-01.csv": "id,v,noise\n1,a,1\n2,a,1\n"})
    project.run({"tables/a/t.yml": history % ", exclude: noise", "in/2026-01-02.csv": "id,v,noise\n1,a,2\n2,b,2\n"})
    assert project.rows("select id, v, noise from a.t") == [(1, "a", 1), (2, "a", 1), (2, "b", None)]


def test_another_time_zone_is_refused_where_it_would_load_dates_twice(project):
    project.run({"tables/a/t.yml": "{from: '{date}.csv', kind: append}", "2026-01-01.csv": "n\n1\n"})
    with pytest.raises(ProjectError, match="timezone: UTC"):
        project.run({"loadstone.yml": "timezone: Asia/Tokyo"})


def test_another_time_zone_computes_queries_again(project):
    instant = {
        "clickhouse": "toDateTime(1767297600)",
        "trino": "from_unixtime(1767297600)",
    }.get(project.dialect, "timestamptz '2026-01-01 20:00:00+00'")
    project.run({"tables/a/q.sql": f"select cast({instant} as date) as day"})
    project.run({"loadstone.yml": "timezone: Asia/Tokyo"})
    assert project.rows("select day from a.q") == [("2026-01-02",)]


def test_an_alias_renames_a_stored_column(project):
    history = "{from: '{date}.csv', delivers: snapshots, kind: history, key: id, columns: {%s}}"
    project.run({"tables/a/t.yml": history % "", "2026-01-01.csv": "id,v\n1,a\n2,b\n", "2026-01-02.csv": "id,v\n1,a\n"})
    project.run({"tables/a/t.yml": history % "w: {aliases: [v]}", "2026-01-03.csv": "id,w\n1,a\n2,c\n"})
    assert project.rows("select id, w from a.t") == [(1, "a"), (2, "b"), (2, "c")]


def test_decimals_in_a_key_never_become_other_text(project):
    feed = "{from: '*.csv', kind: upsert, key: id, columns: {%s}}"
    project.run({"tables/a/t.yml": feed % "", "t.csv": "id\n2\n1.5\n"})
    assert (
        "how each value was written" in project.run({"tables/a/t.yml": feed % "id: text"}, exit_code=2)["a.t"].message
    )


def test_a_table_that_is_read_another_way_keeps_its_guards(project):
    project.run({"t.csv": "id,n,v\n1,1,a\n2,2,b\n", "tables/a/t.yml": "{from: t.csv, key: id}"})
    project.write({"tables/a/t.yml": "{from: t.csv, key: id, columns: {n: int}, max_rejects: 1}"})
    assert "lacks v" in project.run({"t.csv": "id,n\n1,1\n2,2\n"}, exit_code=1)["a.t"].message
    project.run({"t.csv": "id,n,v\n1,5,a\n2,oops,b\n"})
    assert project.rows("select id, n from a.t") == [(1, 5), (2, 2)]


def test_a_folder_inside_a_project_names_the_project(tmp_path):
    loadstone.init(tmp_path)
    with pytest.raises(loadstone.ProjectError) as raised:
        loadstone.open(tmp_path / "tables").status()
    assert f"but {tmp_path.resolve()} has" in str(raised.value)
