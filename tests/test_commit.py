"""A reader sees the old table or the new one, whatever stops a load, and the next run goes on."""

import shutil
from itertools import count

import pytest

from loadstone import ProjectError
from loadstone.engines.duckdb import DuckDB

VERSIONS = "select id, v, valid_from, valid_to from dds.t"
FIRST = {
    "tables/dds/t.yml": "{from: 'in/{date}.csv', delivers: snapshots, kind: history, key: id, max_rejects: 1}",
    "in/2026-01-01.csv": "id,v\n1,a\n2,a\n",
    "in/2026-01-03.csv": "id,v\n1,a\n",
}
SECOND = {
    "altered": {"in/2026-01-02.csv": "id,v,more\n1,b,x\n3,ragged\n"},
    "rebuilt": {"tables/dds/t.yml": FIRST["tables/dds/t.yml"].replace("key:", "open_end: 9999-12-31, key:")},
}
WRITES = ("INSERT", "DELETE", "UPDATE", "ALTER", "DROP", "CREATE TABLE", "COMMIT")


class Crash(BaseException):
    pass


def everything(project):
    names = [name for (name,) in project.rows("select schema_name || '.' || table_name from duckdb_tables()")]
    return project.rows(VERSIONS), {name: project.rows(f"select count(*) from {name}") for name in names}


@pytest.mark.parametrize("second", SECOND)
@pytest.mark.only("duckdb")
def test_a_load_that_stops_at_any_write_is_whole_after_the_next_run(project, monkeypatch, second):
    database, saved = project.root / "warehouse.duckdb", project.root / "saved"
    project.run(FIRST)
    shutil.copy(database, saved)
    old = project.rows(VERSIONS)
    project.run(SECOND[second])
    expected, query = everything(project), DuckDB.query

    for last in count():
        writes = count()
        crashed = False

        def dying(engine, sql):
            nonlocal crashed
            crashed = crashed or (sql.startswith(WRITES) and next(writes) == last)  # noqa: B023
            if crashed:
                raise Crash
            return query(engine, sql)

        shutil.copy(saved, database)
        with monkeypatch.context() as patch:
            patch.setattr(DuckDB, "query", dying)
            try:
                project.run()
                break
            except Crash:
                pass
        assert project.rows(VERSIONS) in (old, expected[0])
        project.run()
        assert everything(project) == expected
    assert last > 8


def test_a_newer_storage_format_is_refused(project):
    project.run(FIRST)
    project.by_hand("update _loadstone.format set format = format + 1 where format = 1")
    with pytest.raises(ProjectError, match="newer Loadstone"):
        project.run()
