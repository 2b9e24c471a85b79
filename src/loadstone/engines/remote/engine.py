"""The engine, but for what each warehouse does its own way."""

import re
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from json import dumps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

from loadstone.engines.base import STAGE_PREFIX, Design, Engine, Row, Staged, Write
from loadstone.engines.duckdb import DuckDB
from loadstone.engines.remote import commits, types
from loadstone.engines.remote.lease import Lease, new_holder
from loadstone.model.errors import DataError, EngineError, ProjectError, StatementError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import DOUBLE, NATIVE, TEXT, Columns, digits
from loadstone.sql.dialects import SPELLINGS, verbatim
from loadstone.sql.text import (
    Value,
    all_of,
    any_of,
    column,
    enclosed,
    equal,
    listed,
    literal,
    named,
    qualified,
    quote,
    union_all,
)

_SCRATCH_PREFIX = "_load_scratch_"
"""Of what a verb that only reads stages. It has no lock, so a run clears that away only once it is old."""
_SCRATCH_LIFE = 24 * 3600
_FEW_ROWS, _SHORT_TEXT = 20, 200_000
_PART, _ADDS = "_load_part", "_load_adds"


@dataclass
class Shared:
    """What all the sessions of one opening have in common."""

    client: Any
    holder: str
    """Tags its statements, and names its lease."""
    read_only: bool
    lease: Lease | None = None
    present: dict[str, str] | None = None
    """The tables that were last listed, and those made since."""
    schemas: set[str] = field(default_factory=set)
    """Those that it has created."""
    spelled: dict[str, str] = field(default_factory=dict)
    """The tables whose names are in another letter case than Loadstone would write."""
    is_unfinished: bool = False
    is_in_doubt: bool = False
    """Whether a statement that it gave up on may still be running."""
    is_interrupted: bool = False


