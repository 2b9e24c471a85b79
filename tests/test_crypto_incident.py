import re
import shlex
import shutil
import subprocess
import sys
from decimal import Decimal

import pytest
import servers
from test_examples import copy_example

NORTH = "select code, eur from dm.health where day = '2026-06-22' and brand = 'north'"
MENDED = [("BTC", Decimal("19.7007552")), ("USDT", Decimal("37.90155"))]
REAL_SETTING = "## From MariaDB to ClickHouse"


def follow(project, since="", until=REAL_SETTING):
    """Run the walk-through's commands, and hold each to what its comment says."""
    page = (project.root / "README.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```", page[page.index(since) : until and page.index(until)], re.DOTALL)
    for command, _, comment in (line.partition("   # ") for line in "".join(blocks).splitlines()):
        program, *arguments = shlex.split(command)
        if program == "python":
            subprocess.run([sys.executable, *arguments], cwd=project.root, check=True)
            continue
        result = project.command(*arguments)
        assert result.exit_code == comment.startswith("exits 1"), result.output
        for text in re.sub("^(shows|exits 1:) ", "", comment).split(" and "):
            assert text in result.output


@pytest.mark.only("duckdb", "postgres")
def test_the_walk_through_ends_with_the_right_figures(project):
    follow(copy_example("crypto-incident", project))
    assert project.rows(NORTH) == MENDED
    assert project.rows("select count(*), count(*) filter (where eur > 1000) from ads.transactions") == [(222, 0)]


@pytest.mark.only("duckdb", "postgres")
def test_one_undo_mends_all_74_rows(project):
    follow(copy_example("crypto-incident", project), until="## One command")
    assert project.rows("select count(*) from ads.transactions where eur > 1000") == [(74,)]
    ((load,),) = project.rows(
        "select load_id from _loadstone.deliveries where delivery = 'landing/north/currencies/2026-06-22.csv'"
    )
    assert project.warehouse.undo(load)["ads.transactions"].updated == 74
    assert project.rows(NORTH) == MENDED
    assert {each.status for each in project.warehouse.verify()} == {"equal"}


@pytest.mark.only("duckdb")
def test_it_runs_from_mariadb_to_clickhouse(project, mysql_server, monkeypatch):
    shutil.copytree(copy_example("crypto-incident", project).root / "clickhouse", project.root, dirs_exist_ok=True)
    monkeypatch.delenv("LOADSTONE_WAREHOUSE")
    for brand in ("NORTH", "SOUTH"):
        monkeypatch.setenv(f"{brand}_URL", servers.new_database(mysql_server))
    follow(project, since=REAL_SETTING, until=None)
    assert project.rows(NORTH) == MENDED
    _, (wrong,), _ = project.rows(
        "select load_id from _loadstone.loads where table_name = 'ods.north_currencies' and status = 'published'"
    )
    traced = project.command("trace", "ads.south_transactions", "--where", "id = 20260622000", "--column", "eur")
    assert f"load {wrong}" in traced.output
    assert project.warehouse.undo(wrong)["ads.transactions"].updated == 72
    assert project.rows("select count(*), max(eur) from ads.transactions") == [(222, MENDED[1][1])]
    assert {each.status for each in project.warehouse.verify()} == {"equal"}
