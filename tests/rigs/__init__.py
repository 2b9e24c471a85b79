"""Empty warehouses on the servers that scripts/trino and scripts/emulator start, or on real accounts."""

import os
from importlib import import_module

NAMES = ("clickhouse_server", "trino", "snowflake", "bigquery")


def warehouse(engine):
    """A context that gives the URL of an empty warehouse, on the server that ENGINE_URL names."""
    return import_module(f"{__name__}.{engine}").warehouse(os.environ[f"{engine.upper()}_URL"])
