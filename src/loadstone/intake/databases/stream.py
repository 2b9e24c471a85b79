"""Reading a table by its change stream. Where that cannot tell all, the table is read whole at the stream's end."""

import json
import shlex
from datetime import datetime

from xxhash import xxh3_64_hexdigest

from loadstone.engines.base import Engine
from loadstone.intake import columns
from loadstone.intake.databases.changes import TICK, ChangeSpool
from loadstone.intake.databases.naming import is_needed, is_stored_as_read, numbered_names, welcoming
from loadstone.intake.databases.readers import Extract, Reader, Request
from loadstone.intake.databases.server import Lost, Place, Server
from loadstone.intake.databases.spool import Operation, Spool
from loadstone.model.errors import EngineError, ProjectError
from loadstone.model.source import Delivery, Position
from loadstone.sql.text import literal

_READING = ("columns", "other_columns", "where", "computed", "exclude", "deleted")


class Misaligned(Exception):
    """A table has to be read whole after all, which takes an instant that is exactly a place in its stream."""


class StreamReader(Reader):
    def __init__(self, server: Server, warehouse: Engine, request: Request) -> None:
        super().__init__(server, warehouse, request)
        self.followed = server.find(request.source.table or "")
        self._start = request.start
        self._stream = server.stream(self.followed, self._start.place.get("slot", "") if self._start else request.slot)
        self._name_columns(self._spool())
        if not any(set(key) <= self._key for key in server.unique_keys(self.followed)):
            raise ProjectError(
                f"with `cdc`, the key must be one that {request.source.label} enforces: "
                "its primary key, or a unique index that is not deferrable."
            )
        self._stream.check(
            self._key, {header for header, name in self._names.items() if is_needed(request.table, name)}
        )
        try:
            if self._start:
                self._stream.resume(self._start.place)
        except Lost as error:
            if not request.rereads:
                raise self._with_cure(error) from None
            self._start, self._stream = None, server.stream(self.followed, request.slot)
        if self._start is None:
            self._stream.open()

    @property
    def starts_afresh(self) -> bool:
        return self._start is None or self.request.rereads

    def read(self) -> Extract:
        request, start, spool = self.request, self._start, self._spool()
        self._name_columns(spool)
        place = request.until.place if request.until else self._stream.now() | {"structure": self._structure(spool)}
        clock = datetime.fromisoformat(start.place["clock"]) if start else request.now - TICK
        gap, omitted, has_truncation = None, set[str](), False
        # Reading again is also the way past a change that holds the table, so only a history still looks at the log.
        if start and not (request.rereads and (request.table.kind != "history" or request.is_held)):
            changes, reached = self._follow(start.place, place, spool, clock)
            place, clock = place | reached, changes.clock
            omitted, has_truncation = changes.omitted, changes.has_truncation
            gap = changes.gap or self._gap(start.place, place, omitted)
        is_whole = not request.until and bool(gap or self.starts_afresh)
        if is_whole:
            clock = max(request.now, clock + TICK)
            self._add_whole(spool)
        place = place | {"clock": clock.isoformat(), "is_whole": is_whole, "is_faithful": is_whole or self._is_faithful}
        position = Position(request.source.origin, place, is_reread=is_whole and self.starts_afresh)
        found = Extract(self._delivery(position, spool.columns, json.dumps(place)), spool, omitted=omitted)
        found.sweeps = is_whole or has_truncation
        if gap and is_whole:
            found.warnings.append(f"{request.source.label} was read whole, as {gap}.")
        return found

    def _follow(self, start: Place, end: Place, spool: Spool, clock: datetime) -> tuple[ChangeSpool, Place]:
        with spool.new_file().open("wb") as file:
            changes = ChangeSpool(file, spool.columns, self._key, clock)
            try:
                reached = self._stream.read(start, end, changes)
            except Lost as error:
                raise self._with_cure(error) from None
        return changes, reached

    def _add_whole(self, spool: Spool) -> None:
        if not self.server.is_aligned:
            raise Misaligned
        if self.request.table.kind != "history":
            spool.files.clear()
        spool.add_sweep()
        self.server.copy(self.rows, spool.columns, literal(Operation.READ), spool.new_file())

    def _gap(self, start: Place, end: Place, omitted: set[str]) -> str | None:
        table = self.request.table
        if start["structure"] != end["structure"]:
            return "it was altered, rewritten or declared another way"
        for header in sorted(omitted & self._names.keys()):
            name = self._names[header]
            is_at_hand = is_stored_as_read(table, name) and self._is_faithful and not (table.where or table.deleted)
            if is_needed(table, name) and not is_at_hand:
                return (
                    f"its stream leaves out unchanged values of {header}, which {table.name} may not have. "
                    "REPLICA IDENTITY FULL has them sent"
                )
        return None

    @property
    def _is_faithful(self) -> bool:
        """Whether every change since the table was last read whole has been taken."""
        last = self.request.last
        is_taken = last and last.status == "published" and not last.rejected
        return bool(is_taken and self._start and self._start.place["is_faithful"])

    def _structure(self, spool: Spool) -> str:
        declared = [self.request.table.definition.get(key) for key in _READING]
        described = [self._stream.structure(), [(each.name, each.type) for each in spool.columns], declared]
        return xxh3_64_hexdigest(json.dumps(described).encode())

    def _name_columns(self, spool: Spool) -> None:
        request, table = self.request, self.request.table
        delivery = Delivery(0, request.source.label, request.now)
        numbers = numbered_names(welcoming(table), delivery, spool.columns, request.known)
        columns.require(table, [*numbers, *request.known, *table.columns], request.source.label)
        self._names = {spool.columns[number].name: name for name, number in numbers.items()}
        self._key = {header for header, name in self._names.items() if name in table.needed_by("key")}

    def _with_cure(self, error: Lost) -> EngineError:
        return EngineError(
            f"{error}, so changes may be missing. `loadstone run --reread {shlex.quote(self.request.table.name)}` "
            "reads the table whole, finds its deletions, and goes on from there."
        )
