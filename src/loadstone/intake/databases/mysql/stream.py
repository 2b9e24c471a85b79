"""A table's changes, read from the binary log. A place is a file and an offset, between two transactions."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import repeat
from random import randrange
from typing import TYPE_CHECKING, Any

from pymysql.constants import ER
from pymysqlreplication import BinLogStreamReader
from pymysqlreplication import event as events
from pymysqlreplication import row_event as rows

from loadstone.intake.databases.changes import ChangeSpool
from loadstone.intake.databases.mysql.cascades import cascades
from loadstone.intake.databases.mysql.connection import code_of, plain_errors
from loadstone.intake.databases.mysql.images import Decoder, Definition, Undecodable, decoder, images
from loadstone.intake.databases.server import Lost, Place, Relation, Stream
from loadstone.model.errors import EngineError

if TYPE_CHECKING:
    from loadstone.intake.databases.mysql.server import MySQL

_SETTINGS = {
    "binlog_format": "ROW",
    "binlog_row_image": "FULL",
    "binlog_row_metadata": "FULL",
    "binlog_row_value_options": "",
    "binlog_transaction_compression": "OFF",
    "log_bin_compress": "OFF",
}
_ROWS = {
    rows.WriteRowsEvent: "INSERT",
    rows.UpdateRowsEvent: "UPDATE",
    rows.PartialUpdateRowsEvent: "UPDATE",
    rows.DeleteRowsEvent: "DELETE",
}
_STARTS = (events.GtidEvent, events.MariadbGtidEvent)
_STATEMENTS = (events.QueryEvent, events.ExecuteLoadQueryEvent)
_ANONYMOUS_START = 34
# An incident, and compressed events of either server.
_OPAQUE = (26, 40, *range(165, 172))

logging.getLogger("pymysqlreplication").addHandler(logging.NullHandler())


class BinlogStream(Stream):
    def __init__(self, server: "MySQL", relation: Relation) -> None:
        self._server, self._relation = server, relation
        self._variables: dict[str, str] = dict(server.query("SHOW GLOBAL VARIABLES"))
        self._origin = self._variables.get("server_uuid") or self._variables["server_id"]
        self._mention = re.compile(rf"(?<![\w$]){re.escape(relation.name)}(?![\w$])", re.IGNORECASE)

    def check(self, key: Collection[str], needed: Collection[str]) -> None:
        if self._variables["log_bin"] != "ON":
            raise EngineError("`cdc` needs the binary log. Set log_bin in the server's configuration, and restart it.")
        for name, wanted in _SETTINGS.items():
            if (found := self._variables.get(name, wanted)) != wanted:
                raise EngineError(
                    f"`cdc` needs {name} = '{wanted}', and it is {found}. "
                    f"Run SET GLOBAL {name} = '{wanted}', and set it in the server's configuration too."
                )
        try:
            self._files = {name: size for name, size, *_ in self._server.query("SHOW BINARY LOGS")}
        except EngineError as error:
            raise _with_grant(error) from None
        schema, (logged, ignored) = self._relation.schema, self._server.log_status()[2:4]
        if schema in ignored.split(",") or (logged and schema not in logged.split(",")):
            raise EngineError(f"binlog_do_db or binlog_ignore_db keeps {schema} out of the binary log. Change that.")
        is_replica = self._variables["read_only"] != "OFF" or self._server.query(
            "SHOW GLOBAL STATUS WHERE variable_name = 'Slave_running' AND value <> 'OFF'"
        )
        if is_replica and self._variables.get("log_slave_updates", self._variables.get("log_replica_updates")) == "OFF":
            raise EngineError("`cdc` from a replica needs log_slave_updates. Set it, and restart the server.")
        logs_cascades = self._variables.get("innodb_native_foreign_keys") == "OFF"
        self._cascades = set() if logs_cascades else cascades(self._server, self._relation)
        self._server.has_streams = True

    def resume(self, place: Place) -> None:
        if place.get("server") != self._origin:
            raise Lost("The connection leads to another server than before")
        if self._files.get(place["file"], -1) < place["offset"]:
            raise Lost(f"The binary log {place['file']} was purged or reset (see binlog_expire_logs_seconds)")

    def open(self) -> None:
        """The server keeps its log for a set time, whoever reads it."""

    def now(self) -> Place:
        file, offset = self._server.log_end
        return {"server": self._origin, "file": file, "offset": offset}

    def read(self, start: Place, end: Place, spool: ChangeSpool) -> Place:
        relation, definitions = self._relation, self._definitions()
        decoders: list[Decoder] = []
        described = None
        for event in self._events(start, end, {relation, *(parent for parent, _ in self._cascades)}):
            if type(event) in _ROWS:
                changed = Relation(event.schema, event.table)
                if (changed, _ROWS[type(event)]) in self._cascades:
                    spool.gap = f"the log lacks what its foreign keys did when {changed} changed"
                try:
                    if changed == relation and described != event.table_id:
                        described = event.table_id
                        decoders = [decoder(each, definitions.get(each.name, Definition())) for each in event.columns]
                        spool.describe([each.name for each in event.columns])
                    if changed == relation:
                        _spool_rows(event, decoders, spool)
                except (Undecodable, UnicodeDecodeError):
                    spool.gap, described = "the log has a change that cannot be read exactly", None
            elif isinstance(event, _STARTS) or event.event_type == _ANONYMOUS_START:
                spool.begin(datetime.fromtimestamp(event.timestamp, UTC))
            elif isinstance(event, _STATEMENTS):
                self._note_statement(event, spool)
            elif isinstance(event, events.RotateEvent):
                described = None
            elif event.event_type in _OPAQUE:
                spool.gap = "the log has compressed or lost changes"
        return {}

    def _note_statement(self, event: Any, spool: ChangeSpool) -> None:
        """Any statement that names the table may have changed its rows."""
        statement = re.sub(r"/\*[^!].*?\*/", "", getattr(event, "query", self._relation.name), flags=re.DOTALL).strip()
        if re.match(r"XA |ROLLBACK", statement, re.IGNORECASE):
            spool.gap = "the log has a transaction whose changes may not have been committed"
        elif self._mention.search(statement) and not re.match(
            r"ANALYZE|GRANT|REVOKE|SAVEPOINT", statement, re.IGNORECASE
        ):
            spool.gap = "it was altered, truncated, or changed by a statement that was not logged as rows"
            emptied = re.fullmatch(r"TRUNCATE\s+(?:TABLE\s+)?(\S+)", statement.replace("`", ""), re.IGNORECASE)
            if emptied and str(self._relation) in (emptied[1], f"{event.schema.decode()}.{emptied[1]}"):
                spool.truncate()

    def _events(self, start: Place, end: Place, relations: set[Relation]) -> Iterator[Any]:
        last = _order(end["file"], end["offset"])
        if _order(start["file"], start["offset"]) >= last:
            return
        reader = BinLogStreamReader(
            {name: value for name, value in self._server.settings.items() if name != "database"},
            # The server drops an older reader that has the same id.
            server_id=randrange(2**31, 2**32),
            resume_stream=True,
            log_file=start["file"],
            log_pos=start["offset"],
            only_events=[*_ROWS, *_STARTS, *_STATEMENTS, events.RotateEvent, events.NotImplementedEvent],
            filter_non_implemented_events=False,
            only_schemas={each.schema for each in relations},
            only_tables={each.name for each in relations},
            enable_logging=False,
        )
        try:
            with plain_errors(), closing(reader):
                for event in reader:
                    if _order(reader.log_file, reader.log_pos) > last:
                        return
                    yield event
        except EngineError as error:
            if code_of(error) == ER.MASTER_FATAL_ERROR_READING_BINLOG:
                raise Lost(f"The binary log cannot be read from {start['file']} on: {str(error).rstrip('.')}") from None
            raise _with_grant(error) from None
        if _order(reader.log_file, reader.log_pos) < last:
            raise EngineError("The work with MySQL was cut short: the binary log ended early.")

    def _definitions(self) -> dict[str, Definition]:
        found = self._server.query(
            f"""SELECT column_name, data_type, column_type LIKE '% unsigned%', character_set_name
            FROM information_schema.columns WHERE {self._server.is_about(self._relation)}"""
        )
        return {name: Definition(type_, bool(is_unsigned), charset) for name, type_, is_unsigned, charset in found}


def _with_grant(error: EngineError) -> EngineError:
    is_denied = code_of(error) in (ER.ACCESS_DENIED_ERROR, ER.SPECIFIC_ACCESS_DENIED_ERROR)
    return (
        EngineError(f"{error} Grant the user REPLICATION SLAVE and REPLICATION CLIENT on *.*.") if is_denied else error
    )


def _order(file: str, offset: int) -> tuple[int, int]:
    return int(file.rpartition(".")[2]), offset


def _spool_rows(event: Any, decoders: list[Decoder], spool: ChangeSpool) -> None:
    bitmaps = (event.columns_present_bitmap, getattr(event, "columns_present_bitmap2", event.columns_present_bitmap))
    is_whole = all(~int.from_bytes(bitmap, "little") % 2 ** len(decoders) == 0 for bitmap in bitmaps)
    if not is_whole or isinstance(event, rows.PartialUpdateRowsEvent) or event.columns[0].name is None:
        raise Undecodable
    found = images(event.packet.read(event.event_size - event.packet.read_bytes), decoders)
    olds = repeat(None) if isinstance(event, rows.WriteRowsEvent) else found
    news = repeat(None) if isinstance(event, rows.DeleteRowsEvent) else found
    for old, new in zip(olds, news, strict=False):
        spool.change(old, new)
