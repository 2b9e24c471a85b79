"""Snowflake. DDL would commit an open transaction, so none is ever opened: one MERGE changes a table."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import snowflake.connector
from pyarrow import parquet
from snowflake.connector.constants import FIELD_ID_TO_NAME

from loadstone.engines.base import Design, Row
from loadstone.engines.remote.engine import Remote
from loadstone.model.errors import DataError, EngineError, ProjectError, StatementError
from loadstone.model.types import BIGINT, BOOLEAN, DATE, DOUBLE, INSTANT, NATIVE, TEXT, TIME, TIMESTAMP, Columns
from loadstone.sql.text import literal, qualified, quote

_OURS = {
    **{name: name for name in (BOOLEAN, DATE, TIME)},
    "TEXT": TEXT,
    "REAL": DOUBLE,
    "TIMESTAMP_NTZ": TIMESTAMP,
    "TIMESTAMP_LTZ": INSTANT,
    "TIMESTAMP_TZ": INSTANT,
}


class Snowflake(Remote):
    dialect = "snowflake"
    any_order = "ORDER BY NULL"
    _types = {TIMESTAMP: "TIMESTAMP_NTZ", INSTANT: "TIMESTAMP_LTZ"}
    # It takes only text.
    _try_cast = "TRY_CAST(CAST({} AS VARCHAR) AS {})"

    @classmethod
    @contextmanager
    def _connected(
        cls, url: str, timezone: str, memory: str, holder: str, read_only: bool, on_wait: Callable[[], None]
    ) -> Iterator[Any]:
        parts = urlsplit(url)
        if not (parts.hostname and parts.path.strip("/")):
            raise ProjectError("The warehouse must be snowflake://USER:PASSWORD@ACCOUNT/DATABASE?warehouse=NAME.")
        # The connector would ask the metadata services of every cloud where it is running.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        given = {"user": parts.username, "password": parts.password, "database": parts.path.strip("/")}
        connection = snowflake.connector.connect(
            **{name: unquote(value) for name, value in given.items() if value} | dict(parse_qsl(parts.query)),
            account=parts.hostname,
            autocommit=True,
            arrow_number_to_decimal=True,
            enable_server_session_keep_alive_auto_detection=False,
            session_parameters={
                "TIMEZONE": timezone,
                "QUERY_TAG": f"loadstone {holder}",
                "ABORT_DETACHED_QUERY": True,
                "CLIENT_TELEMETRY_ENABLED": False,
                # Its own default has no more than milliseconds, and a hash or a message must not lose the rest.
                "TIMESTAMP_NTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF6",
                "TIMESTAMP_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF6 TZH:TZM",
                "TIME_OUTPUT_FORMAT": "HH24:MI:SS.FF6",
            },
        )
        with closing(connection):
            yield connection

    @classmethod
    def _plain(cls, error: Exception) -> EngineError | None:
        if not isinstance(error, snowflake.connector.Error):
            return None
        kinds = {"22": DataError, "42": StatementError, "02": StatementError, "0A": StatementError}
        return kinds.get((error.sqlstate or "")[:2], EngineError)(error.raw_msg or str(error))

    def _send(self, sql: str) -> list[Row]:
        return list(self._send_for_stream(sql)[1])

    def _send_for_stream(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        cursor = self.shared.client.cursor().execute(sql)
        return [each.name for each in cursor.description], iter(cursor)

    def _send_for_columns(self, select: str) -> list[tuple[str, str]]:
        return [(each.name, _ours(each)) for each in self.shared.client.cursor().describe(select)]

    def _listing(self) -> Iterable[tuple[str, str, bool]]:
        own = "table_schema <> 'INFORMATION_SCHEMA'"
        return self.query(
            f"""SELECT table_schema, table_name, FALSE FROM information_schema.tables
            WHERE {own} AND table_type <> 'VIEW'
            UNION ALL SELECT table_schema, table_name, TRUE FROM information_schema.views WHERE {own}"""
        )

    def _json(self, value: str) -> str:
        return f"TO_JSON(TO_VARIANT({value}))"

    def row_hash(self, columns: Mapping[str, str]) -> str:
        return f"HASH({', '.join(self.cast(*each) for each in columns.items())})"

    def _upload(self, file: Path, columns: Columns) -> str:
        name = self.new_name()
        self._ensure_schema(name)
        # The table's own stage goes with it.
        stage = "@" + name.replace(".", ".%").upper()
        self.query(f"CREATE TRANSIENT TABLE {qualified(name)} ({self.definitions(columns)})")
        self.query(f"PUT {literal(f'file://{file.as_posix()}')} {stage} AUTO_COMPRESS = FALSE")
        self.query(
            f"""COPY INTO {qualified(name)} FROM {stage} FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE)
            MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE PURGE = TRUE"""
        )
        return qualified(name)

    def _download(self, select: str, folder: Path) -> None:
        with self._ready(select) as text:
            batches = self.shared.client.cursor().execute(text).fetch_arrow_batches(force_microsecond_precision=True)
            for place, batch in enumerate(batches):
                parquet.write_table(batch, folder / f"{place}.parquet")

    def _clauses(self, design: Design, columns: Columns) -> str:
        """Snowflake partitions by itself, and by what a table is clustered by."""
        keys = self._terms([*design.partition_by, *design.order_by], columns)
        return f"CLUSTER BY ({', '.join(keys)}) " * bool(keys) + self._own(design.options)

    def _copy(self, table: str, source: str) -> None:
        self.query(f"CREATE OR REPLACE TABLE {qualified(table)} CLONE {qualified(source)} COPY GRANTS")

    @property
    def _view_clauses(self) -> str:
        return "COPY GRANTS"

    def _privilege(self, verb: str, right: str, table: str, towards: str, role: str) -> None:
        if verb == "GRANT":
            self.query(f"GRANT USAGE ON SCHEMA {quote(table.partition('.')[0])} TO ROLE {quote(role)}")
        self.query(
            f"{verb} {right} ON {self.present.get(table, 'TABLE')} {qualified(table)} {towards} ROLE {quote(role)}"
        )

    def stop(self, holder: str) -> None:
        while running := self.query(
            f"""SELECT query_id FROM TABLE(information_schema.query_history(result_limit => 10000))
            WHERE query_tag = {literal(f"loadstone {holder}")} AND query_text NOT ILIKE '%query_history%'
            AND upper(execution_status) IN ('RESUMING_WAREHOUSE', 'RUNNING', 'QUEUED', 'BLOCKED')"""
        ):
            for (query,) in running:
                self.query(f"SELECT SYSTEM$CANCEL_QUERY({literal(query)})")
            time.sleep(0.5)


def _ours(column: Any) -> str:
    name = FIELD_ID_TO_NAME[column.type_code]
    if name == "FIXED":
        return f"DECIMAL({column.precision},{column.scale})" if column.scale or column.precision > 18 else BIGINT
    return _OURS.get(name) or NATIVE + name
