"""`defaults`, `for_each` and `environments`, and the limits on YAML."""

import re
from pathlib import Path

import pytest

import loadstone
from loadstone import ProjectError

pytestmark = pytest.mark.only("duckdb")

DAYS = {"in/a/2026-01-01.csv": "id,code,n\n1,x,5\n", "in/a/2026-01-02.csv": "id,code,n\n2,x,-7\n"}
DAYS |= {name.replace("/a/", "/b/"): text for name, text in DAYS.items()}
DEFINITIONS = "select * from _loadstone.commits"


def test_later_patterns_win_and_mappings_and_checks_add_up(project):
    settings = """
        defaults:
          "ODS.*": {kind: upsert, key: id, computed: {one: 1, two: 2}, checks: [{assert: n > 0, else: reject}]}
          "*.b": {key: code, computed: {two: 22, one: null}}
    """
    project.run(
        {
            **DAYS,
            "loadstone.yml": settings,
            "tables/ods/a.yml": "from: in/a/{date}.csv\ncomputed: {two: 3}\nchecks:\n#  - unique: n",
            "tables/ods/b.yml": "from: in/b/{date}.csv\nchecks: null",
            "tables/ods/c.yml": "from: in/b/{date}.csv\nchecks: [{assert: n < 0, else: reject}]",
        }
    )
    assert project.rows("select id, one, two from ods.a") == [(1, 1, 3)]
    assert (project.rows("select id, two from ods.b"), "one" in project.columns("ods.b")) == ([(2, 22)], False)
    assert project.rows("select id from ods.c") == []


def test_a_table_passes_over_the_defaults_that_mean_nothing_for_it(project):
    settings = """
        defaults:
          "*": {kind: append, delivers: changes, max_rejects: 1, from: {decimal: ",", delimiter: ;}}
          "s.*": {from: {args: {n: 4}}}
    """
    project.run(
        {
            "loadstone.yml": settings,
            "t.csv": "n;m\n1,5;2\n",
            "f.py": "def rows(start, end, n): return [{'n': n}]",
            "tables/s/files.yml": "from: t.csv",
            "tables/s/called.yml": "from: {python: 'f.py:rows'}",
            "tables/s/days.yml": "{kind: calendar, start: 2026-01-01, end: 2026-01-01}",
            "tables/s/both.sql": "select n from s.files union all select n from s.called",
            "tables/s/seen.sql": "/*--- kind: view ---*/ select n from s.both",
        }
    )
    project.run()
    assert project.rows("select n from s.seen") == [(1.5,), (4,), (4,)]


def test_moving_keys_into_defaults_and_tables_into_one_file_changes_nothing(project):
    checks = "[{assert: n > 0, else: reject}, {not_null: code, else: reject}]"
    own = "{from: 'in/%s/{date}.csv', kind: upsert, key: %s, columns: {n: int, code: text}, checks: " + checks + "}"
    query = "-- Totals\n%sselect sum(n) as n from ods.a"
    project.run(
        {
            **DAYS,
            "tables/ods/a.yml": own % ("a", "id"),
            "tables/ods/b.yml": own % ("b", "[id, code]"),
            "tables/dm/total.sql": query % "/*---\nowner: me\n---*/\n",
        }
    )
    before = project.by_hand(DEFINITIONS), described(project)
    settings = """
        defaults:
          dm.*: {owner: me}
          ods.*:
            from: in/{name}/{date}.csv
            kind: upsert
            columns: {code: text}
            checks: [{not_null: code, else: reject}]
    """
    shared = """
        for_each: [{name: a, key: id}, {name: b, key: [id, code]}]
        key: "{key}"
        columns: {n: int}
        checks: [{assert: n > 0, else: reject}]
    """
    moved = {"loadstone.yml": settings, "tables/ods/{name}.yml": shared, "tables/dm/total.sql": query % ""}
    result = project.run({**moved, "tables/ods/a.yml": None, "tables/ods/b.yml": None})
    assert {load.status for load in result.loads} == {"unchanged"}
    assert (project.by_hand(DEFINITIONS), described(project)) == before


def described(project):
    tables = loadstone.project.Project(project.root, project.warehouse.settings).tables
    return {name: str(table.definition) for name, table in tables.items()}


