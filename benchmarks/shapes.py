"""Inputs of many shapes, every check and every verb, each at a usual size and at ten times that.

Work that follows the size of its input grows tenfold at most.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from harness import Timing, answer, command, deliver, run, saved, scratch, timed, warehouse, write

HISTORY = {"from": "in/{date}.parquet", "delivers": "snapshots", "kind": "history", "key": "id"}
FEED = HISTORY | {"delivers": "changes", "version": "changed"}
VALUES = """'name ' || hash(n, 1) AS name, 'c' || hash(n, 2) % 50 AS city, (hash(n, 3) % 1000)::BIGINT AS points,
    DATE '2020-01-01' + (n % 2000)::INT AS born"""
CHECKS = [
    {"not_null": ["name", "city"]},
    {"unique": "name"},
    {"accepted_values": {"city": [f"c{n}" for n in range(50)]}},
    {"assert": "points >= 0"},
    {"assert": "points < 990", "else": "reject"},
    {"references": {"id": "ods.t.id"}},
    {"count": {"min": 1}},
    {"fresh": {"ods.t": "36500 days"}},
    {"periods": "id"},
    {"reconcile": {"with": "ods.t", "columns": ["city"]}},
    {"spike": {"measure": "sum(points)", "per": "city"}},
    {"query": "select * from this where points < 0"},
]
MARTS = {
    "tables/dm/people.sql": """/*---
key: id
lookups: {since: {table: dds.t, by: id, take: valid_from}}
---*/
select id, city, points, mood from dds.t where is_current""",
    "tables/dm/cities.sql": "select city, sum(points) as points, max(mood) as mood from dm.people group by city",
}
Steps = Iterator[tuple[str, Timing]]


def dump(rows: int, day: int, key: str = "n AS id", values: str = VALUES, share: int = 100, order: str = "n") -> str:
    """Each day, one row in `share` changes."""
    mood = f"((hash(n) % {share})::BIGINT + {day}) // {share} AS mood"
    return f"SELECT {key}, {values}, {mood} FROM range({rows}) AS t(n) ORDER BY {order}"


class Bench:
    def __init__(self, root: Path, url: str, rows: int, memory: str) -> None:
        self.root, self.url, self.rows = root, url, rows
        self.settings = {"loadstone.yml": json.dumps({"warehouse": url, "memory": memory})}

    def declare(self, keys: dict, others: dict | None = None) -> None:
        write(
            self.root,
            {**self.settings, "tables/dds/t.yml": json.dumps(keys), **(others or {})},
        )

    def deliver(self, day: int, select: str, suffix: str = "parquet") -> None:
        deliver(saved(select, suffix), self.root / f"in/2026-01-{day:02}.{suffix}")

    def two_days(self, keys: dict, rows: int | None = None, others: dict | None = None, **shape) -> Steps:
        self.declare(keys, others)
        for day in (1, 2):
            self.deliver(day, dump(rows or self.rows, day, **shape))
            yield f"day {day}", run(self.root)

    def require(self, count: int, where: str = "TRUE") -> None:
        assert answer(self.url, f"SELECT count(*) FROM dds.t WHERE {where}") == [(count,)]


def text_key(bench: Bench) -> Steps:
    yield from bench.two_days(HISTORY, key="md5(n::VARCHAR) AS id")
    bench.require(bench.rows, "is_current")


def composite_key_and_shuffled_rows(bench: Bench) -> Steps:
    keys = HISTORY | {"key": ["shop", "id"], "surrogate": "sk"}
    yield from bench.two_days(keys, key="'shop ' || n % 7 AS shop, n // 7 AS id", order="hash(n, mood)")
    bench.require(bench.rows, "is_current")


def three_hundred_columns(bench: Bench) -> Steps:
    values = ", ".join(f"(hash(n, {c}) % 1000)::{'INT' if c % 2 else 'VARCHAR'} AS c{c}" for c in range(298))
    yield from bench.two_days(HISTORY | {"type1": "c1"}, bench.rows // 10, values=values)
    bench.require(bench.rows // 10, "is_current")


def texts_of_10_kb(bench: Bench) -> Steps:
    yield from bench.two_days(HISTORY, bench.rows // 200, values="repeat(md5(n::VARCHAR), 320) AS body")
    bench.require(bench.rows // 200, "is_current")


def half_changed(bench: Bench) -> Steps:
    yield from bench.two_days(HISTORY | {"type1": "city"}, share=2)
    bench.require(bench.rows, "is_current")


def keyless_table(bench: Bench) -> Steps:
    yield from bench.two_days({"from": HISTORY["from"], "delivers": "snapshots"})
    bench.require(bench.rows)


def one_key_with_all_the_versions(bench: Bench) -> Steps:
    versions = bench.rows // 10
    bench.declare(FEED | {"surrogate": "sk"})
    timed_rows = "SELECT 1 AS id, n % 3 AS v, TIMESTAMP '2020-01-01' + to_seconds({}) AS changed FROM range({}) AS t(n)"
    bench.deliver(1, timed_rows.format("2 * n", versions))
    yield "day 1", run(bench.root)
    bench.deliver(2, f"SELECT * REPLACE (7 AS v) FROM ({timed_rows.format(1001, 1)})")
    yield "a late one", run(bench.root)
    bench.require(versions + 1)


def twenty_dumps(bench: Bench) -> Steps:
    bench.declare(HISTORY)
    for day in (*range(1, 5), *range(6, 22)):
        bench.deliver(day, dump(bench.rows // 5, day))
    yield "in one run", run(bench.root)
    bench.deliver(5, dump(bench.rows // 5, 5))
    yield "a late one", run(bench.root)
    bench.require(bench.rows // 5, "is_current")


def csv_with_rejects(bench: Bench) -> Steps:
    bench.declare({"from": "in/{date}.csv", "key": "id", "columns": {"points": "int"}, "max_rejects": "2%"})
    flawed = "if(id % 100 = 0, 'many', points::VARCHAR) AS points"
    bench.deliver(1, f"SELECT * REPLACE ({flawed}) FROM ({dump(bench.rows, 1)})", "csv")
    yield "day 1", run(bench.root)
    yield "`rejects`", command("rejects", bench.root)
    bench.require(bench.rows * 99 // 100)


def data_frames(bench: Bench) -> Steps:
    for day, reader in ((1, "polars"), (2, "pandas")):
        frame = f"{reader}.read_parquet('{saved(dump(bench.rows, day))}')"
        keys = f"kind='history', delivers='snapshots', key='id', at='2026-01-0{day}', warehouse='{bench.url}'"
        yield (
            f"day {day}, {reader}",
            timed("-c", f"import loadstone, {reader}; loadstone.load({frame}, 'dds.t', {keys})"),
        )
    bench.require(bench.rows, "is_current")


def every_check(bench: Bench) -> Steps:
    current = {"tables/ods/t.yml": json.dumps({"from": HISTORY["from"], "key": "id"})}
    yield from bench.two_days(HISTORY | {"checks": CHECKS}, others=current)
    yield "`check`", command("check", bench.root)


def two_marts(bench: Bench) -> Steps:
    root = bench.root
    yield from bench.two_days(HISTORY, others=MARTS)
    ((load,),) = answer(bench.url, "SELECT max(load_id) FROM _loadstone.loads WHERE table_name = 'dds.t'")
    write(root, {**bench.settings, "tables/dds/u.yml": json.dumps(HISTORY)})
    for verb, *options in (
        ["plan"],
        ["status"],
        ["verify"],
        ["lineage", "dm.cities.points"],
        ["report", "--out", root / "report.html"],
        ["query", "SELECT * FROM dm.people", "--format", "csv"],
        ["trace", "dm.cities", "--where", "city = 'c1'"],
        ["repair", "dm.people", "--where", "city = 'c1'"],
        ["undo", load],
        ["erase", "dds.t", "--where", "id = 7"],
        ["adopt", "dds.u", "--from", "dds.t"],
    ):
        yield f"`{verb}`", command(verb, root, *options)
    bench.require(bench.rows - 1)


SHAPES = [
    *(text_key, composite_key_and_shuffled_rows, three_hundred_columns, texts_of_10_kb, half_changed, keyless_table),
    *(one_key_with_all_the_versions, twenty_dumps, csv_with_rejects, data_frames, every_check, two_marts),
]


def measure(shape, engine: str, rows: int, memory: str) -> dict[str, Timing]:
    with scratch() as folder, warehouse(engine, folder) as url:
        return dict(shape(Bench(folder, url, rows, memory)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=["duckdb", "postgres", "clickhouse"])
    parser.add_argument("--rows", type=int, default=50_000, help="the usual size")
    parser.add_argument("--memory", default="2GiB")
    parser.add_argument("--only", default="", help="the shapes whose names have this text")
    options = parser.parse_args()
    print(f"| Work | {' | '.join(options.engines)} |\n|---|{'--:|' * len(options.engines)}")
    for shape in (each for each in SHAPES if options.only in each.__name__):
        pairs = [
            [measure(shape, engine, options.rows * n, options.memory) for n in (1, 10)] for engine in options.engines
        ]
        for step in pairs[0][0]:
            cells = (f"{usual[step].seconds:.1f} → {large[step].seconds:.1f} s" for usual, large in pairs)
            print(f"| {shape.__name__.replace('_', ' ')}: {step} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
