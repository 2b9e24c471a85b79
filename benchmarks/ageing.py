"""A hundred daily dumps of the wide dimension: whether loads slow down, and how much bookkeeping pruning leaves."""

import argparse
from pathlib import Path

from harness import answer, by_hand, heading, report, run, save, scratch, write
from wide import snapshot

DAYS = 100


def stored_bytes(database: Path, schema: str) -> int:
    """The size of a schema's tables in a file of their own, less that of an empty file."""
    copy, empty = database.with_name(f"{schema}.copy"), database.with_name("empty.copy")
    names = answer(database, f"SELECT table_name FROM duckdb_tables() WHERE schema_name = '{schema}'")
    tables = (f"CREATE TABLE {name} AS FROM source.{schema}.{name}" for (name,) in names)
    by_hand(copy, f"ATTACH '{database}' AS source (READ_ONLY)", *tables)
    by_hand(empty, "SELECT 1")
    return copy.stat().st_size - empty.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    rows = parser.parse_args().rows
    with scratch() as folder:
        declaration = "{from: 'in/{date}.parquet', kind: history, delivers: snapshots, key: id}"
        project = write(folder, {"tables/dds/t.yml": declaration})
        first, timings = save(snapshot(rows, 1), project / "first.parquet"), []
        for day in range(DAYS):
            # The window closes on the last ten days only, so that the journal is at its largest before them.
            write(project, {"loadstone.yml": "undo_window: 0 days" if day >= DAYS - 10 else ""})
            date = f"2026-{day // 25 + 1:02}-{day % 25 + 1:02}"
            changed = f"SELECT * REPLACE (n0 + (hash(id) % {DAYS} < {day})::INT AS n0) FROM '{first}'"
            file = save(changed, project / f"in/{date}.parquet")
            timings.append(run(project))
            file.unlink()
        heading("Days 2 to 6")
        report(f"{rows:,} rows, days 86 to 90, not pruned", timings[85:90], timings[1:6])
        report(f"{rows:,} rows, days 96 to 100, pruned", timings[95:], timings[1:6])
        own, bookkeeping = (stored_bytes(project / "warehouse.duckdb", name) for name in ("dds", "_loadstone"))
        print(f"\nOnce pruned, the bookkeeping is {bookkeeping / own:.1%} of the table's {own / 2**20:.0f} MiB.")


if __name__ == "__main__":
    main()
