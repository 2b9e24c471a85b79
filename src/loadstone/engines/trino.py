"""Trino on Iceberg. Rows come and go as Parquet files, in a folder that both Trino and Loadstone can reach."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import trino
from pyarrow import fs
from trino import exceptions

from loadstone.engines.base import Design, Row
from loadstone.engines.remote.engine import Remote
from loadstone.engines.remote.types import decimal_of
from loadstone.model.errors import DataError, EngineError, ProjectError, StatementError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    INTEGER,
    NATIVE,
    TEXT,
    TIME,
    TIMESTAMP,
    UNTYPED,
    Columns,
)
from loadstone.sql.text import literal, named, qualified, quote

_OURS = {
    **{name.lower(): name for name in (TEXT, BOOLEAN, INTEGER, BIGINT, DOUBLE, DATE, TIME, TIMESTAMP, INSTANT)},
    "char": TEXT,
    "tinyint": INTEGER,
    "smallint": INTEGER,
    "real": "FLOAT",
    "unknown": UNTYPED,
}
_OF_DATA = ("INVALID_CAST_ARGUMENT", "DIVISION_BY_ZERO", "NUMERIC_VALUE_OUT_OF_RANGE", "INVALID_FUNCTION_ARGUMENT")
_NOT_OF_THE_USER = ("PERMISSION_DENIED", "ADMINISTRATIVELY_KILLED", "USER_CANCELED", "TRANSACTION_CONFLICT")
_URL = "trino://USER@HOST:PORT/ICEBERG_CATALOG?staging=HIVE_CATALOG&location=s3://BUCKET/FOLDER"


@dataclass(frozen=True)
class Cluster:
    connection: Any
    unfiltered: Any
    """The same without dynamic filtering, which loses rows that are joined on a NULL."""
    staging: str
    """A Hive catalog, through which files are read."""
    location: str
    files: fs.FileSystem
    folder: str
    """The same as `location`, as a path of `files`."""
    retention: str


class Trino(Remote):
    dialect = "trino"
    _as_text = "format('%s', {})"
    _types = {"FLOAT": "real", TIME: "time(6)", TIMESTAMP: "timestamp(6)", INSTANT: "timestamp(6) with time zone"}

    @classmethod
    @contextmanager
    def _connected(
        cls, url: str, timezone: str, memory: str, holder: str, read_only: bool, on_wait: Callable[[], None]
    ) -> Iterator[Cluster]:
        parts = urlsplit(url)
        options, catalog, user = dict(parse_qsl(parts.query)), parts.path.strip("/"), unquote(parts.username or "")
        if not (user and catalog and options.keys() >= {"staging", "location"}):
            raise ProjectError(f"The warehouse must be {_URL}.")
        session = {f"{options['staging']}.timestamp_precision": "MICROSECONDS"}
        session |= {f"{catalog}.expire_snapshots_min_retention": options["retention"]} if "retention" in options else {}
        password = trino.auth.BasicAuthentication(user, unquote(parts.password)) if parts.password else None
        connect = partial(
            trino.dbapi.Connection,
            host=parts.hostname or "",
            port=parts.port,
            user=user,
            auth=trino.auth.JWTAuthentication(options["token"]) if "token" in options else password,
            http_scheme="https" if password or "token" in options else options.get("scheme"),
            catalog=catalog,
            timezone=timezone,
            source=f"loadstone {holder}",
        )
        location = f"{options['location'].rstrip('/')}/{catalog}"
        with (
            closing(connect(session_properties=session)) as usual,
            closing(connect(session_properties=session | {"enable_dynamic_filtering": "false"})) as unfiltered,
        ):
            files, folder = fs.FileSystem.from_uri(location)
            yield Cluster(
                usual, unfiltered, options["staging"], location, files, folder, options.get("retention", "7d")
            )

    @classmethod
    def _plain(cls, error: Exception) -> EngineError | None:
        if isinstance(error, exceptions.TrinoQueryError):
            message = re.sub(r"^line \d+:\d+: ", "", error.message)
            is_refusal = error.error_type == "USER_ERROR" and error.error_name not in _NOT_OF_THE_USER
            return (DataError if error.error_name in _OF_DATA else StatementError if is_refusal else EngineError)(
                message
            )
        is_expected = isinstance(error, exceptions.Error | exceptions.HttpError | OSError)
        return EngineError(str(error)) if is_expected else None

    @property
    def _cluster(self) -> Cluster:
        cluster: Cluster = self.shared.client
        return cluster

    def _send(self, sql: str) -> list[Row]:
        return list(self._send_for_stream(sql)[1])

    def _send_for_stream(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        joins_on_nulls = re.search(r"\bDISTINCT\s+FROM\b", sql, re.IGNORECASE)
        cursor = (self._cluster.unfiltered if joins_on_nulls else self._cluster.connection).cursor()
        cursor.execute(sql)
        return [each.name for each in cursor.description or ()], map(tuple, cursor)

    def _send_for_columns(self, select: str) -> list[tuple[str, str]]:
        cursor = self._cluster.connection.cursor()
        cursor.execute(f"SELECT * FROM ({select}\n) LIMIT 0").fetchall()
        return [(each.name, _ours(each.type_code)) for each in cursor.description]

    def _listing(self) -> Iterable[tuple[str, str, bool]]:
        return self.query(
            """SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables
            WHERE table_schema <> 'information_schema'"""
        )

    def _json(self, value: str) -> str:
        text = f"json_format(CAST(CAST({value} AS VARCHAR) AS JSON))"
        is_bare = f"regexp_like(typeof({value}), '^(\\w*int(eger)?$|decimal|boolean)')"
        return f"CASE WHEN {is_bare} THEN CAST({value} AS VARCHAR) ELSE {text} END"

    def row_hash(self, columns: Mapping[str, str]) -> str:
        def text(value: str, type_: str) -> str:
            value = f"at_timezone({value}, 'UTC')" if type_ == INSTANT else value
            return f"CASE WHEN {value} IS NOT NULL THEN format('%s', {self.cast(value, type_)}) END"

        texts = f"json_format(CAST(ARRAY[{', '.join(text(*each) for each in columns.items())}] AS JSON))"
        return f"from_big_endian_64(xxhash64(to_utf8({texts})))"

    def as_stored(self, relation: str, columns: Columns) -> str:
        """An instant carries a zone here, which Iceberg does not keep."""
        typed = {
            n: f"at_timezone({sql}, 'UTC')" if columns[n] == INSTANT else sql for n, sql in self.typed(columns).items()
        }
        return f"(SELECT {named(typed)} FROM {relation} AS _typed)"

    def _upload(self, file: Path, columns: Columns) -> str:
        cluster = self._cluster
        name = self.new_name(f"{cluster.staging}.{SCHEMA}")
        with self._plain_errors():
            cluster.files.create_dir(self._folder_of(name))
            fs.copy_files(str(file), f"{self._folder_of(name)}/rows.parquet", destination_filesystem=cluster.files)
        # Hive has no instants.
        naive = {each: TIMESTAMP if type_ == INSTANT else type_ for each, type_ in columns.items()}
        statement = f"""CREATE TABLE {qualified(name)} ({self.definitions(naive)})
            WITH (format = 'PARQUET', external_location = {self._location_of(name)})"""
        try:
            self.query(statement)
        except StatementError:
            # Hive refuses even this if a run of another warehouse is creating the schema too.
            with suppress(StatementError):
                self.query(f"CREATE SCHEMA IF NOT EXISTS {qualified(name.rpartition('.')[0])}")
            self.query(statement)
        zoned = {n: f"with_timezone({quote(n)}, 'UTC')" if t == INSTANT else quote(n) for n, t in columns.items()}
        return f"(SELECT {named(zoned)} FROM {qualified(name)})"

    def _download(self, select: str, folder: Path) -> None:
        name, files = self.new_name(), self._cluster.files
        self._ensure_schema(name)
        where = f"format = 'PARQUET', location = {self._location_of(name)}"
        self.query(f"CREATE TABLE {qualified(name)} WITH ({where}) AS {select}")
        with self._plain_errors():
            found = files.get_file_info(
                fs.FileSelector(f"{self._folder_of(name)}/data", allow_not_found=True, recursive=True)
            )
            for place, file in enumerate(each for each in found if each.extension == "parquet"):
                fs.copy_files(file.path, str(folder / f"{place}.parquet"), source_filesystem=files)

    def _folder_of(self, table: str) -> str:
        return f"{self._cluster.folder}/{table.rpartition('.')[2]}"

    def _location_of(self, table: str) -> str:
        return literal(f"{self._cluster.location}/{table.rpartition('.')[2]}")

    def drop(self, names: Sequence[str]) -> None:
        for name in names:
            super().drop([name])
            if name.count(".") > 1:
                with self._plain_errors(), suppress(FileNotFoundError):
                    self._cluster.files.delete_dir(self._folder_of(name))

    def _elsewhere(self) -> Iterable[str]:
        cluster = self._cluster
        with self._plain_errors():
            found = cluster.files.get_file_info(fs.FileSelector(cluster.folder, allow_not_found=True))
        return [f"{cluster.staging}.{SCHEMA}.{each.base_name}" for each in found]

    def _clauses(self, design: Design, columns: Columns) -> str:
        lists = {"partitioning": design.partition_by, "sorted_by": [*map(quote, design.order_by)]}
        given = [f"{name} = ARRAY[{', '.join(map(literal, items))}]" for name, items in lists.items() if items]
        given += [self._own(design.options)] if design.options else []
        return f"WITH ({', '.join(given)})" if given else ""

    def _name_beside(self, schema: str) -> str:
        """A table that is renamed keeps its files where they are."""
        return self.new_name(schema)

    def _copy(self, table: str, source: str) -> None:
        (definition,) = self.one(f"SHOW CREATE TABLE {qualified(source)}")
        lines = definition.rpartition("\nWITH (\n")[2].rpartition("\n)")[0].split(",\n")
        design = ", ".join(line for line in lines if not re.match(r"\s*(data_)?location =", line))
        self.query(
            f"CREATE OR REPLACE TABLE {qualified(table)} WITH ({self._own(design)}) AS TABLE {qualified(source)}"
        )

    def replace(self, table: str, staged: str) -> None:
        if self.present.get(table) == "TABLE" or table.startswith(f"{SCHEMA}."):
            return super().replace(table, staged)
        self._make_way(table, "TABLE")
        self.query(f"ALTER TABLE {qualified(staged)} RENAME TO {qualified(table)}")
        return None

    def _privilege(self, verb: str, right: str, table: str, towards: str, role: str) -> None:
        right = {"ALL": "ALL PRIVILEGES", "REFERENCES": "SELECT"}.get(right, right)
        try:
            super()._privilege(verb, right, table, f"{towards} ROLE", role)
        except StatementError as error:
            # Most clusters keep their access rules elsewhere.
            if "connector does not support" not in str(error):
                raise

    def tidy(self, table: str) -> None:
        older = f"retention_threshold => {literal(self._cluster.retention)}"
        for procedure in ("optimize", f"expire_snapshots({older})"):
            self.query(f"ALTER TABLE {qualified(table)} EXECUTE {procedure}")

    def stop(self, holder: str) -> None:
        while running := self.query(
            f"""SELECT query_id FROM system.runtime.queries WHERE source = {literal(f"loadstone {holder}")}
            AND state NOT IN ('FINISHED', 'FAILED') AND query NOT LIKE '%system.runtime%'"""
        ):
            for (query,) in running:
                # It may have ended by now.
                with suppress(StatementError):
                    self.query(f"CALL system.runtime.kill_query({literal(query)}, 'Its run of Loadstone has ended.')")
            time.sleep(0.1)


def _ours(name: str) -> str:
    plain = re.sub(r"^(varchar|char)\(\d+\)$|^(time|timestamp)\([0-6]\)", r"\1\2", name)
    return _OURS.get(plain) or decimal_of(name) or NATIVE + name
