"""Usage: clickhouse_history.py chdb:///FOLDER FILE DAY

One day of a history, with no checks, no ledger and no atomic step. ClickHouse reads the file itself.
"""

import sys

import chdb

url, file, day = sys.argv[1:]
session = chdb.connect(url.removeprefix("chdb:///"))
snapshot = f"(SELECT *, cityHash64(tuple(*)) AS h FROM file('{file}', Parquet))"
periods = f"toDate('2026-01-0{day}') AS valid_from, CAST(NULL AS Nullable(Date)) AS valid_to"
if day == "1":
    session.query("CREATE DATABASE hand")
    session.query(
        f"""CREATE TABLE hand.t ENGINE = MergeTree ORDER BY id
        SETTINGS allow_nullable_key = 1, enable_block_number_column = 1, enable_block_offset_column = 1
        AS SELECT *, {periods} FROM {snapshot}"""
    )
else:
    session.query(
        f"""CREATE TEMPORARY TABLE fresh AS SELECT * FROM {snapshot}
        WHERE h NOT IN (SELECT h FROM hand.t WHERE valid_to IS NULL)"""
    )
    session.query(
        f"""UPDATE hand.t SET valid_to = toDate('2026-01-0{day}') WHERE valid_to IS NULL
        AND (id IN (SELECT id FROM fresh) OR id NOT IN (SELECT id FROM file('{file}', Parquet)))"""
    )
    session.query(f"INSERT INTO hand.t SELECT *, {periods} FROM fresh")
session.close()