class Remote(Engine):
    """Methods that start with `_send` take text that is `_ready`. All others take Loadstone's standard SQL."""

    transactional = False
    is_dear = True
    sessions = 4
    _types: ClassVar[Mapping[str, str]]
    """The engine's name for each portable type but decimals."""
    _schema_is: ClassVar[str] = "SCHEMA"
    _as_text: ClassVar[str | None] = None
    """Where a join needs a plain equality: any value as a text, which for NULL is one too."""
    _try_cast: ClassVar[str] = "TRY_CAST({} AS {})"

    def __init__(self, shared: Shared, edge: DuckDB) -> None:
        super().__init__(f"{_SCRATCH_PREFIX}{time.time():.0f}_" if shared.read_only else STAGE_PREFIX)
        self.shared, self._edge, self._spelling = shared, edge, SPELLINGS[self.dialect]
        self._shadows: commits.Shadows | None = None
        self._on_close = ExitStack()

    @classmethod
    @abstractmethod
    def _connected(
        cls, url: str, timezone: str, memory: str, holder: str, read_only: bool, on_wait: Callable[[], None]
    ) -> AbstractContextManager[Any]:
        """The maker's client, which all sessions use."""

    @classmethod
    @abstractmethod
    def _plain(cls, error: Exception) -> EngineError | None:
        """One of the client's errors as one of ours."""

    @abstractmethod
    def _send(self, sql: str) -> list[Row]: ...

    @abstractmethod
    def _send_for_stream(self, sql: str) -> tuple[list[str], Iterator[Row]]: ...

    @abstractmethod
    def _send_for_columns(self, select: str) -> list[tuple[str, str]]:
        """With our names for the types."""

    @abstractmethod
    def _listing(self) -> Iterable[tuple[str, str, bool]]:
        """Each table's schema, its name, and whether it is a view."""

    @abstractmethod
    def _upload(self, file: Path, columns: Columns) -> str:
        """Stage the rows of a Parquet file, and give a relation of them."""

    @abstractmethod
    def _download(self, select: str, folder: Path) -> None:
        """Put a query's rows in a folder, as Parquet files."""

    @abstractmethod
    def _clauses(self, design: Design, columns: Columns) -> str:
        """What follows the name and the columns in CREATE TABLE."""

    @abstractmethod
    def _copy(self, table: str, source: str) -> None:
        """In one step, create or replace a table as a copy of another, with its design."""

    @abstractmethod
    def _json(self, value: str) -> str:
        """The JSON text of one value."""

    @abstractmethod
    def stop(self, holder: str) -> None:
        """End the statements that carry a holder's tag, and wait until they have ended."""

    @classmethod
    def open(cls, url: str, timezone: str, memory: str, read_only: bool, on_wait: Callable[[], None]) -> Self:
        with ExitStack() as held:
            edge, holder = held.enter_context(closing(DuckDB.open(None, timezone, memory))), new_holder()
            with cls._plain_errors():
                client = held.enter_context(cls._connected(url, timezone, memory, holder, read_only, on_wait))
            engine = cls(Shared(client, holder, read_only), edge)
            if not read_only:
                engine._lock(held, on_wait)
            held.enter_context(engine.staging())
            engine._on_close = held.pop_all()
        return engine

    def _lock(self, held: ExitStack, on_wait: Callable[[], None]) -> None:
        shared = self.shared
        lease = shared.lease = Lease(self, shared.holder)

        @held.callback
        def release() -> None:
            shared.is_interrupted = False
            lease.release(shared.is_in_doubt)

        lease.take(on_wait)

    def session(self) -> Self:
        other = type(self)(self.shared, self._edge.session())
        other._on_close.enter_context(closing(other._edge))
        other._on_close.enter_context(other.staging())
        return other

    def close(self) -> None:
        self._on_close.close()

    def interrupt(self) -> None:
        self._edge.interrupt()
        with suppress(EngineError):
            self.stop(self.shared.holder)
        self.shared.is_interrupted = self.shared.is_in_doubt = True

    @property
    def edge(self) -> DuckDB:
        return self._edge

    @classmethod
    @contextmanager
    def _plain_errors(cls) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if plain := cls._plain(error):
                raise plain from error
            raise

    @contextmanager
    def _ready(self, sql: str) -> Iterator[str]:
        """Around the sending of each statement. Gives it as the warehouse spells it."""
        if self.shared.is_interrupted:
            raise KeyboardInterrupt
        try:
            with self._plain_errors():
                yield self._respelled(sql)
        except BaseException as error:
            self.shared.is_in_doubt |= not isinstance(error, DataError | StatementError)
            raise

    def _respelled(self, sql: str) -> str:
        copies = self._shadows.copies if self._shadows else {}
        instead = {table: self._spelling.respelled(qualified(copy), {}) for table, copy in copies.items()}
        return self._spelling.respelled(sql, self.shared.spelled | instead)

    def _own(self, text: str) -> str:
        return verbatim(text, self.dialect)

    def _terms(self, declared: Iterable[str], columns: Columns) -> list[str]:
        """Each is a column, or an expression in the warehouse's dialect."""
        return [quote(each) if each in columns else self._own(each) for each in declared]

    def query(self, sql: str) -> list[Row]:
        with self._ready(sql) as text:
            return self._send(text)

    def write(self, statement: str) -> int:
        return int(self.one(statement)[0])

    def browse(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        from loadstone.sql.query import Query

        with self._ready(sql) as text:
            query = Query(text, self.dialect)
            try:
                # Nothing but a query can stand in brackets after FROM.
                names, rows = self._send_for_stream(
                    f"SELECT * FROM {enclosed(query.body)}" if query.error else query.body
                )
            except Exception as error:
                if query.error and isinstance(plain := self._plain(error), StatementError):
                    raise ProjectError(f"`query` only reads: give it one SELECT. {plain}") from error
                raise

        def plainly() -> Iterator[Row]:
            with self._plain_errors():
                yield from rows

        return [*map(self._spelling.read_name, names)], plainly()

    def columns_of(self, select: str) -> list[tuple[str, str]]:
        with self._ready(select) as text:
            return [(self._spelling.read_name(name), type_) for name, type_ in self._send_for_columns(text)]

    def tables(self) -> dict[str, str]:
        present, spelled, spelling = {}, {}, self._spelling
        for schema, name, is_view in self._listing():
            table = f"{schema}.{name}".lower()
            present[table] = "VIEW" if is_view else "TABLE"
            if (text := f"{spelling.name(schema)}.{spelling.name(name)}") != spelling.respelled(qualified(table), {}):
                spelled[table] = text
        self.shared.present, self.shared.spelled = present, spelled
        return dict(present)

    @property
    def present(self) -> dict[str, str]:
        return self.tables() if self.shared.present is None else self.shared.present

    def type_name(self, type_: str) -> str:
        if type_.startswith(NATIVE):
            return self._own(type_.removeprefix(NATIVE))
        return self._types.get(type_) or self._types.get(types.portable(type_)) or types.portable(type_)

    def as_stored(self, relation: str, columns: Columns) -> str:
        return f"(SELECT {named(self.typed(columns))} FROM {relation} AS _typed)"

    def exactly(self, expression: str, type_: str, wanted: str) -> str:
        converted = self._tried(expression, wanted)
        if type_ != TEXT:
            is_kept = f"{self._tried(converted, type_)} = {expression}"
        else:
            is_kept = (
                f"{self.cast(converted, DOUBLE)} = {self._tried(expression, DOUBLE)}" if digits(wanted) else "TRUE"
            )
        return f"CASE WHEN {is_kept} THEN {converted} END"

    def _tried(self, expression: str, type_: str) -> str:
        return self._try_cast.format(expression, self.type_name(type_))

    def as_json(self, columns: Mapping[str, str]) -> str:
        pairs = (
            f"{literal(f'{dumps(name)}:')} || coalesce({self._json(sql)}, 'null')" for name, sql in columns.items()
        )
        return "(" + " || ".join(["'{'", *[" || ',' || ".join(pairs)] * bool(columns), "'}'"]) + ")"

    @property
    def hasher(self) -> str:
        return f"{self.dialect} in {self._edge.timezone}: {self.row_hash({'a': TEXT})}"

    def values(self, columns: Columns, rows: Sequence[Sequence[Value]]) -> str:
        if len(rows) > _FEW_ROWS or sum(len(str(value)) for row in rows for value in row) > _SHORT_TEXT:
            return self.from_edge(self._edge.values(columns, rows))
        typed = (zip(columns.items(), row, strict=True) for row in rows)
        return union_all(f"SELECT {named({n: self.cast(literal(v), t) for (n, t), v in row})}" for row in typed)

    def fenced(self, relation: str) -> str:
        return f"(SELECT * FROM {relation} AS _fenced LIMIT {2**62})"

    def equal(self, names: Iterable[str], left: str, right: str, nullable: Collection[str] = ()) -> str:
        names, text = list(names), self._as_text
        if not text or not set(names) <= set(nullable):
            return equal(names, left, right, nullable)
        texts = (f"{text.format(column(name, left))} = {text.format(column(name, right))}" for name in names)
        return all_of([equal(names, left, right, nullable), *texts])

    def restrict(self, relation: str, names: Sequence[str], keys: Staged | str, nullable: Sequence[str] = ()) -> str:
        """Only plain equality lets an engine skip files, so keys with a NULL in them are looked for on their own."""
        plain = super().restrict(relation, names, keys)
        if not nullable:
            return plain
        has_null = any_of(f"{quote(name)} IS NULL" for name in nullable)
        rows, wanted = (f"(SELECT * FROM {each} AS _all WHERE {has_null})" for each in (relation, keys))
        rest = f"SELECT * FROM {rows} AS _all WHERE {self.among(names, '_all', wanted, nullable)}"
        return union_all([f"SELECT * FROM {plain} AS _all", rest])

    def from_edge(self, relation: str) -> str:
        edge = self._edge
        columns = edge.describe(relation)
        places = {name: f"c{place}" for place, name in enumerate(columns)}
        packed = {places[name]: types.packed(name, quote(name), type_) for name, type_ in columns.items()}
        with TemporaryDirectory(prefix="loadstone-") as folder:
            file = Path(folder) / "rows.parquet"
            try:
                edge.query(f"COPY (SELECT {named(packed)} FROM {relation} AS _rows) TO {literal(str(file))}")
            except EngineError as error:
                raise DataError(str(error)) if types.BEYOND_RANGE in str(error) else error from None
            rows = self._upload(file, {places[name]: types.carrier(type_) for name, type_ in columns.items()})
        typed = {name: self.cast(quote(places[name]), type_) for name, type_ in columns.items()}
        return f"(SELECT {named(typed)} FROM {rows} AS _uploaded)"

    def all_from_edge(self, *relations: str | None) -> list[str | None]:
        parts = {place: relation for place, relation in enumerate(relations) if relation}
        selects = (f"SELECT *, {place} AS {_PART} FROM {relation} AS _part" for place, relation in parts.items())
        rows = self.from_edge(f"({' UNION ALL BY NAME '.join(selects)})") if parts else ""
        return [
            each and f"(SELECT {listed(self._edge.describe(each))} FROM {rows} AS _parts WHERE {_PART} = {place})"
            for place, each in enumerate(relations)
        ]

    def to_edge(self, relation: str, columns: Columns) -> str:
        places = {name: f"c{place}" for place, name in enumerate(columns)}
        packed = {places[name]: self.cast(quote(name), types.carrier(type_)) for name, type_ in columns.items()}
        with TemporaryDirectory(prefix="loadstone-") as folder:
            self._download(f"SELECT {named(packed)} FROM {relation} AS _rows", Path(folder))
            if not (files := [literal(str(file)) for file in Path(folder).iterdir() if file.stat().st_size]):
                return self._edge.nothing(columns)
            typed = {name: types.unpacked(places[name], type_) for name, type_ in columns.items()}
            return str(self._edge.stage(f"SELECT {named(typed)} FROM read_parquet([{', '.join(files)}])"))

    @contextmanager
    def staging(self) -> Iterator[None]:
        with self._edge.staging(), super().staging():
            yield

    def new_name(self, schema: str = SCHEMA) -> str:
        """For a table that is dropped with the others that are staged."""
        self._staged.append(f"{schema}.{next(self._stage_names)}")
        return self._staged[-1]

    def stage(self, select: str, schema: str | None = None) -> Staged:
        return self.stage_as(self.new_name(), select)

    def stage_table(self, select: str, schema: str, columns: Columns, design: Design, at_edge: bool) -> Staged:
        rows = self.as_stored(self.from_edge(f"({select})") if at_edge else f"({select})", columns)
        return self.stage_as(self._name_beside(schema), f"SELECT * FROM {rows} AS _whole", design, columns)

    def _name_beside(self, schema: str) -> str:
        """Unless the engine needs it there, no unchecked table stands in a schema that others may read."""
        return self.new_name()

    def stage_as(self, name: str, select: str, design: Design | None = None, columns: Columns | None = None) -> Staged:
        self._ensure_schema(name)
        head = f"CREATE TABLE {qualified(name)} {self._clauses(design or Design(), columns or {})} AS"
        try:
            return self._filled(name, f"{head} {select}")
        except StatementError as refusal:
            # A query can have types that no table can, such as that of a bare NULL.
            rows = self.as_stored(f"({select})", dict(self.columns_of(select)))
            try:
                return self._filled(name, f"{head} SELECT * FROM {rows} AS _rows")
            except StatementError:
                raise refusal from None

    def _filled(self, name: str, statement: str, before: Staged | None = None) -> Staged:
        if self._rehearsed is not None:
            self._rehearsed.append(self._respelled(statement))
        told = self.query(statement)
        if told and isinstance(told[0][0], int) and not before:
            return Staged(name, told[0][0])
        return Staged(name, lambda: self.count(qualified(name)))

    def extend(self, staged: Staged, select: str) -> Staged:
        return self._filled(staged.name, f"INSERT INTO {staged} {select}", staged)

    def unstage(self, names: Sequence[str]) -> None:
        if self.shared.is_unfinished:
            return
        if self._shadows:
            # The copies, and what may become one, last as long as the transaction.
            self._staged += names
        else:
            self.drop(names)

    def drop(self, names: Sequence[str]) -> None:
        for name in names:
            self.query(f"DROP TABLE IF EXISTS {qualified(name)}")

    def create_schema(self, schema: str) -> None:
        self.query(f"CREATE {self._schema_is} IF NOT EXISTS {quote(schema)}")
        self.shared.schemas.add(schema)

    def _ensure_schema(self, table: str) -> None:
        """A verb that only reads may be the first to stage anything."""
        schema = table.partition(".")[0]
        if schema not in self.shared.schemas and not any(name.startswith(f"{schema}.") for name in [*self.present]):
            self.create_schema(schema)

    def create_own(self, table: str, columns: Columns) -> None:
        """Create one of Loadstone's own tables, without a statement spent on asking for their schema."""
        try:
            self.create(table, columns)
        except StatementError:
            # Another run may be creating it too.
            with suppress(StatementError):
                self.create_schema(SCHEMA)
            self.create(table, columns)

    def create(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        clauses = self._clauses(Design(key), columns)
        self.query(f"CREATE TABLE IF NOT EXISTS {qualified(table)} ({self.definitions(columns)}) {clauses}")

    def kept(self, table: str) -> str:
        return qualified(self.clone(table))

    def clone(self, table: str) -> str:
        self._copy(name := self.new_name(), self._shadows.copies.get(table, table) if self._shadows else table)
        return name

    def replace(self, table: str, staged: str) -> None:
        self._make_way(table, "TABLE")
        self._copy(table, staged)

    def create_view(self, view: str, select: str) -> None:
        self._make_way(view, "VIEW")
        self.query(f"CREATE OR REPLACE VIEW {qualified(view)} {self._view_clauses} AS {select}")

    @property
    def _view_clauses(self) -> str:
        return ""

    def _make_way(self, name: str, kind: str) -> None:
        if (other := self.present.get(name, kind)) != kind:
            self.query(f"DROP {other} IF EXISTS {qualified(name)}")
        self.present[name] = kind

    @property
    def may_write(self) -> str:
        return self.shared.lease.is_held if self.shared.lease else "TRUE"

    def apply(
        self,
        table: str,
        columns: Columns,
        added: str | None,
        removed: str | None = None,
        identity: Sequence[str] = (),
        nullable: Sequence[str] = (),
    ) -> None:
        if not removed:
            if added:
                self._insert(table, columns, added)
            return
        typed = self.typed(columns)
        gone = {name: typed[name] if name in identity else self.cast("NULL", columns[name]) for name in columns}
        parts = [
            f"SELECT {named(gone)}, FALSE AS {_ADDS} FROM (SELECT DISTINCT {listed(identity)} FROM {removed} AS r) AS r"
        ]
        parts += [f"SELECT {named(typed)}, TRUE FROM {added} AS a"] if added else []
        self.query(
            f"""MERGE INTO {qualified(table)} AS t
            USING (SELECT * FROM {union_all(parts)} AS s WHERE {self.may_write}) AS s
            ON NOT s.{_ADDS} AND {self.equal(identity, "t", "s", nullable)}
            WHEN MATCHED THEN DELETE
            WHEN NOT MATCHED AND s.{_ADDS} THEN INSERT ({listed(columns)}) VALUES ({listed(columns, "s")})"""
        )

    def _insert(self, table: str, columns: Columns, rows: str) -> None:
        select = f"SELECT {named(self.typed(columns))} FROM {rows} AS a WHERE {self.may_write}"
        self.query(f"INSERT INTO {qualified(table)} ({listed(columns)}) {select}")

    def delete(self, table: str, condition: str) -> None:
        self.query(f"DELETE FROM {qualified(table)} WHERE {condition} AND {self.may_write}")

    def grant(self, table: str, grants: Mapping[str, Sequence[str]], revoked: Mapping[str, Sequence[str]]) -> None:
        for verb, towards, rights in (("REVOKE", "FROM", revoked), ("GRANT", "TO", grants)):
            for right, roles in rights.items():
                for role in roles:
                    self._privilege(verb, right.upper(), table, towards, role)

    def _privilege(self, verb: str, right: str, table: str, towards: str, role: str) -> None:
        self.query(f"{verb} {right} ON {qualified(table)} {towards} {quote(role)}")

    def require_roles(self, grants: Mapping[str, Sequence[str]]) -> None:
        trial = self.stage("SELECT 1 AS trial").name
        self.grant(trial, grants, {})
        self.grant(trial, {}, grants)

    def perform(self, write: Write) -> None:
        if self.shared.lease:
            self.shared.lease.confirm()
        super().perform(write)

    def carry_out(self, writes: Sequence[Write]) -> None:
        if not self._shadows:
            return commits.carry_out(self, writes)
        for write in writes:
            self._shadows.perform(write)
        return None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._shadows:
            yield
            return
        with self.staging():
            shadows = self._shadows = commits.Shadows(self)
            try:
                yield
            finally:
                self._shadows = None
            if shadows.writes:
                self.carry_out(shadows.writes)

    def _elsewhere(self) -> Iterable[str]:
        """The staged tables that are not among its `tables`."""
        return ()

    def recover(self) -> dict[str, str]:
        # The lease has just listed the tables.
        present = dict(self.present)
        if pending := sorted(name for name in present if name.startswith(commits.PENDING)):
            for name in pending:
                commits.finish(self, name)
            present = self.tables()
        self.drop([name for name in [*present, *self._elsewhere()] if _is_left_over(name.rpartition(".")[2])])
        return present


def _is_left_over(name: str) -> bool:
    scratch = re.match(rf"{_SCRATCH_PREFIX}(\d+)", name)
    return name.startswith(STAGE_PREFIX) or bool(scratch and int(scratch[1]) < time.time() - _SCRATCH_LIFE)
