"""Usage: trino_history.py WAREHOUSE_URL FILE DAY

One day of a history, with no checks and no ledger. Keys and hashes come down, DuckDB finds the differences, and one
MERGE applies them.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import duckdb
import trino

url, file, day = urlsplit(sys.argv[1]), *sys.argv[2:]
cursor = trino.dbapi.connect(host=url.hostname, port=url.port, user=url.username, catalog=url.path[1:]).cursor()
edge = duckdb.connect(config={"disabled_optimizers": "build_side_probe_side"})
snapshot, today = f"(SELECT *, (hash(*COLUMNS(*)) >> 1)::BIGINT AS h FROM '{file}')", f"DATE '2026-01-0{day}'"


def send(sql):
    cursor.execute(sql).fetchall()


def upload(select, folder):
    folder.mkdir()
    edge.execute(f"COPY ({select}) TO '{folder}/rows.parquet'")
    columns = {name: type_ for name, type_, *_ in edge.execute(f"DESCRIBE {select}").fetchall()}
    send(
        f"""CREATE TABLE staging.hand.upload ({", ".join(map(" ".join, columns.items()))})
        WITH (format = 'PARQUET', external_location = '{folder.as_uri()}')"""
    )
    return list(columns)


with TemporaryDirectory() as name:
    work = Path(name)
    if day == "1":
        send("CREATE SCHEMA hand")
        send("CREATE SCHEMA IF NOT EXISTS staging.hand")
        upload(f"FROM {snapshot}", work / "upload")
        send(
            f"CREATE TABLE hand.t AS SELECT *, {today} valid_from, CAST(NULL AS date) valid_to FROM staging.hand.upload"
        )
    else:
        keys = work / "keys"
        current = "SELECT id, h FROM hand.t WHERE valid_to IS NULL"
        send(f"CREATE TABLE hand.k WITH (location = '{keys.as_uri()}') AS {current}")
        edge.execute(f"CREATE TABLE stored AS FROM '{keys}/data/*.parquet'")
        edge.execute(f"CREATE TABLE fresh AS FROM {snapshot} ANTI JOIN stored USING (id, h)")
        gone = f"SELECT id FROM stored ANTI JOIN (SELECT id FROM '{file}') USING (id)"
        closing = f"SELECT id AS closes FROM (SELECT id FROM fresh SEMI JOIN stored USING (id) UNION ALL {gone})"
        *columns, _ = upload(f"FROM fresh UNION ALL BY NAME {closing}", work / "upload")
        send(
            f"""MERGE INTO hand.t AS t USING staging.hand.upload AS s ON t.id = s.closes AND t.valid_to IS NULL
            WHEN MATCHED THEN UPDATE SET valid_to = {today}
            WHEN NOT MATCHED THEN INSERT VALUES ({", ".join(f"s.{each}" for each in columns)}, {today}, NULL)"""
        )
        send("DROP TABLE hand.k")
    send("DROP TABLE staging.hand.upload")
