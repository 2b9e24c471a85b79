"""Secrets stay out of what Loadstone says and keeps, and users' text stays text."""

import json
import sys

import pytest

pytestmark = pytest.mark.only("duckdb")

HOSTILE = "[red]\x1b[2J\u202e$(touch x)"


def test_a_functions_secrets_reach_no_output_report_or_ledger_row(project, monkeypatch):
    monkeypatch.setenv("KEY", "hush one/+")
    monkeypatch.setenv("HOOK", "hush-hook; touch x")
    function = """
        from urllib.parse import quote
        def rows(start, end, city, path, api_token):
            if start.day == 2:
                raise OSError(f"{city}: https://u:hush2@api.test/{quote(path)}?day=2&apikey=hush3 {api_token}")
            return [{"n": 1}]
    """
    hook = "import sys; open('told', 'w').write(sys.stdin.read()); sys.exit(f'refused: {sys.argv[1:2]}')"
    project.write(
        {
            "loadstone.yml": f"on_failure: {sys.executable} hook.py ${{HOOK}} hush4\n"
            "defaults: {'*': {from: {args: {city: Rio, path: '${KEY}', api_token: hush5}}}}",
            "tables/a/t.yml": "{from: {python: 'f.py:rows'}, schedule: {cron: '@daily', start: 2026-01-01}}",
            "f.py": function,
            "hook.py": hook,
        }
    )
    said = project.command("run", "--at", "2026-01-03").output
    assert "Rio: https://u:***@api.test/***?day=2&apikey=*** ***" in said
    assert "refused: ['***']" in said
    said += project.command("status", "--json").output + (project.root / "told").read_text()
    project.warehouse.report(project.root / "report.html", at="2026-01-03")
    ledger = [project.by_hand(f"from _loadstone.{name}") for name in ("loads", "commits", "deliveries")]
    assert "hush" not in said + (project.root / "report.html").read_text() + str(ledger)


@pytest.mark.parametrize(
    "settings",
    [
        "warehouse: duckdb:///t.csv/${KEY}.duckdb",
        "connections: {shop: 'mysql://u@localhost/db?unix_socket=${KEY}&ssl_ca=${KEY}'}",
        "connections: {shop: {url: x, password: a,hush}}",
        "environments: {dev: {warehouse: postgresql://u:a,hush@localhost/db}}",
    ],
)
def test_a_connection_that_fails_shows_no_secret(project, monkeypatch, settings):
    monkeypatch.delenv("LOADSTONE_WAREHOUSE")
    monkeypatch.setenv("KEY", "hush")
    source = "{connection: shop, table: t}" if "shop" in settings else "t.csv"
    project.write({"loadstone.yml": settings, "t.csv": "n\n1\n", "tables/a/t.yml": f"from: {source}"})
    result = project.command("run", "--json")
    assert (result.exit_code > 1, "hush" in result.output) == (True, False)


def test_names_descriptions_and_cells_stay_text(project):
    told = "import json, sys; print(json.load(sys.stdin)['loads'][0]['message'])"
    declaration = {"from": "in/*.csv", "kind": "append", "columns": {"n": "int"}, "max_rejects": 1, "owner": HOSTILE}
    declaration |= {"description": HOSTILE, "checks": [{"assert": f"v <> '{HOSTILE}'"}]}
    project.write(
        {
            "loadstone.yml": f"on_failure: {sys.executable} told.py",
            "told.py": told,
            f"tables/a/t{HOSTILE}.yml": json.dumps(declaration),
            f"in/{HOSTILE}.csv": f"n,v\n1,{HOSTILE}\n{HOSTILE},b\n",
        }
    )
    table = f"a.t{HOSTILE}"
    verbs = [["plan"], ["run"], ["status"], ["run", "--accept", table], ["check"], ["rejects"], ["lineage", table]]
    for verb in [*verbs, ["trace", table, "--where", "n = 1"], ["undo", "2", "--dry-run"]]:
        output = project.command(*verb).output
        assert (r"[red]\x1b[2j\u202e" in output.lower(), "\x1b" in output, "\u202e" in output) == (True, False, False)
    assert not (project.root / "x").exists()
