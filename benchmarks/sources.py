"""Reading PostgreSQL and MariaDB into a DuckDB warehouse: `python benchmarks/sources.py [ROWS]`.

A snapshot stands beside a script that has the driver write CSV and DuckDB read it. A stream stands beside merely
receiving its changes: as test_decoding's text from PostgreSQL, and as mysql-replication's rows from MariaDB.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import harness
import servers

GROUPS = 5
TYPES = {"n": "bigint", "amount": "decimal(12, 2)", "name": "varchar(40)", "seen": "timestamp(6)"}
VALUES = "i * 7 + {0}, (i + {0}) / 100.0, md5(concat(i, {0})), timestamp '2026-01-01 00:00:00'"

LOAD = """duckdb.connect(folder + "/by_hand.duckdb").execute(f"create or replace table t as from '{folder}/t.csv'")"""
POSTGRES = "import duckdb, psycopg, sys; url, folder = sys.argv[1:]; cursor = psycopg.connect(url).cursor()\n"
POSTGRES_SNAPSHOT = f"""{POSTGRES}
with cursor.copy("copy t to stdout (format csv)") as copy, open(folder + "/t.csv", "wb") as file:
    file.writelines(copy)
{LOAD}"""
POSTGRES_STREAM = f"""{POSTGRES}
with cursor.copy("copy (select data from pg_logical_slot_get_changes('yardstick', null, null)) to stdout") as copy:
    sum(1 for _ in copy)"""
MYSQL = """import csv, duckdb, pymysql, sys; port, database, folder, *log = sys.argv[1:]
where = dict(host="127.0.0.1", port=int(port), user="root")
"""
MYSQL_SNAPSHOT = f"""{MYSQL}
cursor = pymysql.connect(**where, database=database).cursor(pymysql.cursors.SSCursor)
cursor.execute("select * from t")
with open(folder + "/t.csv", "w") as file:
    csv.writer(file).writerows(cursor)
{LOAD}"""
MYSQL_STREAM = f"""{MYSQL}
from pymysqlreplication import BinLogStreamReader
events = BinLogStreamReader(where, 99, resume_stream=True, log_file=log[0], log_pos=int(log[1]))
sum(len(getattr(event, "rows", ())) for event in events)"""


def measure(name: str, source: servers.Session, rows: int, folder: Path) -> None:
    columns = ", ".join(f"{column}_{n} {type_}" for n in range(GROUPS) for column, type_ in TYPES.items())
    numbers = f"generate_series(1, {rows}) as i" if source.is_postgres else f"(select seq as i from seq_1_to_{rows}) s"
    source(f"create table t (id int primary key, {columns})")
    source(f"insert into t select i, {', '.join(map(VALUES.format, range(GROUPS)))} from {numbers}")
    parts = urlsplit(source.url)
    arguments = [source.url, folder] if source.is_postgres else [parts.port, parts.path[1:], folder]

    def project(name: str, option: str = "") -> Path:
        table = f"from: {{connection: shop, table: t, {option}}}\nkey: id"
        return harness.write(
            folder / name, {"loadstone.yml": f"connections:\n  shop: {source.url}", "tables/ods/t.yml": table}
        )

    snapshot = POSTGRES_SNAPSHOT if source.is_postgres else MYSQL_SNAPSHOT
    yardstick = [harness.timed("-c", snapshot, *arguments) for _ in range(2)]
    harness.report(f"{name}, first snapshot", [harness.run(project(name)) for name in "ab"], yardstick)
    harness.report(f"{name}, unchanged snapshot", [harness.run(project(name)) for name in "ab"], yardstick)

    streams = [project(name, "cdc: true") for name in "cd"]
    for stream in streams:
        harness.run(stream)
    if source.is_postgres:
        source("select pg_create_logical_replication_slot('yardstick', 'test_decoding')")
    else:
        arguments += source("show master status")[0][:2]
    changed = rows // 5
    for start in range(0, changed, 100):
        source(f"update t set n_0 = -n_0 where id > {start} and id <= {start + 100}")
    yardstick = [harness.timed("-c", POSTGRES_STREAM if source.is_postgres else MYSQL_STREAM, *arguments)]
    harness.report(f"{name}, stream of {changed:,} updates", list(map(harness.run, streams)), yardstick)
    found = harness.answer(streams[0] / "warehouse.duckdb", "select count(*), sum(n_0) from ods.t")
    assert found == source("select count(*), sum(n_0) from t")


if __name__ == "__main__":
    harness.heading("Yardstick")
    for name, server in {"PostgreSQL": servers.postgres, "MariaDB": servers.mysql}.items():
        with (
            server() as url,
            tempfile.TemporaryDirectory() as folder,
            closing(servers.Session(servers.new_database(url))) as session,
        ):
            measure(name, session, int(sys.argv[1]) if sys.argv[1:] else 500_000, Path(folder))
