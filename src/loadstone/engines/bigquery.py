"""BigQuery. A schema is a dataset, and one MERGE or one copy job changes a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import pyarrow
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from pyarrow import parquet

from loadstone.engines.base import Design, Row, Write
from loadstone.engines.remote.engine import Remote
from loadstone.engines.remote.types import portable
from loadstone.model.errors import Blocked, DataError, EngineError, ProjectError, StatementError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOATS,
    INSTANT,
    INTEGER,
    NATIVE,
    TEXT,
    TIME,
    TIMESTAMP,
    Columns,
    digits,
)
from loadstone.sql.text import listed, literal, no_rows, qualified, quote

_NUMERIC_DIGITS = 29, 9
_OURS = {
    **{name: name for name in (BOOLEAN, DATE, TIME)},
    "STRING": TEXT,
    "INTEGER": BIGINT,
    "FLOAT": DOUBLE,
    "NUMERIC": "DECIMAL(38,9)",
    "DATETIME": TIMESTAMP,
    "TIMESTAMP": INSTANT,
}
_OF_DATA = (
    "Bad ",
    "Invalid NUMERIC",
    "Invalid date",
    "Invalid time",
    "division by zero",
    "overflow",
    "Failed to parse",
)
_LONGEST_JOB = timedelta(hours=6)


class BigQuery(Remote):
    dialect = "bigquery"
    _types = {
        TEXT: "STRING",
        BOOLEAN: "BOOL",
        INTEGER: "INT64",
        BIGINT: "INT64",
        "FLOAT": "FLOAT64",
        DOUBLE: "FLOAT64",
        TIMESTAMP: "DATETIME",
        INSTANT: "TIMESTAMP",
    }
    _as_text = "coalesce(TO_JSON_STRING({}), 'null')"
    _try_cast = "SAFE_CAST({} AS {})"

    @classmethod
    @contextmanager
    def _connected(
        cls, url: str, timezone: str, memory: str, holder: str, read_only: bool, on_wait: Callable[[], None]
    ) -> Iterator[bigquery.Client]:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        if not parts.netloc or parts.path.strip("/"):
            raise ProjectError("The warehouse must be bigquery://PROJECT?location=EU. Each schema is a dataset there.")
        endpoint = options.get("endpoint", "")
        client = bigquery.Client(
            parts.netloc,
            # No token is looked for, or sent, for an endpoint that is not encrypted.
            credentials=AnonymousCredentials() if endpoint.startswith("http:") else None,  # type: ignore[no-untyped-call]
            location=options.get("location", "US"),
            client_options={"api_endpoint": endpoint} if endpoint else None,
            default_query_job_config=bigquery.QueryJobConfig(
                connection_properties=[bigquery.ConnectionProperty("time_zone", timezone)]
            ),
        )
        with closing(client):
            yield client

    @classmethod
    def _plain(cls, error: Exception) -> EngineError | None:
        if isinstance(error, exceptions.BadRequest | exceptions.NotFound | exceptions.Conflict):
            message = error.errors[0].get("message", error.message) if error.errors else error.message
            return (DataError if any(words in message for words in _OF_DATA) else StatementError)(message)
        is_expected = isinstance(error, exceptions.GoogleAPIError | GoogleAuthError | OSError)
        return EngineError(str(error)) if is_expected else None

    @property
    def _job_prefix(self) -> str:
        return _prefix(self.shared.holder)

    def _result(self, sql: str) -> Any:
        # A write whose job has failed may not be tried again behind the commit's back.
        return self.shared.client.query(sql, job_id_prefix=self._job_prefix, job_retry=None).result()

    def _send(self, sql: str) -> list[Row]:
        rows = self._result(sql)
        return [row.values() for row in rows] if sql.lstrip("( \n").startswith(("SELECT", "WITH")) else []

    def _send_for_stream(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        rows = self._result(sql)
        return [field.name for field in rows.schema], (row.values() for row in rows)

    def _send_for_columns(self, select: str) -> list[tuple[str, str]]:
        job = self.shared.client.query(select, bigquery.QueryJobConfig(dry_run=True))
        return [
            (field.name, (field.mode != "REPEATED" and _OURS.get(field.field_type)) or NATIVE + _spelled(field))
            for field in job.schema
        ]

    def _listing(self) -> Iterable[tuple[str, str, bool]]:
        client = self.shared.client
        region = quote(f"region-{client.location.lower()}")
        found = self.query(
            f"SELECT table_schema, table_name, table_type = 'VIEW' FROM {region}.INFORMATION_SCHEMA.TABLES"
        )
        # A dataset whose name starts with an underscore is hidden from that view.
        with self._plain_errors(), suppress(exceptions.NotFound):
            found += [(SCHEMA, table.table_id, False) for table in client.list_tables(SCHEMA)]
        return found

    def type_name(self, type_: str) -> str:
        """A cast cannot say how many digits a decimal has."""
        if not portable(type_).startswith("DECIMAL") or not (size := digits(portable(type_))):
            return super().type_name(type_)
        return (
            "NUMERIC" if all(ours <= most for ours, most in zip(size, _NUMERIC_DIGITS, strict=True)) else "BIGNUMERIC"
        )

    def _tried(self, expression: str, type_: str) -> str:
        value, size = super()._tried(expression, type_), digits(type_)
        if not size or not type_.startswith("DECIMAL"):
            return value
        return f"CASE WHEN abs({value}) < 1e{size[0]} THEN ROUND({value}, {size[1]}) END"

    def _json(self, value: str) -> str:
        return self._as_text.format(value)

    def row_hash(self, columns: Mapping[str, str]) -> str:
        texts = " || ',' || ".join(self._json(self.cast(*each)) for each in columns.items())
        return f"FARM_FINGERPRINT({texts})"

    def partition(self, columns: Columns) -> str:
        """A window cannot be partitioned by floats."""
        terms = (self._json(quote(name)) if type_ in FLOATS else quote(name) for name, type_ in columns.items())
        return f"PARTITION BY {', '.join(terms)}" if columns else ""

    def renamed(self, relation: str, names: Sequence[str]) -> str:
        """A union takes its names from its first part."""
        return f"({no_rows(dict.fromkeys(names, 'NULL'))[1:-1]} UNION ALL SELECT * FROM {relation} AS _renamed)"

    def _upload(self, file: Path, columns: Columns) -> str:
        name = self.new_name()
        self._ensure_schema(name)
        fields = [bigquery.SchemaField(each, self.type_name(type_)) for each, type_ in columns.items()]
        job = bigquery.LoadJobConfig(source_format="PARQUET", schema=fields)
        with self._ready(qualified(name)), file.open("rb") as rows:
            self.shared.client.load_table_from_file(rows, name, job_config=job, job_id_prefix=self._job_prefix).result()
        return qualified(name)

    def _download(self, select: str, folder: Path) -> None:
        with self._ready(select) as text:
            for place, batch in enumerate(self._result(text).to_arrow_iterable()):
                # DuckDB would read a BIGNUMERIC as a float.
                fields = [
                    (f.name, pyarrow.string() if pyarrow.types.is_decimal256(f.type) else f.type) for f in batch.schema
                ]
                parquet.write_table(pyarrow.table(batch).cast(pyarrow.schema(fields)), folder / f"{place}.parquet")

    def _clauses(self, design: Design, columns: Columns) -> str:
        partition = f"PARTITION BY {', '.join(self._terms(design.partition_by, columns))} " * bool(design.partition_by)
        return partition + f"CLUSTER BY {listed(design.order_by)} " * bool(design.order_by) + self._own(design.options)

    def _copy(self, table: str, source: str) -> None:
        job = bigquery.CopyJobConfig(write_disposition="WRITE_TRUNCATE")
        with self._ready(qualified(table)):
            self.shared.client.copy_table(source, table, job_config=job, job_id_prefix=self._job_prefix).result()

    def carry_out(self, writes: Sequence[Write]) -> None:
        for write in (each for each in writes if each.method == "replace" and self.present.get(each.table) == "TABLE"):
            with self._plain_errors():
                old, new = map(self.shared.client.get_table, (write.table, *write.arguments))
            if any(
                getattr(old, n) != getattr(new, n)
                for n in ("time_partitioning", "range_partitioning", "clustering_fields")
            ):
                raise Blocked(
                    "BigQuery cannot give a table another partitioning or clustering in one step. "
                    "Change `partition_by` and `order_by` back; or rename this file, to start a new table."
                )
        super().carry_out(writes)

    def _privilege(self, verb: str, right: str, table: str, towards: str, role: str) -> None:
        name = quote(f"roles/bigquery.{'dataViewer' if right in ('SELECT', 'REFERENCES') else 'dataEditor'}")
        self.query(f"{verb} {name} ON {self.present.get(table, 'TABLE')} {qualified(table)} {towards} {literal(role)}")

    def stop(self, holder: str) -> None:
        client, since = self.shared.client, datetime.now(UTC) - _LONGEST_JOB
        with self._plain_errors():
            for state in ("pending", "running"):
                for job in client.list_jobs(state_filter=state, min_creation_time=since, all_users=True):
                    if job.job_id.startswith(_prefix(holder)):
                        job.cancel()
                        job.exception()


def _prefix(holder: str) -> str:
    return f"loadstone_{holder}_"


def _spelled(field: Any) -> str:
    name = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}.get(field.field_type, field.field_type)
    if field.fields:
        name = f"STRUCT<{', '.join(f'`{each.name}` {_spelled(each)}' for each in field.fields)}>"
    return f"ARRAY<{name}>" if field.mode == "REPEATED" else str(name)
