"""Text files beside DuckDB's bare read into a table, and many small files beside one."""

import argparse
import json
from functools import partial

import duckdb
import wide
from harness import answer, by_hand, deliver, heading, in_turn, report, run, saved, scratch, write

CHECKED = wide.HISTORY | {"checks": [{"not_null": ["t0"]}, {"assert": "a0 >= 0"}]}


def text(name: str, suffix: str, rows: int, repeats: int) -> None:
    with scratch() as folder:
        write(folder, {"tables/dds/t.yml": json.dumps(CHECKED | {"from": f"in/{{date}}.{suffix}"})})
        own = folder / "warehouse.duckdb"
        for day, dump in enumerate(wide.dumps(rows), 1):
            file, bare = saved(f"FROM '{dump}'", suffix), folder / f"bare{day}.duckdb"
            deliver(file, folder / f"in/2026-01-0{day}.{suffix}")
            read = partial(by_hand, bare, f"CREATE TABLE t AS FROM '{file}'")
            ours, theirs = in_turn(repeats, {own: partial(run, folder), bare: read})
            total = "SELECT count(*), sum(n0) FROM {}"
            assert answer(own, total.format("dds.t WHERE is_current")) == answer(bare, total.format("t"))
            report(f"{name}, {rows:,} wide rows, day {day}, against a bare read", ours, theirs, 1.5)


def small_files(name: str, suffix: str, count: int, repeats: int) -> None:
    def rows(first: int, last: int) -> str:
        return f"""SELECT (hash(n) % {50 * count})::BIGINT AS id, n AS version, 'name ' || n % 997 AS name,
            (n % 10000 * 0.01)::DECIMAL(9, 2) AS amount FROM range({100 * first}, {100 * last}) AS t(n)"""

    declaration = {"from": f"in/*.{suffix}", "kind": "upsert", "key": "id", "version": "version"}
    timings, totals = [], []
    for parts in ([rows(n, n + 1) for n in range(count)], [rows(0, count)]):
        with scratch() as folder:
            (write(folder, {"tables/dds/t.yml": json.dumps(declaration)}) / "in").mkdir()
            for number, select in enumerate(parts):
                duckdb.execute(f"COPY ({select}) TO '{folder}/in/{number:04}.{suffix}'")
            timings += in_turn(repeats, {folder / "warehouse.duckdb": partial(run, folder)})
            totals.append(answer(folder / "warehouse.duckdb", "SELECT count(*), sum(amount) FROM dds.t"))
    assert totals[0] == totals[1]
    report(f"{count:,} {name} files of 100 changes, against the same in one", *timings, 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--files", type=int, default=1_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    heading("Yardstick")
    for name, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl")):
        text(name, suffix, options.rows, options.repeats)
    for name, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl"), ("Parquet", "parquet")):
        small_files(name, suffix, options.files, options.repeats)


if __name__ == "__main__":
    main()
