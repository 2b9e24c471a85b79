"""One small module for each warehouse."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from loadstone.engines.base import Engine
from loadstone.engines.duckdb import DuckDB
from loadstone.model.errors import ProjectError, needing_extra

# By the scheme of its URL: an engine's module, its class, and the extra that it needs.
_ON_SERVERS = {
    **dict.fromkeys(("postgresql", "postgres"), ("postgres", "Postgres", "postgres")),
    "clickhouse": ("clickhouse", "ClickHouse", "clickhouse"),
    "trino": ("trino", "Trino", "trino"),
    "snowflake": ("snowflake", "Snowflake", "snowflake"),
    "bigquery": ("bigquery", "BigQuery", "bigquery"),
}


def connect(url: str, root: Path, timezone: str, memory: str, read_only: bool, on_wait: Callable[[], None]) -> Engine:
    """Open a warehouse. One that is opened for writing stays locked until it is closed."""
    scheme, _, path = url.partition("://")
    has_path = path.startswith("/") and path[1:]
    if scheme == "duckdb" and has_path:
        return DuckDB.open(root / path[1:], timezone, memory, read_only, on_wait)
    if scheme == "chdb" and has_path:
        with needing_extra("chdb"):
            from loadstone.engines.clickhouse.embedded import Embedded
        return Embedded.open(str(root / path[1:]), timezone, memory, read_only, on_wait)
    if scheme in _ON_SERVERS:
        module, name, extra = _ON_SERVERS[scheme]
        with needing_extra(extra):
            kind = getattr(import_module(f"{__name__}.{module}"), name)
        engine: Engine = kind.open(url, timezone, memory, read_only, on_wait)
        return engine
    # The URL is not echoed, as it may hold a password.
    raise ProjectError(
        "The warehouse must be duckdb:///FILE or chdb:///FOLDER, with a fourth slash for an absolute path, "
        "or start with postgresql://, clickhouse://, trino://, snowflake:// or bigquery://."
    )