def test_the_manuals_examples_run(project):
    page = (Path(__file__).parents[1] / "docs/declarations.md").read_text()
    files = re.findall(r"```\w+\n((?:#|--) (tables/\S+|loadstone.yml)\n.*?)```", page, re.DOTALL)
    rows = "id,code,account_id,email,region,updated_at\n1,a,1,a,north,1\n2,b,1,b,south,1\n"
    project.write({f"landing/{name}/2026-01-01.csv": rows for name in ("orders", "users", "contacts")})
    project.write({"landing/accounts/2026-01-01.csv": "account_id,updated_at\n1,1\n"})
    project.run({name: text for text, name in files} | {"tables/ods/legacy_x.yml": "from: landing/users/{date}.csv"})
    assert project.rows("select id from dm.orders_south union all select count(*) from ods.crm_contacts") == [
        (2,),
        (2,),
    ]


def test_for_each_leaves_other_braces_alone(project, monkeypatch):
    monkeypatch.setenv("name", "variable")
    declaration = """
        for_each: [{zone: a, name: x, n: 7}]
        from: {python: "f.py:rows", args: {text: "${name} {name} {other}", n: "{n}"}}
        computed: {"{name}_next": "{'k': n + 1}.k"}
    """
    function = "def rows(start, end, text, n): return [{'text': text, 'n': n * 2}]"
    project.run({"tables/{zone}/t.yml": declaration, "f.py": function})
    assert project.rows("select text, x_next from a.t") == [("variable x {other}", 15)]


ENVIRONMENTS = """
    warehouse: duckdb:///prod.duckdb
    defaults: {"*": {computed: {n: 1, m: 1}}}
    environments:
      dev: {warehouse: "duckdb:///dev.duckdb", defaults: {"*": {computed: {n: 2}}}}
      prod:
"""


@pytest.mark.parametrize(
    ("flags", "variables", "file", "n"),
    [
        ([], {}, "prod", 1),
        ([], {"ENV": "dev"}, "dev", 2),
        (["--env", "prod"], {"ENV": "dev"}, "prod", 1),
        (["--env", "dev"], {"WAREHOUSE": "duckdb:///other.duckdb"}, "dev", 2),
        ([], {"ENV": "dev", "WAREHOUSE": "duckdb:///other.duckdb"}, "other", 2),
        (["--env", "dev", "--warehouse", "duckdb:///other.duckdb"], {}, "other", 2),
    ],
)
def test_an_environment_is_laid_over_the_project(project, monkeypatch, flags, variables, file, n):
    monkeypatch.delenv("LOADSTONE_WAREHOUSE")
    for name, value in variables.items():
        monkeypatch.setenv(f"LOADSTONE_{name}", value)
    project.write({"loadstone.yml": ENVIRONMENTS, "tables/a/t.sql": "select 0 as id"})
    assert project.command("run", *flags).exit_code == 0
    assert [path.stem for path in project.root.glob("*.duckdb")] == [file]
    warehouse = loadstone.open(project.root, warehouse=f"duckdb:///{file}.duckdb")
    assert warehouse.query("select n, m from a.t") == [{"n": n, "m": 1}]


def test_an_unknown_environment_is_an_error(project):
    project.write({"loadstone.yml": ENVIRONMENTS})
    with pytest.raises(ProjectError, match=r"loadstone.yml:4: there is no environment deb. Did you mean dev\?"):
        loadstone.open(project.root, env="deb")


def defaults(keys, pattern="a.*"):
    return {"loadstone.yml": f"defaults:\n  {pattern}:\n    {keys}"}


def many(text, name="x_{name}.yml"):
    return {f"tables/a/{name}": text}


