"""Usage: postgres_history.py WAREHOUSE_URL FILE DAY

One day of a history, with no checks and no ledger. Day 1 is one COPY. On day 2 the keys and hashes come down, and only
the differences go up.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import psycopg

url, file, day = sys.argv[1:]
edge = duckdb.connect(config={"disabled_optimizers": "build_side_probe_side"})
snapshot, today = f"(SELECT *, (hash(*COLUMNS(*)) >> 1)::BIGINT AS h FROM '{file}')", f"'2026-01-0{day}'"


def send(rows):
    edge.execute(f"COPY (SELECT *, {today}, NULL FROM {rows}) TO '{spool}' (HEADER false)")
    with connection.cursor().copy("COPY hand.t FROM STDIN CSV") as copy, spool.open("rb") as lines:
        while block := lines.read(2**20):
            copy.write(block)


with TemporaryDirectory() as folder, psycopg.connect(url) as connection:
    spool = Path(folder, "rows.csv")
    if day == "1":
        columns = ", ".join(
            f"{name} {type_}" for name, type_, *_ in edge.execute(f"DESCRIBE FROM {snapshot}").fetchall()
        )
        connection.execute(f"CREATE SCHEMA hand; CREATE TABLE hand.t ({columns}, valid_from date, valid_to date)")
        send(snapshot)
        connection.execute("CREATE INDEX ON hand.t (id)")
    else:
        pairs = "SELECT string_agg(concat(id, ',', h), chr(10)) FROM hand.t WHERE valid_to IS NULL"
        spool.write_text(connection.execute(pairs).fetchone()[0])
        edge.execute(f"CREATE TABLE stored AS FROM read_csv('{spool}', names = ['id', 'h'], header = false)")
        edge.execute(f"CREATE TABLE fresh AS FROM {snapshot} ANTI JOIN stored USING (id, h)")
        gone = f"SELECT id FROM stored ANTI JOIN (SELECT id FROM '{file}') USING (id)"
        (ids,) = edge.execute(f"SELECT list(id) FROM (SELECT id FROM fresh UNION ALL {gone})").fetchone()
        connection.execute(f"UPDATE hand.t SET valid_to = {today} WHERE id = ANY(%s::bigint[])", [ids])
        send("fresh")
