"""The same history with dbt, SQLMesh and dlt, each in an environment of its own and with its telemetry off."""

import json
import os
import shutil
import subprocess
from functools import cache, partial
from pathlib import Path

import duckdb
from harness import DATA, Timing, answer, in_turn, scratch, timed, write

PACKAGES = {"dbt": ["dbt-core<1.12", "dbt-duckdb"], "dlt": ["dlt[duckdb,parquet]"], "SQLMesh": ["sqlmesh"]}
SILENT = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}
DLT = """import dlt, duckdb

# Its fastest way: Arrow batches that bring their own hashes.
rows = duckdb.sql("SELECT *, hash(d)::VARCHAR AS digest FROM 'dump.parquet' AS d").to_arrow_reader(200_000)
history = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "digest"}
pipeline = dlt.pipeline("wide", "state", destination=dlt.destinations.duckdb("peer.duckdb"), dataset_name="dds")
pipeline.run(iter(rows), table_name="t", write_disposition=history, loader_file_format="parquet")
"""
SQLMESH = """import sys, sqlmesh

context = sqlmesh.Context(paths=".")
if sys.argv[1] == "1":
    context.plan(execution_time="2026-01-02", auto_apply=True, no_prompts=True)
else:
    context.run(execution_time="2026-01-03", end="2026-01-02")
"""


@cache
def environment(name: str) -> Path:
    folder, uv = DATA / name.lower(), shutil.which("uv") or "uv"
    if not folder.exists():
        subprocess.run([uv, "venv", "-q", folder], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder, *PACKAGES[name]], check=True)
    return folder


def versions() -> str:
    def version(name: str, package: str) -> str:
        script = f"import importlib.metadata as m; print(m.version({package!r}))"
        return subprocess.check_output([environment(name) / "bin/python", "-c", script], text=True).strip()

    packages = {"dbt": "dbt-core", "dlt": "dlt", "SQLMesh": "sqlmesh"}
    return ", ".join(f"{n} {version(n, each)} (on DuckDB {version(n, 'duckdb')})" for n, each in packages.items())


def _files(name: str, dump: Path, example: Path) -> dict[str, str]:
    if name == "dlt":
        return {"load.py": DLT}
    if name == "dbt":
        config = "unique_key='id', strategy='check', check_cols='all', hard_deletes='invalidate'"
        snapshot = f"{{{{ config({config}) }}}} select * from '{dump}'"
        output = {"type": "duckdb", "path": "peer.duckdb", "schema": "dds"}
        return {
            "dbt_project.yml": json.dumps({"name": "wide", "profile": "wide", "version": "1.0"}),
            "profiles.yml": json.dumps({"wide": {"target": "only", "outputs": {"only": output}}}),
            "snapshots/t.sql": f"{{% snapshot t %}}{snapshot}{{% endsnapshot %}}",
        }
    described = duckdb.execute(f"DESCRIBE FROM '{example}'").fetchall()
    typed = ", ".join(f"CAST({column} AS {type_}) AS {column}" for column, type_, *_ in described)
    kind = "SCD_TYPE_2_BY_COLUMN (unique_key id, columns *, invalidate_hard_deletes true)"
    settings = {
        "gateways": {"only": {"connection": {"type": "duckdb", "database": "peer.duckdb"}}},
        "model_defaults": {"dialect": "duckdb", "start": "2026-01-01"},
    }
    return {
        "load.py": SQLMESH,
        "config.yaml": json.dumps(settings),
        "models/t.sql": f"MODEL (name dds.t, kind {kind}); SELECT {typed} FROM read_parquet('{dump}')",
    }


def second_day(name: str, days: list[Path], repeats: int) -> list[Timing]:
    with scratch() as folder:
        dump, database = folder / "dump.parquet", folder / "peer.duckdb"
        write(folder, _files(name, dump, days[0]))
        program = environment(name) / "bin" / ("dbt" if name == "dbt" else "python")
        for day, file in enumerate(days, 1):
            dump.unlink(missing_ok=True)
            dump.symlink_to(file)
            arguments = ["snapshot"] if name == "dbt" else ["load.py", day]
            load = partial(timed, *arguments, program=program, cwd=folder, env=os.environ | SILENT)
            (timings,) = in_turn(repeats if day == 2 else 1, {database: load})
        versions = f"SELECT count(*) FROM (SELECT DISTINCT id, n0 FROM read_parquet({list(map(str, days))}))"
        assert answer(database, "SELECT count(*) FROM dds.t") == answer(database, versions), name
        return timings
