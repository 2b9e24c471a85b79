"""bqemulator, with some of its departures from BigQuery mended. scripts/emulator runs it."""

import re
from functools import partial
from pathlib import Path

import duckdb
import duckdb_extension_spatial
import sqlglot
from bqemulator.catalog.ddl_sync import sync_created_table, sync_dropped_object
from bqemulator.cli import main
from bqemulator.jobs import executor
from bqemulator.scripting import interpreter
from bqemulator.sql.rewriter import information_schema
from bqemulator.storage import type_map
from sqlglot import exp
from sqlglot.generators.duckdb import DuckDBGenerator


def sync_table(sql, project, context):
    """The emulator's catalog follows CREATE TABLE but not ALTER TABLE."""
    if not sql.lstrip().upper().startswith("ALTER TABLE"):
        sync_created_table(sql, project, context)
        return
    statement = sqlglot.parse_one(sql, "bigquery")
    table = statement.find(exp.Table)
    if rename := statement.find(exp.AlterRename):
        sync_dropped_object(f"DROP TABLE {table.sql('bigquery')}", project, context)
        table.set("this", rename.this.this)
    # The columns are read from DuckDB, not from this text.
    sync_created_table(f"CREATE TABLE {table.sql('bigquery')} (any_name INT64)", project, context)


def expand_region(view, expand, sql, project, catalog):
    """The emulator takes a region for an empty dataset, where BigQuery lists all datasets in it."""
    datasets = [dataset.dataset_id for dataset in catalog.list_datasets(project)] or ["none"]
    union = " UNION ALL ".join(f"SELECT * FROM `{name}`.INFORMATION_SCHEMA.{view}" for name in datasets)
    region = rf"(`?[\w-]+`?\.)?`?region-[\w-]+`?\.INFORMATION_SCHEMA\.{view}\b`?"
    return expand(re.sub(region, f"({union})", sql, flags=re.IGNORECASE), project, catalog)


async def copy_with_schema(copy=executor._copy_table_into_destination, **job):
    """With WRITE_TRUNCATE, BigQuery gives a table the columns of its source. The emulator would keep the old ones."""
    project, dataset, table, context = (job[name] for name in ("dst_proj", "dst_ds", "dst_table_id", "ctx"))
    if job["write_disposition"] == "WRITE_TRUNCATE":
        context.engine.execute(f"DROP TABLE IF EXISTS {executor.quoted_table_ref(project, dataset, table)}")
        context.catalog.delete_table(project, dataset, table, not_found_ok=True)
    await copy(**job)


executor._copy_table_into_destination = copy_with_schema
executor.sync_created_table = interpreter.sync_created_table = sync_table

for view in ("tables", "columns"):
    function = f"expand_information_schema_{view}"
    setattr(information_schema, function, partial(expand_region, view, getattr(information_schema, function)))

# Otherwise NUMERIC keeps 3 places of BigQuery's 9, and BIGNUMERIC 5 of its 38. DuckDB has 38 digits in all.
for kind, scale in {exp.DType.DECIMAL: 9, exp.DType.BIGDECIMAL: 18}.items():
    DuckDBGenerator.TYPE_PARAM_SETTINGS[kind] = ((38, scale), (38, 38))
type_map._BQ_TO_DUCKDB["BIGNUMERIC"] = "DECIMAL(38, 18)"

# The emulator insists on this extension, and would download it if it were not in the home folder.
[spatial] = Path(duckdb_extension_spatial.__file__).parent.glob("extensions/*/spatial.duckdb_extension")
duckdb.install_extension(str(spatial))
main()
