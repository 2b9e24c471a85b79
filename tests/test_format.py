"""A warehouse that an earlier release stored goes on loading. The dump is never made again: see `dump`."""

from pathlib import Path

import duckdb
import pytest

from loadstone.sql.text import literal

DUMP = Path(__file__).with_name("format_1.sql")
PROJECT = {
    "loadstone.yml": "undo_window: 36500 days",
    "tables/dds/c.yml": "{from: 'c/{date}.csv', delivers: snapshots, kind: history, key: c, surrogate: sk}",
    "tables/ods/o.yml": "{from: 'o/*.csv', kind: upsert, key: o, version: n, max_rejects: 1}",
    "tables/ods/log.yml": "{from: 'o/*.csv', kind: append, max_rejects: 1}",
    "tables/dds/o.sql": """/*---
        {key: o, lookups: {segment: {table: dds.c, by: c, at: day, take: segment}}}
        ---*/
        select o, c, day, amount from ods.o""",
    "tables/dm/sums.sql": "select segment, sum(amount) as amount from dds.o group by segment",
}
HEADER = "o,n,c,day,amount\n"
DAYS = [
    {"c/2026-01-01.csv": "c,segment\n1,retail\n", "o/1.csv": HEADER + "1,1,1,2026-01-02,10\n2,1,1,2026-01-06,5\nbad\n"},
    {"c/2026-01-05.csv": "c,segment\n1,gold\n", "o/2.csv": HEADER + "1,3,1,2026-01-02,12\n"},
]
SUMS = "select segment, amount from dm.sums"


def dump(project):
    """How the dump was made. A later format gets a dump of its own, beside this one."""
    for files in DAYS:
        project.run(PROJECT | files, at="2026-01-10")
    lines = [f"CREATE SCHEMA {name};" for name in ("_loadstone", "dds", "dm", "ods")]
    for table, create in project.rows("select schema_name || '.' || table_name, sql from duckdb_tables()"):
        rows = project.by_hand(f"select cast(columns(*) as text) from {table}")
        lines += [create, *(f"INSERT INTO {table} VALUES ({', '.join(map(literal, row))});" for row in rows)]
    return "\n".join(lines) + "\n"


@pytest.mark.only("duckdb")
def test_a_warehouse_of_format_1_goes_on_loading(project):
    with duckdb.connect(project.root / "warehouse.duckdb") as connection:
        connection.execute(DUMP.read_text())
    assert {load.status for load in project.run(PROJECT | DAYS[0] | DAYS[1]).loads} == {"unchanged"}
    assert project.rows(SUMS) == [("gold", 5), ("retail", 12)]
    assert [(each.delivery, each.line) for each in project.warehouse.rejects("ods.o")] == [("o/1.csv", 4)]

    late = {"c/2026-01-02.csv": "c,segment\n1,new\n", "o/3.csv": HEADER + "1,2,1,2026-01-02,11\n3,1,1,2026-01-01,1\n"}
    project.run(late)
    assert project.rows(SUMS) == [("gold", 5), ("new", 12), ("retail", 1)]
    assert project.rows("select sk, segment from dds.c") == [(1, "retail"), (2, "gold"), (3, "new")]

    ((second,),) = project.rows(
        "select load_id from _loadstone.deliveries where delivery = 'o/2.csv' and table_name = 'ods.o'"
    )
    project.warehouse.undo(second)
    assert project.rows(SUMS) == [("gold", 5), ("new", 11), ("retail", 1)]
    assert project.rows("select count(*) from ods.log") == [(5,)]
