"""The engine. A published table is changed in a clone, which then takes its place."""

import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import clickhouse_connect
from clickhouse_connect.driver.exceptions import ClickHouseError

from loadstone.engines.base import Design, Row
from loadstone.engines.clickhouse import types
from loadstone.engines.remote.engine import Remote
from loadstone.engines.remote.types import NATIVE
from loadstone.model.errors import DataError, EngineError, ProjectError, StatementError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import INSTANT, TEXT, TIME, TIMESTAMP, Columns
from loadstone.sql.text import all_of, column, listed, literal, qualified

OLDEST = "26.12"
SETTINGS: dict[str, Any] = {
    # Otherwise a row with no partner gets 0 and '' in the place of NULL.
    "join_use_nulls": 1,
    # Every column may be NULL, on which a cast would otherwise fail.
    "cast_keep_nullable": 1,
    # ClickHouse drops a block that it has seen before, which would lose a rerun's rows.
    "insert_deduplicate": 0,
    "deduplicate_insert": "disable",
    "async_insert": 0,
    "mutations_sync": 2,
    "lightweight_delete_mode": "lightweight_update_force",
    "prefer_column_name_to_alias": 1,
    "use_variant_as_common_type": 0,
    "date_time_overflow_behavior": "throw",
    "database_atomic_wait_for_drop_and_detach_synchronously": 1,
    # The table that is dropped is the old copy of one whose data is still there.
    "max_table_size_to_drop": 0,
    "max_partitions_per_insert_block": 0,
    "max_query_size": 2**26,
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**7,
}
_TABLE_SETTINGS = """allow_nullable_key = 1, enable_block_number_column = 1, enable_block_offset_column = 1,
    fsync_after_insert = 1, fsync_part_directory = 1"""
_OF_DATA = re.compile(r"CANNOT_(PARSE|CONVERT|INSERT_NULL|READ_ARRAY)|OVERFLOW|OUT_OF_(RANGE|BOUND)|DIVISION|THROW_IF")
_OF_STATEMENT = re.compile(
    r"^(UNKNOWN_(?!EXCEPTION|STATUS)|ILLEGAL_|AMBIGUOUS_|INVALID_JOIN|UNSUPPORTED_|NOT_|NO_(COMMON|SUCH_COLUMN))"
    r"|SYNTAX|ALIAS|ARGUMENTS|TYPE_MISMATCH|DATA_TYPE|NUMBER_OF_COLUMNS|UNION_ALL|EXPECTED_ALL|DUPLICATE_COLUMN"
)


class ClickHouse(Remote):
    dialect = "clickhouse"
    _types = types.NAMES
    _schema_is = "DATABASE"

    @classmethod
    @contextmanager
    def _connected(
        cls, url: str, timezone: str, memory: str, holder: str, read_only: bool, on_wait: Callable[[], None]
    ) -> Iterator[Any]:
        if urlsplit(url).path.strip("/"):
            raise ProjectError("On ClickHouse each schema is a database, so the warehouse's URL names none.")
        client = clickhouse_connect.get_client(
            dsn=url,
            settings=SETTINGS | {"session_timezone": timezone, "log_comment": holder},
            # A session would take one statement at a time.
            autogenerate_session_id=False,
            send_receive_timeout=24 * 3600,
            tz_mode="aware",
            client_name="loadstone",
        )
        with closing(client):
            if not client.min_version(OLDEST):
                raise EngineError(f"This ClickHouse is {client.server_version}, and Loadstone needs {OLDEST} or later.")
            yield client

    @classmethod
    def _plain(cls, error: Exception) -> EngineError | None:
        if not isinstance(error, ClickHouseError):
            return None
        name = getattr(error, "name", None) or ""
        # What follows is Loadstone's statement, which the user never wrote.
        message = str(error).partition("DB::Exception: ")[2] or str(error)
        message = re.split(r"\.?:? (?:[Ii]n (?:scope|query)|while executing) |\(version ", message)[0].strip()
        kind = DataError if _OF_DATA.search(name) else StatementError if _OF_STATEMENT.search(name) else EngineError
        return kind(message)

    def _send(self, sql: str) -> list[Row]:
        if not sql.lstrip("( \n").startswith(("SELECT", "WITH", "DESCRIBE")):
            summary = getattr(self.shared.client.command(sql), "summary", {})
            return [(int(summary["written_rows"]),)] if "written_rows" in summary else []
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
        found = self.query(
            """SELECT database, name, engine FROM system.tables
            WHERE lower(database) NOT IN ('system', 'information_schema', '')"""
        )
        return [(schema, name, engine == "View") for schema, name, engine in found]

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
        with self._ready(select) as text, (folder / "rows.parquet").open("wb") as file:
            shutil.copyfileobj(self.shared.client.raw_stream(text, fmt="Parquet"), file)

    def _clauses(self, design: Design, columns: Columns) -> str:
        parts = self._terms(design.partition_by, columns)
        partition = f"PARTITION BY ({', '.join(parts)})" if parts else ""
        options, *settings = re.split(r"\bSETTINGS\b", design.options, maxsplit=1, flags=re.IGNORECASE)
        return f"""ENGINE = MergeTree {partition} ORDER BY tuple({listed(design.order_by or design.key)})
            {self._own(options)} SETTINGS {", ".join([_TABLE_SETTINGS, *map(self._own, settings)])}"""

    def drop(self, names: Sequence[str]) -> None:
        if names:
            self.query(f"DROP TABLE IF EXISTS {', '.join(map(qualified, names))}")

    def _copy(self, table: str, source: str) -> None:
        self._settle(source)
        self.query(f"CREATE OR REPLACE TABLE {qualified(table)} CLONE AS {qualified(source)}")

    def _settle(self, table: str) -> None:
        """Deletions are noted beside a table's parts, and must be in them before it can be cloned."""
        self.query(f"ALTER TABLE {qualified(table)} APPLY PATCHES")

    def _make_way(self, name: str, kind: str) -> None:
        """Here a table and a view can replace each other."""

    def create_view(self, view: str, select: str) -> None:
        rows = self.renamed(f"({select})", [name for name, _ in self.columns_of(select)])
        # A reader's own settings would otherwise decide what its joins give.
        settings = f"join_use_nulls = 1, cast_keep_nullable = 1, session_timezone = {literal(self._edge.timezone)}"
        super().create_view(view, f"SELECT * FROM {rows} AS _view SETTINGS {settings}")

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
    ) -> None:
        is_published = not table.startswith(f"{SCHEMA}.")
        changed = self.new_name() if is_published else table
        if is_published:
            self.query(f"CREATE TABLE {qualified(changed)} CLONE AS {qualified(table)}")
        if removed:
            self.delete(changed, self.among(identity, "", removed, nullable))
            if is_published:
                self._settle(changed)
        if added:
            self._insert(changed, columns, added)
        if is_published:
            self.query(f"EXCHANGE TABLES {qualified(changed)} AND {qualified(table)}")

    def _privilege(self, verb: str, right: str, table: str, towards: str, role: str) -> None:
        right = {"UPDATE": "ALTER UPDATE", "DELETE": "ALTER DELETE", "REFERENCES": "SHOW COLUMNS"}.get(right, right)
        super()._privilege(verb, right, table, towards, role)

    def tidy(self, table: str) -> None:
        self.query(f"OPTIMIZE TABLE {qualified(table)}")

    def stop(self, holder: str) -> None:
        self.query(f"KILL QUERY WHERE Settings['log_comment'] = {literal(holder)} AND query_kind <> 'KillQuery' SYNC")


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
