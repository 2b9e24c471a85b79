"""A run's work with its database sources: reading them before the loads, and acknowledging them after."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from xxhash import xxh3_64_hexdigest

from loadstone.engines.scratch import scratch_folder
from loadstone.intake import databases
from loadstone.intake.discover import Arrivals
from loadstone.model.errors import EngineError, LoadstoneError, ProjectError
from loadstone.model.hidden import is_hidden
from loadstone.model.outcome import RunResult
from loadstone.model.source import Database, Delivery
from loadstone.model.table import Table
from loadstone.model.types import UNTYPED, Columns
from loadstone.run.context import Run
from loadstone.store.ledger import Ledger

if TYPE_CHECKING:
    from loadstone.intake.databases.extract import Extracts
    from loadstone.intake.databases.readers import Request
    from loadstone.intake.databases.server import Server


def connect(run: Run, connection: str) -> closing["Server"]:
    try:
        return closing(databases.connect(*run.project.settings.credentials(connection)))
    except LoadstoneError as error:
        raise type(error)(f"{connection}: {run.project.settings.masked(error)}") from None


@contextmanager
def extracted(run: Run, names: Sequence[str]) -> Iterator[Run]:
    """Sources are read first, so that their transactions last no longer than the reading does."""
    by_connection: dict[str, list[tuple[Table, Database]]] = defaultdict(list)
    for table in (run.project.tables[name] for name in names):
        if table.database and not table.by_interval:
            by_connection[table.database.connection].append((table, table.database))
    found: Extracts = {}
    if not by_connection:
        yield replace(run, extracts=found)
        return
    from loadstone.intake.databases.extract import extract

    with scratch_folder() as folder, run.engine.staging():
        for connection, tables in by_connection.items():
            requests = [_request(run, table, source, folder) for table, source in tables]
            try:
                run.progress(connection, "connecting")
                with connect(run, connection) as server:
                    found |= extract(server, run.engine, requests)
            except LoadstoneError as error:
                found |= {table.name: error for table, _ in tables}
            finally:
                run.progress(connection, None)
        yield replace(run, extracts=found)


def arrivals(run: Run, table: Table, source: Database, rereads: bool) -> Arrivals:
    """What was read is a delivery, unless it is plain that it says nothing new."""
    if run.extracts is None:
        return Arrivals([Delivery(0, source.label, run.now)])
    found = run.extract(table.name)
    delivery, last = found.delivery, run.ledger.last_taken(table.name)
    is_same = last and (last.fingerprint == delivery.fingerprint or (table.follows_changes and found.is_empty))
    if is_same and not rereads and table.name not in run.reread:
        return Arrivals(restamped=moved_on(run, table, delivery), warnings=found.warnings)
    if table.snapshots:
        delivery.replaces = next((d for d in run.ledger.published(table.name) if d.time == delivery.time), None)
    return Arrivals([delivery], warnings=found.warnings)


def moved_on(run: Run, table: Table, needless: Delivery) -> list[Delivery]:
    """The table's last delivery, with the position of one that had nothing to add to it."""
    last = run.ledger.last_taken(table.name)
    if last is None or (last.position, last.fingerprint) == (needless.position, needless.fingerprint):
        return []
    return [replace(last, position=needless.position, fingerprint=needless.fingerprint)]


def fetch_interval(run: Run, table: Table, source: Database, folder: Path, start: Any, end: Any) -> tuple[Path, ...]:
    from loadstone.intake.databases.intervals import read_interval

    with connect(run, source.connection) as server:
        bounds = {"start": start, "end": end}
        return (read_interval(server, run.engine.edge, table, source, known_columns(run, table), bounds, folder),)


def acknowledge(run: Run, names: Sequence[str], result: RunResult) -> None:
    """Let the sources drop the log that the warehouse itself now says it has taken."""
    tables = [run.project.tables[name] for name in names if result[name].status in ("published", "unchanged")]
    streams = [(table.name, table.database) for table in tables if table.database and table.database.cdc]
    for connection in {source.connection for _, source in streams}:
        ours = [name for name, source in streams if source.connection == connection]
        try:
            ledger = Ledger(run.engine)
            with connect(run, connection) as server:
                for last in filter(None, map(ledger.last_taken, ours)):
                    if last.position and "slot" in last.position.place:
                        server.acknowledge(last.position.place)
        except EngineError as error:
            result[ours[0]].warnings.append(f"The source keeps its log until the next run. {error}")


def slot_of(run: Run, name: str) -> tuple[str, str] | None:
    """The connection and the name of the replication slot that a table has, or would have."""
    for position in (delivery.position for delivery in reversed(run.ledger.deliveries[name])):
        if position and "slot" in position.place:
            return position.origin[0], position.place["slot"]
    source = run.project.tables[name].database if name in run.project.tables else None
    return (source.connection, _new_slot(run, name, source)) if source and source.cdc else None


def release(run: Run, name: str) -> str | None:
    """Drop a table's replication slot, and give its name if there was one."""
    if (found := slot_of(run, name)) is None:
        raise ProjectError(f"{run.project.table(name).name} does not use `cdc`, and has no replication slot.")
    connection, slot = found
    with connect(run, connection) as server:
        return slot if server.release(slot) else None


def known_columns(run: Run, table: Table) -> Columns:
    """The columns that its source has had. Only those that are stored are bound to a type."""
    if (state := run.ledger.states.get(table.name)) is None:
        return {}
    had = {name: type_ for name, type_ in state.read_columns.items() if not is_hidden(name)}
    return {name: type_ if name in state.layout.values else UNTYPED for name, type_ in had.items()}


def _request(run: Run, table: Table, source: Database, folder: Path) -> "Request":
    from loadstone.intake.databases.readers import Request

    name = table.name
    held = next((d.position for d in run.ledger.deliveries[name] if d.status == "held"), None)
    held = held if held and held.origin == source.origin else None
    # A table that was read whole cannot be read again as it was then.
    is_bounded = held and name in run.discard - run.reread and not (held.is_reread or held.place.get("is_whole"))
    return Request(
        table,
        source,
        run.now,
        folder / xxh3_64_hexdigest(name.encode()),
        known_columns(run, table),
        run.ledger.last_taken(name),
        _new_slot(run, name, source),
        rereads=name in run.reread or bool(held and held.is_reread),
        is_held=held is not None,
        until=held if is_bounded else None,
        on_start=partial(run.progress, source.connection, f"reading {source.table or name}"),
    )


def _new_slot(run: Run, name: str, source: Database) -> str:
    """The same at every try, so that a run which is killed leaves none behind; and another for each warehouse."""
    url = urlsplit(run.project.settings.warehouse)
    is_file = url.scheme == "duckdb"
    place = (run.project.root / url.path[1:]).resolve() if is_file else url.netloc.rpartition("@")[2] + url.path
    unique = xxh3_64_hexdigest(f"{place} {name} {source.connection}".encode())[:12]
    return f"loadstone_{re.sub('[^a-z0-9]', '_', name)[:40]}_{unique}"
