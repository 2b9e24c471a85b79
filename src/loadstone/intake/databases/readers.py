"""Reading a table or a query whole, or by a cursor."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

from xxhash import xxh3_128

from loadstone.engines.base import Engine
from loadstone.intake.databases.cursor import Cursor
from loadstone.intake.databases.server import Column, Server
from loadstone.intake.databases.spool import Operation, Spool
from loadstone.model.errors import ProjectError, nearest
from loadstone.model.source import Database, Delivery, Position
from loadstone.model.table import Table
from loadstone.model.types import Columns, snake_case
from loadstone.sql.text import enclosed, literal


@dataclass(frozen=True)
class Request:
    table: Table
    source: Database
    now: datetime
    stem: Path
    """What the names of its spool's files start with."""
    known: Columns
    last: Delivery | None
    """The newest delivery that was published or discarded."""
    slot: str
    rereads: bool = False
    is_held: bool = False
    until: Position | None = None
    """Where a held delivery that is to be discarded ends."""
    on_start: Callable[[], None] = lambda: None

    @property
    def start(self) -> Position | None:
        """Where to go on from, unless the table was last read from somewhere else."""
        position = self.last and self.last.position
        return position if position and position.origin == self.source.origin else None


@dataclass
class Extract:
    delivery: Delivery
    spool: Spool
    staged: str | None = None
    """In place of the spool's files: a table in the warehouse, with the columns c0, c1 and so on."""
    sweeps: bool = False
    omitted: set[str] = field(default_factory=set)
    """The source's columns that some changes left out."""
    warnings: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.staged or self.spool.size)


def query_of(source: Database) -> str:
    return (source.query or "").strip().rstrip(";")


class Reader(ABC):
    """Is made before the server's instant, and reads within it."""

    def __init__(self, server: Server, warehouse: Engine, request: Request) -> None:
        self.server, self.warehouse, self.request = server, warehouse, request
        source = request.source
        self.relation = server.find(source.table) if source.table else None
        self.rows = f"{server.qualified(self.relation) if self.relation else enclosed(query_of(source))} AS _source"

    @abstractmethod
    def read(self) -> Extract: ...

    def _spool(self) -> Spool:
        return Spool(self.request.stem, self.server.columns(self.rows))

    def _delivery(self, position: Position, columns: Sequence[Column], content: str) -> Delivery:
        request = self.request
        described = json.dumps([content, [(each.name, each.type) for each in columns], request.table.definition])
        fingerprint = xxh3_128(described.encode()).hexdigest()
        return Delivery(0, request.source.label, request.now, fingerprint=fingerprint, position=position)


class SnapshotReader(Reader):
    def read(self) -> Extract:
        server, table, spool, staged = self.server, self.request.table, self._spool(), None
        # Declared types, and expressions over a source's rows, are DuckDB's.
        needs_edge = table.where or table.deleted or table.before_lookups or any(p.type for p in table.columns.values())
        if not needs_edge and server.is_warehouse(self.warehouse):
            staged, content = server.stage_in(self.warehouse, self.rows, spool.columns)
        else:
            server.copy(self.rows, spool.columns, literal(Operation.READ), spool.new_file())
            content = spool.digest
        return Extract(self._delivery(Position(self.request.source.origin), spool.columns, content), spool, staged)


class CursorReader(Reader):
    def __init__(self, server: Server, warehouse: Engine, request: Request) -> None:
        super().__init__(server, warehouse, request)
        self.transactions: dict[str, timedelta | None] | None = None
        """Those that were open at the instant, if the user may see them."""

    def read(self) -> Extract:
        server, request, source, spool = self.server, self.request, self.request.source, self._spool()
        start, until = None if request.rereads else request.start, request.until
        cursor = Cursor(server, self._column(spool.columns), source.overlap, start.place if start else {})
        if request.rereads:
            spool.add_sweep()
        within = f"{self.rows} WHERE {cursor.condition(until.place if until else None)}"
        server.copy(within, spool.columns, cursor.note, spool.new_file())
        position = until or Position(source.origin, cursor.next_place(self.rows, self.transactions or {}))
        delivery = self._delivery(replace(position, is_reread=request.rereads), spool.columns, spool.digest)
        found = Extract(delivery, spool, sweeps=request.rereads)
        if self.transactions is None:
            found.warnings.append(
                f"The user of {source.connection} cannot see open transactions, so a row that commits later than "
                "`overlap` allows for would be missed. Grant it PROCESS."
            )
        return found

    def _column(self, columns: Sequence[Column]) -> Column:
        written = self.request.source.cursor or ""
        by_name = {snake_case(each.name): each for each in columns} | {each.name: each for each in columns}
        if column := by_name.get(written) or by_name.get(snake_case(written)):
            return column
        label = self.request.source.label
        raise ProjectError(f"{label} has no column {written}. {nearest(written, (each.name for each in columns))}")