LAUGHS = "a0: &a0 [lol]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("files", "says"),
    [
        (defaults("kee: id"), "loadstone.yml:3: unknown key kee. Did you mean key?"),
        (defaults("from: {delimeter: ;}"), "loadstone.yml:3: unknown key from.delimeter. Did you mean delimiter?"),
        (defaults("kind: histroy"), "loadstone.yml:3, for a.t: kind cannot be histroy. Did you mean history?"),
        (defaults("columns: {My Id: money}"), "loadstone.yml:3, for a.t: 'money' is not a type"),
        (defaults("checks: [unique: idd]"), "loadstone.yml:3, for a.t: t.csv has no column idd"),
        (defaults("checks: [unique: id]") | many("from: t.csv\nchecks:\n- unique: di", "t.yml"), "t.yml:3: t.csv has"),
        (defaults("surrogate: sk"), "needs a `key`. `surrogate: null` in tables/a/t.yml would leave this default out"),
        (defaults("key: id") | many("from: t.csv\nkee: null", "t.yml"), "t.yml:2: unknown key kee"),
        (defaults("key: id", "aa.*"), "loadstone.yml:2: no table matches aa.*. Did you mean a.*?"),
        (defaults("type1: id"), "loadstone.yml:3: this type1 suits none of the tables"),
        (defaults("from: '{name}.csv'"), "loadstone.yml:3: nothing gives {name}"),
        ({"loadstone.yml": "environments:\n  dev:\n    warehose: x"}, "loadstone.yml:3: unknown key warehose. Did"),
        (many("for_each: [p]\nfrom: '{nmae}.csv'"), "{name}.yml:2: nothing gives {nmae}. Did you mean name?"),
        (many("for_each:\n- {name: p, k: upsrt}\nfrom: t.csv\nkind: '{k}'"), "yml:2, for a.x_p: kind cannot be upsrt"),
        (many("for_each:\n- {name: p, k: id}\n- q\nfrom: t.csv\nkey: '{k}'"), "this item gives no k"),
        (many("for_each:\n- {name: p, key: id}\nfrom: t.csv"), "yml:2: nothing uses key"),
        (many("for_each: [id]\nfrom: t.csv\nkey: {name}"), 'Put quotes around it: "{name}"'),
        (many("for_each: [{name: p, date: d}]\nfrom: t.csv"), "{date} is that of a delivery's file"),
        (many("for_each: [T]\nfrom: t.csv", "{name}.yml"), "{name}.yml:1: tables/a/t.yml declares a.t too"),
        (many("for_each: [p, q]\nfrom: t.csv", "x.yml"), "Put {name} in the file's name"),
        (many("from: t.csv"), "needs a `for_each`"),
        (many("/*--- for_each: [p] ---*/\nselect '{name}'", "{name}.sql"), "sql:2: {name} is filled in only in the"),
        (many(f"for_each: {list(range(2001))}"), "2,001 tables, and a file can have 2,000"),
        (many(f"for_each: [{'x' * 10**5}]\nowner: a{'{name}' * 10**5}"), "over 10 MB, in all the tables"),
        ({"loadstone.yml": LAUGHS}, "loadstone.yml:6: over 100,000 values"),
        ({"loadstone.yml": f"a: &a {'x' * 10**6}\nb: [{'*a,' * 10**4}]"}, "loadstone.yml:2: over 10 MB"),
        ({"loadstone.yml": f"environments: {set(range(101))}"}, "environments: over 100 entries"),
        (many("from: t.csv\n<<: [{kind: tabel}, {kind: table}]", "t.yml"), "t.yml:2: kind cannot be tabel"),
        ({"loadstone.yml": "a: &a [*a]"}, "an alias needs its anchor above"),
        ({"loadstone.yml": "a: " + "[" * 60}, "nested over 50 levels"),
        ({"loadstone.yml": b"#" * (10**7 + 1)}, "over 10 MB"),
    ],
)
def test_a_slip_is_named_where_it_was_written(project, files, says):
    project.write({"t.csv": "id\n1\n", "tables/a/t.yml": "from: t.csv", **files})
    result = project.command("run")
    assert (result.exit_code, says in result.output) == (2, True), result.output


def test_too_many_intervals_are_refused_and_can_be_taken_in_parts(project, monkeypatch):
    monkeypatch.setattr("loadstone.run.intervals.MOST_INTERVALS", 3)
    schedule = "schedule: {cron: '* * * * *', start: 1900-01-01, catchup: %s}"
    project.write({"tables/a/t.sql": "select :start as t", "loadstone.yml": schedule % "true"})
    assert "loadstone.yml:1: over 3 intervals of a.t are due from 1900" in project.run(exit_code=2)["a.t"].message
    assert project.warehouse.backfill("2000-01-01", "2000-01-01").exit_code == 2
    assert project.warehouse.backfill("2000-01-01T00:00", "2000-01-01T00:01").exit_code == 0
    project.run({"loadstone.yml": schedule % "false"}, at="2026-01-01")
    assert project.rows("select t from a.t") == [("2000-01-01",), ("2000-01-01 00:01",), ("2025-12-31 23:59",)]
    assert project.warehouse.status(at="2026-01-01")[0].intervals[-1] == ("2025-12-31 23:59+00:00", "published")


@pytest.mark.only("duckdb")
def test_what_is_remembered_of_a_large_projects_sql_never_outlasts_it(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.root / "cache"))
    project.write({f"tables/dm/t{n}.sql": f"select {n} as n" for n in range(20)})

    def read_by_first():
        return project.warehouse.plan("dm.t0", offline=True)[0].reads

    assert read_by_first() == read_by_first() == []
    project.write({"tables/dm/t0.sql": "select n from dm.t1"})
    assert read_by_first() == read_by_first() == ["dm.t1"]
    (kept,) = (project.root / "cache/loadstone").iterdir()
    kept.write_text("{")
    assert read_by_first() == ["dm.t1"]
