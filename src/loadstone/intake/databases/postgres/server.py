"""A session with PostgreSQL. Its instant is a repeatable-read transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from loadstone.engines.base import Engine, Row
from loadstone.engines.postgres.connection import Connection, connect, plain_errors
from loadstone.engines.postgres.transfer import copy_out
from loadstone.intake.databases.postgres import types
from loadstone.intake.databases.postgres.slot import Slot
from loadstone.intake.databases.postgres.stream import LogicalStream
from loadstone.intake.databases.server import Column, Place, Relation, Server, Stream
from loadstone.model.errors import EngineError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import TEXT, UNTYPED
from loadstone.sql.text import listed, literal, quote

_IDENTITY = """SELECT extract(epoch FROM pg_postmaster_start_time()), current_database(), current_user,
    current_setting('search_path')"""


class Postgres(Server):
    dialect = "postgres"

    def __init__(self, url: str, password: str | None) -> None:
        self._url, self._password = url, password
        self._connection = connect(url, "UTC", password)
        # A table that is read whole then comes in the same order each time, so an unchanged one shows at once.
        self.query("SET synchronize_seqscans = off")
        ((self.default_schema,),) = self.query("SELECT current_schema()")

    @cached_property
    def _beside(self) -> Connection:
        """A session for slots, which is not bound to the instant."""
        return connect(self._url, "UTC", self._password)

    def close(self) -> None:
        self._connection.close()
        if "_beside" in vars(self):
            self._beside.close()

    def query(self, sql: str) -> list[Row]:
        with plain_errors():
            cursor = self._connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def quote(self, name: str) -> str:
        return quote(name)

    def relations(self) -> list[Relation]:
        found = self.query(
            """SELECT nspname, relname, relkind NOT IN ('r', 'p') OR relispartition
            FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)' ORDER BY 1, 2"""
        )
        return [Relation(*row) for row in found]

    def unique_keys(self, relation: Relation) -> list[tuple[str, ...]]:
        found = self.query(
            f"""SELECT array(SELECT CAST(attname AS text) FROM unnest(indkey) WITH ORDINALITY AS k (number, place)
                JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE place <= indnkeyatts ORDER BY place)
            FROM pg_index WHERE indrelid = to_regclass({literal(self.qualified(relation))})
                AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
            ORDER BY indisprimary DESC, indexrelid"""
        )
        return [tuple(names) for (names,) in found]

    def begin(self, relations: Sequence[Relation], aligned_with: Sequence[Relation]) -> None:
        self.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        # A table that is truncated or rewritten after the instant would look empty. Not every relation can be locked.
        for relation in relations:
            with suppress(EngineError), self.recovering():
                self.query(f"LOCK TABLE {self.qualified(relation)} IN ACCESS SHARE MODE")
        ((self._exported,),) = self.query("SELECT pg_export_snapshot()")

    @contextmanager
    def recovering(self) -> Iterator[None]:
        with plain_errors(), self._connection.transaction():
            yield

    def columns(self, rows: str) -> list[Column]:
        with plain_errors():
            found = self._connection.execute(f"SELECT * FROM {rows} LIMIT 0").description or []
        return [types.column(each.name, each.type_display) for each in found]

    def copy(self, rows: str, columns: Sequence[Column], note: str, path: Path) -> None:
        copy_out(self._connection, f"SELECT {note}, NULL, NULL, NULL, _source.* FROM {rows}", path)

    def open_transactions(self) -> dict[str, timedelta | None]:
        # Every user sees the lock that each transaction has on itself, though not always since when.
        found = self.query(
            """SELECT pid || ' ' || virtualxid, clock_timestamp() - xact_start
            FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE virtualxid = virtualtransaction AND datname = current_database() AND pid <> pg_backend_pid()
                AND usesysid IS NOT NULL"""
        )
        prepared = self.query("SELECT gid FROM pg_prepared_xacts WHERE database = current_database()")
        return dict(found) | dict.fromkeys(["prepared"] if prepared else [], timedelta.max)

    def clock(self) -> tuple[datetime, datetime]:
        ((universal, local),) = self.query(
            """SELECT now() AT TIME ZONE 'UTC', now() AT TIME ZONE reset_val FROM pg_settings WHERE name = 'TimeZone'"""
        )
        return universal, local

    def stream(self, relation: Relation, slot: str) -> Stream:
        return LogicalStream(self, Slot(self._beside, slot), relation)

    def acknowledge(self, place: Place) -> None:
        Slot(self._connection, place["slot"]).advance(place["lsn"])

    def held_back(self, slot: str) -> int | None:
        return Slot(self._connection, slot).held_back()

    def release(self, slot: str) -> bool:
        return Slot(self._connection, slot).release()

    def instant(self, moment: datetime) -> str:
        return literal(moment)

    def is_warehouse(self, engine: Engine) -> bool:
        return engine.dialect == "postgres" and engine.query(_IDENTITY) == self.query(_IDENTITY)

    def stage_in(self, engine: Engine, rows: str, columns: Sequence[Column]) -> tuple[str, str]:
        names = [f"c{number}" for number in range(len(columns))]
        values = ", ".join(
            f"{_stored(engine, name, each.type)} AS {name}" for name, each in zip(names, columns, strict=True)
        )
        with engine.transaction():
            engine.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            engine.query(f"SET TRANSACTION SNAPSHOT {literal(self._exported)}; SET LOCAL TimeZone = 'UTC'")
            staged = engine.stage(f"SELECT {values} FROM {rows} ({listed(names)})", SCHEMA)
            (digest,) = engine.one(f"SELECT sum(hashtextextended(CAST(t AS text), 0)) FROM {staged} AS t")
        return str(staged), str(digest)


def _stored(engine: Engine, name: str, type_: str) -> str:
    if type_ == TEXT:
        # A cast would not give the text that a copy does: it trims char(n), and adds a mask to inet.
        return f"CASE WHEN num_nonnulls({name}) = 1 THEN format('%s', {name}) END"
    return name if type_ == UNTYPED else engine.cast(name, type_)
