"""A wide dimension, dumped twice, beside hand-written SQL and beside dbt, SQLMesh and dlt.

Day 2 has 1% of the keys changed, 0.1% gone and 0.5% new.
"""

import argparse
import json
from pathlib import Path

import peers
from harness import Timing, answer, best, by_hand, deliver, heading, in_turn, report, run, saved, scratch, timed, write

HISTORY = {"from": "in/{date}.parquet", "delivers": "snapshots", "kind": "history", "key": "id"}
VERSIONS = "SELECT count(*) AS a, count(valid_to) AS b, sum(n0) AS c FROM {}"
OPEN = "(SELECT id, h FROM t WHERE valid_to IS NULL)"
CLOSE = "UPDATE t SET valid_to = '2026-01-02' WHERE valid_to IS NULL AND id IN ({})"
INSERT = "INSERT INTO t SELECT *, '2026-01-02', NULL FROM fresh"


def snapshot(rows: int, day: int, width: int = 40, first: int = 0) -> str:
    def draw(column: int) -> str:
        return f"hash(id, {column})"

    def some(of_forty: int) -> range:
        return range(of_forty * width // 40)

    columns = ["id"]
    columns += [f"'v' || hex({draw(n)}) || ' street' AS t{n}" for n in some(8)]
    columns += [f"if({draw(100 + n)} % 20 > 0, 'code-' || {draw(100 + n)} % 200, NULL) AS c{n}" for n in some(12)]
    columns += [f"({draw(200)} % 1000000)::BIGINT + (hash(id) % 100 = 1 AND {day} = 2)::INT AS n0"]
    columns += [f"({draw(200 + n)} % 1000000)::BIGINT AS n{n}" for n in some(8)[1:]]
    columns += [f"(({draw(300 + n)} % 10000000)::BIGINT * 0.01)::DECIMAL(18, 2) AS a{n}" for n in some(6)]
    columns += [f"DATE '2000-01-01' + ({draw(400 + n)} % 9000)::INT AS d{n}" for n in some(4)]
    columns += [f"{draw(500 + n)} % 2 = 0 AS f{n}" for n in some(2)]
    ids = f"range({first}, {first + rows + (day - 1) * rows // 200})"
    gone = f"hash(id) % 1000 = 7 AND id < {first + rows} AND {day} = 2"
    return f"SELECT {', '.join(columns)} FROM {ids} AS t(id) WHERE NOT ({gone})"


def dumps(rows: int) -> list[Path]:
    return [saved(snapshot(rows, day)) for day in (1, 2)]


def hashed(file: Path) -> str:
    return f"(SELECT *, hash(*COLUMNS(*)) AS h FROM '{file}')"


def first_by_hand(file: Path) -> list[str]:
    periods = "TIMESTAMP '2026-01-01' AS valid_from, NULL::TIMESTAMP AS valid_to"
    return [f"CREATE TABLE t AS SELECT *, {periods} FROM {hashed(file)}"]


def second_by_hand(file: Path) -> list[str]:
    return [
        "SET disabled_optimizers = 'build_side_probe_side'",
        f"CREATE TEMP TABLE fresh AS FROM {hashed(file)} ANTI JOIN {OPEN} USING (id, h)",
        f"CREATE TEMP TABLE gone AS SELECT id FROM {OPEN} ANTI JOIN (SELECT id FROM '{file}') USING (id)",
        CLOSE.format("SELECT id FROM fresh UNION ALL FROM gone"),
        INSERT,
    ]


def day(project: Path, number: int, file: Path, statements: list[str], repeats: int) -> list[list[Timing]]:
    """Load a day both ways, and see that they agree."""
    own, hand = project / "warehouse.duckdb", project / "hand.duckdb"
    deliver(file, project / f"in/2026-01-0{number}.parquet")
    timings = in_turn(repeats, {own: lambda: run(project), hand: lambda: by_hand(hand, *statements)})
    assert answer(own, VERSIONS.format("dds.t")) == answer(hand, VERSIONS.format("t"))
    return timings


def history(rows: int, repeats: int, is_judged: bool = False) -> list[Timing]:
    first, second = dumps(rows)
    with scratch() as folder:
        project = write(folder, {"tables/dds/t.yml": json.dumps(HISTORY)})
        days = day(project, 1, first, first_by_hand(first), 3), day(project, 2, second, second_by_hand(second), repeats)
    if is_judged:
        report(f"{rows:,} rows, day 1", *days[0], 1.2)
        report(f"{rows:,} rows, day 2", *days[1], 1.5)
    return days[1][0]


def feed(rows: int, repeats: int) -> None:
    first, second = dumps(rows)
    changes = saved(f"FROM '{second}' ANTI JOIN '{first}' USING (id, n0)")
    statements = [f"CREATE TEMP TABLE fresh AS FROM {hashed(changes)}", CLOSE.format("SELECT id FROM fresh"), INSERT]
    with scratch() as folder:
        project = write(folder, {"tables/dds/t.yml": json.dumps(HISTORY | {"delivers": "changes"})})
        day(project, 1, first, first_by_hand(first), 1)
        ours, theirs = day(project, 2, changes, statements, repeats)
        start_up = best([run(project) for _ in range(3)])
    report(
        f"{rows:,} rows, day 2 as a feed (the goal is 2, plus an idle run)", ours, theirs, 2 + start_up / best(theirs)
    )


def frame(rows: int) -> None:
    with scratch() as folder:
        keys = f"kind='history', delivers='snapshots', key='id', warehouse='duckdb:///{folder}/warehouse.duckdb'"
        for number, (file, load) in enumerate(zip(dumps(rows), (first_by_hand, second_by_hand), strict=True), 1):
            data = f"pyarrow.parquet.read_table('{file}')"
            script = (
                f"import loadstone, pyarrow.parquet; loadstone.load({data}, 'dds.t', {keys}, at='2026-01-0{number}')"
            )
            work = f"{rows:,} rows, read into Arrow and given to `loadstone.load`, day {number}"
            report(work, [timed("-c", script)], [by_hand(folder / "hand.duckdb", *load(file))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    rows, repeats = options.rows, options.repeats
    heading()
    ours = {rows: history(rows, repeats, is_judged=True)}
    feed(rows, repeats)
    frame(rows // 5)
    if options.no_peers:
        return
    # SQLMesh would need about 19 GB for five million rows.
    rivals = {rows: ["dbt", "dlt"], rows // 5: ["dbt", "dlt", "SQLMesh"], 10_000: ["dbt", "dlt", "SQLMesh"]}
    print("\n| Day 2 | Loadstone | dbt | dlt | SQLMesh | Times faster | Goal |\n|---|--:|--:|--:|--:|--:|---|")
    for size, names in rivals.items():
        own = ours.get(size) or history(size, repeats)
        theirs = {name: peers.second_day(name, dumps(size), repeats if size <= 10_000 else 1) for name in names}
        lead, goal = min(map(best, theirs.values())) / best(own), {rows: 6, 10_000: 2}.get(size)
        sides = [own, *map(theirs.get, rivals[10_000])]
        cells = [f"{best(each):.2f} s, {each[0].mib:,} MiB" if each else "not run" for each in sides]
        verdict = f"{goal}{', **missed**' * (lead < goal)}" if goal else ""
        print(f"| {size:,} rows | {' | '.join(cells)} | {lead:.1f} | {verdict} |", flush=True)
    print(f"\nThe peers are {peers.versions()}.")


if __name__ == "__main__":
    main()
