import json
import os
import subprocess
import sys
from decimal import Decimal

import pytest
from click.testing import CliRunner

import loadstone
from loadstone.cli import main


def test_the_demo_ends_with_right_history_and_never_uses_another_warehouse(tmp_path, monkeypatch):
    monkeypatch.setenv("LOADSTONE_WAREHOUSE", f"duckdb:///{tmp_path}/real.duckdb")
    result = CliRunner().invoke(main, ["demo", str(tmp_path / "shop")])
    assert (result.exit_code, (tmp_path / "real.duckdb").exists()) == (0, False)
    assert "dds.customers is held" in result.output
    monkeypatch.delenv("LOADSTONE_WAREHOUSE")
    revenue = loadstone.open(tmp_path / "shop").query("select segment, sum(revenue) as n from dm.revenue group by 1")
    assert {row["segment"]: row["n"] for row in revenue} == {"retail": 186.5, "gold": 120, "wholesale": 15.5}
    assert CliRunner().invoke(main, ["demo", str(tmp_path / "shop")]).exit_code == 2


def test_a_drafted_project_runs(project):
    project.write({"in/shop's customers_2026-01-01.csv": "Name,Customer ID\na,1\na,2\n"})
    assert project.command("init", "--from", str(project.root / "in/shop's customers_2026-01-01.csv")).exit_code == 0
    project.run({"in/shop's customers_2026-01-02.csv": "Name,Customer ID\na,1\nb,2\n"})
    assert project.rows("select name, _load_id from ods.shop_s_customers") == [("a", 1), ("b", 1)]
    assert "key: customer_id" in (project.root / "tables/ods/shop_s_customers.yml").read_text()


@pytest.mark.only("duckdb")
def test_query_prints_exact_values(project):
    sql = "select 12345678901234567.123456789 as d, '' as e, null as n,"
    sql += " timestamptz '2026-01-01 10:00+01' as t, [1.50] as l"
    assert json.loads(project.command("query", sql, "--format", "json").stdout, parse_float=Decimal) == [
        {"d": Decimal("12345678901234567.123456789"), "e": "", "n": None, "t": "2026-01-01T09:00:00+00:00", "l": [1.5]}
    ]
    assert project.command("query", sql, "--format", "csv").stdout.splitlines() == [
        "d,e,n,t,l",
        '12345678901234567.123456789,"",,2026-01-01T09:00:00+00:00,[1.50]',
    ]


@pytest.mark.parametrize("sql", ["delete from ods.t", "select 1; drop table ods.t", "copy ods.t to 'out.csv'", "selec"])
def test_query_only_reads(project, monkeypatch, sql):
    monkeypatch.chdir(project.root)
    project.run({"tables/ods/t.yml": "from: t.csv", "t.csv": "n\n1\n"})
    assert project.command("query", sql).exit_code == 2
    assert (project.rows("select n from ods.t"), (project.root / "out.csv").exists()) == ([(1,)], False)


@pytest.mark.parametrize("verb", [["run"], ["status"], ["rejects"], ["query", "select data from _loadstone.rejects"]])
def test_text_from_files_does_not_steer_the_terminal(project, verb):
    project.write({"tables/ods/t.yml": "{from: t.csv, columns: {n: int}}", "t.csv": "n\n[red]\x1b[2J\n"})
    project.run(exit_code=1)
    output = project.command(*verb).output
    assert "[red]" in output
    assert "\x1b" not in output


@pytest.mark.parametrize("verb", ["run", "plan", "check", "status", "rejects", "verify"])
def test_every_verb_speaks_json_before_and_after_a_load(project, verb):
    project.write(
        {
            "tables/ods/t.yml": "{from: t.csv, checks: [unique: n]}",
            "t.csv": "n\n1\n",
            "tables/dm/t.sql": "select * from ods.t",
        }
    )
    for _ in range(2):
        assert len(json.loads(project.command(verb, "--json").stdout)) == 1
        assert project.command(verb).exit_code == 0
        project.run()


@pytest.mark.parametrize(
    ("arguments", "exit_code", "says"),
    [
        (["--at", "yesterday"], 2, "not a time"),
        (["--select", "ods.tt"], 2, "Did you mean ods.t?"),
        (["--warehouse", "oracle://user:secret@localhost/db"], 2, "duckdb:///"),
        (["postgresql://user:secret@localhost/db"], 2, "unexpected extra argument"),
        (["--warehouse", "postgresql://user:secret%zz@/db"], 2, "USER:PASSWORD@HOST"),
        (["--warehouse", "duckdb:///t.csv/x.duckdb"], 3, "x.duckdb"),
    ],
)
def test_errors_are_plain_lines_with_an_exit_code(project, arguments, exit_code, says):
    project.write({"tables/ods/t.yml": "from: t.csv", "t.csv": "n\n1\n"})
    result = project.command("run", *arguments)
    assert (result.exit_code, says in result.output, "secret" in result.output) == (exit_code, True, False)


@pytest.mark.only("duckdb")
@pytest.mark.parametrize(("form", "shown"), [("table", rb"\u65e5"), ("csv", "日".encode())])
def test_an_output_that_is_not_unicode_loses_nothing(project, form, shown):
    command = [sys.executable, "-m", "loadstone", "query", "select '日' as v", "--format", form]
    done = subprocess.run(
        command, cwd=project.root, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True
    )
    assert shown in done.stdout


def test_help_waits_for_no_heavy_library():
    script = "import sys, loadstone.cli; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"duckdb", "sqlglot", "pydantic", "rich", "yaml"} & set(imported) == set()


@pytest.mark.only("duckdb")
def test_a_draft_of_files_that_need_a_setting_has_a_place_for_it(project):
    project.write({"sales/a.csv": "id,day\n1,03/04/2026\n"})
    assert project.command("init", "--from", str(project.root / "sales/*.csv")).exit_code == 0
    draft = project.root / "tables/ods/sales.yml"
    assert "date_format" in project.run(exit_code=1)["ods.sales"].message
    draft.write_text(draft.read_text().replace("from:\n", "from:\n  date_format: '%d/%m/%Y'\n"))
    project.run()
    assert project.rows("select id, day from ods.sales") == [(1, "2026-04-03")]


@pytest.mark.only("duckdb")
def test_names_without_brackets_are_not_taken_for_one(project):
    project.write({"tables/ods/t.yml": "from: t.csv\nkey: a, b\n"})
    assert "[a, b]" in project.command("run").output
