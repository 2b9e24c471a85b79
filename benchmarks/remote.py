"""The wide workload on ClickHouse and on Trino, beside the fastest hand-written loads that we found there.

Both sides are whole processes. For Trino, run it as `scripts/trino python benchmarks/remote.py trino`.
"""

import argparse
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import wide
from harness import deliver, heading, report, run, save, timed, write

import loadstone

HERE = Path(__file__).parent
ROWS = {"clickhouse": 5_000_000, "trino": 1_000_000}


@contextmanager
def warehouse(engine: str, folder: Path):
    if engine == "clickhouse":
        yield f"chdb:///{folder}"
        shutil.rmtree(folder)
    else:
        sys.path.insert(0, str(HERE.parent / "tests"))
        import rigs

        with rigs.warehouse(engine) as url:
            yield url


def measure(engine: str, work: Path, rows: int, repeats: int) -> None:
    days = [save(wide.snapshot(rows, day), work / f"day{day}.parquet") for day in (1, 2)]
    ours, theirs = ([], []), ([], [])
    for attempt in range(repeats):
        declaration = "{from: 'in/{date}.parquet', delivers: snapshots, kind: history, key: id}"
        project = write(work / f"project{attempt}", {"tables/dds/t.yml": declaration})
        with warehouse(engine, work / "warehouse") as url:
            for day, file in enumerate(days):
                deliver(file, project / f"in/2026-01-0{day + 1}.parquet")
                ours[day].append(run(project, "--warehouse", url))
                theirs[day].append(timed(HERE / "by_hand" / f"{engine}_history.py", url, file, day + 1))
            stored, expected = (
                [*row.values()]
                for table in ("dds.t", "hand.t")
                for row in loadstone.open(project, warehouse=url).query(
                    f"SELECT count(*) AS a, count(valid_to) AS b, sum(n0) AS c FROM {table}"
                )
            )
            assert stored == expected, (stored, expected)
    for day in (0, 1):
        report(f"{engine}: history, Parquet, {rows:,} rows, day {day + 1}", ours[day], theirs[day])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ROWS)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    heading()
    with tempfile.TemporaryDirectory() as folder:
        measure(options.engine, Path(folder), options.rows or ROWS[options.engine], options.repeats)


if __name__ == "__main__":
    main()
