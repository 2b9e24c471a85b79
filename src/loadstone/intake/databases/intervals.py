"""A source's query that runs once for each interval."""

from datetime import datetime
from pathlib import Path
from uuid import uuid4

from loadstone.engines.duckdb import DuckDB
from loadstone.intake.databases.readers import Extract, query_of
from loadstone.intake.databases.rows import SourceRows
from loadstone.intake.databases.server import Server
from loadstone.intake.databases.spool import Operation, Spool
from loadstone.model.errors import EngineError
from loadstone.model.hidden import PROBLEM
from loadstone.model.source import Database, Delivery
from loadstone.model.table import Table
from loadstone.model.types import Columns
from loadstone.sql.parameters import Parameters
from loadstone.sql.text import enclosed, listed, literal


def read_interval(
    server: Server,
    edge: DuckDB,
    table: Table,
    source: Database,
    known: Columns,
    bounds: dict[str, datetime],
    folder: Path,
) -> Path:
    """Write an interval's rows to a Parquet file, in the source's own types."""
    query = Parameters.of(query_of(source), server.dialect)
    rows = f"{enclosed(query.bound({name: server.instant(moment) for name, moment in bounds.items()}))} AS _source"
    server.begin([], [])
    spool, path = Spool(folder / uuid4().hex, server.columns(rows)), folder / f"{uuid4().hex}.parquet"
    server.copy(rows, spool.columns, literal(Operation.READ), spool.new_file())
    with edge.staging():
        extract = Extract(Delivery(0, source.label, bounds["start"]), spool)
        typed = SourceRows(edge, table, extract, known, []).at_edge({}, None)
        for (problem,) in edge.query(f"SELECT {PROBLEM} FROM {typed.relation} WHERE {PROBLEM} IS NOT NULL LIMIT 1"):
            raise EngineError(f"{problem}. Cast it to text in the query.")
        edge.write(f"COPY (SELECT {listed(typed.columns)} FROM {typed.relation}) TO {literal(str(path))}")
    return path
