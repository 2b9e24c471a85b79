"""A project of 200 tables with nothing to load, beside importing DuckDB and sqlglot."""

import json
import os
from functools import partial

from harness import command, heading, report, run, scratch, timed, write

MART = """select a.name, count(*) as n, sum(a.amount_{0}) as total, max(b.name) as other
from ods.t{0} as a left join ods.t{1} as b on a.id = b.id and b.is_current
where a.is_current group by a.name"""


def files(pairs: int) -> dict[str, str]:
    made = {}
    for n in range(pairs):
        keys = {"from": f"in/t{n}/{{date}}.csv", "delivers": "snapshots", "kind": "history", "key": "id"}
        made[f"tables/ods/t{n}.yml"] = json.dumps(keys | {"checks": [{"assert": f"amount_{n} >= 0"}]})
        made[f"tables/dm/m{n}.sql"] = MART.format(n, (n + 1) % pairs)
        made[f"in/t{n}/2026-01-01.csv"] = f"id,name,amount_{n}\n1,a,1\n2,b,2\n"
    return made


def main() -> None:
    with scratch() as folder:
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        run(write(folder, files(100)))
        works = {
            "`run`": (partial(run, folder), 3),
            "`status`": (partial(command, "status", folder), 3),
            "`run` through the Python API": (
                partial(timed, "-c", f"import loadstone; loadstone.open('{folder}').run()"),
                None,
            ),
            "`--help`": (partial(timed, "-m", "loadstone", "--help"), 1),
        }
        heading('`python -c "import duckdb, sqlglot"`')
        for name, (work, goal) in works.items():
            ours, theirs = zip(*((work(), timed("-c", "import duckdb, sqlglot")) for _ in range(9)), strict=True)
            report(name, ours, theirs, goal)


if __name__ == "__main__":
    main()
