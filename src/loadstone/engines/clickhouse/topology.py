"""Where Loadstone can keep its promises: in Atomic databases on one server."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from loadstone.model.errors import ProjectError
from loadstone.model.hidden import SCHEMA

LISTING = """SELECT * FROM (
        SELECT database, name, engine, dateDiff('second', metadata_modification_time, now()) FROM system.tables
        UNION ALL SELECT name, '', engine, 0 FROM system.databases
    ) AS _listed WHERE lower(database) NOT IN ('system', 'information_schema', '')"""

_NO_CLONE = (
    "Loadstone changes a table in a clone, which ClickHouse does not allow there, "
    "and it cannot make sure that every replica has a table's rows before its readers get it"
)
_WAY_OUT = "Use Atomic databases on one server."
CLOUD = f"This is ClickHouse Cloud, whose databases are shared by replicas. {_NO_CLONE}. {_WAY_OUT}"


class Entry(NamedTuple):
    """A table or, with no name, a database."""

    database: str
    name: str
    engine: str
    age: int


def require_publishable(entries: Iterable[Entry], tables: Collection[str]) -> None:
    """Databases and tables that Loadstone only reads may be of any kind."""
    databases = {SCHEMA, *(table.partition(".")[0] for table in tables)}
    for database, name, engine, _ in entries:
        if not name and database in databases and engine != "Atomic":
            why = _NO_CLONE if engine in ("Replicated", "Shared") else "It cannot exchange two tables in one step"
            raise ProjectError(f"The database {database} has the engine {engine}. {why}. {_WAY_OUT}")
        is_written = name and (database == SCHEMA or f"{database}.{name}" in tables)
        if is_written and engine.startswith(("Replicated", "Shared", "Distributed")):
            raise ProjectError(
                f"{database}.{name} has the engine {engine}. Loadstone would publish it on this server alone, "
                "and the other replicas or shards would keep their old rows. Make it a MergeTree."
            )
