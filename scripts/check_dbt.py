"""Have dbt make a snapshot, adopt it, and check that Loadstone goes on with it as dbt does.

usage: python scripts/check_dbt.py PATH_OF_DBT
"""

import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import loadstone

DBT_FILES = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb}}}",
    "models/customers.sql": "select * from read_csv('customers.csv')",
    "snapshots/customers.yml": """
snapshots:
  - name: by_time
    relation: ref('customers')
    config: {unique_key: id, strategy: timestamp, updated_at: updated_at, hard_deletes: invalidate}
  - name: by_check
    relation: ref('customers')
    config:
      unique_key: id
      strategy: check
      check_cols: [city]
      hard_deletes: new_record
      dbt_valid_to_current: "cast('9999-12-31' as timestamp)"
""",
}
DECLARED = {"by_time": "version: updated_at", "by_check": "exclude: updated_at"}
BEFORE = [
    "1,Oslo,2025-01-01 08:00:00\n2,Lima,2025-01-01 09:00:00\n3,Pune,2025-01-02 09:00:00\n",
    "1,Bergen,2025-02-01 08:00:00\n3,Pune,2025-01-02 09:00:00\n",
    "1,Bergen,2025-02-01 08:00:00\n2,Cusco,{now}\n3,Pune,2025-01-02 09:00:00\n",
]
AFTER = "1,Bodo,{now}\n3,Pune,2025-01-02 09:00:00\n4,Cork,{now}\n"


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def deliver(rows: str, *folders: Path) -> None:
    for folder in folders:
        write(folder, {"customers.csv": "id,city,updated_at\n" + rows.format(now=f"{datetime.now(UTC):%F %T}")})


def main(dbt: str, theirs: Path, ours: Path) -> None:
    def snapshot() -> None:
        environment = os.environ | {"DO_NOT_TRACK": "1", "TZ": "UTC"}
        subprocess.run([dbt, "--quiet", "build"], cwd=theirs, env=environment, check=True)

    def versions(folder: Path, sql: str) -> list[tuple[object, ...]]:
        with loadstone.open(folder, warehouse="duckdb:///warehouse.duckdb").browse(f"{sql} order by 1, 3") as (_, rows):
            return list(rows)

    def compare(name: str, is_exact: bool) -> None:
        live = "where dbt_is_deleted = 'False'" * (name == "by_check")
        period = "dbt_valid_from::timestamptz, nullif(dbt_valid_to, '9999-12-31')::timestamptz"
        expected = versions(theirs, f"select id, city, {period} from main.{name} {live}")
        found = versions(ours, f"select id, city, valid_from, valid_to from dds.{name}")
        if not is_exact:
            # Each tool reads the clock for itself.
            expected, found = ([(id_, city, end is None) for id_, city, _, end in rows] for rows in (expected, found))
        if found != expected:
            sys.exit(f"{name} differs.\ndbt: {expected}\nLoadstone: {found}")
        print(f"{name}: the {len(found)} versions are equal {'after adoption' if is_exact else 'after the next load'}.")

    write(theirs, DBT_FILES | {"loadstone.yml": ""})
    for rows in BEFORE:
        deliver(rows, theirs)
        snapshot()
    history = "from: customers.csv\nkind: history\ndelivers: snapshots\nkey: id\n"
    write(ours, {"loadstone.yml": ""} | {f"tables/dds/{name}.yml": history + keys for name, keys in DECLARED.items()})
    shutil.copy(theirs / "warehouse.duckdb", ours)
    warehouse = loadstone.open(ours, warehouse="duckdb:///warehouse.duckdb")
    for name in DECLARED:
        print(*warehouse.adopt(f"dds.{name}", f"main.{name}").loads[0].warnings, sep="\n")
        compare(name, is_exact=True)

    deliver(AFTER, theirs, ours)
    snapshot()
    warehouse.run()
    for name in DECLARED:
        compare(name, is_exact=False)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(str(Path(sys.argv[1]).absolute()), Path(temporary) / "dbt", Path(temporary) / "loadstone")
