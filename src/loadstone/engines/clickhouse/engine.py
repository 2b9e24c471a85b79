"""The engine. A published table is changed in a clone, which then takes its place."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

from clickhouse_connect.driver.exceptions import ClickHouseError
from urllib3.exceptions import HTTPError, MaxRetryError

from loadstone.engines.base import Design, Row, Staged
from loadstone.engines.clickhouse import server, topology, types
from loadstone.engines.duckdb import DuckDB
from loadstone.engines.remote.engine import Remote
from loadstone.engines.remote.session import Shared
from loadstone.model.errors import DataError, EngineError, StatementError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import INSTANT, NATIVE, TEXT, TIME, TIMESTAMP, Columns
from loadstone.sql.text import all_of, assigned, column, listed, literal, qualified

_HALF_MADE = "_tmp_replace_"
"""ClickHouse fills a new table under such a name, and leaves it there if it crashes."""
_PARQUET_END = b"PAR1"
_TABLE_SETTINGS = """allow_nullable_key = 1, enable_block_number_column = 1, enable_block_offset_column = 1,
    fsync_after_insert = 1, fsync_part_directory = 1"""
_CONTEXT = re.compile(r"\.?:? (?:[Ii]n (?:scope|query)|while executing) |\((?:version|for url) ")
_OF_DATA = re.compile(r"CANNOT_(PARSE|CONVERT|INSERT_NULL|READ_ARRAY)|OVERFLOW|OUT_OF_(RANGE|BOUND)|DIVISION|THROW_IF")
_OF_STATEMENT = re.compile(
    r"^(UNKNOWN_(?!EXCEPTION|STATUS)|ILLEGAL_|AMBIGUOUS_|INVALID_JOIN|UNSUPPORTED_|NOT_|NO_(COMMON|SUCH_COLUMN))"
    r"|SYNTAX|ALIAS|ARGUMENTS|TYPE_MISMATCH|DATA_TYPE|NUMBER_OF_COLUMNS|UNION_ALL|EXPECTED_ALL|DUPLICATE_COLUMN"
)


class ClickHouse(Remote):
    dialect = "clickhouse"
    computes_under_nulls = True
    keeps_types = True
    _types = types.NAMES
    _schema_is = "DATABASE"
    _longest_statement = 24 * 3600
    """In seconds, of a verb that only reads and so may be running beside this one."""

    def __init__(self, shared: Shared, edge: DuckDB) -> None:
        super().__init__(shared, edge)
        self._entries: Sequence[topology.Entry] = ()
        self._spent: SimpleQueue[str] = SimpleQueue()
        """Staged tables that any session drops before it stages more. The last go in one statement with the lease."""

    def session(self) -> Self:
        other = super().session()
        other._spent = self._spent
        return other

    @classmethod
    @contextmanager
    def _connected(
        cls, url: str, timezone: str, memory: str, holder: str, read_only: bool, on_wait: Callable[[], None]
    ) -> Iterator[Any]:
        with closing(server.client_of(url)) as client:
            server.prepare(client, {"session_timezone": timezone, "log_comment": holder})
            yield client

    @classmethod
    def _plain(cls, error: Exception) -> EngineError | None:
        if isinstance(cause := error.__cause__ if isinstance(error, ClickHouseError) else error, HTTPError):
            reason = cause.reason if isinstance(cause, MaxRetryError) else cause
            return EngineError(f"The connection to ClickHouse failed: {reason}")
        if not isinstance(error, ClickHouseError):
            return None
        name = getattr(error, "name", None) or ""
        # What follows is Loadstone's statement, which the user never wrote.
        message = str(error).partition("DB::Exception: ")[2] or str(error)
        message = _CONTEXT.split(message)[0].strip()
        kind = DataError if _OF_DATA.search(name) else StatementError if _OF_STATEMENT.search(name) else EngineError
        return kind(message)

    def _send(self, sql: str) -> list[Row]:
        if not sql.lstrip("( \n").startswith(("SELECT", "WITH", "DESCRIBE")):
            # The rows written that its summary tells are a measure of progress, and no sure count.
            self.shared.client.command(sql)
            return []
        result = self.shared.client.query(sql)
        return list(_rows(result.column_types, result.result_rows))

    def _send_for_stream(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        before, after = self._spelling.around_query
        # An empty result would not tell its columns.
        names = [name for name, _ in self._send_for_columns(before + sql + after)]

        def rows() -> Iterator[Row]:
            with self.shared.client.query_rows_stream(before + sql + after) as stream:
                yield from _rows(stream.source.column_types, stream)

        return names, rows()

    def _send_for_columns(self, select: str) -> list[tuple[str, str]]:
        found = self._send(f"DESCRIBE ({select}\n)")
        # A column of a joined table is named with that table's alias.
        return [(re.sub(r"^[\w.]+\.(?=\w+$)", "", name), types.ours(type_)) for name, type_, *_ in found]

    def _listing(self) -> Iterable[tuple[str, str, bool]]:
        self._entries = [topology.Entry(*row) for row in self.query(topology.LISTING)]
        return [(each.database, each.name, each.engine == "View") for each in self._entries if each.name]

    def require_publishable(self, tables: Collection[str]) -> None:
        if self.shared.present is None:
            self.tables()
        topology.require_publishable(self._entries, tables)

    def recover(self) -> dict[str, str]:
        present = super().recover()
        old = (each for each in self._entries if each.database == SCHEMA and each.age >= self._longest_statement)
        self.drop([f"{SCHEMA}.{each.name}" for each in old if each.name.startswith(_HALF_MADE)])
        return present

    def type_name(self, type_: str) -> str:
        if type_.startswith(NATIVE):
            return super().type_name(type_)
        name = f"DateTime64(6, {literal(self._edge.timezone)})" if type_ == INSTANT else super().type_name(type_)
        return f"Nullable({name})"

    def _tried(self, expression: str, type_: str) -> str:
        # A cast to a type that may be NULL gives NULL for text that it cannot read.
        return self.cast(expression, type_)

    def instant(self, expression: str, type_: str) -> str:
        return super().instant(self.cast(expression, TEXT) if type_ == TIMESTAMP else expression, type_)

    def any_value(self, expression: str) -> str:
        return f"any({expression})"

    def _json(self, value: str) -> str:
        return f"toJSONString({value})"

    def row_hash(self, columns: Mapping[str, str]) -> str:
        texts = (f"toString({self.cast(value, type_)})" for value, type_ in columns.items())
        return f"toInt64(sipHash64({', '.join(f'isNull({text}), ifNull({text}, {literal(str())})' for text in texts)}))"

    def among(self, names: Iterable[str], row: str, relation: str, nullable: Collection[str] = ()) -> str:
        names = list(names)
        if nullable:
            # Within a tuple, NULL equals NULL.
            found = f"tuple({listed(names, row)}) IN (SELECT tuple({listed(names)}) FROM {relation} AS _among)"
        else:
            found = f"({listed(names, row)}) IN (SELECT {listed(names)} FROM {relation} AS _among)"
        return all_of([found, *(f"{column(name, row)} IS NOT NULL" for name in names if name not in nullable)])

    def _upload(self, file: Path, columns: Columns) -> str:
        name = self.new_name()
        self._ensure_schema(name)
        self.create(name, columns)
        with self._ready(qualified(name)) as table, file.open("rb") as rows:
            self.shared.client.raw_insert(table, insert_block=rows, fmt="Parquet")
        return qualified(name)

    def _download(self, select: str, folder: Path) -> None:
        with (
            self._ready(select) as text,
            (path := folder / "rows.parquet").open("wb") as file,
            # The server then tells of a failure as such, and not in the middle of the file.
            self.shared.client.raw_stream(text, settings={"wait_end_of_query": 1}, fmt="Parquet") as rows,
        ):
            shutil.copyfileobj(rows, file)
        if not is_whole(path):
            raise EngineError("The connection to ClickHouse failed: a download was cut short.")

    def _clauses(self, design: Design, columns: Columns) -> str:
        parts = self._terms(design.partition_by, columns)
        terms = f"({', '.join(parts)})" if len(parts) > 1 else "".join(parts)
        partition = terms and f"PARTITION BY {terms}"
        options, *settings = re.split(r"\bSETTINGS\b", design.options, maxsplit=1, flags=re.IGNORECASE)
        return f"""ENGINE = MergeTree {partition} ORDER BY tuple({listed(design.order_by or design.key)})
            {self._own(options)} SETTINGS {", ".join([_TABLE_SETTINGS, *map(self._own, settings)])}"""

    def stage_as(self, name: str, select: str, design: Design | None = None, columns: Columns | None = None) -> Staged:
        with suppress(EngineError):
            self.drop([])
        return super().stage_as(name, select, design, columns)

    def unstage(self, names: Sequence[str]) -> None:
        if not self.shared.lease or self.shared.is_unfinished or self._shadows:
            super().unstage(names)
            return
        for name in names:
            self._spent.put(name)

    def drop(self, names: Sequence[str]) -> None:
        with suppress(Empty):
            while True:
                names = [self._spent.get_nowait(), *names]
        if names:
            self.query(f"DROP TABLE IF EXISTS {', '.join(map(qualified, names))}")

    def _copy(self, table: str, source: str) -> None:
        self._settle(source)
        self.query(f"CREATE TABLE {qualified(table)} CLONE AS {qualified(source)}")

    def _settle(self, table: str) -> None:
        """Deletions are noted beside a table's parts, and must be in them before it can be cloned."""
        self.query(f"ALTER TABLE {qualified(table)} APPLY PATCHES")

    def replace(self, table: str, staged: str) -> None:
        self._publish(self.clone(staged), table)

    def _publish(self, staged: str, name: str) -> None:
        """CREATE OR REPLACE would work under a temporary name where readers look, and a crash would leave that."""
        try:
            self.query(f"EXCHANGE TABLES {qualified(staged)} AND {qualified(name)}")
        except StatementError as error:
            if getattr(error.__cause__, "name", None) != "UNKNOWN_TABLE":
                raise
            self.query(f"RENAME TABLE {qualified(staged)} TO {qualified(name)}")

    def create_view(self, view: str, select: str) -> None:
        rows = self.renamed(f"({select})", [name for name, _ in self.columns_of(select)])
        # A reader's own settings would otherwise decide what its joins give.
        settings = f"join_use_nulls = 1, cast_keep_nullable = 1, session_timezone = {literal(self._edge.timezone)}"
        staged = self.new_name()
        self.query(
            f"CREATE VIEW {qualified(staged)} {self._view_clauses} AS SELECT * FROM {rows} AS _view SETTINGS {settings}"
        )
        self._publish(staged, view)

    @property
    def _view_clauses(self) -> str:
        return "DEFINER = CURRENT_USER SQL SECURITY DEFINER"

    def apply(
        self,
        table: str,
        columns: Columns,
        added: str | None,
        removed: str | None = None,
        identity: Sequence[str] = (),
        nullable: Sequence[str] = (),
        instead: Mapping[str, str] | None = None,
    ) -> None:
        is_published = not table.startswith(f"{SCHEMA}.")
        changed = self.new_name() if is_published else table
        if is_published:
            try:
                self.query(f"CREATE TABLE {qualified(changed)} CLONE AS {qualified(table)}")
            except EngineError as error:
                if "unapplied patch" not in str(error):
                    raise
                # Someone has updated it by hand. That is too rare to spend a statement on at every load.
                self._copy(changed := self.new_name(), table)
        if removed and instead:
            matches = self.among(identity, "", removed, nullable)
            self.query(f"UPDATE {qualified(changed)} SET {assigned(instead, columns)} WHERE {matches}")
        elif removed:
            self.delete(changed, self.among(identity, "", removed, nullable))
        if removed and is_published:
            self._settle(changed)
        if added:
            self._insert(changed, columns, added)
        if is_published:
            self._publish(changed, table)

    def _privilege(self, verb: str, right: str, table: str, towards: str, role: str) -> None:
        right = {"UPDATE": "ALTER UPDATE", "DELETE": "ALTER DELETE", "REFERENCES": "SHOW COLUMNS"}.get(right, right)
        super()._privilege(verb, right, table, towards, role)

    def tidy(self, table: str) -> None:
        self.query(f"OPTIMIZE TABLE {qualified(table)}")

    def purge(self, tables: Collection[str]) -> None:
        for table in tables:
            self.query(f"OPTIMIZE TABLE {qualified(table)} FINAL")

    def stop(self, holder: str) -> None:
        self.query(f"KILL QUERY WHERE Settings['log_comment'] = {literal(holder)} AND query_kind <> 'KillQuery' SYNC")


def is_whole(parquet: Path) -> bool:
    """An empty file would pass for no rows."""
    with parquet.open("rb") as file:
        file.seek(-min(len(_PARQUET_END), parquet.stat().st_size), os.SEEK_END)
        return file.read() == _PARQUET_END


def _rows(column_types: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Iterator[Row]:
    """The client gives every timestamp a zone, and a time of day as a duration."""
    plainer: dict[str, Callable[[Any], Any]] = {
        TIMESTAMP: lambda value: value.replace(tzinfo=None),
        TIME: lambda value: (datetime.fromtimestamp(0, UTC) + value).time(),
    }
    steps = [plainer.get(types.ours(each.name)) for each in column_types]
    for row in rows:
        yield tuple(
            step(value) if step and value is not None else value for step, value in zip(steps, row, strict=True)
        )
