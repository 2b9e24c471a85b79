"""The wide dimension with 60 columns, at a quarter of a size and at the whole: time per row, and memory."""

import argparse
import json

import wide
from harness import answer, deliver, heading, report, run, saved, scratch, warehouse, write

ROWS = {"duckdb": 20_000_000, "postgres": 5_000_000}
PART = 1_250_000


def measure(engine: str, rows: int) -> list:
    size, timings = min(rows, PART), []
    with scratch() as folder, warehouse(engine, folder) as url:
        write(folder, {"tables/dds/t.yml": json.dumps(wide.HISTORY | {"from": "in/{date}/*.parquet"})})
        for day in (1, 2):
            for part in range(rows // size):
                file = saved(wide.snapshot(size, day, width=60, first=2 * size * part))
                deliver(file, folder / f"in/2026-01-0{day}/{part}.parquet")
            timings.append(run(folder, "--warehouse", url))
        current = f"SELECT count(*), sum(n0) FROM '{folder}/in/2026-01-02/*.parquet'"
        stored = answer(url, "SELECT count(*), sum(n0) FROM dds.t WHERE is_current")
        assert stored == answer(folder / "none.duckdb", current)
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=list(ROWS))
    parser.add_argument("--rows", type=int)
    options = parser.parse_args()
    heading("A quarter of the rows")
    for engine in options.engines:
        rows = options.rows or ROWS[engine]
        for day, (quarter, whole) in enumerate(zip(measure(engine, rows // 4), measure(engine, rows), strict=True), 1):
            report(f"{engine}, {rows:,} rows, day {day}", [whole], [quarter], 4)


if __name__ == "__main__":
    main()
