"""DuckDB: the default warehouse, and the reader of outside data."""

import os
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Self
from weakref import WeakSet

import duckdb

from loadstone.engines.base import Engine, Row
from loadstone.engines.scratch import scratch_folder
from loadstone.engines.turns import turn_at
from loadstone.model.errors import DataError, EngineError, ProjectError, StatementError
from loadstone.model.fields import in_bytes
from loadstone.model.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    INTEGER_DIGITS,
    MAX_DIGITS,
    TEXT,
    TIMESTAMP,
    UNTYPED,
    Columns,
    digits,
)
from loadstone.sql.text import literal, quote

_REFUSALS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_HASHED_WELL = (BIGINT, BOOLEAN, DATE, DOUBLE, INSTANT, TIMESTAMP)
# It stores a subquery that occurs twice with all its columns, though each use may read only a key.
_UNWANTED_OPTIMIZER = "common_subplan"
_JOINED_ROW_BYTES, _ALWAYS_FITS = 96, 2**25
_BYTES_PER_THREAD = 2**28
"""Each thread holds some wide row groups, which cannot spill. So many cores need much memory to be of use."""
_STREAMING = threading.Lock()


class DuckDB(Engine):
    dialect = "duckdb"
    # An incremental refresh that DuckDB refuses to bind falls back to the query as written, and goes on.
    _begin = "BEGIN; SET current_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'"

    def __init__(self, connect: Callable[[], duckdb.DuckDBPyConnection], timezone: str) -> None:
        super().__init__()
        self._connect = connect
        self.timezone = timezone
        self.sessions = min(os.cpu_count() or 1, 4)
        self._interrupted = False
        self._sessions: WeakSet[DuckDB] = WeakSet()
        self._on_close = ExitStack()

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """It is made at first use, since a table with nothing to load needs none."""
        connection, zone = self._connect(), literal(self.timezone)
        self._on_close.callback(connection.close)
        return connection.execute(f"SET TimeZone = {zone}; SET Calendar = 'gregorian'; SET enable_progress_bar = false")

    @classmethod
    def open(
        cls,
        path: Path | None,
        timezone: str = "UTC",
        memory: str = "2GiB",
        read_only: bool = False,
        on_wait: Callable[[], None] = lambda: None,
    ) -> Self:
        """Take the lock on a database file, waiting for whoever has it. With no file, the database is in memory."""
        if path is None or (read_only and not path.exists()):
            engine = cls(partial(_connect, ":memory:", memory, False, on_wait), timezone)
            spill = engine._on_close.enter_context(scratch_folder())
            engine.query(f"SET temp_directory = {literal(str(spill))}")
            return engine
        with ExitStack() as held:
            held.enter_context(turn_at(path.resolve()))
            connection = held.enter_context(_connect(str(path), memory, read_only, on_wait))
            engine = cls(lambda: connection, timezone)
            held.push(engine._on_close)
            engine._on_close = held.pop_all()
        return engine

    @property
    def edge(self) -> Self:
        return self

    def from_edge(self, relation: str) -> str:
        return relation

    def to_edge(self, relation: str, columns: Columns) -> str:
        return relation

    def session(self) -> Self:
        other = type(self)(self.connection.cursor, self.timezone)
        self._sessions.add(other)
        return other

    def close(self) -> None:
        self._on_close.close()

    def query(self, sql: str) -> list[Row]:
        if self._interrupted:
            raise KeyboardInterrupt
        with _plain_errors():
            return self.connection.execute(sql).fetchall()

    def browse(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        with _plain_errors():
            statements = self.connection.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise ProjectError("`query` only reads: give it one SELECT.")
            result = self.connection.execute(statements[0])

        def rows() -> Iterator[Row]:
            with _plain_errors():
                while batch := result.fetchmany(10_000):
                    yield from batch

        return [name for name, *_ in result.description], rows()

    def columns_of(self, select: str) -> list[tuple[str, str]]:
        return [(name, type_) for name, type_, *_ in self.query(f"DESCRIBE {select}")]

    def interrupt(self) -> None:
        self._interrupted = True
        for other in self._sessions:
            other.interrupt()
        if "connection" in vars(self):
            with suppress(duckdb.ConnectionException):
                self.connection.interrupt()

    def tables(self) -> dict[str, str]:
        return dict(
            self.query(
                """SELECT lower(schema_name || '.' || table_name), 'TABLE' FROM duckdb_tables() WHERE NOT temporary
                UNION ALL
                SELECT lower(schema_name || '.' || view_name), 'VIEW' FROM duckdb_views() WHERE NOT internal"""
            )
        )

    def has_duplicates(self, relation: str, names: Sequence[str]) -> bool:
        """Whole numbers that lie close together are told apart in a bitmap, ten times faster than by grouping."""
        key = quote(names[0])
        if len(names) == 1:
            type_, low, high, rows, filled = self.one(
                f"""SELECT typeof(min({key})), CAST(min({key}) AS VARCHAR), CAST(max({key}) AS VARCHAR),
                count(*), count({key}) FROM {relation} AS _rows"""
            )
            if type_ in INTEGER_DIGITS and rows == filled > 0 and int(high) - int(low) < min(64 * rows, 2**30):
                bitmap = f"bitstring_agg({key}, CAST({low} AS {type_}), CAST({high} AS {type_}))"
                return bool(self.one(f"SELECT bit_count({bitmap}) FROM {relation} AS _rows")[0] < rows)
        return super().has_duplicates(relation, names)

    @contextmanager
    def streaming_left(self) -> Iterator[None]:
        # DuckDB misjudges the size of a filtered file, and may hold all of a wide snapshot in memory.
        # The setting is the whole database's, so sessions take turns at it.
        with _STREAMING:
            self.query(f"SET disabled_optimizers = '{_UNWANTED_OPTIMIZER}, build_side_probe_side'")
            try:
                yield
            finally:
                with suppress(EngineError):
                    self.query(f"SET disabled_optimizers = '{_UNWANTED_OPTIMIZER}'")

    def can_join_in_memory(self, rows: int, key_types: Sequence[str]) -> bool:
        needed = rows * (_JOINED_ROW_BYTES + sum(8 if type_ in _HASHED_WELL else 64 for type_ in key_types))
        return needed <= _ALWAYS_FITS or needed <= in_bytes(self.one("SELECT current_setting('memory_limit')")[0])

    def as_json(self, columns: Mapping[str, str]) -> str:
        pairs = ", ".join(f"{literal(name)}, {expression}" for name, expression in columns.items())
        return f"CAST(json_object({pairs}) AS VARCHAR)"

    def row_hash(self, columns: Mapping[str, str]) -> str:
        parts = [part for expression, type_ in columns.items() for part in _hashable(expression, type_)]
        return f"CAST(hash({', '.join(parts)}) >> 1 AS BIGINT)"

    @property
    def hasher(self) -> str:
        return f"duckdb {duckdb.__version__}: {self.row_hash({'a': BIGINT, 'b': TEXT, 'c': 'HUGEINT'})}"

    def instant(self, expression: str, type_: str) -> str:
        converted = super().instant(expression, type_)
        if self.timezone != "UTC" or type_ not in (DATE, TIMESTAMP):
            return converted
        # The cast consults a calendar for every row. In UTC only infinity needs that.
        return f"coalesce(make_timestamptz(epoch_us({expression})), {converted})"

    def write(self, statement: str) -> int:
        return int(self.one(statement)[0])

    def purge(self, tables: Collection[str]) -> None:
        self.query("CHECKPOINT")

    def fitting(self, values: Sequence[str], type_: str) -> list[str]:
        """Those of some declared values that a type holds exactly."""
        if type_ in (TEXT, UNTYPED) or type_[0].islower() or not values:
            return list(values)
        converted = f"TRY_CAST(v AS {type_})"
        fits = f"CAST({converted} AS DOUBLE) = TRY_CAST(v AS DOUBLE)" if digits(type_) else f"{converted} IS NOT NULL"
        return [
            v for (v,) in self.query(f"SELECT v FROM unnest([{', '.join(map(literal, values))}]) AS t(v) WHERE {fits}")
        ]

    def require_fit(self, value: str | bool | None, type_: str, place: str) -> None:
        if isinstance(value, str) and not self.fitting([value], type_):
            raise ProjectError(f"{place}: {value!r} does not fit the column, which is {type_.lower()}.")

    def exactly(self, expression: str, type_: str, wanted: str) -> str:
        converted = f"TRY_CAST({expression} AS {wanted})"
        return f"CASE WHEN TRY_CAST({converted} AS {self.type_name(type_)}) = {expression} THEN {converted} END"


def _hashable(expression: str, type_: str) -> list[str]:
    """Expressions whose hashes tell values apart, which `hash()` of the value itself may not."""
    if type_ in _HASHED_WELL or sum(digits(type_) or (MAX_DIGITS,)) <= 18:
        return [expression]
    # Wide numbers, intervals and nested values hash alike in many ways: 0 and -1, or NULL and [].
    text = expression if type_ == TEXT else f"CAST({expression} AS VARCHAR)"
    # Text is hashed eight bytes at a time, and changes in the last bytes of two such words often cancel:
    # 15% of 16-digit codes collide. Shifted by half a word, the same bytes mix well.
    return [text, f"concat('half', {text})"]


def _connect(database: str, memory: str, read_only: bool, on_wait: Callable[[], None]) -> duckdb.DuckDBPyConnection:
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        # Otherwise an unknown table would be looked for among Python's variables.
        "python_enable_replacements": False,
        # Outside files are read once or twice, and would only crowd out the tables.
        "enable_external_file_cache": False,
        "disabled_optimizers": _UNWANTED_OPTIMIZER,
        "memory_limit": memory,
    }
    threads = max(in_bytes(memory) // _BYTES_PER_THREAD, 1)
    with _plain_errors():
        while True:
            try:
                connection = duckdb.connect(database, read_only=read_only, config=config)
                return connection.execute(f"SET threads = least(current_setting('threads'), {threads})")
            except duckdb.IOException as error:
                if not re.search("Could not set lock|File is already open", str(error)):
                    raise
            on_wait()
            time.sleep(0.1)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.OutOfMemoryException as error:
        # Its own advice is about settings that a user cannot reach.
        cause = str(error).partition("\n")[0]
        raise EngineError(f"{cause}. Raise `memory` in loadstone.yml, or make room on the disk.") from error
    except duckdb.Error as error:
        # What follows LINE is Loadstone's statement, which the user never wrote.
        message = re.split(r"\n+LINE \d+:", str(error))[0].strip()
        is_of_data = isinstance(error, duckdb.DataError) or "Division by zero" in message
        raise (StatementError if isinstance(error, _REFUSALS) else DataError if is_of_data else EngineError)(
            message
        ) from error
    except RuntimeError as error:
        if "Query interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise
