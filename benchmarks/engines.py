"""The wide dimension on other engines, beside the fastest hand-written load that we found for each.

Both sides are whole processes.
"""

import argparse
import json

import wide
from harness import HERE, answer, deliver, heading, report, run, scratch, timed, warehouse, write

ROWS = {"postgres": 1_000_000, "clickhouse": 5_000_000, "trino": 1_000_000}


def measure(engine: str, rows: int, repeats: int) -> None:
    ours, theirs = ([], []), ([], [])
    for _ in range(repeats):
        with scratch() as folder, warehouse(engine, folder) as url:
            write(folder, {"tables/dds/t.yml": json.dumps(wide.HISTORY)})
            for day, file in enumerate(wide.dumps(rows)):
                deliver(file, folder / f"in/2026-01-0{day + 1}.parquet")
                ours[day].append(run(folder, "--warehouse", url))
                theirs[day].append(timed(HERE / "by_hand" / f"{engine}_history.py", url, file, day + 1))
            assert answer(url, wide.VERSIONS.format("dds.t")) == answer(url, wide.VERSIONS.format("hand.t"))
    report(f"{engine}, {rows:,} rows, day 1", ours[0], theirs[0])
    report(f"{engine}, {rows:,} rows, day 2", ours[1], theirs[1], 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=list(ROWS))
    parser.add_argument("--rows", type=int)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    heading()
    for engine in options.engines:
        measure(engine, options.rows or ROWS[engine], options.repeats)


if __name__ == "__main__":
    main()
