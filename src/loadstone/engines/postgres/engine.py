"""The engine. Its SQL is that of PostgreSQL 12, on which Greenplum 7 is built."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Self
from weakref import WeakSet
from zlib import crc32

from loadstone.engines.base import Design, Engine, Row, Staged
from loadstone.engines.duckdb import DuckDB
from loadstone.engines.postgres import transfer, types, views
from loadstone.engines.postgres.connection import Connection, connect, plain_errors
from loadstone.model.errors import DataError, EngineError, ProjectError, StatementError
from loadstone.model.types import TEXT, Columns, digits
from loadstone.sql.text import all_of, any_of, column, listed, literal, named, one_of, qualified, quote, union_all

# Advisory locks. A run has the first to itself. Each of its sessions shares the second, so that the next run can
# wait for any that outlives the connection which held the first.
_RUN_LOCK, _SESSION_LOCK = (f"{crc32(b'loadstone') >> 1}, {number}" for number in (1, 2))
_TAKE_LOCKS = f"""SELECT CASE WHEN NOT pg_try_advisory_lock({_RUN_LOCK}) THEN FALSE
    WHEN pg_try_advisory_lock({_SESSION_LOCK}) THEN pg_advisory_unlock({_SESSION_LOCK}) END"""
# Staged tables are small and short-lived: rough statistics do, and compiling their queries never pays.
# The default cost of a random read is that of spinning disks, and has a large table scanned for a few keys.
_TUNING = {"default_statistics_target": "2", "jit": "off", "random_page_cost": "1.1"}
_TUNING |= dict.fromkeys(("work_mem", "temp_buffers"), "128MB")
_LOCK_PATIENCE = 0.2
_FEW_VALUES = 20
_MAY_BE_REFUSED = ("SELECT", "CREATE VIEW", "CREATE OR REPLACE VIEW")


class Postgres(Engine):
    dialect = "postgres"
    sessions = 4

    def __init__(self, url: str, edge: DuckDB, first: "Postgres | None" = None) -> None:
        super().__init__()
        self._url, self._edge, self._first = url, edge, first
        self._sessions: WeakSet[Postgres] = WeakSet()
        self._on_close = ExitStack()
        self._on_close.callback(edge.close)

    @cached_property
    def connection(self) -> Connection:
        """It is made at first use, since a table with nothing to load needs none."""
        connection = connect(self._url, self._edge.timezone, settings=_TUNING)
        self._on_close.callback(connection.close)
        if self._first:
            with plain_errors():
                connection.execute(f"SELECT pg_advisory_lock_shared({_SESSION_LOCK})")
                # The run's lock may have gone with its connection.
                self._first.connection.execute("SELECT 1")
        return connection

    @cached_property
    def is_distributed(self) -> bool:
        (version,) = self.one("SELECT version()")
        return "Greenplum" in version or "Cloudberry" in version

    @classmethod
    def open(cls, url: str, timezone: str, memory: str, read_only: bool, on_wait: Callable[[], None]) -> Self:
        engine = cls(url, DuckDB.open(None, timezone, memory))
        with ExitStack() as on_failure:
            on_failure.callback(engine.close)
            if read_only:
                # All that a verb reads is of one moment. Nothing is ever committed.
                engine.query("BEGIN ISOLATION LEVEL REPEATABLE READ")
                engine._in_transaction = True
            while not (read_only or engine.one(_TAKE_LOCKS)[0]):
                on_wait()
                time.sleep(_LOCK_PATIENCE)
            on_failure.pop_all()
        return engine

    def session(self) -> Self:
        other = type(self)(self._url, self._edge.session(), self)
        self._sessions.add(other)
        return other

    def close(self) -> None:
        self._on_close.close()

    def interrupt(self) -> None:
        self._edge.interrupt()
        for other in (each for each in self._sessions if "connection" in vars(each)):
            with suppress(EngineError), plain_errors():
                other.connection.cancel_safe()
                other.connection.close()

    @property
    def edge(self) -> DuckDB:
        return self._edge

    @contextmanager
    def staging(self) -> Iterator[None]:
        with self._edge.staging(), super().staging():
            yield

    def query(self, sql: str) -> list[Row]:
        with self._survivable() if sql.startswith(_MAY_BE_REFUSED) else nullcontext(), plain_errors():
            cursor = self.connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def write(self, statement: str) -> int:
        with self._survivable(), plain_errors():
            return self.connection.execute(statement).rowcount

    @contextmanager
    def _survivable(self) -> Iterator[None]:
        """Any error ends a transaction here, but work goes on after a refused statement or a bad value."""
        if not self._in_transaction:
            yield
            return
        with plain_errors():
            self.connection.execute("SAVEPOINT statement")
        try:
            yield
        except (DataError, StatementError):
            with plain_errors():
                self.connection.execute("ROLLBACK TO statement")
            raise
        with plain_errors():
            self.connection.execute("RELEASE statement")

    def browse(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        self.connection.execute("SET TRANSACTION READ ONLY")
        # A cursor takes one query and nothing else, and streams its rows.
        cursor = self.connection.cursor("browse")
        try:
            with plain_errors():
                cursor.execute(sql)
        except StatementError as error:
            raise ProjectError(f"`query` only reads: give it one SELECT. {error}") from error

        def rows() -> Iterator[Row]:
            with plain_errors(), cursor:
                while batch := cursor.fetchmany(10_000):
                    yield from batch

        return [each.name for each in cursor.description or ()], rows()

    def columns_of(self, select: str) -> list[tuple[str, str]]:
        with self._survivable(), plain_errors():
            found = self.connection.execute(f"SELECT * FROM ({select}\n) AS _described LIMIT 0").description or []
        names = (self._type_of(each.type_display) for each in found)
        return [(each.name, types.from_postgres(name)) for each, name in zip(found, names, strict=True)]

    def _type_of(self, display: str) -> str:
        """psycopg knows only the number of a type that is not built in."""
        return str(self.one(f"SELECT format_type({display}, NULL)")[0]) if display.isdigit() else display

    def tables(self) -> dict[str, str]:
        return dict(
            self.query(
                """SELECT lower(nspname || '.' || relname), CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END
                FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
                WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND relpersistence <> 't'"""
            )
        )

    def type_name(self, type_: str) -> str:
        return types.to_postgres(type_)

    def storable(self, type_: str) -> str:
        return types.comparable(type_)

    def any_value(self, expression: str) -> str:
        return f"(array_agg({expression}))[1]"

    def as_json(self, columns: Mapping[str, str]) -> str:
        return f"(SELECT CAST(row_to_json(_fields) AS text) FROM (SELECT {named(columns)}) AS _fields)"

    def row_hash(self, columns: Mapping[str, str]) -> str:
        # A number of no fixed scale is the same number as 1.0 and as 1.00.
        parts = (f"hash_numeric_extended({sql}, 0)" if type_ == "numeric" else sql for sql, type_ in columns.items())
        return f"hashtextextended(CAST(ROW({', '.join(parts)}) AS text), 0)"

    @property
    def hasher(self) -> str:
        return f"postgres in {self._edge.timezone}: {self.row_hash({'a': TEXT})}"

    def exactly(self, expression: str, type_: str, wanted: str) -> str:
        converted = self.cast(expression, wanted)
        if type_ == TEXT:
            is_kept = f"{converted} = CAST({expression} AS numeric)" if digits(wanted) else "TRUE"
        else:
            is_kept = f"{self.cast(converted, type_)} = {expression}"
        return f"CASE WHEN {is_kept} THEN {converted} END"

    def equal(self, names: Iterable[str], left: str, right: str, nullable: Collection[str] = ()) -> str:
        # No join can be hashed on IS NOT DISTINCT FROM. Arrays can be, and NULL equals NULL in them.
        # The dead branches give both sides one type.
        hashable = (
            f"ARRAY[CASE WHEN FALSE THEN {b} ELSE {a} END] = ARRAY[CASE WHEN FALSE THEN {a} ELSE {b} END]"
            for a, b in ((column(name, left), column(name, right)) for name in names if name in nullable)
        )
        return all_of([super().equal(names, left, right, nullable), *hashable])

    def restrict(self, relation: str, names: Sequence[str], keys: Staged | str, nullable: Sequence[str] = ()) -> str:
        """Only plain equality uses an index, so keys with a NULL in them are looked for on their own."""
        plain = super().restrict(relation, names, keys)
        has_null = any_of(f"{quote(name)} IS NULL" for name in nullable)
        if not nullable or not self.query(f"SELECT 1 FROM {keys} AS k WHERE {has_null} LIMIT 1"):
            return plain
        rest = f"SELECT * FROM {relation} AS _all WHERE {has_null} AND {self.among(names, '_all', str(keys), nullable)}"
        return union_all([plain, rest])

    def from_edge(self, relation: str) -> str:
        columns = self._edge.describe(relation)
        name = self._stage_name()
        self.query(f"CREATE TEMP TABLE {quote(name)} ({self.definitions(columns)})")
        transfer.upload(self._edge, relation, columns, self.connection, quote(name))
        self.query(f"ANALYZE {quote(name)}")
        return quote(name)

    def to_edge(self, relation: str, columns: Columns) -> str:
        return str(transfer.download(self.connection, relation, columns, self._edge))

    def stage(self, select: str, schema: str | None = None) -> Staged:
        staged = super().stage(select, schema)
        self.query(f"ANALYZE {staged}")
        return staged

    def stage_table(self, select: str, schema: str, columns: Columns, design: Design, at_edge: bool) -> Staged:
        name = self._stage_name(schema)
        clauses = design.options
        if self.is_distributed and "DISTRIBUTED" not in clauses.upper():
            names = design.distribute_by or design.key
            clauses += f" DISTRIBUTED BY ({listed(names)})" if names else " DISTRIBUTED RANDOMLY"
        table = qualified(name)
        with self.transaction():
            self.query(f"CREATE {'' if '.' in name else 'TEMP '}TABLE {table} ({self.definitions(columns)}) {clauses}")
            if not at_edge:
                return self.extend(Staged(name, 0), select)
            # Frozen rows spare their first reader from writing every page again. Some table options rule that out.
            return Staged(
                name, transfer.upload(self._edge, f"({select})", columns, self.connection, table, not clauses)
            )

    def alter(self, table: str, columns: Columns) -> None:
        present = self.describe(qualified(table))
        with self._lifting(
            table, any(self.type_name(present.get(n, t)) != self.type_name(t) for n, t in columns.items())
        ):
            super().alter(table, columns)

    def replace(self, table: str, staged: str) -> None:
        """A published table is never swapped: older snapshots would find it empty, and views would follow the old."""
        present = self.tables()
        if staged not in present:
            return
        if present.get(table) != "TABLE":
            with self._lifting(table, table in present):
                super().replace(table, staged)
            return
        old, new = self.describe(qualified(table)), self.describe(qualified(staged))
        # With the rows gone, a column of another type can be added anew, which unlike a conversion rewrites nothing.
        outdated = [name for name, type_ in old.items() if new.get(name) != type_]
        with self._lifting(table, bool(outdated)):
            self.query(f"DELETE FROM {qualified(table)}")
            for name in outdated:
                self.query(f"ALTER TABLE {qualified(table)} DROP COLUMN {quote(name)}")
            super().alter(table, new)
            self.query(f"INSERT INTO {qualified(table)} ({listed(new)}) SELECT * FROM {qualified(staged)}")
            self.drop([staged])

    def create_view(self, view: str, select: str) -> None:
        name, present = qualified(view), self.tables()
        if present.get(view) == "VIEW":
            with suppress(StatementError):
                self.query(f"CREATE OR REPLACE VIEW {name} AS {select}")
                return
        grants = views.grants_on(self, name)
        with self._lifting(view, view in present):
            self._remove(view, present)
            views.define(self, name, select, grants)

    @contextmanager
    def _lifting(self, relation: str, is_needed: bool) -> Iterator[None]:
        with self.transaction(), views.lifted(self, relation) if is_needed else nullcontext():
            yield

    def arrange(self, table: str, indexes: Sequence[Sequence[str]], analyse: bool = False) -> None:
        present = self._indexes(table) if indexes else []
        for names in indexes:
            if not any(set(other[: len(names)]) == set(names) for other in present):
                self.query(f"CREATE INDEX ON {qualified(table)} ({listed(names)})")
                present.append(list(names))
        if analyse:
            self.query(f"SET LOCAL default_statistics_target = 30; ANALYZE {qualified(table)}")

    def ease_searches(self, table: str, searches: Sequence[Sequence[str]]) -> None:
        leading = {names[0] for names in self._indexes(table) if names} if searches else set()
        for names in searches:
            if leading.isdisjoint(names):
                # One telling column narrows a search enough.
                for name, is_text in self._most_telling(table, names):
                    # A B-tree would refuse a row with a long text.
                    self.query(
                        f"CREATE INDEX ON {qualified(table)} USING {'spgist' if is_text else 'btree'} ({quote(name)})"
                    )
                    leading.add(name)

    def _most_telling(self, table: str, names: Sequence[str]) -> list[Row]:
        """The column with the most distinct values, unless even that has too few for an index to pay."""
        schema, _, name = table.partition(".")
        return self.query(
            f"""SELECT a.attname, atttypid = CAST('text' AS regtype) FROM pg_attribute AS a
            JOIN pg_stats AS s ON (schemaname, tablename, s.attname) = ({literal(schema)}, {literal(name)}, a.attname)
            WHERE attrelid = to_regclass({literal(qualified(table))}) AND {one_of("a.attname", names)}
                AND (attlen > 0 OR atttypid IN (CAST('text' AS regtype), CAST('numeric' AS regtype)))
                AND n_distinct NOT BETWEEN 0 AND {_FEW_VALUES}
            ORDER BY n_distinct > 0, abs(n_distinct) DESC, attlen DESC LIMIT 1"""
        )

    def _indexes(self, table: str) -> list[list[str]]:
        found = self.query(
            f"""SELECT array(SELECT CAST(attname AS text) FROM unnest(indkey) WITH ORDINALITY AS k (number, place)
                JOIN pg_attribute ON attrelid = indrelid AND attnum = number ORDER BY place)
            FROM pg_index WHERE indrelid = to_regclass({literal(qualified(table))}) AND indpred IS NULL"""
        )
        return [names for (names,) in found]

    def purge(self, tables: Collection[str]) -> None:
        # The planner's statistics quote values too.
        for table in tables:
            self.query(f"VACUUM (ANALYZE) {qualified(table)}")

    def grant(self, table: str, grants: Mapping[str, Sequence[str]], revoked: Mapping[str, Sequence[str]]) -> None:
        def roles(names: Iterable[str]) -> str:
            return ", ".join("PUBLIC" if name.lower() == "public" else quote(name) for name in names)

        for right, names in revoked.items():
            if names:
                self.query(f"REVOKE {right} ON {qualified(table)} FROM {roles(names)}")
        for right, names in grants.items():
            if names:
                self.query(f"GRANT USAGE ON SCHEMA {quote(table.partition('.')[0])} TO {roles(names)}")
                self.query(f"GRANT {right} ON {qualified(table)} TO {roles(names)}")
